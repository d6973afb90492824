package ingest

import (
	"cmp"
	"encoding/hex"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/internal/logscan"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/attribution"
)

// recordGaps stores one gap for each task that has unparsed parts in file. A gap is an event of kind unread, which states
// that a log may contain usage that could not be parsed. Reading a log from the start replaces its pending gaps.
func (in *Ingester) recordGaps(file logscan.File, from origin) {
	gaps, hadGaps := in.workspace.Store.Gaps.Get(file.Path)
	if file.FromStart {
		gaps = nil
	}
	isReported := false
	for _, part := range file.Unread {
		at := part.Time
		if !at.IsPlausible() {
			at = in.workspace.Now
		}
		task, isLocal := in.findGapTask(part, at, file, from)
		if !isLocal {
			continue
		}
		if !isReported {
			in.Summary.Unparsed = append(in.Summary.Unparsed, part)
			isReported = true
		}
		id := computeGapID(part.Session, file)
		if i := findGap(gaps, task.Name, id); i >= 0 {
			gaps[i].Unread.LineCount++
			continue
		}
		gap := ledger.NewEvent(ledger.KindUnread, task, at)
		gap.Unread = &ledger.Unread{ID: id, Agent: cmp.Or(part.Agent, file.Source), LineCount: 1}
		gaps = append(gaps, gap)
		in.Summary.addUsage(task, at)
	}
	if len(gaps) > 0 || hadGaps {
		saveGaps(in.workspace.Store, file.Path, gaps)
	}
}

func saveGaps(store *state.Store, path string, gaps []ledger.Event) {
	if len(gaps) > 0 {
		store.Gaps.Put(path, gaps)
	} else {
		store.Gaps.Delete(path)
	}
}

// closeRecordedGaps closes each recorded gap whose log is now fully parsed, by storing an event with the same ID and zero lines.
func (in *Ingester) closeRecordedGaps(files []logscan.File) error {
	parsedIDs := map[string]bool{}
	for _, file := range files {
		for i, record := range file.Records {
			session := record.Labels.Session
			if len(file.Unread) > 0 || session == "" || i > 0 && session == file.Records[i-1].Labels.Session {
				continue
			}
			parsedIDs[computeGapID(session, file)] = true
			// A gap without a session is identified by the file name alone, which is unique only if it contains the session ID.
			if strings.Contains(filepath.Base(file.Path), session) {
				parsedIDs[computeGapID("", file)] = true
			}
		}
	}
	if len(parsedIDs) == 0 || len(in.Summary.daysByTask) == 0 {
		return nil
	}
	openGaps, err := listRecordedGaps(in.workspace, slices.Collect(maps.Keys(in.Summary.daysByTask)))
	for _, gap := range openGaps {
		if parsedIDs[gap.Unread.ID] {
			closing := ledger.NewEvent(ledger.KindUnread, gap.GetTask(), max(in.workspace.Now, gap.Time+1))
			closing.Unread = &ledger.Unread{ID: gap.Unread.ID, Agent: gap.Unread.Agent}
			in.workspace.Store.Gaps.Put("closed "+gap.Task+" "+gap.Unread.ID, []ledger.Event{closing})
		}
	}
	return err
}

// findGapTask returns the task of an unparsed part, and whether it belongs to this repository.
// A log without a readable directory counts as this repository's, because unknown usage must never count as zero.
func (in *Ingester) findGapTask(part usage.Unread, at usage.Instant, file logscan.File, from origin) (task usage.Task, isLocal bool) {
	session := in.Sessions.getSession(part.Session)
	encodeProjectDir := agents.Find(file.Source).EncodeProjectDir
	var worktree *attribution.Worktree
	switch {
	case from.task.Name != "":
		return from.task, true
	case part.Dir != "" || part.DirDigest != "":
		worktree = in.workspace.findWorktree(part.Dir, part.DirDigest)
	case session.Dir != "":
		worktree = in.workspace.findWorktree(session.Dir, "")
	case from.isExplicit, !session.IsForeign && encodeProjectDir == nil:
		worktree = in.workspace.worktree
	case !session.IsForeign:
		worktree = findProjectWorktree(in.workspace.attributor.Worktrees, file.Path, encodeProjectDir)
	}
	// The part may be a sub-agent's, or from a submodule.
	record := &usage.Record{Time: at, Labels: &usage.Labels{Session: part.Session}, Dir: part.Dir, Branch: part.Branch}
	record, worktree, isLocal = in.Sessions.relocateRecord(record, worktree)
	if !isLocal {
		return task, false
	}
	return in.Sessions.attributeGap(record, worktree), true
}

// findProjectWorktree returns the worktree whose directory, encoded by encodeProjectDir, is a component of logPath, or nil.
func findProjectWorktree(worktrees []attribution.Worktree, logPath string, encodeProjectDir func(string) string) *attribution.Worktree {
	components := strings.Split(filepath.ToSlash(logPath), "/")
	for i, worktree := range worktrees {
		if slices.Contains(components, encodeProjectDir(worktree.Dir)) {
			return &worktrees[i]
		}
	}
	return nil
}

// computeGapID returns an ID that does not depend on the directory of file, so a copy of the log has the same one.
func computeGapID(session string, file logscan.File) string {
	key := usage.NewKey("unread", session, filepath.Base(file.Path))
	return hex.EncodeToString(key[:4])
}

func findGap(gaps []ledger.Event, task, id string) int {
	return slices.IndexFunc(gaps, func(gap ledger.Event) bool { return gap.Task == task && gap.Unread.ID == id })
}

// listGaps returns the pending gaps.
func listGaps(store *state.Store) (gaps []ledger.Event) {
	gapsByPath := store.Gaps.List("")
	for _, path := range slices.Sorted(maps.Keys(gapsByPath)) {
		gaps = append(gaps, gapsByPath[path]...)
	}
	return gaps
}

// dequeueGaps removes the gaps for which match returns true from the store, and returns those that are not recorded yet.
func dequeueGaps(workspace *Workspace, match func(ledger.Event) bool) ([]ledger.Event, error) {
	gaps := slices.DeleteFunc(listGaps(workspace.Store), func(gap ledger.Event) bool { return !match(gap) })
	if len(gaps) == 0 {
		return nil, nil
	}
	for path, stored := range workspace.Store.Gaps.List("") {
		saveGaps(workspace.Store, path, slices.DeleteFunc(stored, match))
	}
	var taskNames []string
	for _, gap := range gaps {
		taskNames = append(taskNames, gap.Task)
	}
	recorded, err := listRecordedGaps(workspace, taskNames)
	isRecorded := func(gap ledger.Event) bool {
		return gap.Unread.LineCount > 0 && findGap(recorded, gap.Task, gap.Unread.ID) >= 0
	}
	return slices.DeleteFunc(gaps, isRecorded), err
}

// listRecordedGaps returns the open gaps in the flushed segments of taskNames.
func listRecordedGaps(workspace *Workspace, taskNames []string) ([]ledger.Event, error) {
	records, err := ledger.ReadSource(workspace.getRecorded(), ledger.NewTaskFilter(taskNames...))
	if err != nil {
		return nil, err
	}
	return ledger.ListOpenGaps(records.Events), nil
}
