//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// cloneSpec describes a clone of the small repository that has the git hooks, and usage on each of its topic branches.
type cloneSpec struct {
	name                       string
	branchCount, worktreeCount int
}

// listClones returns the columns of the branch table, unless -shapes excludes "branches".
func listClones() []cloneSpec {
	if !isRepoSelected("branches") {
		return nil
	}
	return []cloneSpec{{"branches-1", 1, 1}, {"branches-500", 500, 50}}
}

func (c cloneSpec) getRepo() repoSpec { return smallRepo.withStorage(c.name, singlePack) }

// newGitCommand returns a git command in dir whose hooks call the majordomus of b, with the clock set to timestamp.
func (c cloneSpec) newGitCommand(b build, dir string, timestamp time.Time, args ...string) command {
	date := timestamp.Format(time.RFC3339)
	return command{
		build: b, dir: dir, home: b.getPath(c.name) + ".home", args: append([]string{"git"}, args...),
		env: []string{"MAJORDOMUS_NOW=" + date, "GIT_AUTHOR_DATE=" + date, "GIT_COMMITTER_DATE=" + date},
	}
}

// generateClone creates the branches over 60 days, so that most are idle. main then merges their carried usage.
func (c cloneSpec) generateClone() {
	c.getRepo().generateRepo()
	for _, b := range listBuilds() {
		root := b.getPath(c.name)
		generateOnce(root+".worktrees", func() {
			b.newCommand(c.name, "hooks", "install", "git").run(nil)
			runGit(root, "config", "majordomus.carry", "false")
			values := newGenerator(transcriptStream)
			const period = 60 * 24 * time.Hour
			for index := range c.branchCount {
				c.addBranch(b, values, index, now.Add(-period*time.Duration(c.branchCount-index)/time.Duration(c.branchCount)))
			}
			runGit(root, "config", "--unset", "majordomus.carry")
			dir := c.getWorktreeDir(b, 0)
			c.newGitCommand(b, dir, now, "switch", "-q", "-c", "carrier", "main").run(nil)
			c.newGitCommand(b, dir, now, "commit", "-q", "--allow-empty", "-m", "Carry").run(nil)
			runGit(root, "branch", "-f", "main", "carrier")
			runGit(root, "tag", "generated-main", "main")
			runGit(root, "tag", "generated-head")
			runHostTool("", "cp", "-a", filepath.Join(root, ".git", "majordomus"), filepath.Join(root+".worktrees", "state"))
		})
	}
}

func (c cloneSpec) getWorktreeDir(b build, branchIndex int) string {
	return filepath.Join(b.getPath(c.name)+".worktrees", fmt.Sprint(branchIndex%c.worktreeCount))
}

// addBranch creates a branch at start, with one session and one commit.
func (c cloneSpec) addBranch(b build, values *generator, index int, start time.Time) {
	root := b.getPath(c.name)
	session := &transcript{
		generator: values, dir: c.getWorktreeDir(b, index), sessionID: values.nextUUID(), branch: fmt.Sprint("topic-", index), model: models[0], clock: start,
	}
	if index < c.worktreeCount {
		c.newGitCommand(b, root, start, "worktree", "add", "-q", "-b", session.branch, session.dir, "main").run(nil)
	} else {
		c.newGitCommand(b, session.dir, start, "switch", "-q", "-c", session.branch, "main").run(nil)
	}
	for range 5 {
		session.clock = session.clock.Add(time.Minute)
		session.writeTurn()
	}
	writeFile(filepath.Join(root+".home", ".claude", "projects", "worktrees", session.sessionID+".jsonl"), session.buffer.Bytes())
	writeFile(filepath.Join(session.dir, "src", "part0", "work.go"), []byte(session.branch))
	c.newGitCommand(b, session.dir, session.clock.Add(time.Minute), "commit", "-qam", "Work").run(nil)
}

// startSession restores the generated branches and store, and starts a session in the main worktree.
func (c cloneSpec) startSession(b build) liveSession {
	root := b.getPath(c.name)
	stateDir := filepath.Join(root, ".git", "majordomus")
	runGit(root, "reset", "-q", "--hard", "generated-head")
	runGit(root, "branch", "-f", "main", "generated-main")
	removeAll(stateDir)
	runHostTool("", "cp", "-a", filepath.Join(root+".worktrees", "state"), stateDir)
	return newLiveSession(b, c.getRepo(), 200)
}

// newCommitCommand returns a commit with one new request. If movesMain is true, main gets another commit before each run.
func (c cloneSpec) newCommitCommand(s liveSession, movesMain bool) command {
	return c.newGitCommand(s.build, s.dir, now, "commit", "-q", "--allow-empty", "-m", "Work").withSetup(func() {
		s.logRequest()
		if movesMain {
			runGit(s.dir, "branch", "-f", "main", strings.TrimSpace(runGit(s.dir, "commit-tree", "-p", "main", "-m", "Other", "main^{tree}")))
		}
	})
}

// measureClones prints the branch table.
func measureClones() {
	clones := listClones()
	if len(clones) == 0 {
		return
	}
	printHeader("Command, one new request", "1 branch", "500 branches, 50 worktrees")
	for _, row := range []struct {
		label      string
		newCommand func(cloneSpec, liveSession) command
	}{
		{"`hook claude-code`", func(_ cloneSpec, s liveSession) command { return s.newHookCommand("PreToolUse") }},
		{"`brief`", func(_ cloneSpec, s liveSession) command { return s.newCommand("brief").withSetup(s.logRequest) }},
		{"`git commit`", func(c cloneSpec, s liveSession) command { return c.newCommitCommand(s, false) }},
		{"`git commit` after main has moved", func(c cloneSpec, s liveSession) command { return c.newCommitCommand(s, true) }},
	} {
		if !isRowSelected(row.label) {
			continue
		}
		results := measureInterleaved(*runCount, func(b build) (commands []command) {
			for _, clone := range clones {
				commands = append(commands, row.newCommand(clone, clone.startSession(b)))
			}
			return commands
		})
		printRow(row.label, results[0].String(), results[1].String())
	}
	fmt.Println()
}
