package extract

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"io"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// IsJSON reports whether head starts with an object or an array of objects.
func IsJSON(head []byte) bool {
	head = bytes.TrimLeft(head, " \t\r\n")
	if elements, isArray := bytes.CutPrefix(head, []byte("[")); isArray {
		return bytes.IndexAny(bytes.TrimLeft(elements, " \t\r\n"), "{]") == 0
	}
	return bytes.HasPrefix(head, []byte("{"))
}

// ParseFirstRow returns the fields of the first row in head, the start of a file that [ScanRows] reads.
func ParseFirstRow(head []byte, pageMember string) Fields {
	if !IsJSON(head) {
		return nil
	}
	head = bytes.TrimLeft(head, "[ \t\r\n")
	fields := ParseFirstObject(head)
	if _, rest, found := bytes.Cut(head, []byte(`"`+pageMember+`"`)); found && fields.Has(pageMember) {
		return ParseFirstObject(bytes.TrimLeft(rest, ":[ \t\r\n"))
	}
	return fields
}

// rowScanner reads JSON rows one at a time. Rows may contain entire prompts, so a file can be far larger than memory.
type rowScanner struct {
	decoder    *jsontext.Decoder
	source     *lineCounter
	pageMember string
	visit      func(text []byte) error
}

// ScanRows calls visit with each row of content: a sequence of objects, of arrays
// of objects, or of pages whose member pageMember is such an array. Errors have a line.
func ScanRows(content io.Reader, pageMember string, visit func(text []byte) error) error {
	const headBytes = 64 << 10
	reader := bufio.NewReaderSize(content, headBytes)
	head, err := reader.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	isPaged := ParseFirstObject(bytes.TrimLeft(head, "[ \t\r\n")).Has(pageMember)
	s := rowScanner{source: &lineCounter{reader: reader}, pageMember: pageMember, visit: visit}
	s.decoder = jsontext.NewDecoder(s.source, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	readObject := s.readRow
	if isPaged {
		readObject = s.readPage
	}
	for err = nil; err == nil; {
		if s.decoder.PeekKind() == '[' {
			err = s.readArray(readObject)
		} else {
			err = readObject()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if _, isSyntaxError := errors.AsType[*jsontext.SyntacticError](err); isSyntaxError { // Its message quotes the file.
		return finding.WithLocation(Error("the JSON that starts here is invalid or truncated"), "", s.findLine(nil))
	}
	return err
}

func (s *rowScanner) readRow() error {
	s.source.rowBytes = 0
	text, err := s.decoder.ReadValue()
	if err != nil {
		return err
	}
	if err := s.visit(text); err != nil {
		return finding.WithLocation(err, "", s.findLine(text))
	}
	return nil
}

func (s *rowScanner) readArray(readElement func() error) error {
	_, err := s.decoder.ReadToken()
	for err == nil && s.decoder.PeekKind() != ']' {
		err = readElement()
	}
	if err == nil {
		_, err = s.decoder.ReadToken()
	}
	return err
}

func (s *rowScanner) readPage() error {
	start, err := s.decoder.ReadToken()
	if err == nil && start.Kind() != '{' {
		return finding.WithLocation(ErrUnknownSchema, "", s.findLine(nil))
	}
	for err == nil {
		var name jsontext.Token
		name, err = s.decoder.ReadToken()
		switch {
		case err != nil || name.Kind() == '}':
			return err
		case name.String() == s.pageMember && s.decoder.PeekKind() == '[':
			err = s.readArray(s.readRow)
		default:
			err = s.decoder.SkipValue()
		}
	}
	return err
}

// findLine returns the line on which text, the value that was read last, starts. If text is nil, it is that of the next value.
func (s *rowScanner) findLine(text []byte) int {
	unread := s.decoder.UnreadBuffer()
	if text == nil {
		unread = bytes.TrimLeft(unread, ", \t\r\n")
	}
	return 1 + s.source.lineCount - bytes.Count(unread, []byte("\n")) - bytes.Count(text, []byte("\n"))
}

// lineCounter counts the line feeds that it has read, and fails when rowBytes exceeds [usage.MaxLineBytes].
type lineCounter struct {
	reader              io.Reader
	lineCount, rowBytes int
}

func (c *lineCounter) Read(buffer []byte) (int, error) {
	if c.rowBytes > usage.MaxLineBytes {
		return 0, &finding.Error{Line: c.lineCount + 1, Message: "a row is larger than 64 MiB", Fix: "export the rows without prompts and responses"}
	}
	size, err := c.reader.Read(buffer)
	c.rowBytes += size
	c.lineCount += bytes.Count(buffer[:size], []byte("\n"))
	return size, err
}

// LocateExportError returns err, which rejects the export at path, with that path and a default fix.
func LocateExportError(err error, path string) error {
	located := finding.WithLocation(err, path, 0)
	located.Fix = cmp.Or(located.Fix, "export the file again, or correct or delete the row")
	return located
}
