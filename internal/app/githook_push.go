package app

import (
	"fmt"
	"os"
	"slices"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/usage"
)

// UsageNotPushed reports usage of a branch that is in none of its commits.
const UsageNotPushed finding.Code = "usage_not_pushed"

// DiagnosePush returns what the store adds to pushed, the evaluation of a push of HEAD: warnings of usage that the push lacks
// and, with includeMergeSteps, the commands that merge the exemptions it is waiting for.
func DiagnosePush(repo *Repo, pushed result.Evaluation, includeMergeSteps bool) (findings []finding.Finding, err error) {
	err = withHookTransaction(repo, transactionOptions{Mode: state.Read}, func(tx *Transaction) (err error) {
		findings, err = listUnpushedFindings(tx, pushed)
		if err != nil || !includeMergeSteps {
			return err
		}
		exemptions, err := tx.Checkout.BaseInputs.Exemptions("")
		if err != nil {
			return err
		}
		var pending []result.Exemption
		for _, exemption := range exemptions {
			isPending := func(f finding.Finding) bool { return f.Code == result.ExemptionPending && f.Path == exemption.Path }
			if slices.ContainsFunc(pushed.Findings, isPending) {
				pending = append(pending, evaluate.DescribeExemption(tx.Checkout.BaseInputs.Policy, exemption))
			}
		}
		mergeSteps, err := buildExemptionMergeFindings(tx, pending)
		findings = append(findings, mergeSteps...)
		return err
	})
	return findings, err
}

// CheckWorkTree evaluates the current task as a push would, if the whole work tree and all
// usage were committed first. It returns nil if there is no current task or the hooks are disabled.
func CheckWorkTree(repo *Repo) (checked *result.Evaluation, err error) {
	err = withHookTransaction(repo, transactionOptions{Mode: state.Read}, func(tx *Transaction) error {
		task := tx.Bindings.GetCurrentTask()
		if task.Name == "" || tx.Checkout.BaseInputs.Policy.IsIntegrationBranch(tx.Checkout.Branch) {
			return nil
		}
		if err := tx.Ingester.SyncUsage(); err != nil {
			return err
		}
		evaluation, err := reviewWorkTree(tx, task)
		checked = &evaluation
		return err
	})
	return checked, err
}

func reviewWorkTree(tx *Transaction, task usage.Task) (result.Evaluation, error) {
	inputs, change, err := tx.loadWorkTreeChange(task)
	if err != nil {
		return result.Evaluation{}, err
	}
	return evaluate.Review(inputs, change, task)
}

// RecordPush stores that branches are being pushed to the default branch's remote.
func RecordPush(repo *Repo, branches []string) error {
	if _, err := os.Stat(state.GetStorePath(repo.Repository.StateDir)); os.IsNotExist(err) {
		return nil // the clone has no usage to carry
	}
	now, err := repo.Env.Now()
	if err != nil {
		return err
	}
	return state.With(repo.Repository.StateDir, state.Read, repo.Env.Warn, func(store *state.Store) error {
		for _, branch := range branches {
			ingest.RecordPush(store, branch, now)
		}
		return store.Commit()
	})
}

// listUnpushedFindings warns of usage that HEAD lacks: usage that puts the task over a limit,
// and segments that were never committed or whose commit was dropped.
func listUnpushedFindings(tx *Transaction, pushed result.Evaluation) ([]finding.Finding, error) {
	if err := tx.Ingester.SyncUsage(); err != nil {
		return nil, err
	}
	missing, err := tx.Recovery.ListUncommittedSegments()
	if err != nil {
		return nil, err
	}
	buildWarning := func(task, message string) []finding.Finding {
		return []finding.Finding{{
			Level: finding.Warn, Code: UsageNotPushed, Subject: task, Message: message,
			Fix: "git commit --allow-empty -m 'Record usage' && git push",
		}}
	}
	task := tx.Bindings.GetCurrentTask()
	if task.Name != "" && (len(missing) > 0 || slices.Contains(tx.Workspace.ListPendingTasks(), task.Name)) {
		local, err := reviewWorkTree(tx, task)
		if err != nil {
			return nil, err
		}
		if verdict, found := findNewlyExceeded(local, pushed); found {
			format := verdict.Limit.Measure.Format
			return buildWarning(task.Name, fmt.Sprintf("usage missing from this push brings %s to %s %s, over its %s of %s", task, format(verdict.Consumed), verdict.Class, verdict.Limit.Name, format(verdict.Max))), nil
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	name := missing[0].Task.Name
	return buildWarning(name, "this push lacks "+finding.FormatCount(len(missing), "segment")+" recorded for "+name+", so its totals are too low"), nil
}

// findNewlyExceeded returns a task or change limit that is exceeded in local but not in pushed.
func findNewlyExceeded(local, pushed result.Evaluation) (economics.Verdict, bool) {
	for _, verdict := range local.Verdicts {
		isTaskOrChangeLimit := verdict.Scope.IsPerTask() || verdict.Scope == economics.ChangeScope
		if isTaskOrChangeLimit && verdict.State == economics.Over && !slices.ContainsFunc(pushed.Verdicts, func(reported economics.Verdict) bool {
			return reported.State == economics.Over && reported.Task == verdict.Task && reported.Limit.Name == verdict.Limit.Name
		}) {
			return verdict, true
		}
	}
	return economics.Verdict{}, false
}
