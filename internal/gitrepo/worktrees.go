package gitrepo

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Worktree is a checkout of the repository. Branch and Head have the same meaning as in [Repo.ReadHead].
type Worktree struct {
	Dir, GitDir, Branch string
	Head                ID
}

// ListWorktrees returns the main worktree, unless the repository is bare, and then the
// linked worktrees, including those whose directory was deleted.
func (r *Repo) ListWorktrees() ([]Worktree, error) {
	linkedDirs, err := r.listLinkedGitDirs()
	if err != nil {
		return nil, err
	}
	candidates := []Worktree{{Dir: r.findMainWorktreeDir(findWorktreeDir(r.CommonDir)), GitDir: r.CommonDir}}
	for _, gitDir := range linkedDirs {
		candidates = append(candidates, Worktree{Dir: findWorktreeDir(gitDir), GitDir: gitDir})
	}
	var worktrees []Worktree
	for _, worktree := range candidates {
		isCurrent := worktree.GitDir == r.GitDir
		if isCurrent {
			worktree.Dir = r.Root // the path that git recorded is stale if the directory was moved
		}
		if worktree.Dir == "" {
			continue
		}
		worktree.Branch, worktree.Head, err = r.readWorktreeHead(worktree.GitDir)
		// Another worktree may be partly created or corrupt. That must not fail commands in this one.
		if err != nil && isCurrent {
			return nil, err
		}
		worktrees = append(worktrees, worktree)
	}
	return worktrees, nil
}

func (r *Repo) listLinkedGitDirs() (gitDirs []string, err error) {
	entries, err := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		gitDirs = append(gitDirs, filepath.Join(r.CommonDir, "worktrees", entry.Name()))
	}
	return gitDirs, err
}

// ListRenames returns the renames of all branches at or after since, oldest first for each branch.
func (r *Repo) ListRenames(since usage.Instant) ([]attribution.ReflogEvent, error) {
	renames, err := r.refs.listRenames(since - since%1000)
	slices.Reverse(renames) // renames within one second have equal timestamps, so their order matters
	return renames, err
}

// ReadWorktreeHistory returns the branch switches and commits in a worktree's reflog, and the elements of
// renames, at or after since. renames is the result of [Repo.ListRenames]. Its cost is proportional to those
// entries, so pass the time of the previous call and combine the results with [attribution.MergeReflogEvents].
func (r *Repo) ReadWorktreeHistory(worktree Worktree, since usage.Instant, renames []attribution.ReflogEvent) ([]attribution.ReflogEvent, error) {
	since -= since % 1000 // reflog timestamps are whole seconds
	renames = slices.DeleteFunc(slices.Clone(renames), func(event attribution.ReflogEvent) bool {
		return event.Kind != attribution.Rename || event.Time < since
	})
	parser := headReflogParser{repo: r, branch: worktree.Branch, isCertain: true, since: since, renames: renames}
	if err := r.refs.walkReflog(worktree.GitDir, "HEAD", parser.visitEntry); err != nil {
		return nil, err
	}
	if err := parser.finish(); err != nil {
		return nil, err
	}
	slices.Reverse(parser.moves)
	return attribution.MergeReflogEvents(nil, append(parser.moves, renames...)), nil
}

// headReflogParser converts a HEAD reflog to moves, newest first. A checkout entry records
// its source exactly, but its target as the user typed it, which may be a tag or a commit.
// So only the next checkout shows whether HEAD was on a branch.
type headReflogParser struct {
	repo    *Repo
	since   usage.Instant
	renames []attribution.ReflogEvent
	moves   []attribution.ReflogEvent
	err     error

	// branch is the branch before the entries visited so far. isCertain is false
	// before a rebase, which may have been started from another branch.
	branch    string
	isCertain bool
	// preRebaseID is the commit of HEAD before such a rebase.
	preRebaseID ID
	// completeFrom is the time from which moves is complete, or 0 before the first entry.
	completeFrom usage.Instant
	// entry is the oldest entry visited so far. isSwitchEntry is true if it produced the last of moves, which is a switch.
	entry         reflogEntry
	isSwitchEntry bool
	// isBranchUnknown is true before a checkout whose entry names no branch. branch is then the one that it checked out.
	isBranchUnknown bool
}

// visitEntry reports whether the parser needs older entries.
func (p *headReflogParser) visitEntry(entry reflogEntry) bool {
	if p.isSwitchEntry {
		p.moves[len(p.moves)-1].KeepsHead = entry.newID == p.entry.newID
	}
	p.entry = entry
	p.isSwitchEntry = false
	if p.isCertain && entry.timestamp < p.since && (p.completeFrom == 0 || entry.timestamp < p.completeFrom) {
		if p.completeFrom == 0 || p.since < p.completeFrom {
			p.completeFrom = p.since
		}
		return false
	}
	if p.completeFrom != 0 {
		entry.timestamp = min(entry.timestamp, p.completeFrom) // if the clock was set back, entry order takes precedence
	}
	p.completeFrom = entry.timestamp
	if !p.isCertain && p.preRebaseID == "" {
		p.preRebaseID = entry.newID
	}

	action, detail, hasDetail := strings.Cut(entry.message, ": ")
	if !hasDetail { // git trims the space before an empty commit message
		action, hasDetail = strings.CutSuffix(action, ":")
	}
	command, _, _ := strings.Cut(action, " ")
	switch {
	case action == "commit (initial)": // may follow checkout --orphan, which has no reflog entry
		p.addMove(attribution.ReflogEvent{Kind: attribution.Commit})
		p.addSwitchFromUnknownBranch()
	case command == "commit" || command == "cherry-pick" || command == "revert" || action == "am":
		if len(p.moves) == 0 || p.moves[len(p.moves)-1].Kind != attribution.Commit {
			p.addMove(attribution.ReflogEvent{Kind: attribution.Commit})
		}
	case strings.HasPrefix(detail, "moving from ") && action == "checkout":
		source, target, _ := strings.Cut(strings.TrimPrefix(detail, "moving from "), " to ")
		p.err = p.addCheckout(source, target)
	case strings.HasSuffix(action, "(start)") || action == "rebase" && strings.HasPrefix(detail, "checkout ") || entry.message == "":
		p.addSwitchFromUnknownBranch()
	case !hasDetail: // a checkout logs only the value of GIT_REFLOG_ACTION, if that is set
		p.addSwitchFromUnknownBranch()
		p.isBranchUnknown = true
	case strings.HasPrefix(detail, "returning to "+localRefPrefix):
		p.setBranch(strings.TrimPrefix(detail, "returning to "+localRefPrefix))
	default:
		p.addRename(entry)
	}
	return p.err == nil
}

func (p *headReflogParser) setBranch(branch string) {
	p.branch = branch
	p.isCertain = true
	p.isBranchUnknown = false
}

// resolveUnknownBranch replaces an unknown branch with the one that the branches' reflogs show at p.entry.
func (p *headReflogParser) resolveUnknownBranch() {
	if p.isBranchUnknown {
		p.branch, p.err = p.repo.findBranchAt(p.entry, p.branch)
		p.isBranchUnknown = false
	}
}

func (p *headReflogParser) addMove(move attribution.ReflogEvent) {
	move.Time = p.completeFrom
	move.Branch = strings.Clone(move.Branch)
	if move.Kind != attribution.Rename {
		move.Head = strings.Clone(string(p.entry.newID))
	}
	p.isSwitchEntry = p.isSwitchEntry || move.Kind == attribution.Switch
	p.moves = append(p.moves, move)
}

// addSwitchFromUnknownBranch handles an entry that does not record the previous branch.
func (p *headReflogParser) addSwitchFromUnknownBranch() {
	p.resolveUnknownBranch()
	p.addMove(attribution.ReflogEvent{Kind: attribution.Switch, Branch: p.branch})
	p.isCertain = false
	p.preRebaseID = ""
}

func (p *headReflogParser) addCheckout(source, target string) error {
	if p.isBranchUnknown {
		p.branch = ""
	}
	move := attribution.ReflogEvent{Kind: attribution.Switch, Branch: p.branch}
	if target != p.branch && (!p.isCertain || p.branch != "") {
		isBranch, err := p.repo.wasBranchName(target)
		switch {
		case err != nil:
			return err
		case isBranch:
			// If the next checkout certainly left another branch, git has expired the entries in between.
			move.Branch = target
			move.Uncertain = p.isCertain
		case !p.isCertain:
			move.Branch = ""
		}
	}
	p.addMove(move)
	if p.repo.isID(source) {
		source = ""
	}
	p.setBranch(source)
	return nil
}

func (p *headReflogParser) addRename(entry reflogEntry) {
	rename, ok := parseRename(entry)
	if !ok {
		return
	}
	// The entry in the branch's own reflog also has the creation time.
	index := slices.IndexFunc(p.renames, func(r attribution.ReflogEvent) bool { return r.Time == rename.Time && r.OldBranch == rename.OldBranch })
	if index >= 0 {
		rename = p.renames[index]
	}
	p.addMove(rename)
	p.setBranch(rename.OldBranch)
}

// finish adds a move for the branch that was checked out before the oldest visited entry.
func (p *headReflogParser) finish() error {
	if p.err == nil {
		p.resolveUnknownBranch()
	}
	if p.err != nil || p.completeFrom == 0 {
		return p.err
	}
	// The rebase started on p.branch if that branch's reflog contains preRebaseID.
	move := attribution.ReflogEvent{Kind: attribution.Switch, Branch: p.branch, Uncertain: !p.isCertain && p.preRebaseID != ""}
	if move.Uncertain && isRefName(localRefPrefix+p.branch) {
		p.err = p.repo.refs.walkReflog(p.repo.GitDir, localRefPrefix+p.branch, func(entry reflogEntry) bool {
			move.Uncertain = entry.newID != p.preRebaseID
			return move.Uncertain
		})
	}
	p.addMove(move)
	return p.err
}

// wasBranchName reports whether checking out name put HEAD on a branch. A name that
// no longer resolves is assumed to be a deleted branch.
func (r *Repo) wasBranchName(name string) (bool, error) {
	if !isRefName(localRefPrefix+name) || strings.HasSuffix(name, "HEAD") {
		return false, nil
	}
	if _, id, err := r.refs.resolveRef(r.GitDir, localRefPrefix+name); id != "" || err != nil {
		return id != "", err
	}
	remote, _ := r.splitRemote(name)
	ref, _, err := r.findRef(name)
	return ref == "" && remote == "" && (!IsHex(name) || len(name) < shortIDLength), err
}
