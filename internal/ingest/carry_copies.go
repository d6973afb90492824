package ingest

import (
	"slices"

	"majordomus/internal/load"
	"majordomus/ledger"
	"majordomus/usage"
)

// This file creates the carried copies of segments, and tracks their names.

// listCopySets returns the names of the copies that were written for a segment. Each element replaces the whole segment.
func (w *Workspace) listCopySets(original ledger.Name) (sets [][]ledger.Name) {
	stored, _ := w.Store.SegmentStates.Get(original.String())
	for _, paths := range append(stored.EarlierCopyPaths, stored.CopyPaths) {
		var names []ledger.Name
		for _, path := range paths {
			name, _ := ledger.ParseName(path)
			names = append(names, name)
		}
		if len(names) > 0 {
			sets = append(sets, names)
		}
	}
	return sets
}

// saveCopyNames adds the names of copies to those of the segment original.
func (w *Workspace) saveCopyNames(original ledger.Name, copies []ledger.File) {
	var paths []string
	for _, file := range copies {
		paths = append(paths, file.Name.String())
	}
	stored, _ := w.Store.SegmentStates.Get(original.String())
	if slices.ContainsFunc(append(stored.EarlierCopyPaths, stored.CopyPaths), func(other []string) bool { return slices.Equal(other, paths) }) {
		return
	}
	if len(stored.CopyPaths) > 0 {
		stored.EarlierCopyPaths = append(stored.EarlierCopyPaths, stored.CopyPaths)
	}
	stored.CopyPaths = paths
	w.Store.SegmentStates.Put(original.String(), stored)
}

// hasCopy reports whether revision has all of one of sets.
func (f *orphanFinder) hasCopy(revision *load.Revision, sets [][]ledger.Name) bool {
	return slices.ContainsFunc(sets, func(names []ledger.Name) bool {
		return !slices.ContainsFunc(names, func(name ledger.Name) bool { return !f.hasSegment(revision, name) })
	})
}

// copySegment returns the carried copy of a flushed segment, and stores its name.
func (c *carrier) copySegment(header ledger.File) ([]ledger.File, error) {
	records, err := c.workspace.readFlushed(header.Name)
	if err != nil || !hasSpend(records) {
		return nil, err
	}
	task := c.workspace.Resolver.Canonicalize(header.Task)
	if !c.isNamePublic(task) {
		task = usage.Task{}
	}
	copies, err := encodeCarried(records, task)
	if err == nil && len(copies) > 0 {
		copies, err = c.selectVariant(copies, slices.Concat(c.workspace.listCopySets(header.Name)...))
		c.workspace.saveCopyNames(header.Name, copies)
	}
	return copies, err
}

func (w *Workspace) readFlushed(name ledger.Name) (*ledger.RecordSet, error) {
	return decodeFiles(w.Store.Flushed.ListFiles(func(header ledger.File) bool { return header.Name == name }))
}

// selectVariant returns copies, or equivalent segments with other names. Commits add copies unchanged, so that branches
// which carry one segment merge to one file. An untracked file gets a name that is not among usedNames and that no
// commit elsewhere adds, because git refuses a merge that brings an untracked file.
func (c *carrier) selectVariant(copies []ledger.File, usedNames []ledger.Name) ([]ledger.File, error) {
	variant := copies
	for isFirst := true; isFirst || slices.Contains(usedNames, variant[0].Name); isFirst = false {
		if c.hasSegment(c.workspace.Checkout.Work, variant[0].Name) {
			return variant, nil
		}
		variant = slices.Clone(variant)
		for i := range variant {
			variant[i] = repeatLastLine(variant[i])
		}
	}
	if c.mode != CarryInCommit {
		return variant, nil
	} else if len(usedNames) == 0 {
		return copies, nil
	}
	if isStashed, err := c.workspace.isStashedOnly(copies[0].Name); isStashed || err != nil {
		return variant, err
	}
	return copies, nil
}

// hasSpend reports whether records contain anything worth carrying. Observations alone are not.
func hasSpend(records *ledger.RecordSet) bool {
	return !records.Requests.IsEmpty() || slices.ContainsFunc(records.Events, func(event ledger.Event) bool {
		return isCarriable(event) && event.Kind != ledger.KindObserved
	})
}

// isCarriable reports whether event stays true outside its branch. Merging a start would bind
// a branch name, merging a completion would accept the work, and merging an approval would grant it.
func isCarriable(event ledger.Event) bool {
	switch event.Kind {
	case ledger.KindObserved, ledger.KindUnread, ledger.ExecutionStarted, ledger.ExecutionCompleted, ledger.ExecutionFailed:
		return event.Signed == nil
	case ledger.TaskFinished:
		return event.Finish.Outcome != ledger.Completed
	}
	return false
}

// encodeCarried returns records as carried segments of task. The zero task removes their name.
func encodeCarried(records *ledger.RecordSet, task usage.Task) ([]ledger.File, error) {
	markOrigin := func(origin *usage.Origin) {
		origin.Carried = true
		if task.Kind != usage.BranchTask {
			origin.Use = ""
		}
	}
	relabelRequests(&records.Requests, func(labels *usage.Labels) {
		markOrigin(&labels.Origin)
		labels.Task = task
		if task.Name == "" {
			labels.Via = ""
		}
	})
	var events []ledger.Event
	for _, event := range records.Events {
		if !isCarriable(event) || task.Name == "" && (event.Kind == ledger.KindObserved || event.Kind == ledger.TaskFinished) {
			continue
		}
		markOrigin(&event.Origin)
		event.Task, event.TaskKind = task.Name, task.Kind
		if event.Kind == ledger.KindObserved {
			event.Observed.Branch = ""
		}
		events = append(events, event)
	}
	return ledger.Encode(records.Requests.All(), events)
}
