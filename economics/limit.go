package economics

import (
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/policy"
	"majordomus/usage"
)

// Increment is the spend that an action would add. The zero value adds nothing.
type Increment struct {
	Action bool
	// Key identifies the action's grant, if that was charged already.
	Key    string
	Cost   decimal.Decimal
	Tokens int64
	// Paid is true if the action was charged when it was first allowed.
	Paid bool
}

// buildVerdicts returns a verdict for each class that has data for limit, and at
// least one, so that no limit is omitted from a result.
func (h History) buildVerdicts(limit policy.Limit, spend Spend, sum commitmentTotal, increment Increment) []Verdict {
	var verdicts []Verdict
	due := increment
	if increment.Paid || sum.isGranted(increment.Key) {
		due = Increment{Action: increment.Action, Paid: true}
	}
	switch {
	case limit.Measure == policy.Actions:
		requested := decimal.Zero
		if due.Action && !due.Paid {
			requested = decimal.NewFromInt(1)
		}
		verdicts = []Verdict{newVerdict[usage.Committed](decimal.NewFromInt(int64(sum.actionCount)), requested)}
	case limit.Measure == policy.Dollars:
		verdicts = buildDollarVerdicts(spend, sum, due)
	case limit.Measure == policy.Duration:
		verdicts = []Verdict{newVerdict[usage.Reported](decimal.New(int64(spend.Last-spend.First), -3), decimal.Zero)}
	case h.Declared:
		verdicts = []Verdict{newVerdict[usage.Committed](sum.tokens, decimal.NewFromInt(due.Tokens))}
	default:
		// A grant does not cover reported tokens: they count when they are used.
		verdicts = buildTokenVerdicts(limit.Measure, spend, increment)
	}
	for i := range verdicts {
		v := &verdicts[i]
		v.Limit = limit
		v.Max = limit.Max
		v.State = Within
		if v.Excess().IsPositive() {
			v.State = Over
		}
	}
	return verdicts
}

func newVerdict[C usage.Class](consumed, requested decimal.Decimal) Verdict {
	var class C
	return Verdict{Class: class.Name(), Consumed: consumed, Requested: requested}
}

func buildDollarVerdicts(spend Spend, sum commitmentTotal, increment Increment) []Verdict {
	var verdicts []Verdict
	estimated, isEstimated := spend.Estimated.Amount()
	billed, isBilled := spend.Billed.Amount()
	declared, isDeclared := sum.getDollars().Amount()
	isDeclared = isDeclared || increment.Action
	if isEstimated || len(spend.UnpricedModels) > 0 || !isBilled && !isDeclared {
		v := newVerdict[usage.Estimated](estimated, decimal.Zero)
		v.UnpricedModels = spend.UnknownRateModels
		v.UncountedCount = spend.PartlyPricedCount
		v.AssumedModels = spend.AssumedModels
		v.Assumed, _ = spend.Assumed.Amount()
		v.AddNote(formatCountNote(spend.LowerBoundCount, "with incomplete counts, so this is a lower bound"))
		v.AddNote(formatCountNote(spend.AgentPricedCount, "at the agent's own estimate"))
		v.AddNote(formatCountNote(spend.SubscriptionCount, "on a subscription, valued at list price"))
		verdicts = append(verdicts, v)
	}
	if isBilled {
		verdicts = append(verdicts, newVerdict[usage.Billed](billed, decimal.Zero))
	}
	if isDeclared {
		verdicts = append(verdicts, newVerdict[usage.Committed](declared, increment.Cost))
	}
	return verdicts
}

func buildTokenVerdicts(measure policy.Measure, spend Spend, increment Increment) []Verdict {
	var verdicts []Verdict
	requested := decimal.NewFromInt(increment.Tokens)
	if spend.Reported.RequestCount > 0 || spend.UncountedCount > 0 || spend.Guessed.RequestCount == 0 {
		v := newVerdict[usage.Reported](MeasureTokens(measure, spend.Reported.Tokens), requested)
		v.UncountedCount = spend.UncountedCount
		if measure == policy.OutputTokens {
			v.UncountedCount -= spend.OutputOnlyCount
		}
		v.AddNote(formatCountNote(spend.LowerBoundCount, "with incomplete counts, so this is a lower bound"))
		verdicts = append(verdicts, v)
	}
	if spend.Guessed.RequestCount > 0 {
		verdicts = append(verdicts, newVerdict[usage.Estimated](MeasureTokens(measure, spend.Guessed.Tokens), requested))
	}
	return verdicts
}

// MeasureTokens returns the tokens that a measure counts.
func MeasureTokens(measure policy.Measure, tokens usage.Tokens) decimal.Decimal {
	switch measure {
	case policy.FreshTokens:
		return decimal.NewFromInt(tokens.Fresh())
	case policy.OutputTokens:
		return decimal.NewFromInt(tokens.Output)
	}
	return decimal.NewFromInt(tokens.Total())
}

func formatCountNote(requests int, description string) string {
	if requests == 0 {
		return ""
	}
	return finding.FormatCount(requests, "request") + " " + description
}

// AddNote adds to the verdict's note.
func (v *Verdict) AddNote(note string) {
	if note != "" {
		v.Note = strings.TrimPrefix(v.Note+"; "+note, "; ")
	}
}
