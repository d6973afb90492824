package copilotcli

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
)

var hooks = agent.Hooks{
	SettingsPath: ".github/hooks/majordomus.json", GetUserSettingsPath: getUserSettingsPath, Timeout: 60, ListSessionLogs: listSessionLogs,
	Deny: agent.DenyAction, // No response ends the turn.
	Adapter: &agent.HookAdapter{
		// Any exit code other than 0 denies the tool call, so each shell needs a command of its own.
		EntryFormat: `{"type": "command", "bash": %[1]q, "powershell": %[2]q, "timeoutSec": %[3]d}`,
		IsCaller:    isCaller, DecodeInput: decodeInput, EncodeResponse: encodeResponse,
	},
	Trust: &agent.TrustNotice{
		Message:   "Copilot CLI runs a repository's hooks only in a directory that you trust",
		Fix:       "start copilot in the repository, and confirm its trust prompt",
		DoctorFix: "trust this directory in Copilot CLI, ",
	},
	Events: []agent.HookEvent{
		{Name: "sessionStart", Phase: agent.SessionStart, AcceptsContext: true},
		{Name: "userPromptSubmitted", Phase: agent.BeforePrompt, AcceptsContext: true},
		{Name: "preToolUse", Phase: agent.BeforeTool, AcceptsContext: true},
		{Name: "postToolUse", Phase: agent.AfterTool, AcceptsContext: true, Optional: true},
		{Name: "agentStop", Phase: agent.Idle},
		{Name: "sessionEnd", Phase: agent.Idle},
		// These are the names in Claude Code's settings, and those that VS Code sends.
		{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true, Optional: true},
		{Name: "UserPromptSubmit", Phase: agent.BeforePrompt, AcceptsContext: true, Optional: true},
		{Name: "PreToolUse", Phase: agent.BeforeTool, AcceptsContext: true, Optional: true},
		{Name: "Stop", Phase: agent.Idle, Optional: true},
		{Name: "SessionEnd", Phase: agent.Idle, Optional: true},
	},
}

func getUserSettingsPath(home usage.Home) string {
	return filepath.Join(findConfigDir(home), "hooks", "majordomus.json")
}

// listSessionLogs returns nothing if the events file does not exist, as for a sub-agent's own session ID. All logs are read then.
func listSessionLogs(eventsPath, _ string, openDir func(string) fs.FS) []string {
	if _, err := fs.Stat(openDir(filepath.Dir(eventsPath)), filepath.Base(eventsPath)); err != nil || !isLog(eventsPath) {
		return nil
	}
	return []string{eventsPath}
}

// isCaller also accepts Copilot in VS Code, which reads the same settings.
func isCaller(input *agent.HookInput) bool {
	if input.Transcript == "" {
		return input.Timestamp != nil && input.CursorVersion == nil
	}
	return isLog(input.Transcript) || strings.Contains(strings.ToLower(input.Transcript), "github.copilot-chat")
}

// hookPayload is an event in Copilot CLI's own protocol, which does not name the event.
type hookPayload struct {
	Session    string          `json:"sessionId"`
	Transcript string          `json:"transcriptPath"`
	Tool       string          `json:"toolName"`
	ToolInput  json.RawMessage `json:"toolArgs"`
	ToolResult json.RawMessage `json:"toolResult"`
	Error      json.RawMessage `json:"error"`
	Prompt     *string         `json:"prompt"`
	Source     string          `json:"source"`
	StopReason string          `json:"stopReason"`
	EndReason  string          `json:"reason"`
}

func (p *hookPayload) inferEventName() string {
	switch {
	case p.Tool != "" && (p.ToolResult != nil || p.Error != nil):
		return "postToolUse"
	case p.Tool != "":
		return "preToolUse"
	case p.Source != "":
		return "sessionStart"
	case p.Prompt != nil:
		return "userPromptSubmitted"
	case p.StopReason != "":
		return "agentStop"
	case p.EndReason != "":
		return "sessionEnd"
	}
	return ""
}

func decodeInput(input *agent.HookInput, text []byte, home usage.Home, _ string) error {
	var payload hookPayload
	if err := json.Unmarshal(text, &payload); err != nil {
		return err
	}
	input.EventName = cmp.Or(input.EventName, payload.inferEventName())
	input.Session = cmp.Or(input.Session, payload.Session)
	input.Transcript = cmp.Or(input.Transcript, payload.Transcript)
	if input.Transcript == "" && filepath.IsLocal(input.Session) {
		input.Transcript = getEventsPath(findConfigDir(home), input.Session)
	}
	input.Tool = cmp.Or(input.Tool, payload.Tool)
	if input.ToolInput == nil {
		input.ToolInput = payload.ToolInput
	}
	// Older versions send the arguments as JSON in a string.
	var arguments string
	if json.Unmarshal(input.ToolInput, &arguments) == nil && json.Valid([]byte(arguments)) {
		input.ToolInput = json.RawMessage(arguments)
	}
	return nil
}

// encodeResponse repeats the event-specific fields at the top level, where Copilot CLI reads them. VS Code reads the nested ones.
// Copilot CLI has no message for the user, so the model gets it.
func encodeResponse(event agent.HookEvent, response agent.HookResponse) any {
	context := response.Output.Context
	if event.AcceptsContext {
		context = cmp.Or(context, response.UserMessage)
	}
	return struct {
		Context          string `json:"additionalContext,omitempty"`
		Permission       string `json:"permissionDecision,omitempty"`
		PermissionReason string `json:"permissionDecisionReason,omitempty"`
		agent.HookResponse
	}{context, response.Output.Permission, response.Output.PermissionReason, response}
}
