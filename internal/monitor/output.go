package monitor

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/usage"
)

// OutputCapture forwards an agent's standard output, and copies it to a temporary file to parse its usage.
// A nil OutputCapture has no output.
type OutputCapture struct {
	// Writer is the agent's end of the pipe.
	Writer *os.File

	reader   *os.File
	tempFile *os.File
	done     chan struct{}
	// isIdle is set while forward is blocked in a read.
	isIdle atomic.Bool
	// completeSize is the size of tempFile up to its last newline, or its whole size once the output has ended.
	completeSize atomic.Int64
	// writeErr is the first failed write to tempFile. Nothing is copied after it.
	writeErr atomic.Pointer[error]

	parsedSize int64
	files      []logscan.File
	// failure is set once part of the output is lost.
	failure *usage.Unread
}

// NewOutputCapture starts forwarding to destination.
func NewOutputCapture(destination io.Writer) (*OutputCapture, error) {
	c := &OutputCapture{done: make(chan struct{})}
	var err error
	c.tempFile, err = os.CreateTemp("", "majordomus-*")
	if err == nil {
		_ = os.Remove(c.tempFile.Name()) // where an open file can be unlinked, a crash leaves nothing behind
		c.reader, c.Writer, err = os.Pipe()
	}
	if err != nil {
		return nil, finding.Errorf("cannot buffer the agent's output: %w", err).WithFix("set TMPDIR to a writable directory")
	}
	// If destination is closed early, the agent gets SIGPIPE, and this process must survive to record its usage.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go c.forwardOutput(destination)
	return c, nil
}

// Close deletes the temporary file.
func (c *OutputCapture) Close() {
	_ = c.Writer.Close()
	_ = c.tempFile.Close()
	_ = os.Remove(c.tempFile.Name())
}

func (c *OutputCapture) forwardOutput(destination io.Writer) {
	defer close(c.done)
	defer c.reader.Close()
	buffer := make([]byte, 64<<10)
	var size int64
	for {
		c.isIdle.Store(true)
		n, readErr := c.reader.Read(buffer)
		c.isIdle.Store(false)
		if c.writeErr.Load() == nil {
			written, err := c.tempFile.Write(buffer[:n])
			if newline := bytes.LastIndexByte(buffer[:written], '\n'); newline >= 0 {
				c.completeSize.Store(size + int64(newline) + 1)
			}
			size += int64(written)
			if err != nil {
				c.writeErr.Store(&err)
			}
		}
		if _, err := destination.Write(buffer[:n]); err != nil || readErr != nil {
			break
		}
	}
	if c.writeErr.Load() == nil {
		c.completeSize.Store(size)
	}
}

// drainOutput waits for the end of the output, but not for a child process of the agent that keeps the pipe open.
func (c *OutputCapture) drainOutput() {
	if c == nil {
		return
	}
	_ = c.Writer.Close()
	for {
		select {
		case <-c.done:
			return
		case <-time.After(time.Second):
			if c.isIdle.Load() {
				return
			}
		}
	}
}

// parseOutput parses the output again if it has grown, and reports whether it contains usage.
// Long output without usage is skipped until isFinal. If part of the output is lost, parse calls warn once.
func (c *OutputCapture) parseOutput(isFinal bool, warn func(string)) (hasUsage bool) {
	const maxSizeWithoutUsage = 1 << 20
	if c == nil {
		return false
	}
	if err := c.writeErr.Load(); err != nil {
		c.recordError(*err, warn)
	}
	size := c.completeSize.Load()
	if size == c.parsedSize || !isFinal && c.parsedSize > maxSizeWithoutUsage && len(c.files) == 0 {
		return false
	}
	c.parsedSize = size
	found, err := logscan.ScanPaths([]string{"-"}, io.NewSectionReader(c.tempFile, 0, size), nil)
	if err != nil {
		// Most output is in no usage format, so only an I/O error is a failure.
		if _, isIOError := errors.AsType[*fs.PathError](err); isIOError {
			c.recordError(err, warn)
		}
		return false
	}
	c.files = found.Files
	return len(c.files) > 0
}

func (c *OutputCapture) recordError(err error, warn func(string)) {
	if c.failure == nil {
		c.failure = &usage.Unread{Path: "-", Reason: "cannot capture the agent's output: " + err.Error()}
		warn(c.failure.Reason + "; usage that is only in the output is not counted")
	}
}

// getFiles returns the parsed output. Lost output is an unparsed part, so that it is recorded as a gap and not as zero usage.
func (c *OutputCapture) getFiles() []logscan.File {
	switch {
	case c == nil:
		return nil
	case c.failure == nil:
		return c.files
	}
	return append(slices.Clone(c.files), logscan.File{Path: "output", Source: "output", Unread: []usage.Unread{*c.failure}})
}
