package usage

import (
	"strings"

	"majordomus/internal/finding"
)

// Task is what usage is attributed to. Name alone identifies it. The zero value means unattributed.
type Task struct {
	Name string   `json:"Name"`
	Kind TaskKind `json:"Kind"`
}

// TaskKind is the origin of a task's name.
type TaskKind string

// An issue or key is evaluated on all its usage. Branch names are reused, so a
// branch is evaluated only on usage that the base revision does not contain.
const (
	IssueTask  TaskKind = "issue"
	KeyTask    TaskKind = "key"
	BranchTask TaskKind = "branch"
)

// Unattributed is the display name of the zero Task.
const Unattributed = "unattributed"

// String returns the task's name, or "unattributed".
func (t Task) String() string {
	if t.Name == "" {
		return Unattributed
	}
	return t.Name
}

// MaxNameBytes is the maximum length in bytes of a task, session or model name.
const MaxNameBytes = 512

// ValidateTaskName rejects a name that is empty, too long, starts like a flag or contains control characters.
func ValidateTaskName(name string) error {
	if name == "" || len(name) > MaxNameBytes || strings.HasPrefix(name, "-") || finding.Sanitize(name) != name {
		return finding.Errorf("invalid task name %.60q", name).
			WithFix("use 1 to 512 bytes of printable text that does not begin with a dash")
	}
	return nil
}

// AttributionMethod is the method by which a request was attributed to its task.
type AttributionMethod string

// The attribution methods, in order of precedence.
const (
	ViaDeclared AttributionMethod = "declared"
	ViaStarted  AttributionMethod = "started"
	ViaReflog   AttributionMethod = "reflog"
	ViaClient   AttributionMethod = "client"
	ViaLeadIn   AttributionMethod = "lead-in"
	// ViaAssigned means that `usage assign` attributed the request afterwards.
	ViaAssigned AttributionMethod = "assigned"
)
