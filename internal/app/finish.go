package app

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"

	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/monitor"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// WrongState reports an issue whose status does not allow it to be finished.
const WrongState finding.Code = "wrong_state"

// FinishOptions configures FinishTask.
type FinishOptions struct {
	Task    string // empty for the current task
	Outcome ledger.Outcome
	Check   bool // evaluates without writing
	Verify  bool // runs the issue's validation commands first
	Yes     bool // runs destructive validation commands without a prompt
}

// FinishTask records a task's pending usage, evaluates the task and, if it passes, stamps its issue as done.
// Any outcome other than completed is recorded regardless of the budgets.
func FinishTask(repo *Repo, options FinishOptions) (finished result.Finish, err error) {
	var validation []finding.Finding
	if options.Verify {
		// The commands may be slow or invoke majordomus, so they run outside the lock.
		validation, err = runValidation(repo, options)
	}
	if err == nil {
		finished, err = finishOrCheckTask(repo, options, validation)
	}
	if stateErr, ok := errors.AsType[StateError](err); ok {
		refusal := stateErr.Cause.ToFinding(finding.Fail, WrongState, cmp.Or(finished.Task, options.Task))
		return result.Finish{Evaluation: result.NewEvaluation([]finding.Finding{refusal})}, nil
	}
	return finished, err
}

// finishOrCheckTask calls finishTask. If the store is read-only, as in an agent's sandbox, it returns the verdict and records nothing.
func finishOrCheckTask(repo *Repo, options FinishOptions, validation []finding.Finding) (result.Finish, error) {
	finish := func(tx *Transaction) (result.Finish, error) { return finishTask(tx, options, validation) }
	if options.Check {
		return runSyncedTransaction(repo, state.Read, finish)
	}
	finished, writeErr := runSyncedTransaction(repo, state.Write, finish)
	isUnwritable := state.IsWriteError(writeErr) && !errors.Is(writeErr, state.ErrLockTimeout)
	if !isUnwritable || options.Outcome != ledger.Completed || len(finished.WrittenPaths) > 0 {
		return finished, writeErr
	}
	options.Check = true
	finished, err := runSyncedTransaction(repo, state.Read, finish)
	if err == nil {
		repo.Env.Warn("the verdict is not recorded, and the task is not marked as done: " + writeErr.Error() +
			"; run majordomus finish again outside the sandbox, or once the store is writable")
	}
	return finished, err
}

func finishTask(tx *Transaction, options FinishOptions, validation []finding.Finding) (result.Finish, error) {
	task, issue, err := resolveTaskToFinish(tx, options)
	finished := result.Finish{Task: task.Name}
	if err != nil {
		return finished, err
	}
	inputs, change, err := tx.loadWorkTreeChange(task)
	if err != nil {
		return finished, err
	}
	inputs.Findings = append(validation, inputs.Findings...)
	if options.Outcome == ledger.Completed {
		var actor string
		actor, err = tx.Repo.readActor()
		if err != nil {
			return finished, err
		}
		finished.Evaluation, err = evaluate.Finish(inputs, change, task, actor)
	} else {
		finished.Evaluation, err = evaluate.Brief(inputs, change, task)
		issue = nil
	}
	if err == nil && !finished.Outcome.IsAllowed() {
		var leadInFindings []finding.Finding
		leadInFindings, err = listLeadInFindings(inputs, task)
		finished.AddFindings(leadInFindings...)
	}
	if err == nil && !options.Check {
		err = recordFinish(tx, &finished, task, issue, options.Outcome)
	}
	if err != nil {
		return finished, err
	}
	// This runs last, because its fix depends on what was just recorded.
	branchFindings, err := checkBranchAttribution(tx, task, finished.RecordedOutcome == ledger.Completed)
	finished.AddFindings(branchFindings...)
	return finished, err
}

// recordFinish records the usage of task. If the evaluation allows, it also records outcome and stamps issue, which may be nil.
func recordFinish(tx *Transaction, finished *result.Finish, task usage.Task, issue *issues.Issue, outcome ledger.Outcome) error {
	var events []ledger.Event
	if decision := finished.DecisionEvent; decision != nil && (finished.Outcome.IsAllowed() || decision.Kind != ledger.ExecutionStarted) {
		events = append(events, *decision)
	}
	if finished.Outcome.IsAllowed() {
		event := ledger.NewEvent(ledger.TaskFinished, task, tx.Now)
		event.Finish = &ledger.Finish{Outcome: outcome}
		events = append(events, event)
		finished.RecordedOutcome = outcome
	} else {
		issue = nil
	}
	if issue != nil && issue.Format != issues.Native && !issue.IsFinished() {
		finished.AddFindings(buildOtherToolFinding(&issue.Record))
	}
	path, writeStamp, err := prepareStamp(tx, issue, issues.TransitionDone)
	if err != nil {
		return err
	}
	flushed, err := tx.Flusher.FlushTask(task, events...)
	if err != nil {
		return err
	}
	finished.WrittenPaths = flushed.WrittenPaths
	if path != "" {
		finished.WrittenPaths = append(finished.WrittenPaths, path)
	}
	return writeStamp()
}

// resolveTaskToFinish returns the task to finish, with its issue if it has one.
func resolveTaskToFinish(tx *Transaction, options FinishOptions) (usage.Task, *issues.Issue, error) {
	task, err := monitor.ResolveAgentTask(tx.Workspace, options.Task, tx.Repo.Env.Getenv(monitor.TaskVariable))
	switch {
	case err != nil:
		return task, nil, err
	case task.Name == "":
		return task, nil, finding.Errorf("no current task: this is the default branch or a detached HEAD, and no task was started").
			WithFix("specify one: majordomus finish ID")
	case task.Kind != usage.IssueTask:
		return task, nil, nil
	}
	plan, err := loadPlan(tx.Checkout.Work)
	if err != nil {
		return task, nil, err
	}
	if plan == nil || plan.FindIssue(task.Name) == nil {
		return task, nil, finding.Errorf("the work tree has no plan record for %s", task).WithFix("restore the file, or merge the default branch into this one")
	}
	issue := plan.FindIssue(task.Name)
	if options.Outcome != ledger.Completed && !issue.IsBroken && !plan.GetIssueStatus(issue.ID).IsClosed() {
		return task, issue, nil // the usage is recorded even if the issue is blocked
	}
	return task, issue, checkTransition(plan, issue, issues.TransitionDone)
}

// Findings about an issue's validation commands.
const (
	ValidationFailed finding.Code = "validation_failed"
	ValidationPassed finding.Code = "validation_passed"
)

// runValidation runs the issue's validation commands until one fails. It runs none if a destructive one is not confirmed.
func runValidation(repo *Repo, options FinishOptions) ([]finding.Finding, error) {
	issue, err := runTransaction(repo, state.Read, func(tx *Transaction) (*issues.Issue, error) {
		_, issue, err := resolveTaskToFinish(tx, options)
		return issue, err
	})
	if err != nil {
		return nil, err
	}
	if issue == nil || len(issue.Validation) == 0 {
		return nil, finding.Errorf("the task has no validation commands to run").WithFix("list them under validation in its issue, or omit --verify")
	}
	buildFailure := func(code finding.Code, message, fix string) []finding.Finding {
		return []finding.Finding{{Level: finding.Fail, Code: code, Subject: issue.ID, Path: issue.Path, Message: message, Fix: fix}}
	}
	retryCommand := finding.FormatCommand("majordomus", "finish", issue.ID, "--verify")
	for _, command := range issue.Validation {
		risk := policy.AssessCommandRisk(command)
		if risk.Tier != policy.Destructive || options.Yes {
			continue
		}
		warning := fmt.Sprintf("%q is destructive (%s)", command, strings.Join(risk.Reasons, "; "))
		if repo.Env.Confirm == nil || !repo.Env.Confirm(warning+". Run it?") {
			return buildFailure(result.ActionPending, warning+", so no validation command was run", "have a person review it, then run "+retryCommand+" --yes"), nil
		}
	}
	for _, command := range issue.Validation {
		exitCode, err := runShell(repo, command)
		if err != nil {
			return nil, err
		}
		if exitCode != 0 {
			return buildFailure(ValidationFailed, fmt.Sprintf("%q exited with code %d", command, exitCode), "fix the failure, then run "+retryCommand), nil
		}
	}
	message := finding.FormatCount(len(issue.Validation), "validation command") + " passed"
	return []finding.Finding{{Level: finding.Info, Code: ValidationPassed, Subject: issue.ID, Message: message}}, nil
}

// runShell runs command in the repository root and returns its exit code. Its output goes to stderr, because stdout is for the result.
func runShell(repo *Repo, command string) (int, error) {
	fmt.Fprintln(repo.Env.Stderr, "$", finding.Sanitize(command))
	cmd := exec.Command("sh", "-c", command)
	if runtime.GOOS == "windows" && cmd.Err != nil {
		cmd = exec.Command("cmd", "/C", command)
	}
	cmd.Dir = repo.Repository.Root
	cmd.Env = repo.Env.Environ
	cmd.Stdout = repo.Env.Stderr
	cmd.Stderr = repo.Env.Stderr
	err := cmd.Run()
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitErr.ExitCode(), nil
	} else if err != nil {
		return 0, finding.Errorf("cannot run %q: %w", command, err).WithFix("check that a shell is on the PATH")
	}
	return 0, nil
}
