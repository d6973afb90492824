// Package ledger is the record of what was spent, started and authorised.
//
// The ledger is a set of immutable segments. Each contains one task's events of
// one UTC day and is named by its digest, so that a merge, squash, rebase or
// cherry-pick only ever forms a union. [Encode] writes segments, [Read] computes
// their union, and docs/ledger.md specifies the bytes.
//
// Format 1 must stay readable: fields may be added, but never changed.
package ledger

import (
	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// Version is the format that this program writes, and the newest that it reads.
const Version = 1

// Kind names what an event records.
type Kind string

// The kinds of event in format 1.
const (
	KindUsage    Kind = "usage"
	KindObserved Kind = "observed"
	KindUnread   Kind = "unread"
	KindBill     Kind = "bill"

	TaskStarted  Kind = "task.started"
	TaskFinished Kind = "task.finished"

	ApprovalRequested  Kind = "approval.requested"
	ApprovalGranted    Kind = "approval.granted"
	ApprovalRejected   Kind = "approval.rejected"
	ApprovalRevoked    Kind = "approval.revoked"
	ActionDenied       Kind = "action.denied"
	ExecutionStarted   Kind = "execution.started"
	ExecutionCompleted Kind = "execution.completed"
	ExecutionFailed    Kind = "execution.failed"
)

// Event is one line of a segment. Kind determines which one section is set.
type Event struct {
	Version int           `json:"v" jsonschema:"enum=1"`
	Kind    Kind          `json:"event" jsonschema:"enum=usage,enum=observed,enum=unread,enum=bill,enum=task.started,enum=task.finished,enum=approval.requested,enum=approval.granted,enum=approval.rejected,enum=approval.revoked,enum=action.denied,enum=execution.started,enum=execution.completed,enum=execution.failed"`
	Time    usage.Instant `json:"time"`
	// Task is empty for an unattributed event.
	Task     string         `json:"task,omitempty"`
	TaskKind usage.TaskKind `json:"task_kind,omitempty" jsonschema:"enum=issue,enum=key,enum=branch"`
	usage.Origin

	Usage    *Batch    `json:"usage,omitempty"`
	Observed *Observed `json:"observed,omitempty"`
	Unread   *Unread   `json:"unread,omitempty"`
	Bill     *Bill     `json:"bill,omitempty"`
	Start    *Start    `json:"start,omitempty"`
	Finish   *Finish   `json:"finish,omitempty"`
	Action   *Action   `json:"action,omitempty"`

	// Signature is an armoured SSH signature of Signed. It is the line's last field.
	Signature string `json:"signature,omitempty"`
	// Signed is the stored line without its signature, and nil if it has none.
	Signed []byte `json:"-"`
	// Merged events are in the ledger of the base.
	Merged bool `json:"-"`
}

// NewEvent returns an event without a section.
func NewEvent(kind Kind, task usage.Task, at usage.Instant) Event {
	return Event{Version: Version, Kind: kind, Time: at, Task: task.Name, TaskKind: task.Kind}
}

// GetTask returns the event's task.
func (e *Event) GetTask() usage.Task { return usage.Task{Name: e.Task, Kind: e.TaskKind} }

// The values of [Observed.Source] that do not name agents' log directories.
const (
	// FileSource is logs that were imported by path.
	FileSource = "file"
	// UseSource observes nothing. Its event only carries the id of a branch's use.
	UseSource = "branch"
)

// Observed records that a source was read for the period up to the event's time,
// even if it contained no usage.
type Observed struct {
	Source string `json:"source"`
	// From is zero if the period has no lower bound.
	From usage.Instant `json:"from,omitempty"`
	// Retention is true if the agent had deleted its logs before From.
	Retention bool `json:"retention,omitempty"`
	// Agents lists the agents whose usage was in files that were imported by path.
	Agents []string `json:"agents,omitempty"`
	// Branch is where a ticket's work was done, which determines its profile.
	Branch string `json:"branch,omitempty"`
	// SegmentDigest identifies the segment that the event was read from.
	SegmentDigest string `json:"-"`
}

// Unread records that part of a log may contain usage and could not be parsed.
type Unread struct {
	// ID identifies the gap in an exemption.
	ID        string `json:"id"`
	Agent     string `json:"agent"`
	LineCount int    `json:"lines"`
}

// Bill is what a provider charged for the period from the event's time.
type Bill struct {
	// Account identifies the bill: the kind of bill, and the filter that it was read with.
	Account string          `json:"account"`
	Until   usage.Instant   `json:"until"`
	USD     decimal.Decimal `json:"usd" jsonschema:"type=string"`
	// Recorded orders two imports of the same period; the later one applies.
	Recorded usage.Instant `json:"recorded"`
}

// Start binds a branch to the task, and records the task's profile and budget at that time.
type Start struct {
	Branch  string            `json:"branch,omitempty"`
	Profile string            `json:"profile,omitempty"`
	Budget  map[string]string `json:"cap,omitempty"`
}

// Outcome is how work on a task ended.
type Outcome string

// The outcomes. Only Completed stamps an issue done.
const (
	Completed Outcome = "completed"
	Partial   Outcome = "partial"
	Blocked   Outcome = "blocked"
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
)

// Finish ends the task's bindings.
type Finish struct {
	Outcome Outcome `json:"outcome" jsonschema:"enum=completed,enum=partial,enum=blocked,enum=failed,enum=cancelled"`
}

// Action is a request to the gate and its decision. It stores fingerprints
// of the bound values and of the command, never the values.
type Action struct {
	Class string `json:"class"`
	// Request is the fingerprint that links a request, its approval and its execution.
	Request  string                     `json:"request"`
	Key      string                     `json:"key,omitempty"`
	Sequence int                        `json:"sequence"`
	Cost     decimal.Decimal            `json:"cost_usd" jsonschema:"type=string"`
	Tokens   int64                      `json:"tokens,omitempty"`
	Bindings map[string]string          `json:"bindings,omitempty"`
	Counters map[string]decimal.Decimal `json:"counters,omitempty"`
	Command  string                     `json:"command,omitempty"`
	Tier     string                     `json:"tier,omitempty"`
	Rule     string                     `json:"rule,omitempty"`
	Reason   string                     `json:"reason,omitempty"`
	// Actor is the requester or the approver.
	Actor string `json:"actor,omitempty"`
	// Answer numbers the answers to one request from 1. The highest applies.
	Answer int `json:"answer,omitempty"`
	// Exit is the command's exit code.
	Exit int `json:"exit,omitempty"`
}
