// Package finding defines the diagnostics that commands report.
//
// A [Finding] is part of a result: findings are collected, sorted and printed.
// An [Error] means that there is no result. Both include a suggested fix.
package finding

import (
	"cmp"
	"slices"
)

// Level is the severity of a finding.
type Level string

// The levels, most severe first.
const (
	Fail Level = "FAIL"
	Warn Level = "WARN"
	Info Level = "INFO"
)

// Code identifies a kind of finding. Scripts depend on it, so its meaning must not change.
// Each code is a constant in the package that reports it, and has a row in docs/findings.md.
type Code string

// Finding is a failure, a warning or an informational message.
type Finding struct {
	Level   Level  `json:"level" jsonschema:"enum=FAIL,enum=WARN,enum=INFO"`
	Code    Code   `json:"code"`
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Path is relative to the repository root, with forward slashes.
	Path string `json:"path,omitempty"`
	Line int    `json:"line,omitempty"`
	// Fix is a command to run or an edit to make.
	Fix string `json:"fix,omitempty"`
}

// Sort orders findings by descending severity, then by subject, code and location, and removes duplicates.
func Sort(findings []Finding) []Finding {
	levels := []Level{Fail, Warn, Info}
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(slices.Index(levels, a.Level), slices.Index(levels, b.Level)),
			cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(a.Code, b.Code),
			cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Fix, b.Fix),
		)
	})
	return slices.Compact(findings)
}

// CountByLevel returns the number of findings that have level.
func CountByLevel(findings []Finding, level Level) int {
	count := 0
	for _, finding := range findings {
		if finding.Level == level {
			count++
		}
	}
	return count
}
