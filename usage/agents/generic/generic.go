// Package generic reads and writes the agent-independent usage format: one request
// a line, as JSON Lines or as CSV with the same field names.
//
// A record with a key field keeps that key. A record with an id gets NewKey("neutral", id, time,
// model), with the time in Unix milliseconds and the model in lower case. Any other record gets
// NewKey("neutral-content", digest, n), where digest is the key of its time, model, task, session
// and five counts, and n is the number of earlier records in the file with the same digest.
//
// One invalid record rejects the entire file. The limits are [usage.MaxNameBytes] and [usage.MaxTokenCount].
package generic

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const defaultAgent = "neutral"

// Source parses the format. Its detection is the most permissive, so it must be tried last.
var Source = usage.Source{Name: defaultAgent, Matches: isGenericFile, Parse: parseFile}

func isGenericFile(path string, head []byte) bool {
	if isJSON(path, head) {
		// The first object suffices, so that a syntax error elsewhere is reported with its line number.
		found := hasUsageFields(object{names: slices.Collect(maps.Keys(extract.ParseFirstObject(head)))}.hasFields)
		// The error is ignored because head may end inside a value.
		_ = usage.Log{Content: bytes.NewReader(head)}.ScanValues(func(line usage.Line) {
			if !found {
				o, _ := parseObject(line.Text)
				found = hasUsageFields(o.hasFields)
			}
		})
		return found
	}
	// Tables in Markdown and in source code are not usage.
	extensions := []string{"", ".csv", ".tsv", ".tab", ".txt", ".dat", ".log", ".json", ".jsonl"}
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) &&
		hasUsageFields(func(required ...string) bool { return parse.IsTable(head, required...) })
}

// hasUsageFields accepts a record even if it lacks a required field, so that the error
// can name that field. It rejects price lists and other lists of models.
func hasUsageFields(hasFields func(required ...string) bool) bool {
	counts := joinFieldNames(fieldInput, fieldCacheRead, fieldCacheWrite, fieldCacheWrite1h, fieldOutput, fieldBilledUSD)
	time := fieldNames[fieldTime]
	model := fieldNames[fieldModel]
	return hasFields("time", model) || hasFields(time, counts) || hasFields(model, counts, joinFieldNames(fieldTask, fieldSession)) ||
		hasFields(time, model, joinFieldNames(fieldID, fieldTask, fieldTotal))
}

func isJSON(path string, head []byte) bool {
	if strings.HasPrefix(strings.ToLower(filepath.Ext(path)), ".json") && len(extract.SkipPreamble(head)) > 0 {
		return true
	}
	return bytes.IndexAny(bytes.TrimSpace(head), "{[") == 0
}

func parseFile(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	p := fileParser{occurrences: map[usage.Key]int{}, indexByKey: map[usage.Key]int32{}}
	readRows := p.readTable
	if isJSON(log.Path, head) {
		readRows = p.readObjects
	}
	if err := readRows(log); err != nil {
		return usage.ParseResult{}, finding.WithLocation(err, log.Path, 0)
	}
	return p.ParseResult, nil
}

// row is a CSV or JSON record. Its errors name the column.
type row interface {
	Text(parse.Column) string
	Count(parse.Column) (int64, error)
	Amount(parse.Column) (decimal.Decimal, error)
	Time(parse.Column) (time.Time, error)
}

func (p *fileParser) readTable(log usage.Log) error {
	table, err := parse.OpenTable(log.Content, log.Reopen, joinFieldNames(fieldTime), joinFieldNames(fieldModel))
	if err != nil {
		return err
	}
	columns := newColumnMap(table.Header)
	return table.ScanRows(func(r parse.Row) error { return cmp.Or(r.CheckComplete(), p.addRow(columns, r)) })
}

func (p *fileParser) readObjects(log usage.Log) error {
	var firstErr error
	columns := newColumnMap(nil)
	err := log.ScanValues(func(line usage.Line) {
		if firstErr != nil {
			return
		}
		o, err := parseObject(line.Text)
		if err == nil {
			if !slices.Equal(columns.names, o.names) {
				columns = newColumnMap(o.names)
			}
			err = p.addRow(columns, o)
		}
		if err != nil {
			firstErr = finding.WithLocation(err, "", line.Number)
		}
	})
	if firstErr != nil {
		return firstErr
	}
	return err
}

// object is a JSON object as a row: null is an empty cell, and a number is its text.
type object struct{ names, cells []string }

func parseObject(text []byte) (object, error) {
	if text == nil {
		return object{}, finding.Errorf("the line is longer than %d MiB", usage.MaxLineBytes>>20).WithFix("write one record per line")
	}
	// Concatenating files leaves a byte order mark at the start of a line.
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil || members == nil {
		return object{}, finding.Errorf("the line is not one JSON object").
			WithFix("write one object per line, ending in a newline, with no comment, code fence, NaN or trailing comma")
	}
	if name, found := findDuplicateName(text, len(members)); found {
		return object{}, finding.Errorf("%.40q is given twice", name).WithFix("remove one of them")
	}
	o := object{names: slices.Sorted(maps.Keys(members)), cells: make([]string, len(members))}
	for i, name := range o.names {
		cell := string(members[name])
		if strings.IndexAny(cell, `"n`) == 0 { // A string or null.
			var decoded string
			if err := json.Unmarshal(members[name], &decoded); err == nil {
				cell = decoded
			}
		}
		o.cells[i] = strings.TrimSpace(cell)
	}
	return o, nil
}

// findDuplicateName returns a member name that occurs twice in text, a valid object with distinctCount distinct names.
func findDuplicateName(text []byte, distinctCount int) (string, bool) {
	if bytes.Count(text, []byte(",")) < distinctCount {
		return "", false
	}
	decoder := stdjson.NewDecoder(bytes.NewReader(text))
	seen := map[string]bool{}
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		token, _ := decoder.Token()
		name, _ := token.(string)
		if seen[name] {
			return name, true
		}
		seen[name] = true
		err = decoder.Decode(new(stdjson.RawMessage))
	}
	return "", false
}

// hasFields is [parse.IsTable] for an object.
func (o object) hasFields(required ...string) bool {
	for _, alternatives := range required {
		keys := strings.Split(strings.ReplaceAll(alternatives, "_", ""), "|")
		if !slices.ContainsFunc(o.names, func(name string) bool { return slices.Contains(keys, parse.NormalizeName(name)) }) {
			return false
		}
	}
	return true
}

func (o object) Text(column parse.Column) string {
	if column == parse.NoColumn {
		return ""
	}
	return o.cells[column]
}

func (o object) Count(column parse.Column) (int64, error) { return parseCell(o, column, parse.Count) }

func (o object) Amount(column parse.Column) (decimal.Decimal, error) {
	return parseCell(o, column, parse.Amount)
}

func (o object) Time(column parse.Column) (time.Time, error) { return parseCell(o, column, parse.Time) }

func parseCell[T any](o object, column parse.Column, parse func(string) (T, error)) (T, error) {
	value, err := parse(o.Text(column))
	if err != nil {
		return value, finding.WithPrefix(err, finding.Sanitize(o.names[column]))
	}
	return value, nil
}
