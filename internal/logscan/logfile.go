package logscan

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"majordomus/internal/finding"
	"majordomus/internal/parallel"
	"majordomus/internal/parse"
	"majordomus/usage"
)

var (
	errUnknownFormat = errors.New("not a usage log in a known format")
	errEmpty         = errors.New("empty")
)

// recordBuffers saves most parsers from growing a slice of records.
var recordBuffers = sync.Pool{New: func() any { return new([1024]usage.Record) }}

// logFile is a file to parse and, afterwards, the result.
type logFile struct {
	path string
	// pipeCopy has the content of path if that is a pipe.
	pipeCopy *tempFile
	// tempPath is the temporary copy of a piped or compressed database, which is read instead of path.
	tempPath string
	source   *usage.Source
	stamp    Stamp
	cursor   Cursor
	result   File
	err      error
}

// parseConcurrently calls parseLog for each log, the largest first so that the workers finish
// together. parseLog must copy the raw bytes that it reads to its writer, which reports progress.
func parseConcurrently(logs []*logFile, progress ProgressFunc, parseLog func(*logFile, io.Writer) error) {
	logs = slices.Clone(logs)
	slices.SortFunc(logs, func(a, b *logFile) int { return cmp.Compare(b.estimatePendingBytes(), a.estimatePendingBytes()) })
	var doneBytes, totalBytes int64
	for _, log := range logs {
		totalBytes += log.estimatePendingBytes()
	}
	var mu sync.Mutex
	_ = parallel.For(len(logs), func(i int) error {
		remaining := logs[i].estimatePendingBytes()
		advance := func(size int64) {
			size = min(size, remaining)
			if size == 0 || progress == nil {
				return
			}
			remaining -= size
			mu.Lock()
			defer mu.Unlock()
			doneBytes += size
			progress(doneBytes, totalBytes)
		}
		logs[i].err = parseLog(logs[i], byteCounter(advance))
		advance(remaining)
		return nil // Each log stores its own error.
	})
}

// byteCounter is a writer that passes on only the size of each write.
type byteCounter func(size int64)

func (count byteCounter) Write(data []byte) (int, error) {
	count(int64(len(data)))
	return len(data), nil
}

func (l *logFile) estimatePendingBytes() int64 {
	if l.stamp.Size > l.cursor.Position.Offset {
		return l.stamp.Size - l.cursor.Position.Offset
	}
	return l.stamp.Size
}

// parseFromCursor parses a log of a known source from its cursor, and advances the cursor.
func (l *logFile) parseFromCursor(counter io.Writer) error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	from := l.cursor.findResumePosition(file, l.stamp)
	if _, err := file.Seek(from.Offset, io.SeekStart); err != nil {
		return err
	}
	content, isCompressed, err := decompressFile(file, counter)
	if err != nil {
		return err
	}
	defer content.Close()

	next, err := l.parseContent(file, content, from)
	l.cursor = Cursor{Stamp: l.stamp}
	if !isCompressed {
		l.cursor = Cursor{Stamp: l.stamp, Position: next, Digest: computeDigest(file, next.Offset)}
	}
	return err
}

// detectAndParse detects the file's format and parses all of it. It returns errEmpty for an empty file that is not named like a log.
func (l *logFile) detectAndParse(counter io.Writer) error {
	const headBytes = 64 << 10
	file, err := l.open()
	if err != nil {
		return err
	}
	defer file.Close()
	content, isCompressed, err := decompressFile(file, counter)
	if err != nil {
		return err
	}
	defer content.Close()

	text := bufio.NewReaderSize(parse.NewTextReader(bufio.NewReaderSize(content, headBytes)), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	isEmpty := err != nil && len(bytes.TrimSpace(head)) == 0
	sources := listSources()
	index := slices.IndexFunc(sources, func(source *usage.Source) bool {
		return isEmpty && isLogPath(source, l.path) || !isEmpty && source.Matches(trimCompressionSuffix(l.path), head)
	})
	switch {
	case index < 0 && isEmpty:
		return errEmpty
	case index < 0:
		return errors.Join(errUnknownFormat, parse.CheckTableFormat(head))
	}
	l.source = sources[index]

	if l.tempPath == "" && (isCompressed || l.pipeCopy != nil) && bytes.HasPrefix(head, []byte("SQLite format 3\x00")) {
		// A database is opened by its path, so it must be uncompressed on disk.
		database, err := copyToTempFile(text, true)
		if err != nil {
			return err
		}
		defer database.delete()
		l.tempPath = database.Name()
		return l.detectAndParse(counter)
	}
	_, err = l.parseContent(file, text, usage.Position{})
	return err
}

func (l *logFile) open() (*os.File, error) {
	if l.pipeCopy != nil && l.tempPath == "" {
		return l.pipeCopy.File, nil
	}
	return os.Open(cmp.Or(l.tempPath, l.path))
}

// parseContent parses content, which is read from file, with l.source, sets l.result and returns the next position.
func (l *logFile) parseContent(file *os.File, content io.Reader, from usage.Position) (usage.Position, error) {
	buffer := recordBuffers.Get().(*[1024]usage.Record)
	defer recordBuffers.Put(buffer)
	parsed, err := l.source.Parse(usage.Log{
		Path: cmp.Or(l.tempPath, l.path), Modified: time.Unix(0, l.stamp.Modified), Content: content, From: from,
		RecordBuffer: buffer[:0], ReadFile: os.ReadFile, Open: openText,
		Reopen: func() (io.ReadCloser, error) {
			content, _, err := decompressFile(io.NewSectionReader(file, 0, math.MaxInt64), io.Discard)
			return content, err
		},
	})
	if err != nil {
		return from, err
	}
	for i := range parsed.Unread {
		parsed.Unread[i].Path = l.path
	}
	// The records of all logs are in memory at once, so they are copied to a slice without spare capacity, unless that doubles a large one.
	records := parsed.Records
	if len(records) <= 16*len(buffer) {
		records = append([]usage.Record(nil), records...)
	}
	l.result = File{
		Path: l.path, Source: l.source.Name, Records: records, Unread: parsed.Unread,
		SessionTotals: parsed.SessionTotals, Caveat: parsed.Caveat, FromStart: from.Offset == 0,
	}
	return parsed.Next, nil
}

// openText opens the file at path, and decodes it to UTF-8.
func openText(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{parse.NewTextReader(file), file}, nil
}

// mayBeLog reports whether a file passed to detectAndParse is or may be a log.
func (l *logFile) mayBeLog() bool {
	switch {
	case l.source != &undetectedSource || errors.Is(l.err, fs.ErrPermission):
		return true
	case errors.Is(l.err, errUnknownFormat) || errors.Is(l.err, errEmpty) || errors.Is(l.err, fs.ErrNotExist):
		return false
	}
	// Reading failed before the format was detected, so only the extension is available.
	return slices.Contains([]string{".jsonl", ".json", ".record", ".csv", ".db"}, filepath.Ext(trimCompressionSuffix(l.path)))
}

// toUnreadFile reports the entire log as unread because of l.err.
func (l *logFile) toUnreadFile() File {
	err := newReadError(l.path, l.err)
	modified := usage.NewInstant(time.Unix(0, l.stamp.Modified))
	unread := usage.Unread{Path: l.path, Line: err.Line, Reason: err.Message, Agent: l.source.Name, Time: modified}
	return File{Path: l.path, Source: l.source.Name, Unread: []usage.Unread{unread}}
}

// newReadError returns cause with the user's path, instead of that of a temporary copy, and a default fix.
func newReadError(path string, cause error) *finding.Error {
	err := finding.WithLocation(cause, path, 0)
	err.Path = path
	if pathErr, ok := errors.AsType[*fs.PathError](cause); ok {
		err.Message = "cannot be read: " + pathErr.Err.Error()
	}
	err.Fix = cmp.Or(err.Fix, "check that the file is complete and readable")
	return err
}

type seekableFile interface {
	io.Reader
	io.ReaderAt
}

// decompressFile returns the content of file from its current offset, and copies the raw
// bytes to counter. It detects gzip and zstd by their magic numbers.
func decompressFile(file seekableFile, counter io.Writer) (content io.ReadCloser, isCompressed bool, err error) {
	const maxWindowBytes = 128 << 20 // The memory limit of the zstd command.
	var magic [4]byte
	_, _ = file.ReadAt(magic[:], 0) // A shorter file is uncompressed, and an I/O error recurs on the next read.
	raw := io.TeeReader(file, counter)
	switch {
	case string(magic[:2]) == "\x1f\x8b":
		content, err = gzip.NewReader(raw)
		return content, true, err
	case string(magic[:]) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindowBytes))
		if err != nil {
			return nil, true, err
		}
		return decoder.IOReadCloser(), true, nil
	}
	return io.NopCloser(raw), false, nil
}

func trimCompressionSuffix(path string) string {
	if ext := filepath.Ext(path); strings.EqualFold(ext, ".gz") || strings.EqualFold(ext, ".zst") {
		return strings.TrimSuffix(path, ext)
	}
	return path
}
