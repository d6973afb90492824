package issues_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"majordomus/internal/finding"
	"majordomus/issues"
)

func assertEqual[T comparable](t *testing.T, label string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s:\n  actual %#v\nexpected %#v", label, actual, expected)
	}
}

func getFixedTime() time.Time { return time.Date(2027, time.January, 2, 12, 0, 0, 0, time.UTC) }

const (
	requiredKeys = "acceptance_criteria: [works]\nvalidation: [make]\nevidence_required: [tests]\n"
	evidenceYAML = "evidence: [{covers: tests, type: test, command: make}]\n"
)

// parseIssue returns a valid issue with extraKeys, stamped with transitions.
func parseIssue(id, extraKeys string, transitions ...issues.Transition) *issues.File {
	return parseMinimalIssue(id, requiredKeys+extraKeys, transitions...)
}

func parseMinimalIssue(id, keys string, transitions ...issues.Transition) *issues.File {
	data := []byte("id: " + id + "\ntitle: t\n" + keys)
	for _, transition := range transitions {
		var err error
		if data, err = issues.AddStamp(data, id, transition, getFixedTime()); err != nil {
			panic(err)
		}
	}
	return issues.ParseIssue(issues.FormatIssuePath(id), data)
}

func parseMilestone(id, extraKeys string) *issues.File {
	return issues.ParseMilestone("milestones/"+id+".yaml", []byte("id: "+id+"\ntitle: t\n"+extraKeys))
}

func listFiles(all ...*issues.File) []*issues.File { return all }

func TestValidate_ReportsEachCodeButNotSimilarValidPlans(t *testing.T) {
	const (
		inM, inN, dependsOnA, dependsOnM = "milestone: M\n", "milestone: N\n", "depends_on: [A]\n", "depends_on: [M]\n"
		early, late                      = "2026-09-30T23:59:59Z", "2026-10-01T00:00:00Z"
	)
	a := parseIssue("A", "")
	m, n := parseMilestone("M", ""), parseMilestone("N", dependsOnM)
	memberM, memberN := parseIssue("A", inM), parseIssue("B", inN)
	doneM := parseIssue("A", inM+evidenceYAML, issues.TransitionDone)
	formatUnsealed := func(stamp string) string {
		return "started_at: " + stamp + "\nunsealed_stamps: [started_at " + stamp + "]\n"
	}
	for _, test := range []struct {
		expected       string
		invalid, valid []*issues.File
	}{
		{"FAIL schema A", listFiles(parseIssue("A", "status: done\n")), listFiles(parseIssue("A", "completion: done\n"))},
		{"FAIL schema A",
			listFiles(parseIssue("A", "budget: {max_tokens: lots}\n")),
			listFiles(parseIssue("A", "budget: {max_tokens: 2M}\n"))},
		{"FAIL schema A",
			listFiles(parseIssue("A", "why: a: b\n"), parseIssue("B", dependsOnA)),
			listFiles(parseIssue("A", "serves:\n- cargo test ui::\n"))},
		{"FAIL duplicate_id M", listFiles(m, parseIssue("M", inM)), listFiles(m, parseIssue("M1", inM))},
		{"FAIL self_dependency A", listFiles(parseIssue("A", dependsOnA)), listFiles(a, parseIssue("AA", dependsOnA))},
		{"FAIL unknown_dependency B", listFiles(parseIssue("B", dependsOnA)), listFiles(a, parseIssue("B", dependsOnA))},
		{"FAIL cycle A",
			listFiles(parseIssue("A", "depends_on: [B]\n"), parseIssue("B", dependsOnA)),
			listFiles(a, parseIssue("B", dependsOnA), parseIssue("C", "depends_on: [A, B]\n"))},
		{"FAIL no_milestone B", listFiles(m, memberM, parseIssue("B", "")), listFiles(a)},
		{"FAIL unknown_milestone B", listFiles(m, memberM, memberN), listFiles(m, memberM)},
		{"FAIL no_acceptance A",
			listFiles(parseMinimalIssue("A", strings.Replace(requiredKeys, "works", "''", 1))),
			listFiles(parseMinimalIssue("A", "cancelled: true\n"))},
		{"FAIL no_validation A", listFiles(parseMinimalIssue("A", strings.Replace(requiredKeys, "[make]", "", 1))), listFiles(a)},
		{"FAIL stamp_without_event A", listFiles(parseIssue("A", formatUnsealed(late))), listFiles(parseIssue("A", formatUnsealed(early)))},
		{"FAIL stamp_without_event A", listFiles(parseIssue("A", "started_at: "+early+"\n")), listFiles(parseIssue("A", "", issues.TransitionStart))},
		{"FAIL premature_execution B",
			listFiles(a, parseIssue("B", dependsOnA, issues.TransitionStart)),
			listFiles(parseIssue("A", evidenceYAML, issues.TransitionDone), parseIssue("B", dependsOnA, issues.TransitionStart))},
		{"FAIL milestone_self_dependency M", listFiles(parseMilestone("M", dependsOnM), memberM), listFiles(m, n, memberM, memberN)},
		{"FAIL milestone_unknown_dependency N", listFiles(n, memberN), listFiles(m, n, memberM, memberN)},
		{"FAIL milestone_cycle M", listFiles(parseMilestone("M", "depends_on: [N]\n"), n), listFiles(m, n, memberM)},
		{"FAIL milestone_premature N, FAIL premature_execution B",
			listFiles(m, n, memberM, parseIssue("B", inN, issues.TransitionStart)),
			listFiles(m, n, doneM, parseIssue("B", inN, issues.TransitionStart))},
		{"WARN duplicate_dependency B",
			listFiles(a, parseIssue("B", "depends_on: [A, A]\n")),
			listFiles(a, parseIssue("B", dependsOnA), parseIssue("C", dependsOnA))},
		{"WARN cancelled_dependency B",
			listFiles(parseIssue("A", "cancelled: true\n"), parseIssue("B", dependsOnA)),
			listFiles(parseIssue("A", "cancelled: true\n"), parseIssue("B", dependsOnA+"cancelled: true\n"))},
		{"WARN no_evidence_required A", listFiles(parseMinimalIssue("A", strings.Replace(requiredKeys, "tests", "", 1))), listFiles(a)},
		{"WARN evidence_missing A",
			listFiles(parseIssue("A", "evidence: [{covers: tests, result: trust me}]\n", issues.TransitionDone)),
			listFiles(parseIssue("A", "", issues.TransitionVerify))},
		{"WARN evidence_missing A",
			listFiles(parseIssue("A", "evidence: [{covers: tests, command: a, result: exit 1}]\n", issues.TransitionDone)),
			listFiles(parseIssue("A", "evidence: [{covers: tests, command: a, result: 0 failed}]\n", issues.TransitionDone))},
		{"WARN milestone_duplicate_dependency N",
			listFiles(m, memberM, parseMilestone("N", "depends_on: [M, M]\n")),
			listFiles(m, memberM, n)},
		{"WARN milestone_evidence_missing M",
			listFiles(parseMilestone("M", "evidence_required: [tests]\n"), doneM),
			listFiles(parseMilestone("M", "evidence_required: [tests]\n"+evidenceYAML), doneM)},
		{"WARN empty_milestone M", listFiles(m), listFiles(parseMilestone("M", "superseded_by: N\n"))},
		{"WARN scope_conflict src",
			listFiles(parseIssue("A", "scope: [src/]\n"), parseIssue("B", "scope: [src/a]\n"), parseIssue("C", "scope: [./src/b]\n")),
			listFiles(parseIssue("A", "scope: [src]\n"), parseIssue("B", "scope: [src2]\n"), parseIssue("C", dependsOnA+"scope: [src]\n"))},
	} {
		assertEqual(t, "invalid plan", formatFindingCodes(t, test.invalid), test.expected)
		assertEqual(t, "valid plan for "+test.expected, formatFindingCodes(t, test.valid), "")
	}
}

func formatFindingCodes(t *testing.T, files []*issues.File) string {
	var lines []string
	for _, f := range issues.NewPlan(files).Validate() {
		assertEqual(t, f.Message+" has a location and a fix", f.Path != "" && f.Line > 0 && f.Fix != "", true)
		lines = append(lines, fmt.Sprintf("%s %s %s", f.Level, f.Code, f.Subject))
	}
	slices.Sort(lines)
	return strings.Join(lines, ", ")
}

func TestParseIssue_InvalidLimitMarksIssueUnreadable(t *testing.T) {
	for keys, isUnreadable := range map[string]bool{
		"budget: {max_cost_usd: $2.50}\n":     false,
		"owner: [a]\n":                        false,
		"budget: {max_cost_usd: -1}\n":        true,
		"budget: {max_cost_usd: 0.0000001}\n": true,
		"budget: {max_cost_usd: }\n":          true,
		"budget: {max_cost_usd: ''}\n":        true,
		"budget: {max_token: 1}\n":            true,
		"budget: 5\n":                         true,
		"budgets: {max_tokens: 1}\n":          true,
		"max_tokens: 1\n":                     true,
		"profile: [a]\n":                      true,
	} {
		assertEqual(t, keys, parseIssue("A", keys).Issues[0].ParseError != nil, isUnreadable)
	}
}

func FuzzParseIssue(f *testing.F) {
	f.Add([]byte("id: A\ntitle: t\ndepends_on: [A]\nbudget: {max_tokens: 2M}\nscope: [a/*]\n" + requiredKeys + evidenceYAML))
	f.Add([]byte("a: &a [b]\nvalidation:\n- x: *a\n<<: {id: A}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		plan := issues.NewPlan(listFiles(issues.ParseIssue("A.yaml", data), issues.ParseMilestone("M.yaml", data)))
		findings := plan.Validate()
		if plan.FindIssue("A") == nil || slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Fix == "" || f.Line < 1 }) {
			t.Fatalf("the issue is lost, or a finding has no line or fix: %+v", findings)
		}
	})
}
