package evaluate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/coverage"
)

const importFix = "run majordomus usage import where the agent ran, and commit the files that it writes"

// work is what coverage is decided for: a task's commits, and the context that they are in.
type work struct {
	commits []Commit
	// finishedAt is zero unless the task is finishing.
	finishedAt usage.Instant
	// finisher is the author digest of whoever finishes it. "" stands for anyone.
	finisher string
	// change and added are unset outside a change. An import observes all tasks, so added's observations count too.
	change Change
	added  *tasks.Usage
	// hasOtherUsage is true if the change adds another task's usage, which may be the agent's.
	hasOtherUsage bool
}

// observation is a period that an import read.
type observation struct {
	coverage.Period
	*ledger.Observed
	// author is "" if unknown, which is possible only before the observation is committed.
	author string
	// isOld is true if the event has no author of its own.
	isOld bool
}

// checkCoverage returns the uncertainties about whether imports observed all of task's work.
func checkCoverage(e *Evaluator, task *TaskContext, w work) []uncertainty {
	w.commits = applyUnmeteredAgents(e, task, w.commits)
	never := uncertainty{code: result.NeverObserved, note: "usage never imported", violation: result.Violation{Gap: neverObservedGap}, fix: importFix}
	if len(task.Counted.Cells) == 0 && !w.hasOtherUsage {
		if i := slices.IndexFunc(w.commits, hasAgent); i >= 0 {
			never.message = fmt.Sprintf("a commit has %s as author or co-author, but %s has no usage recorded", w.commits[i].Agent, task.Task)
			never.fix = formatImportFix(w.commits[i].Agent, task.Task)
			return []uncertainty{never}
		}
	}
	if len(task.Counted.Cells) == 0 && task.Task.Kind != usage.IssueTask {
		e.output.addInfo(result.NoUsage, task.Task.Name, "no usage data for %s", task.Task)
	} else if len(listObservations(task.Counted.Events, Change{})) == 0 {
		never.message = fmt.Sprintf("usage of %s was never imported, so its cost is unknown", task.Task)
		return []uncertainty{never}
	}
	events := task.Counted.Events
	if w.added != nil {
		events = slices.Concat(events, w.added.Events)
	}
	observations := listObservations(events, w.change)
	var list []uncertainty
	for _, gap := range findCoverageGaps(task, listRequiredCommits(task, w), observations, e.Inputs.Policy.GracePeriod) {
		list = append(list, describeGap(task, gap, observations))
	}
	return list
}

func hasAgent(c Commit) bool { return c.Agent != "" }

// applyUnmeteredAgents warns about each agent in budgets.unmetered_agents, and returns the other commits.
func applyUnmeteredAgents(e *Evaluator, task *TaskContext, commits []Commit) []Commit {
	return slices.DeleteFunc(slices.Clone(commits), func(c Commit) bool {
		if !hasAgent(c) || !slices.ContainsFunc(e.Inputs.Policy.UnmeteredAgents, func(name string) bool { return agents.IsSameProduct(name, c.Agent) }) {
			return false
		}
		e.output.addFindings(finding.Finding{
			Level: finding.Warn, Code: result.UnmeteredAgent, Subject: task.Task.Name,
			Message: fmt.Sprintf("a commit has %s as author or co-author; the policy lists it as unmetered, so the totals of %s may omit its usage", c.Agent, task.Task),
		})
		return true
	})
}

// formatImportFix says how to record the usage of agent, which may be "", for task.
func formatImportFix(agent string, task usage.Task) string {
	if agent == "" {
		return importFix
	}
	unmetered := fmt.Sprintf("if its usage cannot be read, add %s to budgets.unmetered_agents in the base's policy", agents.GetProductName(agent))
	if advice := agents.FindImportAdvice(agent); advice != "" {
		return strings.ReplaceAll(advice, "TASK", finding.FormatCommand(task.String())) + "\n" + unmetered
	}
	if !slices.ContainsFunc(agents.ListNamesWithLogs(), func(name string) bool { return agents.IsSameProduct(name, agent) }) {
		return "import its usage from a file: majordomus usage import FILE\n" + unmetered
	}
	return importFix + "\nfor a cloud agent, import its output: majordomus usage import FILE\n" + unmetered
}

// listObservations returns the observations among events. Each ends no later than the commit that added it.
func listObservations(events []ledger.Event, change Change) (observations []observation) {
	for _, event := range events {
		if event.Kind != ledger.KindObserved || event.Observed.Source == ledger.UseSource {
			continue
		}
		o := observation{Period: coverage.Period{From: event.Observed.From, To: event.Time}, Observed: event.Observed, author: event.Author, isOld: event.Author == ""}
		if commit, found := change.AddedBy[event.Observed.SegmentDigest]; found {
			o.author = cmp.Or(o.author, commit.Author)
			o.To = min(o.To, commit.Committed.Add(time.Second))
		} else if event.Merged && change.BaseTime != 0 {
			o.author = cmp.Or(o.author, "unknown")
			o.To = min(o.To, change.BaseTime.Add(time.Second))
		}
		observations = append(observations, o)
	}
	return observations
}

// coversCommit reports whether the observation says anything about commit: it is the author's
// own, or an import by path of the output of the commit's agent.
func (o observation) coversCommit(commit Commit) bool {
	if o.author == commit.Author || o.author == "" || commit.Author == "" {
		return true
	}
	return hasAgent(commit) && o.Source == ledger.FileSource && (len(o.Agents) == 0 || slices.ContainsFunc(o.Agents, func(name string) bool {
		return agents.IsSameProduct(name, commit.Agent) || agents.Find(name).Name == ""
	}))
}

// listRequiredCommits returns the commits that need an observation, oldest first: those of an
// agent, and those of someone who has recorded usage on the task. A finish counts as a commit.
func listRequiredCommits(task *TaskContext, w work) []Commit {
	commits := slices.SortedStableFunc(slices.Values(w.commits), func(a, b Commit) int { return cmp.Compare(a.Authored, b.Authored) })
	finish := Commit{Authored: w.finishedAt, Author: w.finisher}
	if finishes := task.Counted.Unmerged().ListEvents(ledger.TaskFinished); w.finishedAt == 0 && len(finishes) > 0 {
		last := finishes[len(finishes)-1]
		finish = Commit{Authored: last.Time, Author: last.Author}
		// One commit after a finish only records it. A second means that work continued.
		if n := len(commits); n > 0 && (n < 2 || commits[n-2].Authored <= last.Time.Add(time.Second)) {
			commits[n-1].Authored = min(commits[n-1].Authored, last.Time)
		}
	}
	isRecorder := map[string]bool{}
	for _, cell := range task.Counted.Cells {
		isRecorder[cell.Labels.Author] = true
	}
	if isRecorder[""] {
		// Older rows have no author, so the authors of older observations stand for theirs.
		for _, o := range listObservations(task.Counted.Events, w.change) {
			isRecorder[o.author] = isRecorder[o.author] || o.isOld
		}
	}
	commits = slices.DeleteFunc(commits, func(c Commit) bool { return !hasAgent(c) && !isRecorder[c.Author] })
	if finish.Authored != 0 && (task.Task.Kind == usage.IssueTask || isRecorder[finish.Author] || finish.Author == "" && len(isRecorder) > 0) {
		i, _ := slices.BinarySearchFunc(commits, finish.Authored+1, func(c Commit, t usage.Instant) int { return cmp.Compare(c.Authored, t) })
		commits = slices.Insert(commits, i, finish)
	}
	return commits
}

// gap is a period that no import of a commit's author has read.
type gap struct {
	coverage.Period
	agent string
	// isAuthorUnobserved is true if only other people's imports exist.
	isAuthorUnobserved bool
}

// findCoverageGaps requires, for each of commits, an observation from its author's previous
// commit, or from the task's start if the author started it, up to the commit.
func findCoverageGaps(task *TaskContext, commits []Commit, observations []observation, grace time.Duration) (gaps []gap) {
	startedAt, starter := findStart(task)
	previous := startedAt
	previousByAuthor := map[string]usage.Instant{}
	missing := map[gap][]coverage.Period{}
	for i, commit := range commits {
		var covered []coverage.Period
		var observedUntil usage.Instant
		for _, o := range observations {
			if o.coversCommit(commit) {
				covered = append(covered, o.Period)
				observedUntil = max(observedUntil, o.To)
			}
		}
		from, found := previousByAuthor[commit.Author]
		if !found && (starter == commit.Author || starter == "" && i == 0 || commit.Author == "") {
			from = startedAt
		}
		from = cmp.Or(from, commit.Authored)
		kind := gap{agent: commit.Agent, isAuthorUnobserved: len(covered) == 0}
		if kind.isAuthorUnobserved {
			missing[kind] = append(missing[kind], coverage.Period{From: min(cmp.Or(previous, from), commit.Authored-1000), To: commit.Authored})
		} else {
			periods, _ := coverage.Compare(coverage.Period{From: min(from, observedUntil), To: commit.Authored}, covered)
			missing[gap{}] = append(missing[gap{}], periods...)
		}
		previous = commit.Authored
		previousByAuthor[commit.Author] = commit.Authored
	}
	for kind, periods := range missing {
		for _, kind.Period = range coverage.Merge(periods) {
			if kind.isAuthorUnobserved || kind.Duration() > grace {
				gaps = append(gaps, kind)
			}
		}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.agent, b.agent)) })
	return gaps
}

func describeGap(task *TaskContext, g gap, observations []observation) uncertainty {
	wholeSeconds := coverage.Period{From: g.From / 1000 * 1000, To: (g.To + 999) / 1000 * 1000}
	u := uncertainty{
		code: result.CoverageGap, note: "coverage gap", period: g.Period, fix: importFix, violation: result.Violation{Gap: wholeSeconds.String()},
		message: fmt.Sprintf("no import covers %s from %s to %s", task.Task, formatTime(g.From), formatTime(g.To)),
	}
	var retentionStart usage.Instant
	for _, o := range observations {
		if o.Retention {
			retentionStart = max(retentionStart, o.Period.From)
		}
	}
	switch {
	case g.isAuthorUnobserved:
		u.message += fmt.Sprintf("; the commit at its end needs an import by its own author%s", formatAgentSuffix(g.agent))
		u.fix = formatImportFix(g.agent, task.Task)
	case g.To <= retentionStart:
		u.message += "; that period is older than the agent's log retention, so importing again cannot cover it"
		u.fix = ""
	case g.From < retentionStart:
		u.message += "; part of that period is older than the agent's log retention, so importing again cannot cover that part"
	}
	return u
}

func formatAgentSuffix(agent string) string {
	if agent == "" {
		return ""
	}
	return ", or of the output of " + agent
}

// findGaps returns the parts of period that covered lacks and that are longer than grace.
func findGaps(period coverage.Period, covered []coverage.Period, grace time.Duration) []coverage.Period {
	gaps, _ := coverage.Compare(period, covered)
	return slices.DeleteFunc(gaps, func(gap coverage.Period) bool { return gap.Duration() <= grace })
}

// findStart returns when task was started, or zero, and the author digest of whoever started it, if known.
func findStart(task *TaskContext) (startedAt usage.Instant, author string) {
	if starts := task.Counted.ListEvents(ledger.TaskStarted); len(starts) > 0 {
		return starts[0].Time, starts[0].Author
	}
	if issue := task.Issue(); issue != nil {
		stamp, isValid := issue.GetStamp(issues.TransitionStart)
		if parsed, err := parse.Time(stamp); isValid && err == nil {
			return usage.NewInstant(parsed), ""
		}
	}
	return 0, ""
}

// IsObserved reports whether imports cover task up to finishedAt, and all of its usage can be read.
func (e *Evaluator) IsObserved(task *TaskContext, finishedAt usage.Instant) bool {
	return len(checkCoverage(e, task, work{finishedAt: finishedAt}))+len(listLedgerUncertainties(task.Counted)) == 0
}

// HasCompleteUsage reports whether task has usage, all readable, and no gap before its first request.
func (e *Evaluator) HasCompleteUsage(task *TaskContext, spend economics.Spend) bool {
	if spend.RequestCount == 0 || len(listLedgerUncertainties(task.Counted)) > 0 {
		return false
	}
	uncertainties := checkCoverage(e, task, work{finishedAt: spend.First})
	return !slices.ContainsFunc(uncertainties, func(u uncertainty) bool { return u.code == result.CoverageGap })
}
