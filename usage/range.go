package usage

import "strings"

// Range is the half-open time range [Since, Until). A zero bound means unbounded.
type Range struct {
	Since Instant `json:"since,omitzero"`
	Until Instant `json:"until,omitzero"`
}

// Contains reports whether timestamp is in r.
func (r Range) Contains(timestamp Instant) bool {
	return timestamp >= r.Since && (r.Until == 0 || timestamp < r.Until)
}

// String returns r as "since T", "until T", both, or "" if it is unbounded.
func (r Range) String() string {
	var parts []string
	if r.Since != 0 {
		parts = append(parts, "since "+r.Since.String())
	}
	if r.Until != 0 {
		parts = append(parts, "until "+r.Until.String())
	}
	return strings.Join(parts, " ")
}
