package testscripts

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"majordomus/issues"
)

// write-issue ID [LINE...] writes a valid issue that requires the evidence "tests", followed by the extra lines.
func cmdWriteIssue(ts *testscript.TestScript, _ bool, args []string) {
	writeIssue(ts, args[0], args[1:])
}

func writeIssue(ts *testscript.TestScript, id string, extraLines []string) {
	lines := []string{
		"id: " + id, "title: about " + id, "acceptance_criteria: [it works]", "validation: [git --version]", "evidence_required: [tests]",
	}
	writeLines(ts, issues.FormatIssuePath(id), append(lines, extraLines...)...)
}

// write-issue-chain N [LINE...] writes the issues C1 to CN, with the extra lines. Each is 1 KB long and depends on the previous one.
func cmdWriteIssueChain(ts *testscript.TestScript, _ bool, args []string) {
	issueCount, err := strconv.Atoi(args[0])
	ts.Check(err)
	for i := 1; i <= issueCount; i++ {
		lines := append([]string{"why: " + strings.Repeat("because ", 128)}, args[1:]...)
		if i > 1 {
			lines = append(lines, fmt.Sprintf("depends_on: [C%d]", i-1))
		}
		writeIssue(ts, fmt.Sprint("C", i), lines)
	}
}

// copy-plan NAME copies the plan NAME from the conformance data to the directory NAME.
func cmdCopyPlan(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(filepath.Join(ts.Getenv("DATA"), "plans", args[0]))))
}

// convert-to-crlf PATH rewrites a file, or every file in a directory, with a BOM and CRLF line endings.
func cmdConvertToCRLF(ts *testscript.TestScript, _ bool, args []string) {
	transformFiles(ts, args[0], func(content string) string { return "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n") })
}

// replace-text-keep-mtime FILE OLD NEW is like replace-text, but preserves the modification time.
func cmdReplaceTextKeepMtime(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[0]))
	ts.Check(err)
	cmdReplaceText(ts, false, args)
	ts.Check(os.Chtimes(ts.MkAbs(args[0]), info.ModTime(), info.ModTime()))
}

// corrupt-cache OLD NEW replaces OLD in the clone's cache files, and fails if none contains it.
func cmdCorruptCache(ts *testscript.TestScript, _ bool, args []string) {
	found := false
	transformFiles(ts, ".git/majordomus/cache", func(content string) string {
		found = found || strings.Contains(content, args[0])
		return strings.ReplaceAll(content, args[0], args[1])
	})
	if !found {
		ts.Fatalf("the cache does not contain %q", args[0])
	}
}

func transformFiles(ts *testscript.TestScript, root string, transform func(content string) string) {
	ts.Check(filepath.WalkDir(ts.MkAbs(root), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return writeFile(path, transform(ts.ReadFile(path)))
	}))
}
