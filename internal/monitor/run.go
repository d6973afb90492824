package monitor

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/logscan"
	"majordomus/internal/process"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// RunLimit reports that a run exceeded a limit of its flags, or that its cost is unknown.
const RunLimit finding.Code = "run_limit"

const (
	pollInterval       = 200 * time.Millisecond
	maxPollInterval    = time.Second
	terminationTimeout = 5 * time.Second
)

// RunMonitor applies limits to one agent process. The run's sessions are those that make a request in its worktrees while it
// lasts, those that its output names, and those whose telemetry names its task. Call Start, and then Wait unless the result is a refusal.
type RunMonitor struct {
	// WithTransaction must reopen the repository on each call, because the agent commits and switches branches.
	WithTransaction TransactionFunc
	Home            usage.Home
	Warn            func(message string)
	// Limits apply to this run only, in addition to the policy's.
	Limits []policy.Limit
	// Task is zero unless the user named one.
	Task usage.Task
	// Output is nil if the agent writes to a terminal.
	Output *OutputCapture
	Result result.Run

	usage *runUsage
	// initial is the workspace at the start, with a snapshot of the store. Limits are checked with it while no other can be loaded.
	initial *ingest.Workspace
	// cursors are separate from the store's, which a hook may advance first.
	cursors  logscan.Cursors
	listings logscan.Listings
	// newFiles contains the records that were read since the last successful transaction.
	newFiles []logscan.File
	// unsavedFiles contains the run's records that are not yet in the store.
	unsavedFiles []logscan.File
	storePath    string
	// storeVersion is the version of the store's file at the last evaluation.
	storeVersion string
}

// Start ingests and evaluates the usage from before the run. The repository of workspace must stay open until Wait returns.
func (m *RunMonitor) Start(workspace *ingest.Workspace) error {
	ingester := ingest.NewIngester(workspace)
	if err := ingester.SyncUsage(); err != nil {
		return err
	}
	if err := workspace.Store.Detach(); err != nil {
		return err
	}
	m.initial = workspace
	m.usage = newRunUsage(workspace)
	m.cursors = workspace.Store.Cursors.List("")
	m.listings = workspace.Store.Listings.List()
	m.storePath = state.GetStorePath(workspace.Checkout.StateDir)
	if err := m.usage.excludeEarlierTelemetry(ingester, m.getTask(workspace)); err != nil {
		return err
	}
	return m.evaluateRun(workspace, ingester, nil)
}

// Wait polls until the agent exits, terminates it if a limit refuses, and records its usage.
func (m *RunMonitor) Wait(agent *process.Group) error {
	m.Result.Started = true
	m.pollUntilExit(agent)
	m.Output.drainOutput()
	m.Result.ExitCode = agent.ExitCode
	err := m.pollUsage(true)
	if err != nil && m.Result.Refused {
		m.Warn("the run's usage is not recorded; run majordomus usage import once this error is fixed: " + err.Error())
		return nil
	}
	return err
}

// pollUntilExit only warns of an error, so that an internal error does not terminate the agent.
func (m *RunMonitor) pollUntilExit(agent *process.Group) {
	var lastWarning string
	for delay := pollInterval; ; {
		select {
		case <-agent.Done:
			return
		case <-time.After(delay):
		}
		pollStart := time.Now()
		if err := m.pollUsage(false); err != nil && err.Error() != lastWarning {
			lastWarning = err.Error()
			m.Warn("only --max-cost and --max-tokens are enforced until this error is fixed: " + lastWarning)
		}
		if m.Result.Refused {
			m.Result.Stopped = true
			agent.Terminate(terminationTimeout)
			return
		}
		delay = min(max(pollInterval, 4*time.Since(pollStart)), maxPollInterval)
	}
}

// pollUsage ingests and evaluates the new usage. The final poll also flushes it. After an error, the run's own limits are still checked.
func (m *RunMonitor) pollUsage(isFinal bool) error {
	found, err := logscan.ScanHome(m.Home, m.cursors, m.listings, nil)
	if err != nil {
		return err
	}
	maps.Copy(m.cursors, found.UpdatedCursors)
	m.listings.Apply(found.UpdatedListings)
	newFiles := slices.DeleteFunc(found.Files, func(file logscan.File) bool { return len(file.Records) == 0 })
	m.newFiles = append(m.newFiles, newFiles...)
	hasNewOutput := m.Output.parseOutput(isFinal, m.Warn)
	storeVersion := state.GetFileVersion(m.storePath)
	if !isFinal && len(newFiles) == 0 && !hasNewOutput && m.storeVersion == storeVersion {
		return nil
	}
	m.storeVersion = storeVersion
	err = m.evaluateNewUsage(isFinal)
	if err == nil {
		return nil
	}
	runFiles, selectErr := m.usage.selectRecords(m.initial, m.newFiles)
	m.applyRunLimits(m.initial, m.Result.Evaluation, slices.Concat(runFiles, m.usage.selectOutput(m.Output.getFiles(), isFinal)))
	return cmp.Or(err, selectErr)
}

// evaluateNewUsage does the work of poll that needs a transaction. If the store is locked or not writable, it uses a snapshot.
func (m *RunMonitor) evaluateNewUsage(isFinal bool) error {
	shouldFlush := isFinal
	ingestAndEvaluate := func(workspace *ingest.Workspace) error {
		ingester := ingest.NewIngester(workspace)
		if err := m.ingestLogs(workspace, ingester); err != nil {
			return err
		}
		// Output that is still being written must not be saved.
		if !isFinal && len(m.Output.getFiles()) > 0 {
			if err := workspace.Store.Detach(); err != nil {
				return err
			}
		}
		if err := m.evaluateRun(workspace, ingester, m.usage.selectOutput(m.Output.getFiles(), isFinal)); err != nil || !shouldFlush {
			return err
		}
		return m.flushUsage(workspace, ingester)
	}
	if isFinal {
		err := m.WithTransaction(state.Write, ingestAndEvaluate)
		if !state.IsWriteError(err) {
			return err
		}
		// A later import finds logged usage, but neither the output nor the task that the user named.
		shouldFlush = m.Task.Name != "" || len(m.Output.getFiles()) > 0
		m.Warn("the run's usage is not saved in the store; commit the ledger files, if any are listed, or run majordomus usage import: " + err.Error())
	}
	return m.WithTransaction(state.Read, ingestAndEvaluate)
}

// ingestLogs commits the new usage in the agents' logs. The run's own records go first, so that they get its task.
func (m *RunMonitor) ingestLogs(workspace *ingest.Workspace, ingester *ingest.Ingester) error {
	runFiles, err := m.usage.selectRecords(workspace, m.newFiles)
	if err != nil {
		return err
	}
	m.newFiles = nil
	m.usage.loggedRequests = appendRequests(m.usage.loggedRequests, runFiles)
	if m.Task.Name != "" {
		m.unsavedFiles = append(m.unsavedFiles, runFiles...)
		if err := ingester.IngestRunLogs(cloneFiles(m.unsavedFiles), m.Task); err != nil {
			return err
		}
	}
	if err := ingester.SyncUsage(); err != nil {
		return err
	}
	if err := m.usage.readTelemetry(ingester, m.getTask(workspace)); err != nil {
		return err
	}
	err = workspace.Store.Commit()
	if err == nil && workspace.Store.GetUnsavedReason() == nil {
		m.unsavedFiles = nil
		m.storeVersion = state.GetFileVersion(m.storePath)
	}
	return err
}

// cloneFiles returns a copy of files for an ingester, which modifies their records.
func cloneFiles(files []logscan.File) []logscan.File {
	files = slices.Clone(files)
	for i := range files {
		files[i].Records = slices.Clone(files[i].Records)
	}
	return files
}

func (m *RunMonitor) getTask(workspace *ingest.Workspace) usage.Task {
	return cmp.Or(m.Task, workspace.Bindings.GetCurrentTask())
}

// evaluateRun ingests outputFiles, and evaluates the limits of the policy and of the run.
func (m *RunMonitor) evaluateRun(workspace *ingest.Workspace, ingester *ingest.Ingester, outputFiles []logscan.File) error {
	task := m.getTask(workspace)
	if err := ingester.IngestRunLogs(outputFiles, task); err != nil {
		return err
	}
	sessionIDs := m.usage.listSessionIDs()
	evaluation, err := evaluateSessions(workspace, ingester.Sessions, task, workspace.Checkout.Branch, sessionIDs...)
	if err != nil {
		return err
	}
	// Usage in the agent's other worktrees is charged to the tasks of their branches, unless the user named a task.
	branches := workspace.ListWorktreeBranches()
	for _, dir := range slices.Sorted(maps.Keys(m.usage.worktrees)) {
		branchTask := workspace.Checkout.BaseInputs.Namer.ResolveBranch(branches[dir])
		if m.Task.Name != "" || dir == workspace.Checkout.Root || branchTask.Name == "" || evaluate.ShouldStop(evaluation) {
			continue
		}
		other, err := evaluateSessions(workspace, ingester.Sessions, branchTask, branches[dir], sessionIDs...)
		if err != nil {
			return err
		} else if evaluate.ShouldStop(other) || task.Name == "" {
			evaluation = other
		}
	}
	m.applyRunLimits(workspace, evaluation, outputFiles)
	return nil
}

// applyRunLimits sets the result from the policy's evaluation and the run's own limits. A refusal is never withdrawn.
func (m *RunMonitor) applyRunLimits(workspace *ingest.Workspace, evaluation result.Evaluation, moreFiles []logscan.File) {
	history := economics.History{Prices: workspace.Checkout.BaseInputs.Prices, Cells: economics.NewCells(m.usage.listRequests(moreFiles))}
	findings := checkRunLimits(history, m.Limits, workspace.Checkout.BaseInputs.Policy)
	isRefused := evaluate.ShouldStop(evaluation) || finding.CountByLevel(findings, finding.Fail) > 0
	evaluation.Findings = slices.DeleteFunc(slices.Clone(evaluation.Findings), func(f finding.Finding) bool { return f.Code == RunLimit })
	if len(findings) > 0 {
		evaluation.AddFindings(findings...)
	}
	m.Result.Spent = history.SumSpend().ToTotals()
	if isRefused || !m.Result.Refused {
		m.Result.Evaluation = evaluation
		m.Result.Refused = isRefused
	}
}

func checkRunLimits(history economics.History, limits []policy.Limit, activePolicy *policy.Policy) (findings []finding.Finding) {
	for _, limit := range limits {
		for _, verdict := range history.Evaluate(limit, nil, economics.Increment{}) {
			violation := finding.Finding{Level: finding.Fail, Code: RunLimit, Subject: "run"}
			switch {
			case verdict.State == economics.Over || verdict.IsAssumedOver():
				used := result.FormatConsumed(verdict)
				violation.Message = "this run used " + used + "; " + limit.Name + " is " + limit.Measure.Format(limit.Max)
				violation.Fix = "to continue, run it again, with a higher " + limit.Name + " if necessary"
			case len(verdict.UnpricedModels) > 0:
				violation.Message = "there is no price for " + strings.Join(verdict.UnpricedModels, ", ") + ", so " + limit.Name + " cannot be enforced"
				violation.Fix = "add its rates under prices in " + policy.Path + " and merge that first, or use --max-tokens"
				if activePolicy.UnsureMode == policy.Warn {
					violation.Level = finding.Warn
				}
			default:
				continue
			}
			findings = append(findings, violation)
		}
	}
	return findings
}

// flushUsage records the pending usage of the run's task, like an import.
func (m *RunMonitor) flushUsage(workspace *ingest.Workspace, ingester *ingest.Ingester) error {
	if m.Result.Spent.RequestCount == 0 && len(ingester.Summary.Unparsed) == 0 {
		return nil
	}
	taskNames := workspace.Bindings.ListCurrentBranchTasks()
	if m.Task.Name != "" {
		taskNames = map[string]bool{m.Task.Name: true}
	}
	flushed, err := ingest.NewFlusher(workspace).Flush(ingest.FlushOptions{Match: func(file ledger.File) bool { return taskNames[file.Task.Name] }})
	m.Result.WrittenPaths = flushed.WrittenPaths
	return err
}
