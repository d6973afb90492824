//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

const (
	commitsPerTask    = 20
	commitsPerSession = 5
	authorCount       = 12
	yearLength        = 363 * 24 * time.Hour
)

// historyWriter writes the history of repo as git fast-import streams.
type historyWriter struct {
	*generator
	totals
	stream *bufio.Writer
	repo   repoSpec
	plan   map[string][]byte
	// author is the address of the current task's author.
	author string
	// looseFiles are the segments of the earlier years that are not packed yet.
	looseFiles []ledger.File
}

// commitSpec is one commit. parentRef and mergedRef may be empty. A nil file is a deletion.
type commitSpec struct {
	branch, parentRef, mergedRef string
	time                         time.Time
	files                        map[string][]byte
	isSquash                     bool
}

func (h *historyWriter) importCommits(dir string, write func()) {
	importer := newGitCommand(dir, "fast-import", "--quiet", "--force").newProcess()
	importer.Stderr = os.Stderr
	stdin := must(importer.StdinPipe())
	check(importer.Start())
	h.stream = bufio.NewWriter(stdin)
	write()
	check(h.stream.Flush())
	check(stdin.Close())
	check(importer.Wait())
}

// writeMain writes the tasks of every year. In the last year, the done issues are spread over them. The others are branch tasks.
func (h *historyWriter) writeMain() {
	repo := h.repo
	firstStart := getStartTime(0, repo.issueCount).Add(-yearLength * time.Duration(repo.earlierYearCount))
	files := maps.Clone(h.plan)
	files[policy.Path] = []byte(benchPolicy)
	if repo.earlierYearCount > 0 {
		files[policy.Path] = must(policy.AllowPacks(files[policy.Path]))
	}
	files[ledger.AttributesPath] = []byte(ledger.Attributes)
	h.writeCommit(commitSpec{branch: "main", time: firstStart.AddDate(0, 0, -1), files: files})

	tasksPerYear := repo.segmentCount / commitsPerTask
	doneCount := countDoneIssues(repo.issueCount)
	previousStart := firstStart
	for i := range tasksPerYear * (repo.earlierYearCount + 1) {
		start := firstStart.Add(yearLength / time.Duration(tasksPerYear) * time.Duration(i)).Truncate(time.Second)
		task := usage.Task{Name: fmt.Sprintf("feature/%s-%d", h.pickString(words), i), Kind: usage.BranchTask}
		indexInYear := i - tasksPerYear*repo.earlierYearCount
		if issueIndex := indexInYear * doneCount / tasksPerYear; indexInYear == 0 || indexInYear > 0 && issueIndex > (indexInYear-1)*doneCount/tasksPerYear {
			task = usage.Task{Name: formatIssueID(issueIndex), Kind: usage.IssueTask}
		}
		if indexInYear <= 0 && (start.Month() != previousStart.Month() || indexInYear == 0) {
			h.writeCompaction(start.Add(taskDuration))
		}
		previousStart = start
		h.writeTask(i, task, start, indexInYear < 0)
	}
	fmt.Fprint(h.stream, "reset refs/heads/topic\n\n")
}

// writeTask writes the commits of one task. Of five tasks, one is rebased, one has a merge commit and three are squashed.
func (h *historyWriter) writeTask(index int, task usage.Task, start time.Time, isCompactedLater bool) {
	h.author = fmt.Sprintf("developer%d@example.com", index%authorCount)
	labels := usage.Labels{Task: task, Via: usage.ViaReflog, Agent: "claude-code", Author: usage.HashAuthor(h.author)}
	if task.Kind == usage.BranchTask {
		labels.Use = h.nextID()[:12]
	}
	isRebased := index%5 == 0
	merge := commitSpec{branch: "main", time: start.Add(taskDuration), files: map[string][]byte{}, isSquash: index%5 > 1}
	for i := range commitsPerTask {
		if i%commitsPerSession == 0 {
			labels.Session = h.nextUUID()
			labels.Model = h.pickString(models)
		}
		number := index*commitsPerTask + i
		requestCount := (number+1)*h.repo.requestCount/h.repo.segmentCount - number*h.repo.requestCount/h.repo.segmentCount
		workStart := start.Add(taskDuration / (commitsPerTask + 1) * time.Duration(i)).Truncate(time.Second)
		segments := h.generateSegments(labels, requestCount, workStart, i == commitsPerTask-1 && task.Kind == usage.IssueTask)
		if isCompactedLater {
			h.looseFiles = append(h.looseFiles, segments...)
		}
		commit := commitSpec{branch: "topic", time: workStart.Add(time.Hour), files: indexByPath(segments)}
		commit.files[fmt.Sprintf("src/part%d/work.go", index%20)] = []byte(h.nextWords(50))
		maps.Copy(merge.files, commit.files)
		switch {
		case isRebased:
			h.writeCommit(commitSpec{branch: "main", time: merge.time, files: commit.files})
		case !merge.isSquash:
			if i == 0 {
				commit.parentRef = "refs/heads/main"
			}
			merge.mergedRef = "refs/heads/topic"
			h.writeCommit(commit)
		}
	}
	if !isRebased {
		h.writeCommit(merge)
	}
}

// writeCompaction replaces looseFiles by packs.
func (h *historyWriter) writeCompaction(commitTime time.Time) {
	if len(h.looseFiles) == 0 {
		return
	}
	files := map[string][]byte{}
	encoder := must(ledger.NewPackEncoder(func(pack ledger.PackFile) error {
		files[pack.Name.String()] = pack.Data
		return nil
	}))
	slices.SortFunc(h.looseFiles, func(a, b ledger.File) int { return a.Name.Compare(b.Name) })
	for _, file := range h.looseFiles {
		check(encoder.Add(file.Name, file.Data))
		files[file.Name.String()] = nil
	}
	check(encoder.Flush())
	h.looseFiles = nil
	h.writeCommit(commitSpec{branch: "main", time: commitTime, files: files})
}

// writeBranches writes branches of one commit each: the active issue's branch; "budgeted", which puts that issue in a milestone
// with a budget; "budgeted-work", which is the active issue's commit on top of that; and "replan", which edits the plan.
func (h *historyWriter) writeBranches() {
	const mainTip = "refs/heads/main^0"
	h.author = "bench@example.com"
	activeIndex := countDoneIssues(h.repo.issueCount)
	start := getStartTime(activeIndex, h.repo.issueCount)
	task := usage.Task{Name: formatIssueID(activeIndex), Kind: usage.IssueTask}
	labels := usage.Labels{Task: task, Via: usage.ViaReflog, Agent: "claude-code", Session: h.nextUUID(), Model: models[0], Author: usage.HashAuthor(h.author)}
	files := indexByPath(h.generateSegments(labels, branchRequestCount, start, false))
	files[fmt.Sprintf("src/part%d/new.go", activeIndex)] = []byte("package part\n")
	h.writeCommit(commitSpec{branch: h.repo.getActiveBranch(), parentRef: mainTip, time: start.Add(time.Hour), files: files})

	// The milestone before the active issue's is complete, so it has the most usage.
	milestoneID := formatMilestoneID(max(activeIndex-1, 0))
	milestonePath := issues.MilestonesDir + "/" + milestoneID + issues.Extension
	issuePath := issues.FormatIssuePath(task.Name)
	h.writeCommit(commitSpec{branch: "budgeted", parentRef: mainTip, time: start, files: map[string][]byte{
		milestonePath: slices.Concat(h.plan[milestonePath], []byte("budget: {max_cost_usd: 100M}\n")),
		issuePath:     bytes.Replace(h.plan[issuePath], []byte("milestone: "+formatMilestoneID(activeIndex)), []byte("milestone: "+milestoneID), 1),
	}})
	h.writeCommit(commitSpec{branch: "budgeted-work", parentRef: "refs/heads/budgeted", time: start.Add(time.Hour), files: files})

	editedPath := issues.FormatIssuePath(formatIssueID(h.repo.issueCount - 1))
	files = map[string][]byte{editedPath: append(h.plan[editedPath], "owner: platform\n"...)}
	h.writeCommit(commitSpec{branch: "replan", parentRef: mainTip, time: now.Add(-time.Hour), files: files})
}

func (h *historyWriter) writeCommit(commit commitSpec) {
	committer := h.author
	if commit.isSquash {
		committer = "noreply@github.com"
	}
	fmt.Fprintf(h.stream, "commit refs/heads/%s\nauthor bench <%s> %d +0000\ncommitter bench <%s> %[3]d +0000\ndata 5\nWork\n",
		commit.branch, h.author, commit.time.Unix(), committer)
	if commit.parentRef != "" {
		fmt.Fprintf(h.stream, "from %s\n", commit.parentRef)
	}
	if commit.mergedRef != "" {
		fmt.Fprintf(h.stream, "merge %s\n", commit.mergedRef)
	}
	for _, path := range slices.Sorted(maps.Keys(commit.files)) {
		if data := commit.files[path]; data == nil {
			fmt.Fprintf(h.stream, "D %s\n", path)
		} else {
			fmt.Fprintf(h.stream, "M 100644 inline %s\ndata %d\n%s\n", path, len(data), data)
		}
	}
}

// generateSegments returns the segments of one commit: one, or two if its requests cross midnight.
func (h *historyWriter) generateSegments(labels usage.Labels, requestCount int, start time.Time, finishesTask bool) []ledger.File {
	timestamp := usage.NewInstant(start)
	requests := make([]*usage.Request, requestCount)
	for i := range requests {
		timestamp += usage.Instant(h.nextInt(1000, 60_000))
		requests[i] = &usage.Request{Key: usage.NewKey("bench", h.nextID()), Time: timestamp, Tokens: h.nextTokens(), Labels: &labels}
		h.addRequest(requests[i].Tokens)
	}
	observed := ledger.NewEvent(ledger.KindObserved, labels.Task, timestamp)
	observed.Observed = &ledger.Observed{Source: "claude-code"}
	observed.Origin = labels.Origin
	events := []ledger.Event{observed}
	if finishesTask {
		finished := ledger.NewEvent(ledger.TaskFinished, labels.Task, timestamp)
		finished.Finish = &ledger.Finish{Outcome: ledger.Completed}
		events = append(events, finished)
	}
	return must(ledger.Encode(slices.Values(requests), events))
}

func indexByPath(segments []ledger.File) map[string][]byte {
	files := map[string][]byte{}
	for _, segment := range segments {
		files[segment.Name.String()] = segment.Data
	}
	return files
}
