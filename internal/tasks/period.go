package tasks

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sort"

	"majordomus/economics"
	"majordomus/ledger"
	"majordomus/usage"
)

// MergeTimes maps a branch task's slug to the times at which the base merged it.
type MergeTimes map[string][]usage.Instant

// IdleTimeout is how long a branch has to be unused before its work counts as ended.
const IdleTimeout = 7 * usage.DayLength

// SplitPeriods splits the usage of a branch task into the uses of its name, oldest first.
// It omits a use that has no spend. mergeTimes is sorted.
func SplitPeriods(branch string, u *Usage, mergeTimes []usage.Instant) []*Usage {
	byID := map[string]*Usage{"": {}}
	get := func(id string) *Usage {
		byID[id] = cmp.Or(byID[id], &Usage{})
		return byID[id]
	}
	for _, cell := range u.Cells {
		part := get(getUse(cell, branch))
		part.Cells = append(part.Cells, cell)
	}
	for _, event := range u.Events {
		part := get(event.Use)
		part.Events = append(part.Events, event)
	}
	parts := splitByTime(byID[""], mergeTimes)
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if id != "" && byID[id].HasSpend() {
			parts = append(parts, byID[id])
		}
	}
	slices.SortStableFunc(parts, func(a, b *Usage) int { return cmp.Compare(a.findFirstSpend(), b.findFirstSpend()) })
	// Two clones can each give one branch an id, and a branch can have rows with and without one.
	var periods []*Usage
	for _, part := range parts {
		if n := len(periods); n == 0 || !isSameUse(branch, periods[n-1], part, mergeTimes) {
			periods = append(periods, &Usage{})
		}
		current := periods[len(periods)-1]
		current.Cells = append(current.Cells, part.Cells...)
		current.Events = ledger.DeduplicateEvents(append(current.Events, part.Events...))
	}
	if len(periods) > 0 {
		periods[len(periods)-1].Corruptions = u.Corruptions
	}
	return periods
}

// isSameUse reports whether two parts of a branch's usage were evaluated as one change: they are not
// carried, and their work on the branch overlaps in time or, if one has no id, the same merge brought both.
func isSameUse(branch string, earlier, later *Usage, mergeTimes []usage.Instant) bool {
	isCarried := func(u *Usage) bool { return !u.WithoutCarried().HasSpend() }
	if len(earlier.ListUses(branch))+len(later.ListUses(branch)) == 0 || isCarried(earlier) || isCarried(later) || earlier.HasMerged() != later.HasMerged() {
		return false
	}
	if len(earlier.ListUses(branch)) > 0 && len(later.ListUses(branch)) > 0 {
		earlierFirst, earlierLast := earlier.findBranchActivity()
		laterFirst, laterLast := later.findBranchActivity()
		return laterFirst < earlierLast && earlierFirst < laterLast
	}
	earlierMerge, _ := slices.BinarySearch(mergeTimes, earlier.findFirstSpend())
	laterMerge, _ := slices.BinarySearch(mergeTimes, later.findFirstSpend())
	if later.HasMerged() && laterMerge < len(mergeTimes) {
		return earlierMerge == laterMerge
	}
	return later.findFirstSpend() < earlier.FindLastSpend()
}

// findBranchActivity returns the first and last time at which u shows that its branch existed, or an empty range.
// Lead-in precedes the branch and carried usage may follow its merge, so both may overlap another use of the name.
func (u *Usage) findBranchActivity() (first, last usage.Instant) {
	own := u.WithoutCarried()
	first = math.MaxInt64
	for _, c := range own.Cells {
		if c.Labels.Via != usage.ViaLeadIn {
			first, last = min(first, c.First()), max(last, c.Time)
		}
	}
	for _, e := range own.Events {
		first, last = min(first, e.Time), max(last, e.Time)
	}
	return first, last
}

func (u *Usage) findFirstSpend() usage.Instant {
	first := u.FindLastSpend()
	for _, c := range u.Cells {
		first = min(first, c.First())
	}
	return first
}

// splitByTime splits usage that has no ids. A period ends when the branch is merged or idle.
func splitByTime(u *Usage, ends []usage.Instant) []*Usage {
	if !u.HasSpend() {
		return nil
	}
	cells := slices.SortedStableFunc(slices.Values(u.Cells), func(a, b economics.Cell) int { return cmp.Compare(a.First(), b.First()) })
	periods := []*Usage{{}}
	for first, next := 0, 1; next <= len(cells); next++ {
		if next < len(cells) && !isBoundary(cells[next-1], cells[next], ends) {
			continue
		}
		if first > 0 && !isTrailingUsage(cells[first:next], periods[len(periods)-1].Cells) {
			periods = append(periods, &Usage{})
		}
		current := periods[len(periods)-1]
		current.Cells = append(current.Cells, cells[first:next]...)
		first = next
	}
	for _, e := range u.Events {
		i := sort.Search(len(periods)-1, func(i int) bool { return periods[i+1].Cells[0].First() > e.Time })
		periods[i].Events = append(periods[i].Events, e)
	}
	return periods
}

// isBoundary reports whether a period ends between two consecutive cells. ends is sorted.
func isBoundary(before, after economics.Cell, ends []usage.Instant) bool {
	next, _ := slices.BinarySearch(ends, before.First())
	return next < len(ends) && ends[next] < after.First() ||
		after.First()-before.Time > IdleTimeout || before.Labels.Merged && !after.Labels.Merged
}

// isTrailingUsage reports whether cells follow previous in the same session within
// 24 hours, with at most a tenth as many requests.
func isTrailingUsage(cells, previous []economics.Cell) bool {
	last := previous[len(previous)-1]
	return CountRequests(cells)*10 <= CountRequests(previous) && !slices.ContainsFunc(cells, func(c economics.Cell) bool {
		return c.Labels.Session != last.Labels.Session || c.Time-last.Time > usage.DayLength
	})
}

// CountRequests returns the number of requests in cells.
func CountRequests(cells []economics.Cell) (count int) {
	for _, c := range cells {
		count += c.RequestCount()
	}
	return count
}
