//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	foreignSessionCount = 20_000
	foreignProjectCount = 1000
)

// foreignHome is a home directory with other projects' sessions, in which the small repository's session is added.
type foreignHome struct {
	name string
	// writeSession writes one session's log to home, for work in dir. It is nil for a home without other projects.
	writeSession func(s logSession, home, dir string) int
}

// listForeignHomes returns the columns of the home table, if -shapes selects "homes".
func listForeignHomes() []foreignHome {
	if !isRepoSelected("homes") {
		return nil
	}
	return []foreignHome{
		{"none", nil}, {"claude", logSession.writeClaudeSession}, {"codex", logSession.writeCodexSession}, {"gemini", logSession.writeGeminiSession},
	}
}

// getRepo returns a copy of the small repository, so that each home has its own store.
func (h foreignHome) getRepo() repoSpec { return smallRepo.withStorage("home-"+h.name, singlePack) }

func (h foreignHome) generateHome() {
	h.getRepo().generateRepo()
	for _, b := range listBuilds() {
		home := b.getPath(h.getRepo().name) + ".home"
		generateOnce(home, func() {
			s := logSession{generator: newGenerator(sessionStream), totals: &totals{}, start: now.AddDate(0, 0, -29), requestCount: 1}
			for i := 0; h.writeSession != nil && i < foreignSessionCount; i++ {
				s.id = s.nextUUID()
				s.start = s.start.Add(2 * time.Minute)
				h.writeSession(s, home, fmt.Sprint("/projects/other-", s.IntN(foreignProjectCount)))
			}
		})
	}
}

// writeClaudeSession writes the session's transcript to home, for work in dir, and returns its size. One in ten is a sub-agent's.
func (s logSession) writeClaudeSession(home, dir string) int {
	t := &transcript{generator: s.generator, dir: dir, sessionID: s.id, branch: "main", model: models[0], clock: s.start}
	for range s.requestCount {
		t.writeTurn()
	}
	path := home + strings.TrimPrefix(t.getPath(), dir+".home")
	if s.IntN(10) == 0 {
		path = filepath.Join(strings.TrimSuffix(path, ".jsonl"), "subagents", "agent-"+s.nextID()+".jsonl")
	}
	writeFile(path, t.buffer.Bytes())
	return t.buffer.Len()
}

// startSession resets the store and the work tree, starts a session in the home, and imports once.
func (h foreignHome) startSession(b build) liveSession {
	dir := b.getPath(h.getRepo().name)
	removeAll(dir + "/.git/majordomus")
	runGit(dir, "clean", "-fdq")
	runGit(dir, "reset", "-q", "--hard")
	session := newLiveSession(b, h.getRepo(), 200)
	session.newCommand("usage", "import").run(nil)
	return session
}

// measureForeignHomes prints the home table.
func measureForeignHomes() {
	homes := listForeignHomes()
	if len(homes) == 0 {
		return
	}
	columns := []string{"With 20,000 sessions of other projects"}
	sessions := map[build][]liveSession{}
	for _, home := range homes {
		columns = append(columns, home.name)
		for _, b := range listBuilds() {
			sessions[b] = append(sessions[b], home.startSession(b))
		}
	}
	printHeader(columns...)
	rows := []commandRow{
		{"`hook claude-code`, one new request", func(s liveSession) command { return s.newHookCommand("PreToolUse") }},
		{"the same at the end of a turn", func(s liveSession) command { return s.newHookCommand("Stop") }},
		newRow("brief").withNewRequest(),
		newRow("hook pre-commit").withNewRequest(),
		newRow("usage import").withLabel("`usage import`, nothing new"),
	}
	for _, row := range slices.DeleteFunc(rows, func(row commandRow) bool { return !isRowSelected(row.label) }) {
		cells := []string{row.label}
		for _, result := range measureInterleaved(*runCount, func(b build) (commands []command) {
			for _, session := range sessions[b] {
				commands = append(commands, row.newCommand(session))
			}
			return commands
		}) {
			cells = append(cells, result.String())
		}
		printRow(cells...)
	}
	fmt.Println()
	for _, session := range sessions[current] {
		session.newCommand("usage", "import").run(nil)
		expectEqual("requests saved in "+session.repo.name, session.countSavedRequests(), branchRequestCount+session.RequestCount)
	}
}
