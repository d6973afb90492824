package render

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/result"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// PrintReport prints report, with the rows after the first maxRows summed into one. If maxRows is 0, it prints all rows.
func (p *Printer) PrintReport(report result.Report, maxRows int) {
	if len(report.Rows) > 0 {
		p.PrintLine(Strong(report.Repository), Faint("  "+FormatReportScope(report)))
		p.printTableBlock(buildReportTable(report, maxRows, p.Markdown))
	}
	p.EnsureBlankLine()
	p.PrintLines(FormatBills(report))
	if report.Outcomes != nil && len(report.Rows) > 0 {
		p.printOutcomeTables(*report.Outcomes, report.By)
	}
	p.printReportFooter(report)
	if len(report.Rows) == 0 {
		return
	}
	if report.IsLocalOnly {
		p.PrintFix("", "nothing is recorded yet; to record usage and set budgets: majordomus init")
	} else if !p.Markdown {
		if !report.IncludesLocal && report.Basis.Head == "" {
			p.PrintLine(Faint("--local adds usage that is not recorded yet; --outcomes shows what a finished task costs"))
		}
		p.PrintFix("", "for every row, charts and budgets: majordomus report --format html > report.html")
	}
}

func (p *Printer) printReportFooter(report result.Report) {
	p.EnsureBlankLine()
	p.PrintFindings(report.Findings)
	if len(report.Rows) > 0 {
		p.EnsureBlankLine()
	}
	for _, note := range ListEstimateNotes(report) {
		p.PrintLine(Faint(note))
	}
}

// FormatReportScope describes the task, time range and sources of report in one line.
func FormatReportScope(report result.Report) string {
	zone := report.Summary.Zone
	formatDay := func(instant usage.Instant) string { return instant.Time().In(zone).Format(time.DateOnly) }
	// A bound at midnight is shown as the day of includedInstant, the adjacent instant inside the range.
	formatBound := func(bound, includedInstant usage.Instant) string {
		if from, to := summary.ParsePeriod(formatDay(includedInstant), zone); bound == from || bound == to {
			return formatDay(includedInstant)
		}
		return bound.Time().In(zone).Format("2006-01-02 15:04")
	}
	var bounds []string
	switch first, last := report.Total.Spend.First, report.Total.Spend.Last; {
	case report.Since != 0 && report.Until != 0:
		bounds = []string{formatBound(report.Since, report.Since), formatBound(report.Until, report.Until-1)}
	case report.Since != 0:
		bounds = []string{"since " + formatBound(report.Since, report.Since)}
	case report.Until != 0:
		bounds = []string{"up to " + formatBound(report.Until, report.Until-1)}
	case first != 0:
		bounds = []string{formatDay(first), formatDay(last)}
	}
	period := includeIf(bounds != nil, strings.Join(slices.Compact(bounds), " to ")+" ("+report.Zone+")")
	return joinNonEmpty(", ", report.Task, period, "from "+strings.Join(report.Sources, " and "))
}

// ListEstimateNotes returns the caveats that apply to the estimates in report.
func ListEstimateNotes(report result.Report) (notes []string) {
	if formatDollars(report.Total.EstimatedUSD)+formatDollars(report.Total.AssumedUSD) == "" {
		return nil
	}
	notes = []string{"estimates are not a bill; list prices are from " + report.Basis.PriceList}
	if report.Total.AssumedCount > 0 {
		notes = append(notes, "assumed dollars are for requests with no listed price, at the highest rate of similar models")
	}
	if report.Total.GetModeSpend(usage.Subscription).RequestCount > 0 {
		notes = append(notes, "subscription usage is not billed at the estimate, which is the metered price of the same tokens")
	}
	return notes
}

// FormatBills returns a line for each account's billed amount.
func FormatBills(report result.Report) (lines []string) {
	for _, bill := range report.Bills {
		period := strings.Join(slices.Compact([]string{formatDate(bill.From), formatDate(bill.To - 1)}), " to ")
		lines = append(lines, "billed "+formatDollars(bill.USD)+" by "+bill.Account+", "+period+
			" (a bill is not attributed to tasks, and is not added to any total)")
	}
	return lines
}

func buildReportTable(report result.Report, maxRows int, markdown bool) Table {
	dollars, counts := BuildColumns(report.Total)
	columns := slices.Concat(dollars, BuildBillColumns(report), counts)
	var table Table
	for _, key := range report.By {
		table.Header = append(table.Header, string(key))
	}
	table.Header = append(table.Header, "")
	table.addValueColumns(columns)
	table.Header = append(table.Header, "title")
	addRow := func(row summary.Row, style Style, bar string) {
		cells := make([]Span, len(report.By))
		cells[0] = style(row.Key)
		for i, key := range row.Keys {
			cells[i] = style(key)
		}
		cells = append(cells, Command(bar))
		for _, column := range columns {
			cells = append(cells, style(column.FormatCell(row)))
		}
		title := report.Titles[row.Key]
		if !markdown {
			title = Truncate(title, 32)
		}
		table.AddRow(append(cells, Faint(title))...)
	}
	shownRows := report.Rows
	var trailingRows []summary.Row
	// A chronological report hides its oldest rows, and any other report its last. A single row is never summed.
	if hiddenCount := len(report.Rows) - maxRows; maxRows > 0 && hiddenCount > 1 {
		if report.By[0].IsChronological() {
			shownRows = report.Rows[hiddenCount:]
			addRow(report.Summary.JoinRows(FormatCount(hiddenCount)+" earlier", report.Rows[:hiddenCount]), Faint, "")
		} else {
			shownRows, trailingRows = report.Rows[:maxRows], report.Rows[maxRows:]
		}
	}
	for i, ratio := range ComputeBarRatios(report.Total, shownRows) {
		addRow(shownRows[i], Plain, includeIf(ratio > 0, FormatBar(ratio)))
	}
	if trailingRows != nil {
		addRow(report.Summary.JoinRows(FormatCount(len(trailingRows))+" more", trailingRows), Faint, "")
	}
	addRow(report.Total, Strong, "")
	return table
}

// Column is one value of a report's rows. Its heading names the value's class.
type Column struct {
	Heading string
	// FormatCell returns "" for a row that lacks the value.
	FormatCell func(summary.Row) string
	// GetValue returns the number by which rows are sorted and charted.
	GetValue func(summary.Row) float64
}

// BuildColumns returns the columns that have a value in total: the dollar amounts, with
// a column for each billing mode, and the counts.
func BuildColumns(total summary.Row) (dollars, counts []Column) {
	modes := total.ListBillingModes()
	for _, mode := range modes {
		dollars = append(dollars, Column{
			formatModeHeading(mode, len(modes) == 1),
			func(r summary.Row) string { return FormatCost(r.GetModeSpend(mode).ToTotals()) },
			func(r summary.Row) float64 { return convertToFloat(r.GetModeSpend(mode).Estimated) },
		})
	}
	dollars = append(dollars, Column{
		"assumed",
		func(r summary.Row) string { return formatDollars(r.AssumedUSD) },
		func(r summary.Row) float64 { return convertToFloat(r.AssumedUSD) },
	}, Column{
		"billed",
		func(r summary.Row) string { return formatDollars(r.BilledUSD) },
		func(r summary.Row) float64 { return convertToFloat(r.BilledUSD) },
	}, Column{
		"committed",
		func(r summary.Row) string { return formatDollars(r.CommittedUSD) },
		func(r summary.Row) float64 { return convertToFloat(r.CommittedUSD) },
	})
	counts = []Column{
		{
			"requests",
			func(r summary.Row) string { return FormatCount(r.RequestCount) },
			func(r summary.Row) float64 { return float64(r.RequestCount) },
		},
		newTokenTotalColumn("reported tokens", getReportedTokens),
		{
			"from cache",
			func(r summary.Row) string { return FormatPercent(r.CacheShare) },
			func(r summary.Row) float64 { return cmp.Or(r.CacheShare, &decimal.Zero).InexactFloat64() },
		},
		newTokenTotalColumn("estimated tokens", getEstimatedTokens),
	}
	isEmpty := func(column Column) bool { return column.FormatCell(total) == "" }
	return slices.DeleteFunc(dollars, isEmpty), slices.DeleteFunc(counts, isEmpty)
}

func newTokenTotalColumn(heading string, getFigures func(summary.Row) *economics.TokenTotals) Column {
	return Column{
		heading,
		func(r summary.Row) string { return includeIf(r.RequestCount > 0, formatTokens(getFigures(r))) },
		func(r summary.Row) float64 { return float64(cmp.Or(getFigures(r), &economics.TokenTotals{}).Total) },
	}
}

// formatModeHeading returns the heading of the estimate for mode. Modes have separate columns because only metered
// usage, and usage with an unknown mode, can be money that was paid.
func formatModeHeading(mode usage.Billing, isOnlyMode bool) string {
	switch {
	case mode != usage.UnknownBilling:
		return "estimated, " + strings.ReplaceAll(mode.String(), "_", " ")
	case isOnlyMode:
		return "estimated"
	}
	return "estimated, mode unknown"
}

// BuildBillColumns returns a column for each bill if the rows are days, weeks or months, and nil otherwise.
func BuildBillColumns(report result.Report) (columns []Column) {
	if len(report.By) != 1 || !report.By[0].IsChronological() {
		return nil
	}
	for _, bill := range report.Bills {
		formatCell := func(row summary.Row) string { return formatDollars(computeBilledAmount(report, bill, row)) }
		getValue := func(row summary.Row) float64 { return convertToFloat(computeBilledAmount(report, bill, row)) }
		columns = append(columns, Column{"billed, " + bill.Account, formatCell, getValue})
	}
	return columns
}

// computeBilledAmount returns the part of bill in the period of row, or all of bill for the total row.
func computeBilledAmount(report result.Report, bill summary.Bill, row summary.Row) usage.Dollars[usage.Billed] {
	if row.Key == report.Total.Key {
		return bill.USD
	}
	from, to := summary.ParsePeriod(row.Key, report.Summary.Zone)
	return bill.SumPeriod(coverage.Period{From: from, To: to})
}

// ComputeBarRatios returns the length of each row's bar, from 0 to 1. Bars show the first of these
// values that is positive in total: the ranking dollars, the tokens, the committed amount.
func ComputeBarRatios(total summary.Row, rows []summary.Row) []float64 {
	listValues := func(row summary.Row) []float64 {
		tokenCount := float64(row.Spend.Reported.Tokens.Total())
		return []float64{row.GetRankingUSD().InexactFloat64(), tokenCount, convertToFloat(row.CommittedUSD)}
	}
	valueIndex := max(slices.IndexFunc(listValues(total), func(value float64) bool { return value > 0 }), 0)
	ratios := make([]float64, len(rows))
	maxValue := math.SmallestNonzeroFloat64 // avoids a division by zero
	for i, row := range rows {
		ratios[i] = max(listValues(row)[valueIndex], 0)
		maxValue = max(maxValue, ratios[i])
	}
	for i := range ratios {
		ratios[i] /= maxValue
	}
	return ratios
}

// convertToFloat returns dollars for charting and sorting, or 0 if the amount is unknown.
func convertToFloat[C usage.Class](dollars usage.Dollars[C]) float64 {
	if amount, known := dollars.Amount(); known {
		return amount.InexactFloat64()
	}
	return 0
}
