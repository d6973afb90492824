// Package database reads an agent's SQLite database without modifying it, even while the agent runs.
//
// SQLite requires a real file, so a database is the only kind of log that is opened by its path.
package database

import (
	"bytes"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// HasHeader reports whether head is the start of a SQLite database.
func HasHeader(head []byte) bool { return bytes.HasPrefix(head, []byte("SQLite format 3\x00")) }

// Read calls query in a read transaction on the database of result.Log. A corrupt database or a failed query
// is reported as unread in result. Any other failure, such as a lock, is returned so that the next scan retries.
func Read(result *extract.Collector, query func(*sql.Tx) error) error {
	db, err := openDatabase(result.Log.Path)
	if err != nil {
		return err
	}
	defer db.Close()
	tx, err := db.Begin()
	if err == nil {
		defer func() { _ = tx.Rollback() }()
		err = query(tx)
	}
	if sqliteErr, ok := errors.AsType[*sqlite.Error](err); ok {
		// The low byte is the primary result code.
		if code := sqliteErr.Code() & 0xff; code != sqlite3.SQLITE_ERROR && code != sqlite3.SQLITE_CORRUPT && code != sqlite3.SQLITE_NOTADB {
			return finding.WithLocation(err, result.Log.Path, 0).WithFix("import again when " + result.Agent + " is idle")
		}
	}
	if err != nil {
		result.ReportError(extract.Error("a corrupt database, or one without "+result.Agent+"'s tables"), usage.Unread{})
	}
	return nil
}

func openDatabase(path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=ro&_pragma=busy_timeout(2000)"}
	// Without immutable, even a read-only connection creates the write-ahead log and its index.
	if _, err := os.Stat(path + "-wal"); err != nil {
		uri.RawQuery += "&immutable=1"
	}
	return sql.Open("sqlite", uri.String())
}
