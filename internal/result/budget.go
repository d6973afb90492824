package result

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/policy"
	"majordomus/usage"
)

// Exemption is an exemption as it appears in results.
type Exemption struct {
	ID   string `json:"id"`
	Task string `json:"task"`
	// Limits maps each limit's name to its raised value.
	Limits   map[string]string `json:"limits"`
	Gaps     []string          `json:"gaps,omitempty"`
	Models   []string          `json:"models,omitempty"`
	Segments []string          `json:"segments,omitempty"`
	// Sessions maps each reassigned session to its new task.
	Sessions map[string]string `json:"sessions,omitempty"`
	Author   string            `json:"by"`
	Reason   string            `json:"reason"`
	Until    usage.Instant     `json:"until"`
	Signed   bool              `json:"signed"`
	Signer   string            `json:"signer,omitempty"`
	// IsSignatureInvalid is true if the file has a signature that does not match its content.
	IsSignatureInvalid bool `json:"signature_invalid,omitempty"`
	// ApprovedBy is the login of the person whose review approved the exemption.
	ApprovedBy string `json:"approved_by,omitempty"`
	// Approved is false while a merge that depends on the exemption would need approval.
	Approved bool   `json:"approved"`
	Path     string `json:"path"`

	// Description describes everything that the exemption accepts.
	Description string `json:"-"`
}

// String describes what was accepted, by whom and why.
func (e Exemption) String() string {
	author := e.Author
	if e.Signed {
		author += ", signed by " + e.Signer
	}
	if e.ApprovedBy != "" {
		author += ", approved by " + e.ApprovedBy
	}
	return fmt.Sprintf("exemption %s: %s, until %s (by %s: %s)", e.ID, e.Description, e.Until.Time().Format(time.DateOnly), author, e.Reason)
}

// Exempt is the result of "budget exempt".
type Exempt struct {
	Exemptions []Exemption `json:"exemptions"`
	// Findings explains what the exemptions still need before they apply.
	Findings []finding.Finding `json:"findings"`
}

// ListedExemption is an exemption with its current state.
type ListedExemption struct {
	Exemption
	// Expired is true after Until. The exemption still covers usage from before that time.
	Expired bool `json:"expired"`
}

// ExemptionList is the result of "budget exemptions".
type ExemptionList struct {
	Exemptions []ListedExemption `json:"exemptions"`
}

// Backtest is how a policy would have evaluated past tasks. Each task is in at most one list.
type Backtest struct {
	TaskCount int      `json:"tasks"`
	Refused   []string `json:"refused"`
	Warned    []string `json:"warned"`
	// Exempt lists the tasks that would have passed only because of an exemption.
	Exempt []string `json:"exempt"`
	// HasLimits is false if no limit in the policy applies to any of the tasks.
	HasLimits bool `json:"-"`
}

// AddTask counts task, and adds it to the list for the most severe of verdicts.
func (b *Backtest) AddTask(task string, verdicts []economics.Verdict) {
	isViolation := func(v economics.Verdict) bool { return v.State == economics.Over || v.State == economics.Unsure }
	b.TaskCount++
	switch {
	case slices.ContainsFunc(verdicts, func(v economics.Verdict) bool { return isViolation(v) && v.Limit.Mode == policy.Refuse }):
		b.Refused = append(b.Refused, task)
	case slices.ContainsFunc(verdicts, isViolation):
		b.Warned = append(b.Warned, task)
	case slices.ContainsFunc(verdicts, func(v economics.Verdict) bool { return v.State == economics.Exempt }):
		b.Exempt = append(b.Exempt, task)
	}
}

// FormatSummary describes the refusals and warnings, and names at most maxNamed tasks for each.
func (b *Backtest) FormatSummary(maxNamed int) string {
	var parts []string
	addPart := func(verb string, tasks []string) {
		if len(tasks) == 0 {
			return
		}
		part := fmt.Sprintf("%s %s of %s", verb, finding.FormatThousands(fmt.Sprint(len(tasks))), finding.FormatCount(b.TaskCount, "task"))
		if maxNamed > 0 {
			part += " (" + finding.FormatList(tasks, maxNamed) + ")"
		}
		parts = append(parts, part)
	}
	addPart("refused", b.Refused)
	addPart("warned about", b.Warned)
	if len(parts) == 0 {
		parts = []string{"refused or warned about 0 of " + finding.FormatCount(b.TaskCount, "task")}
	}
	return "would have " + strings.Join(parts, " and ")
}

// Suggestion is the result of "budget suggest".
type Suggestion struct {
	Profiles []ProfileHistory `json:"profiles"`
	Excluded ExcludedCounts   `json:"left_out"`
	// YAML is a policy with the suggested limits. It is empty if there are none.
	YAML string `json:"yaml"`
}

// ExcludedCounts counts the tasks and requests that every statistic excludes.
type ExcludedCounts struct {
	InProgressCount int `json:"in_progress"`
	// AbandonedCount counts tasks that failed or were cancelled.
	AbandonedCount int `json:"abandoned"`
	UnpricedCount  int `json:"unpriced"`
	// IncompleteCount counts tasks with a coverage gap or unreadable usage.
	IncompleteCount          int `json:"incomplete"`
	UnattributedRequestCount int `json:"unattributed_requests"`
}

// ProfileHistory summarises the usage of one profile's tasks.
type ProfileHistory struct {
	Profile   string `json:"profile"`
	TaskCount int    `json:"tasks"`
	// InProgressCount counts the unfinished tasks that are included because too few have finished.
	InProgressCount int `json:"in_progress"`
	// SubscriptionCount counts the tasks that have subscription usage.
	SubscriptionCount int         `json:"subscription_tasks"`
	HasEnoughSamples  bool        `json:"trusted"`
	Statistics        []Statistic `json:"statistics"`
}

// Statistic is the distribution of one measure and class over a profile's tasks.
type Statistic struct {
	Limit     string          `json:"limit"`
	Measure   policy.Measure  `json:"-"`
	Class     usage.ClassName `json:"class"`
	TaskCount int             `json:"tasks"`
	Median    decimal.Decimal `json:"median" jsonschema:"type=string"`
	P95       decimal.Decimal `json:"p95" jsonschema:"type=string"`
	Max       decimal.Decimal `json:"max" jsonschema:"type=string"`
	// Current is the policy's limit, and Suggested the recommended one. Either may be null.
	Current   decimal.NullDecimal `json:"current" jsonschema:"oneof_type=string;null"`
	Suggested decimal.NullDecimal `json:"suggested" jsonschema:"oneof_type=string;null"`
}
