package app

import "majordomus/internal/ingest"

// RecordCheckout saves the branch switches of every worktree, which git deletes with the worktree. It does not lock the store.
func RecordCheckout(repo *Repo) error {
	repo.hasSyncedWorktrees = true
	return ingest.RecordCheckout(repo.Repository)
}
