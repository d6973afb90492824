package economics_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/policy"
	"majordomus/usage"
)

const noon usage.Instant = 1_798_891_200_000 // 2027-01-02T12:00:00Z

func assertEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s:\n actual %v\nexpected %v", description, actual, expected)
	}
}

func parsePolicy(t *testing.T, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// buildHistory prices the model "m" at a dollar for each thousand input tokens, and
// at two in a prompt of more than 10,000.
func buildHistory(t *testing.T, requests ...*usage.Request) economics.History {
	t.Helper()
	list, err := prices.New(parsePolicy(t, `prices: {m: [
  {input: 1000, cache_read: 100, cache_write: 1000, cache_write_1h: 2000, output: 5000},
  {input: 2000, cache_read: 200, cache_write: 2000, cache_write_1h: 4000, output: 5000, above: 10000}]}`).Prices)
	if err != nil {
		t.Fatal(err)
	}
	return economics.History{Prices: list, Cells: economics.NewCells(requests)}
}

func buildRequest(after time.Duration, input int64, labels usage.Labels) *usage.Request {
	return &usage.Request{Time: noon.Add(after), Tokens: usage.Tokens{Input: input}, Labels: &labels}
}

func buildPricedRequest(after time.Duration, input int64) *usage.Request {
	return buildRequest(after, input, usage.Labels{Model: "m"})
}

func buildQuotedRequest(model, agent, billed string) *usage.Request {
	r := buildRequest(0, 1000, usage.Labels{Model: model})
	r.Cost = &usage.SourceCost{}
	if agent != "" {
		r.Cost.AgentEstimate = decimal.NewNullDecimal(decimal.RequireFromString(agent))
	}
	if billed != "" {
		r.Cost.Billed = decimal.NewNullDecimal(decimal.RequireFromString(billed))
	}
	return r
}

func TestTally_SeparatesClasses(t *testing.T) {
	spend := buildHistory(t,
		buildPricedRequest(time.Hour, 1000),
		buildRequest(-time.Hour, 500, usage.Labels{Model: "m", Estimated: true, LowerBound: true, Billing: usage.Subscription}),
		buildQuotedRequest("m", "99", "7"), // the list comes before the agent's estimate
		buildQuotedRequest("new", "0.25", ""),
		buildQuotedRequest("gateway", "", "3"),
		buildQuotedRequest("", "", ""),
		buildRequest(0, 0, usage.Labels{Model: "m", Uncounted: true}),
	).SumSpend()
	assertEqual(t, "estimated", fmt.Sprint(spend.Estimated.Amount()), "2.75 true")
	assertEqual(t, "billed", fmt.Sprint(spend.Billed.Amount()), "10 true")
	assertEqual(t, "tokens", [2]int64{spend.Reported.Tokens.Total(), spend.Guessed.Tokens.Total()}, [2]int64{5000, 500})
	assertEqual(t, "unknown cost", fmt.Sprint(spend.UnpricedModels), "[m unknown]")
	assertEqual(t, "counts", [6]int{spend.RequestCount, spend.UnpricedCount, spend.AgentPricedCount, spend.LowerBoundCount, spend.UncountedCount, spend.SubscriptionCount}, [6]int{7, 3, 1, 1, 1, 1})
	assertEqual(t, "span", spend.Last.Time().Sub(spend.First.Time()), 2*time.Hour)
}

func TestTally_UnpricedIsNotZero(t *testing.T) {
	for _, h := range []economics.History{buildHistory(t), buildHistory(t, buildQuotedRequest("new", "", ""))} {
		_, estimated := h.SumSpend().Estimated.Amount()
		_, billed := h.SumSpend().Billed.Amount()
		assertEqual(t, "has a value", estimated || billed, false)
	}
}

func TestTally_ChoosesTierPerRequest(t *testing.T) {
	spend := buildHistory(t, buildPricedRequest(0, 6000), buildPricedRequest(0, 6000), buildPricedRequest(0, 10_000), buildPricedRequest(0, 10_001)).SumSpend()
	assertEqual(t, "estimated", fmt.Sprint(spend.Estimated.Amount()), "42.002 true")
}

func TestTally_KeepsAssumedDollarsApart(t *testing.T) {
	history := buildHistory(t,
		buildQuotedRequest("claude-opus-5-6", "", ""),
		buildQuotedRequest("claude-opus-9", "", ""), // the same rates as the listed model
		buildQuotedRequest("claude-opus-9", "0.25", ""),
		buildQuotedRequest("claude-opus-9", "", "3"),
		buildRequest(0, 1000, usage.Labels{Model: "claude-opus-8", Billing: usage.Local}),
	)
	spend := history.SumSpend()
	assertEqual(t, "estimated", fmt.Sprint(spend.Estimated.Amount()), "0.254 true")
	assertEqual(t, "assumed", fmt.Sprint(spend.Assumed.Amount()), "0.004 true")
	assertEqual(t, "models", fmt.Sprint(spend.AssumedModels, spend.UnknownRateModels), "[claude-opus-9] [claude-opus-8]")
	for maximum, expected := range map[string]string{"0.258": "within false", "0.254": "within true", "0.253": "over false"} {
		limit := policy.Limit{Measure: policy.Dollars, Max: decimal.RequireFromString(maximum)}
		verdict := history.Evaluate(limit, nil, economics.Increment{})[0]
		assertEqual(t, "state and IsAssumedOver at "+maximum, fmt.Sprint(verdict.State, " ", verdict.IsAssumedOver()), expected)
	}
}
