package gateway

import (
	"cmp"
	"strings"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const (
	bedrockName      = "bedrock"
	invocationSchema = "ModelInvocationLog"
)

// Bedrock parses Amazon Bedrock's model invocation logs, which have counts and no amounts.
var Bedrock = usage.Source{Name: bedrockName, Matches: isInvocationLog, Parse: parseInvocationLog}

// invocation is a log entry. Its counts are disjoint.
type invocation struct {
	Schema    string   `json:"schemaType"`
	RequestID string   `json:"requestId"`
	Timestamp string   `json:"timestamp"`
	Model     string   `json:"modelId"`
	ErrorCode string   `json:"errorCode"`
	Metadata  jsonTags `json:"requestMetadata"`
	Input     struct {
		Count      *extract.Count `json:"inputTokenCount"`
		CacheRead  extract.Count  `json:"cacheReadInputTokenCount"`
		CacheWrite extract.Count  `json:"cacheWriteInputTokenCount"`
	} `json:"input"`
	Output struct {
		Count *extract.Count  `json:"outputTokenCount"`
		Body  json.RawMessage `json:"outputBodyJson"`
	} `json:"output"`
}

// responseEvent is a response body, or one event of a streamed one.
type responseEvent struct {
	ID    string `json:"id"`
	Usage struct {
		CacheRead          int64 `json:"cache_read_input_tokens"`
		CacheWrite         int64 `json:"cache_creation_input_tokens"`
		ConverseCacheRead  int64 `json:"cacheReadInputTokens"`
		ConverseCacheWrite int64 `json:"cacheWriteInputTokens"`
		CacheCreation      struct {
			Write1h int64 `json:"ephemeral_1h_input_tokens"`
		} `json:"cache_creation"`
	} `json:"usage"`
	Message *responseEvent `json:"message"`
}

func isInvocationLog(_ string, head []byte) bool {
	// Some versions write schemaType last, after prompts that may be longer than head.
	fields := extract.ParseFirstRow(head, pageMember)
	return fields["schemaType"] == invocationSchema || fields.Has("requestId", "operation", "modelId")
}

func parseInvocationLog(log usage.Log) (usage.ParseResult, error) {
	c := newCollector(log, bedrockName)
	return c.buildResult(extract.ScanRows(log.Content, pageMember, c.addInvocation))
}

func (c *collector) addInvocation(text []byte) error {
	var entry invocation
	if err := extract.DecodeNoCopy(text, &entry); err != nil {
		return err
	}
	if cmp.Or(entry.Schema, invocationSchema) != invocationSchema {
		return extract.ErrUnknownSchema
	}
	tokens := usage.Tokens{
		Input: extract.GetOrZero(entry.Input.Count), CacheRead: int64(entry.Input.CacheRead),
		CacheWrite: int64(entry.Input.CacheWrite), Output: extract.GetOrZero(entry.Output.Count),
	}
	if !tokens.IsValid() {
		return extract.ErrInvalidCounts
	}
	if entry.ErrorCode != "" && tokens.Output == 0 {
		return nil // The model did not serve the request.
	}
	timestamp, err := parse.Time(entry.Timestamp)
	if err != nil {
		return extract.ErrInvalidTime
	}
	responseID, cacheTokens := parseResponseBody(entry.Output.Body)
	r := row{id: entry.RequestID, responseID: responseID, time: usage.NewInstant(timestamp), tokens: tokens.Max(cacheTokens)}
	r.labels.Model = trimModelARN(entry.Model)
	// An embedding model has no output tokens.
	r.labels.SetMissingCounts(entry.Input.Count == nil, entry.Output.Count == nil && !strings.Contains(entry.Model, "embed"))
	entry.Metadata.addTo(&r.tags)
	return c.addRow(r)
}

// parseResponseBody returns the ID and the cache counts in body. Each model has its own format, and an unknown one has neither.
func parseResponseBody(body []byte) (id string, tokens usage.Tokens) {
	events := make([]responseEvent, 1)
	if len(body) == 0 || json.Unmarshal(body, &events[0]) != nil && json.Unmarshal(body, &events) != nil {
		return "", tokens
	}
	for _, event := range events {
		response := cmp.Or(event.Message, &event)
		counts := response.Usage
		id = cmp.Or(id, response.ID)
		tokens = tokens.Max(usage.Tokens{CacheRead: counts.CacheRead, CacheWrite: counts.CacheWrite})
		tokens = tokens.Max(usage.Tokens{CacheRead: counts.ConverseCacheRead, CacheWrite: counts.ConverseCacheWrite})
		tokens = tokens.Max(usage.Tokens{CacheWrite1h: counts.CacheCreation.Write1h})
	}
	return id, tokens
}

// trimModelARN returns the model ID in an ARN that has one, which drops the account number. Any other name needs an alias and is unchanged.
func trimModelARN(name string) string {
	for _, resourceType := range [...]string{":inference-profile/", ":foundation-model/"} {
		if _, id, found := strings.Cut(name, resourceType); found {
			return id
		}
	}
	return name
}
