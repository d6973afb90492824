package state

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"majordomus/internal/finding"
	"majordomus/ledger"
	"majordomus/usage"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func assertEqual[T any](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s = %+v, expected %+v", name, actual, expected)
	}
}

func getCounters(store *Store) Table[int] { return Table[int]{bucket{store.tx, "counters"}} }

// incrementCounter adds one to a stored counter and returns its new value.
func incrementCounter(t *testing.T, dir string, mode Mode) (count, warningCount int) {
	t.Helper()
	assertNoError(t, With(dir, mode, func(string) { warningCount++ }, func(store *Store) error {
		count, _ = getCounters(store).Get("the-counter")
		count++
		getCounters(store).Put("the-counter", count)
		return store.Commit()
	}))
	return count, warningCount
}

// commitChange applies change to the store in dir.
func commitChange(t *testing.T, dir string, change func(*Store)) {
	t.Helper()
	assertNoError(t, With(dir, Write, nil, func(store *Store) error {
		change(store)
		store.tx.commit()
		return nil
	}))
}

func TestWith_ConcurrentWritersLoseNoUpdate(t *testing.T) {
	const writerCount = 12
	dir := GetDir(t.TempDir())
	var group sync.WaitGroup
	for range writerCount {
		group.Go(func() { incrementCounter(t, dir, Write) })
	}
	group.Wait()
	count, warningCount := incrementCounter(t, dir, Write)
	assertEqual(t, "count", count, writerCount+1)
	assertEqual(t, "warningCount", warningCount, 0)
}

func TestWith_DiscardsUncommittedChanges(t *testing.T) {
	dir := t.TempDir()
	errAborted := errors.New("aborted")
	err := With(dir, Write, nil, func(store *Store) error {
		for _, key := range []string{"a/1", "a/2", "b/1"} {
			getCounters(store).Put(key, 1)
		}
		getCounters(store).Delete("a/2")
		assertNoError(t, store.Commit())
		getCounters(store).Put("a/3", 1)
		return errAborted
	})
	assertEqual(t, "error", err, errAborted)
	assertNoError(t, With(dir, Write, nil, func(store *Store) error {
		_, found := getCounters(store).Get("a/")
		assertEqual(t, "found by prefix", found, false)
		assertEqual(t, "entries", getCounters(store).List("a/"), map[string]int{"a/1": 1})
		return nil
	}))
}

func TestWith_DryRunNeverCommits(t *testing.T) {
	dir := t.TempDir()
	incrementCounter(t, dir, Write)
	incrementCounter(t, dir, DryRun)
	count, _ := incrementCounter(t, dir, Read)
	assertEqual(t, "count", count, 2)
}

func TestWith_QuarantinesCorruptStore(t *testing.T) {
	metaSize := 2 * os.Getpagesize()
	for name, corrupt := range map[string]func([]byte) []byte{
		"not a database": func([]byte) []byte { return []byte("text") },
		"truncated":      func(data []byte) []byte { return data[:metaSize] },
		"zeroed":         func(data []byte) []byte { clear(data[metaSize:]); return data },
		"modified value": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("counter1"), []byte("counter7")) },
	} {
		dir := t.TempDir()
		incrementCounter(t, dir, Write)
		data, err := os.ReadFile(GetStorePath(dir))
		assertNoError(t, err)
		data = corrupt(data)
		assertNoError(t, os.WriteFile(GetStorePath(dir), data, 0o666))

		count, warningCount := incrementCounter(t, dir, Write)
		quarantined, err := os.ReadFile(GetStorePath(dir) + ".damaged")
		if count != 1 || warningCount != 1 || !bytes.Equal(quarantined, data) {
			t.Errorf("%s: count %d, %d warnings, %d bytes quarantined, error %v", name, count, warningCount, len(quarantined), err)
		}
	}
}

func TestWith_DataOfAnotherVersionIsNotCorruption(t *testing.T) {
	for name, change := range map[string]func(*Store){
		"newer format":        func(store *Store) { store.metadata.Put(versionKey, getFormatVersion()+1) },
		"value of other type": func(store *Store) { store.Sessions.put("id", []byte(`["dir"]`)) },
		"value is not JSON":   func(store *Store) { store.Sessions.put("id", []byte{0xff}) },
		"other segment key":   func(store *Store) { store.Pending.put("v2/segment", nil) },
	} {
		dir := t.TempDir()
		commitChange(t, dir, change)
		before, _ := os.ReadFile(GetStorePath(dir))
		err := With(dir, Write, func(warning string) { t.Errorf("%s: %s", name, warning) }, func(store *Store) error {
			store.Sessions.Get("id")
			store.Pending.ListHeaders()
			store.Renames.Put("key", true)
			return store.Commit()
		})
		if reported, ok := errors.AsType[*finding.Error](err); !ok || !strings.HasPrefix(reported.Fix, "upgrade majordomus") {
			t.Errorf("%s: error = %v, expected a request to upgrade", name, err)
		}
		after, _ := os.ReadFile(GetStorePath(dir))
		assertEqual(t, name+": file is unchanged", bytes.Equal(before, after), true)
	}
}

func TestWith_AppliesEachMigrationOnce(t *testing.T) {
	dir := t.TempDir()
	commitChange(t, dir, func(store *Store) { getCounters(store).Put("the-counter", 1) }) // writes no version
	original := migrations
	t.Cleanup(func() { migrations = original })
	migrations = append(migrations, func(store *Store) error {
		count, _ := getCounters(store).Get("the-counter")
		getCounters(store).Put("the-counter", count*10)
		return nil
	})
	for _, expected := range []int{11, 12} {
		count, _ := incrementCounter(t, dir, Write)
		assertEqual(t, "count", count, expected)
	}
}

func TestWith_FailedWriteIsNotCorruption(t *testing.T) {
	dir := t.TempDir()
	incrementCounter(t, dir, Write)
	err := With(dir, Write, func(warning string) { t.Error(warning) }, func(store *Store) error {
		getCounters(store).Put(strings.Repeat("k", 1<<16), 1)
		return store.Commit()
	})
	count, _ := incrementCounter(t, dir, Write)
	assertEqual(t, "write failed", err != nil, true)
	assertEqual(t, "count", count, 2)
}

func TestWith_UnlockableStoreAllowsReadButNotWrite(t *testing.T) {
	dir := t.TempDir()
	incrementCounter(t, dir, Write)
	lockPath := filepath.Join(dir, "lock")
	assertNoError(t, errors.Join(os.Remove(lockPath), os.Mkdir(lockPath, 0o777)))
	for range 2 {
		count, _ := incrementCounter(t, dir, Read)
		assertEqual(t, "count", count, 2)
	}
	if With(dir, Write, nil, func(*Store) error { return nil }) == nil {
		t.Error("Write mode succeeded without the lock")
	}
}

func TestSegmentBucket_ListsOnlyItsOwnSegments(t *testing.T) {
	newFile := func(task string) ledger.File {
		name := ledger.Name{Day: 1_798_848_000_000, Slug: task, Digest: ledger.Digest([]byte(task))}
		return ledger.File{Name: name, Task: usage.Task{Name: task, Kind: usage.KeyTask}, Data: []byte(task)}
	}
	commitChange(t, t.TempDir(), func(store *Store) {
		store.Pending.Put(newFile("a"), newFile("b"), newFile("c"))
		store.Flushed.Put(newFile("d"))
		store.Pending.Remove(store.Pending.ListHeaders()[0])
		assertEqual(t, "files", store.Pending.ListFiles(func(ledger.File) bool { return true }), []ledger.File{newFile("b"), newFile("c")})
		segments, err := store.Pending.List(ledger.NewTaskFilter("c", "d"))
		assertNoError(t, err)
		assertEqual(t, "filtered names", ledger.CollectNames(segments), map[ledger.Name]bool{newFile("c").Name: true})
	})
}
