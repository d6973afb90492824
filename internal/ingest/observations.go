package ingest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"majordomus/internal/logscan"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// observeLogDirs adds the period that logDirs cover to w.observed. It starts at the latest retention cutoff,
// or earlier if this clone has read the directories without interruption.
func (w *Workspace) observeLogDirs(logDirs []logscan.LogDir) {
	if len(logDirs) == 0 {
		return
	}
	var sources []string
	var cutoff usage.Instant
	for _, dir := range logDirs {
		sources = append(sources, dir.Source)
		if dir.Retention > 0 {
			cutoff = max(cutoff, w.Now.Add(-dir.Retention))
		}
	}
	if !cutoff.IsPlausible() {
		cutoff = 0
	}
	period, found := w.Store.ObservedPeriods.Get("folders")
	if !found || period.To < cutoff || period.From > cutoff {
		period = coverage.Period{From: cutoff}
	}
	if w.Now > period.To.Add(24*time.Hour) {
		w.Store.ObservedPeriods.Put("folders", coverage.Period{From: period.From, To: w.Now})
	}
	source := strings.Join(slices.Compact(sources), "+")
	w.observed = append(w.observed, ledger.Observed{Source: source, From: period.From, Retention: period.From != 0})
}

// listObservations returns the observed events for task: the sources that were read, and receiver uptimes beyond them.
func (w *Workspace) listObservations(task usage.Task) (events []ledger.Event) {
	if task.Name == "" {
		return nil
	}
	var covered []coverage.Period
	addEvent := func(observed ledger.Observed, until usage.Instant) {
		event := ledger.NewEvent(ledger.KindObserved, task, until)
		if task.Kind == usage.KeyTask && w.Bindings.GetBranchNameTask() == task {
			observed.Branch = w.Checkout.Branch
		}
		event.Observed = &observed
		events = append(events, w.Origins.LabelEvent(event))
		covered = append(covered, getObservedPeriod(event))
	}
	for _, observed := range w.observed {
		addEvent(observed, w.Now)
	}
	const maxUptimeAge = 30 * 24 * time.Hour
	for _, uptime := range coverage.Merge(slices.Collect(maps.Values(w.Store.Uptimes.List("")))) {
		if missing, _ := coverage.Compare(uptime, covered); len(missing) > 0 && uptime.To > w.Now.Add(-maxUptimeAge) {
			addEvent(ledger.Observed{Source: receiverSource, From: uptime.From}, uptime.To)
		}
	}
	return events
}

// listNewObservations returns the observations of task that are worth recording. With hasNewData, those are all that extend
// the recorded coverage. Otherwise they must extend it by more than the grace period or half of it, for an issue or a task with segments.
func (w *Workspace) listNewObservations(task usage.Task, hasNewData bool, carry CarryMode) ([]ledger.Event, error) {
	events := w.listObservations(task)
	// A check counts the segments that were merged early only if the change has an event with their use's id.
	needsUseEvent := task.Kind == usage.BranchTask && task.Name == w.Checkout.Branch && w.Origins.GetCurrentUse(task.Name).HasMergedSegments
	if len(events) == 0 && !needsUseEvent || hasNewData && len(w.Store.Uptimes.List("")) == 0 {
		return events, nil
	}
	recorded, err := w.readCurrentUse(task)
	if err != nil {
		return nil, err
	}
	isRecorded := len(recorded.Cells)+len(recorded.Events) > 0
	if needsUseEvent && !isRecorded && len(events) == 0 {
		event := ledger.NewEvent(ledger.KindObserved, task, w.Now)
		event.Observed = &ledger.Observed{Source: ledger.UseSource, From: w.Now}
		return []ledger.Event{event}, nil
	}
	if !isRecorded && !hasNewData && !needsUseEvent && task.Kind != usage.IssueTask {
		return nil, nil
	}
	var covered []coverage.Period
	for _, event := range recorded.ListEvents(ledger.KindObserved) {
		if event.Author == w.Origins.GetAuthor() && event.Observed.Source != ledger.UseSource {
			covered = append(covered, getObservedPeriod(event))
		}
	}
	minDuration := w.attributor.Grace
	if carry == CarryInWorkTree || carry == CarryOnRequest {
		minDuration /= 2 // The commit comes after an import by hand, and must still be within the grace period.
	}
	isSignificant := func(period coverage.Period) bool { return hasNewData || period.Duration() > minDuration }
	return slices.DeleteFunc(events, func(event ledger.Event) bool {
		missing, _ := coverage.Compare(getObservedPeriod(event), covered)
		return len(covered) > 0 && !slices.ContainsFunc(missing, isSignificant)
	}), nil
}

// readCurrentUse returns the recorded usage of task. For a branch, that is what its current use has not merged.
func (w *Workspace) readCurrentUse(task usage.Task) (*tasks.Usage, error) {
	segments, err := w.getRecorded().List(ledger.NewTaskFilter(task.Name))
	if err != nil {
		return nil, err
	}
	segments = slices.DeleteFunc(segments, func(segment ledger.Segment) bool { return segment.Merged && task.Kind == usage.BranchTask })
	records, err := ledger.ReadUnsettled(segments, nil)
	set := tasks.NewSet()
	set.AddRecords(records)
	recorded := set.Get(task.Name)
	if task.Kind == usage.BranchTask {
		recorded, _ = recorded.SelectUses(task.Name, w.Origins.GetCurrentUse(task.Name).IDs)
	}
	return recorded, err
}

func getObservedPeriod(event ledger.Event) coverage.Period {
	return coverage.Period{From: event.Observed.From, To: event.Time}
}

// listAgents returns the sorted names of the agents whose requests are in files. "unknown" stands for a request without one.
func listAgents(files []logscan.File) []string {
	names := map[string]bool{}
	for _, file := range files {
		for _, record := range file.Records {
			names[cmp.Or(record.Labels.Agent, "unknown")] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
