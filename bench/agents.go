//go:build linux

package main

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"majordomus/usage"
)

// listOtherAgentRepos returns the import table's rows for the agents that have no peer to compare with.
func listOtherAgentRepos() []logRepo {
	const cursorHeader = "Date,User,Kind,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost\n"
	return []logRepo{
		{agent: "copilot-cli", writeLogs: newSessionWriter(".copilot/session-state/ID/events.jsonl", formatCopilotStart, formatCopilotCall, "")},
		{agent: "copilot-vscode", writeLogs: writeVSCodeChats},
		{agent: "cursor", isDense: true, writeLogs: newSessionWriter(".cursor/majordomus/ID.jsonl", nil, formatCursorTurn, "")},
		{agent: "cursor-csv", importFlag: "--task=topic", isDense: true, writeLogs: newExportWriter(cursorHeader, formatCursorRow)},
		{agent: "cursor-admin-api", importFlag: "--task=topic", isDense: true, writeLogs: newExportWriter("", formatCursorEvent)},
		{agent: "pi", writeLogs: newSessionWriter(".pi/agent/sessions/shop/ID.jsonl", formatPiStart, formatPiMessage, "")},
		{agent: "qwen", writeLogs: newSessionWriter(".qwen/projects/shop/chats/ID.telemetry.json", nil, formatQwenResponse, "")},
		{agent: "cline", writeLogs: newSessionWriter(".cline/data/sessions/ID/ID.messages.json", startClineSession, formatClineMessage, "]}")},
		{agent: "kilo", writeLogs: writeKiloLogs},
	}
}

// logRequest is the request at index of a session that works in dir.
type logRequest struct {
	logSession
	dir    string
	index  int
	tokens usage.Tokens
}

func (r logRequest) formatTime() string { return r.getRequestTime(r.index).Format(timestampLayout) }

func (r logRequest) formatToolOutput() string { return r.nextJSONString(3000, 1.4) }

// newSessionWriter returns a writer of one file for each session. In pathPattern, ID is the session's. formatStart may be nil.
func newSessionWriter(pathPattern string, formatStart, formatRequest func(logRequest) string, suffix string) logWriter {
	return func(dir string, megabytes int) totals {
		return writeSessions(megabytes, func(s logSession) int {
			var log bytes.Buffer
			if formatStart != nil {
				log.WriteString(formatStart(logRequest{logSession: s, dir: dir}))
			}
			for i := range s.requestCount {
				tokens := s.nextTokens()
				s.addRequest(tokens)
				log.WriteString(formatRequest(logRequest{s, dir, i, tokens}))
			}
			log.WriteString(suffix)
			writeFile(filepath.Join(dir+".home", strings.ReplaceAll(pathPattern, "ID", s.id)), log.Bytes())
			return log.Len()
		})
	}
}

func formatPromptCounts(tokens usage.Tokens) string {
	return fmt.Sprintf(`"inputTokens":%d,"cacheReadTokens":%d,"cacheWriteTokens":%d,"outputTokens":%d`,
		tokens.Prompt(), tokens.CacheRead, tokens.CacheWrite, tokens.Output)
}

func formatCopilotStart(r logRequest) string {
	return fmt.Sprintf(`{"type":"session.start","data":{"sessionId":%q,"context":{"cwd":%q}},"timestamp":%q}`+"\n", r.id, r.dir, r.formatTime())
}

func formatCopilotCall(r logRequest) string {
	return fmt.Sprintf(`{"type":"tool.execution_complete","data":{"result":%s},"timestamp":%q}`+"\n"+
		`{"type":"session.usage_record","data":{"usage":{"model":%q,%s,"apiCallId":"msg_%s"}},"timestamp":%[2]q}`+"\n",
		r.formatToolOutput(), r.formatTime(), models[0], formatPromptCounts(r.tokens), r.nextID())
}

func writeVSCodeChats(dir string, megabytes int) totals {
	const storageDir = ".config/Code/User/workspaceStorage/shop/"
	writeFile(filepath.Join(dir+".home", storageDir, "workspace.json"), fmt.Appendf(nil, `{"folder":"file://%s"}`, dir))
	formatSnapshot := func(r logRequest) string {
		return fmt.Sprintf(`{"kind":0,"v":{"sessionId":%q,"requests":[]}}`+"\n", r.id)
	}
	return newSessionWriter(storageDir+"chatSessions/ID.jsonl", formatSnapshot, formatVSCodeTurn, "")(dir, megabytes)
}

func formatVSCodeTurn(r logRequest) string {
	return fmt.Sprintf(`{"kind":2,"k":["requests"],"v":[{"requestId":%q,"timestamp":%d,"modelId":"copilot/%s"}]}`+"\n"+
		`{"kind":2,"k":["requests",%d,"response"],"v":[{"value":%s}]}`+"\n"+
		`{"kind":1,"k":["requests",%[4]d,"promptTokens"],"v":%[6]d}`+"\n"+`{"kind":1,"k":["requests",%[4]d,"completionTokens"],"v":%[7]d}`+"\n",
		r.nextUUID(), r.getRequestTime(r.index).UnixMilli(), models[0], r.index, r.formatToolOutput(), r.tokens.Prompt(), r.tokens.Output)
}

func formatCursorTurn(r logRequest) string {
	return fmt.Sprintf(`{"generation_id":%q,"conversation_id":%q,"received_at":%q,"cwd":%q,"model":%q,`+
		`"usage":{"input_tokens":%d,"cache_read_tokens":%d,"cache_write_tokens":%d,"output_tokens":%d}}`+"\n",
		r.nextUUID(), r.id, r.formatTime(), r.dir, models[0], r.tokens.Prompt(), r.tokens.CacheRead, r.tokens.CacheWrite, r.tokens.Output)
}

func formatCursorRow(_ logSession, timestamp, _ string, tokens usage.Tokens) string {
	return fmt.Sprintf("%s,dev@example.com,On-Demand,%s,%d,%d,%d,%d,%d,0.01\n",
		timestamp, models[0], tokens.CacheWrite, tokens.Input, tokens.CacheRead, tokens.Output, tokens.Total())
}

func formatCursorEvent(s logSession, timestamp, _ string, tokens usage.Tokens) string {
	return fmt.Sprintf(`{"timestamp":%q,"userEmail":"dev@example.com","conversationId":%q,"kind":"Usage-based","model":%q,"chargedCents":1,`+
		`"tokenUsage":{"inputTokens":%d,"cacheReadTokens":%d,"cacheWriteTokens":%d,"outputTokens":%d}}`+"\n",
		timestamp, s.id, models[0], tokens.Input, tokens.CacheRead, tokens.CacheWrite, tokens.Output)
}

func formatPiStart(r logRequest) string {
	return fmt.Sprintf(`{"type":"session","id":%q,"timestamp":%q,"cwd":%q}`+"\n", r.id, r.formatTime(), r.dir)
}

func formatPiMessage(r logRequest) string {
	return fmt.Sprintf(`{"type":"message","timestamp":%q,"message":{"role":"toolResult","content":%s}}`+"\n"+
		`{"type":"message","timestamp":%[1]q,"message":{"role":"assistant","model":%[3]q,`+
		`"usage":{"input":%d,"cacheRead":%d,"cacheWrite":%d,"output":%d},"responseId":"msg_%s"}}`+"\n",
		r.formatTime(), r.formatToolOutput(), models[0], r.tokens.Input, r.tokens.CacheRead, r.tokens.CacheWrite, r.tokens.Output, r.nextID())
}

func formatQwenResponse(r logRequest) string {
	envelope := fmt.Sprintf(`{"sessionId":%q,"timestamp":%q,"cwd":%q,"systemPayload":{"uiEvent":`, r.id, r.formatTime(), r.dir)
	return fmt.Sprintf(`%s{"event.name":"qwen-code.tool_call","function_args":%s}}}`+"\n"+
		`%[1]s{"event.name":"qwen-code.api_response","response_id":%[3]q,"model":"qwen3-coder-plus",`+
		`"input_token_count":%d,"cached_content_token_count":%d,"output_token_count":%d}}}`+"\n",
		envelope, r.formatToolOutput(), r.nextID(), r.tokens.Prompt(), r.tokens.CacheRead, r.tokens.Output)
}

// startClineSession writes the session's manifest, and returns the start of its message file.
func startClineSession(r logRequest) string {
	writeFile(filepath.Join(r.dir+".home", ".cline/data/sessions", r.id, r.id+".json"), fmt.Appendf(nil, `{"cwd":%q}`, r.dir))
	return fmt.Sprintf(`{"sessionId":%q,"messages":[{"role":"user"}`, r.id)
}

func formatClineMessage(r logRequest) string {
	return fmt.Sprintf(`,{"role":"user","content":%s},{"id":%q,"role":"assistant","ts":%d,"modelInfo":{"id":%q},"metrics":{%s}}`,
		r.formatToolOutput(), r.nextID(), r.getRequestTime(r.index).UnixMilli(), models[0], formatPromptCounts(r.tokens))
}
