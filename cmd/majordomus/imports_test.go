package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up. A package may import those of
// its own layer and below. One under a listed path belongs to that path's layer.
var layers = [][]string{
	{"economics", "internal/finding", "internal/parse", "internal/shell", "internal/parallel", "internal/packed", "internal/weakcache", "schemas", "usage", "ledger", "policy", "issues"},
	{"internal/result", "internal/tasks", "internal/evaluate", "internal/approval", "internal/analytics", "internal/planview"},
	{"internal/gitrepo", "internal/state", "internal/fileutil", "internal/logscan", "internal/otlpserver", "internal/signing", "internal/process"},
	{"internal/load"},
	{"internal/ingest"},
	{"internal/monitor"},
	{"internal/app"},
	{"internal"},
	{"internal/cli"},
	{"cmd"},
}

// pureLayers take values, readers and fs.FS: they know no git, terminal or environment.
const pureLayers = 2

var impure = []string{"os", "os/exec", "os/signal", "net", "net/http", "syscall", "golang.org/x/term"}

func layerOf(pkg string) int {
	found, longest := -1, 0
	for i, layer := range layers {
		for _, path := range layer {
			if (pkg == path || strings.HasPrefix(pkg, path+"/")) && len(path) > longest {
				found, longest = i, len(path)
			}
		}
	}
	return found
}

func TestImportsRunOneWay(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(listed)) {
		imports := strings.Fields(line)
		pkg, ours := strings.CutPrefix(imports[0], "majordomus/")
		if !ours {
			continue
		}
		checked++
		for _, path := range imports[1:] {
			imported, ours := strings.CutPrefix(path, "majordomus/")
			switch {
			case ours && layerOf(imported) > layerOf(pkg):
				t.Errorf("%s imports %s, which lies above it", pkg, imported)
			case (pkg == "usage/agents/opencode" || pkg == "usage/agents/internal/database") && path == "os": // SQLite opens nothing but files
			case layerOf(pkg) < pureLayers && slices.Contains(impure, path):
				t.Errorf("%s has to be pure, and imports %s", pkg, path)
			case strings.HasPrefix(path, "github.com/go-git/") && pkg != "internal/gitrepo":
				t.Errorf("%s imports %s, which is for internal/gitrepo alone", pkg, path)
			}
		}
	}
	if checked < len(layers) {
		t.Errorf("only %d packages were listed", checked)
	}
}
