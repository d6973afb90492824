package evaluate_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/approval"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

const replayPolicy = `
approvals: reviewed
budgets: {mode: refuse, global: {monthly_usd: 1M}}
classes: {eval.*: {autonomy: autonomous, limits: {daily_usd: 1M}}}
rules:
  - {id: daily, class: eval.run, counter: runs, limit: 1000000, window: 24h}
  - {id: total, class: eval.run, counter: runs, limit: 1000000}
  - {id: same, class: eval.run, binds: model, after: eval.prepare}
  - {id: approved, class: eval.run, approval: required}
`

// newReplayCheck returns a function that checks a change with actionCount granted actions, to which every kind of rule applies.
func newReplayCheck(t testing.TB, actionCount int) func() {
	p := must(policy.Parse([]byte(replayPolicy)))
	var events []ledger.Event
	for i := range actionCount {
		start := ledger.NewEvent(ledger.ExecutionStarted, featureTask, gateNow.Add(time.Duration(i)*time.Second))
		start.Action = &ledger.Action{
			Class: "eval.run", Sequence: i + 1, Tier: string(policy.Normal), Cost: decimal.New(1, 0),
			Counters: map[string]decimal.Decimal{"runs": decimal.New(1, 0)}, Bindings: map[string]string{"model": policy.ComputeFingerprint("m")},
		}
		if i == 0 {
			start.Action.Class = "eval.prepare"
		}
		start.Action.Request = p.ComputeRequestFingerprint(approval.ToAction(start), i+1)
		grant := ledger.NewEvent(ledger.ApprovalGranted, featureTask, start.Time-1)
		grant.Action = new(*start.Action)
		grant.Action.Answer = 1
		events = append(events, grant, start)
	}
	inputs, change := buildChange(replayPolicy, nil, ledger.NewSegments(must(ledger.Encode(slices.Values([]*usage.Request{}), events))))
	return func() {
		if evaluation := must(evaluate.Check(inputs, change, evaluate.CheckOptions{})); evaluation.Outcome != result.Pass {
			t.Fatalf("actual %s with %v, expected a pass", evaluation.Outcome, evaluation.Findings[:min(len(evaluation.Findings), 1)])
		}
	}
}

func TestCheck_ReplayAllocatesLinearly(t *testing.T) {
	small := testing.AllocsPerRun(1, newReplayCheck(t, 100))
	large := testing.AllocsPerRun(1, newReplayCheck(t, 400))
	if large > 5*small {
		t.Errorf("actual %.0f allocations for 400 actions and %.0f for 100, expected at most 5 times as many", large, small)
	}
}

func BenchmarkCheck_Replay(b *testing.B) {
	for _, actionCount := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(actionCount), func(b *testing.B) {
			runCheck := newReplayCheck(b, actionCount)
			for b.Loop() {
				runCheck()
			}
		})
	}
}
