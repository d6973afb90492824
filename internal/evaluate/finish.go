package evaluate

import (
	"slices"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Finish evaluates whether task may be marked done now. It requires everything that
// [Check] will require of the change.
func Finish(inputs Inputs, change Change, task usage.Task, actor string) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) {
		t := loadTask(e, task, change.Branch)
		reviewTask(e, t, change, inputs.Now)
		checkCompletion(e, t)
		checkIssueRecord(e, t)
		request := ActionRequest{Task: task, Action: ledger.Action{Class: policy.FinishClass, Actor: actor}, Risk: t.computeRisk(change.Files)}
		if isGated(e, request) && !e.output.isRefused() {
			decideAction(e, t, request, func(economics.Increment) {})
		}
	})
}

// CheckStamps evaluates issues that are already stamped done, as [Finish] would have. If
// the policy gates finishing, the gate must have allowed it. own has the issues that
// the change's commits belong to.
func CheckStamps(inputs Inputs, change Change, ids []string, own map[string]bool) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) {
		for _, id := range ids {
			issueChange := change
			if !own[id] {
				issueChange.Commits = nil
				issueChange.Branch = ""
			}
			t := loadTask(e, usage.Task{Name: id, Kind: usage.IssueTask}, issueChange.Branch)
			if !own[id] && !t.hasNativeIssue() {
				continue // another tool's plan may close an issue without any work
			}
			reviewTask(e, t, issueChange, inputs.Now)
			checkCompletion(e, t)
			checkIssueRecord(e, t)
			checkFinishAllowed(e, t, t.computeRisk(change.Files))
		}
	})
}

// Review evaluates task's budgets as [Finish] does, whatever the state of its issue.
// The result's violations are what an exemption has to accept.
func Review(inputs Inputs, change Change, task usage.Task) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) { reviewTask(e, loadTask(e, task, change.Branch), change, inputs.Now) })
}

// Brief returns what task requires and what is left of each budget. It never refuses:
// a failure of [Finish] is a warning here.
func Brief(inputs Inputs, change Change, task usage.Task) (result.Evaluation, error) {
	evaluation, err := runEvaluation(inputs, func(e *Evaluator) {
		t := loadTask(e, task, change.Branch)
		reviewTask(e, t, change, 0)
		if issue := t.Head; issue != nil {
			if plan := e.LoadPlan(inputs.Head); plan != nil {
				e.output.Tasks[0].Contract = &result.Contract{
					Status: plan.GetIssueStatus(issue.ID), Objective: issue.Objective, Scope: issue.Scope, NonScope: issue.NonScope,
					AcceptanceCriteria: issue.AcceptanceCriteria, Validation: issue.Validation,
					MissingEvidence: issue.ListMissingEvidence(), BlockedBy: plan.ListBlockers(issue.ID),
				}
			}
		}
	})
	for i, f := range evaluation.Findings {
		if f.Level == finding.Fail {
			evaluation.Findings[i].Level = finding.Warn
		}
	}
	evaluation.Finalize()
	return evaluation, err
}

// reviewTask runs the steps of a check for one task, including its pending usage.
// finishedAt is zero unless the task is finishing.
func reviewTask(e *Evaluator, t *TaskContext, change Change, finishedAt usage.Instant) {
	added := readAddedWithTask(e, change.AddedSegments, t)
	if !e.Inputs.Policy.IsPaused() {
		checkIntegrity(e, change, added)
	}
	input := scopeInput{
		task: t, readAdded: func() *tasks.Usage { return added }, files: change.Files, spent: added, isCurrent: finishedAt == 0,
		sessions: listSessions(t.Counted.Unmerged()), timestamps: []usage.Instant{e.Inputs.Now},
	}
	if finishedAt != 0 {
		input.timestamps = added.BuildHistory(nil).ListTimestamps()
	}
	if t.Task.Name != "" {
		w := work{commits: change.Commits, finishedAt: finishedAt, change: change, added: added}
		if e.Inputs.GetAuthor != nil && finishedAt != 0 {
			w.finisher = e.Inputs.GetAuthor()
		}
		input.uncertainties = checkCoverage(e, t, w)
		addTask(e, t, new(t.computeRisk(change.Files)))
	}
	evaluateScopes(e, budgetLevels, input)
	replayActions(e, added, true)
}

// readAddedWithTask returns what segments add, with t's part replaced by all its unmerged usage.
func readAddedWithTask(e *Evaluator, segments ledger.Source, t *TaskContext) *tasks.Usage {
	added := e.Reader.readAdded(segments).WithoutCarried()
	if t.Task.Name == "" {
		return added
	}
	own := t.Counted.Unmerged()
	isOwn := make(map[usage.Key]bool, len(own.Cells))
	for _, c := range own.Cells {
		isOwn[c.Key] = true
	}
	return &tasks.Usage{
		Cells:       append(slices.DeleteFunc(added.Cells, func(c economics.Cell) bool { return isOwn[c.Key] }), own.Cells...),
		Events:      append(slices.DeleteFunc(added.Events, func(event ledger.Event) bool { return event.Task == t.Task.Name }), own.Events...),
		Corruptions: append(added.Corruptions, own.Corruptions...),
	}
}
