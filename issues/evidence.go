package issues

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"majordomus/internal/finding"
)

// ListEvidenceTypes returns the valid values of Evidence.Type.
func ListEvidenceTypes() []string { return []string{"test", "build", "ci", "artifact", "manual"} }

// FormatRunResult returns the Evidence.Result for a command's exitCode. Evidence with a non-zero code covers no token.
func FormatRunResult(exitCode int) string { return "exit " + strconv.Itoa(exitCode) }

// failedResultPattern must match the entire result, because results are free text:
// "5 passed, 0 failed" and "exit 10, as it should" both report success.
var failedResultPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\s*(fail|failed|failure|exit( code| status)? -?[1-9]\d*)\s*$`)
})

// IsValid reports whether e covers its token: it is verifiable and does not record a failed run.
func (e Evidence) IsValid() bool {
	return e.isVerifiable() && !failedResultPattern().MatchString(e.Result)
}

func (e Evidence) isVerifiable() bool { return strings.TrimSpace(e.Command+e.Artifact+e.URL) != "" }

// ListMissingEvidence returns the required tokens that no evidence covers, without duplicates.
func (r *Record) ListMissingEvidence() (missing []string) {
	skip := make(map[string]bool, len(r.Evidence))
	for _, evidence := range r.Evidence {
		skip[evidence.Covers] = skip[evidence.Covers] || evidence.IsValid()
	}
	for _, token := range r.EvidenceRequired {
		if !skip[token] {
			missing = append(missing, token)
			skip[token] = true
		}
	}
	return missing
}

// FormatEvidenceCommand returns the command line that records evidence for token.
func (r *Record) FormatEvidenceCommand(token string) string {
	command := "COMMAND"
	if len(r.Validation) == 1 {
		command = r.Validation[0]
	}
	return finding.FormatCommand("majordomus", "plan", "evidence", r.ID, "--covers", token, "--type", "test", "--run", command)
}

// CheckEvidence returns an error if evidence cannot be added to r.
func (r *Record) CheckEvidence(evidence Evidence) *finding.Error {
	newTokenError := func(message, fix string) *finding.Error {
		return &finding.Error{Path: r.Path, Line: r.Lines.EvidenceRequired, Message: message, Fix: fix}
	}
	switch {
	case len(r.EvidenceRequired) == 0:
		return newTokenError(r.ID+" requires no evidence", "list a token under evidence_required first")
	case evidence.Covers == "":
		return newTokenError(r.ID+" requires several evidence tokens", "set --covers to one of: "+strings.Join(r.EvidenceRequired, ", "))
	case !slices.Contains(r.EvidenceRequired, evidence.Covers):
		message := fmt.Sprintf("%s does not require the evidence %q", r.ID, evidence.Covers)
		return newTokenError(message, suggestChoice(evidence.Covers, r.EvidenceRequired))
	case !slices.Contains(ListEvidenceTypes(), evidence.Type):
		return finding.Errorf("unknown evidence type %q", evidence.Type).WithFix(suggestChoice(evidence.Type, ListEvidenceTypes()))
	case !evidence.isVerifiable():
		return finding.Errorf("evidence requires a command, an artifact or a url").WithFix(r.FormatEvidenceCommand(evidence.Covers))
	}
	return nil
}

func suggestChoice(word string, choices []string) string {
	return suggestNearest(word, choices, "use one of: "+strings.Join(choices, ", "))
}
