package logscan_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/agents/cline"
	"majordomus/usage/agents/kilo"
	"majordomus/usage/agents/pi"
	"majordomus/usage/agents/qwen"
)

const (
	piUsage   = `"usage":{"input":10,"output":5,"cacheRead":60,"cacheWrite":30,"cacheWrite1h":20,"reasoning":2,"cost":{"total":9}}`
	qwenChats = ".qwen/projects/-work-shop/chats/"
)

func formatPiStart(second int, session string) string {
	return fmt.Sprintf(`{"type":"session","id":%q,"timestamp":%q,"cwd":"/work/shop"}`+"\n", session, formatTestTime(second))
}

func formatPiMessage(second int, fields string) string {
	return fmt.Sprintf(`{"type":"message","id":"0000000a","timestamp":%q,"message":{"role":"assistant","model":"sonnet",%s}}`+"\n", formatTestTime(second), fields)
}

func TestPi_CountsMessagesAndSummariesOnceAcrossForks(t *testing.T) {
	home := t.TempDir()
	history := formatPiMessage(1, piUsage+`,"responseId":"a"`) + formatPiMessage(2, piUsage) + formatPiMessage(3, piUsage) +
		formatPiMessage(4, `"usage":{"input":0,"output":0},"stopReason":"error"`) +
		fmt.Sprintf(`{"type":"compaction","id":"0000000b","timestamp":%q,%s}`+"\n", formatTestTime(5), piUsage)
	writeFile(t, filepath.Join(home, ".pi/agent/sessions/--work-shop--/fork.jsonl"), formatPiStart(10, "fork")+history)
	writeFile(t, filepath.Join(home, ".pi/agent/sessions/--work-shop--/main.jsonl"), formatPiStart(0, "main")+history)
	expected := usage.Tokens{Input: 40, CacheRead: 240, CacheWrite: 40, CacheWrite1h: 80, Output: 20}
	for _, found := range []logscan.Result{scanHome(t, home, nil), scanPaths(t, home)} {
		for _, request := range expectUsage(t, requireRecords(t, found), 4, expected) {
			if request.Labels.Session != "main" || request.Labels.Model != "sonnet" || request.Cost != nil {
				t.Errorf("actual %+v for %+v, expected the session main, the model sonnet and no cost", request.Labels, request.Cost)
			}
		}
	}
}

func formatQwenLine(second int, session, fields string) string {
	return fmt.Sprintf(`{"uuid":"u%d","sessionId":%q,"timestamp":%q,"cwd":"/work/shop","gitBranch":"cart",%s}`+"\n", second, session, formatTestTime(second), fields)
}

func formatQwenResponse(responseID string) string {
	return `"systemPayload":{"uiEvent":{"event.name":"qwen-code.api_response","response_id":"` + responseID + `","model":"qwen",` +
		`"input_token_count":100,"cached_content_token_count":60,"output_token_count":5,"thoughts_token_count":2}}`
}

const (
	qwenMessage = `"message":{"parts":[]},"model":"qwen","usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":5}`
	qwenRun     = `{"sessionId":"main","project":"/work/shop","startTime":1798900000000,"timestamp":1798900005000,` +
		`"models":{"qwen":{"inputTokens":107,"cachedTokens":60,"outputTokens":8}}}` + "\n"
)

func TestQwen_CountsResponsesOnceAndAddsTheRestOfARun(t *testing.T) {
	home := t.TempDir()
	writeFile(t, filepath.Join(home, qwenChats, "main.telemetry.json"), formatQwenLine(1, "main", formatQwenResponse("a"))+formatQwenLine(9, "main", formatQwenResponse("b")))
	writeFile(t, filepath.Join(home, qwenChats, "main.jsonl"), formatQwenLine(1, "main", qwenMessage))
	writeFile(t, filepath.Join(home, qwenChats, "fork.telemetry.json"), formatQwenLine(1, "fork", `"forkedFrom":{},`+formatQwenResponse("a")))
	writeFile(t, filepath.Join(home, ".qwen/usage_record.jsonl"), qwenRun)
	for _, found := range []logscan.Result{scanHome(t, home, nil), scanPaths(t, home)} {
		for _, request := range expectUsage(t, requireRecords(t, found), 3, usage.Tokens{Input: 87, CacheRead: 120, Output: 13}) {
			if request.Labels.Session != "main" {
				t.Errorf("actual session %q, expected main", request.Labels.Session)
			}
		}
	}
}

func TestQwen_FilesThatAreImportedSeparatelyCountOnce(t *testing.T) {
	records := requireRecords(t, scanText(t, formatQwenLine(1, "main", qwenMessage)))
	if request := expectUsage(t, records, 1, usage.Tokens{Input: 40, CacheRead: 60, Output: 5})[0]; !request.Labels.LowerBound {
		t.Error("expected a message without its event to be a lower bound")
	}
	records = append(records, requireRecords(t, scanText(t, formatQwenLine(1, "main", formatQwenResponse("a"))))...)
	records = append(records, requireRecords(t, scanText(t, qwenRun))...)
	expectUsage(t, records, 2, usage.Tokens{Input: 47, CacheRead: 60, Output: 8})
}

func formatClineMessages(session string, ids ...int) string {
	var messages []string
	for _, id := range ids {
		messages = append(messages, fmt.Sprintf(`{"id":"m%d","role":"assistant","ts":%d,"modelInfo":{"id":"sonnet"},`+
			`"metrics":{"inputTokens":100,"cacheReadTokens":60,"cacheWriteTokens":30,"outputTokens":5}}`, id, opencodeEpoch+1000*id))
	}
	return fmt.Sprintf(`{"updated_at":"","agent":"lead","sessionId":%q,"messages":[{"role":"user"},%s]}`, session, strings.Join(messages, ","))
}

func TestCline_CountsRewrittenAndForkedMessagesOnce(t *testing.T) {
	home := t.TempDir()
	writeSessionFile := func(session, name, text string) {
		writeFile(t, filepath.Join(home, ".cline/data/sessions", session, name), text)
	}
	const manifest = `{"session_id":"s","pid":1,"started_at":"","cwd":"/work/shop","metadata":{"usage":{"inputTokens":900},"fork":{"forkedAt":%q}}}`
	writeSessionFile("main", "main.json", fmt.Sprintf(manifest, ""))
	writeSessionFile("main", "main.messages.json", formatClineMessages("main", 1))
	cursors := logscan.Cursors{}
	records := requireRecords(t, scanHome(t, home, cursors))
	writeSessionFile("main", "main.messages.json", formatClineMessages("main", 1, 2))
	writeSessionFile("main", "agent_a.messages.json", formatClineMessages("main", 3))
	writeSessionFile("fork", "fork.json", fmt.Sprintf(manifest, formatTestTime(5)))
	writeSessionFile("fork", "fork.messages.json", formatClineMessages("fork", 1, 2, 6))
	records = append(records, requireRecords(t, scanHome(t, home, cursors))...)
	for _, records := range [][]usage.Record{records, requireRecords(t, scanPaths(t, home))} {
		for _, request := range expectUsage(t, records, 4, multiplyTokens(copilotTokens, 4)) {
			if isFork := request.Time > opencodeEpoch+5000; isFork != (request.Labels.Session == "fork") || !request.Labels.LowerBound {
				t.Errorf("actual %+v at %s, expected a lower bound in its original session", request.Labels, request.Time)
			}
		}
	}
}

// writeKiloDatabase writes a message whose cost includes a sub-agent's, and a fork's copy of it.
func writeKiloDatabase(t testing.TB, path string) []byte {
	message := strings.Replace(formatOpencodeMessage(opencodeEpoch, `5,"reasoning":2`), `"finish"`, `"cost":%s,"finish"`, 1)
	const step = `{"type":"step-finish","cost":%s,"tokens":{"input":10,"output":5,"reasoning":2}}`
	executeSQL(t, path, fmt.Sprintf("PRAGMA page_size = 512; CREATE TABLE `kilo_board` (id);"+`
		CREATE TABLE session (id, parent_id, directory, time_created);
		CREATE TABLE message (id, session_id, time_updated, data);
		CREATE TABLE part (message_id, data);
		INSERT INTO session VALUES ('main', NULL, '/work/shop', 1), ('fork', NULL, '/work/shop', 1899000000000);
		INSERT INTO message VALUES ('copy', 'fork', 1, '`+message+`'), ('original', 'main', 1, '`+message+`');
		INSERT INTO part VALUES ('copy', '`+step+`'), ('original', '`+step+`')`, "0", "0.75", "0", "0.25"))
	data, err := os.ReadFile(path)
	requireNoError(t, err)
	return data
}

func TestKilo_UsesTheCostOfEachStep(t *testing.T) {
	home := t.TempDir()
	data := writeKiloDatabase(t, filepath.Join(home, ".local/share/kilo/kilo.db"))
	for _, found := range []logscan.Result{scanHome(t, home, nil), scanPaths(t, home), scanText(t, compressGzip(t, string(data)))} {
		request := expectUsage(t, requireRecords(t, found), 1, usage.Tokens{Input: 10, Output: 7})[0]
		if request.Labels.Agent != "kilo-cli" || request.Labels.Session != "main" || request.Cost.AgentEstimate.Decimal.String() != "0.25" {
			t.Errorf("actual %+v for %+v, expected $0.25 in the session main of kilo-cli", request.Labels, request.Cost)
		}
	}
}

func TestScanPaths_UnknownCountIsReportedAndTheRestIsRecorded(t *testing.T) {
	for name, text := range map[string]string{
		"copilot-cli": formatCopilotStart(0, "s") + formatCopilotCall(1, "a", `,"toolCounts":{"countTokens":1},"maxPromptTokens":9,"audioTokens":COUNT`),
		"pi":          formatPiStart(0, "s") + formatPiMessage(1, strings.Replace(piUsage, `"reasoning":2`, `"cacheWrite24h":COUNT`, 1)),
		"qwen-code":   formatQwenLine(1, "s", strings.Replace(formatQwenResponse("a"), `"thoughts_token_count":2`, `"audio_token_count":COUNT`, 1)),
		"cline-cli":   strings.Replace(formatClineMessages("s", 1), `"outputTokens"`, `"audioTokens":COUNT,"outputTokens"`, 1),
		"cursor":      formatCursorTurn("g", 0, "m", cursorCounts+`,"audio_tokens":COUNT`),
	} {
		for count, expected := range []int{0, 1} {
			records, unread := collectResults(scanText(t, strings.Replace(text, "COUNT", fmt.Sprint(count), 1)))
			if len(records) != 1 || records[0].Labels.Agent != name || len(unread) != expected {
				t.Errorf("%s with the count %d: actual %+v and unread %+v, expected one request and %d unread", name, count, records, unread, expected)
			}
		}
	}
}

func FuzzPi(f *testing.F) {
	fuzzSource(f, pi.Descriptor.Logs, "log.jsonl", formatPiStart(0, "s")+formatPiMessage(1, piUsage))
}

func FuzzQwen(f *testing.F) {
	fuzzSource(f, qwen.Descriptor.Logs, "log.jsonl", formatQwenLine(1, "s", qwenMessage)+formatQwenLine(2, "s", formatQwenResponse("a")), qwenRun)
}

func FuzzCline(f *testing.F) {
	fuzzSource(f, cline.Descriptor.Logs, "s.messages.json", formatClineMessages("s", 1, 2))
}

func FuzzKilo(f *testing.F) {
	source := *kilo.Descriptor.Logs
	source.Parse = func(log usage.Log) (usage.ParseResult, error) { // A database is opened by its path.
		data, err := io.ReadAll(log.Content)
		if err := errors.Join(err, os.WriteFile(log.Path, data, 0o600)); err != nil {
			return usage.ParseResult{}, err
		}
		log.Content = bytes.NewReader(data)
		return kilo.Descriptor.Logs.Parse(log)
	}
	fuzzSource(f, &source, "kilo.db", string(writeKiloDatabase(f, filepath.Join(f.TempDir(), "kilo.db"))))
}
