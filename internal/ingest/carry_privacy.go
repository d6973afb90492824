package ingest

import (
	"cmp"
	"maps"
	"slices"

	"majordomus/internal/gitrepo"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
)

// This file decides what may be carried without disclosing it to new readers.

// carryKey is the git setting that disables carrying, or enables it for a fork.
const carryKey = "majordomus.carry"

// isAllowed reports whether the current branch may carry orphaned usage.
func (c *carrier) isAllowed() bool {
	checkout := c.workspace.Checkout
	if c.mode == CarryOnRequest {
		return true
	} else if checkout.Branch == "" || checkout.BaseInputs.Namer.DefaultBranch == "" {
		return false
	}
	isEnabled, isSet, err := checkout.ReadBoolConfig(carryKey)
	c.workspace.Store.Fail(err)
	if isSet && !isEnabled || !isSet && c.isPushedToFork() {
		return false
	}
	isRelated, err := checkout.HasRelatedHistory()
	c.workspace.Store.Fail(err)
	return isRelated
}

// isPushedToFork reports whether the current branch is pushed to another remote than the one that it is merged into.
func (c *carrier) isPushedToFork() bool {
	readConfig := func(key string) string {
		value, err := c.workspace.Checkout.ReadConfig(key)
		c.workspace.Store.Fail(err)
		return value
	}
	mergeRemote := c.getDefaultRemote()
	if url := readConfig("remote.upstream.url"); url != "" && url != readConfig("remote."+mergeRemote+".url") {
		mergeRemote = "upstream" // by convention, origin is then the fork
	}
	section := "branch." + c.workspace.Checkout.Branch
	pushRemote := cmp.Or(readConfig(section+".pushRemote"), readConfig("remote.pushDefault"))
	// A branch that tracks another name in mergeRemote only started there.
	tracked := readConfig(section + ".remote")
	if tracked != "." && (tracked != mergeRemote || readConfig(section+".merge") == "refs/heads/"+c.workspace.Checkout.Branch) {
		pushRemote = cmp.Or(pushRemote, tracked)
	}
	if pushRemote == "" && readConfig("remote.origin.url") != "" {
		pushRemote = "origin"
	}
	return mergeRemote != "" && pushRemote != "" && pushRemote != mergeRemote
}

// getDefaultRemote returns the remote of the default branch, or "" if that is only local.
func (f *orphanFinder) getDefaultRemote() string {
	target, _, err := f.workspace.Checkout.LoadTargetBranch(f.workspace.Checkout.Work)
	f.workspace.Store.Fail(err)
	return target.Remote
}

// RecordPush stores that the default branch's remote has branch, so that its usage keeps its name when it is carried.
func RecordPush(store *state.Store, branch string, now usage.Instant) {
	if pushedAt, _ := store.PushedBranches.Get(branch); pushedAt.StartOfDay() == now.StartOfDay() {
		return
	}
	for name, pushedAt := range store.PushedBranches.List("") {
		if pushedAt.Add(stateRetention) < now {
			store.PushedBranches.Delete(name)
		}
	}
	store.PushedBranches.Put(branch, now)
}

// recordPushedBranches calls [RecordPush] for the current branch and the branch tasks in the store, if the remote has them now.
func (c *carrier) recordPushedBranches() {
	store := c.workspace.Store
	names := map[string]bool{c.workspace.Bindings.GetBranchNameTask().Name: true}
	for _, header := range append(store.Pending.ListHeaders(), store.Flushed.ListHeaders()...) {
		names[header.Task.Name] = names[header.Task.Name] || header.Task.Kind == usage.BranchTask
	}
	pushed := store.PushedBranches.List("")
	maps.DeleteFunc(names, func(name string, isBranch bool) bool { return !isBranch || name == "" || pushed[name] != 0 })
	if len(names) == 0 {
		return
	}
	pushedNames, err := c.workspace.Checkout.FilterPushedBranches(c.getDefaultRemote(), slices.Collect(maps.Keys(names)))
	store.Fail(err)
	for _, name := range pushedNames {
		RecordPush(store, name, c.workspace.Now)
	}
}

// isNamePublic reports whether readers of the default branch can already know the name of task. Without the
// pre-push hook a push may leave no trace in the clone, but its merged segments or commits show it.
func (c *carrier) isNamePublic(task usage.Task) bool {
	store := c.workspace.Store
	if _, isPushed := store.PushedBranches.Get(task.Name); isPushed || task.Kind != usage.BranchTask {
		return true
	}
	filter := ledger.NewTaskFilter(task.Name)
	filter.From = c.workspace.Now.Add(-stateRetention)
	merged, err := ledger.ReadSource(c.workspace.Checkout.Base, filter)
	store.Fail(err)
	if err != nil {
		return false
	}
	for range merged.Requests.Where(func(request *usage.Request) bool { return request.Labels.Task == task }) {
		return true
	}
	return len(merged.ListEvents(task.Name, ledger.KindObserved)) > 0 ||
		slices.ContainsFunc(c.workspace.attributor.ListLastCommits(task.Name), func(id string) bool {
			isMerged, err := c.workspace.Checkout.Base.HasEquivalentCommit(gitrepo.ID(id))
			store.Fail(err)
			return isMerged
		})
}
