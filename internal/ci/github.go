package ci

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
)

// IsGitHubActions reports whether the process runs in GitHub Actions, whose runner parses its output.
func IsGitHubActions(env app.Env) bool { return env.Getenv("GITHUB_ACTIONS") == "true" }

// hasGitHubVariables also accepts Gitea and Forgejo, which provide GitHub's variables and event file.
func hasGitHubVariables(env app.Env) bool {
	return IsGitHubActions(env) || env.Getenv("GITEA_ACTIONS") == "true" || env.Getenv("FORGEJO_ACTIONS") == "true"
}

// gitHubEvent is the part of a webhook payload that identifies commits.
type gitHubEvent struct {
	Ref, Before, After string
	Repository         struct {
		DefaultBranch string `json:"default_branch"`
	}
	PullRequest *struct {
		Number     int
		Base, Head struct {
			Ref, SHA string
			Repo     struct {
				ID       int64
				FullName string `json:"full_name"`
			}
		}
	} `json:"pull_request"`
	MergeGroup *struct {
		BaseRef string `json:"base_ref"`
		BaseSHA string `json:"base_sha"`
		HeadSHA string `json:"head_sha"`
		HeadRef string `json:"head_ref"`
	} `json:"merge_group"`
}

func detectGitHubChange(env app.Env) (change Change, err error) {
	event, err := readGitHubEvent(env.Getenv("GITHUB_EVENT_PATH"))
	if err != nil {
		return change, err
	}
	var ids commitIDParser
	eventName := env.Getenv("GITHUB_EVENT_NAME")
	defaultBranch := event.Repository.DefaultBranch
	switch {
	case event.PullRequest != nil:
		// GITHUB_SHA is not the head: it is a test merge commit, or the base under pull_request_target.
		pull := event.PullRequest
		change = newPullRequestChange(
			cmp.Or(pull.Head.Ref, env.Getenv("GITHUB_HEAD_REF")), cmp.Or(pull.Base.Ref, env.Getenv("GITHUB_BASE_REF")), defaultBranch,
			ids.parseID("pull_request.base.sha", pull.Base.SHA), ids.parseID("pull_request.head.sha", pull.Head.SHA))
		change.PrefersTargetTip = true
		change.IsFromFork = pull.Head.Repo != pull.Base.Repo
		change.PullNumber = pull.Number
	case eventName == "pull_request" && env.Getenv("GITHUB_EVENT_PATH") == "":
		// A container may receive the variables without the event file. Use the test merge commit.
		change = newPullRequestChange(env.Getenv("GITHUB_HEAD_REF"), env.Getenv("GITHUB_BASE_REF"), "", "", "")
		change.BranchTip = ids.parseID("GITHUB_SHA", env.Getenv("GITHUB_SHA"))
		change.PullNumber = parseNumber(`^refs/pull/(\d+)/`, env.Getenv("GITHUB_REF"))
		return change, ids.err
	case event.MergeGroup != nil:
		change = Change{TargetBranch: parseBranchRef(event.MergeGroup.BaseRef), DefaultBranch: defaultBranch, IsMergeQueue: true}
		change.Base = ids.parseID("merge_group.base_sha", event.MergeGroup.BaseSHA)
		change.Head = ids.parseID("merge_group.head_sha", event.MergeGroup.HeadSHA)
		change.PullNumber = parseNumber(`/pr-(\d+)-[^/]*$`, cmp.Or(event.MergeGroup.HeadRef, env.Getenv("GITHUB_REF")))
	case eventName == "push":
		change = newPushChange(parseBranchRef(cmp.Or(event.Ref, env.Getenv("GITHUB_REF"))), defaultBranch,
			ids.parseID("before", event.Before), ids.parseID("GITHUB_SHA", cmp.Or(event.After, env.Getenv("GITHUB_SHA"))))
	default:
		// A job for the default branch may have checked out any change, so that branch name is dropped here too.
		change = newPullRequestChange(parseBranchRef(env.Getenv("GITHUB_REF")), defaultBranch, defaultBranch, "", "")
		change.BranchTip = ids.parseID("GITHUB_SHA", env.Getenv("GITHUB_SHA"))
	}
	if change.Head == "" {
		change.UnnamedEvent = cmp.Or(eventName, "unknown")
	}
	if change.Head == "" && (strings.HasPrefix(eventName, "pull_request") || eventName == "merge_group") {
		return change, finding.Errorf("the %s event in GITHUB_EVENT_PATH has no head commit", eventName).WithFix(nameCommitFix)
	}
	return change, ids.err
}

func readGitHubEvent(path string) (event gitHubEvent, err error) {
	const maxEventBytes = 32 << 20 // GitHub limits a payload to 25 MB
	if path == "" {
		return event, nil
	}
	data, err := fileutil.ReadFile(path, maxEventBytes)
	if err == nil {
		err = json.Unmarshal(data, &event)
	}
	if err != nil {
		return event, finding.Errorf("cannot read the event in GITHUB_EVENT_PATH: %w", err).WithFix(nameCommitFix)
	}
	return event, nil
}

// parseNumber returns the number in the first group of pattern, or 0 if text does not match.
func parseNumber(pattern, text string) int {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	number, err := strconv.Atoi(match[1])
	if err != nil {
		return 0
	}
	return number
}

// parseBranchRef returns "" if ref is not a branch.
func parseBranchRef(ref string) string {
	if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok {
		return branch
	}
	return ""
}
