package evaluate

import (
	"cmp"
	"slices"
	"time"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/internal/approval"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Reader reads the ledger with every request mapped to the task that it belongs to now.
type Reader struct {
	inputs     *Inputs
	output     *output
	exemptions *exemptionSet
}

// ReadRecords returns the rows and events of the segments that match filter.
func ReadRecords(inputs Inputs, filter ledger.Filter) (*ledger.RecordSet, error) {
	r := NewEvaluator(inputs).Reader
	records := r.readRows(r.newMapper(nil), r.List(inputs.Ledger, filter))
	return records, r.output.err
}

// List returns the segments of source that match filter.
func (r *Reader) List(source ledger.Source, filter ledger.Filter) []ledger.Segment {
	segments, err := source.List(filter)
	r.output.recordError(err)
	return segments
}

// ListTaskSegments returns the segments of the named tasks, and of the branches that [tasks.MapRecorded] may map to them.
func (r *Reader) ListTaskSegments(names ...string) []ledger.Segment {
	filter := ledger.NewTaskFilter(names...)
	own := r.List(r.inputs.Ledger, filter)
	filter.MatchSubstring = true
	filter.MatchTruncated = true
	return ledger.Combine(own, r.List(r.inputs.Unmerged, filter), r.listTicketBranchSegments(names))
}

// listTicketBranchSegments returns the segments of the branches that may name one of the tickets among names.
func (r *Reader) listTicketBranchSegments(names []string) []ledger.Segment {
	namer := r.inputs.Namer
	tickets := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !namer.Tickets.IsName(name) || namer.ResolveName(name).Kind == usage.IssueTask
	})
	if len(tickets) == 0 {
		return nil
	}
	filter := ledger.NewTaskFilter(tickets...)
	filter.MatchSubstring = true
	return slices.DeleteFunc(r.List(r.inputs.Ledger, filter), func(s ledger.Segment) bool {
		return !slices.ContainsFunc(filter.Slugs, func(slug string) bool { return tasks.MayNameTicket(s.Name.Slug, slug) })
	})
}

// newMapper returns the mapping from recorded to current tasks, including the sessions
// that exemptions move. A move counts as a use of its exemption only if it is from
// or to one of names; nil stands for every task.
func (r *Reader) newMapper(names []string) ledger.TaskMapper {
	return func(recorded usage.Task, session string, merged bool) (_ usage.Task, moves ledger.PartialMoves) {
		task := tasks.MapRecorded(r.inputs.Namer, recorded, merged)
		if recorded.Kind == usage.BranchTask && task.Kind == usage.KeyTask {
			r.exemptions.addFormerName(task.Name, recorded.Name)
		}
		if session == "" || task.Name == "" {
			return task, nil
		}
		for _, exemption := range r.exemptions.listForTask(task.Name) {
			if i := slices.IndexFunc(exemption.Sessions, func(m policy.SessionReassignment) bool { return m.Session == session }); i >= 0 {
				target := r.inputs.Namer.ResolveName(exemption.Sessions[i].To)
				if names == nil || slices.Contains(names, task.Name) || slices.Contains(names, target.Name) {
					r.exemptions.markUsed(exemption)
				}
				if exemption.SessionRange == (usage.Range{}) {
					return target, moves
				}
				moves = append(moves, ledger.PartialMove{Range: exemption.SessionRange, Task: target})
			}
		}
		return task, moves
	}
}

// mapNames is the mapping for reads whose result does not depend on which task a session belongs to.
func (r *Reader) mapNames(task usage.Task, _ string, merged bool) (usage.Task, ledger.PartialMoves) {
	return tasks.MapRecorded(r.inputs.Namer, task, merged), nil
}

func (r *Reader) readRows(mapTask ledger.TaskMapper, lists ...[]ledger.Segment) *ledger.RecordSet {
	records, err := ledger.Read(ledger.Combine(lists...), mapTask)
	r.output.recordError(err)
	return records
}

// Fold calls visit for each index cell of query's period, and returns the events. It
// reads segments, or the whole ledger through the cache if segments is nil.
func (r *Reader) Fold(segments []ledger.Segment, query index.Query, visit index.Visitor) *ledger.RecordSet {
	l := r.PrepareFold(segments, query, visit)
	records, err := index.Fold(l.Source, l.Query, l.Visit)
	r.output.recordError(err)
	return cmp.Or(records, &ledger.RecordSet{})
}

// PrepareFold returns what [Reader.Fold] would fold, for [index.FoldAll].
func (r *Reader) PrepareFold(segments []ledger.Segment, query index.Query, visit index.Visitor) index.Ledger {
	query.Prices = r.inputs.Prices
	query.MapTask = r.newMapper(nil)
	var source ledger.Source = ledger.Segments(segments)
	if segments == nil {
		query.Cache = r.inputs.Cache
		source = r.inputs.Ledger
	}
	return index.Ledger{Source: source, Query: query, Visit: visit}
}

// readTasks reads the rows of the named tasks.
func (r *Reader) readTasks(names ...string) *tasks.Set {
	set := tasks.NewSet()
	if len(names) == 0 {
		return set
	}
	segments := r.ListTaskSegments(names...)
	records := r.readRows(r.newMapper(names), segments)
	if days, found := findTotalDays(records); found {
		records = r.readRows(r.newMapper(names), segments, r.List(r.inputs.Ledger, days))
	}
	set.AddRecords(records)
	return set
}

// findTotalDays returns the days on which other tasks may have requests that a total
// row of records includes. A total is dated by its file, so it can be attributed to a
// later task than its requests, and it counts only for what it has beyond them.
func findTotalDays(records *ledger.RecordSet) (days ledger.Filter, found bool) {
	const retention = 30 * 24 * time.Hour
	for r := range records.Requests.All() {
		if r.Labels.Form.IsTotal() && r.Labels.Via != usage.ViaDeclared {
			from := r.Time.Add(-retention)
			days.From = min(cmp.Or(days.From, from), from)
			days.To = max(days.To, r.Time)
			found = true
		}
	}
	return days, found
}

// readAdded returns the usage in added that the base lacks. It also reads the base's
// segments of the same tasks and days, which may have copies of the same requests.
func (r *Reader) readAdded(added ledger.Source) *tasks.Usage {
	segments := r.List(added, ledger.Filter{})
	if len(segments) == 0 {
		return &tasks.Usage{}
	}
	same := ledger.Filter{From: segments[0].Name.Day}
	for _, s := range segments {
		same.Slugs = append(same.Slugs, s.Name.Slug)
		same.From = min(same.From, s.Name.Day)
		same.To = max(same.To, s.Name.Day)
	}
	slices.Sort(same.Slugs)
	merged := slices.DeleteFunc(r.List(r.inputs.Ledger, same), func(s ledger.Segment) bool { return !s.Merged })
	records := r.readRows(r.newMapper(nil), segments, merged)
	u := tasks.NewUsage(records).Unmerged()
	isAdded := ledger.CollectNames(segments)
	u.Corruptions = slices.DeleteFunc(records.Corruptions, func(c *ledger.Corruption) bool { return !isAdded[c.Name] })
	for _, c := range u.Cells {
		for _, other := range records.Requests.ListOtherTasks(c.Request) {
			// A second claim has no cell of its own, so an event marks that task as touched.
			u.Events = append(u.Events, ledger.NewEvent(ledger.KindUsage, other, c.Time))
		}
	}
	return u
}

// readRange reads every task's rows of the days from one timestamp to another. A zero to is unbounded.
func (r *Reader) readRange(from, to usage.Instant) *tasks.Usage {
	return tasks.NewUsage(r.readRows(r.mapNames, r.List(r.inputs.Ledger, ledger.Filter{From: from, To: to})))
}

// readTeams is like readRange, grouped by team. An assigned session belongs to the team of its new task.
func (r *Reader) readTeams(from, to usage.Instant) *tasks.TeamSet {
	set := tasks.NewTeamSet(r.inputs.Policy.Teams)
	set.AddRecords(r.readRows(r.newMapper([]string{}), r.List(r.inputs.Ledger, ledger.Filter{From: from, To: to})))
	return set
}

func (r *Reader) readSessions(from usage.Instant) map[string][]economics.Cell {
	return groupBySession(r.readRange(from, 0).Cells)
}

func groupBySession(cells []economics.Cell) map[string][]economics.Cell {
	sessions := map[string][]economics.Cell{}
	for _, c := range cells {
		sessions[c.Labels.Session] = append(sessions[c.Labels.Session], c)
	}
	return sessions
}

// readActions returns the actions of the named tasks, and those of every task as far
// before timestamps as the rules and the limits of classes look back.
func (r *Reader) readActions(names []string, classes []policy.Class, timestamps []usage.Instant) (approval.Log, []*ledger.Corruption) {
	first := timestamps[0]
	from := first.Add(-r.inputs.Policy.FindMaxCounterWindow())
	for _, class := range classes {
		from = min(from, findEarliestStart(class.Limits, first))
		if class.MaxPending > 0 || class.RequestsPerHour > 0 {
			from = min(from, first.Add(-approval.RequestTTL))
		}
	}
	segments := r.List(r.inputs.Ledger, ledger.NewTaskFilter(names...))
	if from < first {
		recent := ledger.Filter{From: from, To: timestamps[len(timestamps)-1]}
		segments = append(segments, r.List(r.inputs.Ledger, recent)...)
	}
	records := r.readRows(r.mapNames, segments)
	return approval.NewLog(records.Events), records.Corruptions
}
