package billing

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage/coverage"
)

// csvFormat contains the column names of one kind of CSV export. A name is empty if the format lacks the column.
type csvFormat struct {
	source                       Source
	provider                     string
	start, end, amount, currency string
	workspaces, projects         []string
}

// parseCSV parses text, which starts with head.
func (b *Bill) parseCSV(head []byte, text io.Reader, reopen parse.Opener) error {
	accounts := []string{"SubAccountId", "SubAccountName"}
	for _, format := range []csvFormat{
		{FOCUS, "", "ChargePeriodStart", "ChargePeriodEnd", "BilledCost", "BillingCurrency", accounts, accounts},
		{AnthropicConsole, "anthropic", "usage_date_utc", "", "cost_usd", "", []string{"workspace", "workspace_id"}, nil},
		{OpenAICosts, "openai", "start_time", "end_time", "amount_value", "amount_currency", nil, []string{"project_id", "project_name"}},
	} {
		if parse.IsTable(head, format.start) {
			return b.parseTable(text, reopen, format)
		}
	}
	return newUnknownFormatError()
}

func (b *Bill) parseTable(text io.Reader, reopen parse.Opener, format csvFormat) error {
	table, err := parse.OpenTable(text, reopen, strings.Fields(format.start+" "+format.end+" "+format.amount+" "+format.currency)...)
	if err != nil {
		return err
	}
	groupHeaders := format.projects
	if b.Filter.Workspace != "" {
		groupHeaders = format.workspaces
	}
	var groupColumns []parse.Column
	for _, header := range groupHeaders {
		groupColumns = append(groupColumns, table.FindColumn(header))
	}
	columns := csvColumns{
		table.FindColumn(format.start), table.FindColumn(format.end), table.FindColumn(format.amount), table.FindColumn(format.currency, "currency"),
	}
	providerColumn := table.FindColumn("ServiceProviderName", "ProviderName", "Provider")
	categoryColumn := table.FindColumn("ServiceCategory")
	serviceColumn := table.FindColumn("ServiceName")

	providers := map[string]bool{}
	totals := map[coverage.Period]decimal.Decimal{}
	groupNames := make([]string, len(groupColumns))
	err = table.ScanRows(func(row parse.Row) error {
		period, err := columns.parsePeriod(row)
		if err != nil {
			return err
		}
		for i, column := range groupColumns {
			groupNames[i] = row.Text(column)
		}
		isSelected := b.applyFilter(cmp.Or(b.Filter.Workspace, b.Filter.Project), groupNames...)
		if isSelected && format.source == FOCUS && !isAIService(row.Text(categoryColumn), row.Text(serviceColumn), row.Text(providerColumn)) {
			b.otherServiceCount++
			isSelected = false
		}
		isEmptyDay := format.source == OpenAICosts && row.Text(columns.amount)+row.Text(columns.currency) == ""
		var usd decimal.Decimal // an unselected row adds zero, which shows that the bill covers period
		if isSelected && !isEmptyDay {
			if usd, err = columns.parseUSD(row); err != nil {
				return err
			}
			providers[strings.ToLower(row.Text(providerColumn))] = true
		}
		totals[period] = totals[period].Add(usd)
		return nil
	})
	if err != nil {
		return err
	}
	b.Source = format.source
	b.Provider = format.provider
	if format.source == FOCUS && len(providers) == 1 {
		for name := range providers {
			b.Provider = finding.Sanitize(name)
		}
	}
	return b.buildDays(totals)
}

// isAIService reports whether a FOCUS row may be for model usage. Clouds put models that are sold through their marketplace
// in other categories, so the names count too. A row without a category is included.
func isAIService(category, serviceName, provider string) bool {
	if category == "" || strings.EqualFold(category, "AI and Machine Learning") {
		return true
	}
	names := strings.ToLower(serviceName + " " + provider)
	return slices.ContainsFunc([]string{"bedrock", "claude", "anthropic", "openai", "vertex ai", "gemini"}, func(name string) bool {
		return strings.Contains(names, name)
	})
}

type csvColumns struct{ start, end, amount, currency parse.Column }

func (c csvColumns) parsePeriod(row parse.Row) (coverage.Period, error) {
	start, err := row.Time(c.start)
	if err != nil {
		return coverage.Period{}, err
	}
	if c.end == parse.NoColumn {
		day := start.Truncate(24 * time.Hour)
		return newChargePeriod(day, day)
	}
	end, err := row.Time(c.end)
	if err != nil {
		return coverage.Period{}, err
	}
	return newChargePeriod(start, end)
}

func (c csvColumns) parseUSD(row parse.Row) (decimal.Decimal, error) {
	if err := checkCurrency(row.Text(c.currency)); err != nil {
		return decimal.Zero, err
	}
	return row.SignedAmount(c.amount)
}
