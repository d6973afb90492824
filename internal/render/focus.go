package render

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
	"slices"
	"strconv"
	"time"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/usage"
)

// ListFocusKeys returns the keys that a report must be grouped by for [WriteFocusCSV].
func ListFocusKeys() []summary.Key {
	return []summary.Key{
		summary.ByDay, summary.ByTask, summary.ByMilestone, summary.ByProfile, summary.ByAgent, summary.ByModel, summary.ByBilling, summary.ByClass,
		summary.ByRepository, summary.ByTeam,
	}
}

func getFocusKey(row summary.Row, key summary.Key) string {
	return row.Keys[slices.Index(ListFocusKeys(), key)]
}

// isFocusCharge reports whether row is usage with a known cost. FOCUS allows no empty cost, and an unknown cost must
// not be written as zero.
func isFocusCharge(row summary.Row) bool {
	class := usage.ClassName(getFocusKey(row, summary.ByClass))
	return row.RequestCount > 0 && class != summary.Unpriced && class != usage.Assumed{}.Name()
}

// BuildFocusFindings returns the findings of report, reworded for its FOCUS file.
func BuildFocusFindings(report result.Report) []finding.Finding {
	findings := slices.Clone(report.Findings)
	omittedCount := 0
	for _, row := range report.Rows {
		if !isFocusCharge(row) {
			omittedCount += row.RequestCount
		}
	}
	for i, f := range findings {
		switch {
		case f.Code == result.Unpriced && omittedCount > 0:
			findings[i].Message = "this file excludes " + finding.FormatCount(omittedCount, "request") +
				" with no price, because FOCUS cannot represent an unknown cost: " +
				finding.FormatList(report.Total.Spend.UnpricedModels, 3)
		case f.Code == result.Contested:
			findings[i].Message = finding.FormatCount(report.Total.ContestedCount, "request") +
				" claimed by more than one task, listed once under the first by name"
		}
	}
	return findings
}

// WriteFocusCSV writes report in the columns of FOCUS 1.0. Columns that FOCUS does not define have the prefix x_.
func WriteFocusCSV(w io.Writer, report result.Report) error {
	newConstantColumn := func(name, value string) csvColumn { return csvColumn{name, func(summary.Row) string { return value }} }
	newKeyColumn := func(name string, key summary.Key) csvColumn {
		return csvColumn{name, func(row summary.Row) string { return formatTextCell(getFocusKey(row, key)) }}
	}
	const start, end = 0, 1
	newPeriodColumn := func(name string, keyLength, bound int) csvColumn {
		return csvColumn{name, func(row summary.Row) string {
			from, to := summary.ParsePeriod(getFocusKey(row, summary.ByDay)[:keyLength], report.Summary.Zone)
			return []usage.Instant{from, to}[bound].Time().Format(time.RFC3339)
		}}
	}
	sellers := map[string]string{}
	findSeller := func(row summary.Row) string {
		model := getFocusKey(row, summary.ByModel)
		if sellers[model] == "" {
			sellers[model] = formatTextCell(cmp.Or(report.Prices.FindSeller(model), summary.Unknown))
		}
		return sellers[model]
	}
	const monthLength, dayLength = len("2006-01"), len(time.DateOnly)
	columns := []csvColumn{
		{"BilledCost", formatBilledCost},
		newKeyColumn("BillingAccountId", summary.ByRepository), newKeyColumn("BillingAccountName", summary.ByRepository),
		newConstantColumn("BillingCurrency", "USD"),
		newPeriodColumn("BillingPeriodEnd", monthLength, end), newPeriodColumn("BillingPeriodStart", monthLength, start),
		newConstantColumn("ChargeCategory", "Usage"), newConstantColumn("ChargeClass", ""),
		{"ChargeDescription", func(row summary.Row) string {
			return formatTextCell(finding.FormatCount(row.RequestCount, "request") + " to " + getFocusKey(row, summary.ByModel) + " for " +
				getFocusKey(row, summary.ByTask))
		}},
		newConstantColumn("ChargeFrequency", "Usage-Based"),
		newPeriodColumn("ChargePeriodEnd", dayLength, end), newPeriodColumn("ChargePeriodStart", dayLength, start),
		{"ConsumedQuantity", formatQuantity}, {"ConsumedUnit", selectQuantityUnit},
		{"ContractedCost", formatEffectiveCost}, {"EffectiveCost", formatEffectiveCost},
		{"InvoiceIssuerName", findSeller}, {"ListCost", formatListCost},
		{"PricingQuantity", formatQuantity}, {"PricingUnit", selectQuantityUnit},
		{"ProviderName", findSeller}, {"PublisherName", findSeller},
		newConstantColumn("ServiceCategory", "AI and Machine Learning"), newKeyColumn("ServiceName", summary.ByModel),
		{"Tags", formatTags},
		newKeyColumn("x_Task", summary.ByTask), newKeyColumn("x_Milestone", summary.ByMilestone), newKeyColumn("x_Profile", summary.ByProfile),
		newKeyColumn("x_Agent", summary.ByAgent), newKeyColumn("x_Model", summary.ByModel),
		newKeyColumn("x_BillingMode", summary.ByBilling), newKeyColumn("x_CostClass", summary.ByClass),
		newCountColumn("x_Requests", func(row summary.Row) int { return row.RequestCount }),
		newCountColumn("x_LowerBoundRequests", func(row summary.Row) int { return row.LowerBoundCount }),
	}
	columns = append(columns, newTokenKindColumns("x_InputTokens", "x_CacheReadTokens", "x_CacheWriteTokens", "x_CacheWrite1hTokens",
		"x_OutputTokens")...)
	columns = append(columns, newTokenColumn("x_EstimatedTokens", getEstimatedTokens, usage.Tokens.Total), newKeyColumn("x_Team", summary.ByTeam))
	return writeCSV(w, columns, slices.DeleteFunc(slices.Clone(report.Rows), func(row summary.Row) bool { return !isFocusCharge(row) }))
}

func isBilled(row summary.Row) bool {
	return getFocusKey(row, summary.ByClass) == string(usage.Billed{}.Name())
}

// formatBilledCost returns "0" for an estimate. The provider's invoice contains that charge, and a data warehouse
// that has both must not count it twice.
func formatBilledCost(row summary.Row) string {
	if isBilled(row) {
		return formatDollarCell(row.BilledUSD)
	}
	return "0"
}

// formatEffectiveCost returns "0" for usage that is not billed per token.
func formatEffectiveCost(row summary.Row) string {
	if mode := getFocusKey(row, summary.ByBilling); isBilled(row) || mode != usage.Metered.String() && mode != usage.UnknownBilling.String() {
		return formatBilledCost(row)
	}
	return formatDollarCell(row.EstimatedUSD)
}

func formatListCost(row summary.Row) string {
	if row.UnpricedCount > 0 {
		return formatBilledCost(row)
	}
	return formatDollarCell(row.EstimatedUSD)
}

func formatQuantity(row summary.Row) string {
	if selectQuantityUnit(row) == "Requests" {
		return strconv.Itoa(row.RequestCount)
	}
	return strconv.FormatInt(row.Tokens.Total, 10)
}

// selectQuantityUnit returns "Tokens" if every request in row reported its tokens, and "Requests" otherwise.
func selectQuantityUnit(row summary.Row) string {
	if row.Spend.Reported.RequestCount < row.RequestCount {
		return "Requests"
	}
	return "Tokens"
}

func formatTags(row summary.Row) string {
	tags := map[string]string{
		"repository": getFocusKey(row, summary.ByRepository), "task": getFocusKey(row, summary.ByTask),
		"milestone": getFocusKey(row, summary.ByMilestone), "profile": getFocusKey(row, summary.ByProfile),
	}
	// Marshalling a map of strings cannot fail once invalid UTF-8 is allowed.
	text, _ := json.Marshal(tags,
		json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true), jsontext.EscapeForJS(true))
	return finding.Sanitize(string(text))
}
