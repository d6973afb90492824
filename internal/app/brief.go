package app

import (
	"majordomus/internal/evaluate"
	"majordomus/internal/monitor"
	"majordomus/internal/result"
	"majordomus/internal/state"
)

// BuildBrief returns a task's requirements and remaining budgets, including pending usage. It does not modify the work tree.
func BuildBrief(repo *Repo, taskName string) (result.Evaluation, error) {
	return runSyncedTransaction(repo, state.Read, func(tx *Transaction) (evaluation result.Evaluation, err error) {
		task, err := monitor.ResolveAgentTask(tx.Workspace, taskName, repo.Env.Getenv(monitor.TaskVariable))
		if err != nil {
			return evaluation, err
		}
		inputs, change, err := tx.loadWorkTreeChange(task)
		if err != nil {
			return evaluation, err
		}
		evaluation, err = evaluate.Brief(inputs, change, task)
		if err != nil {
			return evaluation, err
		}
		leadInFindings, err := listLeadInFindings(inputs, task)
		if err != nil {
			return evaluation, err
		}
		branchFindings, err := checkBranchAttribution(tx, task, false)
		evaluation.AddFindings(append(leadInFindings, branchFindings...)...)
		return evaluation, err
	})
}
