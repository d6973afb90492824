// Package summary groups index cells for a report.
//
// A [Summary] keeps one sum for each combination of the dimensions that it was
// created for. It then gives a [Table] by any of them, the bills, and the cost
// of each accepted outcome.
package summary

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/economics/prices"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Query selects the part of a ledger to sum, and the dimensions to keep.
type Query struct {
	// Keys are all the dimensions that tables will be requested by.
	Keys []Key
	// Since is inclusive and Until exclusive. Zero is unbounded.
	Since, Until usage.Instant
	// Zone determines where days begin. nil is UTC.
	Zone *time.Location
	// Task is nil for every task.
	Task *usage.Task
	// Repository is the name of the ledger's repository, and Teams are those of its policy.
	Repository string
	Teams      policy.Teams
}

// IsBounded reports whether the query is limited to a period.
func (q Query) IsBounded() bool { return q.Since != 0 || q.Until != 0 }

func (q Query) containsTime(timestamp usage.Instant) bool {
	return index.Query{Since: q.Since, Until: q.Until}.Contains(timestamp)
}

func (q Query) containsTask(name string) bool { return q.Task == nil || q.Task.Name == name }

// Summary has the sums that a query selected.
type Summary struct {
	Query
	// Tasks has every selected task, with its events and corruptions but no cells.
	Tasks *tasks.Set
	// Events has the selected events other than usage, sorted by time.
	Events []ledger.Event
	// Gaps are the events for logs that still could not be parsed.
	Gaps        []ledger.Event
	Corruptions []*ledger.Corruption

	prices *prices.List
	groups map[groupKey]*group
	values map[dimensionValues]*dimensionValues
	// taskTable memoizes the table by task, which a page needs several times.
	taskTable *Table
	// lastGroup is that of the previous cell, which the next one usually shares.
	lastGroup *group
	// isAmbiguous has the tasks and milestones that several parts of a combined summary have.
	isAmbiguous map[dimensionValue]bool
}

// separator joins the parts of a groupKey's fields. No name contains it.
const separator = "\x00"

// dimensionValues is indexed like dimensions. Equal values share one array, because there are far fewer of them than groups.
type dimensionValues [len(dimensions)]string

// groupKey is what the requests of a group have in common.
type groupKey struct {
	// part is nil unless the summary is combined.
	part *Part
	// tasks has the name of each task that claims them.
	tasks string
	// values has a value for each dimension that the query keeps and that depends on the cell.
	values  *dimensionValues
	billing usage.Billing
	merged  bool
	// isAction marks the group of what actions committed, which has no requests.
	isAction bool
}

type group struct {
	groupKey
	tally     *economics.Tally
	committed usage.Dollars[usage.Committed]
}

// New returns an empty summary.
func New(list *prices.List, query Query) *Summary {
	query.Zone = cmp.Or(query.Zone, time.UTC)
	return &Summary{Query: query, Tasks: tasks.NewSet(), prices: list, groups: map[groupKey]*group{}, values: map[dimensionValues]*dimensionValues{}}
}

// AddCell is an [index.Visitor].
func (s *Summary) AddCell(cell economics.Cell, otherTasks []usage.Task) {
	var names []string
	for _, task := range append([]usage.Task{cell.Labels.Task}, otherTasks...) {
		if s.containsTask(task.Name) {
			names = append(names, task.Name)
			s.Tasks.Add(task)
		}
	}
	if names != nil {
		key := groupKey{tasks: strings.Join(names, separator), billing: cell.Labels.Billing, merged: cell.Labels.Merged && !cell.Labels.Carried}
		s.getGroup(key, item{Cell: cell, otherTasks: otherTasks}).tally.AddCell(cell)
	}
}

func (s *Summary) getGroup(key groupKey, source item) *group {
	source.prices = s.prices
	source.query = &s.Query
	var values dimensionValues
	for i := range dimensions {
		if d := &dimensions[i]; d.getValue != nil && slices.Contains(s.Keys, d.key) {
			values[i] = d.getValue(source)
		}
	}
	if last := s.lastGroup; last != nil && *last.values == values {
		key.values = last.values
		if key == last.groupKey {
			return last
		}
	}
	key.values = s.internValues(values)
	if s.groups[key] == nil {
		// A label would keep its whole day in memory.
		key.tasks = strings.Clone(key.tasks)
		key.billing = usage.Billing(strings.Clone(string(key.billing)))
		s.groups[key] = &group{groupKey: key, tally: economics.NewTally(s.prices)}
	}
	s.lastGroup = s.groups[key]
	return s.lastGroup
}

func (s *Summary) internValues(values dimensionValues) *dimensionValues {
	interned := s.values[values]
	if interned == nil {
		interned = &dimensionValues{}
		for i, value := range values {
			interned[i] = strings.Clone(value)
		}
		s.values[*interned] = interned
	}
	return interned
}

// AddRecords adds the events and corruptions that [index.Fold] returned.
func (s *Summary) AddRecords(records *ledger.RecordSet) {
	commitments := economics.ListCommitments(records.Events)
	isGranted := map[[2]string]bool{}
	for _, c := range commitments {
		if c.Grant && c.Key != "" {
			isGranted[[2]string{c.Task, c.Key}] = true
		}
	}
	for _, c := range commitments {
		// A start is not charged if its task has the grant for it. Commitments count as metered.
		if (c.Grant || !isGranted[[2]string{c.Task, c.Key}]) && s.containsTime(c.Time) && s.containsTask(c.Task) {
			labels := &usage.Labels{Task: usage.Task{Name: c.Task}, Author: c.Author, Billing: usage.Metered}
			cell := economics.Cell{Request: &usage.Request{Time: c.Time, Labels: labels}}
			g := s.getGroup(groupKey{tasks: c.Task, billing: usage.Metered, isAction: true}, item{Cell: cell, isAction: true})
			g.committed = g.committed.Plus(usage.NewDollars[usage.Committed](c.Cost))
		}
	}
	isExcluded := func(e ledger.Event) bool { return !s.containsTime(e.Time) || !s.containsTask(e.Task) }
	s.Gaps = slices.DeleteFunc(ledger.ListOpenGaps(records.Events), isExcluded)
	s.Events = slices.DeleteFunc(records.Events, isExcluded)
	filter := ledger.Filter{From: s.Since, To: max(s.Until-1, 0)}
	if s.Task != nil {
		filter.Slugs = ledger.NewTaskFilter(s.Task.Name).Slugs
	}
	s.Corruptions = slices.DeleteFunc(records.Corruptions, func(c *ledger.Corruption) bool { return !filter.Match(c.Name) })
	s.Tasks.AddRecords(&ledger.RecordSet{Events: s.Events, Corruptions: s.Corruptions})
}

// GetKind returns the kind that a task was recorded with.
func (s *Summary) GetKind(task string) usage.TaskKind { return s.Tasks.GetKind(task) }

// HasUnattributed reports whether some requests have no task.
func (s *Summary) HasUnattributed() bool {
	for key := range s.groups {
		if key.tasks == "" && !key.isAction {
			return true
		}
	}
	return false
}
