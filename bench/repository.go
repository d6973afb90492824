//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	benchPolicy = "budgets:\n  profiles:\n    implementation: {max_fresh_tokens: 50M, max_cost_usd: 5000}\n    routine: {max_cost_usd: 5000}\n" +
		"classes:\n  eval.*: {autonomy: autonomous, limits: {daily_usd: 100000}}\n"
	// branchRequestCount is the number of requests committed on the checked-out branch, in addition to main's.
	branchRequestCount = 200
)

// objectStorage is how git stores a repository's objects.
type objectStorage int

const (
	singlePack objectStorage = iota
	deepDeltaPack
	looseObjects
)

// repoSpec describes a generated repository. Like the git hooks, each commit of its history adds one small segment.
type repoSpec struct {
	name                                   string
	issueCount, requestCount, segmentCount int
	// earlierYearCount years precede the plan's year. They have as much usage each, and were compacted every month.
	earlierYearCount int
	// isCompacted is true if main ends with a run of "ledger compact".
	isCompacted bool
	storage     objectStorage
}

var (
	smallRepo     = repoSpec{name: "small", issueCount: 20, requestCount: 10_000, segmentCount: 880}
	largeRepo     = repoSpec{name: "large", issueCount: 2000, requestCount: 1_000_000, segmentCount: 87_600}
	compactedRepo = largeRepo.withCompaction("compacted", 0)
	tenfoldRepo   = largeRepo.withCompaction("tenfold", 9)
)

func (r repoSpec) withCompaction(name string, earlierYearCount int) repoSpec {
	r.name = name
	r.isCompacted = true
	r.earlierYearCount = earlierYearCount
	return r
}

func (r repoSpec) withStorage(name string, storage objectStorage) repoSpec {
	r.name = name
	r.storage = storage
	return r
}

// getActiveIssue returns the id of the issue that the checked-out branch works on.
func (r repoSpec) getActiveIssue() string { return formatIssueID(countDoneIssues(r.issueCount)) }

func (r repoSpec) getActiveBranch() string { return r.getActiveIssue() + "-work" }

// generateRepo creates the repository, and a copy for the baseline build if there is one that may read it.
func (r repoSpec) generateRepo() {
	dir := current.getPath(r.name)
	generateOnce(dir, func() {
		runGit(dir, "init", "-q", "-b", "main")
		runGit(dir, "config", "gc.auto", "0")
		history := &historyWriter{generator: newGenerator(historyStream), repo: r, plan: generatePlan(r.issueCount)}
		history.importCommits(dir, history.writeMain)
		saveTotals(dir, history.totals)
		if r.isCompacted {
			runGit(dir, "checkout", "-q", "-f", "main")
			current.newCommand(r.name, "ledger", "compact").run(nil)
			runGit(dir, "commit", "-q", "-m", "Compact the ledger")
		}
		history.importCommits(dir, history.writeBranches)
		repackObjects(dir, r.storage)
		checkoutTime := getStartTime(countDoneIssues(r.issueCount), r.issueCount)
		checkout := newGitCommand(dir, "checkout", "-q", "-f", r.getActiveBranch())
		checkout.env = []string{"GIT_COMMITTER_DATE=" + checkoutTime.Format(time.RFC3339)}
		checkout.run(nil)
	})
	if *baselinePath != "" && !r.isCompacted {
		copyDir := baseline.getPath(r.name)
		generateOnce(copyDir, func() { copyRepo(dir, copyDir) })
	}
}

// copyRepo copies a repository with its reflog, which attribution reads and git clone would not preserve. Objects are
// immutable, so they are hard-linked.
func copyRepo(source, destination string) {
	gitDir := filepath.Join(destination, ".git")
	check(os.Mkdir(gitDir, 0o777))
	for _, entry := range must(os.ReadDir(filepath.Join(source, ".git"))) {
		path := filepath.Join(source, ".git", entry.Name())
		switch entry.Name() {
		case "index", "majordomus":
		case "objects":
			runHostTool("", "cp", "-al", path, gitDir)
		default:
			runHostTool("", "cp", "-a", path, gitDir)
		}
	}
	runGit(destination, "checkout", "-q", "-f")
}

// repackObjects converts the objects in dir to storage. It always repacks, because a pack from fast-import is unlike a user's.
func repackObjects(dir string, storage objectStorage) {
	if storage == deepDeltaPack {
		runGit(dir, "repack", "-adfq", "--depth=250", "--window=50")
	} else {
		runGit(dir, "repack", "-adfq")
	}
	if storage != looseObjects {
		return
	}
	for _, packPath := range must(filepath.Glob(dir + "/.git/objects/pack/*.pack")) {
		unpack := newGitCommand(dir, "unpack-objects", "-q")
		unpack.stdin = string(must(os.ReadFile(packPath)))
		removeAll(must(filepath.Glob(strings.TrimSuffix(packPath, "pack") + "*"))...)
		unpack.run(nil)
	}
}
