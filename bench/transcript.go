//go:build linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const timestampLayout = "2006-01-02T15:04:05.000Z"

// transcript generates the lines of a Claude Code session in buffer.
type transcript struct {
	*generator
	totals
	buffer                        bytes.Buffer
	dir, sessionID, branch, model string
	clock                         time.Time
}

func (t *transcript) getPath() string {
	project := regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(t.dir, "-")
	return filepath.Join(t.dir+".home", ".claude", "projects", project, t.sessionID+".jsonl")
}

// writeLine writes one line. extraFields is empty, or JSON members with a trailing comma.
func (t *transcript) writeLine(kind, message, extraFields string) {
	fmt.Fprintf(&t.buffer, `{"parentUuid":%q,"isSidechain":false,"userType":"external","cwd":%q,"sessionId":%q,"version":"2.1.0",`+
		`"gitBranch":%q,"type":%q,"message":%s,%s"uuid":%q,"timestamp":%q}`+"\n",
		t.nextUUID(), t.dir, t.sessionID, t.branch, kind, message, extraFields, t.nextUUID(), t.clock.Format(timestampLayout))
}

// writeTurn writes one request and the result of the tool that it calls. The reply has one line per content block, and only
// the last line has the final output token count.
func (t *transcript) writeTurn() {
	tokens := t.nextTokens()
	id := t.nextID()
	t.addRequest(tokens)
	var blocks []string
	if t.IntN(5) < 3 {
		blocks = append(blocks, fmt.Sprintf(`{"type":"thinking","thinking":%s,"signature":"%0400d"}`, t.nextJSONString(400, 1), t.Uint64()))
	}
	if t.IntN(5) < 3 {
		blocks = append(blocks, `{"type":"text","text":`+t.nextJSONString(150, 1)+`}`)
	}
	blocks = append(blocks, fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":"Bash","input":{"command":%s}}`, id, t.nextJSONString(250, 1.3)))
	for i, block := range blocks {
		outputTokens := int64(t.nextInt(1, 9))
		stopReason := "null"
		if i == len(blocks)-1 {
			outputTokens = tokens.Output
			stopReason = `"tool_use"`
		}
		message := fmt.Sprintf(`{"model":%q,"id":"msg_%s","type":"message","role":"assistant","content":[%s],"stop_reason":%s,`+
			`"stop_sequence":null,"usage":{"input_tokens":%d,"cache_creation_input_tokens":%d,"cache_read_input_tokens":%d,`+
			`"cache_creation":{"ephemeral_5m_input_tokens":%[6]d,"ephemeral_1h_input_tokens":0},"output_tokens":%[8]d,"service_tier":"standard"}}`,
			t.model, id, block, stopReason, tokens.Input, tokens.CacheWrite, tokens.CacheRead, outputTokens)
		t.writeLine("assistant", message, `"requestId":"req_`+id+`",`)
	}
	result := t.nextJSONString(1500, 1.4)
	t.writeLine("user", fmt.Sprintf(`{"role":"user","content":[{"tool_use_id":"toolu_%s","type":"tool_result","content":%s}]}`, id, result),
		`"toolUseResult":{"stdout":`+result+`,"stderr":"","interrupted":false},`)
}

// writeClaudeLogs writes sessions on 50 branches. Some switch branch, and 10% resume the previous session and repeat its last turn.
func writeClaudeLogs(dir string, megabytes int) totals {
	var lastTurn []byte
	t := &transcript{generator: newGenerator(transcriptStream), dir: dir, clock: now.AddDate(0, 0, -29)}
	for writtenBytes := 0; writtenBytes < megabytes*1e6; writtenBytes += t.buffer.Len() {
		t.buffer.Reset()
		previousID := t.sessionID
		t.sessionID = t.nextUUID()
		t.model = t.pickString(models)
		t.branch = fmt.Sprint("topic-", t.IntN(50))
		if t.IntN(10) == 0 {
			t.buffer.Write(bytes.ReplaceAll(lastTurn, []byte(previousID), []byte(t.sessionID)))
		}
		lastTurnOffset := 0
		for turn := range t.nextInt(5, 200) {
			t.clock = t.clock.Add(time.Duration(t.nextInt(100, 20_000_000/megabytes)) * time.Millisecond)
			if t.IntN(100) == 0 {
				t.branch = fmt.Sprint("topic-", t.IntN(50))
			}
			if turn%15 == 0 {
				t.writeLine("user", `{"role":"user","content":`+t.nextJSONString(150, 1)+`}`, "")
			}
			lastTurnOffset = t.buffer.Len()
			t.writeTurn()
		}
		lastTurn = bytes.Clone(t.buffer.Bytes()[lastTurnOffset:])
		writeFile(t.getPath(), t.buffer.Bytes())
	}
	return t.totals
}

// liveSession is a running Claude Code session on the checked-out branch of one build's repository.
type liveSession struct {
	*transcript
	build build
	repo  repoSpec
}

// startSession resets the repository's home directory, store and work tree, and logs requestCount requests.
func startSession(b build, repo repoSpec, requestCount int) liveSession {
	dir := b.getPath(repo.name)
	removeAll(dir+".home", dir+"/.git/majordomus")
	runGit(dir, "checkout", "-q", "-f")
	runGit(dir, "clean", "-fdq")
	return newLiveSession(b, repo, requestCount)
}

// newLiveSession replaces the session's transcript by one with requestCount requests.
func newLiveSession(b build, repo repoSpec, requestCount int) liveSession {
	session := liveSession{build: b, repo: repo, transcript: &transcript{
		generator: newGenerator(liveSessionStream), dir: b.getPath(repo.name), branch: repo.getActiveBranch(), model: models[0], clock: now.Add(-8 * time.Hour),
	}}
	session.sessionID = session.nextUUID()
	writeFile(session.getPath(), nil)
	for range requestCount {
		session.logRequest()
	}
	return session
}

func (s liveSession) logRequest() {
	s.buffer.Reset()
	s.clock = s.clock.Add(5 * time.Second)
	s.writeTurn()
	file := must(os.OpenFile(s.getPath(), os.O_WRONLY|os.O_APPEND, 0))
	must(file.Write(s.buffer.Bytes()))
	check(file.Close())
}

func (s liveSession) newCommand(args ...string) command {
	return s.build.newCommand(s.repo.name, args...)
}

// newHookCommand returns the agent hook for event. Each run has one new request to read.
func (s liveSession) newHookCommand(event string) command {
	hook := s.newCommand("hook", "claude-code").withSetup(s.logRequest)
	hook.stdin = fmt.Sprintf(`{"hook_event_name":%q,"session_id":%q,"transcript_path":%q,"cwd":%q,`+
		`"tool_name":"Bash","tool_input":{"command":"go test ./..."}}`, event, s.sessionID, s.getPath(), s.dir)
	return hook
}

// countSavedRequests returns the active issue's requests in the ledger and the store. An empty HOME hides the logs from brief.
func (s liveSession) countSavedRequests() int64 {
	brief := s.newCommand("brief", "--json")
	brief.home = current.getPath("home")
	return decodeOutput[checkResult](brief).Tasks[0].Requests
}

// checkResult is the part of the JSON output of check and brief that the benchmark verifies.
type checkResult struct {
	Result string
	Tasks  []struct{ Requests int64 }
}
