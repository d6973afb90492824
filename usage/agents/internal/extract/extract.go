// Package extract contains the code that all parsers share: validation of
// requests, JSON decoding, resumable scanning and format detection.
package extract

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// Error is the reason why data that may contain usage could not be parsed.
type Error string

func (e Error) Error() string { return string(e) }

// The errors that any parser can report.
const (
	ErrInvalidJSON   Error = "invalid JSON"
	ErrTooLong       Error = "too long to read"
	ErrUnknownSchema Error = "usage in an unknown structure"
	ErrInvalidCounts Error = "invalid token counts"
	ErrInvalidTime   Error = "a missing or out-of-range timestamp"
	ErrInvalidName   Error = "a session, model or service name that is too long or not printable"
	ErrMissingID     Error = "a request with no id"
	ErrUnknownFormat Error = "a log in an unknown format"
	ErrNoUsage       Error = "responses with no usage"
)

// Collector accumulates the result of parsing Log.
type Collector struct {
	usage.ParseResult
	Log usage.Log
	// Agent is the default agent of unread entries.
	Agent  string
	labels map[usage.Labels]*usage.Labels
	// recentLabels avoids the map lookup for most records.
	recentLabels [2]*usage.Labels
}

// AddRecord appends record with labels, or returns an error if its counts, time or names are invalid.
func (c *Collector) AddRecord(record usage.Record, labels usage.Labels) (err error) {
	if !record.Tokens.IsValid() {
		return ErrInvalidCounts
	}
	if !record.Time.IsPlausible() {
		return ErrInvalidTime
	}
	record.Labels, err = c.InternLabels(labels)
	if err == nil {
		c.Records = append(c.Records, record)
	}
	return err
}

// InternLabels returns the collector's single copy of labels, whose strings do not alias the log's buffer.
func (c *Collector) InternLabels(labels usage.Labels) (*usage.Labels, error) {
	for _, recent := range c.recentLabels {
		if recent != nil && recent.LowerBound == labels.LowerBound && *recent == labels {
			return recent, nil
		}
	}
	shared := c.labels[labels]
	if shared == nil {
		shared = new(labels)
		for _, name := range []*string{&shared.Agent, &shared.Session, &shared.Thread, &shared.Model, &shared.Tier, &shared.Speed, &shared.Region} {
			if !isValidName(*name) {
				return nil, ErrInvalidName
			}
			*name = strings.Clone(*name)
		}
		if c.labels == nil {
			c.labels = map[usage.Labels]*usage.Labels{}
		}
		c.labels[*shared] = shared
	}
	c.recentLabels = [2]*usage.Labels{shared, c.recentLabels[0]}
	return shared, nil
}

// ReportError appends unread with err as its reason. It does nothing if err is nil.
func (c *Collector) ReportError(err error, unread usage.Unread) {
	if err == nil {
		return
	}
	unread.Path = c.Log.Path
	unread.Reason = err.Error()
	if unread.Agent == "" {
		unread.Agent = c.Agent
	}
	if !unread.Time.IsPlausible() {
		unread.Time = usage.NewInstant(c.Log.Modified)
	}
	if !isValidName(unread.Session) {
		unread.Session = ""
	}
	c.Unread = append(c.Unread, unread)
}

// ParseWithFormatCheck calls parse, and reports log as unread if it yields nothing and isKnown
// rejects it. This detects a format that changed so much that parse filters out every line.
func ParseWithFormatCheck(
	log usage.Log, agent string, isKnown func(path string, head []byte) bool, parse func(usage.Log) (usage.ParseResult, error),
) (usage.ParseResult, error) {
	if log.From.Offset > 0 {
		return parse(log)
	}
	head, err := PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	head = bytes.TrimSpace(head)
	result := Collector{Log: log, Agent: agent}
	result.ParseResult, err = parse(log)
	if result.Next.Offset > 0 && len(head) > 0 && len(result.Records)+len(result.Unread) == 0 && !isKnown(log.Path, head) {
		result.ReportError(ErrUnknownFormat, usage.Unread{Line: 1})
	}
	return result.ParseResult, err
}

func isValidName(name string) bool {
	return len(name) <= usage.MaxNameBytes && finding.Sanitize(name) == name
}

// AreValidCounts reports whether every count is between 0 and [usage.MaxTokenCount].
func AreValidCounts(counts ...int64) bool {
	return !slices.ContainsFunc(counts, func(count int64) bool { return count < 0 || count > usage.MaxTokenCount })
}

// SplitPrompt returns the disjoint counts of a request whose prompt count includes cacheRead and cacheWrite.
func SplitPrompt(prompt, cacheRead, cacheWrite, output int64) (usage.Tokens, error) {
	if !AreValidCounts(prompt, cacheRead, cacheWrite, output) || cacheRead+cacheWrite > prompt {
		return usage.Tokens{}, ErrInvalidCounts
	}
	return usage.Tokens{Input: prompt - cacheRead - cacheWrite, CacheRead: cacheRead, CacheWrite: cacheWrite, Output: output}, nil
}

// FormatTokens returns "input,cache reads,cache writes,output". It is a part of stored keys and must not change.
func FormatTokens(tokens usage.Tokens) string {
	text := make([]byte, 0, 48)
	for _, count := range [...]int64{tokens.Input, tokens.CacheRead, tokens.CacheWrite + tokens.CacheWrite1h, tokens.Output} {
		text = append(strconv.AppendInt(text, count, 10), ',')
	}
	return string(text[:len(text)-1])
}

// ParseTime parses RFC 3339. It returns 0, which is not a plausible time, for any other text.
func ParseTime(text string) usage.Instant {
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0
	}
	return usage.NewInstant(parsed)
}

// NewAgentEstimate returns an agent's own cost estimate, rounded to remove floating-point
// error. It returns nil for 0, which agents report when they have no price.
func NewAgentEstimate(usd float64) *usage.SourceCost {
	if usd > 0 && usd <= usage.MaxTokenCount {
		return &usage.SourceCost{AgentEstimate: decimal.NewNullDecimal(decimal.NewFromFloat(usd).Round(12))}
	}
	return nil
}

// NormalizeOpenAITier returns the label value of an OpenAI service tier.
func NormalizeOpenAITier(name string) string {
	if tier := usage.NormalizeService(name); tier != "fast" {
		return tier
	}
	return "priority"
}
