package approval

import (
	"slices"
	"time"

	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// ListRequests returns the log's approval requests with their state at now, oldest first.
func (l Log) ListRequests(p *policy.Policy, now usage.Instant) (requests []result.ApprovalRequest) {
	isUsed := map[string]bool{}
	lastSequence := map[string]int{}
	for _, e := range l.FilterKind(ledger.ExecutionStarted) {
		isUsed[e.Action.Request] = true
		lastSequence[e.Task] = max(lastSequence[e.Task], e.Action.Sequence)
	}
	answers := l.findLastAnswers()
	for _, e := range l.FilterKind(ledger.ApprovalRequested) {
		a := e.Action
		request := result.ApprovalRequest{
			ID: result.FormatRequestID(a.Request), Class: a.Class, Task: e.GetTask().String(), Key: a.Key, Requester: a.Actor, Time: e.Time,
			Rule: a.Rule, Tier: policy.Tier(a.Tier), CostUSD: a.Cost.String(), TokenCount: a.Tokens, Bindings: a.Bindings,
			Counters: a.Counters, Command: a.Command, State: result.RequestPending, Event: e,
		}
		answer, isAnswered := answers[a.Request]
		if isAnswered {
			request.AnswerCount = answer.Action.Answer
			request.HasUnsignedGrant = !l.IsResolved(p, answer)
		}
		// Recomputing the fingerprint also prevents a forged request from showing an
		// approver one action and having them sign another.
		isValid := p.ComputeRequestFingerprint(ToAction(e), a.Sequence) == a.Request
		switch {
		case isValid && isUsed[a.Request]:
			request.State = result.RequestUsed
		case !isValid || a.Sequence <= lastSequence[e.Task]:
			request.State = result.RequestSuperseded
		case isAnswered && answer.Kind != ledger.ApprovalGranted:
			request.State = result.RequestRejected
		case isAnswered && !isActiveGrant(answer, now), !isAnswered && e.Time <= now.Add(-RequestTTL):
			request.State = result.RequestExpired
		case isAnswered && (!request.HasUnsignedGrant || !p.HasSigners()):
			request.State = result.RequestGranted
		}
		// Repeating an expired request replaces it.
		requests = slices.DeleteFunc(requests, func(old result.ApprovalRequest) bool { return old.Event.Action.Request == a.Request })
		requests = append(requests, request)
	}
	return requests
}

// CheckIntake reports whether the request e is pending already. If it is not, and its
// class's max_pending or requests_per_hour is reached, it returns a denial.
func (l Log) CheckIntake(p *policy.Policy, e ledger.Event) (isPending bool, denial policy.Decision) {
	class := p.FindClass(e.Action.Class)
	pendingCount := 0
	for _, request := range l.ListRequests(p, e.Time) {
		if request.State == result.RequestPending && request.Event.Action.Request == e.Action.Request {
			return true, policy.Decision{}
		}
		if request.State == result.RequestPending && policy.MatchesClass(class.Pattern, request.Class) {
			pendingCount++
		}
	}
	recent := l.FilterKind(ledger.ApprovalRequested).Filter(func(other ledger.Event) bool {
		return policy.MatchesClass(class.Pattern, other.Action.Class) && other.Action.Actor == e.Action.Actor &&
			other.Time > e.Time.Add(-time.Hour) && other.Time <= e.Time
	})
	switch {
	case class.MaxPending > 0 && pendingCount >= class.MaxPending:
		denial = policy.Decision{Outcome: policy.Deny, Rule: "max_pending", Reason: QueueFull}
	case class.RequestsPerHour > 0 && len(recent) >= class.RequestsPerHour:
		denial = policy.Decision{Outcome: policy.Deny, Rule: "requests_per_hour", Reason: RateLimited}
	}
	return false, denial
}
