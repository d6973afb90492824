package qwen

import (
	"bytes"
	"cmp"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const responseEvent = "qwen-code.api_response"

// chatLine is a line of ID.telemetry.json or ID.jsonl. Older versions write the events to the latter.
type chatLine struct {
	UUID        string    `json:"uuid"`
	Session     string    `json:"sessionId"`
	Timestamp   string    `json:"timestamp"`
	Dir         string    `json:"cwd"`
	Branch      string    `json:"gitBranch"`
	IsSidechain bool      `json:"isSidechain"`
	ForkedFrom  *struct{} `json:"forkedFrom"`
	Payload     struct {
		Event struct {
			Name         string `json:"event.name"`
			ResponseID   string `json:"response_id"`
			Model        string `json:"model"`
			SubagentID   string `json:"subagent_id"`
			SubagentName string `json:"subagent_name"`
			// Input includes Cached, and Output includes reasoning.
			Input  *int64 `json:"input_token_count"`
			Cached int64  `json:"cached_content_token_count"`
			Output *int64 `json:"output_token_count"`
		} `json:"uiEvent"`
	} `json:"systemPayload"`
	// Model and Usage are set on an assistant message, which repeats an event.
	Model string `json:"model"`
	Usage *struct {
		Input  *int64 `json:"promptTokenCount"`
		Cached int64  `json:"cachedContentTokenCount"`
		Output *int64 `json:"candidatesTokenCount"`
	} `json:"usageMetadata"`
}

// chatState is the parser state that is saved between scans.
type chatState struct {
	// HasEvents is true if the session's events are available, so that its messages are not needed.
	HasEvents bool `json:"has_events"`
}

type chatParser struct {
	extract.Collector
	chatState
}

func parseChat(log usage.Log) (result usage.ParseResult, err error) {
	p := chatParser{Log: log, Agent: agentName, Records: log.RecordBuffer}
	filter := extract.NewLineFilter(`"`+responseEvent+`"`, `"usageMetadata"`)
	if hasTelemetryFile(log) {
		filter = extract.NewLineFilter(`"` + responseEvent + `"`)
	}
	p.Next, err = extract.ScanWithState(log, &p.chatState, filter, func(line usage.Line) {
		var entry chatLine
		err := extract.Decode(line.Text, &entry)
		if err == nil {
			err = p.addLine(&entry)
		}
		if err == nil && entry.Payload.Event.Name == responseEvent && extract.HasUnknownMember(extract.FindLastObject(line.Text, `"uiEvent":`), isUnknownCount) {
			err = extract.ErrUnknownCount
		}
		p.ReportError(err, usage.Unread{Line: line.Number, Time: extract.ParseTime(entry.Timestamp), Session: entry.Session, Dir: entry.Dir, Branch: entry.Branch})
	})
	return p.ParseResult, err
}

func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input_token_count", "cached_content_token_count", "output_token_count", "thoughts_token_count", "total_token_count":
		return false
	}
	return bytes.HasSuffix(name, []byte("_token_count"))
}

// hasTelemetryFile reports whether log is ID.jsonl and ID.telemetry.json is readable beside it.
func hasTelemetryFile(log usage.Log) bool {
	base, isMessageFile := strings.CutSuffix(log.Path, ".jsonl")
	if !isMessageFile {
		return false
	}
	file, err := log.Open(base + telemetrySuffix)
	return err == nil && file.Close() == nil
}

func (p *chatParser) addLine(line *chatLine) (err error) {
	record := usage.Record{Time: extract.ParseTime(line.Timestamp), Dir: line.Dir, Branch: line.Branch, Replayed: line.ForkedFrom != nil}
	labels := usage.Labels{Agent: agentName}
	if !record.Replayed { // A fork rewrites the session ID of its copies.
		labels.Session = line.Session
	}
	switch event := line.Payload.Event; {
	case event.Name == responseEvent:
		p.HasEvents = true
		id := cmp.Or(event.ResponseID, line.UUID)
		if id == "" {
			return extract.ErrMissingID
		}
		labels.Model = event.Model
		labels.Thread = event.SubagentID
		if event.SubagentID == "" && event.SubagentName != "" {
			labels.Thread = usage.UnnamedThread
		}
		record.Tokens, err = extract.PromptCounts{InputTokens: event.Input, CacheReadTokens: event.Cached, OutputTokens: event.Output}.ToTokens()
		record.Key = usage.NewResponseKey(id, record.Tokens)
	case line.Usage != nil && !p.HasEvents && !line.IsSidechain && !record.Replayed:
		labels.Model = line.Model
		labels.Form = usage.FormEcho
		labels.LowerBound = true // Compactions and sub-agents have no message in this file.
		record.Tokens, err = extract.PromptCounts{InputTokens: line.Usage.Input, CacheReadTokens: line.Usage.Cached, OutputTokens: line.Usage.Output}.ToTokens()
		record.Key = usage.NewKey(agentName, "echo", line.UUID, line.Timestamp)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	labels.Uncounted = record.Tokens == usage.Tokens{}
	return p.AddRecord(record, labels)
}
