// Package logscan finds usage logs on disk and parses them concurrently, in bounded memory.
// It writes only temporary files: the caller stores the records and the cursors together.
//
// A request may be reported more than once, by several files or several scans. Its copies have the same key.
package logscan

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/agents/gateway"
	"majordomus/usage/agents/generic"
	"majordomus/usage/agents/otlp"
)

// Result is the result of a scan.
type Result struct {
	// Files contains the changed logs, sorted by path.
	Files []File
	// UpdatedCursors contains the cursors that changed.
	UpdatedCursors Cursors
	// DeletedPaths lists the paths of the cursors whose file no longer exists.
	DeletedPaths []string
	// The remaining fields are set only by [ScanHome].
	LogDirs []LogDir
	// UpdatedListings contains the listings to save with UpdatedCursors. An empty one is to be deleted.
	UpdatedListings Listings
}

// File is the content of one log after its cursor.
type File struct {
	Path, Source string
	Records      []usage.Record
	Unread       []usage.Unread
	// SessionTotals and Caveat are as in [usage.ParseResult].
	SessionTotals []usage.SessionTotal
	Caveat        string
	// FromStart is true if the file was parsed from its start, so that Unread replaces that of earlier scans.
	FromStart bool
}

// LogDir is an existing log directory of an agent.
type LogDir struct {
	Source, Dir string
	// Retention is 0 if logs are kept indefinitely.
	Retention time.Duration
	// LogCount is the number of log files.
	LogCount int
}

// ProgressFunc receives the number of bytes read. It may be nil, and is never called concurrently.
type ProgressFunc func(done, total int64)

// ScanHome parses the new content of every agent's default log directories. A file or
// directory that cannot be read is reported as unread, and retried by the next scan.
//
// listings may be nil. Otherwise every log that it covers must have been parsed up to its stamp there.
func ScanHome(home usage.Home, cursors CursorTable, listings Listings, progress ProgressFunc) (Result, error) {
	w := newWalker()
	w.listings = listings
	dirs := w.addHome(home)
	result := parseChanged(w, cursors, progress)
	result.LogDirs = dirs
	var hasRemovals bool
	result.UpdatedListings, hasRemovals = w.buildUpdatedListings()
	if hasRemovals || len(listings) == 0 {
		result.DeletedPaths = listDeleted(w, cursors, func(string) bool { return true })
	}
	return result, nil
}

// ListLogDirs returns the agents' log directories that exist, without reading any log.
func ListLogDirs(home usage.Home) []LogDir { return newWalker().addHome(home) }

// ScanRoots is [ScanHome] for the files and directories in roots, which belong to one source and need not exist.
func ScanRoots(sourceName string, roots []string, cursors Cursors) (Result, error) {
	sources := listSources()
	index := slices.IndexFunc(sources, func(source *usage.Source) bool { return source.Name == sourceName })
	if index < 0 {
		return Result{}, finding.Errorf("unknown usage source %.40q", sourceName)
	}
	w := newWalker()
	var prefixes []string
	for _, root := range roots {
		if root != "" {
			prefixes = append(prefixes, toAbsolute(root)+separator)
			w.addRoot(toAbsolute(root), sources[index])
		}
	}
	result := parseChanged(w, cursors, nil)
	result.DeletedPaths = listDeleted(w, cursors, func(path string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path+separator, prefix) })
	})
	return result, nil
}

// listSources returns every format in detection order. The generic format is the most permissive, so it is last.
func listSources() []*usage.Source {
	return slices.Concat([]*usage.Source{&otlp.Source}, gateway.ListSources(), agents.ListSources(), []*usage.Source{&generic.Source})
}

// addHome adds the logs in the agents' default directories, and returns the directories that exist.
func (w *walker) addHome(home usage.Home) (dirs []LogDir) {
	for _, source := range agents.ListSources() {
		if source.ListRoots == nil {
			continue
		}
		for _, root := range source.ListRoots(home) {
			previousCount := w.logCount
			rootDir, isNew := w.addPattern(toAbsolute(root), source)
			if !isNew {
				continue
			}
			dir := LogDir{Source: source.Name, Dir: rootDir, LogCount: w.logCount - previousCount}
			if source.ReadRetention != nil {
				dir.Retention = source.ReadRetention(home)
			}
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// parseChanged parses the logs of w that changed since their cursors were saved.
func parseChanged(w *walker, cursors CursorTable, progress ProgressFunc) Result {
	var changed []*logFile
	for _, log := range w.logs {
		log.cursor, _ = cursors.Get(log.path)
		if log.cursor.Stamp != log.stamp {
			changed = append(changed, log)
		}
	}
	parseConcurrently(changed, progress, (*logFile).parseFromCursor)

	result := Result{Files: w.failures, UpdatedCursors: Cursors{}}
	for _, log := range changed {
		if log.err == nil {
			result.Files = append(result.Files, log.result)
			result.UpdatedCursors[log.path] = log.cursor
		} else if !errors.Is(log.err, fs.ErrNotExist) {
			result.Files = append(result.Files, log.toUnreadFile())
		}
	}
	slices.SortStableFunc(result.Files, compareByPath)
	return result
}

// listDeleted returns the sorted paths in cursors that are in scope and no longer exist.
func listDeleted(w *walker, cursors CursorTable, isInScope func(path string) bool) (paths []string) {
	isFound := make(map[string]bool, len(w.logs))
	for _, log := range w.logs {
		isFound[log.path] = true
	}
	for _, path := range cursors.ListKeys() {
		if !isFound[path] && isInScope(path) {
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func compareByPath(a, b File) int { return cmp.Compare(a.Path, b.Path) }

func toAbsolute(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}
