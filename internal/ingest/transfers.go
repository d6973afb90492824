package ingest

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// This file lets usage follow its changes through a stash, or a patch from another worktree.

// transfer is the origin of changes that were moved to the current worktree.
type transfer struct {
	worktree *attribution.Worktree
	period   attribution.UncommittedPeriod
	// editTimes are the modification times of the files. A stash has none.
	editTimes []usage.Instant
}

// ClaimTransferred gives the current task the requests whose changes were moved here and are now being committed.
// stagedPaths are the files in which index differs from HEAD.
func (in *Ingester) ClaimTransferred(index *load.Revision, stagedPaths []string) error {
	const maxPathCount = 50 // bounds the cost of a large commit
	w := in.workspace
	paths := slices.DeleteFunc(slices.Clone(stagedPaths), func(path string) bool {
		return path == "" || evaluate.IsTrackingFile(w.Checkout.BaseInputs.Base, path)
	})
	paths = paths[:min(len(paths), maxPathCount)]
	if len(paths) == 0 {
		return nil
	}
	stashed, err := w.listStashTransfers(index, paths)
	task := w.Bindings.GetCurrentTask()
	if err != nil || task.Name == "" {
		return err
	}
	copied, err := w.listPatchTransfers(index, paths)
	if err != nil {
		return err
	}
	for _, source := range append(stashed, copied...) {
		if err := in.claimRequests(source, task); err != nil {
			return err
		}
	}
	in.Sessions.saveProvisional()
	return nil
}

// claimRequests gives task the requests of the sessions that made the changes of source. For a stash that is the last one.
func (in *Ingester) claimRequests(source transfer, task usage.Task) error {
	w := in.workspace
	records, err := ledger.ReadSource(w.getPendingAndRecorded(), ledger.Filter{From: max(source.period.From, source.period.To.Add(-idleTimeout)), To: source.period.To})
	if err != nil {
		return err
	}
	requests := slices.Collect(records.Requests.Where(func(request *usage.Request) bool {
		isFixed := getConfidence(request.Labels) == confidenceDeclared || request.Labels.Via == usage.ViaStarted
		return !isFixed && in.Sessions.isMadeIn(request, source.worktree, source.period)
	}))
	lastTimes := map[string]usage.Instant{}
	for _, request := range requests {
		lastTimes[request.Labels.Session] = max(lastTimes[request.Labels.Session], request.Time)
	}
	if source.editTimes == nil && len(requests) > 0 {
		source.editTimes = []usage.Instant{slices.MaxFunc(requests, usage.CompareByTime).Time}
	}
	var entries []entry
	for _, request := range requests {
		id := request.Labels.Session
		if !w.attributor.HasEditNear(source.editTimes, in.Sessions.GetStartTime(id), lastTimes[id]) {
			continue
		}
		record := &usage.Record{Request: *request}
		record.Labels = withTask(clearAttribution(request.Labels), &usage.Labels{Task: task, Via: usage.ViaLeadIn})
		entries = append(entries, entry{Record: record, isReattributed: true, isMoved: true})
		in.Sessions.provisional[id] = slices.DeleteFunc(in.Sessions.loadProvisional(id), func(period state.ProvisionalPeriod) bool {
			return period.Dir == source.worktree.Dir && source.period.From <= period.From && period.To < source.period.To
		})
	}
	return in.mergePending(entries, origin{})
}

// getSeenStashesPath returns the file that lists the stash entries which existed at a checkout since the worktree's last commit.
func getSeenStashesPath(repository *load.Repository) string {
	return filepath.Join(repository.StateDir, "edits", state.HashFileName(repository.Root+"\x00stashes"))
}

// listRecentStashes returns the newest stash entries, and those in the file at [getSeenStashesPath] that are not among the current ones.
func listRecentStashes(repository *load.Repository) (current, dropped []gitrepo.ID, err error) {
	const maxStashCount = 10
	current, err = repository.ListStashes()
	data, readErr := os.ReadFile(getSeenStashesPath(repository))
	if !errors.Is(readErr, fs.ErrNotExist) && !errors.Is(readErr, syscall.ENOTDIR) {
		err = cmp.Or(err, readErr)
	}
	for id := range strings.FieldsSeq(string(data)) {
		if !slices.Contains(current, gitrepo.ID(id)) {
			dropped = append(dropped, gitrepo.ID(id))
		}
	}
	return current[:min(len(current), maxStashCount)], dropped, err
}

// saveSeenStashes replaces the file at [getSeenStashesPath]. As in SyncWorktrees, the state directory may be read-only.
func saveSeenStashes(repository *load.Repository, ids []gitrepo.ID) {
	var data []byte
	for _, id := range ids {
		data = append(data, id+"\n"...)
	}
	_ = state.ReplaceFile(getSeenStashesPath(repository), data)
}

// recordStashes saves the stash entries, because `git stash pop` deletes its entry before the commit.
func recordStashes(repository *load.Repository) error {
	current, dropped, err := listRecentStashes(repository)
	if len(current) > 0 {
		saveSeenStashes(repository, append(current, dropped...))
	}
	return err
}

// listStashTransfers returns the origins of the stash entries that were applied to paths. An entry
// that has been dropped counts if it changes one of them, and any other if most have its content.
func (w *Workspace) listStashTransfers(index *load.Revision, paths []string) (transfers []transfer, err error) {
	current, dropped, err := listRecentStashes(w.Checkout.Repository)
	if err != nil {
		return nil, err
	} else if len(dropped) > 0 {
		saveSeenStashes(w.Checkout.Repository, current)
	}
	for i, id := range slices.Concat(dropped, current) {
		stash, err := w.Checkout.LoadStash(id)
		if errors.Is(err, gitrepo.ErrNotFound) {
			continue // git has pruned it
		} else if err != nil {
			return nil, err
		}
		changedCount, identicalCount, err := stash.CountChanges(index, paths)
		if err != nil {
			return nil, err
		}
		if i < len(dropped) && changedCount > 0 || isMajority(identicalCount, paths) {
			transfers = append(transfers, w.findStashOrigin(stash)...)
		}
	}
	return transfers, nil
}

func isMajority(count int, paths []string) bool { return 2*count > len(paths) }

// findStashOrigin returns the worktree that was on the branch of stash, if its requests can follow. Of several, only the current one counts.
func (w *Workspace) findStashOrigin(stash *load.Stash) (candidates []transfer) {
	for i := range w.attributor.Worktrees {
		worktree := &w.attributor.Worktrees[i]
		// A switch in the second of the stash follows it.
		for _, timestamp := range []usage.Instant{stash.Time - 1, stash.Time} {
			if period, ok := w.attributor.FindMovablePeriod(worktree, timestamp); ok && period.Branch == stash.Branch && worktree.AliasOf == "" {
				candidates = append(candidates, transfer{worktree: worktree, period: period})
				break
			}
		}
	}
	if len(candidates) > 1 {
		return slices.DeleteFunc(candidates, func(candidate transfer) bool { return candidate.worktree != w.worktree })
	}
	return candidates
}

// listPatchTransfers returns the other worktrees with provisional usage in which most of paths have the same, uncommitted content.
func (w *Workspace) listPatchTransfers(index *load.Revision, paths []string) (transfers []transfer, err error) {
	dirs := map[string]bool{}
	for _, periods := range w.Store.Provisional.List("") {
		for _, period := range periods {
			dirs[period.Dir] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		worktree := w.findWorktree(dir, "")
		if worktree == nil || worktree == w.worktree || worktree.Removed {
			continue
		}
		period, isMovable := w.attributor.FindMovablePeriod(worktree, w.Now)
		editTimes := findIdenticalFiles(w.worktree.Dir, worktree.Dir, paths)
		if !isMovable || !isMajority(len(editTimes), paths) {
			continue
		}
		committedPaths, err := w.listCommittedFiles(worktree.Dir, index, paths)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(editTimes, func(path string, _ usage.Instant) bool { return slices.Contains(committedPaths, path) })
		if isMajority(len(editTimes), paths) {
			transfers = append(transfers, transfer{worktree, period, slices.Collect(maps.Values(editTimes))})
		}
	}
	return transfers, nil
}

// listCommittedFiles returns those of paths that HEAD of the worktree at dir has as index does.
func (w *Workspace) listCommittedFiles(dir string, index *load.Revision, paths []string) ([]string, error) {
	worktrees, err := w.Checkout.ListWorktrees()
	i := slices.IndexFunc(worktrees, func(worktree gitrepo.Worktree) bool { return worktree.Dir == dir && worktree.Head != "" })
	if i < 0 {
		return paths, err
	}
	head, err := w.Checkout.LoadRevision(string(worktrees[i].Head))
	if err != nil {
		return nil, err
	}
	return head.ListSameFiles(index, paths)
}

// findIdenticalFiles maps those of paths that have the same content under dir and otherDir to their modification
// time under otherDir. A file that is unreadable or not regular shows no copy, and must not fail a commit elsewhere.
func findIdenticalFiles(dir, otherDir string, paths []string) map[string]usage.Instant {
	const maxFileBytes = 1 << 20
	editTimes := map[string]usage.Instant{}
	for _, path := range paths {
		other, otherErr := os.Lstat(filepath.Join(otherDir, path))
		if otherErr != nil || !other.Mode().IsRegular() || other.Size() == 0 || other.Size() > maxFileBytes {
			continue
		}
		if own, err := os.Lstat(filepath.Join(dir, path)); err != nil || own.Size() != other.Size() {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, path))
		otherData, otherErr := os.ReadFile(filepath.Join(otherDir, path))
		if err == nil && otherErr == nil && bytes.Equal(data, otherData) {
			editTimes[path] = usage.NewInstant(other.ModTime())
		}
	}
	return editTimes
}
