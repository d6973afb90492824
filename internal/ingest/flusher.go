package ingest

import (
	"cmp"
	"maps"
	"slices"

	"majordomus/economics"
	"majordomus/internal/fileutil"
	"majordomus/internal/parallel"
	"majordomus/internal/state"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
)

// Flusher turns pending usage and events into immutable segments, first in the store and then in the work tree.
type Flusher struct{ workspace *Workspace }

// NewFlusher returns a Flusher for workspace.
func NewFlusher(workspace *Workspace) *Flusher { return &Flusher{workspace} }

// FlushOptions selects what to flush.
type FlushOptions struct {
	// Match selects pending segments by name and task. If it is nil, none is selected and no missing segment is restored.
	Match func(ledger.File) bool
	// ObservedTasks get observed events even if they have no usage.
	ObservedTasks []usage.Task
	// Events are recorded unchanged.
	Events []ledger.Event
	// Carry is set by imports. It requires Match.
	Carry CarryMode
}

// FlushResult describes what was flushed.
type FlushResult struct {
	// SpendByTask sums the requests that are new to each task.
	SpendByTask map[string]economics.Spend
	// AmendedCount counts the rows that only update a request that their task already had.
	AmendedCount int
	// WrittenPaths lists the files written to the work tree. RestoredCount of them were flushed earlier and were missing.
	WrittenPaths  []string
	RestoredCount int
	// BranchPaths lists every unmerged segment that belongs on the current branch.
	BranchPaths []string
	// CarriedByTask sums the orphaned requests that were written. RemovedPaths lists the orphaned segments that were deleted.
	CarriedByTask map[string]economics.Spend
	RemovedPaths  []string
}

// FlushTask flushes the pending usage of task together with events.
func (f *Flusher) FlushTask(task usage.Task, events ...ledger.Event) (FlushResult, error) {
	match := func(file ledger.File) bool { return task.Name != "" && file.Task.Name == task.Name }
	return f.Flush(FlushOptions{Match: match, ObservedTasks: []usage.Task{task}, Events: events})
}

// Flush commits the new segments to the store and then writes them to the work tree.
// It also rewrites the segments that belong on the current branch and are missing or corrupt.
func (f *Flusher) Flush(options FlushOptions) (FlushResult, error) {
	match := func(file ledger.File) bool {
		file.Task = f.workspace.Resolver.Canonicalize(file.Task)
		return options.Match != nil && options.Match(file)
	}
	orphans := &carrier{orphanFinder: newOrphanFinder(f.workspace), mode: options.Carry}
	files, flushed, err := f.storeSegments(options, match, orphans.orphanFinder)
	if err != nil {
		return FlushResult{}, err
	}
	newNames := collectNames(files)
	if options.Match != nil {
		files, err = f.listBranchSegments(match, files, orphans.orphanFinder)
		if err != nil {
			return FlushResult{}, err
		}
	}
	carried, err := orphans.selectCarried(collectNames(files))
	if err == nil {
		files, err = f.replaceStashed(files, newNames)
	}
	if err == nil {
		err = f.workspace.Store.Commit()
	}
	if err != nil {
		return FlushResult{}, err
	}
	for _, file := range slices.Concat(files, carried.copies) {
		flushed.BranchPaths = append(flushed.BranchPaths, file.Name.String())
	}
	flushed.WrittenPaths, err = f.WriteSegments(files)
	for _, path := range flushed.WrittenPaths {
		if name, _ := ledger.ParseName(path); !newNames[name] {
			flushed.RestoredCount++
		}
	}
	if err == nil && options.Carry != CarryNothing {
		err = f.writeCarried(carried, &flushed)
	}
	if err == nil {
		err = f.workspace.ignoreSegments(f.workspace.listObstructing(files, flushed.WrittenPaths, options.Carry))
	}
	return flushed, cmp.Or(err, f.workspace.Store.Err())
}

// writeCarried applies carried to the work tree, lets git see the branch's segments, and adds the outcome to flushed.
func (f *Flusher) writeCarried(carried carriedSegments, flushed *FlushResult) error {
	writtenPaths, err := f.WriteSegments(carried.copies)
	flushed.WrittenPaths = append(flushed.WrittenPaths, writtenPaths...)
	if err != nil {
		return err
	}
	written, err := decodeFiles(slices.DeleteFunc(carried.copies, func(file ledger.File) bool { return !slices.Contains(writtenPaths, file.Name.String()) }))
	if err != nil {
		return err
	}
	written.Requests.Deduplicate()
	requestsByTask := map[string][]*usage.Request{}
	for request := range written.Requests.All() {
		requestsByTask[request.Labels.Task.String()] = append(requestsByTask[request.Labels.Task.String()], request)
	}
	flushed.CarriedByTask = map[string]economics.Spend{}
	for task, requests := range requestsByTask {
		flushed.CarriedByTask[task] = economics.Sum(f.workspace.Checkout.BaseInputs.Prices, slices.Values(requests))
	}
	flushed.RemovedPaths, err = f.workspace.removeSegments(carried.obsolete)
	return cmp.Or(err, f.workspace.unignoreSegments(slices.Concat(flushed.BranchPaths, flushed.RemovedPaths)))
}

// replaceStashed applies [Workspace.renameStashed] to the files that are not in newNames.
func (f *Flusher) replaceStashed(files []ledger.File, newNames map[ledger.Name]bool) ([]ledger.File, error) {
	for i, file := range files {
		if newNames[file.Name] {
			continue
		}
		renamed, err := f.workspace.renameStashed(file)
		if err != nil {
			return nil, err
		} else if renamed.Name != file.Name {
			f.workspace.saveCopyNames(file.Name, []ledger.File{renamed})
			files[i] = renamed
		}
	}
	return files, nil
}

// finalizeLabels sets the labels that can change while requests are pending, and reports whether any did.
func (w *Workspace) finalizeLabels(requests *usage.Set) (isChanged bool) {
	relabelRequests(requests, func(labels *usage.Labels) {
		original := *labels
		labels.Task = w.Resolver.Canonicalize(labels.Task)
		labels.Billing = w.resolveBilling(labels)
		isChanged = isChanged || *labels != original
	})
	return w.Origins.labelRequests(requests) || isChanged
}

// storeSegments replaces the pending segments that match selects with flushed ones, and returns those.
// The requests of an earlier use of a branch's name are stored apart, as orphans.
func (f *Flusher) storeSegments(options FlushOptions, match func(ledger.File) bool, orphans *orphanFinder) (files []ledger.File, flushed FlushResult, err error) {
	store := f.workspace.Store
	pending := store.Pending.ListFiles(match)
	records, err := f.workspace.decodePending(pending)
	if err != nil {
		return nil, flushed, err
	}
	store.Pending.Remove(pending...)
	isRelabeled := f.workspace.finalizeLabels(&records.Requests)
	ended, requests := partitionRequests(&records.Requests, orphans.isFromEndedUse)
	if isRelabeled || !ended.IsEmpty() {
		pending, err = ledger.Encode(iterateClaims(requests), nil)
	}
	if err := cmp.Or(err, f.workspace.storeOrphans(ended, nil)); err != nil {
		return nil, flushed, err
	}
	events, err := f.collectEvents(options, pending, match)
	if err != nil {
		return nil, flushed, err
	}
	for i, event := range events {
		events[i] = f.workspace.Origins.LabelEvent(event)
	}
	files, err = addEventsToSegments(pending, events)
	if err != nil {
		return nil, flushed, err
	}
	flushed, err = f.summarizeNewUsage(requests)
	if err != nil {
		return nil, flushed, err
	}
	for _, file := range files {
		if !IsBill(file) {
			f.storeSegment(file)
		}
	}
	f.saveLifecycleEvents(options.Events)
	return files, flushed, NewRecovery(f.workspace).pruneMerged()
}

// storeSegment stores file as a flushed segment of the current branch.
func (f *Flusher) storeSegment(file ledger.File) {
	store := f.workspace.Store
	branch := f.workspace.Checkout.Branch
	var uses state.SegmentState
	if file.Task.Kind == usage.BranchTask {
		uses.TaskUse = f.workspace.Origins.GetCurrentUse(file.Task.Name).IDs[0]
	}
	if branch != "" && branch != f.workspace.Checkout.BaseInputs.Namer.DefaultBranch {
		uses.BranchUse = f.workspace.Origins.GetCurrentUse(branch).IDs[0]
	}
	store.Flushed.Put(file)
	store.SegmentBranches.Put(file.Name.String(), branch)
	store.SegmentStates.Put(file.Name.String(), uses)
}

// collectEvents returns options.Events, with the gaps and observations of the flushed tasks.
func (f *Flusher) collectEvents(options FlushOptions, pending []ledger.File, match func(ledger.File) bool) ([]ledger.Event, error) {
	gaps, err := dequeueGaps(f.workspace, func(gap ledger.Event) bool { return match(ledger.File{Task: gap.GetTask()}) })
	if err != nil {
		return nil, err
	}
	events := slices.Concat(options.Events, gaps)
	hasNewData := map[usage.Task]bool{}
	for _, task := range options.ObservedTasks {
		hasNewData[task] = slices.ContainsFunc(events, func(event ledger.Event) bool { return event.Task == task.Name })
	}
	for _, gap := range gaps {
		hasNewData[gap.GetTask()] = true
	}
	for _, file := range pending {
		hasNewData[f.workspace.Resolver.Canonicalize(file.Task)] = true
	}
	for task := range hasNewData {
		observations, err := f.workspace.listNewObservations(task, hasNewData[task], options.Carry)
		if err != nil {
			return nil, err
		}
		events = append(events, observations...)
	}
	return events, nil
}

// addEventsToSegments returns segments with events added. It re-encodes only those whose task and day have an event.
func addEventsToSegments(segments []ledger.File, events []ledger.Event) ([]ledger.File, error) {
	type taskDay struct {
		task usage.Task
		day  usage.Instant
	}
	hasEvent := map[taskDay]bool{}
	for _, event := range events {
		hasEvent[taskDay{event.GetTask(), event.Time.StartOfDay()}] = true
	}
	affected := slices.DeleteFunc(slices.Clone(segments), func(file ledger.File) bool { return !hasEvent[taskDay{file.Task, file.Name.Day}] })
	records, err := decodeFiles(affected)
	if err != nil {
		return nil, err
	}
	encoded, err := ledger.Encode(iterateClaims(&records.Requests), events)
	return append(subtractFiles(segments, affected), encoded...), err
}

// saveLifecycleEvents stores the start and finish events among events, and prunes the tasks that finished long ago.
func (f *Flusher) saveLifecycleEvents(events []ledger.Event) {
	table := f.workspace.Store.LifecycleEvents
	for _, event := range events {
		if !tasks.IsLifecycleEvent(event) {
			continue
		}
		for task, stored := range table.List("") {
			if last := stored[len(stored)-1]; last.Kind == ledger.TaskFinished && last.Time.Add(stateRetention) < f.workspace.Now {
				table.Delete(task)
			}
		}
		stored, _ := table.Get(event.Task)
		table.Put(event.Task, append(stored, event))
	}
}

// summarizeNewUsage returns what rows add to the recorded usage of each task.
// A request that is in both telemetry and a log is new only once.
func (f *Flusher) summarizeNewUsage(rows *usage.Set) (FlushResult, error) {
	rowsByTask := map[string][]*usage.Request{}
	days := map[usage.Instant]bool{}
	for request := range iterateClaims(rows) {
		rowsByTask[request.Labels.Task.Name] = append(rowsByTask[request.Labels.Task.Name], request)
		days[request.Time.StartOfDay()] = true
	}
	flushed := FlushResult{SpendByTask: map[string]economics.Spend{}}
	if len(rowsByTask) == 0 {
		return flushed, nil
	}
	segments, err := FilterDays(f.workspace.getRecorded(), days).List(ledger.NewTaskFilter(slices.Collect(maps.Keys(rowsByTask))...))
	if err != nil {
		return flushed, err
	}
	for task, added := range rowsByTask {
		recorded, err := ledger.ReadSource(ledger.Segments(segments), ledger.NewTaskFilter(task))
		if err != nil {
			return flushed, err
		}
		newRequests := listNewRequests(&recorded.Requests, added)
		flushed.AmendedCount += len(added) - len(newRequests)
		if len(newRequests) > 0 {
			flushed.SpendByTask[added[0].Labels.Task.String()] = economics.Sum(f.workspace.Checkout.BaseInputs.Prices, slices.Values(newRequests))
		}
	}
	return flushed, nil
}

// listNewRequests returns the rows of added that describe work which recorded lacks, after deduplication. It modifies recorded.
func listNewRequests(recorded *usage.Set, added []*usage.Request) (newRequests []*usage.Request) {
	if recorded.IsEmpty() && !slices.ContainsFunc(added, func(request *usage.Request) bool {
		return request.Labels.Form != usage.FormSingle || request.IsGatewayRow()
	}) {
		return added
	}
	var combined usage.Set
	for request := range recorded.All() {
		combined.Add(*request)
	}
	for _, request := range added {
		combined.Add(*request)
	}
	recorded.Deduplicate()
	combined.Deduplicate()
	replacedEchoCounts := map[usage.Tokens]int{}
	for request := range recorded.All() {
		if form := request.Labels.Form; (form == usage.FormEcho || form == usage.FormTurn) && !combined.IsCounted(request.Key) {
			replacedEchoCounts[request.Tokens]++
		}
	}
	for _, request := range added {
		switch {
		case recorded.Find(request.Key) != nil || !combined.IsCounted(request.Key):
		case replacedEchoCounts[request.Tokens] > 0:
			replacedEchoCounts[request.Tokens]--
		default:
			newRequests = append(newRequests, combined.Find(request.Key))
		}
	}
	return newRequests
}

// listBranchSegments returns the segments that belong on the current branch: newFiles, those of the tasks that match selects,
// those that were written on this branch, and the reverted ones. It omits stored bills and the earlier uses of a branch's name.
func (f *Flusher) listBranchSegments(match func(ledger.File) bool, newFiles []ledger.File, orphans *orphanFinder) (files []ledger.File, err error) {
	store := f.workspace.Store
	checkout := f.workspace.Checkout
	newNames := collectNames(newFiles)
	branchByPath := store.SegmentBranches.List("")
	selectedNames := map[ledger.Name]bool{}
	for _, header := range store.Flushed.ListHeaders() {
		branch, found := branchByPath[header.Name.String()]
		selectedNames[header.Name] = found && branch == checkout.Branch && !orphans.isBranchUseEnded(header, branch) ||
			header.Task.Name != "" && match(header) && !orphans.isTaskUseEnded(header)
	}
	candidates := store.Flushed.ListFiles(func(header ledger.File) bool { return selectedNames[header.Name] && !newNames[header.Name] })
	branchTasks := f.workspace.Bindings.ListCurrentBranchTasks()
	isShared := f.workspace.Bindings.IsSharedBranch(checkout.Branch)
	for _, file := range candidates {
		isBranchTask := !isShared && file.Task.Name != "" && branchTasks[f.workspace.Resolver.Canonicalize(file.Task).Name]
		if !isBranchTask {
			// An untracked copy would make git refuse to merge the branch that has the segment.
			isDuplicate, err := f.isOnlyOnOtherBranch(file.Name)
			if err != nil {
				return nil, err
			} else if isDuplicate {
				continue
			}
		}
		files = append(files, file)
	}
	// A check would count a reverted use of this branch's name against it, so another branch restores that.
	isOtherTask := func(header ledger.File) bool {
		return isShared || header.Task != usage.Task{Name: checkout.Branch, Kind: usage.BranchTask}
	}
	if reverted := store.Reverted.ListFiles(isOtherTask); len(reverted) > 0 {
		isRelated, err := checkout.HasRelatedHistory()
		if err != nil {
			return nil, err
		} else if isRelated {
			files = append(files, reverted...)
		}
	}
	// An older store has bills, which would make a repeated reconciliation write nothing.
	for _, file := range files {
		if IsBill(file) {
			NewRecovery(f.workspace).removeSegment(file)
		}
	}
	files = append(slices.DeleteFunc(files, IsBill), newFiles...)
	slices.SortFunc(files, func(a, b ledger.File) int { return a.Name.Compare(b.Name) })
	return files, nil
}

// isOnlyOnOtherBranch reports whether the work tree lacks the segment and another branch has an intact copy.
func (f *Flusher) isOnlyOnOtherBranch(name ledger.Name) (bool, error) {
	if isPresent, err := f.workspace.Checkout.Work.HasSegment(name); isPresent || err != nil {
		return false, err
	}
	branches, err := f.workspace.Checkout.ListBranches()
	if err != nil {
		return false, err
	}
	for _, branch := range branches {
		if branch.Name == f.workspace.Checkout.Branch {
			continue
		}
		tip, err := f.workspace.Checkout.LoadRevision(string(branch.Tip))
		if err != nil {
			return false, err
		}
		if isIntact, err := tip.HasIntactSegment(name); isIntact || err != nil {
			return isIntact, err
		}
	}
	return false, nil
}

// WriteSegments writes the files that are missing or corrupt in the work tree, and returns the written paths.
// The writes are not synced to disk, so files must already be in the store or in git.
func (f *Flusher) WriteSegments(files []ledger.File) (writtenPaths []string, err error) {
	workTree := f.workspace.Checkout.Work
	isIntact := make([]bool, len(files))
	err = parallel.For(len(files), func(i int) (err error) {
		isIntact[i], err = workTree.HasIntactSegment(files[i].Name)
		return err
	})
	if err != nil {
		return nil, err
	}
	writer := fileutil.NewWriter(f.workspace.Checkout.Root)
	isWritten := map[ledger.Name]bool{}
	for i, file := range files {
		if isIntact[i] || isWritten[file.Name] {
			continue
		}
		isWritten[file.Name] = true
		if err := writer.WriteWithoutSync(file.Name.String(), file.Data); err != nil {
			return writtenPaths, err
		}
		writtenPaths = append(writtenPaths, file.Name.String())
	}
	return writtenPaths, nil
}
