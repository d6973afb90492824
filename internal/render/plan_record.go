package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"majordomus/internal/result"
	"majordomus/issues"
)

// PrintIssue prints all details of issue.
func (p *Printer) PrintIssue(issue result.IssueDetail) {
	p.PrintLine(Strong(issue.ID), Plain("  "+issue.Title))
	p.PrintLine(formatStatus(issue.Status), Plain(", "+formatIssueAttributes(issue.IssueRow)))
	fields := Table{Indent: 2}
	fields.addField("blocked by", strings.Join(issue.BlockedBy, ", "))
	fields.addField("in "+string(issue.Format), issue.SourceStatus)
	fields.addField("objective", issue.Objective)
	fields.addField("why", issue.Why)
	addRequirementFields(&fields, issue.RecordDetail)
	fields.addField("serves", issue.Serves...)
	fields.addField("risk", issue.Risk)
	fields.addField("owner", issue.Owner)
	fields.addField("completion", issue.Completion)
	fields.addField("parallel safe", includeIf(!issue.ParallelSafe, "no"))
	fields.addField("own budget", formatBudget(issue.Budget))
	fields.addField("file", issue.Path)
	p.printTableBlock(fields)
	p.printRecordSections(issue.RecordDetail)

	findings := issue.Findings
	if issue.Spend != nil {
		// The task's title would repeat the issue's, so use it as the section's heading.
		spend := *issue.Spend
		spend.Tasks = slices.Clone(spend.Tasks)
		findings = slices.Concat(findings, spend.Findings)
		for i := range spend.Tasks {
			spend.Tasks[i].Title = "spend against budget"
		}
		p.printTasks(spend)
	}
	p.printFindingsParagraph(findings)
	p.printNextCommand(cmp.Or(issue.NextCommand, "majordomus plan next"))
}

// PrintMilestone prints all details of milestone.
func (p *Printer) PrintMilestone(milestone result.MilestoneDetail) {
	p.PrintLine(Strong(milestone.ID), Plain("  "+milestone.Title))
	p.PrintLine(formatStatus(milestone.Status), Plain(fmt.Sprintf(", a milestone of rank %d with %s", milestone.Rank,
		cmp.Or(formatStatusCounts(milestone.Counts), "no issues"))))
	fields := Table{Indent: 2}
	fields.addField("blocked by", strings.Join(milestone.BlockedBy, ", "))
	fields.addField("problem", milestone.Problem)
	fields.addField("outcome", milestone.Outcome)
	addRequirementFields(&fields, milestone.RecordDetail)
	fields.addField("risks", milestone.Risks...)
	fields.addField("claims", milestone.Claims...)
	fields.addField("priority", milestone.Priority)
	fields.addField("version", milestone.Version)
	fields.addField("file", milestone.Path)
	p.printTableBlock(fields)
	p.printSection("issues", buildIssueTable(milestone.Issues))
	p.printRecordSections(milestone.RecordDetail)
	var forecast *result.Forecast
	if milestone.Spend != nil {
		forecast = &result.Forecast{Plan: *milestone.Spend}
	}
	p.printForecast(forecast, formatMilestoneBudget(milestone.MilestoneRow, milestone.Spend))
	p.printFindingsParagraph(milestone.Findings)
	p.printNextCommand(cmp.Or(milestone.NextCommand, "majordomus plan roadmap"))
}

func addRequirementFields(fields *Table, record result.RecordDetail) {
	fields.addField("current state", record.CurrentState)
	fields.addField("desired state", record.DesiredState)
	fields.addField("superseded by", record.SupersededBy)
	fields.addField("scope", record.Scope...)
	fields.addField("not in scope", record.NonScope...)
	fields.addField("acceptance", record.AcceptanceCriteria...)
	fields.addField("validation", record.Validation...)
}

// printRecordSections prints the dependencies, evidence and timeline of record.
func (p *Printer) printRecordSections(record result.RecordDetail) {
	p.printSection("depends on", buildLinkTable(record.DependsOn))
	p.printSection("required by", buildLinkTable(record.Dependents))
	var evidence, timeline Table
	for _, entry := range record.Evidence {
		state := Success("recorded")
		if !entry.CoversToken {
			state = Warning("not counted")
		}
		sources := dropEmpty(entry.Command, entry.Artifact, entry.URL, entry.Result)
		evidence.AddRow(Plain(entry.Covers), state, Faint(entry.Type), Faint(entry.Commit[:min(len(entry.Commit), 12)]),
			Plain(strings.Join(sources, " -> ")))
	}
	for _, token := range record.MissingEvidence {
		evidence.AddRow(Plain(token), Failure("missing"))
	}
	p.printSection("evidence", evidence)
	for _, entry := range record.Timeline {
		timeline.AddRow(Faint(entry.Time), Plain(entry.Event), Plain(entry.Detail))
	}
	p.printSection("timeline", timeline)
}

func buildLinkTable(links []result.RecordLink) (table Table) {
	for _, link := range links {
		if link.Status == "" {
			table.AddRow(Strong(link.ID), Failure("not in the plan"))
		} else {
			table.AddRow(Strong(link.ID), formatStatus(link.Status), Plain(link.Title))
		}
	}
	return table
}

// PrintPlanEdit prints an edit of a plan record, and the findings that it introduced.
func (p *Printer) PrintPlanEdit(edit result.PlanEdit) {
	p.PrintLine(Strong(edit.ID), Plain(includeIf(edit.Status != "", "  ")), formatStatus(edit.Status), Plain("  "+edit.Description))
	if len(edit.MissingEvidence) > 0 && edit.Status != issues.StatusCancelled {
		p.Printf("evidence still missing: %s", strings.Join(edit.MissingEvidence, ", "))
	}
	if len(edit.Findings) > 0 {
		p.printFindingsParagraph(edit.Findings)
	}
	p.printStagingHint(edit.WrittenPaths)
	p.printNextCommand(edit.NextCommand)
}
