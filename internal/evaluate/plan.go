package evaluate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/policy"
)

// IsTrackingFile reports whether path is part of plan, the policy, the exemptions or the ledger.
func IsTrackingFile(plan Plan, path string) bool {
	return strings.HasPrefix(path, ".ai/repo/") || plan.IsPlanFile(path)
}

// advancedIssues maps each issue that a change stamps to whether it finishes it.
type advancedIssues map[string]bool

// maxAlwaysValidated is the number of issues up to which every check validates the plan.
const maxAlwaysValidated = 100

// checkMergedPlan validates the plan as it would be after the merge. A change that does
// not edit the plan cannot break it, so a large plan is then not read.
func checkMergedPlan(e *Evaluator, change Change) advancedIssues {
	editsPlan := slices.ContainsFunc(change.Files, func(f policy.FileChange) bool { return e.Inputs.Base.IsPlanFile(f.Path) })
	if !editsPlan && len(e.Inputs.Namer.IssueIDs) > maxAlwaysValidated {
		return nil
	}
	base := e.LoadPlan(e.Inputs.Base)
	merged := e.LoadPlan(e.Inputs.Head)
	if merged == nil || !editsPlan && merged.Format() != issues.Native {
		return nil
	}
	var inBase map[issues.FindingKey]bool
	findings := merged.Validate()
	if base == merged {
		inBase = issues.CollectFindingKeys(findings)
	} else if base != nil {
		inBase = issues.CollectFindingKeys(base.Validate())
	}
	for _, f := range findings {
		switch isOld := inBase[issues.NewFindingKey(f)]; {
		case isOld && f.Level != finding.Fail:
			continue
		case isOld:
			f.Level = finding.Warn
			f.Message += " (already present in the base)"
		case change.IsRevert:
			f.Level = finding.Warn
		}
		e.output.addFindings(f)
	}
	if base == nil {
		return nil // the stamps of a newly added plan are history, not this change's work
	}
	advanced := advancedIssues{}
	for _, issue := range merged.Issues() {
		if isAdvanced, isDone := compareStamps(base.FindIssue(issue.ID), issue); isAdvanced {
			advanced[issue.ID] = isDone
		}
	}
	return advanced
}

func compareStamps(before, after *issues.Issue) (isAdvanced, isDone bool) {
	if before == nil {
		before = &issues.Issue{}
	} else if before.ParseError != nil {
		return false, false
	}
	isDone = after.IsFinished() && !before.IsFinished()
	return isDone || slices.ContainsFunc(issues.ListTransitions(), func(m issues.Transition) bool {
		oldStamp, _ := before.GetStamp(m)
		newStamp, isValid := after.GetStamp(m)
		return isValid && newStamp != oldStamp
	}), isDone
}

func (t *TaskContext) hasNativeIssue() bool { return t.Head != nil && t.Head.Format == issues.Native }

// checkCompletion requires a finished issue to have been started, and to have its evidence.
func checkCompletion(e *Evaluator, task *TaskContext) {
	if !task.hasNativeIssue() {
		return
	}
	issue := task.Head
	_, isStarted := issue.GetStamp(issues.TransitionStart)
	_, isVerified := issue.GetStamp(issues.TransitionVerify)
	if !isStarted && !isVerified {
		e.output.addFindings(finding.Finding{
			Level: getLevel(task.Enforced), Code: result.NotStarted, Subject: issue.ID, Path: issue.Path,
			Message: issue.ID + " is marked as done but was never started",
			Fix:     "remove completed_at and its seal, then run " + finding.FormatCommand("majordomus", "plan", "start", issue.ID),
		})
	}
	if len(issue.ListMissingEvidence()) > 0 {
		e.output.Findings = slices.DeleteFunc(e.output.Findings, func(f finding.Finding) bool {
			return f.Code == issues.EvidenceMissing && f.Subject == issue.ID
		})
	}
	for _, token := range issue.ListMissingEvidence() {
		e.output.addFindings(finding.Finding{
			Level: getLevel(task.Enforced), Code: issues.EvidenceMissing, Subject: issue.ID, Path: issue.Path, Line: issue.Lines.EvidenceRequired,
			Message: fmt.Sprintf("%s cannot be completed without evidence for %q", issue.ID, token), Fix: issue.FormatEvidenceCommand(token),
		})
	}
}

// checkIssueRecord adds the plan's failures about task's issue, so that an invalid one cannot be finished.
func checkIssueRecord(e *Evaluator, task *TaskContext) {
	if !task.hasNativeIssue() {
		return
	}
	if plan := e.LoadPlan(e.Inputs.Head); plan != nil {
		e.output.addFindings(slices.DeleteFunc(slices.Clone(plan.Validate()), func(f finding.Finding) bool {
			return f.Level != finding.Fail || f.Subject != task.Task.Name
		})...)
	}
}

// checkScope warns about files that are outside the scope of every issue of own.
func checkScope(e *Evaluator, own []*TaskContext, files []policy.FileChange) {
	var ownIssues []*issues.Issue
	for _, task := range own {
		if issue := cmp.Or(task.Base, task.Head); issue != nil {
			ownIssues = append(ownIssues, issue)
		}
	}
	var outside []string
	for _, file := range files {
		if !IsTrackingFile(e.Inputs.Base, file.Path) && !slices.ContainsFunc(ownIssues, func(i *issues.Issue) bool { return i.IsInScope(file.Path) }) {
			outside = append(outside, file.Path)
		}
	}
	if len(ownIssues) > 0 && len(outside) > 0 {
		issue := ownIssues[0]
		e.output.addFindings(finding.Finding{
			Level: finding.Warn, Code: result.OutOfScope, Subject: issue.ID, Path: issue.Path, Line: issue.Lines.Scope,
			Message: fmt.Sprintf("%s changed outside the scope of %s: %s", finding.FormatCount(len(outside), "file"), issue.ID, finding.FormatList(outside, 5)),
		})
	}
}
