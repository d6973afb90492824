package load

import (
	"errors"
	"slices"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
)

// HasEquivalentCommit reports whether the revision has merged the commit id: unchanged, rebased or squashed.
// It is false if git has pruned that commit.
func (r *Revision) HasEquivalentCommit(id gitrepo.ID) (bool, error) {
	commit, err := r.repo.ReadCommit(id)
	var unmerged []*gitrepo.Commit
	if err == nil && r.Commit != "" {
		_, unmerged, err = r.repo.ListCommitRange(r.Commit, id)
	}
	if errors.Is(err, gitrepo.ErrNotFound) || r.Commit == "" {
		return false, nil
	} else if err != nil || len(unmerged) == 0 {
		return err == nil, err
	}
	changes, err := r.repo.diffWithFirstParent(commit)
	if err != nil {
		return false, err
	}
	plan, err := r.LoadPlan()
	if err != nil {
		return false, err
	}
	changes = slices.DeleteFunc(changes, func(change gitrepo.Change) bool { return evaluate.IsTrackingFile(plan, change.Path) })
	later, _, err := r.listFirstParents(func(other *gitrepo.Commit) bool { return !other.CommitTime.Before(commit.CommitTime) })
	for _, other := range later {
		if other.AuthorTime.Equal(commit.AuthorTime) && other.AuthorEmail == commit.AuthorEmail && other.Message == commit.Message {
			return true, nil
		}
		if isApplied, err := r.repo.hasChanges(other.ID, changes); isApplied || err != nil {
			return isApplied, err
		}
	}
	return false, err
}

// hasChanges reports whether there are changes, and the commit id has the result of each.
func (r *Repository) hasChanges(id gitrepo.ID, changes []gitrepo.Change) (bool, error) {
	tree, err := r.ReadTree(id)
	if err != nil {
		return false, err
	}
	for _, change := range changes {
		if fileID, err := tree.FindID(change.Path); fileID != change.NewID || err != nil {
			return false, err
		}
	}
	return len(changes) > 0, nil
}
