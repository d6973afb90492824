// Package usage is the model of what agents spend: requests, their token counts
// and the tasks that they are attributed to.
//
// A [Source] parses an agent's log into [Record] values. Attribution assigns each
// a [Task], and the ledger stores the [Request]. A [Set] deduplicates requests.
//
// Request, Labels, Record and Task are stored as JSON in store.db: their tags must not change.
package usage

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
)

// Request is one call to a model. A year's ledger contains millions, so the
// fields that many requests share are stored once, in Labels.
type Request struct {
	Key Key `json:"Key"`
	// WebSearches is the number of searches that the provider ran and charges for.
	WebSearches uint32  `json:"WebSearches"`
	Time        Instant `json:"Time"`
	Tokens      Tokens  `json:"Tokens"`
	// Labels is never nil. It is shared between requests: copy it before modifying it.
	Labels *Labels `json:"Labels"`
	// Cost is nil if the source reported no cost.
	Cost *SourceCost `json:"Quoted"`
}

// Labels are the attributes that the requests of one batch share.
type Labels struct {
	Task Task              `json:"Task"`
	Via  AttributionMethod `json:"Via"`
	Origin

	// Agent is the program that made the request, such as "claude-code".
	Agent string `json:"Agent"`
	// Session is the ID of the root session, also for a sub-agent's request.
	Session string `json:"Session"`
	// Thread is a sub-agent's own ID or [UnnamedThread]. It is empty for the main thread, and if the source does not tell threads apart.
	Thread string `json:"Thread"`
	// Model is the name exactly as the source wrote it, or empty if the source has none.
	Model string `json:"Model"`
	// Tier, Speed and Region are normalized by [NormalizeService].
	Tier    string  `json:"Tier"`
	Speed   string  `json:"Speed"`
	Region  string  `json:"Region"`
	Billing Billing `json:"Billing"`
	Form    Form    `json:"Form"`

	// Estimated is true if the token counts have class estimated rather than reported.
	Estimated bool `json:"Guessed"`
	// LowerBound is true if the token counts are incomplete, as when they were logged before the request ended.
	LowerBound bool `json:"LowerBound"`
	// Uncounted is true if the source reported no token counts.
	Uncounted bool `json:"Uncounted"`
	// IsInputUnknown and IsOutputUnknown are true if the source reported other counts but not that one.
	IsInputUnknown  bool `json:"InputUnknown,omitempty"`
	IsOutputUnknown bool `json:"OutputUnknown,omitempty"`
	// Merged is true if the request is in the base revision's ledger. It is set on reading; segments do not store it.
	Merged bool `json:"Landed"`
}

// merge returns l, completed with the values of other, a copy of the same request.
func (l Labels) merge(other *Labels) Labels {
	l.Session = cmp.Or(l.Session, other.Session)
	l.Model = cmp.Or(l.Model, other.Model)
	l.Billing = cmp.Or(l.Billing, other.Billing)
	l.Tier = cmp.Or(l.Tier, other.Tier)
	l.Speed = cmp.Or(l.Speed, other.Speed)
	l.Region = cmp.Or(l.Region, other.Region)
	// Estimated counts become reported only if one of the copies has reported counts.
	l.Estimated = (l.Estimated || other.Estimated) && (l.Estimated || l.Uncounted) && (other.Estimated || other.Uncounted)
	l.LowerBound = l.LowerBound && other.LowerBound
	l.mergeMissingCounts(other)
	l.Merged = l.Merged || other.Merged
	return l
}

// NormalizeService returns a tier, speed or region name in lower case, or "" for the standard service.
func NormalizeService(name string) string {
	name = strings.ToLower(name)
	switch name {
	case "standard", "default", "auto", "normal", "not_available", "global":
		return ""
	}
	return name
}

// SourceCost is the cost in dollars that a source reported with a request.
type SourceCost struct {
	// AgentEstimate is the agent's own estimate.
	AgentEstimate decimal.NullDecimal `json:"Agent"`
	// Billed is the amount that a gateway charged.
	Billed decimal.NullDecimal `json:"Billed"`
	// ResponseID is set on a gateway row, and names the response that was charged. See [Set.MatchGatewayRows].
	ResponseID string `json:"ResponseID,omitempty"`
}

// max returns the larger of each amount. It returns the pointer q if other has no larger amount.
func (q *SourceCost) max(other *SourceCost) *SourceCost {
	if q == nil || other == nil {
		return cmp.Or(q, other)
	}
	isGreater := func(a, b decimal.NullDecimal) bool { return a.Valid && (!b.Valid || a.Decimal.GreaterThan(b.Decimal)) }
	if isGreater(other.AgentEstimate, q.AgentEstimate) {
		q = &SourceCost{AgentEstimate: other.AgentEstimate, Billed: q.Billed, ResponseID: q.ResponseID}
	}
	if isGreater(other.Billed, q.Billed) {
		q = &SourceCost{AgentEstimate: q.AgentEstimate, Billed: other.Billed, ResponseID: q.ResponseID}
	}
	if q.ResponseID == "" && other.ResponseID != "" {
		q = &SourceCost{AgentEstimate: q.AgentEstimate, Billed: q.Billed, ResponseID: other.ResponseID}
	}
	return q
}

// Form is how a row is deduplicated against the other rows of its session,
// which may describe the same usage under different keys.
type Form string

const (
	// FormSingle is one request, keyed by its own ID.
	FormSingle Form = ""
	// FormEcho is one request without an ID, from telemetry. A [FormSingle] with the
	// same session or thread and the same token counts replaces it.
	FormEcho Form = "echo"
	// FormRunTotal is one run's total for one model. Only its excess over the session's other rows is counted.
	FormRunTotal Form = "run-total"
	// FormSessionTotal is a cumulative total, which may include a parent session's
	// usage. Any [FormSingle] or [FormEcho] of the session replaces it.
	FormSessionTotal Form = "session-total"
)

// IsTotal reports whether a row of form f sums several requests.
func (f Form) IsTotal() bool { return f == FormRunTotal || f == FormSessionTotal }

// Billing is how usage is paid for. It is always declared, never inferred.
type Billing string

// The billing modes. The zero value is unknown.
const (
	UnknownBilling Billing = ""
	Metered        Billing = "metered"
	Subscription   Billing = "subscription"
	CreditGrant    Billing = "credit_grant"
	Local          Billing = "local"
)

// BillingModes lists every mode.
var BillingModes = []Billing{Metered, Subscription, CreditGrant, Local, UnknownBilling}

// ParseBilling parses a mode, ignoring case.
func ParseBilling(text string) (Billing, error) {
	name := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text)))
	if i := slices.IndexFunc(BillingModes, func(b Billing) bool { return b.String() == name }); i >= 0 {
		return BillingModes[i], nil
	}
	return UnknownBilling, finding.Errorf("invalid billing mode %.40q", text).
		WithFix("write metered, subscription, credit_grant, local or unknown")
}

// String returns the mode's name in the policy.
func (b Billing) String() string {
	if b == UnknownBilling {
		return "unknown"
	}
	return string(b)
}

// Key identifies a request across all sources. Its text form is 16 characters of URL-safe base64.
type Key [12]byte

// NewKey returns the first 96 bits of the SHA-256 of parts, each terminated by a NUL byte.
// The first part names the source. Keys are stored permanently, so a source must never change its parts.
func NewKey(parts ...string) Key {
	text := make([]byte, 0, 192)
	for _, part := range parts {
		text = append(append(text, part...), 0)
	}
	sum := sha256.Sum256(text)
	return Key(sum[:])
}

// String returns the key's text form.
func (k Key) String() string { return base64.RawURLEncoding.EncodeToString(k[:]) }

// MarshalText encodes the key's text form.
func (k Key) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, k[:]), nil
}

// UnmarshalText decodes the key's text form.
func (k *Key) UnmarshalText(text []byte) error {
	if len(text) == base64.RawURLEncoding.EncodedLen(len(k)) {
		size, err := base64.RawURLEncoding.Decode(k[:], text)
		if err == nil && size == len(k) {
			return nil
		}
	}
	return fmt.Errorf("invalid request key %.40q", text)
}

// JSONSchemaAlias makes a Key a string in generated schemas.
func (Key) JSONSchemaAlias() any { return "" }
