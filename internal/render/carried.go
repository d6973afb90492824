package render

import (
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/usage"
)

// printCarried prints one line for the orphaned usage that a change carries, if there is any.
func (p *Printer) printCarried(carried []result.TaskUsage) {
	var names, parts []string
	for _, task := range carried {
		if task.Task == usage.Unattributed {
			parts = append(parts, "unattributed usage")
		} else {
			names = append(names, task.Task)
		}
	}
	if len(names) > 0 {
		parts = slices.Insert(parts, 0, "orphaned usage of "+finding.FormatList(names, 5))
	}
	if len(parts) > 0 {
		p.Printf("also carries %s, which does not count against this change", strings.Join(parts, " and "))
	}
}

// splitCarried returns the tasks that evaluation only carries, and evaluation without them and their verdicts.
// An overrun of such a task is still among the findings.
func splitCarried(evaluation result.Evaluation) (carried []result.TaskUsage, own result.Evaluation) {
	own = evaluation
	isCarried := map[string]bool{}
	own.Tasks = slices.DeleteFunc(slices.Clone(evaluation.Tasks), func(task result.Task) bool {
		if task.Carried {
			carried = append(carried, result.TaskUsage{Task: task.ID, Totals: task.Totals})
			isCarried[task.ID] = true
		}
		return task.Carried
	})
	if evaluation.CarriesUnattributed {
		carried = append(carried, result.TaskUsage{Task: usage.Unattributed})
	}
	own.Verdicts = nil
	for _, verdict := range evaluation.Verdicts {
		if !verdict.Scope.IsPerTask() || !isCarried[verdict.Task] {
			own.Verdicts = append(own.Verdicts, verdict)
		}
	}
	return carried, own
}
