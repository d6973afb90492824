package githook

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/syntax"
)

func TestBlock_IsValidPOSIXAndRemovable(t *testing.T) {
	scripts := []string{"", "make lint", "#!/bin/sh\n", "#!/usr/bin/env bash\nset -eu\n\nmake lint\n", "\n\n# a comment\n", generatedHeader}
	for _, dir := range []hooksDir{{}, {isShared: true}, {isHusky: true}} {
		for _, hook := range ListNames() {
			for _, script := range scripts {
				installed := insertBlock(script, dir.formatBlock(hook))
				if _, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(installed), hook); err != nil {
					t.Errorf("%v in\n%s", err, installed)
				}
				if actual := removeBlock(installed); actual != script {
					t.Errorf("removeBlock() = %q, expected %q", actual, script)
				}
			}
		}
	}
}

func TestIsShellScript_AcceptsOnlyPOSIXShells(t *testing.T) {
	for script, expected := range map[string]bool{
		"#!/bin/sh\n": true, "#! /usr/bin/env -S bash -entry\n": true, "npm test\n": true,
		"#!/usr/bin/env python3\n": false, "#!/usr/bin/fish\n": false, "#!/bin/sh\r\n": false, "#!/bin/sh": false, "\x7fELF\x00": false,
	} {
		if isShellScript(script) != expected {
			t.Errorf("isShellScript(%q) = %v, expected %v", script, !expected, expected)
		}
	}
}

func TestPreCommitManifest_CallsEachHookAtItsStage(t *testing.T) {
	data, err := os.ReadFile("../../../.pre-commit-hooks.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var entries []struct {
		ID, Entry string
		Stages    []string
	}
	if err := yaml.Unmarshal(data, &entries); err != nil || len(entries) != len(ListNames()) {
		t.Fatalf("%d entries, error %v", len(entries), err)
	}
	for i, hook := range ListNames() {
		entry := entries[i]
		if !(preCommitEntry{ID: entry.ID}).isMajordomusHook(hook) || entry.Entry != "sh -c '"+formatManagerCommand(hook)+"'" || strings.Join(entry.Stages, ",") != hook {
			t.Errorf("the entry for %s is %+v", hook, entry)
		}
	}
}
