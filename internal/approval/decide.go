package approval

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// Reasons for a denial that do not come from a rule of the policy.
const (
	HistoryMissing   policy.Reason = "history_missing"
	HistoryMalformed policy.Reason = "history_malformed"
	HistoryCorrupt   policy.Reason = "history_corrupt"
	BudgetExceeded   policy.Reason = "budget_exceeded"
	BudgetUnsure     policy.Reason = "budget_unsure"
	NotRecorded      policy.Reason = "not_recorded"
	QueueFull        policy.Reason = "queue-full"
	RateLimited      policy.Reason = "rate-limited"
)

// HistoryRule is reported as the rule when the ledger cannot be read or written.
const HistoryRule = "trajectory.history"

// RestoreCommand is the fix for a missing or corrupt segment.
const RestoreCommand = "majordomus ledger restore"

// GrantFilter reports whether a grant with the given approval state may be used.
type GrantFilter func(approved bool) bool

// Decide applies the rules to the new action e. It also returns the grant that allows e, if one is needed.
func (l Log) Decide(p *policy.Policy, e ledger.Event, accept GrantFilter) (policy.Decision, *ledger.Event) {
	starts := l.FilterKind(ledger.ExecutionStarted)
	d := newDecider(p, buildHistory(p, starts), l.Filter(func(other ledger.Event) bool { return other.Task == e.Task }), accept)
	d.startsByRequest = starts.GroupBy(GetRequest)
	return d.decideStart(e)
}

// NeedsHistory reports whether a rule or manual approval applies to the recorded start e.
func NeedsHistory(p *policy.Policy, e ledger.Event) bool {
	action := ToAction(e)
	action.Tier = policy.Tier(raiseTier(p, action.Class, action.Tier))
	return p.FindClass(action.Class).Autonomy == policy.Manual || len(p.ListRules(action)) > 0
}

// buildHistory returns the history of starts, which it sorts.
func buildHistory(p *policy.Policy, starts Log) *policy.History {
	slices.SortStableFunc(starts, func(a, b ledger.Event) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Action.Sequence, b.Action.Sequence))
	})
	history := p.NewHistory()
	for _, start := range starts {
		history.Add(toPastAction(start))
	}
	return history
}

func toPastAction(start ledger.Event) policy.Action {
	action := ToAction(start)
	if isOfMergedBranch(start) {
		action.Task = "-" + start.Task // an invalid task name, so only windows count the action
	}
	return action
}

// decider decides the starts of one task.
type decider struct {
	policy  *policy.Policy
	history *policy.History
	accept  GrantFilter
	// isReplay is true if only the events before a start count.
	isReplay         bool
	startsByRequest  map[string]Log
	answersByRequest map[string]Log
	// grantsByClass is sorted by time, and loses the first grants once they are used.
	grantsByClass map[string]Log
}

func newDecider(p *policy.Policy, history *policy.History, taskEvents Log, accept GrantFilter) *decider {
	answers := taskEvents.Filter(func(e ledger.Event) bool { return e.Action.Answer > 0 })
	return &decider{
		policy: p, history: history, accept: accept, answersByRequest: answers.GroupBy(GetRequest),
		grantsByClass: answers.FilterKind(ledger.ApprovalGranted).GroupBy(func(e ledger.Event) string { return e.Action.Class }),
	}
}

func (d *decider) decideStart(e ledger.Event) (policy.Decision, *ledger.Event) {
	action := ToAction(e)
	if decision := d.policy.Decide(action, d.history, policy.ApprovalNone); decision.Outcome != policy.ApprovalRequired {
		return decision, nil
	}
	state, grant := d.findApproval(e)
	return d.policy.Decide(action, d.history, state), grant
}

// findApproval returns the state of e's approval.
func (d *decider) findApproval(e ledger.Event) (policy.ApprovalState, *ledger.Event) {
	fingerprint := d.policy.ComputeRequestFingerprint(ToAction(e), e.Action.Sequence)
	if d.isUsed(fingerprint, e) {
		return policy.ApprovalInactive, nil
	}
	if answer, found := d.findLastAnswer(fingerprint, e); found && isActiveGrant(answer, e.Time) {
		return policy.ApprovalGranted, &answer
	} else if found {
		return policy.ApprovalInactive, nil
	}
	grants := d.grantsByClass[e.Action.Class]
	for len(grants) > 0 && d.isUsed(grants[0].Action.Request, e) {
		grants = grants[1:]
	}
	d.grantsByClass[e.Action.Class] = grants
	firstActive := sort.Search(len(grants), func(i int) bool { return isActiveGrant(grants[i], e.Time) })
	for _, grant := range grants[firstActive:] {
		if d.isUsed(grant.Action.Request, e) {
			continue
		}
		if answer, found := d.findLastAnswer(grant.Action.Request, e); found && isActiveGrant(answer, e.Time) {
			return policy.ApprovalMismatch, nil
		}
	}
	return policy.ApprovalNone, nil
}

// isUsed reports whether request was started before e.
func (d *decider) isUsed(request string, e ledger.Event) bool {
	return slices.ContainsFunc(d.startsByRequest[request], func(start ledger.Event) bool { return !d.isReplay || isEarlier(start, e) })
}

// findLastAnswer returns the answer to request that applies to e. Anyone may reject; a grant must pass d.accept.
// A grant may be signed after the action, but a later rejection did not stop it.
func (d *decider) findLastAnswer(request string, e ledger.Event) (answer ledger.Event, found bool) {
	answer, found = d.answersByRequest[request].Filter(func(answer ledger.Event) bool {
		if answer.Action.Class != e.Action.Class {
			return false
		} else if answer.Kind == ledger.ApprovalGranted {
			return d.accept(IsGrantApproved(d.policy, answer))
		}
		return !d.isReplay || answer.Time <= e.Time
	}).findLastAnswers()[request]
	return answer, found
}

// Explain returns the message, the fix and the policy's line for a decision that does not allow e.
func Explain(p *policy.Policy, e ledger.Event, d policy.Decision) finding.Finding {
	var rule policy.Rule
	if i := slices.IndexFunc(p.Rules, func(r policy.Rule) bool { return r.ID == d.Rule }); i >= 0 {
		rule = p.Rules[i]
	}
	approve := "ask a person to run: " + finding.FormatCommand("majordomus", "approve", result.FormatRequestID(e.Action.Request))
	period := "for this task"
	reduce := "request a smaller amount"
	if rule.Window != 0 {
		period = "within " + policy.Duration.Format(decimal.New(rule.Window.Milliseconds(), -3))
		reduce = "request a smaller amount, or wait for earlier actions to leave the window"
	}
	text := map[policy.Reason]struct{ message, fix string }{
		HistoryMissing:                    {"a segment is missing from the ledger", RestoreCommand},
		HistoryMalformed:                  {"the ledger has a line that is not a valid event", RestoreCommand},
		HistoryCorrupt:                    {"a segment of the ledger does not match its digest", RestoreCommand},
		BudgetExceeded:                    {"the action would exceed the budget", ""},
		BudgetUnsure:                      {"the remaining budget is unknown", ""},
		QueueFull:                         {"too many approval requests are pending", "list pending approvals: majordomus approve"},
		RateLimited:                       {"too many approval requests were made in the last hour", "retry later"},
		policy.CurrentFingerprintMissing:  {"no " + rule.BindingName + " was given", "add --bind " + rule.BindingName + "=VALUE"},
		policy.HistoryFingerprintMissing:  {"no earlier action of the task bound " + rule.BindingName, "add --bind " + rule.BindingName + "=VALUE to the preceding action"},
		policy.ValueBindingMismatch:       {rule.BindingName + " differs from the value that the task first bound", "use that value, or start another task for the new value"},
		policy.CurrentCounterMissing:      {"no " + rule.Counter + " was given", "add --count " + rule.Counter + "=NUMBER"},
		policy.CounterArithmeticError:     {"the sum of " + rule.Counter + " is out of range", reduce},
		policy.CumulativeLimitExceeded:    {fmt.Sprintf("the sum of %s would exceed %s %s", rule.Counter, rule.Limit, period), reduce},
		policy.RequiredPredecessorMissing: {"the task has had no " + rule.Predecessor + " yet", "pass " + rule.Predecessor + " through the gate first"},
		policy.RequiredApprovalMissing:    {"approval is required", approve},
		policy.ApprovalBindingMismatch:    {"this request differs from the approved request", approve},
		policy.RequiredApprovalInactive:   {"its approval was rejected, revoked or used, or has expired", approve + "\nor submit a new request, with a different gate --id"},
	}[d.Reason]
	f := finding.Finding{
		Level: finding.Fail, Subject: e.Action.Class, Line: rule.Line, Fix: text.fix,
		Message: fmt.Sprintf("%s: %s (%s, %s)", e.Action.Class, text.message, d.Rule, d.Reason),
	}
	if d.Rule == policy.ManualRule || d.Reason == QueueFull || d.Reason == RateLimited {
		f.Line = p.FindClass(e.Action.Class).Line
	}
	if f.Line != 0 {
		f.Path = policy.Path
	}
	return f
}
