package usage

import (
	"bufio"
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/finding"
)

// MaxLineBytes is the length of the longest line that is decoded. A longer line is skipped in bounded memory.
const MaxLineBytes = 64 << 20

// Log is one file to parse.
type Log struct {
	Path     string
	Modified time.Time
	// Content is the decompressed text, starting at From.
	Content io.Reader
	From    Position
	// Reopen returns the decompressed text from its start, for a source that needs a second pass.
	Reopen func() (io.ReadCloser, error)
	// RecordBuffer is an empty slice that the source may append its records to.
	RecordBuffer []Record
	// ReadFile reads a small auxiliary file, such as the agent's project registry.
	ReadFile func(path string) ([]byte, error)
	// Open opens an auxiliary file of any size, such as another log of the same session.
	Open func(path string) (io.ReadCloser, error)
}

// Position is where parsing stopped. The zero value is the start of the log.
type Position struct {
	// Offset is in bytes. If a source leaves it 0, the entire file is parsed again whenever it changes.
	Offset int64 `json:"offset,omitempty"`
	Line   int   `json:"line,omitempty"`
	// State is the small amount of data that the source needs to resume.
	State []byte `json:"state,omitempty"`
}

// Line is a line of a JSON Lines log that may contain usage.
type Line struct {
	Number int
	// Text is valid until the next line is read. It is nil for a line longer than
	// MaxLineBytes, which the source must report as unread.
	Text []byte
}

// lineReader has the buffers of a scan, which the next scan reuses.
type lineReader struct {
	*bufio.Reader
	// longLine contains the last line that exceeded the Reader's buffer.
	longLine []byte
}

var readerPool = sync.Pool{New: func() any { return &lineReader{Reader: bufio.NewReaderSize(nil, 256<<10)} }}

// ScanLines calls visit with each line that filter accepts, and returns the position after
// the last terminated line. filter must be a cheap search for a marker of at most 64 bytes:
// it receives a very long line in overlapping chunks.
//
// A final line without a line feed is visited only if it is valid JSON. Otherwise the
// agent is still writing it. The next scan reads that line again, which changes no total.
func (l Log) ScanLines(filter func(text []byte) bool, visit func(Line)) (Position, error) {
	reader, _ := readerPool.Get().(*lineReader)
	reader.Reset(l.Content)
	defer readerPool.Put(reader)

	position := l.From
	for {
		text, err := reader.ReadSlice('\n')
		size := int64(len(text))
		accepted := filter(text)
		if errors.Is(err, bufio.ErrBufferFull) {
			text, size, accepted, err = reader.readLongLine(text, accepted, filter)
		}
		terminated := err == nil
		if !terminated && !errors.Is(err, io.EOF) {
			return position, err
		}
		if accepted && (terminated || json.Valid(text)) {
			visit(Line{Number: position.Line + 1, Text: text})
		}
		if !terminated {
			return position, nil
		}
		position.Offset += size
		position.Line++
	}
}

// readLongLine reads the rest of a line whose prefix filled the reader's buffer. accepted is filter's
// result for prefix. It returns the line, its size and whether filter accepted any chunk.
func (r *lineReader) readLongLine(prefix []byte, accepted bool, filter func([]byte) bool) ([]byte, int64, bool, error) {
	const overlap = 64
	r.longLine = append(r.longLine[:0], prefix...)
	line := r.longLine
	size := int64(len(prefix))
	err := bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		var chunk []byte
		chunk, err = r.ReadSlice('\n')
		size += int64(len(chunk))
		if size > MaxLineBytes {
			line = append(line[:0], line[len(line)-overlap:]...)
		}
		start := len(line)
		if start+len(chunk) > cap(line) { // append would grow it by only a quarter
			capacity := 1 << 20
			for capacity <= start {
				capacity *= 8
			}
			line = append(make([]byte, 0, min(capacity, MaxLineBytes)+r.Size()), line...)
		}
		line = append(line, chunk...)
		accepted = accepted || filter(line[start-overlap:min(start+overlap, len(line))]) || filter(chunk)
	}
	r.longLine = line
	if !accepted || size > MaxLineBytes {
		return nil, size, accepted, err
	}
	return line, size, true, err
}

// ScanValues calls visit with each value of a complete JSON file: its lines, the elements of
// an array, or a sequence of indented objects. An invalid line is visited like any other.
// An array or an indented file is rejected if it is invalid or larger than MaxLineBytes.
func (l Log) ScanValues(visit func(Line)) error {
	content := bufio.NewReader(l.Content)
	head, err := content.Peek(content.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !isMultilineJSON(head) {
		l.Content = io.MultiReader(content, strings.NewReader("\n"))
		_, err := l.ScanLines(func(line []byte) bool { return len(bytes.TrimSpace(line)) > 0 }, visit)
		return err
	}
	document, err := io.ReadAll(io.LimitReader(content, MaxLineBytes+1))
	if err != nil {
		return err
	}
	if len(document) > MaxLineBytes {
		return finding.Errorf("a JSON document of more than %d MiB", MaxLineBytes>>20).WithFix("save it with one object per line")
	}
	return scanDocument(document, visit)
}

// isMultilineJSON reports whether head starts an array, or an object that continues on the second line.
func isMultilineJSON(head []byte) bool {
	head = bytes.TrimSpace(head)
	if elements, ok := bytes.CutPrefix(head, []byte("[")); ok {
		return bytes.IndexAny(bytes.TrimSpace(elements), "{]") == 0
	}
	firstLine, rest, _ := bytes.Cut(head, []byte("\n"))
	return bytes.HasPrefix(firstLine, []byte("{")) && bytes.HasPrefix(bytes.TrimSpace(rest), []byte(`"`))
}

func scanDocument(document []byte, visit func(Line)) error {
	decoder := stdjson.NewDecoder(bytes.NewReader(document))
	lineNumber := 1
	previous := document
	inArray := false
	for {
		rest := bytes.TrimLeft(document[decoder.InputOffset():], " \t\r\n,")
		lineNumber += bytes.Count(previous[:len(previous)-len(rest)], []byte("\n"))
		previous = rest

		var value stdjson.RawMessage
		var err error
		switch {
		case !inArray && len(rest) == 0:
			return nil
		case !inArray && rest[0] == '[' || inArray && bytes.HasPrefix(rest, []byte("]")):
			inArray = !inArray
			_, err = decoder.Token()
		default:
			err = decoder.Decode(&value)
		}
		if err != nil {
			return &finding.Error{Line: lineNumber, Message: "the JSON that starts here is invalid or truncated", Fix: "fix it, or save the file again"}
		}
		if value != nil {
			visit(Line{Number: lineNumber, Text: value})
		}
	}
}
