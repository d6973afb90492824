package parse_test

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"majordomus/internal/parse"
)

// scanTable calls visit with each row of text, and returns their number. It reads text in small pieces, which split CRLF.
func scanTable(text string, visit func(*parse.Table, parse.Row) error, required ...string) (rowCount int, err error) {
	var reader io.Reader = strings.NewReader(text)
	if len(text) < 1000 {
		reader = iotest.OneByteReader(reader)
	}
	table, err := parse.OpenTable(reader, parse.NewBytesOpener([]byte(text)), required...)
	if err != nil {
		return 0, err
	}
	err = table.ScanRows(func(row parse.Row) error {
		rowCount++
		return visit(table, row)
	})
	return rowCount, err
}

func ignoreRow(*parse.Table, parse.Row) error { return nil }

// formatTable parses a table of times, counts and signed amounts, and formats its rows.
func formatTable(text string) (string, error) {
	var rows []string
	_, err := scanTable(text, func(table *parse.Table, row parse.Row) error {
		timestamp, timeErr := row.Time(table.FindColumn("time", "date"))
		count, countErr := row.Count(table.FindColumn("tokens"))
		cost, costErr := row.SignedAmount(table.FindColumn("cost_usd"))
		rows = append(rows, fmt.Sprint(timestamp.Format(time.DateOnly), " ", count, " ", cost))
		return cmp.Or(timeErr, countErr, costErr)
	}, "time|date", "cost_usd")
	return strings.Join(rows, "; "), err
}

const cleanTable = "time,tokens,cost_usd\n2027-01-02,1200,1234.5\n2027-01-13,7,-1.234\n"

func TestTable_AcceptsCommonDialects(t *testing.T) {
	utf16Table, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanTable)
	for name, text := range map[string]string{
		"clean":          cleanTable,
		"BOM":            "\ufeff" + cleanTable,
		"UTF-16":         utf16Table,
		"Latin-1 note":   strings.ReplaceAll(cleanTable, "\n", ",caf\xe9\n"),
		"CRLF":           strings.ReplaceAll(cleanTable, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(cleanTable, "\n", "\r"),
		"no last LF":     strings.TrimSpace(cleanTable),
		"tabs":           strings.ReplaceAll(cleanTable, ",", "\t"),
		"pipes":          strings.ReplaceAll(cleanTable, ",", " | "),
		"sep line":       "sep=;\n" + strings.ReplaceAll(cleanTable, ",", ";"),
		"title":          "Costs, \"January\n,,\n\n" + cleanTable,
		"empty columns":  strings.ReplaceAll(cleanTable, "\n", ",,\n,,,,\n"),
		"total":          cleanTable + "Total:,1207,1233.266\n# exported today\n",
		"joined files":   "Date, Tokens ,Cost (USD)\n2027-01-02,1200,1234.5\n\ufeffDATE,tokens,cost_usd\n2027-01-13,7,-1.234\n",
		"decimal commas": "time;tokens;cost_usd\n02.01.2027;1.200;1.234,50\n13.01.2027;7;-1,234\n",
		"blank groups":   "time;tokens;cost_usd\n02/01/2027;1 200;1\u202f234,5 $\n13/01/2027;7,0;−1,234\n",
		"accounting":     "time,tokens,cost_usd\n1/2/27,\"1,200\",\"$1,234.50\"\n1/13/27,7,($1.234)\n",
		"serial dates":   "time,tokens,cost_usd\n46389,1.2E+03,1.2345e3\n46400.5,7,1.234-\n",
	} {
		if actual, err := formatTable(text); err != nil || actual != "2027-01-02 1200 1234.5; 2027-01-13 7 -1.234" {
			t.Errorf("%s: actual %q, %v", name, actual, err)
		}
	}
}

func TestTable_RejectsInvalidInput(t *testing.T) {
	const header = "Title\ntime;tokens;cost_usd\n"
	for _, test := range []struct {
		text  string
		line  int
		cause string
	}{
		{"", 1, "lacks a column: time or date, cost_usd"},
		{"Title\ntime,cost\n", 2, "lacks a column: cost_usd"},
		{"time,cost_usd,Cost USD\n", 1, "two columns"},
		{"time,cost_usd" + strings.Repeat(",", 1000), 1, "1,000 columns"},
		{header + "caf\xe9;1;1\n", 3, "invalid timestamp"},
		{header + "2027-01-02;1\xa0200;1\n", 3, "invalid amount"},
		{header + "2027-01-02;1;\x805\n", 3, "invalid amount"},
		{strings.Join(strings.Split("time;tokens;cost_usd\n2027-01-02;12;3\n", ""), "\x00"), 2, "invalid timestamp"}, // UTF-16 without a BOM
		{header + "2027-01-02;1;\"1\n2027-01-03;1;1\n", 3, "quote"},
		{header + "2027-01-02;1;1;5\n", 3, "more cells"},
		{header + "2027-01-02;1", 3, "middle of a row"},
		{header + "2027-01-02;1;1\n;1;1\n", 4, "time: the cell is empty"},
		{header + "01/02/2027;1;1\n", 3, "order of day and month"},
		{header + "13/02/2027;1;1\n02/13/2027;1;1\n01/02/2027;1;1\n", 5, "order of day and month"},
		{header + "2027-01-02;1;1,234\n", 3, "thousands or decimal separator"},
		{header + "2027-01-02;1;1.234\n", 3, "thousands or decimal separator"},
		{header + "2027-01-02;1;1,5\n2027-01-02;1;1.5\n2027-01-02;1;1,234\n", 5, "thousands or decimal separator"},
		{header + "2027-01-02;1,5;1\n", 3, "not an integer"},
		{header + "2027-01-02;-1;1\n", 3, "negative"},
		{header + "2027-01-02;1;1,5 €\n", 3, "not in US dollars"},
	} {
		_, err := formatTable(test.text)
		expectError(t, err, test.line, test.cause)
	}
}

type infiniteReader struct{}

func (infiniteReader) Read(p []byte) (int, error) { return len(p), nil }

func TestTable_EnforcesSizeLimit(t *testing.T) {
	_, err := parse.OpenTable(infiniteReader{}, nil, "time")
	expectError(t, err, 0, "larger than 256 MiB")
}

func TestTable_KeepsTaskNamedTotal(t *testing.T) {
	text := "task,time,cost\ntotal,2027-01-02,-1\nTotal,,-1\n"
	if rowCount, err := scanTable(text, ignoreRow, "time"); err != nil || rowCount != 1 {
		t.Fatalf("actual %d rows, %v", rowCount, err)
	}
	_, err := scanTable(text, func(table *parse.Table, row parse.Row) error {
		if actual := row.Text(table.FindColumn("absent")); actual != "" {
			t.Errorf("actual %q in an absent column", actual)
		}
		_, err := row.Amount(table.FindColumn("cost"))
		return err
	}, "time")
	expectError(t, err, 2, "negative")
	if !parse.IsTable([]byte(text), "time") || parse.IsTable([]byte(`{"a":1,"time":2}`), "time") {
		t.Error("IsTable does not distinguish a table from JSON")
	}
}

func TestCell_EscapesFormulasReversibly(t *testing.T) {
	for text, expected := range map[string]string{"=1+1": "'=1+1", "+a": "'+a", "-a": "'-a", "@a": "'@a", "  =a": "'  =a", "'=a": "''=a", "'a": "'a", "a=b": "a=b"} {
		var file strings.Builder
		if err := csv.NewWriter(&file).WriteAll([][]string{{"task"}, {parse.EscapeCell(text)}}); err != nil {
			t.Fatal(err)
		}
		var actual string
		_, err := scanTable(file.String(), func(_ *parse.Table, row parse.Row) error {
			actual = row.Text(0)
			return nil
		}, "task")
		if err != nil || parse.EscapeCell(text) != expected || actual != text {
			t.Errorf("%q was written as %q: %v", text, file.String(), err)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add(cleanTable)
	f.Add("time;tokens;cost_usd\n02/01/2027;1.200;(1.234,50)\nTotal;1;1\n")
	f.Fuzz(func(t *testing.T, text string) {
		actual, err := formatTable(text)
		if err != nil || strings.ContainsAny(text, "\r\x00") || !strings.HasPrefix(text, "time") {
			return
		}
		if reparsed, err := formatTable(strings.ReplaceAll(text, "\n", "\r\n")); err != nil || reparsed != actual {
			t.Errorf("with CRLF actual %q, %v; expected %q", reparsed, err, actual)
		}
	})
}

func TestTable_EnforcesRowLimits(t *testing.T) {
	for _, test := range []struct{ body, expected string }{
		{"1,2\n" + strings.Repeat(",", 5<<20), "line 3: the row is longer than 4 MiB"},
		{"1,2\n" + strings.Repeat("\"\n\",", 2<<20), "line 3: the row is longer than 4 MiB"},
		{strings.Repeat("1\n", 4_000_001), "line 4000002: the table has more than 4,000,000 rows"},
	} {
		if _, err := scanTable("a,b\n"+test.body, ignoreRow, "a"); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("actual %v, expected %s", err, test.expected)
		}
	}
	rowCount, err := scanTable("a,b\n"+strings.Repeat("1,"+strings.Repeat("x", 3<<20)+"\n", 2), ignoreRow, "a")
	if err != nil || rowCount != 2 {
		t.Errorf("two long rows: %v", err)
	}
}

func TestTable_VisitsRowsBeforeReadingTheRest(t *testing.T) {
	errRead := errors.New("read failed")
	for _, tail := range []string{"", "2,", `2,"open`} {
		table, err := parse.OpenTable(io.MultiReader(strings.NewReader("a,b\n1,x\n"+tail), iotest.ErrReader(errRead)), nil, "a")
		if err != nil {
			t.Fatal(err)
		}
		rowCount := 0
		err = table.ScanRows(func(parse.Row) error {
			rowCount++
			return nil
		})
		if rowCount != 1 || !errors.Is(err, errRead) {
			t.Errorf("tail %q: actual %d rows and %v, expected 1 row and %v", tail, rowCount, err, errRead)
		}
	}
}

func TestTable_ReportsInvalidRowThatHidesNotation(t *testing.T) {
	_, err := formatTable("time,tokens,cost_usd\n01/02/2027,1,1\n01/02/2027,1,\"1\n13/02/2027,1,1\n")
	expectError(t, err, 3, "quote")
}
