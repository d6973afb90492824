package app

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Findings about which task usage is charged to.
const (
	ChargedToBranch     finding.Code = "charged_to_branch"     // usage goes to the branch's name, not to the task started on its parent
	LeadIn              finding.Code = "lead_in"               // part of a task's usage precedes the switch to its branch
	UnattributedUsage   finding.Code = "unattributed_usage"    // usage on the default branch has no task
	ChargedToBoth       finding.Code = "charged_to_both"       // git gives requests that an import declares to another task
	PreviousBranchUsage finding.Code = "previous_branch_usage" // a branch without usage follows one with uncommitted usage
)

func buildUnattributedFinding() finding.Finding {
	return finding.Finding{
		Level: finding.Info, Code: UnattributedUsage, Subject: "usage",
		Message: `usage on the default branch has no task, so no task limits apply until "plan start NAME" or "usage assign" assigns one`,
	}
}

// listLeadInFindings reports the lead-in usage of task, if it has any.
func listLeadInFindings(inputs evaluate.Inputs, task usage.Task) ([]finding.Finding, error) {
	requests, err := listChargedRequests(inputs, task)
	requests = slices.DeleteFunc(requests, func(request *usage.Request) bool { return request.Labels.Via != usage.ViaLeadIn })
	if len(requests) == 0 {
		return nil, err
	}
	return []finding.Finding{{
		Level: finding.Info, Code: LeadIn, Subject: task.Name,
		Message: fmt.Sprintf("%s includes %s of lead-in usage, made before the switch to its branch", task, formatUsageAmount(inputs, requests)),
		Fix:     strings.Join(formatAssignCommands("if that was other work: ", requests, "ID"), "\n"),
	}}, nil
}

// listSharedUsageFindings reports the tasks that keep requests which an import declares for the task declared.
func listSharedUsageFindings(sessionsByTask map[string]map[string]bool, declared usage.Task) (findings []finding.Finding) {
	for _, task := range slices.Sorted(maps.Keys(sessionsByTask)) {
		findings = append(findings, finding.Finding{
			Level: finding.Warn, Code: ChargedToBoth, Subject: task,
			Message: fmt.Sprintf("git attributes some of these requests to %s, so they count against both %[1]s and %s", task, declared),
			Fix:     strings.Join(formatSessionCommands("to move them, which needs approval: ", sessionsByTask[task], declared.Name), "\n"),
		})
	}
	return findings
}

// listPreviousBranchFindings reports uncommitted usage on the previous branch if the current task has no usage.
// The changes that are being committed may have been made there, and moved by a stash or a patch.
func listPreviousBranchFindings(tx *Transaction) (findings []finding.Finding, err error) {
	task := tx.Bindings.GetCurrentTask()
	if task.Name == "" {
		return nil, nil
	}
	previous, err := tx.Ingester.Sessions.ListPreviousUsage(task)
	if err != nil || len(previous) == 0 {
		return nil, err
	}
	inputs := tx.Checkout.BuildInputs(tx.Store.Flushed, tx.Store.Pending)
	charged, err := listChargedRequests(inputs, task)
	if err != nil || len(charged) > 0 {
		return nil, err
	}
	for _, period := range previous {
		flags := []string{"--since", period.From.String(), "--until", period.To.String()}
		findings = append(findings, finding.Finding{
			Level: finding.Info, Code: PreviousBranchUsage, Subject: task.Name,
			Message: fmt.Sprintf("%s has no usage, but %s has %s after its last commit here", task, cmp.Or(period.Branch, "the detached HEAD"), formatUsageAmount(inputs, period.Requests)),
			Fix:     strings.Join(formatAssignCommands("if that was work on this change: ", period.Requests, task.Name, flags...), "\n"),
		})
	}
	return findings, nil
}

// checkBranchAttribution warns if usage is charged to the branch's name although a task was started on its parent branch.
// task is the task being evaluated, and isFinished is true if this command has just finished it.
func checkBranchAttribution(tx *Transaction, task usage.Task, isFinished bool) ([]finding.Finding, error) {
	branch := tx.Bindings.GetBranchNameTask()
	intended := tx.Bindings.FindParentBranchTask(task)
	if branch.Kind != usage.BranchTask || intended.Name == "" || task != branch && task != intended {
		return nil, nil
	}
	var fixLines []string
	switch current := tx.Bindings.GetCurrentTask(); {
	case current == intended:
	case current != branch:
		return nil, nil
	case !isFinished || task != intended:
		fixLines = append(fixLines, "to charge it to "+intended.Name+": "+finding.FormatCommand("majordomus", "plan", "start", intended.Name, "--resume"))
	case slices.Contains(tx.Workspace.ListPendingTasks(), branch.Name):
		fixLines = append(fixLines, "to charge it to "+intended.Name+": "+finding.FormatCommand("majordomus", "usage", "import", "--task", intended.Name))
	}
	return buildChargedToBranchFindings(tx, intended, fixLines...)
}

// buildChargedToBranchFindings appends to fixLines the commands that reassign the branch's recorded usage to intended.
// It returns no finding if there is nothing to fix.
func buildChargedToBranchFindings(tx *Transaction, intended usage.Task, fixLines ...string) ([]finding.Finding, error) {
	branch := tx.Bindings.GetBranchNameTask()
	recorded, err := listChargedRequests(tx.Checkout.BuildInputs(tx.Store.Flushed, tx.Checkout.Work), branch)
	fixLines = append(fixLines, formatAssignCommands("to reassign usage that is already recorded: ", recorded, intended.Name)...)
	if len(fixLines) == 0 {
		return nil, err
	}
	return []finding.Finding{{
		Level: finding.Warn, Code: ChargedToBranch, Subject: intended.Name, Fix: strings.Join(fixLines, "\n"),
		Message: fmt.Sprintf("usage on this branch is charged to task %s, so the totals of %s exclude it", branch, intended),
	}}, err
}

// listChargedRequests returns the requests that count against the budgets of task.
func listChargedRequests(inputs evaluate.Inputs, task usage.Task) (requests []*usage.Request, err error) {
	if task.Name == "" {
		return nil, nil
	}
	if task.Kind == usage.BranchTask {
		inputs.Ledger = inputs.Unmerged
	}
	records, err := evaluate.ReadRecords(inputs, ledger.NewTaskFilter(task.Name))
	if err != nil {
		return nil, err
	}
	for request := range records.Requests.All() {
		if request.Labels.Task.Name == task.Name {
			requests = append(requests, request)
		}
	}
	return requests, nil
}

// formatUsageAmount formats the number of requests and, if all are priced, their estimated cost.
func formatUsageAmount(inputs evaluate.Inputs, requests []*usage.Request) string {
	spend := economics.Sum(inputs.Prices, slices.Values(requests))
	text := finding.FormatCount(spend.RequestCount, "request")
	if dollars, isKnown := spend.Estimated.Amount(); isKnown && spend.UnpricedCount == 0 {
		text += " (" + policy.Dollars.Format(dollars) + " estimated)"
	}
	return text
}

// formatAssignCommands returns, for the first few sessions of requests, prefix and the command that assigns the session to task.
func formatAssignCommands(prefix string, requests []*usage.Request, task string, flags ...string) []string {
	sessions := map[string]bool{}
	for _, request := range requests {
		sessions[request.Labels.Session] = true
	}
	return formatSessionCommands(prefix, sessions, task, flags...)
}

func formatSessionCommands(prefix string, sessions map[string]bool, task string, flags ...string) (lines []string) {
	const maxSessions = 3
	delete(sessions, "")
	for i, id := range slices.Sorted(maps.Keys(sessions)) {
		if i == maxSessions {
			return append(lines, "for the other sessions: majordomus report --local --by task,session")
		}
		lines = append(lines, prefix+finding.FormatCommand(append([]string{"majordomus", "usage", "assign", id, task}, flags...)...))
	}
	return lines
}
