package result

import (
	"majordomus/economics/prices"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/usage"
)

// Report is the result of "report".
type Report struct {
	summary.Table
	Zone  string        `json:"zone"`
	Since usage.Instant `json:"since,omitempty"`
	Until usage.Instant `json:"until,omitempty"`
	Task  string        `json:"task,omitempty"`
	// Repositories has the repositories' names if the report adds up several.
	Repositories []string `json:"repositories,omitempty"`
	// Sources describes where the usage was read from.
	Sources []string       `json:"sources"`
	Basis   Basis          `json:"basis"`
	Bills   []summary.Bill `json:"bills"`
	// Outcomes is set with --outcomes, and in a report by milestone or profile that has no time range.
	Outcomes *summary.Outcomes `json:"outcomes,omitempty"`
	// MergedChanges is nil in one task's report, and if no change was merged.
	MergedChanges *MergedChanges    `json:"merged_changes,omitempty"`
	Findings      []finding.Finding `json:"findings"`

	// Repository is the repository's name, which comes from its remote, or the number of repositories.
	Repository string            `json:"-"`
	Prices     *prices.List      `json:"-"`
	Titles     map[string]string `json:"-"`
	Summary    *summary.Summary  `json:"-"`
	Overview   *Overview         `json:"-"`
	// IncludesLocal is true if the agents' log directories were read.
	IncludesLocal bool `json:"-"`
	// IsLocalOnly is true if those logs are the only source, because no usage is recorded yet.
	IsLocalOnly bool `json:"-"`
}

// Prices is the result of "prices".
type Prices struct {
	// ListName identifies the built-in price list.
	ListName string `json:"list"`
	// PolicySource identifies the policy whose prices override the built-in list.
	PolicySource string               `json:"policy,omitempty"`
	Models       []prices.Explanation `json:"models"`
	Findings     []finding.Finding    `json:"findings"`
	// RequestedModel is the model named on the command line, if any.
	RequestedModel string `json:"asked,omitempty"`
}
