// Package kilo supports Kilo CLI, a fork of opencode whose database has the same schema.
package kilo

import (
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
	"majordomus/usage/agents/opencode"
)

const agentName = "kilo-cli"

// Descriptor describes Kilo CLI.
var Descriptor = agent.Descriptor{
	Name:        agentName,
	DisplayName: "Kilo CLI",
	Logs:        &usage.Source{Name: agentName, ListRoots: listDatabases, IsLog: isLog, Matches: isDatabase, IsPreferred: true, Parse: parseLog},
}

func listDatabases(home usage.Home) []string { return opencode.ListDatabases(home, "kilo", "KILO_DB") }

func isLog(path string) bool {
	return strings.HasPrefix(filepath.Base(path), "kilo") && filepath.Ext(path) == ".db"
}

// isDatabase recognises a renamed or piped database by a table that opencode lacks.
func isDatabase(path string, head []byte) bool {
	return database.HasHeader(head) && (isLog(path) || extract.ContainsAny(head, "CREATE TABLE `kilo_", "`fk_kilo_"))
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil || len(head) == 0 {
		return usage.ParseResult{}, err
	}
	return opencode.ParseDatabase(log, opencode.DatabaseOptions{Agent: agentName, UsesStepCosts: true})
}
