package gateway

import (
	"cmp"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const openRouterName = "openrouter"

// OpenRouter parses the CSV export of OpenRouter's activity page.
var OpenRouter = usage.Source{Name: openRouterName, Matches: isActivity, Parse: parseActivity}

func listActivityColumns() []string { return []string{"generation_id", "created_at", "cost_total"} }

func isActivity(_ string, head []byte) bool { return parse.IsTable(head, listActivityColumns()...) }

func parseActivity(log usage.Log) (usage.ParseResult, error) {
	c := newCollector(log, openRouterName)
	return c.buildResult(extract.ScanTable(log, listActivityColumns(), func(cells *extract.CellReader) error {
		prompt := cells.ReadCount("tokens_prompt")
		output := cells.ReadCount("tokens_completion")
		r := row{id: cells.ReadText("generation_id"), time: cells.ReadTime("created_at"), billed: cells.ReadAmount("cost_total")}
		r.labels.Model = cmp.Or(cells.ReadText("model_permaslug"), cells.ReadText("model"))
		r.labels.SetMissingCounts(prompt == nil, output == nil)
		// With the user's own provider key, cost_total is only OpenRouter's fee.
		if providerCost := cells.ReadAmount("byok_usage_inference"); providerCost.Valid && r.billed.Valid {
			r.billed.Decimal = r.billed.Decimal.Add(providerCost.Decimal)
		}
		// The export has no tags, so they are read from the names that a client or an administrator chooses.
		for _, name := range [...]string{"user", "app_name", "api_key_name"} {
			r.tags.parseList(cells.ReadText(name))
		}
		var err error
		r.tokens, err = extract.SplitPrompt(extract.GetOrZero(prompt), extract.GetOrZero(cells.ReadCount("tokens_cached")), 0, extract.GetOrZero(output))
		if err := cmp.Or(cells.Err, err); err != nil {
			return err
		}
		return c.addRow(r)
	}))
}
