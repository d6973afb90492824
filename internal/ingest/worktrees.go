package ingest

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// worktreeHistory is the saved branch history of a worktree. Removing a worktree deletes its reflog.
type worktreeHistory struct {
	Dir      string                    `json:"dir"`
	Branch   string                    `json:"branch"`
	Moves    []attribution.ReflogEvent `json:"moves"`
	LastSeen usage.Instant             `json:"seen"`
	// ReflogVersion and RenamesVersion identify the files that Moves is up to date with.
	ReflogVersion  string `json:"reflog_version,omitempty"`
	RenamesVersion string `json:"renames_version,omitempty"`
}

func getHistoryDir(repository *load.Repository) string {
	return filepath.Join(repository.StateDir, "worktrees")
}

// getLastMoveTime returns the time from which the reflog must be read again, or zero.
func (h worktreeHistory) getLastMoveTime() usage.Instant {
	if len(h.Moves) == 0 {
		return 0
	}
	return h.Moves[len(h.Moves)-1].Time
}

// isSame reports whether h and other differ at most in LastSeen.
func (h worktreeHistory) isSame(other worktreeHistory) bool {
	return h.Branch == other.Branch && h.ReflogVersion == other.ReflogVersion && h.RenamesVersion == other.RenamesVersion && slices.Equal(h.Moves, other.Moves)
}

// SaveWorktrees is [SyncWorktrees] for a caller that needs no result. It returns at once if no worktree has changed within the hour.
func SaveWorktrees(repository *load.Repository) error {
	const cacheSlot = "saved worktrees"
	cache := state.NewCache(repository.StateDir)
	version := repository.GetWorktreesVersion()
	buildKey := func() string {
		return version + time.Now().Truncate(time.Hour).String() + state.GetFileVersion(getHistoryDir(repository))
	}
	if _, isSaved := cache.Get(cacheSlot, buildKey()); isSaved {
		return nil
	}
	_, err := SyncWorktrees(repository)
	if err == nil && version != "" {
		cache.Put(cacheSlot, buildKey(), nil)
	}
	return err
}

// SyncWorktrees saves the branch history of every worktree, and returns the worktrees, including removed ones.
// It takes no lock, and ignores write errors because the state directory may be read-only.
func SyncWorktrees(repository *load.Repository) (worktrees []attribution.Worktree, err error) {
	historyDir := getHistoryDir(repository)
	histories, err := readWorktreeHistories(historyDir)
	if err != nil {
		return nil, err
	}
	existing, err := repository.ListWorktrees()
	if err != nil {
		return nil, err
	}
	now := usage.NewInstant(time.Now())
	renamesVersion := repository.GetRenamesVersion()
	hasRenames := func(saved worktreeHistory) bool {
		return renamesVersion != "" && saved.RenamesVersion == renamesVersion
	}
	renamesSince := usage.Instant(math.MaxInt64)
	for _, worktree := range existing {
		if saved := histories[worktree.Dir]; !hasRenames(saved) {
			renamesSince = min(renamesSince, saved.getLastMoveTime())
		}
	}
	var newRenames []attribution.ReflogEvent
	if renamesSince != math.MaxInt64 {
		newRenames, err = repository.ListRenames(renamesSince)
		if err != nil {
			return nil, err
		}
	}
	for _, worktree := range existing {
		saved := histories[worktree.Dir]
		delete(histories, worktree.Dir)
		history := worktreeHistory{
			Dir: worktree.Dir, Branch: worktree.Branch, Moves: saved.Moves, LastSeen: now,
			ReflogVersion: repository.GetReflogVersion(worktree.GitDir), RenamesVersion: renamesVersion,
		}
		if !hasRenames(saved) {
			history.Moves, err = readMoves(repository, worktree, saved, newRenames)
		} else if history.ReflogVersion == "" || history.ReflogVersion != saved.ReflogVersion || history.Branch != saved.Branch {
			history.Moves, err = readMoves(repository, worktree, saved, saved.Moves)
		}
		if err != nil && worktree.GitDir == repository.GitDir {
			return nil, err
		} else if err != nil { // for another worktree the saved history is the fallback, and the next call retries
			history.ReflogVersion, history.RenamesVersion, err = "", "", nil
		}
		if !history.isSame(saved) || now > saved.LastSeen.Add(time.Hour) {
			data, err := json.Marshal(history)
			if err == nil {
				_ = state.ReplaceFile(filepath.Join(historyDir, state.HashFileName(worktree.Dir)), data)
			}
		}
		worktrees = append(worktrees, attribution.Worktree{Dir: worktree.Dir, Branch: worktree.Branch, Reflog: history.Moves})
	}
	for dir, removed := range histories {
		if now > removed.LastSeen.Add(stateRetention) {
			_ = os.Remove(filepath.Join(historyDir, state.HashFileName(dir)))
		}
		worktrees = append(worktrees, attribution.Worktree{Dir: dir, Branch: removed.Branch, Reflog: removed.Moves, Removed: true, LastSeen: removed.LastSeen})
	}
	return worktrees, nil
}

// readMoves returns saved.Moves with the new entries of the worktree's reflog and of renames. After an error it returns what is known.
func readMoves(repository *load.Repository, worktree gitrepo.Worktree, saved worktreeHistory, renames []attribution.ReflogEvent) ([]attribution.ReflogEvent, error) {
	newMoves, readErr := repository.ReadWorktreeHistory(worktree, saved.getLastMoveTime(), renames)
	moves := attribution.MergeReflogEvents(slices.Clone(saved.Moves), newMoves)
	classifyErr := repository.ClassifySwitches(moves)
	attribution.DropOldHeads(moves)
	return moves, cmp.Or(readErr, classifyErr)
}

// readWorktreeHistories returns the histories in dir by worktree path, and skips temporary and truncated files.
// A read error is returned: without its history, the usage of a removed worktree would be skipped as foreign.
func readWorktreeHistories(dir string) (map[string]worktreeHistory, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, err
	}
	histories := map[string]worktreeHistory{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) && filepath.Ext(entry.Name()) == "" {
			return nil, err
		}
		var history worktreeHistory
		if json.Unmarshal(data, &history) == nil && entry.Name() == state.HashFileName(history.Dir) {
			histories[history.Dir] = history
		}
	}
	return histories, nil
}

// listWorktrees returns all worktrees, preceded by a copy of the current one for each of aliasDirs.
func listWorktrees(checkout *load.Checkout, aliasDirs []string) (worktrees []attribution.Worktree, currentIndex int, err error) {
	worktrees, err = SyncWorktrees(checkout.Repository)
	if err != nil {
		return nil, 0, err
	}
	currentIndex = slices.IndexFunc(worktrees, func(w attribution.Worktree) bool { return w.Dir == checkout.Root && !w.Removed })
	if currentIndex < 0 {
		currentIndex = len(worktrees)
		worktrees = append(worktrees, attribution.Worktree{Dir: checkout.Root})
	}
	worktrees[currentIndex].Branch = checkout.Branch
	alias := worktrees[currentIndex]
	alias.AliasOf = alias.Dir
	for _, dir := range aliasDirs {
		alias.Dir = dir
		worktrees = slices.Insert(worktrees, 0, alias)
	}
	return worktrees, currentIndex + len(aliasDirs), nil
}

func probeDirectory(dir string) attribution.DirState {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil && IsSubmodule(dir) {
		return attribution.DirSubmodule
	} else if err == nil {
		return attribution.DirRepository
	}
	if _, err := os.Stat(dir); err != nil {
		return attribution.DirMissing
	}
	return attribution.DirExists
}

func resolveSymlinks(dir string) string {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		return resolved
	}
	return dir
}

// applyRenames gives each newly renamed branch the usage that was ingested under its old name.
func applyRenames(workspace *Workspace) error {
	for _, move := range workspace.worktree.Reflog {
		if move.Kind != attribution.Rename {
			continue
		}
		key := move.Time.String() + " " + move.OldBranch
		if isApplied, _ := workspace.Store.Renames.Get(key); isApplied {
			continue
		}
		workspace.Store.Renames.Put(key, true)
		if err := applyRename(workspace, move); err != nil {
			return err
		}
	}
	return nil
}

// applyRename relabels pending usage. Flushed segments are immutable, so both names claim those that are not merged.
func applyRename(workspace *Workspace, rename attribution.ReflogEvent) error {
	newTask := workspace.attributor.ResolveBranch(rename.Branch)
	if newTask.Name == "" {
		return nil
	}
	hasOldName := func(file ledger.File) bool {
		return file.Task == usage.Task{Name: rename.OldBranch, Kind: usage.BranchTask}
	}
	unmerged, err := workspace.Checkout.Base.RemoveKnownSegments(ledger.NewSegments(workspace.Store.Flushed.ListFiles(hasOldName)))
	if err != nil {
		return err
	}
	flushed, err := ledger.ReadUnsettled(unmerged, nil)
	if err != nil {
		return err
	}
	// Another branch may have had the old name before this one was created, or after the rename.
	isAffected := func(request *usage.Request) bool {
		return request.Time/1000 <= rename.Time/1000 && (request.Time >= rename.Created || request.Labels.Via == usage.ViaLeadIn)
	}
	return workspace.rewritePending(hasOldName, func(pending *usage.Set) {
		for request := range flushed.Requests.Where(isAffected) {
			pending.Add(*request)
		}
		for request := range pending.Where(isAffected) {
			request.Labels = withTask(request.Labels, &usage.Labels{Task: newTask, Via: request.Labels.Via})
		}
	})
}
