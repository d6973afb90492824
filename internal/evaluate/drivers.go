package evaluate

import (
	"slices"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/tasks"
	"majordomus/usage"
)

// maxExplainedTasks is the largest number of tasks for which an evaluation has drivers.
const maxExplainedTasks = 8

// addDrivers sets the drivers of the enforced tasks whose requests were read individually. Outside a
// check it does so only for a refusal, because the hooks evaluate often.
func (e *Evaluator) addDrivers() {
	if len(e.output.Tasks) > maxExplainedTasks || e.Inputs.Now != 0 && !e.output.isRefused() {
		return
	}
	for i, t := range e.output.taskContexts {
		if t.Enforced && !slices.ContainsFunc(t.Counted.Cells, func(cell economics.Cell) bool { return cell.Group != nil }) {
			e.output.Tasks[i].Drivers = drivers.Find(e.Inputs.Prices, t.ListRequests())
		}
	}
}

// ListRequests returns the requests that the task's limits apply to. Its usage must have been read as rows.
func (t *TaskContext) ListRequests() []*usage.Request {
	requests := make([]*usage.Request, len(t.Counted.Cells))
	for i, cell := range t.Counted.Cells {
		requests[i] = cell.Request
	}
	return requests
}

// ReadLatestWork reads the rows of each task in list. For a branch that has no usage
// under its present use, such as a merged one, the result is its latest earlier use.
func (e *Evaluator) ReadLatestWork(list []usage.Task, getMergeTimes func() (tasks.MergeTimes, error)) []*TaskContext {
	names := make([]string, len(list))
	for i, task := range list {
		names[i] = task.Name
	}
	set := e.Reader.readTasks(names...)
	contexts := make([]*TaskContext, len(list))
	for i, task := range list {
		t := e.NewTask(tasks.PreferIssue(e.Inputs.Namer, task), set.Get(task.Name), false)
		if t.Task.Kind == usage.BranchTask && !t.Counted.HasSpend() {
			if periods := e.SplitBranch(t.Task, t.otherUses, getMergeTimes, false); len(periods) > 0 {
				t = periods[len(periods)-1]
			}
		}
		contexts[i] = t
	}
	return contexts
}
