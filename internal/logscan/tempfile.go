package logscan

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"majordomus/internal/finding"
)

// tempFile is a temporary copy of a log that only this user can read. It contains prompts, so it must not outlive the process.
type tempFile struct {
	*os.File
	size int64
	// signals is set while the file has a name.
	signals chan os.Signal
}

// copyToTempFile copies content to a file that is unlinked before the first write. If needsPath is true, or the
// system cannot unlink an open file, the file keeps its name until it is closed or a signal ends the process.
func copyToTempFile(content io.Reader, needsPath bool) (*tempFile, error) {
	const maxBytes = 4 << 30 // Prevents an endless pipe from filling the disk.
	file, err := os.CreateTemp("", "majordomus-*")
	if err != nil {
		return nil, err
	}
	temp := &tempFile{File: file}
	if needsPath || os.Remove(file.Name()) != nil {
		temp.signals = make(chan os.Signal, 1)
		for _, terminating := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
			if !signal.Ignored(terminating) {
				signal.Notify(temp.signals, terminating)
			}
		}
		go temp.deleteOnSignal()
	}
	temp.size, err = io.Copy(file, io.LimitReader(content, maxBytes+1))
	if temp.size > maxBytes {
		err = finding.Errorf("reading this input would require copying more than %d GiB", maxBytes>>30).WithFix("save it as a regular file, and pass that file")
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		temp.delete()
		return nil, err
	}
	return temp, nil
}

func (t *tempFile) deleteOnSignal() {
	if received, ok := (<-t.signals).(syscall.Signal); ok {
		_ = t.Close()
		_ = os.Remove(t.Name())
		os.Exit(128 + int(received))
	}
}

func (t *tempFile) delete() {
	_ = t.Close() // The parser may have closed it.
	if t.signals != nil {
		_ = os.Remove(t.Name())
		signal.Stop(t.signals)
		close(t.signals)
	}
}
