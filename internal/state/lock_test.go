package state

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func shortenLockTimeouts(t *testing.T) {
	read, write, warning := readLockTimeout, writeLockTimeout, lockWarningDelay
	t.Cleanup(func() { readLockTimeout, writeLockTimeout, lockWarningDelay = read, write, warning })
	readLockTimeout, writeLockTimeout, lockWarningDelay = 10*time.Millisecond, 20*time.Millisecond, 10*time.Millisecond
}

func TestWith_WriteTimesOutAndNamesTheHolder(t *testing.T) {
	shortenLockTimeouts(t)
	dir := t.TempDir()
	commitChange(t, dir, func(*Store) {
		var warning string
		err := With(dir, Write, func(message string) { warning = message }, func(*Store) error { return nil })
		holder := fmt.Sprintf("held by process %d (majordomus", os.Getpid())
		if !errors.Is(err, ErrLockTimeout) || !IsWriteError(err) || !strings.Contains(err.Error(), holder) || !strings.Contains(warning, holder) {
			t.Errorf("error = %v, warning = %q, expected a timeout and a warning that contain %q", err, warning, holder)
		}
	})
}

func TestWith_ReadUsesSnapshotWhileWriterHasTheLock(t *testing.T) {
	shortenLockTimeouts(t)
	dir := t.TempDir()
	incrementCounter(t, dir, Write)
	commitChange(t, dir, func(*Store) {
		assertNoError(t, With(dir, Read, func(warning string) { t.Error(warning) }, func(store *Store) error {
			getCounters(store).Put("other", 5)
			getCounters(store).Put("deleted", 6)
			getCounters(store).Delete("deleted")
			assertEqual(t, "entries", getCounters(store).List(""), map[string]int{"the-counter": 1, "other": 5})
			assertEqual(t, "reason is a timeout", errors.Is(store.GetUnsavedReason(), ErrLockTimeout), true)
			return store.Commit()
		}))
	})
	commitChange(t, dir, func(store *Store) {
		assertEqual(t, "saved entries", getCounters(store).List(""), map[string]int{"the-counter": 1})
	})
}

func TestWith_ReadUsesSnapshotAfterFailedWrite(t *testing.T) {
	dir := t.TempDir()
	incrementCounter(t, dir, Write)
	var count int
	assertNoError(t, With(dir, Read, nil, func(store *Store) error {
		getCounters(store).Put(strings.Repeat("k", 1<<16), 1)
		count, _ = getCounters(store).Get("the-counter")
		return store.Commit()
	}))
	assertEqual(t, "count", count, 1)
}

func TestDetach_CommitsAndReleasesTheLock(t *testing.T) {
	dir := t.TempDir()
	assertNoError(t, With(dir, Read, nil, func(store *Store) error {
		getCounters(store).Put("the-counter", 10)
		assertNoError(t, store.Detach())
		count, _ := incrementCounter(t, dir, Write)
		assertEqual(t, "count of another transaction", count, 11)
		count, _ = getCounters(store).Get("the-counter")
		assertEqual(t, "count of the snapshot", count, 10)
		getCounters(store).Put("the-counter", 0)
		return store.Commit()
	}))
	count, _ := incrementCounter(t, dir, Write)
	assertEqual(t, "count", count, 12)
}

func TestWith_ReportsLostStoreOnce(t *testing.T) {
	for name, destroy := range map[string]func(string) error{"emptied": func(path string) error { return os.Truncate(path, 0) }, "deleted": os.Remove} {
		dir := t.TempDir()
		incrementCounter(t, dir, Write)
		assertNoError(t, destroy(GetStorePath(dir)))
		for _, expected := range []int{1, 0} {
			_, warningCount := incrementCounter(t, dir, Write)
			assertEqual(t, name+": warningCount", warningCount, expected)
		}
	}
}

func TestFormatCommandName_OmitsPathsAndPrompts(t *testing.T) {
	for args, expected := range map[string]string{
		"usage import -":                  "majordomus usage import",
		"-C /srv/shop hook claude-code":   "majordomus hook claude-code",
		"run -- claude -p secret":         "majordomus run",
		"run --max-cost 5 claude -p text": "majordomus run",
	} {
		assertEqual(t, args, formatCommandName(strings.Fields(args)), expected)
	}
}
