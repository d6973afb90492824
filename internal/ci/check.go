package ci

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/result"
)

// CheckChange is [app.CheckChange] with the empty options taken from the CI job, if there is one.
func CheckChange(repo *app.Repo, options app.CheckOptions) (result.Evaluation, error) {
	change, err := detectOptionalChange(repo.Env, options)
	if err != nil {
		return result.Evaluation{}, err
	}
	return change.checkRepo(repo, options)
}

// detectOptionalChange is [DetectChange], except that it ignores an invalid event if options name both commits.
func detectOptionalChange(env app.Env, options app.CheckOptions) (Change, error) {
	change, err := DetectChange(env)
	if err != nil && options.Base != "" && options.Head != "" {
		return Change{}, nil
	}
	return change, err
}

func (c Change) checkRepo(repo *app.Repo, options app.CheckOptions) (result.Evaluation, error) {
	isNamed := c.UnnamedEvent == "" || options.Base != "" || options.Head != ""
	if err := fillCheckOptions(repo, c, &options); err != nil {
		return result.Evaluation{}, err
	}
	evaluation, err := app.CheckChange(repo, options)
	if !isNamed && slices.ContainsFunc(evaluation.Findings, func(f finding.Finding) bool { return f.Code == result.NothingToEvaluate }) {
		return result.Evaluation{}, finding.Errorf("the %s event names no change, and the checkout adds nothing to the default branch", c.UnnamedEvent).
			WithFix("run the job for a pull request or a push\nor " + nameCommitFix + "\nor evaluate every task: majordomus check --all")
	}
	return evaluation, err
}

// fillCheckOptions sets the options of a check that its flags left empty.
func fillCheckOptions(repo *app.Repo, change Change, options *app.CheckOptions) error {
	options.DefaultBranch = cmp.Or(options.DefaultBranch, change.DefaultBranch)
	options.FromFork = change.IsFromFork
	r := resolver{Change: change, repo: repo.Repository.Repo, trackingRef: "refs/remotes/" + remoteName + "/" + change.TargetBranch}
	r.setHead(options)
	r.setBase(options)
	fetchCommand := r.repo.FormatFetchCommand(remoteName, change.ListRefspecs()...)
	if r.err == nil && len(r.missing) > 0 {
		return finding.Errorf("this clone lacks %s", strings.Join(r.missing, " and ")).WithFix(fetchCommand)
	}
	if change.IsBaseForkPoint && options.Base == string(change.Base) && change.PrefersTargetTip && r.findCommit(r.trackingRef) == "" {
		repo.Env.Warn("this clone lacks the branch " + change.TargetBranch + ", so the policy and exemptions are read from the commit where the change started; first run " + fetchCommand)
	}
	return r.err
}

// resolver looks up the commits of a Change in the clone.
type resolver struct {
	Change
	repo *gitrepo.Repo
	// trackingRef is the remote-tracking ref of TargetBranch.
	trackingRef string
	// missing describes the required revisions that the clone does not have.
	missing []string
	// err is the first error other than gitrepo.ErrNotFound.
	err error
}

func (r *resolver) recordError(err error) {
	if r.err == nil && !errors.Is(err, gitrepo.ErrNotFound) {
		r.err = err
	}
}

// findCommit returns "" if the clone does not have rev.
func (r *resolver) findCommit(rev string) gitrepo.ID {
	id, err := r.repo.ResolveCommit(rev)
	r.recordError(err)
	return id
}

func (r *resolver) requireCommit(description string, id gitrepo.ID) {
	if r.findCommit(string(id)) == "" {
		r.missing = append(r.missing, description+" ("+id.Short()+")")
	}
}

func (r *resolver) setHead(options *app.CheckOptions) {
	if options.Head == "" && r.Head != "" {
		r.requireCommit("the change's head", r.Head)
		options.Head = string(r.Head)
	} else if options.Head != "" || !r.IsCheckout {
		// The job's branch applies to another head only if that head contains the job's commit.
		head := cmp.Or(options.Head, "HEAD")
		if !r.IsMergeQueue && r.Branch == "" || r.findCommit(head) == "" {
			return
		}
		headBranch, err := r.repo.ResolveBranchName(head)
		r.recordError(err)
		if !r.IsMergeQueue && headBranch != "" {
			return
		}
		if isAncestor, _ := r.checkAncestry(cmp.Or(r.Head, r.BranchTip), head); !isAncestor {
			return
		}
	}
	options.Branch = cmp.Or(options.Branch, r.Branch)
	options.Queue = r.IsMergeQueue
}

func (r *resolver) setBase(options *app.CheckOptions) {
	if options.Base == "" && r.IsBranchBuild {
		r.useParentOnDefaultBranch(cmp.Or(options.Head, "HEAD"))
	}
	if options.Base != "" || r.Base == "" && r.TargetBranch == "" {
		return
	}
	options.BaseLabel = r.TargetBranch
	switch {
	case r.Base != "":
		r.requireCommit("its base", r.Base)
		options.Base = r.selectBase()
	case r.findCommit(r.trackingRef) != "":
		options.Base = r.trackingRef
	case r.findCommit("refs/heads/"+r.TargetBranch) != "":
		options.Base = "refs/heads/" + r.TargetBranch
	default:
		r.missing = append(r.missing, "the branch "+r.TargetBranch)
	}
}

// useParentOnDefaultBranch sets Base for a build of the default branch, which would otherwise be compared with itself.
func (r *resolver) useParentOnDefaultBranch(head string) {
	defaultBranch, err := r.repo.FindDefaultBranch(r.DefaultBranch)
	r.recordError(err)
	headID := r.findCommit(head)
	if r.Branch == "" || r.Branch != cmp.Or(r.DefaultBranch, defaultBranch.Name) || headID == "" {
		return
	}
	commit, err := r.repo.ReadCommit(headID)
	r.recordError(err)
	if err == nil {
		r.TargetBranch = r.Branch
		r.Base = commit.FirstParent()
	}
}

// selectBase prefers the target's tip to Base, unless the tip is stale (it does not contain Base) or
// already contains Head, which would always pass. If a shallow clone cannot tell, it returns the
// tip, and the check then asks for the missing history.
func (r *resolver) selectBase() string {
	if r.PrefersTargetTip {
		isCurrent, isUnknown := r.checkAncestry(r.Base, r.trackingRef)
		isMerged, _ := r.checkAncestry(r.Head, r.trackingRef)
		if (isCurrent || isUnknown) && !isMerged {
			return r.trackingRef
		}
	}
	return string(r.Base)
}

// checkAncestry reports whether ancestor is in the history of rev. isUnknown is true if
// the clone has both commits but not the history between them.
func (r *resolver) checkAncestry(ancestor gitrepo.ID, rev string) (isAncestor, isUnknown bool) {
	revID := r.findCommit(rev)
	ancestorID := r.findCommit(string(ancestor))
	if revID == "" || ancestorID == "" {
		return false, false
	}
	mergeBase, _, err := r.repo.ListCommitRange(revID, ancestorID)
	r.recordError(err)
	return mergeBase == ancestorID, err != nil
}
