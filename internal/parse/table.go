package parse

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"majordomus/internal/finding"
)

// Limits on one table.
const (
	MaxTableBytes   = 256 << 20
	maxTableColumns = 1000
	maxTableRows    = 4_000_000
	maxRowBytes     = 4 << 20
	maxTitleLines   = 50
	maxHeaderBytes  = 64 << 10
)

// Table is a CSV file saved by a person or a spreadsheet. Its rows are streamed. It is not safe for concurrent use.
type Table struct {
	// Header contains the original column names.
	Header     []string
	HeaderLine int

	body   *tableText
	reopen Opener
	// keyColumn is the column that every data row fills.
	keyColumn Column
	// inferenceErr is the error of the last pass of inferNotation that failed.
	inferenceErr    error
	delimiter       rune
	normalizedNames []string
	// decimalSeparators and dateOrders cache the results of inferNotation.
	decimalSeparators, dateOrders map[Column]notation
}

// Column is the index of a column.
type Column int

// NoColumn is a column that the table does not have. Its cells are empty.
const NoColumn Column = -1

// OpenTable reads r up to the header that has every required column. An item such as "time|timestamp"
// accepts either name. The first item must name a column that every data row fills, which
// distinguishes data from totals. Errors have a line and no path.
//
// reopen returns the content of r again. It is called only if a cell's notation depends on other rows.
func OpenTable(r io.Reader, reopen Opener, required ...string) (*Table, error) {
	text := newTableText(NewTextReader(r), maxHeaderBytes)
	table, err := findHeader(text, required)
	if err != nil {
		return nil, err
	}
	if err := table.checkHeader(); err != nil {
		return nil, err
	}
	table.body = text
	table.reopen = reopen
	table.decimalSeparators = map[Column]notation{}
	table.dateOrders = map[Column]notation{}
	if len(required) > 0 {
		table.keyColumn = table.FindColumn(strings.Split(required[0], "|")...)
	}
	return table, nil
}

// ScanRows calls visit with each row other than empty rows, # comments, repeated headers and total rows, and
// returns the first error, with the row's line. A row is valid until visit returns. ScanRows can be called once.
func (t *Table) ScanRows(visit func(Row) error) error {
	return t.scanRows(t.body, func(row Row) error {
		err := visit(row)
		if err := cmp.Or(t.inferenceErr, err); err != nil {
			return finding.WithLocation(err, "", row.Line)
		}
		return nil
	})
}

// IsTable reports whether head, the decoded start of a file, has a header that [OpenTable] accepts.
func IsTable(head []byte, required ...string) bool {
	_, err := findHeader(newTableText(bytes.NewReader(head), min(len(head), maxHeaderBytes)), required)
	return err == nil
}

// tableText is the text of a table, with line feeds as line breaks.
type tableText struct {
	*bufio.Reader
	source *newlineReader
}

func newTableText(decoded io.Reader, maxLineBytes int) *tableText {
	errTooLarge := finding.Errorf("the table is larger than 256 MiB").WithFix("split it into several files")
	source := &newlineReader{source: &LimitedReader{decoded, MaxTableBytes, errTooLarge}}
	return &tableText{bufio.NewReaderSize(source, maxLineBytes+1), source}
}

// readLine returns the next line, which is empty if it exceeds maxLineBytes, and whether the text continues after it.
func (t *tableText) readLine() (line string, hasMore bool, err error) {
	data, err := t.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) {
		data = nil
		_, err = t.ReadSlice('\n')
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return "", false, finding.WithLocation(err, "", 0)
	}
	return strings.TrimSuffix(string(data), "\n"), err == nil, nil
}

// CheckTableFormat returns an error if head is the start of a format that is often mistaken for CSV.
func CheckTableFormat(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return finding.Errorf("the file is a spreadsheet or a zip archive").WithFix("save the sheet as CSV UTF-8, or unpack the archive")
	case bytes.HasPrefix(head, []byte("PAR1")):
		return finding.Errorf("the file is Parquet").WithFix("export it as CSV")
	case bytes.HasPrefix(head, []byte("%PDF-")):
		return finding.Errorf("the file is a PDF").WithFix("export the data as CSV")
	}
	return nil
}

// FindColumn returns the first of names that is in the header, ignoring case, spaces and punctuation.
func (t *Table) FindColumn(names ...string) Column {
	for _, name := range names {
		if i := slices.Index(t.normalizedNames, NormalizeName(name)); i >= 0 && name != "" {
			return Column(i)
		}
	}
	return NoColumn
}

// NormalizeName returns the letters and digits of name, in lower case.
func NormalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func newCSVReader(text io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = delimiter != '\t' // trimming tabs would drop empty cells
	return reader
}

// findHeader reads text up to the end of its header. The delimiter is the one that
// yields the required columns, so a "sep=" line is skipped like any title line.
func findHeader(text *tableText, required []string) (*Table, error) {
	closestLine := 1
	fewestMissing := required
	for lineNumber, hasMore := 1, true; lineNumber <= maxTitleLines && hasMore; lineNumber++ {
		var line string
		var err error
		line, hasMore, err = text.readLine()
		if err != nil {
			return nil, err
		} else if strings.HasPrefix(line, "{") {
			continue
		}
		for _, delimiter := range ",;\t|" {
			cells, err := newCSVReader(strings.NewReader(line), delimiter).Read()
			if err != nil {
				continue
			}
			table := &Table{HeaderLine: lineNumber, delimiter: delimiter}
			for _, cell := range cells {
				table.Header = append(table.Header, trimCell(cell))
				table.normalizedNames = append(table.normalizedNames, NormalizeName(cell))
			}
			missing := slices.DeleteFunc(slices.Clone(required), func(names string) bool {
				return table.FindColumn(strings.Split(names, "|")...) != NoColumn
			})
			if len(missing) == 0 {
				return table, nil
			}
			if len(missing) < len(fewestMissing) {
				closestLine = lineNumber
				fewestMissing = missing
			}
		}
	}
	names := strings.ReplaceAll(strings.Join(fewestMissing, ", "), "|", " or ")
	return nil, newLineError(closestLine, "the header lacks a column: "+names, "name the columns in one row, within the first 50 lines")
}

func (t *Table) checkHeader() error {
	if len(t.normalizedNames) > maxTableColumns {
		return newLineError(t.HeaderLine, "the table has more than 1,000 columns", "delete the columns that are not needed")
	}
	for i, name := range t.normalizedNames {
		if name != "" && slices.Contains(t.normalizedNames[:i], name) {
			return finding.WithLocation(finding.Errorf("two columns are named %.40q", t.Header[i]).WithFix("rename or delete one"), "", t.HeaderLine)
		}
	}
	return nil
}

// scanRows calls visit with the data rows of body, which must be positioned after the header.
func (t *Table) scanRows(body *tableText, visit func(Row) error) error {
	bodyOffset := body.source.size - int64(body.Buffered())
	// The CSV reader allocates 40 bytes per cell before it returns a row, so limit the row size.
	rowReader := &io.LimitedReader{R: body}
	reader := newCSVReader(rowReader, t.delimiter)
	reader.ReuseRecord = true
	rowCount := 0
	lastLine := 0 // of the previous row, within body
	for {
		rowReader.N = maxRowBytes
		cells, err := reader.Read()
		if rowReader.N == 0 {
			return newLineError(t.HeaderLine+lastLine+1, "the row is longer than 4 MiB", "close the quote that starts in this row, or delete the long cell")
		}
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			// A failed read ends the text early, which can leave a quote open.
			return cmp.Or(body.source.err, error(newLineError(t.HeaderLine+parseErr.StartLine, "a quote is misplaced or not closed",
				`quote the entire cell, and write "" for a quote inside it`)))
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return finding.WithLocation(err, "", 0)
		}
		line, _ := reader.FieldPos(0)
		lastLine, _ = reader.FieldPos(len(cells) - 1)
		lastLine += strings.Count(cells[len(cells)-1], "\n")
		isTruncated := len(cells) < len(t.normalizedNames) && body.source.endsMidLineAt(bodyOffset+reader.InputOffset())
		fieldCount := len(cells)
		for i := range cells {
			cells[i] = trimCell(cells[i])
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		row := Row{Line: t.HeaderLine + line, table: t, cells: cells, cellCount: fieldCount}
		switch {
		case len(cells) == 0, len(cells) == 1 && strings.HasPrefix(cells[0], "#"), row.isTotal(t.keyColumn):
		case t.isHeader(cells):
		case len(cells) > len(t.normalizedNames):
			return newLineError(row.Line, "the row has more cells than the header", "quote any cell that contains the separator")
		case isTruncated:
			return newLineError(row.Line, "the file ends in the middle of a row", "export it again, or complete the row")
		case rowCount == maxTableRows:
			return newLineError(row.Line, "the table has more than 4,000,000 rows", "split it into several files")
		default:
			rowCount++
			if err := visit(row); err != nil {
				return err
			}
		}
	}
}

// trimCell also removes the byte order mark that concatenating files leaves inside a table.
func trimCell(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

func (t *Table) isHeader(cells []string) bool {
	names := t.normalizedNames[:min(len(cells), len(t.normalizedNames))]
	return slices.EqualFunc(cells, names, func(cell, name string) bool { return NormalizeName(cell) == name })
}

// notation is one of two ways to write a value: a decimal separator ('.' or ','), or a date order.
type notation byte

const (
	unknownNotation notation = 0
	mixedNotation   notation = '?'
)

// inferNotation returns the notation that classify finds in the cells of column or, if
// they are all ambiguous, in the whole table. It stores the result in cache.
func (t *Table) inferNotation(cache map[Column]notation, column Column, classify func(string) notation) notation {
	result, ok := cache[column]
	if ok {
		return result
	}
	err := t.rescanRows(func(row Row) error {
		for i, cell := range row.cells {
			if column != NoColumn && Column(i) != column {
				continue
			}
			found := classify(cell)
			if result == unknownNotation {
				result = found
			} else if found != unknownNotation && found != result {
				result = mixedNotation
			}
		}
		return nil
	})
	if err != nil {
		t.inferenceErr = err
	} else if result == unknownNotation && column != NoColumn {
		result = t.inferNotation(cache, NoColumn, classify)
	}
	cache[column] = result
	return result
}

// rescanRows is [Table.ScanRows] on a new reader, so that it can be called during that scan.
func (t *Table) rescanRows(visit func(Row) error) error {
	file, err := t.reopen()
	if err != nil {
		return err
	}
	defer file.Close()
	text := newTableText(NewTextReader(file), maxHeaderBytes)
	for range t.HeaderLine {
		if _, _, err := text.readLine(); err != nil {
			return err
		}
	}
	return t.scanRows(text, visit)
}
