package summary

import (
	"cmp"
	"slices"

	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// Bill is what one account was charged. It has no task, and two accounts may be
// imports of the same charges, so it is never added to another value.
type Bill struct {
	Account string `json:"account"`
	Charge
	// Days are the bill's own periods, which need not be days of the report's zone.
	Days []Charge `json:"days"`
}

// Charge is what was billed for a period.
type Charge struct {
	coverage.Period
	USD usage.Dollars[usage.Billed] `json:"billed_usd" jsonschema:"type=string"`
}

// ListBills returns what was billed for periods that are entirely in the summary's, by
// account. Of two imports that overlap, the later applies.
func (s *Summary) ListBills() []Bill {
	events := slices.DeleteFunc(slices.Clone(s.Events), func(e ledger.Event) bool { return e.Kind != ledger.KindBill })
	slices.SortStableFunc(events, func(a, b ledger.Event) int {
		return cmp.Or(cmp.Compare(a.Bill.Account, b.Bill.Account), cmp.Compare(b.Bill.Recorded, a.Bill.Recorded), cmp.Compare(a.Bill.Until, b.Bill.Until))
	})
	bills := []Bill{}
	for _, e := range events {
		charge := Charge{coverage.Period{From: e.Time, To: e.Bill.Until}, usage.NewDollars[usage.Billed](e.Bill.USD)}
		if !s.containsTime(charge.To - 1) {
			continue
		}
		if len(bills) == 0 || bills[len(bills)-1].Account != e.Bill.Account {
			bills = append(bills, Bill{Account: e.Bill.Account, Period: charge.Period})
		}
		bill := &bills[len(bills)-1]
		if !slices.ContainsFunc(bill.Days, func(day Charge) bool { return !day.Intersect(charge.Period).IsEmpty() }) {
			bill.Days = append(bill.Days, charge)
			bill.USD = bill.USD.Plus(charge.USD)
			bill.From = min(bill.From, charge.From)
			bill.To = max(bill.To, charge.To)
		}
	}
	for _, bill := range bills {
		slices.SortFunc(bill.Days, func(a, b Charge) int { return cmp.Compare(a.From, b.From) })
	}
	return bills
}

// SumPeriod returns what was billed for a day or a month. It is absent if one of the
// bill's periods crosses either end.
func (b Bill) SumPeriod(period coverage.Period) (sum usage.Dollars[usage.Billed]) {
	for _, day := range b.Days {
		if period.Contains(day.Period) {
			sum = sum.Plus(day.USD)
		} else if !period.Intersect(day.Period).IsEmpty() {
			return usage.Dollars[usage.Billed]{}
		}
	}
	return sum
}
