package codex

import (
	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const errUnfinishedTurn extract.Error = "a turn that ended with no usage"

func isHeadlessOutput(_ string, head []byte) bool {
	return extract.ParseFirstObject(head)["type"] == "thread.started"
}

// parseHeadless parses the output of `codex exec --json`: each thread's cumulative total, with no model and no time.
func parseHeadless(log usage.Log) (usage.ParseResult, error) {
	result := extract.Collector{Log: log, Agent: agentName}
	var session string
	var pendingLine int // The last line with activity that no total includes, or 0.
	endThread := func() {
		if pendingLine > 0 {
			result.ReportError(errUnfinishedTurn, usage.Unread{Line: pendingLine, Session: session})
		}
		pendingLine = 0
	}
	_, err := log.ScanLines(extract.NewLineFilter(`"thread.started"`, `"turn.completed"`, `"item.completed"`, `"usage"`), func(line usage.Line) {
		var event struct {
			Type     string  `json:"type"`
			ThreadID string  `json:"thread_id"`
			Usage    *counts `json:"usage"`
			Item     struct {
				Type string `json:"type"`
			} `json:"item"`
		}
		err := extract.Decode(line.Text, &event)
		switch {
		case err != nil:
			pendingLine = 0
		case event.Type == "thread.started":
			endThread()
			session = event.ThreadID
		case event.Type == "turn.completed" || event.Usage != nil:
			pendingLine = 0
			err = addTotal(&result, session, event.Usage)
		case event.Type == "item.completed" && event.Item.Type != "error":
			pendingLine = line.Number
		}
		result.ReportError(err, usage.Unread{Line: line.Number, Session: session})
	})
	endThread()
	if len(result.Records) > 0 {
		result.Caveat = "the totals that `codex exec --json` prints omit sub-agents, and that of a fork includes its parent's usage"
	}
	return result.ParseResult, err
}

func addTotal(result *extract.Collector, session string, total *counts) error {
	tokens, err := total.toTokens()
	if err != nil {
		return err
	}
	if session == "" {
		return extract.ErrUnknownSchema
	}
	// All totals of a thread share one key. Copies merge to the largest, which is the latest.
	request := usage.Request{Key: usage.NewKey(agentName, "total", session), Time: usage.NewInstant(result.Log.Modified), Tokens: tokens}
	return result.AddRecord(usage.Record{Request: request}, usage.Labels{Agent: agentName, Session: session, Form: usage.FormSessionTotal})
}
