package evaluate

import (
	"slices"

	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// SessionOptions describes an agent that is running.
type SessionOptions struct {
	// Task is zero for unattributed work.
	Task   usage.Task
	Branch string
	// AddedSegments is as in a [Change].
	AddedSegments ledger.Source
	Sessions      []Session
}

// CheckSessions evaluates whether an agent may spend more now. It reads no commits, and
// leaves coverage to the merge. A task's duration verdict has its last request's time in At.
func CheckSessions(inputs Inputs, options SessionOptions) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) {
		t := loadTask(e, options.Task, options.Branch)
		t.LastSpentAt = inputs.Now
		evaluateLive(e, options.AddedSegments, scopeInput{task: t, sessions: options.Sessions})
		for i, v := range e.output.Verdicts {
			if v.Limit.Measure == policy.Duration && v.Period == "" {
				e.output.Verdicts[i].At = t.Counted.BuildHistory(inputs.Prices).SumSpend().Last
			}
		}
	})
}

// ShouldStop reports whether a result of [CheckSessions] stops the agent: a refusing limit
// is exceeded, or needs a missing price. Other failures, such as an unparsed log, do not.
func ShouldStop(evaluation result.Evaluation) bool {
	return slices.ContainsFunc(evaluation.Violations, func(v result.Violation) bool { return v.CausesRefusal && (v.Raise != nil || v.Model != "") })
}

// evaluateLive evaluates the limits that further spend by input.task would count against.
func evaluateLive(e *Evaluator, addedSegments ledger.Source, input scopeInput) {
	input.isLive = true
	input.isCurrent = true
	input.timestamps = []usage.Instant{e.Inputs.Now}
	if input.task.Task.Name != "" {
		input.readAdded = func() *tasks.Usage { return readAddedWithTask(e, addedSegments, input.task) }
		addTask(e, input.task, nil)
	}
	evaluateScopes(e, budgetLevels, input)
}
