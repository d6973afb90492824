package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"majordomus/internal/finding"
)

// ErrLockTimeout is wrapped by the error of [AcquireLock] if another process held the lock throughout.
var ErrLockTimeout = errors.New("timed out")

const lockPollInterval = 4 * time.Millisecond

// AcquireLock takes the lock of dir, which every user of the clone may take. It waits for at most timeout.
func AcquireLock(dir string, timeout time.Duration) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(FileMode))
	if isLocked, err := lock.TryLock(); isLocked || err != nil {
		return lock, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_, err := lock.TryLockContext(ctx, lockPollInterval)
	if errors.Is(err, context.DeadlineExceeded) {
		return lock, finding.Errorf("%w waiting for %s", ErrLockTimeout, describeLock(dir)).
			WithFix("run the command again after that process has finished, or end it")
	}
	return lock, err
}

// The timeouts of the store's lock. They are variables for tests.
var (
	// readLockTimeout is short, because a transaction that only reports can use a snapshot.
	readLockTimeout = time.Second
	// writeLockTimeout is half of the timeout of an agent's hook.
	writeLockTimeout = 30 * time.Second
	// lockWarningDelay is the part of writeLockTimeout after which the user is told about the wait.
	lockWarningDelay = 5 * time.Second
)

// acquireStoreLock takes the lock of the store in dir, with the timeout of mode.
func acquireStoreLock(dir string, mode Mode, warn func(string)) (*flock.Flock, error) {
	if err := createPrivateDir(dir); err != nil {
		return nil, err
	}
	if mode != Write {
		return AcquireLock(dir, readLockTimeout)
	}
	lock, err := AcquireLock(dir, lockWarningDelay)
	if !errors.Is(err, ErrLockTimeout) {
		return lock, err
	}
	warn(fmt.Sprintf("waiting up to %s for %s", writeLockTimeout, describeLock(dir)))
	return AcquireLock(dir, writeLockTimeout-lockWarningDelay)
}

// getHolderPath returns the file that names the holder of the lock. It exists once the store has been created.
// It is not the lock file, which Windows does not let other processes read.
func getHolderPath(dir string) string { return filepath.Join(dir, "holder") }

func describeLock(dir string) string {
	data, _ := os.ReadFile(getHolderPath(dir))
	holder := finding.Sanitize(strings.TrimSpace(string(data)))
	if holder == "" {
		holder = "another process"
	}
	return "the lock " + filepath.Join(dir, "lock") + ", which is held by " + holder
}

// recordHolder names this process as the holder of the lock of dir, until erase is called.
// The record has a fixed size, because truncating a file makes some file systems sync. It is diagnostic, so errors are ignored.
func recordHolder(dir string) (erase func()) {
	file, err := os.OpenFile(getHolderPath(dir), os.O_WRONLY|os.O_CREATE, FileMode)
	if err != nil {
		return func() {}
	}
	write := func(holder string) { _, _ = file.WriteAt(fmt.Appendf(nil, "%-80.80s", holder), 0) }
	write(fmt.Sprintf("process %d (%s)", os.Getpid(), formatCommandName(os.Args[1:])))
	return func() {
		write("")
		_ = file.Close()
	}
}

// formatCommandName returns the subcommand in args, without flags, paths or an agent's command line, which may contain a prompt.
func formatCommandName(args []string) string {
	words := []string{"majordomus"}
	for _, arg := range args {
		if arg == "--" || len(words) == 3 {
			break
		}
		if isCommandWord(arg) {
			words = append(words, arg)
		} else if len(words) > 1 {
			break
		}
	}
	return strings.Join(words, " ")
}

func isCommandWord(arg string) bool {
	return !strings.HasPrefix(arg, "-") && strings.Trim(arg, "abcdefghijklmnopqrstuvwxyz-") == ""
}
