package logscan

import (
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestCopyToTempFile_HasANameOnlyIfRequired(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot unlink an open file")
	}
	tempDir := t.TempDir()
	t.Setenv("TMPDIR", tempDir)
	assertFileCount := func(expected int) {
		t.Helper()
		if entries, err := os.ReadDir(tempDir); err != nil || len(entries) != expected {
			t.Errorf("TMPDIR has %v (error %v), expected %d files", entries, err, expected)
		}
	}
	for needsPath, fileCount := range map[bool]int{false: 0, true: 1} {
		temp, err := copyToTempFile(strings.NewReader("prompt"), needsPath)
		if err != nil {
			t.Fatal(err)
		}
		assertFileCount(fileCount)
		if content, err := io.ReadAll(temp); string(content) != "prompt" {
			t.Errorf("content is %q (error %v), expected prompt", content, err)
		}
		temp.delete()
		assertFileCount(0)
	}
}
