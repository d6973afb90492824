package ingest

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// idleTimeout is how long a branch may have no commit and no usage before its usage is orphaned.
const idleTimeout = 14 * 24 * time.Hour

// branchStatus tells whether a branch will bring its usage to the default branch. The values are ordered.
type branchStatus int

const (
	statusClosed branchStatus = iota // deleted or merged
	statusIdle                       // it exists, and work on it may resume
	statusActive
)

// orphanFinder finds the usage in the store that no active branch will merge. It reads git lazily, so a
// clone whose store has only the current branch's usage lists no branches. Errors go to the store.
type orphanFinder struct {
	workspace *Workspace
	// cutoff is the latest timestamp at which the last activity of an idle branch can be.
	cutoff       usage.Instant
	currentTasks map[string]bool
	statuses     map[[2]string]branchStatus

	loadBranches   func() branchIndex
	loadLastDays   func() map[string]usage.Instant
	loadActiveTips func() map[gitrepo.Branch]*load.Revision
}

// branchIndex contains the local and remote-tracking branches.
type branchIndex struct {
	refsByName  map[string][]gitrepo.Branch
	namesByTask map[string][]string
}

func newOrphanFinder(workspace *Workspace) *orphanFinder {
	f := &orphanFinder{
		workspace: workspace, cutoff: workspace.Now.Add(-idleTimeout),
		currentTasks: workspace.Bindings.ListCurrentBranchTasks(), statuses: map[[2]string]branchStatus{},
	}
	f.loadBranches = sync.OnceValue(f.indexBranches)
	f.loadLastDays = sync.OnceValue(f.listLastDays)
	f.loadActiveTips = sync.OnceValue(f.listActiveTips)
	return f
}

func (f *orphanFinder) indexBranches() branchIndex {
	branches, err := f.workspace.Checkout.ListBranches()
	f.workspace.Store.Fail(err)
	index := branchIndex{refsByName: map[string][]gitrepo.Branch{}, namesByTask: map[string][]string{}}
	for _, branch := range branches {
		index.refsByName[branch.Name] = append(index.refsByName[branch.Name], branch)
	}
	for name := range index.refsByName {
		task := f.workspace.attributor.ResolveBranch(name).Name
		index.namesByTask[task] = append(index.namesByTask[task], name)
	}
	for _, binding := range f.workspace.attributor.Bindings {
		if binding.To == 0 || !f.workspace.Bindings.IsSharedBranch(binding.Branch) {
			index.namesByTask[binding.Task.Name] = append(index.namesByTask[binding.Task.Name], binding.Branch)
		}
	}
	return index
}

// listLastDays returns the day of the latest stored segment of each task.
func (f *orphanFinder) listLastDays() map[string]usage.Instant {
	lastDays := map[string]usage.Instant{}
	for _, header := range append(f.workspace.Store.Pending.ListHeaders(), f.workspace.Store.Flushed.ListHeaders()...) {
		task := f.workspace.Resolver.Canonicalize(header.Task).Name
		lastDays[task] = max(lastDays[task], header.Name.Day)
	}
	return lastDays
}

// listActiveTips returns the tips of the integration branches, and of the other local branches with a recent commit.
func (f *orphanFinder) listActiveTips() map[gitrepo.Branch]*load.Revision {
	checkout := f.workspace.Checkout
	tips := map[gitrepo.Branch]*load.Revision{}
	for name, refs := range f.loadBranches().refsByName {
		for _, ref := range refs {
			if checkout.BaseInputs.Policy.IsIntegrationBranch(name) || ref.Remote == "" && f.hasRecentCommit(ref) {
				tip, err := checkout.LoadRevision(string(ref.Tip))
				f.workspace.Store.Fail(err)
				if err == nil {
					tips[ref] = tip
				}
			}
		}
	}
	return tips
}

// isOnActiveBranch reports whether an active branch other than the local excludedBranch has committed the segment.
func (f *orphanFinder) isOnActiveBranch(name ledger.Name, excludedBranch string) bool {
	for ref, tip := range f.loadActiveTips() {
		if (ref.Remote != "" || ref.Name != excludedBranch) && f.hasSegment(tip, name) {
			return true
		}
	}
	return false
}

func (f *orphanFinder) hasSegment(revision *load.Revision, name ledger.Name) bool {
	isPresent, err := revision.HasSegment(name)
	f.workspace.Store.Fail(err)
	return isPresent
}

// getSegmentStatus returns the best status among the branch that a flushed segment was written on and its task's branches.
func (f *orphanFinder) getSegmentStatus(header ledger.File) branchStatus {
	task := f.workspace.Resolver.Canonicalize(header.Task)
	status := statusClosed
	if !f.isTaskUseEnded(header) {
		status = f.getTaskStatus(task)
	}
	branch, found := f.workspace.Store.SegmentBranches.Get(header.Name.String())
	switch {
	case status == statusActive, !found, f.isBranchUseEnded(header, branch):
		return status
	case branch != f.workspace.Checkout.Branch && f.workspace.Bindings.IsSharedBranch(branch):
		return status // a protected branch accepts no commit
	}
	return max(status, f.getBranchStatus(branch, task.Name))
}

// isTaskUseEnded reports whether a flushed segment belongs to an earlier use of its branch task's name.
func (f *orphanFinder) isTaskUseEnded(header ledger.File) bool {
	if f.workspace.Resolver.Canonicalize(header.Task).Kind != usage.BranchTask {
		return false
	}
	stored, _ := f.workspace.Store.SegmentStates.Get(header.Name.String())
	return f.isUseEnded(header.Task.Name, stored.TaskUse, header.Name.Day)
}

// isBranchUseEnded reports whether a flushed segment was written on an earlier use of branch.
func (f *orphanFinder) isBranchUseEnded(header ledger.File, branch string) bool {
	if branch == "" || branch == f.workspace.Checkout.BaseInputs.Namer.DefaultBranch {
		return false
	}
	stored, _ := f.workspace.Store.SegmentStates.Get(header.Name.String())
	return f.isUseEnded(branch, stored.BranchUse, header.Name.Day)
}

// isUseEnded reports whether useID is not the current use of branch. An older store has no ids, so day decides there.
func (f *orphanFinder) isUseEnded(branch, useID string, day usage.Instant) bool {
	current := f.workspace.Origins.GetCurrentUse(branch)
	if useID == "" {
		return day+usage.DayLength <= current.From
	}
	return !slices.Contains(current.IDs, useID)
}

// isFromEndedUse reports whether a pending request belongs to an earlier use of its branch task's name.
func (f *orphanFinder) isFromEndedUse(request *usage.Request) bool {
	labels := request.Labels
	return labels.Task.Kind == usage.BranchTask && f.isUseEnded(labels.Task.Name, labels.Use, request.Time.StartOfDay())
}

// isRequestOrphaned reports whether no active branch will record a pending request.
func (f *orphanFinder) isRequestOrphaned(request *usage.Request) bool {
	if request.Labels.Task.Name != "" {
		return f.isFromEndedUse(request) || f.getTaskStatus(request.Labels.Task) != statusActive
	}
	// A session in another worktree may be about to create its branch. If it does so later, its task still claims the requests.
	graceStart := f.workspace.Now.Add(-f.workspace.attributor.Grace)
	session, _ := f.workspace.Store.Sessions.Get(request.Labels.Session)
	return max(request.Time, session.LastRequest) < graceStart || session.Dir == f.workspace.worktree.Dir
}

// getTaskStatus returns the best status among the branches of task. Unattributed usage has no branch.
func (f *orphanFinder) getTaskStatus(task usage.Task) branchStatus {
	name := f.workspace.Resolver.Canonicalize(task).Name
	if name == "" {
		return statusClosed
	} else if f.currentTasks[name] {
		return statusActive
	}
	status := statusClosed
	for _, branch := range f.loadBranches().namesByTask[name] {
		// The current branch is listed for a task that it is no longer bound to.
		if branch != f.workspace.Checkout.Branch {
			status = max(status, f.getBranchStatus(branch, name))
		}
	}
	return status
}

// getBranchStatus returns the status of branch as a branch of the task named task.
func (f *orphanFinder) getBranchStatus(branch, task string) branchStatus {
	if branch == f.workspace.Checkout.Branch {
		return statusActive
	}
	key := [2]string{branch, task}
	if _, found := f.statuses[key]; !found {
		f.statuses[key] = f.computeBranchStatus(branch, cmp.Or(task, f.workspace.attributor.ResolveBranch(branch).Name))
	}
	return f.statuses[key]
}

func (f *orphanFinder) computeBranchStatus(branch, task string) branchStatus {
	refs := f.loadBranches().refsByName[branch]
	isCheckedOut := slices.ContainsFunc(f.workspace.attributor.Worktrees, func(w attribution.Worktree) bool { return !w.Removed && w.Branch == branch })
	isShared := f.workspace.Bindings.IsSharedBranch(branch)
	switch {
	case len(refs) == 0, isShared && task == branch && !isCheckedOut:
		return statusClosed
	case !f.hasRecentUsage(task) && (isShared || !slices.ContainsFunc(refs, f.hasRecentCommit)): // others commit to a shared branch
		return statusIdle
	case !isShared && !isCheckedOut && f.isMerged(refs, task):
		return statusClosed
	}
	return statusActive
}

func (f *orphanFinder) hasRecentCommit(ref gitrepo.Branch) bool {
	commit, err := f.workspace.Checkout.ReadCommit(ref.Tip)
	f.workspace.Store.Fail(err)
	return err != nil || usage.NewInstant(commit.CommitTime) > f.cutoff
}

func (f *orphanFinder) hasRecentUsage(task string) bool {
	lastDay := f.loadLastDays()[task]
	if lastDay != f.cutoff.StartOfDay() {
		return lastDay > f.cutoff
	}
	isLast := func(header ledger.File) bool {
		return header.Name.Day == lastDay && f.workspace.Resolver.Canonicalize(header.Task).Name == task
	}
	records, err := decodeFiles(append(f.workspace.Store.Pending.ListFiles(isLast), f.workspace.Store.Flushed.ListFiles(isLast)...))
	f.workspace.Store.Fail(err)
	for range records.Requests.Where(func(request *usage.Request) bool { return request.Time > f.cutoff }) {
		return true
	}
	return false
}

// isMerged reports whether the default branch has all of refs. A new branch has no commit either, so task must be there too.
func (f *orphanFinder) isMerged(refs []gitrepo.Branch, task string) bool {
	filter := ledger.NewTaskFilter(task)
	filter.From = f.cutoff.Add(-idleTimeout)
	segments, err := f.workspace.Checkout.Base.List(filter)
	f.workspace.Store.Fail(err)
	return len(segments) > 0 && !slices.ContainsFunc(refs, func(ref gitrepo.Branch) bool {
		isMerged, err := f.workspace.Checkout.IsFullyMerged(string(ref.Tip))
		f.workspace.Store.Fail(err)
		return !isMerged
	})
}

// isDormant reports whether a flushed segment is only kept in case its branch resumes: it is old, the default
// branch has its copy, and the work tree has nothing of it to remove. That is known without reading its branch.
func (f *orphanFinder) isDormant(header ledger.File) bool {
	if header.Task.Name == "" || header.Name.Day > f.cutoff {
		return false
	}
	checkout := f.workspace.Checkout
	sets := f.workspace.listCopySets(header.Name)
	isUncommitted := func(name ledger.Name) bool {
		return !f.hasSegment(checkout.Head, name) && f.hasSegment(checkout.Work, name)
	}
	isOwnBranch := func(branch string) bool {
		return !f.workspace.Bindings.IsSharedBranch(branch) && len(f.loadBranches().refsByName[branch]) > 0
	}
	return f.hasCopy(checkout.Base, sets) && !slices.ContainsFunc(append(slices.Concat(sets...), header.Name), isUncommitted) &&
		slices.ContainsFunc(f.loadBranches().namesByTask[f.workspace.Resolver.Canonicalize(header.Task).Name], isOwnBranch)
}

// listOrphanedSegments returns the headers of the flushed segments that no active branch has committed or will commit.
func (f *orphanFinder) listOrphanedSegments() []ledger.File {
	checkout := f.workspace.Checkout
	return slices.DeleteFunc(f.workspace.Store.Flushed.ListHeaders(), func(header ledger.File) bool {
		if f.hasSegment(checkout.Head, header.Name) || f.hasSegment(checkout.Base, header.Name) || f.isDormant(header) || f.getSegmentStatus(header) == statusActive {
			return true
		}
		branch, _ := f.workspace.Store.SegmentBranches.Get(header.Name.String())
		return f.isOnActiveBranch(header.Name, branch)
	})
}

// ListUncommittedSegments returns the headers of the flushed segments of the current branch's tasks that HEAD and the base lack.
func (r *Recovery) ListUncommittedSegments() ([]ledger.File, error) {
	f := newOrphanFinder(r.workspace)
	checkout := r.workspace.Checkout
	headers := slices.DeleteFunc(r.workspace.Store.Flushed.ListHeaders(), func(header ledger.File) bool {
		return header.Task.Name == "" || !f.currentTasks[header.Task.Name] || f.hasSegment(checkout.Head, header.Name) ||
			f.hasSegment(checkout.Base, header.Name) || f.isTaskUseEnded(header) || f.hasCopy(checkout.Head, r.workspace.listCopySets(header.Name))
	})
	return headers, r.workspace.Store.Err()
}
