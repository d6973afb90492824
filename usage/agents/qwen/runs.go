package qwen

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"majordomus/usage"
	"majordomus/usage/agents/claude"
	"majordomus/usage/agents/internal/extract"
)

// runTotals is a line of usage_record.jsonl. It is the only record of background requests, such as memory extraction.
type runTotals struct {
	Session   string `json:"sessionId"`
	Dir       string `json:"project"`
	StartTime int64  `json:"startTime"`
	EndTime   int64  `json:"timestamp"`
	Models    map[string]struct {
		Input  *int64 `json:"inputTokens"`
		Cached int64  `json:"cachedTokens"`
		Output *int64 `json:"outputTokens"`
	} `json:"models"`
}

type runParser struct {
	extract.Collector
	// responses contains the requests in the chat files of session, the last one that was read.
	session   string
	responses []usage.Record
}

// parseRunTotals returns, for each run and model, the usage that the session's chat files lack.
func parseRunTotals(log usage.Log) (result usage.ParseResult, err error) {
	p := runParser{Log: log, Agent: agentName}
	p.Next, err = log.ScanLines(extract.NewLineFilter(`"`), func(line usage.Line) {
		var run runTotals
		err := extract.Decode(line.Text, &run)
		if err == nil {
			err = p.addRun(run)
		}
		p.ReportError(err, usage.Unread{Line: line.Number, Time: usage.Instant(run.EndTime), Session: run.Session, Dir: run.Dir})
	})
	return p.ParseResult, err
}

func (p *runParser) addRun(run runTotals) error {
	if run.Models == nil || !filepath.IsLocal(run.Session) {
		return extract.ErrUnknownSchema
	}
	if err := p.loadResponses(run); err != nil {
		return extract.Error("a run whose chat file cannot be read")
	}
	for _, model := range slices.Sorted(maps.Keys(run.Models)) {
		counts := run.Models[model]
		remainder, err := extract.PromptCounts{InputTokens: counts.Input, CacheReadTokens: counts.Cached, OutputTokens: counts.Output}.ToTokens()
		if err != nil {
			return err
		}
		for _, response := range p.responses {
			if time := int64(response.Time); response.Labels.Model == model && time >= run.StartTime && time <= run.EndTime {
				remainder = remainder.Minus(response.Tokens)
			}
		}
		labels := usage.Labels{Agent: agentName, Session: run.Session, Model: model}
		request := usage.Request{Time: usage.Instant(run.EndTime), Tokens: remainder}
		request.Key = usage.NewKey(agentName, "run", run.Session, strconv.FormatInt(run.StartTime, 10), model)
		if len(p.responses) == 0 { // The chat files may be imported separately, and then reduce the total.
			labels.Form = usage.FormRunTotal
			request.Key = usage.NewKey(agentName, "total", run.Session, strconv.FormatInt(run.StartTime, 10), model)
		}
		if remainder == (usage.Tokens{}) {
			continue
		}
		if err := p.AddRecord(usage.Record{Request: request, Dir: run.Dir}, labels); err != nil {
			return err
		}
	}
	return nil
}

// loadResponses sets p.responses to the requests of run's session. It is empty if the chat files do not exist.
func (p *runParser) loadResponses(run runTotals) error {
	if p.session == run.Session {
		return nil
	}
	p.session = ""
	p.responses = nil
	projectDir := claude.Descriptor.EncodeProjectDir(run.Dir) // Qwen Code uses the same names.
	for _, suffix := range []string{telemetrySuffix, ".jsonl"} {
		chat := p.Log
		chat.Path = filepath.Join(filepath.Dir(p.Log.Path), "projects", projectDir, "chats", run.Session+suffix)
		chat.From = usage.Position{}
		chat.RecordBuffer = p.responses
		file, err := chat.Open(chat.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		chat.Content = file
		parsed, err := parseChat(chat)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		p.responses = parsed.Records
	}
	p.session = run.Session
	return nil
}
