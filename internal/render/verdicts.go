package render

import (
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/policy"
	"majordomus/usage"
)

func selectStateStyle(state economics.State) Style {
	switch state {
	case economics.Within:
		return Success
	case economics.Over:
		return Failure
	}
	return Warning
}

// selectVerdictStyle is selectStateStyle, except that exceeding a warn-only limit is a warning.
func selectVerdictStyle(verdict economics.Verdict) Style {
	if verdict.State == economics.Over && isWarnOnly(verdict) {
		return Warning
	}
	return selectStateStyle(verdict.State)
}

func isViolation(verdict economics.Verdict) bool {
	return verdict.State == economics.Over || verdict.State == economics.Unsure
}

func isWarnOnly(verdict economics.Verdict) bool { return verdict.Limit.Mode != policy.Refuse }

// ComputeUtilization returns the fraction of its limit that verdict uses. 1 is the whole limit.
func ComputeUtilization(verdict economics.Verdict) float64 {
	if verdict.Max.IsZero() {
		return float64(verdict.Needed().Sign())
	}
	return verdict.Needed().Div(verdict.Max).InexactFloat64()
}

// FormatVerdictState describes how far verdict is over or under its limit.
func FormatVerdictState(verdict economics.Verdict) string {
	measure := verdict.Limit.Measure
	switch verdict.State {
	case economics.Over:
		return "over by " + measure.Format(verdict.Excess())
	case economics.Unsure:
		return "unsure"
	case economics.Exempt:
		return "exempt, " + measure.Format(verdict.Remaining()) + " left"
	}
	return measure.Format(verdict.Remaining()) + " left"
}

// formatConsumed formats the amount that verdict has consumed, so that an unknown amount never appears as zero.
func formatConsumed(verdict economics.Verdict) string {
	used := verdict.Limit.Measure.Format(verdict.Consumed)
	if len(verdict.AssumedModels) > 0 {
		assumed := policy.Dollars.Format(verdict.Assumed)
		used = assumed + includeIf(!verdict.Consumed.IsZero(), " assumed + "+used)
	}
	switch {
	case len(verdict.AssumedModels) == 0 && verdict.Consumed.IsZero() && (verdict.IsPartial() || verdict.State == economics.Unsure):
		used = "unknown"
	case verdict.IsPartial():
		used = "at least " + used
	}
	if !verdict.Requested.IsZero() {
		used += " + " + verdict.Limit.Measure.Format(verdict.Requested)
	}
	return used
}

// FormatVerdictUsage describes what verdict has consumed of its maximum: "$1.32 of $1.00 estimated".
func FormatVerdictUsage(verdict economics.Verdict) string {
	return formatConsumed(verdict) + " of " + verdict.Limit.Measure.Format(verdict.Max) + " " + formatVerdictClass(verdict)
}

// formatVerdictClass returns the class of the last amount of [formatConsumed].
func formatVerdictClass(verdict economics.Verdict) string {
	if len(verdict.AssumedModels) > 0 && verdict.Consumed.IsZero() {
		return string(usage.Assumed{}.Name())
	}
	return string(verdict.Class)
}

// gaugeList collects the rows that compare usage with limits, and the notes below them.
type gaugeList struct {
	rows [][]Span
	// notes is ordered by the first row that each note applies to.
	notes        []string
	labelsByNote map[string][]string
}

func (g *gaugeList) addVerdict(label string, verdict economics.Verdict) {
	used := formatConsumed(verdict)
	window := includeIf(verdict.Limit.IsPerAction, verdict.FormatWindow()) // other limits have their window in their name
	isBudgetInLabel := verdict.Spender != "" && !verdict.IsShared || verdict.Scope == economics.MilestoneScope
	if isBudgetInLabel {
		label = strings.TrimSpace(label + " " + verdict.Budget)
	}
	style := selectVerdictStyle(verdict)
	g.rows = append(g.rows, []Span{
		Plain(label), style(FormatBar(ComputeUtilization(verdict))), Plain(used), Plain("of " + verdict.Limit.Measure.Format(verdict.Max)),
		Faint(formatVerdictClass(verdict)), Faint(window), style(FormatVerdictState(verdict)),
	})
	if verdict.IsShared && verdict.Period != "" && !isBudgetInLabel {
		g.addNote(label, used+" in "+verdict.Spender)
	}
	for note := range strings.SplitSeq(verdict.Note, "; ") {
		g.addNote(label, note)
	}
}

func (g *gaugeList) addNote(label, note string) {
	if note == "" || slices.Contains(g.labelsByNote[note], label) {
		return
	}
	if g.labelsByNote == nil {
		g.labelsByNote = map[string][]string{}
	}
	if g.labelsByNote[note] == nil {
		g.notes = append(g.notes, note)
	}
	g.labelsByNote[note] = append(g.labelsByNote[note], label)
}

func (p *Printer) printGauges(list gaugeList) {
	table := Table{Indent: 2, RightAligned: []int{2}, Rows: list.rows}
	if p.Markdown {
		table.Header = []string{"limit", "", "used", "maximum", "class", "window", "state"}
	}
	p.PrintTable(table)
	for _, note := range list.notes {
		// The label comes first because a note can start with a model's name, which must not start a line in a CI log.
		label := strings.Join(list.labelsByNote[note], ", ")
		if len(list.labelsByNote[note]) == len(list.rows) && len(list.rows) > 1 {
			label = "note"
		}
		p.printWrapped("  ", Faint, label+": "+note)
	}
}
