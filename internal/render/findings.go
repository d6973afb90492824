package render

import (
	"errors"
	"strings"

	"majordomus/internal/finding"
)

// PrintFindings prints each finding with its location and its fix.
func (p *Printer) PrintFindings(findings []finding.Finding) {
	for _, f := range findings {
		style := Faint
		switch f.Level {
		case finding.Fail:
			style = Failure
		case finding.Warn:
			style = Warning
		}
		p.PrintLine(style(string(f.Level)), Plain("  "), Strong(string(f.Code)), Plain("  "+f.Message))
		if f.Path != "" {
			p.PrintLine(Plain("      "), Faint(finding.FormatLocation(f.Path, f.Line)))
		}
		p.PrintFix("      ", f.Fix)
	}
}

// printFindingsBlock prints findings after a blank line, unless there are none.
func (p *Printer) printFindingsBlock(findings []finding.Finding) {
	if len(findings) > 0 {
		p.EnsureBlankLine()
		p.PrintFindings(findings)
	}
}

// printFindingsParagraph prints findings between blank lines. With no findings it prints one blank line.
func (p *Printer) printFindingsParagraph(findings []finding.Finding) {
	p.printFindingsBlock(findings)
	p.EnsureBlankLine()
}

// printTruncatedFindings prints findings, but only the first few of a large group with one level and code.
func (p *Printer) printTruncatedFindings(findings []finding.Finding) {
	const maxGroupSize, truncatedSize = 20, 5
	type groupKey struct {
		level finding.Level
		code  finding.Code
	}
	groupSizes := map[groupKey]int{}
	for _, f := range findings {
		groupSizes[groupKey{f.Level, f.Code}]++
	}
	seenCounts := map[groupKey]int{}
	for _, f := range findings {
		key := groupKey{f.Level, f.Code}
		seenCounts[key]++
		switch {
		case groupSizes[key] <= maxGroupSize || seenCounts[key] <= truncatedSize:
			p.PrintFindings([]finding.Finding{f})
		case seenCounts[key] == truncatedSize+1:
			message := "and " + finding.FormatCount(groupSizes[key]-truncatedSize, "more finding") + " of this kind; --json lists them all"
			p.PrintFindings([]finding.Finding{{Level: f.Level, Code: f.Code, Message: message}})
		}
	}
}

// PrintFix prints each line of fix after indent, and highlights a command at the end of a line.
func (p *Printer) PrintFix(indent, fix string) {
	for line := range strings.Lines(fix) {
		line = strings.TrimSuffix(line, "\n")
		if before, after, found := strings.Cut(line, ": majordomus "); found {
			p.PrintLine(Plain(indent+before+": "), Command("majordomus "+after))
		} else if strings.HasPrefix(line, "majordomus ") || strings.HasPrefix(line, "git ") {
			p.PrintLine(Plain(indent), Command(line))
		} else {
			p.PrintLine(Plain(indent + line))
		}
	}
}

// PrintError prints err, and its fix if it has one.
func (p *Printer) PrintError(err error) {
	p.PrintLine(Failure("majordomus:"), Plain(" "+err.Error()))
	if findingErr, ok := errors.AsType[*finding.Error](err); ok {
		p.PrintFix("  ", findingErr.Fix)
	}
}

// FormatMessageAndFix returns the sanitised message of f, followed by the lines of its fix.
func FormatMessageAndFix(f finding.Finding) string {
	lines := []string{finding.Sanitize(f.Message)}
	for line := range strings.Lines(f.Fix) {
		lines = append(lines, finding.Sanitize(strings.TrimSuffix(line, "\n")))
	}
	return strings.Join(lines, "\n")
}
