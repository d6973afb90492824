//go:build unix

package process

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestListWorkingDirs_FindsChildProcess(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), "sleep", "60")
	child.Dir = dir
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	if descendantDirs, otherDirs := ListWorkingDirs(); !slices.Contains(descendantDirs, dir) || slices.Contains(otherDirs, dir) {
		t.Errorf("descendantDirs = %v, otherDirs = %v, expected %s in the first only", descendantDirs, otherDirs, dir)
	}
}

func TestParseLsofOutput_ReadsParentAndDirectory(t *testing.T) {
	actual := parseLsofOutput("p7\nR1\nfcwd\nn/srv/my shop\np9\nR7\nn/\n")
	if expected := (map[int]processInfo{7: {1, "/srv/my shop"}, 9: {7, "/"}}); !maps.Equal(actual, expected) {
		t.Errorf("processes = %v, expected %v", actual, expected)
	}
}
