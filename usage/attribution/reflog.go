package attribution

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"majordomus/usage"
)

// ReflogEvent is an entry of a worktree's reflog that attribution needs. Lists of them are sorted oldest first.
type ReflogEvent struct {
	// Time has git's resolution of one second.
	Time usage.Instant   `json:"at"`
	Kind ReflogEventKind `json:"kind"`
	// Branch is the branch checked out, or a renamed branch's new name. It is empty for a detached HEAD.
	Branch string `json:"branch,omitempty"`
	// Uncertain is true if the worktree left Branch at an unknown time, because that reflog entry has expired.
	Uncertain bool `json:"unsure,omitempty"`
	// OldBranch is a renamed branch's previous name.
	OldBranch string `json:"old,omitempty"`
	// Created is when a renamed branch was created, if known. An earlier branch with the same name is a different branch.
	Created usage.Instant `json:"created,omitempty"`
	// Head is the commit that was checked out or made, if known. KeepsHead is true if HEAD had that commit before.
	Head      string `json:"head,omitempty"`
	KeepsHead bool   `json:"keeps_head,omitempty"`
	// BranchState is the state of Branch at a switch.
	BranchState BranchState `json:"state,omitempty"`
}

// BranchState is whether a branch had commits of its own. The commits of the branch that it was created from do not count.
type BranchState string

// The branch states. A branch of unknown state receives work like a new one, and keeps its own like one with commits.
const (
	BranchUnknown    BranchState = ""
	BranchNew        BranchState = "new"
	BranchHasCommits BranchState = "commits"
)

// ReflogEventKind is the type of a reflog event.
type ReflogEventKind string

// The kinds of reflog event.
const (
	Switch ReflogEventKind = "switch" // A checkout. The branch before the first one is unknown.
	Commit ReflogEventKind = "commit" // A commit in the worktree, excluding pulls, merges and resets.
	Rename ReflogEventKind = "rename" // A rename of any branch of the repository.
)

// MergeReflogEvents merges the stored events with those just read, and drops events that attribution
// does not need. git also expires entries in the middle of a reflog, so the stored events take
// precedence over the entire time range that they cover.
func MergeReflogEvents(stored, read []ReflogEvent) []ReflogEvent {
	first, last, hasRange := findTimeRange(stored)
	// More events may have occurred in the last stored second, so that second is taken from read.
	isLastReread := slices.ContainsFunc(read, func(event ReflogEvent) bool { return event.Time == last && event.Kind != Rename })
	merged := slices.DeleteFunc(slices.Clone(stored), func(event ReflogEvent) bool {
		isReread := event.Time > last || event.Time == last && isLastReread
		return isReread && (event.Kind != Rename || slices.Contains(read, event))
	})
	for _, event := range read {
		if !hasRange || event.Time < first || event.Time >= last || event.Kind == Rename {
			merged = append(merged, copyBranchState(event, stored))
		}
	}
	slices.SortStableFunc(merged, func(a, b ReflogEvent) int { return cmp.Compare(a.Time, b.Time) })
	return compactEvents(merged)
}

// copyBranchState returns event with the BranchState of its copy in stored, if there is one.
func copyBranchState(event ReflogEvent, stored []ReflogEvent) ReflogEvent {
	for _, other := range slices.Backward(stored) {
		if other.Time < event.Time {
			break
		}
		if other.Time == event.Time && other.Kind == event.Kind && other.Branch == event.Branch && other.Head == event.Head {
			event.BranchState = other.BranchState
		}
	}
	return event
}

// DropOldHeads clears Head in the switches before the second of the last one. Once a switch
// has its BranchState and is not read again, its Head would only enlarge the stored history.
func DropOldHeads(events []ReflogEvent) {
	var lastSwitch usage.Instant
	for i, event := range slices.Backward(events) {
		if event.Kind == Switch {
			lastSwitch = max(lastSwitch, event.Time)
		}
		if event.Kind == Switch && event.Time < lastSwitch {
			events[i].Head = ""
		}
	}
}

// findTimeRange returns the times of the first and last event that is not a rename.
func findTimeRange(events []ReflogEvent) (first, last usage.Instant, ok bool) {
	events = slices.DeleteFunc(slices.Clone(events), func(event ReflogEvent) bool { return event.Kind == Rename })
	if len(events) == 0 {
		return 0, 0, false
	}
	return events[0].Time, events[len(events)-1].Time, true
}

// compactEvents drops switches to the current branch, duplicate renames and all but the last commit of each checkout.
func compactEvents(events []ReflogEvent) (compacted []ReflogEvent) {
	var lastSwitch ReflogEvent
	seenRenames := map[ReflogEvent]bool{}
	for _, event := range events {
		switch event.Kind {
		case Switch:
			if lastSwitch.Kind == Switch && lastSwitch.Branch == event.Branch && lastSwitch.Uncertain == event.Uncertain {
				continue
			}
			lastSwitch = event
		case Commit:
			if last := len(compacted) - 1; last >= 0 && compacted[last].Kind == Commit {
				compacted = compacted[:last]
			}
		case Rename:
			if seenRenames[event] {
				continue
			}
			seenRenames[event] = true
			if lastSwitch.Branch == event.OldBranch {
				lastSwitch.Branch = event.Branch
			}
		}
		compacted = append(compacted, event)
	}
	return compacted
}

const second usage.Instant = 1000

// Binding associates a branch with a task from `plan start` until `finish`. A
// later start on the same branch supersedes it.
type Binding struct {
	Task   usage.Task
	Branch string
	// To is 0 while the task is not finished.
	From, To usage.Instant
}

// timeline indexes a worktree's reflog events by time. Checkouts and bindings use the branches' current names.
type timeline struct {
	events []ReflogEvent
	// renames maps an old branch name to indexes into events.
	renames   map[string][]int
	checkouts []checkout
	bindings  map[string][]Binding
}

// checkout is a period in which a worktree was on one branch, or detached.
type checkout struct {
	from      usage.Instant
	branch    string
	uncertain bool
	state     BranchState
	keepsHead bool
	// event is the switch that starts the period.
	event ReflogEvent
	// lastCommit is the time of the last commit in the period, or 0.
	lastCommit   usage.Instant
	lastCommitID string
	// editTimes caches the result of [Attributor.ReadEditTimes].
	editTimes    []usage.Instant
	hasEditTimes bool
}

// buildTimeline returns the timeline of worktree, which may be nil.
func (a *Attributor) buildTimeline(worktree *Worktree) *timeline {
	worktree = cmp.Or(worktree, &Worktree{})
	t := &timeline{events: worktree.Reflog, renames: map[string][]int{}, bindings: map[string][]Binding{}}
	for i, event := range t.events {
		if event.Kind == Rename {
			t.renames[event.OldBranch] = append(t.renames[event.OldBranch], i)
		}
	}
	for i, event := range t.events {
		switch {
		case event.Kind == Switch:
			t.checkouts = append(t.checkouts, checkout{
				from: event.Time, branch: t.applyRenames(event.Branch, i, event.Time), uncertain: event.Uncertain,
				state: event.BranchState, keepsHead: event.KeepsHead, event: event,
			})
		case event.Kind == Commit && len(t.checkouts) > 0:
			t.checkouts[len(t.checkouts)-1].lastCommit = event.Time
			t.checkouts[len(t.checkouts)-1].lastCommitID = event.Head
		}
	}
	if last := len(t.checkouts) - 1; last >= 0 && t.checkouts[last].branch == "" && !worktree.Removed {
		t.checkouts[last].branch = worktree.Branch
	}

	for _, binding := range a.Bindings {
		branch := t.findCurrentName(binding.Branch, binding.From)
		t.bindings[branch] = append(t.bindings[branch], binding)
	}
	for _, bindings := range t.bindings {
		// Of two bindings that start at the same time, the longer one takes precedence.
		slices.SortStableFunc(bindings, func(a, b Binding) int {
			return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(cmp.Or(a.To, math.MaxInt64), cmp.Or(b.To, math.MaxInt64)))
		})
	}
	return t
}

// ListLastCommits returns the ID of the last commit of each checkout of branch, in any worktree.
func (a *Attributor) ListLastCommits(branch string) (ids []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range a.Worktrees {
		for _, c := range a.getTimeline(&a.Worktrees[i]).checkouts {
			if c.branch == branch && c.lastCommitID != "" {
				ids = append(ids, c.lastCommitID)
			}
		}
	}
	return ids
}

// findCurrentName returns the current name of the branch that was named branch at timestamp.
func (t *timeline) findCurrentName(branch string, timestamp usage.Instant) string {
	index := sort.Search(len(t.events), func(i int) bool { return t.events[i].Time+second > timestamp })
	return t.applyRenames(branch, index, timestamp)
}

// applyRenames applies the renames in t.events[index:] to the branch that was named branch at timestamp.
func (t *timeline) applyRenames(branch string, index int, timestamp usage.Instant) string {
	renames := t.renames[branch]
	i := sort.SearchInts(renames, index)
	if i == len(renames) || t.events[renames[i]].Created > timestamp {
		return branch
	}
	return t.applyRenames(t.events[renames[i]].Branch, renames[i]+1, timestamp)
}

// findCheckout returns the index of the checkout at timestamp, or -1 if the reflog starts later. The reflog's
// resolution is one second, so within the second of a switch a checkout of loggedBranch is preferred.
func (t *timeline) findCheckout(timestamp usage.Instant, loggedBranch string) int {
	latest := sort.Search(len(t.checkouts), func(i int) bool { return t.checkouts[i].from > timestamp }) - 1
	for i := latest; loggedBranch != "" && i >= 0; i-- {
		if t.checkouts[i].branch == loggedBranch {
			return i
		}
		if t.checkouts[i].from+second <= timestamp {
			break
		}
	}
	return latest
}

// findStartedTask returns the task bound to branch at timestamp, or else the first one bound in (timestamp, until].
func (t *timeline) findStartedTask(branch string, timestamp, until usage.Instant) (usage.Task, bool) {
	bindings := t.bindings[branch]
	next := sort.Search(len(bindings), func(i int) bool { return bindings[i].From > timestamp })
	if next > 0 && (bindings[next-1].To == 0 || timestamp <= bindings[next-1].To) {
		return bindings[next-1].Task, true
	}
	if next < len(bindings) && bindings[next].From <= until {
		return bindings[next].Task, true
	}
	return usage.Task{}, false
}
