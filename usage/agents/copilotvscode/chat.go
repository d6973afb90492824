package copilotvscode

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const usdPerCredit = 0.01

// The kinds of journal entry. Kind 3 deletes a value, which does not refund its usage.
const (
	kindSnapshot = 0
	kindSet      = 1
	kindAppend   = 2
)

// journalEntry is a line of a chat file: an operation on the value at Path.
type journalEntry struct {
	Kind  *int              `json:"kind"`
	Path  []json.RawMessage `json:"k"`
	Value json.RawMessage   `json:"v"`
	// Length is the length to which an array is truncated before Value is appended.
	Length *int `json:"i"`
}

type snapshot struct {
	Session string `json:"sessionId"`
	Turns   []turn `json:"requests"`
}

// turn is one prompt and all requests that answer it.
type turn struct {
	ID        string `json:"requestId"`
	Timestamp int64  `json:"timestamp"`
	Model     string `json:"modelId"`
	// PromptTokens is the size of the last request only. Credits covers all of them, including sub-agents'.
	PromptTokens     int64   `json:"promptTokens"`
	CompletionTokens int64   `json:"completionTokens"`
	Credits          float64 `json:"copilotCredits"`
	Result           *struct {
		Error    *struct{} `json:"errorDetails"`
		Metadata struct {
			PromptTokens  int64  `json:"promptTokens"`
			OutputTokens  int64  `json:"outputTokens"`
			ResolvedModel string `json:"resolvedModel"`
		} `json:"metadata"`
	} `json:"result"`
}

type chatParser struct {
	extract.Collector
	snapshot
	dir string
	// turnsByID includes the turns that an undo or a later snapshot removed, because they were paid for.
	turnsByID map[string]turn
}

// parseChat parses all of a chat file, because any line may update an earlier turn.
func parseChat(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil || len(head) == 0 {
		return usage.ParseResult{}, err
	}
	p := chatParser{Log: log, Agent: agentName, turnsByID: map[string]turn{}}
	if p.dir, err = findWorkDir(log); err != nil {
		return usage.ParseResult{}, fmt.Errorf("read the chat's workspace.json: %w", err)
	}
	if fields := extract.ParseFirstObject(bytes.TrimPrefix(head, []byte("\ufeff"))); !fields.Has("kind") {
		p.reportChatError(extract.DecodeStream(log.Content, &p.snapshot), 0, 0)
	} else {
		log.Content = parse.NewTextReader(log.Content)
		filter := extract.NewLineFilter(`"requests":`, `"requests"]`, `"requestId"`, `Tokens"]`, `"copilotCredits"]`, `"result"]`, `"modelId"]`)
		_, err = log.ScanLines(filter, func(line usage.Line) { p.reportChatError(p.applyEntry(line.Text), line.Number, 0) })
	}
	p.Session = cmp.Or(p.Session, strings.TrimSuffix(filepath.Base(log.Path), filepath.Ext(log.Path)))
	p.truncateTurns(0)
	for _, id := range slices.Sorted(maps.Keys(p.turnsByID)) {
		p.reportChatError(p.addTurn(p.turnsByID[id]), 0, usage.Instant(p.turnsByID[id].Timestamp))
	}
	return p.ParseResult, err
}

// reportChatError reports err, unless the chat has no workspace and is in VS Code's own storage, where it belongs to no repository.
func (p *chatParser) reportChatError(err error, line int, time usage.Instant) {
	if p.dir != "" || filepath.Base(filepath.Dir(p.Log.Path)) != "chatSessions" {
		p.ReportError(err, usage.Unread{Line: line, Time: time, Session: p.Session, Dir: p.dir})
	}
}

func (p *chatParser) applyEntry(text []byte) error {
	var entry journalEntry
	if err := extract.Decode(text, &entry); err != nil {
		return err
	}
	switch {
	case entry.Kind == nil:
		return extract.ErrUnknownSchema
	case *entry.Kind == kindSnapshot:
		p.truncateTurns(0)
		return extract.Decode(entry.Value, &p.snapshot)
	case len(entry.Path) == 0 || string(entry.Path[0]) != `"requests"`:
		return nil
	case len(entry.Path) == 1:
		return p.updateTurnList(entry)
	case *entry.Kind == kindSet && len(entry.Path) <= 3 && entry.Value != nil:
		return p.updateTurn(entry)
	}
	return nil
}

func (p *chatParser) updateTurnList(entry journalEntry) error {
	if *entry.Kind != kindAppend {
		p.truncateTurns(0)
	} else if entry.Length != nil {
		p.truncateTurns(min(max(*entry.Length, 0), len(p.Turns)))
	}
	if entry.Value == nil {
		return nil
	}
	var turns []turn
	err := extract.Decode(entry.Value, &turns)
	p.Turns = append(p.Turns, turns...)
	return err
}

// updateTurn applies an entry whose path is a turn, or a field of one.
func (p *chatParser) updateTurn(entry journalEntry) error {
	index, err := strconv.Atoi(string(entry.Path[1]))
	if err != nil || index < 0 || index >= len(p.Turns) {
		return extract.ErrUnknownSchema
	}
	p.retainTurn(p.Turns[index]) // A retry resets the counts.
	if len(entry.Path) == 2 {
		p.Turns[index] = turn{}
		return extract.Decode(entry.Value, &p.Turns[index])
	}
	return extract.Decode(slices.Concat([]byte("{"), entry.Path[2], []byte(":"), entry.Value, []byte("}")), &p.Turns[index])
}

func (p *chatParser) truncateTurns(length int) {
	for _, removed := range p.Turns[length:] {
		p.retainTurn(removed)
	}
	p.Turns = slices.Clip(p.Turns[:length])
}

// retainTurn adds t to p.turnsByID, with the larger counts of t and any earlier version.
func (p *chatParser) retainTurn(t turn) {
	previous, exists := p.turnsByID[t.ID]
	if exists {
		t.PromptTokens = max(t.PromptTokens, previous.PromptTokens)
		t.CompletionTokens = max(t.CompletionTokens, previous.CompletionTokens)
		t.Credits = max(t.Credits, previous.Credits)
		t.Result = cmp.Or(t.Result, previous.Result)
	}
	p.turnsByID[t.ID] = t
}

// addTurn adds t as a lower bound, which its telemetry replaces.
func (p *chatParser) addTurn(t turn) error {
	if strings.HasPrefix(t.Model, "copilotcli/") || strings.HasPrefix(t.Model, "claude-code/") {
		return nil // These agents run inside VS Code, and write their own logs.
	}
	request := usage.Request{
		Key: usage.NewKey(agentName, t.ID), Time: usage.Instant(t.Timestamp), Cost: extract.NewAgentEstimate(t.Credits * usdPerCredit),
		Tokens: usage.Tokens{Input: t.PromptTokens, Output: t.CompletionTokens},
	}
	if t.Result != nil {
		request.Tokens.Input = cmp.Or(request.Tokens.Input, t.Result.Metadata.PromptTokens)
		request.Tokens.Output = cmp.Or(request.Tokens.Output, t.Result.Metadata.OutputTokens)
	}
	isUncounted := request.Tokens == usage.Tokens{}
	if isUncounted && request.Cost == nil && (t.Result == nil || t.Result.Error != nil || t.Model == "") {
		return nil // The turn is in progress, failed, or called no model.
	}
	if t.ID == "" {
		return extract.ErrMissingID
	}
	model := strings.TrimPrefix(t.Model, "copilot/")
	if t.Result != nil && (model == "auto" || model == "") {
		model = cmp.Or(t.Result.Metadata.ResolvedModel, model)
	}
	labels := usage.Labels{Agent: agentName, Session: p.Session, Model: model, Form: usage.FormTurn, LowerBound: true, Uncounted: isUncounted}
	return p.AddRecord(usage.Record{Request: request, Dir: p.dir}, labels)
}
