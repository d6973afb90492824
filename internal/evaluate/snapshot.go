package evaluate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/internal/approval"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Snapshot is a ledger as index cells, grouped by task.
type Snapshot struct {
	Tasks *tasks.Set
	// all has each cell once, and is sorted by time if the snapshot keeps times.
	all tasks.Usage
	// teams has the cells of all, and is nil unless the snapshot keeps times.
	teams    *tasks.TeamSet
	sessions map[string][]economics.Cell
}

// ReadSnapshot folds segments, or the whole ledger if that is nil. Unless keepTimes is
// true, a day's cells are combined, except across a merge of a branch whose usage has no
// use id. getMergeTimes may be nil.
func (r *Reader) ReadSnapshot(segments []ledger.Segment, keepTimes bool, getMergeTimes func() (tasks.MergeTimes, error)) *Snapshot {
	s := &Snapshot{Tasks: tasks.NewSet()}
	if keepTimes {
		s.teams = tasks.NewTeamSet(r.inputs.Policy.Teams)
	}
	var previous economics.Cell
	crossesMerge := func(cell economics.Cell) bool {
		if cell.Labels.Task.Kind != usage.BranchTask || cell.Labels.Use != "" || !cell.Labels.Merged || getMergeTimes == nil ||
			previous.Request == nil || previous.Labels != cell.Labels {
			return false
		}
		mergeTimes, err := getMergeTimes()
		r.output.recordError(err)
		return slices.ContainsFunc(mergeTimes[ledger.Slug(cell.Labels.Task.Name)], func(t usage.Instant) bool {
			return min(previous.First(), cell.First()) <= t && t < max(previous.Time, cell.Time)
		})
	}
	records := r.Fold(segments, index.Query{}, func(cell economics.Cell, otherTasks []usage.Task) {
		if keepTimes || crossesMerge(cell) || !previous.Absorb(cell) {
			s.Tasks.AddCell(cell, otherTasks)
			s.all.Cells = append(s.all.Cells, cell)
			previous = cell
		}
		if keepTimes && len(r.inputs.Policy.Teams) > 0 {
			s.teams.AddCell(cell, otherTasks)
		}
	})
	s.Tasks.AddRecords(records)
	s.all.Events = approval.NewLog(records.Events)
	if keepTimes {
		s.teams.AddUsage(&tasks.Usage{Events: s.all.Events})
		s.teams.SortByTime()
		s.all.SortByTime()
	}
	return s
}

func (s *Snapshot) readTasks(...string) *tasks.Set { return s.Tasks }

func (s *Snapshot) readRange(from, to usage.Instant) *tasks.Usage { return s.all.SliceByTime(from, to) }

func (s *Snapshot) readTeams(from, to usage.Instant) *tasks.TeamSet {
	return s.teams.SliceByTime(from, to)
}

func (s *Snapshot) readSessions(usage.Instant) map[string][]economics.Cell {
	if s.sessions == nil {
		s.sessions = groupBySession(s.all.Cells)
	}
	return s.sessions
}

// ListPeriods returns each piece of past work in snapshot, sorted by task and time: the
// lifetime of an issue or a key, or one use of a branch name.
func (e *Evaluator) ListPeriods(snapshot *Snapshot, getMergeTimes func() (tasks.MergeTimes, error)) (periods []*TaskContext) {
	for _, task := range snapshot.Tasks.ListTasks() {
		lifetime := snapshot.Tasks.Get(task.Name)
		task = tasks.PreferIssue(e.Inputs.Namer, task)
		if task.Kind == usage.BranchTask {
			periods = append(periods, e.SplitBranch(task, lifetime, getMergeTimes, false)...)
		} else if lifetime.HasSpend() {
			periods = append(periods, e.NewTask(task, lifetime, true))
		}
	}
	return periods
}

// SplitBranch returns the periods of a branch task's usage, oldest first. getMergeTimes
// may be nil. hasLater is true if the name has a later use than those in u.
func (e *Evaluator) SplitBranch(task usage.Task, u *tasks.Usage, getMergeTimes func() (tasks.MergeTimes, error), hasLater bool) []*TaskContext {
	var mergeTimes tasks.MergeTimes
	if getMergeTimes != nil && u.HasMerged() && !u.IsOneUse(task.Name) {
		var err error
		mergeTimes, err = getMergeTimes()
		e.RecordError(err)
	}
	parts := tasks.SplitPeriods(task.Name, u, slices.Sorted(slices.Values(mergeTimes[ledger.Slug(task.Name)])))
	periods := make([]*TaskContext, len(parts))
	for i, part := range parts {
		periods[i] = &TaskContext{
			Task: task, Label: task.Name, Lifetime: u, Counted: part, Enforced: true, Branch: task.Name, LastSpentAt: part.FindLastSpend(),
		}
		laterCount := len(parts) - 1 - i
		if hasLater {
			laterCount++
		}
		if laterCount > 0 {
			periods[i].Label = fmt.Sprintf("%s~%d", task.Name, laterCount)
		}
	}
	return periods
}

// evaluatePeriod evaluates period's own limits, calls evaluateMore, and puts the
// period's label on the findings of both.
func evaluatePeriod(e *Evaluator, period *TaskContext, evaluateMore func()) {
	first := len(e.output.Findings)
	evaluateScopes(e, perTask, scopeInput{task: period})
	addTask(e, period, nil)
	evaluateMore()
	for i := first; i < len(e.output.Findings) && period.Label != period.Task.Name; i++ {
		f := &e.output.Findings[i]
		if rest, found := strings.CutPrefix(f.Message, period.Task.Name+" "); found {
			f.Message = period.Label + " " + rest
		}
		f.Subject = period.Label
	}
}

// ReadPast returns a snapshot of the whole ledger, and makes it the source of shared
// limits for [Evaluator.EvaluatePast]. It drops the window limits that no window exceeded.
func (e *Evaluator) ReadPast(getMergeTimes func() (tasks.MergeTimes, error)) *Snapshot {
	p := *e.Inputs.Policy
	// The snapshot is keyed by team, so the teams are copied before it is read.
	p.Teams = slices.Clone(p.Teams)
	for i, team := range p.Teams {
		p.Teams[i] = new(*team)
	}
	e.Inputs.Policy = &p
	hasWindows := len(ListEnabled(slices.Concat(p.GlobalLimits, p.Teams.ListLimits()))) > 0
	snapshot := e.Reader.ReadSnapshot(nil, hasWindows, getMergeTimes)
	if hasWindows {
		p.GlobalLimits = listExceeded(p.GlobalLimits, snapshot.all.BuildHistory(e.Inputs.Prices))
		for _, team := range p.Teams {
			team.Limits = listExceeded(team.Limits, snapshot.teams.Get(team).BuildHistory(e.Inputs.Prices))
		}
	}
	e.source = snapshot
	return snapshot
}

// listExceeded returns the enabled limits that some window of history exceeds.
func listExceeded(limits []policy.Limit, history economics.History) []policy.Limit {
	return slices.DeleteFunc(ListEnabled(limits), func(limit policy.Limit) bool {
		verdicts := history.Evaluate(limit, thinToHourly(history.ListTimestamps()), economics.Increment{})
		return !slices.ContainsFunc(verdicts, func(v economics.Verdict) bool { return v.State == economics.Over })
	})
}

// EvaluatePast evaluates period as a merge of all its work, and returns the verdicts. Of
// the change's limits only the exceeded ones are kept, and ratios only if withRatios is true.
// Its milestone counts the issues of milestones that were complete by then.
func (e *Evaluator) EvaluatePast(period *TaskContext, milestones MilestoneIssues, withRatios bool) []economics.Verdict {
	first := len(e.output.Verdicts)
	evaluatePeriod(e, period, func() {
		evaluateScopes(e, perChange, scopeInput{
			task: period, onlyExceeded: true, readAdded: func() *tasks.Usage { return period.Counted },
			spent: period.Counted, sessions: listSessions(period.Counted),
			timestamps: thinToHourly(period.Counted.BuildHistory(nil).ListTimestamps()), isHourly: true,
		})
		evaluateScopes(e, perMilestone, scopeInput{task: period, milestoneUsage: func(id string) *tasks.Usage { return milestones.sumUpTo(id, period) }})
		if withRatios {
			evaluateScopes(e, perMilestoneProfile, scopeInput{task: period})
		}
	})
	return e.output.Verdicts[first:]
}

// thinToHourly returns the last of the sorted timestamps of each hour, because a year has too many to evaluate.
func thinToHourly(timestamps []usage.Instant) (hourly []usage.Instant) {
	hour := usage.Instant(0).Add(time.Hour)
	for i, timestamp := range timestamps {
		if i == len(timestamps)-1 || timestamps[i+1]/hour != timestamp/hour {
			hourly = append(hourly, timestamp)
		}
	}
	return hourly
}
