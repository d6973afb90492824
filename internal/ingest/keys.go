package ingest

import (
	"cmp"
	"strings"

	"majordomus/ledger"
	"majordomus/usage"
)

// readDays returns the pending and recorded requests of days, not deduplicated.
func (w *Workspace) readDays(days map[usage.Instant]bool) (*usage.Set, error) {
	var period ledger.Filter
	for day := range days {
		period.From = min(cmp.Or(period.From, day), day)
		period.To = max(period.To, day+usage.DayLength-1)
	}
	records, err := ledger.ReadSource(FilterDays(w.getPendingAndRecorded(), days), period)
	if err != nil {
		return nil, err
	}
	return &records.Requests, nil
}

// resolveSharedKeys sets the final key of each entry that has [usage.OtherKeys]. The store remembers
// a shared key that several requests have, because a later import may see only one of them.
func (in *Ingester) resolveSharedKeys(entries []entry) error {
	recordsByKey := map[usage.Key][]*usage.Record{}
	days := map[usage.Instant]bool{}
	for _, entry := range entries {
		if keys := entry.OtherKeys; keys != nil {
			recordsByKey[keys.Shared] = append(recordsByKey[keys.Shared], entry.Record)
			days[entry.Time.StartOfDay()] = true
		}
	}
	if len(days) == 0 {
		return nil
	}
	known, err := in.workspace.readDays(days)
	if err != nil {
		return err
	}
	reusedKeys := in.workspace.Store.ReusedKeys.List("")
	for shared, records := range recordsByKey {
		owner := known.Find(shared)
		if records[0].OtherKeys.Distinct != (usage.Key{}) && !reusedKeys[shared.String()] {
			if !isKeyReused(records, owner) {
				continue
			}
			in.workspace.Store.ReusedKeys.Put(shared.String(), true)
		}
		for _, record := range records {
			record.Key = cmp.Or(record.OtherKeys.Distinct, record.Key)
			record.MessageKey = usage.Key{}
			if owner != nil && known.Find(record.Key) == nil && isRecordedAs(record, owner) {
				record.Key = shared
			}
		}
	}
	return nil
}

// isKeyReused reports whether records, which have one shared key, and owner, which may be nil, are several requests.
func isKeyReused(records []*usage.Record, owner *usage.Request) bool {
	for _, record := range records {
		switch {
		case record.Key != record.OtherKeys.Shared:
			return true
		case record.Labels.LowerBound || record.Labels.Uncounted: // Its counts are not final.
		case owner == nil || owner.Labels.LowerBound || owner.Labels.Uncounted:
			owner = &record.Request
		case record.Time != owner.Time && record.Labels.Session != owner.Labels.Session && record.Tokens != owner.Tokens:
			return true
		}
	}
	return false
}

// isRecordedAs reports whether owner counts the request of record. If several requests
// were merged into owner, it has the maximum of each count and stands for the largest request.
func isRecordedAs(record *usage.Record, owner *usage.Request) bool {
	switch stored := owner.Tokens; {
	case owner.Labels.LowerBound || owner.Labels.Uncounted:
		return record.Time == owner.Time
	case stored.CacheRead > 0:
		return record.Tokens.CacheRead == stored.CacheRead
	case stored.Input > 0:
		return record.Tokens.Input == stored.Input
	}
	return record.Tokens == owner.Tokens
}

// qualifyLocalKey returns the key of request, whose ID is unique only within its file:
// its own, unless one of sets has a different request under that key.
func qualifyLocalKey(request *usage.Request, sets ...*usage.Set) usage.Key {
	for _, set := range sets {
		owner := set.Find(request.Key)
		if owner == nil {
			continue
		}
		isOtherSession := owner.Labels.Session != request.Labels.Session && owner.Labels.Session != "" && request.Labels.Session != ""
		// An amended row keeps its task, and a row that is claimed for a second task keeps its counts.
		isOtherTask := owner.Tokens != request.Tokens && owner.Labels.Task.Name != "" && !set.IsAttributedTo(request.Labels.Task.Name, owner)
		if isOtherSession {
			return usage.NewKey("neutral-session", request.Key.String(), request.Labels.Session)
		} else if isOtherTask && owner.Labels.Via == usage.ViaDeclared && request.Labels.Via == usage.ViaDeclared {
			return usage.NewKey("neutral-task", request.Key.String(), strings.ToLower(request.Labels.Task.Name))
		}
	}
	return request.Key
}
