package monitor

import (
	"fmt"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
)

// cacheTTL bounds how long a change that the cache key does not cover goes undetected.
const cacheTTL = 10 * time.Minute

// evaluationCache stores the counter thresholds below which the last evaluation is still valid. The zero value is invalid.
// The usage of all sessions counts against every threshold, so the cache may expire early but never late.
type evaluationCache struct {
	// Thresholds contains, for each measure, the counter value at which the next limit threshold may be reached.
	Thresholds map[policy.Measure]decimal.Decimal `json:"marks"`
	ValidFrom  usage.Instant                      `json:"from,omitzero"`
	ValidUntil usage.Instant                      `json:"until,omitzero"`
	// Deadline is the request time at which a duration limit reaches its next threshold.
	Deadline *usage.Instant `json:"deadline,omitempty"`
	// Key and Epoch identify all other inputs of the evaluation.
	Key   string `json:"setting"`
	Epoch string `json:"epoch"`
}

func newEvaluationCache(evaluation result.Evaluation, shared *sharedState, key string, now usage.Instant) evaluationCache {
	if evaluate.ShouldStop(evaluation) {
		return evaluationCache{}
	}
	cache := evaluationCache{
		Thresholds: map[policy.Measure]decimal.Decimal{}, ValidFrom: now, ValidUntil: now.Add(cacheTTL), Key: key, Epoch: shared.Epoch,
	}
	for _, exemption := range evaluation.Exemptions {
		cache.ValidUntil = min(cache.ValidUntil, exemption.Until)
	}
	for _, verdict := range evaluation.Verdicts {
		next := verdict.Max
		switch {
		case verdict.State != economics.Over && !IsNearLimit(verdict):
			next = getNearThreshold(verdict)
		case verdict.State == economics.Over && verdict.Limit.Mode != policy.Refuse:
			continue
		}
		remaining := next.Sub(verdict.Consumed).Sub(verdict.Assumed)
		if verdict.IsAssumedOver() { // the next change of state depends on the estimate alone
			remaining = verdict.Excess().Neg()
		}
		measure := verdict.Limit.Measure
		if measure == policy.Duration {
			deadline := verdict.At + usage.Instant(remaining.Shift(3).IntPart()) // seconds to milliseconds
			if cache.Deadline == nil || deadline < *cache.Deadline {
				cache.Deadline = &deadline
			}
			continue
		}
		threshold := shared.Counters[measure].Add(remaining)
		if lowest, found := cache.Thresholds[measure]; !found || threshold.LessThan(lowest) {
			cache.Thresholds[measure] = threshold
		}
	}
	return cache
}

func (c evaluationCache) isValid(shared *sharedState, key string, now, lastRequest usage.Instant) bool {
	for measure, threshold := range c.Thresholds {
		if shared.Counters[measure].GreaterThanOrEqual(threshold) {
			return false
		}
	}
	isBeforeDeadline := c.Deadline == nil || lastRequest < *c.Deadline
	return c.Key == key && c.Epoch == shared.Epoch && c.ValidFrom <= now && now < c.ValidUntil && isBeforeDeadline
}

// Threshold levels of a limit. An agent is notified of each once.
const (
	levelNear   = "near"
	levelOver   = "over"
	levelUnsure = "unsure"
)

func getNearThreshold(verdict economics.Verdict) decimal.Decimal {
	return verdict.Max.Mul(decimal.New(8, -1))
}

// IsNearLimit reports whether verdict has reached 80% of its limit.
func IsNearLimit(verdict economics.Verdict) bool {
	used := verdict.Consumed.Add(verdict.Assumed)
	return used.IsPositive() && used.GreaterThanOrEqual(getNearThreshold(verdict))
}

// formatThresholdKey includes the value of the limit, so a limit that an exemption raised has new thresholds.
func formatThresholdKey(verdict economics.Verdict, level string) string {
	task := verdict.Task
	if verdict.IsShared {
		task = ""
	}
	return fmt.Sprintf("%s %q %s %s %s", level, task, verdict.Limit.Name, verdict.Class, verdict.Max)
}

func listReachedThresholds(verdict economics.Verdict) (keys []string) {
	if verdict.State == economics.Over || IsNearLimit(verdict) {
		keys = append(keys, formatThresholdKey(verdict, levelNear))
	}
	switch verdict.State {
	case economics.Over:
		keys = append(keys, formatThresholdKey(verdict, levelOver))
	case economics.Unsure:
		keys = append(keys, formatThresholdKey(verdict, levelUnsure))
	}
	return keys
}
