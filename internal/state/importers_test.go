package state

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Hooks, doctor and the command line reach the store only through functions of package app.
func TestImporters_AreLimitedToStoreOwners(t *testing.T) {
	output, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "majordomus/internal/...", "majordomus/cmd/...").Output()
	assertNoError(t, err)
	var importers []string
	for line := range strings.Lines(string(output)) {
		if paths := strings.Fields(line); slices.Contains(paths[1:], "majordomus/internal/state") {
			importers = append(importers, strings.TrimPrefix(paths[0], "majordomus/internal/"))
		}
	}
	slices.Sort(importers)
	assertEqual(t, "importers", importers, []string{"app", "ingest", "load", "monitor"})
}
