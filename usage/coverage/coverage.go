// Package coverage compares a requested period with the periods for which data
// was read. A value is complete only if no part of its period is missing.
package coverage

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// Period is the half-open interval [From, To). It is empty unless From is before To.
type Period struct {
	From usage.Instant `json:"from"`
	To   usage.Instant `json:"to"`
}

// Parse parses "FROM/TO", where each bound is a date or a timestamp.
func Parse(text string) (Period, error) {
	// Dates may contain slashes too, so the middle slash is the separator.
	parts := strings.Split(text, "/")
	if len(parts)%2 != 0 {
		return Period{}, finding.Errorf("invalid period %.80q", text).WithFix("write FROM/TO, as in 2027-01-01/2027-02-01")
	}
	var bounds [2]usage.Instant
	for i, half := range [][]string{parts[:len(parts)/2], parts[len(parts)/2:]} {
		bound, err := parse.Time(strings.Join(half, "/"))
		if err != nil {
			return Period{}, err
		}
		bounds[i] = usage.NewInstant(bound)
	}
	if bounds[0] >= bounds[1] {
		return Period{}, finding.Errorf("the period %.80q does not end after it begins", text).
			WithFix("write the earlier time first; the end is exclusive")
	}
	return Period{bounds[0], bounds[1]}, nil
}

// String returns "FROM/TO" in RFC 3339.
func (p Period) String() string { return p.From.String() + "/" + p.To.String() }

// IsEmpty reports whether p contains no instant.
func (p Period) IsEmpty() bool { return p.To <= p.From }

// Duration returns the duration of p: 0 if it is empty, and at most the largest time.Duration.
func (p Period) Duration() time.Duration { return max(p.To.Time().Sub(p.From.Time()), 0) }

// Contains reports whether q is entirely within p.
func (p Period) Contains(q Period) bool { return p.From <= q.From && q.To <= p.To }

// Intersect returns the intersection of p and q, which may be empty.
func (p Period) Intersect(q Period) Period { return Period{max(p.From, q.From), min(p.To, q.To)} }

// Merge returns the union of periods as sorted, disjoint periods.
func Merge(periods []Period) []Period {
	var merged []Period
	for _, p := range slices.SortedFunc(slices.Values(periods), func(a, b Period) int { return cmp.Compare(a.From, b.From) }) {
		switch last := len(merged) - 1; {
		case p.IsEmpty():
		case last >= 0 && p.From <= merged[last].To:
			merged[last].To = max(merged[last].To, p.To)
		default:
			merged = append(merged, p)
		}
	}
	return merged
}

// Compare returns the parts of requested that are not in read, and the parts of read that are not in
// requested, both sorted. It ignores differences of 1 ms, which an inclusive end such as 23:59:59.999 causes.
func Compare(requested Period, read []Period) (missing, extra []Period) {
	requested.To = max(requested.From, requested.To)
	next := requested.From
	for _, p := range Merge(read) {
		missing = append(missing, Period{next, min(p.From, requested.To)})
		next = max(next, p.To)
		extra = append(extra, Period{p.From, min(p.To, requested.From)}, Period{max(p.From, requested.To), p.To})
	}
	return mergeSignificant(append(missing, Period{next, requested.To})), mergeSignificant(extra)
}

func mergeSignificant(parts []Period) []Period {
	return slices.DeleteFunc(Merge(parts), func(p Period) bool { return p.Duration() <= time.Millisecond })
}
