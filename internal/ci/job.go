package ci

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/hosting"
	"majordomus/internal/result"
	"majordomus/policy"
)

const (
	// apiTimeout limits all API calls for the reviews, and again for the comment.
	apiTimeout = 3 * time.Minute
	// maxCommentBytes is below GitHub's limit of 65,536 characters.
	maxCommentBytes = 60_000
)

// job is one run of "majordomus ci".
type job struct {
	Change
	env     app.Env
	options app.CheckOptions
}

// RunJob fetches the history of the job's change, and evaluates it as [CheckChange] does with the reviews as a further input.
func RunJob(repo *app.Repo, options app.CheckOptions) (result.Evaluation, error) {
	change, err := detectOptionalChange(repo.Env, options)
	if err != nil {
		return result.Evaluation{}, err
	}
	j := &job{Change: change, env: repo.Env, options: options}
	evaluation, err := j.fetchAndCheck(repo)
	pending := slices.DeleteFunc(slices.Clone(evaluation.AddedExemptions), func(e result.Exemption) bool { return e.Approved })
	if err != nil || len(pending) == 0 || j.Service == "" {
		return evaluation, err
	}

	ctx, cancel := context.WithTimeout(context.Background(), apiTimeout)
	defer cancel()
	reader := newReviewReader(j, repo, evaluation)
	states := map[string]reviewState{}
	j.options.Reviewers = map[string]string{}
	for _, exemption := range pending {
		state := reader.readState(ctx, exemption.Path)
		states[exemption.Path] = state
		if state.reviewer != "" {
			j.options.Reviewers[exemption.Path] = state.reviewer
		}
	}
	if len(j.options.Reviewers) > 0 {
		evaluation, _, err = j.reopenAndCheck()
	}
	if err == nil {
		reader.explainPending(&evaluation, states)
	}
	return evaluation, err
}

// serviceTerms is what differs between the hosting services in variables and messages.
type serviceTerms struct {
	tokenVariable, tokenFix string
	// requestFormat names a pull request by its number.
	requestFormat string
	rerunStep     string
}

func getServiceTerms(service policy.Service) serviceTerms {
	if service == policy.GitLab {
		return serviceTerms{
			tokenVariable: "MAJORDOMUS_GITLAB_TOKEN", requestFormat: "merge request !%d", rerunStep: "then retry the majordomus job",
			tokenFix: "set MAJORDOMUS_GITLAB_TOKEN to a project access token with the scope api and the role Reporter",
		}
	}
	return serviceTerms{
		tokenVariable: "GITHUB_TOKEN", requestFormat: "pull request #%d", rerunStep: "the check reads the review when it runs again",
		tokenFix: "set GITHUB_TOKEN to a token with the permissions contents: read and pull-requests: write",
	}
}

// openAPI returns the API of the repository that the job's change merges into.
func openAPI(env app.Env, service policy.Service) (hosting.API, error) {
	tokenVariable := getServiceTerms(service).tokenVariable
	names := []string{tokenVariable, "GITHUB_API_URL", "GITHUB_REPOSITORY"}
	values := []string{strings.TrimSpace(env.Getenv(tokenVariable)), env.Getenv(names[1]), env.Getenv(names[2])}
	newAPI := hosting.NewGitHub
	if service == policy.GitLab {
		names = []string{tokenVariable, "CI_API_V4_URL", "CI_PROJECT_ID"}
		values = []string{values[0], env.Getenv(names[1]), cmp.Or(env.Getenv("CI_MERGE_REQUEST_PROJECT_ID"), env.Getenv(names[2]))}
		newAPI = hosting.NewGitLab
	}
	if i := slices.Index(values, ""); i >= 0 {
		return nil, finding.Errorf("%s is not set", names[i])
	}
	return newAPI(values[1], values[2], values[0])
}

// PublishComment sets the comment on the job's pull request to markdown, if the job has a token. It creates
// the comment only if shouldCreate is true. A failure is a warning, because the verdict does not depend on it.
func PublishComment(env app.Env, markdown string, shouldCreate bool) {
	change, _ := DetectChange(env) // the evaluation has reported an invalid event
	terms := getServiceTerms(change.Service)
	// On GitHub, the token of a fork's pull request cannot write.
	isReadOnly := change.Service == policy.GitHub && change.IsFromFork && env.Getenv("GITHUB_EVENT_NAME") != "pull_request_target"
	if change.Service == "" || change.IsMergeQueue || isReadOnly || env.Getenv(terms.tokenVariable) == "" {
		return
	}
	if err := updateComment(env, change, truncateMarkdown(markdown, maxCommentBytes), shouldCreate); err != nil {
		env.Warn("cannot write the comment: " + err.Error() + "; " + terms.tokenFix)
	}
}

func updateComment(env app.Env, change Change, markdown string, shouldCreate bool) error {
	// A GitLab branch pipeline is the only pipeline of a merge request that was opened after it started.
	isBranchPipeline := change.Service == policy.GitLab && change.Branch != "" && !change.isDefaultBranchPush()
	if change.PullNumber == 0 && !isBranchPipeline {
		return nil
	}
	api, err := openAPI(env, change.Service)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), apiTimeout)
	defer cancel()
	if change.PullNumber == 0 {
		pulls, err := api.ListPullRequests(ctx, string(change.Head))
		i := slices.IndexFunc(pulls, func(p hosting.PullRequest) bool { return p.IsOpen && p.Branch == change.Branch })
		if i < 0 {
			return err
		}
		change.PullNumber = pulls[i].Number
	}
	return hosting.UpdateComment(ctx, api, change.PullNumber, markdown, shouldCreate)
}
