package attribution_test

import (
	"regexp"
	"strings"
	"testing"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

func newNamer() attribution.TaskResolver {
	return attribution.TaskResolver{DefaultBranch: "I7-main", IssueIDs: []string{"I12", "I7", "task-4", "task-4.1"}, Tickets: attribution.Tickets{Pattern: attribution.NewTicketPattern(regexp.MustCompile(`(?i)PROJ-[0-9]+`))}}
}

func formatTask(task usage.Task) string {
	return strings.TrimSpace(string(task.Kind) + " " + task.Name)
}

func TestNamer_ResolvesBranchToIssueKeyOrBranch(t *testing.T) {
	n := newNamer()
	for branch, expected := range map[string]string{
		"I12":               "issue I12",
		"feature/i12-cart":  "issue I12",
		"fix_I12":           "issue I12",
		"proj-9-I12":        "issue I12",
		"I7-then-I12":       "issue I12",
		"task-4.1-cart":     "issue task-4.1",
		"task-4-1":          "issue task-4",
		"I123-x":            "branch I123-x",
		"API12":             "branch API12",
		"éI12":              "branch éI12",
		"dev/proj-123-cart": "key PROJ-123",
		"proj-x":            "branch proj-x",
		"revert-3-I12-cart": "branch revert-3-I12-cart",
		"revert-PROJ-1":     "branch revert-PROJ-1",
		"reverted-I12":      "issue I12",
		"I7-main":           "",
		"":                  "",
	} {
		if actual := formatTask(n.ResolveBranch(branch)); actual != expected {
			t.Errorf("Branch(%q) = %q, expected %q", branch, actual, expected)
		}
	}
}

func TestNamer_ResolvesUnknownNameToKey(t *testing.T) {
	n := newNamer()
	for name, expected := range map[string]string{"i12": "issue I12", "I12-cart": "issue I12", "proj-5": "key PROJ-5", "spike": "key spike", "": ""} {
		if actual := formatTask(n.ResolveName(name)); actual != expected {
			t.Errorf("Named(%q) = %q, expected %q", name, actual, expected)
		}
	}
}

func TestNamer_SanitizesBranchNames(t *testing.T) {
	n := newNamer()
	for _, branch := range []string{"-x", "caf\xe9", "a\u202eb", "x" + strings.Repeat("é/", 400), "PROJ-" + strings.Repeat("1", 600)} {
		if err := usage.ValidateTaskName(n.ResolveBranch(branch).Name); err != nil {
			t.Error(err)
		}
	}
}
