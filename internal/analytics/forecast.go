package analytics

import (
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/policy"
	"majordomus/usage"
)

// plannedIssue is an issue with its usage so far.
type plannedIssue struct {
	id, profile, milestone string
	status                 issues.Status
	spend                  economics.Spend
	// isComplete is true if all of its usage is recorded and priced.
	isComplete bool
}

// ComputeForecast forecasts the head's plan from its finished issues of the same profile.
func ComputeForecast(inputs evaluate.Inputs) (result.Forecast, error) {
	forecast := result.Forecast{Plan: result.GroupForecast{UndersampledProfiles: []string{}}, Milestones: []result.GroupForecast{}}
	e := evaluate.NewEvaluator(inputs)
	plan := e.LoadPlan(inputs.Head)
	if plan == nil {
		return forecast, e.Err()
	}
	set := e.Reader.ReadSnapshot(nil, false, nil).Tasks
	all := listPlannedIssues(e, plan, set)
	samples := buildCostSamples(all)
	var unfinished []economics.Unfinished
	byMilestone := map[string][]plannedIssue{}
	for _, issue := range all {
		byMilestone[issue.milestone] = append(byMilestone[issue.milestone], issue)
		if !issue.status.IsClosed() && samples[issue.profile] != nil {
			used, _ := issue.spend.Estimated.Amount()
			unfinished = append(unfinished, economics.Unfinished{Profile: issue.profile, Group: issue.milestone, Used: used})
		}
	}
	ranges, total := economics.ProjectCosts(samples, unfinished)
	forecast.Plan = buildGroupForecast(inputs.Prices, set, all, samples, total)
	for _, milestone := range plan.BuildRoadmap() {
		group := buildGroupForecast(inputs.Prices, set, byMilestone[milestone.ID], samples, ranges[milestone.ID])
		group.Milestone = milestone.ID
		group.BudgetOutlook = computeBudgetOutlook(group, milestone.Budget)
		forecast.Milestones = append(forecast.Milestones, group)
	}
	return forecast, e.Err()
}

func computeBudgetOutlook(group result.GroupForecast, budget issues.Budget) result.BudgetOutlook {
	maximum, err := policy.Dollars.Parse(budget.MaxCostUSD)
	if err != nil { // there is no limit, or validation reports it
		return ""
	}
	estimated, _ := group.Spent.EstimatedUSD.Amount()
	billed, _ := group.Spent.BilledUSD.Amount()
	assumed, _ := group.Spent.AssumedUSD.Amount()
	highest := estimated.Add(assumed)
	if group.Range != nil {
		remaining, _ := group.Range.High.Amount()
		highest = highest.Add(remaining)
	}
	switch {
	case decimal.Max(estimated, billed).GreaterThan(maximum):
		return result.BudgetExceeded
	case highest.GreaterThan(maximum):
		return result.BudgetAtRisk
	}
	return ""
}

func listPlannedIssues(e *evaluate.Evaluator, plan *issues.Plan, set *tasks.Set) (all []plannedIssue) {
	for _, issue := range plan.Issues() {
		u := set.Get(issue.ID)
		planned := plannedIssue{
			id: issue.ID, profile: evaluate.GetProfile(e.Inputs.Policy, issue), status: plan.GetIssueStatus(issue.ID),
			spend: u.BuildHistory(e.Inputs.Prices).SumSpend(),
		}
		if milestone := plan.FindMilestone(issue.Milestone); milestone != nil {
			planned.milestone = milestone.ID
		}
		task := &evaluate.TaskContext{Task: usage.Task{Name: issue.ID, Kind: usage.IssueTask}, Lifetime: u, Counted: u, Head: issue}
		planned.isComplete = planned.spend.UnpricedCount == 0 && e.HasCompleteUsage(task, planned.spend)
		all = append(all, planned)
	}
	return all
}

// buildCostSamples returns the costs of finished issues, for each profile that has enough of them to forecast its open issues.
func buildCostSamples(all []plannedIssue) map[string]economics.Sample {
	costs := map[string][]decimal.Decimal{}
	openCounts := map[string]int{}
	for _, issue := range all {
		if !issue.status.IsClosed() {
			openCounts[issue.profile]++
		}
		if cost, _ := issue.spend.Estimated.Amount(); issue.isComplete && issue.status == issues.StatusDone {
			costs[issue.profile] = append(costs[issue.profile], cost)
		}
	}
	samples := map[string]economics.Sample{}
	for profile, values := range costs {
		if economics.CanForecast(len(values), openCounts[profile]) {
			samples[profile] = economics.NewSample(values)
		}
	}
	return samples
}

func buildGroupForecast(list *prices.List, set *tasks.Set, members []plannedIssue, samples map[string]economics.Sample, projected economics.Range) result.GroupForecast {
	var group result.GroupForecast
	costRange := result.CostRange{Low: usage.NewDollars[usage.Estimated](projected.Low), High: usage.NewDollars[usage.Estimated](projected.High)}
	var ids []string
	lacksSample := map[string]bool{}
	usesSample := map[string]bool{}
	for _, issue := range members {
		ids = append(ids, issue.id)
		switch {
		case issue.status == issues.StatusDone && issue.spend.RequestCount == 0:
			group.UnrecordedCount++
		case issue.status.IsClosed():
		case samples[issue.profile] == nil:
			group.RemainingCount++
			lacksSample[issue.profile] = true
		default:
			group.RemainingCount++
			costRange.IssueCount++
			usesSample[issue.profile] = true
		}
	}
	for profile := range usesSample {
		costRange.SampleSize += len(samples[profile])
	}
	if costRange.IssueCount > 0 {
		group.Range = &costRange
	}
	history := economics.History{Prices: list, Cells: set.Combine(ids).Cells}
	group.Spent = history.SumSpend().ToTotals()
	history.Cells = slices.DeleteFunc(history.Cells, func(c economics.Cell) bool { return c.Labels.Billing != usage.Subscription })
	group.SubscriptionUSD = history.SumSpend().Estimated
	group.UndersampledProfiles = append([]string{}, slices.Sorted(maps.Keys(lacksSample))...)
	return group
}
