// Package claude supports Claude Code: its transcripts, headless output, telemetry and hooks.
//
// A request's key is NewKey("claude-code", id), where id is its request ID, else its message
// ID, else the line's uuid. An advisor or compaction iteration appends two parts: its type and
// its index among the iterations of that type. A headless total's key is
// NewKey("claude-code-result", uuid, model).
//
// A line is reported as unread if it exceeds [usage.MaxNameBytes], [usage.MaxTokenCount] or [usage.MaxLineBytes].
package claude

import (
	"bytes"
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

// Agent is Claude Code's name in labels.
const Agent = "claude-code"

// Descriptor describes Claude Code.
var Descriptor = agent.Descriptor{
	Name:             Agent,
	DisplayName:      "Claude Code",
	CommitSignatures: []string{"noreply@anthropic.com", "claude code", "claude[bot]"},
	Logs: &usage.Source{
		Name: Agent, ListRoots: listLogDirs, IsLog: isLog, ReadRetention: readRetention, Matches: isTranscript, IsHeuristic: true, Parse: parseLog,
	},
	Imports:           []*usage.Source{{Name: Agent + "-headless", Matches: isHeadlessOutput, IsHeuristic: true, Parse: parseHeadless}},
	HomeVariable:      "CLAUDE_CONFIG_DIR",
	RetentionSetting:  "cleanupPeriodDays to 30",
	EncodeProjectDir:  encodeProjectDir,
	SubtractBaselines: cutTotals,
	Telemetry:         &agent.Telemetry{Settings: telemetrySettings, IsSender: isTelemetrySender, Matches: isRequestEvent, Parse: parseEvent},
	Hooks: &agent.Hooks{
		SettingsPath: ".claude/settings.json", Timeout: 60, ListSessionLogs: listSessionLogs, Deny: denyAction,
		GetUserSettingsPath: getUserSettingsPath,
		Events: []agent.HookEvent{
			{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true},
			{Name: "UserPromptSubmit", Phase: agent.BeforePrompt, AcceptsContext: true},
			{Name: "PreToolUse", Phase: agent.BeforeTool, AcceptsContext: true},
			{Name: "PostToolUse", Phase: agent.AfterTool, AcceptsContext: true, Optional: true},
			{Name: "SubagentStop", Phase: agent.Idle, Optional: true},
			{Name: "Stop", Phase: agent.Idle},
			{Name: "SessionEnd", Phase: agent.Idle, ReportsStop: isHeadless},
			{Name: "TaskCompleted", Phase: agent.BeforeTaskCompletion, Optional: true},
		},
	},
}

const telemetrySettings = `Claude Code, in ~/.claude/settings.json:
  {
    "env": {
      "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
      "OTEL_LOGS_EXPORTER": "otlp",
      "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
      "OTEL_EXPORTER_OTLP_ENDPOINT": %[1]q,
      "OTEL_LOG_USER_PROMPTS": "0"
    }
  }`

func getUserSettingsPath(home usage.Home) string {
	dir, _, _ := strings.Cut(home.Getenv("CLAUDE_CONFIG_DIR"), ",")
	return filepath.Join(cmp.Or(strings.TrimSpace(dir), filepath.Join(home.Dir, ".claude")), "settings.json")
}

// listConfigPaths returns the path of name in each directory that CLAUDE_CONFIG_DIR lists, or else in the default directories.
func listConfigPaths(home usage.Home, name string) (paths []string) {
	for dir := range strings.SplitSeq(home.Getenv("CLAUDE_CONFIG_DIR"), ",") {
		dir = strings.TrimSpace(dir)
		if rest, ok := strings.CutPrefix(dir, "~/"); ok {
			dir = filepath.Join(home.Dir, rest)
		}
		if dir != "" {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if len(paths) > 0 || home.Dir == "" {
		return paths
	}
	configHome := cmp.Or(home.Getenv("XDG_CONFIG_HOME"), filepath.Join(home.Dir, ".config"))
	return []string{filepath.Join(home.Dir, ".claude", name), filepath.Join(configHome, "claude", name)}
}

// desktopSessionsDir is the directory in which Claude Desktop stores each session's files, including a .claude directory.
const desktopSessionsDir = "local-agent-mode-sessions"

func listLogDirs(home usage.Home) []string {
	dirs := listConfigPaths(home, "projects")
	if home.Dir == "" {
		return dirs
	}
	configHome := cmp.Or(home.Getenv("APPDATA"), home.Getenv("XDG_CONFIG_HOME"), filepath.Join(home.Dir, ".config"))
	return append(dirs,
		filepath.Join(configHome, "Claude", desktopSessionsDir),
		filepath.Join(home.Dir, "Library", "Application Support", "Claude", desktopSessionsDir),
		filepath.Join(home.Dir, "Library", "Developer", "Xcode", "CodingAssistant", "ClaudeAgentConfig", "projects"))
}

func isLog(path string) bool {
	_, desktopPath, isDesktop := strings.Cut(filepath.ToSlash(path), "/"+desktopSessionsDir+"/")
	if isDesktop && !strings.Contains(desktopPath, ".claude/projects/") {
		return false
	}
	return strings.HasSuffix(path, ".jsonl") || strings.HasSuffix(path, ".jsonl.record")
}

// encodeProjectDir replaces each character of dir other than an ASCII letter or digit with a dash.
func encodeProjectDir(dir string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, dir)
}

// readRetention returns the shortest retention in any settings file. 0 days means that
// nothing is kept, and is returned as one second because a zero duration means indefinitely.
func readRetention(home usage.Home) time.Duration {
	const day, defaultDays, maxDays = 24 * time.Hour, 30, 100 * 365
	var periods []time.Duration
	for _, path := range listConfigPaths(home, "settings.json") {
		data, err := home.ReadFile(path)
		if err != nil {
			continue
		}
		settings := struct {
			Days float64 `json:"cleanupPeriodDays"`
		}{defaultDays}
		text, err := parse.DecodeText(data)
		if err == nil {
			err = json.Unmarshal(text, &settings)
		}
		if err != nil || settings.Days < 0 {
			settings.Days = defaultDays
		}
		periods = append(periods, max(time.Duration(min(settings.Days, maxDays))*day, time.Second))
	}
	if len(periods) == 0 {
		return defaultDays * day
	}
	return slices.Min(periods)
}

func isTranscript(_ string, head []byte) bool {
	has := func(markers ...string) bool { return extract.ContainsAny(head, markers...) }
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return false
	}
	if has(`"parentUuid"`, `"isSidechain"`, `"leafUuid"`, `"file-history-snapshot"`, `"queue-operation"`, `"api-request-route"`) {
		return true
	}
	// Also accept a transcript that was stripped to its essential fields.
	return !has(`"session_id"`, `"projectHash"`) && has(`"sessionId"`, `"requestId"`, `"gitBranch"`) &&
		has(`"message":`) && has(`"assistant"`, `"user"`)
}

func isHeadlessOutput(path string, head []byte) bool {
	has := func(markers ...string) bool { return extract.ContainsAny(head, markers...) }
	// Warnings may precede the JSON if standard error was redirected to the same file.
	mayHavePreamble := slices.Contains([]string{"", ".json", ".jsonl", ".ndjson", ".log", ".out", ".txt"}, filepath.Ext(path))
	if !mayHavePreamble && bytes.IndexAny(bytes.TrimSpace(head), "{[") != 0 {
		return false
	}
	return has(`"duration_api_ms":`, `"parent_tool_use_id":`) ||
		has(`"session_id":`) && has(`"subtype":`, `"modelUsage":`, `"assistant"`) && has(`"subtype":`, `"usage":`)
}

func isTelemetrySender(name string) bool { return strings.HasPrefix(name, "com.anthropic.claude_code") }

func isRequestEvent(event *agent.Event) bool {
	const fullName = "claude_code.api_request"
	return event.Name == fullName || event.Name == "api_request" && (event.Sender == Agent || event.Body == fullName)
}

func parseEvent(event *agent.Event) (usage.Request, usage.Labels) {
	labels := usage.Labels{
		Agent: Agent, Session: event.GetInherited("session.id"), Model: event.GetString("model"), Speed: usage.NormalizeService(event.GetString("speed")),
		Thread: event.GetString("agent_id"),
	}
	if labels.Thread == "" && strings.HasPrefix(event.GetString("query_source"), "agent:") {
		labels.Thread = usage.UnnamedThread
	}
	writes1h := event.GetCount("cache_creation_1h_tokens")
	writes := max(event.GetCount("cache_creation_tokens"), event.GetCount("cache_creation_5m_tokens")+writes1h)
	id := event.GetString("request_id")
	request := usage.Request{Key: usage.NewKey(Agent, id), Tokens: usage.Tokens{
		Input: event.RequireCount("input_tokens"), CacheRead: event.GetCount("cache_read_tokens"),
		CacheWrite: writes - writes1h, CacheWrite1h: writes1h, Output: event.RequireCount("output_tokens"),
	}}
	if id == "" {
		request, labels = event.NewEchoRequest(labels, request.Tokens)
	}
	if cost, err := strconv.ParseFloat(event.GetString("cost_usd"), 64); err == nil {
		request.Cost = extract.NewAgentEstimate(cost)
	}
	return request, labels
}

// listSessionLogs returns the transcript and the directory of the session's sub-agents and compactions.
func listSessionLogs(transcriptPath, _ string, _ func(string) fs.FS) []string {
	return []string{transcriptPath, strings.TrimSuffix(transcriptPath, ".jsonl")}
}

// isHeadless reports whether Claude Code runs without its terminal interface, which shows the reason for a stop.
func isHeadless(getenv func(string) string) bool { return getenv("CLAUDE_CODE_ENTRYPOINT") != "cli" }

// denyAction both denies and stops. After a denial alone, Claude Code asks the model
// what to do next. After a stop alone, it runs the tool first.
func denyAction(event agent.HookEvent, reason string, stopTurn bool) agent.HookResponse {
	if event.Phase == agent.BeforeTaskCompletion {
		return agent.HookResponse{BlockingError: reason}
	}
	response := agent.DenyAction(event, reason, stopTurn)
	if stopTurn && event.Phase != agent.BeforePrompt {
		response.Continue = new(false)
		response.StopReason = reason
	}
	return response
}
