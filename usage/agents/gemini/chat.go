package gemini

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-json"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// chatEntry is a line of a chat file: the header, a message, or an update to either.
// An older file is a single header that contains its messages.
type chatEntry struct {
	SessionID   string            `json:"sessionId"`
	ProjectHash string            `json:"projectHash"`
	StartTime   string            `json:"startTime"`
	Messages    []json.RawMessage `json:"messages"`

	ID        string `json:"id"`
	Type      string `json:"type"`
	Timestamp string `json:"timestamp"`
	Model     string `json:"model"`
	// Tokens is "null" in a response whose counts are pending.
	Tokens        json.RawMessage `json:"tokens"`
	Usage         json.RawMessage `json:"usage"`
	UsageMetadata json.RawMessage `json:"usageMetadata"`

	Set *struct {
		SessionID string            `json:"sessionId"`
		Messages  []json.RawMessage `json:"messages"`
	} `json:"$set"`
	Patch struct {
		Updates []json.RawMessage `json:"updates"`
	} `json:"$patch"`
}

func (e *chatEntry) parseTokens() (usage.Tokens, error) {
	var counts struct {
		Input    *int64 `json:"input"`
		Output   *int64 `json:"output"`
		Cached   int64  `json:"cached"`
		Thoughts int64  `json:"thoughts"`
		Tool     int64  `json:"tool"`
		Total    int64  `json:"total"`
	}
	if err := extract.Decode(e.Tokens, &counts); err != nil || counts.Input == nil || counts.Output == nil || e.ID == "" {
		return usage.Tokens{}, extract.ErrUnknownSchema
	}
	prompt := computePrompt(*counts.Input, counts.Cached, counts.Total-counts.Tool-*counts.Output-counts.Thoughts)
	return newTokens(prompt, counts.Cached, counts.Tool, *counts.Output, counts.Thoughts)
}

func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input", "output", "cached", "thoughts", "tool", "total":
		return false
	}
	return true
}

// chatState is the parser state that is saved between scans.
type chatState struct {
	Session     string        `json:"Session"`
	ProjectHash string        `json:"Digest"`
	StartTime   usage.Instant `json:"Start"`
	LastTime    usage.Instant `json:"Seen"`
	// LastResponse is the response that later lines may repeat or patch.
	LastResponse response `json:"Reply"`
	// IsAccounted is true once any response has usage, or an error has been reported.
	IsAccounted bool `json:"Accounted"`
}

type response struct {
	ID     string        `json:"ID"`
	Model  string        `json:"Model"`
	Time   usage.Instant `json:"Time"`
	Tokens usage.Tokens  `json:"Tokens"`
}

type chatParser struct {
	extract.Collector
	chatState
	lineNumber    int
	parentSession string  // Set only for a sub-agent.
	workDir       *string // Looked up on first use.
	// areCountsPending is true if the last response announces counts that have not been written yet.
	areCountsPending bool
}

func isChat(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	return fields.Has("sessionId", "projectHash") || fields.Has("sessionId", "messages")
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	return extract.ParseWithFormatCheck(log, agentName, isChat, parseChat)
}

func parseChat(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	p := chatParser{Log: log, Agent: agentName, areCountsPending: true}
	_, p.parentSession = parseChatPath(log.Path)
	firstLine, _, isMultiline := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	if log.From.Offset == 0 && isMultiline && string(bytes.TrimSpace(firstLine)) == "{" { // One indented object.
		text, err := extract.ReadDocument(log.Content)
		if err != nil {
			return usage.ParseResult{}, err
		}
		p.parseLine(usage.Line{Text: text})
	} else {
		filter := extract.NewLineFilter(`"gemini"`, `"tokens"`, `"sessionId"`, `"usageMetadata"`, `"usage"`)
		p.Next, err = extract.ScanWithState(log, &p.chatState, filter, p.parseLine)
	}
	if strings.HasSuffix(log.Path, ".json") {
		p.Next = usage.Position{} // Such a file is rewritten, not appended to.
	}
	if !p.areCountsPending {
		p.requireUsage()
	}
	return p.ParseResult, err
}

func (p *chatParser) parseLine(line usage.Line) {
	p.lineNumber = line.Number
	var entry chatEntry
	if err := extract.Decode(line.Text, &entry); err != nil {
		p.reportLineError(err)
		return
	}
	if entry.ID == "" && entry.SessionID != "" {
		p.Session = entry.SessionID
		p.ProjectHash = entry.ProjectHash
		p.workDir = nil
		p.StartTime = extract.ParseTime(entry.StartTime)
		p.LastTime = p.StartTime
	}
	if entry.Set != nil {
		p.Session = cmp.Or(entry.Set.SessionID, p.Session)
		entry.Messages = entry.Set.Messages
	}
	p.reportLineError(p.addMessage(&entry))
	for _, text := range append(entry.Messages, entry.Patch.Updates...) {
		var message chatEntry
		err := extract.Decode(text, &message)
		if err == nil {
			err = p.addMessage(&message)
		}
		p.reportLineError(err)
	}
}

func (p *chatParser) addMessage(entry *chatEntry) (err error) {
	hasCounts := len(entry.Tokens) > 0 && string(entry.Tokens) != "null"
	if !hasCounts && (entry.Usage != nil || entry.UsageMetadata != nil) {
		return extract.ErrUnknownSchema
	}
	if !hasCounts && (entry.Type != "gemini" || entry.Model == "") { // Responses that Gemini CLI generates itself have no model.
		return nil
	}
	current := response{ID: entry.ID, Model: entry.Model, Time: extract.ParseTime(entry.Timestamp)}
	if entry.Type == "" { // A patch contains only the changed fields.
		current.Model = cmp.Or(current.Model, p.LastResponse.Model)
		current.Time = cmp.Or(current.Time, p.LastResponse.Time)
	}
	if current.Time.IsPlausible() {
		p.LastTime = current.Time
	}
	if !hasCounts {
		if entry.ID != p.LastResponse.ID {
			p.requireUsage()
			p.LastResponse = current
		}
		p.areCountsPending = len(entry.Tokens) > 0
		return nil
	}
	current.Tokens, err = entry.parseTokens()
	if err != nil || current == p.LastResponse {
		return err
	}
	p.LastResponse = current
	p.IsAccounted = true
	request := usage.Request{Key: usage.NewKey(agentName, entry.ID), Time: current.Time, Tokens: current.Tokens}
	record := usage.Record{Request: request, Replayed: current.Time < p.StartTime}
	record.Dir, record.DirDigest = p.getDirOrDigest()
	labels := usage.Labels{Agent: agentName, Model: current.Model}
	if !record.Replayed { // A copy does not name its original session, and the fork's session would not match telemetry.
		labels.Session = cmp.Or(p.parentSession, p.Session)
		if labels.Session != p.Session {
			labels.Thread = p.Session
		}
	}
	err = p.AddRecord(record, labels)
	if err == nil && extract.HasUnknownCount(entry.Tokens, isUnknownCount) {
		return extract.ErrUnknownCount
	}
	return err
}

// requireUsage reports a chat that has a response and no usage at all. A single
// response without usage is normal, because tool calls can have their own message.
func (p *chatParser) requireUsage() {
	if p.LastResponse.ID != "" && !p.IsAccounted {
		p.reportLineError(extract.ErrNoUsage)
	}
}

func (p *chatParser) reportLineError(err error) {
	if err == nil {
		return
	}
	p.IsAccounted = true
	dir, digest := p.getDirOrDigest()
	p.ReportError(err, usage.Unread{Line: p.lineNumber, Time: p.LastTime, Session: cmp.Or(p.parentSession, p.Session), Dir: dir, DirDigest: digest})
}

func (p *chatParser) getDirOrDigest() (dir, digest string) {
	if p.workDir == nil {
		p.workDir = new(p.findWorkDir())
	}
	if *p.workDir == "" {
		return "", p.ProjectHash
	}
	return *p.workDir, ""
}

// findWorkDir returns the chat's working directory, or "" if only the digest of its path is known.
func (p *chatParser) findWorkDir() string {
	projectDir, _ := parseChatPath(p.Log.Path)
	if projectDir == "" {
		return ""
	}
	if dir := strings.TrimSpace(string(readOptionalFile(p.Log.ReadFile, projectDir, ".project_root"))); dir != "" {
		return dir
	}
	var registry struct {
		Projects map[string]string `json:"projects"`
	}
	if err := json.Unmarshal(readOptionalFile(p.Log.ReadFile, projectDir, "..", "..", "projects.json"), &registry); err != nil {
		return ""
	}
	for _, dir := range slices.Sorted(maps.Keys(registry.Projects)) {
		sum := sha256.Sum256([]byte(dir))
		if registry.Projects[dir] == filepath.Base(projectDir) || hex.EncodeToString(sum[:]) == p.ProjectHash {
			return dir
		}
	}
	return ""
}

// parseChatPath splits PROJECT/chats/FILE, or a sub-agent's PROJECT/chats/PARENT/FILE.
func parseChatPath(path string) (projectDir, parentSession string) {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "chats" {
			return filepath.Dir(dir), parentSession
		}
		parentSession = filepath.Base(dir)
	}
	return "", ""
}
