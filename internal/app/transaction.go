package app

import (
	"majordomus/internal/evaluate"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/state"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// Transaction is a checkout with the clone's store open and locked, so that a decision and its record are atomic.
type Transaction struct {
	Repo     *Repo
	Checkout *load.Checkout
	Store    *state.Store
	// Now is read after the lock is acquired, so that decisions are in time order.
	Now usage.Instant

	Workspace *ingest.Workspace
	Bindings  *tasks.Bindings
	Ingester  *ingest.Ingester
	Flusher   *ingest.Flusher
	Recovery  *ingest.Recovery
}

type transactionOptions struct {
	Mode state.Mode
	// WorkTree replaces the files on disk, as the index does in a git hook. It may be nil.
	WorkTree *load.Revision
	// ProjectDirs are directories that count as aliases of this checkout.
	ProjectDirs []string
}

// withWriteTransaction is for commands that record something. It fails if the store is not writable.
func (repo *Repo) withWriteTransaction(fn func(*Transaction) error) error {
	return repo.withTransaction(transactionOptions{Mode: state.Write}, fn)
}

// withReadTransaction is for commands that only report. It saves the usage that fn ingests if the store is writable.
func (repo *Repo) withReadTransaction(fn func(*Transaction) error) error {
	return repo.withTransaction(transactionOptions{Mode: state.Read}, fn)
}

// runTransaction is withTransaction for an fn that returns a value.
func runTransaction[T any](repo *Repo, mode state.Mode, fn func(*Transaction) (T, error)) (value T, err error) {
	err = repo.withTransaction(transactionOptions{Mode: mode}, func(tx *Transaction) (err error) {
		value, err = fn(tx)
		return err
	})
	return value, err
}

// runSyncedTransaction is like runTransaction, but ingests the agents' new usage before it calls fn.
func runSyncedTransaction[T any](repo *Repo, mode state.Mode, fn func(*Transaction) (T, error)) (T, error) {
	return runTransaction(repo, mode, func(tx *Transaction) (zero T, err error) {
		if err := tx.Ingester.SyncUsage(); err != nil {
			return zero, err
		}
		return fn(tx)
	})
}

// withTransaction calls fn under the clone's lock. It commits unless fn fails or options.Mode is [state.DryRun].
// As in [state.With], fn may be called a second time.
func (repo *Repo) withTransaction(options transactionOptions, fn func(*Transaction) error) error {
	billing, err := repo.Env.parseBilling()
	if err == nil && options.WorkTree == nil {
		options.WorkTree, err = repo.Repository.LoadWorkTree()
	}
	if err != nil {
		return err
	}
	return state.With(repo.Repository.StateDir, options.Mode, repo.Env.Warn, func(store *state.Store) error {
		now, err := repo.Env.Now()
		if err != nil {
			return err
		}
		checkout, err := repo.Repository.LoadCheckout(options.WorkTree, now)
		if err != nil {
			return err
		}
		workspace, err := ingest.NewWorkspace(checkout, store, ingest.Options{
			Home: repo.Env.Home(), Billing: billing, ProjectDirs: options.ProjectDirs, Progress: repo.Env.Progress,
			Email: repo.Env.Getenv("GIT_COMMITTER_EMAIL"),
		})
		if err != nil {
			return err
		}
		repo.hasSyncedWorktrees = true
		err = fn(&Transaction{
			Repo: repo, Checkout: checkout, Store: store, Now: now, Workspace: workspace, Bindings: workspace.Bindings,
			Ingester: ingest.NewIngester(workspace), Flusher: ingest.NewFlusher(workspace), Recovery: ingest.NewRecovery(workspace),
		})
		if err != nil {
			return err
		}
		return store.Commit()
	})
}

// withReopenedTransaction opens the repository for one transaction.
// Long-running commands use it, because commits, branches, the plan and the policy change while they run.
func withReopenedTransaction(env Env, mode state.Mode, fn func(*Transaction) error) error {
	repo, err := Open(env)
	if err != nil {
		return err
	}
	defer repo.Close()
	return repo.withTransaction(transactionOptions{Mode: mode}, fn)
}

// syncAndUnlock saves the agents' new usage and releases the lock. tx stays usable, but saves nothing more.
// A command that only reports calls it before it reads the ledger.
func (tx *Transaction) syncAndUnlock() error {
	if err := tx.Ingester.SyncUsage(); err != nil {
		return err
	}
	return tx.Store.Detach()
}

// loadWorkTreeChange returns the inputs for evaluating task, and the change that committing the whole work tree would make.
func (tx *Transaction) loadWorkTreeChange(task usage.Task) (evaluate.Inputs, evaluate.Change, error) {
	inputs, change, err := tx.loadCommittedChange(task)
	if err != nil {
		return inputs, change, err
	}
	uncommitted, err := tx.Checkout.ListUncommittedFiles()
	change.Files = append(change.Files, uncommitted...)
	if !tx.Bindings.ListCurrentBranchTasks()[task.Name] {
		change.Commits = nil // they belong to another task
	}
	return inputs, change, err
}

// loadCommittedChange is like loadWorkTreeChange, but skips the search for uncommitted files, which do not affect an action.
func (tx *Transaction) loadCommittedChange(task usage.Task) (evaluate.Inputs, evaluate.Change, error) {
	inputs, err := tx.Workspace.LoadInputs(task)
	if err != nil {
		return inputs, evaluate.Change{}, err
	}
	change, err := tx.Checkout.BuildChange()
	if !tx.Bindings.ListCurrentBranchTasks()[task.Name] {
		change.Branch = ""
	}
	return inputs, change, err
}
