package ingest

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/state"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// recordsDir contains majordomus's own files, whose changes are not a session's work.
const recordsDir = ".ai/repo"

// RecordCheckout saves the history of every worktree. After a switch to a new branch it also saves
// the modification times of the files that came along, before later edits replace them, and the stash entries.
func RecordCheckout(repository *load.Repository) error {
	worktrees, err := SyncWorktrees(repository)
	if err != nil {
		return err
	}
	for _, worktree := range worktrees {
		if move := findLastSwitch(&worktree); worktree.Dir == repository.Root && move.BranchState == attribution.BranchNew && move != worktree.Reflog[0] {
			_, err = loadEditTimes(repository, &worktree, move)
		}
	}
	return cmp.Or(err, recordStashes(repository))
}

// loadEditTimes returns the saved modification times of the files that came along with move. If there
// are none and the worktree is still on that branch, it reads and saves those of the branch's changes.
func loadEditTimes(repository *load.Repository, worktree *attribution.Worktree, move attribution.ReflogEvent) (editTimes []usage.Instant, err error) {
	dir := worktree.GetRealDir()
	editsDir := filepath.Join(repository.StateDir, "edits")
	path := filepath.Join(editsDir, state.HashFileName(dir+"\x00"+move.Time.String()+"\x00"+move.Branch))
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &editTimes) == nil {
		return editTimes, nil
	}
	if move.Head == "" || move != findLastSwitch(worktree) || worktree.Removed || probeDirectory(dir) < attribution.DirRepository {
		return nil, nil
	}
	editTimes, err = repository.ListEditTimes(dir, gitrepo.ID(move.Head), recordsDir)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(editTimes)
	if err != nil {
		return nil, err
	}
	// As in SyncWorktrees, the state directory may be read-only.
	_ = state.ReplaceFile(path, data)
	entries, _ := os.ReadDir(editsDir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > stateRetention {
			_ = os.Remove(filepath.Join(editsDir, entry.Name()))
		}
	}
	return editTimes, nil
}
