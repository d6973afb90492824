package economics_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/economics"
	"majordomus/policy"
	"majordomus/usage"
)

// parseLimit reads one limit of a task or of the team.
func parseLimit(t *testing.T, text string) policy.Limit {
	t.Helper()
	if strings.HasPrefix(text, "max_") {
		return parsePolicy(t, "budgets: {change: {"+text+"}}").ChangeLimits[0]
	}
	return parsePolicy(t, "budgets: {global: {"+text+"}}").GlobalLimits[0]
}

func formatVerdicts(verdicts []economics.Verdict) string {
	var words []string
	for _, v := range verdicts {
		words = append(words, fmt.Sprint(v.Class, " ", v.Needed(), " ", v.State))
	}
	return strings.Join(words, ", ")
}

func TestEvaluate_ExactLimitIsWithin(t *testing.T) {
	r := buildPricedRequest(90*time.Minute, 0)
	r.Tokens = usage.Tokens{Input: 1, CacheRead: 20, CacheWrite: 300, CacheWrite1h: 4000, Output: 50_000}
	h := buildHistory(t, buildPricedRequest(0, 0), r)
	for _, c := range []struct{ name, at, below, used string }{
		{"max_tokens", "54321", "54320", "reported 54321"},
		{"max_fresh_tokens", "54301", "54300", "reported 54301"},
		{"max_output_tokens", "50k", "49999", "reported 50000"},
		{"max_cost_usd", "258.303", "258.302999", "estimated 258.303"},
		{"max_duration", "90m", "5399s", "reported 5400"},
		{"daily_usd", "258.303", "258.302999", "estimated 258.303"},
		{"weekly_tokens", "54321", "54320", "reported 54321"},
	} {
		assertEqual(t, c.name, formatVerdicts(h.Evaluate(parseLimit(t, c.name+": "+c.at), h.ListTimestamps(), economics.Increment{})), c.used+" within")
		assertEqual(t, c.name, formatVerdicts(h.Evaluate(parseLimit(t, c.name+": "+c.below), h.ListTimestamps(), economics.Increment{})), c.used+" over")
	}
}

func TestEvaluate_ClassesAreSeparate(t *testing.T) {
	h := buildHistory(t, buildQuotedRequest("m", "", "2"), buildRequest(0, 900, usage.Labels{Model: "m", Estimated: true}))
	h.Commitments = []economics.Commitment{{Time: noon, Cost: decimal.NewFromInt(2)}}
	assertEqual(t, "dollars", formatVerdicts(h.Evaluate(parseLimit(t, "max_cost_usd: 2"), nil, economics.Increment{})), "estimated 1.9 within, billed 2 within, committed 2 within")
	assertEqual(t, "one class", formatVerdicts(h.Evaluate(parseLimit(t, "max_cost_usd: 1.9"), nil, economics.Increment{})), "estimated 1.9 within, billed 2 over, committed 2 over")
	assertEqual(t, "tokens", formatVerdicts(h.Evaluate(parseLimit(t, "max_tokens: 1000"), nil, economics.Increment{})), "reported 1000 within, estimated 900 within")
	assertEqual(t, "asked", formatVerdicts(h.Evaluate(parseLimit(t, "max_tokens: 1000"), nil, economics.Increment{Tokens: 1})), "reported 1001 over, estimated 901 within")
}

func TestEvaluate_WindowIncludesEndAndExcludesStart(t *testing.T) {
	h, daily := buildHistory(t, buildPricedRequest(0, 1), buildPricedRequest(24*time.Hour, 10), buildPricedRequest(24*time.Hour+time.Millisecond, 100)), parseLimit(t, "daily_tokens: 10")
	for after, expected := range map[time.Duration]string{
		-time.Millisecond:               "reported 0 within",
		24*time.Hour - time.Millisecond: "reported 1 within",
		24 * time.Hour:                  "reported 10 within",
		48 * time.Hour:                  "reported 100 over",
	} {
		assertEqual(t, after.String(), formatVerdicts(h.Evaluate(daily, []usage.Instant{noon.Add(after)}, economics.Increment{})), expected)
	}
}

func TestEvaluate_ReturnsWorstWindow(t *testing.T) {
	h := buildHistory(t, buildRequest(-48*time.Hour, 1, usage.Labels{Model: "new"}), buildPricedRequest(0, 6000), buildPricedRequest(time.Hour, 6000), buildPricedRequest(72*time.Hour, 1))
	verdicts := h.Evaluate(parseLimit(t, "daily_usd: 10"), h.ListTimestamps(), economics.Increment{})
	assertEqual(t, "worst", formatVerdicts(verdicts), "estimated 12 over")
	assertEqual(t, "when", verdicts[0].At, noon.Add(time.Hour))
	assertEqual(t, "unpriced model of another window", fmt.Sprint(verdicts[0].UnpricedModels), "[new]")
}

func TestEvaluate_FiltersByBillingMode(t *testing.T) {
	h := buildHistory(t, buildPricedRequest(0, 1000), buildRequest(0, 2000, usage.Labels{Model: "m", Billing: usage.Metered}),
		buildRequest(0, 4000, usage.Labels{Model: "m", Billing: usage.Subscription}))
	verdicts := h.Evaluate(parseLimit(t, "daily_usd: 2, billing: metered"), h.ListTimestamps(), economics.Increment{})
	assertEqual(t, "metered", formatVerdicts(verdicts), "estimated 2 within")
	assertEqual(t, "note", verdicts[0].Note, "1 request with no declared billing mode excluded")
}

func TestCommitments_StartAfterGrantIsNotCharged(t *testing.T) {
	h, cost := buildHistory(t), decimal.NewFromInt(3)
	h.Commitments = []economics.Commitment{{Time: noon, Key: "k", Cost: cost, Grant: true}}
	for key, expected := range map[string]string{"k": "committed 3 within", "other": "committed 6 over", "": "committed 6 over"} {
		assertEqual(t, key, formatVerdicts(h.Evaluate(parseLimit(t, "daily_usd: 3"), h.ListTimestamps(), economics.Increment{Action: true, Key: key, Cost: cost})), expected)
	}
}

func TestFilterByClass_SumsMatchingClasses(t *testing.T) {
	h, one := buildHistory(t), decimal.NewFromInt(1)
	h.Commitments = economics.FilterByClass([]economics.Commitment{
		{Time: noon, Class: "llm.a", Cost: one}, {Time: noon, Class: "llm.b.c", Cost: one}, {Time: noon, Class: "llm", Cost: one},
		{Time: noon, Class: "vcs.push", Key: "k", Cost: one, Grant: true}, {Time: noon, Class: "llm.a", Key: "k", Cost: one},
	}, "llm.*")
	assertEqual(t, "bucket", formatVerdicts(h.Evaluate(parseLimit(t, "daily_usd: 2"), h.ListTimestamps(), economics.Increment{})), "committed 2 within")
}

func TestVerdict_RoundingKeepsOverrunVisible(t *testing.T) {
	verdict := buildHistory(t, buildQuotedRequest("new", "1.0000001", "")).Evaluate(parseLimit(t, "max_cost_usd: 1"), nil, economics.Increment{})[0]
	text, err := verdict.MarshalJSON()
	if err != nil || !strings.Contains(string(text), `"state":"over","ceiling":"1","consumed":"1.000001","requested":"0","remaining":"-0.000001"`) {
		t.Error(string(text), err)
	}
}

// checkRandomHistories checks a property of every kind of limit on seeded histories.
func checkRandomHistories(t *testing.T, check func(limit policy.Limit, before, after economics.History)) {
	var limits []policy.Limit
	for _, text := range []string{
		"max_tokens: 30k", "max_fresh_tokens: 30k", "max_output_tokens: 9k", "max_cost_usd: 60", "max_duration: 2d",
		"daily_usd: 40", "daily_tokens: 20k", "daily_usd: 20, billing: metered", "daily_actions: 1", "weekly_usd: 60",
	} {
		limits = append(limits, parseLimit(t, text))
	}
	hours, count, dollars := rapid.Int64Range(0, 100), rapid.Int64Range(0, 6000), rapid.SampledFrom([]string{"", "", "0.5", "30"})
	requests := rapid.Custom(func(r *rapid.T) *usage.Request {
		request := buildQuotedRequest(rapid.SampledFrom([]string{"m", "m", "new"}).Draw(r, "model"), dollars.Draw(r, "agent"), dollars.Draw(r, "billed"))
		request.Time = noon.Add(time.Duration(hours.Draw(r, "hour")) * time.Hour)
		request.Tokens = usage.Tokens{Input: count.Draw(r, "in"), CacheRead: count.Draw(r, "read"), CacheWrite: count.Draw(r, "5m"), CacheWrite1h: count.Draw(r, "1h"), Output: count.Draw(r, "out")}
		request.Labels.Estimated = rapid.Bool().Draw(r, "guessed")
		request.Labels.Billing = rapid.SampledFrom([]usage.Billing{usage.Metered, usage.Subscription}).Draw(r, "billing")
		return request
	})
	commitments := rapid.Custom(func(r *rapid.T) economics.Commitment {
		key := rapid.IntRange(0, 4).Draw(r, "key")
		return economics.Commitment{
			Time: noon.Add(time.Duration(hours.Draw(r, "hour")) * time.Hour), Key: fmt.Sprint(key, "/", hours.Draw(r, "sequence")),
			Cost: decimal.NewFromInt(int64(10 * key)), Grant: rapid.Bool().Draw(r, "grant"),
		}
	})
	empty := buildHistory(t)
	cases := rapid.Custom(func(r *rapid.T) bool {
		before := empty
		after := empty
		before.Cells = economics.NewCells(rapid.SliceOfN(requests, 0, 12).Draw(r, "requests"))
		before.Commitments = rapid.SliceOfN(commitments, 0, 3).Draw(r, "actions")
		after.Cells = slices.Concat(before.Cells, economics.NewCells(rapid.SliceOfN(requests, 1, 3).Draw(r, "more")))
		after.Commitments = slices.Concat(before.Commitments, rapid.SliceOfN(commitments, 0, 1).Draw(r, "more actions"))
		for _, limit := range limits {
			check(limit, before, after)
		}
		return true
	})
	for seed := range 200 {
		cases.Example(seed)
	}
}

func TestEvaluate_IsMonotonicInSpend(t *testing.T) {
	over := func(limit policy.Limit, h economics.History) bool {
		return slices.ContainsFunc(h.Evaluate(limit, h.ListTimestamps(), economics.Increment{}), func(v economics.Verdict) bool { return v.State == economics.Over })
	}
	seen := map[bool]int{}
	checkRandomHistories(t, func(limit policy.Limit, before, after economics.History) {
		was := over(limit, before)
		seen[was]++
		if was && !over(limit, after) {
			t.Fatalf("%s was over, and is not with more spend", limit.Name)
		}
	})
	assertEqual(t, "both outcomes are tried", min(seen[true], seen[false]) > 200, true)
}

func TestEvaluate_SlidingWindowMatchesSeparateWindows(t *testing.T) {
	checkRandomHistories(t, func(limit policy.Limit, _, h economics.History) {
		if limit.Window == 0 {
			return
		}
		unwindowed, highest := limit, map[usage.ClassName]decimal.Decimal{}
		unwindowed.Window = 0
		for _, timestamp := range h.ListTimestamps() {
			outside := func(at usage.Instant) bool { return at > timestamp || at <= timestamp.Add(-limit.Window) }
			window := h
			window.Cells = slices.DeleteFunc(slices.Clone(h.Cells), func(r economics.Cell) bool { return outside(r.Time) })
			window.Commitments = slices.DeleteFunc(slices.Clone(h.Commitments), func(c economics.Commitment) bool { return outside(c.Time) })
			for _, v := range window.Evaluate(unwindowed, nil, economics.Increment{}) {
				highest[v.Class] = decimal.Max(highest[v.Class], v.Consumed)
			}
		}
		verdicts := h.Evaluate(limit, h.ListTimestamps(), economics.Increment{})
		assertEqual(t, "classes", len(verdicts), len(highest))
		for _, v := range verdicts {
			assertEqual(t, limit.Name, v.Consumed.String(), highest[v.Class].String())
		}
	})
}
