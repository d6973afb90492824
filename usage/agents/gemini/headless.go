package gemini

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const errUnfinishedRun extract.Error = "a run that ended with no usage"

// headlessEvent is the single object of --output-format json, or an event of stream-json.
type headlessEvent struct {
	Type      string  `json:"type"`
	Role      string  `json:"role"`
	Timestamp string  `json:"timestamp"`
	Session   string  `json:"session_id"`
	Response  *string `json:"response"`
	Stats     *struct {
		modelStats
		Models   map[string]modelStats `json:"models"`
		Duration int64                 `json:"duration_ms"`
	} `json:"stats"`
}

// modelStats has Tokens in the json format, and the other counts in stream-json.
type modelStats struct {
	Tokens struct {
		Prompt     *int64 `json:"prompt"`
		Candidates *int64 `json:"candidates"`
		Cached     int64  `json:"cached"`
		Thoughts   int64  `json:"thoughts"`
		Tool       int64  `json:"tool"`
	} `json:"tokens"`
	API struct {
		Latency int64 `json:"totalLatencyMs"`
	} `json:"api"`
	Total  int64  `json:"total_tokens"`
	Input  *int64 `json:"input_tokens"`
	Output *int64 `json:"output_tokens"`
	Cached int64  `json:"cached"`
}

// toTokens returns the counts and the total's excess over them: stream-json reports thoughts and tool prompts only in the total.
func (s modelStats) toTokens() (tokens usage.Tokens, unclassified int64, err error) {
	switch detail := s.Tokens; {
	case detail.Prompt != nil && detail.Candidates != nil:
		tokens, err = newTokens(*detail.Prompt, detail.Cached, detail.Tool, *detail.Candidates, detail.Thoughts)
		return tokens, 0, err
	case s.Input == nil || s.Output == nil:
		return tokens, 0, extract.ErrUnknownSchema
	case !extract.AreValidCounts(s.Total):
		return tokens, 0, extract.ErrInvalidCounts
	}
	tokens, err = newTokens(*s.Input, s.Cached, 0, *s.Output, 0)
	return tokens, max(s.Total-tokens.Total(), 0), err
}

type headlessParser struct {
	extract.Collector
	lineNumber int
	session    string
	// hasPendingUsage is true while there are responses that no total includes.
	hasPendingUsage bool
}

func isHeadlessOutput(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	if fields.Has("type") {
		return fields["type"] == "init" && fields.Has("session_id")
	}
	return fields.Has("session_id", "response") || fields.Has("session_id", "error") ||
		fields.Has("session_id", "stats") || fields.Has("response", "stats")
}

// parseHeadless returns each run's totals by model.
func parseHeadless(log usage.Log) (usage.ParseResult, error) {
	text, err := extract.ReadDocument(log.Content)
	if err != nil {
		return usage.ParseResult{}, err
	}
	p := headlessParser{Log: log, Agent: agentName}
	if text == nil {
		p.reportLineError(extract.ErrTooLong)
	}
	p.lineNumber = 1
	for rest := extract.SkipPreamble(text); len(rest) > 0; rest = extract.SkipPreamble(rest) {
		p.lineNumber += bytes.Count(text[:len(text)-len(rest)], []byte("\n"))
		text = rest
		var object json.RawMessage
		if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&object); err != nil {
			p.reportLineError(extract.ErrInvalidJSON)
			// Resume at the next unindented object: the inner lines of an indented one are not events.
			_, rest, _ = bytes.Cut(rest, []byte("\n{"))
			if len(rest) > 0 {
				rest = text[len(text)-len(rest)-1:]
			}
			continue
		}
		p.parseObject(object)
		rest = bytes.TrimLeft(rest, " \t")[len(object):]
	}
	p.endRun()
	return p.ParseResult, nil
}

func (p *headlessParser) parseObject(object []byte) {
	var event headlessEvent
	if err := extract.Decode(object, &event); err != nil {
		p.reportLineError(err)
		return
	}
	if event.Type == "init" || event.Type == "" {
		p.endRun()
		p.session = event.Session
	}
	p.hasPendingUsage = p.hasPendingUsage || event.Role == "assistant" || event.Type == "tool_use" || event.Response != nil
	if event.Stats == nil {
		return
	}
	models := event.Stats.Models
	if len(models) == 0 && event.Stats.Input != nil {
		models = map[string]modelStats{"": event.Stats.modelStats}
	}
	for _, model := range slices.Sorted(maps.Keys(models)) {
		p.reportLineError(p.addTotal(&event, model, models[model]))
	}
}

func (p *headlessParser) addTotal(event *headlessEvent, model string, stats modelStats) error {
	tokens, unclassified, err := stats.toTokens()
	if err != nil || tokens.Total() == 0 {
		return err
	}
	p.hasPendingUsage = false
	// The duration distinguishes two runs of a session that have equal counts.
	duration := strconv.FormatInt(cmp.Or(event.Stats.Duration, stats.API.Latency), 10)
	record := usage.Record{
		Key:  usage.NewKey(agentName, "run", p.session, model, extract.FormatTokens(tokens), duration),
		Time: cmp.Or(extract.ParseTime(event.Timestamp), usage.NewInstant(p.Log.Modified)), Tokens: tokens}
	labels := usage.Labels{Agent: agentName, Session: p.session, Model: model, Form: usage.FormRunTotal}
	if err := p.AddRecord(record, labels); err != nil || unclassified == 0 {
		return err
	}
	// Unclassified tokens are usually thoughts. As a session total, they are replaced by the session's exact requests.
	record.Key = usage.NewKey(agentName, "unnamed", record.Key.String())
	record.Tokens = usage.Tokens{Output: unclassified}
	labels.Form = usage.FormSessionTotal
	return p.AddRecord(record, labels)
}

func (p *headlessParser) endRun() {
	if p.hasPendingUsage {
		p.reportLineError(errUnfinishedRun)
	}
}

func (p *headlessParser) reportLineError(err error) {
	p.hasPendingUsage = p.hasPendingUsage && err == nil
	p.ReportError(err, usage.Unread{Line: p.lineNumber, Session: p.session})
}
