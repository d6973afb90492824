package tasks

import (
	"time"

	"majordomus/internal/parse"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// Status is the final status of a task.
type Status string

// The statuses, in display order.
const (
	Accepted  Status = "accepted"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
	// Abandoned is an open issue or an unmerged started task that has been idle for [AbandonTimeout].
	Abandoned Status = "abandoned"
	// Merged is a branch or key that the base has merged, with no recorded finish. It is an accepted outcome too.
	Merged Status = "landed"
	Open   Status = "open"
)

// AbandonTimeout is how long unfinished work has to be idle to count as abandoned.
const AbandonTimeout = 30 * 24 * time.Hour

// Info is what the plan, the policy and the ledger's events say about a task.
type Info struct {
	usage.Task
	Title, Milestone, Profile string
	// Status and CompletedAt are empty unless the plan has the task.
	Status      issues.Status
	CompletedAt string
	// IsOpenRecord is true for a native issue that is neither finished nor cancelled.
	IsOpenRecord bool
	// Observed is true if imports cover all of the task's work, and all of it was parsed.
	Observed bool
	// Events has the task's events other than usage, sorted by time.
	Events []ledger.Event
}

// GetFinalStatus returns the task's status, and the time of its last change. The
// plan decides for an issue. Otherwise the last finish does, unless a start follows it.
func (t Info) GetFinalStatus(lastRequest usage.Instant, hasMerged bool, now usage.Instant) (Status, usage.Instant) {
	var outcome ledger.Outcome
	changedAt := lastRequest
	if stamp, err := parse.Time(t.CompletedAt); t.Status == issues.StatusDone && err == nil {
		changedAt = usage.NewInstant(stamp)
	}
	for _, e := range t.Events {
		switch e.Kind {
		case ledger.TaskStarted:
			outcome = ""
			changedAt = max(changedAt, e.Time)
		case ledger.TaskFinished:
			outcome = e.Finish.Outcome
			changedAt = e.Time
			if t.IsOpenRecord && isUndoneByReopening(e) {
				outcome = ""
			}
		case ledger.ApprovalGranted, ledger.ExecutionStarted:
			changedAt = max(changedAt, e.Time)
		}
	}
	switch {
	case t.Status == issues.StatusDone, t.Status == "" && outcome == ledger.Completed:
		return Accepted, changedAt
	case t.Status == issues.StatusCancelled, outcome == ledger.Cancelled:
		return Cancelled, changedAt
	case outcome == ledger.Failed:
		return Failed, changedAt
	case outcome == ledger.Completed:
		return Open, changedAt // the issue is done on another branch, not in this plan
	}
	changedAt = max(changedAt, lastRequest)
	switch {
	case t.Status == "" && hasMerged:
		return Merged, changedAt
	case changedAt.Add(AbandonTimeout) < now && (t.Status != "" || len(t.Events) > 0):
		// A branch that is known only from agents' logs may have been merged, so it stays open.
		return Abandoned, changedAt
	}
	return Open, changedAt
}

// isUndoneByReopening reports whether finish, an event of a native issue whose record is open, was undone:
// it closed the record and has been merged, so the record must have been reopened since.
func isUndoneByReopening(finish ledger.Event) bool {
	return finish.Merged && !finish.Carried && (finish.Finish.Outcome == ledger.Completed || finish.Finish.Outcome == ledger.Cancelled)
}

// FindOutcome returns the outcome that a task's issue or its last finish records, or
// "" if there is no issue and no finish. base and head are the issue's versions, or nil.
func FindOutcome(base, head *issues.Issue, u *Usage) ledger.Outcome {
	issue := head
	if issue == nil {
		issue = base
	}
	finishes := u.ListEvents(ledger.TaskFinished)
	switch {
	case issue != nil && (issue.Cancelled || issue.ExternalStatus == issues.StatusCancelled):
		return ledger.Cancelled
	case issue != nil && issue.IsFinished(), base != nil && base.IsFinished():
		return ledger.Completed
	case len(finishes) > 0 && (issue == nil || issue.Format != issues.Native || !isUndoneByReopening(finishes[len(finishes)-1])):
		return finishes[len(finishes)-1].Finish.Outcome
	case issue != nil:
		return ledger.Partial
	}
	return ""
}
