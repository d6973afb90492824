package load

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// CompareOptions selects the two commits of a check. Every field is optional.
type CompareOptions struct {
	// Base defaults to the default branch, and Head to HEAD.
	Base, Head string
	// Branch is the branch of Head, for when Head is not a branch name.
	Branch string
	// FromFork is copied to [evaluate.Change.FromFork].
	FromFork bool
	// BaseLabel replaces Base in messages, for when Base is a commit ID or a full ref.
	BaseLabel string
	// DefaultBranch is the default branch, for when the clone cannot determine it.
	DefaultBranch string
	// Policy replaces the policy of the base.
	Policy *PolicyFile
}

// LoadComparison loads the inputs and the change of a check. It reads only the two commits and their history.
func (r *Repository) LoadComparison(options CompareOptions) (inputs evaluate.Inputs, change evaluate.Change, err error) {
	history, defaultTip, err := r.resolveComparison(&options)
	if err != nil {
		return inputs, change, err
	}
	history.base.compileSchemasEarly()
	change, files, err := history.buildChange(options.Branch)
	if err != nil {
		return inputs, change, err
	}
	change.FromFork = options.FromFork
	if len(history.commits) == 0 {
		change.MergedInto = history.base.Name
	}
	var backported ledger.Segments
	if defaultTip.Commit != "" {
		backported, err = history.applyBackports(&change, defaultTip)
		if err != nil {
			return inputs, change, err
		}
	}
	exemptions := newExemptionLoader(history.base, history.head, func() (*commitRange, error) { return history, nil })
	inputs = evaluate.Inputs{
		Basis:      result.Basis{Base: string(history.base.Commit), Head: string(history.head.Commit), Default: string(defaultTip.Commit)},
		Ledger:     ledger.Union{change.AddedSegments, backported, ledger.MergedSource{Source: history.base}},
		Unmerged:   change.AddedSegments,
		Exemptions: exemptions.listExemptions,
		ListUses: func(branch string) ([]string, bool, error) {
			ids, err := history.listEarlyUses(branch)
			return ids, false, err
		},
	}
	for _, file := range files {
		if file.NewID == "" {
			continue
		}
		inputs.Findings = append(inputs.Findings, checkSegmentName(file.Path)...)
		if isExemptionPath(file.Path) {
			exemption, err := exemptions.loadExemption(file.Path)
			if err != nil {
				return inputs, change, err
			}
			if !exemption.Merged {
				change.Exemptions = append(change.Exemptions, exemption.Exemption)
			}
		}
	}
	undeclared, err := history.checkPacksDeclared(files)
	if err != nil {
		return inputs, change, err
	}
	inputs.Findings = append(inputs.Findings, undeclared...)
	err = history.loadPolicyAndPlan(&inputs, options, files)
	return inputs, change, err
}

func (c *commitRange) loadPolicyAndPlan(inputs *evaluate.Inputs, options CompareOptions, changes []gitrepo.Change) error {
	editsPolicy := slices.ContainsFunc(changes, func(change gitrepo.Change) bool { return change.Path == policy.Path })
	editsOtherFiles := slices.ContainsFunc(changes, func(change gitrepo.Change) bool {
		return change.Path != policy.Path && !strings.HasPrefix(change.Path, ledger.Dir+"/")
	})
	err := selectPolicy(inputs, c.base, c.head, options.Policy, editsPolicy && !editsOtherFiles)
	if err == nil && editsPolicy && options.Policy == nil {
		err = reportPolicyDifference(inputs, c.base, c.head, finding.Warn, finding.Fail)
	}
	if err != nil {
		return err
	}
	merged, conflicts, err := c.mergePlan(changes)
	if err != nil {
		return err
	}
	inputs.Findings = append(inputs.Findings, conflicts...)
	return completeInputs(inputs, c.base, merged, options.DefaultBranch)
}

// resolveComparison loads the range between the two commits, and sets options.Branch and options.DefaultBranch if they are empty.
// defaultTip is an empty revision unless the change goes into a branch other than the default branch.
func (r *Repository) resolveComparison(options *CompareOptions) (history *commitRange, defaultTip *Revision, err error) {
	headRev := cmp.Or(options.Head, "HEAD")
	head, err := r.LoadRevision(headRev)
	if err != nil {
		return nil, nil, err
	}
	target, base, err := r.LoadTargetBranch(head)
	defaultTip = base
	switch {
	case err != nil:
	case options.Base != "":
		base, err = r.LoadRevision(options.Base)
		if err == nil && options.BaseLabel != "" {
			base, err = r.loadCommit(options.BaseLabel, base.Commit)
		}
	case target.Tip == "":
		err = finding.Errorf("no base to evaluate against: this clone has no default branch").
			WithFix("fetch it (git fetch origin main:refs/remotes/origin/main), or specify it with --base")
	}
	if err == nil && options.Branch == "" {
		options.Branch, err = r.findHeadBranch(headRev, head.Commit)
	}
	if err != nil {
		return nil, nil, err
	}
	baseBranch, err := r.ResolveBranchName(options.Base)
	if err != nil {
		return nil, nil, err
	}
	if options.Branch == target.Name && baseBranch != "" {
		target.Name = baseBranch // a clone's origin/HEAD is whichever branch its source had checked out
	}
	into := cmp.Or(baseBranch, options.BaseLabel)
	// origin/HEAD may be a topic branch, which must not make its own change to main a backport.
	isProbablyDefault := options.DefaultBranch == "" && (path.Base(into) == "main" || path.Base(into) == "master")
	options.DefaultBranch = cmp.Or(options.DefaultBranch, target.Name, baseBranch)
	if into == "" || isProbablyDefault || into == options.DefaultBranch || target.Name != options.DefaultBranch || options.Branch == target.Name || defaultTip.Commit == base.Commit {
		defaultTip = &Revision{}
	}
	history, err = r.loadRange(base, head)
	if err == nil && history.mergeBase.Commit == "" {
		err = finding.Errorf("%s and %s have no commit in common", base.Name, head.Name).
			WithFix("specify the change's target branch with --base")
	}
	return history, defaultTip, err
}

// findHeadBranch returns the branch that rev refers to. If there is none, it returns the name of
// the local or remote-tracking branches whose tip is id, or "" unless there is exactly one such name.
func (r *Repository) findHeadBranch(rev string, id gitrepo.ID) (string, error) {
	name, err := r.ResolveBranchName(rev)
	if name != "" || err != nil {
		return name, err
	}
	branches, err := r.ListBranches()
	for _, branch := range branches {
		if branch.Tip == id && !strings.HasPrefix(branch.Name, "gh-readonly-queue/") {
			if name != "" && name != branch.Name {
				return "", err
			}
			name = branch.Name
		}
	}
	return name, err
}

// LoadInputs returns the evaluation inputs of one revision without a change: its own plan and
// exemptions, its whole ledger as merged, and its own policy unless policyOverride is set.
func (r *Revision) LoadInputs(policyOverride *PolicyFile) (evaluate.Inputs, error) {
	inputs := evaluate.Inputs{
		Basis:      result.Basis{Base: string(r.Commit), Head: string(r.Commit)},
		Ledger:     ledger.MergedSource{Source: r},
		Unmerged:   ledger.Segments{},
		Exemptions: newExemptionLoader(r, r, nil).listExemptions,
	}
	if err := selectPolicy(&inputs, r, r, policyOverride, false); err != nil {
		return inputs, err
	}
	target, _, err := r.repo.LoadTargetBranch(r)
	if err == nil {
		err = completeInputs(&inputs, r, r, target.Name)
	}
	return inputs, err
}
