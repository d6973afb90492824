package index_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/economics/prices"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// firstDay is 2027-01-01.
const firstDay usage.Instant = 1_798_761_600_000

type memoryCache struct{ slots sync.Map }

type cachedValue struct {
	key  string
	data []byte
}

func (c *memoryCache) Get(slot, key string) ([]byte, bool) {
	stored, _ := c.slots.Load(slot)
	value, found := stored.(cachedValue)
	return value.data, found && value.key == key
}

func (c *memoryCache) Put(slot, key string, data []byte) { c.slots.Store(slot, cachedValue{key, data}) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pickOne[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func keepTask(task usage.Task, _ string, _ bool) (usage.Task, ledger.PartialMoves) { return task, nil }

func encodeImports(imports ...[]*usage.Request) []ledger.Segment {
	var union ledger.Union
	for _, requests := range imports {
		union = append(union, ledger.NewSegments(must(ledger.Encode(slices.Values(requests), nil))))
	}
	return must(union.List(ledger.Filter{}))
}

// generateLedger returns two imports over ten days. The second has copies under other
// tasks and on other days, and echoes and totals of sessions that span days.
func generateLedger(r *rand.Rand) []ledger.Segment {
	pickTask := func() usage.Task {
		return pickOne(r, usage.Task{}, usage.Task{Name: "a", Kind: usage.KeyTask}, usage.Task{Name: "b", Kind: usage.BranchTask})
	}
	var first, second []*usage.Request
	var labels *usage.Labels
	var start usage.Instant
	for i := range 200 {
		if i%10 == 0 {
			start = firstDay + usage.Instant(r.Int64N(int64(10*usage.DayLength)))
			labels = &usage.Labels{
				Task: pickTask(), Agent: pickOne(r, "claude-code", "codex"), Session: pickOne(r, "", "s1", "s2", fmt.Sprint(i), fmt.Sprint(i)),
				Thread: pickOne(r, "", "", "", "s1"), Model: pickOne(r, "claude-sonnet-4-5", "claude-sonnet-5-6", "claude-sonnet-9", "gpt-9-astra", "gpt-5", "unlisted"), Estimated: r.IntN(9) == 0,
			}
		}
		request := &usage.Request{
			Key: usage.NewKey(fmt.Sprint(i)), Labels: labels, Time: start + usage.Instant(r.IntN(1_500_000)), WebSearches: uint32(r.IntN(9) / 8),
			Tokens: usage.Tokens{Input: r.Int64N(300_000), CacheRead: r.Int64N(9000), Output: r.Int64N(900)},
		}
		dollars := decimal.NewNullDecimal(decimal.New(r.Int64N(3), -2))
		request.Cost = pickOne(r, nil, nil, nil, &usage.SourceCost{Billed: dollars}, &usage.SourceCost{AgentEstimate: dollars})
		first = append(first, request)
		duplicate := *request
		duplicate.Labels = new(*labels)
		duplicate.Time += pickOne(r, 0, 2, usage.Instant(r.IntN(9))*usage.DayLength)
		switch r.IntN(50) {
		case 0, 1, 2:
			duplicate.Labels.Task = pickTask()
			duplicate.Tokens.Output++
		case 3:
			duplicate.Key = usage.NewKey("other", fmt.Sprint(i))
			duplicate.Labels.Form = pickOne(r, usage.FormEcho, usage.FormRunTotal, usage.FormSessionTotal)
		default:
			continue
		}
		second = append(second, &duplicate)
	}
	return encodeImports(first, second)
}

// totals has a tally for each task, and one for all tasks under "*".
type totals struct {
	prices  *prices.List
	tallies map[string]*economics.Tally
}

func (t totals) add(cell economics.Cell, otherTasks []usage.Task) {
	for _, task := range append([]usage.Task{{Name: "*"}, cell.Labels.Task}, otherTasks...) {
		if t.tallies[task.Name] == nil {
			t.tallies[task.Name] = economics.NewTally(t.prices)
		}
		t.tallies[task.Name].AddCell(cell)
	}
}

func (t totals) String() string {
	byTask := map[string]string{}
	for name, tally := range t.tallies {
		spend := tally.Spend()
		dollars := string(must(spend.Estimated.MarshalJSON())) + string(must(spend.Billed.MarshalJSON())) + string(must(spend.Assumed.MarshalJSON()))
		spend.Assumed = usage.Dollars[usage.Assumed]{}
		spend.Estimated = usage.Dollars[usage.Estimated]{}
		spend.Billed = usage.Dollars[usage.Billed]{}
		byTask[name] = fmt.Sprint(dollars, spend)
	}
	return fmt.Sprint(byTask)
}

// versionedSegments gives every day the same version.
type versionedSegments struct {
	ledger.Segments
	version string
}

func (s versionedSegments) ListDayVersions() (ledger.DayVersions, error) {
	versions := ledger.DayVersions{}
	for _, segment := range s.Segments {
		versions[segment.Name.Day] = s.version
	}
	return versions, nil
}

func foldTotals(segments []ledger.Segment, query index.Query) (totals, *ledger.RecordSet) {
	return foldSource(ledger.Segments(segments), query)
}

func foldSource(source ledger.Source, query index.Query) (totals, *ledger.RecordSet) {
	sums := totals{query.Prices, map[string]*economics.Tally{}}
	query.MapTask = keepTask
	return sums, must(index.Fold(source, query, sums.add))
}

func TestFold_MatchesRowsInEveryPeriod(t *testing.T) {
	list := must(prices.New(nil))
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		segments := generateLedger(r)
		rows := must(ledger.Read(segments, nil))
		requests := slices.Collect(rows.Requests.All())
		cache := &memoryCache{}
		for _, query := range []index.Query{
			{}, {Cache: cache}, {Cache: cache},
			{Cache: cache, Since: firstDay + 3*usage.DayLength, Until: firstDay + 6*usage.DayLength},
			{Cache: cache, Since: pickOne(r, requests...).Time}, {Cache: cache, Until: pickOne(r, requests...).Time},
		} {
			query.Prices = list
			expected := totals{list, map[string]*economics.Tally{}}
			for _, request := range requests {
				if query.Contains(request.Time) {
					expected.add(economics.Cell{Request: request}, rows.Requests.ListOtherTasks(request))
				}
			}
			if actual, _ := foldTotals(segments, query); actual.String() != expected.String() {
				t.Fatalf("seed %d, %s to %s:\n  actual %s\nexpected %s", seed, query.Since, query.Until, actual, expected)
			}
		}
	}
}

func buildRequest(key string, day int, output int64) *usage.Request {
	labels := &usage.Labels{Task: usage.Task{Name: "a", Kind: usage.KeyTask}, Model: "gpt-5"}
	return &usage.Request{Key: usage.NewKey(key), Time: firstDay + usage.Instant(day)*usage.DayLength, Tokens: usage.Tokens{Output: output}, Labels: labels}
}

func TestFold_CountsCopiesDaysApartOnTheFirstDay(t *testing.T) {
	segments := encodeImports([]*usage.Request{buildRequest("x", 1, 600)}, []*usage.Request{buildRequest("x", 40, 700), buildRequest("y", 40, 5)})
	february := firstDay + 31*usage.DayLength
	for expected, query := range map[int64]index.Query{705: {}, 700: {Until: february}, 5: {Since: february}} {
		query.Prices = must(prices.New(nil))
		if sums, _ := foldTotals(segments, query); sums.tallies["*"].Spend().Reported.Tokens.Output != expected {
			t.Errorf("%s to %s: actual %s, expected %d output tokens", query.Since, query.Until, sums, expected)
		}
	}
}

func TestFold_CacheIsInvalidatedByContentAndPrices(t *testing.T) {
	segments := encodeImports([]*usage.Request{buildRequest("x", 1, 1_000_000)})
	data := must(segments[0].Read())
	version := "1"
	var readCount atomic.Int32
	segments[0].Read = func() ([]byte, error) {
		readCount.Add(1)
		return data, nil
	}
	query := index.Query{Prices: must(prices.New(nil)), Cache: &memoryCache{}}
	check := func(step, expected string) {
		t.Helper()
		readCount.Store(0)
		sums, records := foldSource(versionedSegments{segments, version}, query)
		dollars := "none"
		if tally := sums.tallies["*"]; tally != nil {
			dollars = string(must(tally.Spend().Estimated.MarshalJSON()))
		}
		if actual := fmt.Sprintf("%s, %d read, %d corrupt", dollars, min(readCount.Load(), 1), len(records.Corruptions)); actual != expected {
			t.Errorf("%s: actual %s, expected %s", step, actual, expected)
		}
	}
	check("empty cache", `"10", 1 read, 0 corrupt`)
	check("same version", `"10", 0 read, 0 corrupt`)
	version = "2"
	check("new version", `"10", 1 read, 0 corrupt`)
	check("new version again", `"10", 0 read, 0 corrupt`)
	query.Prices = must(prices.New(must(policy.Parse([]byte("prices: {gpt-5: {input: 1, output: 3}}"))).Prices))
	check("new prices", `"3", 1 read, 0 corrupt`)
	version = "3"
	data = append(data, '\n')
	check("edited segment", "none, 1 read, 1 corrupt")
	check("edited segment again", "none, 1 read, 1 corrupt")
}

func TestFold_CachedEventsEqualDecodedEvents(t *testing.T) {
	task := usage.Task{Name: "a", Kind: usage.KeyTask}
	start := ledger.NewEvent(ledger.TaskStarted, task, firstDay)
	start.Start = &ledger.Start{}
	grant := ledger.NewEvent(ledger.ApprovalGranted, task, firstDay+1)
	grant.Action = &ledger.Action{Class: "c", Cost: decimal.New(25, -1), Counters: map[string]decimal.Decimal{"n": decimal.New(1, 0)}}
	segments := ledger.NewSegments(must(ledger.Encode(slices.Values([]*usage.Request{}), []ledger.Event{start, grant})))
	query := index.Query{Prices: must(prices.New(nil)), Cache: &memoryCache{}}
	foldTotals(segments, query)
	_, cached := foldTotals(segments, query)
	files := must(ledger.Encode(slices.Values([]*usage.Request{}), cached.Events))
	if len(files) != 1 || files[0].Name != segments[0].Name {
		t.Errorf("the cached events encode as %v, expected %v", files, segments[0].Name)
	}
}

func TestFold_KeepsLatestOfCoveringObservations(t *testing.T) {
	var events []ledger.Event
	for i, from := range []usage.Instant{0, 0, firstDay, 0} {
		event := ledger.NewEvent(ledger.KindObserved, usage.Task{Name: "a", Kind: usage.KeyTask}, firstDay+usage.Instant(i))
		event.Observed = &ledger.Observed{Source: "codex", From: from}
		events = append(events, event)
	}
	segments := ledger.NewSegments(must(ledger.Encode(slices.Values([]*usage.Request{}), events)))
	query := index.Query{Prices: must(prices.New(nil))}
	if _, records := foldSource(segments, query); len(records.Events) != 4 {
		t.Errorf("%d unmerged events, expected 4", len(records.Events))
	}
	_, records := foldSource(ledger.MergedSource{Source: segments}, query)
	if len(records.Events) != 2 || records.Events[0].Observed.From != firstDay || records.Events[1].Time != firstDay+3 {
		t.Errorf("merged events %+v, expected the third and the fourth", records.Events)
	}
}
