package policy

import (
	"slices"
	"sort"

	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// History accumulates what the rules need to know of authorized actions, so that a decision does not visit them again.
type History struct {
	rules  []Rule
	byTask map[ruleTask]taskHistory
	// windows contains the counts of all tasks for each rule that has a window, by the rule's index.
	windows map[int]counterSeries
	// all and excluded are the arguments of [History.IncludeOthers].
	all, excluded *History
}

type ruleTask struct {
	ruleIndex int
	task      string
}

// taskHistory is one task's history under one rule.
type taskHistory struct {
	firstBinding     string
	firstBindingTime usage.Instant
	counter          counterSum
	hasPredecessor   bool
}

// NewHistory returns a history of actions. Of two bindings with equal timestamps, the one that is added first applies.
func (p *Policy) NewHistory(actions ...Action) *History {
	h := &History{rules: p.Rules, byTask: map[ruleTask]taskHistory{}, windows: map[int]counterSeries{}}
	for _, action := range actions {
		h.Add(action)
	}
	return h
}

// Add adds action. Its cost grows only with the number of later actions that were added before.
func (h *History) Add(action Action) {
	for i, rule := range h.rules {
		task := h.byTask[ruleTask{i, action.Task}]
		if value := action.Bindings[rule.BindingName]; value != "" && (task.firstBinding == "" || action.Time < task.firstBindingTime) {
			task.firstBinding = value
			task.firstBindingTime = action.Time
		}
		if count, ok := action.Counters[rule.Counter]; ok && MatchesClass(rule.Class, action.Class) {
			if rule.Window == 0 {
				task.counter = task.counter.addSum(newCounterSum(count))
			} else {
				h.windows[i] = h.windows[i].insertCount(action.Time, newCounterSum(count))
			}
		}
		task.hasPredecessor = task.hasPredecessor || rule.Predecessor != "" && MatchesClass(rule.Predecessor, action.Class)
		h.byTask[ruleTask{i, action.Task}] = task
	}
}

// IncludeOthers makes the windows of h also count the actions that are in all
// and not in its subset excluded, if they precede the decided action's timestamp.
func (h *History) IncludeOthers(all, excluded *History) {
	h.all = all
	h.excluded = excluded
}

// sumCounter returns the sum that the rule at ruleIndex limits, before action.
func (h *History) sumCounter(ruleIndex int, action Action) counterSum {
	window := h.rules[ruleIndex].Window
	if window == 0 {
		return h.byTask[ruleTask{ruleIndex, action.Task}].counter
	}
	start := action.Time.Add(-window)
	sum := h.windows[ruleIndex].sumRange(start, action.Time)
	if h.all != nil {
		sum = sum.addSum(h.all.windows[ruleIndex].sumRange(start, action.Time-1))
		sum = sum.subtractSum(h.excluded.windows[ruleIndex].sumRange(start, action.Time-1))
	}
	return sum
}

// counterSum is the sum of the valid counts, and the number of the others.
type counterSum struct {
	total        decimal.Decimal
	invalidCount int
}

func newCounterSum(count decimal.Decimal) counterSum {
	if !isValidCounter(count) {
		return counterSum{invalidCount: 1}
	}
	return counterSum{total: count}
}

func (s counterSum) addSum(other counterSum) counterSum {
	return counterSum{s.total.Add(other.total), s.invalidCount + other.invalidCount}
}

func (s counterSum) subtractSum(other counterSum) counterSum {
	return counterSum{s.total.Sub(other.total), s.invalidCount - other.invalidCount}
}

// counterSeries contains prefix sums, sorted by time.
type counterSeries []counterPoint

type counterPoint struct {
	time usage.Instant
	sum  counterSum
}

// findPrefix returns the number of points up to and including end, and their sum.
func (s counterSeries) findPrefix(end usage.Instant) (length int, sum counterSum) {
	length = sort.Search(len(s), func(i int) bool { return s[i].time > end })
	if length > 0 {
		sum = s[length-1].sum
	}
	return length, sum
}

func (s counterSeries) insertCount(time usage.Instant, count counterSum) counterSeries {
	index, prefix := s.findPrefix(time)
	s = slices.Insert(s, index, counterPoint{time, prefix})
	for i := index; i < len(s); i++ {
		s[i].sum = s[i].sum.addSum(count)
	}
	return s
}

// sumRange returns the sum after start, up to and including end.
func (s counterSeries) sumRange(start, end usage.Instant) counterSum {
	_, before := s.findPrefix(start)
	_, total := s.findPrefix(end)
	return total.subtractSum(before)
}
