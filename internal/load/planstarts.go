package load

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"majordomus/internal/gitrepo"
	"majordomus/internal/parallel"
	"majordomus/issues"
)

// StartFinder finds where an issue that is not started in a plan has been started: on a local
// or remote-tracking branch, or in another worktree.
type StartFinder struct {
	plan *Plan
	// head is the commit of the plan's revision, or HEAD for the work tree.
	head          gitrepo.ID
	defaultBranch gitrepo.Branch
	defaultTip    *Revision
	branchesByID  map[string][]gitrepo.Branch
	worktrees     []gitrepo.Worktree
	// startedIDLoaders maps a planFileKey to a memoized func() ([]string, error).
	startedIDLoaders sync.Map
}

// branchStarts lists the issues that are started at a commit, and were not on the default branch when it was first read.
type branchStarts struct {
	Tip      gitrepo.ID
	IssueIDs []string
}

// NewStartFinder returns a finder for the plan, which must exist. It reads only the branches whose tips are not in the cache.
func (p *Plan) NewStartFinder() (*StartFinder, error) {
	repo := p.revision.repo
	f := &StartFinder{plan: p, head: p.revision.Commit, branchesByID: map[string][]gitrepo.Branch{}}
	var err error
	if f.defaultBranch, f.defaultTip, err = repo.LoadTargetBranch(p.revision); err != nil {
		return nil, err
	}
	if f.head == "" {
		if _, f.head, err = repo.ReadHead(); err != nil {
			return nil, err
		}
		if f.worktrees, err = repo.ListWorktrees(); err != nil {
			return nil, err
		}
	}
	branches, err := repo.ListBranches()
	if err != nil {
		return nil, err
	}
	startsByTip, err := f.loadBranchStarts(branches)
	for _, branch := range branches {
		for _, id := range startsByTip[branch.Tip] {
			f.branchesByID[id] = append(f.branchesByID[id], branch)
		}
	}
	return f, err
}

func (f *StartFinder) loadBranchStarts(branches []gitrepo.Branch) (map[gitrepo.ID][]string, error) {
	layout := f.plan.layout
	cache := cachedList[branchStarts]{f.plan.revision.repo.cache, "plan starts", string(layout.Format) + layout.CacheKey + f.defaultBranch.String()}
	startsByTip := map[gitrepo.ID][]string{f.defaultTip.Commit: nil}
	for _, entry := range cache.read() {
		startsByTip[entry.Tip] = entry.IssueIDs
	}
	var cached, missing []branchStarts
	isListed := map[gitrepo.ID]bool{}
	for _, branch := range branches {
		switch ids, isCached := startsByTip[branch.Tip]; {
		case isListed[branch.Tip]:
		case isCached:
			cached = append(cached, branchStarts{branch.Tip, ids})
		default:
			missing = append(missing, branchStarts{Tip: branch.Tip})
		}
		isListed[branch.Tip] = true
	}
	if len(missing) == 0 {
		return startsByTip, nil
	}
	if err := f.readBranchStarts(missing); err != nil {
		return nil, err
	}
	for _, entry := range missing {
		startsByTip[entry.Tip] = entry.IssueIDs
	}
	cache.write(append(cached, missing...))
	return startsByTip, nil
}

// readBranchStarts sets the IssueIDs of entries. It parses only the files that differ from the default branch, and each version once.
func (f *StartFinder) readBranchStarts(entries []branchStarts) error {
	repo := f.plan.revision.repo
	isStartedByID, isStartedByPath, err := f.indexDefaultStarts()
	if err != nil {
		return err
	}
	return parallel.For(len(entries), func(i int) error {
		tree, err := repo.ReadTree(entries[i].Tip)
		if err != nil {
			return err
		}
		changes, err := repo.Diff(f.defaultTip.tree, tree, f.plan.layout.GetIssuesPath())
		if err != nil {
			return err
		}
		for _, change := range changes {
			if change.NewID == "" || isStartedByPath[change.Path] || !f.plan.IsPlanFile(change.Path) {
				continue
			}
			ids, err := f.listStartedIDs(planFileKey{change.Path, change.NewID})
			if err != nil {
				return err
			}
			entries[i].IssueIDs = append(entries[i].IssueIDs, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return isStartedByID[id] })...)
		}
		return nil
	})
}

// indexDefaultStarts returns the issues that the default branch has started, and the files that contain no other issue.
func (f *StartFinder) indexDefaultStarts() (isStartedByID, isStartedByPath map[string]bool, err error) {
	plan, err := f.defaultTip.LoadPlan()
	if err != nil {
		return nil, nil, err
	}
	whole, err := plan.LoadAll()
	if whole == nil {
		return nil, nil, err
	}
	isStartedByID = map[string]bool{}
	isStartedByPath = map[string]bool{}
	for _, issue := range whole.Issues() {
		isStartedByID[issue.ID] = issue.IsStarted()
		isStartedByPath[issue.Path] = issue.IsStarted() && plan.pathsByID != nil
	}
	return isStartedByID, isStartedByPath, nil
}

// listStartedIDs returns the started issues in one version of a file. The caller must not modify the slice.
func (f *StartFinder) listStartedIDs(file planFileKey) ([]string, error) {
	loader, _ := f.startedIDLoaders.LoadOrStore(file, sync.OnceValues(func() (ids []string, err error) {
		data, err := f.plan.revision.repo.ReadBlob(file.ID, maxFileBytes)
		if err != nil {
			return nil, fmt.Errorf("could not read %s: %w", file.Path, err)
		}
		for _, issue := range f.plan.layout.ParseFile(file.Path, data).Issues {
			if issue.IsStarted() {
				ids = append(ids, issue.ID)
			}
		}
		return ids, nil
	}))
	return loader.(func() ([]string, error))()
}

// FindStart returns the branch or worktree that has started issue, as "the branch origin/cart", or "".
func (f *StartFinder) FindStart(issue *issues.Issue) (location string, err error) {
	branches := f.branchesByID[issue.ID]
	isStartedOnDefault, err := f.isStartedAt(f.defaultTip.Commit, issue)
	if err != nil {
		return "", err
	}
	if isStartedOnDefault {
		branches = append([]gitrepo.Branch{f.defaultBranch}, branches...)
	}
	for _, branch := range branches {
		if isOwn, err := f.isOwnStart(branch, issue); isOwn || err != nil {
			return "the branch " + branch.String(), err
		}
	}
	return f.findWorktreeStart(issue)
}

// isOwnStart reports whether branch started issue since it diverged from head. Otherwise head has undone that start.
func (f *StartFinder) isOwnStart(branch gitrepo.Branch, issue *issues.Issue) (bool, error) {
	if f.head == "" {
		return true, nil
	}
	mergeBase, _, err := f.plan.revision.repo.ListCommitRange(f.head, branch.Tip)
	if errors.Is(err, gitrepo.ErrNotFound) { // a shallow clone
		return true, nil
	} else if err != nil {
		return false, err
	}
	isInherited, err := f.isStartedAt(mergeBase, issue)
	return !isInherited, err
}

func (f *StartFinder) isStartedAt(commit gitrepo.ID, issue *issues.Issue) (bool, error) {
	tree := f.defaultTip.tree
	if commit != f.defaultTip.Commit {
		var err error
		if tree, err = f.plan.revision.repo.ReadTree(commit); err != nil {
			return false, err
		}
	}
	blobID, err := tree.FindID(issue.Path)
	if blobID == "" {
		return false, err
	}
	ids, err := f.listStartedIDs(planFileKey{issue.Path, blobID})
	return slices.Contains(ids, issue.ID), err
}

// findWorktreeStart finds a start that is not yet committed. It skips a format whose issues share one large file.
func (f *StartFinder) findWorktreeStart(issue *issues.Issue) (location string, err error) {
	for _, worktree := range f.worktrees {
		if worktree.GitDir == f.plan.revision.repo.GitDir || f.plan.pathsByID == nil {
			continue
		}
		data, err := (&Revision{Files: diskFS(worktree.Dir)}).readFile(issue.Path)
		if err != nil {
			return "", fmt.Errorf("could not read the worktree %s: %w", worktree.Dir, err)
		}
		// A committed start that FindStart has not returned was undone by head.
		isCommitted := slices.ContainsFunc(f.branchesByID[issue.ID], func(b gitrepo.Branch) bool { return b.Name == worktree.Branch })
		if data != nil && !isCommitted && slices.ContainsFunc(f.plan.layout.ParseFile(issue.Path, data).Issues, (*issues.Issue).IsStarted) {
			return "the worktree " + worktree.Dir, nil
		}
	}
	return "", nil
}
