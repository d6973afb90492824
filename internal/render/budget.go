package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// PrintExempt prints new exemptions, and what they still need before they apply.
func (p *Printer) PrintExempt(exempt result.Exempt) {
	for _, exemption := range exempt.Exemptions {
		p.PrintLine(Strong(exemption.Task), Plain("  "+exemption.String()))
		p.Printf("wrote %s", exemption.Path)
	}
	p.printFindingsBlock(exempt.Findings)
}

// PrintExemptions lists exemptions with their states.
func (p *Printer) PrintExemptions(list result.ExemptionList) {
	if len(list.Exemptions) == 0 {
		p.Printf("no exemptions")
	}
	table := Table{Header: []string{"id", "task", "accepts", "until", "state", "by", "reason"}}
	for _, exemption := range list.Exemptions {
		table.AddRow(Plain(exemption.ID), Strong(exemption.Task), Plain(exemption.Description), Plain(formatDate(exemption.Until)),
			FormatExemptionState(exemption), Plain(exemption.Author), Plain(exemption.Reason))
	}
	p.PrintTable(table)
}

// FormatExemptionState describes whether exemption is expired, signed, approved or pending.
func FormatExemptionState(exemption result.ListedExemption) Span {
	switch {
	case exemption.Expired:
		return Faint("expired")
	case exemption.IsSignatureInvalid && !exemption.Approved:
		return Failure("invalid signature")
	case exemption.Signed:
		return Success("signed by " + exemption.Signer)
	case exemption.Approved:
		return Success("approved")
	}
	return Warning("pending")
}

// PrintBacktest prints the tasks that a policy would have warned about or refused, and their number.
func (p *Printer) PrintBacktest(evaluation result.Evaluation) {
	backtest := evaluation.Backtest
	switch {
	case backtest.TaskCount == 0:
		p.Printf("no task has usage to backtest a policy on")
		p.PrintFix("", "work on a branch, or see what was found: majordomus report --local")
		return
	case !backtest.HasLimits:
		p.PrintFindings(evaluation.Findings)
		p.Printf("%sno limit applies to any of the %s", includeIf(evaluation.Basis.PolicySource == "", "there is no policy, so "),
			finding.FormatCount(backtest.TaskCount, "task"))
		p.PrintFix("", "to suggest limits from their history: majordomus budget suggest")
		return
	}
	p.printViolations(evaluation)
	// The table already shows the exceeded limits. Print each of the other messages once.
	seenMessages := map[string]bool{}
	findings := slices.DeleteFunc(slices.Clone(evaluation.Findings), func(f finding.Finding) bool {
		isDuplicate := seenMessages[f.Message]
		seenMessages[f.Message] = true
		return isDuplicate || f.Code == result.OverBudget || f.Code == result.Exempted
	})
	for i := range findings {
		findings[i].Fix, _, _ = strings.Cut(findings[i].Fix, "\nor accept it")
	}
	p.printFindingsParagraph(findings)
	style := Success
	advice := "to suggest limits that fit this history: majordomus budget suggest"
	switch {
	case len(backtest.Refused) > 0:
		style = Failure
	case len(backtest.Warned) > 0:
		style = Warning
	case slices.ContainsFunc(evaluation.Verdicts, isWarnOnly):
		advice = "to enforce it, set budgets.mode to refuse and try again: majordomus budget backtest"
	default:
		advice = "once the policy is merged: majordomus check"
	}
	p.PrintLine(style(backtest.FormatSummary(0)), Faint(" (policy from "+evaluation.Basis.PolicySource+")"))
	p.PrintFix("", advice)
}

// PrintSuggestion prints each profile's statistics, and the YAML to paste into the policy.
func (p *Printer) PrintSuggestion(suggestion result.Suggestion) {
	for _, history := range suggestion.Profiles {
		p.EnsureBlankLine()
		p.printProfileHistory(history)
	}
	exclusions := joinNonEmpty(", ",
		formatNonZeroCount(suggestion.Excluded.InProgressCount, "task", " in progress"),
		formatNonZeroCount(suggestion.Excluded.AbandonedCount, "task", " that failed or was cancelled"),
		formatNonZeroCount(suggestion.Excluded.UnpricedCount, "task", " with unpriced usage"),
		formatNonZeroCount(suggestion.Excluded.IncompleteCount, "task", " with coverage gaps"),
		formatNonZeroCount(suggestion.Excluded.UnattributedRequestCount, "request", " with no task"))
	p.EnsureBlankLine()
	if exclusions != "" {
		p.printWrapped("", Faint, "excluded: "+exclusions)
		p.EnsureBlankLine()
	}
	if suggestion.YAML == "" {
		p.Printf("no task has usage to suggest a budget from")
		p.PrintFix("", "work on a branch, or see what was found: majordomus report --local")
		return
	}
	p.Printf("The 95th percentile plus 25%%, for %s:", policy.Path)
	p.EnsureBlankLine()
	p.PrintCodeBlock("yaml", suggestion.YAML) // safe unescaped: its names are quoted, ASCII and never at the start of a line
	p.EnsureBlankLine()
	p.PrintFix("", "then test the limits on past tasks: majordomus budget backtest")
}

func (p *Printer) printProfileHistory(history result.ProfileHistory) {
	tasks := finding.FormatCount(history.TaskCount, "finished task")
	if history.InProgressCount > 0 {
		tasks = fmt.Sprintf("%s, %d still in progress", finding.FormatCount(history.TaskCount, "task"), history.InProgressCount)
	}
	p.PrintLine(Strong(history.Profile), Plain("  "+tasks))
	table := Table{
		Indent: 2, RightAligned: []int{1, 2, 3, 5, 6},
		Header: []string{"", "median", "p95", "largest", "class", "current limit", "suggested", ""},
	}
	for _, s := range history.Statistics {
		formatOptional := func(amount decimal.NullDecimal) string {
			return includeIf(amount.Valid, s.Measure.Format(amount.Decimal))
		}
		table.AddRow(Plain(result.FormatMeasureName(s.Measure)), Plain(s.Measure.Format(s.Median)), Plain(s.Measure.Format(s.P95)),
			Plain(s.Measure.Format(s.Max)), Faint(string(s.Class)),
			Plain(formatOptional(s.Current)), Strong(formatOptional(s.Suggested)),
			Faint(includeIf(s.TaskCount < history.TaskCount, "of "+finding.FormatCount(s.TaskCount, "task"))))
	}
	p.PrintTable(table)
	if !slices.ContainsFunc(history.Statistics, func(s result.Statistic) bool { return s.Measure == policy.Dollars }) {
		p.PrintFix("  ", "no task has a complete cost, because a model is unpriced; to see which: majordomus report --local --by model")
	} else if history.SubscriptionCount > 0 {
		p.printWrapped("  ", Faint, "subscription usage, in "+finding.FormatCount(history.SubscriptionCount, "task")+", is valued at list price")
	}
	if !history.HasEnoughSamples {
		p.printWrapped("  ", Warning, fmt.Sprintf("the sample is too small: stay in warn mode until %d tasks have finished",
			economics.TrustedSampleSize))
	}
}
