// Package result defines the documents that commands return and package render
// prints. Their JSON field names are a contract with users' scripts.
// In every document, WrittenPaths lists the files that the user has to commit.
package result

import (
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/finding"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Outcome is the overall result of an evaluation.
type Outcome string

// The values of Outcome.
const (
	Pass             Outcome = "pass"
	Warn             Outcome = "warn"
	Refuse           Outcome = "refuse"
	ApprovalRequired Outcome = "approval_required"
)

// IsAllowed reports whether the work may proceed.
func (o Outcome) IsAllowed() bool { return o == Pass || o == Warn }

// Evaluation is the document that every command that evaluates budgets prints.
type Evaluation struct {
	Outcome Outcome `json:"result" jsonschema:"enum=pass,enum=warn,enum=refuse,enum=approval_required"`
	Decision
	Verdicts []economics.Verdict `json:"verdicts"`
	// Exemptions lists the exemptions that the outcome depends on.
	Exemptions []Exemption       `json:"exemptions"`
	Findings   []finding.Finding `json:"findings"`
	Tasks      []Task            `json:"tasks"`
	Basis      Basis             `json:"basis,omitzero"`
	// Backtest is set by "budget backtest", and by "check" for a change that edits the policy.
	Backtest *Backtest `json:"backtest,omitempty"`

	// Policy is the policy that "check" applied.
	Policy *policy.Policy `json:"-"`
	// AddedExemptions lists the exemptions that the change adds or edits, used or not.
	AddedExemptions []Exemption `json:"-"`
	// CarriesUnattributed is true if the change carries orphaned usage that has no task.
	CarriesUnattributed bool `json:"-"`
	// Violations lists what an exemption would have to accept.
	Violations []Violation `json:"-"`
	// DecisionEvent is the ledger event that records the decision on an action.
	DecisionEvent *ledger.Event `json:"-"`
}

// NewEvaluation returns the evaluation that consists of findings alone.
func NewEvaluation(findings []finding.Finding) Evaluation {
	evaluation := Evaluation{Findings: findings}
	evaluation.Finalize()
	return evaluation
}

// AddFindings appends findings and recomputes the outcome. ApprovalRequired is kept unless findings contains a failure.
func (e *Evaluation) AddFindings(findings ...finding.Finding) {
	e.Findings = append(e.Findings, findings...)
	if e.Outcome == ApprovalRequired && finding.CountByLevel(findings, finding.Fail) == 0 {
		e.Findings = finding.Sort(e.Findings)
	} else {
		e.Finalize()
	}
}

// Finalize sorts and deduplicates the findings, and computes the outcome from them.
func (e *Evaluation) Finalize() {
	// Two limits with different modes can report one finding at two levels. Sorting puts the most severe first.
	seen := map[finding.Finding]bool{}
	e.Findings = slices.DeleteFunc(finding.Sort(e.Findings), func(f finding.Finding) bool {
		f.Level = ""
		isDuplicate := seen[f]
		seen[f] = true
		return isDuplicate
	})
	switch {
	case slices.ContainsFunc(e.Findings, IsRefusal):
		e.Outcome = Refuse
	case finding.CountByLevel(e.Findings, finding.Fail) > 0:
		e.Outcome = ApprovalRequired
	case finding.CountByLevel(e.Findings, finding.Warn) > 0:
		e.Outcome = Warn
	default:
		e.Outcome = Pass
	}
}

// IsRefusal reports whether f is a failure that an approval alone does not resolve.
func IsRefusal(f finding.Finding) bool {
	return f.Level == finding.Fail && f.Code != ExemptionPending && f.Code != ActionPending && f.Code != GrantPending
}

// Decision is the policy's decision on an action. It is zero if no action was evaluated.
type Decision struct {
	Rule   string        `json:"rule,omitempty"`
	Reason policy.Reason `json:"reason,omitempty"`
	Tier   policy.Tier   `json:"tier,omitempty"`
	// RequestID is the argument for "majordomus approve".
	RequestID string `json:"request,omitempty"`
}

// Basis identifies the inputs of an evaluation.
type Basis struct {
	// PolicySource describes where the policy was read from. It is empty if there is no policy.
	PolicySource string `json:"policy,omitempty"`
	PriceList    string `json:"prices,omitempty"`
	Base         string `json:"base,omitempty"`
	Head         string `json:"head,omitempty"`
	// Default is the tip of the default branch, if the base is another branch.
	Default string `json:"default,omitempty"`
	// PlanSize counts the plan records that were validated.
	PlanSize PlanSize `json:"plan,omitzero"`
}

// PlanSize counts a plan's records. It is zero if there is no plan.
type PlanSize struct {
	Format         issues.Format `json:"format"`
	IssueCount     int           `json:"issues"`
	MilestoneCount int           `json:"milestones"`
}

// Task is an evaluated task.
type Task struct {
	ID      string         `json:"id"`
	Kind    usage.TaskKind `json:"kind"`
	Title   string         `json:"title,omitempty"`
	Profile string         `json:"profile"`
	// Enforced is false for a task whose violations only produce warnings.
	Enforced bool `json:"blamed"`
	// Carried is true if the change only carries the task's orphaned usage.
	Carried bool `json:"carried,omitempty"`
	// Uses are the ids of the branch's uses that were evaluated.
	Uses []string `json:"-"`
	economics.Totals
	Tier        policy.Tier `json:"tier,omitempty"`
	TierReasons []string    `json:"tier_reasons,omitempty"`
	// LastSpentAt is the time of the last request or action, or zero.
	LastSpentAt usage.Instant `json:"-"`
	// Median is set by "check" if the base has enough tasks with the same profile.
	Median *ProfileMedian `json:"profile_median,omitempty"`
	// Drivers is set by "check", and for a refusal by other commands.
	Drivers []drivers.Driver `json:"drivers,omitempty"`
	// Contract is set by "brief" if the task is an issue.
	Contract *Contract `json:"contract,omitempty"`
}

// ProfileMedian is the median cost of a profile's most recently merged tasks.
type ProfileMedian struct {
	MedianUSD usage.Dollars[usage.Estimated] `json:"estimated_usd" jsonschema:"type=string"`
	// Tasks lists the sampled tasks, most recent first.
	Tasks []string `json:"tasks"`
}

// Contract lists an issue's requirements, and which of them are unmet.
type Contract struct {
	Status             issues.Status `json:"status"`
	Objective          string        `json:"objective,omitempty"`
	Scope              []string      `json:"scope,omitempty"`
	NonScope           []string      `json:"non_scope,omitempty"`
	AcceptanceCriteria []string      `json:"acceptance_criteria,omitempty"`
	Validation         []string      `json:"validation,omitempty"`
	MissingEvidence    []string      `json:"missing_evidence,omitempty"`
	BlockedBy          []string      `json:"blocked_by,omitempty"`
}

// Violation is one objection to a task. Exactly one of Raise, Gap, Model and Segment is set.
type Violation struct {
	Task          string
	CausesRefusal bool

	Raise               *policy.LimitIncrease
	Gap, Model, Segment string
}

// BuildExemptFlags returns the "budget exempt" flag and value that accept the violation's gap, model or segment.
func (v Violation) BuildExemptFlags() []string {
	switch {
	case v.Model != "":
		return []string{"--model", v.Model}
	case v.Segment != "":
		return []string{"--segment", v.Segment}
	}
	return []string{"--gap", v.Gap}
}

// FormatAmount formats amount with its class and unit: "190,790 reported tokens".
func FormatAmount(measure policy.Measure, class usage.ClassName, amount decimal.Decimal) string {
	switch measure {
	case policy.Dollars:
		return fmt.Sprintf("%s %s", measure.Format(amount), class)
	case policy.Duration:
		return measure.Format(amount) + " from first request to last"
	}
	return fmt.Sprintf("%s %s %s", measure.Format(amount), class, FormatMeasureName(measure))
}

// FormatConsumed is [FormatAmount] of what v consumed, followed by any assumed dollars.
func FormatConsumed(v economics.Verdict) string {
	consumed := FormatAmount(v.Limit.Measure, v.Class, v.Consumed)
	assumed := FormatAmount(policy.Dollars, usage.Assumed{}.Name(), v.Assumed)
	switch {
	case len(v.AssumedModels) == 0:
		return consumed
	case v.Consumed.IsZero():
		return assumed
	}
	return consumed + " + " + assumed
}

// FormatMeasureName returns the name of measure in prose.
func FormatMeasureName(measure policy.Measure) string {
	return map[policy.Measure]string{
		policy.Tokens: "tokens", policy.FreshTokens: "fresh tokens", policy.OutputTokens: "output tokens",
		policy.Dollars: "cost", policy.Duration: "duration", policy.Actions: "actions",
	}[measure]
}
