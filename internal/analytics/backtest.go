// Package analytics answers questions about past usage: reports, suggested limits,
// backtests, forecasts and medians. Each is a fold over the per-day index.
package analytics

import (
	"cmp"

	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/policy"
)

// Backtest evaluates every task in the ledger under inputs.Policy, as a merge of all its
// work. The past cannot be changed, so the findings offer no exemption.
func Backtest(inputs evaluate.Inputs, getMergeTimes func() (tasks.MergeTimes, error)) (result.Evaluation, error) {
	backtest := &result.Backtest{Refused: []string{}, Warned: []string{}, Exempt: []string{}}
	e := evaluate.NewEvaluator(inputs)
	e.ReportIfBudgetsOff()
	periods := e.ListPeriods(e.ReadPast(getMergeTimes), getMergeTimes)
	isLast := findLastIssues(inputs.Policy, periods)
	milestones := evaluate.GroupByMilestone(periods)
	for _, period := range periods {
		backtest.AddTask(period.Label, e.EvaluatePast(period, milestones, isLast[period]))
	}
	evaluation, err := e.Finalize()
	backtest.HasLimits = len(evaluation.Verdicts)+len(evaluate.ListEnabled(inputs.Policy.ListBlockLimits())) > 0
	for i, f := range evaluation.Findings {
		if f.Code == result.OverBudget {
			evaluation.Findings[i].Fix = ""
		}
	}
	evaluation.Backtest = backtest
	return evaluation, err
}

// findLastIssues returns, for each milestone and profile, the issue that spent last. A ratio
// covers all those issues, and had its present value when that one merged.
func findLastIssues(p *policy.Policy, periods []*evaluate.TaskContext) map[*evaluate.TaskContext]bool {
	type group struct{ milestone, profile string }
	lastByGroup := map[group]*evaluate.TaskContext{}
	for _, period := range periods {
		if issue := cmp.Or(period.Base, period.Head); issue != nil {
			key := group{issue.Milestone, evaluate.GetProfile(p, issue)}
			if last := lastByGroup[key]; last == nil || last.LastSpentAt < period.LastSpentAt {
				lastByGroup[key] = period
			}
		}
	}
	isLast := map[*evaluate.TaskContext]bool{}
	for _, period := range lastByGroup {
		isLast[period] = true
	}
	return isLast
}
