package approval

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// RequestTTL is how long a request can be answered, and how long a grant can be used.
const RequestTTL = 7 * 24 * time.Hour

// Log is a list of action events, sorted by time.
type Log []ledger.Event

// NewLog returns the action events among events.
func NewLog(events []ledger.Event) Log {
	return Log(events).Filter(func(e ledger.Event) bool { return e.Action != nil })
}

// Filter returns the events for which keep returns true.
func (l Log) Filter(keep func(ledger.Event) bool) (kept Log) {
	for _, e := range l {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

// FilterKind returns the events of one kind.
func (l Log) FilterKind(kind ledger.Kind) Log {
	return l.Filter(func(e ledger.Event) bool { return e.Kind == kind })
}

// GroupBy returns the events for each key that getKey returns, in their order.
func (l Log) GroupBy(getKey func(ledger.Event) string) map[string]Log {
	groups := map[string]Log{}
	for _, e := range l {
		key := getKey(e)
		groups[key] = append(groups[key], e)
	}
	return groups
}

// GetTaskName is a key for [Log.GroupBy].
func GetTaskName(e ledger.Event) string { return e.Task }

// GetRequest is a key for [Log.GroupBy].
func GetRequest(e ledger.Event) string { return e.Action.Request }

func (l Log) hasRequest(fingerprint string) bool {
	return slices.ContainsFunc(l, func(e ledger.Event) bool { return e.Action.Request == fingerprint })
}

// findLastAnswers maps each request to the answer that applies. If two clones gave
// answers the same number, the rejection wins.
func (l Log) findLastAnswers() map[string]ledger.Event {
	answers := map[string]ledger.Event{}
	for _, answer := range l {
		last, found := answers[answer.Action.Request]
		if answer.Action.Answer > 0 &&
			(!found || cmp.Or(cmp.Compare(answer.Action.Answer, last.Action.Answer), cmp.Compare(answer.Kind, last.Kind)) > 0) {
			answers[answer.Action.Request] = answer
		}
	}
	return answers
}

// IsResolved reports whether grant is approved, or was superseded by an approved
// grant, a rejection or a revocation.
func (l Log) IsResolved(p *policy.Policy, grant ledger.Event) bool {
	return slices.ContainsFunc(l, func(other ledger.Event) bool {
		return other.Action.Request == grant.Action.Request && other.Action.Answer >= max(grant.Action.Answer, 1) &&
			(other.Kind != ledger.ApprovalGranted || IsGrantApproved(p, other))
	})
}

// BuildStart returns the event that would start action, with the task's next sequence
// number, the action's fingerprint and the higher of its own and its class's tier.
func (l Log) BuildStart(p *policy.Policy, task usage.Task, action ledger.Action, tier policy.Tier, now usage.Instant) ledger.Event {
	e := ledger.NewEvent(ledger.ExecutionStarted, task, now)
	e.Action = &action
	action.Tier = raiseTier(p, action.Class, tier)
	action.Sequence = 1
	for _, past := range l {
		if past.Kind == ledger.ExecutionStarted && past.Task == task.Name {
			action.Sequence = max(action.Sequence, past.Action.Sequence+1)
		}
	}
	action.Request = p.ComputeRequestFingerprint(ToAction(e), action.Sequence)
	return e
}

func raiseTier(p *policy.Policy, class string, tier policy.Tier) string {
	return string(policy.Risk{Tier: tier}.Merge(policy.Risk{Tier: p.FindClass(class).Tier}).Tier)
}

// FindOriginal returns the start that e repeats under the same id, or nil. An action
// with a command is never a repeat, because the command would run again.
func (l Log) FindOriginal(e ledger.Event) *ledger.Event {
	for _, past := range l.FilterKind(ledger.ExecutionStarted) {
		a, b := e.Action, past.Action
		isSame := a.Key != "" && a.Key == b.Key && e.Task == past.Task && a.Class == b.Class && a.Command+b.Command == "" &&
			a.Tier == b.Tier && a.Cost.Equal(b.Cost) && a.Tokens == b.Tokens &&
			maps.Equal(a.Bindings, b.Bindings) && maps.EqualFunc(a.Counters, b.Counters, decimal.Decimal.Equal)
		if isSame && !isOfMergedBranch(past) && !l.FilterKind(ledger.ApprovalGranted).hasRequest(b.Request) {
			return &past
		}
	}
	return nil
}

// ToAction converts an action event to the form that the policy's rules take.
func ToAction(e ledger.Event) policy.Action {
	a := e.Action
	return policy.Action{
		Class: a.Class, Task: e.Task, Key: a.Key, Cost: a.Cost, Bindings: a.Bindings, Counters: a.Counters,
		Command: a.Command, Tier: policy.Tier(a.Tier), Time: e.Time,
	}
}

// isOfMergedBranch reports whether e belongs to a merged branch, whose name may have been reused.
func isOfMergedBranch(e ledger.Event) bool { return e.Merged && e.TaskKind == usage.BranchTask }

func isActiveGrant(answer ledger.Event, now usage.Instant) bool {
	return answer.Kind == ledger.ApprovalGranted && now <= answer.Time.Add(RequestTTL)
}
