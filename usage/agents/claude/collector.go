package claude

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"sync"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

// message is an assistant message. Its content is never decoded.
type message struct {
	ID         string    `json:"id"`
	Model      string    `json:"model"`
	StopReason string    `json:"stop_reason"`
	Usage      *apiUsage `json:"usage"`
}

// isSynthetic reports whether the client generated m itself, to display an error or an interruption.
func (m message) isSynthetic(isAPIError bool) bool {
	if !isAPIError && m.Model != "<synthetic>" {
		return false
	}
	used, err := m.Usage.toCounts()
	return m.Usage == nil || err == nil && used == counts{}
}

// apiUsage is the usage object of Anthropic's Messages API.
type apiUsage struct {
	Input         *int64 `json:"input_tokens"`
	Output        *int64 `json:"output_tokens"`
	CacheRead     int64  `json:"cache_read_input_tokens"`
	CacheWrite    int64  `json:"cache_creation_input_tokens"`
	CacheCreation struct {
		Write5m int64 `json:"ephemeral_5m_input_tokens"`
		Write1h int64 `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`
	ServerTools struct {
		WebSearches int64 `json:"web_search_requests"`
	} `json:"server_tool_use"`
	Tier       string     `json:"service_tier"`
	Speed      string     `json:"speed"`
	Region     string     `json:"inference_geo"`
	Iterations []apiUsage `json:"iterations"`
	// Type and Model are set only in an iteration.
	Type  string `json:"type"`
	Model string `json:"model"`
}

func (u *apiUsage) toCounts() (counts, error) {
	if u == nil || u.Input == nil || u.Output == nil {
		return counts{}, extract.ErrUnknownSchema
	}
	return newCounts(usage.Tokens{
		Input: *u.Input, CacheRead: u.CacheRead, CacheWrite: u.CacheCreation.Write5m, CacheWrite1h: u.CacheCreation.Write1h, Output: *u.Output,
	}, u.CacheWrite, u.ServerTools.WebSearches)
}

// isUnknownCount reports whether name, in a usage object, is a token count that is neither read nor a known duplicate.
func isUnknownCount(name []byte) bool {
	switch string(name) {
	case "input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens",
		"ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens":
		return false
	case "total_tokens", "prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens", "thinking_tokens",
		"prompt_cache_hit_tokens", "prompt_cache_miss_tokens", "claude_cache_creation_5_m_tokens", "claude_cache_creation_1_h_tokens":
		return false // Gateways add these.
	}
	return extract.IsTokenName(name)
}

// newLabels returns the labels for model with the tier, speed and region of u, which may be nil.
func (u *apiUsage) newLabels(model string, isLowerBound bool) usage.Labels {
	if u == nil {
		return usage.Labels{Model: model, LowerBound: isLowerBound}
	}
	return usage.Labels{
		Model: model, LowerBound: isLowerBound, Tier: usage.NormalizeService(u.Tier), Speed: usage.NormalizeService(u.Speed), Region: usage.NormalizeService(u.Region),
	}
}

// counts is the usage of a request or a total.
type counts struct {
	tokens      usage.Tokens
	webSearches uint32
}

// newCounts validates its arguments. The part of totalWrites that tokens does not split by lifetime counts as five-minute writes.
func newCounts(tokens usage.Tokens, totalWrites, webSearches int64) (counts, error) {
	if !tokens.IsValid() || !extract.AreValidCounts(totalWrites) || webSearches < 0 || webSearches > math.MaxInt32 {
		return counts{}, extract.ErrInvalidCounts
	}
	return counts{tokens.Max(usage.Tokens{CacheWrite: totalWrites}), uint32(webSearches)}, nil
}

// lineContext is when and where a line was written.
type lineContext struct {
	Time    usage.Instant `json:"-"`
	Session string        `json:"session,omitempty"`
	Dir     string        `json:"dir,omitempty"`
	Branch  string        `json:"branch,omitempty"`
}

// loggedRequest is what one line reports about a request. Several lines may report the same request.
type loggedRequest struct {
	message
	id, advisorModel    string
	thread              string
	costUSD             float64
	replayed, sideChain bool
	// firstTime is the time of the request's first line. It is set only if id is a message ID, which a gateway may reuse.
	firstTime usage.Instant
	// isIDReused is true if an earlier request in the log has the same id.
	isIDReused bool
}

// collector accumulates one record for each request of a log. Its arguments may
// alias the line buffer, so it clones the strings that it stores.
type collector struct {
	extract.Collector
	// context is that of the current line, completed from previous lines.
	context     *lineContext
	recordIndex map[usage.Key]int
	// lastKey is the key of the record that addUsage added last.
	lastKey usage.Key
	// The keys of the last message are cached, because most lines repeat it.
	lastRequestID, lastMessageID   []byte
	lastRequestKey, lastMessageKey usage.Key
}

// recordIndexes saves each log from growing its own index.
var recordIndexes = sync.Pool{New: func() any { return map[usage.Key]int{} }}

func newCollector(log usage.Log, context *lineContext) *collector {
	c := &collector{Log: log, Agent: Agent, context: context, recordIndex: recordIndexes.Get().(map[usage.Key]int)}
	c.Records = log.RecordBuffer
	return c
}

// updateContext applies a line's fields to c.context. A line with a dir and no branch clears the branch.
func (c *collector) updateContext(timestamp, session, dir, branch string) error {
	const maxDirBytes = 32 << 10
	if max(len(session), len(branch)) > usage.MaxNameBytes || len(dir) > maxDirBytes {
		return extract.ErrInvalidName
	}
	if branch == "HEAD" {
		branch = ""
	}
	if dir != "" || branch != "" {
		storeClone(&c.context.Branch, branch)
	}
	storeClone(&c.context.Session, cmp.Or(session, c.context.Session))
	storeClone(&c.context.Dir, cmp.Or(dir, c.context.Dir))

	lineTime := extract.ParseTime(timestamp)
	if !lineTime.IsPlausible() {
		return extract.ErrInvalidTime
	}
	c.context.Time = lineTime
	return nil
}

// storeClone sets *target to a clone of value. It does not allocate if they are equal.
func storeClone(target *string, value string) {
	if *target != value {
		*target = strings.Clone(value)
	}
}

// addRequest records request and its advisor and compaction iterations, which its own counts exclude.
func (c *collector) addRequest(request *loggedRequest) error {
	if request.id == "" {
		return extract.ErrMissingID
	}
	labels := request.Usage.newLabels(request.Model, request.StopReason == "")
	labels.Thread = request.thread
	if err := c.addUsage(request, request.Usage, &labels); err != nil {
		return err
	}
	if len(request.Usage.Iterations) == 0 {
		return nil
	}
	if err := c.addParts(request, labels); err != nil {
		return err
	}
	request.costUSD = 0
	countByType := map[string]int{}
	for i := range request.Usage.Iterations {
		iteration := &request.Usage.Iterations[i]
		iterationLabels := labels
		switch iteration.Type {
		case "advisor_message":
			iterationLabels.Model = cmp.Or(iteration.Model, request.advisorModel)
			iterationLabels.Speed = usage.NormalizeService(iteration.Speed)
		case "compaction":
			iterationLabels.Model = cmp.Or(iteration.Model, request.Model)
		default:
			continue
		}
		if err := c.addUsage(request, iteration, &iterationLabels, iteration.Type, strconv.Itoa(countByType[iteration.Type])); err != nil {
			return err
		}
		countByType[iteration.Type]++
	}
	return nil
}

func (c *collector) addUsage(request *loggedRequest, reported *apiUsage, labels *usage.Labels, keySuffix ...string) error {
	used, err := reported.toCounts()
	if err != nil {
		return err
	}
	record := usage.Record{Replayed: request.replayed, SideChain: request.sideChain,
		Cost: extract.NewAgentEstimate(request.costUSD)}
	record.Key, record.MessageKey = c.buildKeys(request, keySuffix)
	if request.firstTime != 0 {
		record.OtherKeys = &usage.OtherKeys{Shared: record.Key, Distinct: usage.NewKey(Agent, record.Key.String(), request.firstTime.String())}
	}
	if request.isIDReused {
		record.Key = record.OtherKeys.Distinct
	}
	c.lastKey = record.Key
	return c.upsertRecord(&record, used, labels)
}

// addParts adds the ordinary iterations of the request that was added last, whose counts are their sum.
// Each iteration is priced by its own prompt size, which matters only if the sum reaches a context tier.
func (c *collector) addParts(request *loggedRequest, labels usage.Labels) error {
	const minTierThreshold = 128_000
	if len(request.Usage.Iterations) < 2 {
		return nil
	}
	var parts []usage.Tokens
	var sum usage.Tokens
	for _, iteration := range request.Usage.Iterations {
		if used, err := iteration.toCounts(); err == nil && cmp.Or(iteration.Type, "message") == "message" {
			parts = append(parts, used.tokens)
			sum.Add(&used.tokens)
		}
	}
	whole := c.Records[c.recordIndex[c.lastKey]]
	if len(parts) < 2 || sum != whole.Tokens || sum.Prompt() <= minTierThreshold {
		return nil
	}
	labels.Form = usage.FormPart
	for i, tokens := range parts {
		record := usage.Record{Key: usage.NewPartKey(whole.Key, i), Replayed: whole.Replayed, SideChain: whole.SideChain}
		if whole.MessageKey != (usage.Key{}) {
			record.MessageKey = usage.NewPartKey(whole.MessageKey, i)
		}
		if keys := whole.OtherKeys; keys != nil {
			record.OtherKeys = &usage.OtherKeys{Shared: usage.NewPartKey(keys.Shared, i), Distinct: usage.NewPartKey(keys.Distinct, i)}
		}
		used := counts{tokens: tokens}
		if i == 0 {
			used.webSearches = whole.WebSearches
		}
		if err := c.upsertRecord(&record, used, &labels); err != nil {
			return err
		}
	}
	return nil
}

func (c *collector) buildKeys(request *loggedRequest, suffix []string) (requestKey, messageKey usage.Key) {
	if suffix == nil && string(c.lastRequestID) == request.id && string(c.lastMessageID) == request.ID {
		return c.lastRequestKey, c.lastMessageKey
	}
	requestKey = usage.NewKey(append([]string{Agent, request.id}, suffix...)...)
	if request.ID != "" {
		messageKey = usage.NewKey(append([]string{Agent + "-message", request.ID}, suffix...)...)
	}
	if suffix == nil {
		c.lastRequestID = append(c.lastRequestID[:0], request.id...)
		c.lastMessageID = append(c.lastMessageID[:0], request.ID...)
		c.lastRequestKey = requestKey
		c.lastMessageKey = messageKey
	}
	return requestKey, messageKey
}

// upsertRecord completes record and labels from c.context, and adds it or merges it into the record with the same key.
func (c *collector) upsertRecord(record *usage.Record, used counts, labels *usage.Labels) error {
	labels.Agent = Agent
	labels.Session = c.context.Session
	labels.Uncounted = used == counts{} // No request uses 0 tokens, so a gateway omitted the counts.
	record.Time = cmp.Or(c.context.Time, usage.NewInstant(c.Log.Modified))
	record.Dir = c.context.Dir
	record.Branch = c.context.Branch
	record.Tokens = used.tokens
	record.WebSearches = used.webSearches
	if index, exists := c.recordIndex[record.Key]; exists {
		return c.mergeRecord(&c.Records[index], record, labels)
	}
	if err := c.AddRecord(*record, *labels); err != nil {
		return err
	}
	c.recordIndex[record.Key] = len(c.Records) - 1
	return nil
}

// mergeRecord merges other, whose labels are otherLabels, into the stored record of the same request.
// An original takes precedence over a replayed copy, then the earlier record. After an error, stored is unchanged.
func (c *collector) mergeRecord(stored, other *usage.Record, otherLabels *usage.Labels) error {
	first, second := stored, other
	firstLabels, secondLabels := stored.Labels, otherLabels
	if stored.Replayed && !other.Replayed || stored.Replayed == other.Replayed && other.Time < stored.Time {
		first, second = other, stored
		firstLabels, secondLabels = otherLabels, stored.Labels
	}
	labels := *firstLabels
	labels.Model = cmp.Or(labels.Model, secondLabels.Model)
	labels.Tier = cmp.Or(labels.Tier, secondLabels.Tier)
	labels.Speed = cmp.Or(labels.Speed, secondLabels.Speed)
	labels.Region = cmp.Or(labels.Region, secondLabels.Region)
	labels.Thread = usage.MergeThreads(labels.Thread, secondLabels.Thread)
	if first.SideChain != second.SideChain { // A side chain repeats the main thread's request.
		labels.Thread = ""
	}
	labels.LowerBound = labels.LowerBound && secondLabels.LowerBound
	labels.Uncounted = labels.Uncounted && secondLabels.Uncounted
	interned, err := c.InternLabels(labels)
	if err != nil {
		return err
	}

	first.Labels = interned
	first.Time = min(first.Time, second.Time)
	if first.Tokens.IsGrossCopyOf(second.Tokens) {
		first.Tokens.Input = 0
	} else if second.Tokens.IsGrossCopyOf(first.Tokens) {
		second.Tokens.Input = 0
	}
	first.Tokens = first.Tokens.Max(second.Tokens)
	first.WebSearches = max(first.WebSearches, second.WebSearches)
	first.SideChain = first.SideChain && second.SideChain
	if first.Cost == nil || second.Cost != nil && second.Cost.AgentEstimate.Decimal.GreaterThan(first.Cost.AgentEstimate.Decimal) {
		first.Cost = second.Cost
	}
	if first != stored {
		*stored = *first
	}
	return nil
}

// reportLineError reports line as unread if err is not nil.
func (c *collector) reportLineError(line usage.Line, err error) {
	context := c.context
	c.ReportError(err, usage.Unread{Line: line.Number, Time: context.Time, Session: context.Session, Dir: context.Dir, Branch: context.Branch})
}

// buildResult applies the final context to unread lines that preceded any context, and returns the result.
// c must not be used afterwards.
func (c *collector) buildResult() usage.ParseResult {
	clear(c.recordIndex)
	recordIndexes.Put(c.recordIndex)
	for i := range c.Unread {
		unread := &c.Unread[i]
		unread.Session = cmp.Or(unread.Session, c.context.Session)
		if unread.Dir == "" {
			unread.Dir = c.context.Dir
			unread.Branch = c.context.Branch
		}
	}
	return c.ParseResult
}
