package billing

import (
	"cmp"
	"encoding/json"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage/coverage"
)

// analyticsRow is the cost of one group in one period, from Anthropic's analytics API. That API
// paginates rows rather than days, so a day's total is known only after all pages are merged.
type analyticsRow struct {
	key analyticsKey
	usd decimal.Decimal
}

type analyticsKey struct {
	period coverage.Period
	// group is the canonical JSON of the row's dimensions.
	group string
}

func (b *Bill) parseAnalyticsRow(row pageOrBucket) error {
	b.Source = cmp.Or(b.Source, AnthropicAnalytics)
	b.Provider = "anthropic"
	var dimensions struct {
		WorkspaceID string `json:"workspace_id"`
	}
	group := row.Group
	if b.Source != AnthropicAnalytics || len(group) > 0 && (group.Canonicalize() != nil || json.Unmarshal(group, &dimensions) != nil) {
		return newUnknownFormatError()
	}
	if row.StartingAt == "" || row.EndingAt == "" {
		return finding.Errorf("a row has no starting_at or ending_at").WithFix("request the costs with time_bucket_width=1d")
	}
	start, startErr := parse.Time(row.StartingAt)
	end, endErr := parse.Time(row.EndingAt)
	period, periodErr := newChargePeriod(start, end)
	usd, amountErr := row.Cost.parseUSD(AnthropicAnalytics)
	if err := cmp.Or(startErr, endErr, periodErr, amountErr); err != nil {
		return err
	}
	if !b.applyFilter(b.Filter.Workspace, cmp.Or(dimensions.WorkspaceID, defaultWorkspace)) || !b.applyFilter(b.Filter.Project) {
		usd = decimal.Zero // the row still shows that the bill covers period
	}
	b.analyticsRows = append(b.analyticsRows, analyticsRow{analyticsKey{period, string(group)}, usd})
	return nil
}

// sumAnalyticsRows sets b.Days from the rows of all pages. A repeated row counts once, and is an error if the amounts differ.
func (b *Bill) sumAnalyticsRows() error {
	amounts := map[analyticsKey]decimal.Decimal{}
	totals := map[coverage.Period]decimal.Decimal{}
	for _, row := range b.analyticsRows {
		previous, isRepeated := amounts[row.key]
		if !isRepeated {
			amounts[row.key] = row.usd
			totals[row.key.period] = totals[row.key.period].Add(row.usd)
		} else if !previous.Equal(row.usd) {
			return finding.Errorf("a group is billed twice for %s, as $%s and as $%s", FormatPeriod(row.key.period), previous, row.usd).
				WithFix("omit the older export")
		}
	}
	if err := b.buildDays(totals); err != nil {
		return err
	}
	if b.hasInnerPage && !b.hasLastPage {
		b.MissingPageStarts = append(b.MissingPageStarts, b.Period.To)
	}
	return nil
}
