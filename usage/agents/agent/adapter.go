package agent

import (
	"encoding/json"

	"majordomus/usage"
)

// HookInput is the event that an agent writes to a hook's standard input, in Claude Code's protocol.
type HookInput struct {
	EventName string `json:"hook_event_name"`
	Session   string `json:"session_id"`
	// Subagent is empty for the main thread of the session.
	Subagent   string `json:"agent_id"`
	Transcript string `json:"transcript_path"`
	Dir        string `json:"cwd"`
	Tool       string `json:"tool_name"`
	// StartSource is why a session starts or starts again. Other events may use the name for another type.
	StartSource json.RawMessage `json:"source"`
	// ToolInput has a different schema for each tool.
	ToolInput json.RawMessage `json:"tool_input"`

	// Claude Code sends neither Timestamp nor CursorVersion, so they identify the other callers of its hook.
	Timestamp     json.RawMessage `json:"timestamp"`
	CursorVersion json.RawMessage `json:"cursor_version"`
}

// HookAdapter translates between an agent's hook protocol and Claude Code's. Such an agent also calls the hooks in
// Claude Code's settings. Its own settings have "version": 1, and list each event's hooks without a matcher group.
type HookAdapter struct {
	// EntryFormat is a hook's entry in the settings. It is a format string: %[1]q is the
	// command for a POSIX shell, %[2]q the command for PowerShell and %[3]d the timeout.
	EntryFormat string
	// IsCaller reports whether this agent sent input to the hook that is installed for Claude Code.
	IsCaller func(input *HookInput) bool
	// DecodeInput completes input from the agent's own fields in payload. workDir is the hook's working directory.
	DecodeInput func(input *HookInput, payload []byte, home usage.Home, workDir string) error
	// EncodeResponse returns the value to write as JSON, or nil if the protocol has no form for response at event.
	EncodeResponse func(event HookEvent, response HookResponse) any
	// FormatUsage is set for an agent that reports usage only to its hook. It returns
	// the line to append to the file input.Transcript, or nil if the event has no usage.
	FormatUsage func(input *HookInput, payload []byte, now usage.Instant) ([]byte, error)
}
