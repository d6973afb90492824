package billing

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// A day has 23 to 25 hours, because of daylight saving time.
const (
	minDayLength = 23 * time.Hour
	maxDayLength = 25 * time.Hour
)

// Charge is the amount billed for a period. It is negative for a credit.
type Charge struct {
	Period coverage.Period `json:"period"`
	USD    decimal.Decimal `json:"billed_usd"`
}

// newChargePeriod returns the half-open period from start to end. An end that is
// evidently inclusive, such as 23:59:59 or the same date as start, is rounded up.
func newChargePeriod(start, end time.Time) (coverage.Period, error) {
	switch {
	case end.Equal(start) && start.Equal(start.Truncate(24*time.Hour)):
		end = end.Add(24 * time.Hour)
	case end.Equal(start):
		end = end.Add(time.Millisecond)
	case end.After(start) && end.Minute()%15 == 14 && (end.Second() == 59 || end.Second() == 0):
		end = end.Truncate(time.Minute).Add(time.Minute)
	}
	period := coverage.Period{From: usage.NewInstant(start), To: usage.NewInstant(end)}
	if period.IsEmpty() || !period.From.IsPlausible() || !period.To.IsPlausible() {
		return period, finding.Errorf("invalid billing period %s", period).WithFix("check the start and the end of the charge")
	}
	return period, nil
}

func comparePeriods(a, b Charge) int {
	return cmp.Or(cmp.Compare(a.Period.From, b.Period.From), cmp.Compare(a.Period.To, b.Period.To))
}

// deduplicateCharges sorts charges and removes duplicates. Different amounts for one period are an error.
func deduplicateCharges(charges []Charge) ([]Charge, error) {
	slices.SortStableFunc(charges, comparePeriods)
	charges = slices.CompactFunc(charges, func(a, b Charge) bool { return a.Period == b.Period && a.USD.Equal(b.USD) })
	for i := 1; i < len(charges); i++ {
		if previous, current := charges[i-1], charges[i]; previous.Period == current.Period {
			return nil, finding.Errorf("%s is billed twice, as $%s and as $%s", FormatPeriod(current.Period), previous.USD, current.USD).
				WithFix("omit the older export; if these are parts of one CSV export, combine them in one file")
		}
	}
	return charges, nil
}

// normalize sorts and deduplicates the lists of b, and sets b.Period.
// It rejects overlapping days, whose usage would be compared twice.
func (b *Bill) normalize() (err error) {
	if b.Days, err = deduplicateCharges(b.Days); err != nil {
		return err
	}
	if b.MultiDayCharges, err = deduplicateCharges(b.MultiDayCharges); err != nil {
		return err
	}
	b.MissingPageStarts = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(b.MissingPageStarts))), func(start usage.Instant) bool {
		return slices.ContainsFunc(b.Days, func(day Charge) bool { return day.Period.From <= start && start < day.Period.To })
	})
	for i, day := range b.Days {
		if i > 0 && day.Period.From < b.Days[i-1].Period.To {
			return finding.Errorf("the days %s and %s overlap", b.Days[i-1].Period, day.Period).WithFix("export full days, all in one time zone")
		}
		b.Period = coverage.Period{From: b.Days[0].Period.From, To: day.Period.To}
	}
	return nil
}

// buildDays sets b.Days from the totals of a CSV file. A CSV file has no rows
// for a day without charges, so gaps between days are filled with zero charges.
func (b *Bill) buildDays(totals map[coverage.Period]decimal.Decimal) error {
	var subDayCharges []Charge
	for period, usd := range totals {
		switch length := period.Duration(); {
		case length > maxDayLength:
			b.MultiDayCharges = append(b.MultiDayCharges, Charge{period, usd})
		case length >= minDayLength:
			b.Days = append(b.Days, Charge{period, usd})
		default:
			subDayCharges = append(subDayCharges, Charge{period, usd})
		}
	}
	if len(b.Days)+len(subDayCharges) == 0 { // a monthly bill is compared by month
		b.Days = b.MultiDayCharges
		b.MultiDayCharges = nil
		return b.normalize()
	}
	if err := b.normalize(); err != nil {
		return err
	}

	// Hourly charges at either end of the bill produce partial days.
	for _, charge := range subDayCharges {
		b.Period = cmp.Or(b.Period, charge.Period)
		b.Period = coverage.Period{From: min(b.Period.From, charge.Period.From), To: max(b.Period.To, charge.Period.To)}
	}
	offset := b.findUTCOffset()
	gaps, _ := coverage.Compare(b.Period, b.listDayPeriods())
	for _, gap := range gaps {
		for from := gap.From; from < gap.To; {
			to := min(from.Add(offset).StartOfDay().Add(24*time.Hour-offset), gap.To)
			b.Days = append(b.Days, Charge{Period: coverage.Period{From: from, To: to}})
			from = to
		}
	}
	slices.SortFunc(b.Days, comparePeriods)
	if len(b.Days) == 0 {
		b.Days = []Charge{{Period: b.Period}}
	}
	for _, charge := range subDayCharges {
		nextIndex := sort.Search(len(b.Days), func(i int) bool { return b.Days[i].Period.From > charge.Period.From })
		day := &b.Days[max(nextIndex-1, 0)]
		day.USD = day.USD.Add(charge.USD)
	}
	return b.normalize()
}

// findUTCOffset returns the offset of the time zone in which the first full day of b starts at midnight.
func (b *Bill) findUTCOffset() time.Duration {
	for _, day := range b.Days {
		if day.Period.Duration() >= minDayLength {
			sinceUTCMidnight := time.Duration(day.Period.From-day.Period.From.StartOfDay()) * time.Millisecond
			if sinceUTCMidnight <= 10*time.Hour {
				return -sinceUTCMidnight
			}
			return 24*time.Hour - sinceUTCMidnight
		}
	}
	return 0
}

func (b *Bill) listDayPeriods() (periods []coverage.Period) {
	for _, day := range b.Days {
		periods = append(periods, day.Period)
	}
	return periods
}

// FormatPeriod formats period as dates if it consists of whole UTC days, and as timestamps otherwise.
func FormatPeriod(period coverage.Period) string {
	first, last := period.From.Time().Format(time.DateOnly), (period.To - 1).Time().Format(time.DateOnly)
	switch {
	case period.From != period.From.StartOfDay() || period.To != period.To.StartOfDay():
		return period.String()
	case first == last:
		return first
	}
	return first + " to " + last
}
