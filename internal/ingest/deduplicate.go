package ingest

import (
	"maps"
	"slices"
	"time"

	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/agents"
)

// deduplicateReplies restores the original key of each reply that a side chain repeats under a new request ID.
// The original may be in entries or in an earlier import.
func deduplicateReplies(store *state.Store, entries []entry) {
	runsBySession := map[string][][]entry{} // a run is a session's adjacent entries
	for start, end := 0, 0; start < len(entries); start = end {
		id := entries[start].Labels.Session
		for end < len(entries) && entries[end].Labels.Session == id {
			end++
		}
		runsBySession[id] = append(runsBySession[id], entries[start:end])
	}
	delete(runsBySession, "")
	var records []*usage.Record
	offsets := map[[replyIDSize]byte]int{}
	for _, id := range slices.Sorted(maps.Keys(runsBySession)) {
		records = records[:0]
		for _, run := range runsBySession[id] {
			for _, entry := range run {
				if entry.MessageKey != (usage.Key{}) && !entry.Replayed {
					records = append(records, entry.Record)
				}
			}
		}
		if len(records) == 0 {
			continue
		}
		stored, _ := store.Replies.Get(id)
		updated := deduplicateSessionReplies(records, stored, offsets)
		if len(updated) > len(stored) {
			store.Replies.Put(id, updated)
		}
	}
}

// A packed reply is a prefix of the reply's ID, one byte that is 1 for a side chain and 0 otherwise, and the request's key.
const (
	replyIDSize     = 8
	packedReplySize = replyIDSize + 1 + len(usage.Key{})
)

// deduplicateSessionReplies updates the keys of records, and returns packed with the new replies appended.
// offsets is scratch space.
func deduplicateSessionReplies(records []*usage.Record, packed []byte, offsets map[[replyIDSize]byte]int) []byte {
	clear(offsets)
	packed = slices.Grow(packed, len(records)*packedReplySize)
	for offset := 0; offset+packedReplySize <= len(packed); offset += packedReplySize {
		offsets[[replyIDSize]byte(packed[offset:])] = offset
	}
	for flag, isSideChain := range []bool{false, true} {
		for _, record := range records {
			if record.SideChain != isSideChain {
				continue
			}
			id := [replyIDSize]byte(record.MessageKey[:])
			offset, isKnown := offsets[id]
			if !isKnown {
				offsets[id] = len(packed)
				packed = append(append(append(packed, id[:]...), byte(flag)), record.Key[:]...)
			} else if isSideChain || packed[offset+replyIDSize] == 1 { // main chain requests are distinct even with one reply ID
				record.Key = usage.Key(packed[offset+replyIDSize+1:])
				if packed[offset+replyIDSize] == 0 && record.Labels.Thread != "" { // the original is the main thread's
					record.Labels = new(*record.Labels)
					record.Labels.Thread = ""
				}
			}
		}
	}
	return packed
}

// trimRunningTotals subtracts from each running total what earlier imports counted for its session.
func trimRunningTotals(store *state.Store, entries []entry) []entry {
	return slices.DeleteFunc(entries, func(entry entry) bool {
		id := entry.Labels.Session
		if id == "" || entry.isExported || !entry.Labels.Form.IsTotal() {
			return false
		}
		subtractBaselines := agents.Find(entry.Labels.Agent).SubtractBaselines
		if subtractBaselines == nil {
			return false
		}
		cumulative := entry.Tokens
		if entry.Baseline != nil {
			cumulative = cumulative.Plus(*entry.Baseline)
		}
		stored, _ := store.Totals.Get(id)
		totals := []*usage.Record{entry.Record}
		for _, previous := range stored {
			isUntrimmed := previous.Baseline == nil && previous.Labels.Form == usage.FormSessionTotal
			switch {
			case previous.Key == entry.Key:
				entry.Tokens = previous.Tokens
				entry.Cost = previous.Cost
				return false
			case isUntrimmed && previous.Labels.Model == entry.Labels.Model && cumulative.Minus(previous.Tokens) == (usage.Tokens{}):
				return true // a later total that was counted in full includes this one
			}
			totals = append(totals, new(previous))
		}
		originalBefore := entry.Baseline
		subtractBaselines(totals)
		if entry.Baseline != originalBefore {
			entry.Cost = nil // the agent's estimate was for the untrimmed total
		}
		store.Totals.Put(id, append(stored, *entry.Record))
		return false
	})
}

// withholdCoveredTotals removes from entries the totals that the requests of their session and model fully account for.
// A total is dated by its file, so it could be assigned another task or day than those requests, where nothing would offset it.
// Totals share the requests between them, so when one exceeds the requests, the withheld ones are released to its task.
func (in *Ingester) withholdCoveredTotals(entries []entry) ([]entry, error) {
	const maxSessionAge = 30 * 24 * time.Hour
	canWithhold := func(entry entry) bool {
		return entry.Labels.Form.IsTotal() && entry.Labels.Session != "" && entry.Labels.Via != usage.ViaDeclared && !entry.isReattributed
	}
	withheld := map[string][]usage.Request{}
	period := ledger.Filter{From: in.workspace.Now}
	for _, entry := range entries {
		if id := entry.Labels.Session; canWithhold(entry) {
			withheld[id], _ = in.workspace.Store.CoveredTotals.Get(id)
			period.From = min(period.From, in.Sessions.getSession(id).FirstRequest, entry.Time.Add(-maxSessionAge))
		}
	}
	if len(withheld) == 0 {
		return entries, nil
	}
	records, err := ledger.ReadSource(in.workspace.getPendingAndRecorded(), period)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		records.Requests.Add(entry.Request)
	}
	for _, total := range slices.Concat(slices.Collect(maps.Values(withheld))...) {
		records.Requests.Add(total)
	}
	records.Requests.Deduplicate()
	type sessionModel struct{ session, model string }
	excessLabels := map[sessionModel]*usage.Labels{}
	for request := range records.Requests.All() {
		if _, isAffected := withheld[request.Labels.Session]; isAffected && request.Labels.Form.IsTotal() {
			excessLabels[sessionModel{request.Labels.Session, request.Labels.Model}] = request.Labels
		} else if isAffected {
			in.Summary.addUsage(request.Labels.Task, request.Time) // the requests are flushed instead of the total
		}
	}

	entries = slices.DeleteFunc(entries, func(entry entry) bool {
		id := entry.Labels.Session
		if !canWithhold(entry) || excessLabels[sessionModel{id, entry.Labels.Model}] != nil {
			return false
		}
		others := slices.DeleteFunc(withheld[id], func(total usage.Request) bool { return total.Key == entry.Key })
		withheld[id] = append(others, entry.Request)
		in.Summary.DuplicateCount++
		return true
	})
	for _, id := range slices.Sorted(maps.Keys(withheld)) {
		in.workspace.Store.CoveredTotals.Put(id, slices.DeleteFunc(withheld[id], func(total usage.Request) bool {
			excess := excessLabels[sessionModel{id, total.Labels.Model}]
			if excess != nil {
				total.Labels = withTask(total.Labels, excess)
				entries = append(entries, entry{Record: &usage.Record{Request: total}, isReattributed: true})
			}
			return excess != nil
		}))
	}
	return entries, nil
}
