package tasks

import (
	"cmp"
	"math"
	"slices"
	"time"

	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// IsLifecycleEvent reports whether event starts or finishes a task.
func IsLifecycleEvent(event ledger.Event) bool {
	return event.Kind == ledger.TaskStarted || event.Kind == ledger.TaskFinished
}

// IsInProgress reports whether the latest lifecycle event of taskName is a start. Of events with one timestamp, the first counts.
func IsInProgress(events []ledger.Event, taskName string) bool {
	var latest *ledger.Event
	for i, event := range events {
		if event.Task == taskName && IsLifecycleEvent(event) && (latest == nil || event.Time > latest.Time) {
			latest = &events[i]
		}
	}
	return latest != nil && latest.Kind == ledger.TaskStarted
}

// IsBoundToBranch reports whether `plan start` bound a task to branch, and no merged finish follows.
// An unmerged finish belongs to the change under evaluation, so it does not count. events are one task's, in time order.
func IsBoundToBranch(events []ledger.Event, branch string) bool {
	isBound := false
	for _, event := range events {
		switch {
		case event.Kind == ledger.TaskStarted && branch != "" && event.Start.Branch == branch:
			isBound = true
		case event.Kind == ledger.TaskFinished && event.Merged && !event.Carried:
			isBound = false
		}
	}
	return isBound
}

// BindingEndFinder returns when a binding on a branch of its own ends, or zero if it is open.
// finish is the task's next finish, or nil.
type BindingEndFinder func(binding attribution.Binding, finish *ledger.Event) usage.Instant

// BuildBindings returns a binding for each start among the lifecycle events, in time order. It sorts events.
// A finish ends a binding at once on a shared branch or if it cancels the task. Otherwise findEnd decides,
// so that work after a finish counts until the branch is merged.
func BuildBindings(events []ledger.Event, isSharedBranch func(string) bool, findEnd BindingEndFinder) (bindings []attribution.Binding) {
	slices.SortStableFunc(events, func(a, b ledger.Event) int { return cmp.Compare(a.Time, b.Time) })
	openIndexes := map[string][]int{}
	hasOwnBranch := func(binding attribution.Binding) bool { return binding.Branch != "" && !isSharedBranch(binding.Branch) }
	for _, event := range events {
		if event.Kind == ledger.TaskFinished {
			for _, i := range openIndexes[event.Task] {
				if binding := &bindings[i]; binding.To == 0 && hasOwnBranch(*binding) && event.Finish.Outcome != ledger.Cancelled {
					binding.To = findEnd(*binding, &event)
				} else {
					binding.To = cmp.Or(binding.To, event.Time)
				}
			}
			delete(openIndexes, event.Task)
			continue
		}
		next := attribution.Binding{Task: event.GetTask(), Branch: event.Start.Branch, From: event.Time}
		for _, i := range openIndexes[event.Task] {
			if isSuperseded(bindings[i], next, isSharedBranch) {
				bindings[i].To = cmp.Or(bindings[i].To, event.Time)
			}
		}
		openIndexes[event.Task] = append(openIndexes[event.Task], len(bindings))
		bindings = append(bindings, next)
	}
	for i, binding := range bindings {
		if binding.To == 0 && hasOwnBranch(binding) {
			bindings[i].To = findEnd(binding, nil)
		}
	}
	return bindings
}

// isSuperseded reports whether later moves the task of binding off a shared branch.
// A task's own branch stays bound, because its merge is evaluated as that task.
func isSuperseded(binding, later attribution.Binding, isSharedBranch func(string) bool) bool {
	return isSharedBranch(binding.Branch) && later.Task == binding.Task && later.From >= binding.From && later.Branch != binding.Branch
}

// Bindings reports which tasks the branches and worktrees of a clone are working on.
type Bindings struct {
	Attributor *attribution.Attributor
	// Worktree is the one that the command runs in.
	Worktree *attribution.Worktree
	// IsSharedBranch reports whether branch is the default branch or an integration branch.
	IsSharedBranch func(branch string) bool
}

// GetCurrentTask is [Bindings.GetWorktreeTask] for the current worktree.
func (b *Bindings) GetCurrentTask() usage.Task { return b.GetWorktreeTask(b.Worktree) }

// GetWorktreeTask returns the task that new usage in worktree is attributed to.
// It is zero on the default branch or a detached HEAD, unless a task was started there.
func (b *Bindings) GetWorktreeTask(worktree *attribution.Worktree) usage.Task {
	const farFuture = math.MaxInt64 / 2
	record := usage.Record{Time: farFuture, Labels: &usage.Labels{}}
	if result := b.Attributor.Attribute(&record, worktree, attribution.Session{}); result.Via == usage.ViaStarted {
		return result.Task
	}
	return b.Attributor.ResolveBranch(worktree.Branch)
}

// GetBranchNameTask returns the task that the name of the current branch resolves to, ignoring bindings.
func (b *Bindings) GetBranchNameTask() usage.Task {
	return b.Attributor.ResolveBranch(b.Worktree.Branch)
}

// ListCurrentBranchTasks is [Bindings.ListBranchTasks] for the current branch, with the current task added.
func (b *Bindings) ListCurrentBranchTasks() map[string]bool {
	names := b.ListBranchTasks(b.Worktree.Branch)
	names[b.GetCurrentTask().Name] = true
	return names
}

// ListBranchTasks returns the names of the tasks that were ever bound to branch and not moved off it,
// and of the task that its name resolves to, which may be "".
func (b *Bindings) ListBranchTasks(branch string) map[string]bool {
	names := map[string]bool{b.Attributor.ResolveBranch(branch).Name: true}
	for i, binding := range b.Attributor.Bindings {
		supersedes := func(later attribution.Binding) bool { return isSuperseded(binding, later, b.IsSharedBranch) }
		if binding.Branch == branch && !slices.ContainsFunc(b.Attributor.Bindings[i+1:], supersedes) {
			names[binding.Task.Name] = true
		}
	}
	return names
}

// FindReleasedBranch returns the shared branch that starting task on the current branch would unbind, or "".
func (b *Bindings) FindReleasedBranch(task usage.Task, now usage.Instant) string {
	next := attribution.Binding{Task: task, Branch: b.Worktree.Branch, From: now}
	for _, binding := range b.Attributor.Bindings {
		if binding.To == 0 && isSuperseded(binding, next, b.IsSharedBranch) {
			return binding.Branch
		}
	}
	return ""
}

// FindParentBranchTask returns the unfinished task that was bound to the previous branch when the worktree first
// switched to the current one, or the zero Task. Branch names are reused, so for candidate a later switch also counts.
func (b *Bindings) FindParentBranchTask(candidate usage.Task) usage.Task {
	previousBranch := b.Attributor.DefaultBranch
	isFirstSwitch := true
	for _, move := range b.Worktree.Reflog {
		if move.Kind != attribution.Switch {
			continue
		}
		if move.Branch == b.Worktree.Branch {
			var latest attribution.Binding
			for _, binding := range b.Attributor.Bindings {
				if binding.Branch == previousBranch && binding.From < move.Time.Add(time.Second) {
					latest = binding
				}
			}
			wasBound := latest.To == 0 || latest.To >= move.Time
			isOpen := func(binding attribution.Binding) bool { return binding.Task == latest.Task && binding.To == 0 }
			if (isFirstSwitch || latest.Task == candidate) && wasBound && slices.ContainsFunc(b.Attributor.Bindings, isOpen) {
				return latest.Task
			}
			isFirstSwitch = false
		}
		previousBranch = move.Branch
	}
	return usage.Task{}
}
