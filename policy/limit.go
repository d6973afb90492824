package policy

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// Mode is the result of exceeding a limit.
type Mode string

// The modes.
const (
	Warn   Mode = "warn"
	Refuse Mode = "refuse"
	Off    Mode = "off"
)

// The blocks whose names prefix the names of their limits.
const (
	changeBlock  = "change"
	sessionBlock = "session"
	globalBlock  = "global"
	ratioBlock   = "ratio"
	// teamBlock is followed by the team's name.
	teamBlock = "team"
	// MilestoneBlock is the budget in a milestone's record.
	MilestoneBlock = "milestone"
)

// Limit is a maximum for one measure.
type Limit struct {
	// Name is the name in results and exemptions. Limits of a task or a class have no prefix
	// (max_tokens, daily_usd); the others start with their block (change.max_cost_usd, global.daily_usd).
	Name    string
	Measure Measure
	// Window is the length of the rolling window, or zero if the limit has none.
	Window time.Duration
	// MonthZone is set if the limit's window is the calendar month in that zone.
	MonthZone   *time.Location
	IsPerAction bool
	Max         decimal.Decimal
	// Mode is the mode of the limit's block, or else budgets.mode.
	Mode Mode
	// HasOwnMode is true if the block sets Mode.
	HasOwnMode bool
	// Billing is the only billing mode that counts, or nil if all do.
	Billing *usage.Billing
	// Line is the line in the policy file, or zero for a limit in an issue's budget.
	Line int
}

// HasWindow reports whether the limit counts a rolling window or a calendar month.
func (l Limit) HasWindow() bool { return l.Window != 0 || l.MonthZone != nil }

// FindWindowStart returns the last instant before the limit's window that ends at end.
func (l Limit) FindWindowStart(end usage.Instant) usage.Instant {
	if l.MonthZone != nil {
		return end.StartOfMonth(l.MonthZone) - 1
	}
	return end.Add(-l.Window)
}

// Ratio limits the cost of one profile's tasks relative to another's, within a
// milestone: cost(profile) <= at_most * cost(of) + plus_usd.
type Ratio struct {
	Profile, BaseProfile string
	MaxFactor, PlusUSD   decimal.Decimal
	Mode                 Mode
	// HasOwnMode is true if the ratio sets Mode.
	HasOwnMode bool
	Line       int
}

// Name returns the ratio's name in results and exemptions.
func (r Ratio) Name() string { return ratioBlock + "." + r.Profile }

// limitGroup is a bit set of the kinds of block that may contain a limit.
type limitGroup uint8

const (
	taskLimits limitGroup = 1 << iota
	windowLimits
	classLimits
	allLimits = taskLimits | windowLimits | classLimits
)

const day = 24 * time.Hour

// limitTemplate is a Limit without a maximum or a mode.
type limitTemplate struct {
	groups limitGroup
	limit  Limit
}

// getLimitTemplates returns every limit: a task's in reporting order, then the others by name.
var getLimitTemplates = sync.OnceValue(func() []limitTemplate {
	others := []limitTemplate{{classLimits, Limit{Name: "per_action_usd", Measure: Dollars, IsPerAction: true}}}
	windows := map[string]Limit{"daily_": {Window: day}, "weekly_": {Window: 7 * day}, "monthly_": {Window: 30 * day}, "calendar_month_": {MonthZone: time.UTC}}
	for prefix, limit := range windows {
		for _, measure := range []Measure{Actions, Tokens, Dollars} {
			limit.Name = prefix + string(measure)
			limit.Measure = measure
			others = append(others, limitTemplate{windowLimits | classLimits, limit})
		}
	}
	slices.SortFunc(others, func(a, b limitTemplate) int { return cmp.Compare(a.limit.Name, b.limit.Name) })
	return append([]limitTemplate{
		{taskLimits, Limit{Name: "max_tokens", Measure: Tokens}},
		{taskLimits, Limit{Name: "max_fresh_tokens", Measure: FreshTokens}},
		{taskLimits, Limit{Name: "max_output_tokens", Measure: OutputTokens}},
		{taskLimits, Limit{Name: "max_cost_usd", Measure: Dollars}},
		{taskLimits, Limit{Name: "max_duration", Measure: Duration}},
	}, others...)
})

func listLimitTemplates(group limitGroup) iter.Seq[Limit] {
	return func(yield func(Limit) bool) {
		for _, template := range getLimitTemplates() {
			if template.groups&group != 0 && !yield(template.limit) {
				return
			}
		}
	}
}

func listLimitNames(group limitGroup) (names []string) {
	for limit := range listLimitTemplates(group) {
		names = append(names, limit.Name)
	}
	return names
}

// FindMeasure returns the measure of the limit called limitName, and false if that is not a valid name.
func FindMeasure(limitName string) (Measure, bool) {
	block, name, hasPrefix := strings.Cut(limitName, ".")
	group := windowLimits
	switch {
	case !hasPrefix:
		name = limitName
		group = taskLimits | classLimits
	case block == "" || name == "":
		return "", false
	case block == ratioBlock:
		return Dollars, true
	case block == changeBlock || block == sessionBlock:
		group = taskLimits
	case block == MilestoneBlock:
		group |= taskLimits // a scope may have this name too
	case block == teamBlock && strings.Index(name, ".") > 0:
		_, name, _ = strings.Cut(name, ".")
	}
	for limit := range listLimitTemplates(group) {
		if limit.Name == name {
			return limit.Measure, true
		}
	}
	return "", false
}

// ParseTaskLimits parses the budget of an issue or a milestone, such as max_tokens: 2M. The limits are in the same order as a profile's.
func ParseTaskLimits(budget map[string]string, mode Mode) ([]Limit, error) {
	knownNames := listLimitNames(taskLimits)
	for _, name := range slices.Sorted(maps.Keys(budget)) {
		if !slices.Contains(knownNames, name) {
			return nil, newUnknownKeyError(name, "budget", knownNames)
		}
	}
	var limits []Limit
	for limit := range listLimitTemplates(taskLimits) {
		text, ok := budget[limit.Name]
		if !ok {
			continue
		}
		maximum, err := limit.Measure.Parse(text)
		if err != nil {
			return nil, finding.WithPrefix(err, limit.Name)
		}
		limit.Max = maximum
		limit.Mode = mode
		limits = append(limits, limit)
	}
	return limits, nil
}

func parseMode(text string) (Mode, error) {
	switch mode := Mode(strings.ToLower(text)); mode {
	case Warn, Refuse, Off:
		return mode, nil
	case "false": // YAML 1.1 formatters rewrite off as false
		return Off, nil
	}
	return "", finding.Errorf("invalid mode %.40q", text).WithFix("write warn, refuse or off")
}

func parseBillingFilter(text string) (*usage.Billing, error) {
	billing, err := usage.ParseBilling(text)
	return &billing, err
}

// parseFactor parses 0.5, 50% or 2x.
func parseFactor(text string) (decimal.Decimal, error) {
	if number, ok := strings.CutSuffix(text, "%"); ok {
		percent, err := parse.Amount(number)
		return percent.Shift(-2), err
	}
	return parse.Amount(strings.TrimSuffix(text, "x"))
}
