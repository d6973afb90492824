package planview

import (
	"cmp"
	"slices"
	"time"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// IssueBuilder builds an issue's document from the plan and then from the ledger.
type IssueBuilder struct{ result.IssueDetail }

// NewIssueBuilder returns the details that plan has about issue. [IssueBuilder.AddLedgerUsage] adds the ledger's.
func NewIssueBuilder(plan *issues.Plan, issue *issues.Issue) IssueBuilder {
	detail := result.IssueDetail{
		IssueRow: buildRow(plan, issue), SourceStatus: issue.ExternalStatusName,
		Objective: issue.Objective, Why: issue.Why, Risk: issue.Risk, Owner: issue.Owner, Completion: issue.Completion,
		Serves: issue.Serves, ParallelSafe: issue.ParallelSafe == nil || *issue.ParallelSafe, Budget: issue.Budget.ToMap(),
		RecordDetail: buildRecordDetail(plan, "issue", &issue.Record, plan.ListDependents(issue.ID), func(id string) result.RecordLink {
			if other := plan.FindIssue(id); other != nil {
				return result.RecordLink{ID: other.ID, Title: other.Title, Status: plan.GetIssueStatus(id)}
			}
			return result.RecordLink{ID: id}
		}),
	}
	detail.Timeline = sortTimeline(append(listRecordEvents(&issue.Record), listTransitionEvents(issue)...))
	detail.NextCommand = SuggestNextCommand(plan, issue)
	return IssueBuilder{detail}
}

// SuggestNextCommand returns the command that advances issue, or "" if it is closed.
func SuggestNextCommand(plan *issues.Plan, issue *issues.Issue) string {
	missing := issue.ListMissingEvidence()
	switch status := plan.GetIssueStatus(issue.ID); {
	case issue.IsBroken:
		return "majordomus plan validate"
	case status.IsClosed():
		return ""
	case status == issues.StatusReady:
		return finding.FormatCommand("majordomus", "plan", "start", issue.ID)
	case status == issues.StatusBlocked:
		return "majordomus plan next"
	case len(missing) > 0:
		return issue.FormatEvidenceCommand(missing[0])
	}
	return finding.FormatCommand("majordomus", "finish", issue.ID)
}

// BuildMilestone returns the details of milestone. forecast may be nil.
func BuildMilestone(plan *issues.Plan, milestone *issues.Milestone, forecast *result.Forecast) result.MilestoneDetail {
	detail := result.MilestoneDetail{
		MilestoneRow: buildMilestoneRow(plan, milestone), Priority: milestone.Priority, Problem: milestone.Problem,
		Outcome: milestone.Outcome, Version: milestone.Version,
		Risks: milestone.Risks, Claims: milestone.Claims, Issues: buildRows(plan, plan.ListMilestoneIssues(milestone.ID)),
		RecordDetail: buildRecordDetail(plan, "milestone", &milestone.Record, plan.ListMilestoneDependents(milestone.ID),
			func(id string) result.RecordLink {
				if other := plan.FindMilestone(id); other != nil {
					return result.RecordLink{ID: other.ID, Title: other.Title, Status: plan.GetMilestoneStatus(id)}
				}
				return result.RecordLink{ID: id}
			}),
	}
	detail.Timeline = sortTimeline(listRecordEvents(&milestone.Record))
	if forecast != nil {
		detail.Spend = forecast.FindMilestone(milestone.ID)
	}
	if detail.Status == issues.StatusVerify {
		detail.NextCommand = milestone.FormatEvidenceCommand(detail.MissingEvidence[0])
	} else if !detail.Status.IsClosed() && detail.Counts.ReadyCount > 0 {
		detail.NextCommand = finding.FormatCommand("majordomus", "plan", "ready", "--milestone", milestone.ID)
	}
	return detail
}

func buildRecordDetail(
	plan *issues.Plan, kind string, record *issues.Record, dependents []string, buildLink func(id string) result.RecordLink,
) result.RecordDetail {
	detail := result.RecordDetail{
		Kind: kind, Format: record.Format, Path: record.Path, Slug: record.Slug,
		CurrentState: record.CurrentState, DesiredState: record.DesiredState, SupersededBy: record.SupersededBy,
		Scope: record.Scope, NonScope: record.NonScope, AcceptanceCriteria: record.AcceptanceCriteria, Validation: record.Validation,
		EvidenceRequired: record.EvidenceRequired, MissingEvidence: record.ListMissingEvidence(),
		Findings: slices.DeleteFunc(plan.Validate(), func(f finding.Finding) bool { return f.Subject != record.ID }),
	}
	for _, id := range record.DependsOn {
		detail.DependsOn = append(detail.DependsOn, buildLink(id))
	}
	for _, id := range dependents {
		detail.Dependents = append(detail.Dependents, buildLink(id))
	}
	for _, evidence := range record.Evidence {
		detail.Evidence = append(detail.Evidence, result.Evidence{Evidence: evidence, CoversToken: evidence.IsValid()})
	}
	return detail
}

func listRecordEvents(record *issues.Record) []result.TimelineEntry {
	entries := []result.TimelineEntry{{Time: record.CreatedAt, Event: "created"}}
	for _, evidence := range record.Evidence {
		entries = append(entries, result.TimelineEntry{Time: evidence.RecordedAt, Event: "evidence", Detail: evidence.Covers})
	}
	return entries
}

func listTransitionEvents(issue *issues.Issue) (entries []result.TimelineEntry) {
	eventNames := map[issues.Transition]string{issues.TransitionStart: "started", issues.TransitionVerify: "verified", issues.TransitionDone: "completed"}
	for _, transition := range issues.ListTransitions() {
		timestamp, isSealed := issue.GetStamp(transition)
		entry := result.TimelineEntry{Time: timestamp, Event: eventNames[transition]}
		if !isSealed {
			entry.Detail = "no matching seal, so it is ignored"
		}
		entries = append(entries, entry)
	}
	return entries
}

// sortTimeline removes the entries that have no time and sorts the rest. Unparsable times sort first, and entries
// with equal times follow the order of an issue's lifecycle.
func sortTimeline(entries []result.TimelineEntry) []result.TimelineEntry {
	entries = slices.DeleteFunc(entries, func(entry result.TimelineEntry) bool { return entry.Time == "" })
	reversedLifecycle := []string{"last request", "first request", "started", "created"} // other events have index -1 and sort last
	slices.SortStableFunc(entries, func(a, b result.TimelineEntry) int {
		timeA, _ := parse.Time(a.Time)
		timeB, _ := parse.Time(b.Time)
		return cmp.Or(timeA.Compare(timeB), slices.Index(reversedLifecycle, b.Event)-slices.Index(reversedLifecycle, a.Event))
	})
	return entries
}

// AddLedgerUsage sets Spend to the part of evaluation that concerns this issue alone, and adds the issue's events and
// its first and last request in records to the timeline.
func (i *IssueBuilder) AddLedgerUsage(evaluation result.Evaluation, records *ledger.RecordSet) {
	spend := result.NewEvaluation(slices.DeleteFunc(evaluation.Findings, func(f finding.Finding) bool {
		return f.Subject != i.ID || f.Code == issues.Schema
	}))
	spend.Basis = evaluation.Basis
	spend.Exemptions = evaluation.Exemptions
	spend.Verdicts = slices.DeleteFunc(evaluation.Verdicts, func(v economics.Verdict) bool { return !v.Scope.IsPerTask() })
	for _, task := range evaluation.Tasks {
		task.Contract = nil
		spend.Tasks = append(spend.Tasks, task)
	}
	i.Spend = &spend

	for _, event := range records.Events {
		switch {
		case event.Task != i.ID:
		case event.Kind == ledger.TaskStarted:
			i.addTimelineEntry(event.Time, "started", "on "+cmp.Or(event.Start.Branch, "a detached HEAD"))
		case event.Kind == ledger.TaskFinished:
			i.addTimelineEntry(event.Time, string(event.Finish.Outcome), "")
		}
	}
	var times []usage.Instant
	for request := range records.Requests.All() {
		if request.Labels.Task.Name == i.ID {
			times = append(times, request.Time)
		}
	}
	if len(times) > 0 {
		i.addTimelineEntry(slices.Min(times), "first request", "")
	}
	if len(times) > 1 {
		i.addTimelineEntry(slices.Max(times), "last request", finding.FormatCount(len(times), "request")+" in total")
	}
	i.Timeline = sortTimeline(i.Timeline)
}

// addTimelineEntry adds an entry, or merges it with an existing one: a status transition is
// both a timestamp in the record and an event in the ledger.
func (i *IssueBuilder) addTimelineEntry(timestamp usage.Instant, event, detail string) {
	added := result.TimelineEntry{Time: timestamp.Time().UTC().Format(time.RFC3339), Event: event, Detail: detail}
	index := slices.IndexFunc(i.Timeline, func(entry result.TimelineEntry) bool { return entry.Time == added.Time && entry.Event == event })
	if index < 0 {
		i.Timeline = append(i.Timeline, added)
		return
	}
	i.Timeline[index].Detail = cmp.Or(i.Timeline[index].Detail, detail)
}
