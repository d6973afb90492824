package attribution

import (
	"cmp"
	"slices"
	"strings"

	"majordomus/usage"
)

// Session is when and where an agent's session made requests.
type Session struct {
	FirstRequest, LastRequest usage.Instant
	// Visits is empty if the session's directories are unknown.
	Visits []Visit
}

// Visit is the period of a session's requests during one checkout of one worktree. It is stored as JSON.
type Visit struct {
	Dir string `json:"dir"`
	// Branch is empty for a detached HEAD.
	Branch string `json:"branch,omitempty"`
	// Checkout is the time of the switch to Branch, or 0 if the reflog does not have it.
	Checkout usage.Instant `json:"checkout,omitzero"`
	// From and To are the times of the first and the last request.
	From       usage.Instant `json:"from"`
	To         usage.Instant `json:"to"`
	IsSubagent bool          `json:"subagent,omitempty"`
}

// Merge extends v to include other, and reports whether both are in the same checkout. If they are not, v is unchanged.
func (v *Visit) Merge(other Visit) bool {
	if v.Checkout != other.Checkout || v.IsSubagent != other.IsSubagent || v.Branch != other.Branch || v.Dir != other.Dir {
		return false
	}
	v.From = min(v.From, other.From)
	v.To = max(v.To, other.To)
	return true
}

// AddVisit returns visits with visit merged or appended.
func AddVisit(visits []Visit, visit Visit) []Visit {
	for i := range slices.Backward(visits) {
		if visits[i].Merge(visit) {
			return visits
		}
	}
	return append(visits, visit)
}

// NewVisit returns the visit that consists of record, which was made in worktree.
func (a *Attributor) NewVisit(record *usage.Record, worktree *Worktree) Visit {
	a.mu.Lock()
	defer a.mu.Unlock()
	history := a.getTimeline(worktree)
	branch, _, index := a.findBranch(record, worktree, history)
	visit := Visit{Dir: worktree.GetRealDir(), Branch: branch, From: record.Time, To: record.Time, IsSubagent: IsSubagentRecord(record)}
	if index >= 0 {
		visit.Checkout = history.checkouts[index].from
	}
	return visit
}

// IsSubagentRecord reports whether a sub-agent made the request of record.
func IsSubagentRecord(record *usage.Record) bool {
	return record.SideChain || record.Labels.Thread != ""
}

// FindRootVisit returns the visit in which the session's root agent last made a request
// at or before timestamp, or else its first one. ok is false if it has made none.
func (s Session) FindRootVisit(timestamp usage.Instant) (visit Visit, ok bool) {
	compare := func(a, b Visit) int {
		if a.From > timestamp || b.From > timestamp {
			return cmp.Compare(a.From, b.From)
		}
		return cmp.Or(cmp.Compare(min(b.To, timestamp), min(a.To, timestamp)), cmp.Compare(b.From, a.From))
	}
	for _, other := range s.Visits {
		if !other.IsSubagent && (!ok || compare(other, visit) < 0) {
			visit, ok = other, true
		}
	}
	return visit, ok
}

// findNextWorktreeVisit returns the first visit of the root agent outside dir after timestamp, provided that it was in the checkout
// of dir that started at checkoutTime. The From of the result is the time of a request after timestamp.
func (s Session) findNextWorktreeVisit(dir string, checkoutTime, timestamp usage.Instant) (next Visit, ok bool) {
	wasInDir := false
	for _, visit := range s.Visits {
		switch {
		case visit.IsSubagent:
		case visit.Dir == dir:
			wasInDir = wasInDir || visit.Checkout == checkoutTime
		case visit.To > timestamp:
			if visit.From <= timestamp {
				visit.From = visit.To
			}
			if !ok || visit.From < next.From {
				next, ok = visit, true
			}
		}
	}
	return next, ok && wasInDir
}

// findLastRequest returns the time of the session's last request before the switch at timestamp.
func (s Session) findLastRequest(timestamp usage.Instant) (last usage.Instant) {
	if len(s.Visits) == 0 {
		return min(s.LastRequest, timestamp)
	}
	for _, visit := range s.Visits {
		if visit.From < timestamp+second {
			last = max(last, min(visit.To, timestamp))
		}
	}
	return last
}

// IsGeneratedBranch reports whether an agent named branch after the worktree that it created.
func IsGeneratedBranch(branch string) bool { return strings.HasPrefix(branch, "worktree-") }

// IsAnonymous reports whether worktree was detached or on a generated branch at timestamp, with no task started there.
// A sub-agent in such a worktree works on its parent's task.
func (a *Attributor) IsAnonymous(worktree *Worktree, timestamp usage.Instant) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	history := a.getTimeline(worktree)
	branch := worktree.Branch
	if index := history.findCheckout(timestamp, ""); index >= 0 {
		branch = history.checkouts[index].branch
	}
	_, isStarted := history.findStartedTask(branch, timestamp, timestamp)
	return !isStarted && (branch == "" || IsGeneratedBranch(branch))
}
