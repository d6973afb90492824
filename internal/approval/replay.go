package approval

import (
	"cmp"
	"slices"

	"majordomus/ledger"
	"majordomus/policy"
)

// Replayed is the decision on a recorded start, and the grant that allows it, if one is needed.
type Replayed struct {
	Decision policy.Decision
	Grant    *ledger.Event
}

// Replay is [Log.Decide] for each of the recorded starts, given the events before it. The
// starts of one task are ordered by their sequence numbers, and those of different tasks by time.
func (l Log) Replay(p *policy.Policy, starts Log, accept GrantFilter) []Replayed {
	recorded := l.FilterKind(ledger.ExecutionStarted)
	all := buildHistory(p, recorded)
	recordedByTask := recorded.GroupBy(GetTaskName)
	eventsByTask := l.GroupBy(GetTaskName)
	recordedByRequest := recorded.GroupBy(GetRequest)
	indexesByTask := map[string][]int{}
	for i, start := range starts {
		indexesByTask[start.Task] = append(indexesByTask[start.Task], i)
	}
	results := make([]Replayed, len(starts))
	for task, indexes := range indexesByTask {
		remaining := recordedByTask[task]
		d := newDecider(p, p.NewHistory(), eventsByTask[task], accept)
		d.history.IncludeOthers(all, buildHistory(p, remaining))
		d.isReplay = true
		d.startsByRequest = recordedByRequest
		slices.SortStableFunc(remaining, compareInTask)
		slices.SortFunc(indexes, func(a, b int) int { return compareInTask(starts[a], starts[b]) })
		for _, i := range indexes {
			e := starts[i]
			for ; len(remaining) > 0 && isEarlier(remaining[0], e); remaining = remaining[1:] {
				d.history.Add(toPastAction(remaining[0]))
			}
			e.Action = new(*e.Action)
			e.Action.Tier = raiseTier(p, e.Action.Class, policy.Tier(e.Action.Tier))
			results[i].Decision, results[i].Grant = d.decideStart(e)
		}
	}
	return results
}

func compareInTask(a, b ledger.Event) int {
	return cmp.Or(cmp.Compare(a.Action.Sequence, b.Action.Sequence), cmp.Compare(a.Time, b.Time))
}

// isEarlier reports whether the start other precedes the start e.
func isEarlier(other, e ledger.Event) bool {
	if other.Task == e.Task {
		return compareInTask(other, e) < 0
	}
	return other.Time < e.Time
}
