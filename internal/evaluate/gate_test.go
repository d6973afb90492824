package evaluate_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

const gatePolicy = `
budgets:
  mode: refuse
  global: {daily_usd: 20, weekly_actions: 9}
  scopes: {api: {daily_tokens: 9M, billing: metered}}
  profiles: {implementation: {max_cost_usd: 15, max_duration: 2d}}
prices: {priced: {input: 1, output: 1}}
classes:
  eval.*: {autonomy: autonomous, limits: {daily_usd: 12, per_action_usd: 8}}
  backup.*: {autonomy: autonomous, tier: safe}
  deploy.*: {autonomy: manual, tier: risky}
rules:
  - {id: runs, class: eval.*, counter: runs, limit: 6, window: 24h}
`

var (
	gateNow   = usage.NewInstant(time.Date(2027, 3, 4, 0, 10, 0, 0, time.UTC))
	gateTasks = []usage.Task{{Name: "A", Kind: usage.KeyTask}, {Name: "B", Kind: usage.KeyTask}}
)

func checkSeeded(t *testing.T, property func(*rapid.T, evaluate.Inputs)) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		t.Fatal("rapid cannot be seeded")
	}
	p, err := policy.Parse([]byte(gatePolicy))
	if err != nil {
		t.Fatal(err)
	}
	list, err := prices.New(p.Prices)
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		property(t, evaluate.Inputs{
			Policy: p, Prices: list, Namer: &attribution.TaskResolver{DefaultBranch: "main"}, Now: gateNow,
			Ledger: ledger.Segments{}, Unmerged: ledger.Segments{},
			Exemptions: func(string) ([]evaluate.Exemption, error) { return nil, nil },
		})
	})
}

func drawAction(t *rapid.T) ledger.Action {
	return ledger.Action{
		Class:    rapid.SampledFrom([]string{"eval.run", "eval.smoke", "backup.run", "deploy.eu"}).Draw(t, "class"),
		Cost:     decimal.NewFromInt(rapid.Int64Range(0, 9).Draw(t, "cost")),
		Counters: map[string]decimal.Decimal{"runs": decimal.NewFromInt(rapid.Int64Range(0, 3).Draw(t, "runs"))},
	}
}

// drawSpend returns the segment of one request or one action of the last three days.
func drawSpend(t *rapid.T, serial int) ledger.Segments {
	task := rapid.SampledFrom(gateTasks).Draw(t, "task")
	at := gateNow.Add(-time.Duration(rapid.IntRange(0, 72).Draw(t, "hours")) * time.Hour)
	var requests []*usage.Request
	var events []ledger.Event
	if rapid.Bool().Draw(t, "is a request") {
		labels := &usage.Labels{
			Task: task, Via: usage.ViaDeclared, Model: rapid.SampledFrom([]string{"priced", "priced", "unpriced"}).Draw(t, "model"),
			Billing: rapid.SampledFrom([]usage.Billing{usage.Metered, usage.UnknownBilling}).Draw(t, "billing"),
		}
		tokens := usage.Tokens{Input: rapid.Int64Range(1, 8).Draw(t, "millions") * 1e6}
		requests = append(requests, &usage.Request{Key: usage.NewKey(fmt.Sprint(serial)), Time: at, Tokens: tokens, Labels: labels})
	} else {
		e := ledger.NewEvent(ledger.ExecutionStarted, task, at)
		e.Action = new(drawAction(t))
		e.Action.Request = policy.ComputeFingerprint(fmt.Sprint(serial))
		e.Action.Sequence = serial + 1
		events = append(events, e)
	}
	files, err := ledger.Encode(slices.Values(requests), events)
	if err != nil {
		t.Fatal(err)
	}
	return ledger.NewSegments(files)
}

func TestGate_IsMonotonicInSpend(t *testing.T) {
	flipCount := 0
	checkSeeded(t, func(t *rapid.T, inputs evaluate.Inputs) {
		request := evaluate.ActionRequest{Task: gateTasks[0], Action: drawAction(t)}
		var spent ledger.Segments
		var before result.Outcome
		for serial := range 10 {
			inputs.Ledger = spent
			inputs.Unmerged = spent
			evaluation, err := evaluate.Gate(inputs, evaluate.Change{AddedSegments: spent}, request)
			switch {
			case err != nil:
				t.Fatal(err)
			case before == result.Refuse && evaluation.Outcome != result.Refuse:
				t.Fatalf("a refusal became %s", evaluation.Outcome)
			case evaluation.Outcome.IsAllowed() != (evaluation.DecisionEvent.Kind == ledger.ExecutionStarted):
				t.Fatalf("the result is %s, and the record %s", evaluation.Outcome, evaluation.DecisionEvent.Kind)
			case before.IsAllowed() && evaluation.Outcome == result.Refuse:
				flipCount++
			}
			before = evaluation.Outcome
			spent = append(spent, drawSpend(t, serial)...)
		}
	})
	if flipCount == 0 {
		t.Error("no history turned a pass into a refusal, so the property was not exercised")
	}
}

func TestGate_RecordedTierIsAtLeastClassAndRequest(t *testing.T) {
	checkSeeded(t, func(t *rapid.T, inputs evaluate.Inputs) {
		tier := rapid.SampledFrom([]policy.Tier{policy.Safe, policy.Normal, policy.Risky, policy.Destructive}).Draw(t, "tier")
		request := evaluate.ActionRequest{Task: gateTasks[0], Action: drawAction(t), Risk: policy.Risk{Tier: tier}}
		evaluation, err := evaluate.Gate(inputs, evaluate.Change{AddedSegments: inputs.Unmerged}, request)
		if err != nil {
			t.Fatal(err)
		}
		if recorded := policy.Tier(evaluation.DecisionEvent.Action.Tier); recorded != evaluation.Tier || !recorded.IsAtLeast(tier) || !recorded.IsAtLeast(inputs.Policy.FindClass(request.Action.Class).Tier) {
			t.Fatalf("%s at %s was recorded as %s and shown as %s", request.Action.Class, tier, recorded, evaluation.Tier)
		}
	})
}
