// Package render formats the documents of package result for people and for programs.
//
// A [Printer] lays out lines and tables for a terminal or as Markdown. All text
// passes through it, so that an untrusted name can neither send escape sequences
// to the terminal nor inject markup.
//
// Start at [Printer.PrintEvaluation]. Each file contains the layouts of one group of
// commands, or one output format. The layouts share printer.go, table.go, format.go,
// findings.go and verdicts.go.
package render

import (
	"fmt"
	"strings"

	"majordomus/internal/finding"
)

// Span is a piece of text in one style.
type Span struct {
	Text string
	// sgr is the ANSI Select Graphic Rendition parameter. It is empty for plain text.
	sgr       string
	isCommand bool
}

// Style is a constructor of spans, such as [Plain] or [Failure].
type Style = func(text string) Span

// Plain returns unstyled text.
func Plain(text string) Span { return Span{Text: text} }

// Strong returns bold text.
func Strong(text string) Span { return Span{Text: text, sgr: "1"} }

// Faint returns dimmed text.
func Faint(text string) Span { return Span{Text: text, sgr: "2"} }

// Failure returns red text.
func Failure(text string) Span { return Span{Text: text, sgr: "31"} }

// Success returns green text.
func Success(text string) Span { return Span{Text: text, sgr: "32"} }

// Warning returns yellow text.
func Warning(text string) Span { return Span{Text: text, sgr: "33"} }

// Command returns cyan text, which is a code span in Markdown.
func Command(text string) Span { return Span{Text: text, sgr: "36", isCommand: true} }

// Printer buffers a command's output. The zero value prints plain text.
type Printer struct {
	Color, Markdown bool
	out             strings.Builder
}

// String returns everything printed so far.
func (p *Printer) String() string { return p.out.String() }

// PrintLine prints spans as one line, without trailing spaces.
func (p *Printer) PrintLine(spans ...Span) {
	var line strings.Builder
	for _, span := range spans {
		line.WriteString(p.formatSpan(span))
	}
	text := strings.TrimRight(line.String(), " ")
	if p.Markdown && text != "" {
		text = strings.TrimLeft(text, " ") + "  "
	}
	p.out.WriteString(text + "\n")
}

// Printf prints one formatted line in the plain style.
func (p *Printer) Printf(format string, args ...any) {
	p.PrintLine(Plain(fmt.Sprintf(format, args...)))
}

// EnsureBlankLine prints a blank line, unless the output is empty or already ends with one.
func (p *Printer) EnsureBlankLine() {
	if text := p.out.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		p.out.WriteByte('\n')
	}
}

// PrintRaw prints text unchanged. The caller must have escaped it.
func (p *Printer) PrintRaw(text string) { p.out.WriteString(text) }

// PrintCodeBlock prints text like [Printer.PrintRaw], inside a fence for language if the output is Markdown.
func (p *Printer) PrintCodeBlock(language, text string) {
	if p.Markdown {
		text = "```" + language + "\n" + text + "```\n"
	}
	p.PrintRaw(text)
}

// PrintLines prints each of lines in the plain style.
func (p *Printer) PrintLines(lines []string) {
	for _, line := range lines {
		p.PrintLine(Plain(line))
	}
}

func (p *Printer) formatSpan(span Span) string {
	text := finding.Sanitize(span.Text)
	switch {
	case strings.TrimSpace(text) == "":
		return text
	case p.Markdown && span.isCommand:
		return formatCodeSpan(text)
	case p.Markdown:
		return escapeMarkdown(text)
	case p.Color && span.sgr != "":
		return "\x1b[" + span.sgr + "m" + text + "\x1b[0m"
	}
	return text
}

// lineWidth is the column at which prose wraps.
const lineWidth = 100

// wrapText splits text between words into lines of at most maxWidth columns. Markdown is not wrapped.
func (p *Printer) wrapText(text string, maxWidth int) []string {
	if p.Markdown || measureWidth(Plain(text)) <= maxWidth {
		return []string{text}
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		// A CI runner interprets a line with one of these prefixes as a command.
		isCIDirective := strings.HasPrefix(word, "::") || strings.HasPrefix(word, "##")
		if last := len(lines) - 1; last >= 0 && (isCIDirective || measureWidth(Plain(lines[last]+" "+word)) <= maxWidth) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// printWrapped prints text wrapped to lineWidth, with a hanging indent.
func (p *Printer) printWrapped(indent string, style Style, text string) {
	const hangingIndent = "  "
	for i, line := range p.wrapText(text, lineWidth-len(indent)-len(hangingIndent)) {
		p.PrintLine(Plain(indent+includeIf(i > 0, hangingIndent)), style(line))
	}
}

func (p *Printer) printNextCommand(command string) {
	if command != "" {
		p.PrintLine(Plain("next: "), Command(command))
	}
}

// stageCommand stages every file that a command can write.
const stageCommand = "git add :/.ai"

// printStagingHint prints how to stage paths, unless it is empty.
func (p *Printer) printStagingHint(paths []string) {
	if len(paths) > 0 {
		p.PrintLine(Plain("wrote "+finding.FormatCount(len(paths), "file")+"; to stage for your next commit: "), Command(stageCommand))
	}
}
