package summary

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// Table is usage grouped by some keys.
type Table struct {
	By   []Key `json:"by"`
	Rows []Row `json:"rows"`
	// Total counts each request once, even if it is in two rows.
	Total Row `json:"total"`
}

// Row is the sum of one group.
type Row struct {
	// Key is the values of Keys, with " / " between them.
	Key string `json:"key"`
	// Keys has a value for each of the table's keys. The total has none.
	Keys []string `json:"keys,omitempty"`
	economics.Totals
	// ByBilling splits the estimate by the name of the billing mode.
	ByBilling       map[string]usage.Dollars[usage.Estimated] `json:"estimated_usd_by_billing"`
	CommittedUSD    usage.Dollars[usage.Committed]            `json:"committed_usd" jsonschema:"oneof_type=string;null"`
	LowerBoundCount int                                       `json:"lower_bound_requests"`
	UncountedCount  int                                       `json:"uncounted_requests"`
	// ContestedCount requests are claimed by more than one task.
	ContestedCount int `json:"contested_requests"`
	// CacheShare is the fraction of the reported tokens that was read from a cache.
	CacheShare *decimal.Decimal `json:"cache_read_share" jsonschema:"oneof_type=string;null"`

	Spend economics.Spend `json:"-"`
	// MergedCount counts the requests that the base has.
	MergedCount int `json:"-"`

	groups []*group
	// approximateUSD is the nearest float to GetRankingUSD. It decides most comparisons without decimal arithmetic.
	approximateUSD float64
	// spendByMode is nil unless the requests have several billing modes.
	spendByMode map[usage.Billing]economics.Spend
}

// BuildTable groups by some of the summary's keys. A request that two tasks claim is in
// the rows of both. infos supplies milestones and profiles, and may be nil for other keys.
func (s *Summary) BuildTable(infos map[string]tasks.Info, by ...Key) Table {
	selectAll := func(names []string) []string { return names }
	if !slices.Equal(by, []Key{ByTask}) {
		return s.buildTable(infos, by, selectAll)
	}
	if s.taskTable == nil {
		s.taskTable = new(s.buildTable(nil, by, selectAll))
	}
	return *s.taskTable
}

// BuildPartition is like [Summary.BuildTable], but puts a request that two tasks claim under the
// first by name only, so that the rows add up to the total.
func (s *Summary) BuildPartition(infos map[string]tasks.Info, by ...Key) Table {
	return s.buildTable(infos, by, func(names []string) []string { return []string{slices.Min(names)} })
}

func (s *Summary) buildTable(infos map[string]tasks.Info, by []Key, selectTasks func([]string) []string) Table {
	t := Table{By: by, Total: Row{Key: "total"}}
	draftsByID := map[string]*rowDraft{}
	for _, g := range s.groups {
		t.Total.groups = append(t.Total.groups, g)
		for _, task := range selectTasks(strings.Split(g.tasks, separator)) {
			values := make([]string, len(by))
			for i, key := range by {
				values[i] = key.getValue(g, task, infos)
				if g.part != nil && !slices.Contains(by, ByRepository) {
					values[i] = s.Qualify(g.part.Summary.Repository, key, values[i])
				}
			}
			id := strings.Join(values, separator)
			row := draftsByID[id]
			if row == nil {
				row = &rowDraft{keys: values}
				draftsByID[id] = row
			}
			if len(row.groups) == 0 || row.groups[len(row.groups)-1] != g {
				row.groups = append(row.groups, g)
			}
		}
	}
	drafts := slices.Collect(maps.Values(draftsByID))
	t.Rows = make([]Row, len(drafts))
	for i, row := range drafts {
		t.Rows[i] = Row{Key: strings.Join(row.keys, " / "), Keys: row.keys, groups: row.groups}
		s.sumRow(&t.Rows[i])
		t.Rows[i].approximateUSD = t.Rows[i].GetRankingUSD().InexactFloat64()
	}
	s.sumRow(&t.Total)
	isChronological := len(by) > 0 && by[0].IsChronological()
	slices.SortFunc(t.Rows, func(a, b Row) int {
		if isChronological && a.Keys[0] != b.Keys[0] {
			return cmp.Compare(a.Keys[0], b.Keys[0])
		}
		if order := cmp.Compare(b.approximateUSD, a.approximateUSD); order != 0 {
			return order
		}
		return cmp.Or(compareByCost(a, b), slices.Compare(a.Keys, b.Keys))
	})
	return t
}

// rowDraft is what a row is summed from. It is much smaller than a Row.
type rowDraft struct {
	keys   []string
	groups []*group
}

// compareByCost orders the more expensive row first.
func compareByCost(a, b Row) int {
	return cmp.Or(
		b.GetRankingUSD().Cmp(a.GetRankingUSD()),
		getAmount(b.BilledUSD).Cmp(getAmount(a.BilledUSD)),
		cmp.Compare(b.Spend.Reported.Tokens.Total(), a.Spend.Reported.Tokens.Total()), getAmount(b.CommittedUSD).Cmp(getAmount(a.CommittedUSD)),
	)
}

// GetRankingUSD returns the amount by which rows are sorted and their bars drawn: the estimated and assumed
// dollars, or the billed ones if they are higher. It is never displayed.
func (r Row) GetRankingUSD() decimal.Decimal {
	return decimal.Max(getAmount(r.EstimatedUSD).Add(getAmount(r.AssumedUSD)), getAmount(r.BilledUSD))
}

func getAmount[C usage.Class](d usage.Dollars[C]) decimal.Decimal {
	if amount, known := d.Amount(); known {
		return amount
	}
	return decimal.Zero
}

// JoinRows returns the sum of some rows, with each request counted once.
func (s *Summary) JoinRows(key string, rows []Row) Row {
	joined := Row{Key: key}
	seen := map[*group]bool{}
	for _, row := range rows {
		for _, g := range row.groups {
			if !seen[g] {
				seen[g] = true
				joined.groups = append(joined.groups, g)
			}
		}
	}
	s.sumRow(&joined)
	return joined
}

// sumRow computes the values of row from its groups.
func (s *Summary) sumRow(row *Row) {
	all := economics.NewTally(s.prices)
	modes := map[usage.Billing]*economics.Tally{}
	for _, g := range row.groups {
		if g.isAction {
			row.CommittedUSD = row.CommittedUSD.Plus(g.committed)
			continue
		}
		if modes[g.billing] == nil {
			modes[g.billing] = economics.NewTally(s.prices)
		}
		modes[g.billing].Merge(g.tally)
		all.Merge(g.tally)
		if g.merged {
			row.MergedCount += g.tally.RequestCount()
		}
		if strings.Contains(g.tasks, separator) {
			row.ContestedCount += g.tally.RequestCount()
		}
	}
	row.Spend = all.Spend()
	row.Totals = row.Spend.ToTotals()
	row.LowerBoundCount = row.Spend.LowerBoundCount
	row.UncountedCount = row.Spend.UncountedCount
	if len(modes) > 1 {
		row.spendByMode = map[usage.Billing]economics.Spend{}
	}
	row.ByBilling = map[string]usage.Dollars[usage.Estimated]{}
	for mode, tally := range modes {
		spend := row.Spend
		if len(modes) > 1 {
			spend = tally.Spend()
			row.spendByMode[mode] = spend
		}
		row.ByBilling[mode.String()] = spend.Estimated
	}
	if tokens := row.Spend.Reported.Tokens; tokens.Total() > 0 {
		row.CacheShare = new(decimal.NewFromInt(tokens.CacheRead).DivRound(decimal.NewFromInt(tokens.Total()), 4))
	}
}

// GetModeSpend returns the spend of the row's requests that have mode.
func (r Row) GetModeSpend(mode usage.Billing) economics.Spend {
	if _, hasMode := r.ByBilling[mode.String()]; hasMode && r.spendByMode == nil {
		return r.Spend
	}
	return r.spendByMode[mode]
}

// ListBillingModes returns the modes that the row's requests have, metered first.
func (r Row) ListBillingModes() []usage.Billing {
	return slices.DeleteFunc(slices.Clone(usage.BillingModes), func(mode usage.Billing) bool { return r.GetModeSpend(mode).RequestCount == 0 })
}
