package index_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/economics/prices"
	"majordomus/ledger"
	"majordomus/usage"
)

// Half of the requests are near midnight, so that a gateway row and its request are often on different days.
func TestFold_ResolvesGatewayRowsLikeRead(t *testing.T) {
	list := must(prices.New(nil))
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 2))
		var requests, rows []*usage.Request
		var expectedOutput int64
		for i := range 30 {
			id := fmt.Sprint("id", i)
			request := buildRequest(id, 1+r.IntN(20), int64(1000+i))
			request.Time += pickOne(r, -1000, usage.DayLength/2)
			request.Labels.Agent = "codex"
			request.Labels.Session = id
			request.Key = pickOne(r, request.Key, usage.NewKey("codex", id))
			row := buildRequest("gateway"+id, 0, request.Tokens.Output)
			row.Time = request.Time + pickOne[usage.Instant](r, -5000, 5000)
			row.Labels.Agent = "litellm"
			row.Cost = &usage.SourceCost{Billed: decimal.NewNullDecimal(decimal.New(1, 0)), ResponseID: id}
			expectedOutput += request.Tokens.Output
			sources := r.IntN(3)
			if sources != 0 {
				requests = append(requests, request)
			}
			if sources != 1 {
				rows = append(rows, row)
			}
		}
		segments := encodeImports(rows, requests)
		expected := totals{list, map[string]*economics.Tally{}}
		for request := range must(ledger.Read(segments, nil)).Requests.All() {
			expected.add(economics.Cell{Request: request}, nil)
		}
		spend := expected.tallies["*"].Spend()
		if billed, _ := spend.Billed.Amount(); spend.Reported.Tokens.Output != expectedOutput || billed.IntPart() != int64(len(rows)) {
			t.Fatalf("seed %d: actual %s, expected %d output tokens and $%d", seed, expected, expectedOutput, len(rows))
		}
		cache := &memoryCache{}
		for range 2 {
			if actual, _ := foldTotals(segments, index.Query{Prices: list, Cache: cache}); actual.String() != expected.String() {
				t.Fatalf("seed %d:\n  actual %s\nexpected %s", seed, actual, expected)
			}
		}
	}
}
