package ci

import (
	"cmp"
	"regexp"

	"majordomus/internal/app"
	"majordomus/internal/gitrepo"
)

func isGitLabCI(env app.Env) bool { return env.Getenv("GITLAB_CI") == "true" }

func detectGitLabChange(env app.Env) (Change, error) {
	var ids commitIDParser
	getID := func(variable string) gitrepo.ID { return ids.parseID(variable, env.Getenv(variable)) }
	commit := getID("CI_COMMIT_SHA")
	defaultBranch := env.Getenv("CI_DEFAULT_BRANCH")
	targetBranch := cmp.Or(env.Getenv("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"), env.Getenv("CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_NAME"))
	targetTip := getID("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
	base := cmp.Or(targetTip, getID("CI_MERGE_REQUEST_DIFF_BASE_SHA"))
	if targetBranch == "" && base == "" {
		change := newPushChange(env.Getenv("CI_COMMIT_BRANCH"), defaultBranch, getID("CI_COMMIT_BEFORE_SHA"), commit)
		change.PullNumber = parseNumber(`(?:^|,)`+regexp.QuoteMeta(env.Getenv("CI_PROJECT_PATH"))+`!(\d+)`, env.Getenv("CI_OPEN_MERGE_REQUESTS"))
		if change.isDefaultBranchPush() {
			change.PullNumber = 0 // such a merge request merges the default branch into another
		}
		if source := env.Getenv("CI_PIPELINE_SOURCE"); source != "" && source != "push" {
			change.UnnamedEvent = source
		}
		return change, ids.err
	}

	// Only merged results pipelines and merge trains set the two tips. Their CI_COMMIT_SHA is a test merge commit.
	branch := cmp.Or(env.Getenv("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"), env.Getenv("CI_COMMIT_REF_NAME"))
	change := newPullRequestChange(branch, targetBranch, defaultBranch, base, cmp.Or(getID("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"), commit))
	change.PullNumber = parseNumber(`^(\d+)$`, env.Getenv("CI_MERGE_REQUEST_IID"))
	change.IsMergeQueue = env.Getenv("CI_MERGE_REQUEST_EVENT_TYPE") == "merge_train"
	change.IsBaseForkPoint = targetTip == ""
	// In a pipeline that runs in a fork, origin is the fork and its branches are not the target's.
	targetProject := env.Getenv("CI_MERGE_REQUEST_PROJECT_ID")
	change.PrefersTargetTip = !change.IsMergeQueue && targetBranch != "" && (targetProject == "" || targetProject == env.Getenv("CI_PROJECT_ID"))
	change.IsFromFork = cmp.Or(env.Getenv("CI_MERGE_REQUEST_SOURCE_PROJECT_ID"), targetProject) != targetProject
	return change, ids.err
}
