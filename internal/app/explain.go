package app

import (
	"slices"

	"majordomus/internal/analytics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/monitor"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/usage"
)

// ExplainTask returns why the task called taskName, or the current task for "", cost what it did.
// It includes pending usage, and does not modify the work tree.
func ExplainTask(repo *Repo, taskName string) (result.Explanation, error) {
	errNoTask := finding.Errorf("no current task: this is the default branch or a detached HEAD, and no task was started").
		WithFix("specify one: majordomus explain TASK\nto list the tasks: majordomus report")
	if repo.Repository.Root == "" {
		inputs, err := repo.LoadInputs("")
		if err != nil {
			return result.Explanation{}, err
		}
		task, err := resolveTaskFilter(repo, inputs, taskName)
		if err != nil {
			return result.Explanation{}, err
		} else if task == nil {
			return result.Explanation{}, errNoTask
		}
		return buildExplanation(repo, inputs, *task)
	}
	return runTransaction(repo, state.Read, func(tx *Transaction) (explanation result.Explanation, err error) {
		if err := tx.syncAndUnlock(); err != nil {
			return explanation, err
		}
		task, err := monitor.ResolveAgentTask(tx.Workspace, taskName, repo.Env.Getenv(monitor.TaskVariable))
		if err != nil {
			return explanation, err
		} else if task.Name == "" && taskName == "" {
			return explanation, errNoTask
		}
		inputs, err := tx.Workspace.LoadInputs()
		if err != nil {
			return explanation, err
		}
		return buildExplanation(repo, inputs, task)
	})
}

func buildExplanation(repo *Repo, inputs evaluate.Inputs, task usage.Task) (result.Explanation, error) {
	explanation, sums, err := analytics.Explain(inputs, task, newMergeTimesLoader(repo, inputs.Basis.Base))
	if err != nil {
		return explanation, err
	}
	findings := slices.Concat(inputs.Findings, listCaveats(&result.Report{Summary: sums, Table: sums.BuildTable(nil)}))
	if explanation.RequestCount == 0 {
		findings = append(findings, finding.Finding{
			Level: finding.Info, Code: result.NothingToReport, Subject: explanation.Task,
			Message: "neither the ledger nor the agents' logs contain any usage for " + explanation.Task,
			Fix: "if its branch is not merged, check it out first\nfor only its total: " +
				finding.FormatCommand("majordomus", "report", "--all-branches", "--task", explanation.Task),
		})
	}
	explanation.Findings = finding.Sort(findings)
	return explanation, nil
}
