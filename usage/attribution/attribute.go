package attribution

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/unicode/norm"

	"majordomus/usage"
)

// Attributor attributes requests to tasks. It is safe for concurrent use. Its
// fields must not change after the first call.
type Attributor struct {
	TaskResolver
	Worktrees []Worktree
	Bindings  []Binding
	// Grace is the maximum time from a session's end to a branch switch for the session to count as a lead-in.
	Grace time.Duration
	// ProbeDir returns the state of dir, a path with forward slashes. If it is nil, every directory exists.
	ProbeDir func(dir string) DirState
	// ResolveSymlinks returns dir with symbolic links resolved. It may be nil.
	ResolveSymlinks func(dir string) string
	// ReadEditTimes returns the modification times of the uncommitted files that came along with move. It may be nil.
	ReadEditTimes func(worktree *Worktree, move ReflogEvent) []usage.Instant

	mu             sync.Mutex
	worktreesByDir map[string]*Worktree
	locations      map[string]location
	timelines      map[*Worktree]*timeline
	branchTasks    map[string]usage.Task
}

// Result is the attribution of one request.
type Result struct {
	// Task is zero if the request is unattributed.
	Task usage.Task
	Via  usage.AttributionMethod
	// BranchTask is the task of the branch on which a request was made that follows to another branch.
	BranchTask usage.Task
	// IsProvisional is true if a later branch switch or request of the session may change Task.
	IsProvisional bool
}

// Attribute returns the task of record, which session made.
// worktree is the result of [Attributor.FindWorktree], or nil for a record with no directory.
func (a *Attributor) Attribute(record *usage.Record, worktree *Worktree, session Session) Result {
	if name := record.Labels.Task.Name; name != "" {
		return Result{Task: a.ResolveName(name), Via: usage.ViaDeclared}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.attributeByHistory(record, worktree, session)
}

func (a *Attributor) attributeByHistory(record *usage.Record, worktree *Worktree, session Session) Result {
	history := a.getTimeline(worktree)
	branch, via, index := a.findBranch(record, worktree, history)
	if branch == "" && via == usage.ViaClient {
		return Result{} // The branch is unknown, which differs from a detached HEAD.
	}
	if task, ok := history.findStartedTask(branch, record.Time, record.Time); ok {
		return Result{Task: task, Via: usage.ViaStarted}
	}
	var result Result
	if task := a.getBranchTask(branch); task.Name != "" {
		result = Result{Task: task, Via: via}
	}
	if index < 0 {
		return result
	}
	search := leadInSearch{Attributor: a, worktree: worktree, history: history, session: session, timestamp: record.Time}
	if current := &history.checkouts[index]; result.Task.Name != "" && (current.lastCommit != 0 || !search.canPassOn(current)) {
		return result
	}
	if moved := search.followSession(index); moved.Task.Name != "" {
		return Result{Task: moved.Task, Via: usage.ViaLeadIn, IsProvisional: moved.IsProvisional}
	}
	owner, isProvisional := search.findOwner(history.checkouts[index:])
	if owner.branch != branch {
		task, _ := search.findLeadInTask(owner)
		result = Result{Task: task, Via: usage.ViaLeadIn, BranchTask: result.Task}
	}
	result.IsProvisional = isProvisional
	return result
}

func (a *Attributor) getTimeline(worktree *Worktree) *timeline {
	return memoizeValue(&a.timelines, worktree, a.buildTimeline)
}

func (a *Attributor) getBranchTask(branch string) usage.Task {
	return memoizeValue(&a.branchTasks, branch, a.ResolveBranch)
}

// findBranch returns the branch of record, the source of that information, and the index of its checkout or -1.
func (a *Attributor) findBranch(record *usage.Record, worktree *Worktree, history *timeline) (string, usage.AttributionMethod, int) {
	loggedBranch := ""
	if record.Branch != "HEAD" { // Agents log HEAD when it is detached.
		loggedBranch = history.findCurrentName(strings.TrimPrefix(record.Branch, "refs/heads/"), record.Time)
	}
	if worktree == nil {
		return loggedBranch, usage.ViaClient, -1
	}
	index := history.findCheckout(record.Time, loggedBranch)
	if index < 0 {
		if loggedBranch == "" && len(history.checkouts) <= 1 {
			return worktree.Branch, usage.ViaReflog, -1
		}
		return loggedBranch, usage.ViaClient, -1
	}
	current := &history.checkouts[index]
	isReflogIncomplete := current.uncertain || a.findLocation(record.Dir).isMissing ||
		worktree.Removed && worktree.LastSeen != 0 && record.Time > worktree.LastSeen
	if isReflogIncomplete && loggedBranch != "" && loggedBranch != current.branch {
		return loggedBranch, usage.ViaClient, -1
	}
	return current.branch, usage.ViaReflog, index
}

func memoizeValue[K comparable, V any](cache *map[K]V, key K, compute func(K) V) V {
	if value, ok := (*cache)[key]; ok {
		return value
	}
	if *cache == nil {
		*cache = map[K]V{}
	}
	(*cache)[key] = compute(key)
	return (*cache)[key]
}

// Worktree is a directory in which the repository is or was checked out.
type Worktree struct {
	Dir string
	// AliasOf is the worktree's real directory if Dir is another path of it, as in a container.
	AliasOf string
	// Branch is the current branch. For a detached HEAD the caller may supply the branch that it represents, as CI does.
	Branch string
	Reflog []ReflogEvent
	// Removed is true if the worktree was removed.
	Removed bool
	// LastSeen is when a removed worktree's reflog was last read, or 0.
	LastSeen usage.Instant
}

// GetRealDir returns the directory that identifies w among its aliases.
func (w *Worktree) GetRealDir() string { return cmp.Or(w.AliasOf, w.Dir) }

// DirState is the state of a directory on disk.
type DirState int

// The directory states.
const (
	DirExists DirState = iota
	DirMissing
	DirRepository // The directory contains a .git entry.
	DirSubmodule  // Like DirRepository, and the enclosing repository lists it as a submodule.
)

type location struct {
	worktree *Worktree
	// isMissing is true for a missing subdirectory of the worktree, which may have been a worktree itself.
	isMissing bool
	// superproject is set instead of worktree for a directory in one of its submodules.
	superproject *Worktree
}

// FindWorktree returns the innermost worktree that contains dir. A directory of a nested repository or submodule has none.
func (a *Attributor) FindWorktree(dir string) (worktree *Worktree, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	worktree = a.findLocation(dir).worktree
	return worktree, worktree != nil
}

// FindSuperproject returns the worktree that has dir in one of its submodules, or nil.
func (a *Attributor) FindSuperproject(dir string) *Worktree {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.findLocation(dir).superproject
}

func (a *Attributor) findLocation(dir string) location {
	return memoizeValue(&a.locations, dir, func(dir string) location {
		if dir == "" {
			return location{}
		}
		if a.ResolveSymlinks != nil {
			if found := a.searchAncestors(a.ResolveSymlinks(dir)); found != (location{}) {
				return found
			}
		}
		if found := a.searchAncestors(dir); found != (location{}) {
			return found
		}
		return a.searchAncestors(toDrivePath(dir))
	})
}

// searchAncestors walks up from dir to a worktree root. It probes the directories in
// between only after finding one, so that other projects' directories are never accessed.
func (a *Attributor) searchAncestors(dir string) location {
	var subdirs []string
	for dir = cleanPath(dir); dir != "" && dir != "/"; dir = dir[:max(strings.LastIndexByte(dir, '/'), 0)] {
		found := location{worktree: a.findWorktreeByRoot(dir)}
		switch {
		case found.worktree == nil:
			subdirs = append(subdirs, dir)
			continue
		case a.ProbeDir == nil:
			return found
		case found.worktree.Removed && a.ProbeDir(dir) >= DirRepository:
			return location{}
		}
		for _, subdir := range slices.Backward(subdirs) {
			switch a.ProbeDir(subdir) {
			case DirRepository:
				return location{}
			case DirSubmodule:
				return location{superproject: found.worktree}
			case DirMissing:
				found.isMissing = !found.worktree.Removed
			}
		}
		return found
	}
	return location{}
}

func (a *Attributor) findWorktreeByRoot(dir string) *Worktree {
	if a.worktreesByDir == nil {
		a.worktreesByDir = make(map[string]*Worktree, len(a.Worktrees))
		for i, worktree := range a.Worktrees {
			key := foldPath(cleanPath(worktree.Dir))
			if other := a.worktreesByDir[key]; worktree.Dir != "" && (other == nil || other.Removed) {
				a.worktreesByDir[key] = &a.Worktrees[i]
			}
		}
	}
	return a.worktreesByDir[foldPath(dir)]
}

// cleanPath returns dir as a clean path with forward slashes.
func cleanPath(dir string) string {
	if hasDrive(dir) || strings.HasPrefix(dir, `\\`) {
		dir = strings.TrimPrefix(strings.ReplaceAll(dir, `\`, "/"), "//?/")
		if share, ok := strings.CutPrefix(dir, "UNC/"); ok {
			dir = "//" + share
		}
	}
	if strings.HasPrefix(dir, "//") {
		return "/" + path.Clean(dir) // A UNC path keeps both slashes.
	}
	return path.Clean(dir)
}

// foldPath returns the canonical form of a clean path: Windows ignores case, also on the
// drives that WSL and Cygwin mount, and macOS ignores Unicode normalization.
func foldPath(dir string) string {
	isMountedDrive := (strings.HasPrefix(dir, "/mnt/") || strings.HasPrefix(dir, "/cygdrive/")) && toDrivePath(dir) != ""
	if hasDrive(dir) || strings.HasPrefix(dir, "//") || isMountedDrive {
		dir = strings.ToLower(dir)
	}
	return norm.NFC.String(dir)
}

// toDrivePath converts Git Bash's /c/x, Cygwin's /cygdrive/c/x and WSL's /mnt/c/x to c:/x, and any other path to "".
func toDrivePath(dir string) string {
	dir = strings.TrimPrefix(strings.TrimPrefix(dir, "/cygdrive"), "/mnt")
	if len(dir) < 3 || dir[0] != '/' || dir[2] != '/' {
		return ""
	}
	return dir[1:2] + ":" + dir[2:]
}

func hasDrive(dir string) bool { return len(dir) >= 2 && dir[1] == ':' }
