// Package gemini supports Google's Gemini CLI: its chat files, headless output, telemetry and hooks.
package gemini

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/goccy/go-json"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "gemini-cli"

// Descriptor describes Gemini CLI.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "Gemini CLI",
	CommitSignatures: []string{"gemini-cli", "gemini cli"},
	Logs: &usage.Source{
		Name: agentName, ListRoots: listLogDirs, IsLog: isLog, ReadRetention: readRetention, Matches: isChat, Parse: parseLog,
	},
	Imports:          []*usage.Source{{Name: agentName + "-headless", Matches: isHeadlessOutput, Parse: parseHeadless}},
	HomeVariable:     "GEMINI_CLI_HOME",
	RetentionSetting: "general.sessionRetention.maxAge to 30d",
	Telemetry:        &agent.Telemetry{Settings: telemetrySettings, Matches: isResponseEvent, Parse: parseEvent},
	Hooks: &agent.Hooks{
		SettingsPath: ".gemini/settings.json", Timeout: 60_000, ListSessionLogs: listSessionLogs, Deny: denyAction,
		GetUserSettingsPath: func(home usage.Home) string { return filepath.Join(findConfigDir(home), "settings.json") },
		DisablesGitHooks:    true,
		Events: []agent.HookEvent{
			{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true},
			{Name: "BeforeAgent", Phase: agent.BeforePrompt, AcceptsContext: true},
			{Name: "BeforeModel", Phase: agent.BeforeModel},
			{Name: "BeforeTool", Phase: agent.BeforeTool},
			{Name: "AfterTool", Phase: agent.AfterTool, AcceptsContext: true},
			{Name: "AfterAgent", Phase: agent.Idle},
			{Name: "SessionEnd", Phase: agent.Idle},
		},
	},
}

const telemetrySettings = `Gemini CLI, in ~/.gemini/settings.json:
  {
    "telemetry": {
      "enabled": true,
      "target": "local",
      "otlpProtocol": "http",
      "otlpEndpoint": %[1]q,
      "logPrompts": false
    }
  }`

func findConfigDir(home usage.Home) string {
	return filepath.Join(cmp.Or(home.Getenv("GEMINI_CLI_HOME"), home.Dir), ".gemini")
}

func listLogDirs(home usage.Home) []string {
	return []string{filepath.Join(findConfigDir(home), "tmp")}
}

func isLog(path string) bool {
	projectDir, _ := parseChatPath(path)
	return projectDir != "" && (filepath.Ext(path) == ".json" || filepath.Ext(path) == ".jsonl")
}

// readRetention returns the maximum age in the user's settings. The default differs between versions, so none is assumed.
func readRetention(home usage.Home) time.Duration {
	var settings struct {
		General struct {
			Retention struct {
				Enabled *bool  `json:"enabled"`
				MaxAge  string `json:"maxAge"`
			} `json:"sessionRetention"`
		} `json:"general"`
	}
	err := json.Unmarshal(readOptionalFile(home.ReadFile, findConfigDir(home), "settings.json"), &settings)
	retention := settings.General.Retention
	if err != nil || retention.Enabled != nil && !*retention.Enabled {
		return 0
	}
	// Gemini CLI's unit "m" is a month of 30 days.
	if months, err := strconv.ParseUint(strings.TrimSuffix(retention.MaxAge, "m"), 10, 10); err == nil {
		return time.Duration(months) * 30 * 24 * time.Hour
	}
	maxAge, _ := parse.Duration(retention.MaxAge)
	return maxAge
}

// readOptionalFile returns the text of the file at the joined path, or nil if it cannot be read.
func readOptionalFile(readFile func(string) ([]byte, error), path ...string) []byte {
	data, err := readFile(filepath.Join(path...))
	if err != nil {
		return nil
	}
	text, _ := parse.DecodeText(data)
	return text
}

// newTokens converts the Gemini API's counts. prompt includes cached; tool is additional input, and thoughts additional output.
func newTokens(prompt, cached, tool, output, thoughts int64) (usage.Tokens, error) {
	if !extract.AreValidCounts(prompt, tool, output, thoughts) || cached > prompt {
		return usage.Tokens{}, extract.ErrInvalidCounts
	}
	return extract.SplitPrompt(prompt+tool, cached, 0, output+thoughts)
}

// computePrompt returns input including cached. Some versions write input without it,
// which shows in promptByTotal: the reported total less all other counts.
func computePrompt(input, cached, promptByTotal int64) int64 {
	if input >= 0 && promptByTotal == input+cached {
		return promptByTotal
	}
	return input
}

func isResponseEvent(event *agent.Event) bool { return event.Name == "gemini_cli.api_response" }

func parseEvent(event *agent.Event) (usage.Request, usage.Labels) {
	input := event.RequireCount("input_token_count")
	cached := event.GetCount("cached_content_token_count")
	tool := event.GetCount("tool_token_count")
	output := event.RequireCount("output_token_count")
	thoughts := event.GetCount("thoughts_token_count")
	prompt := computePrompt(input, cached, event.GetCount("total_token_count")-tool-output-thoughts)
	tokens, err := newTokens(prompt, cached, tool, output, thoughts)
	event.SetError(err)
	// The key's counts take input to include cached wherever that is possible, because stored keys must not change.
	keyTokens, err := newTokens(input, cached, tool, output, thoughts)
	if err != nil {
		keyTokens = tokens
	}
	labels := usage.Labels{Agent: agentName, Session: event.GetInherited("session.id"), Model: event.GetString("model")}
	request, labels := event.NewEchoRequest(labels, keyTokens)
	request.Tokens = tokens
	return request, labels
}

// listSessionLogs returns the chat file and the directory of the session's sub-agents.
func listSessionLogs(transcriptPath, sessionID string, _ func(string) fs.FS) []string {
	if !filepath.IsLocal(sessionID) {
		return []string{transcriptPath}
	}
	return []string{transcriptPath, filepath.Join(filepath.Dir(transcriptPath), sessionID)}
}

func denyAction(event agent.HookEvent, reason string, stopTurn bool) (response agent.HookResponse) {
	if event.Phase != agent.AfterTool { // A denial would hide the result of a tool that has already run.
		response = agent.HookResponse{Decision: "deny", Reason: reason}
	}
	if stopTurn && (event.Phase == agent.BeforeTool || event.Phase == agent.AfterTool) {
		response.Continue = new(false)
		response.StopReason = reason
	}
	return response
}
