package codex

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"majordomus/usage"
	"majordomus/usage/agents/internal/extract"
)

const (
	// maxMessagesWithoutUsage is the number of assistant messages after which a turn must have usage. One
	// response can contain several messages, and older versions log its usage only after its tools have run.
	maxMessagesWithoutUsage = 8
	// maxCopyInterval is longer than the time between two copied lines, and shorter than a model's latency.
	maxCopyInterval = time.Second
	// resumeThreshold is the idle time after which a thread is assumed to have been resumed.
	resumeThreshold = time.Hour
)

// turnOwner is the thread that a turn belongs to.
type turnOwner int

const (
	ownerUnknown turnOwner = iota
	ownerParent
	ownerSelf
)

// threadState is the parser state that is saved between scans.
type threadState struct {
	ID      string `json:"ID"`
	Session string `json:"Session"`
	Dir     string `json:"Dir"`
	Branch  string `json:"Branch"`
	Model   string `json:"Model"`
	Tier    string `json:"Tier"`
	// IsHeadless is true for `codex exec`, which starts a process for each turn.
	IsHeadless bool          `json:"Headless"`
	LastTime   usage.Instant `json:"Seen"`
	// MayBeCopy is true while lines may be copies of a parent's history. FirstOwnOrdinal is where the copies end, if known.
	MayBeCopy       bool      `json:"Copying"`
	FirstOwnOrdinal int64     `json:"OwnFrom"`
	Owner           turnOwner `json:"Owner"`
	// Total is the last cumulative total. PendingRecord is the last usage record that no token_count has repeated yet.
	Total         usage.Tokens `json:"Total"`
	PendingRecord usage.Tokens `json:"Recorded"`
	HasOwnRequest bool         `json:"Spent"`
	Turn          turnState    `json:"Turn"`
	// StartTime is set only together with FirstOwnOrdinal.
	StartTime usage.Instant `json:"Start,omitzero"`
	// IsTotalRestarted is true once Total has restarted, after which its growth proves nothing.
	IsTotalRestarted bool `json:"Restarted,omitzero"`
	// FirstID is the ID of the file's first thread, if several rollouts were joined and this is a later one.
	FirstID string `json:"FirstID,omitzero"`
}

// turnState describes the lines since the last prompt.
type turnState struct {
	MessageCount int `json:"Replies"`
	// IsAccounted is true once the turn has usage, or its absence has been reported.
	IsAccounted    bool `json:"Counted"`
	HasUsageRecord bool `json:"Recorded"`
	// PendingCount is the last token_count that no usage record has repeated yet.
	PendingCount usage.Tokens `json:"PendingCount,omitzero"`
}

type rolloutParser struct {
	extract.Collector
	threadState
}

func parseLog(log usage.Log) (usage.ParseResult, error) {
	return extract.ParseWithFormatCheck(log, agentName, isRollout, parseRollout)
}

func parseRollout(log usage.Log) (usage.ParseResult, error) {
	p := rolloutParser{Log: log, Agent: agentName}
	next, err := extract.ScanWithState(log, &p.threadState, isRelevantLine, func(raw usage.Line) {
		previousCount := len(p.Records)
		line, err := decodeLine(raw.Text)
		if err == nil {
			err = p.parseLine(line)
		}
		if err == nil && line.hasUnknownCount && len(p.Records) > previousCount {
			err = extract.ErrUnknownCount
		}
		if line.time.IsPlausible() {
			p.LastTime = max(p.LastTime, line.time)
		}
		p.ReportError(err, usage.Unread{Line: raw.Number, Time: p.LastTime, Session: p.Session, Dir: p.Dir, Branch: p.Branch})
	})
	p.Next = next
	return p.ParseResult, err
}

func (p *rolloutParser) parseLine(line *rolloutLine) error {
	switch line.getKind() {
	case "session_meta":
		p.applySessionMeta(line)
	case "task_started":
		// The replies of an imported session were not requests of Codex.
		p.Turn = turnState{IsAccounted: strings.HasPrefix(line.Payload.TurnID, "external-import-")}
		p.applyTurnContext(line)
	case "entered_review_mode", "exited_review_mode": // A review's requests are in its own thread's rollout.
		p.Turn.IsAccounted = true
	case "item_completed":
		p.Turn.IsAccounted = p.Turn.IsAccounted || strings.HasSuffix(line.Payload.Item.Type, "ReviewMode")
	case "turn_context":
		p.applyTurnContext(line)
	case "thread_settings_applied":
		p.Model = cmp.Or(line.Payload.Settings.Model, p.Model)
		p.Tier = extract.NormalizeOpenAITier(line.Payload.Settings.Tier)
	case "token_usage_record":
		return p.addUsageRecord(line)
	case "token_count":
		return p.addTokenCount(line)
	case "response_item", "message":
		return p.countMessage(line)
	case "turn_aborted":
		p.Turn.MessageCount = 0
	case "task_complete":
		if p.Turn.MessageCount > 0 && p.Turn.MessageCount < maxMessagesWithoutUsage && !p.Turn.IsAccounted {
			return extract.ErrNoUsage
		}
	case "compacted": // Any usage in it repeats the last request's.
		return p.addCompaction(line)
	default:
		if line.hasUsage() {
			p.Turn.IsAccounted = true
			return extract.ErrUnknownSchema
		}
	}
	return nil
}

// applySessionMeta applies a session_meta line. The first is the thread's own; those of other threads precede their copied history.
func (p *rolloutParser) applySessionMeta(line *rolloutLine) {
	meta := &line.Payload
	parent := meta.findParentThread()
	if p.isJoinedThread(meta.ID) {
		p.threadState = threadState{FirstID: cmp.Or(p.FirstID, p.ID)}
	}
	switch {
	case p.ID == "":
		p.ID = meta.ID
		p.Session = cmp.Or(meta.SessionID, parent, meta.ID)
		p.Dir = meta.Cwd
		p.Branch = meta.Git.Branch
		p.IsHeadless = string(meta.Source) == `"exec"`
		p.MayBeCopy = meta.ForkedFrom != "" || parent != ""
		p.FirstOwnOrdinal = meta.FirstOwnOrdinal
		if meta.FirstOwnOrdinal > 0 {
			p.StartTime = line.time
		}
	case meta.ID != p.ID:
		p.MayBeCopy = !p.HasOwnRequest
		if meta.ID == p.Session && parent != "" {
			p.Session = parent
		}
	case !p.MayBeCopy && meta.Git.Branch != "":
		if p.isOtherDir(meta.Cwd) {
			p.Dir = meta.Cwd
		}
		p.Branch = meta.Git.Branch
	}
}

// isJoinedThread reports whether the header of thread id starts another rollout that was appended to the file.
// A parent's copied header precedes the thread's own requests, and the parent is the older thread.
func (p *rolloutParser) isJoinedThread(id string) bool {
	if p.ID == "" || id == "" || id == p.ID {
		return false
	}
	threadStart := parseUUIDTime(p.ID)
	return p.HasOwnRequest || threadStart.IsPlausible() && parseUUIDTime(id) > threadStart
}

// isOtherDir reports whether dir is set and is not the thread's directory. A resume under WSL writes /mnt/c/… in lower case.
func (p *rolloutParser) isOtherDir(dir string) bool {
	return dir != "" && dir != p.Dir && (!strings.HasPrefix(p.Dir, "/mnt/") || dir != strings.ToLower(p.Dir))
}

// applyTurnContext applies a line that starts a turn or contains its settings.
func (p *rolloutParser) applyTurnContext(line *rolloutLine) {
	context := &line.Payload
	turnStart := parseUUIDTime(context.TurnID)
	switch threadStart := parseUUIDTime(p.ID); {
	case !turnStart.IsPlausible() || !threadStart.IsPlausible():
		p.Owner = ownerUnknown
	case turnStart < threadStart:
		p.Owner = ownerParent
	default:
		p.Owner = ownerSelf
	}
	p.Model = cmp.Or(context.Model, p.Model)
	if context.Tier != "" {
		p.Tier = extract.NormalizeOpenAITier(context.Tier)
	}
	if p.HasOwnRequest && (line.time > p.LastTime.Add(resumeThreshold) || p.IsHeadless && line.getKind() == "task_started") {
		p.Branch = ""
	}
	if p.isOtherDir(context.Cwd) && !p.isCopied(line) {
		p.Dir = context.Cwd
		p.Branch = ""
	}
}

// isCopied reports whether line was copied from a parent thread. Copies are written in one
// burst when the thread starts, so without an exact marker they end at the first pause.
func (p *rolloutParser) isCopied(line *rolloutLine) bool {
	switch {
	case !p.MayBeCopy:
		return false
	case p.FirstOwnOrdinal > 0 && line.Ordinal != nil:
		// `codex migrate-rollouts` sets FirstOwnOrdinal to the end of the file, so it is only an upper bound.
		isLate := p.StartTime.IsPlausible() && line.time >= p.StartTime.Add(maxCopyInterval)
		return *line.Ordinal < p.FirstOwnOrdinal && (p.Owner == ownerParent || p.Owner == ownerUnknown && !isLate)
	case p.Owner != ownerUnknown:
		return p.Owner == ownerParent
	}
	return p.isInBurst(line)
}

func (p *rolloutParser) isInBurst(line *rolloutLine) bool {
	return line.time.IsPlausible() && line.time < p.LastTime.Add(maxCopyInterval)
}

func (p *rolloutParser) countMessage(line *rolloutLine) error {
	isReviewReport := line.Payload.ID == "review_rollout_assistant"
	if cmp.Or(line.Payload.Role, line.Role) != "assistant" || isReviewReport || p.isCopied(line) || p.Turn.IsAccounted {
		return nil
	}
	p.Turn.MessageCount++
	if line.Type == "message" { // The oldest rollouts have top-level messages and never any usage.
		p.Turn.MessageCount = maxMessagesWithoutUsage
	}
	if p.Turn.MessageCount < maxMessagesWithoutUsage {
		return nil
	}
	p.Turn.IsAccounted = true
	return extract.ErrNoUsage
}

// addUsageRecord adds a token_usage_record, which is one request with its own ID.
func (p *rolloutParser) addUsageRecord(line *rolloutLine) error {
	logged := &line.Payload
	p.Turn.IsAccounted = true
	tokens, err := logged.Usage.toTokens()
	if err != nil {
		return err
	}
	if logged.ResponseID == "" {
		return extract.ErrUnknownSchema // The following token_count supplies the request.
	}
	p.Turn.HasUsageRecord = true
	p.PendingRecord = tokens
	threadID := cmp.Or(logged.ThreadID, p.ID)
	record := usage.Record{
		Key: usage.NewKey(agentName, logged.ResponseID), Time: line.time, Tokens: tokens,
		Dir: p.Dir, Replayed: p.ID != "" && threadID != p.ID || logged.ThreadID == "" && p.isCopied(line),
	}
	if tokens.Total() > 0 && tokens == p.Turn.PendingCount {
		// The token_count came first, and may have been recorded by an earlier scan, so its key applies.
		p.PendingRecord = usage.Tokens{}
		p.Turn.PendingCount = usage.Tokens{}
		if record.Replayed {
			return nil
		}
		p.setCountKey(&record, extract.FormatTokens(p.Total))
	}
	if !record.Replayed {
		p.MayBeCopy = false
		p.HasOwnRequest = true
		record.Branch = p.Branch
	}
	labels := p.newLabels(cmp.Or(logged.SessionID, p.Session, threadID), threadID, logged.Model)
	if logged.Tier != "" {
		labels.Tier = extract.NormalizeOpenAITier(logged.Tier)
	}
	return p.AddRecord(record, labels)
}

// addTokenCount adds a token_count as a request if the cumulative total changed, no
// usage record has already reported it, and it does not belong to a parent thread.
func (p *rolloutParser) addTokenCount(line *rolloutLine) error {
	info := line.Payload.Info
	if info == nil && !line.hasUsage() {
		return nil // Only the rate limits changed.
	}
	tokens, total, err := info.computeTokens(p.Total)
	if err != nil || total == p.Total && info.Total != nil {
		p.Turn.IsAccounted = p.Turn.IsAccounted || err != nil
		return err
	}
	isDuplicate := p.Turn.HasUsageRecord || tokens == p.PendingRecord
	// A fork that copies no history still starts with its parent's total.
	isInherited := p.MayBeCopy && p.Total == usage.Tokens{} && info.Total != nil && total != tokens && p.isInBurst(line)
	omitted := p.advanceTotal(tokens, total)
	p.PendingRecord = usage.Tokens{}
	if !isDuplicate && info.Total != nil && p.ID != "" {
		p.Turn.PendingCount = tokens
	}
	if isDuplicate || isInherited || p.isCopied(line) || tokens.Total() == 0 {
		return nil
	}
	p.MayBeCopy = false
	p.HasOwnRequest = true
	p.Turn.IsAccounted = true
	labels := p.newLabels(p.Session, p.ID, info.Model)
	record := usage.Record{Time: line.time, Tokens: tokens, Dir: p.Dir, Branch: p.Branch}
	if info.Total == nil || p.ID == "" {
		p.setCountKey(&record, line.time.String(), extract.FormatTokens(tokens))
	} else {
		p.setCountKey(&record, extract.FormatTokens(total))
	}
	if err := p.AddRecord(record, labels); err != nil || omitted.Total() == 0 {
		return err
	}
	record = usage.Record{Key: usage.NewKey(agentName, "omitted", record.Key.String()), Time: line.time, Tokens: omitted, Dir: p.Dir, Branch: p.Branch}
	return p.AddRecord(record, labels)
}

// advanceTotal stores the cumulative total after a request of tokens. It returns
// the rest of the total's growth, which is the usage of requests that have no line.
func (p *rolloutParser) advanceTotal(tokens, total usage.Tokens) (omitted usage.Tokens) {
	expected := p.Total.Plus(tokens)
	p.IsTotalRestarted = p.IsTotalRestarted || expected.Minus(total).Total() > 0
	// A usage record without a token_count would be part of the growth.
	if p.HasOwnRequest && p.Total.Total() > 0 && !p.IsTotalRestarted && p.PendingRecord.Total() == 0 {
		omitted = total.Minus(expected)
	}
	p.Total = total
	return omitted
}

// setCountKey sets the key of a request that has no ID from the thread's ID and parts.
func (p *rolloutParser) setCountKey(record *usage.Record, parts ...string) {
	record.Key = usage.NewKey(append([]string{agentName, p.ID}, parts...)...)
	if p.FirstID != "" { // Existing ledgers have the requests of a joined file under its first thread.
		record.OtherKeys = &usage.OtherKeys{Shared: usage.NewKey(append([]string{agentName, p.FirstID}, parts...)...)}
	}
}

// addCompaction adds a lower bound of zero tokens for a compaction, unless the turn has usage records.
// Versions without those log no usage for some compactions, and leave it out of the cumulative total too.
func (p *rolloutParser) addCompaction(line *rolloutLine) error {
	if p.Turn.HasUsageRecord || p.isCopied(line) {
		return nil
	}
	p.Turn.IsAccounted = true
	labels := p.newLabels(p.Session, p.ID, "")
	labels.LowerBound = true
	key := usage.NewKey(agentName, "compaction", p.ID, line.time.String())
	return p.AddRecord(usage.Record{Key: key, Time: line.time, Dir: p.Dir, Branch: p.Branch}, labels)
}

func (p *rolloutParser) newLabels(session, threadID, model string) usage.Labels {
	labels := usage.Labels{Agent: agentName, Session: session, Model: cmp.Or(model, p.Model), Tier: p.Tier}
	if threadID != session {
		labels.Thread = threadID
	}
	return labels
}

// parseUUIDTime returns the timestamp of a version 7 UUID, or 0 for any other id.
func parseUUIDTime(id string) usage.Instant {
	if len(id) != 36 || id[14] != '7' {
		return 0
	}
	milliseconds, _ := strconv.ParseInt(strings.Replace(id[:13], "-", "", 1), 16, 64)
	return usage.Instant(milliseconds)
}
