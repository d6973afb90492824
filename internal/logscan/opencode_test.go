package logscan_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

const (
	opencodeEpoch = 1_798_900_000_000
	hour          = 3_600_000
	opencodeRun   = `{"type":"step_finish","timestamp":1798900000000,"sessionID":"main","part":{"tokens":{"input":10,"output":5}}}` + "\n"
)

func formatOpencodeMessage(created int64, output any) string {
	return fmt.Sprintf(`{"role":"assistant","modelID":"sonnet","finish":"stop","path":{"cwd":"/work/shop"},"time":{"created":%d,"completed":%[1]d},`+
		`"tokens":{"input":10,"output":%v}}`, created, output)
}

// newOpencodeHome returns a home directory with an open database, and a function that inserts a message.
func newOpencodeHome(t *testing.T, journal string) (home string, insertMessage func(session string, created int64, output any)) {
	home = t.TempDir()
	db, err := sql.Open("sqlite", writeFile(t, filepath.Join(home, opencodeDatabase), ""))
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, db.Close()) })
	_, err = db.Exec(fmt.Sprintf(`PRAGMA journal_mode = %s; PRAGMA synchronous = off;
		CREATE TABLE session (id, parent_id, directory, time_created);
		CREATE TABLE message (session_id, time_updated, data);
		INSERT INTO session VALUES ('main', NULL, '/work/shop', %d), ('child', 'main', '/work/shop', %[2]d), ('fork', NULL, '/work/shop', %d)`,
		journal, opencodeEpoch, opencodeEpoch+hour))
	requireNoError(t, err)
	return home, func(session string, created int64, output any) {
		_, err := db.Exec(`INSERT INTO message VALUES (?, ?, ?)`, session, created, formatOpencodeMessage(created, output))
		requireNoError(t, err)
	}
}

func TestOpencode_AttributesForksAndSubAgents(t *testing.T) {
	home, insertMessage := newOpencodeHome(t, "delete")
	const output = `5,"reasoning":2,"cache":{"read":7,"write":3}`
	insertMessage("fork", opencodeEpoch, output)
	insertMessage("main", opencodeEpoch, output)
	insertMessage("child", opencodeEpoch+1, 1)
	r := expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 2, usage.Tokens{Input: 20, CacheRead: 7, CacheWrite: 3, Output: 8})
	if r[0].Labels.Session != "main" || r[1].Labels.Session != "main" || r[1].Labels.Thread != "child" {
		t.Errorf("actual %+v and %+v", r[0].Labels, r[1].Labels)
	}
	if files, _ := filepath.Glob(filepath.Join(home, opencodeDatabase+"*")); len(files) != 1 {
		t.Errorf("reading left %v", files)
	}
	data, err := os.ReadFile(filepath.Join(home, opencodeDatabase))
	requireNoError(t, err)
	expectUsage(t, requireRecords(t, scanText(t, compressGzip(t, string(data)))), 2, usage.Tokens{Input: 20, CacheRead: 7, CacheWrite: 3, Output: 8})
}

func TestOpencode_ScansIncrementally(t *testing.T) {
	for _, journal := range []string{"wal", "delete"} {
		home, insertMessage := newOpencodeHome(t, journal)
		cursors := logscan.Cursors{}
		var records, latest []usage.Record
		for n := range int64(4) {
			// The padding grows the file, so the change is detected at any timestamp resolution.
			insertMessage("main", opencodeEpoch+n*hour, fmt.Sprintf("%9000d", 1))
			latest = requireRecords(t, scanHome(t, home, cursors))
			records = append(records, latest...)
		}
		expectUsage(t, records, 4, usage.Tokens{Input: 40, Output: 4})
		if len(latest) > 2 {
			t.Errorf("%s: the last reading went over %d messages", journal, len(latest))
		}
		insertMessage("main", opencodeEpoch+1, fmt.Sprintf("%9000d", 1))
		expectUsage(t, append(records, requireRecords(t, scanHome(t, home, cursors))...), 5, usage.Tokens{Input: 50, Output: 5})
	}
}

func TestOpencode_ReportsInvalidRowsAsUnread(t *testing.T) {
	home, insertMessage := newOpencodeHome(t, "delete")
	insertMessage("main", opencodeEpoch, 5)
	for _, count := range invalidCounts {
		insertMessage("main", opencodeEpoch+1, count)
	}
	records, unread := collectResults(scanHome(t, home, nil))
	expectUsage(t, records, 1, usage.Tokens{Input: 10, Output: 5})
	if len(unread) != len(invalidCounts) || unread[0].Line != 2 {
		t.Errorf("unread: %+v", unread)
	}
}

func TestOpencode_ReportsCorruptDatabaseAsUnread(t *testing.T) {
	for _, text := range []string{"SQLite format 3\x00 and nothing more", "not a database"} {
		home := t.TempDir()
		writeFile(t, filepath.Join(home, opencodeDatabase), text)
		if _, unread := collectResults(scanHome(t, home, nil)); len(unread) != 1 {
			t.Errorf("%q: unread: %+v", text, unread)
		}
	}
}
