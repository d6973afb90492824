package ingest

import (
	"math"
	"os"
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

// appendDependent appends a record whose task depends on the other requests of its session:
// that of a sub-agent in worktree or, if worktree is nil, one that was made in a submodule.
func (in *Ingester) appendDependent(entries []entry, record *usage.Record, worktree *attribution.Worktree, from origin) []entry {
	located, worktree, isLocal := in.Sessions.relocateRecord(record, worktree)
	if !isLocal && from.task.Name == "" {
		in.Summary.addForeign(record)
		in.Sessions.markForeign(record.Labels.Session)
		return entries
	}
	in.Sessions.recordRequest(located, worktree)
	return append(entries, entry{Record: located, worktree: worktree, isLocated: isLocal})
}

// relocateRecord returns record and its worktree as attribution must read them. A request from an anonymous worktree
// or, if worktree is nil, from a submodule counts as made where the session's root agent is. It does not modify record.
func (s *Sessions) relocateRecord(record *usage.Record, worktree *attribution.Worktree) (_ *usage.Record, _ *attribution.Worktree, isLocal bool) {
	attributor := s.workspace.attributor
	root, rootBranch := s.findRootWorktree(record.Labels.Session, record.Time)
	copyRecord := func(dir, branch string) *usage.Record {
		relocated := *record
		relocated.Dir = dir
		relocated.Branch = branch
		return &relocated
	}
	switch {
	case worktree == nil && (root == nil || attributor.FindSuperproject(record.Dir) == nil):
		return record, nil, false
	case worktree == nil:
	case root != nil && root.GetRealDir() == worktree.GetRealDir():
		return record, worktree, true
	case !attributor.IsAnonymous(worktree, record.Time):
		if root != nil && record.SideChain { // the log has the parent's branch
			return copyRecord(record.Dir, ""), worktree, true
		}
		return record, worktree, true
	case root == nil && record.SideChain && record.Branch != "" && record.Branch != "HEAD" && !attribution.IsGeneratedBranch(record.Branch):
		return record, nil, true
	case root == nil:
		return record, worktree, true
	}
	return copyRecord(root.Dir, rootBranch), root, true
}

// findRootWorktree returns the worktree and, if known, the branch of the root agent of session id at timestamp. It may return nil.
func (s *Sessions) findRootWorktree(id string, timestamp usage.Instant) (worktree *attribution.Worktree, branch string) {
	if id == "" {
		return nil, ""
	}
	session := s.getSession(id)
	if visit, ok := session.getActivity().FindRootVisit(timestamp); ok {
		return s.workspace.findWorktree(visit.Dir, ""), visit.Branch
	}
	return s.workspace.findWorktree(session.Dir, ""), ""
}

// ResolveTask is like [Workspace.ResolveTaskOrKey] for a hook of session id. For the name "" in
// an anonymous worktree, it returns the task of the session's root agent, whose sub-agent works here.
func (s *Sessions) ResolveTask(id, name string) (usage.Task, error) {
	const farFuture = math.MaxInt64 / 2
	if name == "" && s.workspace.attributor.IsAnonymous(s.workspace.worktree, farFuture) {
		if root, _ := s.findRootWorktree(id, farFuture); root != nil && !root.Removed {
			return s.workspace.Bindings.GetWorktreeTask(root), nil
		}
	}
	return s.workspace.ResolveTaskOrKey(name)
}

// IsSubmodule reports whether the .gitmodules of the repository that encloses dir has an entry with its path.
func IsSubmodule(dir string) bool {
	root := filepath.Dir(dir)
	for ; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			break
		}
	}
	relativePath, _ := filepath.Rel(root, dir)
	modules, _ := os.ReadFile(filepath.Join(root, ".gitmodules")) // git reads no submodule from an unreadable file either
	for line := range strings.Lines(string(modules)) {
		key, value, _ := strings.Cut(line, "=")
		if strings.EqualFold(strings.TrimSpace(key), "path") && filepath.Clean(strings.Trim(value, " \t\r\n\"")) == relativePath {
			return true
		}
	}
	return false
}
