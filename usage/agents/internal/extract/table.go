package extract

import (
	"cmp"

	"github.com/shopspring/decimal"

	"majordomus/internal/parse"
	"majordomus/usage"
)

// CellReader reads the cells of a CSV row by column name, and stores the first error in Err.
type CellReader struct {
	table   *parse.Table
	columns map[string]parse.Column
	row     parse.Row
	Err     error
}

// ScanTable calls visit for each row of the table with the required columns. Every row must fill the first of them.
func ScanTable(log usage.Log, required []string, visit func(*CellReader) error) error {
	table, err := parse.OpenTable(log.Content, log.Reopen, required...)
	if err != nil {
		return err
	}
	cells := CellReader{table: table, columns: map[string]parse.Column{}}
	return table.ScanRows(func(row parse.Row) error {
		cells.row = row
		return cmp.Or(row.CheckComplete(), visit(&cells))
	})
}

func (c *CellReader) findColumn(name string) parse.Column {
	column, isCached := c.columns[name]
	if !isCached {
		column = c.table.FindColumn(name)
		c.columns[name] = column
	}
	return column
}

// ReadText returns "" for a column that the table lacks.
func (c *CellReader) ReadText(name string) string { return c.row.Text(c.findColumn(name)) }

// ReadCount returns nil for an empty cell.
func (c *CellReader) ReadCount(name string) *int64 {
	if c.ReadText(name) == "" {
		return nil
	}
	count, err := c.row.Count(c.findColumn(name))
	c.Err = cmp.Or(c.Err, err)
	return &count
}

// ReadAmount returns the invalid value for an empty cell.
func (c *CellReader) ReadAmount(name string) decimal.NullDecimal {
	if c.ReadText(name) == "" {
		return decimal.NullDecimal{}
	}
	amount, err := c.row.Amount(c.findColumn(name))
	c.Err = cmp.Or(c.Err, err)
	return decimal.NewNullDecimal(amount)
}

// ReadTime sets Err for an empty cell.
func (c *CellReader) ReadTime(name string) usage.Instant {
	timestamp, err := c.row.Time(c.findColumn(name))
	c.Err = cmp.Or(c.Err, err)
	return usage.NewInstant(timestamp)
}

// GetOrZero returns *count, or 0 if count is nil.
func GetOrZero[T ~int64](count *T) int64 {
	if count == nil {
		return 0
	}
	return int64(*count)
}
