package evaluate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

type emptyPlan struct{}

func (emptyPlan) FindIssue(string) (*issues.Issue, error)         { return nil, nil }
func (emptyPlan) FindMilestone(string) (*issues.Milestone, error) { return nil, nil }
func (emptyPlan) ListMilestoneIssueIDs(string) ([]string, error)  { return nil, nil }
func (emptyPlan) IsPlanFile(string) bool                          { return false }
func (emptyPlan) LoadAll() (*issues.Plan, error)                  { return nil, nil }

var featureTask = usage.Task{Name: "feature", Kind: usage.BranchTask}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// buildUsage returns a segment with one observed request of task, an hour before gateNow.
func buildUsage(task usage.Task, session string, tokens int64) ledger.Segments {
	request := &usage.Request{
		Key: usage.NewKey(task.Name, session), Time: gateNow.Add(-time.Hour), Tokens: usage.Tokens{Input: tokens},
		Labels: &usage.Labels{Task: task, Session: session, Model: "gpt-5"},
	}
	observed := ledger.NewEvent(ledger.KindObserved, task, request.Time)
	observed.Observed = &ledger.Observed{Source: "file"}
	return ledger.NewSegments(must(ledger.Encode(slices.Values([]*usage.Request{request}), []ledger.Event{observed})))
}

// buildChange returns a change on the branch "feature" that adds added to a base with merged.
func buildChange(policyText string, merged, added ledger.Segments, exemptions ...evaluate.Exemption) (evaluate.Inputs, evaluate.Change) {
	for i := range merged {
		merged[i].Merged = true
	}
	inputs := evaluate.Inputs{
		Policy: must(policy.Parse([]byte(policyText))), Prices: must(prices.New(nil)), Namer: &attribution.TaskResolver{DefaultBranch: "main"},
		Base: emptyPlan{}, Head: emptyPlan{}, Ledger: ledger.Union{added, merged}, Unmerged: added,
		Exemptions: func(task string) ([]evaluate.Exemption, error) {
			return slices.DeleteFunc(slices.Clone(exemptions), func(e evaluate.Exemption) bool { return e.Task != task }), nil
		},
	}
	return inputs, evaluate.Change{Branch: featureTask.Name, Files: []policy.FileChange{{Path: "a.go"}}, AddedSegments: added}
}

func formatEvaluation(evaluation result.Evaluation) string {
	words := []string{string(evaluation.Outcome)}
	for _, v := range evaluation.Verdicts {
		words = append(words, fmt.Sprint(v.Scope, " ", v.FormatWindow(), " ", v.Consumed, " ", v.State))
	}
	return strings.Join(words, ", ")
}

func TestScopes_AtMergeAndLive(t *testing.T) {
	for limits, expected := range map[string]struct{ atMerge, live string }{
		"profiles: {implementation: {max_tokens: 5}}": {"refuse, profile task-total 10 over", "refuse, profile task-total 10 over"},
		"change: {max_tokens: 10}":                    {"pass, change change-total 10 within", "pass, change change-total 10 within"},
		"session: {max_tokens: 50}":                   {"warn, session session-total 110 over", "refuse, session session-total 110 over"},
		"global: {daily_tokens: 50}":                  {"warn, global rolling-24h 1110 over", "refuse, global rolling-24h 1110 over"},
		"global: {daily_tokens: 50, mode: refuse}":    {"refuse, global rolling-24h 1110 over", "refuse, global rolling-24h 1110 over"},
		"global: {daily_tokens: 50, mode: off}":       {"pass", "pass"},
		"global: {daily_tokens: 2k}, change: {max_tokens: 10}": {
			"pass, change change-total 10 within, global rolling-24h 1110 within",
			"pass, global rolling-24h 1110 within, change change-total 10 within",
		},
	} {
		other := usage.Task{Name: "other", Kind: usage.KeyTask}
		merged := slices.Concat(buildUsage(other, "shared", 100), buildUsage(other, "separate", 1000))
		inputs, change := buildChange("budgets: {mode: refuse, "+limits+"}", merged, buildUsage(featureTask, "shared", 10))
		if actual := formatEvaluation(must(evaluate.Check(inputs, change, evaluate.CheckOptions{}))); actual != expected.atMerge {
			t.Errorf("%s at a merge: actual %q, expected %q", limits, actual, expected.atMerge)
		}
		inputs.Now = gateNow
		options := evaluate.SessionOptions{Task: featureTask, AddedSegments: change.AddedSegments, Sessions: []evaluate.Session{{ID: "shared"}}}
		if actual := formatEvaluation(must(evaluate.CheckSessions(inputs, options))); actual != expected.live {
			t.Errorf("%s live: actual %q, expected %q", limits, actual, expected.live)
		}
	}
}

func TestCheck_NamesOnlyTheAssignmentsOfItsOwnTasks(t *testing.T) {
	for _, c := range []struct {
		from     usage.Task
		expected int
	}{{usage.Task{Name: "other", Kind: usage.KeyTask}, 0}, {usage.Task{Name: "feature-2", Kind: usage.BranchTask}, 0}, {featureTask, 1}} {
		move := &policy.Exemption{ID: "e", Task: c.from.Name, Sessions: []policy.SessionReassignment{{Session: "moved", To: "third"}}}
		inputs, change := buildChange("budgets: {global: {daily_tokens: 1M}, session: {max_tokens: 1M}}",
			buildUsage(c.from, "moved", 100), buildUsage(featureTask, "own", 10), evaluate.Exemption{Exemption: move, Merged: true})
		evaluation := must(evaluate.Check(inputs, change, evaluate.CheckOptions{}))
		if len(evaluation.Exemptions) != c.expected || (evaluation.Outcome == result.Pass) != (c.expected == 0) {
			t.Errorf("a move from %s: %s with %d exemptions, expected %d", c.from, evaluation.Outcome, len(evaluation.Exemptions), c.expected)
		}
	}
}

func TestCheck_ReplayReportsCorruptHistory(t *testing.T) {
	start := ledger.NewEvent(ledger.ExecutionStarted, featureTask, gateNow)
	start.Action = &ledger.Action{Class: "eval.run", Request: "r", Sequence: 1, Counters: map[string]decimal.Decimal{"runs": decimal.New(1, 0)}}
	for policyText, expected := range map[string]result.Outcome{
		"budgets: {mode: refuse}\nclasses: {eval.*: {autonomy: autonomous, limits: {daily_usd: 9}}}": result.Refuse,
		"rules: [{id: runs, class: eval.*, counter: runs, limit: 6, window: 24h}]":                   result.Refuse,
		"classes: {eval.*: {autonomy: autonomous}}":                                                  result.Pass,
	} {
		corrupt := buildUsage(usage.Task{Name: "other", Kind: usage.KeyTask}, "s", 1)
		corrupt[0].Read = func() ([]byte, error) { return []byte("edited"), nil }
		added := ledger.NewSegments(must(ledger.Encode(slices.Values([]*usage.Request{}), []ledger.Event{start})))
		inputs, change := buildChange(policyText, corrupt, added)
		evaluation := must(evaluate.Check(inputs, change, evaluate.CheckOptions{}))
		isReported := slices.ContainsFunc(evaluation.Findings, func(f finding.Finding) bool { return f.Code == result.SegmentCorrupt })
		if evaluation.Outcome != expected || isReported != (expected == result.Refuse) {
			t.Errorf("%s: actual %s with %v, expected %s", policyText, evaluation.Outcome, evaluation.Findings, expected)
		}
	}
}
