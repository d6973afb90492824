package scaffold_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"majordomus/internal/scaffold"
)

// runActionlint lints the workflows under root. It copies action.yml to the path at which
// the generated workflow checks it out, so that the action's inputs are validated too.
func runActionlint(t *testing.T, root string) {
	t.Helper()
	if _, err := exec.LookPath("actionlint"); err != nil {
		t.Skip("actionlint is not installed")
	}
	action, err := os.ReadFile("../../action.yml")
	if err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(root, "tool", "action.yml"), action)
	writeFile(t, filepath.Join(root, ".git", "HEAD"), nil)
	cmd := exec.Command("actionlint")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("actionlint: %v\n%s", err, out)
	}
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestInit_GeneratesValidWorkflows(t *testing.T) {
	for _, tool := range []string{"", "team/tools@v1.0.0"} {
		job, err := scaffold.NewJob(scaffold.GitHub, tool)
		if err != nil {
			t.Fatal(err)
		}
		root := t.TempDir()
		if _, err := scaffold.Init(root, job); err != nil {
			t.Fatal(err)
		}
		runActionlint(t, root)
	}
}

func TestDocs_ContainValidWorkflows(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	blockPattern := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	jobsPattern := regexp.MustCompile("(?m)^jobs:")
	found := false
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range blockPattern.FindAllSubmatch(text, -1) {
			if jobsPattern.Match(block[1]) {
				found = true
				t.Run(filepath.Base(page), func(t *testing.T) {
					root := t.TempDir()
					writeFile(t, filepath.Join(root, ".github", "workflows", "documented.yml"), block[1])
					runActionlint(t, root)
				})
			}
		}
	}
	if !found {
		t.Error("the docs contain no workflow")
	}
}
