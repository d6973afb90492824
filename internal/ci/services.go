package ci

import (
	"cmp"
	"strings"

	"majordomus/internal/app"
)

// build is what a CI service other than GitHub's and GitLab's reports about a job.
type build struct {
	// targetBranch is "" unless the service knows of a pull request.
	branch, targetBranch, defaultBranch string
	// headVariable names the variable that contains the head. It is "" if the head is the checkout.
	headVariable string
	isFromFork   bool
}

// detectOtherChange returns the zero Change if the environment is that of no known service.
func detectOtherChange(env app.Env) (Change, error) {
	for _, detect := range []func(app.Env) (build, bool){detectBitbucket, detectAzure, detectBuildkite, detectCircleCI, detectJenkins} {
		if b, ok := detect(env); ok {
			return b.describeChange(env)
		}
	}
	return Change{}, nil
}

func (b build) describeChange(env app.Env) (Change, error) {
	var ids commitIDParser
	change := Change{Branch: b.branch, DefaultBranch: b.defaultBranch, IsBranchBuild: true}
	if b.targetBranch != "" {
		change = newPullRequestChange(b.branch, b.targetBranch, b.defaultBranch, "", "")
	}
	if b.headVariable != "" {
		change.Head = ids.parseID(b.headVariable, env.Getenv(b.headVariable))
	}
	change.IsCheckout = change.Head == ""
	change.IsFromFork = b.isFromFork
	return change, ids.err
}

func detectBitbucket(env app.Env) (build, bool) {
	b := build{branch: env.Getenv("BITBUCKET_BRANCH"), targetBranch: env.Getenv("BITBUCKET_PR_DESTINATION_BRANCH"), headVariable: "BITBUCKET_COMMIT"}
	return b, env.Getenv(b.headVariable) != ""
}

func detectAzure(env app.Env) (build, bool) {
	// Azure Repos reports full refs, and other repository types report branch names.
	getBranch := func(variable string) string { return strings.TrimPrefix(env.Getenv(variable), "refs/heads/") }
	b := build{
		branch: getBranch("SYSTEM_PULLREQUEST_SOURCEBRANCH"), targetBranch: getBranch("SYSTEM_PULLREQUEST_TARGETBRANCH"),
		headVariable: "SYSTEM_PULLREQUEST_SOURCECOMMITID", isFromFork: strings.EqualFold(env.Getenv("SYSTEM_PULLREQUEST_ISFORK"), "true"),
	}
	if b.targetBranch != "" {
		return b, true
	}
	// BUILD_SOURCEVERSION is a commit of another repository if that one triggered the build.
	return build{branch: parseBranchRef(env.Getenv("BUILD_SOURCEBRANCH"))}, env.Getenv("TF_BUILD") != ""
}

func detectBuildkite(env app.Env) (build, bool) {
	b := build{targetBranch: env.Getenv("BUILDKITE_PULL_REQUEST_BASE_BRANCH"), defaultBranch: env.Getenv("BUILDKITE_PIPELINE_DEFAULT_BRANCH")}
	// A fork's branch is OWNER:BRANCH, and a tag is reported as a branch.
	branch := env.Getenv("BUILDKITE_BRANCH")
	if branch != env.Getenv("BUILDKITE_TAG") {
		b.branch = branch[strings.IndexByte(branch, ':')+1:]
	}
	sourceRepository := env.Getenv("BUILDKITE_PULL_REQUEST_REPO")
	b.isFromFork = strings.Contains(branch, ":") ||
		sourceRepository != "" && parseRepositoryName(sourceRepository) != parseRepositoryName(cmp.Or(env.Getenv("BUILDKITE_REPO"), sourceRepository))
	commit := env.Getenv("BUILDKITE_COMMIT")
	if commit != "HEAD" {
		b.headVariable = "BUILDKITE_COMMIT"
	}
	return b, commit != ""
}

// parseRepositoryName returns the lower-case OWNER/NAME of an HTTPS, git or SSH address.
func parseRepositoryName(address string) string {
	parts := strings.FieldsFunc(strings.TrimSuffix(strings.ToLower(address), ".git"), func(r rune) bool { return r == '/' || r == ':' })
	return strings.Join(parts[max(len(parts)-2, 0):], "/")
}

func detectCircleCI(env app.Env) (build, bool) {
	// CircleCI sets CIRCLE_PR_NUMBER only for a fork.
	b := build{branch: env.Getenv("CIRCLE_BRANCH"), headVariable: "CIRCLE_SHA1", isFromFork: env.Getenv("CIRCLE_PR_NUMBER") != ""}
	return b, env.Getenv(b.headVariable) != ""
}

func detectJenkins(env app.Env) (build, bool) {
	b := build{branch: env.Getenv("CHANGE_BRANCH"), targetBranch: env.Getenv("CHANGE_TARGET"), isFromFork: env.Getenv("CHANGE_FORK") != ""}
	if b.targetBranch == "" && env.Getenv("JENKINS_URL") != "" && env.Getenv("TAG_NAME") == "" {
		b.branch = env.Getenv("BRANCH_NAME")
	}
	return b, b.branch != ""
}
