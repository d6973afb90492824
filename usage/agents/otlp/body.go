package otlp

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// SourceName is the name of [Source], and the agent label of a program that reports no service name.
const SourceName = "otlp"

// Source parses saved request bodies: JSON, JSON Lines or protobuf.
var Source = usage.Source{Name: SourceName, Matches: isSavedBody, Parse: parseFile}

const (
	// maxElements limits the objects in a JSON body, and the resources, scopes, records and record
	// fields in a protobuf body. An empty element is 2 bytes encoded and about 200 bytes decoded.
	maxElements = 2_000_000

	errTooManyElements extract.Error = "a body of more than 2,000,000 parts"
	errNotOTLP         extract.Error = "not OTLP logs, traces or metrics"
)

// Body is the content of one export request.
type Body struct {
	usage.ParseResult
	// HasSpans is true for traces.
	HasSpans bool
}

// CountRejected returns the number of log records or spans whose usage could not be parsed.
func (b Body) CountRejected() (count int) {
	for _, unread := range b.Unread {
		if unread.Reason != errInvalidTask.Error() { // Such a request is recorded without its task.
			count++
		}
	}
	return count
}

// ParseJSON returns the requests in a JSON body of any signal. Metrics contain none.
func ParseJSON(body []byte) (Body, error) {
	if bytes.Count(body, []byte("{")) > maxElements {
		return Body{}, errTooManyElements
	}
	if !json.Valid(body) { // This also limits the nesting depth.
		return Body{}, extract.ErrInvalidJSON
	}
	fields := extract.ParseFirstObject(body)
	switch signal := detectSignal(fields); {
	case signal == "logs":
		if logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs(body); err == nil {
			return parseLogs(logs), nil
		}
	case signal == "spans":
		if traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(body); err == nil {
			return parseTraces(traces), nil
		}
	case signal == "metrics", len(fields) == 0 && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")):
		return Body{}, nil
	}
	return Body{}, errNotOTLP
}

func detectSignal(fields extract.Fields) string {
	for name := range fields {
		signal, ok := strings.CutPrefix(strings.ToLower(strings.ReplaceAll(name, "_", "")), "resource")
		if ok && (signal == "logs" || signal == "spans" || signal == "metrics") {
			return signal
		}
	}
	return ""
}

// ParseProtobuf is [ParseJSON] for the binary encoding. A body does not name its signal, but the first
// fields of a log record, a span and a metric differ in type or length, so only the right decoder succeeds.
func ParseProtobuf(body []byte) (Body, error) {
	if countElements(body, 4) > maxElements {
		return Body{}, errTooManyElements
	}
	if logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(body); err == nil {
		return parseLogs(logs), nil
	}
	if traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body); err == nil {
		return parseTraces(traces), nil
	}
	if _, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body); err == nil {
		return Body{}, nil
	}
	return Body{}, errNotOTLP
}

// countElements counts the length-delimited fields of a protobuf message down to depth. Like a decoder, it stops at invalid bytes.
func countElements(message []byte, depth int) (count int) {
	const varint, fixed64, delimited, fixed32 = 0, 1, 2, 5
	for depth > 0 && len(message) > 0 {
		tag, tagSize := binary.Uvarint(message)
		if tagSize <= 0 {
			break
		}
		message = message[tagSize:]
		value, size := binary.Uvarint(message)
		switch wireType := tag & 7; {
		case wireType == fixed64:
			size = 8
		case wireType == fixed32:
			size = 4
		case wireType != varint && wireType != delimited: // Group start and end tags have no value.
			size = 0
		case size <= 0 || wireType == delimited && value > uint64(len(message)-size):
			return count
		case wireType == delimited:
			count += 1 + countElements(message[size:][:value], depth-1)
			size += int(value)
		}
		message = message[min(size, len(message)):]
	}
	return count
}

func isProtobuf(path string) bool {
	uncompressed := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path), ".zst"), ".gz")
	return slices.Contains([]string{".pb", ".binpb", ".protobuf"}, filepath.Ext(uncompressed))
}

func isSavedBody(path string, head []byte) bool {
	return isProtobuf(path) || detectSignal(extract.ParseFirstObject(head)) != ""
}

func parseFile(log usage.Log) (usage.ParseResult, error) {
	result := extract.Collector{Log: log, Agent: SourceName}
	addBody := func(lineNumber int, body []byte, parse func([]byte) (Body, error)) {
		if body == nil {
			result.ReportError(extract.ErrTooLong, usage.Unread{Line: lineNumber})
			return
		}
		parsed, err := parse(body)
		result.Records = append(result.Records, parsed.Records...)
		result.ReportError(err, usage.Unread{Line: lineNumber})
		for _, unread := range parsed.Unread {
			unread.Line = lineNumber
			result.ReportError(extract.Error(unread.Reason), unread)
		}
	}
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	if isProtobuf(log.Path) {
		body, err := extract.ReadDocument(log.Content)
		if err == nil {
			addBody(0, body, ParseProtobuf)
		}
		return result.ParseResult, err
	}
	firstLine, _, isMultiline := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	if log.From.Offset == 0 && isMultiline && !bytes.Contains(firstLine, []byte("}")) {
		decoder := json.NewDecoder(io.LimitReader(log.Content, extract.MaxDocumentBytes))
		for {
			var body json.RawMessage
			if err := decoder.Decode(&body); errors.Is(err, io.EOF) {
				return result.ParseResult, nil
			} else if err != nil {
				return usage.ParseResult{}, finding.WithLocation(extract.ErrInvalidJSON, log.Path, 0).WithFix("save the complete body again, at most 512 MiB")
			}
			addBody(0, body, ParseJSON)
		}
	}
	// An unterminated last line is left for the next scan, unless it is the file's only line.
	hasLine := false
	result.Next, err = log.ScanLines(func(text []byte) bool { return len(bytes.TrimSpace(text)) > 0 }, func(line usage.Line) {
		hasLine = true
		addBody(line.Number, line.Text, ParseJSON)
	})
	if !hasLine && log.From.Offset == 0 && len(firstLine) > 0 {
		result.ReportError(extract.ErrInvalidJSON, usage.Unread{Line: 1})
	}
	return result.ParseResult, err
}
