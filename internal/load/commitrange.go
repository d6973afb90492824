package load

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
	"majordomus/internal/parallel"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/agents"
)

// commitRange is the history that is reachable from head but not from base.
type commitRange struct {
	repo                  *Repository
	base, head, mergeBase *Revision
	// commits is sorted newest first.
	commits []*gitrepo.Commit
	// diffs has one element for each commit. It is set by buildChange.
	diffs []commitDiff
}

func (r *Repository) loadRange(base, head *Revision) (*commitRange, error) {
	if head.Commit == "" || head.Commit == base.Commit {
		return &commitRange{repo: r, base: base, head: head, mergeBase: head}, nil
	}
	mergeBaseID, commits, err := r.ListCommitRange(base.Commit, head.Commit)
	mergeBase := base
	if err == nil && mergeBaseID != base.Commit {
		mergeBase, err = r.loadCommit("", mergeBaseID)
	}
	return &commitRange{repo: r, base: base, head: head, mergeBase: mergeBase, commits: commits}, err
}

// listChanges returns the changes from the merge base to head at or below pathPrefix. It omits
// those that base also has, because they come from a parent branch that was squash-merged, and those of a compaction
// other than its packs.
func (c *commitRange) listChanges(pathPrefix string) ([]gitrepo.Change, error) {
	changes, err := c.repo.Diff(c.mergeBase.tree, c.head.tree, pathPrefix)
	if err != nil {
		return nil, err
	}
	changes, err = deleteMatching(changes, func(change gitrepo.Change) (bool, error) {
		baseID, err := c.base.tree.FindID(change.Path)
		if err != nil || baseID == change.NewID && change.OldID != change.NewID {
			return true, err
		}
		return c.repo.isVersionUpgrade(change)
	})
	if err != nil {
		return nil, err
	}
	return c.base.resolvePacks(changes)
}

// buildChange describes the range for the evaluator. It also returns the result of listChanges.
func (c *commitRange) buildChange(branchName string) (evaluate.Change, []gitrepo.Change, error) {
	changes, err := c.listChanges("")
	if err != nil {
		return evaluate.Change{}, nil, err
	}
	change := evaluate.Change{Branch: branchName, AddedSegments: c.repo.listAddedSegments(changes), WasMerged: c.base.newRemovalChecker()}
	for _, file := range changes {
		change.Files = append(change.Files, policy.FileChange{Path: file.Path, IsDeleted: file.NewID == ""})
	}
	_, addedPacks := c.repo.listChangedPacks(changes)
	change.CorruptPacks, err = verifyPacks(addedPacks)
	if err != nil {
		return change, nil, err
	}
	diffs := make([]commitDiff, len(c.commits))
	err = parallel.For(len(diffs), func(i int) (err error) {
		diffs[i], err = c.diffCommit(c.commits[i])
		return err
	})
	if err != nil {
		return change, nil, err
	}
	if err := c.markReverts(diffs); err != nil {
		return change, nil, err
	}
	c.diffs = diffs
	if change.Commits, err = c.listWorkCommits(); err != nil {
		return change, nil, err
	}
	change.AddedBy = map[string]evaluate.Commit{}
	for _, diff := range diffs {
		for _, segment := range c.repo.listAddedSegments(diff.changes) {
			change.AddedBy[segment.Name.Digest] = describeCommit(diff.Commit)
		}
	}
	if c.base.Commit != "" {
		base, err := c.repo.ReadCommit(c.base.Commit)
		if err != nil {
			return change, nil, err
		}
		change.BaseTime = usage.NewInstant(base.CommitTime)
	}
	hasRevert := slices.ContainsFunc(diffs, func(d commitDiff) bool { return d.isRevert })
	change.IsRevert = hasRevert && !slices.ContainsFunc(diffs, func(d commitDiff) bool {
		return !d.isRevert && !d.IsMerge() && !d.changesOnly(ledger.IsSegmentPath)
	})
	change.RemovedSegments, err = c.listRemovedSegments(changes, diffs)
	return change, changes, err
}

// commitDiff is a commit and its changes. For a merge commit, changes contains only the segments that no parent has.
type commitDiff struct {
	*gitrepo.Commit
	changes []gitrepo.Change
	// isSquashMerged is set if the commit adds segments and the base has all of them.
	isSquashMerged bool
	// isRevert is set by markReverts.
	isRevert bool
	// isBackport is set by markBackports.
	isBackport bool
}

func (d commitDiff) changesOnly(matchPath func(path string) bool) bool {
	return !slices.ContainsFunc(d.changes, func(change gitrepo.Change) bool { return !matchPath(change.Path) })
}

func (c *commitRange) diffCommit(commit *gitrepo.Commit) (diff commitDiff, err error) {
	diff.Commit = commit
	if commit.IsMerge() {
		diff.changes, err = c.repo.diffMergeCommit(commit)
	} else {
		diff.changes, err = c.repo.diffWithFirstParent(commit)
	}
	if err != nil {
		return diff, err
	}
	added := c.repo.listAddedSegments(diff.changes)
	unmerged, err := c.base.RemoveKnownSegments(added)
	if err == nil && len(unmerged) == 0 {
		diff.isSquashMerged, err = hasUncarriedSegment(c.repo.listAddedSegments(diff.changes))
	}
	return diff, err
}

// hasUncarriedSegment reports whether any of segments is not carried. Several branches carry the
// same segments, so those do not identify a commit.
func hasUncarriedSegment(segments []ledger.Segment) (bool, error) {
	for _, segment := range segments {
		data, err := segment.Read()
		if err != nil && !errors.Is(err, gitrepo.ErrTooLarge) {
			return false, err
		} else if !bytes.Contains(data, []byte(`"carried":true`)) {
			return true, nil
		}
	}
	return false, nil
}

// diffMergeCommit returns the segments that commit has and none of its parents has.
func (r *Repository) diffMergeCommit(commit *gitrepo.Commit) ([]gitrepo.Change, error) {
	merged, err := r.ReadTree(commit.ID)
	if err != nil {
		return nil, err
	}
	parents := make([]*Revision, len(commit.Parents))
	for i, id := range commit.Parents {
		parents[i], err = r.loadCommit("", id)
		if err != nil {
			return nil, err
		}
	}
	changes, err := r.Diff(parents[0].tree, merged, ledger.Dir)
	if err != nil {
		return nil, err
	}
	// Omitting the other parents' files first avoids reading the packs that the merge brings in.
	changes, err = deleteMatching(changes, func(change gitrepo.Change) (bool, error) {
		for _, parent := range parents {
			if id, err := parent.tree.FindID(change.Path); id != "" || err != nil {
				return true, err
			}
		}
		return false, nil
	})
	if err == nil {
		changes, err = parents[0].resolvePacks(changes)
	}
	if err != nil {
		return nil, err
	}
	return deleteMatching(changes, func(change gitrepo.Change) (bool, error) {
		if name, ok := ledger.ParseName(change.Path); ok {
			return HasSegmentInAny(name, parents[1:]...)
		}
		return true, nil
	})
}

// listWorkCommits returns the commits whose dates show when work was done. It stops at the
// first squash-merged commit, because that and older ones belong to a parent branch.
func (c *commitRange) listWorkCommits() (commits []evaluate.Commit, err error) {
	plan, err := c.base.LoadPlan()
	if err != nil {
		return nil, err
	}
	for _, diff := range c.diffs {
		if diff.isSquashMerged {
			break
		}
		commit := describeCommit(diff.Commit)
		isTrackingOnly := len(diff.changes) > 0 && diff.changesOnly(func(path string) bool { return evaluate.IsTrackingFile(plan, path) })
		if !diff.IsMerge() && !diff.isBackport && (commit.Agent != "" || !isTrackingOnly && !isHostedCommit(diff.Commit)) {
			commits = append(commits, commit)
		}
	}
	return commits, nil
}

func describeCommit(commit *gitrepo.Commit) evaluate.Commit {
	described := evaluate.Commit{
		Authored: usage.NewInstant(commit.AuthorTime), Committed: usage.NewInstant(commit.CommitTime), Author: usage.HashAuthor(commit.AuthorEmail),
	}
	if isHostedCommit(commit) {
		// Its trailers name whoever suggested the edit in a review, or wrote the squashed commits.
		commit = &gitrepo.Commit{AuthorEmail: commit.AuthorEmail}
	}
	described.Agent = findCommitAgent(commit)
	return described
}

// isHostedCommit reports whether GitHub or GitLab created the commit.
func isHostedCommit(commit *gitrepo.Commit) bool {
	return slices.Contains([]string{"noreply@github.com", "noreply@gitlab.com"}, strings.ToLower(commit.CommitterEmail))
}

// listRemovedSegments returns the valid segments of the merge base and of the range's commits that the merge would not have.
func (c *commitRange) listRemovedSegments(changes []gitrepo.Change, diffs []commitDiff) ([]evaluate.RemovedSegment, error) {
	versionsByPath := map[string][]gitrepo.ID{}
	deletedPaths := map[string]bool{}
	for _, change := range changes {
		if change.OldID != "" && ledger.IsSegmentPath(change.Path) {
			versionsByPath[change.Path] = append(versionsByPath[change.Path], change.OldID)
			deletedPaths[change.Path] = change.NewID == ""
		}
	}
	revertedPaths := map[string]bool{}
	for _, diff := range diffs {
		for _, change := range diff.changes {
			name, isSegment := ledger.ParseName(change.Path)
			if !isSegment {
				continue
			}
			isMerged, err := c.base.HasSegment(name)
			if err != nil {
				return nil, err
			}
			if change.NewID != "" && !isMerged {
				versionsByPath[change.Path] = append(versionsByPath[change.Path], change.NewID)
			} else if change.NewID == "" && isMerged && diff.isRevert {
				revertedPaths[change.Path] = true
			}
		}
	}
	return c.findMissingVersions(versionsByPath, deletedPaths, revertedPaths)
}

// findMissingVersions returns, for each path, the first valid version that differs from head's.
// The merge lacks deletedPaths even if head has another copy, because the base has deleted that copy.
func (c *commitRange) findMissingVersions(versionsByPath map[string][]gitrepo.ID, deletedPaths, revertedPaths map[string]bool) ([]evaluate.RemovedSegment, error) {
	var removed []evaluate.RemovedSegment
	for _, path := range slices.Sorted(maps.Keys(versionsByPath)) {
		readVersion := c.head.readReplacedSegment
		if deletedPaths[path] {
			readVersion = c.repo.readValidSegment
		}
		for _, id := range versionsByPath[path] {
			file, isValid, err := readVersion(path, id)
			if err != nil {
				return nil, err
			}
			if isValid {
				removed = append(removed, evaluate.RemovedSegment{File: file, Reverted: revertedPaths[path]})
				break
			}
		}
	}
	return removed, nil
}

// findCommitAgent returns the display name of the agent that is commit's author or is named in its trailers, or "".
func findCommitAgent(commit *gitrepo.Commit) string {
	authors := commit.AuthorEmail
	for line := range strings.Lines(commit.Message) {
		key, value, _ := strings.Cut(line, ":")
		switch strings.ToLower(key) {
		case "assisted-by", "generated-by":
			if name := strings.TrimSpace(value); name != "" {
				return name
			}
		case "co-authored-by":
			authors += value
		}
	}
	authors = strings.ToLower(authors)
	for descriptor := range agents.All() {
		for _, signature := range descriptor.CommitSignatures {
			if strings.Contains(authors, signature) {
				return descriptor.DisplayName
			}
		}
	}
	return ""
}
