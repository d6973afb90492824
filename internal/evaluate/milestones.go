package evaluate

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/policy"
)

// milestoneBudget is the budget of one milestone.
type milestoneBudget struct {
	id     string
	limits []policy.Limit
	// record is the newest version of the milestone that can be parsed.
	record *issues.Milestone
	// parseError is set if the budget in the newest version is unknown.
	parseError *finding.Error
	// evaluatedTask is the task under which the change's verdicts for the budget are reported, or nil.
	evaluatedTask *TaskContext
}

// evaluateMilestones evaluates the budget of the task's milestone. If the change moves the issue, both milestones count it.
// Several issues of one change share the verdicts of the first.
func evaluateMilestones(e *Evaluator, input scopeInput) (verdicts []economics.Verdict, uncertainties []uncertainty) {
	mode := e.Inputs.Policy.Mode
	if mode == policy.Off {
		return nil, nil
	}
	for _, id := range input.task.listMilestones() {
		budget := e.loadMilestoneBudget(id)
		if budget.parseError != nil {
			e.output.addFindings(budget.parseError.ToFinding(getLevel(input.task.Enforced && mode == policy.Refuse), issues.Schema, budget.id))
		}
		if len(budget.limits) == 0 {
			continue
		}
		var u *tasks.Usage
		if input.milestoneUsage != nil {
			u = input.milestoneUsage(id)
		} else if budget.evaluatedTask == nil || input.task.Enforced && !budget.evaluatedTask.Enforced {
			budget.evaluatedTask = input.task
			u = readMilestoneUsage(e, budget, input)
		}
		if u == nil {
			continue
		}
		for _, v := range evaluateLimits(u.BuildHistory(e.Inputs.Prices), budget.limits, budget.id, nil, input.increment) {
			v.At = u.FindLastSpend()
			if !u.HasSpend() && !input.increment.Action {
				v.AddNote(economics.NoUsageNote)
			}
			verdicts = append(verdicts, v)
		}
		uncertainties = append(uncertainties, listCorruptionUncertainties(u.Corruptions)...)
	}
	return verdicts, uncertainties
}

// listMilestones returns the distinct milestones of the base's and the head's version of the task's issue, in lower case.
func (t *TaskContext) listMilestones() (ids []string) {
	for _, issue := range []*issues.Issue{t.Base, t.Head} {
		if issue != nil && issue.Milestone != "" {
			ids = append(ids, strings.ToLower(issue.Milestone))
		}
	}
	return slices.Compact(ids)
}

// loadMilestoneBudget returns the lowest limit of each name in the base's and the head's version of
// the milestone id, so that a change can tighten a budget but not loosen it.
func (e *Evaluator) loadMilestoneBudget(id string) *milestoneBudget {
	if budget := e.milestones[id]; budget != nil {
		return budget
	}
	budget := &milestoneBudget{}
	e.milestones[id] = budget
	for _, plan := range []Plan{e.Inputs.Base, e.Inputs.Head} {
		milestone, err := plan.FindMilestone(id)
		e.RecordError(err)
		if milestone == nil {
			continue
		}
		budget.id = milestone.ID
		budget.parseError = milestone.ParseError
		if milestone.ParseError != nil {
			continue
		}
		budget.record = milestone
		limits, err := policy.ParseTaskLimits(milestone.Budget.ToMap(), e.Inputs.Policy.Mode)
		e.RecordError(err)
		for _, limit := range limits {
			limit.Name = policy.MilestoneBlock + "." + limit.Name
			if i := slices.IndexFunc(budget.limits, func(other policy.Limit) bool { return other.Name == limit.Name }); i < 0 {
				budget.limits = append(budget.limits, limit)
			} else if limit.Max.LessThan(budget.limits[i].Max) {
				budget.limits[i] = limit
			}
		}
	}
	return budget
}

// readMilestoneUsage returns the usage of the issues that the base has in the milestone, and of those that
// the change works on or edits and puts there.
func readMilestoneUsage(e *Evaluator, budget *milestoneBudget, input scopeInput) *tasks.Usage {
	ids, err := e.Inputs.Base.ListMilestoneIssueIDs(budget.id)
	e.RecordError(err)
	changed := map[string]bool{input.task.Task.Name: true}
	for _, file := range input.files {
		if path.Dir(file.Path) == issues.IssuesDir {
			changed[issues.ParseID(file.Path)] = true
		}
	}
	if input.readAdded != nil {
		for _, cell := range input.readAdded().Cells {
			changed[cell.Labels.Task.Name] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(changed)) {
		if slices.Contains(ids, id) {
			continue
		}
		if issue := e.LoadIssue(e.Inputs.Head, id); issue != nil && strings.EqualFold(issue.Milestone, budget.id) {
			ids = append(ids, id)
		}
	}
	return e.Reader.readTasks(ids...).Combine(ids)
}

// MilestoneIssues maps the lower-case ID of a milestone to its issues, sorted by their last spend.
type MilestoneIssues map[string][]*TaskContext

// GroupByMilestone groups the issues among all.
func GroupByMilestone(all []*TaskContext) MilestoneIssues {
	groups := MilestoneIssues{}
	for _, task := range slices.SortedStableFunc(slices.Values(all), func(a, b *TaskContext) int { return cmp.Compare(a.LastSpentAt, b.LastSpentAt) }) {
		for _, id := range task.listMilestones() {
			groups[id] = append(groups[id], task)
		}
	}
	return groups
}

// sumUpTo returns the usage of the milestone id as it was when last, one of its issues, was complete.
func (m MilestoneIssues) sumUpTo(id string, last *TaskContext) *tasks.Usage {
	var usages []*tasks.Usage
	for _, task := range m[id][:slices.Index(m[id], last)+1] {
		usages = append(usages, task.Counted)
	}
	return tasks.Combine(usages...)
}

// evaluateAllMilestones evaluates each milestone of all that has no verdict yet, under the issue that spent last.
func evaluateAllMilestones(e *Evaluator, all []*TaskContext) {
	groups := GroupByMilestone(all)
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		if e.loadMilestoneBudget(id).evaluatedTask != nil {
			continue
		}
		last := groups[id][len(groups[id])-1]
		evaluateScopes(e, perMilestone, scopeInput{task: last, milestoneUsage: func(other string) *tasks.Usage {
			if other != id {
				return nil
			}
			return groups.sumUpTo(id, last)
		}})
	}
}
