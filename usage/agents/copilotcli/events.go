package copilotcli

import (
	"cmp"
	"maps"
	"slices"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const usageEvent = "session.usage_record"

// event is a line of events.jsonl. Each type sets some of the fields of Data.
type event struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	Timestamp string `json:"timestamp"`
	// AgentID is set on a sub-agent's events.
	AgentID string `json:"agentId"`
	Data    struct {
		Session string      `json:"sessionId"`
		Context workContext `json:"context"`
		workContext
		Usage           *callUsage `json:"usage"`
		CompactionUsage *callUsage `json:"compactionTokensUsed"`
		RequestID       string     `json:"requestId"`
		ModelCall       modelCall  `json:"modelCall"`
		ModelTotals     map[string]struct {
			Usage extract.PromptCounts `json:"usage"`
		} `json:"modelMetrics"`
	} `json:"data"`
}

type workContext struct {
	Dir    string `json:"cwd"`
	Branch string `json:"branch"`
}

type callUsage struct {
	extract.PromptCounts
	Model      string `json:"model"`
	ResponseID string `json:"apiCallId"`
	Charge     struct {
		NanoAIU float64 `json:"totalNanoAiu"`
	} `json:"copilotUsage"`
	// Older versions log a compaction with these names and no model.
	LegacyInput  *int64 `json:"input"`
	LegacyCached int64  `json:"cachedInput"`
	LegacyOutput *int64 `json:"output"`
}

type modelCall struct {
	RequestID  string `json:"request_id"`
	ResponseID string `json:"api_id"`
}

// sessionState is the parser state that is saved between scans.
type sessionState struct {
	Session   string        `json:"session"`
	Context   workContext   `json:"context"`
	StartTime usage.Instant `json:"start"`
	// LastCall supplies the response ID of a compaction.
	LastCall modelCall `json:"last_call"`
	// IgnoresTotals is true once the log has a usage record, or a total that it copied from another session.
	IgnoresTotals bool `json:"ignores_totals"`
}

type eventParser struct {
	extract.Collector
	sessionState
}

func parseEvents(log usage.Log) (result usage.ParseResult, err error) {
	p := eventParser{Log: log, Agent: agentName, Records: log.RecordBuffer}
	filter := extract.NewLineFilter(`"session.`, `"model.model_call_success"`)
	p.Next, err = extract.ScanWithState(log, &p.sessionState, filter, func(line usage.Line) {
		var e event
		err := extract.Decode(line.Text, &e)
		if err == nil {
			err = p.addEvent(&e)
		}
		if err == nil && e.Type == usageEvent && extract.HasUnknownMember(extract.FindLastObject(line.Text, `"usage":`), extract.IsUnknownPromptCount) {
			err = extract.ErrUnknownCount
		}
		p.ReportError(err, usage.Unread{
			Line: line.Number, Time: extract.ParseTime(e.Timestamp), Session: p.Session, Dir: p.Context.Dir, Branch: p.Context.Branch,
		})
	})
	return p.ParseResult, err
}

func (p *eventParser) addEvent(e *event) error {
	switch data := &e.Data; e.Type {
	case "session.start":
		p.sessionState = sessionState{Session: data.Session, Context: data.Context, StartTime: extract.ParseTime(e.Timestamp)}
	case "session.resume":
		p.Context = cmp.Or(data.Context, p.Context)
	case "session.context_changed":
		p.Context = cmp.Or(data.workContext, p.Context)
	case "model.model_call_success":
		p.LastCall = data.ModelCall
	case usageEvent:
		p.IgnoresTotals = true
		if data.Usage == nil {
			return extract.ErrUnknownSchema
		}
		return p.addCall(e, data.Usage)
	case "session.compaction_complete":
		if data.CompactionUsage == nil {
			return nil
		}
		if data.RequestID != "" && data.RequestID == p.LastCall.RequestID {
			data.CompactionUsage.ResponseID = p.LastCall.ResponseID
		}
		return p.addCall(e, data.CompactionUsage)
	case "session.shutdown":
		return p.addTotals(e)
	}
	return nil
}

func (p *eventParser) addCall(e *event, call *callUsage) error {
	if call.InputTokens == nil {
		call.PromptCounts = extract.PromptCounts{InputTokens: call.LegacyInput, CacheReadTokens: call.LegacyCached, OutputTokens: call.LegacyOutput}
	}
	tokens, err := call.ToTokens()
	if err != nil {
		return err
	}
	id := cmp.Or(call.ResponseID, e.ID)
	if id == "" {
		return extract.ErrMissingID
	}
	request := usage.Request{Key: usage.NewResponseKey(id, tokens), Tokens: tokens, Cost: extract.NewAgentEstimate(call.Charge.NanoAIU * usdPerNanoAIU)}
	return p.addRequest(e, request, usage.Labels{Model: call.Model, Uncounted: tokens == usage.Tokens{}})
}

// addTotals adds the cumulative totals of a version that writes no usage records. The database's rows reduce them.
func (p *eventParser) addTotals(e *event) error {
	p.IgnoresTotals = p.IgnoresTotals || extract.ParseTime(e.Timestamp) < p.StartTime
	if p.IgnoresTotals {
		return nil
	}
	for _, model := range slices.Sorted(maps.Keys(e.Data.ModelTotals)) {
		tokens, err := e.Data.ModelTotals[model].Usage.ToTokens()
		if err == nil {
			request := usage.Request{Key: usage.NewKey(agentName, "total", p.Session, model), Tokens: tokens}
			err = p.addRequest(e, request, usage.Labels{Model: model, Form: usage.FormRunTotal, LowerBound: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *eventParser) addRequest(e *event, request usage.Request, labels usage.Labels) error {
	request.Time = extract.ParseTime(e.Timestamp)
	record := usage.Record{Request: request, Dir: p.Context.Dir, Branch: p.Context.Branch, Replayed: request.Time < p.StartTime}
	labels.Agent = agentName
	labels.Thread = e.AgentID
	if !record.Replayed { // A fork's copy does not name its original session.
		labels.Session = p.Session
	}
	return p.AddRecord(record, labels)
}
