package logscan_test

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/plog"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/claude"
	"majordomus/usage/agents/codex"
	"majordomus/usage/agents/gemini"
	"majordomus/usage/agents/generic"
	"majordomus/usage/agents/opencode"
	"majordomus/usage/agents/otlp"
)

// readMissingFile keeps a path in the fuzzer's input from naming a real file.
func readMissingFile(string) ([]byte, error) { return nil, fs.ErrNotExist }

// fuzzSource checks that source returns only valid requests for any input.
func fuzzSource(f *testing.F, source *usage.Source, name string, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	path := filepath.Join(f.TempDir(), name)
	f.Fuzz(func(t *testing.T, text []byte) {
		source.Matches(path, text)
		reading, err := source.Parse(usage.Log{
			Path: path, Modified: time.UnixMilli(opencodeEpoch), Content: bytes.NewReader(text), Reopen: parse.NewBytesOpener(text), ReadFile: readMissingFile,
			Open: func(string) (io.ReadCloser, error) { return nil, fs.ErrNotExist },
		})
		if err != nil {
			return
		}
		for _, r := range reading.Records {
			if r.Labels == nil || r.Key == (usage.Key{}) || !r.Tokens.IsValid() || !r.Time.IsPlausible() {
				t.Errorf("actual %+v", r)
			}
		}
		if reading.Next.Offset > int64(len(text)) {
			t.Errorf("stopped at %d of %d bytes", reading.Next.Offset, len(text))
		}
	})
}

func FuzzClaude(f *testing.F) {
	fuzzSource(f, claude.Descriptor.Logs, "log", formatClaudeLine("a", 1)+formatClaudeLine("a", 2))
}

func FuzzClaudeHeadless(f *testing.F) {
	fuzzSource(f, claude.Descriptor.Imports[0], "log", formatClaudeLine("a", 1)+formatClaudeResult("a", 1, 1)+formatClaudeResult("b", 2, 5))
}

func FuzzCodex(f *testing.F) {
	fuzzSource(f, codex.Descriptor.Logs, "log", formatCodexStart(0, "t", `,"forked_from_id":"p"`)+formatCodexCount(3, 1, 1)+formatCodexRecord("a", 1))
}

func FuzzCodexHeadless(f *testing.F) {
	fuzzSource(f, codex.Descriptor.Imports[0], "log", formatCodexRun(1))
}

func FuzzGemini(f *testing.F) {
	fuzzSource(f, gemini.Descriptor.Logs, "log", geminiStart+formatGeminiLine("a", 1))
}

func FuzzGeminiHeadless(f *testing.F) { fuzzSource(f, gemini.Descriptor.Imports[0], "log", geminiRun) }

func FuzzOpencode(f *testing.F) {
	fuzzSource(f, opencode.Descriptor.Logs, "log", fmt.Sprintf(`{"info":{"id":"ses_a"},"messages":[{"info":%s}]}`, formatOpencodeMessage(opencodeEpoch, 1)))
}

func FuzzOpencodeHeadless(f *testing.F) {
	fuzzSource(f, opencode.Descriptor.Imports[0], "log", opencodeRun)
}

func FuzzGeneric(f *testing.F) { fuzzSource(f, &generic.Source, "log", genericLine, genericTable) }

const modelCall = "gen_ai.usage.input_tokens=10 gen_ai.usage.output_tokens=5"

func FuzzTelemetryJSON(f *testing.F) { fuzzSource(f, &otlp.Source, "log", formatLogEvent(modelCall)) }

func FuzzTelemetryProtobuf(f *testing.F) {
	logs, err := new(plog.JSONUnmarshaler).UnmarshalLogs([]byte(formatLogEvent(modelCall)))
	requireNoError(f, err)
	body, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
	requireNoError(f, err)
	fuzzSource(f, &otlp.Source, "log.pb", string(body))
}
