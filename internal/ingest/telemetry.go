package ingest

import (
	"maps"
	"slices"

	"majordomus/internal/state"
	"majordomus/usage"
)

// releaseTelemetry dequeues the telemetry of the changed sessions that have a worktree.
// The telemetry of those that were seen only in other repositories moves to the foreign queue.
func (in *Ingester) releaseTelemetry() (entries []entry) {
	store := in.workspace.Store
	for _, id := range in.Sessions.listDirtyIDs() {
		session := in.Sessions.getSession(id)
		if worktree := in.workspace.findWorktree(session.Dir, ""); worktree != nil {
			for _, record := range slices.Concat(dequeueSession(store.UnclaimedTelemetry, id), dequeueSession(store.ForeignTelemetry, id)) {
				entries = append(entries, entry{Record: record, worktree: worktree})
			}
		} else if session.IsForeign {
			for _, record := range dequeueSession(store.UnclaimedTelemetry, id) {
				enqueueRecord(store.ForeignTelemetry, record)
			}
		}
	}
	return entries
}

func enqueueRecord(queue state.Table[*usage.Record], record *usage.Record) {
	queue.Put(record.Labels.Session+"\x00"+record.Key.String(), record)
}

func dequeueSession(queue state.Table[*usage.Record], id string) []*usage.Record {
	return dequeueMatching(queue, id+"\x00", func(*usage.Record) bool { return true })
}

// dequeueMatching removes and returns the records under keyPrefix for which match returns true, in key order.
func dequeueMatching(queue state.Table[*usage.Record], keyPrefix string, match func(*usage.Record) bool) (records []*usage.Record) {
	queued := queue.List(keyPrefix)
	for _, key := range slices.Sorted(maps.Keys(queued)) {
		if match(queued[key]) {
			records = append(records, queued[key])
			queue.Delete(key)
		}
	}
	return records
}
