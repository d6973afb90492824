package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
	"majordomus/usage"
)

// PrintEvaluation prints the usage, then the findings, then the outcome.
func (p *Printer) PrintEvaluation(evaluation result.Evaluation) {
	p.printTasks(evaluation)
	p.PrintTopDrivers(evaluation, false)
	if len(evaluation.Findings) > 0 {
		p.EnsureBlankLine()
		p.printTruncatedFindings(evaluation.Findings)
	}
	p.EnsureBlankLine()
	p.printPriceList(evaluation)
	p.PrintLine(formatOutcome(evaluation), formatPolicySource(evaluation.Basis, "no policy is committed yet; majordomus init writes one to commit"))
}

// printPriceList names the price list, if a task of evaluation has dollars that were computed from it.
func (p *Printer) printPriceList(evaluation result.Evaluation) {
	if slices.ContainsFunc(evaluation.Tasks, func(task result.Task) bool { return hasListPrices(task.Totals) }) {
		p.PrintLine(Faint("list prices are from " + evaluation.Basis.PriceList))
	}
}

func hasListPrices(totals economics.Totals) bool {
	return formatDollars(totals.EstimatedUSD)+formatDollars(totals.AssumedUSD) != ""
}

// formatPolicySource names the policy of basis in parentheses. It uses noPolicyText if usage was evaluated without one.
func formatPolicySource(basis result.Basis, noPolicyText string) Span {
	if basis.PolicySource != "" {
		return Faint(" (policy from " + basis.PolicySource + ")")
	}
	return Faint(includeIf(basis.PriceList != "", " ("+noPolicyText+")"))
}

// formatOutcome summarises the outcome of evaluation and its cause in one line.
func formatOutcome(evaluation result.Evaluation) Span {
	stateCounts := map[economics.State]int{}
	for _, v := range evaluation.Verdicts {
		if !v.IsVacuous() {
			stateCounts[v.State]++
		}
	}
	counts := joinNonEmpty(", ",
		formatExceededCount(evaluation.Verdicts),
		formatNonZeroCount(stateCounts[economics.Unsure], "budget", " unsure"),
		formatNonZeroCount(len(evaluation.Exemptions), "exemption", " used"))
	// A warn-only budget must not appear to be the cause of a refusal.
	budgetRefuses := slices.ContainsFunc(evaluation.Verdicts, func(v economics.Verdict) bool { return isViolation(v) && !isWarnOnly(v) })
	failureCount := finding.CountByLevel(evaluation.Findings, finding.Fail)
	switch {
	case counts == "":
		warningCount := finding.CountByLevel(evaluation.Findings, finding.Warn)
		counts = joinNonEmpty(", ", formatNonZeroCount(failureCount, "failure", ""), formatNonZeroCount(warningCount, "warning", ""))
	case evaluation.Outcome == result.Refuse && !budgetRefuses:
		counts = finding.FormatCount(failureCount, "failure") + ", " + counts
	}
	counts = cmp.Or(counts, formatNonZeroCount(stateCounts[economics.Within], "budget", " within limit"))
	outcome := map[result.Outcome]Span{
		result.Pass: Success("passed"), result.Warn: Warning("passed with warnings"),
		result.Refuse: Failure("refused"), result.ApprovalRequired: Warning("pending approval"),
	}[evaluation.Outcome]
	outcome.Text += includeIf(counts != "", ": "+counts)
	return outcome
}

// formatExceededCount counts the exceeded budgets. If any of them refuses, those that only warn are counted separately.
func formatExceededCount(verdicts []economics.Verdict) string {
	var refusalCount, warningCount int
	for _, v := range verdicts {
		switch {
		case v.State != economics.Over || v.IsVacuous():
		case isWarnOnly(v):
			warningCount++
		default:
			refusalCount++
		}
	}
	if refusalCount == 0 || warningCount == 0 {
		return formatNonZeroCount(refusalCount+warningCount, "budget", " exceeded")
	}
	return fmt.Sprintf("%s exceeded, %d more in warn mode", finding.FormatCount(refusalCount, "budget"), warningCount)
}

// maxDetailedTasks is the largest number of tasks that are printed individually.
const maxDetailedTasks = 8

// printTasks prints each task's usage against its limits, and then the limits that tasks share. Above
// maxDetailedTasks it prints only the violations.
func (p *Printer) printTasks(evaluation result.Evaluation) {
	evaluation.Verdicts = slices.DeleteFunc(slices.Clone(evaluation.Verdicts), economics.Verdict.IsVacuous)
	if len(evaluation.Tasks) > maxDetailedTasks {
		p.printTaskSummary(evaluation)
		return
	}
	verdictsByTask := map[string][]economics.Verdict{}
	var shared gaugeList
	for _, verdict := range evaluation.Verdicts {
		if verdict.Scope.IsPerTask() {
			verdictsByTask[verdict.Task] = append(verdictsByTask[verdict.Task], verdict)
		} else {
			shared.addVerdict(verdict.Limit.Name, verdict)
		}
	}
	for _, task := range evaluation.Tasks {
		p.EnsureBlankLine()
		for _, note := range p.printTask(task, verdictsByTask[task.ID]) {
			// A note under a task also explains the shared limits that the task counts towards.
			shared.notes = slices.DeleteFunc(shared.notes, func(other string) bool {
				return other == note || isSubscriptionNote(other) && isSubscriptionNote(note)
			})
		}
	}
	if len(shared.rows) > 0 {
		p.EnsureBlankLine()
		p.PrintLine(Strong("shared limits"))
		p.printGauges(shared)
	}
}

func isSubscriptionNote(note string) bool { return strings.Contains(note, "on a subscription") }

// printTask prints one task, and returns the notes that it printed.
func (p *Printer) printTask(task result.Task, verdicts []economics.Verdict) []string {
	heading := []Span{Strong(task.ID), Plain(includeIf(task.Title != "", "  "+task.Title)), Faint("  (" + task.Profile + ")")}
	isUsed := func(v economics.Verdict) bool { return isViolation(v) || !v.Needed().IsZero() }
	switch {
	case task.Enforced:
	case task.RequestCount == 0 && !slices.ContainsFunc(verdicts, isUsed):
		verdicts = nil
	default:
		heading = append(heading, Faint("  warning only: the change adds no new work on this task"))
	}
	p.PrintLine(heading...)

	var list gaugeList
	for _, v := range verdicts {
		list.addVerdict(result.FormatMeasureName(v.Limit.Measure), v)
	}
	// addUnlimitedRow adds a row for an amount that no verdict covers, and reports whether it did.
	addUnlimitedRow := func(measure policy.Measure, class usage.ClassName, amount string) bool {
		isLimited := slices.ContainsFunc(verdicts, func(v economics.Verdict) bool {
			return v.Class == class && (v.Limit.Measure == measure || measure == policy.Tokens && v.Limit.Measure == policy.FreshTokens)
		})
		if amount == "" || isLimited {
			return false
		}
		list.rows = append(list.rows, []Span{
			Plain(result.FormatMeasureName(measure)), {}, Plain(amount), {}, Faint(string(class)), {}, Faint("no limit"),
		})
		return true
	}
	if task.RequestCount > 0 {
		addUnlimitedRow(policy.Tokens, usage.Reported{}.Name(), formatTokens(task.Tokens))
		addUnlimitedRow(policy.Tokens, usage.Estimated{}.Name(), formatTokens(task.EstimatedTokens))
	}
	hasUnlimitedCost := addUnlimitedRow(policy.Dollars, usage.Estimated{}.Name(), FormatCost(task.Totals))
	if hasUnlimitedCost {
		addUnlimitedRow(policy.Dollars, usage.Assumed{}.Name(), formatDollars(task.AssumedUSD))
		list.addNote("cost", includeIf(task.UnpricedCount > 0, finding.FormatCount(task.UnpricedCount, "request")+" with no price"))
		list.addNote("cost", formatNonZeroCount(task.SubscriptionCount, "request", " on a subscription, valued at list price"))
	}
	addUnlimitedRow(policy.Dollars, usage.Billed{}.Name(), formatDollars(task.BilledUSD))
	list.addNote("cost", formatMedianComparison(task))
	p.printGauges(list)
	if len(list.rows) == 0 {
		p.PrintLine(Faint("  no usage data"))
	}
	p.printContract(task)
	return list.notes
}

// formatMedianComparison compares the estimate for task with its profile's median. It returns "" if there is none.
func formatMedianComparison(task result.Task) string {
	if task.Median == nil {
		return ""
	}
	text := fmt.Sprintf("median of the last %d merged %s tasks: %s", len(task.Median.Tasks), task.Profile,
		formatDollars(task.Median.MedianUSD))
	cost, _ := task.EstimatedUSD.Amount()
	if median, _ := task.Median.MedianUSD.Amount(); median.IsPositive() && task.UnpricedCount == 0 {
		if ratio := cost.Div(median); ratio.GreaterThanOrEqual(decimal.New(1, -1)) {
			return text + "; this task is " + ratio.StringFixed(1) + "× that"
		}
	}
	return text
}

// printTaskSummary prints the violations of a large set of tasks, and counts the remaining tasks.
func (p *Printer) printTaskSummary(evaluation result.Evaluation) {
	isPrinted := p.printViolations(evaluation)
	hasLimit := map[string]bool{}
	for _, verdict := range evaluation.Verdicts {
		hasLimit[verdict.Task] = true
	}
	var withinCount, unlimitedCount, noUsageCount int
	for _, task := range evaluation.Tasks {
		switch {
		case isPrinted[task.ID]:
		case hasLimit[task.ID]:
			withinCount++
		case task.RequestCount == 0:
			noUsageCount++
		default:
			unlimitedCount++
		}
	}
	p.EnsureBlankLine()
	if withinCount > 0 {
		qualifier := includeIf(len(isPrinted) > 0, "other ")
		p.Printf("%s within budget; use --json for details", finding.FormatCount(withinCount, qualifier+"task"))
	}
	if noUsageCount > 0 {
		p.Printf("%s with no usage data", finding.FormatCount(noUsageCount, "task"))
	}
	if unlimitedCount > 0 {
		p.Printf("%s with no limit; use --json for details", finding.FormatCount(unlimitedCount, "task"))
	}
}

// printViolations prints a row for each verdict that is not within its limit, grouped by task with the most severe
// task first. It returns the set of tasks that it printed.
func (p *Printer) printViolations(evaluation result.Evaluation) map[string]bool {
	rankSeverity := func(v economics.Verdict) int {
		switch {
		case !isViolation(v):
			return 0
		case isWarnOnly(v):
			return 1
		}
		return 2
	}
	maxSeverity := map[string]int{}
	maxUtilization := map[string]float64{}
	printedTasks := map[string]bool{}
	verdicts := slices.DeleteFunc(slices.Clone(evaluation.Verdicts), func(v economics.Verdict) bool { return v.State == economics.Within })
	for _, v := range verdicts {
		maxSeverity[v.Task] = max(maxSeverity[v.Task], rankSeverity(v))
		maxUtilization[v.Task] = max(maxUtilization[v.Task], ComputeUtilization(v))
		printedTasks[v.Task] = true
	}
	slices.SortStableFunc(verdicts, func(a, b economics.Verdict) int {
		return cmp.Or(cmp.Compare(maxSeverity[b.Task], maxSeverity[a.Task]),
			cmp.Compare(maxUtilization[b.Task], maxUtilization[a.Task]), cmp.Compare(a.Task, b.Task))
	})
	table := Table{Header: []string{"mode", "task", "limit", "used", "maximum", "class", "state"}, RightAligned: []int{3, 4}}
	for _, v := range verdicts {
		style := selectVerdictStyle(v)
		table.AddRow(style(string(v.Limit.Mode)), Strong(v.Task), Plain(v.Limit.Name), Plain(formatConsumed(v)),
			Plain(v.Limit.Measure.Format(v.Max)), Faint(formatVerdictClass(v)), style(FormatVerdictState(v)))
	}
	p.PrintTable(table)
	return printedTasks
}
