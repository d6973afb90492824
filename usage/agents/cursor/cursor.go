// Package cursor supports Cursor: its hooks, its dashboard's CSV export and its Admin API's usage events.
//
// Cursor stores no usage locally, so the hook writes a log of its own. Cursor's database contains an access token, and is never opened.
package cursor

import (
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
)

const (
	agentName = "cursor"
	// routedModel is the label of a turn whose model Cursor chose and did not report. It has no list price, but a policy can give it one.
	routedModel = "cursor-auto"
)

// Descriptor describes Cursor.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "Cursor",
	CommitSignatures: []string{"cursoragent@cursor.com"},
	ImportAdvice: "if Cursor had the hooks, run majordomus usage import where it ran, and commit the files that it writes\n" +
		"otherwise export this work's usage as CSV from Cursor's dashboard, and run: majordomus usage import FILE --task TASK\n" +
		"to record its next turns: majordomus hooks install cursor",
	Logs: &usage.Source{Name: agentName, ListRoots: listLogDirs, IsLog: isLog, Matches: isTurnLog, IsPreferred: true, Parse: parseTurnLog},
	Imports: []*usage.Source{
		{Name: agentName + "-csv", Matches: isDashboardExport, Parse: parseDashboardExport},
		{Name: agentName + "-admin-api", Matches: isAdminExport, IsPreferred: true, Parse: parseAdminExport},
	},
	Hooks: &hooks,
}

// newLabels returns the labels of a turn. It converts Cursor's name of a model to
// the provider's, such as claude-4.6-sonnet-medium-thinking to claude-sonnet-4-6.
func newLabels(session, model string) usage.Labels {
	labels := usage.Labels{Agent: agentName, Session: session, Model: model, Form: usage.FormTurn}
	parts := strings.Split(strings.ToLower(model), "-")
	if len(parts) == 1 && (parts[0] == "default" || parts[0] == "auto") {
		labels.Model = routedModel
	}
	if !slices.Contains([]string{"claude", "gpt", "gemini"}, parts[0]) {
		return labels
	}
	isClaude := parts[0] == "claude"
	settings := []string{"thinking", "none", "minimal", "low", "medium", "high", "xhigh", "extra", "fast"}
	if isClaude {
		settings = append(settings, "max", "1m") // "max" is a part of some of OpenAI's names.
	}
	for ; slices.Contains(settings, parts[len(parts)-1]); parts = parts[:len(parts)-1] {
		if isFast := parts[len(parts)-1] == "fast"; isFast && isClaude {
			labels.Speed = "fast"
		} else if isFast {
			labels.Tier = "priority"
		}
	}
	// From version 4, Anthropic's names have the family before the version.
	if isClaude && len(parts) == 3 && strings.IndexAny(parts[1], "456789") == 0 {
		parts = []string{parts[0], parts[2], parts[1]}
	}
	labels.Model = strings.Join(parts, "-")
	if isClaude {
		labels.Model = strings.ReplaceAll(labels.Model, ".", "-")
	}
	return labels
}
