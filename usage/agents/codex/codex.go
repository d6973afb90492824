// Package codex supports OpenAI's Codex: its rollout files, headless output, telemetry and hooks.
package codex

import (
	"cmp"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "codex"

// Descriptor describes Codex.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "Codex",
	CommitSignatures: []string{"noreply@openai.com", "codex@openai.com", "chatgpt-codex-connector"},
	Logs:             &usage.Source{Name: agentName, ListRoots: listLogDirs, IsLog: isLog, Matches: isRollout, Parse: parseLog},
	Imports:          []*usage.Source{{Name: agentName + "-headless", Matches: isHeadlessOutput, Parse: parseHeadless}},
	HomeVariable:     "CODEX_HOME",
	Telemetry: &agent.Telemetry{
		Settings: telemetrySettings, IsSender: isTelemetrySender, Matches: isStreamEvent, HasUsage: isCompletedResponse, Parse: parseEvent,
		ReportsThreadAsSession: true,
	},
	Hooks: &agent.Hooks{
		SettingsPath: ".codex/hooks.json", Timeout: 60, ListSessionLogs: listSessionLogs,
		Deny: agent.DenyAction, // Codex discards a response that tries to end the turn.
		Trust: &agent.TrustNotice{
			Message: "Codex runs a project's hooks only once you trust them", Fix: "type /hooks in Codex",
			DoctorFix: "trust the hooks with /hooks in Codex, ",
		},
		GetUserSettingsPath: func(home usage.Home) string { return filepath.Join(getHomeDir(home), "hooks.json") },
		Events: []agent.HookEvent{
			{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true},
			{Name: "UserPromptSubmit", Phase: agent.BeforePrompt, AcceptsContext: true},
			{Name: "PreToolUse", Phase: agent.BeforeTool, AcceptsContext: true},
			{Name: "PostToolUse", Phase: agent.AfterTool, AcceptsContext: true, Optional: true},
			{Name: "SubagentStop", Phase: agent.Idle, Optional: true},
			{Name: "Stop", Phase: agent.Idle},
			{Name: "SessionEnd", Phase: agent.Idle, Optional: true},
		},
	},
}

func getHomeDir(home usage.Home) string {
	return cmp.Or(home.Getenv("CODEX_HOME"), filepath.Join(home.Dir, ".codex"))
}

const telemetrySettings = `Codex, in ~/.codex/config.toml:
  [otel]
  log_user_prompt = false
  exporter = { otlp-http = { endpoint = %[2]q, protocol = "binary" } }`

func listLogDirs(home usage.Home) []string {
	root := getHomeDir(home)
	xcodeRoot := filepath.Join(home.Dir, "Library", "Developer", "Xcode", "CodingAssistant", "codex")
	return []string{filepath.Join(root, "sessions"), filepath.Join(root, "archived_sessions"), filepath.Join(xcodeRoot, "sessions")}
}

func isLog(path string) bool { return strings.HasSuffix(path, ".jsonl") }

func isRollout(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	lineTypes := []string{"session_meta", "turn_context", "event_msg", "response_item", "token_usage_record"}
	return slices.Contains(lineTypes, fields["type"]) && fields.Has("payload")
}

func isTelemetrySender(name string) bool {
	return name == "codex-app-server" || strings.HasPrefix(name, "codex_")
}

func isStreamEvent(event *agent.Event) bool {
	return event.Name == "codex.sse_event" || event.Name == "codex.websocket_event"
}

// isCompletedResponse requires a count attribute, because Codex also logs the arrival of each event without counts.
func isCompletedResponse(event *agent.Event) bool {
	return event.GetString("event.kind") == "response.completed" &&
		(event.HasAttributeContaining("token_count") || event.HasAttributeContaining("_tokens"))
}

// parseEvent uses a sub-agent's thread ID as its session, because the event does not name the parent.
func parseEvent(event *agent.Event) (usage.Request, usage.Labels) {
	tokens, err := extract.SplitPrompt(event.RequireCount("input_token_count"), event.GetCount("cached_token_count"),
		event.GetCount("cache_write_token_count"), event.RequireCount("output_token_count"))
	event.SetError(err)
	return event.NewEchoRequest(usage.Labels{
		Agent: agentName, Session: event.GetString("conversation.id"), Model: event.GetString("model", "slug"),
		Tier: extract.NormalizeOpenAITier(event.GetString("service_tier")),
	}, tokens)
}

// listSessionLogs returns the session's rollout and those of its sub-agents. These are stored
// with all other rollouts, in the directory of their start date, and name the session in their header.
func listSessionLogs(transcriptPath, sessionID string, openDir func(string) fs.FS) []string {
	logs := []string{transcriptPath}
	dirs := []string{filepath.Dir(transcriptPath)}
	info, err := fs.Stat(openDir(dirs[0]), filepath.Base(transcriptPath))
	if err != nil || sessionID == "" {
		return logs
	}
	for days := -1; days <= 1; days++ {
		dirs = append(dirs, filepath.Join(dirs[0], "..", "..", "..", info.ModTime().AddDate(0, 0, days).Format("2006/01/02")))
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		entries, _ := fs.ReadDir(openDir(dir), ".") // A day without sessions has no directory.
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if path != transcriptPath && entry.Type().IsRegular() && isLog(path) && isInSession(openDir(dir), entry.Name(), sessionID) {
				logs = append(logs, path)
			}
		}
	}
	return logs
}

func isInSession(dir fs.FS, name, sessionID string) bool {
	file, err := dir.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 2<<10))
	return extract.ContainsAny(head, `"session_id":"`+sessionID+`"`, `"parent_thread_id":"`+sessionID+`"`)
}
