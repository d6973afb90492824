package logscan_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"majordomus/usage"
)

func TestThread_IdentifiesClaudeSubagent(t *testing.T) {
	formatSideChainLine := func(id, fields string) string {
		return replaceText(formatClaudeLine(id, 5), `"isSidechain":false`, `"isSidechain":true`+fields)
	}
	for _, test := range []struct{ name, text, expected string }{
		{"main thread", formatClaudeLine("a", 5), ""},
		{"sub-agent", formatSideChainLine("a", `,"agentId":"a1"`), "a1"},
		{"sub-agent without an ID", formatSideChainLine("a", ""), usage.UnnamedThread},
		{"ID in a later copy", formatSideChainLine("a", "") + formatSideChainLine("a", `,"agentId":"a1"`), "a1"},
		{"main thread's request repeated by a sub-agent", formatSideChainLine("a", `,"agentId":"a1"`) + formatClaudeLine("a", 5), ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			request := expectUsage(t, requireRecords(t, scanText(t, test.text)), 1, usage.Tokens{Input: 10, Output: 5})[0]
			if request.Labels.Thread != test.expected || request.Key != usage.NewKey("claude-code", "req_a") {
				t.Errorf("expected thread %q and the request ID's key, actual %q and %s", test.expected, request.Labels.Thread, request.Key)
			}
		})
	}
}

// Each capture has a main thread and one sub-agent.
func TestConformance_CapturesHaveOneSubagentThread(t *testing.T) {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	for _, agent := range []string{"claude-code", "codex", "gemini-cli", "opencode", "copilot-cli", "qwen-code", "cline-cli"} {
		t.Run(agent, func(t *testing.T) {
			_, requests := deduplicate(requireRecords(t, scanHome(t, copyHome(t, filepath.Join(root, "agents", agent, "home")), nil)))
			var threads []string
			for _, request := range requests {
				threads = append(threads, request.Labels.Thread)
			}
			threads = slices.Compact(slices.Sorted(slices.Values(threads)))
			if len(threads) != 2 || threads[0] != "" || threads[1] == usage.UnnamedThread {
				t.Errorf("expected the main thread and one ID, actual %q", threads)
			}
		})
	}
}
