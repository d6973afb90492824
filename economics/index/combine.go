package index

import (
	"cmp"
	"slices"

	"majordomus/economics"
	"majordomus/ledger"
	"majordomus/usage"
)

// Ledger is one repository's input to [FoldAll].
type Ledger struct {
	Source ledger.Source
	Query  Query
	Visit  Visitor
}

// Folded is the result of [FoldAll] for one ledger.
type Folded struct {
	// Records is as in [Fold].
	Records ledger.RecordSet
	// HasSharedUsage is true if some of the ledger's usage in the period is counted in another.
	HasSharedUsage bool
}

// ledgerFold is the state of one ledger in [FoldAll].
type ledgerFold struct {
	*loader
	Folded
	visit Visitor
	// ownDays are the ledger's days in order, without those that an earlier ledger has too.
	ownDays []*day
}

func newLedgerFold(l Ledger) (*ledgerFold, error) {
	opened, err := ledger.OpenDays(l.Source)
	if err != nil {
		return nil, err
	}
	fold := &ledgerFold{loader: newLoader(opened, l.Query), visit: l.Visit}
	fold.ownDays = fold.listDays()
	for _, d := range fold.ownDays {
		d.fold = fold
	}
	return fold, nil
}

// dropCopiedDays omits each day whose segments are those of an earlier ledger's day, as in a
// fork. That is much cheaper than finding the same copies by their keys. The days must have their content IDs.
func dropCopiedDays(folds []*ledgerFold) {
	isEarlier := map[hash]bool{}
	for _, fold := range folds {
		fold.ownDays = slices.DeleteFunc(fold.ownDays, func(d *day) bool {
			isCopy := isEarlier[d.contentID]
			isEarlier[d.contentID] = true
			fold.HasSharedUsage = fold.HasSharedUsage || isCopy && d.overlapsPeriod(fold.query)
			return isCopy
		})
	}
}

// dropCopiedActions omits each event of an action that an earlier ledger has.
func dropCopiedActions(folds []*ledgerFold) {
	type actionID struct {
		kind    ledger.Kind
		time    usage.Instant
		request string
	}
	owners := map[actionID]*ledgerFold{}
	for _, fold := range folds {
		fold.Records.Events = slices.DeleteFunc(fold.Records.Events, func(e ledger.Event) bool {
			if e.Action == nil {
				return false
			}
			id := actionID{e.Kind, e.Time, e.Action.Request}
			owners[id] = cmp.Or(owners[id], fold)
			return owners[id] != fold
		})
	}
}

// rowSet resolves the rows of one or more ledgers against each other.
type rowSet struct {
	rows usage.Set
	// owners has the ledger in which each request is counted. It is nil if there is only one.
	owners map[usage.Key]*ledgerFold
}

// addRow adds a row of fold. A request belongs to the first ledger that gives it a task, or else to the first that has it.
func (s *rowSet) addRow(request usage.Request, fold *ledgerFold) {
	switch owner := s.owners[request.Key]; {
	case s.owners == nil || owner == fold:
	case owner == nil:
		s.owners[request.Key] = fold
	case request.Labels.Task.Name != "" && s.rows.Find(request.Key).Labels.Task.Name == "":
		owner.HasSharedUsage = owner.HasSharedUsage || owner.query.Contains(request.Time)
		s.owners[request.Key] = fold
	default:
		// The task of this copy has no meaning in the owner's repository.
		request.Labels = new(*request.Labels)
		request.Labels.Task = usage.Task{}
		fold.HasSharedUsage = fold.HasSharedUsage || fold.query.Contains(request.Time)
	}
	s.rows.Add(request)
}

// visitRows gives each request to its owner, which is defaultOwner if the set has none.
func (s *rowSet) visitRows(defaultOwner *ledgerFold) {
	s.rows.Deduplicate()
	for r := range s.rows.All() {
		owner := defaultOwner
		if s.owners != nil {
			owner = s.owners[r.Key]
		}
		if owner.query.Contains(r.Time) {
			owner.visit(economics.Cell{Request: r}, s.rows.ListOtherTasks(r))
		}
	}
}
