package app

import (
	"errors"
	"os"
	"path/filepath"

	"majordomus/internal/ingest"
	"majordomus/internal/monitor"
	"majordomus/internal/result"
	"majordomus/internal/state"
)

// CheckSession evaluates an agent's session for its hook. See [monitor.Monitor.CheckSession].
func CheckSession(repo *Repo, options monitor.SessionOptions) (monitor.SessionStatus, error) {
	status, err := newMonitor(repo).CheckSession(options)
	if err == nil {
		repo.hasSyncedWorktrees = true // the last evaluation synced them, and this worktree's HEAD has not changed since
	}
	return status, err
}

// SaveSession ingests the usage of an agent's session into the store. See [monitor.Monitor.SaveSession].
func SaveSession(repo *Repo, options monitor.SessionOptions) (wasStopped bool, err error) {
	return newMonitor(repo).SaveSession(options)
}

// MarkReported records that the user of a session was shown message, and reports whether that is the first time.
func MarkReported(repo *Repo, sessionID, message string) (isNew bool) {
	return newMonitor(repo).MarkReported(sessionID, message)
}

// BuildStatusLine is like [BuildBrief], but evaluates only the budgets. See [monitor.Monitor.EvaluateStatusLine].
func BuildStatusLine(repo *Repo, taskName string) (result.Evaluation, error) {
	return newMonitor(repo).EvaluateStatusLine(taskName)
}

func newMonitor(repo *Repo) *monitor.Monitor {
	return &monitor.Monitor{
		Repository: repo.Repository, Now: repo.Env.Now, TaskName: repo.Env.Getenv(monitor.TaskVariable),
		WithTransaction: func(mode state.Mode, fn func(*ingest.Workspace) error) error {
			return repo.withTransaction(transactionOptions{Mode: mode}, func(tx *Transaction) error { return fn(tx.Workspace) })
		},
	}
}

// AppendUsageLog appends line to the log at path, for an agent that keeps none. Only the user can read the file.
func AppendUsageLog(path string, line []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), state.DirMode); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, state.FileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(line)
	return errors.Join(err, file.Close())
}
