package app

import (
	"sync"

	"majordomus/internal/analytics"
	"majordomus/internal/evaluate"
	"majordomus/internal/load"
	"majordomus/internal/result"
)

// SuggestBudgets derives budgets from the ledger and the agents' logs. It does not modify the work tree.
func SuggestBudgets(repo *Repo) (result.Suggestion, error) {
	return analyzeHistory(repo, nil, func(tx *Transaction, inputs evaluate.Inputs) (result.Suggestion, error) {
		return analytics.Suggest(inputs, analytics.CloneState{MergeTimes: sync.OnceValues(tx.Checkout.Base.ListMergeTimes), IsTaskOpen: newOpenTaskPredicate(tx)})
	})
}

// BacktestPolicy evaluates recorded and pending usage under file, or under the work tree's policy if file is nil.
func BacktestPolicy(repo *Repo, file *load.PolicyFile) (result.Evaluation, error) {
	return analyzeHistory(repo, file, func(tx *Transaction, inputs evaluate.Inputs) (result.Evaluation, error) {
		return analytics.Backtest(inputs, sync.OnceValues(tx.Checkout.Base.ListMergeTimes))
	})
}

// analyzeHistory calls analyze with all recorded and pending usage. The result admits no
// change, so the policy is file, or else the work tree's, instead of the base's.
func analyzeHistory[T any](repo *Repo, file *load.PolicyFile, analyze func(*Transaction, evaluate.Inputs) (T, error)) (analysis T, err error) {
	err = repo.withReadTransaction(func(tx *Transaction) error {
		if err := tx.syncAndUnlock(); err != nil {
			return err
		}
		inputs, err := tx.Workspace.LoadInputs()
		if err == nil && file == nil {
			file, err = tx.Checkout.Work.ReadPolicyFile()
		}
		if err == nil && file != nil {
			inputs, err = load.ReplacePolicy(inputs, file)
		}
		if err == nil {
			analysis, err = analyze(tx, inputs)
		}
		return err
	})
	return analysis, err
}

// loadSyncedInputs ingests the agents' logs, and returns inputs with recorded and pending usage.
func loadSyncedInputs(tx *Transaction) (evaluate.Inputs, error) {
	if err := tx.Ingester.SyncUsage(); err != nil {
		return evaluate.Inputs{}, err
	}
	return tx.Workspace.LoadInputs()
}

// newOpenTaskPredicate returns a function that reports whether a task is the current one or has unmerged commits on a local branch.
func newOpenTaskPredicate(tx *Transaction) func(task string) (bool, error) {
	listBranches := sync.OnceValues(tx.Checkout.ListBranches)
	return func(task string) (bool, error) {
		if tx.Bindings.GetCurrentTask().Name == task {
			return true, nil
		}
		branches, err := listBranches()
		for _, branch := range branches {
			if branch.Remote == "" && tx.Checkout.BaseInputs.Namer.ResolveBranch(branch.Name).Name == task {
				isMerged, err := tx.Checkout.IsFullyMerged(string(branch.Tip))
				if err != nil || !isMerged {
					return true, err
				}
			}
		}
		return false, err
	}
}
