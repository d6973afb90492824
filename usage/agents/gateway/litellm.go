package gateway

import (
	"bytes"
	"strings"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const liteLLMName = "litellm"

// LiteLLM parses spend logs: the responses of /spend/logs and /spend/logs/v2, or their rows as JSON Lines or CSV.
var LiteLLM = usage.Source{Name: liteLLMName, Matches: isSpendLog, Parse: parseSpendLog}

// spendRow is a row of a spend log. Metadata and Tags may be JSON inside a string.
type spendRow struct {
	ID        string              `json:"request_id"`
	StartTime string              `json:"startTime"`
	Model     string              `json:"model"`
	Spend     decimal.NullDecimal `json:"spend"`
	// Prompt includes cache reads and writes.
	Prompt   *extract.Count  `json:"prompt_tokens"`
	Output   *extract.Count  `json:"completion_tokens"`
	Status   string          `json:"status"`
	CacheHit json.RawMessage `json:"cache_hit"`
	Tags     json.RawMessage `json:"request_tags"`
	Metadata json.RawMessage `json:"metadata"`
}

type spendMetadata struct {
	jsonTags
	ClientMetadata jsonTags `json:"spend_logs_metadata"`
	Usage          struct {
		CacheRead  extract.Count `json:"cache_read_input_tokens"`
		CacheWrite extract.Count `json:"cache_creation_input_tokens"`
		Details    struct {
			CacheRead     extract.Count `json:"cached_tokens"`
			CacheWrite    extract.Count `json:"cache_creation_tokens"`
			CacheCreation struct {
				Write1h extract.Count `json:"ephemeral_1h_input_tokens"`
			} `json:"cache_creation_token_details"`
		} `json:"prompt_tokens_details"`
	} `json:"usage_object"`
}

func listSpendColumns() []string { return []string{"request_id", "startTime", "spend"} }

func isSpendLog(_ string, head []byte) bool {
	if !extract.IsJSON(head) {
		return parse.IsTable(head, listSpendColumns()...)
	}
	// Large members may push startTime out of head.
	fields := extract.ParseFirstRow(head, pageMember)
	return fields.Has(listSpendColumns()...) || fields.Has("request_id", "call_type") ||
		len(fields) == 0 && extract.ParseFirstObject(head).Has("data", "total_pages")
}

func parseSpendLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	c := newCollector(log, liteLLMName)
	if extract.IsJSON(head) {
		return c.buildResult(extract.ScanRows(log.Content, pageMember, c.addSpendObject))
	}
	return c.buildResult(extract.ScanTable(log, listSpendColumns(), c.addSpendCells))
}

func (c *collector) addSpendObject(text []byte) error {
	var logged spendRow
	if err := extract.Decode(text, &logged); err != nil {
		return err
	}
	start, err := parse.Time(logged.StartTime)
	if err != nil {
		return extract.ErrInvalidTime
	}
	return c.addSpendRow(&logged, usage.NewInstant(start))
}

func (c *collector) addSpendCells(cells *extract.CellReader) error {
	start := cells.ReadTime("startTime")
	logged := spendRow{
		ID: cells.ReadText("request_id"), Model: cells.ReadText("model"), Spend: cells.ReadAmount("spend"), Status: cells.ReadText("status"),
		Prompt: (*extract.Count)(cells.ReadCount("prompt_tokens")), Output: (*extract.Count)(cells.ReadCount("completion_tokens")),
		CacheHit: []byte(cells.ReadText("cache_hit")),
		Tags:     []byte(cells.ReadText("request_tags")), Metadata: []byte(cells.ReadText("metadata")),
	}
	if cells.Err != nil {
		return cells.Err
	}
	return c.addSpendRow(&logged, start)
}

func (c *collector) addSpendRow(logged *spendRow, start usage.Instant) error {
	isFree := logged.Spend.Decimal.IsZero()
	isCacheHit := bytes.EqualFold(unquoteValue(logged.CacheHit), []byte("true"))
	if isCacheHit || isFree && strings.EqualFold(logged.Status, "failure") && extract.GetOrZero(logged.Output) == 0 {
		return nil // No provider served the request.
	}
	var metadata spendMetadata
	if text := unquoteValue(logged.Metadata); len(text) > 0 {
		if err := extract.Decode(text, &metadata); err != nil {
			return extract.Error("metadata: " + err.Error())
		}
	}
	counts := metadata.Usage
	tokens, err := extract.SplitPrompt(extract.GetOrZero(logged.Prompt), int64(max(counts.CacheRead, counts.Details.CacheRead)),
		int64(max(counts.CacheWrite, counts.Details.CacheWrite)), extract.GetOrZero(logged.Output))
	if err != nil {
		return err
	}
	r := row{id: logged.ID, time: start, tokens: tokens.Max(usage.Tokens{CacheWrite1h: min(int64(counts.Details.CacheCreation.Write1h), tokens.CacheWrite)})}
	if !isFree { // LiteLLM reports 0 for a model that it has no price for.
		r.billed = logged.Spend
	}
	r.labels.Model = logged.Model
	r.labels.SetMissingCounts(logged.Prompt == nil, logged.Output == nil)
	r.tags.parseList(string(unquoteValue(logged.Tags)))
	metadata.ClientMetadata.addTo(&r.tags)
	metadata.addTo(&r.tags)
	return c.addRow(r)
}
