package render

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
)

// PrintPlanValidation prints a plan's findings, the outcome and the number of validated records.
func (p *Printer) PrintPlanValidation(evaluation result.Evaluation) {
	size := evaluation.Basis.PlanSize
	p.PrintFindings(evaluation.Findings)
	p.EnsureBlankLine()
	records := finding.FormatCount(size.IssueCount, "issue") + " and " + finding.FormatCount(size.MilestoneCount, "milestone")
	records += includeIf(size.Format != issues.Native, " of "+string(size.Format))
	p.PrintLine(formatOutcome(evaluation), Faint(includeIf(size.Format != "", " (validated "+records+")")))
}

// PrintIssueList prints a table of issues.
func (p *Printer) PrintIssueList(list result.IssueList) {
	if len(list.Issues) == 0 {
		p.printEmptyList("no issue matches", list.PlanCounts)
		return
	}
	table := Table{
		Header:       []string{"id", "status", "wave", "priority", "milestone", "profile", "blocked by", "title"},
		RightAligned: []int{2},
	}
	for _, issue := range list.Issues {
		table.AddRow(Strong(issue.ID), formatStatus(issue.Status), Plain(strconv.Itoa(issue.Wave)), Faint(issue.Priority),
			Faint(issue.Milestone), Faint(issue.Profile), Plain(finding.FormatList(issue.BlockedBy, 3)), Plain(issue.Title))
	}
	p.PrintTable(table)
	p.EnsureBlankLine()
	p.PrintLine(Plain(fmt.Sprintf("%s of %s; to show one: ", FormatCount(len(list.Issues)),
		finding.FormatCount(list.PlanCounts.TotalCount, "issue"))),
		Command("majordomus plan show ID"))
}

// PrintNextIssue prints the next issue to start.
func (p *Printer) PrintNextIssue(list result.IssueList) {
	var skipped []string
	for _, issue := range list.Skipped {
		skipped = append(skipped, issue.ID+" in "+issue.Location)
	}
	skippedNote := "already started: " + finding.FormatList(skipped, 3)
	if len(list.Issues) == 0 {
		p.printEmptyList(cmp.Or(includeIf(len(skipped) > 0, "every ready issue is "+skippedNote), "no issue is ready"), list.PlanCounts)
		return
	}
	next := list.Issues[0]
	p.PrintLine(Strong(next.ID), Plain("  "+next.Title))
	p.PrintLine(Plain("  "), formatStatus(next.Status), Plain(", "+formatIssueAttributes(next)))
	if len(skipped) > 0 {
		p.PrintLine(Faint(skippedNote))
	}
	p.printNextCommand(finding.FormatCommand("majordomus", "plan", "start", next.ID))
}

// PrintWaves prints issues grouped by wave.
func (p *Printer) PrintWaves(waves result.Waves) {
	if len(waves.Waves) == 0 {
		p.printEmptyList("no issue matches", waves.PlanCounts)
		return
	}
	isCritical := map[string]bool{}
	for _, id := range waves.CriticalPath {
		isCritical[id] = true
	}
	for _, wave := range waves.Waves {
		p.EnsureBlankLine()
		p.PrintLine(Strong(fmt.Sprintf("wave %d", wave.Index)), Faint("  "+finding.FormatCount(len(wave.Issues), "issue")))
		table := Table{Indent: 2}
		for _, issue := range wave.Issues {
			table.AddRow(Strong(issue.ID), formatStatus(issue.Status), Plain(issue.Title+includeIf(isCritical[issue.ID], "  (critical)")))
		}
		p.PrintTable(table)
	}
	p.EnsureBlankLine()
	p.printCriticalPath(waves.CriticalPath)
	if waves.PlanCounts.ReadyCount > 0 {
		p.printNextCommand("majordomus plan next")
	}
}

// PrintRoadmap prints the milestones in execution order.
func (p *Printer) PrintRoadmap(roadmap result.Roadmap) {
	if len(roadmap.Milestones) == 0 {
		p.printEmptyList("there are no milestones", roadmap.Counts)
		return
	}
	table := Table{
		Header:       []string{"rank", "milestone", "status", "", "done", "so far", "forecast", "budget", "blocked by", "title"},
		RightAligned: []int{0, 4, 5},
	}
	for _, milestone := range roadmap.Milestones {
		var forecast result.GroupForecast
		if roadmap.Forecast != nil && roadmap.Forecast.Plan.Spent.RequestCount > 0 {
			forecast = *cmp.Or(roadmap.Forecast.FindMilestone(milestone.ID), &forecast)
		}
		bar, done := formatProgress(milestone.Counts)
		table.AddRow(Plain(strconv.Itoa(milestone.Rank)), Strong(milestone.ID), formatStatus(milestone.Status), bar, done,
			Plain(FormatCost(forecast.Spent)), Plain(formatForecastCell(forecast)), formatMilestoneBudget(milestone, &forecast),
			Plain(finding.FormatList(milestone.BlockedBy, 2)), Plain(milestone.Title))
	}
	p.PrintTable(table)
	p.printForecast(roadmap.Forecast, Span{})
	p.EnsureBlankLine()
	if roadmap.ActiveMilestone != "" {
		p.printNextCommand(finding.FormatCommand("majordomus", "plan", "show", roadmap.ActiveMilestone))
	}
}

// PrintPlanStatus prints the plan's progress and the next step.
func (p *Printer) PrintPlanStatus(status result.PlanStatus) {
	if status.Counts.TotalCount+len(status.Milestones) == 0 {
		p.printEmptyList("", status.Counts)
		return
	}
	bar, _ := formatProgress(status.Counts)
	p.PrintLine(Strong(finding.FormatCount(status.Counts.TotalCount, "issue")), Plain("  "), bar, Plain("  "+formatStatusCounts(status.Counts)))
	var activeBudget Span
	if index := slices.IndexFunc(status.Milestones, func(m result.MilestoneRow) bool { return m.ID == status.ActiveMilestone }); index >= 0 {
		active := status.Milestones[index]
		activeBudget = formatMilestoneBudget(active, findForecast(status.Forecast, active.ID))
		activeBudget.Text = includeIf(activeBudget.Text != "", active.ID+": "+activeBudget.Text)
		_, done := formatProgress(active.Counts)
		p.PrintLine(Plain(finding.FormatCount(len(status.Milestones), "milestone")+"; the active one is "), Strong(active.ID), Plain(" ("),
			formatStatus(active.Status), Plain(", "+done.Text+")"))
	} else if len(status.Milestones) > 0 {
		p.Printf("%s, none with remaining work", finding.FormatCount(len(status.Milestones), "milestone"))
	}
	p.printCriticalPath(status.CriticalPath)
	p.printForecast(status.Forecast, activeBudget)
	p.printSection("in progress", buildIssueTable(status.InProgress))
	p.EnsureBlankLine()
	problems := joinNonEmpty(" and ", formatNonZeroCount(status.FailureCount, "failure", ""), formatNonZeroCount(status.WarningCount, "warning", ""))
	if problems != "" {
		p.PrintLine(Plain("the plan has "+problems+": "), Command("majordomus plan validate"))
	}
	switch {
	case status.Next != nil:
		p.PrintLine(Plain("ready: "), Strong(status.Next.ID), Plain("  "+status.Next.Title))
		p.printNextCommand(finding.FormatCommand("majordomus", "plan", "start", status.Next.ID))
	case len(status.InProgress) > 0:
		p.printNextCommand(finding.FormatCommand("majordomus", "plan", "show", status.InProgress[0].ID))
	case status.Counts.ReadyCount > 0:
		p.printNextCommand("majordomus plan next")
	case status.Counts.CountOpen() > 0:
		p.printNextCommand("majordomus plan blocked")
	}
}

// printEmptyList explains an empty list by reason, or by the plan having no issues.
func (p *Printer) printEmptyList(reason string, planCounts result.StatusCounts) {
	if planCounts.TotalCount == 0 {
		p.Printf("there is no plan, or it has no issues")
		p.printNextCommand("majordomus plan new --help")
		return
	}
	p.Printf("%s; the plan has %s", reason, formatStatusCounts(planCounts))
	p.printNextCommand("majordomus plan status")
}

func (p *Printer) printCriticalPath(path []string) {
	const maxShown = 12
	length := len(path)
	if length > maxShown {
		path = slices.Concat(path[:maxShown-2], []string{"…"}, path[length-1:])
	}
	if length > 1 {
		p.Printf("critical path, %s: %s", finding.FormatCount(length, "issue"), strings.Join(path, " -> "))
	}
}

func formatStatus(status issues.Status) Span {
	switch status {
	case issues.StatusDone:
		return Success(string(status))
	case issues.StatusActive, issues.StatusVerify:
		return Warning(string(status))
	case issues.StatusBlocked:
		return Failure(string(status))
	case issues.StatusCancelled, issues.StatusSuperseded:
		return Faint(string(status))
	}
	return Strong(string(status))
}

// formatProgress returns a bar and a label for the fraction of uncancelled issues that are done.
func formatProgress(counts result.StatusCounts) (bar, label Span) {
	uncancelledCount := counts.TotalCount - counts.CancelledCount
	if uncancelledCount == 0 {
		return Span{}, Faint("no issues")
	}
	return Success(FormatBar(float64(counts.DoneCount) / float64(uncancelledCount))),
		Plain(fmt.Sprintf("%d of %d", counts.DoneCount, uncancelledCount))
}

func formatStatusCounts(counts result.StatusCounts) string {
	label := func(count int, suffix string) string { return includeIf(count > 0, FormatCount(count)+" "+suffix) }
	return joinNonEmpty(", ",
		label(counts.DoneCount, "done"), label(counts.VerifyCount, "to verify"), label(counts.ActiveCount, "active"),
		label(counts.ReadyCount, "ready"), label(counts.BlockedCount, "blocked"), label(counts.CancelledCount, "cancelled"))
}

func formatIssueAttributes(issue result.IssueRow) string {
	return joinNonEmpty(", ",
		fmt.Sprintf("wave %d", issue.Wave),
		includeIf(issue.Milestone != "", "milestone "+issue.Milestone),
		includeIf(issue.Priority != "", "priority "+issue.Priority),
		includeIf(issue.Profile != "", "profile "+issue.Profile),
	)
}

func buildIssueTable(rows []result.IssueRow) (table Table) {
	for _, issue := range rows {
		table.AddRow(Strong(issue.ID), formatStatus(issue.Status), Plain(issue.Title))
	}
	return table
}

// formatForecastCell formats the cost of the remaining issues for a table. It returns "" if none remain.
func formatForecastCell(forecast result.GroupForecast) string {
	switch {
	case forecast.RemainingCount == 0:
		return ""
	case forecast.Range == nil:
		return "too little history"
	case forecast.Range.IssueCount < forecast.RemainingCount:
		return fmt.Sprintf("%s for %d of %d", formatCostRange(forecast.Range), forecast.Range.IssueCount, forecast.RemainingCount)
	}
	return formatCostRange(forecast.Range)
}

func formatCostRange(bounds *result.CostRange) string {
	low, high := formatDollars(bounds.Low), formatDollars(bounds.High)
	if low == high {
		return "about " + low
	}
	return low + " to " + high
}

// printForecast prints the plan's cost so far and its forecast, unless forecast is nil or the plan has no usage, and then budget, unless it is empty.
func (p *Printer) printForecast(forecast *result.Forecast, budget Span) {
	var table Table
	if forecast != nil && forecast.Plan.Spent.RequestCount > 0 {
		table = buildForecastTable(forecast.Plan)
	}
	if budget.Text != "" {
		table.AddRow(Faint("budget"), budget)
	}
	if len(table.Rows) > 0 {
		p.printTableBlock(table)
	}
}

// buildForecastTable returns the cost so far and the forecast, with their caveats.
func buildForecastTable(plan result.GroupForecast) Table {
	var table Table
	addLines := func(label string, texts ...string) {
		style := Plain
		for _, text := range dropEmpty(texts...) {
			table.AddRow(Faint(label), style(text))
			label = ""
			style = Faint
		}
	}
	billed := formatDollars(plan.Spent.BilledUSD)
	spent := formatEstimatedCost(plan.Spent) + includeIf(billed != "", "; "+billed+" billed")
	addLines("so far", spent,
		includeIf(formatDollars(plan.SubscriptionUSD) != "",
			formatDollars(plan.SubscriptionUSD)+" of the estimate is subscription usage, valued at list price"),
		includeIf(plan.Spent.UnpricedCount > 0, "the estimate excludes "+finding.FormatCount(plan.Spent.UnpricedCount, "request")+" with no price"),
		includeIf(plan.UnrecordedCount > 0, "no usage is recorded for "+finding.FormatCount(plan.UnrecordedCount, "finished issue")))

	historyNote := fmt.Sprintf("too little history (fewer than %d finished issues with a known cost) for %s",
		economics.TrustedSampleSize, finding.FormatList(plan.UndersampledProfiles, 3))
	switch bounds := plan.Range; {
	case bounds != nil:
		addLines("forecast",
			fmt.Sprintf("%s more for %s, estimated from %s", formatCostRange(bounds),
				finding.FormatCount(bounds.IssueCount, "remaining issue"), finding.FormatCount(bounds.SampleSize, "finished issue")),
			includeIf(bounds.IssueCount < plan.RemainingCount,
				fmt.Sprintf("none for %d more; %s", plan.RemainingCount-bounds.IssueCount, historyNote)))
	case plan.RemainingCount > 0:
		addLines("forecast", "none; "+historyNote)
	}
	return table
}
