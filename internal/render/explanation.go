package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
)

// PrintExplanation prints a task's cost by kind, model and session, and then its drivers.
func (p *Printer) PrintExplanation(explanation result.Explanation) {
	p.PrintLine(Strong(explanation.Task), Plain(includeIf(explanation.Title != "", "  "+explanation.Title)))
	if explanation.RequestCount == 0 {
		p.PrintLine(Faint("  no usage data"))
		p.printFindingsBlock(explanation.Findings)
		return
	}
	billed := formatDollars(explanation.BilledUSD)
	p.Printf("%s in %s", joinNonEmpty(", ", formatEstimatedCost(explanation.Totals), includeIf(billed != "", billed+" billed")),
		finding.FormatCount(explanation.RequestCount, "request"))
	p.printTableBlock(buildKindTable(explanation))
	models := newTotalsTable("model")
	for _, model := range explanation.ByModel {
		models.AddRow(buildTotalsCells(model.Model, model.Totals)...)
	}
	p.printTableBlock(models)
	p.printSessionCosts(explanation.BySession)

	p.EnsureBlankLine()
	if len(explanation.Drivers) == 0 {
		p.Printf("no drivers: no cache rebuilds, and no significant cost from large contexts, sub-agents or the model")
	} else {
		p.PrintLine(Strong("drivers"), Faint(includeIf(len(explanation.Drivers) > 1, "  (they can overlap)")))
		p.printDrivers(explanation.Drivers)
	}
	p.printFindingsBlock(explanation.Findings)
	if _, isPriced := getCost(explanation.Totals).GetWeight(); isPriced {
		p.EnsureBlankLine()
		p.PrintLine(Faint("estimates are not a bill; list prices are from " + explanation.Basis.PriceList))
	}
}

func getCost(totals economics.Totals) drivers.Cost {
	return drivers.Cost{EstimatedUSD: totals.EstimatedUSD, AssumedUSD: totals.AssumedUSD}
}

func formatTokenCount(count int64) string { return policy.Tokens.Format(decimal.NewFromInt(count)) }

func buildKindTable(explanation result.Explanation) Table {
	table := Table{Header: []string{"kind", "", "estimated", "assumed", "reported tokens"}, RightAligned: []int{2, 3, 4}}
	total, _ := getCost(explanation.Totals).GetWeight()
	addRow := func(kind string, estimated usage.Dollars[usage.Estimated], assumed usage.Dollars[usage.Assumed], tokenCount int64) {
		weight, _ := drivers.Cost{EstimatedUSD: estimated, AssumedUSD: assumed}.GetWeight()
		if tokenCount == 0 && weight.IsZero() {
			return
		}
		var bar string
		if weight.IsPositive() {
			bar = FormatBar(weight.Div(total).InexactFloat64())
		}
		table.AddRow(Plain(kind), Command(bar), Plain(formatDollars(estimated)), Plain(formatDollars(assumed)),
			Plain(includeIf(tokenCount > 0, formatTokenCount(tokenCount))))
	}
	estimated, assumed := explanation.ByKind, explanation.AssumedByKind
	tokens := cmp.Or(explanation.Tokens, &economics.TokenTotals{})
	addRow("input", estimated.Input, assumed.Input, tokens.Input)
	addRow("cache read", estimated.CacheRead, assumed.CacheRead, tokens.CacheRead)
	addRow("cache write", estimated.CacheWrite, assumed.CacheWrite, tokens.CacheWrite)
	addRow("cache write, 1h", estimated.CacheWrite1h, assumed.CacheWrite1h, tokens.CacheWrite1h)
	addRow("output", estimated.Output, assumed.Output, tokens.Output)
	addRow("web search", estimated.WebSearch, assumed.WebSearch, 0)
	addRow("agent's own estimate", estimated.AgentEstimate, assumed.AgentEstimate, 0)
	return table
}

// newTotalsTable returns an empty table for rows of [buildTotalsCells].
func newTotalsTable(keyHeading string) Table {
	return Table{Header: []string{keyHeading, "estimated", "assumed", "billed", "requests"}, RightAligned: []int{1, 2, 3, 4}}
}

func buildTotalsCells(key string, totals economics.Totals) []Span {
	return []Span{
		Plain(key), Plain(FormatCost(totals)), Plain(formatDollars(totals.AssumedUSD)), Plain(formatDollars(totals.BilledUSD)),
		Plain(FormatCount(totals.RequestCount)),
	}
}

// printSessionCosts prints the most expensive sessions, with charts of their contexts on one scale.
func (p *Printer) printSessionCosts(sessions []result.SessionCost) {
	const maxShownSessions, maxIDLength = 8, 13
	shown := sessions[:min(len(sessions), maxShownSessions)]
	var maxPrompt int64
	for _, session := range shown {
		maxPrompt = slices.Max(append([]int64{maxPrompt}, session.Context...))
	}
	table := newTotalsTable("session")
	table.RightAligned = append(table.RightAligned, len(table.Header)+1, len(table.Header)+2)
	table.Header = append(table.Header, "context", "largest", "rebuilds", "started")
	for _, session := range shown {
		var largest string
		if len(session.Context) > 0 {
			largest = formatTokenCount(slices.Max(session.Context))
		}
		table.AddRow(append(buildTotalsCells(Truncate(session.Session, maxIDLength+1), session.Totals),
			Command(formatSparkline(session.Context, maxPrompt)), Plain(largest),
			Plain(includeIf(session.RebuildCount > 0, FormatCount(session.RebuildCount))), Faint(formatDate(session.First)))...)
	}
	p.printTableBlock(table)
	if hiddenCount := len(sessions) - len(shown); hiddenCount > 0 {
		p.PrintLine(Faint(finding.FormatCount(hiddenCount, "cheaper session") + " not shown; use --json for all"))
	}
}

// formatSparkline draws values, which are between 1 and maxValue, as one block character each.
func formatSparkline(values []int64, maxValue int64) string {
	blocks := []rune("▁▂▃▄▅▆▇█")
	var line strings.Builder
	for _, value := range values {
		line.WriteRune(blocks[(value*int64(len(blocks))-1)/maxValue])
	}
	return line.String()
}

// FormatDriverCost formats cost. It names the class only of assumed dollars.
func FormatDriverCost(cost drivers.Cost) string {
	assumed := formatDollars(cost.AssumedUSD)
	return cmp.Or(joinNonEmpty(" + ", formatDollars(cost.EstimatedUSD), includeIf(assumed != "", assumed+" assumed")), "unpriced")
}

func (p *Printer) printDrivers(list []drivers.Driver) {
	if p.Markdown {
		p.EnsureBlankLine()
		for _, driver := range list {
			p.PrintRaw("- **" + escapeMarkdown(FormatDriverCost(driver.Cost)) + "** " + escapeMarkdown(driver.Message) + "\n")
			p.PrintRaw("  - " + escapeMarkdown(driver.Fix) + "\n")
		}
		p.EnsureBlankLine()
		return
	}
	table := Table{Indent: 2, RightAligned: []int{0}}
	for _, driver := range list {
		table.AddRow(Strong(FormatDriverCost(driver.Cost)), Plain(driver.Message))
		table.AddRow(Span{}, Faint(driver.Fix))
	}
	p.PrintTable(table)
}

// ListTopDrivers returns the drivers that a result shows for task: the most expensive
// two, and unless the task is over a limit only those that are a tenth of its cost.
func ListTopDrivers(task result.Task, isOverLimit bool) []drivers.Driver {
	const maxDrivers, minPercent = 2, 10
	return slices.DeleteFunc(slices.Clone(task.Drivers[:min(len(task.Drivers), maxDrivers)]), func(driver drivers.Driver) bool {
		return !isOverLimit && !driver.IsAtLeastPercent(minPercent, getCost(task.Totals))
	})
}

// PrintTopDrivers prints the top drivers of each task that is over a limit or, if showsAll is true, of every task.
func (p *Printer) PrintTopDrivers(evaluation result.Evaluation, showsAll bool) {
	isOverLimit := map[string]bool{}
	for _, verdict := range evaluation.Verdicts {
		isOverLimit[verdict.Task] = isOverLimit[verdict.Task] || verdict.State == economics.Over || verdict.IsAssumedOver()
	}
	taskCount := 0
	for _, task := range evaluation.Tasks {
		top := ListTopDrivers(task, isOverLimit[task.ID])
		if len(top) == 0 || !showsAll && !isOverLimit[task.ID] || taskCount == maxDetailedTasks {
			continue
		}
		taskCount++
		p.EnsureBlankLine()
		p.PrintLine(Plain("top cost drivers; for details: "), Command(finding.FormatCommand("majordomus", "explain", task.ID)))
		p.printDrivers(top)
	}
}
