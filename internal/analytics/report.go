package analytics

import (
	"cmp"
	"slices"

	"majordomus/economics"
	"majordomus/economics/index"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/evaluate"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// ReportInput is one repository's ledger, and the part of it to sum.
type ReportInput struct {
	Inputs evaluate.Inputs
	Query  summary.Query
	// IsDescribed must be true if the summary is passed to [DescribeTasks].
	IsDescribed bool
}

// Summarize sums each ledger, and counts usage that several have in one of them. For one
// task it reads only the segments that a check of that task would.
func Summarize(repositories []ReportInput) (parts []summary.Part, err error) {
	var evaluators []*evaluate.Evaluator
	var ledgers []index.Ledger
	for _, repository := range repositories {
		e := evaluate.NewEvaluator(repository.Inputs)
		query := repository.Query
		var segments []ledger.Segment
		if query.Task != nil && query.Task.Name != "" {
			segments = append([]ledger.Segment{}, e.Reader.ListTaskSegments(query.Task.Name)...)
		}
		query.Teams = e.Inputs.Policy.Teams
		s := summary.New(e.Inputs.Prices, query)
		evaluators = append(evaluators, e)
		foldQuery := index.Query{Since: query.Since, Until: query.Until, OmitsObservations: !repository.IsDescribed}
		ledgers = append(ledgers, e.Reader.PrepareFold(segments, foldQuery, s.AddCell))
		parts = append(parts, summary.Part{Summary: s})
	}
	folded, err := index.FoldAll(ledgers)
	if err != nil {
		return nil, err
	}
	for i, e := range evaluators {
		parts[i].Summary.AddRecords(&folded[i].Records)
		parts[i].HasSharedUsage = folded[i].HasSharedUsage
		err = cmp.Or(err, e.Err())
	}
	return parts, err
}

// DescribeTasks returns the tasks of s and the plan's finished issues by name, with the
// profile and milestone that a check gives them.
func DescribeTasks(inputs evaluate.Inputs, s *summary.Summary) (map[string]tasks.Info, error) {
	e := evaluate.NewEvaluator(inputs)
	base := e.LoadPlan(inputs.Base)
	head := e.LoadPlan(inputs.Head)
	all := s.Tasks.ListTasks()
	for _, plan := range slices.Compact([]*issues.Plan{base, head}) {
		if plan == nil {
			continue
		}
		for _, issue := range plan.Issues() {
			if plan.GetIssueStatus(issue.ID) == issues.StatusDone && (s.Task == nil || s.Task.Name == issue.ID) {
				all = append(all, usage.Task{Name: issue.ID, Kind: usage.IssueTask})
			}
		}
	}
	described := map[string]tasks.Info{}
	for _, task := range all {
		if _, found := described[task.Name]; !found {
			described[task.Name] = describeTask(e, tasks.PreferIssue(inputs.Namer, task), *s.Tasks.Get(task.Name), base, head)
		}
	}
	return described, e.Err()
}

// describeTask takes the base's and the head's plan, either of which may be nil.
func describeTask(e *evaluate.Evaluator, task usage.Task, u tasks.Usage, base, head *issues.Plan) tasks.Info {
	info := tasks.Info{Task: task, Events: u.Events}
	// A summary keeps no cells by task. Coverage only needs to know that there is usage.
	u.Cells = make([]economics.Cell, 1)
	u.Cells[0].Request = &usage.Request{Labels: &usage.Labels{Task: task}}
	t := &evaluate.TaskContext{Task: task, Lifetime: &u, Counted: &u}
	addIssue := func(plan *issues.Plan) *issues.Issue {
		if plan == nil || task.Kind != usage.IssueTask || plan.FindIssue(task.Name) == nil {
			return nil
		}
		issue := plan.FindIssue(task.Name)
		info.Title = issue.Title
		info.Milestone = cmp.Or(info.Milestone, issue.Milestone)
		// A branch that started before the issue was closed still has it open.
		if !info.Status.IsClosed() {
			info.Status = plan.GetIssueStatus(task.Name)
			info.CompletedAt = issue.CompletedAt
			info.IsOpenRecord = issue.Format == issues.Native && !issue.Cancelled && !issue.IsFinished()
		}
		return evaluate.DropUnreadable(issue)
	}
	t.Base = addIssue(base)
	t.Head = addIssue(head)
	if task.Kind == usage.BranchTask {
		t.Branch = task.Name
	}
	var finishedAt usage.Instant
	if finishes := u.ListEvents(ledger.TaskFinished); len(finishes) > 0 {
		finishedAt = finishes[len(finishes)-1].Time
	}
	info.Profile = t.ListProfiles(e.Inputs.Policy)[0]
	info.Observed = e.IsObserved(t, finishedAt)
	return info
}
