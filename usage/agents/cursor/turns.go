package cursor

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// turnCounts are the sums over a turn's requests. Input includes the cache reads and writes.
type turnCounts struct {
	Input      *int64 `json:"input_tokens"`
	CacheRead  int64  `json:"cache_read_tokens"`
	CacheWrite int64  `json:"cache_write_tokens"`
	Output     *int64 `json:"output_tokens"`
}

// turn is a line of the hook's log. Counts has the token fields of the event as Cursor sent them.
type turn[Counts any] struct {
	ID      string `json:"generation_id"`
	Session string `json:"conversation_id"`
	Time    string `json:"received_at"`
	Dir     string `json:"cwd"`
	Model   string `json:"model"`
	Counts  Counts `json:"usage"`
}

func getLogDir(home usage.Home) string { return filepath.Join(home.Dir, ".cursor", "majordomus") }

func listLogDirs(home usage.Home) []string { return []string{getLogDir(home)} }

func isLog(path string) bool { return strings.HasSuffix(path, ".jsonl") }

func isTurnLog(_ string, head []byte) bool {
	return extract.ParseFirstObject(head).Has("generation_id", "conversation_id", "received_at")
}

func parseTurnLog(log usage.Log) (result usage.ParseResult, err error) {
	collector := extract.Collector{Log: log, Agent: agentName, Records: log.RecordBuffer}
	collector.Next, err = log.ScanLines(extract.NewLineFilter(`"`), func(line usage.Line) {
		var logged turn[turnCounts]
		err := extract.Decode(line.Text, &logged)
		if err == nil {
			err = addTurn(&collector, logged)
		}
		if err == nil && extract.HasUnknownMember(extract.FindLastObject(line.Text, `"usage":`), isUnknownTurnCount) {
			err = extract.ErrUnknownCount
		}
		collector.ReportError(err, usage.Unread{Line: line.Number, Time: extract.ParseTime(logged.Time), Session: logged.Session, Dir: logged.Dir})
	})
	return collector.ParseResult, err
}

func isUnknownTurnCount(name []byte) bool {
	known := []string{"input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens", "total_tokens"}
	return !slices.Contains(known, string(name)) && !bytes.HasPrefix(name, []byte("context_")) && !bytes.HasPrefix(name, []byte("max_"))
}

func addTurn(collector *extract.Collector, logged turn[turnCounts]) error {
	counts := logged.Counts
	prompt := counts.CacheRead + counts.CacheWrite
	if counts.Input != nil {
		prompt = *counts.Input
	}
	tokens, err := extract.SplitPrompt(prompt, counts.CacheRead, counts.CacheWrite, extract.GetOrZero(counts.Output))
	if err != nil {
		return err
	}
	key := usage.NewKey(agentName, logged.ID)
	if logged.ID == "" { // Two hooks may receive one event at different times.
		key = usage.NewKey(agentName, "turn", logged.Session, extract.FormatTokens(tokens))
	}
	labels := newLabels(logged.Session, logged.Model)
	labels.SetMissingCounts(counts.Input == nil, counts.Output == nil)
	return collector.AddRecord(usage.Record{Key: key, Time: extract.ParseTime(logged.Time), Tokens: tokens, Dir: logged.Dir}, labels)
}
