package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// PrintBrief prints a task's requirements and remaining budgets. It prints no outcome, but warns of a likely refusal.
func (p *Printer) PrintBrief(evaluation result.Evaluation) {
	if len(evaluation.Tasks) == 0 {
		p.Printf("no current task, so usage is unattributed")
		p.PrintFix("", "switch to a branch, or start a task here: majordomus plan start NAME")
	}
	p.printTasks(evaluation)
	p.PrintTopDrivers(evaluation, false)
	p.printPriceList(evaluation)
	p.printFindingsBlock(evaluation.Findings)
	if len(evaluation.Tasks) > 0 && slices.ContainsFunc(evaluation.Violations, func(v result.Violation) bool { return v.CausesRefusal }) {
		p.EnsureBlankLine()
		p.PrintLine(Failure("finish and the merge check would currently refuse " + evaluation.Tasks[0].ID))
	}
}

// PrintBriefLine prints a brief as one status line: the task, and its most severe or most used limit.
func (p *Printer) PrintBriefLine(evaluation result.Evaluation) {
	name := Faint("no task")
	var figures economics.Totals
	if len(evaluation.Tasks) > 0 {
		name = Strong(evaluation.Tasks[0].ID)
		figures = evaluation.Tasks[0].Totals
	}
	if len(evaluation.Verdicts) == 0 {
		tokens := formatTokens(cmp.Or(figures.Tokens, figures.EstimatedTokens))
		p.PrintLine(name, Plain(includeIf(tokens != "", fmt.Sprintf("  %s tokens  %s", tokens, formatEstimatedCost(figures)))))
		return
	}
	severity := map[economics.State]int{economics.Unsure: 1, economics.Over: 2}
	worst := slices.MaxFunc(evaluation.Verdicts, func(a, b economics.Verdict) int {
		return cmp.Or(cmp.Compare(severity[a.State], severity[b.State]), cmp.Compare(ComputeUtilization(a), ComputeUtilization(b)),
			b.Max.Cmp(a.Max))
	})
	measure := worst.Limit.Measure
	label := result.FormatMeasureName(measure)
	if !worst.Scope.IsPerTask() {
		label = worst.Limit.Name
	} else if measure == policy.Dollars {
		label = formatVerdictClass(worst)
	}
	style := selectStateStyle(worst.State)
	amounts := fmt.Sprintf("  %s of %s %s  ", formatConsumed(worst), measure.Format(worst.Max), label)
	p.PrintLine(name, Plain("  "), style(FormatBar(ComputeUtilization(worst))), Plain(amounts), style(FormatVerdictState(worst)))
}

// printContract prints the requirements of task, if it has any.
func (p *Printer) printContract(task result.Task) {
	requirements := task.Contract
	if requirements == nil {
		return
	}
	table := Table{Indent: 2}
	const indent = len("  needs evidence  ")
	maxWidth := lineWidth - indent
	addField := func(name string, values ...string) {
		for _, value := range values {
			for line := range strings.Lines(strings.TrimSpace(value)) {
				for _, part := range p.wrapText(strings.TrimSpace(line), maxWidth) {
					table.AddRow(Faint(name), Plain(part))
					name = ""
				}
			}
		}
	}
	addField("status", string(requirements.Status))
	addField("blocked by", strings.Join(requirements.BlockedBy, ", "))
	addField("objective", requirements.Objective)
	addField("scope", strings.Join(requirements.Scope, ", "))
	addField("not in scope", requirements.NonScope...)
	addField("acceptance", requirements.AcceptanceCriteria...)
	maxWidth = math.MaxInt // commands are not wrapped, so that they can be copied
	addField("validation", requirements.Validation...)
	addField("needs evidence", requirements.MissingEvidence...)
	p.printTableBlock(table)
}

// PrintStart prints the result of "plan start".
func (p *Printer) PrintStart(start result.Start) {
	p.PrintLine(Plain("started "), Strong(start.Task), Plain("  "+start.Title))
	p.PrintLine(Plain("usage on "+cmp.Or(start.Branch, "this detached HEAD")+" is charged to it until "), Command("majordomus finish"))
	if start.ReplacedTask != "" {
		p.Printf("usage here is no longer charged to %s", start.ReplacedTask)
	}
	if start.UnboundBranch != "" {
		p.Printf("usage on %s is no longer charged to it", start.UnboundBranch)
	}
	if start.AdoptedTask != "" {
		p.Printf("the unrecorded usage of %s is now charged to it", start.AdoptedTask)
	}
	if start.IsSharedBranch {
		advice := "a new branch does not inherit the task, so run on that branch: "
		if start.CanBindByName {
			advice = "a new branch needs " + start.Task + " in its name; otherwise run on that branch: "
		}
		p.PrintFix("", advice+finding.FormatCommand("majordomus", "plan", "start", start.Task, "--resume"))
	}
	p.PrintFindings(start.Findings)
	p.printStagingHint(start.WrittenPaths)
}

// PrintFinish prints the result of "finish".
func (p *Printer) PrintFinish(finish result.Finish) {
	p.PrintEvaluation(finish.Evaluation)
	switch finish.RecordedOutcome {
	case "":
		return
	case ledger.Completed:
		p.Printf("%s is done", finish.Task)
	default:
		p.Printf("recorded the outcome %s for %s, which is not done", finish.RecordedOutcome, finish.Task)
	}
	p.printStagingHint(finish.WrittenPaths)
}

// PrintRun prints the usage of an agent's run, and whether a limit ended it.
func (p *Printer) PrintRun(run result.Run) {
	p.PrintFindings(run.Findings)
	switch {
	case !run.Started:
		p.PrintLine(Failure("refused:"), Plain(" the agent was not started"))
		return
	case run.Stopped:
		p.PrintLine(Failure("refused:"), Plain(" the agent was stopped"))
	case run.Refused:
		p.PrintLine(Failure("refused:"), Plain(" the agent exited before it could be stopped"))
	}
	if run.Spent.RequestCount == 0 {
		p.PrintLine(Plain("majordomus found no usage for this run, so no limit was enforced; if it made requests, run "),
			Command("majordomus doctor"))
		return
	}
	cost := cmp.Or(formatEstimatedCost(run.Spent), "unpriced")
	p.Printf("this run: %s tokens, %s", cmp.Or(formatTokens(run.Spent.Tokens), formatTokens(run.Spent.EstimatedTokens), "unknown"), cost)
	p.printStagingHint(run.WrittenPaths)
}
