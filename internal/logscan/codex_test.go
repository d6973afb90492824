package logscan_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"majordomus/usage"
)

const codexLog = ".codex/sessions/2027/01/02/rollout-a.jsonl"

func formatCodexLine(second int, kind, payload string) string {
	return fmt.Sprintf(`{"timestamp":"2027-01-02T10:00:%02dZ","type":%q,"payload":{%s}}`+"\n", second, kind, payload)
}

func formatCodexStart(second int, id, more string) string {
	return formatCodexLine(second, "session_meta", fmt.Sprintf(`"id":%q,"cwd":"/work/shop","git":{"branch":"I1-x"}%s`, id, more)) +
		formatCodexLine(second, "turn_context", `"cwd":"/work/shop","model":"gpt"`)
}

// formatCodexCount returns an older version's line with a request's input and the cumulative total.
func formatCodexCount(second, last, total int) string {
	return formatCodexLine(second, "event_msg", fmt.Sprintf(`"type":"token_count","info":{"last_token_usage":{"input_tokens":%d,"output_tokens":0},`+
		`"total_token_usage":{"input_tokens":%d,"output_tokens":0}}`, last, total))
}

func formatCodexRecord(id string, output any) string {
	return formatCodexLine(5, "token_usage_record", fmt.Sprintf(`"response_id":%q,"usage":{"input_tokens":10,"output_tokens":%v}`, id, output))
}

func TestCodex_TokenKindsAreDisjoint(t *testing.T) {
	text := formatCodexStart(0, "t", "") + formatCodexRecord("r", `50,"reasoning_output_tokens":30,"cached_input_tokens":6,"cache_write_input_tokens":3`)
	records := requireRecords(t, scanText(t, text))
	expectUsage(t, records, 1, usage.Tokens{Input: 1, CacheRead: 6, CacheWrite: 3, Output: 50})
	if r := records[0]; r.Dir != "/work/shop" || r.Branch != "I1-x" || r.Labels.Model != "gpt" {
		t.Errorf("actual %+v of %+v", r, r.Labels)
	}
}

func TestCodex_IgnoresRepeatedCounts(t *testing.T) {
	older := formatCodexStart(0, "t", "") + formatCodexCount(5, 10, 10) + formatCodexCount(6, 10, 10) + formatCodexCount(9, 10, 20) + formatCodexCount(20, 10, 20)
	newer := formatCodexStart(0, "t", "") + formatCodexRecord("a", 0) + formatCodexCount(5, 10, 10) + formatCodexRecord("b", 0) + formatCodexCount(6, 10, 20)
	for _, text := range []string{older, newer} {
		expectUsage(t, requireRecords(t, scanText(t, text)), 2, usage.Tokens{Input: 20})
	}
}

func TestCodex_LegacyChildExcludesParentUsage(t *testing.T) {
	for _, link := range []string{`,"forked_from_id":"parent"`, `,"source":{"subagent":{"thread_spawn":{"parent_thread_id":"parent"}}}`} {
		dir := t.TempDir()
		for _, sibling := range []string{"one", "two"} {
			writeFile(t, filepath.Join(dir, sibling+".jsonl"), formatCodexStart(10, sibling, link)+formatCodexStart(10, "parent", "")+
				formatCodexCount(10, 300_000, 300_000)+formatCodexCount(10, 12_814, 312_814)+formatCodexCount(20, 28_138, 340_952))
		}
		expectUsage(t, requireRecords(t, scanPaths(t, dir)), 2, usage.Tokens{Input: 2 * 28_138})
	}
}

func TestCodex_ParsesArchivedAndCompressedFiles(t *testing.T) {
	home := t.TempDir()
	rollout := func(id string) string { return formatCodexStart(0, id, "") + formatCodexRecord(id, 1) }
	encoder, err := zstd.NewWriter(nil)
	requireNoError(t, err)
	writeFile(t, filepath.Join(home, codexLog), rollout("a"))
	writeFile(t, filepath.Join(home, ".codex/archived_sessions/rollout-a.jsonl"), rollout("a"))
	writeFile(t, filepath.Join(home, ".codex/archived_sessions/rollout-b.jsonl.zst"), string(encoder.EncodeAll([]byte(rollout("b")), nil)))
	writeFile(t, filepath.Join(home, ".codex/sessions/rollout-c.jsonl.gz"), compressGzip(t, rollout("c")))
	expectUsage(t, requireRecords(t, scanHome(t, home, nil)), 3, usage.Tokens{Input: 30, Output: 3})
	expectUsage(t, requireRecords(t, scanPaths(t, home)), 3, usage.Tokens{Input: 30, Output: 3})
}

func formatCodexRun(total int) string {
	return `{"type":"thread.started","thread_id":"t"}` + "\n" + fmt.Sprintf(`{"type":"turn.completed","usage":{"input_tokens":%d,"output_tokens":0}}`, total) + "\n"
}

func TestCodex_ResumedRunUsesLatestTotal(t *testing.T) {
	records := append(requireRecords(t, scanText(t, formatCodexRun(30))), requireRecords(t, scanText(t, formatCodexRun(10)))...)
	expectUsage(t, records, 1, usage.Tokens{Input: 30})
}
