package economics

import (
	"math"

	"majordomus/economics/prices"
	"majordomus/usage"
)

// Cell is one request, or the sum of several that have the same labels and rate.
// In a sum, Time is that of the last request and Key is unused.
type Cell struct {
	*usage.Request
	// Group is nil for a single request.
	Group *Group
}

// Group describes the requests that a Cell sums.
type Group struct {
	RequestCount int
	First        usage.Instant
	// Rate is nil if the requests have neither a listed nor an assumed rate.
	Rate *prices.Rate
}

// NewCells returns one cell for each of requests.
func NewCells(requests []*usage.Request) []Cell {
	cells := make([]Cell, len(requests))
	for i, r := range requests {
		cells[i].Request = r
	}
	return cells
}

// RequestCount returns the number of requests in the cell.
func (c Cell) RequestCount() int {
	if c.Group == nil {
		return 1
	}
	return c.Group.RequestCount
}

// First returns the time of the cell's first request.
func (c Cell) First() usage.Instant {
	if c.Group == nil {
		return c.Time
	}
	return c.Group.First
}

// FindRate returns the listed rate of the cell's requests, else an assumed rate, or nil. No rate is assumed
// for a local model, or if the source reported a cost.
func (c Cell) FindRate(list *prices.List) *prices.Rate {
	switch {
	case c.Group != nil:
		return c.Group.Rate
	case c.Labels.Uncounted:
		return nil
	case c.Labels.Form == usage.FormTurn && c.Labels.LowerBound && c.Cost != nil && c.Cost.AgentEstimate.Valid:
		return nil // The agent's amount covers the whole turn, and the counts do not.
	}
	rate := list.FindRate(c.Request)
	hasCost := c.Cost != nil && (c.Cost.AgentEstimate.Valid || c.Cost.Billed.Valid)
	if rate != nil || hasCost || c.Labels.Billing == usage.Local {
		return rate
	}
	return list.AssumeRate(c.Request)
}

// Absorb adds other to c if both are sums with the same labels and rate and no
// quoted dollars, and reports whether it did.
func (c Cell) Absorb(other Cell) bool {
	if c.Group == nil || other.Group == nil || c.Labels != other.Labels || c.Group.Rate != other.Group.Rate ||
		c.Cost != nil || other.Cost != nil || c.WebSearches > math.MaxUint32-other.WebSearches {
		return false
	}
	c.Tokens.Add(&other.Tokens)
	c.WebSearches += other.WebSearches
	c.Time = max(c.Time, other.Time)
	c.Group.First = min(c.Group.First, other.Group.First)
	c.Group.RequestCount += other.Group.RequestCount
	return true
}
