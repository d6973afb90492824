package extract

import (
	"bufio"
	"bytes"
	stdjson "encoding/json"
	"errors"
	"io"

	"github.com/goccy/go-json"

	"majordomus/usage"
)

// MaxDocumentBytes is the maximum size of a file that must be read into memory.
const MaxDocumentBytes = 512 << 20

// Decode decodes as much of text into target as possible. Its error is an [Error], which never quotes text.
func Decode(text []byte, target any) error {
	return classifyError(text, json.Unmarshal(text, target))
}

// DecodeNoCopy is a faster [Decode] whose strings alias text.
func DecodeNoCopy(text []byte, target any) error {
	return classifyError(text, json.UnmarshalWithOption(text, target, json.DecodeNoCopyString()))
}

func classifyError(text []byte, decodeErr error) error {
	switch {
	case text == nil:
		return ErrTooLong
	case decodeErr == nil:
		return nil
	case stdjson.Valid(text):
		return ErrUnknownSchema
	}
	return ErrInvalidJSON
}

// ReadDocument returns all of content, or nil if it exceeds MaxDocumentBytes.
func ReadDocument(content io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(content, MaxDocumentBytes+1))
	if len(text) > MaxDocumentBytes {
		return nil, err
	}
	return text, err
}

// PeekHead returns the first 4 KiB of log without consuming them from log.Content.
func PeekHead(log *usage.Log) ([]byte, error) {
	const headBytes = 4 << 10
	head, err := bufio.NewReaderSize(io.LimitReader(log.Content, headBytes), headBytes).Peek(headBytes)
	log.Content = io.MultiReader(bytes.NewReader(head), log.Content)
	if errors.Is(err, io.EOF) {
		return head, nil
	}
	return head, err
}

// SkipPreamble returns text from the first line that starts an object. Programs print warnings before their JSON.
func SkipPreamble(text []byte) []byte {
	for len(text) > 0 && !bytes.HasPrefix(bytes.TrimLeft(text[:min(len(text), 80)], " \t"), []byte("{")) {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text
}

// Fields maps an object's member names to their values. A value that is not a string is "".
type Fields map[string]string

// ParseFirstObject returns the fields of the first object in head, which may be truncated.
func ParseFirstObject(head []byte) Fields {
	fields := Fields{}
	decoder := stdjson.NewDecoder(bytes.NewReader(SkipPreamble(head)))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		token, _ := decoder.Token()
		name, ok := token.(string)
		if !ok {
			break
		}
		var value string
		err = decoder.Decode(&value)
		if _, isOtherType := errors.AsType[*stdjson.UnmarshalTypeError](err); isOtherType {
			err = nil
		}
		fields[name] = value
	}
	return fields
}

// Has reports whether f contains all of names.
func (f Fields) Has(names ...string) bool {
	for _, name := range names {
		if _, ok := f[name]; !ok {
			return false
		}
	}
	return true
}

// ContainsAny reports whether text contains one of markers. A marker with quotation
// marks never matches inside a JSON string, where they are escaped.
func ContainsAny(text []byte, markers ...string) bool {
	for _, marker := range markers {
		if bytes.Contains(text, []byte(marker)) {
			return true
		}
	}
	return false
}

// NewLineFilter returns a filter that accepts the lines that contain one of markers.
func NewLineFilter(markers ...string) func(text []byte) bool {
	return func(text []byte) bool { return ContainsAny(text, markers...) }
}

// ScanWithState is [usage.Log.ScanLines] for a stateful parser. It restores state from
// log.From, and saves it in the returned position. State's JSON names are stored and must not change.
func ScanWithState[State any](log usage.Log, state *State, filter func([]byte) bool, visit func(usage.Line)) (usage.Position, error) {
	if log.From.Offset > 0 {
		if err := json.Unmarshal(log.From.State, state); err != nil {
			return usage.Position{}, errors.New("the saved log offset is corrupt")
		}
	}
	var stateToSave State
	lastVisited := 0
	next, err := log.ScanLines(filter, func(line usage.Line) {
		stateToSave = *state
		lastVisited = line.Number
		visit(line)
	})
	if err != nil {
		return next, err
	}
	// An unterminated last line is visited again by the next scan, so it needs the state from before it.
	if lastVisited <= next.Line {
		stateToSave = *state
	}
	next.State, err = json.Marshal(stateToSave)
	return next, err
}
