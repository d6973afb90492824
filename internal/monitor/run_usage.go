package monitor

import (
	"maps"
	"slices"

	"majordomus/internal/ingest"
	"majordomus/internal/logscan"
	"majordomus/internal/process"
	"majordomus/usage"
)

// runUsage selects and collects the usage of one run.
type runUsage struct {
	startTime usage.Instant
	// initialWorktrees contains the roots of the worktrees that existed at startTime.
	initialWorktrees map[string]string
	// worktrees is the set of roots of the worktrees in which every request belongs to the run.
	worktrees map[string]bool
	// examinedSessions is the set of sessions, with their worktree's root, that were considered for that set.
	examinedSessions map[[2]string]bool
	// sessionHasLog has a key for each of the run's sessions.
	sessionHasLog  map[string]bool
	loggedRequests []usage.Request
	// telemetryRequests are the requests that a receiver stored for the run's task.
	telemetryRequests []*usage.Request
	// earlierTelemetry is the set of keys that were stored before the run, and whose time is not before startTime.
	earlierTelemetry map[usage.Key]bool
}

func newRunUsage(workspace *ingest.Workspace) *runUsage {
	return &runUsage{
		startTime: workspace.Now, initialWorktrees: workspace.ListWorktreeBranches(), worktrees: map[string]bool{workspace.Checkout.Root: true},
		examinedSessions: map[[2]string]bool{}, sessionHasLog: map[string]bool{},
	}
}

// isFromRunWorktree reports whether record was made in the run's worktree, or in one that the agent has moved to or created.
//
// Another worktree belongs to the run if one of the agent's processes works there. A new one also does if no other
// process works there, because an agent need not change its directory. So parallel runs do not count each other's usage.
func (u *runUsage) isFromRunWorktree(workspace *ingest.Workspace, record *usage.Record) bool {
	worktree := workspace.FindRecordWorktree(record)
	if worktree == nil {
		return false
	}
	key := [2]string{record.Labels.Session, worktree.Dir}
	if !u.worktrees[worktree.Dir] && !u.examinedSessions[key] {
		u.examinedSessions[key] = true
		ownDirs, otherDirs := process.ListWorkingDirs()
		isInWorktree := func(dir string) bool { return workspace.FindWorktreeDir(dir) == worktree.Dir }
		_, isInitial := u.initialWorktrees[worktree.Dir]
		isShared := slices.ContainsFunc(otherDirs, isInWorktree)
		if slices.ContainsFunc(ownDirs, isInWorktree) && (!isInitial || !isShared) || !isInitial && !isShared {
			u.worktrees[worktree.Dir] = true
		}
	}
	return u.worktrees[worktree.Dir]
}

// selectRecords returns the part of files that belongs to the run, and adds its sessions to the run's.
func (u *runUsage) selectRecords(workspace *ingest.Workspace, files []logscan.File) (runFiles []logscan.File, err error) {
	earlierKeys, err := workspace.FindIngestedKeys(files, u.startTime)
	if err != nil {
		return nil, err
	}
	predatesRun := func(record usage.Record) bool { return record.Replayed || earlierKeys[record.Key] }
	for _, file := range files {
		for _, record := range file.Records {
			if !predatesRun(record) && u.isFromRunWorktree(workspace, &record) {
				u.sessionHasLog[record.Labels.Session] = true
			}
		}
	}
	for _, file := range files {
		records := slices.DeleteFunc(slices.Clone(file.Records), func(record usage.Record) bool {
			_, isRunSession := u.sessionHasLog[record.Labels.Session]
			return predatesRun(record) || !u.isFromRunWorktree(workspace, &record) && (!isRunSession || record.Labels.Session == "")
		})
		for _, record := range records {
			u.sessionHasLog[record.Labels.Session] = true
		}
		runFiles = append(runFiles, logscan.File{Path: file.Path, Source: file.Source, Records: records})
	}
	return runFiles, nil
}

// appendRequests appends the requests in files to requests.
func appendRequests(requests []usage.Request, files []logscan.File) []usage.Request {
	for _, file := range files {
		for _, record := range file.Records {
			requests = append(requests, record.Request)
		}
	}
	return requests
}

// readTelemetry finds the usage of sessions that write no log, and whose telemetry names task.
func (u *runUsage) readTelemetry(ingester *ingest.Ingester, task usage.Task) (err error) {
	if task.Name == "" {
		return nil
	}
	if _, err := ingester.ClaimTelemetry(task); err != nil {
		return err
	}
	// A session that is known from the output has a worktree, but its output may report usage only at the end.
	hasOnlyOutput := func(id string) bool {
		hasLog, isRunSession := u.sessionHasLog[id]
		return isRunSession && !hasLog
	}
	requests, err := ingester.ListUnlocatedRequests(task, u.startTime, hasOnlyOutput)
	if err == nil {
		u.telemetryRequests = slices.DeleteFunc(requests, func(request *usage.Request) bool { return u.earlierTelemetry[request.Key] })
	}
	return err
}

// excludeEarlierTelemetry makes readTelemetry skip what is already stored. A sender's clock may be ahead.
func (u *runUsage) excludeEarlierTelemetry(ingester *ingest.Ingester, task usage.Task) error {
	err := u.readTelemetry(ingester, task)
	u.earlierTelemetry = map[usage.Key]bool{}
	for _, request := range u.telemetryRequests {
		u.earlierTelemetry[request.Key] = true
	}
	u.telemetryRequests = nil
	return err
}

// listSessionIDs returns the run's sessions, sorted.
func (u *runUsage) listSessionIDs() []string {
	ids := slices.Collect(maps.Keys(u.sessionHasLog))
	for _, request := range u.telemetryRequests {
		ids = append(ids, request.Labels.Session)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// listRequests returns the deduplicated requests of the run, including those in moreFiles.
func (u *runUsage) listRequests(moreFiles []logscan.File) []*usage.Request {
	var set usage.Set
	for _, request := range appendRequests(slices.Clip(u.loggedRequests), moreFiles) {
		set.Add(request)
	}
	for _, request := range u.telemetryRequests {
		set.Add(*request)
	}
	set.Deduplicate()
	return slices.Collect(set.All())
}

// selectOutput returns the usage in the output files of the sessions that have no log.
// Unparsed parts are not gaps until the output is complete.
func (u *runUsage) selectOutput(output []logscan.File, isComplete bool) (files []logscan.File) {
	hasLog := func(session string) bool {
		return u.sessionHasLog[session] || session == "" && len(u.loggedRequests) > 0
	}
	for _, file := range output {
		file.Records = slices.DeleteFunc(slices.Clone(file.Records), func(record usage.Record) bool { return hasLog(record.Labels.Session) })
		file.Unread = slices.DeleteFunc(slices.Clone(file.Unread), func(part usage.Unread) bool { return !isComplete || hasLog(part.Session) })
		// The output belongs to this run even if it names another directory, such as one in a container.
		for i, record := range file.Records {
			file.Records[i].Dir = ""
			file.Records[i].DirDigest = ""
			u.sessionHasLog[record.Labels.Session] = false
		}
		for i := range file.Unread {
			file.Unread[i].Dir = ""
			file.Unread[i].DirDigest = ""
		}
		files = append(files, file)
	}
	return files
}
