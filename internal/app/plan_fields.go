package app

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
)

// EditRecord sets keys of the issue or milestone id to their values in fields, and removes those that are zero.
// keys are those of an issue; see [issues.SetFields]. It writes nothing if the edit would add a failure to the plan.
func EditRecord(repo *Repo, id string, fields issues.Issue, keys []string) (result.PlanEdit, error) {
	return editPlan(repo, func(plan PlanReader, _ *state.Store, now time.Time) (result.PlanEdit, error) {
		record, err := findWritableRecord(plan.Plan, id)
		if err != nil {
			return result.PlanEdit{}, err
		}
		var change func([]byte) ([]byte, error)
		if plan.FindIssue(id) != nil {
			err = resolveIssueReferences(plan.Plan, &fields)
			change = func(data []byte) ([]byte, error) { return issues.SetFields(data, fields, keys, now) }
		} else {
			if keys, err = convertMilestoneKeys(keys); err == nil {
				err = resolveMilestoneReferences(plan.Plan, &fields.Record)
			}
			change = func(data []byte) ([]byte, error) {
				return issues.SetFields(data, convertToMilestone(fields), keys, now)
			}
		}
		if err != nil {
			return result.PlanEdit{}, err
		}
		return plan.rewriteIfValid(record, "edited: "+strings.Join(keys, ", "), change)
	})
}

// convertToMilestone returns the milestone that the flags of an issue describe.
func convertToMilestone(fields issues.Issue) issues.Milestone {
	return issues.Milestone{Record: fields.Record, Outcome: fields.Objective, Problem: fields.Why, Budget: fields.Budget}
}

// convertMilestoneKeys is [convertToMilestone] for keys.
func convertMilestoneKeys(issueKeys []string) (keys []string, err error) {
	for _, key := range issueKeys {
		switch key {
		case "milestone", "profile":
			return nil, finding.Errorf("only an issue can have a %s", key).WithFix("omit --" + key)
		case "objective":
			key = "outcome"
		case "why":
			key = "problem"
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// ReopenRecord undoes the completion, verification or cancellation of an issue, or the cancellation of a
// milestone. Usage and evidence are kept. It writes nothing if that would add a failure to the plan.
func ReopenRecord(repo *Repo, id string) (result.PlanEdit, error) {
	return editPlan(repo, func(plan PlanReader, _ *state.Store, now time.Time) (result.PlanEdit, error) {
		record, err := findWritableRecord(plan.Plan, id)
		if err != nil {
			return result.PlanEdit{}, err
		}
		issue := plan.FindIssue(id)
		switch {
		case issue == nil && !record.Cancelled && record.SupersededBy == "":
			return result.PlanEdit{}, StateError{finding.Errorf("%s is %s, and a milestone can be reopened only if it is CANCELLED or SUPERSEDED", record.ID, plan.GetMilestoneStatus(id)).
				WithFix("reopen or add one of its issues: " + finding.FormatCommand("majordomus", "plan", "show", record.ID))}
		case issue == nil:
			return plan.rewriteIfValid(record, "reopened", func(data []byte) ([]byte, error) { return issues.ReopenMilestone(data, now) })
		case !issue.Cancelled && issue.CompletedAt+issue.VerifiedAt == "":
			return result.PlanEdit{}, StateError{finding.Errorf("%s is %s, but reopen requires it to be DONE, VERIFY or CANCELLED", record.ID, plan.GetIssueStatus(id)).
				WithFix(finding.FormatCommand("majordomus", "plan", "show", record.ID))}
		}
		edit, err := plan.rewriteIfValid(record, "reopened", func(data []byte) ([]byte, error) { return issues.ReopenIssue(data, issue, now) })
		if _, isStarted := issue.GetStamp(issues.TransitionStart); isStarted {
			edit.NextCommand = finding.FormatCommand("majordomus", "plan", "start", issue.ID, "--resume")
		}
		return edit, err
	})
}

// rewriteIfValid is like [PlanReader.rewriteRecord], but refuses a change that adds a failure to the plan.
func (r PlanReader) rewriteIfValid(record *issues.Record, description string, change func([]byte) ([]byte, error)) (result.PlanEdit, error) {
	var original, edited []byte
	write, err := prepareEdit(r.repo, r.revision, record.Path, func(data []byte) (_ []byte, err error) {
		original = data
		edited, err = change(data)
		return edited, err
	})
	if err != nil || bytes.Equal(original, edited) {
		return result.PlanEdit{ID: record.ID, Description: "unchanged"}, err
	}
	files, err := r.revision.LoadPlan()
	if err != nil {
		return result.PlanEdit{}, err
	}
	after, err := files.LoadWithFile(record.Path, edited)
	if err != nil {
		return result.PlanEdit{}, err
	}
	failures := slices.DeleteFunc(listNewFindings(r.Plan, after), func(f finding.Finding) bool { return f.Level != finding.Fail })
	if len(failures) > 0 {
		return result.PlanEdit{ID: record.ID, Description: "not changed, because the plan would be invalid", Findings: failures, IsRefused: true}, nil
	}
	return result.PlanEdit{ID: record.ID, Description: description, WrittenPaths: []string{record.Path}}, write()
}
