package prices

import (
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// Rate contains prices in US dollars per million tokens. A nil field is an unknown price, not zero.
type Rate struct {
	Input        *decimal.Decimal `json:"input,omitempty"`
	CacheRead    *decimal.Decimal `json:"cache_read,omitempty"`
	CacheWrite   *decimal.Decimal `json:"cache_write,omitempty"`
	CacheWrite1h *decimal.Decimal `json:"cache_write_1h,omitempty"`
	Output       *decimal.Decimal `json:"output,omitempty"`
	WebSearch    *decimal.Decimal `json:"web_search,omitempty"` // per thousand searches
	// IsAssumed is true for a result of [List.AssumeRate].
	IsAssumed bool `json:"-"`
}

// listFields returns the addresses of the rates, with WebSearch last.
func (r *Rate) listFields() []**decimal.Decimal {
	return []**decimal.Decimal{&r.Input, &r.CacheRead, &r.CacheWrite, &r.CacheWrite1h, &r.Output, &r.WebSearch}
}

// scale returns r with its token rates multiplied. A search costs the same in every service.
func (r Rate) scale(multiplier decimal.Decimal) Rate {
	for _, field := range r.listFields() {
		if *field != nil && field != &r.WebSearch {
			*field = new((*field).Mul(multiplier))
		}
	}
	return r
}

// ComputeCost returns the exact cost in dollars of requests for which [List.FindRate] or [List.AssumeRate] returned r.
func (r *Rate) ComputeCost(t usage.Tokens, searchCount int64) decimal.Decimal {
	perMillion := multiplyPrice(r.Input, t.Input).Add(multiplyPrice(r.CacheRead, t.CacheRead)).Add(multiplyPrice(r.CacheWrite, t.CacheWrite)).
		Add(multiplyPrice(r.CacheWrite1h, t.CacheWrite1h)).Add(multiplyPrice(r.Output, t.Output))
	return perMillion.Shift(-6).Add(multiplyPrice(r.WebSearch, searchCount).Shift(-3))
}

func multiplyPrice(price *decimal.Decimal, count int64) decimal.Decimal {
	if price == nil {
		return decimal.Zero
	}
	return price.Mul(decimal.NewFromInt(count))
}

// canPrice reports whether r has a price for every kind of token and search that request used.
func (r *Rate) canPrice(request *usage.Request) bool {
	t := &request.Tokens
	return r.Input != nil && (r.Output != nil || t.Output == 0) && (r.CacheRead != nil || t.CacheRead == 0) &&
		(r.CacheWrite != nil || t.CacheWrite == 0) && (r.CacheWrite1h != nil || t.CacheWrite1h == 0) &&
		(r.WebSearch != nil || request.WebSearches == 0)
}

// formatKey returns the same string for equal rates, such as 1.5 and 1.50.
func (r *Rate) formatKey() string {
	var key strings.Builder
	for _, field := range r.listFields() {
		if *field != nil {
			key.WriteString((*field).String())
		}
		key.WriteByte(' ')
	}
	if r.IsAssumed {
		key.WriteString("assumed")
	}
	return key.String()
}

// Service contains the request options that affect the price. The zero value is the standard service.
type Service struct {
	Tier   string `json:"tier,omitempty"`
	Speed  string `json:"speed,omitempty"`
	Region string `json:"region,omitempty"`
}

func (s Service) normalize() Service {
	return Service{normalizeServiceName(s.Tier), normalizeServiceName(s.Speed), normalizeServiceName(s.Region)}
}

func normalizeServiceName(name string) string {
	name = strings.ToLower(name)
	switch name {
	case "standard", "default", "auto", "normal", "global", "not_available":
		return ""
	}
	return name
}

// Price is a rate and the conditions under which it applies. A nil Input marks
// requests whose price is known to differ from the standard one but is not listed.
type Price struct {
	Rate
	Service
	// From is the time at which the price took effect, or zero for no start time.
	From usage.Instant `json:"from,omitempty"`
	// AboveTokens is the prompt size, in tokens, above which this rate applies to the whole request.
	AboveTokens int64 `json:"above,omitempty"`
	// Peak limits the price to a part of the day.
	Peak *DailyInterval `json:"peak,omitempty"`
}

// DailyInterval is a daily interval in minutes from midnight UTC.
type DailyInterval struct {
	StartMinute    int  `json:"start_minute"`
	EndMinute      int  `json:"end_minute"`
	IsWeekdaysOnly bool `json:"weekdays,omitempty"`
}

func (h *DailyInterval) contains(at usage.Instant) bool {
	t := at.Time()
	minute := t.Hour()*60 + t.Minute()
	isWeekend := t.Weekday() == time.Saturday || t.Weekday() == time.Sunday
	return h.StartMinute <= minute && minute < h.EndMinute && (!h.IsWeekdaysOnly || !isWeekend)
}
