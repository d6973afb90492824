package ingest

import (
	"cmp"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/attribution"
)

// Sessions is a write-back cache of the store's agent sessions.
type Sessions struct {
	workspace *Workspace
	cache     map[string]*session
	// provisional contains the provisional periods of the sessions for which they have changed.
	provisional map[string][]state.ProvisionalPeriod
}

type session struct {
	state.Session
	isDirty bool
}

func (s *session) getActivity() attribution.Session {
	return attribution.Session{FirstRequest: s.FirstRequest, LastRequest: s.LastRequest, Visits: s.Visits}
}

// getSession returns the session with id, which is empty if the session is unknown.
func (s *Sessions) getSession(id string) *session {
	if cached := s.cache[id]; cached != nil {
		return cached
	}
	id = RedactSessionID(id)
	if s.cache[id] == nil {
		stored, _ := s.workspace.Store.Sessions.Get(id)
		s.cache[id] = &session{Session: stored}
	}
	return s.cache[id]
}

// GetStartTime returns the time of the first request of session id in this repository, or zero.
func (s *Sessions) GetStartTime(id string) usage.Instant { return s.getSession(id).FirstRequest }

// HasWorktree reports whether session id is known to have run in a worktree of this clone.
func (s *Sessions) HasWorktree(id string) bool { return id != "" && s.getSession(id).Dir != "" }

// Claim links session id to the current worktree, unless it has one. A hook calls it before any log is read.
func (s *Sessions) Claim(id string) {
	if session := s.getSession(id); id != "" && session.Dir == "" {
		session.Dir = s.workspace.worktree.Dir
		session.IsForeign = false
		session.isDirty = true
	}
}

// assignSession makes the later requests in the range of assigned go to task. A range that has ended does not replace an earlier assignment.
func (s *Sessions) assignSession(assigned SessionUsage, task usage.Task, previousTasks []string) {
	s.Claim(assigned.ID)
	session := s.getSession(assigned.ID)
	if until := assigned.Range.Until; until != 0 && until <= s.workspace.Now && session.AssignedTask.Name != "" {
		return
	}
	session.AssignedRange = assigned.Range
	session.AssignedTask = task
	session.PreviousTasks = previousTasks
	session.isDirty = true
}

// recordRequest updates the session of record. worktree may be nil.
func (s *Sessions) recordRequest(record *usage.Record, worktree *attribution.Worktree) {
	for _, id := range [...]string{record.Labels.Session, getTelemetryThread(record.Labels)} {
		if id == "" {
			continue
		}
		session := s.getSession(id)
		if worktree != nil && (record.Time >= session.LastRequest || session.Dir == "") {
			session.Dir = worktree.GetRealDir()
		}
		// A total is dated by its file, so it does not show where the session was.
		if worktree != nil && id == record.Labels.Session && !record.Labels.Form.IsTotal() {
			session.Visits = attribution.AddVisit(session.Visits, s.workspace.attributor.NewVisit(record, worktree))
		}
		session.FirstRequest = min(cmp.Or(session.FirstRequest, record.Time), record.Time)
		session.LastRequest = max(session.LastRequest, record.Time)
		session.IsForeign = false
		session.isDirty = true
	}
}

// getTelemetryThread returns labels.Thread if the agent's telemetry reports it as a session, and otherwise "".
func getTelemetryThread(labels *usage.Labels) string {
	if labels.Thread == "" {
		return ""
	}
	if telemetry := agents.Find(labels.Agent).Telemetry; telemetry == nil || !telemetry.ReportsThreadAsSession {
		return ""
	}
	return labels.Thread
}

func (s *Sessions) markForeign(id string) {
	if session := s.getSession(id); id != "" && session.Dir == "" && !session.IsForeign {
		session.IsForeign = true
		session.isDirty = true
	}
}

func (s *Sessions) listDirtyIDs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.cache)), func(id string) bool { return id == "" || !s.cache[id].isDirty })
}

// saveSessions writes the changed sessions to the store, and adds those of this repository to summary.
func (s *Sessions) saveSessions(summary *Summary) {
	s.saveProvisional()
	for _, id := range s.listDirtyIDs() {
		session := s.cache[id]
		s.workspace.Store.Sessions.Put(id, session.Session)
		session.isDirty = false
		if !session.IsForeign {
			summary.SessionIDs = append(summary.SessionIDs, id)
		}
	}
}

// SessionUsage is the usage of one session that this clone knows, within Range.
type SessionUsage struct {
	ID    string
	Range usage.Range
	// Tasks claim at least one of its requests. They are sorted by name.
	Tasks []usage.Task

	rows        []usage.Request
	timesByTask map[usage.Task][]usage.Instant
}

// GetRequests returns the deduplicated requests of the session.
func (u SessionUsage) GetRequests() *usage.Set {
	var set usage.Set
	for _, request := range u.rows {
		set.Add(request)
	}
	set.Deduplicate()
	return &set
}

// ListRequestTimes returns the times of the requests that task, one of u.Tasks, claims.
func (u SessionUsage) ListRequestTimes(task usage.Task) []usage.Instant {
	return slices.Clone(u.timesByTask[task])
}

// FindUsage returns the usage in timeRange of the session whose ID is prefix, or else the only one that starts with prefix.
func (s *Sessions) FindUsage(prefix string, timeRange usage.Range) (SessionUsage, error) {
	prefix = RedactSessionID(prefix)
	rowsBySession, err := readSessionRows(s.workspace.getPendingAndRecorded(), prefix)
	if err != nil {
		return SessionUsage{}, err
	}
	for _, record := range s.workspace.Store.UnclaimedTelemetry.List(prefix) {
		if id := record.Labels.Session; id != "" {
			record.Labels.Task = usage.Task{} // the declared task is unknown in this repository
			rowsBySession[id] = append(rowsBySession[id], record.Request)
		}
	}
	const listingHint = "majordomus report --local --by session lists them"
	ids := slices.Sorted(maps.Keys(rowsBySession))
	if len(ids) == 0 {
		return SessionUsage{}, finding.Errorf("no session in this repository matches %.80q", prefix).WithFix(listingHint)
	}
	if len(ids) > 1 && ids[0] != prefix {
		return SessionUsage{}, finding.Errorf("%s match the prefix %.80q, such as %s and %s", finding.FormatCount(len(ids), "session"), prefix, ids[0], ids[1]).
			WithFix("pass a longer prefix; " + listingHint)
	}
	found := SessionUsage{ID: ids[0], Range: timeRange, timesByTask: map[usage.Task][]usage.Instant{}}
	found.rows = slices.DeleteFunc(rowsBySession[found.ID], func(request usage.Request) bool { return !timeRange.Contains(request.Time) })
	if len(found.rows) == 0 {
		return SessionUsage{}, finding.Errorf("session %s has no request %s", found.ID, timeRange).
			WithFix("times without an offset are UTC; majordomus usage export --all lists each request's time")
	}
	for _, request := range found.rows {
		if task := s.workspace.Resolver.Canonicalize(request.Labels.Task); task.Name != "" {
			found.timesByTask[task] = append(found.timesByTask[task], request.Time)
		}
	}
	found.Tasks = slices.SortedFunc(maps.Keys(found.timesByTask), func(a, b usage.Task) int { return strings.Compare(a.Name, b.Name) })
	return found, nil
}

// readSessionRows returns a map whose keys are the session IDs in source that start with prefix.
// Only the lowest ID, which is the exact match if there is one, has its rows: memory use does not grow with the ledger.
func readSessionRows(source ledger.Source, prefix string) (map[string][]usage.Request, error) {
	rowsBySession := map[string][]usage.Request{}
	var lowestID string
	keys := map[usage.Key]bool{}
	days := map[usage.Instant]bool{}
	// Another clone may have recorded more of the session, so every day is read.
	err := forEachRequest(source, func(request *usage.Request) {
		id := request.Labels.Session
		if id == "" || !strings.HasPrefix(id, prefix) {
			return
		}
		rowsBySession[id] = nil
		if lowestID == "" || id < lowestID {
			lowestID = id
			clear(keys)
			clear(days)
		}
		if id == lowestID {
			keys[request.Key] = true
			days[request.Time.StartOfDay()] = true
		}
	})
	if err != nil {
		return nil, err
	}
	// A copy of a request may have another task and no session ID, so the second pass selects by key.
	var copies usage.Set
	err = forEachRequest(FilterDays(source, days), func(request *usage.Request) {
		if keys[request.Key] {
			copies.Add(*request)
		}
	})
	delete(rowsBySession, lowestID)
	for request := range iterateClaims(&copies) {
		if request.Labels.Session == lowestID {
			rowsBySession[lowestID] = append(rowsBySession[lowestID], *request)
		}
	}
	return rowsBySession, err
}

// forEachRequest streams the stored rows of source, in segment name order. It skips corrupt segments.
func forEachRequest(source ledger.Source, visit func(*usage.Request)) error {
	segments, err := source.List(ledger.Filter{})
	if err != nil {
		return err
	}
	return ledger.VisitSegments(segments, func(_ ledger.Name, content ledger.Content, corruption *ledger.Corruption) error {
		for i := 0; corruption == nil && i < len(content.Requests); i++ {
			visit(&content.Requests[i])
		}
		return nil
	})
}

// redactLabels removes paths, account IDs and e-mail addresses from the labels of files, before they reach the ledger.
func redactLabels(files []logscan.File) {
	var labels *usage.Labels
	for _, file := range files {
		for i := range file.Records {
			if file.Records[i].Labels != labels {
				labels = file.Records[i].Labels
				labels.Model = usage.RedactModel(labels.Model)
				labels.Session = RedactSessionID(labels.Session)
				labels.Thread = RedactSessionID(labels.Thread)
			}
		}
	}
}

// RedactSessionID returns the ledger's ID of a session or thread: id, or its digest if it may be an e-mail address or a path.
func RedactSessionID(id string) string {
	if !strings.ContainsAny(id, `@/\`) {
		return id
	}
	key := usage.NewKey("session", id)
	return hex.EncodeToString(key[:8])
}
