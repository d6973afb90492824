package render

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/policy"
	"majordomus/usage"
)

// FormatCount formats count with thousands separators.
func FormatCount(count int) string { return finding.FormatThousands(strconv.Itoa(count)) }

// formatTokens formats the total of figures, or returns "" for nil.
func formatTokens(figures *economics.TokenTotals) string {
	if figures == nil {
		return ""
	}
	return policy.Tokens.Format(decimal.NewFromInt(figures.Total))
}

// formatDollars formats dollars, or returns "" if the amount is unknown.
func formatDollars[C usage.Class](dollars usage.Dollars[C]) string {
	if amount, known := dollars.Amount(); known {
		return policy.Dollars.Format(amount)
	}
	return ""
}

// formatNonZeroCount returns count and noun, followed by suffix. It returns "" if count is 0.
func formatNonZeroCount(count int, noun, suffix string) string {
	return includeIf(count > 0, finding.FormatCount(count, noun)+suffix)
}

// FormatCost formats the estimated cost in figures, so that unpriced usage never appears to be free.
func FormatCost(figures economics.Totals) string {
	estimate := formatDollars(figures.EstimatedUSD)
	switch {
	case figures.UnpricedCount == 0:
		return estimate
	case estimate == "":
		return "unpriced"
	}
	return "at least " + estimate
}

// formatEstimatedCost is [FormatCost] with the class after a known amount, and with any assumed dollars.
func formatEstimatedCost(figures economics.Totals) string {
	estimate := formatDollars(figures.EstimatedUSD)
	assumed := formatDollars(figures.AssumedUSD)
	if assumed == "" {
		return FormatCost(figures) + includeIf(estimate != "", " estimated")
	}
	return includeIf(figures.UnpricedCount > figures.AssumedCount, "at least ") + includeIf(estimate != "", estimate+" estimated + ") + assumed + " assumed"
}

// FormatPercent formats ratio, or returns "" for nil. It never rounds to 0% or 100%.
func FormatPercent(ratio *decimal.Decimal) string {
	if ratio == nil {
		return ""
	}
	percent := ratio.Shift(2).Round(0).IntPart()
	if ratio.IsPositive() && ratio.LessThan(decimal.NewFromInt(1)) {
		percent = min(max(percent, 1), 99)
	}
	return strconv.FormatInt(percent, 10) + "%"
}

// FormatBar draws ratio as a bar of ten cells. It never rounds to an empty or a full bar.
func FormatBar(ratio float64) string {
	const cellCount = 10
	filledCount := int(min(ratio, 1)*cellCount + 0.5)
	if ratio > 0 && ratio < 1 {
		filledCount = min(max(filledCount, 1), cellCount-1)
	}
	filledCount = max(filledCount, 0)
	return strings.Repeat("█", filledCount) + strings.Repeat("░", cellCount-filledCount)
}

// Truncate shortens text to at most maxRunes runes, including an ellipsis.
func Truncate(text string, maxRunes int) string {
	if runes := []rune(text); len(runes) > maxRunes {
		return string(runes[:maxRunes-1]) + "…"
	}
	return text
}

// formatDate formats the day of instant in UTC.
func formatDate(instant usage.Instant) string { return instant.Time().Format(time.DateOnly) }

func abbreviateCommit(id string) string { return id[:min(len(id), 7)] }

func joinNonEmpty(separator string, values ...string) string {
	return strings.Join(dropEmpty(values...), separator)
}

func dropEmpty(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// includeIf returns text if condition is true, and "" otherwise.
func includeIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
