package ingest

import (
	"slices"

	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// FindRecordWorktree returns the worktree in which the request of record was made, or nil.
func (w *Workspace) FindRecordWorktree(record *usage.Record) *attribution.Worktree {
	if record.Dir == "" && record.DirDigest == "" {
		return nil
	}
	return w.findWorktree(record.Dir, record.DirDigest)
}

// FindWorktreeDir returns the root of the innermost worktree that contains dir, or "".
func (w *Workspace) FindWorktreeDir(dir string) string {
	if worktree := w.findWorktree(dir, ""); worktree != nil {
		return worktree.Dir
	}
	return ""
}

// ListWorktreeBranches returns the branch of each existing worktree, by its root.
func (w *Workspace) ListWorktreeBranches() map[string]string {
	branches := map[string]string{}
	for _, worktree := range w.attributor.Worktrees {
		if !worktree.Removed {
			branches[worktree.Dir] = worktree.Branch
		}
	}
	return branches
}

// ListUnlocatedRequests returns the store's requests for task since the time from, of the sessions that have no worktree
// or that includeSession selects. A session that is known only from telemetry has no worktree.
func (in *Ingester) ListUnlocatedRequests(task usage.Task, from usage.Instant, includeSession func(id string) bool) ([]*usage.Request, error) {
	filter := ledger.NewTaskFilter(task.Name)
	filter.From = from
	records, err := ledger.ReadSource(ledger.Union{in.workspace.Store.Pending, in.workspace.Store.Flushed}, filter)
	if err != nil {
		return nil, err
	}
	return slices.Collect(records.Requests.Where(func(request *usage.Request) bool {
		session := request.Labels.Session
		return request.Time >= from && session != "" && (in.Sessions.getSession(session).Dir == "" || includeSession(session))
	})), nil
}
