package result

import (
	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// Start is the result of "plan start", which binds a task to a branch.
type Start struct {
	Task         string         `json:"task"`
	Kind         usage.TaskKind `json:"kind"`
	Title        string         `json:"title,omitempty"`
	Branch       string         `json:"branch"`
	WrittenPaths []string       `json:"written"`
	// ReplacedTask is the task that was previously bound to Branch.
	ReplacedTask string `json:"replaced,omitempty"`
	// UnboundBranch is the shared branch that Task is no longer bound to.
	UnboundBranch string `json:"freed,omitempty"`
	// AdoptedTask is the branch task whose unrecorded usage now belongs to Task.
	AdoptedTask string            `json:"took_over,omitempty"`
	Findings    []finding.Finding `json:"findings"`

	// IsSharedBranch is true if the work is likely to move from Branch to a new branch.
	IsSharedBranch bool `json:"-"`
	// CanBindByName is true if a new branch is bound by having the task's id in its name.
	CanBindByName bool `json:"-"`
}

// Finish is the result of "finish".
type Finish struct {
	Evaluation
	Task string `json:"-"`
	// RecordedOutcome is the outcome that was written to the ledger, if any.
	RecordedOutcome ledger.Outcome `json:"recorded,omitempty"`
	WrittenPaths    []string       `json:"written,omitempty"`
}

// PlanEdit describes a plan record after a command has edited it.
type PlanEdit struct {
	ID string `json:"id"`
	// Description briefly describes the edit.
	Description string `json:"-"`
	// Status and Path are empty for a task that has no plan record.
	Status issues.Status `json:"status,omitempty"`
	Path   string        `json:"path,omitempty"`
	// Evidence is the entry that was added, if any.
	Evidence        *Evidence `json:"evidence,omitempty"`
	MissingEvidence []string  `json:"missing_evidence"`
	// Findings lists the findings that the edit introduced.
	Findings     []finding.Finding `json:"findings"`
	WrittenPaths []string          `json:"written"`
	NextCommand  string            `json:"next,omitempty"`
	// IsRefused is true if nothing was written, because the edit would have introduced Findings.
	IsRefused bool `json:"refused,omitempty"`
}

// Evidence is an evidence entry of a plan record.
type Evidence struct {
	issues.Evidence
	// CoversToken is true if the entry satisfies the evidence token that it names.
	CoversToken bool `json:"counts"`
}

// Run is the result of "run".
type Run struct {
	Evaluation
	Started bool `json:"started"`
	// Refused is true if a limit was exceeded, and Stopped if the agent was terminated for that reason.
	Refused bool `json:"refused"`
	Stopped bool `json:"stopped"`
	// ExitCode is the agent's exit code.
	ExitCode     int              `json:"exit_code"`
	Spent        economics.Totals `json:"spent"`
	WrittenPaths []string         `json:"written"`
}
