package ingest

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/ledger"
	"majordomus/usage"
)

// appendTeamRow appends record, a row of a team-wide export, to entries unless it names another repository.
func (in *Ingester) appendTeamRow(entries []entry, record *usage.Record, from origin) []entry {
	repository := record.TeamRow.Repository
	if repository != "" && !in.workspace.isThisRepository(repository) {
		in.Summary.addForeign(record)
		return entries
	}
	// The row may name a session that ran here.
	if worktree := in.workspace.findWorktree(in.Sessions.getSession(record.Labels.Session).Dir, ""); worktree != nil {
		return append(entries, entry{Record: record, worktree: worktree, isExported: true, isLocated: true})
	}
	task := record.Labels.Task.Name
	isLocal := repository != "" || from.task.Name != "" || task != "" && in.workspace.Resolver.IsKnown(task)
	return append(entries, entry{Record: record, isExported: true, needsMatch: !isLocal})
}

// isThisRepository reports whether the URL of a remote ends in name, which is OWNER/NAME.
// A clone without a hosted remote has only the name of its directory to compare.
func (w *Workspace) isThisRepository(name string) bool {
	normalize := func(url string) string {
		return "/" + strings.TrimSuffix(strings.Trim(strings.ReplaceAll(strings.ToLower(url), ":", "/"), "/"), ".git")
	}
	name = normalize(name)
	isHosted := false
	for _, url := range w.Checkout.ListRemoteURLs() {
		if strings.HasSuffix(normalize(url), name) {
			return true
		}
		isHosted = isHosted || strings.Contains(url, ":") && !filepath.IsAbs(url)
	}
	return !isHosted && strings.EqualFold(path.Base(name), filepath.Base(w.worktree.Dir))
}

// resolveGatewayRows gives each gateway row in entries the task of the request that it repeats. A row that needs such
// a match and has none waits in the store, and is retried when a later import has requests of its day.
func (in *Ingester) resolveGatewayRows(entries []entry, from origin) ([]entry, error) {
	store := in.workspace.Store
	var heldFiles []ledger.File
	// A hook reads only new requests, which no earlier export can have.
	if (from.isExplicit || len(in.Summary.LogDirs) > 0) && len(entries) > 0 && len(store.UnmatchedRows.ListHeaders()) > 0 {
		days := collectMatchDays(entries, func(entry) bool { return true })
		heldFiles = store.UnmatchedRows.ListFiles(func(file ledger.File) bool { return days[file.Name.Day] })
	}
	held, err := decodeFiles(heldFiles)
	if err != nil {
		return nil, err
	}
	for request := range held.Requests.All() {
		entries = append(entries, entry{Record: &usage.Record{Request: *request}, isReattributed: true, needsMatch: true})
	}
	days := collectMatchDays(entries, func(entry entry) bool { return entry.needsMatch || entry.IsGatewayRow() })
	if len(days) == 0 {
		return entries, nil
	}
	known, err := in.workspace.readDays(days)
	if err != nil {
		return nil, err
	}
	isRecorded := map[usage.Key]bool{}
	lacksResponseID := map[usage.Key]bool{}
	for _, entry := range entries {
		if stored := known.Find(entry.Key); stored != nil {
			isRecorded[entry.Key] = true
			lacksResponseID[entry.Key] = !stored.IsGatewayRow()
		}
	}
	for _, entry := range entries {
		if days[entry.Time.StartOfDay()] {
			known.Add(entry.Request)
		}
	}
	matches := known.MatchGatewayRows()
	var unmatched usage.Set
	entries = slices.DeleteFunc(entries, func(entry entry) bool {
		switch match := matches[entry.Key]; {
		case match != nil:
			entry.Labels = adoptAttribution(entry.Labels, match.Labels, entry.needsMatch)
			return false
		case lacksResponseID[entry.Key] && entry.IsGatewayRow(): // The ID alone does not justify amending a recorded row.
			entry.Cost = &usage.SourceCost{AgentEstimate: entry.Cost.AgentEstimate, Billed: entry.Cost.Billed}
			if !entry.Cost.AgentEstimate.Valid && !entry.Cost.Billed.Valid {
				entry.Cost = nil
			}
			return false
		case !entry.needsMatch:
			return false
		case isRecorded[entry.Key]:
			in.Summary.DuplicateCount++
			return true
		case !entry.isReattributed:
			in.Summary.addForeign(entry.Record)
			in.Summary.UnmatchedRowCount++
		}
		if entry.IsGatewayRow() {
			unmatched.Add(entry.Request)
		}
		return true
	})
	return entries, in.holdRows(&unmatched, heldFiles)
}

// holdRows replaces the held segments previous with the rows of unmatched, and drops the segments that have expired.
func (in *Ingester) holdRows(unmatched *usage.Set, previous []ledger.File) error {
	relabelRequests(unmatched, func(labels *usage.Labels) {
		labels.Task = usage.Task{}
		labels.Via = ""
	})
	files, err := ledger.Encode(unmatched.All(), nil)
	if err != nil {
		return err
	}
	bucket := in.workspace.Store.UnmatchedRows
	bucket.Remove(bucket.ListFiles(func(file ledger.File) bool { return file.Name.Day.Add(stateRetention) < in.workspace.Now })...)
	bucket.Remove(subtractFiles(previous, files)...)
	bucket.Put(subtractFiles(files, previous)...)
	return nil
}

func collectMatchDays(entries []entry, isSelected func(entry) bool) map[usage.Instant]bool {
	days := map[usage.Instant]bool{}
	for _, entry := range entries {
		if isSelected(entry) {
			for _, day := range entry.ListMatchDays() {
				days[day] = true
			}
		}
	}
	return days
}

// adoptAttribution returns the labels of a gateway row with the task and session of its request, so that both are
// read and moved together. If the request has no task, the row keeps its own unless that is unverified.
func adoptAttribution(row, request *usage.Labels, isUnverified bool) *usage.Labels {
	labels := *row
	if request.Task.Name != "" || isUnverified {
		labels.Task = request.Task
		labels.Via = request.Via
		labels.Use = request.Use
	}
	if labels.Session == "" {
		labels.Session = request.Session
	}
	return &labels
}
