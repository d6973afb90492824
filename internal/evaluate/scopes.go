package evaluate

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/internal/approval"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/policy"
	"majordomus/usage"
)

// limitScope is one kind of usage that limits apply to.
type limitScope struct {
	name  economics.Scope
	level scopeLevel
	// evaluate returns the scope's verdicts, and the uncertainties that apply to all of them.
	evaluate func(*Evaluator, scopeInput) ([]economics.Verdict, []uncertainty)
	// period names what a limit without a window sums. spender is who spent, with BUDGET
	// standing for the verdict's Budget. Both are empty for the task itself.
	period, spender string
	// isShared is true if other tasks' usage counts too.
	isShared bool
	// isFirstWhenLive puts the scope before the others in the answer to an agent or an action.
	isFirstWhenLive bool
}

// scopes is the table of limit scopes. check, finish, brief, gate, the hooks, run
// and backtest all iterate over it, so a new scope is one row and its policy field.
var scopes = [...]limitScope{
	{name: economics.ClassScope, level: perAction, evaluate: evaluateClass, spender: "BUDGET"},
	{name: economics.TaskScope, level: perTask, evaluate: evaluateTask},
	{name: economics.MilestoneScope, level: perMilestone, evaluate: evaluateMilestones, period: "milestone", spender: "milestone BUDGET", isShared: true},
	{name: economics.RatioScope, level: perMilestoneProfile, evaluate: evaluateRatios, period: "milestone", spender: "BUDGET"},
	{name: economics.ChangeScope, level: perChange, evaluate: evaluateChange, period: "change", spender: "this change"},
	{name: economics.SessionScope, level: perChange, evaluate: evaluateSessions, period: "session", spender: "session BUDGET", isShared: true},
	{name: economics.GlobalScope, level: perChange, evaluate: evaluateGlobal, spender: "the team", isShared: true, isFirstWhenLive: true},
	{name: economics.TeamScope, level: perChange, evaluate: evaluateTeams, spender: "team BUDGET", isShared: true, isFirstWhenLive: true},
}

// ListScopes returns every scope that a verdict can have.
func ListScopes() []economics.Scope {
	names := []economics.Scope{economics.ProfileScope}
	for _, scope := range scopes {
		names = append(names, scope.name)
	}
	return names
}

// scopeLevel says how often check evaluates a scope. Levels combine as a bit mask.
type scopeLevel int

const (
	perAction scopeLevel = 1 << iota
	perTask
	perMilestone
	perMilestoneProfile
	perChange

	budgetLevels = perTask | perMilestone | perMilestoneProfile | perChange
)

// scopeInput is the work that limits are evaluated for. A scope whose fields are unset is skipped.
type scopeInput struct {
	task *TaskContext
	// uncertainties apply to the task's own limits.
	uncertainties []uncertainty
	// increment is what a new action would add.
	increment economics.Increment
	// isLive is true before the money is spent, and false at a merge.
	isLive bool
	// onlyExceeded omits the verdicts that are not over.
	onlyExceeded bool

	readAdded func() *tasks.Usage
	sessions  []Session
	// files are those of the change, which may put issues in a milestone.
	files []policy.FileChange
	// milestoneUsage replaces the reading of a milestone's usage. It takes a lower-case ID, and returns nil to skip the milestone.
	milestoneUsage func(id string) *tasks.Usage
	// timestamps are the sorted ends of the windows to evaluate: the present if isCurrent is true, and otherwise the
	// times of spent, or only the last of each hour if isHourly is true.
	timestamps          []usage.Instant
	isCurrent, isHourly bool
	// spent is the usage whose teams are evaluated. If isCurrent is true, so is the team of task and author.
	spent *tasks.Usage
	// author is the digest of the person who is about to spend. If it is empty, that is the clone's user.
	author string

	class   policy.Class
	actions approval.Log
	// perActionIncrement replaces increment in a class's per-action limits.
	perActionIncrement economics.Increment
}

// usageSource supplies the usage of limits that span several tasks.
type usageSource interface {
	readTasks(names ...string) *tasks.Set
	readRange(from, to usage.Instant) *tasks.Usage
	readTeams(from, to usage.Instant) *tasks.TeamSet
	readSessions(from usage.Instant) map[string][]economics.Cell
}

// evaluateScopes adds the verdicts of every scope at one of levels to the result.
func evaluateScopes(e *Evaluator, levels scopeLevel, input scopeInput) {
	for _, isFirst := range []bool{true, false} {
		for _, scope := range scopes {
			if scope.level&levels == 0 || isFirst != (input.isLive && scope.isFirstWhenLive) {
				continue
			}
			verdicts, uncertainties := scope.evaluate(e, input)
			if input.onlyExceeded {
				verdicts = slices.DeleteFunc(verdicts, func(v economics.Verdict) bool { return v.State != economics.Over })
			}
			for i := range verdicts {
				v := &verdicts[i]
				v.Scope = cmp.Or(v.Scope, scope.name)
				v.Period = scope.period
				v.Spender = strings.Replace(scope.spender, "BUDGET", v.Budget, 1)
				v.IsShared = scope.isShared
			}
			addVerdicts(e, input.task, verdicts, uncertainties)
		}
	}
}

func evaluateLimits(history economics.History, limits []policy.Limit, budget string, timestamps []usage.Instant, increment economics.Increment) (verdicts []economics.Verdict) {
	for _, limit := range limits {
		for _, v := range history.Evaluate(limit, timestamps, increment) {
			v.Budget = budget
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}

// ListEnabled returns the limits whose mode is not off.
func ListEnabled(limits []policy.Limit) []policy.Limit {
	return slices.DeleteFunc(slices.Clone(limits), func(l policy.Limit) bool { return l.Mode == policy.Off })
}

// listSharedLimits returns the enabled limits of a shared scope. At a merge the money is
// already spent, mostly by others, so a limit refuses only if its own block says so.
func listSharedLimits(limits []policy.Limit, isLive bool) []policy.Limit {
	limits = ListEnabled(limits)
	for i := range limits {
		if !isLive && !limits[i].HasOwnMode {
			limits[i].Mode = policy.Warn
		}
	}
	return limits
}

// findEarliestStart returns the earliest start of the windows of limits that end at end.
func findEarliestStart(limits []policy.Limit, end usage.Instant) usage.Instant {
	earliest := end
	for _, limit := range limits {
		earliest = min(earliest, limit.FindWindowStart(end))
	}
	return earliest
}

func evaluateClass(e *Evaluator, input scopeInput) (verdicts []economics.Verdict, _ []uncertainty) {
	commitments := economics.FilterByClass(economics.ListCommitments(input.actions), input.class.Pattern)
	history := economics.History{Prices: e.Inputs.Prices, Declared: true, Commitments: commitments}
	for _, limit := range ListEnabled(input.class.Limits) {
		increment := input.increment
		if limit.IsPerAction && input.perActionIncrement.Action {
			increment = input.perActionIncrement
		}
		verdicts = append(verdicts, evaluateLimits(history, []policy.Limit{limit}, input.class.Pattern, input.timestamps, increment)...)
	}
	return verdicts, input.uncertainties
}

// evaluateTask covers two scopes, profile and task, because only the strictest of their limits is reported.
func evaluateTask(e *Evaluator, input scopeInput) (verdicts []economics.Verdict, _ []uncertainty) {
	if input.task.Task.Name == "" {
		return nil, nil
	}
	limits, err := input.task.listLimits(e.Inputs.Policy)
	e.RecordError(err)
	history := input.task.Counted.BuildHistory(e.Inputs.Prices)
	for _, l := range limits {
		for _, v := range evaluateLimits(history, []policy.Limit{l.limit}, l.profile, nil, input.increment) {
			v.Scope = l.scope
			if len(history.Cells)+len(history.Commitments) == 0 && !input.increment.Action {
				v.AddNote(economics.NoUsageNote)
			}
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, slices.Concat(input.uncertainties, listLedgerUncertainties(input.task.Counted))
}

func evaluateChange(e *Evaluator, input scopeInput) ([]economics.Verdict, []uncertainty) {
	limits := ListEnabled(e.Inputs.Policy.ChangeLimits)
	if len(limits) == 0 || input.readAdded == nil {
		return nil, nil
	}
	return evaluateLimits(input.readAdded().BuildHistory(e.Inputs.Prices), limits, "", nil, input.increment), nil
}

// evaluateSessions evaluates each session across all its tasks. Of the sessions that
// are within a limit, it returns only the largest.
func evaluateSessions(e *Evaluator, input scopeInput) (verdicts []economics.Verdict, _ []uncertainty) {
	limits := listSharedLimits(e.Inputs.Policy.SessionLimits, input.isLive)
	if len(limits) == 0 || len(input.sessions) == 0 {
		return nil, nil
	}
	earliest := slices.MinFunc(input.sessions, func(a, b Session) int { return cmp.Compare(a.StartedAt, b.StartedAt) })
	cells := e.source.readSessions(earliest.StartedAt)
	var all []economics.Verdict
	for _, session := range input.sessions {
		history := economics.History{Prices: e.Inputs.Prices, Cells: cells[session.ID]}
		all = append(all, evaluateLimits(history, limits, session.ID, nil, economics.Increment{})...)
	}
	slices.SortStableFunc(all, func(a, b economics.Verdict) int {
		return cmp.Or(cmp.Compare(a.Limit.Name, b.Limit.Name), cmp.Compare(a.Class, b.Class), b.Needed().Cmp(a.Needed()))
	})
	for i, v := range all {
		isLargest := i == 0 || all[i-1].Limit.Name != v.Limit.Name || all[i-1].Class != v.Class
		if isLargest || v.State == economics.Over || v.IsPartial() || v.IsAssumedOver() {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, nil
}

// listSessions returns the sessions of u. Each may have started up to a week earlier, on another task.
func listSessions(u *tasks.Usage) (sessions []Session) {
	const lookback = 7 * 24 * time.Hour
	firstRequest := map[string]usage.Instant{}
	for _, c := range u.Cells {
		if id := c.Labels.Session; id != "" {
			firstRequest[id] = min(cmp.Or(firstRequest[id], c.First()), c.First())
		}
	}
	for _, id := range slices.Sorted(maps.Keys(firstRequest)) {
		sessions = append(sessions, Session{id, firstRequest[id].Add(-lookback)})
	}
	return sessions
}

func evaluateGlobal(e *Evaluator, input scopeInput) ([]economics.Verdict, []uncertainty) {
	limits := listSharedLimits(e.Inputs.Policy.GlobalLimits, input.isLive)
	if len(limits) == 0 || len(input.timestamps) == 0 {
		return nil, nil
	}
	last := input.timestamps[len(input.timestamps)-1]
	if input.task.Task.Name == "" {
		input.task.LastSpentAt = last // unattributed usage has no task context to take it from
	}
	window := e.source.readRange(findEarliestStart(limits, input.timestamps[0]), last)
	verdicts := evaluateLimits(window.BuildHistory(e.Inputs.Prices), limits, "", input.timestamps, input.increment)
	return verdicts, listCorruptionUncertainties(window.Corruptions)
}

// evaluateRatios compares what the task's profile spent in its milestone with what
// another profile spent there, for each class of value.
func evaluateRatios(e *Evaluator, input scopeInput) (verdicts []economics.Verdict, _ []uncertainty) {
	issue := cmp.Or(input.task.Base, input.task.Head)
	for _, ratio := range e.Inputs.Policy.Ratios {
		if issue == nil || issue.Milestone == "" || ratio.Mode == policy.Off || GetProfile(e.Inputs.Policy, issue) != strings.ToLower(ratio.Profile) {
			continue
		}
		limit := policy.Limit{Name: ratio.Name(), Measure: policy.Dollars, Mode: ratio.Mode, HasOwnMode: ratio.HasOwnMode, Line: ratio.Line}
		references := readMilestone(e, issue.Milestone, ratio.BaseProfile).Evaluate(limit, nil, economics.Increment{})
		for _, v := range readMilestone(e, issue.Milestone, ratio.Profile).Evaluate(limit, nil, input.increment) {
			var reference economics.Verdict
			if i := slices.IndexFunc(references, func(r economics.Verdict) bool { return r.Class == v.Class }); i >= 0 {
				reference = references[i]
			}
			v.Budget = ratio.Profile + " in " + issue.Milestone
			v.Max = ratio.MaxFactor.Mul(reference.Needed()).Add(ratio.PlusUSD)
			v.Limit.Max = v.Max
			v.State = economics.Within
			uncertainModels := economics.MergeModels(reference.UnpricedModels, reference.AssumedModels)
			if v.Excess().IsPositive() && len(uncertainModels) == 0 {
				v.State = economics.Over
			} else if v.Remaining().IsNegative() {
				// The true maximum may be higher, so the verdict is unsure rather than over.
				v.UnpricedModels = economics.MergeModels(v.UnpricedModels, uncertainModels)
			}
			v.AddNote(ratio.BaseProfile + " used " + policy.Dollars.Format(reference.Needed()))
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, nil
}

// readMilestone returns the usage of a milestone's issues of one profile. If the base
// has an issue, its version decides the milestone and profile.
func readMilestone(e *Evaluator, milestone, profile string) economics.History {
	var ids []string
	seen := map[string]bool{}
	for _, plan := range []*issues.Plan{e.LoadPlan(e.Inputs.Base), e.LoadPlan(e.Inputs.Head)} {
		if plan == nil {
			continue
		}
		for _, issue := range plan.Issues() {
			if !seen[issue.ID] && issue.Milestone == milestone && GetProfile(e.Inputs.Policy, issue) == strings.ToLower(profile) {
				ids = append(ids, issue.ID)
			}
			seen[issue.ID] = true
		}
	}
	return e.source.readTasks(ids...).Combine(ids).BuildHistory(e.Inputs.Prices)
}
