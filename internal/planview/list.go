// Package planview builds the documents that the plan commands print. It does no I/O.
package planview

import (
	"cmp"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
)

// Filter selects the issues that match at least one value of each non-empty list, ignoring case.
type Filter struct {
	Milestones, Profiles []string
	Statuses             []issues.Status
	// DefaultProfile applies to issues that specify no profile.
	DefaultProfile string
}

// SelectIssues returns the matching issues, sorted by id. An unknown milestone is an error, so that a typo is not
// mistaken for a milestone with no issues.
func (f Filter) SelectIssues(plan *issues.Plan) ([]*issues.Issue, error) {
	allIssues := plan.Issues()
	inMilestone := map[*issues.Issue]bool{}
	for _, name := range f.Milestones {
		milestone := plan.FindMilestone(name)
		isKnown := milestone != nil
		for _, issue := range allIssues {
			if strings.EqualFold(issue.Milestone, name) || milestone != nil && plan.FindIssueMilestone(issue.ID) == milestone {
				inMilestone[issue] = true
				isKnown = true
			}
		}
		if !isKnown {
			return nil, plan.NewUnknownMilestoneError(name)
		}
	}
	return slices.DeleteFunc(allIssues, func(issue *issues.Issue) bool {
		isProfile := func(name string) bool { return strings.EqualFold(name, cmp.Or(issue.Profile, f.DefaultProfile)) }
		return len(f.Milestones) > 0 && !inMilestone[issue] ||
			len(f.Statuses) > 0 && !slices.Contains(f.Statuses, plan.GetIssueStatus(issue.ID)) ||
			len(f.Profiles) > 0 && !slices.ContainsFunc(f.Profiles, isProfile)
	}), nil
}

// BuildList lists the selected issues in the given order.
func BuildList(plan *issues.Plan, selected []*issues.Issue) result.IssueList {
	return result.IssueList{Issues: buildRows(plan, selected), PlanCounts: countByStatus(plan, plan.Issues())}
}

// Next is the issue to start, or nil, and the READY issues that precede it but are started elsewhere.
type Next struct {
	Issue   *issues.Issue
	Skipped []result.SkippedIssue
}

// BuildNext lists the next issue to start. The list is empty if there is none.
func BuildNext(plan *issues.Plan, next Next) result.IssueList {
	list := BuildList(plan, nil)
	list.Skipped = next.Skipped
	if next.Issue != nil {
		list.Issues = append(list.Issues, buildRow(plan, next.Issue))
	}
	return list
}

func countByStatus(plan *issues.Plan, selected []*issues.Issue) result.StatusCounts {
	counts := map[issues.Status]int{}
	for _, issue := range selected {
		counts[plan.GetIssueStatus(issue.ID)]++
	}
	return result.StatusCounts{
		TotalCount: len(selected), DoneCount: counts[issues.StatusDone], CancelledCount: counts[issues.StatusCancelled],
		VerifyCount: counts[issues.StatusVerify], ActiveCount: counts[issues.StatusActive],
		ReadyCount: counts[issues.StatusReady], BlockedCount: counts[issues.StatusBlocked],
	}
}

func buildRow(plan *issues.Plan, issue *issues.Issue) result.IssueRow {
	issueRow := result.IssueRow{
		ID: issue.ID, Title: issue.Title, Milestone: issue.Milestone, Status: plan.GetIssueStatus(issue.ID), Wave: plan.GetWave(issue.ID),
		Profile: issue.Profile, Priority: issue.Priority, BlockedBy: plan.ListBlockers(issue.ID),
	}
	if milestone := plan.FindIssueMilestone(issue.ID); milestone != nil {
		issueRow.Milestone = milestone.ID
	}
	return issueRow
}

func buildRows(plan *issues.Plan, selected []*issues.Issue) []result.IssueRow {
	issueRows := make([]result.IssueRow, len(selected))
	for i, issue := range selected {
		issueRows[i] = buildRow(plan, issue)
	}
	return issueRows
}

// BuildRoadmap returns the roadmap of plan. forecast may be nil.
func BuildRoadmap(plan *issues.Plan, forecast *result.Forecast) result.Roadmap {
	roadmap := result.Roadmap{Counts: countByStatus(plan, plan.Issues()), Forecast: forecast}
	for _, milestone := range plan.BuildRoadmap() {
		roadmap.Milestones = append(roadmap.Milestones, buildMilestoneRow(plan, milestone))
	}
	if active := plan.FindActiveMilestone(); active != nil {
		roadmap.ActiveMilestone = active.ID
	}
	return roadmap
}

func buildMilestoneRow(plan *issues.Plan, milestone *issues.Milestone) result.MilestoneRow {
	return result.MilestoneRow{
		ID: milestone.ID, Title: milestone.Title, Status: plan.GetMilestoneStatus(milestone.ID), Rank: plan.GetRank(milestone.ID),
		BlockedBy: plan.ListMilestoneBlockers(milestone.ID), Counts: countByStatus(plan, plan.ListMilestoneIssues(milestone.ID)),
		Budget: milestone.Budget.ToMap(),
	}
}

// BuildStatus summarises the progress of plan. forecast may be nil.
func BuildStatus(plan *issues.Plan, next Next, forecast *result.Forecast) result.PlanStatus {
	findings := plan.Validate()
	status := result.PlanStatus{
		Roadmap: BuildRoadmap(plan, forecast), CriticalPath: plan.FindCriticalPath(),
		FailureCount: finding.CountByLevel(findings, finding.Fail), WarningCount: finding.CountByLevel(findings, finding.Warn),
		InProgress: buildRows(plan, slices.DeleteFunc(plan.Issues(), func(issue *issues.Issue) bool {
			return plan.GetIssueStatus(issue.ID) != issues.StatusActive && plan.GetIssueStatus(issue.ID) != issues.StatusVerify
		})),
	}
	if next.Issue != nil {
		status.Next = new(buildRow(plan, next.Issue))
	}
	return status
}

// BuildWaves groups the selected issues by wave, omitting empty waves.
func BuildWaves(plan *issues.Plan, selected []*issues.Issue) result.Waves {
	waves := result.Waves{CriticalPath: plan.FindCriticalPath(), PlanCounts: countByStatus(plan, plan.Issues())}
	issueRows := buildRows(plan, selected)
	slices.SortStableFunc(issueRows, func(a, b result.IssueRow) int { return a.Wave - b.Wave })
	for i, issueRow := range issueRows {
		if i == 0 || issueRows[i-1].Wave != issueRow.Wave {
			waves.Waves = append(waves.Waves, result.Wave{Index: issueRow.Wave})
		}
		last := &waves.Waves[len(waves.Waves)-1]
		last.Issues = append(last.Issues, issueRow)
	}
	return waves
}

// BuildGraph returns the selected issues and the dependencies between them.
func BuildGraph(plan *issues.Plan, selected []*issues.Issue) result.Graph {
	graph := result.Graph{Issues: buildRows(plan, selected), CriticalPath: plan.FindCriticalPath()}
	isSelected := make(map[string]bool, len(selected))
	for _, issue := range selected {
		isSelected[issue.ID] = true
	}
	for _, issue := range selected {
		for _, dependent := range plan.ListDependents(issue.ID) {
			if isSelected[dependent] {
				graph.Edges = append(graph.Edges, result.Edge{From: issue.ID, To: dependent})
			}
		}
	}
	return graph
}
