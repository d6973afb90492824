package evaluate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// CheckOptions narrows or widens a check.
type CheckOptions struct {
	// Task is evaluated as the change's own, whatever the branch is called.
	Task usage.Task
	// All evaluates every task in the ledger.
	All bool
	// Queue is true if the head is a merge queue's, which contains several changes.
	Queue bool
	// MergeTimes separates the periods of a reused branch name, for All. It may be nil.
	MergeTimes func() (tasks.MergeTimes, error)
}

// Check evaluates a change against its base.
func Check(inputs Inputs, change Change, options CheckOptions) (result.Evaluation, error) {
	if change.MergedInto != "" && !options.All && options.Task.Name == "" {
		inputs.Findings = append(inputs.Findings, finding.Finding{
			Level: finding.Info, Code: result.NothingToEvaluate, Subject: "change",
			Message: "nothing to evaluate: " + change.MergedInto + " already contains every commit of the head",
			Fix:     "commit on a branch, pass an earlier --base, or evaluate every task: majordomus check --all",
		})
	}
	return runEvaluation(inputs, func(e *Evaluator) {
		c := &changeCheck{evaluator: e, change: change, options: options, isEnforced: isEnforced(e.Inputs.Policy, change)}
		c.checkChange()
	})
}

// changeCheck is the state of one pass of Check.
type changeCheck struct {
	evaluator  *Evaluator
	change     Change
	options    CheckOptions
	isEnforced bool
	advanced   advancedIssues
	added      *tasks.Usage
	// own are the tasks that the branch is named after or bound to, others the rest that
	// the change touches, and past the other uses of branch names that are evaluated.
	own, others, past []*TaskContext
}

// isEnforced reports whether all limits can refuse change. One that only records usage or adds an exemption must be able to merge.
func isEnforced(p *policy.Policy, change Change) bool {
	return !changesOnly(change, ledger.Dir, policy.ExemptionsDir) && isNewWork(p, change)
}

// isNewWork is false for a change that was evaluated before: a revert, a backport, or the merge of an integration branch.
func isNewWork(p *policy.Policy, change Change) bool {
	return !change.IsRevert && !change.IsBackport && (change.FromFork || !p.IsIntegrationBranch(change.Branch))
}

// changesOnly reports whether every file of change is under one of dirs.
func changesOnly(change Change, dirs ...string) bool {
	return !slices.ContainsFunc(change.Files, func(f policy.FileChange) bool {
		return !slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(f.Path, dir+"/") })
	})
}

// isFirstUsageOnly reports whether the change has only segments, and they include the first unmarked usage of its own task.
// That task's limits apply although it has no code yet. A change that records a grant is how the grant is approved.
func (c *changeCheck) isFirstUsageOnly(task *TaskContext) bool {
	return changesOnly(c.change, ledger.Dir) && isNewWork(c.evaluator.Inputs.Policy, c.change) &&
		len(task.Counted.Unmerged().WithoutCarried().Cells) > 0 && len(c.added.ListEvents(ledger.ApprovalGranted)) == 0 &&
		c.isNew(task.Task.Name, task.Counted)
}

func (c *changeCheck) checkChange() {
	e := c.evaluator
	c.advanced = checkMergedPlan(e, c.change)
	c.added = e.Reader.readAdded(c.change.AddedSegments)
	if !e.ReportIfBudgetsOff() {
		checkIntegrity(e, c.change, c.added)
	}
	c.findTasks()
	e.output.CarriesUnattributed = slices.ContainsFunc(c.added.Cells, func(cell economics.Cell) bool { return cell.Labels.Carried && cell.Labels.Task.Name == "" })
	c.added = c.added.WithoutCarried()
	for _, task := range c.own {
		c.checkTask(task, c.change.Commits, true)
	}
	for _, task := range c.others {
		c.checkTask(task, nil, false)
	}
	for _, period := range c.past {
		evaluatePeriod(e, period, func() {})
	}
	if c.options.All {
		evaluateAllMilestones(e, slices.Concat(c.own, c.others))
	}
	checkScope(e, c.own, c.change.Files)
	if len(c.own) == 0 {
		reportRisk(e, "change", policy.AssessChangeRisk(c.change.Files))
	}

	// The limits of the whole change are reported under its first task.
	first := &TaskContext{Enforced: c.isEnforced}
	all := slices.Concat(c.own, c.others)
	if i := slices.IndexFunc(all, func(task *TaskContext) bool { return task.Enforced || !task.Counted.IsOnlyCarried() }); i >= 0 {
		first = new(*all[i])
		first.Enforced = c.isEnforced
	}
	input := scopeInput{task: first, spent: c.added, sessions: listSessions(c.added), timestamps: c.added.BuildHistory(nil).ListTimestamps()}
	if !c.options.Queue && len(c.added.Cells)+len(c.added.Events) > 0 {
		input.readAdded = func() *tasks.Usage { return c.added }
	}
	evaluateScopes(e, perChange, input)
	replayActions(e, c.added, c.isEnforced)
	e.exemptions.reportAdded(c.change)
}

func hasUnmergedUsage(task *TaskContext) bool {
	return task.Enforced && slices.ContainsFunc(task.Counted.Cells, func(c economics.Cell) bool { return !c.Labels.Merged })
}

func (c *changeCheck) checkTask(task *TaskContext, commits []Commit, isOwn bool) {
	e := c.evaluator
	isDone := c.advanced[task.Task.Name]
	input := scopeInput{task: task}
	// Another tool's plan may close an issue without any work, so only our own stamp requires coverage.
	if task.Enforced && (isOwn && !c.isPlanEditOnly(task) || isDone && task.hasNativeIssue()) {
		input.uncertainties = checkCoverage(e, task, work{
			commits: commits, change: c.change, added: c.added, hasOtherUsage: isOwn && slices.ContainsFunc(c.others, hasUnmergedUsage),
		})
	}
	evaluateScopes(e, perTask, input)
	var risk *policy.Risk
	if isOwn || isDone {
		risk = new(task.computeRisk(c.change.Files))
	}
	addTask(e, task, risk)
	if isDone {
		checkCompletion(e, task)
		checkFinishAllowed(e, task, *risk)
	}
	if isDone || len(task.Counted.Unmerged().Cells) > 0 {
		input.files = c.change.Files
		input.readAdded = func() *tasks.Usage { return c.added }
		evaluateScopes(e, perMilestone|perMilestoneProfile, input)
	}
}

// isPlanEditOnly reports whether the change only creates or edits task's issue, with no agent involved.
func (c *changeCheck) isPlanEditOnly(task *TaskContext) bool {
	_, isAdvanced := c.advanced[task.Task.Name]
	files := c.change.Files
	return task.Task.Kind == usage.IssueTask && !isAdvanced && len(c.change.Commits) == 0 && len(task.Counted.Cells) == 0 &&
		len(files) > 0 && !slices.ContainsFunc(files, func(f policy.FileChange) bool { return !c.evaluator.Inputs.Head.IsPlanFile(f.Path) })
}

// listTouched returns the tasks that the change adds usage or events to, or stamps.
func (c *changeCheck) listTouched() map[string]usage.Task {
	added := tasks.NewSet()
	for _, cell := range c.added.Cells {
		added.AddCell(cell, nil)
	}
	added.AddRecords(&ledger.RecordSet{Events: c.added.Events})
	touched := map[string]usage.Task{}
	for _, task := range added.ListTasks() {
		touched[task.Name] = task
	}
	for id := range c.advanced {
		touched[id] = usage.Task{Name: id, Kind: usage.IssueTask}
	}
	return touched
}

// readCandidates reads the usage of candidates. For options.All it adds every other task to them.
func (c *changeCheck) readCandidates(candidates map[string]usage.Task) *tasks.Set {
	if !c.options.All {
		return c.evaluator.Reader.readTasks(slices.Collect(maps.Keys(candidates))...)
	}
	all := c.evaluator.Reader.ReadSnapshot(nil, false, c.options.MergeTimes).Tasks
	for _, task := range all.ListTasks() {
		candidates[task.Name] = cmp.Or(candidates[task.Name], task)
	}
	return all
}

func (c *changeCheck) findTasks() {
	e := c.evaluator
	candidates := c.listTouched()
	named := cmp.Or(c.options.Task, e.Inputs.Namer.ResolveBranch(c.change.Branch))
	_, isNamedTouched := candidates[named.Name]
	if named.Name != "" && (isNamedTouched || len(c.change.Files) > 0 || c.options.Task.Name != "") {
		candidates[named.Name] = named
	}
	set := c.readCandidates(candidates)
	isBound := func(name string) bool {
		return c.options.Task.Name == "" && tasks.IsBoundToBranch(set.Get(name).Events, c.change.Branch)
	}
	names := slices.Sorted(maps.Keys(candidates))
	if !isNamedTouched && slices.ContainsFunc(names, isBound) {
		names = slices.DeleteFunc(names, func(name string) bool { return name == named.Name })
	}
	for _, name := range names {
		c.addCandidate(candidates[name], set.Get(name), name == named.Name || isBound(name))
	}
	hasUnexplainedAgent := len(c.added.WithoutCarried().Cells) == 0 && slices.ContainsFunc(c.change.Commits, hasAgent)
	if len(c.own) == 0 && c.isEnforced && (c.change.Branch == "" || hasUnexplainedAgent) && !c.options.Queue &&
		!slices.ContainsFunc(c.others, hasUnmergedUsage) {
		// A head that names no task still needs usage for its agent's commits.
		c.own = append(c.own, e.NewTask(usage.Task{Name: "HEAD", Kind: usage.BranchTask}, &tasks.Usage{}, true))
	}
}

func (c *changeCheck) addCandidate(candidate usage.Task, lifetime *tasks.Usage, isOwn bool) {
	e := c.evaluator
	name := candidate.Name
	_, isAdvanced := c.advanced[name]
	enforced := c.options.All || name == c.options.Task.Name || c.isEnforced && (isOwn || isAdvanced || c.isNew(name, lifetime))
	task := e.NewTask(tasks.PreferIssue(e.Inputs.Namer, candidate), lifetime, enforced)
	task.Enforced = enforced || isOwn && c.isFirstUsageOnly(task)
	isListed := isOwn || isAdvanced || task.Counted.HasSpend()
	if task.Task.Kind == usage.BranchTask && (c.options.All || task.otherUses.IsOnlyCarried()) {
		// Without options.All, only a use that the change carries usage of is evaluated, and it can only warn.
		var getMergeTimes func() (tasks.MergeTimes, error)
		if c.options.All {
			getMergeTimes = c.options.MergeTimes // it reads all of the history
		}
		for _, period := range e.SplitBranch(task.Task, task.otherUses, getMergeTimes, isListed) {
			period.Enforced = c.options.All
			if c.options.All || period.Counted.IsOnlyCarried() {
				c.past = append(c.past, period)
			}
		}
	}
	if isOwn {
		task.Branch = cmp.Or(task.Branch, c.change.Branch)
		c.own = append(c.own, task)
	} else if isListed {
		c.others = append(c.others, task)
	}
}

// isNew reports whether the change adds the first usage of a task. Segments that a
// revert removed and an import restored are not new.
func (c *changeCheck) isNew(name string, lifetime *tasks.Usage) bool {
	if lifetime.IsOnlyCarried() || lifetime.WithoutCarried().HasMerged() {
		return false
	}
	return !slices.ContainsFunc(c.evaluator.Reader.List(c.change.AddedSegments, ledger.NewTaskFilter(name)), func(s ledger.Segment) bool {
		wasMerged, err := c.change.WasMerged(s.Name)
		c.evaluator.RecordError(err)
		return wasMerged
	})
}
