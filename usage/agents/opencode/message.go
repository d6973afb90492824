package opencode

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/goccy/go-json"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// messageUsage is the usage of a message, or of a step in headless output.
type messageUsage struct {
	Cost   float64 `json:"cost"`
	Tokens *struct {
		Total     int64  `json:"total"`
		Input     *int64 `json:"input"`
		Output    *int64 `json:"output"`
		Reasoning int64  `json:"reasoning"`
		Cache     struct {
			Read  int64 `json:"read"`
			Write int64 `json:"write"`
		} `json:"cache"`
	} `json:"tokens"`
}

// toRequest returns a request with the counts and the cost, and no key or time.
func (u messageUsage) toRequest() (usage.Request, error) {
	counts := u.Tokens
	if counts == nil || counts.Input == nil || counts.Output == nil {
		return usage.Request{}, extract.ErrUnknownSchema
	}
	tokens := usage.Tokens{Input: *counts.Input, CacheRead: counts.Cache.Read, CacheWrite: counts.Cache.Write, Output: *counts.Output}
	if !tokens.IsValid() || !extract.AreValidCounts(counts.Reasoning) {
		return usage.Request{}, extract.ErrInvalidCounts
	}
	// Before version 1.3.16, output included reasoning. The total then equals the sum without it.
	if counts.Total == 0 || counts.Total != tokens.Total() {
		tokens.Output += counts.Reasoning
	}
	return usage.Request{Tokens: tokens, Cost: extract.NewAgentEstimate(u.Cost)}, nil
}

// session is the session that contains a message. rootID differs from id for a sub-agent.
type session struct {
	id, rootID, dir string
	created         usage.Instant
}

// storedMessage is the JSON of a message and of the array of its parts, which may be empty. role applies if text has none.
type storedMessage struct {
	role        string
	text, parts []byte
}

func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input", "output", "reasoning", "read", "write", "total":
		return false
	}
	return true
}

// listSteps returns last, the request that a message reports, followed by the message's other steps in parts.
// A message has the tokens of its last step and the cost of all, so each request gets the cost of its step.
func listSteps(last usage.Request, parts []byte) ([]usage.Request, error) {
	requests := []usage.Request{last}
	if len(parts) == 0 {
		return requests, nil
	}
	var decoded []struct {
		messageUsage
		Type string `json:"type"`
	}
	if err := extract.Decode(parts, &decoded); err != nil {
		return requests, err
	}
	isLastFound := false
	for _, part := range slices.Backward(decoded) {
		if part.Type != "step-finish" {
			continue
		}
		step, err := part.toRequest()
		switch {
		case err != nil:
			return requests, err
		case !isLastFound && step.Tokens == last.Tokens:
			isLastFound = true
			requests[0].Cost = step.Cost
		case step.Tokens.Total() > 0:
			requests = append(requests, step)
		}
	}
	return requests, nil
}

// addMessage adds the requests of stored, if it has any yet.
func addMessage(result *extract.Collector, owner session, stored storedMessage) error {
	var message struct {
		messageUsage
		Role    string `json:"role"`
		ModelID string `json:"modelID"`
		Model   struct {
			ID string `json:"id"`
		} `json:"model"`
		Finish string          `json:"finish"`
		Error  json.RawMessage `json:"error"`
		Path   struct {
			Cwd string `json:"cwd"`
		} `json:"path"`
		Time struct {
			Created   int64 `json:"created"`
			Completed int64 `json:"completed"`
		} `json:"time"`
	}
	if err := extract.Decode(stored.text, &message); err != nil {
		return err
	}
	hasFailed := len(message.Error) > 0 && string(message.Error) != "null"
	isInProgress := message.Time.Created != 0 && message.Time.Completed == 0
	role := cmp.Or(message.Role, stored.role)
	if message.Tokens == nil && (role == "user" || role == "compaction" || hasFailed || isInProgress) {
		return nil
	}
	request, err := message.toRequest()
	if err != nil {
		return err
	}
	requests, err := listSteps(request, stored.parts)
	if request.Tokens.Total() == 0 && (len(requests) > 1 || hasFailed || message.Finish != "stop" && message.Finish != "length") {
		requests = requests[1:] // The message is unfinished, or opencode generated it without calling a model.
	}
	record := usage.Record{Dir: cmp.Or(message.Path.Cwd, owner.dir), Replayed: usage.Instant(message.Time.Created) < owner.created}
	labels := usage.Labels{Agent: result.Agent, Model: cmp.Or(message.ModelID, message.Model.ID)}
	if !record.Replayed { // A copy does not name its original session, and the fork's session would not match telemetry.
		labels.Session = owner.rootID
		if owner.id != owner.rootID {
			labels.Thread = owner.id
		}
	}
	for i, step := range requests {
		record.Request = step
		record.Time = usage.Instant(message.Time.Created)
		record.Key = newStepKey(result.Agent, record.Request, requests[:i])
		labels.Uncounted = step.Tokens.Total() == 0
		err = cmp.Or(err, result.AddRecord(record, labels))
	}
	if err == nil && extract.HasUnknownCount(extract.FindLastObject(stored.text, `"tokens":`), isUnknownCount) && !hasKnownCounts(stored.text) {
		return extract.ErrUnknownCount
	}
	return err
}

// hasKnownCounts is the exact test for a message whose content may have a member named tokens too.
func hasKnownCounts(text []byte) bool {
	var message struct {
		Tokens json.RawMessage `json:"tokens"`
	}
	return extract.Decode(text, &message) == nil && !extract.HasUnknownCount(message.Tokens, isUnknownCount)
}

// newStepKey returns the key of step, which follows previous in its message.
// A fork copies messages with new IDs and the original times, so the key uses the time.
func newStepKey(agent string, step usage.Request, previous []usage.Request) usage.Key {
	key := usage.NewKey(agent, strconv.FormatInt(int64(step.Time), 10), extract.FormatTokens(step.Tokens))
	for _, other := range previous {
		if other.Tokens == step.Tokens {
			key = usage.NewKey(agent, "repeated", key.String())
		}
	}
	return key
}

// parseExport parses the output of `opencode export`.
func parseExport(log usage.Log) (usage.ParseResult, error) {
	text, err := extract.ReadDocument(log.Content)
	if err != nil {
		return usage.ParseResult{}, err
	}
	var export struct {
		Info struct {
			ID        string `json:"id"`
			Parent    string `json:"parentID"`
			Directory string `json:"directory"`
			Time      struct {
				Created int64 `json:"created"`
			} `json:"time"`
		} `json:"info"`
		Messages []struct {
			Info  json.RawMessage `json:"info"`
			Parts json.RawMessage `json:"parts"`
		} `json:"messages"`
	}
	if object := extract.SkipPreamble(text); len(object) > 0 {
		text = object
	}
	err = extract.Decode(text, &export)
	if err == nil && export.Messages == nil {
		err = extract.ErrUnknownSchema
	}
	info := export.Info
	owner := session{id: info.ID, rootID: cmp.Or(info.Parent, info.ID), dir: info.Directory, created: usage.Instant(info.Time.Created)}
	location := usage.Unread{Time: owner.created, Session: owner.rootID, Dir: owner.dir}
	result := extract.Collector{Log: log, Agent: agentName}
	result.ReportError(err, location)
	for _, message := range export.Messages {
		if message.Info == nil {
			result.ReportError(extract.ErrUnknownSchema, location)
		} else {
			result.ReportError(addMessage(&result, owner, storedMessage{text: message.Info, parts: message.Parts}), location)
		}
	}
	return result.ParseResult, nil
}

// parseHeadless parses the output of `opencode run --format json`: each request of the main agent, with no model.
func parseHeadless(log usage.Log) (usage.ParseResult, error) {
	result := extract.Collector{Log: log, Agent: agentName}
	var pending usage.Unread // The last response that no finished step includes.
	_, err := log.ScanLines(extract.NewLineFilter(`"step_finish"`, `"tokens"`, `"text"`, `"tool_use"`), func(line usage.Line) {
		var event struct {
			Type      string       `json:"type"`
			Timestamp int64        `json:"timestamp"`
			Session   string       `json:"sessionID"`
			Part      messageUsage `json:"part"`
		}
		err := extract.Decode(line.Text, &event)
		location := usage.Unread{Line: line.Number, Time: usage.Instant(event.Timestamp), Session: event.Session}
		if err == nil && event.Type != "step_finish" && event.Part.Tokens == nil {
			pending = location
			return
		}
		pending = usage.Unread{}
		if err == nil {
			err = addStep(&result, event.Session, location.Time, event.Part)
		}
		result.ReportError(err, location)
	})
	if pending.Line > 0 {
		result.ReportError(extract.ErrNoUsage, pending)
	}
	return result.ParseResult, err
}

func addStep(result *extract.Collector, sessionID string, timestamp usage.Instant, step messageUsage) error {
	request, err := step.toRequest()
	if err != nil {
		return err
	}
	request.Key = newEchoKey(sessionID, request.Tokens)
	request.Time = timestamp
	labels := usage.Labels{Agent: agentName, Session: sessionID, Form: usage.FormEcho, Uncounted: request.Tokens.Total() == 0}
	return result.AddRecord(usage.Record{Request: request}, labels)
}
