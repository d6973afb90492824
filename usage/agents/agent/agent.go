// Package agent defines the descriptor of a coding agent. Each agent's package
// defines one, and package agents lists them.
package agent

import (
	"io/fs"

	"majordomus/usage"
)

// Descriptor is everything that is specific to one agent. Only the names are required.
type Descriptor struct {
	// Name identifies the agent in labels, flags and the policy, such as "claude-code".
	Name        string
	DisplayName string
	// CommitSignatures are lower-case substrings of the agent's author email or Co-authored-by
	// trailer. People are named Claude and Devin too, so use an address or a product name.
	CommitSignatures []string
	// ImportAdvice says how to record the usage of the agent's commit, if `usage import` may not find it. TASK stands for the task.
	ImportAdvice string

	// Logs finds and parses the logs that the agent stores. Its Name equals the agent's.
	Logs *usage.Source
	// Imports parse the formats that are only imported by path, such as headless output.
	Imports []*usage.Source
	// HomeVariable is the agent's own environment variable that relocates its logs.
	HomeVariable string
	// RetentionSetting names the setting and the value that keep the logs for 30 days.
	RetentionSetting string
	// EncodeProjectDir returns the name of the log directory for the working directory dir.
	EncodeProjectDir func(dir string) string
	// SubtractBaselines converts the agent's cumulative totals in records to per-run totals, in place.
	SubtractBaselines func(records []*usage.Record)

	Telemetry *Telemetry
	Hooks     *Hooks
}

// Hooks is an agent's hook protocol.
type Hooks struct {
	// SettingsPath is the project's hook settings file, relative to the repository root.
	SettingsPath string
	// GetUserSettingsPath returns the user's hook settings file. If it is nil, that is SettingsPath in the home directory.
	GetUserSettingsPath func(usage.Home) string
	// FormatPlugin is set if the settings file is a plugin that calls the hook. It returns the plugin's source.
	FormatPlugin func(isUserLevel bool) string
	// Timeout is one minute, in the unit of the settings file.
	Timeout int
	Events  []HookEvent
	// Adapter is set if the agent's protocol is not Claude Code's.
	Adapter *HookAdapter
	// DisablesGitHooks is set if the agent runs git without its hooks, so that its own hook has to do their work.
	DisablesGitHooks bool
	// Trust is set if the agent ignores a project's hooks until the user trusts them.
	Trust *TrustNotice
	// ListSessionLogs returns a session's log files and directories, including those of its sub-agents. openDir is os.DirFS.
	ListSessionLogs func(transcriptPath, sessionID string, openDir func(dir string) fs.FS) []string
	// Deny returns the response that blocks the action that event announces. If
	// stopTurn is true, it also ends the agent's turn where the agent supports that.
	Deny func(event HookEvent, reason string, stopTurn bool) HookResponse
}

// TrustNotice tells the user how to trust the hooks. Message and Fix are shown after
// installation. DoctorFix is the prefix of the fix that `doctor` shows for a hook that was never called.
type TrustNotice struct{ Message, Fix, DoctorFix string }

// HookEvent is a type of event at which an agent calls hooks.
type HookEvent struct {
	Name  string
	Phase Phase
	// AcceptsContext is true if the response's additional context reaches the model.
	AcceptsContext bool
	// Optional events are handled but not installed.
	Optional bool
	// ReportsStop is set for an event that cannot block, and at which the agent prints the standard error of a failed hook.
	// It reports whether the agent, whose environment is getenv, would otherwise exit without saying that a hook stopped it.
	ReportsStop func(getenv func(string) string) bool
}

// Phase is the agent-independent meaning of a hook event.
type Phase int

// The phases of a session.
const (
	SessionStart Phase = iota
	BeforePrompt
	BeforeModel
	BeforeTool
	AfterTool
	BeforeTaskCompletion
	Idle
)

// HookResponse is what a hook prints. It cannot allow an action, so the agent's own permissions always apply.
type HookResponse struct {
	Continue   *bool  `json:"continue,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
	Decision   string `json:"decision,omitempty"`
	Reason     string `json:"reason,omitempty"`
	// UserMessage is shown to the user, not to the model.
	UserMessage string      `json:"systemMessage,omitempty"`
	Output      EventOutput `json:"hookSpecificOutput,omitzero"`
	// BlockingError, if set, replaces the response: it is written to standard error with exit code 2.
	BlockingError string `json:"-"`
	// Failure, if set, replaces the response: it is written to standard error with exit code 1.
	Failure string `json:"-"`
}

// EventOutput is the event-specific part of a [HookResponse].
type EventOutput struct {
	Event            string `json:"hookEventName"`
	Context          string `json:"additionalContext,omitempty"`
	Permission       string `json:"permissionDecision,omitempty"`
	PermissionReason string `json:"permissionDecisionReason,omitempty"`
}

// NewContextResponse returns the response that adds text to the model's context.
func NewContextResponse(event HookEvent, text string) HookResponse {
	return HookResponse{Output: EventOutput{Event: event.Name, Context: text}}
}

// DenyAction is a [Hooks.Deny] that blocks a prompt or tool call and never ends the turn.
func DenyAction(event HookEvent, reason string, _ bool) HookResponse {
	switch event.Phase {
	case BeforePrompt:
		return HookResponse{Decision: "block", Reason: reason}
	case BeforeTool:
		return HookResponse{Output: EventOutput{Event: event.Name, Permission: "deny", PermissionReason: reason}}
	}
	return NewContextResponse(event, reason)
}
