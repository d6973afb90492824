// Package index is the read model behind every aggregate of the ledger.
//
// Each day's requests are summed into cells, one for each combination of labels,
// quarter of an hour and rate, and the day is cached under its segments' names
// and the price list. Task mappings can change later, so [Fold] applies them at
// query time. Requests that cannot be summed until they are compared with others
// (duplicate keys, and sessions with echo or total rows) stay as rows.
package index

import (
	"slices"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/parallel"
	"majordomus/ledger"
	"majordomus/usage"
)

// Cache stores one value in each slot, under a key that identifies its inputs.
type Cache interface {
	Get(slot, key string) ([]byte, bool)
	Put(slot, key string, data []byte)
}

// Query configures a [Fold].
type Query struct {
	Prices *prices.List
	// Cache must be nil unless the source is a whole ledger.
	Cache   Cache
	MapTask ledger.TaskMapper
	// Since is inclusive and Until exclusive. Zero is unbounded.
	Since, Until usage.Instant
	// OmitsObservations drops the observed events, which are most of a ledger's events.
	OmitsObservations bool
}

// Contains reports whether timestamp is in the query's period.
func (q Query) Contains(timestamp usage.Instant) bool {
	return timestamp >= q.Since && (q.Until == 0 || timestamp < q.Until)
}

// Visitor receives a cell, and the tasks that claim it besides cell.Labels.Task.
type Visitor func(cell economics.Cell, otherTasks []usage.Task)

// Fold calls visit for each cell in the query's period, so that every request is
// counted exactly once. Only a few days are in memory at a time.
//
// The returned set has no requests. It has the period's events and corruptions,
// and at least the other days' actions and gaps, which events of the period refer to.
func Fold(source ledger.Source, query Query, visit Visitor) (*ledger.RecordSet, error) {
	folded, err := FoldAll([]Ledger{{source, query, visit}})
	if err != nil {
		return nil, err
	}
	return &folded[0].Records, nil
}

// FoldAll is [Fold] for one or more ledgers, and returns a result for each. A request
// or an action that several of them have is counted in one, at that ledger's prices.
func FoldAll(ledgers []Ledger) (folded []*Folded, err error) {
	folds := make([]*ledgerFold, len(ledgers))
	for i, l := range ledgers {
		folds[i], err = newLedgerFold(l)
		if err != nil {
			return nil, err
		}
		folded = append(folded, &folds[i].Folded)
	}
	days, err := resolveDays(folds)
	if err != nil {
		return nil, err
	}
	days = slices.DeleteFunc(days, func(d *day) bool { return !d.IsLinked && !d.HasReferences && !d.overlapsPeriod(d.fold.query) })

	var linkedRows rowSet
	if len(folds) > 1 {
		linkedRows.owners = map[usage.Key]*ledgerFold{}
	}
	const readAhead = 2
	err = parallel.Stream(len(days), readAhead, func(i int) (*content, error) { return days[i].fold.takeContent(days[i]) }, func(i int, content *content) error {
		days[i].fold.visitDay(days[i], content, &linkedRows)
		return nil
	})
	linkedRows.visitRows(folds[0])
	if len(folds) > 1 {
		dropCopiedActions(folds)
	}
	for _, fold := range folds {
		fold.dropRepeatedPacks()
	}
	return folded, err
}

// visitDay visits the cells of d, and adds its rows to linkedRows if they must be resolved with another day's.
func (f *ledgerFold) visitDay(d *day, content *content, linkedRows *rowSet) {
	// A moved request also has a row under its new task, so it is never in a cell.
	moves := make([]ledger.PartialMoves, len(content.Labels))
	for i, labels := range content.Labels {
		content.Labels[i].Task, moves[i] = f.query.MapTask(labels.Task, labels.Session, labels.Merged)
	}
	if f.query.OmitsObservations {
		content.Events = slices.DeleteFunc(content.Events, func(e ledger.Event) bool { return e.Kind == ledger.KindObserved })
	}
	for i := range content.Events {
		content.Events[i].MapTask(f.query.MapTask)
	}
	f.Records.Events = append(f.Records.Events, ledger.DeduplicateEvents(content.Events)...)
	if d.overlapsPeriod(f.query) {
		f.Records.Corruptions = append(f.Records.Corruptions, content.Corruptions...)
	}
	content.visitCells(f.query, f.visit)
	var localRows rowSet
	rows := &localRows
	if d.IsLinked {
		rows = linkedRows
	}
	for _, row := range content.Rows {
		request := content.buildRequest(row)
		moves[row.LabelsIndex].Apply(request)
		rows.addRow(*request, f)
	}
	localRows.visitRows(f)
}

// dropRepeatedPacks keeps one corruption for an unreadable pack, which is listed on each day of its month.
func (f *ledgerFold) dropRepeatedPacks() {
	isListed := map[string]bool{}
	f.Records.Corruptions = slices.DeleteFunc(f.Records.Corruptions, func(c *ledger.Corruption) bool {
		isRepeated := c.Name.Slug == "" && isListed[c.Pack]
		isListed[c.Pack] = isListed[c.Pack] || c.Name.Slug == ""
		return isRepeated
	})
}
