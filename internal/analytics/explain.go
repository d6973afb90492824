package analytics

import (
	"cmp"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/evaluate"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
)

// Explain returns why task cost what it did, and the summary of the same usage. getMergeTimes may be nil.
func Explain(inputs evaluate.Inputs, task usage.Task, getMergeTimes func() (tasks.MergeTimes, error)) (result.Explanation, *summary.Summary, error) {
	e := evaluate.NewEvaluator(inputs)
	work := e.ReadLatestWork([]usage.Task{task}, getMergeTimes)[0]
	sums := summary.New(inputs.Prices, summary.Query{Keys: []summary.Key{summary.BySession, summary.ByModel}})
	for _, cell := range work.Counted.Cells {
		sums.AddCell(cell, nil)
	}
	sums.AddRecords(&ledger.RecordSet{Events: work.Counted.Events, Corruptions: work.Lifetime.Corruptions})
	requests := work.ListRequests()
	byModel := sums.BuildTable(nil, summary.ByModel)
	explanation := result.Explanation{
		Task: work.Task.String(), Totals: byModel.Total.Totals, Basis: inputs.Basis,
		BySession: describeSessions(sums, requests), Drivers: drivers.Find(inputs.Prices, requests),
	}
	if issue := work.Issue(); issue != nil {
		explanation.Title = issue.Title
	}
	for _, row := range byModel.Rows {
		if row.RequestCount > 0 {
			explanation.ByModel = append(explanation.ByModel, result.ModelCost{Model: row.Key, Totals: row.Totals})
		}
	}
	addKindCosts(&explanation, inputs.Prices, requests)
	return explanation, sums, e.Err()
}

func addKindCosts(explanation *result.Explanation, list *prices.List, requests []*usage.Request) {
	requestsByRate := map[*prices.Rate][]*usage.Request{}
	for _, request := range requests {
		rate := economics.Cell{Request: request}.FindRate(list)
		requestsByRate[rate] = append(requestsByRate[rate], request)
	}
	for rate, group := range requestsByRate {
		switch {
		case rate == nil:
			explanation.ByKind.AgentEstimate = economics.Sum(list, slices.Values(group)).Estimated
		case rate.IsAssumed:
			addRateCosts(&explanation.AssumedByKind, rate, group)
		default:
			addRateCosts(&explanation.ByKind, rate, group)
		}
	}
}

func addRateCosts[C usage.Class](costs *result.KindCosts[C], rate *prices.Rate, requests []*usage.Request) {
	var tokens usage.Tokens
	var searchCount int64
	for _, request := range requests {
		tokens.Add(&request.Tokens)
		searchCount += int64(request.WebSearches)
	}
	add := func(sum *usage.Dollars[C], amount decimal.Decimal) { *sum = sum.Plus(usage.NewDollars[C](amount)) }
	add(&costs.Input, rate.ComputeCost(usage.Tokens{Input: tokens.Input}, 0))
	add(&costs.CacheRead, rate.ComputeCost(usage.Tokens{CacheRead: tokens.CacheRead}, 0))
	add(&costs.CacheWrite, rate.ComputeCost(usage.Tokens{CacheWrite: tokens.CacheWrite}, 0))
	add(&costs.CacheWrite1h, rate.ComputeCost(usage.Tokens{CacheWrite1h: tokens.CacheWrite1h}, 0))
	add(&costs.Output, rate.ComputeCost(usage.Tokens{Output: tokens.Output}, 0))
	if searchCount > 0 {
		add(&costs.WebSearch, rate.ComputeCost(usage.Tokens{}, searchCount))
	}
}

func describeSessions(sums *summary.Summary, requests []*usage.Request) (sessions []result.SessionCost) {
	getSession := func(request *usage.Request) string { return cmp.Or(request.Labels.Session, summary.Unknown) }
	mainThreads := map[string][]*usage.Request{}
	for _, thread := range drivers.SplitThreads(requests) {
		if labels := thread[0].Labels; labels.Thread == "" && labels.Session != "" {
			mainThreads[labels.Session] = thread
		}
	}
	rebuildCounts := map[string]int{}
	for _, rebuild := range drivers.ListRebuilds(requests) {
		rebuildCounts[getSession(rebuild.Request)]++
	}
	for _, row := range sums.BuildTable(nil, summary.BySession).Rows {
		if row.RequestCount > 0 {
			sessions = append(sessions, result.SessionCost{
				Session: row.Key, First: row.Spend.First, Totals: row.Totals, Context: sampleContext(mainThreads[row.Key]), RebuildCount: rebuildCounts[row.Key],
			})
		}
	}
	return sessions
}

// sampleContext returns the value of [result.SessionCost.Context] for thread.
func sampleContext(thread []*usage.Request) []int64 {
	points := make([]int64, min(len(thread), result.MaxContextPoints))
	for i, request := range thread {
		index := i * len(points) / len(thread)
		points[index] = max(points[index], request.Tokens.Prompt())
	}
	return points
}
