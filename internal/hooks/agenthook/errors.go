package agenthook

import (
	"errors"
	"strings"

	"majordomus/internal/finding"
)

// formatErrorNotice includes the fix of err, because `doctor` fails in the same way if the repository cannot be opened.
func formatErrorNotice(err error) string {
	fix := "run majordomus doctor"
	if described, ok := errors.AsType[*finding.Error](err); ok && described.Fix != "" {
		fix = strings.ReplaceAll(strings.TrimSpace(described.Fix), "\n", "; ")
	}
	return finding.Sanitize("majordomus: budgets are not being monitored: " + err.Error() + "; " + fix)
}

// joinLines joins the lines that are not empty.
func joinLines(first, second string) string { return strings.Trim(first+"\n"+second, "\n") }
