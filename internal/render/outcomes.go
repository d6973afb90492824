package render

import (
	"fmt"
	"slices"
	"strings"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/policy"
	"majordomus/usage"
)

// PrintOutcomes prints the cost of each accepted outcome, and the usage of the other tasks.
func (p *Printer) PrintOutcomes(report result.Report) {
	p.PrintLine(Strong(report.Repository), Faint("  "+FormatReportScope(report)))
	p.printOutcomeTables(*report.Outcomes, ListOutcomeKeys())
	p.printReportFooter(report)
	if report.Outcomes.CountedCount == 0 {
		p.PrintFix("", "a task is accepted once it is finished: majordomus finish")
	} else if !p.Markdown {
		p.PrintFix("", "for limits that fit these costs: majordomus budget suggest")
	}
}

// ListOutcomeKeys returns the keys by which the costs of outcomes are grouped.
func ListOutcomeKeys() []summary.Key { return []summary.Key{summary.ByMilestone, summary.ByProfile} }

// SelectOutcomeCosts returns the costs in outcomes grouped by key, or nil if [ListOutcomeKeys] lacks key.
func SelectOutcomeCosts(outcomes summary.Outcomes, key summary.Key) []summary.Costs {
	return map[summary.Key][]summary.Costs{summary.ByMilestone: outcomes.ByMilestone, summary.ByProfile: outcomes.ByProfile}[key]
}

func (p *Printer) printOutcomeTables(outcomes summary.Outcomes, keys []summary.Key) {
	p.EnsureBlankLine()
	p.PrintLine(Strong("cost per accepted outcome"), Plain("  "+FormatOutcomeCount(outcomes)))
	for _, line := range FormatExcludedTasks(outcomes) {
		p.PrintLine(Faint("  " + line))
	}
	for _, key := range keys {
		table := Table{Header: []string{string(key), "tasks", "class", "cost per task"}, RightAligned: []int{1}}
		for _, costs := range SelectOutcomeCosts(outcomes, key) {
			taskCounts := FormatCount(len(costs.Observations)) + " of " + FormatCount(costs.TaskCount)
			table.AddRow(Plain(costs.Key), Plain(taskCounts), Faint(FormatCostClass(costs)), Plain(FormatOutcomeCosts(costs)))
		}
		p.printTableBlock(table)
	}
	dollars, counts := BuildColumns(outcomes.Total)
	columns := slices.Concat(dollars, counts)
	table := Table{Header: []string{"outcome", "tasks"}, RightAligned: []int{1}}
	table.addValueColumns(columns)
	for _, ending := range outcomes.ByStatus {
		cells := []Span{Plain(FormatFinalStatus(ending.Key)), Plain(FormatCount(len(ending.Tasks)))}
		for _, column := range columns {
			cells = append(cells, Plain(column.FormatCell(ending.Row)))
		}
		table.AddRow(cells...)
	}
	p.printTableBlock(table)
}

// FormatOutcomeCosts lists the cost of each outcome in a small group, or the statistics of a larger one.
func FormatOutcomeCosts(costs summary.Costs) string {
	format := policy.Dollars.Format
	if costs.Median == nil {
		var parts []string
		for _, o := range costs.Observations {
			parts = append(parts, o.Task+" "+includeIf(o.IsLowerBound, "at least ")+format(o.USD))
		}
		return strings.Join(parts, ", ")
	}
	text := fmt.Sprintf("median %s, mean %s, from %s to %s", format(*costs.Median), format(*costs.Mean),
		format(costs.Observations[0].USD), format(costs.Observations[len(costs.Observations)-1].USD))
	if slices.ContainsFunc(costs.Observations, func(o summary.Observation) bool { return o.IsLowerBound }) {
		text += ", or more"
	}
	return text
}

// FormatCostClass names the class and the billing mode of costs.
func FormatCostClass(costs summary.Costs) string {
	switch costs.Billing {
	case usage.UnknownBilling.String():
		return string(costs.Class)
	case "mixed":
		return string(costs.Class) + ", mixed modes"
	}
	return string(costs.Class) + ", " + strings.ReplaceAll(costs.Billing, "_", " ")
}

// FormatOutcomeCount states how many of the tasks have a cost as an accepted outcome.
func FormatOutcomeCount(outcomes summary.Outcomes) string {
	return fmt.Sprintf("%s of %s accepted with complete usage data", FormatCount(outcomes.CountedCount), finding.FormatCount(outcomes.TaskCount, "task"))
}

// FormatExcludedTasks returns a line for each reason that tasks have no cost as an outcome, naming some of the tasks.
func FormatExcludedTasks(outcomes summary.Outcomes) []string {
	describe := func(reason string, tasks []string) string {
		return includeIf(len(tasks) > 0, FormatCount(len(tasks))+" "+reason+": "+finding.FormatList(tasks, 5))
	}
	return dropEmpty(
		describe("not finished as accepted", outcomes.Missing.NotAccepted),
		describe("accepted but with coverage gaps", outcomes.Missing.NotObserved),
		describe("accepted but unpriced", outcomes.Missing.Unpriced))
}

// FormatFinalStatus describes the final status of a group of tasks.
func FormatFinalStatus(status string) string {
	switch tasks.Status(status) {
	case tasks.Abandoned:
		return fmt.Sprintf("abandoned (idle %.0f days)", tasks.AbandonTimeout.Hours()/24)
	case tasks.Merged:
		return "merged, no finish recorded"
	}
	return status
}
