package load

import (
	"errors"
	"slices"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
	"majordomus/ledger"
)

// Merge is the first-parent commit that brought a segment into a revision.
type Merge struct {
	*gitrepo.Commit
	// CodePaths are the files that it changed, other than tracking files.
	CodePaths []string
}

// FindMerge returns the merge of a segment that the revision has. If a shallow clone's
// history ends first, it returns the oldest commit, with no CodePaths.
func (r *Revision) FindMerge(name ledger.Name) (merge Merge, err error) {
	for id := r.Commit; id != ""; {
		merge.Commit, err = r.repo.ReadCommit(id)
		if err != nil || len(merge.Parents) == 0 {
			return merge, err
		}
		id, err = r.repo.findCommitWithSegment(merge.Parents[:1], name)
		if errors.Is(err, gitrepo.ErrNotFound) && r.repo.IsShallow() {
			return merge, nil
		} else if err != nil {
			return merge, err
		}
	}
	plan, err := r.LoadPlan()
	if err != nil {
		return merge, err
	}
	changes, err := r.repo.diffWithFirstParent(merge.Commit)
	for _, change := range changes {
		if !evaluate.IsTrackingFile(plan, change.Path) {
			merge.CodePaths = append(merge.CodePaths, change.Path)
		}
	}
	return merge, err
}

// ListSegmentUses returns the use ids of the rows and events of task in segment, except carried ones.
// A corrupt segment has none; the evaluation reports it.
func ListSegmentUses(segment ledger.Segment, task string) (ids []string, err error) {
	content, err := segment.Decode()
	if _, isCorrupt := errors.AsType[*ledger.Corruption](err); isCorrupt {
		return nil, nil
	}
	for _, request := range content.Requests {
		if labels := request.Labels; labels.Task.Name == task && !labels.Carried {
			ids = append(ids, labels.Use)
		}
	}
	for _, event := range content.Events {
		if event.Task == task && !event.Carried {
			ids = append(ids, event.Use)
		}
	}
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" }), err
}

// hasMergedCode reports whether the commit that brought a segment into revision changed a file that diffs change too.
func hasMergedCode(revision *Revision, name ledger.Name, diffs []commitDiff) (bool, error) {
	merge, err := revision.FindMerge(name)
	return slices.ContainsFunc(diffs, func(diff commitDiff) bool {
		return slices.ContainsFunc(diff.changes, func(change gitrepo.Change) bool { return slices.Contains(merge.CodePaths, change.Path) })
	}), err
}

// listEarlyUses returns the uses of branch whose segments the range's commits add and the base has,
// without their code. Merging segments early therefore does not reset a budget.
func (c *commitRange) listEarlyUses(branch string) (ids []string, err error) {
	var mergedIDs []string
	for _, diff := range c.diffs {
		segments, _ := c.repo.listAddedSegments(diff.changes).List(ledger.NewTaskFilter(branch))
		for _, segment := range segments {
			if isInBase, err := c.base.HasSegment(segment.Name); err != nil {
				return nil, err
			} else if !isInBase {
				continue
			}
			segmentIDs, err := ListSegmentUses(segment, branch)
			if err != nil {
				return nil, err
			}
			if !slices.ContainsFunc(segmentIDs, func(id string) bool { return !slices.Contains(mergedIDs, id) }) {
				continue
			}
			isMerged, err := hasMergedCode(c.base, segment.Name, c.diffs)
			if err != nil {
				return nil, err
			} else if isMerged {
				mergedIDs = append(mergedIDs, segmentIDs...)
			}
			ids = append(ids, segmentIDs...)
		}
	}
	return slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(mergedIDs, id) }), nil
}

// markBackports sets isBackport on each commit whose segments defaultTip has, together with their code.
// It returns those segments.
func (c *commitRange) markBackports(defaultTip *Revision) (segments ledger.Segments, err error) {
	for i, diff := range c.diffs {
		added := c.repo.listAddedSegments(diff.changes)
		missing, err := defaultTip.RemoveKnownSegments(slices.Clone(added))
		if err == nil && len(added) > 0 && len(missing) == 0 {
			c.diffs[i].isBackport, err = hasMergedCode(defaultTip, added[0].Name, c.diffs)
		}
		if err != nil {
			return nil, err
		}
		if c.diffs[i].isBackport {
			segments = append(segments, added...)
		}
	}
	return segments, nil
}

// applyBackports removes from change the commits and segments that the default branch has
// already evaluated, and returns the segments, marked as merged.
func (c *commitRange) applyBackports(change *evaluate.Change, defaultTip *Revision) (ledger.Segments, error) {
	// A default branch that contains the head may only be the clone's guess, and a backport has commits of its own.
	if _, ownCommits, err := c.repo.ListCommitRange(defaultTip.Commit, c.head.Commit); err != nil || len(ownCommits) == 0 {
		return nil, err
	}
	backported, err := c.markBackports(defaultTip)
	if len(backported) == 0 {
		return nil, err
	}
	isBackported := ledger.CollectNames(backported)
	change.AddedSegments = ledger.FilteredSource{Source: change.AddedSegments, Adjust: func(s *ledger.Segment) bool { return !isBackported[s.Name] }}
	if change.Commits, err = c.listWorkCommits(); err != nil {
		return nil, err
	}
	change.IsBackport = !slices.ContainsFunc(c.diffs, func(d commitDiff) bool {
		return !d.isBackport && !d.IsMerge() && !d.changesOnly(ledger.IsSegmentPath)
	})
	for i := range backported {
		backported[i].Merged = true
	}
	return backported, nil
}
