package claude

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-json"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// transcriptEntry is a line of a transcript.
type transcriptEntry struct {
	Type         string  `json:"type"`
	UUID         string  `json:"uuid"`
	Timestamp    string  `json:"timestamp"`
	Session      string  `json:"sessionId"`
	Dir          string  `json:"cwd"`
	Branch       string  `json:"gitBranch"`
	SideChain    bool    `json:"isSidechain"`
	AgentID      string  `json:"agentId"`
	RequestID    string  `json:"requestId"`
	Message      message `json:"message"`
	CostUSD      float64 `json:"costUSD"`
	AdvisorModel string  `json:"advisorModel"`
	IsAPIError   bool    `json:"isApiErrorMessage"`
	// A line that a fork copied names its original session in one of these two fields.
	RequestSession string `json:"requestSessionId"`
	ForkedFrom     struct {
		Session string `json:"sessionId"`
	} `json:"forkedFrom"`
	// Attachment is the request or the response of a call that the client made itself, such as a compaction.
	Attachment struct {
		Type     string   `json:"type"`
		Purpose  string   `json:"source"`
		Request  *message `json:"sent"`
		Response *struct {
			message
			RequestID  string `json:"requestId"`
			IsAnswered bool   `json:"isAnswered"`
		} `json:"came"`
	} `json:"attachment"`
	// Progress contains a sub-agent's line, in versions that repeat those in the parent's transcript.
	Progress struct {
		Entry   *transcriptEntry `json:"message"`
		AgentID string           `json:"agentId"`
	} `json:"data"`
}

// getThread returns the sub-agent that made the request of e. The client's own calls, such as compactions, have none.
func (e *transcriptEntry) getThread() string {
	if !e.SideChain || e.Attachment.Type == "model_call" {
		return ""
	}
	return cmp.Or(e.Progress.AgentID, e.AgentID, usage.UnnamedThread)
}

// transcriptState is the parser state that is saved between scans.
type transcriptState struct {
	// Models maps a purpose to the model of the client's last own request for it.
	Models map[string]string `json:"models,omitempty"`
	lineContext
	// LastMessage is the last request that had only a message ID.
	LastMessage messageState `json:"message,omitzero"`
	// HasCopies is true if the transcript is a fork's, whose running totals include its parent's.
	HasCopies bool `json:"copies,omitzero"`
	// Ancestors are the sessions of the copies. An older state may have HasCopies without them.
	Ancestors []string `json:"ancestors,omitempty"`
}

// maxAncestors bounds the saved state of a fork.
const maxAncestors = 64

// messageState distinguishes the lines of one request from those of the next, when a gateway gives all one message ID.
type messageState struct {
	ID         string        `json:"id"`
	FirstTime  usage.Instant `json:"first"`
	Prompt     int64         `json:"prompt"`
	IsFinished bool          `json:"finished"`
	IsIDReused bool          `json:"reused"`
}

// advanceMessage updates s with a line of response. The lines of a request have the same prompt size,
// except that a gateway may correct it in the final line.
func (s *messageState) advanceMessage(response message, lineTime usage.Instant) {
	used, _ := response.Usage.toCounts() // addRequest reports the error.
	prompt := used.tokens.Prompt()
	isFinal := response.StopReason != ""
	isNextRequest := prompt != s.Prompt && s.Prompt > 0 && lineTime > s.FirstTime && (s.IsFinished || !isFinal && prompt > 0)
	if isSameID := s.ID == response.ID; !isSameID || isNextRequest {
		*s = messageState{ID: strings.Clone(response.ID), FirstTime: lineTime, IsIDReused: isSameID}
	}
	if !s.IsFinished || s.Prompt == 0 {
		s.Prompt = prompt
		s.IsFinished = isFinal
	}
}

type transcriptParser struct {
	*collector
	state *transcriptState
	// These decoding targets are reused for every line, which avoids most allocations.
	entry         transcriptEntry
	usage         apiUsage
	input, output int64
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	return extract.ParseWithFormatCheck(log, Agent, isKnownFile, parseTranscript)
}

// isKnownFile accepts transcripts, sessions that never received a response, and the
// differently named files that plugins and workflows store among the transcripts.
func isKnownFile(path string, head []byte) bool {
	id, _, _ := strings.Cut(filepath.Base(path), ".")
	hasTranscriptName := len(id) == 36 && strings.Count(id, "-") == 4 || strings.HasPrefix(id, "agent-")
	return !hasTranscriptName || isTranscript(path, head) || extract.ContainsAny(head, `"sessionId"`, `"type":"summary"`)
}

func parseTranscript(log usage.Log) (usage.ParseResult, error) {
	state := transcriptState{Models: map[string]string{}}
	p := transcriptParser{collector: newCollector(log, &state.lineContext), state: &state}
	next, err := extract.ScanWithState(log, &state, mayContainUsage, func(line usage.Line) { p.reportLineError(line, p.parseLine(line.Text)) })
	p.Next = next
	return p.buildResult(), err
}

// mayContainUsage is the line filter. Each marker starts with a rare byte, which speeds up the
// search. Assistant and model_call lines are accepted by their type, even if their counts were
// renamed. User lines, which contain the long tool results, never contain a request.
func mayContainUsage(line []byte) bool {
	prefix := line[:min(len(line), 1024)]
	switch lineType := findFirstType(prefix); {
	case bytes.HasPrefix(lineType, []byte(`user"`)):
		return false
	case bytes.HasPrefix(lineType, []byte(`assistant"`)):
		return true
	}
	return extract.ContainsAny(prefix, `istant"`, `_call"`, `cost-state"`) || bytes.Contains(line, []byte(`_tokens"`))
}

// findFirstType returns text from the value of its first string member whose name ends in "type", or nil.
func findFirstType(text []byte) []byte {
	for {
		before, after, found := bytes.Cut(text, []byte(`ype":"`))
		if !found || bytes.HasSuffix(before, []byte("t")) {
			return after
		}
		text = after
	}
}

// decodeEntry decodes text into p.entry. Its Message.Usage is nil if the line sets no count.
func (p *transcriptParser) decodeEntry(text []byte) error {
	const unset = math.MinInt64
	p.input = unset
	p.output = unset
	p.usage = apiUsage{Input: &p.input, Output: &p.output}
	p.entry = transcriptEntry{Message: message{Usage: &p.usage}}
	err := extract.DecodeNoCopy(text, &p.entry)
	switch decoded := p.entry.Message.Usage; {
	case decoded == nil || p.input == unset && p.output == unset && decoded.CacheRead == 0 && decoded.CacheWrite == 0:
		p.entry.Message.Usage = nil
	case p.input == unset || p.output == unset:
		decoded.Input = nil
	}
	return err
}

func (p *transcriptParser) parseLine(text []byte) error {
	err := p.decodeEntry(text)
	switch entry := &p.entry; {
	case errors.Is(err, extract.ErrTooLong):
		return err
	case errors.Is(err, extract.ErrInvalidJSON):
		if extract.ContainsAny(text, `"toolUseResult"`, `"cost-state"`) && !extract.ContainsAny(text, `"assistant"`, `"model_call"`) {
			return nil
		}
		return err
	case entry.Type == "assistant":
		return cmp.Or(p.parseAssistantEntry(err), checkCountNames(text))
	case entry.Type == "progress":
		return p.parseProgressEntry(err)
	case entry.Attachment.Type == "model_call":
		return p.parseModelCallEntry(err)
	case entry.Type == "cost-state":
		p.parseCostState(text)
		return nil
	case entry.Type == "user":
		return nil
	case entry.Message.Usage != nil || extract.ContainsAny(text, `"usage":`) && extract.ContainsAny(text, `"input_tokens":`):
		return p.addEntry(message{}, "", extract.ErrUnknownSchema)
	}
	return nil
}

// addEntry updates the context from p.entry and records response. If decodeErr is not
// nil, it only updates the context, which locates the unread line, and returns decodeErr.
func (p *transcriptParser) addEntry(response message, requestID string, decodeErr error) error {
	entry := &p.entry
	originalSession := cmp.Or(entry.RequestSession, entry.ForkedFrom.Session, entry.Session)
	contextErr := p.updateContext(entry.Timestamp, originalSession, entry.Dir, entry.Branch)
	if err := cmp.Or(decodeErr, contextErr); err != nil {
		return err
	}
	request := loggedRequest{
		message: response, id: cmp.Or(requestID, response.ID, entry.UUID), advisorModel: entry.AdvisorModel, costUSD: entry.CostUSD,
		sideChain: entry.SideChain, thread: entry.getThread(), replayed: originalSession != entry.Session,
	}
	if request.replayed && !slices.Contains(p.state.Ancestors, originalSession) && len(p.state.Ancestors) < maxAncestors {
		p.state.HasCopies = true
		p.state.Ancestors = append(slices.Clip(p.state.Ancestors), strings.Clone(originalSession))
	}
	if requestID == "" && response.ID != "" && len(response.ID) <= usage.MaxNameBytes {
		p.state.LastMessage.advanceMessage(response, p.context.Time)
		request.firstTime = p.state.LastMessage.FirstTime
		request.isIDReused = p.state.LastMessage.IsIDReused
	}
	return p.addRequest(&request)
}

// checkCountNames returns an error if the usage in the assistant line text has an unknown token count.
func checkCountNames(text []byte) error {
	if !extract.HasUnknownCount(extract.FindLastObject(text, `"usage":`), isUnknownCount) {
		return nil
	}
	// The last member of that name may be in a tool's input.
	var entry struct {
		Message struct {
			Usage json.RawMessage `json:"usage"`
		} `json:"message"`
	}
	if extract.Decode(text, &entry) == nil && !extract.HasUnknownCount(entry.Message.Usage, isUnknownCount) {
		return nil
	}
	return extract.ErrUnknownCount
}

// parseCostState replaces the session's running totals, which include requests that no log has, such as
// those for titles. The totals only complete the requests, so a line that cannot be parsed is skipped.
func (p *transcriptParser) parseCostState(text []byte) {
	var line struct {
		Models map[string]modelUsage `json:"modelUsage"`
	}
	if p.state.HasCopies && p.state.Ancestors == nil || p.entry.Session != p.context.Session || extract.Decode(text, &line) != nil {
		return
	}
	totals, err := parseModelTotals(line.Models)
	if err != nil {
		return
	}
	p.SessionTotals = nil
	for _, total := range totals {
		labels, err := p.InternLabels(usage.Labels{Agent: Agent, Session: p.context.Session, Model: total.model})
		if err == nil {
			record := usage.Record{Tokens: total.tokens, Labels: labels, Dir: p.context.Dir, Branch: p.context.Branch}
			p.SessionTotals = append(p.SessionTotals, usage.SessionTotal{Record: record, Ancestors: p.state.Ancestors})
		}
	}
}

func (p *transcriptParser) parseAssistantEntry(decodeErr error) error {
	if decodeErr == nil && p.entry.Message.isSynthetic(p.entry.IsAPIError) {
		return nil
	}
	return p.addEntry(p.entry.Message, p.entry.RequestID, decodeErr)
}

func (p *transcriptParser) parseProgressEntry(decodeErr error) error {
	inner := p.entry.Progress.Entry
	if inner == nil || inner.Type != "assistant" || inner.Message.Usage == nil || decodeErr == nil && inner.Message.isSynthetic(inner.IsAPIError) {
		return nil
	}
	p.entry.SideChain = true
	p.entry.Timestamp = cmp.Or(inner.Timestamp, p.entry.Timestamp)
	return p.addEntry(inner.Message, inner.RequestID, decodeErr)
}

func (p *transcriptParser) parseModelCallEntry(decodeErr error) error {
	const maxPurposes = 32
	call := p.entry.Attachment
	if call.Request != nil {
		if max(len(call.Purpose), len(call.Request.Model)) > usage.MaxNameBytes {
			delete(p.state.Models, call.Purpose)
			return extract.ErrInvalidName
		}
		if len(p.state.Models) > maxPurposes {
			clear(p.state.Models)
		}
		p.state.Models[strings.Clone(call.Purpose)] = strings.Clone(call.Request.Model)
	}
	switch {
	case call.Response == nil && call.Request != nil:
		return nil
	case call.Response == nil:
		return p.addEntry(message{}, "", extract.ErrUnknownSchema)
	case decodeErr == nil && !call.Response.IsAnswered && call.Response.isSynthetic(true):
		return nil
	}
	call.Response.Model = cmp.Or(call.Response.Model, p.state.Models[call.Purpose])
	return p.addEntry(call.Response.message, call.Response.RequestID, decodeErr)
}
