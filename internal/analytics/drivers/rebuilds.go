package drivers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/usage"
)

// Rebuild is a request that reads less than half of its thread's previous prompt from the cache, and writes at least half of it again.
type Rebuild struct {
	Request *usage.Request
	// rewritten is the part of the request's cache writes that repeats the previous prompt.
	rewritten usage.Tokens
	cause     rebuildCause
}

type rebuildCause int

const (
	idlePeriod rebuildCause = iota
	modelSwitch
	otherCause
)

// ListRebuilds returns the cache rebuilds among requests.
func ListRebuilds(requests []*usage.Request) (rebuilds []Rebuild) {
	for _, thread := range SplitThreads(requests) {
		var ttl time.Duration
		for i := 1; i < len(thread); i++ {
			previous, request := thread[i-1], thread[i]
			ttl = updateCacheTTL(ttl, previous.Tokens)
			previousPrompt := previous.Tokens.Prompt()
			tokens := request.Tokens
			if 2*tokens.CacheRead >= previousPrompt || 2*(tokens.CacheWrite+tokens.CacheWrite1h) < previousPrompt {
				continue
			}
			cause := otherCause
			if request.Labels.Model != previous.Labels.Model {
				cause = modelSwitch
			} else if request.Time > previous.Time.Add(cmp.Or(ttl, defaultCacheTTL)) {
				cause = idlePeriod
			}
			if hasKnownThread(previous) && hasKnownThread(request) || continuesThread(thread, i, cause) {
				rebuilds = append(rebuilds, Rebuild{request, takeRewrites(tokens, previousPrompt-tokens.CacheRead), cause})
			}
		}
	}
	return rebuilds
}

// continuesThread reports whether requests[index] evidently continues the context of the request before
// it, although requests may mix several threads. A sub-agent's first request also reads little and writes much.
func continuesThread(requests []*usage.Request, index int, cause rebuildCause) bool {
	previous, request := requests[index-1], requests[index]
	growth := request.Tokens.Prompt() - previous.Tokens.Prompt()
	if cause == otherCause || growth < 0 || 4*growth > previous.Tokens.Prompt() {
		return false
	}
	if cause == idlePeriod {
		return true
	}
	usesModel := func(part []*usage.Request, model string) bool {
		return slices.ContainsFunc(part, func(other *usage.Request) bool { return other.Labels.Model == model })
	}
	return !usesModel(requests[index:], previous.Labels.Model) && !usesModel(requests[:index], request.Labels.Model)
}

// takeRewrites returns the first tokenCount of the cache writes in tokens. One-hour writes precede five-minute ones in a prompt.
func takeRewrites(tokens usage.Tokens, tokenCount int64) usage.Tokens {
	writes1h := min(tokens.CacheWrite1h, tokenCount)
	return usage.Tokens{CacheWrite1h: writes1h, CacheWrite: min(tokens.CacheWrite, tokenCount-writes1h)}
}

// computeRebuildCost returns the rewritten tokens of rebuilds at the write rate, less the read rate.
func computeRebuildCost(list *prices.List, rebuilds ...Rebuild) Cost {
	excess := excessCost{}
	for _, rebuild := range rebuilds {
		if rate := findRate(list, rebuild.Request); rate != nil && rate.CacheRead != nil {
			excess.addExcess(rate, rebuild.rewritten, rate, usage.Tokens{CacheRead: rebuild.rewritten.Prompt()})
		}
	}
	return excess.sumCost()
}

func describeRebuilds(list *prices.List, rebuilds []Rebuild) Driver {
	causes := [...]struct {
		description, fix string
		requestCount     int
		tokenCount       int64
	}{
		idlePeriod:  {description: "after an idle period", fix: "compact before a break, or start a new session after it"},
		modelSwitch: {description: "after a model switch", fix: "choose the model at the start of a session: each model has its own cache"},
		otherCause:  {description: "with no idle period or model switch", fix: "avoid changing tools, MCP servers or settings in the middle of a session"},
	}
	var tokenCount int64
	for _, rebuild := range rebuilds {
		causes[rebuild.cause].requestCount++
		causes[rebuild.cause].tokenCount += rebuild.rewritten.Prompt()
		tokenCount += rebuild.rewritten.Prompt()
	}
	var parts []string
	mainCause := causes[0]
	for _, cause := range causes {
		if cause.requestCount == len(rebuilds) {
			parts = append(parts, cause.description)
		} else if cause.requestCount > 0 {
			parts = append(parts, fmt.Sprint(cause.requestCount, " ", cause.description))
		}
		if cause.tokenCount > mainCause.tokenCount {
			mainCause = cause
		}
	}
	return Driver{
		Code: CacheRebuild, RequestCount: len(rebuilds), Cost: computeRebuildCost(list, rebuilds...), Fix: mainCause.fix,
		Message: fmt.Sprintf("%s wrote %s tokens again, %s", finding.FormatCount(len(rebuilds), "cache rebuild"), formatTokens(tokenCount), strings.Join(parts, ", ")),
	}
}
