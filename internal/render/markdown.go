package render

import (
	"html"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/result"
)

// PrintComment prints evaluation as Markdown for a pull request. The outcome and the fixes come first, and no
// markup spans lines, so the output can be truncated at any line.
func (p *Printer) PrintComment(evaluation result.Evaluation) {
	p.printHeading("###", "majordomus "+formatOutcome(evaluation).Text)
	isPrinted := p.printRequestedExemptions(evaluation)
	var exemptions []finding.Finding
	for _, f := range evaluation.Findings {
		if f.Code == result.Exempted {
			exemptions = append(exemptions, f)
		} else if !isPrinted[f] {
			p.printFindingItem(f)
		}
	}
	if evaluation.Outcome == result.Refuse && slices.ContainsFunc(evaluation.Violations, func(v result.Violation) bool { return v.CausesRefusal }) {
		p.EnsureBlankLine()
		p.PrintRaw("**Next:** to ask for an exemption, the author runs the command above with a reason, commits and pushes. A reviewer then approves.\n")
	}
	carried, own := splitCarried(evaluation)
	if len(own.Tasks)+len(own.Verdicts) > 0 {
		p.printHeading("####", "Usage against budget")
		p.printTasks(own)
		p.PrintTopDrivers(own, true)
	}
	if len(carried) > 0 {
		p.EnsureBlankLine()
		p.printCarried(carried)
	}
	if len(exemptions) > 0 {
		p.printHeading("####", "Exemptions used")
	}
	for _, f := range exemptions {
		p.PrintRaw("- ")
		p.PrintLine(Command(f.Subject), Plain(" "+f.Message))
	}

	basis := evaluation.Basis
	footer := joinNonEmpty(" · ",
		includeIf(basis.Head != basis.Base, abbreviateCommit(basis.Head)+" against "+abbreviateCommit(basis.Base)),
		includeIf(basis.PolicySource != "", "policy from "+basis.PolicySource),
		includeIf(basis.PolicySource == "" && basis.PriceList != "", "no policy is committed yet (majordomus init writes one to commit)"),
		includeIf(basis.PriceList != "", "prices: "+basis.PriceList))
	if footer != "" {
		p.EnsureBlankLine()
		p.PrintRaw("<sub>" + escapeMarkdown(footer) + "</sub>\n")
	}
}

// printRequestedExemptions prints each exemption that awaits approval, and returns the findings that it covers.
func (p *Printer) printRequestedExemptions(evaluation result.Evaluation) map[finding.Finding]bool {
	isPrinted := map[finding.Finding]bool{}
	for _, e := range evaluation.AddedExemptions {
		i := slices.IndexFunc(evaluation.Findings, func(f finding.Finding) bool { return f.Code == result.ExemptionPending && f.Path == e.Path })
		if i < 0 {
			continue
		}
		pending := evaluation.Findings[i]
		p.printHeading("####", "Exemption requested")
		p.PrintLine(Plain("For "), Command(e.Task), Plain(", "+e.Author+" asks for "+e.Description+", until "+e.Until.Time().Format(time.DateOnly)+":"))
		p.PrintRaw("\n> " + escapeMarkdown(e.Reason) + "\n\n")
		if e.IsSignatureInvalid {
			p.PrintLine(Plain(pending.Message))
		}
		p.PrintRaw("**Next:** ")
		p.PrintFix("", pending.Fix)
		p.EnsureBlankLine()
		for _, f := range evaluation.Findings {
			isPrinted[f] = isPrinted[f] || f == pending || f.Code == result.ExemptionAdded && f.Path == e.Path
		}
	}
	return isPrinted
}

// PrintErrorComment replaces [Printer.PrintComment] when the error f prevented the evaluation.
func (p *Printer) PrintErrorComment(f finding.Finding) {
	p.printHeading("###", "majordomus could not evaluate the change")
	p.printFindingItem(f)
}

func (p *Printer) printHeading(level, text string) {
	p.EnsureBlankLine()
	p.PrintRaw(level + " " + escapeMarkdown(text) + "\n\n")
}

func (p *Printer) printFindingItem(f finding.Finding) {
	p.PrintRaw("- **" + string(f.Level) + "** ")
	line := []Span{Command(string(f.Code)), Plain(" " + f.Message)}
	if f.Path != "" {
		line = append(line, Plain(" ("), Command(finding.FormatLocation(f.Path, f.Line)), Plain(")"))
	}
	p.PrintLine(line...)
	for step := range strings.Lines(f.Fix) {
		p.PrintRaw("  - ")
		p.PrintFix("", step)
	}
}

// escapeMarkdown escapes text so that it forms no Markdown syntax, and no mention or link on GitHub or GitLab.
func escapeMarkdown(text string) string {
	text = finding.Sanitize(text)
	var escaped strings.Builder
	isAlphanumericAt := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i]|0x20 >= 'a' && text[i]|0x20 <= 'z' || text[i] >= '0' && text[i] <= '9')
	}
	for i, r := range text {
		switch {
		case strings.ContainsRune("<>&", r):
			escaped.WriteString(html.EscapeString(string(r)))
		case r == '@' || r == ':' && strings.HasPrefix(text[i:], "://"):
			escaped.WriteString(string(r) + "&#8203;")
		case strings.ContainsRune("\\`*[]|~#", r),
			r == '_' && (!isAlphanumericAt(i-1) || !isAlphanumericAt(i+1)),
			strings.ContainsRune("-+=", r) && i == 0 && !isAlphanumericAt(1):
			escaped.WriteString(`\` + string(r))
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// formatCodeSpan returns the sanitised text as a code span, with a delimiter that text does not contain.
func formatCodeSpan(text string) string {
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
