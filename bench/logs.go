//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

// logWriter writes about that many megabytes of one agent's logs, for work in dir, to the home directory dir+".home".
type logWriter func(dir string, megabytes int) totals

// logRepo is an empty repository with agent logs to import.
type logRepo struct {
	agent     string
	megabytes int
	writeLogs logWriter
	// importFlag is set for a format that has no default location. It is passed with the path.
	importFlag string
	// isDense is true for a format without message text, in which 500 MB would be millions of requests. That size is skipped.
	isDense bool
}

func (r logRepo) getName() string { return fmt.Sprint(r.agent, "-", r.megabytes) }

// generateLogs creates the repository for each build. It cannot be copied, because the logs contain its path.
func (r logRepo) generateLogs() {
	for _, b := range listBuilds() {
		dir := b.getPath(r.getName())
		generateOnce(dir, func() {
			runGit(dir, "init", "-q", "-b", "main")
			runGit(dir, "commit", "-q", "--allow-empty", "-m", "Begin")
			removeAll(dir + ".home")
			saveTotals(dir, r.writeLogs(dir, r.megabytes))
		})
	}
}

func (r logRepo) newImport(b build) command {
	if r.importFlag != "" {
		return b.newCommand(r.getName(), "usage", "import", r.importFlag, b.getPath(r.getName())+".home")
	}
	return b.newCommand(r.getName(), "usage", "import", "--all")
}

// newFirstImport returns an import that starts with no store and no ledger.
func (r logRepo) newFirstImport(b build) command {
	cmd := r.newImport(b)
	return cmd.withSetup(func() { removeAll(cmd.dir+"/.git/majordomus", cmd.dir+"/.ai") })
}

// verifyImport checks that each build has imported exactly the generated usage.
func (r logRepo) verifyImport() {
	for _, b := range listBuilds() {
		dir := b.getPath(r.getName())
		expectEqual("totals of "+dir, getReportedTotals(b, r.getName()), loadTotals(dir))
	}
}

const requestsPerSession = 100

// logSession is the state for writing one session of requestCount requests, one per second.
type logSession struct {
	*generator
	*totals
	id           string
	start        time.Time
	requestCount int
}

func (s logSession) getRequestTime(index int) time.Time {
	return s.start.Add(time.Duration(index) * time.Second)
}

// writeSessions calls writeSession, which returns the number of bytes it wrote, until megabytes is reached.
func writeSessions(megabytes int, writeSession func(logSession) int) totals {
	session := logSession{generator: newGenerator(sessionStream), totals: &totals{}, start: now.AddDate(0, 0, -29), requestCount: requestsPerSession}
	for writtenBytes := 0; writtenBytes < megabytes*1e6; {
		session.id = session.nextUUID()
		writtenBytes += writeSession(session)
		session.start = session.start.Add(10 * time.Minute)
	}
	return *session.totals
}

func writeCodexLogs(dir string, megabytes int) totals {
	return writeSessions(megabytes, func(s logSession) int { return s.writeCodexSession(dir+".home", dir) })
}

// writeCodexSession writes the session's log to home, for work in dir, and returns its size.
func (s logSession) writeCodexSession(home, dir string) int {
	var log bytes.Buffer
	writeLine := func(index int, kind, payload string) {
		fmt.Fprintf(&log, `{"timestamp":%q,"type":%q,"payload":%s}`+"\n", s.getRequestTime(index).Format(timestampLayout), kind, payload)
	}
	writeLine(0, "session_meta", fmt.Sprintf(`{"id":%q,"session_id":%[1]q,"cwd":%q,"git":{"branch":"topic-%d"}}`, s.id, dir, s.IntN(50)))
	writeLine(0, "turn_context", fmt.Sprintf(`{"cwd":%q,"model":"gpt-5"}`, dir))
	for i := range s.requestCount {
		tokens := s.nextTokens()
		s.addRequest(tokens)
		writeLine(i, "response_item", `{"type":"function_call_output","output":`+s.nextJSONString(3000, 1.4)+`}`)
		writeLine(i, "token_usage_record", fmt.Sprintf(`{"thread_id":%q,"session_id":%[1]q,"response_id":"resp_%s","model":"gpt-5",`+
			`"usage":{"input_tokens":%d,"cached_input_tokens":%d,"output_tokens":%d,"total_tokens":%d}}`,
			s.id, s.nextID(), tokens.Prompt(), tokens.CacheRead, tokens.Output, tokens.Total()))
	}
	name := s.start.Format("2006/01/02/rollout-2006-01-02T15-04-05-") + s.id + ".jsonl"
	writeFile(filepath.Join(home, ".codex", "sessions", name), log.Bytes())
	return log.Len()
}

func writeGeminiLogs(dir string, megabytes int) totals {
	return writeSessions(megabytes, func(s logSession) int { return s.writeGeminiSession(dir+".home", dir) })
}

// writeGeminiSession writes the session's log to home, for work in dir, and returns its size.
func (s logSession) writeGeminiSession(home, dir string) int {
	var log bytes.Buffer
	fmt.Fprintf(&log, `{"sessionId":%q,"projectHash":"%x","startTime":%q,"kind":"main"}`+"\n",
		s.id, sha256.Sum256([]byte(dir)), s.start.Format(timestampLayout))
	for i := range s.requestCount {
		timestamp := s.getRequestTime(i).Format(timestampLayout)
		tokens := s.nextTokens()
		s.addRequest(tokens)
		fmt.Fprintf(&log, `{"id":%q,"timestamp":%q,"type":"user","content":[{"text":%s}]}`+"\n",
			s.nextUUID(), timestamp, s.nextJSONString(3000, 1.4))
		fmt.Fprintf(&log, `{"id":%q,"timestamp":%q,"type":"gemini","content":%s,`+
			`"tokens":{"input":%d,"output":%d,"cached":%d,"thoughts":0,"tool":0,"total":%d},"model":"gemini-2.5-pro"}`+"\n",
			s.nextUUID(), timestamp, s.nextJSONString(400, 1), tokens.Prompt(), tokens.Output, tokens.CacheRead, tokens.Total())
	}
	name := s.start.Format("session-2006-01-02T15-04-") + s.id[:8] + ".jsonl"
	writeFile(filepath.Join(home, ".gemini", "tmp", filepath.Base(dir), "chats", name), log.Bytes())
	return log.Len()
}

func writeOpencodeLogs(dir string, megabytes int) totals {
	return writeDatabase("opencode", dir, megabytes)
}

func writeKiloLogs(dir string, megabytes int) totals { return writeDatabase("kilo", dir, megabytes) }

// writeDatabase is the [logWriter] of program, which is opencode or a fork.
func writeDatabase(program, dir string, megabytes int) totals {
	path := filepath.Join(dir+".home", ".local", "share", program, program+".db")
	writeFile(path, nil)
	db := must(sql.Open("sqlite", path))
	defer db.Close()
	tx := must(db.Begin())
	must(tx.Exec(`CREATE TABLE session (id TEXT PRIMARY KEY, parent_id TEXT, directory TEXT, time_created INTEGER);
		CREATE TABLE message (id TEXT PRIMARY KEY, session_id TEXT, time_created INTEGER, time_updated INTEGER, data TEXT);
		CREATE TABLE part (id TEXT PRIMARY KEY, message_id TEXT, data TEXT);
		CREATE INDEX part_message ON part (message_id)`))
	generated := writeSessions(megabytes, func(s logSession) (writtenBytes int) {
		must(tx.Exec(`INSERT INTO session VALUES (?, NULL, ?, ?)`, s.id, dir, s.start.UnixMilli()))
		for i := range s.requestCount {
			timestamp := s.getRequestTime(i).UnixMilli()
			tokens := s.nextTokens()
			s.addRequest(tokens)
			part := s.nextJSONString(3000, 1.4)
			message := fmt.Sprintf(`{"role":"assistant","modelID":%q,"finish":"stop","path":{"cwd":%q},"time":{"created":%d,"completed":%[3]d},`+
				`"cost":0,"tokens":{"total":%d,"input":%d,"output":%d,"reasoning":0,"cache":{"read":%d,"write":%d}}}`,
				models[0], dir, timestamp, tokens.Total(), tokens.Input, tokens.Output, tokens.CacheRead, tokens.CacheWrite)
			messageID := s.nextID()
			must(tx.Exec(`INSERT INTO message VALUES (?, ?, ?, ?, ?)`, messageID, s.id, timestamp, timestamp, message))
			must(tx.Exec(`INSERT INTO part VALUES (?, ?, ?)`, s.nextID(), messageID, part))
			writtenBytes += len(message) + len(part)
		}
		return writtenBytes
	})
	check(tx.Commit())
	return generated
}
