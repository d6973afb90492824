package render

import (
	"encoding/csv"
	"io"
	"strconv"

	"majordomus/economics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/usage"
)

// csvColumn is a column of a CSV file. An empty cell means that the value is unknown.
type csvColumn struct {
	name  string
	value func(summary.Row) string
}

func writeCSV(w io.Writer, columns []csvColumn, rows []summary.Row) error {
	records := make([][]string, len(rows)+1)
	for _, column := range columns {
		records[0] = append(records[0], column.name)
		for i, row := range rows {
			records[i+1] = append(records[i+1], column.value(row))
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}

// formatTextCell escapes text so that it is neither a spreadsheet formula nor a terminal escape sequence.
func formatTextCell(text string) string { return parse.EscapeCell(finding.Sanitize(text)) }

func formatDollarCell[C usage.Class](dollars usage.Dollars[C]) string {
	if amount, known := dollars.Amount(); known {
		return amount.Round(6).String()
	}
	return ""
}

func newCountColumn(name string, getCount func(summary.Row) int) csvColumn {
	return csvColumn{name, func(row summary.Row) string { return strconv.Itoa(getCount(row)) }}
}

func newTokenColumn(name string, getFigures func(summary.Row) *economics.TokenTotals, getCount func(usage.Tokens) int64) csvColumn {
	return csvColumn{name, func(row summary.Row) string {
		if figures := getFigures(row); figures != nil {
			return strconv.FormatInt(getCount(figures.Tokens), 10)
		}
		return ""
	}}
}

func getReportedTokens(row summary.Row) *economics.TokenTotals { return row.Tokens }

func getEstimatedTokens(row summary.Row) *economics.TokenTotals { return row.EstimatedTokens }

// newTokenKindColumns returns a column for each kind of reported token. The arguments are the column names.
func newTokenKindColumns(input, cacheRead, cacheWrite, cacheWrite1h, output string) []csvColumn {
	return []csvColumn{
		newTokenColumn(input, getReportedTokens, func(t usage.Tokens) int64 { return t.Input }),
		newTokenColumn(cacheRead, getReportedTokens, func(t usage.Tokens) int64 { return t.CacheRead }),
		newTokenColumn(cacheWrite, getReportedTokens, func(t usage.Tokens) int64 { return t.CacheWrite }),
		newTokenColumn(cacheWrite1h, getReportedTokens, func(t usage.Tokens) int64 { return t.CacheWrite1h }),
		newTokenColumn(output, getReportedTokens, func(t usage.Tokens) int64 { return t.Output }),
	}
}

// WriteReportCSV writes the rows of report. It omits the total, which a spreadsheet's sum would count twice. The
// columns depend only on the report's keys and bills.
func WriteReportCSV(w io.Writer, report result.Report) error {
	var columns []csvColumn
	for i, key := range report.By {
		columns = append(columns, csvColumn{string(key), func(r summary.Row) string { return formatTextCell(r.Keys[i]) }})
	}
	columns = append(columns,
		newCountColumn("requests", func(r summary.Row) int { return r.RequestCount }),
		csvColumn{"estimated_usd", func(r summary.Row) string { return formatDollarCell(r.EstimatedUSD) }},
		csvColumn{"billed_usd", func(r summary.Row) string { return formatDollarCell(r.BilledUSD) }},
		csvColumn{"committed_usd", func(r summary.Row) string { return formatDollarCell(r.CommittedUSD) }},
		newCountColumn("unpriced_requests", func(r summary.Row) int { return r.UnpricedCount }),
	)
	columns = append(columns, newTokenKindColumns("input", "cache_read", "cache_write", "cache_write_1h", "output")...)
	columns = append(columns, newTokenColumn("total", getReportedTokens, usage.Tokens.Total),
		newTokenColumn("estimated_tokens", getEstimatedTokens, usage.Tokens.Total))
	for _, mode := range usage.BillingModes {
		formatCell := func(r summary.Row) string { return formatDollarCell(r.GetModeSpend(mode).Estimated) }
		columns = append(columns, csvColumn{"estimated_usd_" + mode.String(), formatCell})
	}
	columns = append(columns,
		newCountColumn("lower_bound_requests", func(r summary.Row) int { return r.LowerBoundCount }),
		newCountColumn("uncounted_requests", func(r summary.Row) int { return r.UncountedCount }),
		newCountColumn("contested_requests", func(r summary.Row) int { return r.ContestedCount }),
		csvColumn{"assumed_usd", func(r summary.Row) string { return formatDollarCell(r.AssumedUSD) }},
	)
	if BuildBillColumns(report) != nil {
		for _, bill := range report.Bills {
			formatCell := func(r summary.Row) string { return formatDollarCell(computeBilledAmount(report, bill, r)) }
			columns = append(columns, csvColumn{formatTextCell("bill_usd " + bill.Account), formatCell})
		}
	}
	return writeCSV(w, columns, report.Rows)
}

// WriteOutcomesCSV writes a row for each accepted outcome that has a cost.
func WriteOutcomesCSV(w io.Writer, outcomes summary.Outcomes) error {
	profiles := map[string]string{}
	for _, group := range outcomes.ByProfile {
		for _, observation := range group.Observations {
			profiles[observation.Task] = group.Key
		}
	}
	records := [][]string{{"task", "milestone", "profile", "class", "billing", "usd", "at_least"}}
	for _, group := range outcomes.ByMilestone {
		for _, observation := range group.Observations {
			records = append(records, []string{
				formatTextCell(observation.Task), formatTextCell(group.Key), formatTextCell(profiles[observation.Task]),
				string(group.Class), group.Billing, observation.USD.String(), strconv.FormatBool(observation.IsLowerBound),
			})
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}
