package logscan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

var invalidCounts = []string{"-1", "1.5", "1000000000001", "9223372036854775807", "18446744073709551617", "1e30", `"many"`, "null"}

// logFormat generates an agent's log in which each request has 10 input tokens.
type logFormat struct {
	path, start string
	request     func(id string, output any) string
}

func forEachLogFormat(t *testing.T, test func(t *testing.T, f logFormat, home, path string)) {
	for name, f := range map[string]logFormat{
		"claude": {claudeLog, "", formatClaudeLine},
		"codex":  {codexLog, formatCodexStart(0, "t", ""), formatCodexRecord},
		"gemini": {geminiLog, geminiStart, formatGeminiLine},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			test(t, f, home, filepath.Join(home, f.path))
		})
	}
}

func TestScan_IncrementalEqualsFull(t *testing.T) {
	forEachLogFormat(t, func(t *testing.T, f logFormat, home, path string) {
		text := f.start + f.request("a", 1) + f.request("b", 2) + f.request("c", 4)
		writeFile(t, path, text)
		whole := requireRecords(t, scanHome(t, home, nil))
		for _, step := range []int{7, 37, 211} {
			cursors := logscan.Cursors{}
			var records []usage.Record
			for end := 1; end < len(text)+step; end += step {
				writeFile(t, path, text[:min(end, len(text))])
				records = append(records, requireRecords(t, scanHome(t, home, cursors))...)
			}
			expectUsage(t, records, 3, usage.Tokens{Input: 30, Output: 7})
			if actual, expected := records[len(records)-1], whole[2]; *actual.Labels != *expected.Labels || actual.Dir != expected.Dir || actual.Branch != expected.Branch {
				t.Errorf("in steps of %d: actual %+v, expected %+v", step, actual, expected)
			}
		}
	})
}

func TestScan_ParsesOnlyNewContent(t *testing.T) {
	forEachLogFormat(t, func(t *testing.T, f logFormat, home, path string) {
		cursors := logscan.Cursors{}
		writeFile(t, path, f.start+f.request("a", 1))
		scanHome(t, home, cursors)
		if again := scanHome(t, home, cursors); len(again.Files) > 0 {
			t.Errorf("an unchanged log gave %+v", again.Files)
		}
		appendFile(t, path, f.request("b", 2))
		expectUsage(t, requireRecords(t, scanHome(t, home, cursors)), 1, usage.Tokens{Input: 10, Output: 2})
	})
}

func TestScan_HandlesTruncationRewriteAndDeletion(t *testing.T) {
	forEachLogFormat(t, func(t *testing.T, f logFormat, home, path string) {
		cursors := logscan.Cursors{}
		for _, ids := range []string{"ab", "c", "def"} {
			text := f.start
			for _, id := range ids {
				text += f.request(string(id), 0)
			}
			writeFile(t, path, text)
			expectUsage(t, requireRecords(t, scanHome(t, home, cursors)), len(ids), usage.Tokens{Input: int64(10 * len(ids))})
		}
		requireNoError(t, os.Remove(path))
		if found := scanHome(t, home, cursors); !slices.Equal(found.DeletedPaths, []string{path}) || len(found.Files) > 0 {
			t.Errorf("actual %+v", found)
		}
	})
}

func TestScan_ReportsOnlyInvalidLineAsUnread(t *testing.T) {
	forEachLogFormat(t, func(t *testing.T, f logFormat, home, path string) {
		good := f.request("x", 5)
		invalidLines := []string{
			good[:len(good)-3] + "\n",
			replaceText(good, `"input_tokens"`, `"sent"`, `"input"`, `"sent"`),
			replaceText(good, `"usage"`, `"spend"`, `"tokens"`, `"usage"`),
			replaceText(good, "2027", "1970"),
		}
		for _, count := range invalidCounts {
			invalidLines = append(invalidLines, f.request("x", count))
		}
		for _, invalidLine := range invalidLines {
			writeFile(t, path, f.start+f.request("a", 1)+invalidLine+f.request("b", 2))
			records, unread := collectResults(scanHome(t, home, nil))
			expectUsage(t, records, 2, usage.Tokens{Input: 20, Output: 3})
			line := strings.Count(f.start, "\n") + 2
			if len(unread) != 1 || unread[0].Path != path || unread[0].Line != line || !unread[0].Time.IsPlausible() || strings.Contains(fmt.Sprint(unread), "secret") {
				t.Errorf("%s gave %+v, expected line %d", invalidLine, unread, line)
			}
		}
	})
}

func TestScan_ReportsUnknownFormatAsUnread(t *testing.T) {
	forEachLogFormat(t, func(t *testing.T, _ logFormat, home, path string) {
		for _, text := range []string{
			`{"v":9,"kind":"turn","usage":{"input_tokens":10,"output_tokens":5}}` + "\n",
			`{"v":9,"kind":"turn","spend":{"in":10,"out":5}}` + "\n",
			"\x00\x01 not text at all\n",
			compressGzip(t, strings.Repeat("cut short\n", 99))[:30],
		} {
			writeFile(t, path, text)
			if records, unread := collectResults(scanHome(t, home, nil)); len(records) > 0 || len(unread) == 0 {
				t.Errorf("%q gave %v and %v", text, records, unread)
			}
		}
	})
}

func TestScanPaths_RejectsPathWithoutLog(t *testing.T) {
	dir := t.TempDir()
	for path, expected := range map[string]string{
		filepath.Join(dir, "absent"):                           "no such file",
		writeFile(t, filepath.Join(dir, "notes.txt"), "hello"): "not a usage log",
		dir: "no usage log in this directory",
	} {
		if _, err := logscan.ScanPaths([]string{path}, nil, nil); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: actual %v, expected %q", path, err, expected)
		}
	}
}

func TestScanPaths_ReadsStandardInput(t *testing.T) {
	found, err := logscan.ScanPaths([]string{"-"}, strings.NewReader(opencodeRun), nil)
	requireNoError(t, err)
	expectUsage(t, requireRecords(t, found), 1, usage.Tokens{Input: 10, Output: 5})
}
