package billing_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"testing"

	"majordomus/economics/billing"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

func buildAnthropicPage(hasMore bool, days ...int) string {
	var buckets []string
	for _, day := range days {
		buckets = append(buckets, fmt.Sprintf(`{"starting_at":"2027-01-%02dT00:00:00Z","ending_at":"2027-01-%02dT00:00:00Z","results":[
			{"amount":"123.45","currency":"USD","workspace_id":"wrk_%d"},{"amount":"100","currency":"USD","workspace_id":null}]}`, day, day+1, day))
	}
	return fmt.Sprintf(`{"data":[%s],"has_more":%t}`, strings.Join(buckets, ","), hasMore)
}

const (
	openAIBuckets = `[{"start_time":1798761600,"end_time":1798848000,"results":[
		{"amount":{"value":0.1,"currency":"usd"},"project_id":"proj_a"},{"amount":{"value":"0.2","currency":"usd"},"project_id":"proj_b"}]},
		{"start_time":1798848000,"end_time":1798934400,"results":[{"amount":{"value":-5e-1,"currency":"usd"}}]}]`
	openAICSV   = "start_time,end_time,amount_value,amount_currency,project_name\n1798761600,1798848000,0.30,usd,shop\n1798761600,1798848000,0E-6176,usd,lab\n1798848000,1798934400,,,\n"
	consoleCSV  = "usage_date_utc,model,workspace,cost_usd\n2027-01-01,Claude,Shop,1.50\n2027-01-01,Claude,Shop,1.50\n2027-01-03,Claude,Lab,2.25\n"
	focusHeader = "BilledCost,BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ProviderName\n"
)

func readBill(filter billing.Filter, files ...string) (billing.Bill, error) {
	var pages []billing.Bill
	for _, file := range files {
		page, err := billing.ParseBill("bill", parse.NewBytesOpener([]byte(file)), filter)
		if err != nil {
			return page, err
		}
		pages = append(pages, page)
	}
	return billing.MergePages(pages)
}

func formatBill(bill billing.Bill) string {
	text := bill.Provider
	for _, day := range bill.Days {
		text += fmt.Sprintf(" %s+%v=%s", day.Period.From.Time().Format("02T15"), day.Period.Duration().Hours(), day.USD)
	}
	return text
}

func TestRead_ParsesEachFormat(t *testing.T) {
	const twoDays = "anthropic 01T00+24=2.2345 02T00+24=2.2345"
	for name, test := range map[string]struct {
		filter   billing.Filter
		files    []string
		expected string
	}{
		"cents":                {files: []string{"\ufeff" + buildAnthropicPage(false, 1, 2)}, expected: twoDays},
		"padded currency":      {files: []string{strings.ReplaceAll(buildAnthropicPage(false, 1, 2), "USD", " usd ")}, expected: twoDays},
		"pages in any order":   {files: []string{buildAnthropicPage(false, 2), buildAnthropicPage(true, 1), buildAnthropicPage(false, 2), buildAnthropicPage(false)}, expected: twoDays},
		"pages in one file":    {files: []string{buildAnthropicPage(true, 1) + "\n[" + buildAnthropicPage(true, 1) + "," + buildAnthropicPage(false, 2) + "]"}, expected: twoDays},
		"filter on one page":   {billing.Filter{Workspace: "WRK_2"}, []string{buildAnthropicPage(true, 1), buildAnthropicPage(false, 2)}, "anthropic 01T00+24=0 02T00+24=1.2345"},
		"default workspace":    {billing.Filter{Workspace: "default"}, []string{buildAnthropicPage(false, 1)}, "anthropic 01T00+24=1"},
		"dollars and a credit": {files: []string{`{"data":` + openAIBuckets + `}`}, expected: "openai 01T00+24=0.3 02T00+24=-0.5"},
		"buckets alone":        {billing.Filter{Project: "proj_b"}, []string{openAIBuckets}, "openai 01T00+24=0.2 02T00+24=0"},
		"OpenAI table":         {files: []string{openAICSV}, expected: "openai 01T00+24=0.3 02T00+24=0"},
		"equal rows add":       {files: []string{consoleCSV, consoleCSV}, expected: "anthropic 01T00+24=3 02T00+24=0 03T00+24=2.25"},
		"from a spreadsheet": {billing.Filter{Workspace: "shop"}, []string{"Costs\r\nUsage Date (UTC);Workspace;Cost USD\r\n01.01.2027;Shop;1.000,5\r\nTotal;;1.000,5\r\n"},
			"anthropic 01T00+24=1000.5"},
		"hours": {files: []string{focusHeader + "1E-1,USD,2027-01-01T22:00:00Z,2027-01-01T23:00:00Z,AWS\n2,USD,2027-01-01T23:00:00Z,2027-01-02T00:00:00Z,AWS\n-1,USD,2027-01-02T00:00:00Z,2027-01-02T01:00:00Z,AWS\n"},
			expected: "aws 01T22+2=2.1 02T00+1=-1"},
		"inclusive ends":       {files: []string{focusHeader + "1,USD,2027-01-01,2027-01-01 23:59:59,A\n2,USD,2027-01-02,2027-01-02,B\n"}, expected: " 01T00+24=1 02T00+24=2"},
		"by the month":         {files: []string{focusHeader + "9,USD,2027-01-01,2027-02-01,A\n"}, expected: "a 01T00+744=9"},
		"daylight saving time": {files: []string{focusHeader + "1,USD,2027-03-14 00:00-08:00,2027-03-15 00:00-07:00,A\n2,USD,2027-03-15 00:00-07:00,2027-03-16 00:00-07:00,A\n"}, expected: "a 14T08+23=1 15T07+24=2"},
	} {
		if bill, err := readBill(test.filter, test.files...); err != nil || formatBill(bill) != test.expected || len(bill.MissingPageStarts) > 0 {
			t.Errorf("%s: actual %q, %v, %v; expected %q", name, formatBill(bill), bill.MissingPageStarts, err, test.expected)
		}
	}
}

func TestRead_RejectsInvalidBills(t *testing.T) {
	page := buildAnthropicPage(false, 1)
	for _, test := range []struct {
		expected string
		filter   billing.Filter
		files    []string
	}{
		{expected: "unrecognized bill format", files: []string{"a,b\n1,2\n"}},
		{expected: "unrecognized bill format", files: []string{`{"error":{"message":"invalid key"}}`}},
		{expected: "unrecognized bill format", files: []string{`[1]`}},
		{expected: "no daily charges", files: []string{focusHeader}},
		{expected: "bill:2: invalid JSON", files: []string{page[:len(page)-5]}},
		{expected: "bill:1: the header lacks a column: cost_usd", files: []string{"usage_date_utc,usage_output_tokens\n"}},
		{expected: "has no amount", files: []string{strings.ReplaceAll(page, "amount", "output_tokens")}},
		{expected: "invalid amount", files: []string{strings.Replace(page, `"100"`, "null", 1)}},
		{expected: `currency is "EUR"`, files: []string{strings.ReplaceAll(page, "USD", "EUR")}},
		{expected: `currency is "eur"`, files: []string{strings.ReplaceAll(openAIBuckets, "usd", "eur")}},
		{expected: `bill:2: the bill's currency is "EUR"`, files: []string{focusHeader + "1,EUR,2027-01-01,2027-01-02,A\n"}},
		{expected: "bill:2: BilledCost: the cell is empty", files: []string{focusHeader + ",USD,2027-01-01,2027-01-02,A\n"}},
		{expected: "invalid billing period", files: []string{focusHeader + "1,USD,2027-01-02,2027-01-01,A\n"}},
		{expected: "overlap", files: []string{focusHeader + "1,USD,2027-01-01,2027-01-02,A\n1,USD,2027-01-01 08:00,2027-01-02 08:00,A\n"}},
		{expected: "2027-01-01 is billed twice", files: []string{page, strings.Replace(page, "100", "200", 1)}},
		{expected: "the previous file's type", files: []string{page, consoleCSV}},
		{`no workspace "nobody"`, billing.Filter{Workspace: "nobody"}, []string{consoleCSV}},
		{"not grouped by project", billing.Filter{Project: "a"}, []string{page}},
		{"not grouped by workspace", billing.Filter{Workspace: "default"}, []string{strings.Replace(page, `"wrk_1"`, "null", 1)}},
		{"both", billing.Filter{Workspace: "a", Project: "b"}, []string{page}},
	} {
		_, err := readBill(test.filter, test.files...)
		if located, ok := errors.AsType[*finding.Error](err); !ok || !strings.Contains(err.Error(), test.expected) || located.Fix == "" {
			t.Errorf("actual %v, expected %q with a fix", err, test.expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{buildAnthropicPage(true, 1, 2), openAIBuckets, openAICSV, consoleCSV, focusHeader + "1,USD,2027-01-01 03:00,2027-01-01 03:00,A\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		single, err := readBill(billing.Filter{}, file)
		if err != nil {
			return
		}
		if double, err := readBill(billing.Filter{}, file, file); err != nil || formatBill(double) != formatBill(single) {
			t.Errorf("the file given twice yields %q, %v; expected %q", formatBill(double), err, formatBill(single))
		}
	})
}

func TestRead_HandlesGzipBinaryAndOversizedFiles(t *testing.T) {
	var compressed strings.Builder
	compressor := gzip.NewWriter(&compressed)
	if _, err := compressor.Write([]byte(consoleCSV)); err != nil || compressor.Close() != nil {
		t.Fatal(err)
	}
	plain, _ := readBill(billing.Filter{}, consoleCSV)
	if bill, err := readBill(billing.Filter{}, compressed.String()); err != nil || formatBill(bill) != formatBill(plain) {
		t.Error(formatBill(bill), err)
	}
	for _, test := range []struct{ file, expected string }{
		{compressed.String()[:compressed.Len()-4], "corrupt gzip file"},
		{"PK\x03\x04", "spreadsheet"},
		{"PAR1", "Parquet"},
		{strings.Replace(openAICSV, "0.30", "", 1), "bill:2: amount_value: the cell is empty"},
		{`{"data":[` + strings.Repeat("0,", 2_000_000) + "0]}", "2,000,000 values"},
	} {
		if _, err := readBill(billing.Filter{}, test.file); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("actual %v, expected %s", err, test.expected)
		}
	}
}
