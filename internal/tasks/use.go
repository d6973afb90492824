package tasks

import (
	"slices"

	"majordomus/economics"
	"majordomus/ledger"
	"majordomus/usage"
)

// getUse returns the id of the use of branch that cell belongs to. It is "" for an older row, and for
// one that branch only claims second or by assignment, whose id is another task's.
func getUse(cell economics.Cell, branch string) string {
	if cell.Labels.Task != (usage.Task{Name: branch, Kind: usage.BranchTask}) {
		return ""
	}
	return cell.Labels.Use
}

// ListUses returns the ids of the uses of branch in u, in order of appearance.
func (u *Usage) ListUses(branch string) (ids []string) {
	add := func(id string) {
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	for _, cell := range u.Cells {
		add(getUse(cell, branch))
	}
	for _, event := range u.Events {
		add(event.Use)
	}
	return ids
}

// IsOneUse reports whether every request and event of u has the id of the same use of branch.
func (u *Usage) IsOneUse(branch string) bool {
	ids := u.ListUses(branch)
	return len(ids) == 1 && !slices.ContainsFunc(u.Cells, func(c economics.Cell) bool { return getUse(c, branch) == "" }) &&
		!slices.ContainsFunc(u.Events, func(e ledger.Event) bool { return e.Use == "" })
}

// SelectUses splits a branch task's usage into that of the uses ids, and the rest.
// What has no id is selected if it is neither merged nor carried.
func (u *Usage) SelectUses(branch string, ids []string) (selected, rest *Usage) {
	selected = &Usage{Corruptions: u.Unmerged().Corruptions}
	rest = &Usage{Corruptions: u.Merged().Corruptions}
	choose := func(id string, merged, carried bool) *Usage {
		if slices.Contains(ids, id) || id == "" && !merged && !carried {
			return selected
		}
		return rest
	}
	for _, cell := range u.Cells {
		part := choose(getUse(cell, branch), cell.Labels.Merged, cell.Labels.Carried)
		part.Cells = append(part.Cells, cell)
	}
	for _, event := range u.Events {
		part := choose(event.Use, event.Merged, event.Carried)
		part.Events = append(part.Events, event)
	}
	return selected, rest
}

// WithoutNamesake returns u without what an earlier issue with the same id merged before createdAt.
// Lead-in and assigned usage may precede its issue, and is kept.
func (u *Usage) WithoutNamesake(createdAt usage.Instant) *Usage {
	return &Usage{
		Cells: slices.DeleteFunc(slices.Clone(u.Cells), func(c economics.Cell) bool {
			l := c.Labels
			return l.Merged && c.Time < createdAt && l.Task.Kind == usage.IssueTask && l.Via != usage.ViaLeadIn && l.Via != usage.ViaAssigned
		}),
		Events:      slices.DeleteFunc(slices.Clone(u.Events), func(e ledger.Event) bool { return e.Merged && e.Time < createdAt }),
		Corruptions: u.Corruptions,
	}
}

// WithoutCarried returns u without its carried rows and events.
func (u *Usage) WithoutCarried() *Usage {
	return &Usage{
		Cells:       slices.DeleteFunc(slices.Clone(u.Cells), func(c economics.Cell) bool { return c.Labels.Carried }),
		Events:      slices.DeleteFunc(slices.Clone(u.Events), func(e ledger.Event) bool { return e.Carried }),
		Corruptions: u.Corruptions,
	}
}

// IsOnlyCarried reports whether u has unmerged rows or events, and all of them are carried.
func (u *Usage) IsOnlyCarried() bool {
	unmerged := u.Unmerged()
	own := unmerged.WithoutCarried()
	return len(unmerged.Cells)+len(unmerged.Events) > 0 && len(own.Cells)+len(own.Events) == 0
}
