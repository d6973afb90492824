package logscan_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

const (
	geminiLog   = ".gemini/tmp/shop/chats/session-a.jsonl"
	geminiStart = `{"sessionId":"s1","projectHash":"abc","startTime":"2027-01-02T10:00:00Z"}` + "\n"
	geminiRun   = `{"type":"init","session_id":"s1"}` + "\n" +
		`{"type":"result","stats":{"models":{"flash":{"total_tokens":22,"input_tokens":10,"output_tokens":5}}}}` + "\n"
)

func formatGeminiLine(id string, output any) string {
	return fmt.Sprintf(`{"id":%q,"timestamp":"2027-01-02T10:00:05Z","type":"gemini","model":"flash","tokens":{"input":10,"output":%v}}`+"\n", id, output)
}

func TestGemini_SplitsTokensAndMergesLines(t *testing.T) {
	home, line := t.TempDir(), formatGeminiLine("a", `5,"cached":8,"thoughts":3,"tool":4`)
	writeFile(t, filepath.Join(home, geminiLog), geminiStart+line+line)
	writeFile(t, filepath.Join(home, ".gemini/tmp/shop/.project_root"), "/work/shop\n")
	records := requireRecords(t, scanHome(t, home, nil))
	expectUsage(t, records, 1, usage.Tokens{Input: 6, CacheRead: 8, Output: 8})
	if records[0].Dir != "/work/shop" {
		t.Errorf("the directory is %q", records[0].Dir)
	}
}

func TestGemini_ForkCopyHasOriginalSession(t *testing.T) {
	fork := requireRecords(t, scanText(t, replaceText(geminiStart, "s1", "fork", "10:00:00", "11:00:00")+formatGeminiLine("a", 5)))
	original := requireRecords(t, scanText(t, geminiStart+formatGeminiLine("a", 5)))
	if r := expectUsage(t, slices.Concat(fork, original), 1, usage.Tokens{Input: 10, Output: 5})[0]; r.Labels.Session != "s1" || !fork[0].Replayed {
		t.Errorf("actual %+v", r.Labels)
	}
}

func TestGemini_RescansRewrittenLegacyFile(t *testing.T) {
	home, cursors := t.TempDir(), logscan.Cursors{}
	save := func(messages string) []usage.Record {
		writeFile(t, filepath.Join(home, ".gemini/tmp/abc/chats/session-a.json"), "{\n \"sessionId\": \"s1\",\n \"projectHash\": \"abc\",\n \"messages\": [\n"+messages+"]\n}")
		return requireRecords(t, scanHome(t, home, cursors))
	}
	records := append(save(formatGeminiLine("a", 5)), save(formatGeminiLine("a", 5)+","+formatGeminiLine("b", 7))...)
	expectUsage(t, records, 2, usage.Tokens{Input: 20, Output: 12})
	if records[0].DirDigest != "abc" {
		t.Errorf("the digest is %q", records[0].DirDigest)
	}
}

func TestGemini_CountsUnclassifiedStreamTokens(t *testing.T) {
	run := requireRecords(t, scanText(t, geminiRun))
	expectUsage(t, run, 2, usage.Tokens{Input: 10, Output: 12})
	chat := requireRecords(t, scanText(t, geminiStart+formatGeminiLine("a", `5,"thoughts":3,"tool":4`)))
	expectUsage(t, slices.Concat(run, chat), 1, usage.Tokens{Input: 14, Output: 8})
}
