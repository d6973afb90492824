package app

import (
	"cmp"
	"slices"

	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// StartTask binds the current branch to a task until it is finished, and stamps its issue. If shouldResume is true,
// the issue may have been started before, and the task adopts the pending usage of the branch's own task.
func StartTask(repo *Repo, name string, shouldResume bool) (started result.Start, err error) {
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		task, issue, err := resolveTaskToStart(tx, name, shouldResume)
		if err != nil {
			return err
		}
		event := ledger.NewEvent(ledger.TaskStarted, task, tx.Now)
		event.Start = &ledger.Start{Branch: tx.Checkout.Branch}
		started, err = prepareBinding(tx, task, shouldResume)
		if err != nil {
			return err
		}
		if issue != nil {
			event.Start = &ledger.Start{Branch: tx.Checkout.Branch, Profile: issue.Profile, Budget: issue.Budget.ToMap()}
			started.Title = issue.Title
			if _, isStarted := issue.GetStamp(issues.TransitionStart); isStarted {
				issue = nil
			}
		}
		path, writeStamp, err := prepareStamp(tx, issue, issues.TransitionStart)
		if err != nil {
			return err
		}
		flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Events: []ledger.Event{event}})
		if err != nil {
			return err
		}
		started.WrittenPaths = flushed.WrittenPaths
		if path != "" {
			started.WrittenPaths = append(started.WrittenPaths, path)
		}
		return writeStamp()
	})
	return started, err
}

// prepareBinding determines how binding task to the current branch affects other tasks and branches.
func prepareBinding(tx *Transaction, task usage.Task, shouldResume bool) (result.Start, error) {
	branch := tx.Checkout.Branch
	previous := tx.Bindings.GetCurrentTask()
	started := result.Start{
		Task: task.Name, Kind: task.Kind, Branch: branch, UnboundBranch: tx.Bindings.FindReleasedBranch(task, tx.Now),
		IsSharedBranch: tx.Bindings.IsSharedBranch(branch), CanBindByName: tx.Checkout.BaseInputs.Namer.ResolveBranch(task.Name) == task,
	}
	switch {
	case previous.Name == task.Name:
	case previous.Kind != usage.BranchTask:
		started.ReplacedTask = previous.Name
	case shouldResume:
		if err := tx.Ingester.SyncUsage(); err != nil {
			return started, err
		}
		if slices.Contains(tx.Workspace.ListPendingTasks(), previous.Name) {
			started.AdoptedTask = previous.Name
		}
		if err := tx.Ingester.DeclareTask(task); err != nil {
			return started, err
		}
		var err error
		started.Findings, err = buildChargedToBranchFindings(tx, task)
		return started, err
	}
	return started, nil
}

// resolveTaskToStart returns the task to start, with its issue if it has one.
func resolveTaskToStart(tx *Transaction, name string, shouldResume bool) (usage.Task, *issues.Issue, error) {
	plan, err := loadPlan(tx.Checkout.Work)
	if err != nil {
		return usage.Task{}, nil, err
	}
	plan = plan.AtTime(tx.Now.Time())
	task, issue, err := tasks.ResolveStartName(tx.Checkout.BaseInputs.Namer, plan, name)
	if issue == nil || shouldResume && plan.CheckTransition(issue.ID, issues.TransitionDone) == nil {
		return task, issue, err
	}
	return task, issue, checkTransition(plan, issue, issues.TransitionStart)
}

// CancelTask marks an issue or a milestone as cancelled. It records the task's pending usage and
// ends its binding, even if the task has no native record.
func CancelTask(repo *Repo, name string) (edit result.PlanEdit, err error) {
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		plan, err := loadPlan(tx.Checkout.Work)
		if err != nil {
			return err
		}
		plan = cmp.Or(plan, issues.NewPlan(nil))
		edit, err = cancelTask(tx, plan, name)
		if err != nil {
			return err
		}
		if findRecord(plan, edit.ID) != nil {
			edit.NextCommand = "majordomus plan next"
		}
		return describeEdit(repo, &edit, plan)
	})
	return edit, err
}

func cancelTask(tx *Transaction, plan *issues.Plan, name string) (edit result.PlanEdit, err error) {
	record := findRecord(plan, name)
	write := func() error { return nil }
	edit.Description = "usage recorded and branch unbound"
	switch {
	case record == nil:
	case record.IsBroken:
		return edit, record.ParseError
	case record.Format != issues.Native:
		edit.Findings = []finding.Finding{buildOtherToolFinding(record)}
	case plan.GetIssueStatus(record.ID) == issues.StatusDone || plan.GetMilestoneStatus(record.ID) == issues.StatusDone:
		return edit, StateError{finding.Errorf("%s is DONE and cannot be cancelled", record.ID).WithFix(finding.FormatCommand("majordomus", "plan", "reopen", record.ID))}
	case record.Cancelled:
		edit.Description = "already cancelled"
	default:
		edit.Description = "cancelled"
		edit.WrittenPaths = []string{record.Path}
		write, err = prepareEdit(tx.Repo, tx.Checkout.Work, record.Path, issues.MarkCancelled)
	}
	if err != nil {
		return edit, err
	}
	if record != nil && plan.FindIssue(name) == nil { // a milestone has no usage or binding
		edit.ID = record.ID
		_, err = findWritableRecord(plan, name)
	} else {
		err = recordCancellation(tx, plan, name, &edit)
	}
	if err != nil {
		return edit, err
	}
	return edit, write()
}

// recordCancellation writes the finish event of the task called name, if it is in progress or edit changes its record.
func recordCancellation(tx *Transaction, plan *issues.Plan, name string, edit *result.PlanEdit) error {
	inputs, err := loadSyncedInputs(tx)
	if err != nil {
		return err
	}
	task, err := tx.Workspace.ResolveTask(name)
	if err != nil {
		return err
	}
	edit.ID = task.Name
	records, err := ledger.ReadSource(inputs.Ledger, ledger.NewTaskFilter(task.Name))
	switch {
	case err != nil:
		return err
	case tasks.IsInProgress(records.Events, task.Name) || len(edit.WrittenPaths) > 0:
		event := ledger.NewEvent(ledger.TaskFinished, task, tx.Now)
		event.Finish = &ledger.Finish{Outcome: ledger.Cancelled}
		flushed, err := tx.Flusher.FlushTask(task, event)
		edit.WrittenPaths = append(flushed.WrittenPaths, edit.WrittenPaths...)
		return err
	case findRecord(plan, name) == nil:
		return StateError{finding.Errorf("%s is not in the plan and has not been started, so there is nothing to cancel", name).WithFix("majordomus plan list")}
	}
	_, err = findWritableRecord(plan, name)
	return err
}
