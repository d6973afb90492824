package load

import (
	"fmt"
	"slices"
	"testing/fstest"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/issues"
	"majordomus/issues/backlog"
)

// PlanConflict is the finding code for a plan file that git cannot merge automatically.
const PlanConflict finding.Code = "plan_conflict"

// mergePlan returns the base with the plan files in changes merged in. For a conflict, it uses the head's version.
func (c *commitRange) mergePlan(changes []gitrepo.Change) (merged *Revision, conflicts []finding.Finding, err error) {
	basePlan, err := c.base.LoadPlan()
	if err != nil {
		return nil, nil, err
	}
	headPlan := basePlan
	if slices.ContainsFunc(changes, func(change gitrepo.Change) bool { return change.Path == backlog.RootConfigPath }) {
		// The change may move the plan to another directory.
		if headPlan, err = c.head.LoadPlan(); err != nil {
			return nil, nil, err
		}
	}
	updated := fstest.MapFS{}
	deleted := map[string]bool{}
	for _, change := range changes {
		if !basePlan.IsPlanFile(change.Path) && !headPlan.IsPlanFile(change.Path) {
			continue
		}
		data, hasConflict, err := c.mergePlanFile(change)
		if err != nil {
			return nil, nil, err
		}
		if hasConflict {
			conflicts = append(conflicts, c.describeConflict(change))
		}
		if data == nil {
			deleted[change.Path] = true
		} else {
			updated[change.Path] = &fstest.MapFile{Data: data}
		}
	}
	if len(updated)+len(deleted) == 0 {
		return c.base, nil, nil
	}
	merged = &Revision{Name: "the merge", Files: overlayFS{updated, c.base.Files, deleted}, repo: c.repo}
	plan, err := merged.LoadPlan()
	plan.reuseParsedFiles(basePlan, func(path string) bool { return updated[path] != nil })
	return merged, conflicts, err
}

// mergePlanFile returns the merged content of one file, or nil if the merge deletes it.
func (c *commitRange) mergePlanFile(change gitrepo.Change) (data []byte, hasConflict bool, err error) {
	baseID, err := c.base.tree.FindID(change.Path)
	if err != nil {
		return nil, false, err
	}
	isChangedInBase := baseID != change.OldID
	if isChangedInBase {
		if merged, isClean, err := c.repo.MergeFile(change.OldID, baseID, change.NewID); isClean || err != nil {
			return merged, false, err
		}
	}
	data, err = c.head.readFile(change.Path)
	return data, isChangedInBase, err
}

func (c *commitRange) describeConflict(change gitrepo.Change) finding.Finding {
	id := issues.ParseID(change.Path)
	if change.OldID == "" {
		return finding.Finding{
			Level: finding.Fail, Code: issues.DuplicateID, Subject: id, Path: change.Path,
			Message: fmt.Sprintf("the change adds %s, and %s has also added it since the merge base", id, c.base.Name),
			Fix:     "give this record another id; or, if both are the same record, merge the base into the branch",
		}
	}
	return finding.Finding{
		Level: finding.Warn, Code: PlanConflict, Subject: id, Path: change.Path,
		Message: "this file conflicts with the base, so the change's version was evaluated", Fix: "merge the base into the branch",
	}
}
