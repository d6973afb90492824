package testscripts

import (
	"slices"
	"time"
)

// This file is the simulation's model: which task each request belongs to, and what check may report for it. It follows
// docs/attribution.md and uses no product code.

const (
	// simulatedMaxTokens is the max_tokens limit of a task without an exemption.
	simulatedMaxTokens = 1000
	simulatedGrace     = time.Hour
)

// modelTask is a ticket, or one use of a branch name.
type modelTask struct {
	name      string
	isTicket  bool
	maxTokens int64
}

// modelBranch is one use of a branch name, in every clone that has it.
type modelBranch struct {
	name  string
	task  *modelTask
	owner *clone
	// parent is the branch that this one is stacked on, or nil.
	parent *modelBranch
	// includedTasks are other tasks whose commits the branch contains, by stacking or cherry-picking.
	includedTasks []*modelTask

	hasCommit, isPushed bool
	// isShared is true once a second clone has pushed to the branch. Its history is not rewritten after that.
	isShared bool
	// isClosed is true once the branch is merged or abandoned.
	isClosed bool
	// wasMerged is true once main has merged the branch, even after a revert.
	wasMerged bool
}

// isStacked reports whether the branch's pull request targets its parent instead of main.
func (b *modelBranch) isStacked() bool { return b.parent != nil && !b.parent.isClosed }

// modelSession is an agent session.
type modelSession struct {
	id                  string
	firstTime, lastTime time.Time
}

type modelRequest struct {
	time    time.Time
	tokens  int64
	clone   *clone
	session *modelSession
	// branch is nil if the request is unattributed.
	branch *modelBranch
	// isCommitted is true once a commit on branch must have recorded the request, and isMerged once main must contain it.
	isCommitted, isMerged bool
	// keepsPublicName is true if main has the request under its branch's name because another use of that name was pushed.
	keepsPublicName bool
	// isPushUnseen is true if main has it without a name, because a clone without hooks saw no sign of the push.
	isPushUnseen bool
}

func (r *modelRequest) belongsTo(task *modelTask) bool {
	return r.branch != nil && r.branch.task == task
}

// getFinalTaskName returns the task that main must have for the request in the end, or "" if it must have none.
// Usage of a branch that was never pushed is carried without the branch's name. A ticket keeps its own.
func (r *modelRequest) getFinalTaskName() string {
	if r.branch == nil || r.isPushUnseen || !r.branch.isPushed && !r.branch.task.isTicket && !r.keepsPublicName {
		return ""
	}
	return r.branch.task.name
}

// model is the expected state of the whole team.
type model struct {
	requests []*modelRequest
	branches []*modelBranch
	tickets  map[string]*modelTask
}

func (m *model) sumTokens(isCounted func(*modelRequest) bool) int64 {
	var total int64
	for _, request := range m.requests {
		if isCounted(request) {
			total += request.tokens
		}
	}
	return total
}

func (m *model) sumAllTokens() int64 { return m.sumTokens(func(*modelRequest) bool { return true }) }

// sumSpentTokens returns all usage of task. It is the most that check may report.
func (m *model) sumSpentTokens(task *modelTask) int64 {
	return m.sumTokens(func(r *modelRequest) bool { return r.belongsTo(task) })
}

// sumVisibleTokens returns the usage of the branch's task that its pull request and base must contain. It is the least that
// check may report. It differs from sumSpentTokens only by usage that is still in another clone or on another branch.
func (m *model) sumVisibleTokens(branch *modelBranch) int64 {
	return m.sumTokens(func(r *modelRequest) bool {
		return r.branch == branch && r.isCommitted || r.belongsTo(branch.task) && r.isMerged && !branch.isStacked()
	})
}

// mayRefuse reports whether a task that the branch is responsible for has more than its limit, according to getTokens. Carried
// usage never justifies a refusal. Exemptions are merged into main, so they may be missing from the base of a stacked branch.
func (b *modelBranch) mayRefuse(getTokens func(*modelTask) int64) bool {
	return slices.ContainsFunc(append([]*modelTask{b.task}, b.includedTasks...), func(task *modelTask) bool {
		if b.isStacked() {
			return getTokens(task) > simulatedMaxTokens
		}
		return (task == b.task || task.isTicket) && getTokens(task) > task.maxTokens
	})
}

// sumFinalTokens returns the usage that main must have for task in the end.
func (m *model) sumFinalTokens(task *modelTask) int64 {
	return m.sumTokens(func(r *modelRequest) bool { return r.belongsTo(task) && r.getFinalTaskName() != "" })
}

// findOpenBranches returns the branches that are neither merged nor abandoned and satisfy isMatch.
func (m *model) findOpenBranches(isMatch func(*modelBranch) bool) []*modelBranch {
	return slices.DeleteFunc(slices.Clone(m.branches), func(b *modelBranch) bool { return b.isClosed || !isMatch(b) })
}

// isNamePublic reports whether any use of the branch name was pushed, so that carrying the name leaks nothing.
func (m *model) isNamePublic(name string) bool {
	return slices.ContainsFunc(m.branches, func(b *modelBranch) bool { return b.name == name && b.isPushed })
}

// setMerged sets isMerged on the committed requests of branch.
func (m *model) setMerged(branch *modelBranch, isMerged bool) {
	for _, request := range m.requests {
		if request.branch == branch && request.isCommitted {
			request.isMerged = isMerged
		}
	}
}

// modelCheckout is the attribution state of one worktree.
type modelCheckout struct {
	// branch is nil on the default branch and on a detached HEAD.
	branch *modelBranch
	// session is the running session, or nil.
	session *modelSession
	// switchTime is when the worktree moved to branch.
	switchTime time.Time
	// movableRequests may follow the worktree to its next branch.
	movableRequests []*modelRequest
	// previousRequests did not follow at the last switch. They do if their session continues on branch.
	previousRequests     []*modelRequest
	hasCommitSinceSwitch bool
	// draftTimes are the modification times of the uncommitted files.
	draftTimes []time.Time
}

func (c *modelCheckout) attributeRequest(request *modelRequest) {
	request.branch = c.branch
	if c.branch == nil || !c.branch.task.isTicket && !c.branch.hasCommit {
		c.movableRequests = append(c.movableRequests, request)
	}
}

// recordRequest attributes request, and the requests that its session made before the last switch.
func (c *modelCheckout) recordRequest(request *modelRequest) {
	c.attributeRequest(request)
	for _, previous := range c.previousRequests {
		if previous.session == request.session {
			c.attributeRequest(previous)
		}
	}
	c.previousRequests = slices.DeleteFunc(c.previousRequests, func(r *modelRequest) bool { return r.session == request.session })
}

// recordSwitch moves the worktree to target, which is nil for the default branch.
func (c *modelCheckout) recordSwitch(target *modelBranch, now time.Time) {
	if c.session != nil && c.session.lastTime.Before(c.switchTime) {
		c.session = nil // a session that was idle for a whole checkout has ended
	}
	requests := c.movableRequests
	if !c.hasCommitSinceSwitch {
		// An unattributed request skips a branch that does not get it.
		requests = append(requests, slices.DeleteFunc(c.previousRequests, func(r *modelRequest) bool { return r.branch != nil })...)
	}
	c.branch, c.switchTime, c.hasCommitSinceSwitch = target, now, false
	c.movableRequests, c.previousRequests = nil, nil
	for _, request := range requests {
		if target != nil && !target.hasCommit && (now.Sub(request.session.lastTime) <= simulatedGrace || c.hasDraftOf(request.session)) {
			c.attributeRequest(request)
		} else {
			c.previousRequests = append(c.previousRequests, request)
		}
	}
}

// hasDraftOf reports whether an uncommitted file was last modified during session or within the grace period of it.
func (c *modelCheckout) hasDraftOf(session *modelSession) bool {
	return slices.ContainsFunc(c.draftTimes, func(modified time.Time) bool {
		return session.firstTime.Sub(modified) <= simulatedGrace && modified.Sub(session.lastTime) <= simulatedGrace
	})
}

// recordStash removes the uncommitted files, and returns the requests that follow them: those of the last
// session in this checkout, and of the sessions within the grace period of its last request.
func (c *modelCheckout) recordStash() []*modelRequest {
	c.draftTimes = []time.Time{c.session.lastTime}
	stashed := slices.DeleteFunc(slices.Clone(c.movableRequests), func(r *modelRequest) bool { return !c.hasDraftOf(r.session) })
	c.draftTimes = nil
	return stashed
}

// recordTransfer moves requests from source to this checkout's branch.
func (c *modelCheckout) recordTransfer(source *modelCheckout, requests []*modelRequest) {
	isMoved := func(r *modelRequest) bool { return slices.Contains(requests, r) }
	source.movableRequests = slices.DeleteFunc(source.movableRequests, isMoved)
	source.previousRequests = slices.DeleteFunc(source.previousRequests, isMoved)
	for _, request := range requests {
		c.attributeRequest(request)
	}
}

// recordCommit notes a commit of all files on the current branch.
func (c *modelCheckout) recordCommit() {
	c.branch.hasCommit, c.hasCommitSinceSwitch = true, true
	c.movableRequests, c.draftTimes = nil, nil
}
