package ledger_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/ledger"
	"majordomus/usage"
)

func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		os.Exit(2)
	}
	m.Run()
}

// day is 2027-01-02.
const day usage.Instant = 1_798_848_000_000

var cartTask = usage.Task{Name: "I12", Kind: usage.IssueTask}

func mustEncode(t rapid.TB, requests []usage.Request, events ...ledger.Event) []ledger.File {
	t.Helper()
	files, err := ledger.Encode(iterateRequests(requests), events)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func iterateRequests(requests []usage.Request) func(func(*usage.Request) bool) {
	return func(yield func(*usage.Request) bool) {
		for i := 0; i < len(requests) && yield(&requests[i]); {
			i++
		}
	}
}

func mustRead(t rapid.TB, segments []ledger.Segment) *ledger.RecordSet {
	t.Helper()
	records, err := ledger.ReadUnsettled(segments, nil)
	if err != nil || len(records.Corruptions) > 0 {
		t.Fatal(err, records.Corruptions)
	}
	return records
}

func formatRequests(requests func(func(*usage.Request) bool)) []string {
	var lines []string
	for r := range requests {
		lines = append(lines, fmt.Sprint(r.Key, r.Time, r.Tokens, r.WebSearches, *r.Labels, r.Cost))
	}
	slices.Sort(lines)
	return lines
}

func drawRequests(t *rapid.T) []usage.Request {
	count := rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(0, usage.MaxTokenCount))
	text := rapid.OneOf(rapid.Just(""), rapid.StringN(0, 6, -1))
	labels := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *usage.Labels {
		return &usage.Labels{
			Task:  rapid.SampledFrom([]usage.Task{{}, cartTask, {Name: "i12", Kind: usage.BranchTask}, {Name: "修正/<é>", Kind: usage.KeyTask}}).Draw(t, "task"),
			Via:   rapid.SampledFrom([]usage.AttributionMethod{"", usage.ViaReflog}).Draw(t, "via"),
			Agent: text.Draw(t, "agent"), Session: text.Draw(t, "session"), Thread: text.Draw(t, "thread"), Model: text.Draw(t, "model"),
			Tier: text.Draw(t, "tier"), Speed: text.Draw(t, "speed"), Region: text.Draw(t, "region"),
			Billing:   rapid.SampledFrom(usage.BillingModes).Draw(t, "billing"),
			Form:      rapid.SampledFrom([]usage.Form{usage.FormSingle, usage.FormEcho, usage.FormRunTotal, usage.FormSessionTotal}).Draw(t, "form"),
			Estimated: rapid.Bool().Draw(t, "guessed"), LowerBound: rapid.Bool().Draw(t, "lower"), Uncounted: rapid.Bool().Draw(t, "uncounted"),
		}
	}), 1, 4).Draw(t, "labels")
	requests := make([]usage.Request, rapid.IntRange(0, 25).Draw(t, "requests"))
	for i := range requests {
		n := rapid.SliceOfN(count, 7, 7).Draw(t, "counts")
		requests[i] = usage.Request{
			Key: usage.NewKey(fmt.Sprint(i)), Labels: rapid.SampledFrom(labels).Draw(t, "label"), WebSearches: uint32(n[5]),
			Time:   day + usage.Instant(rapid.Int64Range(-1, int64(usage.DayLength)).Draw(t, "ms")),
			Tokens: usage.Tokens{Input: n[0], CacheRead: n[1], CacheWrite: n[2], CacheWrite1h: n[3], Output: n[4]},
		}
		dollars := decimal.NewNullDecimal(decimal.New(n[6], -9))
		requests[i].Cost = rapid.SampledFrom([]*usage.SourceCost{nil, nil, {AgentEstimate: dollars}, {Billed: dollars}}).Draw(t, "quoted")
	}
	return requests
}

func TestEncode_RoundTripsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		requests := drawRequests(t)
		files := mustEncode(t, requests)
		if actual, expected := formatRequests(mustRead(t, ledger.NewSegments(files)).Requests.All()), formatRequests(iterateRequests(requests)); !slices.Equal(actual, expected) {
			t.Fatalf("actual %q\nexpected %q", actual, expected)
		}
		if again := mustEncode(t, rapid.Permutation(requests).Draw(t, "order")); !reflect.DeepEqual(again, files) {
			t.Fatal("a different order produced different segments")
		}
	})
}

func TestRead_IgnoresSegmentOrderAndDuplicates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The two imports share their keys, and disagree on the rest.
		segments := ledger.NewSegments(append(mustEncode(t, drawRequests(t), buildAllEvents()...), mustEncode(t, drawRequests(t), buildAllEvents()[:3]...)...))
		once := mustRead(t, segments)
		twice := mustRead(t, rapid.Permutation(slices.Concat(segments, segments)).Draw(t, "order"))
		if !slices.Equal(formatRequests(once.Requests.All()), formatRequests(twice.Requests.All())) || !reflect.DeepEqual(once.Events, twice.Events) {
			t.Fatal("the record sets differ")
		}
	})
}

func buildAllEvents() []ledger.Event {
	events := []ledger.Event{
		{Kind: ledger.KindObserved, Observed: &ledger.Observed{Source: "codex", From: day - 5, Retention: true}},
		{Kind: ledger.KindUnread, Unread: &ledger.Unread{ID: "gap", Agent: "codex", LineCount: 2}},
		{Kind: ledger.KindBill, Bill: &ledger.Bill{Account: "focus", Until: day + 99, USD: decimal.RequireFromString("-1.5"), Recorded: day}},
		{Kind: ledger.TaskStarted, Start: &ledger.Start{Branch: "cart", Profile: "routine", Budget: map[string]string{"max_tokens": "5", "max_cost_usd": "2"}}},
		{Kind: ledger.TaskFinished, Finish: &ledger.Finish{Outcome: ledger.Partial}},
	}
	for _, kind := range []ledger.Kind{
		ledger.ApprovalRequested, ledger.ApprovalGranted, ledger.ApprovalRejected, ledger.ApprovalRevoked,
		ledger.ActionDenied, ledger.ExecutionStarted, ledger.ExecutionCompleted, ledger.ExecutionFailed,
	} {
		amount := decimal.RequireFromString("0.25")
		events = append(events, ledger.Event{Kind: kind, Action: &ledger.Action{
			Class: "deploy.web", Request: "r", Cost: amount, Counters: map[string]decimal.Decimal{"amount": amount}, Reason: "<\"é\">\n",
		}})
	}
	for i := range events {
		e := &events[i]
		e.Version, e.Time, e.Task, e.TaskKind = ledger.Version, day+usage.Instant(i), cartTask.Name, cartTask.Kind
	}
	return events
}

func TestEncode_RoundTripsEventsAndSignatures(t *testing.T) {
	events := buildAllEvents()
	if err := events[6].Sign(func([]byte) (string, error) { return "-----BEGIN\nabc+/=\n", nil }); err != nil {
		t.Fatal(err)
	}
	records := mustRead(t, ledger.NewSegments(mustEncode(t, nil, events...)))
	events[0].Observed.SegmentDigest = records.Events[0].Observed.SegmentDigest
	if !reflect.DeepEqual(records.Events, events) {
		t.Errorf("actual %+v\nexpected %+v", records.Events, events)
	}
	later := events[0]
	later.Time++
	if !records.HasEvent(events[6]) || records.HasEvent(later) {
		t.Error("HasEvent does not distinguish events")
	}
}

func TestEncode_FormatOneBytesAreStable(t *testing.T) {
	labels := &usage.Labels{Task: cartTask, Via: usage.ViaReflog, Session: "s", Model: "m"}
	merged := *labels
	merged.Merged = true
	file := mustEncode(t, []usage.Request{
		{Key: usage.Key{1}, Time: day + 1500, Tokens: usage.Tokens{Output: 7}, Labels: &merged},
		{Key: usage.Key{}, Time: day, Tokens: usage.Tokens{Input: 3}, Labels: labels},
	})[0]
	const expected = `{"v":1,"event":"usage","time":"2027-01-02T00:00:00Z","task":"I12","task_kind":"issue","usage":{"via":"reflog","session":"s","model":"m",` +
		`"columns":["ms","input","output"],"keys":["AAAAAAAAAAAAAAAA","AQAAAAAAAAAAAAAA"],"rows":[[0,3,0],[1500,0,7]]}}` + "\n"
	if string(file.Data) != expected || file.Name.String() != ".ai/repo/ledger/2027/01/02/i12.dd9242e110ccbdd2.jsonl" {
		t.Errorf("%s:\n%s", file.Name, file.Data)
	}
}

func TestEncode_RejectsUndecodableRequests(t *testing.T) {
	labels := &usage.Labels{Task: cartTask}
	for name, r := range map[string]usage.Request{
		"no time":         {Labels: labels},
		"a count too big": {Time: day, Labels: labels, Tokens: usage.Tokens{Input: usage.MaxTokenCount + 1}},
		"a refund":        {Time: day, Labels: labels, Cost: &usage.SourceCost{Billed: decimal.NewNullDecimal(decimal.New(-1, 0))}},
		"no kind of task": {Time: day, Labels: &usage.Labels{Task: usage.Task{Name: "x"}}},
	} {
		if _, err := ledger.Encode(iterateRequests([]usage.Request{r}), nil); err == nil {
			t.Errorf("%s was written", name)
		}
	}
}

func TestEncode_UsesAtMost64BytesPerRequest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	requests := make([]usage.Request, 20_000)
	for i := range requests {
		requests[i] = usage.Request{
			Key: usage.NewKey(fmt.Sprint(i)), Time: day + usage.Instant(i*15_000),
			Tokens: usage.Tokens{Input: random.Int64N(50), CacheRead: random.Int64N(200_000), CacheWrite: random.Int64N(9000), Output: random.Int64N(3000)},
			Labels: &usage.Labels{Task: cartTask, Via: usage.ViaReflog, Agent: "claude-code", Model: "claude-sonnet-4-5-20250929", Session: fmt.Sprintf("%036d", i/50)},
		}
	}
	size := 0
	for _, file := range mustEncode(t, requests) {
		size += len(file.Data)
	}
	t.Logf("%.1f bytes a request", float64(size)/float64(len(requests)))
	if size > 64*len(requests) {
		t.Fail()
	}
}
