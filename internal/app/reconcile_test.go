package app

import (
	"slices"
	"testing"

	"majordomus/economics/billing"
	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/attribution"
	"majordomus/usage/coverage"
)

func TestEstimateBillPeriods_SplitsCellsAtUnalignedBoundaries(t *testing.T) {
	const start, minute = 1_798_848_000_000, 60 * 1000
	var requests []*usage.Request
	for offset := range usage.Instant(90) {
		at := start + offset*minute
		requests = append(requests, &usage.Request{Key: usage.NewKey("test", at.String()), Time: at, Tokens: usage.Tokens{Input: 10}, Labels: &usage.Labels{Session: "s"}})
	}
	files, err := ledger.Encode(slices.Values(requests), nil)
	if err != nil {
		t.Fatal(err)
	}
	list, err := prices.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	var bill billing.Bill
	for _, minutes := range [][2]usage.Instant{{2, 7}, {7, 15}, {15, 30}, {45, 62}, {64, 80}} {
		bill.Days = append(bill.Days, billing.Charge{Period: coverage.Period{From: start + minutes[0]*minute, To: start + minutes[1]*minute}})
	}
	inputs := evaluate.Inputs{Ledger: ledger.NewSegments(files), Prices: list, Namer: &attribution.TaskResolver{}, Policy: policy.Default()}
	estimateCost, _, err := estimateBillPeriods(inputs, bill)
	if err != nil {
		t.Fatal(err)
	}
	for _, day := range bill.Days {
		estimate := estimateCost(day.Period)
		expected := int((day.Period.To - day.Period.From) / minute)
		if actual := estimate.RequestCount + estimate.ExcludedCount; actual != expected {
			t.Errorf("%v: request count = %d, expected %d", day.Period, actual, expected)
		}
	}
}
