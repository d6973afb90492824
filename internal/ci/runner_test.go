package ci_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/ci"
	"majordomus/internal/finding"
)

func TestAnnotate_WritesAtMostTenPerLevel(t *testing.T) {
	for _, failureCount := range []int{10, 11, 40} {
		var output strings.Builder
		findings := slices.Repeat([]finding.Finding{{Level: finding.Fail, Message: "failure"}}, failureCount)
		ci.RunnerLog{Stream: &output}.Annotate(append(findings, finding.Finding{Level: finding.Warn, Message: "warning"}))
		actual := output.String()
		hasOmittedCount := strings.Contains(actual, " more ")
		if strings.Count(actual, "::error ") != 10 || strings.Count(actual, "::warning ") != 1 || hasOmittedCount != (failureCount > 10) {
			t.Errorf("annotations for %d failures:\n%s", failureCount, actual)
		}
	}
}

func TestAnnotate_EscapesPropertiesAndMessage(t *testing.T) {
	var output strings.Builder
	ci.RunnerLog{Stream: &output}.Annotate([]finding.Finding{{
		Level: finding.Warn, Code: "c", Path: "a,b::c%", Line: 2, Message: "100%0A\n::error::x", Fix: "one\ntwo\r",
	}})
	const expected = "::warning file=a%2Cb%3A%3Ac%25,line=2,title=majordomus c::100%250A ::error::x%0Aone%0Atwo \n"
	if output.String() != expected {
		t.Errorf("annotation = %q, expected %q", output.String(), expected)
	}
}

func TestWrite_EscapesWorkflowCommands(t *testing.T) {
	for input, expected := range map[string]string{
		"a::b\n ::error::x\n": "a::b\n\\ ::error::x\n",
		"\u200b::error::x\n":  "\\\u200b::error::x\n",
		"a ###[error]x\n":     "a ### [error]x\n",
	} {
		var output strings.Builder
		_, err := ci.RunnerLog{Stream: &output, Syntax: ci.Text}.Write([]byte(input))
		if err != nil || output.String() != expected {
			t.Errorf("Write(%q) = %q, %v, expected %q", input, output.String(), err, expected)
		}
	}
}

func TestSummary_IsTruncatedToFitAfterExistingText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "summary")
	for _, text := range []string{strings.Repeat("earlier\n", 100_000), "result\n" + strings.Repeat("`é`\n", 300_000), strings.Repeat("late\n", 50)} {
		if err := ci.AppendStepSummary(path, text); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(path)
	actual := string(data)
	if err != nil || len(actual) > 1<<20 || !strings.Contains(actual, "earlier\n\nresult\n") || !strings.Contains(actual, "`é`\n\nOutput truncated") {
		t.Errorf("summary has %d bytes and ends in %q (%v)", len(actual), actual[max(len(actual)-80, 0):], err)
	}
}
