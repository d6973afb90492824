package ingest

import (
	"cmp"
	"slices"

	"majordomus/ledger"
	"majordomus/usage"
)

// DeclareTask moves the pending usage of the current task to task, unless the current task is an issue or a key.
func (in *Ingester) DeclareTask(task usage.Task) error {
	current := in.workspace.Bindings.GetCurrentTask()
	if cmp.Or(current.Kind, usage.BranchTask) != usage.BranchTask {
		return nil
	}
	return in.workspace.rewritePending(func(file ledger.File) bool { return file.Task == current }, func(pending *usage.Set) {
		relabelRequests(pending, func(labels *usage.Labels) {
			labels.Task = task
			labels.Via = usage.ViaDeclared
		})
	})
}

// ClaimPending is like [Ingester.DeclareTask], but a branch task keeps its claim, because only an exemption can remove that.
func (in *Ingester) ClaimPending(task usage.Task) error {
	current := in.workspace.Bindings.GetCurrentTask()
	if current.Kind != usage.BranchTask || current == task {
		return in.DeclareTask(task)
	}
	return in.workspace.rewritePending(func(file ledger.File) bool { return file.Task == current }, func(pending *usage.Set) {
		declared := &usage.Labels{Task: task, Via: usage.ViaDeclared}
		for request := range pending.All() {
			claim := *request
			claim.Labels = withTask(request.Labels, declared)
			pending.Add(claim)
			in.Summary.addSharedSession(current.Name, request.Labels.Session)
		}
	})
}

// listGitClaims returns a copy of each entry that git attributes to another task than declared, with that task.
func (in *Ingester) listGitClaims(entries []entry, declared usage.Task) ([]entry, error) {
	var claims []entry
	for _, located := range entries {
		if located.isLocated && located.Labels.Task.Name == "" {
			claims = append(claims, entry{Record: new(*located.Record), worktree: located.worktree, isReattributed: true, isGitClaim: true})
		}
	}
	if err := in.attributeEntries(claims, origin{}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(claims, func(claim entry) bool { return claim.Labels.Task.Name == "" || claim.Labels.Task.Name == declared.Name }), nil
}
