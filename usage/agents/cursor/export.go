package cursor

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// usageEvent is a row of either export. user only distinguishes the rows of one file, and is not stored.
type usageEvent struct {
	time                       usage.Instant
	user, session, model, kind string
	tokens                     usage.Tokens
	// costUSD is 0 if the row has no amount. It is billed only for an on-demand event, and never if isWaived.
	costUSD  decimal.Decimal
	isWaived bool
}

// exportParser accumulates the rows of one export, which may have a whole team's usage.
type exportParser struct {
	extract.Collector
	// teamRow is allocated separately, so that the records do not keep the parser and its buffers in memory.
	teamRow *usage.TeamRow
	// identities has, for each minute and counts, the distinct times and users of its rows.
	identities map[usage.Key][]usage.Key
}

func newExportParser(log usage.Log) *exportParser {
	return &exportParser{teamRow: &usage.TeamRow{}, Log: log, Agent: agentName, identities: map[usage.Key][]usage.Key{}}
}

func (p *exportParser) addEvent(event usageEvent) error {
	kind := parse.NormalizeName(event.kind)
	labels := newLabels(event.session, event.model)
	labels.Uncounted = event.tokens == usage.Tokens{}
	hasCost := event.costUSD.IsPositive()
	if labels.Uncounted && !hasCost && (strings.Contains(kind, "error") || strings.Contains(kind, "abort")) {
		return nil // No model served the request.
	}
	key := p.buildKey(event)
	cost := &usage.SourceCost{ResponseID: key.String()}
	if hasCost {
		cost.AgentEstimate = decimal.NewNullDecimal(event.costUSD.Round(12)) // The ledger's precision.
		if !event.isWaived && (strings.Contains(kind, "ondemand") || strings.Contains(kind, "usagebased")) {
			cost.Billed = cost.AgentEstimate
		}
	}
	return p.AddRecord(usage.Record{Key: key, Time: event.time, Tokens: event.tokens, Cost: cost, TeamRow: p.teamRow}, labels)
}

// buildKey returns a key that both exports share. It omits what they may spell differently or lack:
// the model, the user, and the seconds, which a spreadsheet drops. Rows that differ only in those are numbered.
func (p *exportParser) buildKey(event usageEvent) usage.Key {
	prefix := usage.NewKey(strconv.FormatInt(event.time.Time().Truncate(time.Minute).Unix(), 10), extract.FormatTokens(event.tokens))
	identity := usage.NewKey(event.time.String(), strings.ToLower(event.user), strings.ToLower(event.model))
	index := slices.Index(p.identities[prefix], identity)
	if index < 0 {
		index = len(p.identities[prefix])
		p.identities[prefix] = append(p.identities[prefix], identity)
	}
	return usage.NewKey(agentName, "export", prefix.String(), strconv.Itoa(index))
}

// buildResult returns the records, or err with the file's path.
func (p *exportParser) buildResult(err error) (usage.ParseResult, error) {
	if err != nil {
		return usage.ParseResult{}, extract.LocateExportError(err, p.Log.Path)
	}
	return p.ParseResult, nil
}
