package page

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

// chart plots one value over time. Each class and billing mode has its own chart, because stacked bars would
// imply that they can be added.
type chart struct {
	Title string
	// MaxLabel and MidLabel label the vertical axis.
	MaxLabel, MidLabel string
	// Dates labels the ends and the middle of the horizontal axis.
	Dates []string
	Bars  []bar
}

type bar struct{ Height, Label string }

// maxBars is the number of bars that fit on a phone's screen.
const maxBars = 92

func buildCharts(report result.Report) (charts []chart) {
	if len(report.Overview.ByDay.Rows) == 0 {
		return nil
	}
	unit, periods := groupByPeriod(report)
	columns, counts := render.BuildColumns(report.Total)
	prefix := "$"
	if len(columns) == 0 || len(columns) == 1 && columns[0].GetValue(report.Total) == 0 {
		columns = counts[:1]
		prefix = ""
	}
	for _, column := range columns {
		maxValue := 0.0
		for _, period := range periods {
			maxValue = max(maxValue, column.GetValue(period))
		}
		if maxValue == 0 {
			continue
		}
		axisMax := roundUpAxis(maxValue)
		view := chart{
			Title: column.Heading + ", by " + unit, Dates: []string{periods[0].Key},
			MaxLabel: prefix + formatCompact(axisMax), MidLabel: prefix + formatCompact(axisMax/2),
		}
		if last := len(periods) - 1; last > 0 && last%2 == 0 || last > 20 {
			view.Dates = append(view.Dates, periods[last/2].Key, periods[last].Key)
		} else if last > 0 {
			view.Dates = append(view.Dates, periods[last].Key)
		}
		for _, period := range periods {
			text := cmp.Or(column.FormatCell(period), "nothing recorded")
			view.Bars = append(view.Bars, bar{formatPercent(column.GetValue(period) / axisMax), period.Key + ": " + text})
		}
		charts = append(charts, view)
	}
	return charts
}

// groupByPeriod returns a row for every day from the first to the last, or for every week or month if there are
// too many days. Each row's key is its first date.
func groupByPeriod(report result.Report) (unit string, periods []summary.Row) {
	days := report.Overview.ByDay.Rows
	parseDate := func(row summary.Row) time.Time {
		day, _ := time.Parse(time.DateOnly, row.Key)
		return day
	}
	from := parseDate(days[0])
	lastDay := parseDate(days[len(days)-1])
	var stepMonths, stepDays int
	switch dayCount := int(lastDay.Sub(from).Hours() / 24); {
	case dayCount >= 7*maxBars:
		unit = "month"
		stepMonths = 1
		from = from.AddDate(0, 0, 1-from.Day())
	case dayCount >= maxBars:
		unit = "week"
		stepDays = 7
		from = from.AddDate(0, 0, -(int(from.Weekday())+6)%7) // Monday
	default:
		unit = "day"
		stepDays = 1
	}
	for !from.After(lastDay) {
		to := from.AddDate(0, stepMonths, stepDays)
		rowCount := 0
		for rowCount < len(days) && parseDate(days[rowCount]).Before(to) {
			rowCount++
		}
		periods = append(periods, report.Summary.JoinRows(from.Format(time.DateOnly), days[:rowCount]))
		days = days[rowCount:]
		from = to
	}
	return unit, periods
}

// roundUpAxis returns the smallest round number that is at least value and whose half is also round.
func roundUpAxis(value float64) float64 {
	scale := math.Pow(10, math.Floor(math.Log10(value)))
	for _, step := range []float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8} {
		if step*scale >= value {
			return step * scale
		}
	}
	return 10 * scale
}

// formatCompact formats value in few characters: 0.25, 1,200 or 3.4M.
func formatCompact(value float64) string {
	switch {
	case value >= 1e9:
		return fmt.Sprintf("%.1fB", value/1e9)
	case value >= 1e6:
		return fmt.Sprintf("%.1fM", value/1e6)
	}
	return finding.FormatThousands(strconv.FormatFloat(math.Round(value*1e6)/1e6, 'f', -1, 64))
}
