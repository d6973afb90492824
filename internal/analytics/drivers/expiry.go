package drivers

import (
	"cmp"
	"slices"
	"time"

	"majordomus/economics/prices"
	"majordomus/usage"
)

// PromptCache follows the cache of a running session's main thread. It is stored as JSON.
type PromptCache struct {
	// LastRequest is nil if the size of the context is unknown.
	LastRequest *usage.Request `json:"request,omitempty"`
	// TTL is zero until a request writes to the cache. Some providers cache without writes, for an unspecified time.
	TTL time.Duration `json:"ttl,omitempty"`
}

// AddRecords updates c from the new records of the session's logs. It sorts records.
func (c *PromptCache) AddRecords(records []*usage.Record) {
	slices.SortStableFunc(records, func(a, b *usage.Record) int { return cmp.Compare(a.Time, b.Time) })
	for _, record := range records {
		c.addRecord(record)
	}
}

func (c *PromptCache) addRecord(record *usage.Record) {
	request := &record.Request
	previous := c.LastRequest
	switch {
	case record.Labels.Thread != "" || !HasPromptSize(request):
	case previous != nil && (request.Time < previous.Time || isUtilityCall(previous, request)):
	case !record.SideChain:
		c.LastRequest = request
		c.TTL = updateCacheTTL(c.TTL, request.Tokens)
	case previous != nil && 2*request.Tokens.Prompt() >= previous.Tokens.Prompt():
		c.LastRequest = nil // The client compacted the context.
	}
}

// ExpiredCache is a large context that the next request will write to the cache again.
type ExpiredCache struct {
	TokenCount int64
	IdleTime   time.Duration
	// Cost is what writing the context costs beyond reading it.
	Cost Cost
}

// TakeExpired returns the context if it is large and has expired at now, and otherwise nil. It returns each expiry once.
func (c *PromptCache) TakeExpired(list *prices.List, now usage.Instant) *ExpiredCache {
	last := c.LastRequest
	if last == nil || c.TTL == 0 || last.Tokens.Prompt() < LargeContextTokens || now <= last.Time.Add(c.TTL) {
		return nil
	}
	c.LastRequest = nil
	next := usage.Request{Time: now, Labels: last.Labels, Tokens: usage.Tokens{CacheWrite: last.Tokens.Prompt()}}
	if c.TTL > defaultCacheTTL {
		next.Tokens = usage.Tokens{CacheWrite1h: last.Tokens.Prompt()}
	}
	return &ExpiredCache{
		TokenCount: last.Tokens.Prompt(), IdleTime: now.Time().Sub(last.Time.Time()),
		Cost: computeRebuildCost(list, Rebuild{Request: &next, rewritten: next.Tokens}),
	}
}
