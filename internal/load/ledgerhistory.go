package load

import (
	"slices"

	"majordomus/internal/gitrepo"
	"majordomus/internal/parallel"
	"majordomus/ledger"
)

// visitLedgerChanges calls visit with each commit that [Revision.listFirstParents] would return, and its changes
// to the ledger. It keeps a bounded number of commits in memory.
func (r *Revision) visitLedgerChanges(shouldInclude func(*gitrepo.Commit) bool, visit func(*gitrepo.Commit, []gitrepo.Change) error) (isComplete bool, err error) {
	const batchLength, runLength, readAhead = 2048, 32, 2
	for start := r; ; {
		var next gitrepo.ID
		count := 0
		commits, isComplete, err := start.listFirstParents(func(commit *gitrepo.Commit) bool {
			count++
			if count > batchLength {
				next = commit.ID
				return false
			}
			return shouldInclude(commit)
		})
		if err != nil {
			return false, err
		}
		runs := slices.Collect(slices.Chunk(commits, runLength))
		diffRun := func(i int) ([][]gitrepo.Change, error) { return r.repo.diffLedgers(runs[i]) }
		err = parallel.Stream(len(runs), readAhead, diffRun, func(i int, changes [][]gitrepo.Change) (err error) {
			for j := 0; j < len(changes) && err == nil; j++ {
				err = visit(runs[i][j], changes[j])
			}
			return err
		})
		if next == "" || err != nil {
			return isComplete, err
		}
		start = &Revision{Commit: next, repo: r.repo}
	}
}

// diffLedgers returns the changes to the ledger of each of commits, in which each is the first parent of the one before.
func (r *Repository) diffLedgers(commits []*gitrepo.Commit) ([][]gitrepo.Change, error) {
	after, err := r.loadCommit("", commits[0].ID)
	if err != nil {
		return nil, err
	}
	changes := make([][]gitrepo.Change, len(commits))
	for i, commit := range commits {
		before, err := r.loadCommit("", commit.FirstParent())
		if err == nil {
			changes[i], err = r.diffRevisions(before, after, ledger.Dir)
		}
		if err != nil {
			return nil, err
		}
		after = before
	}
	return changes, nil
}
