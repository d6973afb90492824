// Package monitor applies budget limits to agents while they work.
//
// [Monitor] serves the agents' hooks and the status line, and [RunMonitor] serves `run`. Both use evaluateSessions.
package monitor

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/evaluate"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/policy"
	"majordomus/usage"
)

// TaskVariable is the environment variable by which `run` tells an agent's hooks the task to charge.
const TaskVariable = "MAJORDOMUS_TASK"

// maxWrapUpCalls bounds what an agent that is over its limit can spend on committing its work.
const maxWrapUpCalls = 20

// ResolveAgentTask returns the task called name. For "" it returns runTaskName, the value of [TaskVariable], or else the current task.
func ResolveAgentTask(workspace *ingest.Workspace, name, runTaskName string) (usage.Task, error) {
	if name == "" {
		return workspace.ResolveTaskOrKey(runTaskName)
	}
	return workspace.ResolveTask(name)
}

// TransactionFunc calls fn in a transaction on the clone's store.
type TransactionFunc func(mode state.Mode, fn func(*ingest.Workspace) error) error

// Monitor evaluates the agent sessions of one worktree.
type Monitor struct {
	Repository      *load.Repository
	WithTransaction TransactionFunc
	Now             func() (usage.Instant, error)
	// TaskName is the value of [TaskVariable].
	TaskName string
}

// SessionOptions identifies the session that a hook is called for.
type SessionOptions struct {
	// Agent is the name of the source that parses Logs.
	Agent   string
	Session string
	// Subagent is empty for the main thread. Each thread is notified of a threshold separately.
	Subagent string
	// Logs are the session's files and directories. If it is empty, the logs of all agents are read.
	Logs []string
	// CanNotify is set if the hook's output reaches the agent.
	CanNotify bool
	// ForceEvaluation saves and evaluates the session's usage even if the last evaluation is still valid.
	ForceEvaluation bool
	// IsPrompt is set if the user is about to send a prompt, and IsCompacted if the agent has just compacted its context.
	IsPrompt, IsCompacted bool
	// IsWrapUp reports whether the tool call only commits work or prints the brief. It is nil for other events.
	IsWrapUp func() bool
}

// SessionStatus is the result of [Monitor.CheckSession].
type SessionStatus struct {
	// Evaluation is zero if the last evaluation is still valid.
	Evaluation result.Evaluation
	// IsDisabled is set if the policy disables the hooks.
	IsDisabled bool
	// IsEnforcing is set if any limit of the policy or of the session is in refuse mode.
	IsEnforcing bool
	// Notices contains the verdicts that reached a threshold which the agent was not notified of.
	Notices []economics.Verdict
	// IsUserNotified is set if an earlier response has shown the user what this one reports.
	IsUserNotified bool
	// AllowsWrapUp is set if Evaluation stops the agent, but this tool call may run.
	AllowsWrapUp bool
	// ExpiredCache is set for the first prompt that will rebuild a large expired cache.
	ExpiredCache *drivers.ExpiredCache
}

// CheckSession evaluates a session and reports each threshold once.
//
// It runs before every tool call. Most calls only add the new log records to the counters and check the evaluationCache.
func (m *Monitor) CheckSession(options SessionOptions) (status SessionStatus, err error) {
	snapshot, err := m.Repository.LoadPolicySnapshot()
	if err != nil {
		return status, err
	} else if snapshot.Policy.IsPaused() {
		return SessionStatus{IsDisabled: true}, nil
	}
	now, err := m.Now()
	if err != nil {
		return status, err
	}
	shared := openSharedState(m.Repository.StateDir)
	defer shared.close()
	session := shared.loadSession(options.Session)
	defer shared.saveSession(session)
	if err := shared.countNewUsage(session, options, snapshot.Prices); err != nil {
		return status, err
	}
	shared.LastCalls[m.Repository.Root] = hookCall{Session: options.Session, Time: now}
	isCached := !options.ForceEvaluation && len(session.Logs) > 0 &&
		session.Cache.isValid(shared, m.buildCacheKey(snapshot.RevisionKey, session), now, session.LastRequest) &&
		(!options.CanNotify || !session.hasUnsentNotice(options.Subagent))
	if !isCached {
		session.Cache = evaluationCache{}
		status.Evaluation, err = m.evaluateSession(shared, session)
		if err != nil {
			return SessionStatus{}, err
		}
		session.applyVerdicts(status.Evaluation.Verdicts)
		if options.CanNotify {
			status.Notices, status.IsUserNotified = session.takeNotices(status.Evaluation.Verdicts, options.Subagent)
		}
		session.Cache = newEvaluationCache(status.Evaluation, shared, m.buildCacheKey(snapshot.RevisionKey, session), now)
	}
	status.AllowsWrapUp = session.applyStop(evaluate.ShouldStop(status.Evaluation), options)
	if options.IsCompacted {
		session.PromptCache.LastRequest = nil
	} else if options.IsPrompt && !evaluate.ShouldStop(status.Evaluation) {
		status.ExpiredCache = session.PromptCache.TakeExpired(snapshot.Prices, now)
	}
	status.IsEnforcing = snapshot.Policy.HasRefusingLimit() || session.HasRefusingLimit
	return status, nil
}

// MarkReported records that the user of a session was shown message, and reports whether that is the first time.
func (m *Monitor) MarkReported(sessionID, message string) (isNew bool) {
	shared := openSharedState(m.Repository.StateDir)
	defer shared.close()
	session := shared.loadSession(sessionID)
	defer shared.saveSession(session)
	isNew = session.ReportedError != message
	session.ReportedError = message
	return isNew
}

// withSavingTransaction calls fn in a read transaction, and reports whether its changes were saved.
func (m *Monitor) withSavingTransaction(fn func(*ingest.Workspace) error) (isSaved bool, err error) {
	err = m.WithTransaction(state.Read, func(workspace *ingest.Workspace) error {
		isSaved = workspace.Store.GetUnsavedReason() == nil
		return fn(workspace)
	})
	return isSaved && err == nil, err
}

// buildCacheKey returns a string that changes with the branch, the commits, the task and the files that define limits.
func (m *Monitor) buildCacheKey(gitPosition string, session *sessionState) string {
	parts := []string{m.Repository.Root, gitPosition, m.TaskName}
	for _, path := range []string{policy.Path, policy.ExemptionsDir, session.IssuePath} {
		if path != "" {
			parts = append(parts, state.GetFileVersion(filepath.Join(m.Repository.Root, path)))
		}
	}
	return strings.Join(parts, "")
}

func (m *Monitor) evaluateSession(shared *sharedState, session *sessionState) (evaluation result.Evaluation, err error) {
	isSaved, err := m.withSavingTransaction(func(workspace *ingest.Workspace) error {
		ingester := ingest.NewIngester(workspace)
		if err := ingestUnsavedLogs(ingester, shared, session); err != nil {
			return err
		}
		task, err := ingester.Sessions.ResolveTask(session.id, m.TaskName)
		if err != nil {
			return err
		}
		session.IssuePath = ""
		if task.Kind == usage.IssueTask {
			issue, err := workspace.Checkout.BaseInputs.Head.FindIssue(task.Name)
			if err != nil {
				return err
			} else if issue != nil {
				session.IssuePath = issue.Path
			}
		}
		evaluation, err = evaluateSessions(workspace, ingester.Sessions, task, workspace.Checkout.Branch, session.id)
		return err
	})
	if isSaved {
		shared.markSaved()
	}
	return evaluation, err
}

// SaveSession ingests the usage of a session into the store, and reports whether its last turn was stopped.
// If the store is locked or read-only, a later call or an import saves the usage.
func (m *Monitor) SaveSession(options SessionOptions) (wasStopped bool, err error) {
	snapshot, err := m.Repository.LoadPolicySnapshot()
	if err != nil || snapshot.Policy.IsPaused() {
		return false, err
	}
	shared := openSharedState(m.Repository.StateDir)
	defer shared.close()
	session := shared.loadSession(options.Session)
	defer shared.saveSession(session)
	if err := shared.countNewUsage(session, options, snapshot.Prices); err != nil {
		return false, err
	}
	isSaved, err := m.withSavingTransaction(func(workspace *ingest.Workspace) error {
		return ingestUnsavedLogs(ingest.NewIngester(workspace), shared, session)
	})
	if isSaved {
		shared.markSaved()
		shared.pruneExpired()
	}
	return session.IsStopped, err
}

// EvaluateStatusLine evaluates the budgets of taskName and of the session whose hook was last called in this worktree.
// It reads no history and starts no git process.
func (m *Monitor) EvaluateStatusLine(taskName string) (evaluation result.Evaluation, err error) {
	shared := openSharedState(m.Repository.StateDir)
	defer shared.close()
	hasUncountedUsage := false
	isSaved, err := m.withSavingTransaction(func(workspace *ingest.Workspace) error {
		ingester := ingest.NewIngester(workspace)
		if err := ingester.SyncUsage(); err != nil {
			return err
		}
		hasUncountedUsage = slices.ContainsFunc(ingester.Summary.SessionIDs, func(id string) bool { return !shared.hasSession(id) })
		task, err := ResolveAgentTask(workspace, taskName, m.TaskName)
		if err != nil {
			return err
		}
		sessionID := shared.LastCalls[m.Repository.Root].getActiveSession(workspace.Now)
		evaluation, err = evaluateSessions(workspace, ingester.Sessions, task, workspace.Checkout.Branch, sessionID)
		return err
	})
	if isSaved && !hasUncountedUsage {
		shared.markSaved() // otherwise this write to the store would invalidate every session's cache
	}
	return evaluation, err
}

// ingestUnsavedLogs ingests the logs of session, and of the other sessions that were counted since their last import.
func ingestUnsavedLogs(ingester *ingest.Ingester, shared *sharedState, session *sessionState) error {
	ingester.Sessions.Claim(session.id)
	if len(session.Logs) == 0 {
		return ingester.SyncUsage()
	}
	shared.Unsaved[session.id] = sessionLogs{session.Agent, session.Logs}
	for _, id := range slices.Sorted(maps.Keys(shared.Unsaved)) {
		if err := ingester.IngestSessionLogs(shared.Unsaved[id].Agent, shared.Unsaved[id].Logs); err != nil {
			return err
		}
	}
	return nil
}

// evaluateSessions evaluates the limits of task, whose work is on branch, and of sessionIDs.
// It does not read the work tree's ledger, because the store has every segment that this clone wrote there.
func evaluateSessions(workspace *ingest.Workspace, sessions *ingest.Sessions, task usage.Task, branch string, sessionIDs ...string) (result.Evaluation, error) {
	sources, err := workspace.ListStoreSources()
	if err != nil {
		return result.Evaluation{}, err
	}
	checkout := workspace.Checkout
	options := evaluate.SessionOptions{Task: task, Branch: branch, AddedSegments: checkout.GetCommittedSegments()}
	for _, id := range sessionIDs {
		if id != "" {
			startedAt := cmp.Or(sessions.GetStartTime(id), workspace.Now)
			options.Sessions = append(options.Sessions, evaluate.Session{ID: ingest.RedactSessionID(id), StartedAt: startedAt})
		}
	}
	return evaluate.CheckSessions(checkout.BuildInputs(sources...), options)
}
