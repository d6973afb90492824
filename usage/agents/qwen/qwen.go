// Package qwen supports Qwen Code: its chat files and its totals for each run.
//
// Qwen Code is a fork of Gemini CLI, but shares no log format with it.
package qwen

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/extract"
)

const (
	agentName       = "qwen-code"
	runTotalsName   = "usage_record.jsonl"
	telemetrySuffix = ".telemetry.json"
)

// Descriptor describes Qwen Code.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "Qwen Code",
	CommitSignatures: []string{"qwen-coder@alibabacloud.com"},
	Logs:             &usage.Source{Name: agentName, ListRoots: listRoots, IsLog: isLog, Matches: isKnownFile, Parse: parseLog},
	HomeVariable:     "QWEN_HOME",
}

func listRoots(home usage.Home) []string {
	configDir := cmp.Or(home.GetPath("QWEN_HOME"), filepath.Join(home.Dir, ".qwen"))
	runtimeDir := cmp.Or(home.GetPath("QWEN_RUNTIME_DIR"), configDir)
	return []string{filepath.Join(runtimeDir, "projects", "*", "chats"), filepath.Join(runtimeDir, runTotalsName)}
}

func isLog(path string) bool {
	return strings.HasSuffix(path, telemetrySuffix) || strings.HasSuffix(path, ".jsonl")
}

func isKnownFile(path string, head []byte) bool {
	return isChat(path, head) || isRunTotals(head)
}

// isChat distinguishes the first line from Claude Code's, which has the same envelope and no "parts".
func isChat(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	if !fields.Has("sessionId") {
		return false
	}
	firstLine, _, _ := bytes.Cut(head, []byte("\n"))
	return fields.Has("systemPayload") || fields["provenance"] == "real_user" || fields.Has("uuid", "message") && extract.ContainsAny(firstLine, `"parts":`)
}

func isRunTotals(head []byte) bool {
	return extract.ParseFirstObject(head).Has("sessionId", "project", "models")
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil {
		return usage.ParseResult{}, err
	}
	if filepath.Base(log.Path) == runTotalsName || isRunTotals(head) {
		return parseRunTotals(log)
	}
	return extract.ParseWithFormatCheck(log, agentName, isChat, parseChat)
}
