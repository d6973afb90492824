// Package economics sums requests and authorised actions, and evaluates the sums
// against limits.
//
// A [Tally] adds requests up to a [Spend]. A [History] evaluates one limit, over
// all its usage or over a rolling window, and returns a [Verdict] for each class
// of value. No function reads the clock.
package economics

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics/prices"
	"majordomus/usage"
)

// Spend is the usage of some requests, with each class of value kept separate.
type Spend struct {
	RequestCount int
	Reported     usage.TokenTotal[usage.Reported]
	Guessed      usage.TokenTotal[usage.Estimated]
	Estimated    usage.Dollars[usage.Estimated]
	Assumed      usage.Dollars[usage.Assumed]
	Billed       usage.Dollars[usage.Billed]

	// UnpricedCount requests are not in Estimated.
	UnpricedCount int
	// AssumedCount of the unpriced requests are in Assumed.
	AssumedCount int
	// UnpricedModels lists the models of unpriced requests that were not billed either.
	UnpricedModels []string
	// AssumedModels and UnknownRateModels are those of UnpricedModels that have requests with an assumed rate, and without.
	AssumedModels, UnknownRateModels []string
	// AgentPricedCount requests are in Estimated at the agent's own estimate.
	AgentPricedCount int
	// LowerBoundCount requests may have used more than was counted.
	LowerBoundCount int
	// UncountedCount requests lack the input count, the output count or both. OutputOnlyCount of them have the output count.
	UncountedCount, OutputOnlyCount int
	// PartlyPricedCount requests lack a count and were not billed, so only part of their cost is known.
	PartlyPricedCount int
	// SubscriptionCount requests are in Estimated, although they are not billed per token.
	SubscriptionCount int

	First, Last usage.Instant
}

// UnknownModel is shown as the model of a request whose source names none.
const UnknownModel = "unknown"

// Tally adds up requests. The rate is chosen per request; since prices are linear,
// tokens are summed per rate and multiplied once.
type Tally struct {
	prices     *prices.List
	spend      Spend
	rateTotals []rateTotal

	agentUSD, billedUSD              decimal.Decimal
	billedCount                      int
	assumedCounts, unknownRateCounts modelCounts
}

// modelCounts maps a model to a number of requests, which is never zero.
type modelCounts map[string]int

func (m *modelCounts) add(model string, requestCount int) {
	model = cmp.Or(model, UnknownModel)
	if *m == nil {
		*m = modelCounts{}
	}
	(*m)[model] += requestCount
	if (*m)[model] == 0 {
		delete(*m, model)
	}
}

type rateTotal struct {
	rate     *prices.Rate
	tokens   usage.Tokens
	searches int64
}

// NewTally returns an empty tally.
func NewTally(list *prices.List) *Tally { return &Tally{prices: list} }

// Sum returns the spend of the requests.
func Sum(list *prices.List, requests iter.Seq[*usage.Request]) Spend {
	tally := NewTally(list)
	for r := range requests {
		tally.Add(r)
	}
	return tally.Spend()
}

// Add counts one request.
func (t *Tally) Add(r *usage.Request) { t.AddCell(Cell{Request: r}) }

// AddCell counts the requests of a cell.
func (t *Tally) AddCell(c Cell) {
	if t.spend.First == 0 || c.First() < t.spend.First {
		t.spend.First = c.First()
	}
	t.spend.Last = max(t.spend.Last, c.Time)
	t.countCell(c, 1)
}

// countCell adds c if sign is 1, and subtracts it if sign is -1.
func (t *Tally) countCell(c Cell, sign int) {
	s := &t.spend
	delta := sign * c.RequestCount()
	s.RequestCount += delta
	switch {
	case c.Labels.Uncounted:
		s.UncountedCount += delta
	case c.Labels.Estimated:
		s.Guessed.RequestCount += delta
		addTokens(&s.Guessed.Tokens, &c.Tokens, sign)
	default:
		s.Reported.RequestCount += delta
		addTokens(&s.Reported.Tokens, &c.Tokens, sign)
	}
	if c.Labels.IsOutputUnknown {
		s.UncountedCount += delta
	} else if c.Labels.IsInputUnknown {
		s.UncountedCount += delta
		s.OutputOnlyCount += delta
	}
	if c.Labels.LowerBound {
		s.LowerBoundCount += delta
	}
	if c.Labels.Billing == usage.Subscription {
		s.SubscriptionCount += delta
	}
	t.countCost(c, sign, delta)
}

func (t *Tally) countCost(c Cell, sign, delta int) {
	var quoted usage.SourceCost
	if c.Cost != nil {
		quoted = *c.Cost
	}
	if quoted.Billed.Valid {
		t.billedCount += delta
		t.billedUSD = t.billedUSD.Add(applySign(quoted.Billed.Decimal, sign))
	}
	switch rate := c.FindRate(t.prices); {
	case rate != nil:
		total := t.getRateTotal(rate)
		addTokens(&total.tokens, &c.Tokens, sign)
		total.searches += int64(sign) * int64(c.WebSearches)
		if (c.Labels.IsInputUnknown || c.Labels.IsOutputUnknown) && !quoted.Billed.Valid {
			t.spend.PartlyPricedCount += delta
		}
		if rate.IsAssumed {
			t.spend.UnpricedCount += delta
			t.spend.AssumedCount += delta
			t.assumedCounts.add(c.Labels.Model, delta)
		}
	case quoted.AgentEstimate.Valid:
		t.spend.AgentPricedCount += delta
		t.agentUSD = t.agentUSD.Add(applySign(quoted.AgentEstimate.Decimal, sign))
	case quoted.Billed.Valid:
		t.spend.UnpricedCount += delta
	default:
		t.spend.UnpricedCount += delta
		t.unknownRateCounts.add(c.Labels.Model, delta)
	}
}

func (t *Tally) getRateTotal(rate *prices.Rate) *rateTotal {
	i := slices.IndexFunc(t.rateTotals, func(p rateTotal) bool { return p.rate == rate })
	if i < 0 {
		i = len(t.rateTotals)
		t.rateTotals = append(t.rateTotals, rateTotal{rate: rate})
	}
	return &t.rateTotals[i]
}

// Merge adds other, which must use the same price list.
func (t *Tally) Merge(other *Tally) {
	s := &t.spend
	o := &other.spend
	if s.First == 0 || o.First != 0 && o.First < s.First {
		s.First = o.First
	}
	s.Last = max(s.Last, o.Last)
	s.RequestCount += o.RequestCount
	s.Reported.RequestCount += o.Reported.RequestCount
	s.Reported.Tokens = s.Reported.Tokens.Plus(o.Reported.Tokens)
	s.Guessed.RequestCount += o.Guessed.RequestCount
	s.Guessed.Tokens = s.Guessed.Tokens.Plus(o.Guessed.Tokens)
	s.UnpricedCount += o.UnpricedCount
	s.AssumedCount += o.AssumedCount
	s.LowerBoundCount += o.LowerBoundCount
	s.UncountedCount += o.UncountedCount
	s.OutputOnlyCount += o.OutputOnlyCount
	s.PartlyPricedCount += o.PartlyPricedCount
	s.SubscriptionCount += o.SubscriptionCount
	for _, p := range other.rateTotals {
		sum := t.getRateTotal(p.rate)
		sum.tokens.Add(&p.tokens)
		sum.searches += p.searches
	}
	if o.AgentPricedCount > 0 {
		s.AgentPricedCount += o.AgentPricedCount
		t.agentUSD = t.agentUSD.Add(other.agentUSD)
	}
	if other.billedCount > 0 {
		t.billedCount += other.billedCount
		t.billedUSD = t.billedUSD.Add(other.billedUSD)
	}
	for model, requestCount := range other.assumedCounts {
		t.assumedCounts.add(model, requestCount)
	}
	for model, requestCount := range other.unknownRateCounts {
		t.unknownRateCounts.add(model, requestCount)
	}
}

// RequestCount returns how many requests have been counted.
func (t *Tally) RequestCount() int { return t.spend.RequestCount }

// Spend returns the current totals.
func (t *Tally) Spend() Spend {
	spend := t.spend
	if spend.RequestCount > spend.UnpricedCount {
		spend.Estimated = usage.NewDollars[usage.Estimated](t.addCosts(t.agentUSD, false))
	}
	if spend.AssumedCount > 0 {
		spend.Assumed = usage.NewDollars[usage.Assumed](t.addCosts(decimal.Zero, true))
	}
	if t.billedCount > 0 {
		spend.Billed = usage.NewDollars[usage.Billed](t.billedUSD)
	}
	if spend.UnpricedCount > 0 {
		spend.AssumedModels = slices.Sorted(maps.Keys(t.assumedCounts))
		spend.UnknownRateModels = slices.Sorted(maps.Keys(t.unknownRateCounts))
		spend.UnpricedModels = MergeModels(spend.AssumedModels, spend.UnknownRateModels)
	}
	return spend
}

// addCosts returns sum plus the cost of the requests at assumed rates, or of those at listed rates.
func (t *Tally) addCosts(sum decimal.Decimal, isAssumed bool) decimal.Decimal {
	for _, total := range t.rateTotals {
		if total.rate.IsAssumed == isAssumed {
			sum = sum.Add(total.rate.ComputeCost(total.tokens, total.searches))
		}
	}
	return sum
}

// MergeModels returns the sorted union of lists.
func MergeModels(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func addTokens(sum, by *usage.Tokens, sign int) {
	if sign > 0 {
		sum.Add(by)
	} else {
		*sum = sum.Minus(*by)
	}
}

func applySign(amount decimal.Decimal, sign int) decimal.Decimal {
	if sign > 0 {
		return amount
	}
	return amount.Neg()
}
