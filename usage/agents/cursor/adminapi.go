package cursor

import (
	"cmp"
	"strings"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// pageMember has the events in a response of POST /teams/filtered-usage-events.
const pageMember = "usageEvents"

type adminEvent struct {
	// Timestamp is in Unix milliseconds, as a string or a number.
	Timestamp    json.RawMessage `json:"timestamp"`
	User         string          `json:"userEmail"`
	Session      string          `json:"conversationId"`
	Model        string          `json:"model"`
	Kind         string          `json:"kind"`
	ChargedCents json.Number     `json:"chargedCents"`
	// Usage omits the counts that are 0. They are disjoint.
	Usage struct {
		Input      extract.Count `json:"inputTokens"`
		CacheRead  extract.Count `json:"cacheReadTokens"`
		CacheWrite extract.Count `json:"cacheWriteTokens"`
		Output     extract.Count `json:"outputTokens"`
		ModelCents json.Number   `json:"totalCents"`
	} `json:"tokenUsage"`
}

func isAdminExport(_ string, head []byte) bool {
	if !extract.ContainsAny(head, `"`+pageMember+`"`, `"userEmail"`, `"tokenUsage"`) {
		return false
	}
	fields := extract.ParseFirstRow(head, pageMember)
	return fields.Has("timestamp", "model", "userEmail", "kind") || fields.Has("timestamp", "model", "tokenUsage", "kind") ||
		extract.ParseFirstObject(head).Has(pageMember)
}

// parseAdminExport parses one or more pages of the response, or their events.
func parseAdminExport(log usage.Log) (usage.ParseResult, error) {
	p := newExportParser(log)
	return p.buildResult(extract.ScanRows(log.Content, pageMember, p.addAdminEvent))
}

func (p *exportParser) addAdminEvent(text []byte) error {
	var logged adminEvent
	if err := extract.Decode(text, &logged); err != nil {
		return err
	}
	timestamp, err := parse.Time(strings.Trim(string(logged.Timestamp), `"`))
	if err != nil {
		return extract.ErrInvalidTime
	}
	if extract.HasUnknownMember(extract.FindLastObject(text, `"tokenUsage":`), extract.IsUnknownPromptCount) {
		return extract.ErrUnknownCount
	}
	counts := logged.Usage
	event := usageEvent{
		time: usage.NewInstant(timestamp), user: logged.User, session: logged.Session, model: logged.Model, kind: logged.Kind,
		tokens: usage.Tokens{
			Input: int64(counts.Input), CacheRead: int64(counts.CacheRead), CacheWrite: int64(counts.CacheWrite), Output: int64(counts.Output),
		},
	}
	chargedCents, chargeErr := logged.ChargedCents.Float64()
	modelCents, _ := counts.ModelCents.Float64() // An absent amount is 0.
	event.isWaived = chargeErr == nil && chargedCents == 0
	if cost := extract.NewAgentEstimate(cmp.Or(chargedCents, modelCents) / 100); cost != nil {
		event.costUSD = cost.AgentEstimate.Decimal
	}
	return p.addEvent(event)
}
