//go:build linux

package main

import (
	"fmt"
	"log"
	"strings"
)

// listAggregateRows returns the commands that read the whole ledger.
func listAggregateRows() (rows []commandRow) {
	for _, commandLine := range []string{"report", "report --format html", "budget suggest", "budget backtest", "check --all"} {
		rows = append(rows, newRow(commandLine))
	}
	return rows
}

// maxSlowRunCount limits the runs of the commands that take many seconds.
const maxSlowRunCount = 3

// measureCachedGoals compares the aggregates with the first release, which -baseline must name.
func measureCachedGoals() {
	if *baselinePath == "" {
		log.Println("skipping the cached goals, which need the first release as -baseline")
		return
	}
	for _, row := range listAggregateRows() {
		result := measureInterleaved(min(*runCount, maxSlowRunCount), func(b build) []command {
			return []command{row.newCommand(startSession(b, largeRepo, 0))}
		})[0]
		printSpeedupGoal(row.label+", cached", measurement{current: result[current]}, measurement{current: result[baseline]}, "the first release", 10)
	}
}

func prepareCompactedRepos() {
	largeRepo.generateRepo()
	compactedRepo.generateRepo()
	tenfoldRepo.generateRepo()
}

// measureMemoryGoals runs each aggregate once, because peak memory varies little.
func measureMemoryGoals() {
	for _, row := range listAggregateRows() {
		for _, goal := range []struct {
			repo        repoSpec
			description string
			maxMiB      float64
		}{{largeRepo, "a million requests", 150}, {tenfoldRepo, "ten million, compacted", 300}} {
			result := series{row.withoutCache().newCommand(startSession(current, goal.repo, 0)).run(nil)}
			printGoal(goalRow{
				label: row.label + ", no cache, " + goal.description, result: result.String(),
				goal: fmt.Sprintf("under %g MiB", goal.maxMiB), isMet: result.computeMedianMiB() < goal.maxMiB,
			})
		}
	}
	expected := loadTotals(current.getPath(tenfoldRepo.name)).RequestCount + branchRequestCount
	expectEqual("requests in the report", getReportedTotals(current, tenfoldRepo.name).RequestCount, expected)
}

// measureCurrent is measureInterleaved for commands that only the current build runs.
func measureCurrent(roundCount int, commands ...command) []measurement {
	return measureInterleaved(roundCount, func(build) []command { return commands })
}

func measureCompactionGoals() {
	measureGrowth := func(row commandRow, roundCount int, maxSlowdown float64) {
		results := measureCurrent(roundCount, row.newCommand(startSession(current, tenfoldRepo, 200)), row.newCommand(startSession(current, compactedRepo, 200)))
		printSlowdownGoal(row.label+", ten compacted years", results[0], results[1], "one year", maxSlowdown)
	}
	for _, row := range []commandRow{newRow("check").withoutCache(), newRow("brief").withNewRequest(), {"`finish`", newFinishCommand}} {
		measureGrowth(row, *runCount, 1.5)
	}
	var cleanups []command
	measureGrowth(commandRow{"`git commit`, one new request", func(s liveSession) command {
		tip := strings.TrimSpace(runGit(s.dir, "rev-parse", "HEAD"))
		s.newCommand("hooks", "install", "git").run(nil)
		cleanups = append(cleanups, s.newCommand("hooks", "uninstall", "git"), newGitCommand(s.dir, "reset", "-q", "--hard", tip))
		commit := newGitCommand(s.dir, "commit", "-q", "--allow-empty", "-m", "Work").withSetup(s.logRequest)
		commit.home = s.dir + ".home"
		return commit
	}}, *runCount, 1.5)
	for _, cleanup := range cleanups {
		cleanup.run(nil)
	}

	newStatus := func(repo repoSpec) command { return newGitCommand(startSession(current, repo, 0).dir, "status") }
	results := measureCurrent(*runCount, newStatus(compactedRepo), newStatus(largeRepo))
	printSpeedupGoal("`git status` after compacting a year", results[0], results[1], "before", 10)
}

// measureVerifyGoal allows 20% more than linear growth. It runs once, because ten years take minutes.
func measureVerifyGoal() {
	verify := func(repo repoSpec) measurement {
		return measurement{current: {startSession(current, repo, 0).newCommand("ledger", "verify").run(nil)}}
	}
	printSlowdownGoal("`ledger verify`, ten compacted years", verify(tenfoldRepo), verify(compactedRepo), "one year", 12)
}
