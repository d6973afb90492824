package load

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/ledger"
)

// markReverts sets isRevert on each diff that exactly undoes a commit of the base.
func (c *commitRange) markReverts(diffs []commitDiff) error {
	for i, diff := range diffs {
		candidates, err := c.listRevertCandidates(diff)
		for j := 0; err == nil && !diffs[i].isRevert && j < len(candidates); j++ {
			diffs[i].isRevert, err = c.repo.isExactRevert(diff, candidates[j])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listRevertCandidates returns the commits of the base that diff may revert: those that
// introduced a segment that it deletes, or else the one that its message names.
func (c *commitRange) listRevertCandidates(diff commitDiff) ([]*gitrepo.Commit, error) {
	if diff.IsMerge() {
		return nil, nil
	}
	for _, change := range diff.changes {
		if name, ok := ledger.ParseName(change.Path); ok && change.NewID == "" {
			return c.repo.listIntroducingCommits(c.mergeBase.Commit, name)
		}
	}
	// The message is untrusted. It is ignored unless it has the full ID of a commit of the base.
	_, text, _ := strings.Cut(diff.Message, "This reverts commit ")
	text = strings.ToLower(text[:min(len(text), len(diff.ID))])
	if len(text) < len(diff.ID) || !gitrepo.IsHex(text) {
		return nil, nil
	}
	var mergeBase gitrepo.ID
	id, err := c.repo.ResolveCommit(text)
	if err == nil {
		mergeBase, _, err = c.repo.ListCommitRange(c.base.Commit, id)
	}
	if errors.Is(err, gitrepo.ErrNotFound) {
		return nil, nil
	} else if err != nil || mergeBase != id {
		return nil, err
	}
	commit, err := c.repo.ReadCommit(id)
	return []*gitrepo.Commit{commit}, err
}

// listIntroducingCommits follows a segment back from the commit id. It returns the commits that have the
// segment while their first parent does not: each merge commit, and then the commit that added it.
func (r *Repository) listIntroducingCommits(id gitrepo.ID, name ledger.Name) (commits []*gitrepo.Commit, err error) {
	id, err = r.findCommitWithSegment([]gitrepo.ID{id}, name)
	for id != "" {
		var commit *gitrepo.Commit
		commit, err = r.ReadCommit(id)
		if err != nil {
			return nil, err
		}
		id, err = r.findCommitWithSegment(commit.Parents, name)
		if id == "" || id != commit.FirstParent() {
			commits = append(commits, commit)
		}
	}
	return commits, err
}

// findCommitWithSegment returns the first of ids that has the segment, or "".
func (r *Repository) findCommitWithSegment(ids []gitrepo.ID, name ledger.Name) (gitrepo.ID, error) {
	for _, id := range ids {
		revision, err := r.loadCommit("", id)
		if err != nil {
			return "", err
		}
		if found, err := revision.HasSegment(name); err != nil {
			return "", err
		} else if found {
			return id, nil
		}
	}
	return "", nil
}

// isExactRevert reports whether diff equals the result of `git revert original`. It
// allows diff to add segments, and to keep the ledger files that original added.
func (r *Repository) isExactRevert(diff commitDiff, original *gitrepo.Commit) (bool, error) {
	originalChanges, err := r.diffWithFirstParent(original)
	if err != nil {
		return false, err
	}
	unmatched := map[string]gitrepo.Change{}
	for _, change := range diff.changes {
		if change.OldID != "" || !ledger.IsSegmentPath(change.Path) {
			unmatched[change.Path] = change
		}
	}
	for _, change := range originalChanges {
		inverse, ok := unmatched[change.Path]
		delete(unmatched, change.Path)
		if !ok && strings.HasPrefix(change.Path, ledger.Dir+"/") {
			continue
		}
		if isInverse, err := r.isInverseChange(change, inverse); !isInverse {
			return false, err
		}
	}
	return len(unmatched) == 0 && len(originalChanges) > 0, nil
}

// isInverseChange reports whether inverse undoes change. If the file was edited in between, it uses a three-way merge.
func (r *Repository) isInverseChange(change, inverse gitrepo.Change) (bool, error) {
	if inverse.OldID == change.NewID && inverse.NewID == change.OldID {
		return true, nil
	}
	if slices.Contains([]gitrepo.ID{change.OldID, change.NewID, inverse.OldID, inverse.NewID}, "") {
		return false, nil
	}
	expected, isClean, err := r.MergeFile(change.NewID, inverse.OldID, change.OldID)
	if err != nil || !isClean {
		return false, err
	}
	actual, err := r.ReadBlob(inverse.NewID, maxFileBytes)
	return err == nil && bytes.Equal(expected, actual), err
}
