package result

import (
	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// RequestState is the state of an approval request.
type RequestState string

// The values of RequestState.
const (
	RequestPending RequestState = "waiting"
	RequestGranted RequestState = "granted"
	// RequestRejected also covers a revoked grant.
	RequestRejected RequestState = "refused"
	// RequestUsed means that the action has started.
	RequestUsed RequestState = "used"
	// RequestExpired means that the request or its grant is older than its time to live.
	RequestExpired RequestState = "expired"
	// RequestSuperseded means that no action can match the request any more: another action has its sequence
	// number in the task, or the rules have changed.
	RequestSuperseded RequestState = "superseded"
)

// ApprovalRequest is a request to approve an action, with its current state.
type ApprovalRequest struct {
	ID         string        `json:"id"`
	Class      string        `json:"class"`
	Task       string        `json:"task"`
	Key        string        `json:"key,omitempty"`
	Requester  string        `json:"by"`
	Time       usage.Instant `json:"time"`
	Rule       string        `json:"rule"`
	Tier       policy.Tier   `json:"tier"`
	CostUSD    string        `json:"cost_usd"`
	TokenCount int64         `json:"tokens,omitempty"`
	// Bindings and Command contain fingerprints, never the values.
	Bindings map[string]string          `json:"bindings,omitempty"`
	Counters map[string]decimal.Decimal `json:"counters,omitempty"`
	Command  string                     `json:"command,omitempty"`
	State    RequestState               `json:"state"`
	// HasUnsignedGrant is true if the request has a grant that blocks the merge until it is signed.
	HasUnsignedGrant bool `json:"unsigned"`

	// Event is the request's ledger event.
	Event ledger.Event `json:"-"`
	// AnswerCount is the sequence number of the last answer.
	AnswerCount int `json:"-"`
}

// BuildAnswer returns the event that answers the request. kind is a grant, a rejection or a revocation.
func (r ApprovalRequest) BuildAnswer(kind ledger.Kind, actor string, timestamp usage.Instant) ledger.Event {
	action := *r.Event.Action
	action.Actor = actor
	action.Answer = r.AnswerCount + 1
	action.Reason = ""
	event := ledger.NewEvent(kind, r.Event.GetTask(), timestamp)
	// A grant is charged to the person who asked for it, not to the approver.
	event.Origin = usage.Origin{Use: r.Event.Use, Author: r.Event.Author}
	event.Action = &action
	return event
}

// FormatRequestID abbreviates fingerprint to the id that users pass to "majordomus approve".
func FormatRequestID(fingerprint string) string { return fingerprint[:min(len(fingerprint), 12)] }

// Proposal is what an approver is shown: either an exemption's Path and Text, or a Request.
type Proposal struct {
	Path, Text string
	Request    *ApprovalRequest
}

// Approve is the result of "approve ID".
type Approve struct {
	Evaluation
	ID string `json:"id"`
	// Subject briefly describes the exemption or request.
	Subject string `json:"subject"`
	// Answer is "signed", "granted", "rejected" or "revoked". It is empty if nothing changed.
	Answer string `json:"answer,omitempty"`
	// Signer is the approver whose key was used.
	Signer string `json:"signer,omitempty"`
	// WrittenPaths lists the files to commit, including a deleted one. It is empty if the answer is pending in the
	// clone's store until the task's own branch records it.
	WrittenPaths []string `json:"written"`
}

// PendingApprovals lists the exemptions and requests that need approval.
type PendingApprovals struct {
	Exemptions []Exemption       `json:"exemptions"`
	Requests   []ApprovalRequest `json:"requests"`
	// HasApprovers is true if the policy lists approvers with keys. Otherwise Findings explains what the exemptions need instead.
	HasApprovers bool              `json:"signable"`
	Findings     []finding.Finding `json:"findings"`
}

// Gate is the result of "gate".
type Gate struct {
	Evaluation
	TierReasons []string `json:"tier_reasons"`
	Action      string   `json:"action"`
	// Task is "unattributed" for an action that has no task.
	Task         string   `json:"task,omitempty"`
	DryRun       bool     `json:"dry_run"`
	WrittenPaths []string `json:"written"`
	// ExitCode is the command's exit code. It is nil until the command has run.
	ExitCode *int `json:"exit,omitempty"`
}
