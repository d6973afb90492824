package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"majordomus/internal/finding"
)

// Table is a grid of cells. Columns whose cells are all empty are not printed.
type Table struct {
	Indent int
	// Header may be nil.
	Header []string
	// RightAligned lists the indexes of the right-aligned columns.
	RightAligned []int
	Rows         [][]Span
}

// AddRow appends a row.
func (t *Table) AddRow(cells ...Span) { t.Rows = append(t.Rows, cells) }

// addField appends a row for each line of values, with name beside the first.
func (t *Table) addField(name string, values ...string) {
	for _, value := range values {
		for line := range strings.Lines(strings.TrimSpace(value)) {
			t.AddRow(Faint(name), Plain(strings.TrimSpace(line)))
			name = ""
		}
	}
}

// addValueColumns appends a right-aligned heading for each of columns.
func (t *Table) addValueColumns(columns []Column) {
	for _, column := range columns {
		t.RightAligned = append(t.RightAligned, len(t.Header))
		t.Header = append(t.Header, column.Heading)
	}
}

// PrintTable prints table, unless it has no rows.
func (p *Printer) PrintTable(table Table) {
	hasText := map[int]bool{}
	for _, row := range table.Rows {
		for i, cell := range row {
			if cell.Text != "" {
				hasText[i] = true
			}
		}
	}
	columns := slices.Sorted(maps.Keys(hasText))
	header := make([]Span, len(table.Header))
	for i, name := range table.Header {
		header[i] = Faint(name)
	}
	switch {
	case len(columns) == 0:
	case p.Markdown:
		p.printMarkdownTable(table, header, columns)
	case table.Header != nil:
		table.Rows = append([][]Span{header}, table.Rows...)
		fallthrough
	default:
		p.printAlignedTable(table, columns)
	}
}

// printTableBlock prints table after a blank line.
func (p *Printer) printTableBlock(table Table) {
	p.EnsureBlankLine()
	p.PrintTable(table)
}

// printSection prints table under heading, unless it has no rows.
func (p *Printer) printSection(heading string, table Table) {
	if len(table.Rows) > 0 {
		p.EnsureBlankLine()
		p.PrintLine(Strong(heading))
		table.Indent = 2
		p.PrintTable(table)
	}
}

func (p *Printer) printAlignedTable(table Table, columns []int) {
	widths := map[int]int{}
	for _, row := range table.Rows {
		for _, column := range columns {
			widths[column] = max(widths[column], measureWidth(getCell(row, column)))
		}
	}
	for _, row := range table.Rows {
		line := []Span{Plain(strings.Repeat(" ", table.Indent))}
		for _, column := range columns {
			text := getCell(row, column)
			padding := Plain(strings.Repeat(" ", widths[column]-measureWidth(text)))
			if slices.Contains(table.RightAligned, column) {
				text, padding = padding, text
			}
			line = append(line, text, padding, Plain("  "))
		}
		p.PrintLine(line...)
	}
}

func (p *Printer) printMarkdownTable(table Table, header []Span, columns []int) {
	p.EnsureBlankLine()
	for i, row := range append([][]Span{header, nil}, table.Rows...) {
		for _, column := range columns {
			text := p.formatSpan(Plain(getCell(row, column).Text))
			if i == 1 { // the delimiter row
				text = "---" + includeIf(slices.Contains(table.RightAligned, column), ":")
			}
			p.PrintRaw("| " + text + " ")
		}
		p.PrintRaw("|\n")
	}
	p.EnsureBlankLine()
}

func getCell(row []Span, column int) Span {
	if column < len(row) {
		return row[column]
	}
	return Span{}
}

func measureWidth(span Span) int { return displaywidth.String(finding.Sanitize(span.Text)) }
