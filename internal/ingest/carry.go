package ingest

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
)

// CarryMode selects whether a flush adds the clone's orphaned usage to the current branch.
type CarryMode int

// The modes. Unless noted, they carry nothing where that could disclose the usage.
const (
	CarryNothing CarryMode = iota
	// CarryInCommit carries everything that the default branch lacks.
	CarryInCommit
	// CarryInWorkTree leaves untracked files, and omits what an active branch carries already.
	CarryInWorkTree
	// CarryOnRequest is CarryInWorkTree on any branch and with any configuration.
	CarryOnRequest
)

// carrier copies orphaned segments with the carried mark. The store keeps each original until the default
// branch has its copy, and for as long as its branch may resume. Errors go to the store.
type carrier struct {
	*orphanFinder
	mode CarryMode
}

// carriedSegments is what a flush does about orphaned usage.
type carriedSegments struct {
	// copies belong on the current branch, and HEAD lacks them.
	copies []ledger.File
	// obsolete segments must not be committed from this work tree: originals, and copies that may not be carried here.
	obsolete []ledger.Name
}

// selectCarried returns what to carry on the current branch, which records branchNames unmarked.
func (c *carrier) selectCarried(branchNames map[ledger.Name]bool) (carriedSegments, error) {
	if c.mode == CarryNothing {
		return carriedSegments{}, nil
	}
	c.recordPushedBranches()
	if err := c.flushOrphanedPending(); err != nil {
		return carriedSegments{}, err
	}
	return c.carrySegments(branchNames)
}

// flushOrphanedPending moves the orphaned requests and gaps that are pending to flushed segments that belong to no branch.
func (c *carrier) flushOrphanedPending() error {
	store := c.workspace.Store
	isCandidate := func(header ledger.File) bool {
		return header.Task.Kind == usage.BranchTask || c.getTaskStatus(header.Task) != statusActive
	}
	isOrphanedGap := func(gap ledger.Event) bool { return c.getTaskStatus(gap.GetTask()) != statusActive }
	pending := store.Pending.ListFiles(isCandidate)
	records, err := decodeFiles(pending)
	if err != nil {
		return err
	}
	c.workspace.finalizeLabels(&records.Requests)
	orphaned, remaining := partitionRequests(&records.Requests, c.isRequestOrphaned)
	if orphaned.IsEmpty() && !slices.ContainsFunc(listGaps(store), isOrphanedGap) || !c.isAllowed() {
		return nil
	}
	gaps, err := dequeueGaps(c.workspace, isOrphanedGap)
	if err != nil {
		return err
	}
	remainingFiles, err := ledger.Encode(iterateClaims(remaining), nil)
	store.Pending.Remove(pending...)
	store.Pending.Put(remainingFiles...)
	return cmp.Or(err, c.workspace.storeOrphans(orphaned, gaps))
}

// storeOrphans stores requests and gaps as flushed segments of no branch. Each segment has one use of a branch's name.
func (w *Workspace) storeOrphans(requests *usage.Set, gaps []ledger.Event) error {
	requestsByUse := map[string][]*usage.Request{}
	gapsByUse := map[string][]ledger.Event{}
	relabelRequests(requests, func(labels *usage.Labels) {
		if labels.Task.Kind == usage.BranchTask {
			labels.Use = w.findChargedUse(labels.Task.Name, labels.Use)
		}
	})
	for request := range iterateClaims(requests) {
		requestsByUse[request.Labels.Use] = append(requestsByUse[request.Labels.Use], request)
	}
	for _, gap := range gaps {
		gap = w.Origins.LabelEvent(gap)
		gapsByUse[gap.Use] = append(gapsByUse[gap.Use], gap)
		requestsByUse[gap.Use] = slices.Clip(requestsByUse[gap.Use]) // adds the key
	}
	for use, requests := range requestsByUse {
		files, err := ledger.Encode(slices.Values(requests), gapsByUse[use])
		if err != nil {
			return err
		}
		w.Store.Flushed.Put(files...)
		for _, file := range files {
			w.Store.SegmentStates.Put(file.Name.String(), state.SegmentState{TaskUse: use})
		}
	}
	return nil
}

// findChargedUse returns the id under which the orphaned usage of the use useID of branch is carried. A branch that outlives
// its merge starts another use. If that never recorded anything, its usage is what the merged one spent after its last commit.
func (w *Workspace) findChargedUse(branch, useID string) string {
	uses := w.Origins.listUses(branch)
	i := slices.IndexFunc(uses, func(use state.BranchUse) bool { return slices.Contains(use.IDs, useID) })
	if i < 1 || !uses[i-1].IsMerged || uses[i-1].CreatedAt != uses[i].CreatedAt || uses[i].HasMergedSegments || len(uses[i].IDs) > 1 {
		return useID
	}
	for _, header := range w.Store.Flushed.ListHeaders() {
		if header.Task.Name != branch {
			continue
		}
		if stored, _ := w.Store.SegmentStates.Get(header.Name.String()); stored.TaskUse == useID {
			return useID
		}
	}
	return uses[i-1].IDs[len(uses[i-1].IDs)-1]
}

// partitionRequests splits requests by match. If nothing matches, others is requests itself.
func partitionRequests(requests *usage.Set, match func(*usage.Request) bool) (matching, others *usage.Set) {
	matchingKeys := map[usage.Key]bool{}
	for request := range requests.Where(match) {
		matchingKeys[request.Key] = true
	}
	if len(matchingKeys) == 0 {
		return &usage.Set{}, requests
	}
	matching, others = &usage.Set{}, &usage.Set{}
	for claim := range iterateClaims(requests) {
		if matchingKeys[claim.Key] {
			matching.Add(*claim)
		} else {
			others.Add(*claim)
		}
	}
	return matching, others
}

// carrySegments returns the copies of the orphaned segments, except for branchNames, which the branch records unmarked.
func (c *carrier) carrySegments(branchNames map[ledger.Name]bool) (carried carriedSegments, err error) {
	checkout := c.workspace.Checkout
	orphans := slices.DeleteFunc(c.listOrphanedSegments(), func(header ledger.File) bool { return branchNames[header.Name] })
	isAllowed := len(orphans) > 0 && c.isAllowed()
	for _, header := range orphans {
		if c.isStagedToStay(header.Name) {
			continue
		}
		sets := c.workspace.listCopySets(header.Name)
		names := slices.Concat(sets...)
		switch {
		case c.hasCopy(checkout.Base, sets):
			if c.getSegmentStatus(header) == statusClosed {
				NewRecovery(c.workspace).removeSegment(header)
			}
			carried.obsolete = append(carried.obsolete, names...)
		case c.hasCopy(checkout.Head, sets):
		case !isAllowed:
			carried.obsolete = append(carried.obsolete, names...)
			continue
		case c.mode != CarryInCommit && slices.ContainsFunc(names, func(name ledger.Name) bool { return c.isOnActiveBranch(name, checkout.Branch) }):
		default:
			copies, err := c.copySegment(header)
			if err != nil {
				return carried, err
			} else if len(copies) == 0 && c.getSegmentStatus(header) == statusClosed && header.Name.Day.Add(stateRetention) < c.workspace.Now {
				NewRecovery(c.workspace).removeSegment(header)
			}
			carried.copies = append(carried.copies, copies...)
			carried.obsolete = append(carried.obsolete, names...)
		}
		carried.obsolete = append(carried.obsolete, header.Name)
	}
	copyNames := collectNames(carried.copies)
	carried.obsolete = slices.DeleteFunc(carried.obsolete, func(name ledger.Name) bool {
		return copyNames[name] || c.hasSegment(checkout.Head, name) || !c.hasSegment(checkout.Work, name) || c.isStagedToStay(name)
	})
	return carried, c.workspace.Store.Err()
}

// isStagedToStay reports whether the index has a segment that must not be unstaged. Only
// the pre-commit hook unstages, and never what a merge, a squash or a cherry-pick brings.
func (c *carrier) isStagedToStay(name ledger.Name) bool {
	checkout := c.workspace.Checkout
	isMerging := func(file string) bool {
		_, err := os.Lstat(filepath.Join(checkout.GitDir, file))
		return !os.IsNotExist(err)
	}
	if !c.hasSegment(checkout.Work, name) ||
		c.mode == CarryInCommit && !slices.ContainsFunc([]string{"MERGE_HEAD", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD"}, isMerging) {
		return false
	}
	output, err := checkout.RunGit(nil, "ls-files", "--cached", "--", name.String())
	c.workspace.Store.Fail(err)
	return len(output) > 0
}

// ListUncarriedTasks returns the sorted names of the tasks with orphaned usage, if the current branch may not carry it.
func (r *Recovery) ListUncarriedTasks() ([]string, error) {
	c := carrier{orphanFinder: newOrphanFinder(r.workspace), mode: CarryInCommit}
	store := r.workspace.Store
	names := map[string]bool{}
	for _, header := range store.Pending.ListHeaders() {
		if header.Task.Name != "" && c.getTaskStatus(header.Task) != statusActive {
			names[r.workspace.Resolver.Canonicalize(header.Task).Name] = true
		}
	}
	for _, header := range c.listOrphanedSegments() {
		if header.Task.Name == "" || c.hasCopy(r.workspace.Checkout.Base, r.workspace.listCopySets(header.Name)) {
			continue
		}
		records, err := r.workspace.readFlushed(header.Name)
		if err != nil {
			return nil, err
		} else if hasSpend(records) {
			names[r.workspace.Resolver.Canonicalize(header.Task).Name] = true
		}
	}
	if len(names) == 0 || c.isAllowed() {
		return nil, store.Err()
	}
	return slices.Sorted(maps.Keys(names)), store.Err()
}
