package ingest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"majordomus/internal/logscan"
	"majordomus/usage"
)

const (
	// minPlausibleExcess is the number of tokens that a session may omit from its logs, however few it logged.
	minPlausibleExcess = 50_000
	// maxTitleTokens is more than a session's title requests use, and less than a sub-agent's first prompt.
	maxTitleTokens = 5_000
)

// listOmittedUsage returns what the agents' running totals in files have beyond the requests of their sessions.
// The result has ordinary requests rather than totals, which would keep every session out of the index's cells.
func (in *Ingester) listOmittedUsage(files []logscan.File, entries []entry, from origin) (omitted []entry, err error) {
	var transcripts []logscan.File
	for _, file := range files {
		if len(file.SessionTotals) == 0 {
			continue
		}
		total := file.SessionTotals[0]
		isLocal := from.task.Name != "" || in.workspace.findWorktree(total.Dir, "") != nil
		if isLocal && in.Sessions.getSession(total.Labels.Session).FirstRequest != 0 {
			transcripts = append(transcripts, file)
		}
	}
	if len(transcripts) == 0 {
		return nil, nil
	}
	logged, err := in.sumLoggedTokens(transcripts, entries)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = filepath.Clean(file.Path)
	}
	slices.Sort(paths)
	// A parent precedes its forks, whose totals include what it omitted.
	slices.SortStableFunc(transcripts, func(a, b logscan.File) int {
		return cmp.Compare(len(a.SessionTotals[0].Ancestors), len(b.SessionTotals[0].Ancestors))
	})
	for _, file := range transcripts {
		id := file.SessionTotals[0].Labels.Session
		if logged[id] == nil {
			continue
		}
		records := computeExcess(file.SessionTotals, logged)
		if len(records) > 0 && from.isExplicit && mayLackLogs(file, paths, records) {
			in.Summary.addCaveats([]logscan.File{{Source: file.Source, Caveat: "a transcript's running total exceeds its requests, so logs of its sub-agents may be missing"}})
			continue
		}
		for _, record := range records {
			logged.addRequest(&record.Request)
			record.Time = in.Sessions.getSession(id).LastRequest
			omitted = append(omitted, entry{Record: &record, worktree: in.workspace.findWorktree(record.Dir, "")})
		}
	}
	return omitted, nil
}

// loggedTokens has the tokens of each session, by model.
type loggedTokens map[string]map[string]usage.Tokens

func (l loggedTokens) addRequest(request *usage.Request) {
	labels := request.Labels
	if l[labels.Session] == nil {
		l[labels.Session] = map[string]usage.Tokens{}
	}
	l[labels.Session][labels.Model] = l[labels.Session][labels.Model].Plus(request.Tokens)
}

// sumLoggedTokens returns the known requests of the sessions of transcripts and of their ancestors, including those in entries.
func (in *Ingester) sumLoggedTokens(transcripts []logscan.File, entries []entry) (loggedTokens, error) {
	isSelected := map[string]bool{}
	days := map[usage.Instant]bool{}
	for _, file := range transcripts {
		for _, id := range listLineage(file.SessionTotals[0]) {
			isSelected[id] = true
			session := in.Sessions.getSession(id)
			for day := session.FirstRequest.StartOfDay(); day <= session.LastRequest; day += usage.DayLength {
				days[day] = true
			}
		}
	}
	requests, err := in.workspace.readDays(days)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if isSelected[entry.Labels.Session] {
			requests.Add(entry.Request)
		}
	}
	requests.Deduplicate()
	logged := loggedTokens{}
	for request := range requests.All() {
		if isSelected[request.Labels.Session] && !request.Labels.Form.IsTotal() {
			logged.addRequest(request)
		}
	}
	return logged, nil
}

// listLineage returns the sessions whose usage total may include.
func listLineage(total usage.SessionTotal) []string {
	return append([]string{total.Labels.Session}, total.Ancestors...)
}

// mayLackLogs reports whether excess, that of transcript, may be in logs that are not in sortedPaths. A later import would count it again.
// A session's transcript is ID.jsonl, and the logs of its sub-agents are in the directory ID.
func mayLackLogs(transcript logscan.File, sortedPaths []string, excess []usage.Record) bool {
	hasPath := func(prefix string) bool {
		index, _ := slices.BinarySearch(sortedPaths, prefix)
		return index < len(sortedPaths) && strings.HasPrefix(sortedPaths[index], prefix)
	}
	total := transcript.SessionTotals[0]
	hasSubagents := false
	for i, id := range listLineage(total) {
		base := filepath.Join(filepath.Dir(transcript.Path), id)
		_, err := os.Stat(base)
		if err == nil && !hasPath(base+string(filepath.Separator)) || i > 0 && !hasPath(base+".jsonl") {
			return true
		}
		hasSubagents = hasSubagents || err == nil
	}
	if hasSubagents || len(total.Ancestors) > 0 {
		return false
	}
	// The transcript may have been copied without its directory.
	var sum int64
	for _, record := range excess {
		sum += record.Tokens.Total()
	}
	return sum == 0 || sum > maxTitleTokens
}

// computeExcess returns the excess of each of one session's totals over the logged tokens of its model. If the
// totals name the models differently or may include another session's usage, it returns a lower bound of zero instead.
func computeExcess(totals []usage.SessionTotal, loggedBySession loggedTokens) (records []usage.Record) {
	var loggedSum, totalSum, excessSum int64
	logged := map[string]usage.Tokens{}
	for _, id := range listLineage(totals[0]) {
		for model, tokens := range loggedBySession[id] {
			logged[model] = logged[model].Plus(tokens)
			loggedSum += tokens.Total()
		}
	}
	for _, total := range totals {
		labels := total.Labels
		totalSum += total.Tokens.Total()
		total.Key = usage.NewKey(labels.Agent+"-omitted", labels.Session, labels.Model, strconv.FormatInt(total.Tokens.Total(), 10))
		total.Tokens = total.Tokens.Minus(logged[labels.Model])
		if total.Tokens.Total() > 0 {
			excessSum += total.Tokens.Total()
			records = append(records, total.Record)
		}
	}
	switch {
	case totalSum <= loggedSum:
		return nil
	case len(totals[0].Ancestors) == 0 && excessSum == totalSum-loggedSum && excessSum <= max(loggedSum, minPlausibleExcess):
		return records
	}
	marker := records[0]
	marker.Key = usage.NewKey(marker.Labels.Agent+"-omitted", marker.Labels.Session)
	marker.Tokens = usage.Tokens{}
	marker.Labels = new(*marker.Labels)
	marker.Labels.LowerBound = true
	return []usage.Record{marker}
}
