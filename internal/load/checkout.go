package load

import (
	"slices"
	"strings"
	"sync"

	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Checkout is a work tree and the base that its branch will be merged into.
type Checkout struct {
	*Repository
	// Base and Head are empty revisions before the first commit.
	Base, Head, Work *Revision
	// Branch is "" when HEAD is detached.
	Branch string
	// BaseInputs is the evaluation inputs of the checkout, without the ledger.
	BaseInputs evaluate.Inputs

	defaultBranch string
	unmergedFiles *unmergedFiles
	// loadHistory returns the range Base..Head. It and loadCommittedSegments are memoized.
	loadHistory           func() (*commitRange, error)
	loadCommittedSegments func() (ledger.Segments, error)
}

// openCheckout loads the revisions and the policy of a checkout.
func (r *Repository) openCheckout(work *Revision) (*Checkout, error) {
	branch, headID, err := r.ReadHead()
	if err != nil {
		return nil, err
	}
	target, base, err := r.LoadTargetBranch(work)
	if err != nil {
		return nil, err
	}
	c := &Checkout{Repository: r, Base: base, Head: base, Work: work, Branch: branch, defaultBranch: target.Name}
	if headID != base.Commit {
		c.Head, err = r.loadCommit("HEAD", headID)
		if err != nil {
			return nil, err
		}
	}
	if base.Commit == "" {
		c.Base = c.Head // without a default branch, everything committed counts as merged
	}
	return c, selectPolicy(&c.BaseInputs, c.Base, work, nil, false)
}

// PolicySnapshot is the part of a checkout that can be loaded without reading its plan or ledger.
type PolicySnapshot struct {
	Policy *policy.Policy
	Prices *prices.List
	// RevisionKey changes whenever the current branch, HEAD or the base does.
	RevisionKey string
}

// LoadPolicySnapshot loads the same policy and prices as [Repository.LoadCheckout].
func (r *Repository) LoadPolicySnapshot() (PolicySnapshot, error) {
	work, err := r.LoadWorkTree()
	if err != nil {
		return PolicySnapshot{}, err
	}
	c, err := r.openCheckout(work)
	if err != nil {
		return PolicySnapshot{}, err
	}
	priceList, err := prices.New(c.BaseInputs.Policy.Prices)
	if err != nil {
		return PolicySnapshot{}, finding.WithLocation(err, policy.Path, 0)
	}
	return PolicySnapshot{Policy: c.BaseInputs.Policy, Prices: priceList, RevisionKey: c.Branch + " " + string(c.Head.Commit) + " " + string(c.Base.Commit)}, nil
}

// LoadCheckout loads the checkout whose files are work. A git hook may pass the index as work.
func (r *Repository) LoadCheckout(work *Revision, now usage.Instant) (*Checkout, error) {
	c, err := r.openCheckout(work)
	if err != nil {
		return nil, err
	}
	c.unmergedFiles = &unmergedFiles{work: work, base: c.Base}
	c.loadHistory = sync.OnceValues(func() (*commitRange, error) { return r.loadRange(c.Base, c.Head) })
	c.loadCommittedSegments = sync.OnceValues(func() (ledger.Segments, error) {
		history, err := c.loadHistory()
		if err != nil {
			return nil, err
		}
		changes, err := history.listChanges(ledger.Dir)
		return r.listAddedSegments(changes), err
	})
	c.BaseInputs.Now = now
	c.BaseInputs.Exemptions = newExemptionLoader(c.Base, work, c.loadHistory).listExemptions
	if !c.hasOutdatedPolicy() {
		if err := reportPolicyDifference(&c.BaseInputs, c.Base, work, finding.Info, finding.Warn); err != nil {
			return nil, err
		}
	}
	return c, completeInputs(&c.BaseInputs, c.Base, work, c.defaultBranch)
}

// hasOutdatedPolicy reports whether the work tree's policy differs from the base's only because the base
// has changed it since the merge base. It returns false on an error, so that the difference is reported.
func (c *Checkout) hasOutdatedPolicy() bool {
	workText, err := c.Work.readFile(policy.Path)
	baseText, baseErr := c.Base.readFile(policy.Path)
	if err != nil || baseErr != nil || isSameText(workText, baseText) {
		return false
	}
	history, err := c.loadHistory()
	if err != nil {
		return false
	}
	originalText, err := history.mergeBase.readFile(policy.Path)
	return err == nil && isSameText(workText, originalText)
}

// GetCommittedSegments returns the segments that the branch's commits add to the base.
func (c *Checkout) GetCommittedSegments() ledger.Source {
	return sourceFunc(func(filter ledger.Filter) ([]ledger.Segment, error) {
		segments, err := c.loadCommittedSegments()
		if err != nil {
			return nil, err
		}
		return segments.List(filter)
	})
}

// BuildInputs returns the evaluation inputs of the checkout. Their ledger is the union of
// extraSources, the branch's commits and the base, in that order of precedence. Of c.Work, only what the base lacks is read.
func (c *Checkout) BuildInputs(extraSources ...ledger.Source) evaluate.Inputs {
	local := append(ledger.Union(slices.Clone(extraSources)), c.GetCommittedSegments())
	for i, source := range local {
		if revision, _ := source.(*Revision); revision == c.Work {
			local[i] = c.unmergedFiles
		}
	}
	inputs := c.BaseInputs
	inputs.Ledger = append(slices.Clone(local), ledger.MergedSource{Source: c.Base})
	inputs.Unmerged = c.Base.subtractFrom(local)
	return inputs
}

// BuildChange returns the change that the branch would be if the work tree's segments were
// committed now. Its Files are only those of the commits; see [Checkout.ListUncommittedFiles].
func (c *Checkout) BuildChange() (evaluate.Change, error) {
	history, err := c.loadHistory()
	if err != nil {
		return evaluate.Change{}, err
	}
	change, _, err := history.buildChange(c.Branch)
	if err != nil {
		return change, err
	}
	change.AddedSegments = ledger.Union{c.Head.subtractFrom(c.Base.subtractFrom(c.unmergedFiles)), c.GetCommittedSegments()}
	isRestored := func(removed evaluate.RemovedSegment) (bool, error) { return c.Work.HasIntactSegment(removed.Name) }
	change.RemovedSegments, err = deleteMatching(change.RemovedSegments, isRestored)
	return change, err
}

// ListUncommittedFiles returns the files that differ from HEAD, whether staged or not.
func (c *Checkout) ListUncommittedFiles() (files []policy.FileChange, err error) {
	status, err := c.RunGit(nil, "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
	for entry := range strings.SplitSeq(string(status), "\x00") {
		if len(entry) > 3 {
			files = append(files, policy.FileChange{Path: entry[3:], IsDeleted: strings.Contains(entry[:2], "D")})
		}
	}
	return files, err
}

// IsFullyMerged reports whether the branch at tip is fully merged: the base has its commits or,
// after a squash merge, the segments of its newest non-merge commit.
func (c *Checkout) IsFullyMerged(tip string) (bool, error) {
	head, err := c.LoadRevision(tip)
	if err != nil {
		return false, err
	}
	history, err := c.loadRange(c.Base, head)
	if err != nil {
		return false, err
	}
	for _, commit := range history.commits {
		if !commit.IsMerge() {
			diff, err := history.diffCommit(commit)
			return err == nil && diff.isSquashMerged, err
		}
	}
	return true, nil
}
