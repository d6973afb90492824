package result

import (
	"majordomus/internal/finding"
)

// Findings about budgets.
const (
	OverBudget        finding.Code = "over_budget"
	Unpriced          finding.Code = "unpriced"
	Uncounted         finding.Code = "uncounted"
	NeverObserved     finding.Code = "never_observed"
	CoverageGap       finding.Code = "coverage_gap"
	UnreadUsage       finding.Code = "unread_usage"
	NoUsage           finding.Code = "no_usage"
	ProfileMisspelled finding.Code = "profile_misspelt"
	UnmeteredAgent    finding.Code = "unmetered_agent"
	BudgetsOff        finding.Code = "budgets_off"
)

// Findings about exemptions.
const (
	Exempted            finding.Code = "exempt"
	ExemptionAdded      finding.Code = "exemption_added"
	ExemptionPending    finding.Code = "exemption_waiting"
	ExemptionMisspelled finding.Code = "exemption_misspelt"
	ExemptionExpired    finding.Code = "exemption_lapsed"
)

// Findings about the ledger.
const (
	SegmentCorrupt  finding.Code = "segment_damaged"
	SegmentRemoved  finding.Code = "segment_removed"
	SegmentReverted finding.Code = "segment_reverted"
)

// Findings about the content of a change.
const (
	OutOfScope        finding.Code = "out_of_scope"
	NotStarted        finding.Code = "not_started"
	NothingToEvaluate finding.Code = "nothing_to_judge"
	RiskTier          finding.Code = "risk"
	// PolicyBacktest reports how an edited policy would have evaluated past tasks.
	PolicyBacktest finding.Code = "policy_backtest"
)

// Findings about actions.
const (
	ActionDenied     finding.Code = "action_denied"
	ActionPending    finding.Code = "approval_required"
	ActionSupervised finding.Code = "action_supervised"
	GrantPending     finding.Code = "grant_waiting"
	// ActionRepeated reports that an action with the same id was already allowed.
	ActionRepeated finding.Code = "action_repeated"
	// GrantAdded reports an unsigned grant in a change that only edits records. The grant applies once it is merged.
	GrantAdded finding.Code = "grant_added"
)

// Findings about a report.
const (
	// LowerBound reports token counts that are incomplete.
	LowerBound finding.Code = "lower_bound"
	// AgentPriced reports requests that have no list price, and use the agent's own cost estimate.
	AgentPriced finding.Code = "agent_priced"
	// Contested reports requests that are attributed to more than one task.
	Contested finding.Code = "contested"
	// BranchReused reports a branch with usage both in the base and after it. Budgets count only the latter.
	BranchReused finding.Code = "branch_reused"
	// SharedUsage reports a repository with usage that is counted in another repository of the report.
	SharedUsage finding.Code = "shared_usage"
	// NothingToReport explains why a report is empty.
	NothingToReport finding.Code = "nothing_to_report"
)
