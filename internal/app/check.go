package app

import (
	"slices"
	"sync"

	"majordomus/internal/analytics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/policy"
)

// CheckOptions selects the change to evaluate.
type CheckOptions struct {
	load.CompareOptions
	// Task is evaluated as the change's own task, regardless of the branch name.
	Task string
	// All and Queue are as in [evaluate.CheckOptions].
	All, Queue bool
	// Reviewers is as in [evaluate.Inputs].
	Reviewers map[string]string
}

// CheckChange evaluates a change. It reads only two commits and their history.
func CheckChange(repo *Repo, options CheckOptions) (evaluation result.Evaluation, err error) {
	inputs, change, err := repo.Repository.LoadComparison(options.CompareOptions)
	if err != nil {
		return evaluation, err
	}
	inputs.Reviewers = options.Reviewers
	check := evaluate.CheckOptions{All: options.All, Queue: options.Queue, MergeTimes: newMergeTimesLoader(repo, inputs.Basis.Base)}
	if options.Task != "" {
		check.Task, err = tasks.ResolveName(ingest.NewNameSources(repo.Repository, inputs), options.Task, true)
		if err != nil {
			return evaluation, err
		}
	}
	evaluation, err = evaluate.Check(inputs, change, check)
	if err != nil {
		return evaluation, err
	}
	evaluation.Policy = inputs.Policy
	if !options.All {
		analytics.AddMedians(inputs, evaluation.Tasks)
	} else if err := analytics.AddDrivers(inputs, evaluation.Tasks, listFirstRefused(evaluation), check.MergeTimes); err != nil {
		return evaluation, err
	}
	changesPolicy := slices.ContainsFunc(change.Files, func(f policy.FileChange) bool { return f.Path == policy.Path })
	if changesPolicy && !slices.ContainsFunc(inputs.Findings, func(f finding.Finding) bool { return f.Code == load.PolicyUnreadable }) {
		tested, err := backtestHeadPolicy(repo, inputs, check.MergeTimes)
		addBacktest(&evaluation, tested.Backtest, err)
	}
	return evaluation, nil
}

// listFirstRefused returns the first few tasks that exceed a limit in refuse mode.
func listFirstRefused(evaluation result.Evaluation) (names []string) {
	const maxTasks = 3
	for _, violation := range evaluation.Violations {
		if violation.CausesRefusal && violation.Raise != nil && len(names) < maxTasks && !slices.Contains(names, violation.Task) {
			names = append(names, violation.Task)
		}
	}
	return names
}

// newMergeTimesLoader returns a function that lists the merge times in the history of rev on its first call.
func newMergeTimesLoader(repo *Repo, rev string) func() (tasks.MergeTimes, error) {
	return sync.OnceValues(func() (tasks.MergeTimes, error) {
		if rev == "" { // the base has no commits
			return nil, nil
		}
		base, err := repo.Repository.LoadRevision(rev)
		if err != nil {
			return nil, err
		}
		return base.ListMergeTimes()
	})
}

// backtestHeadPolicy evaluates past tasks under the head's policy. The result is empty if the head has none.
func backtestHeadPolicy(repo *Repo, inputs evaluate.Inputs, listMergeTimes func() (tasks.MergeTimes, error)) (result.Evaluation, error) {
	head, err := repo.Repository.LoadRevision(inputs.Basis.Head)
	if err != nil {
		return result.Evaluation{}, err
	}
	file, err := head.ReadPolicyFile()
	if file != nil {
		inputs, err = load.ReplacePolicy(inputs, file)
	}
	if err != nil || file == nil {
		return result.Evaluation{}, err
	}
	return analytics.Backtest(inputs, listMergeTimes)
}

// addBacktest reports backtest or err as an informational finding, so that neither changes the verdict.
func addBacktest(evaluation *result.Evaluation, backtest *result.Backtest, err error) {
	const maxShownTasks = 5
	f := finding.Finding{Level: finding.Info, Code: result.PolicyBacktest, Subject: "policy"}
	switch {
	case err != nil:
		f.Message = "cannot backtest the new policy: " + err.Error()
	case backtest == nil || backtest.TaskCount == 0:
		return
	default:
		evaluation.Backtest = backtest
		f.Message = "the new policy " + backtest.FormatSummary(maxShownTasks)
		if len(backtest.Refused)+len(backtest.Warned) > 0 {
			f.Fix = "for details: majordomus budget backtest"
		}
	}
	evaluation.AddFindings(f)
}
