package billing

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/usage/coverage"
)

// Codes of reconciliation findings.
const (
	CodeMissingPeriod  finding.Code = "bill_missing"
	CodeExtraPeriod    finding.Code = "bill_extra"
	CodeShiftedPeriod  finding.Code = "bill_shifted"
	CodeOtherZone      finding.Code = "bill_other_zone"
	CodePartialDay     finding.Code = "bill_part_day"
	CodeMissingPage    finding.Code = "bill_unfinished"
	CodeMultiDayCharge finding.Code = "bill_spanning"
	CodeOtherServices  finding.Code = "bill_other_services"
	CodeUnpriced       finding.Code = "bill_unpriced"
	CodeUnrecorded     finding.Code = "bill_unrecorded" // a billed day has no usage in the ledger
	CodeExcluded       finding.Code = "bill_left_out"   // usage that cannot be on the bill is excluded from the estimates
)

// Estimate summarizes the ledger's usage in a period.
type Estimate struct {
	USD           decimal.Decimal // excludes unpriced requests
	RequestCount  int             // includes unpriced requests
	UnpricedCount int
	ExcludedCount int // requests that cannot be on the bill; excluded from the other fields
}

// Comparison contains the billed and the estimated cost of one period.
type Comparison struct {
	Period                      coverage.Period
	BilledUSD, EstimatedUSD     decimal.Decimal
	DifferenceUSD               decimal.Decimal // Billed - Estimated
	RequestCount, UnpricedCount int
}

// MarshalJSON rounds dollars to six decimal places. The estimate and the difference are null if all requests are unpriced.
func (c Comparison) MarshalJSON() ([]byte, error) {
	const places = 6
	isPriced := c.RequestCount == 0 || c.UnpricedCount < c.RequestCount
	return json.Marshal(struct {
		Period     coverage.Period     `json:"period"`
		Billed     decimal.Decimal     `json:"billed_usd"`
		Estimated  decimal.NullDecimal `json:"estimated_usd"`
		Difference decimal.NullDecimal `json:"difference_usd"`
		Requests   int                 `json:"requests"`
		Unpriced   int                 `json:"unpriced_requests"`
	}{
		c.Period, c.BilledUSD.Round(places), decimal.NullDecimal{Decimal: c.EstimatedUSD.Round(places), Valid: isPriced},
		decimal.NullDecimal{Decimal: c.DifferenceUSD.Round(places), Valid: isPriced}, c.RequestCount, c.UnpricedCount,
	})
}

// Reconciliation is the result of comparing a bill with the estimates. Amounts are not rounded.
type Reconciliation struct {
	Source   Source `json:"source"`
	Provider string `json:"provider,omitempty"`
	Filter   Filter `json:"filter"`
	// Zone is the time zone of the bill's days, such as UTC or UTC-08:00.
	Zone            string          `json:"zone"`
	RequestedPeriod coverage.Period `json:"asked"`
	// Days contains the bill's days that are entirely within Asked.
	Days []Comparison `json:"days"`
	// Total is the sum of Days, or nil if Days is empty.
	Total          *Comparison       `json:"total,omitempty"`
	MissingPeriods []coverage.Period `json:"missing"`
	ExtraPeriods   []coverage.Period `json:"extra"`
	Findings       []finding.Finding `json:"findings"`
}

// Reconcile compares each day of bill within requested to the estimate for exactly the
// same period. If requested is zero, it compares the whole bill.
func Reconcile(bill Bill, requested coverage.Period, estimateCost func(coverage.Period) Estimate) Reconciliation {
	requested = cmp.Or(requested, bill.Period)
	missing, extra := coverage.Compare(requested, bill.listDayPeriods())
	r := Reconciliation{
		Source: bill.Source, Provider: bill.Provider, Filter: bill.Filter, Zone: formatZone(bill.findUTCOffset()), RequestedPeriod: requested,
		MissingPeriods: append([]coverage.Period{}, missing...), ExtraPeriods: append([]coverage.Period{}, extra...),
		Days: []Comparison{}, Findings: []finding.Finding{},
	}
	withTolerance := coverage.Period{From: requested.From - 1, To: requested.To + 1} // accepts an inclusive end
	excludedCount := 0
	for _, day := range bill.Days {
		switch {
		case withTolerance.Contains(day.Period):
			estimate := estimateCost(day.Period)
			r.addDay(day, estimate)
			excludedCount += estimate.ExcludedCount
		case requested.Intersect(day.Period).Duration() > time.Millisecond:
			r.addFinding(finding.Warn, CodePartialDay, "extend the requested period to include all of it",
				"$%s for %s is not compared, because the requested period includes only part of it", day.USD, FormatPeriod(day.Period))
		}
	}
	r.reportCoverage(bill)
	r.reportBillProperties(bill)
	r.reportUnrecordedDays()
	if excludedCount > 0 {
		r.addFinding(finding.Info, CodeExcluded, "", "the estimates exclude %s for another provider, a subscription or a local model",
			finding.FormatCount(excludedCount, "request"))
	}
	if bill.otherServiceCount > 0 {
		r.addFinding(finding.Info, CodeOtherServices, "", "the billed amounts exclude %s outside the service category AI and Machine Learning",
			finding.FormatCount(bill.otherServiceCount, "row"))
	}
	if r.Total != nil && r.Total.UnpricedCount > 0 {
		r.addFinding(finding.Warn, CodeUnpriced, "add the models to prices in the policy",
			"the estimate excludes %s with no price", finding.FormatCount(r.Total.UnpricedCount, "request"))
	}
	r.Findings = finding.Sort(r.Findings)
	return r
}

func (r *Reconciliation) addDay(day Charge, estimate Estimate) {
	c := Comparison{day.Period, day.USD, estimate.USD, day.USD.Sub(estimate.USD), estimate.RequestCount, estimate.UnpricedCount}
	r.Days = append(r.Days, c)
	if t := r.Total; t != nil {
		c = Comparison{
			coverage.Period{From: t.Period.From, To: c.Period.To}, t.BilledUSD.Add(c.BilledUSD), t.EstimatedUSD.Add(c.EstimatedUSD),
			t.DifferenceUSD.Add(c.DifferenceUSD), t.RequestCount + c.RequestCount, t.UnpricedCount + c.UnpricedCount,
		}
	}
	r.Total = &c
}

func (r *Reconciliation) reportCoverage(bill Bill) {
	shift := bill.Period.From.Time().Sub(r.RequestedPeriod.From.Time())
	if len(r.MissingPeriods) == 1 && len(r.ExtraPeriods) == 1 && bill.Period.Duration() == r.RequestedPeriod.Duration() && shift.Abs() < r.RequestedPeriod.Duration() {
		direction := "later"
		if shift < 0 {
			direction = "earlier"
		}
		r.addFinding(finding.Warn, CodeShiftedPeriod, "request the bill's own period, or export the bill again",
			"the bill covers %s, which is %s %s than the requested period", FormatPeriod(bill.Period), formatDuration(shift.Abs()), direction)
	}
	for _, period := range r.MissingPeriods {
		r.addFinding(finding.Warn, CodeMissingPeriod, "also pass the bill for that period", "the bill does not cover %s", FormatPeriod(period))
	}
	for _, period := range r.ExtraPeriods {
		r.addFinding(finding.Info, CodeExtraPeriod, "", "the bill also covers %s, which is outside the requested period", FormatPeriod(period))
	}
}

func (r *Reconciliation) reportUnrecordedDays() {
	var days []Comparison
	var usd decimal.Decimal
	for _, day := range r.Days {
		if day.RequestCount == 0 && day.BilledUSD.IsPositive() {
			days = append(days, day)
			usd = usd.Add(day.BilledUSD)
		}
	}
	if len(days) > 0 {
		r.addFinding(finding.Warn, CodeUnrecorded,
			"import the usage where the agents ran; if the bill includes other work, pass --workspace or --project",
			"$%s was billed on %s with no usage recorded, starting with %s",
			usd.StringFixed(2), finding.FormatCount(len(days), "day"), FormatPeriod(days[0].Period))
	}
}

func (r *Reconciliation) reportBillProperties(bill Bill) {
	if bill.findUTCOffset() != 0 {
		r.addFinding(finding.Info, CodeOtherZone, "",
			"the bill's days are in %s and the ledger's in UTC; each estimate uses the bill's day boundaries", r.Zone)
	}
	for _, start := range bill.MissingPageStarts {
		if start < r.RequestedPeriod.To || r.RequestedPeriod == bill.Period {
			r.addFinding(finding.Warn, CodeMissingPage, "download the next page and pass all the pages together",
				"the bill has more pages, starting at %s", start)
		}
	}
	for _, charge := range bill.MultiDayCharges {
		if !charge.USD.IsZero() && !r.RequestedPeriod.Intersect(charge.Period).IsEmpty() {
			r.addFinding(finding.Info, CodeMultiDayCharge, "", "$%s is billed for the period %s, and is not included in any daily total",
				charge.USD, FormatPeriod(charge.Period))
		}
	}
}

func (r *Reconciliation) addFinding(level finding.Level, code finding.Code, fix, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	r.Findings = append(r.Findings, finding.Finding{Level: level, Code: code, Subject: string(r.Source), Message: message, Fix: fix})
}

func formatZone(offset time.Duration) string {
	if offset == 0 {
		return "UTC"
	}
	return time.Time{}.In(time.FixedZone("", int(offset.Seconds()))).Format("UTC-07:00")
}

func formatDuration(d time.Duration) string {
	switch {
	case d%(24*time.Hour) == 0:
		return finding.FormatCount(int(d.Hours())/24, "day")
	case d%time.Hour == 0:
		return finding.FormatCount(int(d.Hours()), "hour")
	}
	return d.String()
}
