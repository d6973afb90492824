package economics

import (
	"cmp"
	"fmt"
	"time"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"

	"majordomus/policy"
	"majordomus/usage"
)

// State is the result of comparing a value with its limit.
type State string

// The states. A value that may be incomplete is Unsure, unless it is already Over.
const (
	Within State = "within"
	Over   State = "over"
	Exempt State = "exempt"
	Unsure State = "unsure"
)

// Scope is the kind of usage that a limit applies to. Package evaluate has one table row for each.
type Scope string

// The scopes that other code refers to.
const (
	ProfileScope   Scope = "profile"
	TaskScope      Scope = "task"
	ChangeScope    Scope = "change"
	SessionScope   Scope = "session"
	GlobalScope    Scope = "global"
	TeamScope      Scope = "team"
	ClassScope     Scope = "class"
	MilestoneScope Scope = "milestone"
	RatioScope     Scope = "ratio"
)

// IsPerTask reports whether the limit is the task's own, from its profile or its issue.
func (s Scope) IsPerTask() bool { return s == ProfileScope || s == TaskScope }

// Verdict compares one class of value with one limit.
type Verdict struct {
	Task  string
	Limit policy.Limit
	Scope Scope
	// Budget names the limit's owner: a profile, a class pattern, a session, a team or a milestone.
	Budget string
	// Period names what a limit without a window sums, such as "session". It is empty for a task.
	Period string
	// Spender names whose usage was counted, such as "the team".
	Spender string
	// IsShared is true if other tasks' usage counts against the limit.
	IsShared bool
	Class    usage.ClassName
	State    State
	// Max is the limit's maximum, or the higher one of an exemption.
	Max, Consumed, Requested decimal.Decimal
	// Assumed is the cost of the requests of AssumedModels at assumed rates. It is not in Consumed.
	Assumed       decimal.Decimal
	AssumedModels []string
	// At is the end of the window that was evaluated.
	At   usage.Instant
	Note string
	// UnpricedModels lists the models whose cost is in neither Consumed nor Assumed.
	UnpricedModels []string
	// UncountedCount is the number of requests whose tokens are missing from Consumed.
	UncountedCount int
}

// Needed returns the lowest maximum that the verdict would be within.
func (v Verdict) Needed() decimal.Decimal {
	if len(v.AssumedModels) == 0 {
		return v.Consumed.Add(v.Requested)
	}
	return v.Consumed.Add(v.Requested).Add(v.Assumed)
}

// Excess is positive when the verdict is over, which assumed dollars cannot cause.
func (v Verdict) Excess() decimal.Decimal { return v.Consumed.Add(v.Requested).Sub(v.Max) }

// IsAssumedOver reports whether the limit is exceeded only if the assumed dollars are counted.
func (v Verdict) IsAssumedOver() bool {
	return len(v.AssumedModels) > 0 && v.Remaining().IsNegative() && !v.Excess().IsPositive()
}

// Remaining is negative when the verdict is over, with any assumed dollars. Zero passes.
func (v Verdict) Remaining() decimal.Decimal { return v.Max.Sub(v.Needed()) }

// NoUsageNote is the note of a verdict about a task without usage.
const NoUsageNote = "no usage data"

// IsVacuous reports whether v is within its limit only because its task has no usage data.
func (v Verdict) IsVacuous() bool { return v.State == Within && v.Note == NoUsageNote }

// IsPartial reports whether some requests are in neither Consumed nor Assumed.
func (v Verdict) IsPartial() bool { return len(v.UnpricedModels)+v.UncountedCount > 0 }

// FormatWindow names the period that the verdict covers.
func (v Verdict) FormatWindow() string {
	const day = 24 * time.Hour
	switch window := v.Limit.Window; {
	case v.Limit.IsPerAction:
		return "per-action"
	case v.Limit.MonthZone != nil:
		return "calendar-month"
	case window > day:
		return fmt.Sprintf("rolling-%dd", window/day)
	case window > 0:
		return fmt.Sprintf("rolling-%dh", window/time.Hour)
	}
	return cmp.Or(v.Period, "task") + "-total"
}

// verdictDocument is the JSON form of a Verdict. Amounts are decimal strings
// of at most six places; a duration is in seconds.
type verdictDocument struct {
	Task      string          `json:"task"`
	Limit     string          `json:"limit"`
	Scope     Scope           `json:"scope"`
	Budget    string          `json:"budget,omitempty"`
	Window    string          `json:"window"`
	Class     usage.ClassName `json:"class" jsonschema:"enum=reported,enum=estimated,enum=billed,enum=committed"`
	Mode      policy.Mode     `json:"mode" jsonschema:"enum=warn,enum=refuse"`
	State     State           `json:"state" jsonschema:"enum=within,enum=over,enum=exempt,enum=unsure"`
	Max       string          `json:"ceiling"`
	Consumed  string          `json:"consumed"`
	Assumed   string          `json:"assumed_usd,omitempty"`
	Requested string          `json:"requested"`
	Remaining string          `json:"remaining"`
	Note      string          `json:"note,omitempty"`
}

// JSONSchemaAlias gives generated schemas the shape that MarshalJSON writes.
func (Verdict) JSONSchemaAlias() any { return verdictDocument{} }

// MarshalJSON implements json.Marshaler.
func (v Verdict) MarshalJSON() ([]byte, error) {
	const decimalPlaces = 6
	maximum := v.Max.Round(decimalPlaces)
	consumed := v.Consumed.Round(decimalPlaces)
	requested := v.Requested.Round(decimalPlaces)
	remaining := maximum.Sub(consumed).Sub(requested).Sub(v.Assumed.Round(decimalPlaces))
	assumed := ""
	if len(v.AssumedModels) > 0 {
		assumed = v.Assumed.Round(decimalPlaces).String()
	}
	if v.Remaining().IsNegative() && !remaining.IsNegative() {
		// Rounding must not make an overrun look exactly at the limit.
		epsilon := decimal.New(1, -decimalPlaces)
		consumed = consumed.Add(epsilon)
		remaining = remaining.Sub(epsilon)
	}
	return json.MarshalWithOption(verdictDocument{
		Task: v.Task, Limit: v.Limit.Name, Scope: v.Scope, Budget: v.Budget, Window: v.FormatWindow(), Class: v.Class,
		Mode: v.Limit.Mode, State: v.State, Note: v.Note, Assumed: assumed,
		Max: maximum.String(), Consumed: consumed.String(), Requested: requested.String(), Remaining: remaining.String(),
	}, json.DisableHTMLEscape())
}
