package ledger

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"majordomus/internal/parallel"
	"majordomus/usage"
)

// RecordSet is the union of some segments, with every request as a row. Use it
// for one task or one window; package index aggregates a whole ledger.
type RecordSet struct {
	Requests usage.Set
	// Events has each event other than usage once, sorted by time.
	Events []Event
	// Corruptions lists the segments that could not be decoded. Any total that
	// they could have contributed to is incomplete.
	Corruptions []*Corruption
}

// TaskMapper returns the task that a stored row or event belongs to now.
// session is empty for events other than usage. moves contains the exceptions for parts of the session.
type TaskMapper func(task usage.Task, session string, merged bool) (mapped usage.Task, moves PartialMoves)

// PartialMove gives Task the requests of a session that are in Range.
type PartialMove struct {
	Range usage.Range
	Task  usage.Task
}

// PartialMoves is a list of moves, in order of precedence.
type PartialMoves []PartialMove

// Apply gives request new labels with the task of the first move that contains it, if any.
func (moves PartialMoves) Apply(request *usage.Request) {
	for _, move := range moves {
		if move.Range.Contains(request.Time) {
			request.Labels = new(*request.Labels)
			request.Labels.Task = move.Task
			return
		}
	}
}

// Read returns the union of segments, with echoes and totals resolved. mapTask may be nil.
func Read(segments []Segment, mapTask TaskMapper) (*RecordSet, error) {
	records, err := ReadUnsettled(segments, mapTask)
	if err == nil {
		records.Requests.Deduplicate()
	}
	return records, err
}

// ReadUnsettled is like [Read], but leaves echoes and totals as they are stored.
func ReadUnsettled(segments []Segment, mapTask TaskMapper) (*RecordSet, error) {
	records := &RecordSet{}
	// The first of two conflicting copies wins, so the order must be deterministic.
	segments = slices.SortedStableFunc(slices.Values(segments), compareSegments)
	err := VisitSegments(segments, func(_ Name, content Content, corruption *Corruption) error {
		if corruption != nil {
			records.Corruptions = append(records.Corruptions, corruption)
		}
		if mapTask != nil {
			content.mapTasks(mapTask)
		}
		for _, r := range content.Requests {
			records.Requests.Add(r)
		}
		records.Events = append(records.Events, content.Events...)
		return nil
	})
	records.Events = DeduplicateEvents(records.Events)
	return records, err
}

// ReadSource calls [ReadUnsettled] on the segments of source that match filter.
func ReadSource(source Source, filter Filter) (*RecordSet, error) {
	segments, err := source.List(filter)
	if err != nil {
		return nil, err
	}
	return ReadUnsettled(segments, nil)
}

// DeduplicateEvents sorts events by time and removes duplicates, in place. An
// event is merged if any of its copies is.
func DeduplicateEvents(events []Event) []Event {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Time, b.Time) })
	unique := events[:0]
	sameTime := 0 // index in unique of the first event with the current timestamp
	for _, e := range events {
		if sameTime < len(unique) && unique[sameTime].Time != e.Time {
			sameTime = len(unique)
		}
		if i := slices.IndexFunc(unique[sameTime:], e.isCopy); i >= 0 {
			first := &unique[sameTime+i]
			first.Merged = first.Merged || e.Merged
			first.Origin = first.Merge(e.Origin)
		} else {
			unique = append(unique, e)
		}
	}
	return unique
}

func (e *Event) isCopy(other Event) bool {
	if other.Time != e.Time || other.Kind != e.Kind || other.Task != e.Task {
		return false
	}
	other.Merged = e.Merged
	if e.Kind != KindObserved {
		other.Origin = e.Origin
	}
	return reflect.DeepEqual(*e, other)
}

// HasEvent reports whether the set contains a copy of e, which must have been decoded from a segment.
func (s *RecordSet) HasEvent(e Event) bool { return slices.ContainsFunc(s.Events, e.isCopy) }

// ListEvents returns the events of task that have one of kinds.
func (s *RecordSet) ListEvents(task string, kinds ...Kind) []Event {
	var events []Event
	for _, e := range s.Events {
		if e.Task == task && slices.Contains(kinds, e.Kind) {
			events = append(events, e)
		}
	}
	return events
}

// ListOpenGaps returns the unread events that are still open. events must be sorted
// by time. An unread event with zero lines closes the task's earlier ones with its ID.
func ListOpenGaps(events []Event) (open []Event) {
	for _, e := range events {
		switch {
		case e.Kind != KindUnread:
		case e.Unread.LineCount > 0:
			open = append(open, e)
		default:
			open = slices.DeleteFunc(open, func(gap Event) bool { return gap.Task == e.Task && gap.Unread.ID == e.Unread.ID })
		}
	}
	return open
}

func (c Content) mapTasks(mapTask TaskMapper) {
	var batch *usage.Labels
	var moves PartialMoves
	for i, r := range c.Requests {
		if r.Labels != batch {
			batch = r.Labels
			batch.Task, moves = mapTask(batch.Task, batch.Session, batch.Merged)
		}
		moves.Apply(&c.Requests[i])
	}
	for i := range c.Events {
		c.Events[i].MapTask(mapTask)
	}
}

// MapTask replaces the event's task with the one that mapTask returns for it.
func (e *Event) MapTask(mapTask TaskMapper) {
	task, _ := mapTask(e.GetTask(), "", e.Merged)
	e.Task = task.Name
	e.TaskKind = task.Kind
}

// VisitSegments decodes segments in parallel and calls visit for each, in order. It returns
// only after every worker has stopped, so the caller may then close what they read from.
func VisitSegments(segments []Segment, visit func(Name, Content, *Corruption) error) error {
	type decoded struct {
		content    Content
		corruption *Corruption
	}
	const readAhead = 32
	decode := func(i int) (result decoded, err error) {
		result.content, err = segments[i].Decode()
		result.corruption, _ = errors.AsType[*Corruption](err)
		return result, IgnoreCorruption(err)
	}
	return parallel.Stream(len(segments), readAhead, decode, func(i int, result decoded) error {
		return visit(segments[i].Name, result.content, result.corruption)
	})
}
