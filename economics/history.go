package economics

import (
	"cmp"
	"slices"

	"majordomus/economics/prices"
	"majordomus/policy"
	"majordomus/usage"
)

// History is the usage that counts against a limit: that of a task, a change, a
// session, an action class, a team or the repository. The order does not matter.
type History struct {
	Prices      *prices.List
	Cells       []Cell
	Commitments []Commitment
	// Declared is true for an action class. It has no requests, so its tokens are
	// those that its actions declared.
	Declared bool
}

// SumSpend adds up the cells.
func (h History) SumSpend() Spend {
	tally := NewTally(h.Prices)
	for _, c := range h.Cells {
		tally.AddCell(c)
	}
	return tally.Spend()
}

// ListTimestamps returns the distinct times of the cells and commitments, sorted.
func (h History) ListTimestamps() []usage.Instant {
	timestamps := make([]usage.Instant, 0, len(h.Cells)+len(h.Commitments))
	for _, c := range h.Cells {
		timestamps = append(timestamps, c.Time)
	}
	for _, c := range h.Commitments {
		timestamps = append(timestamps, c.Time)
	}
	slices.Sort(timestamps)
	return slices.Compact(timestamps)
}

// Evaluate returns one verdict for each class of value that limit applies to.
//
// A limit with a window is evaluated over the one that ends at each of timestamps, which
// must be sorted, and the highest value is returned. Other limits ignore timestamps.
func (h History) Evaluate(limit policy.Limit, timestamps []usage.Instant, increment Increment) []Verdict {
	h, undeclaredCount := h.filterByBilling(limit.Billing)
	var verdicts []Verdict
	switch {
	case limit.IsPerAction:
		verdicts = h.buildVerdicts(limit, Spend{}, commitmentTotal{}, increment)
	case !limit.HasWindow():
		verdicts = h.buildVerdicts(limit, h.SumSpend(), sumCommitments(h.Commitments), increment)
	default:
		verdicts = h.evaluateWindows(limit, timestamps, increment)
	}
	for i := range verdicts {
		verdicts[i].AddNote(formatCountNote(undeclaredCount, "with no declared billing mode excluded"))
	}
	return verdicts
}

// filterByBilling keeps the usage of one billing mode, and counts the requests that
// declare no mode. Commitments count as metered.
func (h History) filterByBilling(mode *usage.Billing) (kept History, undeclaredCount int) {
	if mode == nil {
		return h, 0
	}
	kept = History{Prices: h.Prices, Declared: h.Declared}
	for _, c := range h.Cells {
		switch c.Labels.Billing {
		case *mode:
			kept.Cells = append(kept.Cells, c)
		case usage.UnknownBilling:
			undeclaredCount += c.RequestCount()
		}
	}
	if *mode == usage.Metered {
		kept.Commitments = h.Commitments
	}
	return kept, undeclaredCount
}

func (h History) evaluateWindows(limit policy.Limit, timestamps []usage.Instant, increment Increment) []Verdict {
	if len(timestamps) == 0 {
		return nil
	}
	tally := NewTally(h.Prices)
	first := timestamps[0]
	last := timestamps[len(timestamps)-1]
	firstStart := limit.FindWindowStart(first)
	lastStart := limit.FindWindowStart(last)
	// Cells that are in every window are counted once; only the others enter and leave.
	var edges []Cell
	for _, r := range h.Cells {
		switch {
		case r.Time > last || r.Time <= firstStart:
		case r.Time <= first && r.Time > lastStart:
			tally.countCell(r, 1)
		default:
			edges = append(edges, r)
		}
	}
	slices.SortFunc(edges, func(a, b Cell) int { return cmp.Compare(a.Time, b.Time) })
	commitments := slices.SortedFunc(slices.Values(h.Commitments), func(a, b Commitment) int { return cmp.Compare(a.Time, b.Time) })

	var worst []Verdict
	sum := sumCommitments(nil)
	var entered, left, enteredCommitments, leftCommitments int
	for _, timestamp := range timestamps {
		start := limit.FindWindowStart(timestamp)
		for ; entered < len(edges) && edges[entered].Time <= timestamp; entered++ {
			tally.countCell(edges[entered], 1)
		}
		for ; left < entered && edges[left].Time <= start; left++ {
			tally.countCell(edges[left], -1)
		}
		for ; enteredCommitments < len(commitments) && commitments[enteredCommitments].Time <= timestamp; enteredCommitments++ {
			sum.countCommitment(commitments[enteredCommitments], 1)
		}
		for ; leftCommitments < enteredCommitments && commitments[leftCommitments].Time <= start; leftCommitments++ {
			sum.countCommitment(commitments[leftCommitments], -1)
		}
		for _, v := range h.buildVerdicts(limit, tally.Spend(), sum, increment) {
			v.At = timestamp
			worst = mergeWorst(worst, v)
		}
	}
	return worst
}

// mergeWorst keeps each class's highest verdict, with the unpriced and uncounted usage of all windows.
func mergeWorst(worst []Verdict, v Verdict) []Verdict {
	i := slices.IndexFunc(worst, func(w Verdict) bool { return w.Class == v.Class })
	if i < 0 {
		return append(worst, v)
	}
	unpriced := MergeModels(worst[i].UnpricedModels, v.UnpricedModels)
	assumed := MergeModels(worst[i].AssumedModels, v.AssumedModels)
	uncounted := max(worst[i].UncountedCount, v.UncountedCount)
	// A window that is over takes precedence over one that is higher only with its assumed dollars.
	if v.State == worst[i].State && v.Needed().GreaterThan(worst[i].Needed()) || v.State == Over && worst[i].State != Over {
		worst[i] = v
	}
	worst[i].UnpricedModels = unpriced
	worst[i].AssumedModels = assumed
	worst[i].UncountedCount = uncounted
	return worst
}
