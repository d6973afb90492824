package policy_test

import (
	"testing"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/policy"
)

// checkProperty runs check on a deterministic set of generated cases.
func checkProperty(t *testing.T, check func(*rapid.T)) {
	t.Helper()
	cases := rapid.Custom(func(t *rapid.T) bool { check(t); return true })
	for seed := range 300 {
		cases.Example(seed)
	}
}

func TestMeasure_FormatsForDisplay(t *testing.T) {
	for _, test := range []struct {
		measure          policy.Measure
		amount, expected string
	}{
		{policy.Tokens, "190790", "190,790"},
		{policy.Tokens, "-90790", "-90,790"},
		{policy.Dollars, "0.234", "$0.23"},
		{policy.Dollars, "-1200", "-$1,200.00"},
		{policy.Dollars, "0.000001", "$0.000001"},
		{policy.Dollars, "0", "$0.00"},
		{policy.Duration, "5400", "1h30m"},
		{policy.Duration, "86401.5", "1d1.5s"},
		{policy.Duration, "0", "0s"},
	} {
		expect(t, test.amount, test.measure.Format(decimal.RequireFromString(test.amount)), test.expected)
	}
}

func TestMeasure_ExactFormatRoundTrips(t *testing.T) {
	exponents := map[policy.Measure]int32{policy.Tokens: 0, policy.Dollars: -6, policy.Duration: -3}
	checkProperty(t, func(r *rapid.T) {
		for _, measure := range []policy.Measure{policy.Tokens, policy.Dollars, policy.Duration} {
			amount := decimal.New(rapid.Int64Range(0, 1e12).Draw(r, "amount"), exponents[measure])
			if decoded, err := measure.Parse(measure.FormatExact(amount)); err != nil || !decoded.Equal(amount) {
				t.Fatalf("%s %s was parsed as %s, %v", amount, measure, decoded, err)
			}
		}
	})
}

func TestLimitName_DeterminesMeasure(t *testing.T) {
	for name, expected := range map[string]policy.Measure{
		"max_fresh_tokens": policy.FreshTokens, "change.max_cost_usd": policy.Dollars, "session.max_duration": policy.Duration,
		"api.weekly_tokens": policy.Tokens, "daily_actions": policy.Actions, "per_action_usd": policy.Dollars, "ratio.v1.2": policy.Dollars,
		"team.payments.calendar_month_usd": policy.Dollars, "team.daily_tokens": policy.Tokens, "milestone.max_cost_usd": policy.Dollars,
		"milestone.daily_usd": policy.Dollars, "team.payments.max_cost_usd": "", "team..daily_usd": "", "api.payments.daily_usd": "",
		"global.max_tokens": "", "change.daily_usd": "", "max_token": "", "ratio.": "", ".daily_usd": "",
	} {
		actual, isKnown := policy.FindMeasure(name)
		expect(t, name, actual, expected)
		expect(t, name+" known", isKnown, expected != "")
	}
}

func TestTaskLimits_ParsesIssueBudget(t *testing.T) {
	limits, err := policy.ParseTaskLimits(map[string]string{"max_cost_usd": "$0.10", "max_tokens": "2M"}, policy.Refuse)
	expect(t, "error", err, nil)
	expect(t, "limits", formatLimits(limits), "max_tokens=2000000/refuse max_cost_usd=0.1/refuse")
	_, err = policy.ParseTaskLimits(map[string]string{"max_cost": "1"}, policy.Warn)
	expectError(t, "max_cost", err, 0, "max_cost_usd")
	_, err = policy.ParseTaskLimits(map[string]string{"max_tokens": ""}, policy.Warn)
	expectError(t, "empty", err, 0, "max_tokens")
}
