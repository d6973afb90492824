package opencode

import (
	"cmp"
	_ "embed" // for the plugin
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
)

//go:embed plugin.js
var pluginSource string

// hooks is the protocol of plugin.js, because opencode has no command hooks.
var hooks = agent.Hooks{
	SettingsPath: ".opencode/plugins/majordomus.js", GetUserSettingsPath: getUserPluginPath, FormatPlugin: formatPlugin, Deny: denyAction,
	Events: []agent.HookEvent{
		{Name: "SessionStart", Phase: agent.SessionStart, AcceptsContext: true},
		{Name: "BeforeModel", Phase: agent.BeforeModel},
		{Name: "BeforeTool", Phase: agent.BeforeTool},
		{Name: "AfterTool", Phase: agent.AfterTool, AcceptsContext: true},
		{Name: "Idle", Phase: agent.Idle},
	},
}

func getUserPluginPath(home usage.Home) string {
	return filepath.Join(cmp.Or(home.Getenv("XDG_CONFIG_HOME"), filepath.Join(home.Dir, ".config")), "opencode", "plugins", "majordomus.js")
}

func formatPlugin(isUserLevel bool) string {
	if isUserLevel {
		return strings.Replace(pluginSource, `"opencode"]`, `"opencode", "--user"]`, 1)
	}
	return pluginSource
}

// denyAction makes the plugin throw. The turn ends when the next model request is denied.
func denyAction(event agent.HookEvent, reason string, stopTurn bool) agent.HookResponse {
	if event.Phase == agent.AfterTool {
		return agent.NewContextResponse(event, reason)
	}
	response := agent.HookResponse{Decision: "deny", Reason: reason}
	if stopTurn {
		response.StopReason = reason
	}
	return response
}
