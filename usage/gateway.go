package usage

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// maxResponseTime is the longest time between a gateway's and an agent's timestamp of one request.
const maxResponseTime = 15 * time.Minute

// IsGatewayRow reports whether r comes from a gateway's log or the neutral format, and may repeat an agent's request.
func (r *Request) IsGatewayRow() bool { return r.Cost != nil && r.Cost.ResponseID != "" }

// NewResponseKey returns the key of a response whose server may reuse IDs, so it includes the prompt and output counts.
// Telemetry and the logs of several agents share it.
func NewResponseKey(responseID string, tokens Tokens) Key {
	return NewKey("otlp", responseID, strconv.FormatInt(tokens.Prompt(), 10)+",0,0,"+strconv.FormatInt(tokens.Output, 10))
}

// ListMatchDays returns the one or two UTC days on which a gateway row at i can repeat an agent's request.
func (i Instant) ListMatchDays() []Instant {
	return slices.Compact([]Instant{i.Add(-maxResponseTime).StartOfDay(), i.Add(maxResponseTime).StartOfDay()})
}

// MatchGatewayRows returns the agent's request that each gateway row repeats, by the row's key.
//
// A row repeats the request on one of its [Instant.ListMatchDays] whose key is NewKey(agent, response ID) or its
// [NewResponseKey]. Several agents do not log that ID, so a row otherwise repeats a request within maxResponseTime
// that has the same prompt and output counts. That excludes a session whose other requests of that day match by ID.
// A row of the form [FormTurn] matches the turn that includes it.
func (s *Set) MatchGatewayRows() map[Key]*Request {
	rowsByGateway := map[string][]*Request{}
	agents := map[string]bool{}
	var requests, turnRows, turns []*Request
	for request := range s.All() {
		switch labels := request.Labels; {
		case labels.Form == FormTurn && request.IsGatewayRow():
			turnRows = append(turnRows, request)
		case labels.Form == FormTurn:
			turns = append(turns, request)
		case request.IsGatewayRow():
			rowsByGateway[labels.Agent] = append(rowsByGateway[labels.Agent], request)
		case labels.Form == FormSingle || labels.Form == FormEcho:
			agents[labels.Agent] = true
			requests = append(requests, request)
		}
	}
	matches := map[Key]*Request{}
	matchTurns(turnRows, turns, matches)
	agentNames := slices.Sorted(maps.Keys(agents))
	// A request may pass through several gateways, so each one's rows are matched separately.
	for _, rows := range rowsByGateway {
		sessionsWithIDs := map[sessionDay]bool{}
		rows = slices.DeleteFunc(rows, func(row *Request) bool {
			match := s.findByResponseID(row, agentNames)
			if match != nil {
				matches[row.Key] = match
				sessionsWithIDs[newSessionDay(match)] = true
			}
			return match != nil
		})
		if len(rows) > 0 {
			hasIDs := func(request *Request) bool { return sessionsWithIDs[newSessionDay(request)] }
			matchByCounts(rows, slices.DeleteFunc(slices.Clone(requests), hasIDs), matches)
		}
	}
	return matches
}

type sessionDay struct {
	agent, session string
	day            Instant
}

func newSessionDay(request *Request) sessionDay {
	return sessionDay{request.Labels.Agent, request.Labels.Session, request.Time.StartOfDay()}
}

func (s *Set) findByResponseID(row *Request, agentNames []string) *Request {
	keys := []Key{NewResponseKey(row.Cost.ResponseID, row.Tokens)}
	for _, agent := range agentNames {
		keys = append(keys, NewKey(agent, row.Cost.ResponseID))
	}
	for _, key := range keys {
		request := s.Find(key)
		if request != nil && !request.IsGatewayRow() && slices.Contains(row.Time.ListMatchDays(), request.Time.StartOfDay()) {
			return request
		}
	}
	return nil
}

// matchByCounts matches rows one to one with requests, earliest first, and adds the pairs to matches.
// It compares prompt sizes, because sources split a prompt by cache use in different ways.
func matchByCounts(rows, requests []*Request, matches map[Key]*Request) {
	const anyOutput = -1
	type counts struct{ prompt, output int64 }
	slices.SortFunc(rows, CompareByTime)
	slices.SortFunc(requests, CompareByTime)
	queues := map[counts][]*Request{}
	for _, request := range requests {
		key := counts{request.Tokens.Prompt(), request.Tokens.Output}
		if request.Labels.LowerBound && key.prompt > 0 {
			key.output = anyOutput
		}
		if request.Tokens.Total() > 0 {
			queues[key] = append(queues[key], request)
		}
	}
	for _, row := range rows {
		for _, output := range [...]int64{row.Tokens.Output, anyOutput} {
			key := counts{row.Tokens.Prompt(), output}
			queue := queues[key]
			for len(queue) > 0 && queue[0].Time < row.Time.Add(-maxResponseTime) {
				queue = queue[1:]
				queues[key] = queue
			}
			if len(queue) > 0 && queue[0].Time <= row.Time.Add(maxResponseTime) && isSessionCompatible(row, queue[0]) {
				matches[row.Key] = queue[0]
				queues[key] = queue[1:]
				break
			}
		}
	}
}

func isSessionCompatible(row, request *Request) bool {
	return row.Labels.Session == "" || row.Labels.Session == request.Labels.Session
}

// replaceGatewayRows moves the billed amount and the tasks of each gateway row to the request that it repeats.
// The rows of a turn have more detail than that turn, so they reduce it instead.
func (s *Set) replaceGatewayRows() {
	matches := s.MatchGatewayRows()
	rowsByTurn := map[*Request][]*Request{}
	for row := range s.Where(func(row *Request) bool { return matches[row.Key] != nil }) {
		match := matches[row.Key]
		if row.Labels.Form == FormTurn {
			rowsByTurn[match] = append(rowsByTurn[match], row)
			continue
		}
		s.copyTasks(match, row)
		if row.Cost.Billed.Valid {
			match.Cost = match.Cost.max(&SourceCost{Billed: row.Cost.Billed})
		}
		if match.Labels.Uncounted && !row.Labels.Uncounted { // The gateway did not pass the counts on to the agent.
			match.Tokens = row.Tokens
			match.Labels = new(*match.Labels)
			match.Labels.mergeMissingCounts(row.Labels)
		}
		row.Labels = replacedLabels
	}
	for turn, rows := range rowsByTurn {
		s.reduceTurn(turn, rows)
	}
}
