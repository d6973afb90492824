package logscan_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/agents/gateway"
)

// expectLogUsage checks the usage of the log at path in a home directory, both in one scan and in one scan for each line.
func expectLogUsage(t *testing.T, path, text string, count int, expected usage.Tokens) []usage.Request {
	t.Helper()
	home, cursors := t.TempDir(), logscan.Cursors{}
	var records []usage.Record
	for line := range strings.Lines(text) {
		appendFile(t, filepath.Join(home, path), line)
		records = append(records, requireRecords(t, scanHome(t, home, cursors))...)
	}
	expectUsage(t, records, count, expected)
	return expectUsage(t, append(records, requireRecords(t, scanHome(t, home, nil))...), count, expected)
}

func TestClaude_GatewayShapes(t *testing.T) {
	line := formatClaudeLine("a", 5)
	gross := replaceText(line, `"end_turn"`, "null", `"input_tokens":10`, `"input_tokens":100`)
	expectLogUsage(t, claudeLog, gross+formatClaudeLine("a", `9,"cache_read_input_tokens":90`), 1, usage.Tokens{Input: 10, CacheRead: 90, Output: 9})

	first := replaceText(line, `"requestId":"req_a",`, "")
	second := replaceText(first, `"input_tokens":10`, `"input_tokens":20`, "10:00:00", "10:01:00")
	expectLogUsage(t, claudeLog, first+first+second+replaceText(second, "10:01:00", "10:01:02"), 2, usage.Tokens{Input: 30, Output: 10})
}

func TestClaude_IterationsReplaceTheirSum(t *testing.T) {
	const iteration = `{"type":"message","input_tokens":5,"cache_read_input_tokens":150000,"output_tokens":1}`
	line := formatClaudeLine("a", `2,"cache_read_input_tokens":300000,"iterations":[`+iteration+","+iteration+"]")
	requests := expectLogUsage(t, claudeLog, formatClaudeLine("a", 1)+line, 2, usage.Tokens{Input: 10, CacheRead: 300000, Output: 2})
	if prompt := requests[0].Tokens.Prompt(); prompt != 150005 {
		t.Errorf("the first iteration has a prompt of %d tokens", prompt)
	}
}

func TestScanHome_FindsDesktopAndXcodeLogs(t *testing.T) {
	const desktop, xcode = "/Claude/local-agent-mode-sessions/o/local_1/", "Library/Developer/Xcode/CodingAssistant/"
	home := t.TempDir()
	for _, path := range []string{
		".config" + desktop + ".claude/projects/p/a.jsonl", "Library/Application Support" + desktop + ".claude/projects/p/a.jsonl",
		xcode + "ClaudeAgentConfig/projects/p/a.jsonl", ".config" + desktop + "audit.jsonl",
	} {
		writeFile(t, filepath.Join(home, path), formatClaudeLine(path, 1))
	}
	writeFile(t, filepath.Join(home, xcode, "codex/sessions/a.jsonl"), formatCodexStart(0, "t", "")+formatCodexRecord("r", 1))
	expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 4, usage.Tokens{Input: 40, Output: 4})
}

func TestParsers_ReportUnknownCounts(t *testing.T) {
	for field, expectedCount := range map[string]int{`"new_tokens":7`: 1, `"new_tokens":0`: 0, `"input_details":{"text_tokens":7}`: 0} {
		output := "1," + field
		for _, text := range []string{
			formatClaudeLine("a", output), formatCodexStart(0, "t", "") + formatCodexRecord("r", output), geminiStart + formatGeminiLine("a", output),
			fmt.Sprintf(`{"info":{"id":"ses_a"},"messages":[{"info":%s}]}`, formatOpencodeMessage(opencodeEpoch, output)),
		} {
			if records, unread := collectResults(scanText(t, text)); len(records) != 1 || len(unread) != expectedCount {
				t.Errorf("%s: actual %d records, and unread %+v", text, len(records), unread)
			}
		}
	}
}

func TestCodex_ReportedShapes(t *testing.T) {
	start := formatCodexStart(0, "t", "")
	formatEvent := func(payload string) string { return formatCodexLine(7, "event_msg", payload) }
	reply := formatCodexLine(7, "response_item", `"type":"message","role":"assistant"`) + formatEvent(`"type":"task_complete"`)
	migrated := formatCodexStart(0, "t", `,"parent_thread_id":"p","subagent_history_start_ordinal":9`) + formatCodexCount(0, 90, 90) + formatCodexCount(5, 10, 100)
	for name, test := range map[string]struct {
		text  string
		count int
		input int64
	}{
		"count before record": {start + formatCodexCount(5, 10, 10) + formatCodexRecord("a", 0) + formatCodexCount(6, 10, 20) + formatCodexRecord("b", 0), 2, 20},
		"review":              {start + formatEvent(`"type":"exited_review_mode"`) + reply, 0, 0},
		"imported session":    {start + formatEvent(`"type":"task_started","turn_id":"external-import-turn-1"`) + reply, 0, 0},
		"migrated sub-agent":  {replaceText(migrated, `{"timestamp"`, `{"ordinal":1,"timestamp"`), 1, 10},
		"joined rollouts":     {start + formatCodexCount(5, 10, 10) + formatCodexStart(10, "u", "") + formatCodexCount(15, 10, 10), 2, 20},
		"omitted request":     {start + formatCodexCount(5, 10, 10) + formatCodexCount(9, 10, 50), 3, 50},
		"restarted total":     {start + formatCodexCount(5, 90, 90) + formatCodexCount(7, 5, 5) + formatCodexCount(9, 10, 100), 3, 105},
		"compaction":          {start + formatCodexCount(5, 10, 10) + formatCodexLine(7, "compacted", ""), 2, 10},
	} {
		t.Run(name, func(t *testing.T) {
			expectLogUsage(t, codexLog, test.text, test.count, usage.Tokens{Input: test.input})
		})
	}
}

func TestGemini_TotalShowsNetInput(t *testing.T) {
	for total, input := range map[int]int64{15: 6, 19: 10} {
		expectLogUsage(t, geminiLog, geminiStart+formatGeminiLine("a", fmt.Sprintf(`5,"cached":4,"total":%d`, total)), 1, usage.Tokens{Input: input, CacheRead: 4, Output: 5})
	}
}

func TestOpencode_ReadsStepsAndUpgradedDatabase(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "moved.db"), "")
	db, err := sql.Open("sqlite", path)
	requireNoError(t, err)
	const step = `{"type":"step-finish","tokens":{"input":10,"output":%d}}`
	_, err = db.Exec(fmt.Sprintf(`CREATE TABLE session_v2 (id, parent_id, directory, time_created); CREATE TABLE part (message_id, data);
		CREATE TABLE message (id, session_id, time_created, time_updated, data); CREATE TABLE session_message (session_id, type, time_created, time_updated, data);
		INSERT INTO message VALUES ('m', 's', 5, 6, '%s'); INSERT INTO part VALUES ('m', '%s'), ('m', '%s');
		INSERT INTO session_message VALUES ('s', 'assistant', 5, 9, '%s'), ('s', 'compaction', 7, 9, '%s'), ('s', 'compaction', 8, 9, '{}')`,
		formatOpencodeMessage(opencodeEpoch, 1), fmt.Sprintf(step, 2), fmt.Sprintf(step, 1),
		formatOpencodeMessage(opencodeEpoch, 3), formatOpencodeMessage(opencodeEpoch+1, 40)))
	requireNoError(t, err)
	requireNoError(t, db.Close())
	home := newHome(t.TempDir())
	home.Getenv = func(name string) string { return map[string]string{"OPENCODE_DB": path}[name] }
	found, err := logscan.ScanHome(home, logscan.Cursors{}, nil, nil)
	requireNoError(t, err)
	expectUsage(t, requireRecords(t, found), 3, usage.Tokens{Input: 30, Output: 43})
}

const (
	spendRow = `{"request_id":"a","startTime":"2027-01-02T10:00:00.123000","model":"m","spend":0.05,"prompt_tokens":100,"completion_tokens":5,` +
		`"user":"secret@example.com","request_tags":"[\"task:I1\"]","metadata":{"usage_object":{"prompt_tokens_details":{"cached_tokens":60}}}}`
	activityTable = "generation_id,created_at,cost_total,tokens_prompt,tokens_completion,tokens_cached,model_permaslug,api_key_name,user\n" +
		"a,2027-01-02 10:00:00.123,0.05,100,5,60,m,task:I1,secret@example.com\n"
	spendTable = "request_id,startTime,model,spend,prompt_tokens,completion_tokens,request_tags,metadata\n" +
		`a,2027-01-02 10:00:00,m,0.05,100,5,task:I1,"{""usage_object"":{""cache_read_input_tokens"":60}}"` + "\n"
	invocationLine = `{"schemaType":"ModelInvocationLog","requestId":"a","timestamp":"2027-01-02T10:00:00Z","modelId":"m","requestMetadata":{"task":"I1"},` +
		`"input":{"inputTokenCount":40,"inputBodyJson":"secret"},"output":{"outputTokenCount":5,"outputBodyJson":[{"message":{"usage":{"cache_read_input_tokens":60}}}]}}` + "\n"
)

func TestGateways_AcceptFormatVariants(t *testing.T) {
	page := `{"data": [` + spendRow + "],\n" + `"page": 1, "total_pages": 2}`
	cacheHit := replaceText(spendRow, `"a"`, `"b","cache_hit":"True"`)
	for _, text := range []string{
		spendRow, "\ufeff[\r\n" + spendRow + ",\r\n" + cacheHit + "]\r\n", page + page, invocationLine, compressGzip(t, invocationLine+invocationLine),
		replaceText(spendRow, ":100,", ":100.0,", ":5,", `:"5",`), replaceText(invocationLine, "T10:00:00Z", " 10:00:00", ":40,", `:"40",`),
		spendTable, activityTable, "\ufeffActivity\r\n" + replaceText(activityTable, ",", ";", "0.05", "0,05", "\n", "\r\n;;\r\n", "cost_total", "Cost Total"),
	} {
		request := expectUsage(t, requireRecords(t, scanText(t, text)), 1, usage.Tokens{Input: 40, CacheRead: 60, Output: 5})[0]
		isBilled := request.Cost.Billed.Decimal.String() == "0.05" || request.Labels.Agent == "bedrock"
		if !isBilled || request.Labels.Task.Name != "I1" || strings.Contains(fmt.Sprint(request.Labels, request.Cost), "secret") {
			t.Errorf("%s: actual %+v and %+v", text, request.Labels, request.Cost)
		}
	}
}

func TestImport_RejectsInvalidSecondLine(t *testing.T) {
	withID := replaceText(genericLine, "{", `{"id":"1",`)
	for _, text := range []string{
		"[" + spendRow + ",\n" + spendRow[:50], spendRow + "\n" + replaceText(spendRow, ":100", ":-1"), replaceText(activityTable, ",100,", ",x,"),
		invocationLine + replaceText(invocationLine, `"a"`, `""`),
		replaceText(genericTable, ",5\n", "\n"), replaceText(genericTable, "output", "completion"), withID + replaceText(withID, "1200", "7"),
	} {
		path := writeFile(t, filepath.Join(t.TempDir(), "usage.txt"), text)
		if _, err := logscan.ScanPaths([]string{path}, nil, nil); err == nil || !strings.Contains(err.Error(), path+":2") {
			t.Errorf("%s: actual %v", text, err)
		}
	}
}

func FuzzLiteLLM(f *testing.F) {
	fuzzSource(f, &gateway.LiteLLM, "log", spendRow, `{"data":[`+spendRow+"]}", spendTable)
}

func FuzzOpenRouter(f *testing.F) { fuzzSource(f, &gateway.OpenRouter, "log", activityTable) }

func FuzzBedrock(f *testing.F) { fuzzSource(f, &gateway.Bedrock, "log", invocationLine) }
