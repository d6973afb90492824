package ingest

import (
	"fmt"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/usage"
)

// Summary describes what an [Ingester] has read.
type Summary struct {
	Caveats
	// DuplicateCount counts the requests that were already recorded or pending.
	DuplicateCount int
	// ForeignCount counts the requests of other repositories.
	ForeignCount int
	// ForeignDir is the directory of the first foreign request, or an ancestor that also has foreign requests.
	ForeignDir string
	// Unparsed contains the first unparsed part of each log of this repository.
	Unparsed []usage.Unread
	// LogDirs are the agents' log directories that were read.
	LogDirs []logscan.LogDir
	// SessionIDs are the sessions of this repository that changed.
	SessionIDs []string
	// Tasks are the tasks that had usage, including the zero Task.
	Tasks []usage.Task
	// SharedSessions maps each task that keeps requests which the import declares for another task to their sessions.
	SharedSessions map[string]map[string]bool

	daysByTask map[string]map[usage.Instant]bool
}

// IsEmpty reports whether the sources contained no request and no gap, of any repository.
func (s *Summary) IsEmpty() bool { return len(s.daysByTask)+s.DuplicateCount+s.ForeignCount == 0 }

// HasUsageFor reports whether the sources contained usage of the task of file.
// Unattributed usage is matched by day, so that one such request does not select all the others.
func (s *Summary) HasUsageFor(file ledger.File) bool {
	days := s.daysByTask[file.Task.Name]
	return days[file.Name.Day] || days != nil && file.Task.Name != ""
}

// ListUnparsedFindings returns a warning for each log in Unparsed, and a note for each caveat.
func (s *Summary) ListUnparsedFindings() (findings []finding.Finding) {
	const maxShown = 10
	for _, part := range s.Unparsed[:min(len(s.Unparsed), maxShown)] {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: result.UnreadUsage, Subject: part.Agent,
			Message: fmt.Sprintf("%s may contain usage but could not be parsed: %s", finding.FormatLocation(part.Path, part.Line), part.Reason),
			Fix:     "its task's verdicts are unsure until it is parsed: upgrade majordomus, and import the log by its path",
		})
	}
	if omittedCount := len(s.Unparsed) - maxShown; omittedCount > 0 {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: result.UnreadUsage, Subject: "usage", Message: "the same applies to " + finding.FormatCount(omittedCount, "more log"),
		})
	}
	return append(findings, s.listCaveatFindings()...)
}

func (s *Summary) addUsage(task usage.Task, at usage.Instant) {
	if s.daysByTask[task.Name] == nil {
		s.daysByTask[task.Name] = map[usage.Instant]bool{}
		s.Tasks = append(s.Tasks, task)
	}
	s.daysByTask[task.Name][at.StartOfDay()] = true
}

func (s *Summary) addSharedSession(task, session string) {
	if s.SharedSessions == nil {
		s.SharedSessions = map[string]map[string]bool{}
	}
	if s.SharedSessions[task] == nil {
		s.SharedSessions[task] = map[string]bool{}
	}
	s.SharedSessions[task][session] = true
}

func (s *Summary) addForeign(record *usage.Record) {
	if !record.Replayed {
		s.ForeignCount++
	}
	if record.Dir != "" && (s.ForeignDir == "" || strings.HasPrefix(s.ForeignDir, record.Dir+"/")) {
		s.ForeignDir = record.Dir
	}
}
