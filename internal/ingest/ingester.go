package ingest

import (
	"maps"
	"slices"
	"time"

	"majordomus/internal/logscan"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/agents/generic"
	"majordomus/usage/agents/otlp"
	"majordomus/usage/attribution"
	"majordomus/usage/coverage"
)

// Source names of observed events.
const (
	fileSource     = ledger.FileSource // logs that the user passed by path
	receiverSource = "receiver"        // telemetry that `usage serve` received
)

// Ingester attributes the requests in logs and telemetry to tasks, and stores them as pending.
type Ingester struct {
	Sessions *Sessions
	Summary  Summary

	workspace *Workspace
}

// NewIngester returns an Ingester for workspace.
func NewIngester(workspace *Workspace) *Ingester {
	return &Ingester{
		Sessions:  &Sessions{workspace: workspace, cache: map[string]*session{}, provisional: map[string][]state.ProvisionalPeriod{}},
		Summary:   Summary{daysByTask: map[string]map[usage.Instant]bool{}},
		workspace: workspace,
	}
}

// origin describes how a set of logs was selected.
type origin struct {
	// isExplicit is set for logs that were passed by path. Their records without a directory belong to this repository.
	isExplicit bool
	// task, if not zero, receives all usage in the logs.
	task usage.Task
	// keepsClaims is set if the tasks that git gives the requests keep them, in addition to task.
	keepsClaims bool
	// hasAllLogs is set if the new records of every session are included.
	hasAllLogs bool
}

// entry is a record of this repository.
type entry struct {
	*usage.Record
	// worktree is nil if the record has no directory.
	worktree *attribution.Worktree
	// isReattributed is set for a record that an earlier import ingested.
	isReattributed bool
	// isExported is set for a row in the generic format, as another ledger stores it.
	isExported bool
	// needsMatch is set for a row of a team-wide export that belongs to this repository only if it repeats a request here.
	needsMatch bool
	// isLocated is set if the record or its session has a directory in this repository, so worktree is not an assumption.
	isLocated bool
	// isMoved is set for a request whose work has followed to another branch. A task that has recorded it keeps it too.
	isMoved bool
	// isGitClaim is set for the copy of a request with a declared task that has the task which git gives it.
	isGitClaim bool
}

// SyncUsage ingests the new usage in the agents' log directories and the telemetry that can be attributed by now.
func (in *Ingester) SyncUsage() error {
	if err := in.IngestDefaultLogs(); err != nil {
		return err
	}
	_, err := in.ClaimTelemetry(usage.Task{})
	return err
}

// IngestDefaultLogs ingests the new records in every agent's default log directories.
func (in *Ingester) IngestDefaultLogs() error {
	options := in.workspace.options
	var cursors logscan.CursorTable = logscan.Cursors{}
	var listings logscan.Listings
	if len(options.ProjectDirs) == 0 { // otherwise records that were skipped as foreign must be read again
		cursors = in.workspace.Store.Cursors
		listings = in.workspace.Store.Listings.List()
	}
	found, err := logscan.ScanHome(options.Home, cursors, listings, options.Progress)
	if err != nil {
		return err
	}
	in.Summary.LogDirs = found.LogDirs
	in.workspace.observeLogDirs(found.LogDirs)
	return in.ingestAndSaveCursors(found, origin{hasAllLogs: true})
}

// IngestSessionLogs ingests the new records under the absolute paths, which are logs of source.
// It observes no period, because other logs are not read.
func (in *Ingester) IngestSessionLogs(source string, paths []string) error {
	cursors := logscan.Cursors{}
	for _, path := range paths {
		if path != "" {
			maps.Copy(cursors, in.workspace.Store.Cursors.List(path))
		}
	}
	found, err := logscan.ScanRoots(source, paths, cursors)
	if err != nil {
		return err
	}
	return in.ingestAndSaveCursors(found, origin{})
}

// IngestRunLogs ingests the usage of an agent that `run` started. If task is not zero, it receives all of it.
func (in *Ingester) IngestRunLogs(files []logscan.File, task usage.Task) error {
	if !hasUsage(files) {
		return nil
	}
	return in.ingestFiles(files, origin{isExplicit: true, task: task})
}

// IngestTelemetry ingests what a receiver was sent, and stores the receiver's uptime.
func (in *Ingester) IngestTelemetry(reading usage.ParseResult, uptime coverage.Period) error {
	uptimes := in.workspace.Store.Uptimes
	if previous, _ := uptimes.Get(uptime.From.String()); previous.To.StartOfDay() != uptime.To.StartOfDay() {
		const foreignRetention = 7 * 24 * time.Hour
		dequeueMatching(in.workspace.Store.ForeignTelemetry, "", func(record *usage.Record) bool { return record.Time.Add(foreignRetention) < in.workspace.Now })
		for key, period := range uptimes.List("") {
			if period.To.Add(stateRetention) < in.workspace.Now {
				uptimes.Delete(key)
			}
		}
	}
	uptimes.Put(uptime.From.String(), uptime)
	return in.ingestFiles([]logscan.File{{Path: receiverSource, Source: receiverSource, Records: reading.Records, Unread: reading.Unread}}, origin{})
}

// ClaimTelemetry ingests the unclaimed telemetry that declares task or any known task, and drops what has expired.
func (in *Ingester) ClaimTelemetry(task usage.Task) (remainingCount int, err error) {
	var entries []entry
	dequeueMatching(in.workspace.Store.UnclaimedTelemetry, "", func(record *usage.Record) bool {
		if name := record.Labels.Task.Name; name != "" && (name == task.Name || in.workspace.Resolver.IsKnown(name)) {
			entries = append(entries, entry{Record: record})
			return true
		}
		isExpired := record.Time.Add(stateRetention) < in.workspace.Now
		if !isExpired {
			remainingCount++
		}
		return isExpired
	})
	if err := in.attributeEntries(entries, origin{}); err != nil {
		return 0, err
	}
	return remainingCount, in.mergePending(entries, origin{})
}

// AssignSession makes the requests of assigned pending for task. The claims of previousTasks remain until an exemption
// moves them. The caller must flush previousTasks first, or their pending usage would move without an exemption.
func (in *Ingester) AssignSession(assigned SessionUsage, task usage.Task, previousTasks []string) error {
	entries := make([]entry, len(assigned.rows))
	for i, request := range assigned.rows {
		request.Labels = clearAttribution(request.Labels)
		request.Labels.Task = task
		request.Labels.Via = usage.ViaAssigned
		entries[i] = entry{Record: &usage.Record{Request: request}, isReattributed: true}
	}
	if len(in.workspace.observed) == 0 {
		// Without a log directory, the assignment counts as the observation, like a file that is passed by path.
		in.workspace.observed = []ledger.Observed{{Source: fileSource}}
	}
	dequeueMatching(in.workspace.Store.UnclaimedTelemetry, assigned.ID+"\x00", func(record *usage.Record) bool { return assigned.Range.Contains(record.Time) })
	in.Sessions.assignSession(assigned, task, previousTasks)
	in.Sessions.saveSessions(&in.Summary)
	return in.mergePending(entries, origin{})
}

func (in *Ingester) ingestAndSaveCursors(found logscan.Result, from origin) error {
	for _, path := range slices.Sorted(maps.Keys(found.UpdatedCursors)) {
		in.workspace.Store.Cursors.Put(path, found.UpdatedCursors[path])
	}
	for _, path := range found.DeletedPaths {
		in.workspace.Store.Cursors.Delete(path)
	}
	in.workspace.Store.Listings.Apply(found.UpdatedListings)
	return in.ingestFiles(found.Files, from)
}

// ingestFiles is the pipeline: it locates, deduplicates and attributes the records of files, and merges them into pending usage.
func (in *Ingester) ingestFiles(files []logscan.File, from origin) error {
	if err := applyRenames(in.workspace); err != nil {
		return err
	}
	redactLabels(files)
	entries := in.locateRecords(files, from)
	entries = append(entries, in.releaseTelemetry()...)
	in.Summary.addCaveats(files)
	if err := in.resolveSharedKeys(entries); err != nil {
		return err
	}
	deduplicateReplies(in.workspace.Store, entries)
	omitted, err := in.listOmittedUsage(files, entries, from)
	if err != nil {
		return err
	}
	entries = append(entries, omitted...)
	entries = trimRunningTotals(in.workspace.Store, entries)
	moved, err := in.Sessions.listMovedRequests(from.hasAllLogs)
	if err != nil {
		return err
	}
	var gitClaims []entry
	if from.keepsClaims {
		gitClaims, err = in.listGitClaims(entries, from.task)
		if err != nil {
			return err
		}
	}
	entries = append(entries, moved...)
	if err := in.attributeEntries(entries, from); err != nil {
		return err
	}
	entries = slices.Insert(entries, 0, gitClaims...)
	entries, err = in.resolveGatewayRows(entries, from)
	if err != nil {
		return err
	}
	entries, err = in.withholdCoveredTotals(entries)
	if err != nil {
		return err
	}
	for _, file := range files {
		in.recordGaps(file, from)
	}
	in.Sessions.saveSessions(&in.Summary)
	if !from.isExplicit {
		clear(files) // lets the garbage collector free the records during the merge
	}
	if err := in.mergePending(entries, from); err != nil {
		return err
	}
	if err := in.closeRecordedGaps(files); err != nil {
		return err
	}
	return in.workspace.Store.Err()
}

// locateRecords returns the records of this repository. Those of sub-agents, from submodules and without
// a directory come last, because they depend on their sessions.
func (in *Ingester) locateRecords(files []logscan.File, from origin) []entry {
	recordCount := 0
	for _, file := range files {
		recordCount += len(file.Records)
	}
	entries := make([]entry, 0, recordCount)
	var previous *usage.Record
	var worktree, superproject *attribution.Worktree
	var dependents []entry
	for _, file := range files {
		for i := range file.Records {
			record := &file.Records[i]
			if record.Dir == "" && record.DirDigest == "" {
				continue
			}
			if previous == nil || record.Dir != previous.Dir || record.DirDigest != previous.DirDigest {
				worktree = in.workspace.findWorktree(record.Dir, record.DirDigest)
				superproject = in.workspace.attributor.FindSuperproject(record.Dir)
			}
			previous = record
			if superproject != nil || worktree != nil && attribution.IsSubagentRecord(record) {
				dependents = append(dependents, entry{Record: record, worktree: worktree})
				continue
			}
			if worktree == nil && from.task.Name == "" {
				in.Summary.addForeign(record)
				in.Sessions.markForeign(record.Labels.Session)
				continue
			}
			in.Sessions.recordRequest(record, worktree)
			entries = append(entries, entry{Record: record, worktree: worktree, isLocated: worktree != nil})
		}
	}
	for _, dependent := range dependents {
		entries = in.appendDependent(entries, dependent.Record, dependent.worktree, from)
	}
	for _, file := range files {
		for i := range file.Records {
			if record := &file.Records[i]; record.Dir == "" && record.DirDigest == "" {
				entries = in.appendBySession(entries, record, file.Source, from)
			}
		}
	}
	return entries
}

// appendBySession appends a record without a directory to entries if it belongs to this repository. Its session decides.
// For an unknown session, explicitly passed agent output belongs to the current worktree, and telemetry is queued.
func (in *Ingester) appendBySession(entries []entry, record *usage.Record, source string, from origin) []entry {
	if record.TeamRow != nil {
		return in.appendTeamRow(entries, record, from)
	}
	session := in.Sessions.getSession(record.Labels.Session)
	worktree := in.workspace.findWorktree(session.Dir, "")
	isLocated := worktree != nil && !record.Labels.Form.IsTotal() // a total is dated by its file
	isExported := source == generic.Source.Name
	switch {
	case worktree != nil, from.isExplicit && isExported:
	case from.isExplicit && session.IsForeign && from.task.Name == "" && !in.workspace.Resolver.IsKnown(record.Labels.Task.Name),
		!from.isExplicit && source != receiverSource:
		in.Summary.addForeign(record)
		return entries
	case from.isExplicit:
		if source != otlp.SourceName {
			worktree = in.workspace.worktree
		}
	case session.IsForeign:
		in.Summary.addForeign(record)
		enqueueRecord(in.workspace.Store.ForeignTelemetry, record)
		return entries
	case !in.workspace.Resolver.IsKnown(record.Labels.Task.Name):
		enqueueRecord(in.workspace.Store.UnclaimedTelemetry, record)
		return entries
	}
	in.Sessions.recordRequest(record, worktree)
	return append(entries, entry{Record: record, worktree: worktree, isExported: isExported, isLocated: isLocated})
}

// attributeEntries sets the task and billing mode of each entry. Entries that shared labels and get the same task still share them.
func (in *Ingester) attributeEntries(entries []entry, from origin) error {
	type labelsKey struct {
		original *usage.Labels
		task     usage.Task
		via      usage.AttributionMethod
	}
	cache := map[labelsKey]*usage.Labels{}
	var previousKey labelsKey
	var labels *usage.Labels
	for _, entry := range entries {
		task, via := in.findTask(entry, from)
		key := labelsKey{entry.Labels, task, via}
		if key != previousKey {
			previousKey = key
			labels = cache[key]
		}
		if labels == nil {
			if err := usage.ValidateTaskName(task.String()); err != nil {
				return err
			}
			labels = new(*entry.Labels)
			labels.Task = task
			labels.Via = via
			labels.Billing = in.workspace.resolveBilling(labels)
			cache[key] = labels
		}
		entry.Labels = labels
	}
	return nil
}

func (in *Ingester) findTask(entry entry, from origin) (usage.Task, usage.AttributionMethod) {
	session := in.Sessions.getSession(entry.Labels.Session)
	declared := entry.Labels.Task
	switch {
	case from.task.Name != "" && !entry.isReattributed:
		return from.task, usage.ViaDeclared
	case declared.Kind == usage.BranchTask: // exported from another clone
		return in.workspace.Resolver.Canonicalize(declared), usage.ViaDeclared
	case declared.Name != "":
		task, _ := in.workspace.Resolver.Lookup(declared.Name)
		return task, usage.ViaDeclared
	}
	result := in.workspace.attributor.Attribute(entry.Record, entry.worktree, session.getActivity())
	// If an assigned session continues on another task, that usage is attributed normally.
	isAssigned := session.AssignedTask.Name != "" && session.AssignedRange.Contains(entry.Time)
	if isAssigned && (result.Task.Name == "" || slices.Contains(session.PreviousTasks, result.Task.Name)) {
		return session.AssignedTask, usage.ViaAssigned
	}
	if result.IsProvisional && !entry.isGitClaim {
		in.Sessions.addProvisional(entry, result.Task)
	}
	return result.Task, result.Via
}
