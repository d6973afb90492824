package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// CreateIssue adds issue to the plan, or creates a plan. The default id is the next unused one, and the default milestone the active one.
func CreateIssue(repo *Repo, issue issues.Issue) (result.PlanEdit, error) {
	return createRecord(repo, &issue.Record, issues.IssuesDir, func(plan *issues.Plan) (string, []byte, error) {
		if err := resolveIssueReferences(plan, &issue); err != nil {
			return "", nil, err
		}
		if active := plan.FindActiveMilestone(); active != nil && issue.Milestone == "" {
			issue.Milestone = active.ID
		}
		path := issues.FormatIssuePath(issue.ID)
		data := issues.MarshalRecord(issue)
		return path, data, checkNewRecord(&issues.ParseIssue(path, data).Issues[0].Record)
	})
}

// CreateMilestone is [CreateIssue] for a milestone, which is ordered after the existing ones.
func CreateMilestone(repo *Repo, fields issues.Issue) (result.PlanEdit, error) {
	milestone := convertToMilestone(fields)
	edit, err := createRecord(repo, &milestone.Record, issues.MilestonesDir, func(plan *issues.Plan) (string, []byte, error) {
		if err := resolveMilestoneReferences(plan, &milestone.Record); err != nil {
			return "", nil, err
		}
		for _, other := range plan.Milestones() {
			milestone.Order = max(milestone.Order, other.Order+1)
		}
		path := issues.FormatMilestonePath(milestone.ID)
		data := issues.MarshalRecord(milestone)
		return path, data, checkNewRecord(&issues.ParseMilestone(path, data).Milestones[0].Record)
	})
	edit.NextCommand = cmp.Or(edit.NextCommand, finding.FormatCommand("majordomus", "plan", "new", "TITLE", "--milestone", edit.ID))
	return edit, err
}

// checkNewRecord returns the parse error of record without its location, because the file is not written.
func checkNewRecord(record *issues.Record) error {
	if record.ParseError == nil {
		return nil
	}
	return &finding.Error{Message: record.ParseError.Message, Fix: record.ParseError.Fix}
}

// resolveIssueReferences replaces the dependencies and the milestone of issue with their IDs as plan spells them.
func resolveIssueReferences(plan *issues.Plan, issue *issues.Issue) error {
	for i, id := range issue.DependsOn {
		dependency := plan.FindIssue(id)
		if dependency == nil {
			return plan.NewUnknownIssueError(id)
		}
		issue.DependsOn[i] = dependency.ID
	}
	if issue.Milestone == "" {
		return nil
	}
	milestone := plan.FindMilestone(issue.Milestone)
	if milestone == nil {
		return plan.NewUnknownMilestoneError(issue.Milestone)
	}
	issue.Milestone = milestone.ID
	return nil
}

// resolveMilestoneReferences is [resolveIssueReferences] for a milestone.
func resolveMilestoneReferences(plan *issues.Plan, milestone *issues.Record) error {
	for i, id := range milestone.DependsOn {
		dependency := plan.FindMilestone(id)
		if dependency == nil {
			return plan.NewUnknownMilestoneError(id)
		}
		milestone.DependsOn[i] = dependency.ID
	}
	return nil
}

// createRecord sets the id and creation time of record, which belongs in dir, and writes the file that marshal returns.
func createRecord(repo *Repo, record *issues.Record, dir string, marshal func(*issues.Plan) (path string, data []byte, err error)) (result.PlanEdit, error) {
	requestedID := record.ID
	return editPlan(repo, func(plan PlanReader, store *state.Store, now time.Time) (result.PlanEdit, error) {
		if plan.Format() != issues.Native {
			return result.PlanEdit{}, finding.Errorf("this plan is managed by %s, whose files are read-only for majordomus", plan.Format()).WithFix(fmt.Sprintf("add the task with %s", plan.Format()))
		}
		names, err := repo.Repository.ListNamesInUse(plan.revision)
		if err != nil {
			return result.PlanEdit{}, err
		}
		for _, file := range slices.Concat(store.Pending.ListHeaders(), store.Flushed.ListHeaders(), store.Reverted.ListHeaders()) {
			names.Slugs[file.Name.Slug] = true
		}
		record.CreatedAt = now.Format(time.RFC3339)
		if requestedID == "" {
			record.ID = findFreeID(names, dir)
		}
		if err := cmp.Or(store.Err(), issues.CheckID(record.ID), checkIDUnused(names, record.ID)); err != nil {
			return result.PlanEdit{}, err
		}
		path, data, err := marshal(plan.Plan)
		if err == nil {
			err = fileutil.NewWriter(repo.Repository.Root).Write(path, data)
		}
		return result.PlanEdit{ID: record.ID, Description: "created as " + path, WrittenPaths: []string{path}}, err
	})
}

// checkIDUnused returns an error if a record or a task in the ledger already has id.
func checkIDUnused(names load.UsedNames, id string) error {
	const fix = "choose another id, or omit --id to use the next available one"
	for _, dir := range []string{issues.IssuesDir, issues.MilestonesDir} {
		if existing, found := names.Records[dir][strings.ToLower(id)]; found {
			location, err := names.FindLocation(existing)
			if err != nil {
				return err
			}
			return finding.Errorf("the id %s is already used in %s", existing.ID, location).WithFix(fix)
		}
	}
	if names.Slugs[ledger.Slug(id)] {
		return finding.Errorf("the ledger already has a task named %s, and a new record would inherit its spend", id).WithFix(fix)
	}
	return nil
}

// findFreeID returns the next unused id in the style of the records in dir. It skips an id
// that occurs in a branch name, because that branch would be attributed to the new record.
func findFreeID(names load.UsedNames, dir string) string {
	var ids []string
	if dir == issues.MilestonesDir {
		ids = []string{"M000"}
	}
	for _, existing := range names.Records[dir] {
		ids = append(ids, existing.ID)
	}
	slices.Sort(ids)
	for {
		id := issues.GenerateNextID(ids)
		resolver := attribution.TaskResolver{IssueIDs: []string{id}}
		if checkIDUnused(names, id) == nil && !slices.ContainsFunc(names.Branches, func(b gitrepo.Branch) bool { return resolver.ResolveBranch(b.Name).Kind == usage.IssueTask }) {
			return id
		}
		ids = append(ids, id)
	}
}
