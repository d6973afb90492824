package app

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/load"
	"majordomus/internal/planview"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
)

// OtherTool reports a record that another tool manages, and that was not modified.
const OtherTool finding.Code = "other_tool"

func buildOtherToolFinding(r *issues.Record) finding.Finding {
	return finding.Finding{
		Level: finding.Info, Code: OtherTool, Subject: r.ID, Path: r.Path, Line: r.Lines.ID,
		Message: fmt.Sprintf("%s is managed by %s, whose files are read-only for majordomus", r.ID, r.Format),
		Fix:     fmt.Sprintf("set its status with %s", r.Format),
	}
}

// editPlan calls apply with the work tree's plan under the clone's lock, so that concurrent edits of a file are not lost.
func editPlan(repo *Repo, apply func(PlanReader, *state.Store, time.Time) (result.PlanEdit, error)) (edit result.PlanEdit, err error) {
	err = state.With(repo.Repository.StateDir, state.Read, repo.Env.Warn, func(store *state.Store) error {
		plan, err := loadWorkTreePlan(repo)
		if err != nil {
			return err
		}
		now, err := repo.Env.Now()
		if err == nil {
			edit, err = apply(plan, store, now.Time().UTC())
		}
		if err != nil {
			return err
		}
		return describeEdit(repo, &edit, plan.Plan)
	})
	return edit, err
}

func loadWorkTreePlan(repo *Repo) (PlanReader, error) {
	work, err := repo.Repository.LoadWorkTree()
	if err != nil {
		return PlanReader{}, err
	}
	plan, err := loadPlan(work)
	return PlanReader{Plan: cmp.Or(plan, issues.NewPlan(nil)), repo: repo, revision: work}, err
}

// describeEdit reloads the plan, and adds to edit the record's new state and the findings that before did not have.
func describeEdit(repo *Repo, edit *result.PlanEdit, before *issues.Plan) error {
	after, err := loadWorkTreePlan(repo)
	if err != nil {
		return err
	}
	if issue := after.FindIssue(edit.ID); issue != nil {
		edit.Status = after.GetIssueStatus(edit.ID)
		edit.NextCommand = cmp.Or(edit.NextCommand, planview.SuggestNextCommand(after.Plan, issue))
	} else if after.FindMilestone(edit.ID) != nil {
		edit.Status = after.GetMilestoneStatus(edit.ID)
	}
	if record := findRecord(after.Plan, edit.ID); record != nil {
		edit.Path = record.Path
		edit.MissingEvidence = record.ListMissingEvidence()
	}
	edit.Findings = append(edit.Findings, listNewFindings(before, after.Plan)...)
	if edit.IsRefused {
		edit.NextCommand = finding.FormatCommand("majordomus", "plan", "show", edit.ID)
	} else if finding.CountByLevel(edit.Findings, finding.Fail) > 0 {
		edit.NextCommand = "majordomus plan validate"
	}
	return nil
}

// listNewFindings returns the findings of after that before does not have.
func listNewFindings(before, after *issues.Plan) []finding.Finding {
	isOld := issues.CollectFindingKeys(before.Validate())
	return slices.DeleteFunc(after.Validate(), func(f finding.Finding) bool { return isOld[issues.NewFindingKey(f)] })
}

// findRecord returns the issue or milestone with an id, or nil.
func findRecord(plan *issues.Plan, id string) *issues.Record {
	if issue := plan.FindIssue(id); issue != nil {
		return &issue.Record
	}
	if milestone := plan.FindMilestone(id); milestone != nil {
		return &milestone.Record
	}
	return nil
}

// findWritableRecord is like findRecord, but returns an error unless the record can be edited.
func findWritableRecord(plan *issues.Plan, id string) (*issues.Record, error) {
	switch record := findRecord(plan, id); {
	case record == nil:
		return nil, plan.NewUnknownRecordError(id)
	case record.IsBroken:
		return nil, record.ParseError
	case record.Format != issues.Native:
		return nil, &finding.Error{Message: buildOtherToolFinding(record).Message, Fix: fmt.Sprintf("change it with %s", record.Format)}
	default:
		return record, nil
	}
}

// rewriteRecord applies change to the file of record.
func (r PlanReader) rewriteRecord(record *issues.Record, description string, change func([]byte) ([]byte, error)) (result.PlanEdit, error) {
	write, err := prepareEdit(r.repo, r.revision, record.Path, change)
	if err == nil {
		err = write()
	}
	return result.PlanEdit{ID: record.ID, Description: description, WrittenPaths: []string{record.Path}}, err
}

// VerifyIssue stamps an ACTIVE issue as ready to be verified. It runs no command.
func VerifyIssue(repo *Repo, id string) (result.PlanEdit, error) {
	return editPlan(repo, func(plan PlanReader, _ *state.Store, now time.Time) (result.PlanEdit, error) {
		issue := plan.FindIssue(id)
		if issue == nil {
			return result.PlanEdit{}, plan.NewUnknownIssueError(id)
		}
		record, err := findWritableRecord(plan.Plan, id)
		if err := cmp.Or(err, checkTransition(plan.Plan, issue, issues.TransitionVerify)); err != nil {
			return result.PlanEdit{}, err
		}
		return plan.rewriteRecord(record, "marked as verified", func(data []byte) ([]byte, error) {
			return issues.AddStamp(data, issue.ID, issues.TransitionVerify, now)
		})
	})
}

// AddEvidence appends evidence to an issue or a milestone, with the time and the commit. If shouldRun is true, it
// first runs evidence.Command and records its result. evidence.Covers may be empty if the record requires one token.
func AddEvidence(repo *Repo, id string, evidence issues.Evidence, shouldRun bool) (edit result.PlanEdit, err error) {
	plan, err := loadWorkTreePlan(repo)
	if err != nil {
		return edit, err
	}
	record, err := findWritableRecord(plan.Plan, id)
	if err != nil {
		return edit, err
	}
	if evidence.Covers == "" && len(record.EvidenceRequired) == 1 {
		evidence.Covers = record.EvidenceRequired[0]
	}
	if err := record.CheckEvidence(evidence); err != nil {
		return edit, err
	}
	_, head, err := repo.Repository.ReadHead()
	if err != nil {
		return edit, err
	}
	evidence.Commit = cmp.Or(evidence.Commit, string(head))
	if shouldRun {
		// The command may be slow and may call majordomus, so it runs outside the lock.
		exitCode, err := runShell(repo, evidence.Command)
		if err != nil {
			return edit, err
		}
		evidence.Result = issues.FormatRunResult(exitCode)
	}
	return editPlan(repo, func(plan PlanReader, _ *state.Store, now time.Time) (result.PlanEdit, error) {
		evidence.RecordedAt = now.Format(time.RFC3339)
		description := fmt.Sprintf("evidence for %q recorded", evidence.Covers)
		if !evidence.IsValid() {
			description = fmt.Sprintf("the result %q was recorded, but does not satisfy %q", evidence.Result, evidence.Covers)
		}
		edit, err := plan.rewriteRecord(record, description, func(data []byte) ([]byte, error) { return issues.AddEvidence(data, evidence) })
		edit.Evidence = &result.Evidence{Evidence: evidence, CoversToken: evidence.IsValid()}
		return edit, err
	})
}

// StateError reports that an issue's status does not allow a transition. The exit code is 15.
type StateError struct{ Cause *finding.Error }

func (e StateError) Error() string { return e.Cause.Error() }

// Unwrap returns Cause, which has the fix.
func (e StateError) Unwrap() error { return e.Cause }

// checkTransition returns an error if issue cannot make transition. Another tool changes the
// status of its own issues, so for those it only rejects a start that is not possible.
func checkTransition(plan *issues.Plan, issue *issues.Issue, transition issues.Transition) error {
	cause := plan.CheckTransition(issue.ID, transition)
	switch status := plan.GetIssueStatus(issue.ID); {
	case cause == nil:
		return nil
	case issue.IsBroken:
		return cause
	case issue.Format != issues.Native && (transition != issues.TransitionStart || status == issues.StatusActive || status == issues.StatusVerify):
		return nil
	}
	return StateError{cause}
}

// prepareEdit applies change to the file at path in memory, and returns a function that writes it.
// Callers prepare edits before they record anything, so that a failed edit has no effect.
func prepareEdit(repo *Repo, work *load.Revision, path string, change func(data []byte) ([]byte, error)) (write func() error, err error) {
	data, err := fs.ReadFile(work.Files, path)
	if err == nil {
		data, err = change(data)
	}
	if err != nil {
		return nil, finding.WithLocation(err, path, 0)
	}
	return func() error { return fileutil.NewWriter(repo.Repository.Root).Write(path, data) }, nil
}

// prepareStamp is prepareEdit for a transition. If issue is nil or not native, path is empty and write does nothing.
func prepareStamp(tx *Transaction, issue *issues.Issue, transition issues.Transition) (path string, write func() error, err error) {
	if issue == nil || issue.Format != issues.Native {
		return "", func() error { return nil }, nil
	}
	write, err = prepareEdit(tx.Repo, tx.Checkout.Work, issue.Path, func(data []byte) ([]byte, error) { return issues.AddStamp(data, issue.ID, transition, tx.Now.Time()) })
	return issue.Path, write, err
}
