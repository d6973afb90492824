package load

import (
	"cmp"
	"slices"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/ledger"
	"majordomus/usage"
)

// Stash is a stash entry.
type Stash struct {
	Time usage.Instant
	// Branch is where it was made, or "" for a detached HEAD.
	Branch string
	// Untracked is an empty revision if the entry has no untracked files.
	Untracked *Revision

	head, tracked *Revision
}

// LoadStash returns the stash entry whose commit is id. It may have been dropped.
func (r *Repository) LoadStash(id gitrepo.ID) (*Stash, error) {
	commit, err := r.ReadCommit(id)
	if err != nil {
		return nil, err
	}
	// The message starts with "WIP on BRANCH:" or "On BRANCH:", and the parents are HEAD, the index and the untracked files.
	prefix, _, _ := strings.Cut(commit.Message, ":")
	stash := &Stash{Time: usage.NewInstant(commit.CommitTime)}
	if !strings.HasSuffix(prefix, "(no branch)") {
		stash.Branch = prefix[strings.LastIndexByte(prefix, ' ')+1:]
	}
	var parents [3]gitrepo.ID
	copy(parents[:], commit.Parents)
	var errs [3]error
	stash.tracked, errs[0] = r.loadCommit("", id)
	stash.head, errs[1] = r.loadCommit("", parents[0])
	stash.Untracked, errs[2] = r.loadCommit("", parents[2])
	return stash, cmp.Or(errs[:]...)
}

// CountChanges returns how many of paths the stash changes, and for how many of those index has the stashed content.
func (s *Stash) CountChanges(index *Revision, paths []string) (changedCount, identicalCount int, err error) {
	for _, path := range paths {
		var ids [4]gitrepo.ID
		for i, revision := range []*Revision{s.head, s.tracked, s.Untracked, index} {
			ids[i], err = revision.tree.FindID(path)
			if err != nil {
				return 0, 0, err
			}
		}
		if stashedID := cmp.Or(ids[1], ids[2]); stashedID != ids[0] {
			changedCount++
			if stashedID == ids[3] {
				identicalCount++
			}
		}
	}
	return changedCount, identicalCount, nil
}

// ListStashedUntracked returns the untracked files of each stash entry.
func (r *Repository) ListStashedUntracked() (revisions []*Revision, err error) {
	ids, err := r.ListStashes()
	for _, id := range ids {
		stash, err := r.LoadStash(id)
		if err != nil {
			return nil, err
		}
		revisions = append(revisions, stash.Untracked)
	}
	return revisions, err
}

// ListSameFiles returns those of paths for which the revision and other, both commits or the index, have the same content.
func (r *Revision) ListSameFiles(other *Revision, paths []string) ([]string, error) {
	return deleteMatching(slices.Clone(paths), func(path string) (bool, error) {
		id, err := r.tree.FindID(path)
		otherID, otherErr := other.tree.FindID(path)
		return id != otherID, cmp.Or(err, otherErr)
	})
}

// HasSegmentInAny reports whether any of revisions has a file for the segment.
func HasSegmentInAny(name ledger.Name, revisions ...*Revision) (bool, error) {
	for _, revision := range revisions {
		found, err := revision.HasSegment(name)
		if found || err != nil {
			return found, err
		}
	}
	return false, nil
}

// HasRelatedHistory reports whether HEAD and the base have a commit in common.
func (c *Checkout) HasRelatedHistory() (bool, error) {
	history, err := c.loadHistory()
	return err == nil && history.mergeBase.Commit != "", err
}
