package tasks_test

import (
	"slices"
	"testing"
	"time"

	"majordomus/economics"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// atHour returns a timestamp that many hours after 2027-01-01.
func atHour(hours int) usage.Instant {
	return usage.Instant(1_798_761_600_000).Add(time.Duration(hours) * time.Hour)
}

func buildCell(hour, requestCount int, session string, merged bool) economics.Cell {
	return economics.Cell{
		Request: &usage.Request{Time: atHour(hour), Labels: &usage.Labels{Session: session, Merged: merged}},
		Group:   &economics.Group{RequestCount: requestCount, First: atHour(hour)},
	}
}

func buildFinishEvent(outcome ledger.Outcome) ledger.Event {
	const hour = 1
	return ledger.Event{Kind: ledger.TaskFinished, Time: atHour(hour), Finish: &ledger.Finish{Outcome: outcome}}
}

func TestSplitPeriods(t *testing.T) {
	work := buildCell(0, 20, "s", true)
	mergedAtOne := []usage.Instant{atHour(1)}
	for name, c := range map[string]struct {
		next       economics.Cell
		events     []ledger.Event
		mergeTimes []usage.Instant
		expected   []int
	}{
		"continued":                 {next: buildCell(2, 5, "t", true), expected: []int{25}},
		"after a merge":             {next: buildCell(2, 5, "t", true), mergeTimes: mergedAtOne, expected: []int{20, 5}},
		"after a finish":            {next: buildCell(2, 5, "t", true), events: []ledger.Event{buildFinishEvent(ledger.Completed)}, expected: []int{25}},
		"after a partial finish":    {next: buildCell(2, 5, "t", true), events: []ledger.Event{buildFinishEvent(ledger.Partial)}, expected: []int{25}},
		"after exactly a week":      {next: buildCell(168, 5, "t", true), expected: []int{25}},
		"after more than a week":    {next: buildCell(169, 5, "t", true), expected: []int{20, 5}},
		"unmerged after merged":     {next: buildCell(2, 5, "t", false), expected: []int{20, 5}},
		"trailing usage":            {next: buildCell(2, 2, "s", true), mergeTimes: mergedAtOne, expected: []int{22}},
		"too much to be trailing":   {next: buildCell(2, 3, "s", true), mergeTimes: mergedAtOne, expected: []int{20, 3}},
		"too late to be trailing":   {next: buildCell(25, 2, "s", true), mergeTimes: mergedAtOne, expected: []int{20, 2}},
		"another session, not much": {next: buildCell(2, 2, "t", true), mergeTimes: mergedAtOne, expected: []int{20, 2}},
	} {
		var actual []int
		for _, period := range tasks.SplitPeriods("b", &tasks.Usage{Cells: []economics.Cell{c.next, work}, Events: c.events}, c.mergeTimes) {
			actual = append(actual, tasks.CountRequests(period.Cells))
		}
		if !slices.Equal(actual, c.expected) {
			t.Errorf("%s: actual request counts %v, expected %v", name, actual, c.expected)
		}
	}
}

func TestGetFinalStatus(t *testing.T) {
	restart := ledger.Event{Kind: ledger.TaskStarted, Time: atHour(2)}
	mergedCancellation := buildFinishEvent(ledger.Cancelled)
	mergedCancellation.Merged = true
	for name, c := range map[string]struct {
		info      tasks.Info
		hasMerged bool
		nowHour   int
		expected  tasks.Status
	}{
		"done issue":             {info: tasks.Info{Status: issues.StatusDone}, expected: tasks.Accepted},
		"finished branch":        {info: tasks.Info{Events: []ledger.Event{buildFinishEvent(ledger.Completed)}}, expected: tasks.Accepted},
		"done on another branch": {info: tasks.Info{Status: issues.StatusActive, Events: []ledger.Event{buildFinishEvent(ledger.Completed)}}, expected: tasks.Open},
		"failed":                 {info: tasks.Info{Events: []ledger.Event{buildFinishEvent(ledger.Failed)}}, expected: tasks.Failed},
		"restarted":              {info: tasks.Info{Events: []ledger.Event{buildFinishEvent(ledger.Failed), restart}}, expected: tasks.Open},
		"cancelled issue":        {info: tasks.Info{Status: issues.StatusCancelled}, expected: tasks.Cancelled},
		"reopened issue":         {info: tasks.Info{Status: issues.StatusReady, IsOpenRecord: true, Events: []ledger.Event{mergedCancellation}}, expected: tasks.Open},
		"merged branch":          {hasMerged: true, nowHour: 999, expected: tasks.Merged},
		"idle issue":             {info: tasks.Info{Status: issues.StatusActive}, nowHour: 721, expected: tasks.Abandoned},
		"idle branch from logs":  {nowHour: 721, expected: tasks.Open},
	} {
		if actual, _ := c.info.GetFinalStatus(atHour(0), c.hasMerged, atHour(c.nowHour)); actual != c.expected {
			t.Errorf("%s: actual %s, expected %s", name, actual, c.expected)
		}
	}
}
