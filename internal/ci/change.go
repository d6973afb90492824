// Package ci lets a check run in a CI job without flags.
//
// [DetectChange] reads the job's change from the environment, and [CheckChange] evaluates it offline.
// [RunJob] first fetches the history and then applies the reviews, and [PublishComment] updates the comment;
// only these two use the network. [RunnerLog] and [AppendStepSummary] write output for the GitHub Actions runner.
package ci

import (
	"cmp"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/policy"
)

const (
	remoteName = "origin"
	// minFullIDLength excludes abbreviated commit ids, which Bitbucket reports and git cannot fetch.
	minFullIDLength = 40
	nameCommitFix   = "specify the change explicitly: majordomus check --base REV --head REV"
)

// Change is the change that triggered a CI job. Any field may be empty.
type Change struct {
	// Service is the hosting service whose API the job can use.
	Service policy.Service
	// PullNumber identifies the change's pull request. In a merge queue it is the last of the queued ones.
	PullNumber int
	// UnnamedEvent is the job's event if that does not name a change, as a schedule or a comment does not.
	UnnamedEvent string
	// Head is "" if the job checks whatever is checked out.
	Head gitrepo.ID
	// Branch is the branch of Head. If Head is "", it applies only if BranchTip is an ancestor of HEAD.
	Branch    string
	BranchTip gitrepo.ID
	// TargetBranch is the branch that the change will be merged into, and Base is one of its commits.
	TargetBranch  string
	Base          gitrepo.ID
	DefaultBranch string
	// PrefersTargetTip is set if TargetBranch may have advanced past Base. Its tip is
	// then the better base, because an exemption may have been merged since.
	PrefersTargetTip bool
	// IsBaseForkPoint is set if Base is the commit at which Branch diverged from TargetBranch.
	IsBaseForkPoint bool
	// IsCheckout is set if the service does not report Head, and has checked out Branch or its test merge.
	IsCheckout bool
	// IsBranchBuild is set for a build of Branch by a service that reports no base. On the default branch, the base is Head's first parent.
	IsBranchBuild bool
	IsMergeQueue  bool
	IsFromFork    bool
}

// IsRunning reports whether the process runs in a job of any CI service.
func IsRunning(env app.Env) bool {
	change, err := DetectChange(env)
	return env.Getenv("CI") != "" || change != Change{} || err != nil
}

// DetectChange returns the change that the environment describes, or the zero Change outside CI.
func DetectChange(env app.Env) (change Change, err error) {
	switch {
	case hasGitHubVariables(env):
		change, err = detectGitHubChange(env)
		change.Service = policy.GitHub
	case isGitLabCI(env):
		change, err = detectGitLabChange(env)
		change.Service = policy.GitLab
	default:
		change, err = detectOtherChange(env)
	}
	return change, err
}

func (c Change) isDefaultBranchPush() bool { return c.Branch != "" && c.Branch == c.TargetBranch }

// newPushChange describes a push. A topic branch is checked for everything that it would
// add to the default branch, so the previous tip is the base only on the default branch.
func newPushChange(branch, defaultBranch string, before, after gitrepo.ID) Change {
	change := Change{Head: after, Branch: branch, TargetBranch: defaultBranch, DefaultBranch: defaultBranch}
	if branch != "" && branch == defaultBranch {
		change.Base = cmp.Or(before, after)
	}
	return change
}

// newPullRequestChange describes a pull request or merge request.
func newPullRequestChange(branch, targetBranch, defaultBranch string, base, head gitrepo.ID) Change {
	if branch == targetBranch {
		branch = "" // a fork's default branch is not this repository's, and does not name a task
	}
	return Change{Head: head, Branch: branch, TargetBranch: targetBranch, Base: base, DefaultBranch: defaultBranch}
}

// commitIDParser validates commit IDs from a CI service, and records the first error.
type commitIDParser struct{ err error }

// parseID returns "" for the all-zero ID, which means no commit. source names the value in the error.
func (p *commitIDParser) parseID(source, text string) gitrepo.ID {
	if strings.Trim(text, "0") == "" {
		return ""
	}
	if !gitrepo.IsHex(text) && p.err == nil {
		p.err = finding.Errorf("%s is %.80q, which is not a commit id", source, text).WithFix(nameCommitFix)
	}
	return gitrepo.ID(text)
}

// ListRefspecs returns what to fetch from origin so that the clone has the base and the head.
func (c Change) ListRefspecs() (refspecs []string) {
	if c.TargetBranch != "" && (c.Base == "" || c.PrefersTargetTip) {
		refspecs = append(refspecs, gitrepo.FormatRefspec(remoteName, c.TargetBranch))
	}
	// The default branch is a further input of a check against another branch.
	if c.DefaultBranch != "" && c.DefaultBranch != c.TargetBranch {
		refspecs = append(refspecs, gitrepo.FormatRefspec(remoteName, c.DefaultBranch))
	}
	for _, id := range []gitrepo.ID{c.Base, cmp.Or(c.Head, c.BranchTip)} {
		if len(id) >= minFullIDLength {
			refspecs = append(refspecs, string(id))
		}
	}
	return refspecs
}
