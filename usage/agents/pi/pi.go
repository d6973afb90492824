// Package pi supports the pi coding agent: its session files and headless output.
package pi

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "pi"

// Descriptor describes pi.
var Descriptor = agent.Descriptor{
	Name:         agentName,
	DisplayName:  "pi",
	Logs:         &usage.Source{Name: agentName, ListRoots: listLogDirs, IsLog: isLog, Matches: isSession, Parse: parseLog},
	HomeVariable: "PI_CODING_AGENT_DIR",
}

func listLogDirs(home usage.Home) []string {
	dirs := []string{filepath.Join(cmp.Or(home.GetPath("PI_CODING_AGENT_DIR"), filepath.Join(home.Dir, ".pi", "agent")), "sessions")}
	if dir := home.GetPath("PI_CODING_AGENT_SESSION_DIR"); dir != "" {
		dirs = append(dirs, dir)
	}
	return dirs
}

func isLog(path string) bool { return strings.HasSuffix(path, ".jsonl") }

func isSession(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	return fields["type"] == "session" && fields.Has("id", "cwd")
}

// entry is a line of a session file, or an event of `pi --mode json`.
type entry struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	Timestamp string `json:"timestamp"`
	Dir       string `json:"cwd"`
	// ModelID is set by a model change. Model and Usage are set by a compaction, a summary or a usage entry.
	ModelID string      `json:"modelId"`
	Model   string      `json:"model"`
	Usage   *entryUsage `json:"usage"`
	Message *message    `json:"message"`
}

type message struct {
	Role       string      `json:"role"`
	Model      string      `json:"model"`
	ResponseID string      `json:"responseId"`
	StopReason string      `json:"stopReason"`
	Timestamp  int64       `json:"timestamp"`
	Usage      *entryUsage `json:"usage"`
}

type entryUsage struct {
	Input     *int64 `json:"input"`
	Output    *int64 `json:"output"`
	CacheRead int64  `json:"cacheRead"`
	// CacheWrite includes CacheWrite1h.
	CacheWrite   int64 `json:"cacheWrite"`
	CacheWrite1h int64 `json:"cacheWrite1h"`
	Cost         struct {
		Total          float64 `json:"total"`
		IsFromProvider bool    `json:"totalFromProvider"`
	} `json:"cost"`
}

// toRequest returns a request with the counts and the cost, and no key or time.
func (u *entryUsage) toRequest() (request usage.Request, err error) {
	if u == nil || u.Input == nil || u.Output == nil {
		return request, extract.ErrUnknownSchema
	}
	request.Tokens = usage.Tokens{
		Input: *u.Input, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite - u.CacheWrite1h, CacheWrite1h: u.CacheWrite1h, Output: *u.Output,
	}
	if u.Cost.IsFromProvider { // pi prices a model outside its catalogue at another model's rates.
		request.Cost = extract.NewAgentEstimate(u.Cost.Total)
	}
	return request, nil
}

// sessionState is the parser state that is saved between scans.
type sessionState struct {
	Session   string        `json:"session"`
	Dir       string        `json:"dir"`
	Model     string        `json:"model"`
	StartTime usage.Instant `json:"start"`
}

type sessionParser struct {
	extract.Collector
	sessionState
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	return extract.ParseWithFormatCheck(log, agentName, isSession, parseSession)
}

func parseSession(log usage.Log) (result usage.ParseResult, err error) {
	p := sessionParser{Log: log, Agent: agentName, Records: log.RecordBuffer}
	filter := extract.NewLineFilter(`"usage"`, `"assistant"`, `"session"`, `"model_change"`)
	p.Next, err = extract.ScanWithState(log, &p.sessionState, filter, func(line usage.Line) {
		var e entry
		err := extract.Decode(line.Text, &e)
		if err == nil {
			err = p.addEntry(&e)
		}
		hasUsage := e.Usage != nil || e.Message != nil && e.Message.Role == "assistant"
		if err == nil && hasUsage && extract.HasUnknownMember(extract.FindLastObject(line.Text, `"usage":`), isUnknownCount) {
			err = extract.ErrUnknownCount
		}
		p.ReportError(err, usage.Unread{Line: line.Number, Time: extract.ParseTime(e.Timestamp), Session: p.Session, Dir: p.Dir})
	})
	return p.ParseResult, err
}

func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input", "output", "cacheRead", "cacheWrite", "cacheWrite1h", "reasoning", "totalTokens", "total":
		return false
	}
	return extract.IsTokenName(name) || bytes.HasPrefix(name, []byte("cache"))
}

func (p *sessionParser) addEntry(e *entry) error {
	switch e.Type {
	case "session":
		p.sessionState = sessionState{Session: e.ID, Dir: e.Dir, Model: e.ModelID, StartTime: extract.ParseTime(e.Timestamp)}
	case "model_change":
		p.Model = e.ModelID
	case "message", "message_end":
		if e.Message != nil && e.Message.Role == "assistant" {
			p.Model = cmp.Or(e.Message.Model, p.Model)
			return p.addRequest(e, e.Message)
		}
	case "compaction", "branch_summary", "usage":
		if e.Usage != nil {
			return p.addRequest(e, &message{Model: e.Model, Usage: e.Usage})
		}
	}
	return nil
}

func (p *sessionParser) addRequest(e *entry, m *message) error {
	request, err := m.Usage.toRequest()
	if err != nil {
		return err
	}
	isInterrupted := m.StopReason == "aborted" || m.StopReason == "error"
	labels := usage.Labels{Agent: agentName, Model: cmp.Or(m.Model, p.Model), LowerBound: isInterrupted, Uncounted: request.Tokens == usage.Tokens{}}
	if labels.Uncounted && isInterrupted {
		return nil // The request failed before the provider reported usage.
	}
	request.Time = cmp.Or(extract.ParseTime(e.Timestamp), usage.Instant(m.Timestamp))
	switch {
	case m.ResponseID != "":
		request.Key = usage.NewResponseKey(m.ResponseID, request.Tokens)
	case e.ID != "": // It has only 8 hex digits.
		request.Key = usage.NewKey(agentName, e.ID, e.Timestamp)
	default: // Headless output has no entry IDs.
		labels.Form = usage.FormEcho
		request.Key = usage.NewKey(agentName, "echo", strconv.FormatInt(int64(request.Time), 10), extract.FormatTokens(request.Tokens))
	}
	record := usage.Record{Request: request, Dir: p.Dir, Replayed: request.Time < p.StartTime}
	if !record.Replayed { // A fork's copy does not name its original session.
		labels.Session = p.Session
	}
	return p.AddRecord(record, labels)
}
