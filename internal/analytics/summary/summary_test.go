package summary

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/economics/prices"
	"majordomus/internal/tasks"
	"majordomus/policy"
	"majordomus/usage"
)

var newYear = usage.NewInstant(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pickOne[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func formatJSON(value any) string { return string(must(json.Marshal(value))) }

func generateRequest(r *rand.Rand) (request *usage.Request, otherTasks []usage.Task) {
	labels := &usage.Labels{
		Task:  pickOne(r, usage.Task{}, usage.Task{Name: "a", Kind: usage.KeyTask}, usage.Task{Name: "b", Kind: usage.BranchTask}),
		Agent: pickOne(r, "claude-code", "codex"), Session: pickOne(r, "", "s1", "s2"), Estimated: r.IntN(9) == 0,
		Model: pickOne(r, "claude-sonnet-4-5", "gpt-5", "unlisted"), Billing: pickOne(r, usage.BillingModes...),
		Author: usage.HashAuthor(pickOne(r, "", "ann@example.com", "bob@example.com", "cy@example.com")),
	}
	request = &usage.Request{
		Labels: labels, Time: newYear + usage.Instant(r.Int64N(int64(40*usage.DayLength))),
		Tokens: usage.Tokens{Input: r.Int64N(300_000), CacheRead: r.Int64N(9000), Output: r.Int64N(900)},
	}
	if r.IntN(6) == 0 {
		request.Cost = &usage.SourceCost{Billed: decimal.NewNullDecimal(decimal.New(r.Int64N(999), -3))}
	}
	if labels.Task.Name != "" && r.IntN(4) == 0 {
		otherTasks = []usage.Task{{Name: "c", Kind: usage.KeyTask}}
	}
	return request, otherTasks
}

func TestPartition_EveryGroupingAddsUpToTheTotal(t *testing.T) {
	infos := map[string]tasks.Info{"a": {Milestone: "M1", Profile: "routine"}, "b": {Milestone: "M1"}}
	list := must(prices.New(nil))
	allKeys := must(ParseKeys(ListKeys()))
	teams := must(policy.Parse([]byte("budgets: {teams: {x: {tasks: c, members: ann@example.com}, y: {tasks: a, members: bob@example.com}}}"))).Teams
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 1))
		by := slices.Compact([]Key{allKeys[int(seed)%len(allKeys)], pickOne(r, allKeys...)})
		s := New(list, Query{Keys: by, Teams: teams, Repository: "shop", Zone: time.FixedZone("", 3600*(r.IntN(24)-11))})
		total := economics.NewTally(list)
		contested := economics.NewTally(list)
		for range 60 {
			request, otherTasks := generateRequest(r)
			s.AddCell(economics.Cell{Request: request}, otherTasks)
			total.Add(request)
			if otherTasks != nil {
				contested.Add(request)
			}
		}
		table := s.BuildPartition(infos, by...)
		// Only a dimension of the task puts a request that two tasks claim in two rows.
		if !slices.ContainsFunc(by, func(key Key) bool { return dimensions[key.findIndex()].getTaskValue != nil }) {
			table = s.BuildTable(infos, by...)
		}
		var sum economics.Spend
		for _, row := range table.Rows {
			for _, mode := range row.ListBillingModes() {
				part := row.GetModeSpend(mode)
				sum.RequestCount += part.RequestCount
				sum.Reported.Tokens.Add(&part.Reported.Tokens)
				sum.Estimated = sum.Estimated.Plus(part.Estimated)
				sum.Billed = sum.Billed.Plus(part.Billed)
			}
		}
		format := func(s economics.Spend) string {
			return formatJSON([]any{s.RequestCount, s.Reported.Tokens, s.Estimated, s.Billed})
		}
		if expected := format(total.Spend()); format(sum) != expected || format(table.Total.Spend) != expected {
			t.Fatalf("seed %d by %v: rows %s, total %s, expected %s", seed, by, format(sum), format(table.Total.Spend), expected)
		}
		rows := s.BuildTable(nil, ByTask).Rows
		second := rows[slices.IndexFunc(rows, func(row Row) bool { return row.Key == "c" })]
		if format(second.Spend) != format(contested.Spend()) || second.ContestedCount != second.RequestCount {
			t.Fatalf("seed %d: the second claimant has %s, expected %s", seed, format(second.Spend), format(contested.Spend()))
		}
	}
}

func TestParseKeys(t *testing.T) {
	for word, expected := range map[string]Key{"Tasks": ByTask, "branches": ByTask, "issue": ByTask, "dates": ByDay, "class": ByClass, "sessions": "session"} {
		if actual, err := ParseKeys([]string{word, word}); err != nil || !slices.Equal(actual, []Key{expected}) {
			t.Errorf("%q: actual %v, %v, expected %s", word, actual, err, expected)
		}
	}
}

func TestSpan_FollowsDaylightSavingTime(t *testing.T) {
	for _, c := range []struct {
		zone, day string
		hours     float64
	}{{"Europe/Prague", "2027-03-28", 23}, {"America/Santiago", "2026-09-05", 24}, {"America/Santiago", "2026-09-06", 23}} {
		zone := must(time.LoadLocation(c.zone))
		from, to := ParsePeriod(c.day, zone)
		if to.Time().Sub(from.Time()).Hours() != c.hours || from.Time().In(zone).Format(time.DateOnly) != c.day {
			t.Errorf("%s in %s runs from %s to %s", c.day, c.zone, from, to)
		}
	}
}

func TestWeek_ContainsItsDaysAndBeginsOnMonday(t *testing.T) {
	zone := must(time.LoadLocation("America/Santiago"))
	for day := range 3 * 365 {
		date := time.Date(2025, 12, 20+day, 12, 0, 0, 0, zone)
		from, to := ParsePeriod(formatWeek(date), zone)
		isMonday := from.Time().In(zone).Weekday() == time.Monday && to.Time().In(zone).Weekday() == time.Monday
		if date.Before(from.Time()) || !date.Before(to.Time()) || !isMonday || to-from > 8*usage.DayLength {
			t.Fatalf("%s is in %s, which runs from %s to %s", date, formatWeek(date), from, to)
		}
	}
}

func TestOutcomes_AveragesNeedEnoughTasks(t *testing.T) {
	for count, expected := range map[int]string{MinTasksForAverage - 1: "null null", MinTasksForAverage: `"1.1" "0.9"`} {
		s := New(must(prices.New(nil)), Query{})
		infos := map[string]tasks.Info{}
		for i := 1; i <= count; i++ {
			labels := &usage.Labels{Task: usage.Task{Name: fmt.Sprint("task", i), Kind: usage.KeyTask}, Model: "gpt-5"}
			s.AddCell(economics.Cell{Request: &usage.Request{Time: newYear, Tokens: usage.Tokens{Output: int64(i*i) * 10_000}, Labels: labels}}, nil)
			infos[labels.Task.Name] = tasks.Info{Task: labels.Task, Status: "DONE", Observed: true}
		}
		costs := s.BuildOutcomes(infos, Query{}, newYear).ByProfile[0]
		if actual := formatJSON(costs.Mean) + " " + formatJSON(costs.Median); actual != expected || len(costs.Observations) != count {
			t.Errorf("%d tasks have the mean and median %s, expected %s", count, actual, expected)
		}
	}
}
