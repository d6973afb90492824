package plans

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"majordomus/issues"
	"majordomus/issues/beads"
)

func mustReadFile(t *testing.T, fsys fs.FS, file string) []byte {
	t.Helper()
	data, err := fs.ReadFile(fsys, file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// loadPlan passes each parsed file through JSON, to check that it can be cached.
func loadPlan(t *testing.T, fsys fs.FS) (*Layout, *issues.Plan) {
	t.Helper()
	layout, err := FindLayout(fsys)
	if layout == nil {
		t.Fatal("no plan: ", err)
	}
	var files []*issues.File
	for _, file := range layout.Paths {
		parsed, cached := layout.ParseFile(file, mustReadFile(t, fsys, file)), &issues.File{}
		if text, err := json.Marshal(parsed); err != nil || json.Unmarshal(text, cached) != nil || !reflect.DeepEqual(parsed, cached) {
			t.Fatalf("%s changed in a JSON round trip", file)
		}
		files = append(files, cached)
	}
	return layout, issues.NewPlan(files)
}

func buildFS(files map[string]string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return fsys
}

func assertSummary(t *testing.T, plan *issues.Plan, expected string) {
	t.Helper()
	var actual strings.Builder
	for _, issue := range plan.Issues() {
		fmt.Fprintln(&actual, issue.ID, plan.GetIssueStatus(issue.ID), plan.ListBlockers(issue.ID), "profile="+issue.Profile, issue.ParseError != nil)
	}
	for _, f := range plan.Validate() {
		fmt.Fprintln(&actual, f.Level, f.Code, f.Subject, f.Line)
	}
	if actual.String() != expected {
		t.Errorf("actual\n%sexpected\n%s", &actual, expected)
	}
}

func TestFind_PrefersNativeThenBacklog(t *testing.T) {
	fsys := buildFS(map[string]string{
		issues.FormatIssuePath("A"): "", "backlog/config.yml": "", beads.Path: "",
		issues.ProjectPath:                   "default_branch: trunk",
		issues.IssuesDir + "/README.md":      "",
		issues.IssuesDir + "/._A.yaml":       "",
		issues.IssuesDir + "/old/B.yaml":     "",
		"backlog/tasks/readme.md":            "",
		"backlog/drafts/task-1 - a draft.md": "",
	})
	for _, expected := range []string{"native [.ai/repo/project/issues/A.yaml .ai/repo/project/project.yaml]", "backlog.md [backlog/config.yml]", "beads [.beads/issues.jsonl]"} {
		layout, _ := loadPlan(t, fsys)
		if actual := fmt.Sprint(layout.Format, " ", layout.Paths); actual != expected {
			t.Errorf("actual %s, expected %s", actual, expected)
		}
		delete(fsys, layout.Paths[0])
	}
	if layout, err := FindLayout(fsys); layout != nil || err != nil {
		t.Error(layout, err)
	}
	if branch, err := ReadDefaultBranch(fsys); branch != "trunk" || err != nil {
		t.Error(branch, err)
	}
}

type unreadableFS struct{ fstest.MapFS }

func (unreadableFS) ReadFile(string) ([]byte, error) { return nil, fs.ErrPermission }

func TestReadDefaultBranch_FailsOnlyForUnreadableRegularFile(t *testing.T) {
	for mode, expectsError := range map[fs.FileMode]bool{0: true, fs.ModeDir: false, fs.ModeSymlink: false} {
		if _, err := ReadDefaultBranch(unreadableFS{fstest.MapFS{issues.ProjectPath: {Mode: mode}}}); (err != nil) != expectsError {
			t.Errorf("mode %v: error %v", mode, err)
		}
	}
}

func TestFind_IgnoresFilesNamedLikePlanDirectories(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".ai", "backlog", ".beads"} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if layout, err := FindLayout(os.DirFS(dir)); layout != nil || err != nil {
		t.Error(layout, err)
	}
}

func TestBacklog_DerivesStatusesAndFindings(t *testing.T) {
	fsys := buildFS(map[string]string{
		"backlog.config.yml":                "statuses: [Idea, Next, Doing, Shipped]\ndefault_status: Next\ntask_prefix: web",
		".backlog/milestones/m-1 - beta.md": "---\nid: m-1\ntitle: Beta\n---\n",
		".backlog/completed/web-1 - a.md":   "---\nid: web-1\nstatus: Doing\nmilestone: archived\n---\n",
		".backlog/tasks/web-2 - b.md":       "---\nid: WEB-2\nstatus: shipped\nassignee: @ana\nmilestone: beta\n---\n---\n",
		".backlog/tasks/web-3 - c.md":       "\n---\nid: WEB-3\nstatus: Next\ndependencies: [Web-001, 2]\nlabels:\n  - profile: routine\n---\n",
		".backlog/tasks/web-3.1 - d.md":     "---\nid: WEB-3.1\nstatus: Idea\ndependencies:\n  - web-3\n  - web-99\n---\n",
		".backlog/tasks/web-4 - e.md":       "---\nid: WEB-4\nstatus: Doing\ndependencies: [web-5]\nmilestone: gamma\n---\n",
		".backlog/tasks/web-5 - f.md":       "no front matter",
	})
	layout, plan := loadPlan(t, fsys)
	assertSummary(t, plan, `WEB-1 DONE [] profile= false
WEB-2 DONE [] profile= false
WEB-3 READY [] profile=routine false
WEB-3.1 BLOCKED [WEB-3 WEB-99] profile= false
WEB-4 ACTIVE [] profile= false
WEB-5 BLOCKED [] profile= true
FAIL unknown_dependency WEB-3.1 6
FAIL schema WEB-5 1
WARN unknown_milestone WEB-4 5
`)
	ids := layout.MapIDsToPaths()
	for _, issue := range plan.Issues() {
		if ids[issue.ID] != issue.Path || len(ids) != 6 {
			t.Errorf("%s is not in %v", issue.ID, ids)
		}
	}
	if plan.GetMilestoneStatus("m-1") != issues.StatusDone || !plan.FindIssue("web-2").IsFinished() {
		t.Error("expected WEB-2 and the milestone that it names by title to be done")
	}
	fsys["backlog.config.yml"].Data = []byte("statuses: [Next, Doing]")
	if other, _ := loadPlan(t, fsys); other.CacheKey == layout.CacheKey {
		t.Error("Salt did not change with statuses")
	}
}

const beadsExport = `{"id":"a","status":"closed"}
{"id":"b","status":"open","priority":1,"labels":["profile:routine"],"dependencies":[{"depends_on_id":"a","type":"blocks"},{"depends_on_id":"gone","type":"blocks"},{"depends_on_id":"c","type":"parent-child"},{"depends_on_id":"f","type":"blocks"}]}

{"id":"c","status":"open","dependencies":[{"depends_on_id":"b","type":"blocks"},{"depends_on_id":"external:x:y","type":"blocks"}]}
{"id":"d","status":"deferred"}
{"id":"e","status":"in_progress","labels":["profile:x","profile:y"]}
{"id":"f","status":"tombstone"}
{"_type":"memory","key":"k"}
<<<<<<< HEAD
{"id":"g","labels":"profile:x"}
{"id":"a"}
`

func TestBeads_DerivesStatusesAndFindings(t *testing.T) {
	layout, plan := loadPlan(t, buildFS(map[string]string{beads.Path: beadsExport}))
	assertSummary(t, plan, `a DONE [] profile= false
b READY [] profile=routine false
c BLOCKED [b] profile= false
d BLOCKED [status:deferred] profile= false
e ACTIVE [] profile=x true
f CANCELLED [] profile= false
g BLOCKED [] profile= true
FAIL schema .beads/issues.jsonl 9
FAIL duplicate_id a 11
FAIL schema e 6
FAIL schema g 10
WARN unknown_dependency b 2
`)
	if layout.MapIDsToPaths() != nil {
		t.Error("MapIDsToPaths returned a map for beads")
	}
}

func FuzzExternalFormats(f *testing.F) {
	f.Add([]byte(beadsExport))
	f.Add([]byte("---\nid: task-1\nstatus: Done\ndependencies: [2, task-01]\nlabels: [profile: a]\nmilestone: m\n---\n"))
	fsys := buildFS(map[string]string{"backlog/config.yml": ""})
	layout, err := FindLayout(fsys)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		task := layout.ParseFile("backlog/tasks/task-1.md", data)
		if len(task.Issues) != 1 || task.Issues[0].ID == "" {
			t.Fatal("expected one issue with an ID")
		}
		for _, files := range [][]*issues.File{{task, layout.ParseFile("backlog/milestones/m-1.md", data)}, {beads.Parse(data)}} {
			for _, f := range issues.NewPlan(files).Validate() {
				if f.Path == "" || f.Line == 0 || f.Fix == "" {
					t.Fatalf("incomplete: %+v", f)
				}
			}
		}
	})
}

func TestBeads_StopsAfterTooManyInvalidLines(t *testing.T) {
	findings := beads.Parse([]byte(strings.Repeat("x\n", 100_000))).Findings
	if last := findings[len(findings)-1]; len(findings) > 1002 || !strings.Contains(last.Message, "is skipped") {
		t.Error(len(findings), last)
	}
}
