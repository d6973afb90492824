package fileutil_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// assertFile checks the content of the file at path, and the number of entries in its directory.
func assertFile(t *testing.T, path, expectedContent string, expectedEntryCount int) {
	t.Helper()
	content, err := os.ReadFile(path)
	requireNoError(t, err)
	entries, err := os.ReadDir(filepath.Dir(path))
	requireNoError(t, err)
	if string(content) != expectedContent || len(entries) != expectedEntryCount {
		t.Errorf("%s contains %q among %v, expected %q among %d entries", path, content, entries, expectedContent, expectedEntryCount)
	}
}

func TestReadFile_EnforcesLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	requireNoError(t, os.WriteFile(path, make([]byte, 2<<20), 0o666))
	if data, err := fileutil.ReadFile(path, 2<<20); err != nil || len(data) != 2<<20 {
		t.Errorf("ReadFile at the limit = %d bytes, %v", len(data), err)
	}
	if _, err := fileutil.ReadFile(path, 1<<20); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("ReadFile above the limit = %v, expected an error with the limit", err)
	}
}

func TestWriter_ReplacesAtomicallyAndKeepsMode(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "a/b/file")
	hardLink := filepath.Join(root, "a/link")
	requireNoError(t, fileutil.NewWriter(root).Write("a/b/file", []byte("old")))
	requireNoError(t, os.Chmod(path, 0o775))
	requireNoError(t, os.Link(path, hardLink))
	requireNoError(t, os.WriteFile(filepath.Join(root, "a/.majordomus.tmp"), []byte("left by a crash"), 0o666))
	before, err := os.Stat(path)
	requireNoError(t, err)

	requireNoError(t, fileutil.NewWriter(root).WriteWithoutSync("a/b/file", []byte("new")))

	assertFile(t, path, "new", 1)
	assertFile(t, hardLink, "old", 2)
	after, err := os.Stat(path)
	requireNoError(t, err)
	if after.Mode() != before.Mode() {
		t.Errorf("mode = %v, expected %v", after.Mode(), before.Mode())
	}
}

func TestWriter_FollowsNoLinkAndStaysInRoot(t *testing.T) {
	root := t.TempDir()
	outsideDir := t.TempDir()
	outsideFile := filepath.Join(outsideDir, "other")
	requireNoError(t, os.WriteFile(outsideFile, []byte("unchanged"), 0o666))
	requireNoError(t, os.MkdirAll(filepath.Join(root, "dir/subdir"), 0o777))
	for name, target := range map[string]string{
		"linked": outsideDir, "internal": "dir", "dangling": filepath.Join(outsideDir, "new"),
		"file": outsideFile, ".majordomus.tmp": outsideFile,
	} {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Skip(err)
		}
	}

	writer := fileutil.NewWriter(root)
	escapingPath := "../" + filepath.Base(outsideDir) + "/other"
	for _, name := range []string{"linked/other", "linked/deep/other", "internal/other", "dangling/other", escapingPath, outsideFile, "", "dir"} {
		err := writer.Write(name, []byte("new"))
		if _, ok := errors.AsType[*finding.Error](err); !ok {
			t.Errorf("Write(%q) = %v, expected a *finding.Error", name, err)
		}
	}
	requireNoError(t, writer.Write("file", []byte("new")))
	assertFile(t, filepath.Join(root, "file"), "new", 5)
	assertFile(t, outsideFile, "unchanged", 1)
}
