package monitor

import (
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
)

func TestEvaluationCache_ExpiresAtNextThreshold(t *testing.T) {
	newSharedState := func(tokenCount int64, epoch string) *sharedState {
		return &sharedState{Counters: map[policy.Measure]decimal.Decimal{policy.Tokens: decimal.NewFromInt(tokenCount)}, Epoch: epoch}
	}
	var verdict economics.Verdict
	verdict.Limit.Measure = policy.Tokens
	verdict.Max = decimal.NewFromInt(100)
	const now usage.Instant = 1_798_848_000_000
	for name, test := range map[string]struct {
		consumed int64
		shared   *sharedState
		key      string
		at       usage.Instant
		expected bool
	}{
		"below 80%":          {50, newSharedState(1029, "epoch"), "key", now, true},
		"at 80%":             {50, newSharedState(1030, "epoch"), "key", now, false},
		"evaluated at 80%":   {80, newSharedState(1019, "epoch"), "key", now, true},
		"at 100%":            {80, newSharedState(1020, "epoch"), "key", now, false},
		"store was written":  {50, newSharedState(1000, "other"), "key", now, false},
		"other key":          {50, newSharedState(1000, "epoch"), "other", now, false},
		"expired":            {50, newSharedState(1000, "epoch"), "key", now.Add(cacheTTL), false},
		"clock was set back": {50, newSharedState(1000, "epoch"), "key", now - 1, false},
	} {
		verdict.Consumed = decimal.NewFromInt(test.consumed)
		evaluation := result.NewEvaluation(nil)
		evaluation.Verdicts = []economics.Verdict{verdict}
		cache := newEvaluationCache(evaluation, newSharedState(1000, "epoch"), "key", now)
		if actual := cache.isValid(test.shared, test.key, test.at, 0); actual != test.expected {
			t.Errorf("%s: isValid = %v, expected %v", name, actual, test.expected)
		}
	}
}
