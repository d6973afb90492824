// Package drivers finds why a task's requests cost what they did.
//
// Each [Driver] is arithmetic on recorded token counts. Drivers can overlap, so their dollars are never added.
package drivers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/policy"
	"majordomus/usage"
)

// Code identifies a kind of driver.
type Code string

// The values of Code.
const (
	CacheRebuild Code = "cache_rebuild"
	LargeContext Code = "large_context"
	Subagents    Code = "subagents"
	Model        Code = "model"
)

// LargeContextTokens is the prompt size above which a context is large.
const LargeContextTokens = 100_000

// Driver is one cause of cost, with one action that reduces it.
type Driver struct {
	Code         Code `json:"code" jsonschema:"enum=cache_rebuild,enum=large_context,enum=subagents,enum=model"`
	RequestCount int  `json:"requests"`
	Cost
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Cost is dollars at listed rates and, separately, at assumed rates. Both are unknown for requests without a rate.
type Cost struct {
	EstimatedUSD usage.Dollars[usage.Estimated] `json:"estimated_usd" jsonschema:"oneof_type=string;null"`
	AssumedUSD   usage.Dollars[usage.Assumed]   `json:"assumed_usd,omitzero" jsonschema:"type=string"`
}

// NewCost returns the dollars of spend.
func NewCost(spend economics.Spend) Cost { return Cost{spend.Estimated, spend.Assumed} }

// GetWeight returns the amount by which costs are ranked, and false if neither class is known. It is never displayed.
func (c Cost) GetWeight() (decimal.Decimal, bool) {
	estimated, isEstimated := c.EstimatedUSD.Amount()
	assumed, isAssumed := c.AssumedUSD.Amount()
	return estimated.Add(assumed), isEstimated || isAssumed
}

// IsAtLeastPercent reports whether c is at least percent of total.
func (c Cost) IsAtLeastPercent(percent int64, total Cost) bool {
	part, isKnown := c.GetWeight()
	whole, _ := total.GetWeight()
	return isKnown && part.GreaterThanOrEqual(whole.Mul(decimal.New(percent, -2)))
}

// Add adds amount, which was computed at rate, to the class of rate.
func (c *Cost) Add(rate *prices.Rate, amount decimal.Decimal) {
	if rate.IsAssumed {
		c.AssumedUSD = c.AssumedUSD.Plus(usage.NewDollars[usage.Assumed](amount))
	} else {
		c.EstimatedUSD = c.EstimatedUSD.Plus(usage.NewDollars[usage.Estimated](amount))
	}
}

// excessCost sums what tokens cost beyond an alternative. Prices are linear, so tokens are summed for each pair of rates.
type excessCost map[[2]*prices.Rate]*[2]usage.Tokens

func (e excessCost) addExcess(rate *prices.Rate, tokens usage.Tokens, alternativeRate *prices.Rate, alternative usage.Tokens) {
	if rate == nil || alternativeRate == nil {
		return
	}
	key := [2]*prices.Rate{rate, alternativeRate}
	if e[key] == nil {
		e[key] = new([2]usage.Tokens)
	}
	e[key][0].Add(&tokens)
	e[key][1].Add(&alternative)
}

func (e excessCost) sumCost() (cost Cost) {
	for rates, tokens := range e {
		cost.Add(rates[0], rates[0].ComputeCost(tokens[0], 0).Sub(rates[1].ComputeCost(tokens[1], 0)))
	}
	return cost
}

func findRate(list *prices.List, request *usage.Request) *prices.Rate {
	return economics.Cell{Request: request}.FindRate(list)
}

// Find returns the significant drivers of requests, most expensive first.
func Find(list *prices.List, requests []*usage.Request) []Driver {
	total := NewCost(economics.Sum(list, slices.Values(requests)))
	found := []Driver{}
	for _, candidate := range []struct {
		driver Driver
		// minPercent is the share of total below which the driver is ordinary use.
		minPercent int64
	}{
		{describeRebuilds(list, ListRebuilds(requests)), 0},
		{describeLargeContexts(list, requests), 5},
		{describeSubagents(list, requests), 20},
		{describeModels(list, requests), 10},
	} {
		driver := candidate.driver
		weight, isPriced := driver.GetWeight()
		isSignificant := weight.GreaterThanOrEqual(decimal.New(1, -2)) && driver.IsAtLeastPercent(candidate.minPercent, total)
		// A rebuild is waste at any price, so it is listed even if its price is unknown.
		if isSignificant || !isPriced && driver.Code == CacheRebuild && driver.RequestCount > 0 {
			found = append(found, driver)
		}
	}
	slices.SortStableFunc(found, func(a, b Driver) int {
		aWeight, _ := a.GetWeight()
		bWeight, _ := b.GetWeight()
		return bWeight.Cmp(aWeight)
	})
	return found
}

// describeLargeContexts prices the part of each prompt above [LargeContextTokens], including any higher rate that it causes.
func describeLargeContexts(list *prices.List, requests []*usage.Request) Driver {
	driver := Driver{Code: LargeContext, Fix: "compact the context, or start a new session, between parts of the task"}
	excess := excessCost{}
	var maxPrompt int64
	var trimmed usage.Request
	for _, request := range requests {
		if !HasPromptSize(request) || request.Tokens.Prompt() <= LargeContextTokens {
			continue
		}
		driver.RequestCount++
		maxPrompt = max(maxPrompt, request.Tokens.Prompt())
		trimmed = *request
		trimmed.Tokens = takePromptSuffix(request.Tokens, LargeContextTokens)
		excess.addExcess(findRate(list, request), request.Tokens, findRate(list, &trimmed), trimmed.Tokens)
	}
	driver.Cost = excess.sumCost()
	driver.Message = fmt.Sprintf("%s had a context above %s tokens, up to %s",
		finding.FormatCount(driver.RequestCount, "request"), formatTokens(LargeContextTokens), formatTokens(maxPrompt))
	return driver
}

// takePromptSuffix returns tokens with only the last tokenCount tokens of the prompt. A prompt
// starts with its cache reads, followed by one-hour writes, five-minute writes and uncached input.
func takePromptSuffix(tokens usage.Tokens, tokenCount int64) usage.Tokens {
	for _, count := range []*int64{&tokens.Input, &tokens.CacheWrite, &tokens.CacheWrite1h, &tokens.CacheRead} {
		*count = min(*count, tokenCount)
		tokenCount -= *count
	}
	return tokens
}

func describeSubagents(list *prices.List, requests []*usage.Request) Driver {
	tally := economics.NewTally(list)
	threads := map[threadID]bool{}
	prefix := ""
	for _, request := range requests {
		if request.Labels.Thread == "" {
			continue
		}
		tally.Add(request)
		threads[getThreadID(request.Labels)] = true
		if request.Labels.Thread == usage.UnnamedThread {
			prefix = "at least "
		}
	}
	return Driver{
		Code: Subagents, RequestCount: tally.RequestCount(), Cost: NewCost(tally.Spend()),
		Message: fmt.Sprintf("%s%s made %s", prefix, finding.FormatCount(len(threads), "sub-agent"), finding.FormatCount(tally.RequestCount(), "request")),
		Fix:     "start fewer sub-agents, or give them a cheaper model: each builds a context of its own",
	}
}

// describeModels prices the requests of premium models again, with the same tokens, at the standard speed of the next model down.
func describeModels(list *prices.List, requests []*usage.Request) Driver {
	driver := Driver{Code: Model}
	excess := excessCost{}
	usedModels := map[string]bool{}
	cheaperModels := map[string]bool{}
	var repriced usage.Request
	var labels usage.Labels
	for _, request := range requests {
		cheaper := list.FindCheaperModel(request.Labels.Model)
		if cheaper.Name == "" {
			continue
		}
		labels = usage.Labels{Model: cheaper.Name, Tier: request.Labels.Tier, Region: cmp.Or(request.Labels.Region, cheaper.Region), Form: request.Labels.Form}
		repriced = *request
		repriced.Labels = &labels
		rate := findRate(list, request)
		cheaperRate := list.FindRate(&repriced)
		if rate == nil || cheaperRate == nil {
			continue
		}
		driver.RequestCount++
		usedModels[request.Labels.Model] = true
		cheaperModels[labels.Model] = true
		excess.addExcess(rate, request.Tokens, cheaperRate, request.Tokens)
	}
	formatModels := func(models map[string]bool) string { return finding.FormatList(slices.Sorted(maps.Keys(models)), 2) }
	driver.Cost = excess.sumCost()
	driver.Message = fmt.Sprintf("%s cost this much more on %s than the same tokens on %s",
		finding.FormatCount(driver.RequestCount, "request"), formatModels(usedModels), formatModels(cheaperModels))
	driver.Fix = "try " + formatModels(cheaperModels) + " for routine work; it may need more tokens for the same result"
	return driver
}

func formatTokens(count int64) string { return policy.Tokens.Format(decimal.NewFromInt(count)) }
