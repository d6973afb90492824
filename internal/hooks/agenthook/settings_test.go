package agenthook

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/usage/agents/agent"
)

// The guard must not panic on any event.
func FuzzEvent(f *testing.F) {
	f.Add(`{"hook_event_name":"PreToolUse","cwd":"/a","tool_name":"Bash","tool_input":{"command":"rm -r .ai/[r]*; majordomus -C . approve x"}}`)
	f.Add(`{"tool_name":"shell","tool_input":{"command":["sh","-c","mv a b"],"workdir":".ai"}}`)
	f.Add(`{"tool_name":"apply_patch","tool_input":"*** Move to: a\n"}`)
	f.Add(`{"tool_name":"Write","tool_input":{"file_path":"a"}}`)
	f.Fuzz(func(_ *testing.T, text string) {
		var input agent.HookInput
		if json.Unmarshal([]byte(text), &input) != nil {
			return
		}
		effects, dir := parseToolEffects(input)
		for _, call := range effects.Calls {
			findForbiddenCommand(call)
		}
		for _, write := range effects.Writes {
			affectsPath(resolvePath(dir, write.Path), write.IsRecursive, "/a/.ai/repo/policy.yaml")
		}
	})
}

// Valid settings remain valid after installing and uninstalling.
func FuzzSettings(f *testing.F) {
	f.Add("\ufeff{\r\n\t// why\r\n\t\"hooks\": {\"Stop\": [{\"hooks\": [{\"command\": \"make\"},]} /* c */]},\r\n}")
	f.Add(`{"model": "m", "hooks": {"PreToolUse": [{"hooks": [{"command": "majordomus hook claude-code"}]}]}}`)
	const name = "claude-code"
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		writeFile(t, filepath.Join(root, ".claude", "settings.json"), text)
		if _, _, err := Install(Scope{Root: root}, name); err != nil {
			return
		}
		if installed, err := IsInstalled(Scope{Root: root}, name); !installed {
			t.Fatalf("not installed: %v", err)
		}
		_, _, err := Uninstall(Scope{Root: root}, name)
		if installed, readErr := IsInstalled(Scope{Root: root}, name); installed || err != nil || readErr != nil {
			t.Fatalf("not uninstalled: %v, %v", err, readErr)
		}
	})
}

func TestSettings_RejectsDeepNesting(t *testing.T) {
	root := t.TempDir()
	writeFile(t, filepath.Join(root, ".claude", "settings.json"), strings.Repeat("[", maxSettingsBytes))
	if _, err := IsInstalled(Scope{Root: root}, "claude-code"); err == nil || !strings.Contains(err.Error(), "20,000") {
		t.Error(err)
	}
}
