package app

import (
	"majordomus/internal/planview"
	"majordomus/internal/result"
	"majordomus/issues"
)

// FindNextIssue returns the first READY issue that no other branch or worktree has started.
// If those cannot be read, it warns and returns the first READY issue that it could not rule out.
func (r PlanReader) FindNextIssue() planview.Next {
	ready := r.ListNextIssues()
	skipped, err := r.listLeadingStarts(ready)
	if err != nil {
		r.repo.Env.Warn("the next issue may already be started on another branch: " + err.Error())
	}
	next := planview.Next{Skipped: skipped}
	if len(skipped) < len(ready) {
		next.Issue = ready[len(skipped)]
	}
	return next
}

// listLeadingStarts returns the longest prefix of ready that is started elsewhere.
func (r PlanReader) listLeadingStarts(ready []*issues.Issue) (skipped []result.SkippedIssue, err error) {
	plan, err := r.revision.LoadPlan()
	if err != nil || len(ready) == 0 {
		return nil, err
	}
	finder, err := plan.NewStartFinder()
	if err != nil {
		return nil, err
	}
	for _, issue := range ready {
		location, err := finder.FindStart(issue)
		if location == "" || err != nil {
			return skipped, err
		}
		skipped = append(skipped, result.SkippedIssue{ID: issue.ID, Location: location})
	}
	return skipped, nil
}
