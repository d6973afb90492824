package approval_test

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/internal/approval"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

const replayPolicy = `
classes: {"*.*": {autonomy: autonomous}}
rules:
  - {id: daily, class: job.run, counter: n, limit: 6, window: 72h}
  - {id: total, class: job.run, counter: n, limit: 8}
  - {id: same, class: job.ship, binds: target, after: job.run}
  - {id: approved, class: job.deploy, approval: required}
`

// drawLog draws actions whose sequence numbers repeat and disagree with their timestamps, as those of several clones do.
func drawLog(t *rapid.T, p *policy.Policy) (log approval.Log) {
	first := usage.NewInstant(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))
	for range rapid.IntRange(1, 25).Draw(t, "count") {
		kind := rapid.SampledFrom([]ledger.Kind{ledger.ExecutionStarted, ledger.ExecutionStarted, ledger.ApprovalGranted, ledger.ApprovalRejected}).Draw(t, "kind")
		task := usage.Task{Name: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "task"), Kind: usage.BranchTask}
		e := ledger.NewEvent(kind, task, first+usage.DayLength*usage.Instant(rapid.IntRange(0, 9).Draw(t, "day")))
		e.Merged = rapid.IntRange(0, 7).Draw(t, "merged") == 7
		e.Action = &ledger.Action{Class: "job.deploy", Sequence: rapid.IntRange(1, 4).Draw(t, "sequence"), Tier: string(policy.Normal)}
		if kind != ledger.ExecutionStarted {
			e.Action.Answer = rapid.IntRange(1, 2).Draw(t, "answer")
		} else if rapid.IntRange(0, 2).Draw(t, "has values") > 0 {
			e.Action.Class = rapid.SampledFrom([]string{"job.run", "job.ship"}).Draw(t, "class")
			e.Action.Counters = map[string]decimal.Decimal{"n": decimal.NewFromInt(rapid.Int64Range(1, 3).Draw(t, "n"))}
			e.Action.Bindings = map[string]string{"target": rapid.SampledFrom([]string{"x", "y"}).Draw(t, "target")}
		}
		e.Action.Request = p.ComputeRequestFingerprint(approval.ToAction(e), e.Action.Sequence)
		log = append(log, e)
	}
	slices.SortStableFunc(log, func(a, b ledger.Event) int { return cmp.Compare(a.Time, b.Time) })
	return log
}

func TestReplay_EqualsDecidingEachStartOnEarlierEvents(t *testing.T) {
	p, err := policy.Parse([]byte(replayPolicy))
	if err := cmp.Or(err, flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true"), flag.Set("rapid.checks", "500")); err != nil {
		t.Fatal(err)
	}
	acceptAll := func(bool) bool { return true }
	reasons := map[policy.Reason]bool{}
	rapid.Check(t, func(t *rapid.T) {
		log := drawLog(t, p)
		starts := log.FilterKind(ledger.ExecutionStarted)
		for i, actual := range log.Replay(p, starts, acceptAll) {
			e := starts[i]
			earlier := log.Filter(func(other ledger.Event) bool {
				switch {
				case other.Kind != ledger.ExecutionStarted:
					return other.Kind == ledger.ApprovalGranted || other.Time <= e.Time
				case other.Task == e.Task && other.Action.Sequence != e.Action.Sequence:
					return other.Action.Sequence < e.Action.Sequence
				}
				return other.Time < e.Time
			})
			expected, grant := earlier.Decide(p, e, acceptAll)
			if actual.Decision != expected || fmt.Sprint(actual.Grant) != fmt.Sprint(grant) {
				t.Fatalf("start %d: actual %v, expected %v with %v", i, actual, expected, grant)
			}
			reasons[expected.Reason] = true
		}
	})
	if expected := 8; len(reasons) != expected {
		t.Errorf("actual reasons %v, expected %d different ones", reasons, expected)
	}
}
