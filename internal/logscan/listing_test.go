package logscan

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"majordomus/usage"
)

// listedHome is a home directory with enough transcripts for its listings to be saved.
type listedHome struct {
	*testing.T
	dir      string
	cursors  countingCursors
	listings Listings
}

type countingCursors struct {
	Cursors
	lookupCount *int
}

func (c countingCursors) Get(path string) (Cursor, bool) {
	*c.lookupCount++
	return c.Cursors.Get(path)
}

func newListedHome(t *testing.T) listedHome {
	h := listedHome{t, t.TempDir(), countingCursors{Cursors{}, new(int)}, Listings{}}
	for i := range minStaleEntries {
		h.appendRequest(fmt.Sprintf("other/%d.jsonl", i), fmt.Sprint("old-", i))
	}
	h.scanLogs()
	h.settleListings()
	return h
}

// settleListings makes the listings what a scan would save once the directories' change times are stable.
func (h listedHome) settleListings() {
	for key, encoded := range h.listings {
		status, err := readStatus(key[len("claude-code\x00"):])
		h.requireNoError(err)
		settled := decodeListing(encoded, nil)
		settled.changeTime = status.changeTime
		settled.readTime = time.Now().UnixNano()
		h.listings[key] = settled.encodeListing()
	}
}

func (h listedHome) requireNoError(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h listedHome) getPath(name string) string {
	return filepath.Join(h.dir, ".claude/projects", name)
}

func (h listedHome) appendRequest(name, id string) {
	h.requireNoError(os.MkdirAll(filepath.Dir(h.getPath(name)), 0o700))
	previous, _ := os.ReadFile(h.getPath(name)) // A log that does not exist yet is empty.
	line := fmt.Sprintf(`{"type":"assistant","sessionId":%q,"timestamp":"2027-01-02T10:00:00Z","requestId":%[1]q,`+
		`"message":{"model":"m","usage":{"input_tokens":1,"output_tokens":1}}}`+"\n", id)
	h.requireNoError(os.WriteFile(h.getPath(name), append(previous, line...), 0o600))
}

func (h listedHome) scanLogs() Result {
	*h.cursors.lookupCount = 0
	found, err := ScanHome(usage.Home{Dir: h.dir, Getenv: func(string) string { return "" }, ReadFile: os.ReadFile}, h.cursors, h.listings, nil)
	h.requireNoError(err)
	maps.Copy(h.cursors.Cursors, found.UpdatedCursors)
	h.listings.Apply(found.UpdatedListings)
	return found
}

func (h listedHome) expectSessions(expected ...string) {
	h.Helper()
	var actual []string
	for _, file := range h.scanLogs().Files {
		for _, record := range file.Records {
			actual = append(actual, record.Labels.Session)
		}
	}
	if !slices.Equal(actual, expected) {
		h.Errorf("actual sessions %v, expected %v", actual, expected)
	}
}

func TestListings_UnchangedHomeNeedsNoCursor(t *testing.T) {
	h := newListedHome(t)
	found := h.scanLogs()
	if len(found.Files)+len(found.UpdatedListings)+*h.cursors.lookupCount > 0 || found.LogDirs[0].LogCount != minStaleEntries {
		t.Errorf("actual %+v after %d cursor lookups, expected no change and no lookup", found, *h.cursors.lookupCount)
	}
}

func TestListings_FindAppendedRequest(t *testing.T) {
	h := newListedHome(t)
	h.appendRequest("other/7.jsonl", "resumed")
	h.expectSessions("resumed")
	if *h.cursors.lookupCount != 1 {
		t.Errorf("actual %d cursor lookups, expected 1", *h.cursors.lookupCount)
	}
	h.expectSessions()
}

func TestListings_FindLogCreatedWithinTimestampResolution(t *testing.T) {
	h := newListedHome(t)
	clear(h.listings)
	h.scanLogs()
	h.appendRequest("other/new.jsonl", "created")
	h.appendRequest("other/new/subagents/agent-1.jsonl", "nested")
	h.expectSessions("created", "nested")
}

func TestListings_NamesAreReadAgainAfterChangeOrExpiry(t *testing.T) {
	now := time.Now()
	saved := listing{changeTime: 5, readTime: now.UnixNano()}
	actual := []bool{
		saved.hasCurrentNames(5, now), saved.hasCurrentNames(6, now), saved.hasCurrentNames(5, now.Add(maxListingAge)), listing{}.hasCurrentNames(0, time.Unix(0, 0)),
	}
	if expected := []bool{true, false, false, false}; !slices.Equal(actual, expected) {
		t.Errorf("actual %v, expected %v", actual, expected)
	}
}

func TestListings_RetryUnreadableLog(t *testing.T) {
	h := newListedHome(t)
	h.requireNoError(os.WriteFile(h.getPath("other/7.jsonl"), []byte("\x1f\x8btruncated"), 0o600))
	for range 2 {
		if files := h.scanLogs().Files; len(files) != 1 || len(files[0].Unread) != 1 {
			t.Errorf("actual %+v, expected one unread log", files)
		}
	}
}

func TestListings_ReportDeletedDirectory(t *testing.T) {
	h := newListedHome(t)
	h.requireNoError(os.RemoveAll(h.getPath("other")))
	if found := h.scanLogs(); len(found.DeletedPaths) != minStaleEntries || len(h.listings) != 1 {
		t.Errorf("actual %d deleted logs and %d listings, expected %d and 1", len(found.DeletedPaths), len(h.listings), minStaleEntries)
	}
}

func TestListings_TruncatedListingLosesNoLog(t *testing.T) {
	h := newListedHome(t)
	for key, encoded := range h.listings {
		h.listings[key] = encoded[:len(encoded)-3]
	}
	h.appendRequest("other/99.jsonl", "resumed")
	h.expectSessions("resumed")
}
