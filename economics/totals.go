package economics

import "majordomus/usage"

// Totals is the JSON form of a [Spend]. A value with no data is null.
type Totals struct {
	RequestCount  int                            `json:"requests"`
	EstimatedUSD  usage.Dollars[usage.Estimated] `json:"estimated_usd" jsonschema:"oneof_type=string;null"`
	AssumedUSD    usage.Dollars[usage.Assumed]   `json:"assumed_usd" jsonschema:"oneof_type=string;null"`
	BilledUSD     usage.Dollars[usage.Billed]    `json:"billed_usd" jsonschema:"oneof_type=string;null"`
	UnpricedCount int                            `json:"unpriced_requests"`
	// AssumedCount of the unpriced requests are in AssumedUSD.
	AssumedCount int `json:"assumed_requests,omitempty"`
	// SubscriptionCount requests are in the estimate, although they are not billed per token.
	SubscriptionCount int `json:"subscription_requests,omitempty"`
	// Tokens are reported, and EstimatedTokens are guesses.
	Tokens          *TokenTotals `json:"tokens" jsonschema:"nullable"`
	EstimatedTokens *TokenTotals `json:"estimated_tokens,omitempty"`
}

// TokenTotals is each kind of token and their sum.
type TokenTotals struct {
	usage.Tokens
	Total int64 `json:"total"`
}

// ToTotals returns the JSON form of the spend.
func (s Spend) ToTotals() Totals {
	f := Totals{
		RequestCount: s.RequestCount, EstimatedUSD: s.Estimated, AssumedUSD: s.Assumed, BilledUSD: s.Billed,
		UnpricedCount: s.UnpricedCount, AssumedCount: s.AssumedCount, SubscriptionCount: s.SubscriptionCount,
	}
	if s.Reported.RequestCount > 0 || s.RequestCount == 0 {
		f.Tokens = &TokenTotals{s.Reported.Tokens, s.Reported.Tokens.Total()}
	}
	if s.Guessed.RequestCount > 0 {
		f.EstimatedTokens = &TokenTotals{s.Guessed.Tokens, s.Guessed.Tokens.Total()}
	}
	return f
}
