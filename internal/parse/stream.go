package parse

import (
	"bytes"
	"errors"
	"io"
)

// Opener returns a new reader of a file, from its start.
type Opener func() (io.ReadCloser, error)

// NewBytesOpener returns an [Opener] of data.
func NewBytesOpener(data []byte) Opener {
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
}

// LimitedReader is an [io.LimitedReader] that fails with Err if Reader has more than Remaining bytes.
type LimitedReader struct {
	Reader    io.Reader
	Remaining int64
	Err       error
}

func (r *LimitedReader) Read(buffer []byte) (int, error) {
	if r.Remaining < 0 {
		return 0, r.Err
	}
	size, err := r.Reader.Read(buffer[:min(int64(len(buffer)), r.Remaining+1)])
	r.Remaining -= int64(size)
	if r.Remaining < 0 {
		return size - 1, r.Err
	}
	return size, err
}

// newlineReader converts CRLF and CR to LF.
type newlineReader struct {
	source io.Reader
	// lastByte is the last byte of source so far.
	lastByte byte
	// size is the number of bytes that Read has returned.
	size  int64
	isEOF bool
	// err is the error of source, other than io.EOF.
	err error
}

func (r *newlineReader) Read(buffer []byte) (int, error) {
	size, err := r.source.Read(buffer)
	r.isEOF = errors.Is(err, io.EOF)
	if !r.isEOF {
		r.err = err
	}
	text := buffer[:size]
	if size > 0 && r.lastByte != '\r' && bytes.IndexByte(text, '\r') < 0 {
		r.lastByte = text[size-1]
	} else {
		size = 0
		for _, char := range text {
			if char == '\r' {
				buffer[size] = '\n'
				size++
			} else if char != '\n' || r.lastByte != '\r' {
				buffer[size] = char
				size++
			}
			r.lastByte = char
		}
	}
	r.size += int64(size)
	return size, err
}

// endsMidLineAt reports whether the text ends at offset, without a line break.
func (r *newlineReader) endsMidLineAt(offset int64) bool {
	return r.isEOF && offset == r.size && r.lastByte != '\n' && r.lastByte != '\r'
}
