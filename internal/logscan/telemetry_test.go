package logscan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"majordomus/usage"
)

// formatAttributes writes name=value pairs as OTLP does.
func formatAttributes(pairs string) string {
	var all []string
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		all = append(all, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, name, value))
	}
	return `"attributes":[` + strings.Join(all, ",") + "]"
}

func formatLogEvent(pairs string) string {
	return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1798900000000000000",` + formatAttributes(pairs) + "}]}]}]}\n"
}

func TestTelemetry_DeduplicatesWithLogs(t *testing.T) {
	for file, event := range map[string]string{
		formatClaudeLine("a", 5): "event.name=claude_code.api_request session.id=s1 request_id=req_a input_tokens=10 output_tokens=5",
		formatCodexStart(0, "t", "") + formatCodexRecord("a", 5): "event.name=codex.sse_event event.kind=response.completed conversation.id=t " +
			"input_token_count=10 output_token_count=5 tool_token_count=15",
		geminiStart + formatGeminiLine("a", 5): "event.name=gemini_cli.api_response session.id=s1 input_token_count=10 output_token_count=3 thoughts_token_count=2",
	} {
		written, sent := requireRecords(t, scanText(t, file)), requireRecords(t, scanText(t, formatLogEvent(event+" majordomus.task=I1")))
		for _, records := range [][]usage.Record{slices.Concat(sent, sent), slices.Concat(written, sent), slices.Concat(sent, written)} {
			if r := expectUsage(t, records, 1, usage.Tokens{Input: 10, Output: 5})[0]; r.Labels.Task.Name != "I1" {
				t.Errorf("%s: actual %+v", event, r.Labels)
			}
		}
	}
}

func TestTelemetry_IgnoresAggregateSpan(t *testing.T) {
	span := func(id, parent string, input int) string {
		return fmt.Sprintf(`{"traceId":"%032d","spanId":"%016s","parentSpanId":"%016s","endTimeUnixNano":"1798900000000000000",%s}`, 1, id, parent,
			formatAttributes(fmt.Sprintf("gen_ai.usage.input_tokens=%d gen_ai.usage.cache_read.input_tokens=1 gen_ai.usage.output_tokens=0", input)))
	}
	body := `{"resourceSpans":[{"scopeSpans":[{"spans":[` + span("1", "0", 20) + "," + span("2", "1", 10) + "," + span("3", "1", 10) + "]}]}]}"
	expectUsage(t, requireRecords(t, scanText(t, body)), 2, usage.Tokens{Input: 18, CacheRead: 2})
}
