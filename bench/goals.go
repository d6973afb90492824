//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"

	"majordomus/ledger"
)

var goalLogs = logRepo{agent: "claude", megabytes: 500, writeLogs: writeClaudeLogs}

// goalGroups are the groups of rows in the goals table. -only selects them by name.
var goalGroups = []struct {
	name             string
	prepare, measure func()
}{
	{"import", prepareImportGoals, measureImportGoals},
	{"plan check", preparePlanGoals, measurePlanGoals},
	{"hook", largeRepo.generateRepo, measureHookGoal},
	{"cached", largeRepo.generateRepo, measureCachedGoals},
	{"memory", prepareCompactedRepos, measureMemoryGoals},
	{"compaction", prepareCompactedRepos, measureCompactionGoals},
	{"verify", prepareCompactedRepos, measureVerifyGoal},
}

func prepareGoals() {
	for _, group := range goalGroups {
		if isRowSelected(group.name) {
			group.prepare()
		}
	}
}

func measureGoals() {
	columns := []string{"Work", "majordomus", "Beside", "Ratio", "Goal", "Met"}
	if *baselinePath != "" {
		columns = append(columns, "Baseline")
	}
	printHeader(columns...)
	for _, group := range goalGroups {
		if isRowSelected(group.name) {
			group.measure()
		}
	}
}

type goalRow struct {
	label, result, comparison, ratio, goal, baseline string
	isMet                                            bool
}

func printGoal(row goalRow) {
	met := "**no**"
	if row.isMet {
		met = "yes"
	}
	cells := []string{row.label, row.result, row.comparison, row.ratio, row.goal, met}
	if *baselinePath != "" {
		cells = append(cells, row.baseline)
	}
	printRow(cells...)
}

// printSpeedupGoal prints the goal that subject is at least minSpeedup times faster than other.
func printSpeedupGoal(label string, subject, other measurement, otherLabel string, minSpeedup float64) {
	speedup := other[current].computeTimeRatio(subject[current])
	printGoal(goalRow{
		label: label, result: subject[current].String(), comparison: otherLabel + ": " + other[current].String(),
		ratio: fmt.Sprintf("%.1f× faster", speedup), goal: fmt.Sprintf("%g× faster", minSpeedup), isMet: speedup >= minSpeedup,
		baseline: subject.formatBaseline(),
	})
}

// printSlowdownGoal prints the goal that subject takes at most maxSlowdown times as long as other.
func printSlowdownGoal(label string, subject, other measurement, otherLabel string, maxSlowdown float64) {
	slowdown := subject[current].computeTimeRatio(other[current])
	printGoal(goalRow{
		label: label, result: subject[current].String(), comparison: otherLabel + ": " + other[current].String(),
		ratio: fmt.Sprintf("%.2f× as long", slowdown), goal: fmt.Sprintf("at most %g×", maxSlowdown), isMet: slowdown <= maxSlowdown,
		baseline: subject.formatBaseline(),
	})
}

// formatBaselineValue compares a quantity other than time between the builds. format formats the baseline's value.
func formatBaselineValue(format string, getValue func(build) float64) string {
	if *baselinePath == "" {
		return ""
	}
	return fmt.Sprintf("%.2f× of "+format, getValue(current)/getValue(baseline), getValue(baseline))
}

func prepareImportGoals() {
	ccusage.install()
	tokscale.install()
	goalLogs.generateLogs()
}

func measureImportGoals() {
	dir := current.getPath(goalLogs.getName())
	generated := loadTotals(dir)

	ccusageDaily := newToolCommand(dir, ccusage.getExecutable(), "claude", "daily", "--offline", "--json")
	ccusageDaily.home = dir + ".home"
	first := measureInterleaved(*runCount, func(b build) []command { return []command{goalLogs.newFirstImport(b), ccusageDaily} })
	goalLogs.verifyImport()
	ccusageOutput := decodeOutput[struct{ Totals struct{ TotalTokens int64 } }](ccusageDaily)
	expectEqual("ccusage's token count", ccusageOutput.Totals.TotalTokens, generated.TokenCount)
	printSpeedupGoal("First import of 500 MB of transcripts", first[0], first[1], ccusage.String(), 4)
	getPeakMiB := func(b build) float64 { return first[0][b].computeMedianMiB() }
	memoryRatio := getPeakMiB(current) / first[1][current].computeMedianMiB()
	printGoal(goalRow{
		label: "its peak memory", ratio: fmt.Sprintf("%.2f× as much", memoryRatio), goal: "at most 0.5×", isMet: memoryRatio <= 0.5,
		baseline: formatBaselineValue("%.0f MiB", getPeakMiB),
	})

	tokscaleCached := newToolCommand(dir, tokscale.getExecutable(), "--json", "--no-spinner")
	tokscaleCached.home = dir + ".home"
	tokscaleCached.env = []string{"TOKSCALE_PRICING_CACHE_ONLY=1"}
	repeated := measureInterleaved(*runCount, func(b build) []command { return []command{goalLogs.newImport(b), tokscaleCached} })
	goalLogs.verifyImport()
	tokscaleOutput := decodeOutput[struct{ TotalMessages int64 }](tokscaleCached)
	expectEqual("tokscale's request count", tokscaleOutput.TotalMessages, generated.RequestCount)
	printSpeedupGoal("Import again, nothing new", repeated[0], repeated[1], tokscale.String()+", warm", 10)

	getBytesPerRequest := func(b build) float64 {
		return float64(sumFileSizes(filepath.Join(b.getPath(goalLogs.getName()), ledger.Dir))) / float64(generated.RequestCount)
	}
	bytesPerRequest := getBytesPerRequest(current)
	printGoal(goalRow{
		label: "The ledger of that import", result: fmt.Sprintf("%.1f bytes a request", bytesPerRequest),
		goal: "at most 64", isMet: bytesPerRequest <= 64, baseline: formatBaselineValue("%.1f bytes a request", getBytesPerRequest),
	})
}

func sumFileSizes(dir string) (totalBytes int64) {
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			totalBytes += must(entry.Info()).Size()
		}
		return err
	}))
	return totalBytes
}

func preparePlanGoals() {
	backlog.install()
	dir := current.getPath("backlog")
	generateOnce(dir, func() { writeBacklogRepo(dir, largeRepo.issueCount) })
	largeRepo.generateRepo()
	compactedRepo.generateRepo()
}

func measurePlanGoals() {
	backlogList := newToolCommand(current.getPath("backlog"), backlog.getExecutable(), "task", "list", "--plain")
	expectEqual("Backlog.md's task count", bytes.Count(backlogList.captureOutput(), []byte("TASK-")), largeRepo.issueCount)
	results := measureInterleaved(*runCount, func(b build) []command {
		session := startSession(b, largeRepo, 0)
		list := decodeOutput[struct{ Issues []struct{} }](session.newCommand("plan", "list", "--json"))
		expectEqual("issue count", len(list.Issues), largeRepo.issueCount)
		result := decodeOutput[checkResult](session.newCommand("check", "--json"))
		expectEqual("check result", fmt.Sprint(result), fmt.Sprintf("{pass [{%d}]}", branchRequestCount))

		ready := session.newCommand("plan", "ready")
		return []command{
			backlogList,
			session.newCommand("plan", "validate").withoutCache(),
			ready.withSetup(func() { ready.run(nil) }), // the other commands delete the cache
			session.newCommand("check").withoutCache(),
			current.newCommand(compactedRepo.name, "check").withoutCache(),
		}
	})
	printSpeedupGoal("`plan validate`, 2,000 issues, no cache", results[1], results[0], backlog.String(), 8)
	printSpeedupGoal("`plan ready`, cached", results[2], results[0], "the same", 50)
	printSpeedupGoal("`check` of a small change, a million requests, no cache", results[3], results[0], "the same", 50)
	printSpeedupGoal("the same after compaction", results[4], results[0], "the same", 50)
}

func measureHookGoal() {
	var sessions []liveSession
	results := measureInterleaved(*runCount*3, func(b build) []command {
		session := startSession(b, largeRepo, 2000)
		sessions = append(sessions, session)
		return []command{session.newHookCommand("PreToolUse"), session.newCommand("version")}
	})
	for _, session := range sessions {
		session.newHookCommand("SessionEnd").run(nil)
		expectEqual("requests saved by the hook", session.countSavedRequests(), branchRequestCount+session.RequestCount)
	}
	printSlowdownGoal("An agent's hook there, one new request after 2,000", results[0], results[1], "`version`", 4)
}
