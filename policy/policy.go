// Package policy reads a team's policy file and exemptions: budgets, prices,
// approvers, action classes and rules.
//
// Start with [Parse] or [Default]; file.go declares every key of the policy file.
// Each [Exemption] is a separate file, and [Policy.FindSigner] verifies its signature.
// [Policy.Decide] applies the rules to an [Action]. A [Risk] ranks an action, a
// command or a change.
//
// Every release must be able to read policy and exemption files of version 1.
package policy

import (
	"time"

	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Paths relative to the repository root.
const (
	Path          = ".ai/repo/policy.yaml"
	ExemptionsDir = ".ai/repo/exemptions"
)

// Policy is a decoded policy file with defaults applied.
type Policy struct {
	Mode Mode
	// UnsureMode is the mode of an unsure verdict. If it is empty, the limit's mode applies.
	UnsureMode Mode
	// DefaultProfile is the profile of a task that specifies none.
	DefaultProfile string
	GracePeriod    time.Duration
	// UnmeteredAgents are the agents whose commits need no usage data.
	UnmeteredAgents []string
	// Tickets combines budgets.tickets, ticket_prefixes and task_pattern.
	Tickets attribution.Tickets

	ChangeLimits, SessionLimits []Limit
	// GlobalLimits contains the limits of budgets.global and of every scope, sorted by name.
	GlobalLimits []Limit
	Teams        Teams
	Ratios       []Ratio
	// Zone determines where calendar months begin.
	Zone *time.Location

	// Billing maps an agent's lower-case name to its declared billing mode.
	Billing map[string]usage.Billing
	// Prices override the built-in list: see [prices.New].
	Prices prices.Overrides

	Approvers map[string]Approver
	// IsReviewed is true if exemptions and grants must pass code review. They then
	// take effect in the change that adds them.
	IsReviewed bool
	Rules      []Rule
	// AlertTier is the lowest tier that causes a warning, or empty for none.
	AlertTier Tier

	// Findings are warnings about a valid policy file.
	Findings []finding.Finding

	// profiles is keyed by lower-case name.
	profiles            map[string]profile
	branchRules         []branchRule
	integrationBranches []string
	defaultAutonomy     Autonomy
	// classes is sorted by compareClassPriority.
	classes []Class
}

// Default returns the policy of a repository that has no policy file.
func Default() *Policy {
	return &Policy{Mode: Warn, DefaultProfile: "implementation", GracePeriod: time.Hour, Zone: time.UTC, defaultAutonomy: Manual}
}

// Parse decodes a policy file. Its error is a *finding.Error with a line and no path.
// A key under billing that misspells one of agentNames is an error.
func Parse(data []byte, agentNames ...string) (*Policy, error) {
	p := Default()
	p.profiles = map[string]profile{}
	p.Billing = map[string]usage.Billing{}
	p.Approvers = map[string]Approver{}
	if err := decodeFile(data, p.declareFile(agentNames), "1", packsVersion); err != nil {
		return nil, err
	}
	return p, nil
}
