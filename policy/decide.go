package policy

// Outcome is the result of applying the rules to an action.
type Outcome string

// The outcomes.
const (
	Allow            Outcome = "allow"
	Deny             Outcome = "deny"
	ApprovalRequired Outcome = "approval_required"
)

// Reason explains an outcome. Scripts depend on its values.
type Reason string

// The reasons.
const (
	AllRulesSatisfied Reason = "all_rules_satisfied"

	CurrentFingerprintMissing Reason = "current_fingerprint_missing"
	HistoryFingerprintMissing Reason = "history_fingerprint_missing"
	ValueBindingMismatch      Reason = "value_binding_mismatch"

	CurrentCounterMissing   Reason = "current_counter_missing"
	CounterArithmeticError  Reason = "counter_arithmetic_error"
	CumulativeLimitExceeded Reason = "cumulative_limit_exceeded"

	RequiredPredecessorMissing Reason = "required_predecessor_missing"

	RequiredApprovalMissing  Reason = "required_approval_missing"
	ApprovalBindingMismatch  Reason = "approval_binding_mismatch"
	RequiredApprovalInactive Reason = "required_approval_inactive"
)

// The rule IDs of decisions that no rule in the policy file made.
const (
	AllRules = "trajectory.all_rules"
	// ManualRule is the approval that a manual class needs.
	ManualRule = "autonomy.manual"
)

// ApprovalState is the state of the recorded approvals for a request.
type ApprovalState uint8

// The approval states.
const (
	ApprovalNone ApprovalState = iota
	// ApprovalGranted means that the request has an unused grant.
	ApprovalGranted
	// ApprovalMismatch means that the request changed after it was granted.
	ApprovalMismatch
	// ApprovalInactive means that the request was rejected, or its grant is revoked, expired or used.
	ApprovalInactive
)

// Decision is an outcome, with the rule and the reason that produced it.
type Decision struct {
	Outcome Outcome
	Rule    string
	Reason  Reason
}

// Decide applies the rules and the class's autonomy to action. The first rule
// that denies decides, and a denial takes precedence over a missing approval.
//
// history contains each authorized action once, excluding action: all those of
// its task, and those of every task within [Policy.FindMaxCounterWindow].
func (p *Policy) Decide(action Action, history *History, approval ApprovalState) Decision {
	var approvalRule string
	for i, rule := range p.Rules {
		if !rule.appliesTo(action) {
			continue
		}
		if reason := history.findDenial(i, action); reason != "" {
			return Decision{Deny, rule.ID, reason}
		}
		if rule.RequiresApproval && approvalRule == "" {
			approvalRule = rule.ID
		}
	}
	if approvalRule == "" && p.FindClass(action.Class).Autonomy == Manual {
		approvalRule = ManualRule
	}
	switch {
	case approvalRule == "" || approval == ApprovalGranted:
		return Decision{Allow, AllRules, AllRulesSatisfied}
	case approval == ApprovalInactive:
		return Decision{Deny, approvalRule, RequiredApprovalInactive}
	case approval == ApprovalMismatch:
		return Decision{ApprovalRequired, approvalRule, ApprovalBindingMismatch}
	}
	return Decision{ApprovalRequired, approvalRule, RequiredApprovalMissing}
}
