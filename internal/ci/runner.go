package ci

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"majordomus/internal/finding"
	"majordomus/internal/render"
)

// GitHub's limits for one step.
const (
	maxAnnotationsPerLevel = 10
	maxSummaryBytes        = 1 << 20
)

// Syntax is the replacement for "##[" in one output format.
type Syntax string

// JSON and XML use escapes that a parser reverses. Text inserts a space.
const (
	Text Syntax = "## ["
	JSON Syntax = `#\u0023[`
	XML  Syntax = "#&#35;["
)

// RunnerLog wraps a stream that the GitHub Actions runner reads. The runner executes a line as a
// workflow command if it starts with "::" or contains "##[", so RunnerLog escapes both.
type RunnerLog struct {
	Stream io.Writer
	Syntax Syntax
}

// Write implements io.Writer. data must consist of complete lines.
func (l RunnerLog) Write(data []byte) (int, error) {
	var escaped strings.Builder
	for line := range strings.Lines(string(data)) {
		// The runner's prefix comparison ignores zero-width characters.
		if strings.HasPrefix(strings.TrimLeftFunc(line, isInvisible), ":") && l.Syntax == Text {
			escaped.WriteString(`\`)
		}
		escaped.WriteString(strings.ReplaceAll(line, "##[", string(l.Syntax)))
	}
	if _, err := io.WriteString(l.Stream, escaped.String()); err != nil {
		return 0, err
	}
	return len(data), nil
}

func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.In(r, unicode.Cf, unicode.Mark) }

// Annotate writes findings as annotations, which GitHub shows on the job's page and in the
// diff. If a level has more than GitHub shows, its last annotation counts the rest.
func (l RunnerLog) Annotate(findings []finding.Finding) {
	commands := map[finding.Level]string{finding.Fail: "error", finding.Warn: "warning", finding.Info: "notice"}
	for _, level := range []finding.Level{finding.Fail, finding.Warn, finding.Info} {
		shown := slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Level != level })
		if omittedCount := len(shown) - maxAnnotationsPerLevel + 1; omittedCount > 1 {
			message := fmt.Sprintf("%d more are in the step's summary and log", omittedCount)
			shown = append(shown[:maxAnnotationsPerLevel-1], finding.Finding{Message: message})
		}
		for _, f := range shown {
			fmt.Fprintf(l.Stream, "::%s %s::%s\n", commands[level], formatProperties(f), escapeData(render.FormatMessageAndFix(f)))
		}
	}
}

func formatProperties(f finding.Finding) string {
	escaper := strings.NewReplacer(":", "%3A", ",", "%2C")
	properties := "title=" + escaper.Replace(escapeData(finding.Sanitize(strings.TrimSpace("majordomus "+string(f.Code)))))
	if f.Path == "" {
		return properties
	}
	if f.Line > 0 {
		properties = fmt.Sprintf("line=%d,%s", f.Line, properties)
	}
	return "file=" + escaper.Replace(escapeData(finding.Sanitize(f.Path))) + "," + properties
}

// escapeData escapes sanitised lines of text for a workflow command.
func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\n", "%0A", "##[", string(Text)).Replace(text)
}

// AppendStepSummary appends markdown to the step summary at path. GitHub discards an oversized
// summary, so text that does not fit is truncated at a line boundary.
func AppendStepSummary(path, markdown string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > 0 {
		markdown = "\n" + markdown
	}
	_, err = file.WriteString(truncateMarkdown(markdown, maxSummaryBytes-int(info.Size())))
	return err
}

// truncateMarkdown returns at most maxBytes of markdown, with a notice in place of the omitted lines.
func truncateMarkdown(markdown string, maxBytes int) string {
	const notice = "\nOutput truncated; see the job's log for the rest.\n"
	switch {
	case len(markdown) <= maxBytes:
		return markdown
	case maxBytes < len(notice):
		return ""
	}
	return markdown[:strings.LastIndexByte(markdown[:maxBytes-len(notice)], '\n')+1] + notice
}

// AppendStepResult sets the step's output "result" in the runner's output file at path.
func AppendStepResult(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "result=%s\n", value)
	return errors.Join(err, file.Close())
}
