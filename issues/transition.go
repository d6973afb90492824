package issues

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// Transition is a transition in an issue's lifecycle. Its value is the name of the plan subcommand.
// A transition is recorded as a stamp (a timestamp) and a seal (a checksum of the stamp).
type Transition string

// The transitions, in lifecycle order.
const (
	TransitionStart  Transition = "start"
	TransitionVerify Transition = "verify"
	TransitionDone   Transition = "done"
)

// ListTransitions returns the transitions in lifecycle order.
func ListTransitions() []Transition {
	return []Transition{TransitionStart, TransitionVerify, TransitionDone}
}

// formatCommand returns the command line that applies t to the issue id.
func (t Transition) formatCommand(id string) string {
	if t == TransitionDone {
		return finding.FormatCommand("majordomus", "finish", id)
	}
	return finding.FormatCommand("majordomus", "plan", string(t), id)
}

func (t Transition) getKeys() (stampKey, sealKey string) {
	switch t {
	case TransitionStart:
		return "started_at", "started_event"
	case TransitionVerify:
		return "verified_at", "verified_event"
	}
	return "completed_at", "completed_event"
}

// computeSeal hashes stamp with t and the issue id. The hash is unkeyed, so it detects manual edits but not forgery.
func (t Transition) computeSeal(id, stamp string) string {
	text := make([]byte, 0, 128) // on the stack, because every read of a plan checks every seal
	for _, part := range []string{"majordomus.plan-event/v1\nplan_", string(t), "\n", id, "\n", stamp, "\n"} {
		text = append(text, part...)
	}
	digest := sha256.Sum256(text)
	return string(hex.AppendEncode(append(text[:0], "sha256:"...), digest[:]))
}

// GetStamp returns the unparsed stamp of transition. A stamp is valid if its seal
// matches, or if it predates the introduction of seals and unsealed_stamps lists it.
func (i *Issue) GetStamp(transition Transition) (stamp string, isValid bool) {
	stamp, seal := i.CompletedAt, i.CompletedEvent
	switch transition {
	case TransitionStart:
		stamp, seal = i.StartedAt, i.StartedEvent
	case TransitionVerify:
		stamp, seal = i.VerifiedAt, i.VerifiedEvent
	}
	if stamp == "" || seal == transition.computeSeal(i.ID, stamp) {
		return stamp, stamp != ""
	}
	stampKey, _ := transition.getKeys()
	stampTime, err := parse.Time(stamp)
	sealsIntroduced := time.Date(2026, time.October, 1, 0, 0, 0, 0, time.UTC)
	return stamp, err == nil && stampTime.Before(sealsIntroduced) && slices.Contains(i.UnsealedStamps, stampKey+" "+stamp)
}

func (i *Issue) hasValidStamp(transition Transition) bool {
	_, isValid := i.GetStamp(transition)
	return isValid
}

// IsFinished reports whether the issue's record marks it as done, regardless of evidence.
func (i *Issue) IsFinished() bool {
	return i.ExternalStatus == StatusDone || i.hasValidStamp(TransitionDone)
}

// CheckTransition returns an error if the status of the issue id does not permit transition. The caller must
// also check that the record is Native and, for [TransitionDone], that [Record.ListMissingEvidence] is empty.
func (p *Plan) CheckTransition(id string, transition Transition) *finding.Error {
	issue := p.FindIssue(id)
	if issue == nil {
		return p.NewUnknownIssueError(id)
	}
	status := p.GetIssueStatus(id)
	switch {
	case issue.IsBroken:
		return issue.ParseError
	case transition == TransitionStart && status == StatusReady, transition != TransitionStart && (status == StatusActive || status == StatusVerify):
		return nil
	case transition == TransitionDone && status == StatusDone:
		fix := "for its totals: " + finding.FormatCommand("majordomus", "brief", issue.ID)
		return &finding.Error{Message: issue.ID + " is already done", Fix: fix}
	}
	expected := "ACTIVE or VERIFY"
	if transition == TransitionStart {
		expected = "READY"
	}
	actual := string(status)
	fix := "majordomus plan next"
	switch status {
	case StatusBlocked:
		actual += " by " + strings.Join(p.ListBlockers(id), ", ")
	case StatusReady:
		fix = TransitionStart.formatCommand(issue.ID)
	case StatusActive, StatusVerify:
		fix = "to resume it here: " + finding.FormatCommand("majordomus", "plan", "start", issue.ID, "--resume") +
			"\nto finish it: " + TransitionDone.formatCommand(issue.ID)
	}
	return finding.Errorf("%s is %s, but %s requires it to be %s", issue.ID, actual, transition, expected).WithFix(fix)
}
