package cursor

import (
	"slices"
	"strings"
	"unicode"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const (
	inputColumn = "Input (w/o Cache Write)"
	// cacheWriteColumn contains only the cache writes, despite its name.
	cacheWriteColumn = "Input (w/ Cache Write)"
	cacheReadColumn  = "Cache Read"
	outputColumn     = "Output Tokens"
)

func isDashboardExport(_ string, head []byte) bool {
	return !extract.IsJSON(head) && parse.IsTable(head, "Date", inputColumn)
}

func parseDashboardExport(log usage.Log) (usage.ParseResult, error) {
	p := newExportParser(log)
	required := []string{"Date", "Model", inputColumn, cacheWriteColumn, cacheReadColumn, outputColumn}
	return p.buildResult(extract.ScanTable(log, required, p.addDashboardRow))
}

func (p *exportParser) addDashboardRow(cells *extract.CellReader) error {
	event := usageEvent{time: cells.ReadTime("Date"), user: cells.ReadText("User"), model: cells.ReadText("Model"), kind: cells.ReadText("Kind")}
	if strings.ContainsFunc(cells.ReadText("Cost"), unicode.IsDigit) { // Otherwise it is a word, such as "Included".
		event.costUSD = cells.ReadAmount("Cost").Decimal
	}
	readCount := func(column string) *int64 {
		if cells.ReadText(column) == "-" {
			return nil
		}
		return cells.ReadCount(column)
	}
	counts := []*int64{readCount(inputColumn), readCount(cacheReadColumn), readCount(cacheWriteColumn), readCount(outputColumn)}
	total := readCount("Total Tokens")
	event.tokens = usage.Tokens{
		Input: extract.GetOrZero(counts[0]), CacheRead: extract.GetOrZero(counts[1]),
		CacheWrite: extract.GetOrZero(counts[2]), Output: extract.GetOrZero(counts[3]),
	}
	switch sum := event.tokens.Total(); {
	case cells.Err != nil:
		return cells.Err
	case total != nil && *total != sum:
		return finding.Errorf("Total Tokens is %d, but the four counts sum to %d", *total, sum)
	case total == nil && sum > 0 && slices.Contains(counts, nil):
		return finding.Errorf("the row has an empty token count and no Total Tokens")
	}
	return p.addEvent(event)
}
