package result

import "majordomus/usage"

// MergedChanges counts the changes to code that the default branch merged in a report's period.
type MergedChanges struct {
	Count int `json:"count"`
	// WithoutUsageCount of them added no request of their own to the ledger.
	WithoutUsageCount int `json:"without_usage"`
	// Since is set if older changes in the period were not read.
	Since usage.Instant `json:"since,omitempty"`
}
