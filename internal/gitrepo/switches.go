package gitrepo

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

// ClassifySwitches sets the BranchState of the recent switches in moves that lack one.
func (r *Repo) ClassifySwitches(moves []attribution.ReflogEvent) error {
	const maxMoveCount = 512 // bounds the cost of the first call in an old clone
	moves = moves[max(len(moves)-maxMoveCount, 0):]
	findDefault := sync.OnceValues(func() (Branch, error) { return r.FindDefaultBranch("") })
	for i, move := range moves {
		if move.Kind != attribution.Switch || move.BranchState != attribution.BranchUnknown || move.Branch == "" || move.Head == "" {
			continue
		}
		defaultBranch, err := findDefault()
		if err != nil {
			return err
		}
		currentName := move.Branch
		for _, later := range moves[i+1:] {
			if later.Kind == attribution.Rename && later.OldBranch == currentName && later.Created <= move.Time {
				currentName = later.Branch
			}
		}
		moves[i].BranchState, err = r.readBranchState(currentName, move, defaultBranch.Tip)
		if err != nil {
			return err
		}
	}
	return nil
}

// readBranchState returns the state at move of the branch that is now called name, from that branch's reflog.
func (r *Repo) readBranchState(name string, move attribution.ReflogEvent, defaultTip ID) (attribution.BranchState, error) {
	isFound, isNew := false, false
	visitEntry := func(entry reflogEntry) bool {
		isFound = isFound || entry.timestamp <= move.Time && entry.newID == ID(move.Head)
		if !isFound {
			return entry.timestamp >= move.Time
		}
		for _, prefix := range []string{"branch: Created from ", "branch: Reset to "} {
			if startPoint, ok := strings.CutPrefix(entry.message, prefix); ok {
				isNew = entry.newID == defaultTip || !r.isFetchedBranch(startPoint, move.Branch)
				return false
			}
		}
		return addsNoCommit(entry.message)
	}
	if isRefName(localRefPrefix + name) {
		if err := r.refs.walkReflog(r.GitDir, localRefPrefix+name, visitEntry); err != nil {
			return attribution.BranchUnknown, err
		}
	}
	// A deleted branch has no reflog. Creating a branch usually leaves HEAD's commit unchanged.
	if isNew || !isFound && (move.KeepsHead || ID(move.Head) == defaultTip || attribution.IsGeneratedBranch(move.Branch)) {
		return attribution.BranchNew, nil
	}
	return attribution.BranchHasCommits, nil
}

// isFetchedBranch reports whether startPoint, as the user typed it, is a remote's copy of branch or a pull request.
func (r *Repo) isFetchedBranch(startPoint, branch string) bool {
	remote, name := r.splitRemote(strings.TrimPrefix(strings.TrimPrefix(startPoint, "refs/"), "remotes/"))
	isReviewRef := strings.HasPrefix(name, "pr/") || strings.HasPrefix(name, "pull/") || strings.HasPrefix(name, "merge-requests/")
	return startPoint == "FETCH_HEAD" || remote != "" && (name == branch || isReviewRef)
}

// addsNoCommit reports whether the entry of a branch's reflog with message leaves the branch without a new commit of its own.
func addsNoCommit(message string) bool {
	action, detail, _ := strings.Cut(message, ": ")
	return action == "Branch" || action == "reset" || strings.HasPrefix(detail, "Fast-forward") || strings.HasSuffix(action, "(finish)")
}

// findBranchAt returns the local branch that HEAD was most likely on at entry of its reflog, or "" if none had that commit.
// A branch whose reflog has the same entry, or was created in that second, is preferred, and then the default branch.
// nextBranch, which HEAD was on afterwards, qualifies only by the same entry.
func (r *Repo) findBranchAt(entry reflogEntry, nextBranch string) (string, error) {
	branches, err := r.ListBranches()
	if err != nil {
		return "", err
	}
	defaultBranch, err := r.FindDefaultBranch("")
	if err != nil {
		return "", err
	}
	bestName, bestScore := "", 0
	for _, branch := range branches {
		if branch.Remote != "" {
			continue
		}
		score := 0
		err := r.refs.walkReflog(r.GitDir, localRefPrefix+branch.Name, func(other reflogEntry) bool {
			switch {
			case other.timestamp > entry.timestamp || other.newID != entry.newID:
			case other == entry:
				score = 4
			case branch.Name == nextBranch:
			case other.timestamp == entry.timestamp && branch.Name != defaultBranch.Name:
				score = max(score, 3)
			case branch.Name == defaultBranch.Name:
				score = max(score, 2)
			default:
				score = max(score, 1)
			}
			return other.timestamp >= entry.timestamp
		})
		if err != nil {
			return "", err
		}
		if score > bestScore {
			bestName, bestScore = branch.Name, score
		}
	}
	return bestName, nil
}

// ListEditTimes returns the sorted, distinct modification times of the files in the worktree at dir that
// are untracked or differ from the commit since. It skips ignored files, submodules and the paths under excludedDir.
func (r *Repo) ListEditTimes(dir string, since ID, excludedDir string) ([]usage.Instant, error) {
	var editTimes []usage.Instant
	for _, args := range [][]string{
		{"diff", "--name-only", "--no-renames", "--no-relative", "--ignore-submodules", "-z", string(since), "--"},
		{"ls-files", "--others", "--exclude-standard", "-z"},
	} {
		paths, err := r.runGitInWorktree(dir, args)
		if err != nil {
			return nil, err
		}
		for path := range strings.SplitSeq(string(paths), "\x00") {
			if path == "" || strings.HasPrefix(path, excludedDir+"/") {
				continue
			}
			info, err := os.Lstat(filepath.Join(dir, path))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			if err == nil && !info.IsDir() {
				editTimes = append(editTimes, usage.Instant(info.ModTime().Unix()*1000))
			}
		}
	}
	slices.Sort(editTimes)
	return slices.Compact(editTimes), nil
}

// runGitInWorktree is like [Repo.RunGit] for any worktree of the repository. It ignores the index that a hook was given.
func (r *Repo) runGitInWorktree(dir string, args []string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := r.newCommand(args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	cmd.Env = slices.DeleteFunc(cmd.Env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_INDEX_FILE" || dir != r.Root && (name == "GIT_DIR" || name == "GIT_WORK_TREE")
	})
	stdout, err := cmd.Output()
	if err != nil {
		return nil, newGitError(args, stderr.String(), err)
	}
	return stdout, nil
}
