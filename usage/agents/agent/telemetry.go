package agent

import (
	"cmp"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// Telemetry is how an agent reports usage over OpenTelemetry.
type Telemetry struct {
	// Settings is the configuration that points the agent at a receiver. It is a format
	// string: %[1]q is the receiver's URL and %[2]q the URL of its logs endpoint.
	Settings string
	// IsSender reports whether a scope or service name other than the agent's name belongs to it. It may be nil.
	IsSender func(name string) bool
	// UsesSpans is true if usage is read from spans. Otherwise it is read from log records, which the spans duplicate.
	UsesSpans bool
	// ReportsThreadAsSession is true if a sub-agent's events have its own ID instead of its session's.
	ReportsThreadAsSession bool
	// Matches reports whether event is of the type in which the agent reports a request.
	Matches func(event *Event) bool
	// HasUsage, if set, selects the matching events that contain usage.
	HasUsage func(event *Event) bool
	Parse    EventParser
}

// EventParser returns the request in event, without its time and task. It reports errors with [Event.SetError].
type EventParser func(event *Event) (usage.Request, usage.Labels)

// Event is an OpenTelemetry log record or span.
type Event struct {
	// Name and Body are set only for a log record. Sender is the name of the agent that sent it, or "" for any other program.
	Name, Body, Sender   string
	Attributes, Resource pcommon.Map
	Timestamp            pcommon.Timestamp
	TraceID              pcommon.TraceID
	SpanID               pcommon.SpanID
	// Err is the first error found in the event.
	Err error
}

// SetError sets e.Err to err unless it is already set.
func (e *Event) SetError(err error) { e.Err = cmp.Or(e.Err, err) }

// Time returns the event.timestamp attribute, or else e.Timestamp.
func (e *Event) Time() usage.Instant {
	return cmp.Or(extract.ParseTime(e.GetString("event.timestamp")), usage.NewInstant(e.Timestamp.AsTime()))
}

// NewEchoRequest returns the request of an event that has no ID, keyed so that a retransmission counts once.
func (e *Event) NewEchoRequest(labels usage.Labels, tokens usage.Tokens) (usage.Request, usage.Labels) {
	labels.Form = usage.FormEcho
	key := usage.NewKey(labels.Agent, "echo", labels.Session, e.Time().String(), extract.FormatTokens(tokens))
	return usage.Request{Key: key, Tokens: tokens}, labels
}

// GetString returns the first non-empty attribute among names, as a string.
func (e *Event) GetString(names ...string) string {
	for _, name := range names {
		if value, ok := e.Attributes.Get(name); ok && value.AsString() != "" {
			return value.AsString()
		}
	}
	return ""
}

// GetInherited is like [Event.GetString], and falls back to the resource's attributes.
func (e *Event) GetInherited(names ...string) string {
	return cmp.Or(e.GetString(names...), (&Event{Attributes: e.Resource}).GetString(names...))
}

// GetCount returns the first attribute among names as a token count, or 0 if there is none. It may be a number or a string.
func (e *Event) GetCount(names ...string) int64 {
	count, err := strconv.ParseInt(cmp.Or(e.GetString(names...), "0"), 10, 64)
	if err != nil || !extract.AreValidCounts(count) {
		e.SetError(extract.ErrInvalidCounts)
		return 0
	}
	return count
}

// RequireCount is like [Event.GetCount], but a missing attribute is an error.
func (e *Event) RequireCount(names ...string) int64 {
	if e.GetString(names...) == "" {
		e.SetError(extract.ErrUnknownSchema)
	}
	return e.GetCount(names...)
}

// HasAttributeContaining reports whether an attribute's name contains substring.
func (e *Event) HasAttributeContaining(substring string) bool {
	for name := range e.Attributes.All() {
		if strings.Contains(name, substring) {
			return true
		}
	}
	return false
}

// IsModelCall reports whether e has the usage of one model call by the GenAI semantic
// conventions. The event of an agent or a workflow has the sum of its calls instead.
func (e *Event) IsModelCall() bool {
	switch e.GetString("gen_ai.operation.name") {
	case "invoke_agent", "create_agent", "invoke_workflow", "execute_tool":
		return false
	}
	return e.HasAttributeContaining("gen_ai.usage.")
}

// ParseModelCallTokens returns the token counts of a model call by the GenAI semantic conventions.
func (e *Event) ParseModelCallTokens() usage.Tokens {
	getOutput := e.RequireCount
	if e.GetString("gen_ai.operation.name") == "embeddings" {
		getOutput = e.GetCount
	}
	tokens, err := extract.SplitPrompt(
		e.RequireCount("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
		e.GetCount("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.input_tokens.cached",
			"ai.usage.inputTokenDetails.cacheReadTokens"),
		e.GetCount("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens",
			"gen_ai.usage.cache_creation_input_tokens", "ai.usage.inputTokenDetails.cacheWriteTokens"),
		getOutput("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"))
	e.SetError(err)
	return tokens
}

// ParseModelCall parses a call of agentName by the GenAI semantic conventions. Its span and its log record get the same key.
func (e *Event) ParseModelCall(agentName string) (usage.Request, usage.Labels) {
	tier := e.GetString("openai.response.service_tier", "gen_ai.openai.response.service_tier", "openai.request.service_tier")
	labels := usage.Labels{
		Agent: agentName, Session: e.GetInherited("gen_ai.conversation.id", "session.id"),
		Model: e.GetString("gen_ai.response.model", "gen_ai.request.model"), Tier: extract.NormalizeOpenAITier(tier),
	}
	tokens := e.ParseModelCallTokens()
	id := e.GetString("gen_ai.response.id")
	if id == "" && !e.SpanID.IsEmpty() {
		id = e.TraceID.String() + e.SpanID.String()
	}
	if id == "" {
		id = labels.Session + e.Timestamp.String()
	}
	return usage.Request{Key: usage.NewResponseKey(id, tokens), Tokens: tokens}, labels
}
