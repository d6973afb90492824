package index_test

import (
	"math/rand/v2"
	"testing"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/economics/prices"
	"majordomus/ledger"
	"majordomus/usage"
)

func TestFoldAll_OverlappingLedgersAddUpToTheirUnion(t *testing.T) {
	list := must(prices.New(nil))
	for seed := range uint64(15) {
		r := rand.New(rand.NewPCG(seed, 2))
		segments := generateLedger(r)
		// Each segment is in one, two or all three of the ledgers.
		sources := make([]ledger.Segments, 3)
		for _, segment := range segments {
			mask := 1 + r.IntN(7)
			for i := range sources {
				if mask&(1<<i) != 0 {
					sources[i] = append(sources[i], segment)
				}
			}
		}
		caches := []*memoryCache{{}, {}, {}}
		for _, since := range []usage.Instant{0, 0, firstDay + 4*usage.DayLength + 1} {
			expected := totals{list, map[string]*economics.Tally{}}
			actual := totals{list, map[string]*economics.Tally{}}
			addTo := func(sums totals) index.Visitor {
				return func(cell economics.Cell, _ []usage.Task) {
					cell.Request = new(*cell.Request)
					cell.Labels = new(*cell.Labels)
					cell.Labels.Task = usage.Task{}
					sums.add(cell, nil)
				}
			}
			query := index.Query{Prices: list, MapTask: keepTask, Since: since}
			must(index.Fold(ledger.Segments(segments), query, addTo(expected)))
			var ledgers []index.Ledger
			for i, source := range sources {
				query.Cache = caches[i]
				ledgers = append(ledgers, index.Ledger{Source: source, Query: query, Visit: addTo(actual)})
			}
			folded := must(index.FoldAll(ledgers))
			if actual.String() != expected.String() || !folded[2].HasSharedUsage {
				t.Fatalf("seed %d since %s, shared %v:\n  actual %s\nexpected %s", seed, since, folded[2].HasSharedUsage, actual, expected)
			}
		}
	}
}
