// Package copilotcli supports GitHub Copilot CLI: its session events, session database, telemetry and hooks.
package copilotcli

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
)

const (
	agentName    = "copilot-cli"
	databaseName = "session-store.db"
	// usdPerNanoAIU converts Copilot's unit: 10⁹ is one AI credit, which is $0.01.
	usdPerNanoAIU = 1e-11
)

// Descriptor describes Copilot CLI. Its commit signature is that of all Copilot products, so the table lists it separately.
var Descriptor = agent.Descriptor{
	Name:         agentName,
	DisplayName:  "Copilot CLI",
	Logs:         &usage.Source{Name: agentName, ListRoots: listRoots, IsLog: isLog, Matches: isKnownFile, IsPreferred: true, Parse: parseLog},
	HomeVariable: "COPILOT_HOME",
	Telemetry:    &agent.Telemetry{IsSender: isTelemetrySender, UsesSpans: true, Matches: isChatSpan, Parse: parseSpan},
	Hooks:        &hooks,
}

func findConfigDir(home usage.Home) string {
	return cmp.Or(home.GetPath("COPILOT_HOME"), filepath.Join(home.Dir, ".copilot"))
}

func getEventsPath(configDir, sessionID string) string {
	return filepath.Join(configDir, "session-state", sessionID, "events.jsonl")
}

func listRoots(home usage.Home) []string {
	dir := findConfigDir(home)
	return []string{getEventsPath(dir, "*"), filepath.Join(dir, databaseName)}
}

func isLog(path string) bool {
	return filepath.Base(path) == "events.jsonl" || filepath.Base(path) == databaseName
}

// isKnownFile also accepts a session's own databases, which have no usage, so that no other source parses them.
func isKnownFile(path string, head []byte) bool {
	if database.HasHeader(head) {
		return isLog(path) || strings.Contains(path, "session-state") || extract.ContainsAny(head, "assistant_usage_events")
	}
	return isEventLog(path, head)
}

func isEventLog(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	return strings.HasPrefix(fields["type"], "session.") && fields.Has("data")
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	if database.HasHeader(head) {
		return parseDatabase(log)
	}
	return extract.ParseWithFormatCheck(log, agentName, isEventLog, parseEvents)
}

func isTelemetrySender(name string) bool { return name == "github-copilot" || name == "github.copilot" }

func isChatSpan(event *agent.Event) bool { return event.Sender == agentName && event.IsModelCall() }

func parseSpan(event *agent.Event) (usage.Request, usage.Labels) {
	request, labels := event.ParseModelCall(agentName)
	request.Cost = ParseSpanCharge(event)
	return request, labels
}

// ParseSpanCharge returns the value of the AI credits in the span of any Copilot product, or nil.
func ParseSpanCharge(event *agent.Event) *usage.SourceCost {
	nanoAIU, _ := strconv.ParseFloat(event.GetString("github.copilot.nano_aiu", "copilot_chat.copilot_usage_nano_aiu"), 64) // It is optional.
	return extract.NewAgentEstimate(nanoAIU * usdPerNanoAIU)
}
