package billing_test

import (
	"fmt"
	"testing"

	"majordomus/economics/billing"
	"majordomus/internal/parse"
)

func formatAnalyticsPage(workspace, cents string, hasMore bool) string {
	return fmt.Sprintf(`{"data": [{"starting_at": "2027-01-01T00:00:00Z", "ending_at": "2027-01-02T00:00:00Z",
		"group": {"workspace_id": %s}, "cost": {"amount": %q, "list_amount": "9999", "currency": "USD"}}], "has_more": %t}`, workspace, cents, hasMore)
}

func TestMergePages_SumsAnalyticsRowsAndAIServices(t *testing.T) {
	first := formatAnalyticsPage("null", "1234.5", true)
	last := formatAnalyticsPage(`"wrkspc_1"`, "100", false)
	const period = "2027-01-01T00:00:00Z,2027-01-02T00:00:00Z,USD,"
	focus := "ChargePeriodStart,ChargePeriodEnd,BillingCurrency,BilledCost,ServiceCategory,ServiceName\n" +
		period + "12,AI and Machine Learning,Amazon Bedrock\n" + period + "900,Compute,Amazon EC2\n" +
		period + "5,Other,Claude Sonnet 4.5 (Amazon Bedrock Edition)\n"
	for name, test := range map[string]struct {
		pages               []string
		workspace, expected string
	}{
		"one day on two pages": {pages: []string{first, last, first}, expected: "13.345, 0 missing"},
		"missing last page":    {pages: []string{first}, expected: "12.345, 1 missing"},
		"workspace filter":     {pages: []string{first, last}, workspace: "wrkspc_1", expected: "1, 0 missing"},
		"conflicting amounts":  {pages: []string{first, formatAnalyticsPage("null", "1", false)}, expected: "error"},
		"other cloud services": {pages: []string{focus}, expected: "17, 0 missing"},
	} {
		var pages []billing.Bill
		for _, text := range test.pages {
			page, err := billing.ParseBill("page", parse.NewBytesOpener([]byte(text)), billing.Filter{Workspace: test.workspace})
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			pages = append(pages, page)
		}
		actual := "error"
		if bill, err := billing.MergePages(pages); err == nil {
			actual = fmt.Sprintf("%s, %d missing", bill.Days[0].USD, len(bill.MissingPageStarts))
		}
		if actual != test.expected {
			t.Errorf("%s: actual %s, expected %s", name, actual, test.expected)
		}
	}
}
