//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"majordomus/issues"
)

const taskDuration = 36 * time.Hour

func formatIssueID(index int) string { return fmt.Sprintf("I%05d", index+1) }

// formatMilestoneID returns the milestone of the issue at index.
func formatMilestoneID(index int) string { return fmt.Sprintf("M%03d", index/100) }

// countDoneIssues returns how many issues of a plan are done: the first 90%. It is also the index of the active issue.
func countDoneIssues(issueCount int) int { return issueCount * 9 / 10 }

// getStartTime returns when the issue at index was started. Done issues are spread over a year, and the active one started a day ago.
func getStartTime(index, issueCount int) time.Time {
	doneCount := countDoneIssues(issueCount)
	if index == doneCount {
		return now.Add(-24 * time.Hour)
	}
	return now.Add(-yearLength - 2*taskDuration + yearLength/time.Duration(doneCount)*time.Duration(index)).Truncate(time.Second)
}

// generateIssue returns the issue at index. Its file is about 2.5 KB long.
func generateIssue(g *generator, index int) issues.Issue {
	issue := issues.Issue{
		Milestone: formatMilestoneID(index), Profile: g.pickString([]string{"implementation", "routine"}),
		Objective: g.nextWords(70), Why: g.nextWords(60),
		ID: formatIssueID(index), Title: g.nextWords(7), Priority: fmt.Sprint("p", g.IntN(3)),
		CurrentState: g.nextWords(50), DesiredState: g.nextWords(50),
		Scope: []string{fmt.Sprint("src/part", index), fmt.Sprint("docs/part", index, ".md")}, NonScope: []string{g.nextWords(12)},
		AcceptanceCriteria: []string{g.nextWords(20), g.nextWords(20), g.nextWords(20)},
		Validation:         []string{"true"}, EvidenceRequired: []string{"tests"},
		Evidence: []issues.Evidence{{Covers: "tests", Type: "test", Command: "go test ./...", Result: "ok"}},
	}
	for range g.IntN(3) * min(index, 1) {
		issue.DependsOn = append(issue.DependsOn, formatIssueID(g.nextInt(max(index-60, 0), index-1)))
	}
	slices.Sort(issue.DependsOn)
	issue.DependsOn = slices.Compact(issue.DependsOn)
	return issue
}

// generatePlan returns the files of a plan, by path.
func generatePlan(issueCount int) map[string][]byte {
	g := newGenerator(planStream)
	files := map[string][]byte{}
	for i := range issueCount {
		issue := generateIssue(g, i)
		record := issues.MarshalRecord(issue)
		if i <= countDoneIssues(issueCount) {
			record = must(issues.AddStamp(record, issue.ID, issues.TransitionStart, getStartTime(i, issueCount)))
		}
		if i < countDoneIssues(issueCount) {
			record = must(issues.AddStamp(record, issue.ID, issues.TransitionDone, getStartTime(i, issueCount).Add(taskDuration)))
		}
		files[issues.FormatIssuePath(issue.ID)] = record
		files[issues.MilestonesDir+"/"+issue.Milestone+".yaml"] = fmt.Appendf(nil, "id: %s\ntitle: part %d\n", issue.Milestone, i/100)
	}
	return files
}

// writeBacklogRepo creates a repository in dir with the same plan in Backlog.md's format.
func writeBacklogRepo(dir string, issueCount int) {
	const config = "project_name: shop\ndefault_status: To Do\nstatuses: [\"To Do\", \"In Progress\", \"Done\"]\n" +
		"remote_operations: false\ncheck_active_branches: false\n"
	convertID := func(id string) string { return "TASK-" + strings.TrimLeft(id, "I0") }
	runGit(dir, "init", "-q", "-b", "main")
	writeFile(filepath.Join(dir, "backlog", "config.yml"), []byte(config))
	g := newGenerator(planStream)
	for i := range issueCount {
		issue := generateIssue(g, i)
		status := "To Do"
		if i < countDoneIssues(issueCount) {
			status = "Done"
		}
		var dependencies []string
		for _, id := range issue.DependsOn {
			dependencies = append(dependencies, convertID(id))
		}
		description := strings.Join([]string{issue.Objective, issue.Why, issue.CurrentState, issue.DesiredState}, "\n\n")
		task := fmt.Appendf(nil, "---\nid: %s\ntitle: %s\nstatus: %s\nassignee: []\ncreated_date: '2026-01-01 09:00'\nlabels: []\n"+
			"dependencies: [%s]\n---\n\n## Description\n\n%s\n\n## Acceptance Criteria\n\n- [ ] %s\n",
			convertID(issue.ID), issue.Title, status, strings.Join(dependencies, ", "), description, strings.Join(issue.AcceptanceCriteria, "\n- [ ] "))
		writeFile(filepath.Join(dir, "backlog", "tasks", strings.ToLower(convertID(issue.ID))+" - work.md"), task)
	}
	runGit(dir, "add", "-A")
	runGit(dir, "commit", "-q", "-m", "Begin")
}
