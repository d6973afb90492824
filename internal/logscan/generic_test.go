package logscan_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/agents/generic"
)

const (
	genericTable = "time,model,task,input,output\n2027-01-02T10:00:00Z,m,I1,1200,5\n"
	genericLine  = `{"time":"2027-01-02T10:00:00Z","model":"m","task":"I1","input":1200,"output":5}` + "\n"
)

func TestGeneric_RoundTrip(t *testing.T) {
	dollars := func(text string) decimal.NullDecimal { return decimal.NewNullDecimal(decimal.RequireFromString(text)) }
	requests := []usage.Request{{
		Key: usage.NewKey("a"), Time: opencodeEpoch + 123, WebSearches: 2,
		Tokens: usage.Tokens{Input: 1, CacheRead: 2, CacheWrite: 3, CacheWrite1h: 4, Output: usage.MaxTokenCount},
		Cost:   &usage.SourceCost{AgentEstimate: dollars("0.000000123"), Billed: dollars("1.234")},
		Labels: &usage.Labels{
			Task: usage.Task{Name: `=příliš, "x"`, Kind: usage.BranchTask}, Via: usage.ViaReflog, Agent: "codex", Session: "s", Thread: "t", Model: "m",
			Tier: "priority", Speed: "fast", Region: "us", Billing: usage.Metered, Form: usage.FormEcho, Estimated: true, LowerBound: true,
		},
	}, {
		// This key is written with a leading dash, as a formula is.
		Key: usage.Key{0xf8}, Time: opencodeEpoch, Labels: &usage.Labels{Agent: "codex", Uncounted: true},
	}}
	describe := func(r usage.Request) string {
		return fmt.Sprint(r.Key, r.Time, r.WebSearches, r.Tokens, *r.Labels, r.Cost)
	}
	for _, format := range []generic.Format{generic.JSONLines, generic.CSV} {
		var text strings.Builder
		requireNoError(t, generic.Write(&text, format, slices.Values(requests)))
		records := requireRecords(t, scanText(t, text.String()))
		if !slices.EqualFunc(records, requests, func(actual usage.Record, expected usage.Request) bool {
			return describe(actual.Request) == describe(expected)
		}) {
			t.Errorf("%s read back as %+v", &text, records)
		}
	}
}

func TestGeneric_AcceptsFormatVariants(t *testing.T) {
	var records []usage.Record
	for _, text := range []string{
		genericTable, genericLine, "\ufeff" + replaceText(genericLine, "\n", "\r\n\r\n"), strings.TrimSpace(genericLine),
		"[\n" + genericLine + "]", replaceText(genericLine, ",", ",\n", "{", "{\n"), replaceText(genericLine, "1200", `"1200"`, `"model"`, `"Model"`),
		"\ufeffUsage in January\r\n\r\nTime;Model;Task;Input Tokens;Output\r\n2027-01-02 10:00:00;m;I1;1200;5\r\n;;;;\r\n",
	} {
		found := requireRecords(t, scanText(t, text))
		expectUsage(t, found, 1, usage.Tokens{Input: 1200, Output: 5})
		records = append(records, found...)
	}
	expectUsage(t, records, 1, usage.Tokens{Input: 1200, Output: 5})
}

func TestGeneric_NormalizesUnicode(t *testing.T) {
	records := slices.Concat(requireRecords(t, scanText(t, replaceText(genericLine, "I1", "caf\u00e9"))), requireRecords(t, scanText(t, replaceText(genericLine, "I1", "cafe\u0301"))))
	expectUsage(t, records, 1, usage.Tokens{Input: 1200, Output: 5})
}

func TestGeneric_CountsIdenticalRecordsWithoutID(t *testing.T) {
	r1 := replaceText(genericLine, "{", `{"id":"r1",`)
	expectUsage(t, requireRecords(t, scanText(t, genericLine+genericLine+r1+r1+replaceText(r1, "10:00", "11:00"))), 4, usage.Tokens{Input: 4800, Output: 20})
}

func TestGeneric_ErrorsHaveLineNumber(t *testing.T) {
	texts := []string{
		genericLine + replaceText(genericLine, `"input"`, `"inptu"`), genericLine + replaceText(genericLine, `"model":"m",`, ""),
		genericLine + replaceText(genericLine, `"m"`, `"\u001b[2J"`), genericLine + genericLine[:40],
		"\n# exported\n" + genericLine,
	}
	for _, count := range invalidCounts[:len(invalidCounts)-1] { // null is a count that was not reported
		texts = append(texts, genericLine+replaceText(genericLine, "1200", count), replaceText(genericTable, "1200", count))
	}
	for _, text := range texts {
		path := writeFile(t, filepath.Join(t.TempDir(), "usage.jsonl"), text)
		if _, err := logscan.ScanPaths([]string{path}, nil, nil); err == nil || !strings.Contains(err.Error(), path+":2") {
			t.Errorf("%s: actual %v", text, err)
		}
	}
}
