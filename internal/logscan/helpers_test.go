package logscan_test

import (
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

const opencodeDatabase = ".local/share/opencode/opencode.db"

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func newHome(dir string) usage.Home {
	return usage.Home{Dir: dir, Getenv: func(string) string { return "" }, ReadFile: os.ReadFile}
}

// scanHome scans the temporary home dir, and advances cursors if it is not nil.
func scanHome(t testing.TB, dir string, cursors logscan.Cursors) logscan.Result {
	t.Helper()
	found, err := logscan.ScanHome(newHome(dir), cursors, nil, nil)
	requireNoError(t, err)
	if cursors != nil {
		maps.Copy(cursors, found.UpdatedCursors)
	}
	return found
}

func scanPaths(t testing.TB, paths ...string) logscan.Result {
	t.Helper()
	found, err := logscan.ScanPaths(paths, nil, nil)
	requireNoError(t, err)
	return found
}

func collectResults(found logscan.Result) (records []usage.Record, unread []usage.Unread) {
	for _, file := range found.Files {
		records = append(records, file.Records...)
		unread = append(unread, file.Unread...)
	}
	return records, unread
}

// requireRecords returns the records of a scan, and fails the test if any line is unread.
func requireRecords(t testing.TB, found logscan.Result) []usage.Record {
	t.Helper()
	records, unread := collectResults(found)
	if len(unread) > 0 {
		t.Errorf("unread: %+v", unread)
	}
	return records
}

// deduplicate returns the distinct requests in records and their total.
func deduplicate(records []usage.Record) (sum usage.Tokens, requests []usage.Request) {
	var set usage.Set
	for _, record := range records {
		set.Add(record.Request)
	}
	set.Deduplicate()
	for request := range set.All() {
		sum = sum.Plus(request.Tokens)
		requests = append(requests, *request)
	}
	return sum, requests
}

func appendFile(t testing.TB, path, text string) {
	t.Helper()
	before, _ := os.ReadFile(path) // A log that does not exist yet is empty.
	writeFile(t, path, string(before)+text)
}

// scanText imports text by path, which requires its format to be detected.
func scanText(t testing.TB, text string) logscan.Result {
	t.Helper()
	return scanPaths(t, writeFile(t, filepath.Join(t.TempDir(), "log.jsonl"), text))
}

// expectUsage checks the number and the total of the distinct requests, and returns them.
func expectUsage(t testing.TB, records []usage.Record, count int, expected usage.Tokens) []usage.Request {
	t.Helper()
	actual, requests := deduplicate(records)
	if actual != expected || len(requests) != count {
		t.Fatalf("actual %d requests of %+v, expected %d of %+v", len(requests), actual, count, expected)
	}
	return requests
}

func compressGzip(t testing.TB, text string) string {
	var compressed strings.Builder
	w := gzip.NewWriter(&compressed)
	_, err := io.WriteString(w, text)
	requireNoError(t, errors.Join(err, w.Close()))
	return compressed.String()
}
