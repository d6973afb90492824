package ingest

import (
	"cmp"
	"maps"
	"slices"

	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// addProvisional records that a later branch switch may move the request of entry away from task.
func (s *Sessions) addProvisional(entry entry, task usage.Task) {
	id := entry.Labels.Session
	periods := s.loadProvisional(id)
	visit := s.workspace.attributor.NewVisit(entry.Record, entry.worktree)
	visit.IsSubagent = false
	for i := range slices.Backward(periods) {
		if periods[i].Task == task.Name && periods[i].Merge(visit) {
			return
		}
	}
	s.provisional[id] = append(periods, state.ProvisionalPeriod{Visit: visit, Task: task.Name})
}

// loadProvisional returns the provisional periods of session id, and marks them as changed.
func (s *Sessions) loadProvisional(id string) []state.ProvisionalPeriod {
	if _, isLoaded := s.provisional[id]; !isLoaded {
		s.provisional[id], _ = s.workspace.Store.Provisional.Get(getProvisionalKey(id))
	}
	return s.provisional[id]
}

// getProvisionalKey prefixes id, because requests without a session can follow too and a key cannot be empty.
func getProvisionalKey(id string) string { return provisionalPrefix + id }

const provisionalPrefix = "/"

func (s *Sessions) saveProvisional() {
	for _, id := range slices.Sorted(maps.Keys(s.provisional)) {
		if periods := s.provisional[id]; len(periods) > 0 {
			s.workspace.Store.Provisional.Put(getProvisionalKey(id), periods)
		} else {
			s.workspace.Store.Provisional.Delete(getProvisionalKey(id))
		}
	}
	clear(s.provisional)
}

// movedPeriod is a provisional period whose requests now have another task.
type movedPeriod struct {
	state.ProvisionalPeriod
	worktree *attribution.Worktree
	// branchTask is the present task of the period's branch, which differs from Task after a rename.
	branchTask string
}

// listMovedRequests returns the requests whose work has followed to another branch since their import.
// If all logs were read, it also forgets the periods that can no longer move.
func (s *Sessions) listMovedRequests(hasAllLogs bool) (entries []entry, err error) {
	s.convertOpenSessions()
	movedBySession := map[string][]movedPeriod{}
	var filter ledger.Filter
	for key, periods := range s.workspace.Store.Provisional.List("") {
		id := key[len(provisionalPrefix):]
		remaining := slices.DeleteFunc(slices.Clone(periods), func(period state.ProvisionalPeriod) bool {
			worktree := s.workspace.findWorktree(period.Dir, "")
			if worktree == nil || period.To.Add(stateRetention) < s.workspace.Now {
				return hasAllLogs
			}
			if !hasAllLogs && worktree.Branch == period.Branch && findLastSwitch(worktree).Time == period.Checkout && !s.hasLeft(id, period.Dir) {
				return false
			}
			last := usage.Record{Time: period.To, Labels: &usage.Labels{}, Dir: worktree.Dir, Branch: period.Branch}
			result := s.workspace.attributor.Attribute(&last, worktree, s.getSession(id).getActivity())
			if result.Task.Name == period.Task {
				return hasAllLogs && !result.IsProvisional
			}
			movedBySession[id] = append(movedBySession[id], movedPeriod{period, worktree, result.BranchTask.Name})
			filter.From = min(cmp.Or(filter.From, period.From), period.From)
			filter.To = max(filter.To, period.To)
			return true
		})
		if len(remaining) < len(periods) {
			s.provisional[id] = remaining
		}
	}
	if len(movedBySession) == 0 {
		return nil, nil
	}
	s.moveGaps(movedBySession)
	records, err := ledger.ReadSource(s.workspace.getPendingAndRecorded(), filter)
	if err != nil {
		return nil, err
	}
	for request := range records.Requests.All() {
		periods := movedBySession[request.Labels.Session]
		i := slices.IndexFunc(periods, func(period movedPeriod) bool {
			hasTask := records.Requests.IsAttributedTo(period.Task, request) || period.branchTask != "" && request.Labels.Task.Name == period.branchTask
			return hasTask && period.From <= request.Time && request.Time <= period.To
		})
		if i < 0 || getConfidence(request.Labels) == confidenceDeclared {
			continue
		}
		record := &usage.Record{Request: *request, Dir: periods[i].worktree.Dir, Branch: periods[i].Branch}
		record.Labels = clearAttribution(request.Labels)
		entries = append(entries, entry{Record: record, worktree: periods[i].worktree, isReattributed: true, isMoved: true})
	}
	return entries, nil
}

// hasLeft reports whether this transaction has read session id, and it has made requests outside dir.
func (s *Sessions) hasLeft(id, dir string) bool {
	return s.cache[id] != nil && slices.ContainsFunc(s.cache[id].Visits, func(visit attribution.Visit) bool { return visit.Dir != dir && !visit.IsSubagent })
}

// attributeGap returns the task of a log's unparsed part, whose time, session and location are those of record.
func (s *Sessions) attributeGap(record *usage.Record, worktree *attribution.Worktree) usage.Task {
	result := s.workspace.attributor.Attribute(record, worktree, s.getSession(record.Labels.Session).getActivity())
	if result.IsProvisional {
		s.addProvisional(entry{Record: record, worktree: worktree}, result.Task)
	}
	return result.Task
}

// moveGaps attributes the pending gaps in the periods of movedBySession again, so that unknown usage follows like known usage.
func (s *Sessions) moveGaps(movedBySession map[string][]movedPeriod) {
	for path, gaps := range s.workspace.Store.Gaps.List("") {
		for i, gap := range gaps {
			for _, id := range slices.Sorted(maps.Keys(movedBySession)) {
				j := slices.IndexFunc(movedBySession[id], func(period movedPeriod) bool {
					return gap.Task == period.Task && period.From <= gap.Time && gap.Time <= period.To
				})
				if j < 0 || gap.Unread.LineCount == 0 {
					continue
				}
				period := movedBySession[id][j]
				record := &usage.Record{Time: gap.Time, Labels: &usage.Labels{Session: id}, Dir: period.worktree.Dir, Branch: period.Branch}
				gaps[i] = ledger.NewEvent(ledger.KindUnread, s.attributeGap(record, period.worktree), gap.Time)
				gaps[i].Unread = gap.Unread
				saveGaps(s.workspace.Store, path, gaps)
				break
			}
		}
	}
}

// clearAttribution returns a copy of labels without the task and what depends on it.
func clearAttribution(labels *usage.Labels) *usage.Labels {
	cleared := *labels
	cleared.Task = usage.Task{}
	cleared.Via = ""
	cleared.Origin = usage.Origin{Author: labels.Author}
	cleared.Merged = false
	return &cleared
}

// convertOpenSessions gives a provisional period to each session that an earlier release marked with MayHaveLeadIn.
func (s *Sessions) convertOpenSessions() {
	const key = "seen"
	store := s.workspace.Store
	if _, found := store.Switches.Get(key); !found {
		return
	}
	store.Switches.Delete(key)
	for id, stored := range store.Sessions.List("") {
		if periods, _ := store.Provisional.Get(getProvisionalKey(id)); stored.MayHaveLeadIn && len(periods) == 0 {
			visit := attribution.Visit{Dir: stored.Dir, From: stored.FirstRequest, To: stored.LastRequest}
			store.Provisional.Put(getProvisionalKey(id), []state.ProvisionalPeriod{{Visit: visit}})
		}
	}
}

// findLastSwitch returns the last branch switch of worktree, or the zero event.
func findLastSwitch(worktree *attribution.Worktree) attribution.ReflogEvent {
	for _, move := range slices.Backward(worktree.Reflog) {
		if move.Kind == attribution.Switch {
			return move
		}
	}
	return attribution.ReflogEvent{}
}

// UncommittedUsage is what a worktree spent on Branch after its last commit there, and before it switched branches.
type UncommittedUsage struct {
	attribution.UncommittedPeriod
	Requests []*usage.Request
}

// ListPreviousUsage returns the uncommitted usage that precedes the first commit of the current checkout, and that task lacks.
func (s *Sessions) ListPreviousUsage(task usage.Task) (found []UncommittedUsage, err error) {
	worktree := s.workspace.worktree
	periods := s.workspace.attributor.ListUncommittedPeriods(worktree)
	if len(periods) == 0 {
		return nil, nil
	}
	store := s.workspace.Store
	records, err := ledger.ReadSource(ledger.Union{store.Pending, store.Flushed}, ledger.Filter{From: periods[len(periods)-1].From, To: periods[0].To})
	if err != nil {
		return nil, err
	}
	records.Requests.Deduplicate()
	for _, period := range periods {
		requests := slices.Collect(records.Requests.Where(func(request *usage.Request) bool {
			return s.isMadeIn(request, worktree, period) && !records.Requests.IsAttributedTo(task.Name, request)
		}))
		if len(requests) > 0 {
			found = append(found, UncommittedUsage{period, requests})
		}
	}
	return found, nil
}

// isMadeIn reports whether request was made in worktree during period.
func (s *Sessions) isMadeIn(request *usage.Request, worktree *attribution.Worktree, period attribution.UncommittedPeriod) bool {
	return period.From <= request.Time && request.Time < period.To && slices.ContainsFunc(s.getSession(request.Labels.Session).Visits, func(visit attribution.Visit) bool {
		return visit.Dir == worktree.Dir && visit.From <= request.Time && request.Time <= visit.To
	})
}
