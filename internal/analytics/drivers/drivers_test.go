package drivers_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"majordomus/economics/prices"
	"majordomus/internal/analytics/drivers"
	"majordomus/usage"
)

// Per million tokens, sonnet costs $3 for input, $0.30 for reads, $3.75 and $6 for writes and $15 for output, and
// twice that for a prompt above 200,000 tokens. opus costs $5, $0.50, $6.25, $10 and $25.
const sonnet, opus, haiku = "claude-sonnet-4-5", "claude-opus-4-5", "claude-haiku-4-5"

// call is a request that is made gap after the previous one, by default 10 seconds. Token counts are in thousands.
type call struct {
	gap                                 time.Duration
	model, thread, session              string
	form                                usage.Form
	input, read, write, write1h, output int64
}

const simultaneous = time.Nanosecond

func buildRequests(author string, calls []call) (requests []*usage.Request) {
	now := usage.NewInstant(time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC))
	for i, c := range calls {
		now = now.Add(cmp.Or(c.gap, 10*time.Second))
		requests = append(requests, &usage.Request{
			Key: usage.NewKey(fmt.Sprint(i)), Time: now,
			Tokens: usage.Tokens{Input: 1000 * c.input, CacheRead: 1000 * c.read, CacheWrite: 1000 * c.write, CacheWrite1h: 1000 * c.write1h, Output: 1000 * c.output},
			Labels: &usage.Labels{Author: author, Session: cmp.Or(c.session, "s1"), Thread: c.thread, Model: cmp.Or(c.model, sonnet), Form: c.form},
		})
	}
	return requests
}

func newPriceList(t *testing.T) *prices.List {
	list, err := prices.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func formatCost(cost drivers.Cost) string {
	if amount, isKnown := cost.EstimatedUSD.Amount(); isKnown {
		return amount.String()
	} else if _, isAssumed := cost.AssumedUSD.Amount(); isAssumed {
		return "assumed"
	}
	return "unknown"
}

func expectDrivers(t *testing.T, requests []*usage.Request, expected []string) {
	t.Helper()
	for range 2 { // The order of the input must not matter.
		var actual []string
		for _, driver := range drivers.Find(newPriceList(t), requests) {
			actual = append(actual, fmt.Sprint(driver.Code, " ", driver.RequestCount, " ", formatCost(driver.Cost)))
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("expected %q, actual %q", expected, actual)
		}
		slices.Reverse(requests)
	}
}

func TestFind_GivesWorkedValues(t *testing.T) {
	healthy := []call{{write: 20, output: 1}}
	for read := int64(20); read < 100; read += 2 {
		healthy = append(healthy, call{read: read, write: 2, output: 1})
	}
	for _, test := range []struct {
		name     string
		calls    []call
		expected []string
	}{
		{"healthy session", healthy, nil},
		{"no requests", nil, nil},
		{"new session after a break", []call{{write: 80}, {gap: time.Hour, session: "s2", write: 80}}, nil},
		{"compaction", []call{{write: 90}, {read: 10, write: 15}}, nil},
		{"small sub-agent", slices.Concat(healthy[:2], []call{{thread: "a1", write: 30}}, healthy[2:]), nil},

		// 80,000 × (3.75 − 0.30). The 2,000 new tokens would have been written anyway.
		{"idle period", []call{{write: 80}, {gap: time.Hour, write: 82}}, []string{"cache_rebuild 1 0.276"}},
		{"partly cached", []call{{write: 80}, {gap: time.Hour, read: 20, write: 62}}, []string{"cache_rebuild 1 0.207"}},
		{"one-hour writes", []call{{write1h: 80}, {gap: 2 * time.Hour, write1h: 70, write: 12}}, []string{"cache_rebuild 1 0.4335"}},
		{"model switch", []call{{model: haiku, write: 80}, {write: 82}}, []string{"cache_rebuild 1 0.276"}},
		{"exactly half written", []call{{write: 80}, {write: 40}}, []string{"cache_rebuild 1 0.138"}},
		{"exactly half read", []call{{write: 80}, {read: 40, write: 42}}, nil},
		{"title before a break", []call{{write: 80}, {model: haiku, input: 1}, {gap: time.Hour, write: 82}}, []string{"cache_rebuild 1 0.276"}},
		{"advisor", []call{{write: 80}, {read: 80, write: 2}, {gap: simultaneous, model: haiku, write: 82}, {read: 82, write: 2}}, nil},
		{"assumed rate", []call{{model: "claude-sonnet-9", write: 80}, {model: "claude-sonnet-9", write: 82}}, []string{"cache_rebuild 1 assumed"}},
		{"unknown rate", []call{{model: "custom", write: 80}, {model: "custom", write: 82}}, []string{"cache_rebuild 1 unknown"}},

		// 2 × 80,000 × 0.30.
		{"large context", []call{{read: 180}, {read: 180}, {read: 50}}, []string{"large_context 2 0.048"}},
		// 300,000 × 0.60 − 100,000 × 0.30.
		{"higher rate for a large context", []call{{read: 300}}, []string{"large_context 1 0.15"}},
		{"sums are not contexts", []call{{form: usage.FormRunTotal, read: 900, write: 50}, {form: usage.FormTurn, write: 900}}, nil},

		// 2 × (30,000 × 3.75 + 1,000 × 15).
		{"parallel sub-agents", []call{{write: 20}, {thread: "a1", write: 30, output: 1}, {thread: "a2", write: 30, output: 1}, {read: 20}}, []string{"subagents 2 0.255"}},
		{"sub-agents without IDs", []call{{thread: usage.UnnamedThread, write: 30}, {thread: usage.UnnamedThread, write: 30}}, []string{"subagents 2 0.225"}},
		{"rebuild in a sub-agent", []call{{thread: "a1", write: 40}, {gap: time.Hour, thread: "a1", write: 40}}, []string{"subagents 2 0.3", "cache_rebuild 1 0.138"}},

		// 40,000 × (6.25 − 3.75) + 10,000 × (25 − 15).
		{"premium model", []call{{model: opus, write: 40, output: 10}}, []string{"model 1 0.2"}},
		{"little use of a premium model", append([]call{{model: opus, session: "s0", output: 2}}, healthy...), nil},
	} {
		t.Run(test.name, func(t *testing.T) { expectDrivers(t, buildRequests("author", test.calls), test.expected) })
	}
}

// The first release recorded neither authors nor sub-agents' IDs.
func TestFind_ToleratesMixedThreadsInOlderRows(t *testing.T) {
	for _, test := range []struct {
		name     string
		calls    []call
		expected []string
	}{
		{"sub-agent", []call{{write: 20}, {write: 22}, {read: 22, write: 2}, {read: 20, write: 1}}, nil},
		{"sub-agent that is still running", []call{{write: 20}, {write: 22}}, nil},
		{"parallel sub-agents", []call{{write: 80}, {write: 15}, {write: 15}, {write: 16}, {read: 80, write: 2}}, nil},
		{"sub-agent on another model", []call{{write: 20}, {model: haiku, write: 22}, {read: 20, write: 1}}, nil},
		{"sub-agent after a permission prompt", []call{{write: 30}, {gap: time.Hour, write: 20}}, nil},
		{"idle period", []call{{write: 80}, {gap: time.Hour, write: 82}}, []string{"cache_rebuild 1 0.276"}},
		{"model switch", []call{{model: haiku, write: 80}, {write: 82}, {read: 82}}, []string{"cache_rebuild 1 0.276"}},
	} {
		t.Run(test.name, func(t *testing.T) { expectDrivers(t, buildRequests("", test.calls), test.expected) })
	}
}

func TestFind_NamesCausesOfRebuilds(t *testing.T) {
	calls := []call{{write1h: 10}, {gap: 30 * time.Minute, write1h: 10}, {gap: 2 * time.Hour, write1h: 50}, {model: haiku, write1h: 50}}
	actual := drivers.Find(newPriceList(t), buildRequests("author", calls))[0]
	const expected = "3 cache rebuilds wrote 70,000 tokens again, 1 after an idle period, 1 after a model switch, 1 with no idle period or model switch"
	if actual.Message != expected || !strings.HasPrefix(actual.Fix, "choose the model") {
		t.Errorf("expected %q and the fix for a model switch, actual %q and %q", expected, actual.Message, actual.Fix)
	}
}

func TestPromptCache_ReportsLargeExpiredContextOnce(t *testing.T) {
	for _, test := range []struct {
		name               string
		calls              []call
		endsWithCompaction bool
		idleTime           time.Duration
		expected           string
	}{
		{"expired", []call{{write: 150}}, false, 6 * time.Minute, "150000 0.5175"},
		{"not expired", []call{{write: 150}}, false, 4 * time.Minute, ""},
		{"small", []call{{write: 50}}, false, time.Hour, ""},
		{"one-hour cache", []call{{write1h: 150}, {read: 150}}, false, 50 * time.Minute, ""},
		{"expired one-hour cache", []call{{write1h: 150}}, false, 2 * time.Hour, "150000 0.855"},
		{"provider without cache writes", []call{{read: 150}}, false, time.Hour, ""},
		{"later sub-agent", []call{{write: 150}, {thread: "a1", write: 20}}, false, time.Hour, "150000 0.5175"},
		{"compacted", []call{{write: 150}, {read: 150}}, true, time.Hour, ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			var records []*usage.Record
			for _, request := range buildRequests("", test.calls) {
				records = append(records, &usage.Record{Request: *request})
			}
			last := records[len(records)-1]
			last.SideChain = test.endsWithCompaction
			var cache drivers.PromptCache
			cache.AddRecords(records)
			for _, expected := range []string{test.expected, ""} {
				var actual string
				if expired := cache.TakeExpired(newPriceList(t), last.Time.Add(test.idleTime)); expired != nil {
					actual = fmt.Sprint(expired.TokenCount, " ", formatCost(expired.Cost))
				}
				if actual != expected {
					t.Errorf("expected %q, actual %q", expected, actual)
				}
			}
		})
	}
}
