package usage_test

import (
	"math"
	"testing"

	"majordomus/usage"
)

func TestTokens_SumsSaturate(t *testing.T) {
	tokens := usage.Tokens{Input: 1, CacheRead: 2, CacheWrite: 4, CacheWrite1h: 8, Output: 16}
	if actual := [...]int64{tokens.Total(), tokens.Prompt(), tokens.Fresh(), tokens.Plus(tokens).Total()}; actual != [...]int64{31, 15, 29, 62} {
		t.Errorf("actual %v", actual)
	}
	huge := usage.Tokens{Input: math.MaxInt64, Output: 1}
	if huge.IsValid() || huge.Total() != math.MaxInt64 || huge.Plus(huge).Input != math.MaxInt64 {
		t.Error("a sum overflowed")
	}
}

func TestTokens_SubtractsCacheWritesAsSum(t *testing.T) {
	total, parts := usage.Tokens{Input: 1, CacheWrite: 12, Output: 9}, usage.Tokens{Input: 5, CacheWrite: 4, CacheWrite1h: 6, Output: 2}
	if actual := total.Minus(parts); actual != (usage.Tokens{CacheWrite: 2, Output: 7}) {
		t.Errorf("actual %+v", actual)
	}
}
