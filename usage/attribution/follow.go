package attribution

import (
	"cmp"
	"slices"

	"majordomus/usage"
)

// leadInSearch finds the branch that one request's work was moved to.
type leadInSearch struct {
	*Attributor
	worktree  *Worktree
	history   *timeline
	session   Session
	timestamp usage.Instant
}

// findOwner returns the checkout whose task gets the request that was made in the first of
// checkouts, and whether a later switch or request of the session may change that.
func (s leadInSearch) findOwner(checkouts []checkout) (owner *checkout, isProvisional bool) {
	source := &checkouts[0]
	owner = source
	// isParked is set once the worktree has left the owner's branch without the work following.
	isParked := false
	for i := 1; i < len(checkouts); i++ {
		previous, next := &checkouts[i-1], &checkouts[i]
		// A branch that is created at a detached HEAD takes over the commits that were made there.
		takesCommits := s.hasLaterCommit(previous) && previous.branch == "" && next.state == BranchNew && next.keepsHead
		switch {
		case takesCommits && !isParked:
			return next, false
		case s.hasLaterCommit(previous):
			return owner, false
		case next.branch == "":
		case s.isTaskBranch(next.branch) && (next.branch == source.branch || next.branch == owner.branch || s.receivesWork(next, isParked)):
			owner = next
			isParked = false
			if !s.canPassOn(owner) {
				return owner, false
			}
		default:
			isParked = s.isTaskBranch(owner.branch)
		}
	}
	last := &checkouts[len(checkouts)-1]
	isCommitted := s.hasLaterCommit(last) && last.branch != "" && (last == owner || !s.isTaskBranch(last.branch))
	return owner, !isCommitted && !s.worktree.Removed
}

// followSession returns the attribution of the session's next request in another worktree, for a request without a task in the
// checkout at index. It is zero if the session stays, or if a commit or a branch in this worktree takes the work first.
func (s leadInSearch) followSession(index int) Result {
	source := &s.history.checkouts[index]
	if s.isTaskBranch(source.branch) {
		return Result{}
	}
	next, ok := s.session.findNextWorktreeVisit(s.worktree.GetRealDir(), source.from, s.timestamp)
	if !ok {
		return Result{}
	}
	checkouts := s.history.checkouts[index : max(s.history.findCheckout(next.From, ""), index)+1]
	owner, _ := s.findOwner(checkouts)
	target := s.findWorktreeByRoot(cleanPath(next.Dir))
	if target == nil || s.isTaskBranch(owner.branch) || slices.ContainsFunc(checkouts, func(c checkout) bool { return s.hasLaterCommit(&c) }) {
		return Result{}
	}
	return s.attributeByHistory(&usage.Record{Time: next.From, Labels: &usage.Labels{}, Dir: target.Dir, Branch: next.Branch}, target, s.session)
}

func (s leadInSearch) hasLaterCommit(c *checkout) bool { return c.lastCommit+second > s.timestamp }

func (a *Attributor) isTaskBranch(branch string) bool {
	return branch != "" && branch != a.DefaultBranch
}

// canPassOn reports whether the work of c, which is on a task's branch, may follow to another one.
// It may if the branch had no commit of its own and stands for no issue, key or started task.
func (s leadInSearch) canPassOn(c *checkout) bool {
	task, isStarted := s.findLeadInTask(c)
	return c.state == BranchNew && !isStarted && task.Kind == usage.BranchTask
}

// findLeadInTask returns the task that gets the work which follows to c. `plan start` usually comes just after the switch.
func (s leadInSearch) findLeadInTask(c *checkout) (task usage.Task, isStarted bool) {
	if task, ok := s.history.findStartedTask(c.branch, c.from, c.from.Add(s.Grace)+second); ok {
		return task, true
	}
	return s.getBranchTask(c.branch), false
}

// receivesWork reports whether the session's work continues in c. If isParked is set, only its files show that.
func (s leadInSearch) receivesWork(c *checkout, isParked bool) bool {
	lastRequest := max(s.session.findLastRequest(c.from), s.timestamp)
	switch {
	case !isParked && s.isVisited(c):
		return true
	case c.state == BranchHasCommits:
		return false
	case !isParked && c.from <= lastRequest.Add(s.Grace):
		return true
	case s.ReadEditTimes == nil:
		return false
	}
	if !c.hasEditTimes {
		c.editTimes = s.ReadEditTimes(s.worktree, c.event)
		c.hasEditTimes = true
	}
	return s.HasEditNear(c.editTimes, min(cmp.Or(s.session.FirstRequest, s.timestamp), s.timestamp), lastRequest)
}

// HasEditNear reports whether one of editTimes is within the grace period of the requests from first to last.
func (a *Attributor) HasEditNear(editTimes []usage.Instant, first, last usage.Instant) bool {
	return slices.ContainsFunc(editTimes, func(editedAt usage.Instant) bool {
		return editedAt >= first.Add(-a.Grace) && editedAt <= last.Add(a.Grace)
	})
}

// isVisited reports whether the session made a request during c.
func (s leadInSearch) isVisited(c *checkout) bool {
	return slices.ContainsFunc(s.session.Visits, func(visit Visit) bool {
		return visit.Checkout == c.from && visit.Dir == s.worktree.GetRealDir() && s.history.findCurrentName(visit.Branch, visit.From) == c.branch
	})
}

// UncommittedPeriod is the time [From, To) that a worktree spent on Branch after its last commit there.
type UncommittedPeriod struct {
	Branch   string
	From, To usage.Instant
}

// FindMovablePeriod returns the period up to timestamp that worktree had spent on one branch after its last commit there.
// ok is false if that branch keeps its requests, or the reflog starts later.
func (a *Attributor) FindMovablePeriod(worktree *Worktree, timestamp usage.Instant) (period UncommittedPeriod, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	search := leadInSearch{Attributor: a, history: a.getTimeline(worktree)}
	index := search.history.findCheckout(timestamp, "")
	if index < 0 {
		return period, false
	}
	c := &search.history.checkouts[index]
	period = UncommittedPeriod{c.branch, c.from, timestamp + second}
	if c.lastCommit <= timestamp {
		period.From = max(c.from, c.lastCommit+second)
	}
	return period, !a.isTaskBranch(c.branch) || c.lastCommit == 0 && search.canPassOn(c)
}

// ListUncommittedPeriods returns the periods that precede the current checkout of worktree, newest first,
// back to the last commit or the previous task's branch. It returns none if the current checkout has a commit.
func (a *Attributor) ListUncommittedPeriods(worktree *Worktree) (periods []UncommittedPeriod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	checkouts := a.getTimeline(worktree).checkouts
	for i := len(checkouts) - 1; i > 0 && checkouts[i].lastCommit == 0; i-- {
		previous := checkouts[i-1]
		periods = append(periods, UncommittedPeriod{previous.branch, max(previous.from, previous.lastCommit+second), checkouts[i].from + second})
		if a.isTaskBranch(previous.branch) {
			break
		}
	}
	return periods
}
