package tasks_test

import (
	"maps"
	"slices"
	"testing"

	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

func newKeyTask(name string) usage.Task { return usage.Task{Name: name, Kind: usage.KeyTask} }

func newStartEvent(task, branch string, at usage.Instant) ledger.Event {
	event := ledger.NewEvent(ledger.TaskStarted, newKeyTask(task), at)
	event.Start = &ledger.Start{Branch: branch}
	return event
}

func newFinishEvent(task string, at usage.Instant, isMerged bool) ledger.Event {
	event := ledger.NewEvent(ledger.TaskFinished, newKeyTask(task), at)
	event.Merged = isMerged
	event.Finish = &ledger.Finish{Outcome: ledger.Completed}
	return event
}

func isMainBranch(branch string) bool { return branch == "main" }

func TestLifecycle_InProgressAndBound(t *testing.T) {
	start := newStartEvent("a", "cart", 1)
	for name, test := range map[string]struct {
		events                []ledger.Event
		branch                string
		isInProgress, isBound bool
	}{
		"no events":       {nil, "cart", false, false},
		"started":         {[]ledger.Event{start}, "cart", true, true},
		"other branch":    {[]ledger.Event{start}, "search", true, false},
		"detached HEAD":   {[]ledger.Event{newStartEvent("a", "", 1)}, "", true, false},
		"unmerged finish": {[]ledger.Event{start, newFinishEvent("a", 2, false)}, "cart", false, true},
		"merged finish":   {[]ledger.Event{start, newFinishEvent("a", 2, true)}, "cart", false, false},
		"restarted":       {[]ledger.Event{start, newFinishEvent("a", 2, true), newStartEvent("a", "cart", 3)}, "cart", true, true},
		"other task":      {[]ledger.Event{start, newFinishEvent("b", 2, false)}, "cart", true, true},
	} {
		if actual := tasks.IsInProgress(test.events, "a"); actual != test.isInProgress {
			t.Errorf("%s: IsInProgress = %v", name, actual)
		}
		if actual := tasks.IsBoundToBranch(test.events, test.branch); actual != test.isBound {
			t.Errorf("%s: IsBoundToBranch = %v", name, actual)
		}
	}
}

func TestBuildBindings_EndTimes(t *testing.T) {
	for name, test := range map[string]struct {
		events   []ledger.Event
		expected []usage.Instant
	}{
		"open":                   {[]ledger.Event{newStartEvent("a", "cart", 1)}, []usage.Instant{0}},
		"finished, out of order": {[]ledger.Event{newFinishEvent("a", 2, false), newStartEvent("a", "cart", 1)}, []usage.Instant{2}},
		"moved off main":         {[]ledger.Event{newStartEvent("a", "main", 1), newStartEvent("a", "cart", 2)}, []usage.Instant{2, 0}},
		"own branch stays bound": {[]ledger.Event{newStartEvent("a", "cart", 1), newStartEvent("a", "search", 2)}, []usage.Instant{0, 0}},
		"other task on main":     {[]ledger.Event{newStartEvent("a", "main", 1), newStartEvent("b", "cart", 2)}, []usage.Instant{0, 0}},
	} {
		var actual []usage.Instant
		for _, binding := range tasks.BuildBindings(test.events, isMainBranch, endAtFinish) {
			actual = append(actual, binding.To)
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: end times = %d, expected %d", name, actual, test.expected)
		}
	}
}

func TestBindings_AfterSwitchFromMainToCart(t *testing.T) {
	startOnMain := newStartEvent("a", "main", 1000)
	for name, test := range map[string]struct {
		events                    []ledger.Event
		current, parent, released string
		branchTasks               []string
	}{
		"nothing started":  {nil, "cart", "", "", []string{"cart"}},
		"started on main":  {[]ledger.Event{startOnMain}, "cart", "a", "main", []string{"cart"}},
		"finished on main": {[]ledger.Event{startOnMain, newFinishEvent("a", 2000, false)}, "cart", "", "", []string{"cart"}},
		"resumed on cart":  {[]ledger.Event{startOnMain, newStartEvent("a", "cart", 9000)}, "a", "a", "", []string{"a", "cart"}},
	} {
		attributor := &attribution.Attributor{
			DefaultBranch: "main",
			Bindings:      tasks.BuildBindings(test.events, isMainBranch, endAtFinish),
			Worktrees:     []attribution.Worktree{{Dir: "/shop", Branch: "cart", Reflog: []attribution.ReflogEvent{{Time: 5000, Kind: attribution.Switch, Branch: "cart"}}}},
		}
		bindings := tasks.Bindings{Attributor: attributor, Worktree: &attributor.Worktrees[0], IsSharedBranch: isMainBranch}
		actual := append([]string{
			bindings.GetCurrentTask().Name, bindings.FindParentBranchTask(usage.Task{}).Name, bindings.FindReleasedBranch(newKeyTask("a"), 10_000),
		}, slices.Sorted(maps.Keys(bindings.ListCurrentBranchTasks()))...)
		if expected := append([]string{test.current, test.parent, test.released}, test.branchTasks...); !slices.Equal(actual, expected) {
			t.Errorf("%s: current task, parent task, released branch and branch tasks = %q, expected %q", name, actual, expected)
		}
	}
}

func endAtFinish(_ attribution.Binding, finish *ledger.Event) usage.Instant {
	if finish == nil {
		return 0
	}
	return finish.Time
}
