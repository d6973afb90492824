package claude

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// headlessEvent is a value that `claude -p` prints with --output-format json or stream-json.
type headlessEvent struct {
	Type      string  `json:"type"`
	UUID      string  `json:"uuid"`
	Session   string  `json:"session_id"`
	Timestamp string  `json:"timestamp"`
	WrittenAt string  `json:"written_at"`
	Dir       string  `json:"cwd"`
	Model     string  `json:"model"`
	RequestID string  `json:"request_id"`
	Message   message `json:"message"`
	// ParentToolCall is set on a sub-agent's message.
	ParentToolCall string `json:"parent_tool_use_id"`
	runResult
}

// headlessParser parses any number of runs, each terminated by a result.
type headlessParser struct {
	*collector
	model string
	// lastTotals maps a session to its cumulative totals at its last result.
	lastTotals map[string]modelTotals
	// pendingKeys maps a session to the keys of its messages since its last result.
	pendingKeys map[string][]usage.Key
	// replacedKeys contains the messages that a result's totals include.
	replacedKeys map[usage.Key]bool
}

// parseHeadless returns each run's totals. For a run without a result it returns the
// messages as lower bounds, because their output count is only a placeholder.
func parseHeadless(log usage.Log) (usage.ParseResult, error) {
	p := headlessParser{
		collector:  newCollector(log, new(lineContext)),
		lastTotals: map[string]modelTotals{}, pendingKeys: map[string][]usage.Key{}, replacedKeys: map[usage.Key]bool{},
	}
	if err := log.ScanValues(func(line usage.Line) { p.reportLineError(line, p.parseValue(line.Text)) }); err != nil {
		return usage.ParseResult{}, err
	}
	p.Records = slices.DeleteFunc(p.Records, func(record usage.Record) bool { return p.replacedKeys[record.Key] })
	return p.buildResult(), nil
}

func (p *headlessParser) parseValue(text []byte) error {
	var event headlessEvent
	decodeErr := extract.DecodeNoCopy(text, &event)
	if errors.Is(decodeErr, extract.ErrTooLong) || errors.Is(decodeErr, extract.ErrInvalidJSON) {
		if text == nil || extract.ContainsAny(text, `"assistant"`, `"result"`, `"duration_api_ms"`, `"modelUsage"`) {
			return decodeErr
		}
		return nil
	}
	if event.Session != "" && event.Session != p.context.Session {
		*p.context = lineContext{}
	}
	timestamp := cmp.Or(event.WrittenAt, event.Timestamp)
	contextErr := p.updateContext(timestamp, event.Session, event.Dir, "")
	if timestamp == "" && errors.Is(contextErr, extract.ErrInvalidTime) {
		contextErr = nil
	}
	isResult := event.Type == "result" || event.Cumulative != nil
	switch err := cmp.Or(decodeErr, contextErr); {
	case event.Type == "system":
		storeClone(&p.model, cmp.Or(event.Model, p.model))
	case err != nil && (event.Type == "assistant" || isResult):
		return err
	case event.Type == "assistant":
		return p.addMessage(&event)
	case isResult:
		return p.addResult(&event)
	case event.Type != "user" && (event.Message.Usage != nil || event.Usage != nil):
		return extract.ErrUnknownSchema
	}
	return nil
}

func (p *headlessParser) addMessage(event *headlessEvent) error {
	if event.Message.isSynthetic(false) {
		return nil
	}
	event.Message.StopReason = ""
	previousCount := len(p.Records)
	request := loggedRequest{message: event.Message, id: cmp.Or(event.RequestID, event.Message.ID, event.UUID)}
	if event.ParentToolCall != "" {
		request.thread = usage.UnnamedThread
	}
	err := p.addRequest(&request)
	for _, record := range p.Records[previousCount:] {
		p.pendingKeys[p.context.Session] = append(p.pendingKeys[p.context.Session], record.Key)
	}
	return err
}

func (p *headlessParser) addResult(event *headlessEvent) error {
	session := p.context.Session
	cumulative, err := parseModelTotals(event.Cumulative)
	if err != nil {
		return err
	}
	totals, err := event.computeRunTotals(cumulative, p.lastTotals[session], p.model)
	if err != nil {
		return err
	}
	for _, total := range totals {
		labels := event.Usage.newLabels(total.model, total.isLowerBound)
		labels.Form = total.form
		if len(totals) > 1 && !total.isMain {
			labels.Speed = "" // Fast mode applies only to the main model.
		}
		// Old versions give a result no uuid.
		id := cmp.Or(event.UUID, fmt.Sprintf("%s %.0f %d", session, cmp.Or(event.WallTime, event.APITime), total.tokens.Total()))
		record := usage.Record{Key: usage.NewKey(Agent+"-result", id, total.model), Baseline: total.baseline}
		if total.costUSD != nil {
			record.Cost = extract.NewAgentEstimate(*total.costUSD)
		}
		if err := p.upsertRecord(&record, total.counts, &labels); err != nil {
			return err
		}
	}
	// A crashed run ends with an all-zero result, so its messages are its only usage.
	if len(totals) > 0 {
		for _, key := range p.pendingKeys[session] {
			p.replacedKeys[key] = true
		}
		p.lastTotals[session] = cumulative
	}
	delete(p.pendingKeys, session)
	return nil
}

// runResult is the last event of a headless run.
type runResult struct {
	// Usage covers only this run, and excludes its sub-agents and compactions.
	Usage *apiUsage `json:"usage"`
	// Cumulative includes those, but accumulates across resumes and forks.
	Cumulative map[string]modelUsage `json:"modelUsage"`
	// Delta is complete and covers only this run. Only stream-json has it.
	Delta   map[string]modelUsage `json:"model_usage_since_last_result"`
	CostUSD *float64              `json:"total_cost_usd"`
	IsError bool                  `json:"is_error"`
	// APITime is cumulative. WallTime covers only this run.
	APITime   float64 `json:"duration_api_ms"`
	WallTime  float64 `json:"duration_ms"`
	SubAgents *struct {
		Spawned int `json:"spawned"`
	} `json:"subagent_stats"`
}

// computeRunTotals returns this run's part of the cumulative totals or, if that is unknown, the cumulative
// totals. previous is the session's previous result in the same file, and model the session's model.
func (r *runResult) computeRunTotals(cumulative, previous modelTotals, model string) (modelTotals, error) {
	mainUsage, err := r.Usage.toCounts()
	if err != nil && (r.Usage != nil || len(cumulative)+len(r.Delta) == 0 && r.CostUSD == nil) {
		return nil, err
	}
	totals, isContinuation := cumulative.subtract(previous)
	switch {
	case r.Delta != nil:
		totals, err = parseModelTotals(r.Delta)
		if err != nil {
			return nil, err
		}
	case len(cumulative) == 0 && mainUsage == counts{} && (r.CostUSD == nil || *r.CostUSD == 0):
		return nil, nil
	case len(cumulative) == 0:
		return modelTotals{
			{counts: mainUsage, model: normalizeModel(model), costUSD: r.CostUSD, form: usage.FormRunTotal, isLowerBound: true, isMain: true},
		}, nil
	case !isContinuation || !isAtLeast(totals.sumTokens(), mainUsage.tokens):
		totals = r.inferRunTotals(cumulative, mainUsage)
	}
	totals = slices.DeleteFunc(totals, func(total modelTotal) bool { return total.counts == counts{} })
	if i := totals.findMain(mainUsage.tokens); i >= 0 {
		totals[i].isMain = true
		totals[i].tokens = totals[i].tokens.Max(mainUsage.tokens) // Older versions split cache writes by lifetime only in r.Usage.
	}
	for i, total := range totals {
		if j := cumulative.findModel(total.model); j >= 0 && total.form == usage.FormRunTotal && !isAtLeast(total.tokens, cumulative[j].tokens) {
			totals[i].baseline = new(cumulative[j].tokens.Minus(total.tokens))
		}
	}
	return totals, nil
}

// inferRunTotals infers this run's part of cumulative for a result that does not state it.
func (r *runResult) inferRunTotals(cumulative modelTotals, mainUsage counts) modelTotals {
	totals := slices.DeleteFunc(slices.Clone(cumulative), func(total modelTotal) bool { return !total.wasCalled })
	if len(totals) == 0 {
		totals = slices.Clone(cumulative)
	}
	if isAtLeast(mainUsage.tokens, totals.sumTokens()) {
		return totals
	}
	hasNoSubAgents := r.SubAgents != nil && r.SubAgents.Spawned == 0
	isResumed := len(totals) < len(cumulative) || hasNoSubAgents && r.APITime > r.WallTime
	mainIndex := totals.findMain(mainUsage.tokens)
	isExact := mainIndex >= 0 && isAtLeast(mainUsage.tokens, totals[mainIndex].tokens)
	switch {
	case isExact && len(totals) == len(cumulative) && totals[mainIndex].wasCalled:
		return totals // No model has earlier usage, so this run started the session.
	case mainIndex >= 0 && !isExact && hasNoSubAgents && (isResumed || !r.IsError):
		// The excess is from earlier runs. Without evidence of a resume it may be a
		// compaction instead, and a failed run omits its last request from r.Usage.
		isLowerBound := !isResumed || r.IsError || len(totals) > 1
		return modelTotals{{counts: mainUsage, model: totals[mainIndex].model, form: usage.FormRunTotal, isLowerBound: isLowerBound}}
	}
	for i := range totals {
		if i != mainIndex || !isExact {
			totals[i].form = usage.FormSessionTotal
			totals[i].costUSD = nil
		}
	}
	return totals
}

type modelUsage struct {
	Input        *int64   `json:"inputTokens"`
	Output       *int64   `json:"outputTokens"`
	CacheRead    int64    `json:"cacheReadInputTokens"`
	CacheWrite   int64    `json:"cacheCreationInputTokens"`
	CacheWrite5m int64    `json:"cacheCreationEphemeral5mInputTokens"`
	CacheWrite1h int64    `json:"cacheCreationEphemeral1hInputTokens"`
	WebSearches  int64    `json:"webSearchRequests"`
	CostUSD      *float64 `json:"costUSD"`
	// CanonicalModel is absent for a model that only earlier runs called.
	CanonicalModel string `json:"canonicalModel"`
}

// modelTotal is the usage of one model.
type modelTotal struct {
	counts
	model   string
	costUSD *float64
	// wasCalled is true if this run is known to have called the model, and isMain if runResult.Usage describes it.
	wasCalled, isMain bool
	form              usage.Form
	isLowerBound      bool
	baseline          *usage.Tokens
}

type modelTotals []modelTotal

// parseModelTotals returns one total for each normalized model name.
func parseModelTotals(models map[string]modelUsage) (totals modelTotals, err error) {
	for _, name := range slices.Sorted(maps.Keys(models)) {
		m := models[name]
		if m.Input == nil || m.Output == nil {
			return nil, extract.ErrUnknownSchema
		}
		tokens := usage.Tokens{Input: *m.Input, CacheRead: m.CacheRead, CacheWrite: m.CacheWrite5m, CacheWrite1h: m.CacheWrite1h, Output: *m.Output}
		used, err := newCounts(tokens, m.CacheWrite, m.WebSearches)
		if err != nil {
			return nil, err
		}
		total := modelTotal{counts: used, model: normalizeModel(name), costUSD: m.CostUSD, wasCalled: m.CanonicalModel != "", form: usage.FormRunTotal}
		if i := totals.findModel(total.model); i >= 0 {
			total.counts = counts{total.tokens.Plus(totals[i].tokens), total.webSearches + totals[i].webSearches}
			total.costUSD = addCosts(total.costUSD, totals[i].costUSD, 1)
			total.wasCalled = total.wasCalled || totals[i].wasCalled
			totals = slices.Delete(totals, i, i+1)
		}
		if !total.tokens.IsValid() {
			return nil, extract.ErrInvalidCounts
		}
		totals = append(totals, total)
	}
	return totals, nil
}

func (t modelTotals) findModel(model string) int {
	return slices.IndexFunc(t, func(total modelTotal) bool { return total.model == model })
}

func (t modelTotals) sumTokens() (sum usage.Tokens) {
	for _, total := range t {
		sum = sum.Plus(total.tokens)
	}
	return sum
}

// subtract returns t minus previous, and false if t does not continue from previous.
func (t modelTotals) subtract(previous modelTotals) (modelTotals, bool) {
	delta := slices.Clone(t)
	for _, old := range previous {
		i := t.findModel(old.model)
		if i < 0 || !isAtLeast(t[i].tokens, old.tokens) || t[i].webSearches < old.webSearches {
			return nil, false
		}
		delta[i].counts = counts{t[i].tokens.Minus(old.tokens), t[i].webSearches - old.webSearches}
		delta[i].costUSD = addCosts(t[i].costUSD, old.costUSD, -1)
	}
	return delta, len(previous) > 0
}

// findMain returns the index of the total that equals mainTokens, else of the largest that includes it, else -1.
func (t modelTotals) findMain(mainTokens usage.Tokens) int {
	best := -1
	for i, total := range t {
		switch {
		case mainTokens.Total() == 0 || !isAtLeast(total.tokens, mainTokens):
		case isAtLeast(mainTokens, total.tokens):
			return i
		case best < 0 || total.tokens.Total() > t[best].tokens.Total():
			best = i
		}
	}
	return best
}

// normalizeModel removes the long-context suffix "[1m]", which transcripts omit.
func normalizeModel(name string) string { return strings.Clone(strings.TrimSuffix(name, "[1m]")) }

// addCosts returns a + sign*b, clamped at 0, or nil if either is nil.
func addCosts(a, b *float64, sign float64) *float64 {
	if a == nil || b == nil {
		return nil
	}
	return new(max(*a+sign**b, 0))
}

// isAtLeast reports whether a >= b for every kind of token.
func isAtLeast(a, b usage.Tokens) bool { return b.Minus(a).Total() == 0 }

// cutTotals subtracts from each cumulative total in records the largest earlier total of the same
// session and model. It stores that baseline in the record, and skips records that already have one.
func cutTotals(records []*usage.Record) {
	type seriesKey struct{ session, model string }
	series := map[seriesKey][]usage.Tokens{}
	var pending []*usage.Record
	for _, record := range records {
		if record.Labels.Agent != Agent || !record.Labels.Form.IsTotal() {
			continue
		}
		cumulative := record.Tokens
		if record.Baseline != nil {
			cumulative.Add(record.Baseline)
		} else if record.Labels.Form == usage.FormSessionTotal {
			pending = append(pending, record)
		}
		key := seriesKey{record.Labels.Session, record.Labels.Model}
		series[key] = append(series[key], cumulative)
	}
	for _, record := range pending {
		var baseline usage.Tokens
		for _, candidate := range series[seriesKey{record.Labels.Session, record.Labels.Model}] {
			if isAtLeast(record.Tokens, candidate) && candidate.Total() < record.Tokens.Total() && candidate.Total() > baseline.Total() {
				baseline = candidate
			}
		}
		if baseline.Total() > 0 {
			record.Tokens = record.Tokens.Minus(baseline)
			record.Baseline = &baseline
		}
	}
}
