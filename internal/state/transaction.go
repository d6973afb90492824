package state

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"majordomus/internal/finding"
)

// Mode selects whether a transaction must, may or must not change the store.
type Mode int

const (
	// Write fails with a [WriteError] if the store is not writable, or stays locked.
	Write Mode = iota
	// Read commits if it can. If the store is locked, read-only or on a full disk, it uses a snapshot in memory.
	Read
	// DryRun is like Read, but never commits.
	DryRun
)

// WriteError reports that the store is locked, read-only or on a full disk.
type WriteError struct{ error }

// Unwrap returns the error with the message and the fix.
func (e WriteError) Unwrap() error { return e.error }

// IsWriteError reports whether err is or wraps a [WriteError].
func IsWriteError(err error) bool {
	_, isWriteError := errors.AsType[WriteError](err)
	return isWriteError
}

var errCorrupt = errors.New("the store is corrupt")

// GetDir returns the directory of a clone's local state.
func GetDir(commonGitDir string) string { return filepath.Join(commonGitDir, "majordomus") }

// GetStorePath returns the path of the store in dir. The file changes with every commit.
func GetStorePath(dir string) string { return filepath.Join(dir, "store.db") }

// With calls fn under the lock of the store in dir. Changes that fn does not commit are discarded.
//
// If the store is corrupt, With quarantines it, calls warn, and calls fn again with an empty store. If it cannot be written
// and mode allows that, With calls fn again with a snapshot. Therefore fn must have no effect outside the store before its first Commit.
func With(dir string, mode Mode, warn func(string), fn func(*Store) error) error {
	err := withLock(dir, mode, warn, fn)
	if mode == Write || !IsWriteError(err) {
		return err
	}
	tx := loadSnapshot(dir, warn)
	tx.unsavedReason = err
	return tx.runFunc(fn)
}

func withLock(dir string, mode Mode, warn func(string), fn func(*Store) error) error {
	lock, err := acquireStoreLock(dir, mode, warn)
	if errors.Is(err, ErrLockTimeout) {
		return WriteError{err}
	} else if err != nil {
		return newWriteError(dir, err)
	}
	path := GetStorePath(dir)
	eraseHolder := func() {}
	unlock := sync.OnceFunc(func() {
		eraseHolder()
		_ = lock.Close()
	})
	defer unlock()
	runTransaction := func() error {
		tx := &transaction{isDryRun: mode == DryRun, unlock: unlock}
		defer tx.close()
		tx.runRecovering(func() error { return tx.open(path) })
		if tx.err == nil {
			eraseHolder()
			eraseHolder = recordHolder(dir)
		}
		return tx.runFunc(fn)
	}

	const consequence = "it is being rebuilt from the agents' logs, and the ledger is not affected, " +
		"but usage that was not committed is lost if it came from telemetry or its log is gone"
	if isStoreLost(dir) {
		warn("the local store " + path + " was emptied or deleted; " + consequence)
	}
	if err := runTransaction(); !errors.Is(err, errCorrupt) {
		return err
	}
	if err := os.Rename(path, path+".damaged"); err != nil {
		return newWriteError(dir, err)
	}
	warn("the local store was corrupt and has been renamed to " + path + ".damaged; " + consequence)
	return runTransaction()
}

// isStoreLost reports whether the store in dir was created, and is now empty or missing.
func isStoreLost(dir string) bool {
	info, err := os.Stat(GetStorePath(dir))
	return err == nil && info.Size() == 0 || errors.Is(err, fs.ErrNotExist) && GetFileVersion(getHolderPath(dir)) != ""
}

// transaction is a bbolt write transaction or a snapshot. It keeps its first error.
type transaction struct {
	db   *bbolt.DB
	bolt *bbolt.Tx
	// snapshot replaces db and bolt if it is not nil.
	snapshot      snapshot
	unlock        func()
	isDirty       bool
	isDryRun      bool
	unsavedReason error
	err           error
}

func (tx *transaction) runFunc(fn func(*Store) error) error {
	store := newStore(tx)
	err := store.migrate()
	if err == nil {
		err = fn(store)
	}
	return cmp.Or(tx.err, err) // reads are empty after tx.err, so err may be only its consequence
}

func (tx *transaction) open(path string) (err error) {
	options := bbolt.Options{NoStatistics: true, Timeout: readLockTimeout * 5} // the timeout is for processes that are loading a snapshot
	if runtime.GOOS != "windows" {                                             // on Windows the file would grow to the size of the mapping
		options.InitialMmapSize = 64 << 20 // each remapping copies all uncommitted data
	}
	info, statErr := os.Stat(path)
	tx.db, err = bbolt.Open(path, FileMode, &options)
	if err != nil {
		if errors.Is(statErr, fs.ErrNotExist) || statErr == nil && info.Size() == 0 {
			_ = os.Remove(path) // on a full disk, a partly initialized file would later be reported as corrupt
		}
		return err
	}
	tx.db.AllocSize = 64 << 10
	tx.bolt, err = tx.db.Begin(true)
	return err
}

func (tx *transaction) commit() {
	tx.guardWrite(func() (err error) {
		if err := tx.bolt.Commit(); err != nil {
			return err
		}
		tx.isDirty = false
		tx.bolt, err = tx.db.Begin(true)
		return err
	})
}

func (tx *transaction) close() {
	defer func() { _ = recover() }() // the rollback of a corrupt store may panic
	defer func() { tx.bolt, tx.db = nil, nil }()
	if tx.bolt != nil {
		_ = tx.bolt.Rollback()
	}
	if tx.db != nil {
		_ = tx.db.Close()
	}
}

// runRecovering runs operation unless the transaction has failed. Every failure but a system call error is treated as corruption.
// That includes panics and memory faults, because bbolt does not validate its file.
func (tx *transaction) runRecovering(operation func() error) {
	if tx.err != nil {
		return
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			tx.err = fmt.Errorf("%w: %v", errCorrupt, cause)
		}
	}()
	err := operation()
	if _, isSystemError := errors.AsType[syscall.Errno](err); isSystemError || errors.Is(err, bolterrors.ErrTimeout) {
		tx.err = newWriteError("the local store", err)
	} else if err != nil {
		tx.err = fmt.Errorf("%w: %w", errCorrupt, err)
	}
}

// guardWrite is like guard, but an error from operation is not corruption:
// bbolt reports a full disk or an oversized key as an untyped error.
func (tx *transaction) guardWrite(operation func() error) {
	tx.runRecovering(func() error {
		if err := operation(); err != nil {
			tx.err = newWriteError("the local store", err)
		}
		return nil
	})
}

func newWriteError(target string, err error) error {
	return WriteError{finding.Errorf("cannot write %s: %w", target, err).
		WithFix("free disk space or fix the permissions, then run the command again")}
}
