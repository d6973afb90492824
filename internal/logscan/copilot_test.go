package logscan_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/agents/copilotcli"
	"majordomus/usage/agents/copilotvscode"
)

const (
	copilotCounts = `"model":"sonnet","inputTokens":100,"cacheReadTokens":60,"cacheWriteTokens":30,"outputTokens":5`
	chatPath      = ".config/Code/User/workspaceStorage/a1/chatSessions/chat.jsonl"
	// chatStart has one turn, which started at opencodeEpoch.
	chatStart = `{"kind":0,"v":{"sessionId":"chat","requests":[{"requestId":"r1","timestamp":1798900000000,"modelId":"copilot/claude-sonnet-4.5"}]}}` + "\n"
)

// copilotTokens are the disjoint counts of copilotCounts.
var copilotTokens = usage.Tokens{Input: 10, CacheRead: 60, CacheWrite: 30, Output: 5}

// formatTestTime returns the time that is second seconds after opencodeEpoch.
func formatTestTime(second int) string { return usage.Instant(opencodeEpoch + 1000*second).String() }

func formatCopilotEvent(second int, eventType, data string) string {
	return fmt.Sprintf(`{"type":%q,"data":{%s},"id":"e%d","timestamp":%q}`+"\n", eventType, data, second, formatTestTime(second))
}

func formatCopilotStart(second int, session string) string {
	return formatCopilotEvent(second, "session.start", `"sessionId":"`+session+`","context":{"cwd":"/work/shop","branch":"cart"}`)
}

func formatCopilotCall(second int, responseID, extraFields string) string {
	return formatCopilotEvent(second, "session.usage_record", `"usage":{`+copilotCounts+`,"apiCallId":"`+responseID+`"`+extraFields+`}`)
}

func formatCopilotShutdown(second, callCount int) string {
	return formatCopilotEvent(second, "session.shutdown", fmt.Sprintf(
		`"modelMetrics":{"sonnet":{"usage":{"inputTokens":%d,"cacheReadTokens":%d,"cacheWriteTokens":%d,"outputTokens":%d}}}`,
		100*callCount, 60*callCount, 30*callCount, 5*callCount))
}

func writeCopilotEvents(t *testing.T, home, session, text string) string {
	return writeFile(t, filepath.Join(home, ".copilot/session-state", session, "events.jsonl"), text)
}

func multiplyTokens(tokens usage.Tokens, factor int) (product usage.Tokens) {
	for range factor {
		product.Add(&tokens)
	}
	return product
}

// executeSQL runs statements on the database at path, which it creates if necessary.
func executeSQL(t testing.TB, path, statements string) {
	t.Helper()
	appendFile(t, path, "")
	db, err := sql.Open("sqlite", path)
	requireNoError(t, err)
	defer db.Close()
	_, err = db.Exec("PRAGMA synchronous = off;" + statements)
	requireNoError(t, err)
}

// formatSpans returns an OTLP body with one span for each of attributeLists, which have NAME=VALUE items separated by spaces.
func formatSpans(service string, second int, attributeLists ...string) string {
	var spans []string
	for i, list := range attributeLists {
		var attributes []string
		for item := range strings.FieldsSeq(list) {
			name, value, _ := strings.Cut(item, "=")
			attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, name, value))
		}
		spans = append(spans, fmt.Sprintf(`{"traceId":"%032x","spanId":"%016x","endTimeUnixNano":"%d000000","attributes":[%s]}`,
			second+1, i+1, opencodeEpoch+1000*second, strings.Join(attributes, ",")))
	}
	return fmt.Sprintf(`{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%q}}]},"scopeSpans":[{"spans":[%s]}]}]}`+"\n",
		service, strings.Join(spans, ","))
}

const spanCounts = " gen_ai.response.model=sonnet gen_ai.usage.input_tokens=100 gen_ai.usage.cache_read.input_tokens=60" +
	" gen_ai.usage.cache_creation.input_tokens=30 gen_ai.usage.output_tokens=5"

func TestCopilotCLI_CountsCallsAndCompactionsOnceAcrossForks(t *testing.T) {
	home := t.TempDir()
	history := formatCopilotCall(1, "a", `,"copilotUsage":{"totalNanoAiu":2500000000}`) +
		formatCopilotEvent(2, "subagent.completed", `"totalTokens":900`) +
		formatCopilotEvent(3, "model.model_call_success", `"modelCall":{"request_id":"q","api_id":"b"}`) +
		formatCopilotEvent(4, "session.compaction_complete", `"requestId":"q","compactionTokensUsed":{`+copilotCounts+`}`) +
		formatCopilotShutdown(5, 2)
	writeCopilotEvents(t, home, "fork", formatCopilotStart(10, "fork")+history+formatCopilotCall(11, "c", ""))
	writeCopilotEvents(t, home, "main", formatCopilotStart(0, "main")+history)
	requests := expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 3, multiplyTokens(copilotTokens, 3))
	for i, expected := range []string{"main", "main", "fork"} {
		if actual := requests[i].Labels.Session; actual != expected {
			t.Errorf("request %d: actual session %q, expected %q", i, actual, expected)
		}
	}
	if actual := requests[0].Cost.AgentEstimate.Decimal.String(); actual != "0.025" {
		t.Errorf("actual $%s for 2.5 credits, expected $0.025", actual)
	}
}

func TestCopilotCLI_ResumedScanKeepsTheLatestContext(t *testing.T) {
	home := t.TempDir()
	cursors := logscan.Cursors{}
	path := writeCopilotEvents(t, home, "main", formatCopilotStart(0, "main")+
		formatCopilotEvent(1, "session.resume", `"context":{"cwd":"/work/shop/api","branch":"refunds"}`))
	scanHome(t, home, cursors)
	appendFile(t, path, formatCopilotCall(2, "a", ""))
	records := requireRecords(t, scanHome(t, home, cursors))
	if len(records) != 1 || records[0].Dir != "/work/shop/api" || records[0].Branch != "refunds" || records[0].Labels.Session != "main" {
		t.Errorf("actual %+v, expected one request of main in /work/shop/api on refunds", records)
	}
}

func TestCopilotCLI_OlderVersionsUseTheDatabaseAndTheTotals(t *testing.T) {
	home := t.TempDir()
	legacyCompaction := formatCopilotEvent(3, "session.compaction_complete", `"compactionTokensUsed":{"input":100,"cachedInput":60,"output":5}`)
	expectUsage(t, requireRecords(t, scanText(t, formatCopilotStart(0, "old")+legacyCompaction)), 1, usage.Tokens{Input: 40, CacheRead: 60, Output: 5})

	path := writeCopilotEvents(t, home, "old", formatCopilotStart(0, "old")+formatCopilotShutdown(2, 1)+formatCopilotShutdown(9, 3))
	total := expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 1, multiplyTokens(copilotTokens, 3))[0]
	if !total.Labels.LowerBound {
		t.Error("expected the total to be a lower bound")
	}

	insertRow := func(second int) {
		executeSQL(t, filepath.Join(home, ".copilot/session-store.db"), fmt.Sprintf(`CREATE TABLE IF NOT EXISTS sessions AS SELECT 'old' id, '/work/shop' cwd;
			CREATE TABLE IF NOT EXISTS assistant_usage_events (id INTEGER PRIMARY KEY, created_at, session_id, model, input_tokens,
				cache_read_tokens, cache_write_tokens, output_tokens, total_nano_aiu);
			INSERT INTO assistant_usage_events VALUES (NULL, '%s', 'old', 'sonnet', 100, 60, 30, 4, NULL)`, formatTestTime(second)))
	}
	insertRow(1)
	insertRow(8)
	expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 3, multiplyTokens(copilotTokens, 3))

	// After an upgrade, a row repeats its event.
	insertRow(20)
	writeFile(t, path, formatCopilotStart(0, "old")+formatCopilotCall(20, "a", ""))
	expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 3, multiplyTokens(copilotTokens, 3).Minus(usage.Tokens{Output: 2}))
}

func TestCopilotCLI_ChatSpansRepeatEventsAndAgentSpansAreSkipped(t *testing.T) {
	const session = " gen_ai.conversation.id=main"
	records := requireRecords(t, scanText(t, formatSpans("github-copilot", 1,
		"gen_ai.operation.name=invoke_agent"+session+spanCounts,
		"gen_ai.operation.name=chat gen_ai.response.id=a github.copilot.nano_aiu=1000000000"+session+spanCounts,
		"gen_ai.operation.name=chat gen_ai.response.id=b"+session+spanCounts)))
	records = append(records, requireRecords(t, scanText(t, formatCopilotStart(0, "main")+formatCopilotCall(1, "a", "")))...)
	request := expectUsage(t, records, 2, multiplyTokens(copilotTokens, 2))[0]
	if request.Labels.Agent != "copilot-cli" || request.Cost.AgentEstimate.Decimal.String() != "0.01" {
		t.Errorf("actual %+v for %+v, expected copilot-cli and $0.01", request.Labels, request.Cost)
	}
}

func formatChatField(index int, name string, value any) string {
	return fmt.Sprintf(`{"kind":1,"k":["requests",%d,%q],"v":%v}`+"\n", index, name, value)
}

func formatSecondChatTurn(second int, truncation string) string {
	return fmt.Sprintf(`{"kind":2,"k":["requests"],%s"v":[{"requestId":"r2","timestamp":%d,"modelId":"copilot/gpt-5","promptTokens":20,"completionTokens":2}]}`+"\n",
		truncation, opencodeEpoch+1000*second)
}

func scanChat(t *testing.T, workspace, chat string) logscan.Result {
	home := t.TempDir()
	writeFile(t, filepath.Join(home, chatPath, "../../workspace.json"), workspace)
	writeFile(t, filepath.Join(home, chatPath), chat)
	return scanHome(t, home, nil)
}

func TestCopilotVSCode_ReplaysTheJournal(t *testing.T) {
	counted := chatStart + formatChatField(0, "promptTokens", 50) + formatChatField(0, "promptTokens", 100) + formatChatField(0, "completionTokens", 5)
	for name, c := range map[string]struct {
		journal      string
		requestCount int
		expected     usage.Tokens
	}{
		"in progress":      {chatStart, 0, usage.Tokens{}},
		"failed":           {chatStart + formatChatField(0, "result", `{"errorDetails":{}}`), 0, usage.Tokens{}},
		"updated":          {counted, 1, usage.Tokens{Input: 100, Output: 5}},
		"counts in result": {chatStart + formatChatField(0, "result", `{"metadata":{"promptTokens":7,"outputTokens":3}}`), 1, usage.Tokens{Input: 7, Output: 3}},
		"appended":         {counted + formatSecondChatTurn(60, "") + formatChatField(1, "completionTokens", 4), 2, usage.Tokens{Input: 120, Output: 9}},
		"undone":           {counted + formatSecondChatTurn(60, `"i":0,`) + formatChatField(0, "completionTokens", 4), 2, usage.Tokens{Input: 120, Output: 9}},
		"deleted":          {counted + `{"kind":3,"k":["requests",0,"promptTokens"]}` + "\n", 1, usage.Tokens{Input: 100, Output: 5}},
		"snapshot again":   {counted + chatStart, 1, usage.Tokens{Input: 100, Output: 5}},
		"another agent's":  {strings.Replace(counted, "copilot/", "copilotcli/", 1), 0, usage.Tokens{}},
		"byte order mark":  {"\ufeff" + strings.ReplaceAll(counted, "\n", "\r\n"), 1, usage.Tokens{Input: 100, Output: 5}},
		"one document": {
			`{"sessionId":"chat","requests":[{"requestId":"r1","timestamp":1798900000000,"promptTokens":7,"completionTokens":3}]}`,
			1, usage.Tokens{Input: 7, Output: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expectUsage(t, requireRecords(t, scanChat(t, `{"folder":"file:///work/shop"}`, c.journal)), c.requestCount, c.expected)
			expectUsage(t, requireRecords(t, scanText(t, c.journal)), c.requestCount, c.expected)
		})
	}
}

func TestCopilotVSCode_FinishedTurnWithoutCountsIsUnknown(t *testing.T) {
	request := expectUsage(t, requireRecords(t, scanText(t, chatStart+formatChatField(0, "result", "{}"))), 1, usage.Tokens{})[0]
	if !request.Labels.Uncounted {
		t.Errorf("actual %+v, expected Uncounted", request.Labels)
	}
}

func TestCopilotVSCode_FindsTheWorkspaceDirectory(t *testing.T) {
	workspaceFile := writeFile(t, filepath.Join(t.TempDir(), "a.code-workspace"), `{"folders": [{"path": "shop"}, /* second */ {"path": "docs"},]}`)
	for workspace, expected := range map[string]string{
		`{"folder":"file:///work/my%20shop"}`:                            "/work/my shop",
		`{"folder":"file:///c%3A/work/shop"}`:                            "c:/work/shop",
		`{"folder":"vscode-remote://wsl%2Bubuntu/work/shop"}`:            "/work/shop",
		`{"workspace":"file://` + filepath.ToSlash(workspaceFile) + `"}`: filepath.ToSlash(filepath.Join(workspaceFile, "../shop")),
	} {
		records := requireRecords(t, scanChat(t, workspace, chatStart+formatChatField(0, "promptTokens", 1)))
		if len(records) != 1 || records[0].Dir != expected {
			t.Errorf("%s: actual %+v, expected one request in %s", workspace, records, expected)
		}
	}
}

func TestCopilotVSCode_SpansReplaceOnlyTheirOwnTurn(t *testing.T) {
	records := requireRecords(t, scanText(t, chatStart+formatChatField(0, "promptTokens", 1000)+formatSecondChatTurn(60, "")))
	records = append(records, requireRecords(t, scanText(t, formatSpans("copilot-chat", 70,
		"gen_ai.operation.name=invoke_agent github.copilot.git.branch=cart copilot_chat.chat_session_id=chat"+spanCounts,
		"gen_ai.operation.name=chat gen_ai.response.id=a gen_ai.conversation.id=other copilot_chat.chat_session_id=chat"+spanCounts,
		"gen_ai.operation.name=chat gen_ai.response.id=b copilot_chat.chat_session_id=call copilot_chat.parent_chat_session_id=chat"+spanCounts)))...)
	if actual := records[len(records)-1].Branch; actual != "cart" {
		t.Errorf("actual branch %q, expected that of the trace's root span", actual)
	}
	for _, request := range expectUsage(t, records, 3, multiplyTokens(copilotTokens, 2).Plus(usage.Tokens{Input: 1000})) {
		if request.Labels.Agent != "copilot-vscode" || request.Labels.Session != "chat" {
			t.Errorf("actual %+v, expected the session chat of copilot-vscode", request.Labels)
		}
	}
}

func FuzzCopilotCLI(f *testing.F) {
	fuzzSource(f, copilotcli.Descriptor.Logs, "events.jsonl", formatCopilotStart(0, "s")+formatCopilotShutdown(1, 1)+formatCopilotCall(2, "a", ""))
}

func FuzzCopilotVSCode(f *testing.F) {
	fuzzSource(f, copilotvscode.Descriptor.Logs, "chat.jsonl", chatStart+formatChatField(0, "copilotCredits", 1.5)+formatSecondChatTurn(1, `"i":0,`))
}
