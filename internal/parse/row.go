package parse

import (
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
)

// Row is one record of a [Table]. Its parsing methods reject an empty cell, so check
// [Row.Text] first if a value is optional. Their errors include the line and the column name.
type Row struct {
	Line  int
	table *Table
	cells []string
	// cellCount includes the empty cells at the end, which cells omits.
	cellCount int
}

// CheckComplete returns an error if the row has no cell, not even an empty one, for a named column.
func (r Row) CheckComplete() error {
	names := r.table.normalizedNames
	if r.cellCount >= len(names) || strings.Join(names[r.cellCount:], "") == "" {
		return nil
	}
	err := finding.Errorf("the row has %d cells, and the header has %d", r.cellCount, len(names))
	return finding.WithLocation(err.WithFix("add the missing cells, which may be empty"), "", r.Line)
}

// Text returns a cell without surrounding whitespace and without the escape that [EscapeCell] adds.
func (r Row) Text(column Column) string {
	if column < 0 || int(column) >= len(r.cells) {
		return ""
	}
	cell := r.cells[column]
	if isFormula(cell) {
		return strings.TrimPrefix(cell, "'")
	}
	return cell
}

// EscapeCell escapes text for a CSV file with a leading apostrophe, if a spreadsheet
// would otherwise evaluate it as a formula. Do not use it for numbers.
func EscapeCell(text string) string {
	if isFormula(text) {
		return "'" + text
	}
	return text
}

// isFormula skips leading apostrophes, so that escaping is reversible.
func isFormula(text string) bool {
	text = strings.TrimLeft(text, "' \u00a0\ufeff")
	return strings.IndexAny(text, "=+-@\t\r\n＝＋－＠") == 0
}

// Count parses a non-negative integer.
func (r Row) Count(column Column) (int64, error) {
	number, err := r.normalizeNumber(column, true)
	var count int64
	if err == nil {
		count, err = parseCount(number, r.Text(column))
	}
	return count, r.locateError(column, err)
}

// Amount parses a non-negative number, like the function [Amount].
func (r Row) Amount(column Column) (decimal.Decimal, error) {
	amount, err := r.SignedAmount(column)
	if amount.IsNegative() {
		return decimal.Zero, r.locateError(column, newNegativeError(r.Text(column)))
	}
	return amount, err
}

// SignedAmount parses a number, like the function [SignedAmount].
func (r Row) SignedAmount(column Column) (decimal.Decimal, error) {
	number, err := r.normalizeNumber(column, false)
	var amount decimal.Decimal
	if err == nil {
		amount, err = parseSignedAmount(number, r.Text(column))
	}
	return amount, r.locateError(column, err)
}

// Time parses the formats of the function [Time], and spreadsheet serial dates.
// The table's other dates determine whether 01/02/2027 has the day first.
func (r Row) Time(column Column) (time.Time, error) {
	text := r.Text(column)
	if parsed, ok := parseSerialDate(text); ok {
		return parsed, nil
	}
	parsed, err := parseTime(text, func() notation { return r.table.inferNotation(r.table.dateOrders, column, findDateOrder) })
	return parsed, r.locateError(column, err)
}

// locateError adds the line and the column name to err, which may be nil.
func (r Row) locateError(column Column, err error) error {
	if err == nil {
		return nil
	}
	located := finding.WithLocation(err, "", r.Line)
	if r.Text(column) == "" {
		located.Message = "the cell is empty"
		located.Fix = "fill it in, or delete the row if it is a total"
	}
	if column == NoColumn {
		return located
	}
	return finding.WithPrefix(located, finding.Sanitize(r.table.Header[column]))
}

// normalizeNumber returns a numeric cell with a decimal point and no thousands separators.
func (r Row) normalizeNumber(column Column, isInteger bool) (string, error) {
	text := r.Text(column)
	if !strings.ContainsAny(text, ".,") {
		return text, nil
	}
	separator := findDecimalSeparator(text)
	isAmbiguous := separator == unknownNotation && ambiguousNumberPattern().MatchString(text)
	if isAmbiguous {
		separator = r.inferDecimalSeparator(column, isInteger)
	}
	switch {
	case separator == '.':
		return strings.ReplaceAll(text, ",", ""), nil
	case separator == ',':
		return strings.ReplaceAll(strings.ReplaceAll(text, ".", ""), ",", "."), nil
	case isAmbiguous:
		return "", finding.Errorf("%.40q could have a thousands or decimal separator, and no other row resolves the ambiguity", text).
			WithFix("write it with no thousands separator, or with two or four decimals")
	}
	return text, nil
}

// inferDecimalSeparator returns the decimal separator for an ambiguous cell such as 1,234 or 1.234.
func (r Row) inferDecimalSeparator(column Column, isInteger bool) notation {
	text := r.Text(column)
	hasComma := strings.Contains(text, ",")
	inferred := r.table.inferNotation(r.table.decimalSeparators, column, findDecimalSeparator)
	switch {
	case inferred != unknownNotation:
		return inferred
	case isInteger && hasComma:
		return '.'
	case isInteger && (r.table.delimiter == ';' || !strings.HasSuffix(text, "000")):
		return ','
	case !isInteger && !hasComma && r.table.delimiter != ';':
		return '.' // spreadsheets that write decimal commas delimit cells with semicolons
	}
	return unknownNotation
}

// isTotal reports whether the row starts with a label such as "Total" and has no other
// value in keyColumn. The row of a task named "total" has one, such as its time.
func (r Row) isTotal(keyColumn Column) bool {
	labelIndex := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })
	if Column(labelIndex) != keyColumn && r.Text(keyColumn) != "" {
		return false
	}
	return slices.Contains([]string{"total", "totals", "subtotal", "grandtotal", "sum"}, NormalizeName(r.cells[labelIndex]))
}

const (
	numberPrefix = `(?i)^(?:[-+−($\s\x{a0}]|usd?)*`
	numberSuffix = `(?:e[-+]?\d+)?(?:[-)$kmb\s\x{a0}]|usd)*$`
	integerPart  = `(?:\d*|\d{1,3}(?:[ '’\x{a0}\x{202f}]\d{3})+)`
)

var (
	ambiguousNumberPattern = compileLazily(numberPrefix + `[1-9]\d{0,2}[.,]\d{3}(?:[-)$kmb\s\x{a0}]|usd)*$`)
	decimalPointPattern    = compileLazily(numberPrefix + `(?:` + integerPart + `\.\d+|[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d*)?)` + numberSuffix)
	decimalCommaPattern    = compileLazily(numberPrefix + `(?:` + integerPart + `,\d+|[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?)` + numberSuffix)
)

// findDecimalSeparator returns the decimal separator of text, if text is an unambiguous number.
func findDecimalSeparator(text string) notation {
	switch {
	case !strings.ContainsAny(text, ".,"), ambiguousNumberPattern().MatchString(text):
		return unknownNotation
	case decimalPointPattern().MatchString(text):
		return '.'
	case decimalCommaPattern().MatchString(text):
		return ','
	}
	return unknownNotation
}
