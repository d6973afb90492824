// Package cline supports Cline CLI: the message files of its sessions.
package cline

import (
	"cmp"
	"encoding/json/jsontext"
	"path/filepath"
	"strconv"
	"strings"

	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/internal/database"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "cline-cli"

// Descriptor describes Cline CLI.
var Descriptor = agent.Descriptor{
	Name:             agentName,
	DisplayName:      "Cline CLI",
	CommitSignatures: []string{"noreply@cline.bot"},
	Logs:             &usage.Source{Name: agentName, ListRoots: listLogDirs, IsLog: isLog, Matches: isDataFile, IsPreferred: true, Parse: parseLog},
	HomeVariable:     "CLINE_DIR",
}

func listLogDirs(home usage.Home) []string {
	configDir := cmp.Or(home.GetPath("CLINE_DIR"), filepath.Join(home.Dir, ".cline"))
	dataDir := cmp.Or(home.GetPath("CLINE_DATA_DIR"), filepath.Join(configDir, "data"))
	return []string{cmp.Or(home.GetPath("CLINE_SESSION_DATA_DIR"), filepath.Join(dataDir, "sessions"))}
}

func isLog(path string) bool { return strings.HasSuffix(path, ".messages.json") }

// isDataFile also accepts the files that only repeat usage, so that no other source parses them.
func isDataFile(path string, head []byte) bool {
	if database.HasHeader(head) {
		return strings.Contains(filepath.ToSlash(path), "data/db/")
	}
	fields := extract.ParseFirstObject(head)
	return fields.Has("updated_at", "agent", "sessionId") || isLog(path) && fields.Has("messages") || isDuplicateFile(fields)
}

// isDuplicateFile reports whether fields start a session's manifest or its compacted history.
func isDuplicateFile(fields extract.Fields) bool {
	return fields.Has("session_id", "pid", "started_at") || fields.Has("conversation_id", "source_message_count")
}

// manifest is the file ID.json in a session's directory.
type manifest struct {
	Dir           string `json:"cwd"`
	WorkspaceRoot string `json:"workspace_root"`
	Metadata      struct {
		Fork struct {
			Time string `json:"forkedAt"`
		} `json:"fork"`
	} `json:"metadata"`
}

type messageFile struct {
	Session string `json:"sessionId"`
	Origin  struct {
		ParentSession string `json:"parentThreadId"`
		Subagent      string `json:"subagent"`
	} `json:"origin"`
	Messages []message `json:"messages"`
}

type message struct {
	ID        string `json:"id"`
	Role      string `json:"role"`
	Timestamp int64  `json:"ts"`
	Model     struct {
		ID string `json:"id"`
	} `json:"modelInfo"`
	Metrics *jsontext.Value `json:"metrics"`
}

type metrics struct {
	extract.PromptCounts
	Cost float64 `json:"cost"`
}

// parseLog parses all of a message file, because Cline rewrites it.
func parseLog(log usage.Log) (usage.ParseResult, error) {
	head, err := extract.PeekHead(&log)
	if err != nil || len(head) == 0 || database.HasHeader(head) || isDuplicateFile(extract.ParseFirstObject(head)) {
		return usage.ParseResult{}, err
	}
	sessionDir := filepath.Dir(log.Path)
	var session manifest
	if err := extract.DecodeAuxiliaryFile(log, filepath.Join(sessionDir, filepath.Base(sessionDir)+".json"), &session); err != nil {
		return usage.ParseResult{}, err // The next scan retries, because Cline may be rewriting the manifest.
	}
	var file messageFile
	err = extract.DecodeStream(log.Content, &file)
	if err == nil && file.Messages == nil {
		err = extract.ErrUnknownSchema
	}
	location := usage.Unread{
		Session: cmp.Or(file.Origin.ParentSession, file.Session, filepath.Base(sessionDir)), Dir: cmp.Or(session.Dir, session.WorkspaceRoot),
	}
	result := extract.Collector{Log: log, Agent: agentName, Records: log.RecordBuffer}
	if err != nil {
		result.ReportError(err, location)
		return result.ParseResult, nil
	}
	forkTime := extract.ParseTime(session.Metadata.Fork.Time)
	hasResponse := false
	for _, m := range file.Messages {
		hasResponse = hasResponse || m.Role == "assistant" && m.Model.ID != ""
		if m.Metrics != nil {
			location.Time = usage.Instant(m.Timestamp)
			result.ReportError(addMessage(&result, m, location, file.Origin.Subagent, forkTime), location)
		}
	}
	if hasResponse && len(result.Records)+len(result.Unread) == 0 {
		result.ReportError(extract.ErrNoUsage, location)
	}
	return result.ParseResult, nil
}

func addMessage(result *extract.Collector, m message, location usage.Unread, thread string, forkTime usage.Instant) error {
	var reported metrics
	if err := extract.Decode(*m.Metrics, &reported); err != nil {
		return err
	}
	tokens, err := reported.ToTokens()
	if err != nil {
		return err
	}
	key := usage.NewKey(agentName, m.ID, strconv.FormatInt(m.Timestamp, 10))
	request := usage.Request{Key: key, Time: location.Time, Tokens: tokens, Cost: extract.NewAgentEstimate(reported.Cost)}
	record := usage.Record{Request: request, Dir: location.Dir, Replayed: request.Time < forkTime}
	// The files omit reasoning tokens and compaction requests.
	labels := usage.Labels{Agent: agentName, Thread: thread, Model: m.Model.ID, LowerBound: true, Uncounted: tokens == usage.Tokens{}}
	if !record.Replayed { // A fork's copy does not name its original session.
		labels.Session = location.Session
	}
	err = result.AddRecord(record, labels)
	if err == nil && extract.HasUnknownMember(*m.Metrics, extract.IsUnknownPromptCount) {
		return extract.ErrUnknownCount
	}
	return err
}
