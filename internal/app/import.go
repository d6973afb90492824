package app

import (
	"maps"
	"slices"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/logscan"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/usage"
)

// UnplannedTask reports imported usage that names a task which is not in the plan.
const UnplannedTask finding.Code = "unplanned_task"

// ImportOptions selects the usage to record.
type ImportOptions struct {
	// Paths are files, directories or "-" for standard input. The default is the agents' log directories.
	Paths []string
	// All records every task of this repository, not only the branch's.
	All bool
	// Task is charged with all usage in Paths, or with the branch's usage if Paths is empty.
	Task        string
	ProjectDirs []string

	// files is the content of Paths.
	files []logscan.File
	// index is set in the pre-commit hook. stagedPaths are the changes of its commit, unless that is a merge.
	index       *load.Revision
	stagedPaths []string
}

// ImportUsage collects usage and writes it to the work tree as segments.
func ImportUsage(repo *Repo, options ImportOptions) (imported result.Import, err error) {
	if len(options.Paths) > 0 {
		// A path may be a pipe whose writer is slow or needs the lock, so it is read first.
		found, err := logscan.ScanPaths(options.Paths, repo.Env.Stdin, repo.Env.Progress)
		if err != nil {
			return imported, err
		}
		options.files = found.Files
	}
	err = repo.withTransaction(transactionOptions{ProjectDirs: options.ProjectDirs}, func(tx *Transaction) (err error) {
		imported, err = importUsage(tx, options)
		if err == nil {
			imported.OrphanedTasks, err = tx.Recovery.ListUncarriedTasks()
		}
		return err
	})
	return imported, err
}

// importUsage is [ImportUsage] for a caller that has a transaction.
func importUsage(tx *Transaction, options ImportOptions) (imported result.Import, err error) {
	var declared usage.Task
	if options.Task != "" {
		declared, err = tx.Workspace.ResolveTaskOrKey(options.Task)
	}
	if err == nil {
		err = ingestUsage(tx, options, declared)
	}
	if err != nil {
		return imported, err
	}
	unlocatedCount, err := tx.Ingester.ClaimTelemetry(declared)
	if err == nil {
		err = tx.Ingester.ClaimTransferred(options.index, options.stagedPaths)
	}
	if err != nil {
		return imported, err
	}
	branchTasks := listImportedTasks(tx, declared)
	flushed, err := tx.Flusher.Flush(buildFlushOptions(tx, options, declared, branchTasks))
	ingested := tx.Ingester.Summary
	imported = result.Import{
		DuplicateCount: ingested.DuplicateCount, ForeignCount: ingested.ForeignCount, UnlocatedCount: unlocatedCount,
		WrittenPaths: flushed.WrittenPaths, BranchSegments: flushed.BranchPaths, RestoredCount: flushed.RestoredCount, AmendedCount: flushed.AmendedCount,
		PendingTasks: tx.Workspace.ListPendingTasks(), Findings: ingested.ListUnparsedFindings(),
		Carried: listTaskUsage(flushed.CarriedByTask), RemovedSegments: flushed.RemovedPaths, Recorded: listTaskUsage(flushed.SpendByTask),
		NoLogDirectories: len(options.Paths) == 0 && len(ingested.LogDirs) == 0, PriceList: tx.Checkout.BaseInputs.Prices.Name(),
	}
	if len(options.Paths) > 0 {
		imported.ForeignDirectory = ingested.ForeignDir
		imported.Findings = append(imported.Findings, listMisattributedFindings(tx)...)
	}
	imported.Findings = append(imported.Findings, listSharedUsageFindings(ingested.SharedSessions, declared)...)
	var unpricedModels []string
	for _, name := range slices.Sorted(maps.Keys(flushed.SpendByTask)) {
		unpricedModels = append(unpricedModels, flushed.SpendByTask[name].UnpricedModels...)
		if !branchTasks[name] && name != usage.Unattributed {
			imported.OtherTasks = append(imported.OtherTasks, name)
		}
	}
	slices.Sort(unpricedModels)
	for _, model := range slices.Compact(unpricedModels) {
		imported.Findings = append(imported.Findings, buildUnpricedFinding(tx, model))
	}
	return imported, err
}

func listTaskUsage(spendByTask map[string]economics.Spend) (usages []result.TaskUsage) {
	for _, name := range slices.Sorted(maps.Keys(spendByTask)) {
		usages = append(usages, result.TaskUsage{Task: name, Totals: spendByTask[name].ToTotals()})
	}
	return usages
}

// ingestUsage adds the usage in options.Paths, or else in the agents' log directories, to the store.
func ingestUsage(tx *Transaction, options ImportOptions, declared usage.Task) error {
	if err := tx.Recovery.RecoverReverted(); err != nil {
		return err
	}
	if len(options.Paths) == 0 {
		if err := tx.Ingester.IngestDefaultLogs(); err != nil || declared.Name == "" {
			return err
		}
		return tx.Ingester.ClaimPending(declared)
	}
	err := tx.Ingester.IngestFiles(options.files, declared)
	if err == nil && tx.Ingester.Summary.IsEmpty() {
		tx.Repo.Env.Warn("the given paths contain no usage; if an agent should have logged usage there, its run is not recorded")
	}
	return err
}

// listMisattributedFindings reports imported usage that counts towards no planned task's budget.
func listMisattributedFindings(tx *Transaction) (findings []finding.Finding) {
	const fix = "to charge all usage in the files to one task, import them again with --task ID"
	for _, task := range tx.Ingester.Summary.Tasks {
		if task.Name == "" {
			findings = append(findings, finding.Finding{
				Level: finding.Info, Code: UnattributedUsage, Subject: "usage", Fix: fix,
				Message: "some of this usage has no task and no task branch, so no task limits apply to it",
			})
		} else if !tx.Workspace.Resolver.IsKnown(task.Name) && task.Kind == usage.KeyTask && len(tx.Checkout.BaseInputs.Namer.IssueIDs) > 0 {
			findings = append(findings, finding.Finding{
				Level: finding.Warn, Code: UnplannedTask, Subject: task.Name, Fix: fix,
				Message: "some of this usage refers to task " + task.Name + ", which is not in the plan, so it is recorded as a separate task",
			})
		}
	}
	return findings
}

// buildUnpricedFinding warns that some usage of a model could not be priced.
func buildUnpricedFinding(tx *Transaction, model string) finding.Finding {
	f := finding.Finding{
		Level: finding.Warn, Code: result.Unpriced, Subject: model, Fix: finding.FormatCommand("majordomus", "prices", model),
		Message: "the model " + model + " has no price",
	}
	if _, isListed := tx.Checkout.BaseInputs.Prices.ExplainModel(model, tx.Now); isListed {
		f.Message = "the price of " + model + " lacks a rate that some requests need"
	} else if model == economics.UnknownModel {
		f.Message = "some usage has no model name"
		f.Fix = "also import the agent's own logs, which include the model name"
	}
	if tx.Checkout.BaseInputs.Prices.AssumeRate(&usage.Request{Time: tx.Now, Labels: &usage.Labels{Model: model}}) != nil {
		f.Message += ", so limits use an assumed rate"
	} else {
		f.Message += ", so the tokens are counted but their cost is unknown"
	}
	return f
}

// buildFlushOptions selects the pending segments to record and the tasks to mark as observed.
func buildFlushOptions(tx *Transaction, options ImportOptions, declared usage.Task, branchTasks map[string]bool) ingest.FlushOptions {
	flush := ingest.FlushOptions{ObservedTasks: []usage.Task{declared}, Match: func(f ledger.File) bool { return options.All || branchTasks[f.Task.Name] }}
	switch {
	case options.All:
		flush.Carry = ingest.CarryOnRequest
	case options.index != nil:
		flush.Carry = ingest.CarryInCommit
	default:
		flush.Carry = ingest.CarryInWorkTree
	}
	if len(options.Paths) > 0 {
		flush.ObservedTasks = append(flush.ObservedTasks, tx.Ingester.Summary.Tasks...)
		flush.Match = func(f ledger.File) bool { return options.All || tx.Ingester.Summary.HasUsageFor(f) }
	}
	// The current task is observed even if it has no usage, unless the usage in Paths was
	// charged to a declared task, or is unattributed and so may belong to the current one.
	if len(options.Paths) == 0 || declared.Name == "" && !slices.Contains(tx.Ingester.Summary.Tasks, usage.Task{}) {
		flush.ObservedTasks = append(flush.ObservedTasks, tx.Bindings.GetCurrentTask())
	}
	return flush
}

// listImportedTasks returns the tasks that this branch may record usage for: its own, and declared.
func listImportedTasks(tx *Transaction, declared usage.Task) map[string]bool {
	names := tx.Bindings.ListCurrentBranchTasks()
	names[declared.Name] = true
	names[""] = tx.Checkout.Branch == tx.Checkout.BaseInputs.Namer.DefaultBranch
	return names
}
