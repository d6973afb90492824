package logscan_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

const claudeLog = ".claude/projects/-work-shop/00000000-0000-4000-8000-000000000001.jsonl"

// formatClaudeLine returns a completed response with 10 input tokens.
func formatClaudeLine(id string, output any) string {
	return fmt.Sprintf(`{"parentUuid":null,"isSidechain":false,"cwd":"/work/shop","sessionId":"s1","gitBranch":"I1-x","type":"assistant",`+
		`"message":{"id":"msg_%s","model":"sonnet","content":[{"type":"text","text":"secret"}],"stop_reason":"end_turn",`+
		`"usage":{"input_tokens":10,"output_tokens":%v}},"requestId":"req_%[1]s","timestamp":"2027-01-02T10:00:00Z"}`+"\n", id, output)
}

func replaceText(text string, oldNew ...string) string {
	return strings.NewReplacer(oldNew...).Replace(text)
}

func TestClaude_MergesLinesOfOneRequest(t *testing.T) {
	for _, outputs := range listPermutations("9", "9", "159") {
		if len(outputs) < 3 {
			continue
		}
		home, cursors := t.TempDir(), logscan.Cursors{}
		var records []usage.Record
		for _, output := range outputs {
			appendFile(t, filepath.Join(home, claudeLog), formatClaudeLine("a", output))
			records = append(records, requireRecords(t, scanHome(t, home, cursors))...)
		}
		expectUsage(t, records, 1, usage.Tokens{Input: 10, Output: 159})
		expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 1, usage.Tokens{Input: 10, Output: 159})
	}
}

func TestClaude_SideChainSharesMessageKey(t *testing.T) {
	repeat := replaceText(formatClaudeLine("a", 5), "req_a", "req_b", `"isSidechain":false`, `"isSidechain":true`)
	r := requireRecords(t, scanText(t, formatClaudeLine("a", 5)+repeat+formatClaudeLine("c", 5)))
	if len(r) != 3 || r[0].MessageKey != r[1].MessageKey || r[0].MessageKey == r[2].MessageKey || r[0].SideChain || !r[1].SideChain {
		t.Errorf("actual %+v", r)
	}
}

func TestClaude_FallsBackToMessageID(t *testing.T) {
	text := replaceText(formatClaudeLine("a", 5)+formatClaudeLine("a", 7)+formatClaudeLine("b", 1), `"requestId":"req_a",`, "", `"requestId":"req_b",`, "")
	expectUsage(t, requireRecords(t, scanText(t, text)), 2, usage.Tokens{Input: 20, Output: 8})
}

func TestClaude_AdvisorIsSeparateRequest(t *testing.T) {
	line := formatClaudeLine("a", `5,"iterations":[{"type":"message","input_tokens":10,"output_tokens":5},`+
		`{"type":"advisor_message","model":"opus","input_tokens":100,"output_tokens":20}]`)
	requests := expectUsage(t, requireRecords(t, scanText(t, line+line)), 2, usage.Tokens{Input: 110, Output: 25})
	if advisor := requests[1]; advisor.Labels.Model != "opus" || advisor.Tokens.Input != 100 {
		t.Errorf("the advisor is %+v of %+v", advisor.Tokens, advisor.Labels)
	}
}

func TestClaude_UnfinishedRequestIsLowerBound(t *testing.T) {
	early := replaceText(formatClaudeLine("a", 3), `"end_turn"`, "null")
	for text, expected := range map[string]bool{early: true, early + formatClaudeLine("a", 9): false, formatClaudeLine("a", 9) + early: false} {
		if r := requireRecords(t, scanText(t, text)); len(r) != 1 || r[0].Labels.LowerBound != expected {
			t.Errorf("expected one request with LowerBound %v from %s", expected, text)
		}
	}
}

func TestClaude_ParsesPricingFields(t *testing.T) {
	line := formatClaudeLine("a", `5,"cache_read_input_tokens":7,"cache_creation_input_tokens":344239,"speed":"fast","service_tier":"priority",`+
		`"inference_geo":"US","cache_creation":{"ephemeral_1h_input_tokens":344139},"server_tool_use":{"web_search_requests":2}`)
	r := expectUsage(t, requireRecords(t, scanText(t, line)), 1, usage.Tokens{Input: 10, CacheRead: 7, CacheWrite: 100, CacheWrite1h: 344139, Output: 5})[0]
	expected := usage.Labels{Agent: "claude-code", Session: "s1", Model: "sonnet", Tier: "priority", Speed: "fast", Region: "us"}
	if *r.Labels != expected || r.WebSearches != 2 {
		t.Errorf("actual %+v and %d searches", r.Labels, r.WebSearches)
	}
}

func TestClaude_IgnoresTotalsAndQuotedLines(t *testing.T) {
	text := formatClaudeLine("a", 5) +
		`{"type":"user","toolUseResult":{"usage":{"input_tokens":900,"output_tokens":900}}}` + "\n" +
		`{"type":"cost-state","usage":{"input_tokens":900,"output_tokens":900}}` + "\n" +
		fmt.Sprintf(`{"type":"user","message":{"content":%q}}`, formatClaudeLine("q", 900)) + "\n" +
		replaceText(formatClaudeLine("e", 0), "sonnet", "<synthetic>", `"input_tokens":10`, `"input_tokens":0`)
	expectUsage(t, requireRecords(t, scanText(t, text)), 1, usage.Tokens{Input: 10, Output: 5})
}

func TestClaude_IgnoresMetadataFiles(t *testing.T) {
	home := t.TempDir()
	writeFile(t, filepath.Join(home, claudeLog), `{"type":"custom-title","customTitle":"x","sessionId":"s1"}`+"\n")
	writeFile(t, filepath.Join(home, ".claude/projects/p/s1/journal.jsonl"), `{"type":"started"}`+"\n")
	expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 0, usage.Tokens{})
}

func TestClaude_ForkCopyHasOriginalSession(t *testing.T) {
	r := requireRecords(t, scanText(t, replaceText(formatClaudeLine("a", 5), `"sessionId":"s1"`, `"sessionId":"fork","requestSessionId":"s1"`)))
	if len(r) != 1 || !r[0].Replayed || r[0].Labels.Session != "s1" {
		t.Errorf("actual %+v", r)
	}
}

func TestClaude_CompactionKeepsModelAcrossScans(t *testing.T) {
	home, cursors := t.TempDir(), logscan.Cursors{}
	path := filepath.Join(home, ".claude/projects/p/s1/subagents/model-calls/calls.jsonl.record")
	call := `{"type":"attachment","sessionId":"s1","timestamp":"2027-01-02T10:00:00Z","attachment":{"type":"model_call","source":"compact",%s}}` + "\n"
	writeFile(t, path, fmt.Sprintf(call, `"sent":{"model":"haiku"}`))
	expectUsage(t, requireRecords(t, scanHome(t, home, cursors)), 0, usage.Tokens{})
	appendFile(t, path, fmt.Sprintf(call, `"came":{"requestId":"r","isAnswered":true,"usage":{"input_tokens":4,"output_tokens":2}}`))
	if r := expectUsage(t, requireRecords(t, scanHome(t, home, cursors)), 1, usage.Tokens{Input: 4, Output: 2})[0]; r.Labels.Model != "haiku" {
		t.Errorf("the model is %q", r.Labels.Model)
	}
}

// formatClaudeResult returns the result of a run with runInput input tokens, in a session with sessionInput in total.
func formatClaudeResult(id string, runInput, sessionInput int) string {
	return fmt.Sprintf(`{"type":"result","subtype":"success","session_id":"s1","uuid":%q,"duration_api_ms":9,"usage":{"input_tokens":%d,"output_tokens":0},`+
		`"modelUsage":{"sonnet":{"inputTokens":%d,"outputTokens":0}}}`+"\n", id, runInput, sessionInput)
}

func TestClaude_SubtractsCumulativeTotals(t *testing.T) {
	runs := []string{formatClaudeResult("a", 10, 10), formatClaudeResult("b", 5, 30), formatClaudeResult("c", 0, 70)}
	dir := t.TempDir()
	for i, run := range runs {
		writeFile(t, filepath.Join(dir, fmt.Sprintf("%d.json", len(runs)-i)), run)
	}
	expectUsage(t, requireRecords(t, scanPaths(t, dir)), 3, usage.Tokens{Input: 70})
	expectUsage(t, requireRecords(t, scanText(t, strings.Join(runs, ""))), 3, usage.Tokens{Input: 70})
}

func TestClaude_TranscriptReducesRunTotal(t *testing.T) {
	total, transcript := requireRecords(t, scanText(t, formatClaudeResult("a", 25, 25))), requireRecords(t, scanText(t, formatClaudeLine("a", 0)+formatClaudeLine("b", 0)))
	expectUsage(t, slices.Concat(total, transcript), 3, usage.Tokens{Input: 25})
}
