package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics/prices"
	"majordomus/internal/result"
)

// PrintPrices prints every rate of the requested model, or the current standard rate of every model.
func (p *Printer) PrintPrices(listing result.Prices) {
	table := Table{
		Header:       []string{"model", "input", "cache_read", "cache_write", "cache_write_1h", "output", "web_search", "", "source"},
		RightAligned: []int{1, 2, 3, 4, 5, 6},
	}
	if listing.RequestedModel == "" {
		for _, model := range listing.Models {
			i := slices.IndexFunc(model.Prices, func(l prices.ListedPrice) bool { return l.IsCurrent })
			table.AddRow(buildPriceRow(model.Model, model.Prices[max(i, 0)])...)
		}
	} else {
		model := listing.Models[0]
		p.PrintLine(Strong(model.Model),
			Plain(includeIf(!strings.EqualFold(listing.RequestedModel, model.Model), "  is used to price "+listing.RequestedModel)),
			Plain(includeIf(model.Region != "", "  in the region "+model.Region)))
		table.Indent = 2
		table.Header[0] = "for"
		for _, listed := range model.Prices {
			table.AddRow(buildPriceRow(formatPriceConditions(listed.Price), listed)...)
		}
	}
	p.PrintTable(table)
	p.EnsureBlankLine()
	p.PrintFindings(listing.Findings)
	p.Printf("USD per million tokens, and per thousand searches; %s%s",
		includeIf(listing.PolicySource != "", "policy from "+listing.PolicySource+", then "), listing.ListName)
	if listing.RequestedModel == "" {
		p.PrintFix("", "for tiers, dates and other services: majordomus prices MODEL")
	}
}

func buildPriceRow(label string, price prices.ListedPrice) []Span {
	style := Plain
	state := ""
	switch {
	case price.Input == nil:
		state = "unpriced"
	case !price.IsCurrent:
		style = Faint
		state = "not current"
	}
	row := []Span{style(label)}
	rates := []*decimal.Decimal{price.Input, price.CacheRead, price.CacheWrite, price.CacheWrite1h, price.Output, price.WebSearch}
	for _, rate := range rates {
		if rate == nil {
			row = append(row, Span{})
		} else {
			row = append(row, style(rate.String()))
		}
	}
	return append(row, style(state), Faint(price.Source))
}

// formatPriceConditions describes the requests that price applies to.
func formatPriceConditions(price prices.Price) string {
	conditions := []string{
		cmp.Or(joinNonEmpty(", ", price.Region, price.Speed, price.Tier), "standard"),
		includeIf(price.From != 0, "from "+formatDate(price.From)),
		includeIf(price.AboveTokens > 0, "prompt over "+FormatCount(int(price.AboveTokens))),
	}
	if peak := price.Peak; peak != nil {
		hours := fmt.Sprintf("%02d:%02d to %02d:%02d UTC", peak.StartMinute/60, peak.StartMinute%60, peak.EndMinute/60, peak.EndMinute%60)
		conditions = append(conditions, hours, includeIf(peak.IsWeekdaysOnly, "weekdays"))
	}
	return joinNonEmpty(", ", conditions...)
}
