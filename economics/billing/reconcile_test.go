package billing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics/billing"
	"majordomus/usage/coverage"
)

func TestReconcile_ReportsTotalAndFindings(t *testing.T) {
	const pacific = focusHeader + "5,USD,2027-01-01 00:00-08:00,2027-01-02 00:00-08:00,A\n7,USD,2027-01-02 00:00-08:00,2027-01-03 00:00-08:00,A\n"
	for name, test := range map[string]struct {
		file, requested string
		unpricedCount   int
		total, finding  string
	}{
		"whole":         {buildAnthropicPage(false, 1, 2), "", 0, "4.469-4.8=-0.331", ""},
		"inclusive end": {buildAnthropicPage(false, 1), "2027-01-01/2027-01-01T23:59:59.999Z", 0, "2.2345-2.4=-0.1655", ""},
		"unpriced":      {buildAnthropicPage(false, 1, 2), "", 1, "4.469-4.8=-0.331", "the estimate excludes 2 requests with no price"},
		"next page":     {buildAnthropicPage(true, 1), "", 0, "2.2345-2.4=-0.1655", "the bill has more pages, starting at 2027-01-02T00:00:00Z"},
		"gap":           {buildAnthropicPage(false, 1, 4), "", 0, "4.469-4.8=-0.331", "the bill does not cover 2027-01-02 to 2027-01-03"},
		"extra":         {consoleCSV, "2027-01-01/2027-01-03", 0, "3-4.8=-1.8", "the bill also covers 2027-01-03, which is outside the requested period"},
		"no overlap":    {consoleCSV, "2027-02-01/2027-02-02", 0, "", "the bill does not cover 2027-02-01|the bill also covers 2027-01-01 to 2027-01-03"},
		"shifted":       {consoleCSV, "2027-01-02/2027-01-05", 0, "2.25-4.8=-2.55", "does not cover 2027-01-04|1 day earlier than the requested period|also covers 2027-01-01"},
		"other zone":    {pacific, "2027-01-01/2027-01-03", 0, "5-2.4=2.6", "does not cover|$7 for 2027-01-02T08:00:00Z/|8 hours later|also covers|days are in UTC-08:00"},
		"monthly tax":   {focusHeader + "1,USD,2027-01-01,2027-01-02,A\n9,USD,2027-01-01,2027-02-01,A\n", "", 0, "1-2.4=-1.4", "$9 is billed for the period 2027-01-01 to 2027-01-31"},
	} {
		t.Run(name, func(t *testing.T) {
			bill, err := readBill(billing.Filter{}, test.file)
			var requested coverage.Period
			if err == nil && test.requested != "" {
				requested, err = coverage.Parse(test.requested)
			}
			if err != nil {
				t.Fatal(err)
			}
			result := billing.Reconcile(bill, requested, func(p coverage.Period) billing.Estimate {
				return billing.Estimate{USD: decimal.New(int64(p.Duration().Hours()), -1), RequestCount: 3, UnpricedCount: test.unpricedCount}
			})
			total := ""
			if result.Total != nil {
				total = fmt.Sprint(result.Total.BilledUSD, "-", result.Total.EstimatedUSD, "=", result.Total.DifferenceUSD)
			}
			expectedMessages := strings.FieldsFunc(test.finding, func(r rune) bool { return r == '|' })
			if total != test.total || len(result.Findings) != len(expectedMessages) {
				t.Fatalf("actual %s with %+v; expected %s with %q", total, result.Findings, test.total, expectedMessages)
			}
			for i, expected := range expectedMessages {
				if !strings.Contains(result.Findings[i].Message, expected) {
					t.Errorf("actual %q, expected %q", result.Findings[i].Message, expected)
				}
			}
		})
	}
}
