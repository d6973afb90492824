package plans

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"majordomus/internal/finding"
	"majordomus/issues"
)

// forEachEncoding runs test on the plan name unchanged, and with a BOM and CRLF.
func forEachEncoding(t *testing.T, name string, test func(*testing.T, *issues.Plan, fs.FS)) {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	fsys := os.DirFS(filepath.Join(root, "plans", name))
	windowsFS := fstest.MapFS{}
	layout, plan := loadPlan(t, fsys)
	for _, file := range layout.Paths {
		windowsFS[file] = &fstest.MapFile{Data: append([]byte("\ufeff"), bytes.ReplaceAll(mustReadFile(t, fsys, file), []byte("\n"), []byte("\r\n"))...)}
	}
	t.Run("plain", func(t *testing.T) { test(t, plan, fsys) })
	_, windowsPlan := loadPlan(t, windowsFS)
	t.Run("windows", func(t *testing.T) { test(t, windowsPlan, fsys) })
}

func assertLines(t *testing.T, fsys fs.FS, file string, actual []string) {
	t.Helper()
	expected := strings.Split(strings.TrimSpace(string(mustReadFile(t, fsys, file))), "\n")
	if strings.HasSuffix(file, ".tsv") {
		expected = expected[1:]
	}
	slices.Sort(expected)
	slices.Sort(actual)
	if !slices.Equal(actual, expected) {
		t.Errorf("%s:\n  actual %q\nexpected %q", file, actual, expected)
	}
}

func listIDsWithStatus(plan *issues.Plan, status issues.Status) (ids []string) {
	for _, issue := range plan.Issues() {
		if plan.GetIssueStatus(issue.ID) == status {
			ids = append(ids, issue.ID)
		}
	}
	return ids
}

func TestConformance_Native(t *testing.T) {
	forEachEncoding(t, "prismatic", func(t *testing.T, plan *issues.Plan, fsys fs.FS) {
		var statuses, milestones, findings []string
		for _, issue := range plan.Issues() {
			statuses = append(statuses, fmt.Sprintf("%s\t%s\t%d", issue.ID, plan.GetIssueStatus(issue.ID), plan.GetWave(issue.ID)))
		}
		for _, m := range plan.Milestones() {
			milestones = append(milestones, fmt.Sprintf("%s\t%s\t%d", m.ID, plan.GetMilestoneStatus(m.ID), plan.GetRank(m.ID)))
		}
		for _, f := range plan.Validate() {
			findings = append(findings, fmt.Sprintf("%s\t%s\t%s", f.Level, f.Code, f.Subject))
		}
		assertLines(t, fsys, "expected.tsv", statuses)
		assertLines(t, fsys, "expected-milestones.tsv", milestones)
		assertLines(t, fsys, "expected-findings.tsv", findings)
	})
}

func TestConformance_Backlog(t *testing.T) {
	forEachEncoding(t, "backlog-md", func(t *testing.T, plan *issues.Plan, fsys fs.FS) {
		assertLines(t, fsys, "expected-ready.txt", listIDsWithStatus(plan, issues.StatusReady))
		if issueCount, doneCount, findings := len(plan.Issues()), len(listIDsWithStatus(plan, issues.StatusDone)), plan.Validate(); issueCount != 130 || doneCount != 117 || len(findings) > 0 {
			t.Error(issueCount, doneCount, findings)
		}
	})
}

func TestConformance_Beads(t *testing.T) {
	forEachEncoding(t, "beads", func(t *testing.T, plan *issues.Plan, _ fs.FS) {
		findings := plan.Validate()
		hasOtherCode := slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Code != issues.UnknownDependency || f.Level != finding.Warn })
		if issueCount, doneCount := len(plan.Issues()), len(listIDsWithStatus(plan, issues.StatusDone)); issueCount != 704 || doneCount != 403 || hasOtherCode {
			t.Error(issueCount, doneCount, findings)
		}
	})
}
