package plans

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"majordomus/issues"
	"majordomus/issues/beads"
)

func TestBacklog_RootConfigSelectsDirectory(t *testing.T) {
	for setting, expected := range map[string]string{
		`"docs/plan"`: "docs/plan", `./docs\plan/`: "docs/plan", "../outside": "backlog", "/absolute": "backlog", ".": "backlog", "": "backlog",
	} {
		layout, plan := loadPlan(t, buildFS(map[string]string{
			"backlog.config.yml":            "project_name: \"a \"quoted\" name\"\nbacklog_directory: " + setting,
			"backlog/config.yml":            "statuses: [To Do]",
			"backlog/tasks/task-1 - a.md":   "---\nid: TASK-1\nstatus: To Do\n---\n",
			"docs/plan/tasks/task-1 - a.md": "---\nid: TASK-1\nstatus: To Do\n---\n",
		}))
		assertSummary(t, plan, "TASK-1 READY [] profile= false\n")
		if actual := plan.FindIssue("TASK-1").Path; actual != expected+"/tasks/task-1 - a.md" || !layout.IsPlanFile(actual) || layout.IsPlanFile("src/tasks/task-1.md") {
			t.Errorf("%s: expected a task in %s, actual %s", setting, expected, actual)
		}
	}
}

func TestBacklog_IgnoresDependenciesOfCompletedTasksOnly(t *testing.T) {
	_, plan := loadPlan(t, buildFS(map[string]string{
		"backlog/config.yml":          "",
		"backlog/completed/task-1.md": "---\nid: TASK-1\ndependencies: [old-3, task-1, task-2]\n---\n",
		"backlog/tasks/task-2.md":     "---\nid: TASK-2\ndependencies: [task-1, task-3]\n---\n",
		"backlog/tasks/task-3.md":     "---\nid: TASK-3\nstatus: Done\ndependencies: [task-2, task-9]\n---\n",
		"backlog/tasks/task-4.md":     "---\nid: TASK-4\ndependencies:\n  - {id: task-1, note: schema}\n  - [task-1]\n---\n",
	}))
	assertSummary(t, plan, `TASK-1 DONE [] profile= false
TASK-2 READY [] profile= false
TASK-3 DONE [] profile= false
TASK-4 BLOCKED [{ID TASK-1 NOTE SCHEMA} {TASK-1}] profile= false
FAIL unknown_dependency TASK-4 4
FAIL unknown_dependency TASK-4 5
`)
	if !plan.IsConsistent() || plan.GetWave("TASK-2") != 1 {
		t.Errorf("expected a consistent plan with TASK-2 in wave 1, actual wave %d", plan.GetWave("TASK-2"))
	}
}

func TestBacklog_ReadsDescriptionAndCriteriaFromBody(t *testing.T) {
	for name, body := range map[string]string{
		"markers": "## Description\n<!-- SECTION:DESCRIPTION:BEGIN -->\nPay.\n<!-- SECTION:DESCRIPTION:END -->\n## Acceptance Criteria\n" +
			"<!-- AC:BEGIN -->\n- [ ] #1 by card\n- [x] #2 by transfer\n<!-- AC:END -->\n<!-- DOD:BEGIN -->\n- [ ] #1 linted\n<!-- DOD:END -->\n",
		"headings": "## Description\r\n\r\nPay.\r\n\r\n## Acceptance criteria\r\n- [ ] by card\r\n- [X] by transfer \r\n## Implementation Plan\r\n- [ ] step\r\n",
	} {
		_, plan := loadPlan(t, buildFS(map[string]string{"backlog/config.yml": "", "backlog/tasks/task-1.md": "---\nid: TASK-1\n---\n" + body}))
		if actual := plan.FindIssue("TASK-1"); actual.Objective != "Pay." || !slices.Equal(actual.AcceptanceCriteria, []string{"by card", "by transfer"}) {
			t.Errorf("%s: actual description %q and criteria %q", name, actual.Objective, actual.AcceptanceCriteria)
		}
	}
}

func TestBeads_BlocksAsBdReadyDoes(t *testing.T) {
	const others = `{"id":"open"}
{"id":"closed","status":"closed","dependencies":[{"depends_on_id":"open","type":"blocks"},{"depends_on_id":"gone","type":"blocks"}]}
{"id":"pinned","status":"pinned"}
{"id":"gate","issue_type":"gate"}
{"id":"blocked","status":"in_progress","dependencies":[{"depends_on_id":"open","type":"blocks"}]}
{"id":"child","dependencies":[{"depends_on_id":"blocked","type":"parent-child"}]}
{"id":"done-child","status":"closed","dependencies":[{"depends_on_id":"blocked","type":"parent-child"}]}
{"id":"deferred","status":"deferred"}
{"id":"later","defer_until":"2027-06-01T02:00:00+02:00"}
`
	formatEdge := func(kind, target string) string {
		return fmt.Sprintf(`"dependencies":[{"type":%q,"depends_on_id":%q}]`, kind, target)
	}
	for fields, expected := range map[string]string{
		formatEdge("blocks", "gate"):             "[gate]",
		formatEdge("blocks", "closed"):           "[]",
		formatEdge("blocks", "pinned"):           "[]",
		formatEdge("conditional-blocks", "open"): "[open]",
		formatEdge("related", "open"):            "[]",
		formatEdge("parent-child", "open"):       "[]",
		formatEdge("parent-child", "closed"):     "[]",
		formatEdge("parent-child", "gate"):       "[]",
		formatEdge("parent-child", "x"):          "[]",
		formatEdge("parent-child", "child"):      "[parent:child]",
		formatEdge("parent-child", "deferred"):   "[parent:deferred]",
		formatEdge("parent-child", "later"):      "[deferred:2027-06-01T00:00:00Z]",
		formatEdge("waits-for", "open"):          "[]",
		formatEdge("waits-for", "blocked"):       "[child]",

		`"dependencies":[{"type":"waits-for","depends_on_id":"blocked","metadata":"{\"gate\":\"any-children\"}"}]`: "[]",

		`"defer_until":"2027-01-02T00:00:00Z"`: "[deferred:2027-01-02T00:00:00Z]",
		`"defer_until":"2027-01-01T00:00:00Z"`: "[]",
		`"defer_until":null`:                   "[]",
		`"ephemeral":true`:                     "[ephemeral]",
		`"pinned":true`:                        "[pinned]",
		`"issue_type":"message"`:               "[type:message]",
	} {
		file := beads.Parse([]byte(others + `{"id":"x",` + fields + "}"))
		plan := issues.NewPlan([]*issues.File{file}).AtTime(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))
		actual := fmt.Sprint(plan.ListBlockers("x"))
		if isReady := plan.GetIssueStatus("x") == issues.StatusReady; actual != expected || isReady != (expected == "[]") || len(plan.Validate()) > 0 {
			t.Errorf("%s: expected the blockers %s, actual %s, %s and %v", fields, expected, actual, plan.GetIssueStatus("x"), plan.Validate())
		}
	}
}
