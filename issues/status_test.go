package issues_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"majordomus/issues"
)

// modelRecord is a record of the reference model. It depends only on records with lower indexes.
type modelRecord struct {
	dependencies             []int
	milestoneIndex           int
	isCancelled, hasEvidence bool
	transitions              []issues.Transition
}

func drawRecords(r *rapid.T, count, milestoneCount int) (records []modelRecord) {
	for n := range count {
		record := modelRecord{
			milestoneIndex: rapid.IntRange(0, milestoneCount-1).Draw(r, "milestone"),
			isCancelled:    rapid.IntRange(0, 7).Draw(r, "cancelled") == 7,
			hasEvidence:    rapid.IntRange(0, 3).Draw(r, "covered") < 3,
		}
		if n > 0 {
			record.dependencies = rapid.SliceOfN(rapid.IntRange(0, n-1), 0, 2).Draw(r, "dependencies")
		}
		record.transitions = rapid.SampledFrom([][]issues.Transition{nil, {issues.TransitionDone}, issues.ListTransitions(), {issues.TransitionStart}, {issues.TransitionVerify}}).Draw(r, "transitions")
		records = append(records, record)
	}
	return records
}

// formatID numbers in reverse, so that ID order is not a topological order.
func formatID(prefix string, n int) string { return fmt.Sprint(prefix, 99-n) }

func (record modelRecord) formatYAML(prefix string) string {
	text := fmt.Sprintf("cancelled: %t\ndepends_on:\n", record.isCancelled)
	for _, dependency := range record.dependencies {
		text += "- " + formatID(prefix, dependency) + "\n"
	}
	if record.hasEvidence {
		text += evidenceYAML
	}
	return text
}

func computeDepth(records []modelRecord, n int) (depth int) {
	for _, dependency := range records[n].dependencies {
		depth = max(depth, computeDepth(records, dependency)+1)
	}
	return depth
}

func (record modelRecord) isBlocked(statuses []string) bool {
	return slices.ContainsFunc(record.dependencies, func(dependency int) bool { return statuses[dependency] != "DONE" })
}

func (record modelRecord) computeIssueStatus(earlierStatuses []string) string {
	switch done := slices.Contains(record.transitions, issues.TransitionDone); {
	case record.isCancelled:
		return "CANCELLED"
	case done && record.hasEvidence:
		return "DONE"
	case done || slices.Contains(record.transitions, issues.TransitionVerify):
		return "VERIFY"
	case len(record.transitions) > 0:
		return "ACTIVE"
	case record.isBlocked(earlierStatuses):
		return "BLOCKED"
	}
	return "READY"
}

func (record modelRecord) computeMilestoneStatus(earlierStatuses, memberStatuses []string) string {
	hasStatus := func(statuses string) bool {
		return slices.ContainsFunc(memberStatuses, func(status string) bool { return strings.Contains(statuses, status) })
	}
	switch isFinished := hasStatus("DONE") && !hasStatus("READY BLOCKED ACTIVE VERIFY"); {
	case record.isCancelled:
		return "CANCELLED"
	case record.isBlocked(earlierStatuses):
		return "BLOCKED"
	case record.hasEvidence && (isFinished || len(memberStatuses) == 0):
		return "DONE"
	case isFinished:
		return "VERIFY"
	case hasStatus("ACTIVE VERIFY DONE"):
		return "ACTIVE"
	case len(memberStatuses) > 0 && !hasStatus("READY"):
		return "BLOCKED"
	}
	return "PLANNED"
}

func computeExpectedStatuses(issueRecords, milestoneRecords []modelRecord) (issueStatuses, milestoneStatuses []string) {
	memberStatuses := make([][]string, len(milestoneRecords))
	for n, record := range issueRecords {
		issueStatuses = append(issueStatuses, record.computeIssueStatus(issueStatuses))
		memberStatuses[record.milestoneIndex] = append(memberStatuses[record.milestoneIndex], issueStatuses[n])
	}
	for m, record := range milestoneRecords {
		milestoneStatuses = append(milestoneStatuses, record.computeMilestoneStatus(milestoneStatuses, memberStatuses[m]))
	}
	for n, record := range issueRecords {
		if milestoneRecords[record.milestoneIndex].isBlocked(milestoneStatuses) && issueStatuses[n] != "DONE" && issueStatuses[n] != "CANCELLED" {
			issueStatuses[n] = "BLOCKED"
		}
	}
	return issueStatuses, milestoneStatuses
}

func TestNewPlan_MatchesReferenceModel(t *testing.T) {
	seen := map[string]bool{}
	cases := rapid.Custom(func(r *rapid.T) bool {
		milestoneRecords := drawRecords(r, rapid.IntRange(1, 4).Draw(r, "milestones"), 1)
		issueRecords := drawRecords(r, rapid.IntRange(0, 10).Draw(r, "issues"), len(milestoneRecords))
		var files []*issues.File
		for m, record := range milestoneRecords {
			files = append(files, parseMilestone(formatID("M", m), "evidence_required: [tests]\n"+record.formatYAML("M")))
		}
		for n, record := range issueRecords {
			files = append(files, parseIssue(formatID("I", n), "milestone: "+formatID("M", record.milestoneIndex)+"\n"+record.formatYAML("I"), record.transitions...))
		}
		plan := issues.NewPlan(rapid.Permutation(files).Draw(r, "order"))
		issueStatuses, milestoneStatuses := computeExpectedStatuses(issueRecords, milestoneRecords)
		for n, status := range issueStatuses {
			seen["issue "+status] = true
			assertEqual(t, fmt.Sprint(issueRecords, milestoneRecords, n),
				fmt.Sprint(plan.GetIssueStatus(formatID("I", n)), plan.GetWave(formatID("I", n))), fmt.Sprint(issues.Status(status), computeDepth(issueRecords, n)))
		}
		for m, status := range milestoneStatuses {
			seen["milestone "+status] = true
			assertEqual(t, fmt.Sprint(issueRecords, milestoneRecords, m),
				fmt.Sprint(plan.GetMilestoneStatus(formatID("M", m)), plan.GetRank(formatID("M", m))), fmt.Sprint(issues.Status(status), computeDepth(milestoneRecords, m)))
		}
		return true
	})
	for seed := 0; seed < 200 && !t.Failed(); seed++ {
		cases.Example(seed)
	}
	assertEqual(t, "statuses covered", len(seen), 12)
}

func TestNewPlan_HandlesLongChainAndCycle(t *testing.T) {
	const count = 20_000
	chain := &issues.File{}
	for n := range count {
		chain.Issues = append(chain.Issues, &issues.Issue{ID: fmt.Sprint("I", n), DependsOn: []string{fmt.Sprint("I", (n+1)%count)}})
	}
	findings := issues.NewPlan(listFiles(chain)).Validate()
	if len(findings) != 1 || findings[0].Code != issues.Cycle || len(findings[0].Message) > 1000 {
		t.Errorf("expected one short cycle finding, actual count %d", len(findings))
	}
	chain.Issues[count-1].DependsOn = nil
	plan := issues.NewPlan(listFiles(chain))
	assertEqual(t, "findings, wave, path, ready",
		[4]int{len(plan.Validate()), plan.GetWave("I0"), len(plan.FindCriticalPath()), len(plan.ListNextIssues())}, [4]int{0, count - 1, count, 1})
}

func TestPlan_OrdersReadyIssuesAndChecksTransitions(t *testing.T) {
	plan := issues.NewPlan(listFiles(
		parseMilestone("M", ""), parseMilestone("N", ""), parseIssue("A", "milestone: M\npriority: p0\n"), parseIssue("B", "milestone: N\n", issues.TransitionStart),
		parseIssue("C", "milestone: N\n"), parseIssue("D", "milestone: N\npriority: p2\n"), parseIssue("E", "milestone: N\ndepends_on: [B]\n"),
	))
	var next []string
	for _, issue := range plan.ListNextIssues() {
		next = append(next, issue.ID)
	}
	assertEqual(t, "next", fmt.Sprint(next), "[D C A]")
	assertEqual(t, "start", plan.CheckTransition("c", issues.TransitionStart), nil)
	assertEqual(t, "done", plan.CheckTransition("B", issues.TransitionDone), nil)
	assertEqual(t, "too early", plan.CheckTransition("C", issues.TransitionDone).Fix, "majordomus plan start C")
	assertEqual(t, "blocked", plan.CheckTransition("E", issues.TransitionStart).Message, "E is BLOCKED by B, but start requires it to be READY")
}
