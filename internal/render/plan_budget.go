package render

import (
	"maps"
	"slices"
	"strings"

	"majordomus/internal/result"
	"majordomus/policy"
)

// formatBudget lists the limits in the record of an issue or a milestone, as they are written.
func formatBudget(budget map[string]string) string {
	var limits []string
	for _, name := range slices.Sorted(maps.Keys(budget)) {
		limits = append(limits, name+" "+budget[name])
	}
	return strings.Join(limits, ", ")
}

// formatMilestoneBudget shows a milestone's cost limit with its outlook, and its other limits. It is empty without a budget.
func formatMilestoneBudget(milestone result.MilestoneRow, forecast *result.GroupForecast) Span {
	const costLimit = "max_cost_usd"
	maximum, err := policy.Dollars.Parse(milestone.Budget[costLimit])
	if err != nil {
		return Plain(formatBudget(milestone.Budget))
	}
	others := maps.Clone(milestone.Budget)
	delete(others, costLimit)
	style := Plain
	text := policy.Dollars.Format(maximum)
	switch {
	case forecast == nil:
	case forecast.BudgetOutlook == result.BudgetExceeded:
		style = Failure
		text += " (exceeded)"
	case forecast.BudgetOutlook == result.BudgetAtRisk:
		style = Warning
		text += " (may be exceeded)"
	}
	return style(joinNonEmpty(", ", text, formatBudget(others)))
}

// findForecast returns the forecast for the milestone id, or nil. forecast may be nil.
func findForecast(forecast *result.Forecast, id string) *result.GroupForecast {
	if forecast == nil {
		return nil
	}
	return forecast.FindMilestone(id)
}
