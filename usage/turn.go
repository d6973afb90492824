package usage

import (
	"slices"
	"sort"
	"time"
)

// FormTurn is the sum of the requests that answer one prompt, so its size selects no price tier.
//
// An agent's turn counts only for its excess over the turns of the vendor's export, which are gateway rows.
// A turn that is a lower bound is dated by its start, and the requests that it contains replace it.
const FormTurn Form = "turn"

const (
	// maxTurnDuration is the longest time between an export's row and an agent's turn with the same counts.
	maxTurnDuration = 12 * time.Hour
	// maxTurnDelay is the longest time from an export's row to the end of a turn that includes it and has other counts.
	maxTurnDelay = time.Hour
	// maxClockSkew is how much later than the end of its turn an export's row may be dated.
	maxClockSkew = 5 * time.Second
)

// IsSum reports whether a row of form f may sum several requests.
func (f Form) IsSum() bool { return f == FormTurn || f.IsTotal() }

// ListMatchDays returns the UTC days on which r and a gateway row that repeats it can be, if r is either of them.
func (r *Request) ListMatchDays() []Instant {
	if r.Labels.Form != FormTurn {
		return r.Time.ListMatchDays()
	}
	return slices.Compact([]Instant{r.Time.Add(-maxTurnDuration).StartOfDay(), r.Time.Add(maxTurnDuration).StartOfDay()})
}

// matchTurns adds to matches the turn, if any, that includes each of rows. A row with a turn's prompt
// and output counts is all of that turn. Any other row is a part of the next turn that ends in its session.
func matchTurns(rows, turns []*Request, matches map[Key]*Request) {
	type counts struct {
		agent          string
		prompt, output int64
	}
	getCounts := func(r *Request) counts { return counts{r.Labels.Agent, r.Tokens.Prompt(), r.Tokens.Output} }
	slices.SortFunc(rows, CompareByTime)
	slices.SortFunc(turns, CompareByTime)
	turnsByCounts := map[counts][]*Request{}
	for _, turn := range turns {
		if turn.Tokens.Total() > 0 {
			turnsByCounts[getCounts(turn)] = append(turnsByCounts[getCounts(turn)], turn)
		}
	}
	isRepeated := map[Key]bool{}
	for _, row := range rows {
		candidates := turnsByCounts[getCounts(row)]
		index := slices.IndexFunc(candidates, func(turn *Request) bool {
			return isSessionCompatible(row, turn) && turn.Time.Time().Sub(row.Time.Time()).Abs() <= maxTurnDuration
		})
		if index >= 0 {
			matches[row.Key] = candidates[index]
			isRepeated[candidates[index].Key] = true
			turnsByCounts[getCounts(row)] = slices.Delete(candidates, index, index+1)
		}
	}
	for _, row := range rows {
		if matches[row.Key] != nil {
			continue
		}
		if turn := findNextTurn(row, turns); turn != nil && !isRepeated[turn.Key] {
			matches[row.Key] = turn
		}
	}
}

// findNextTurn returns the first of turns, which are sorted by time, that ends after row in its session.
// For a row without a session, that is a turn of its task whose counts are unknown.
func findNextTurn(row *Request, turns []*Request) *Request {
	start := sort.Search(len(turns), func(i int) bool { return turns[i].Time >= row.Time.Add(-maxClockSkew) })
	for _, turn := range turns[start:] {
		if turn.Time > row.Time.Add(maxTurnDelay) {
			break
		}
		isRelated := row.Labels.Session == turn.Labels.Session
		if row.Labels.Session == "" {
			isRelated = turn.Labels.Uncounted && row.Labels.Task.Name != "" && row.Labels.Task.Name == turn.Labels.Task.Name
		}
		if isRelated && row.Labels.Agent == turn.Labels.Agent {
			return turn
		}
	}
	return nil
}

// reduceTurn subtracts rows, which matched turn, from it. They get its tasks.
func (s *Set) reduceTurn(turn *Request, rows []*Request) {
	var exported Tokens
	for _, row := range rows {
		exported.Add(&row.Tokens)
		s.copyTasks(row, turn)
	}
	if exported.Total() >= turn.Tokens.Total() {
		turn.Labels = replacedLabels
	} else {
		turn.Tokens = turn.Tokens.Minus(exported)
	}
}

// replacePartialTurns replaces each turn in rows that is a lower bound, if one of
// singles is between its start and the next one's. Both lists are one session's, sorted by time.
func (s *Set) replacePartialTurns(rows, singles []*Request) {
	for _, turn := range slices.Backward(rows) {
		if turn.Labels.Form != FormTurn || !turn.Labels.LowerBound {
			continue
		}
		start := sort.Search(len(singles), func(i int) bool { return singles[i].Time >= turn.Time })
		if start < len(singles) {
			s.copyTasks(singles[start], turn)
			turn.Labels = replacedLabels
		}
		singles = singles[:start]
	}
}
