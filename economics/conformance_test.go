package economics_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

type vectorPayload struct {
	Class  string
	Cost   decimal.Decimal `json:"est_cost_usd"`
	Budget struct {
		Cap json.RawMessage `json:"max_cost_usd"`
	}
}

type vectorInput struct {
	Records []struct {
		TS      usage.Instant
		Event   ledger.Kind
		Task    string
		Key     string `json:"action_key"`
		Payload vectorPayload
	}
	Scope struct {
		ClassLimits   json.RawMessage
		ClassPattern  string
		GlobalBudgets map[string]json.RawMessage
	}
	Action       vectorPayload
	EvaluationTS usage.Instant
	Task         string
}

type vectorVerdict struct {
	Limit, Window, Consumed, Requested, Remaining string
	Pass                                          bool
}

// parseLimits returns the vector's class and team limits as a policy gives them.
func (in vectorInput) parseLimits(t *testing.T) (class, team []policy.Limit) {
	text := fmt.Sprintf("classes: {a: {limits: %s}}\nbudgets:\n  global: %s\n  scopes:\n", in.Scope.ClassLimits, in.Scope.GlobalBudgets["global"])
	for name, limits := range in.Scope.GlobalBudgets {
		if name != "global" {
			text += fmt.Sprintf("    %s: %s\n", name, limits)
		}
	}
	p := parsePolicy(t, text)
	return p.FindClass("a").Limits, p.GlobalLimits
}

func (in vectorInput) evaluate(t *testing.T) (verdicts []vectorVerdict) {
	var events []ledger.Event
	var task []policy.Limit
	for _, r := range in.Records {
		events = append(events, ledger.Event{Kind: r.Event, Time: r.TS, Task: r.Task, Action: &ledger.Action{Class: r.Payload.Class, Request: r.Key, Cost: r.Payload.Cost}})
		// A malformed cap is refused when it is loaded, so the one before it stands.
		registered, err := policy.ParseTaskLimits(map[string]string{"max_cost_usd": strings.Trim(string(r.Payload.Budget.Cap), `"`)}, policy.Refuse)
		if r.Event == "task.registered" && r.Task == in.Task && err == nil {
			task = registered
		}
	}
	evaluateLimits := func(prefix string, limits []policy.Limit, commitments []economics.Commitment) {
		h := economics.History{Commitments: commitments}
		for _, limit := range limits {
			for _, v := range h.Evaluate(limit, []usage.Instant{in.EvaluationTS}, economics.Increment{Action: true, Cost: in.Action.Cost}) {
				verdicts = append(verdicts, vectorVerdict{
					prefix + limit.Name, v.FormatWindow(), v.Consumed.String(), v.Requested.String(), v.Remaining().String(), v.State == economics.Within,
				})
			}
		}
	}
	class, team := in.parseLimits(t)
	all := economics.ListCommitments(events)
	evaluateLimits("", class, economics.FilterByClass(all, in.Scope.ClassPattern))
	evaluateLimits("", team, all)
	evaluateLimits("budget.", task, slices.DeleteFunc(all, func(c economics.Commitment) bool { return c.Task != in.Task }))
	return verdicts
}

func TestConformanceBudgetVectors(t *testing.T) {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	data, err := os.ReadFile(filepath.Join(root, "vectors", "budgets.jsonl"))
	if err != nil || len(data) == 0 {
		t.Fatal("no vectors: ", err)
	}
	for line := range bytes.Lines(data) {
		var vector struct {
			ID     string
			Input  vectorInput
			Output struct{ Verdicts []vectorVerdict }
		}
		if err := json.Unmarshal(line, &vector); err != nil {
			t.Fatal(err)
		}
		assertEqual(t, vector.ID, fmt.Sprint(vector.Input.evaluate(t)), fmt.Sprint(vector.Output.Verdicts))
	}
}
