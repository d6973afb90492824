package logscan

import (
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"majordomus/usage"
)

// Cursor is how far a log has been parsed. Losing one causes a rescan and loses no usage.
type Cursor struct {
	Stamp
	Position usage.Position `json:"position,omitzero"`
	// Digest is a hash of the start of the file and of the bytes just before Position.
	Digest string `json:"digest,omitempty"`
}

// Cursors maps a log's absolute path to its cursor.
type Cursors map[string]Cursor

// CursorTable is a table of cursors that need not be in memory.
type CursorTable interface {
	Get(path string) (Cursor, bool)
	// ListKeys returns the sorted paths.
	ListKeys() []string
}

// Get implements [CursorTable].
func (c Cursors) Get(path string) (Cursor, bool) {
	cursor, found := c[path]
	return cursor, found
}

// ListKeys implements [CursorTable].
func (c Cursors) ListKeys() []string { return slices.Sorted(maps.Keys(c)) }

// findResumePosition returns c.Position if the file has only grown, and otherwise the start. A
// source that stores no offset always gets its state back, and must validate that state itself.
func (c Cursor) findResumePosition(file *os.File, current Stamp) usage.Position {
	if c.Position.Offset == 0 || c.Digest != "" && current.Size > c.Size && computeDigest(file, c.Position.Offset) == c.Digest {
		return c.Position
	}
	return usage.Position{}
}

// computeDigest returns "" if offset is 0 or beyond the end of file.
func computeDigest(file *os.File, offset int64) string {
	const windowBytes = 4 << 10
	if offset <= 0 {
		return ""
	}
	var windows [2 * windowBytes]byte
	size := min(offset, windowBytes)
	for i, start := range []int64{0, offset - size} {
		if _, err := file.ReadAt(windows[i*windowBytes:][:size], start); err != nil {
			return ""
		}
	}
	sum := sha256.Sum256(windows[:])
	return hex.EncodeToString(sum[:8])
}

// Stamp detects that a file has changed, without opening it.
type Stamp struct {
	Size int64 `json:"size"`
	// Modified is in nanoseconds since the Unix epoch.
	Modified int64 `json:"modified"`
}

// fileStatus is the result of stat.
type fileStatus struct {
	stamp            Stamp
	isDir, isRegular bool
	// changeTime is the inode's change time in nanoseconds since the Unix epoch, or 0 if the system has none.
	changeTime int64
}

// newStamp returns the stamp of the file that info describes.
func newStamp(path string, info fs.FileInfo) Stamp {
	return Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}.addWAL(path)
}

// addWAL returns s with the write-ahead log of the database at path, because new rows can remain there for days.
func (s Stamp) addWAL(path string) Stamp {
	if ext := filepath.Ext(path); ext != ".jsonl" && ext != ".json" {
		if wal, err := readStatus(path + "-wal"); err == nil && wal.stamp.Size > 0 {
			return Stamp{Size: s.Size + wal.stamp.Size, Modified: max(s.Modified, wal.stamp.Modified)}
		}
	}
	return s
}
