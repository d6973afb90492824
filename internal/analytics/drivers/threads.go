package drivers

import (
	"cmp"
	"slices"
	"time"

	"majordomus/usage"
)

// threadID identifies the requests that share one context. The author separates those that have no session.
type threadID struct{ agent, session, thread, author string }

func getThreadID(labels *usage.Labels) threadID {
	id := threadID{agent: labels.Agent, session: labels.Session, thread: labels.Thread}
	if labels.Session == "" {
		id.author = labels.Author
	}
	return id
}

// HasPromptSize reports whether request is one call to a model whose prompt was counted.
func HasPromptSize(request *usage.Request) bool {
	labels := request.Labels
	return !labels.Form.IsSum() && !labels.Estimated && !labels.IsInputUnknown && request.Tokens.Prompt() > 0
}

// hasKnownThread reports whether the source of request tells threads apart. Rows without
// an author were recorded before sub-agents' IDs were, so theirs have the main thread's labels.
func hasKnownThread(request *usage.Request) bool {
	labels := request.Labels
	if labels.Thread != "" {
		return labels.Thread != usage.UnnamedThread
	}
	return labels.Session != "" && labels.Author != "" && labels.Form != usage.FormEcho && !request.IsGatewayRow()
}

// SplitThreads returns the requests of each thread in order of time, without side calls and those that have no prompt size.
func SplitThreads(requests []*usage.Request) (threads [][]*usage.Request) {
	indexes := map[threadID]int{}
	var labels *usage.Labels
	var index int
	for _, request := range requests {
		if !HasPromptSize(request) {
			continue
		}
		if request.Labels != labels {
			labels = request.Labels
			var isKnown bool
			if index, isKnown = indexes[getThreadID(labels)]; !isKnown {
				index = len(threads)
				indexes[getThreadID(labels)] = index
				threads = append(threads, nil)
			}
		}
		threads[index] = append(threads[index], request)
	}
	for i, thread := range threads {
		slices.SortFunc(thread, func(a, b *usage.Request) int {
			if a.Time != b.Time {
				return cmp.Compare(a.Time, b.Time)
			}
			return cmp.Or(cmp.Compare(a.Tokens.CacheRead, b.Tokens.CacheRead), cmp.Compare(a.Tokens.Prompt(), b.Tokens.Prompt()), usage.CompareByTime(a, b))
		})
		threads[i] = dropSideCalls(thread)
	}
	return threads
}

// dropSideCalls removes the requests to another model that do not continue the context of thread, which is sorted by time.
func dropSideCalls(thread []*usage.Request) []*usage.Request {
	kept := thread[:1]
	for i := 1; i < len(thread); i++ {
		previous := kept[len(kept)-1]
		// An advisor's call is logged with the response that consulted it.
		isAdvisor := thread[i].Labels.Model != previous.Labels.Model && (thread[i].Time == previous.Time ||
			i+1 < len(thread) && thread[i+1].Time == thread[i].Time && thread[i+1].Labels.Model == previous.Labels.Model)
		if !isAdvisor && !isUtilityCall(previous, thread[i]) {
			kept = append(kept, thread[i])
		}
	}
	return kept
}

// isUtilityCall reports whether request is a short, uncached call to another model than that of previous, such as one for a title.
func isUtilityCall(previous, request *usage.Request) bool {
	tokens := request.Tokens
	return request.Labels.Model != previous.Labels.Model && tokens.Input == tokens.Prompt() && 2*tokens.Input < previous.Tokens.Prompt()
}

// updateCacheTTL returns the lifetime of a thread's cache after a request with tokens. ttl is zero until the first write.
func updateCacheTTL(ttl time.Duration, tokens usage.Tokens) time.Duration {
	switch {
	case tokens.CacheWrite1h > 0:
		return time.Hour
	case tokens.CacheWrite > 0:
		return defaultCacheTTL
	}
	return ttl
}

const defaultCacheTTL = 5 * time.Minute
