// Package opencode supports opencode: its database, session exports, headless output and telemetry.
package opencode

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "opencode"

// Descriptor describes opencode.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "opencode",
	CommitSignatures: []string{"@opencode.ai", "opencode-agent"},
	Logs:             &usage.Source{Name: agentName, ListRoots: listDatabases, IsLog: isDatabase, Matches: isDatabaseOrExport, Parse: parseLog},
	Imports:          []*usage.Source{{Name: agentName + "-headless", Matches: isHeadlessOutput, Parse: parseHeadless}},
	Telemetry:        &agent.Telemetry{UsesSpans: true, ReportsThreadAsSession: true, Matches: isModelCallSpan, Parse: parseSpan},
	Hooks:            &hooks,
}

func listDatabases(home usage.Home) []string { return ListDatabases(home, "opencode", "OPENCODE_DB") }

// ListDatabases returns the databases of program, which is opencode or a fork. pathVariable is the environment variable
// that moves them. It returns files rather than their directory, which also contains snapshots of every project.
func ListDatabases(home usage.Home, program, pathVariable string) []string {
	dir := filepath.Join(cmp.Or(home.Getenv("XDG_DATA_HOME"), filepath.Join(home.Dir, ".local", "share")), program)
	paths := []string{filepath.Join(dir, program+".db")}
	entries, _ := os.ReadDir(dir) // An inaccessible directory is reported when the main database is opened.
	for _, entry := range entries {
		// Each release channel other than the main one has its own database.
		if name := entry.Name(); strings.HasPrefix(name, program+"-") && isDatabase(name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	if moved := home.Getenv(pathVariable); filepath.IsAbs(moved) {
		paths = append(paths, moved)
	} else if moved != "" && moved != ":memory:" {
		paths = append(paths, filepath.Join(dir, moved))
	}
	return paths
}

func isDatabase(path string) bool { return strings.HasSuffix(path, ".db") }

func isDatabaseOrExport(path string, head []byte) bool {
	if database.HasHeader(head) {
		return !strings.Contains(filepath.Base(path), ".vscdb") // An editor's state has access tokens, and no usage.
	}
	return extract.ParseFirstObject(head).Has("info") && bytes.Contains(head, []byte(`"ses_`))
}

func isHeadlessOutput(_ string, head []byte) bool {
	return extract.ParseFirstObject(head).Has("type", "timestamp", "sessionID")
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil || len(head) == 0 {
		return usage.ParseResult{}, err
	}
	if database.HasHeader(head) {
		return ParseDatabase(log, DatabaseOptions{Agent: agentName})
	}
	return parseExport(log)
}

// isModelCallSpan requires the input token details, without which a call would not match its database row.
func isModelCallSpan(event *agent.Event) bool {
	return event.Sender == agentName && event.IsModelCall() && event.HasAttributeContaining("ai.usage.inputTokenDetails.")
}

// parseSpan returns the same counts as the database, whose rows therefore replace every call except title generation.
func parseSpan(event *agent.Event) (usage.Request, usage.Labels) {
	session := event.GetString("session.id", "ai.telemetry.metadata.sessionId")
	tokens := event.ParseModelCallTokens()
	labels := usage.Labels{Agent: agentName, Session: session, Model: event.GetString("gen_ai.request.model"), Form: usage.FormEcho}
	return usage.Request{Key: newEchoKey(session, tokens), Tokens: tokens}, labels
}

// newEchoKey identifies a request by its session and counts. Headless output and telemetry share it, so they count once.
func newEchoKey(session string, tokens usage.Tokens) usage.Key {
	return usage.NewKey(agentName, "echo", session, extract.FormatTokens(tokens))
}
