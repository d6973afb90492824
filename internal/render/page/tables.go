package page

import (
	"slices"
	"strconv"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

type table struct {
	Header []cell
	Rows   [][]cell
	// Footer is the total row. It may be nil.
	Footer    []cell
	IsStacked bool
}

type cell struct {
	// Note is shown below Text.
	Text, Note string
	// SortKey is the number that the cell sorts by. If it is empty, the cell sorts by Text.
	SortKey          string
	IsNumeric, Wraps bool
	// BarPercent is the filled part of the cell's bar. It is empty for no bar.
	BarPercent string
	// Class is a CSS class for the text and the bar.
	Class string
	// Label names the column in a stacked table.
	Label string
	// Items are listed in the cell. They use Text, Note, BarPercent and Class.
	Items []cell
}

func formatSortKey(value float64) string { return strconv.FormatFloat(value, 'g', 10, 64) }

func formatPercent(ratio float64) string {
	return strconv.FormatFloat(100*min(max(ratio, 0), 1), 'f', 1, 64)
}

func newNumericCell(text string, value float64) cell {
	return cell{Text: text, SortKey: formatSortKey(value), IsNumeric: true}
}

func buildHeaderCells(columns []render.Column) (cells []cell) {
	for _, column := range columns {
		cells = append(cells, cell{Text: column.Heading, IsNumeric: true})
	}
	return cells
}

func buildValueCells(columns []render.Column, row summary.Row) (cells []cell) {
	for _, column := range columns {
		cells = append(cells, newNumericCell(column.FormatCell(row), column.GetValue(row)))
	}
	return cells
}

// buildUsageTable lays out source, a table of report, with the columns and bars of the text report.
func buildUsageTable(report result.Report, source summary.Table) table {
	report.Table = source
	dollars, counts := render.BuildColumns(source.Total)
	columns := slices.Concat(dollars, render.BuildBillColumns(report), counts)
	var grid table
	for _, key := range source.By {
		grid.Header = append(grid.Header, cell{Text: string(key)})
	}
	grid.Header = append(grid.Header, buildHeaderCells(columns)...)
	for i, ratio := range render.ComputeBarRatios(source.Total, source.Rows) {
		row := source.Rows[i]
		var cells []cell
		for _, key := range row.Keys {
			cells = append(cells, cell{Text: key})
		}
		if ratio > 0 {
			cells[len(cells)-1].BarPercent = formatPercent(ratio)
		}
		grid.Rows = append(grid.Rows, append(cells, buildValueCells(columns, row)...))
	}
	grid.Footer = slices.Concat([]cell{{Text: source.Total.Key}}, make([]cell, len(source.By)-1), buildValueCells(columns, source.Total))
	return grid
}

// enableStacking makes grid show each row as a block on a narrow screen, where its cells need their own labels.
func (grid *table) enableStacking() {
	grid.IsStacked = true
	for _, row := range append(slices.Clip(grid.Rows), grid.Footer) {
		for i := 1; i < len(row); i++ {
			row[i].Label = grid.Header[i].Text
		}
	}
}

// insertColumn inserts a column at index. buildCell returns its cell for the row at rowIndex.
func (grid *table) insertColumn(index int, heading string, buildCell func(rowIndex int) cell) {
	grid.Header = slices.Insert(grid.Header, index, cell{Text: heading})
	grid.Footer = slices.Insert(grid.Footer, index, cell{})
	for i := range grid.Rows {
		grid.Rows[i] = slices.Insert(grid.Rows[i], index, buildCell(i))
	}
}
