package cursor

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
)

var hooks = agent.Hooks{
	SettingsPath: ".cursor/hooks.json", Timeout: 60, ListSessionLogs: listSessionLogs, Deny: agent.DenyAction,
	Adapter: &agent.HookAdapter{
		EntryFormat: `{"command": %[1]q, "timeout": %[3]d}`,
		IsCaller:    isCaller, DecodeInput: decodeInput, EncodeResponse: encodeResponse, FormatUsage: formatUsage,
	},
	// Cursor ignores a settings file that has an unknown event, so only its own names may be installed.
	Events: []agent.HookEvent{
		{Name: "sessionStart", Phase: agent.SessionStart, AcceptsContext: true},
		{Name: "beforeSubmitPrompt", Phase: agent.BeforePrompt},
		{Name: "preToolUse", Phase: agent.BeforeTool},
		{Name: "postToolUse", Phase: agent.AfterTool, AcceptsContext: true},
		{Name: "stop", Phase: agent.Idle},
		{Name: "beforeShellExecution", Phase: agent.BeforeTool, Optional: true},
		{Name: "afterAgentResponse", Phase: agent.Idle, Optional: true},
		// These are the names in Claude Code's settings.
		{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true, Optional: true},
		{Name: "UserPromptSubmit", Phase: agent.BeforePrompt, Optional: true},
		{Name: "PreToolUse", Phase: agent.BeforeTool, Optional: true},
		{Name: "Stop", Phase: agent.Idle, Optional: true},
	},
}

func listSessionLogs(logPath, _ string, _ func(string) fs.FS) []string { return []string{logPath} }

func isCaller(input *agent.HookInput) bool { return input.CursorVersion != nil }

// decodeInput replaces Cursor's transcript, which has no usage, by the log that the hook writes.
func decodeInput(input *agent.HookInput, text []byte, home usage.Home, workDir string) error {
	var payload struct {
		Session string   `json:"conversation_id"`
		Roots   []string `json:"workspace_roots"`
	}
	if err := json.Unmarshal(text, &payload); err != nil {
		return err
	}
	if home.Dir == "" {
		return errors.New("HOME is not set")
	}
	input.Session = cmp.Or(payload.Session, input.Session)
	input.Transcript = filepath.Join(getLogDir(home), usage.NewKey(input.Session).String()+".jsonl")
	// A project's hook runs in that project, which need not be the workspace's first.
	isWorkDir := func(root string) bool { return convertRootToPath(root) == workDir }
	if input.Dir == "" && len(payload.Roots) > 0 && !slices.ContainsFunc(payload.Roots, isWorkDir) {
		input.Dir = convertRootToPath(payload.Roots[0])
	}
	if input.EventName == "beforeShellExecution" { // The command is a member of the event itself.
		input.Tool = "Shell"
		input.ToolInput = text
	}
	return nil
}

// convertRootToPath removes the slash before a Windows drive, as in /c:/shop.
func convertRootToPath(root string) string {
	if len(root) > 2 && root[0] == '/' && root[2] == ':' {
		root = root[1:]
	}
	return filepath.Clean(root)
}

// formatUsage copies only the turn's ID, model and counts, so the prompt and the user's address are not written.
func formatUsage(input *agent.HookInput, payload []byte, now usage.Instant) ([]byte, error) {
	isStop := strings.EqualFold(input.EventName, "stop")
	if !isStop && input.EventName != "afterAgentResponse" {
		return nil, nil
	}
	var names struct {
		ID    string `json:"generation_id"`
		Model string `json:"model"`
	}
	var counts map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(payload, &names), json.Unmarshal(payload, &counts)); err != nil {
		return nil, err
	}
	maps.DeleteFunc(counts, func(name string, _ json.RawMessage) bool { return !strings.HasSuffix(name, "_tokens") })
	if !isStop && (len(counts) == 0 || names.ID == "") {
		return nil, nil // The turn's stop event follows.
	}
	line, err := json.Marshal(turn[map[string]json.RawMessage]{
		ID: names.ID, Session: input.Session, Time: now.String(), Dir: input.Dir, Model: names.Model, Counts: counts,
	})
	return append(line, '\n'), err
}

type hookResponse struct {
	Continue     *bool  `json:"continue,omitempty"`
	Permission   string `json:"permission,omitempty"`
	UserMessage  string `json:"user_message,omitempty"`
	AgentMessage string `json:"agent_message,omitempty"`
	Context      string `json:"additional_context,omitempty"`
}

// encodeResponse passes a message for the user to the model, because Cursor shows one only with a denial.
func encodeResponse(event agent.HookEvent, response agent.HookResponse) any {
	switch output := response.Output; {
	case response.Decision == "block":
		return hookResponse{Continue: new(false), UserMessage: response.Reason}
	case output.Permission != "":
		return hookResponse{Permission: output.Permission, UserMessage: output.PermissionReason, AgentMessage: output.PermissionReason}
	case event.AcceptsContext:
		return hookResponse{Context: cmp.Or(output.Context, response.UserMessage)}
	}
	return nil
}
