package usage_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"majordomus/usage"
)

func seedProperties(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
}

func newDeduplicatedSet(requests ...usage.Request) *usage.Set {
	var set usage.Set
	for _, r := range requests {
		set.Add(r)
	}
	set.Deduplicate()
	return &set
}

// describeSet formats the contents of set, except the order of a request's tasks.
func describeSet(set *usage.Set) []string {
	var lines []string
	for r := range set.All() {
		labels := *r.Labels
		labels.Task = usage.Task{}
		lines = append(lines, fmt.Sprint(r.Key, r.Time, r.Tokens, r.WebSearches, r.Cost, labels, set.IsAttributedTo("a", r), set.IsAttributedTo("b", r), len(set.ListOtherTasks(r))))
	}
	slices.Sort(lines)
	return lines
}

func drawCopy(t *rapid.T) usage.Request {
	n := rapid.SliceOfN(rapid.Int64Range(0, 2), 6, 6).Draw(t, "numbers")
	id := rapid.IntRange(0, 6).Draw(t, "id")
	dollars := decimal.NewNullDecimal(decimal.New(n[5], 0))
	return usage.Request{
		Key: usage.Key{byte(id)}, Time: usage.Instant(n[0]), WebSearches: uint32(n[1]),
		Tokens: usage.Tokens{CacheWrite: n[2], CacheWrite1h: n[3], Output: n[4]},
		Cost:   rapid.SampledFrom([]*usage.SourceCost{nil, {AgentEstimate: dollars}, {Billed: dollars}}).Draw(t, "quoted"),
		Labels: &usage.Labels{
			Form:    []usage.Form{usage.FormEcho, usage.FormEcho, usage.FormRunTotal, usage.FormSessionTotal, "", "", ""}[id],
			Task:    usage.Task{Name: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "task")},
			Session: rapid.SampledFrom([]string{"s", ""}).Draw(t, "session"), Model: rapid.SampledFrom([]string{"m", ""}).Draw(t, "model"),
			Estimated: rapid.Bool().Draw(t, "guessed"), LowerBound: rapid.Bool().Draw(t, "lower"),
			Uncounted: rapid.Bool().Draw(t, "uncounted"), Merged: rapid.Bool().Draw(t, "landed"),
		},
	}
}

func TestSet_IsIndependentOfOrderAndDuplicates(t *testing.T) {
	seedProperties(t)
	rapid.Check(t, func(t *rapid.T) {
		copies := rapid.SliceOfN(rapid.Custom(drawCopy), 1, 20).Draw(t, "copies")
		reordered := rapid.Permutation(slices.Concat(copies, rapid.SliceOf(rapid.SampledFrom(copies)).Draw(t, "repeats"))).Draw(t, "order")
		if actual, expected := describeSet(newDeduplicatedSet(reordered...)), describeSet(newDeduplicatedSet(copies...)); !slices.Equal(actual, expected) {
			t.Fatalf("actual %q\nwant %q", actual, expected)
		}
		var set usage.Set
		for i, r := range slices.Concat(copies, reordered) {
			before := describeSet(&set)
			if changed := set.Add(r); changed == slices.Equal(before, describeSet(&set)) || changed && i >= len(copies) {
				t.Fatalf("Add reported %v for copy %d", changed, i)
			}
		}
	})
}

func TestSet_MergesToEarliestTimeAndLargestCounts(t *testing.T) {
	first := &usage.Labels{LowerBound: true}
	set := newDeduplicatedSet(
		usage.Request{Time: 5, Tokens: usage.Tokens{Input: 9, CacheWrite: 10, Output: 1}, Labels: first},
		usage.Request{Time: 7, Tokens: usage.Tokens{Input: 2, CacheWrite: 4, CacheWrite1h: 6, Output: 8}, Labels: &usage.Labels{Task: usage.Task{Name: "a"}}},
		usage.Request{Time: 9, Labels: &usage.Labels{Task: usage.Task{Name: "b"}}},
	)
	r := set.Find(usage.Key{})
	if r.Time != 5 || r.Tokens != (usage.Tokens{Input: 9, CacheWrite: 4, CacheWrite1h: 6, Output: 8}) || r.Labels.LowerBound {
		t.Errorf("actual %+v with %+v", r, r.Labels)
	}
	if !set.IsAttributedTo("a", r) || !set.IsAttributedTo("b", r) || set.IsAttributedTo("", r) || *first != (usage.Labels{LowerBound: true}) {
		t.Errorf("claims are %v and %v, and the shared labels %+v", r.Labels.Task, set.ListOtherTasks(r), first)
	}
}

func TestSet_UncountedCopyKeepsEstimatedClass(t *testing.T) {
	set := newDeduplicatedSet(usage.Request{Labels: &usage.Labels{Uncounted: true}}, usage.Request{Labels: &usage.Labels{Estimated: true}})
	if actual := *set.Find(usage.Key{}).Labels; actual != (usage.Labels{Estimated: true}) {
		t.Errorf("actual %+v", actual)
	}
}

func TestSet_GrowsWithoutLosingRequests(t *testing.T) {
	const size = 5000
	var set usage.Set
	for i := range 2 * size {
		if changed := set.Add(usage.Request{Key: usage.NewKey(fmt.Sprint(i % size)), Labels: &usage.Labels{}}); changed != (i < size) {
			t.Fatalf("Add reported %v for request %d", changed, i)
		}
	}
	if actual := len(slices.Collect(set.All())); actual != size || set.Find(usage.Key{}) != nil {
		t.Errorf("the set has %d requests, or one that was not added", actual)
	}
}

func TestSet_DeduplicatesByForm(t *testing.T) {
	next := 0
	newRow := func(form usage.Form, session, model string, output int64) usage.Request {
		next++
		return usage.Request{Key: usage.Key{byte(next)}, Tokens: usage.Tokens{Output: output}, Labels: &usage.Labels{Form: form, Session: session, Model: model}}
	}
	single, inThread, searching := newRow(usage.FormSingle, "s", "m", 10), newRow(usage.FormSingle, "s", "m", 10), newRow(usage.FormRunTotal, "s", "m", 10)
	inThread.Labels.Thread, searching.WebSearches = "t", 1
	for name, test := range map[string]struct {
		rows     []usage.Request
		expected []int64
	}{
		"a single replaces an equal echo":   {[]usage.Request{single, newRow(usage.FormEcho, "s", "m", 10)}, []int64{10}},
		"one single replaces one echo":      {[]usage.Request{single, newRow(usage.FormEcho, "s", "m", 10), newRow(usage.FormEcho, "s", "m", 10)}, []int64{10, 10}},
		"an echo of a thread":               {[]usage.Request{inThread, newRow(usage.FormEcho, "t", "m", 10)}, []int64{10}},
		"an echo with other counts":         {[]usage.Request{single, newRow(usage.FormEcho, "s", "m", 11)}, []int64{10, 11}},
		"an echo of another session":        {[]usage.Request{single, newRow(usage.FormEcho, "t", "m", 10)}, []int64{10, 10}},
		"a run total counts its excess":     {[]usage.Request{single, newRow(usage.FormEcho, "s", "m", 3), newRow(usage.FormRunTotal, "s", "m", 20)}, []int64{10, 3, 7}},
		"two runs share the requests":       {[]usage.Request{single, newRow(usage.FormRunTotal, "s", "m", 6), newRow(usage.FormRunTotal, "s", "m", 6)}, []int64{10, 2}},
		"a run of another model":            {[]usage.Request{single, newRow(usage.FormRunTotal, "s", "n", 6)}, []int64{10, 6}},
		"a run keeps its searches":          {[]usage.Request{single, searching}, []int64{10, 0}},
		"a single replaces a session total": {[]usage.Request{single, newRow(usage.FormSessionTotal, "s", "m", 99)}, []int64{10}},
		"a session total without singles":   {[]usage.Request{single, newRow(usage.FormSessionTotal, "t", "m", 99)}, []int64{10, 99}},
		"empty sessions never match":        {[]usage.Request{newRow(usage.FormSingle, "", "m", 10), newRow(usage.FormEcho, "", "m", 10)}, []int64{10, 10}},
	} {
		var actual []int64
		for r := range newDeduplicatedSet(test.rows...).All() {
			actual = append(actual, r.Tokens.Output)
		}
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: actual %v, expected %v", name, actual, test.expected)
		}
	}
}
