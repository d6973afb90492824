package codex

import (
	"bytes"
	"errors"
	"slices"

	"github.com/goccy/go-json"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// rolloutLine is the union of the rollout line types that the parser reads.
type rolloutLine struct {
	Timestamp string          `json:"timestamp"`
	Ordinal   *int64          `json:"ordinal"`
	Type      string          `json:"type"`
	Role      string          `json:"role"`
	Usage     json.RawMessage `json:"usage"`
	Payload   payload         `json:"payload"`
	time      usage.Instant
	// hasUnknownCount is true if the request's usage has a token count that counts lacks.
	hasUnknownCount bool
}

// getKind returns the line's type or, for an event_msg, its payload's type.
func (l *rolloutLine) getKind() string {
	if l.Type == "event_msg" {
		return l.Payload.Type
	}
	return l.Type
}

func (l *rolloutLine) hasUsage() bool {
	p := &l.Payload
	return p.Usage != nil || p.TokenUsage != nil || bytes.HasPrefix(l.Usage, []byte("{")) ||
		p.Info != nil && (p.Info.Total != nil || p.Info.Last != nil)
}

type payload struct {
	Type string `json:"type"`
	Role string `json:"role"`
	Item struct {
		Type string `json:"type"`
	} `json:"item"`

	ID              string          `json:"id"`
	SessionID       string          `json:"session_id"`
	ForkedFrom      string          `json:"forked_from_id"`
	Parent          string          `json:"parent_thread_id"`
	Source          json.RawMessage `json:"source"`
	FirstOwnOrdinal int64           `json:"subagent_history_start_ordinal"`
	Git             struct {
		Branch string `json:"branch"`
	} `json:"git"`

	TurnID   string `json:"turn_id"`
	Cwd      string `json:"cwd"`
	Model    string `json:"model"`
	Tier     string `json:"service_tier"`
	Settings struct {
		Model string `json:"model"`
		Tier  string `json:"service_tier"`
	} `json:"thread_settings"`

	ThreadID   string          `json:"thread_id"`
	ResponseID string          `json:"response_id"`
	Usage      *counts         `json:"usage"`
	TokenUsage *counts         `json:"token_usage"`
	Info       *tokenCountInfo `json:"info"`
}

// findParentThread returns the thread that spawned a sub-agent, or "" for any other thread, including a fork.
func (p *payload) findParentThread() string {
	var source struct {
		Subagent struct {
			Spawn struct {
				Parent string `json:"parent_thread_id"`
			} `json:"thread_spawn"`
		} `json:"subagent"`
	}
	if p.Parent != "" {
		return p.Parent
	}
	if err := json.Unmarshal(p.Source, &source); err != nil {
		return "" // The source of a top-level thread is a string.
	}
	return source.Subagent.Spawn.Parent
}

type tokenCountInfo struct {
	Model string  `json:"model"`
	Total *counts `json:"total_token_usage"`
	Last  *counts `json:"last_token_usage"`
}

// computeTokens returns the last request's tokens and the cumulative total. If one is absent, it is derived from previousTotal.
func (info *tokenCountInfo) computeTokens(previousTotal usage.Tokens) (tokens, total usage.Tokens, err error) {
	if info == nil {
		return tokens, total, extract.ErrUnknownSchema
	}
	if info.Total == nil {
		tokens, err = info.Last.toTokens()
		return tokens, previousTotal.Plus(tokens), err
	}
	total, err = info.Total.toTokens()
	switch {
	case err != nil:
	case info.Last != nil:
		tokens, err = info.Last.toTokens()
	case total.Total() < previousTotal.Total():
		tokens = total // The total was reset.
	default:
		tokens = total.Minus(previousTotal)
	}
	return tokens, total, err
}

// counts is usage as Codex reports it: Input includes the cache, and Output includes reasoning.
type counts struct {
	Input      *int64 `json:"input_tokens"`
	CacheRead  int64  `json:"cached_input_tokens"`
	CacheWrite int64  `json:"cache_write_input_tokens"`
	Output     *int64 `json:"output_tokens"`
}

func (c *counts) toTokens() (usage.Tokens, error) {
	if c == nil || c.Input == nil || c.Output == nil {
		return usage.Tokens{}, extract.ErrUnknownSchema
	}
	return extract.SplitPrompt(*c.Input, c.CacheRead, c.CacheWrite, *c.Output)
}

// decodeLine decodes text. Irrelevant line types reuse the same field names with other types, and are returned empty.
func decodeLine(text []byte) (*rolloutLine, error) {
	var line rolloutLine
	err := extract.Decode(text, &line)
	if errors.Is(err, extract.ErrUnknownSchema) {
		var header struct {
			Type    string `json:"type"`
			Payload struct {
				Type  string          `json:"type"`
				Usage json.RawMessage `json:"usage"`
			} `json:"payload"`
		}
		if err := json.Unmarshal(text, &header); err == nil {
			line.Type = header.Type
			line.Payload.Type = header.Payload.Type
			isRelevant := slices.Contains([]string{"session_meta", "turn_context", "token_count", "token_usage_record"}, line.getKind())
			if !isRelevant && (line.Type == "response_item" || header.Payload.Usage == nil) {
				return &rolloutLine{}, nil
			}
		}
	}
	line.time = extract.ParseTime(line.Timestamp)
	if line.Payload.Usage != nil {
		line.hasUnknownCount = extract.HasUnknownCount(extract.FindLastObject(text, `"usage":`), isUnknownCount)
	} else if line.Payload.Info != nil {
		line.hasUnknownCount = extract.HasUnknownCount(extract.FindLastObject(text, `"last_token_usage":`), isUnknownCount)
	}
	return &line, err
}

func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens", "reasoning_output_tokens", "total_tokens":
		return false
	}
	return extract.IsTokenName(name)
}

// isRelevantLine is the line filter. Most of a rollout is conversation items, which their first bytes identify.
func isRelevantLine(text []byte) bool {
	if extract.ContainsAny(text[:min(len(text), 120)], `"type":"response_item"`, `"type":"item_completed"`) {
		return extract.ContainsAny(text[:min(len(text), 320)], `"role":"assistant"`, `ReviewMode"`)
	}
	return extract.ContainsAny(text, `_usage"`, `"usage"`, `"token_count"`, `"token_usage_record"`, `"turn_context"`, `"session_meta"`,
		`"task_started"`, `"task_complete"`, `"turn_aborted"`, `"thread_settings_applied"`, `"assistant"`,
		`"compacted"`, `_review_mode"`)
}
