package page

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"majordomus/economics"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/policy"
)

// findWorstVerdicts returns each task's most severe verdict. The higher utilization breaks a tie.
func findWorstVerdicts(overview *result.Overview) map[string]economics.Verdict {
	worst := map[string]economics.Verdict{}
	for _, verdict := range overview.Evaluation.Verdicts {
		if !verdict.Scope.IsPerTask() {
			continue
		}
		task := verdict.Task
		if _, known := overview.Tasks[task]; !known {
			task, _, _ = strings.Cut(task, "~") // the suffix marks an earlier use of a branch name
		}
		current, found := worst[task]
		if !found || cmp.Or(cmp.Compare(rankSeverity(verdict), rankSeverity(current)),
			cmp.Compare(render.ComputeUtilization(verdict), render.ComputeUtilization(current))) > 0 {
			worst[task] = verdict
		}
	}
	return worst
}

// rankSeverity orders verdicts by state, with any that refuse above those that only warn.
func rankSeverity(v economics.Verdict) int {
	states := []economics.State{economics.Within, economics.Exempt, economics.Unsure, economics.Over}
	rank := slices.Index(states, v.State)
	if rank > slices.Index(states, economics.Exempt) && v.Limit.Mode == policy.Refuse {
		rank += len(states)
	}
	return rank
}

// buildBudgetCell shows the state of v and what it counted. notes are appended to its description.
func buildBudgetCell(v economics.Verdict, notes ...string) cell {
	utilization := render.ComputeUtilization(v)
	parts := []string{render.FormatVerdictUsage(v), v.Limit.Name}
	if billing := v.Limit.Billing; billing != nil {
		parts = append(parts, "counts only "+strings.ReplaceAll(billing.String(), "_", " ")+" usage")
	}
	if v.State == economics.Over && v.Limit.Mode != policy.Refuse {
		parts = append(parts, "warning only")
	}
	if v.State == economics.Unsure {
		parts = append(parts, v.Note)
	}
	return cell{
		Text: render.FormatVerdictState(v), Note: strings.Join(append(parts, notes...), ", "), Wraps: true,
		SortKey: formatSortKey(float64(rankSeverity(v))*1e3 + min(utilization, 999)), BarPercent: formatPercent(utilization),
		Class: string(v.State),
	}
}

// buildMilestoneSections returns one section for the milestones' budgets, or none if no milestone has one.
func buildMilestoneSections(overview *result.Overview) []section {
	grid := table{Header: []cell{{Text: "milestone"}, {Text: "budget, lifetime"}}}
	for _, verdict := range overview.Evaluation.Verdicts {
		if verdict.Scope != economics.MilestoneScope || verdict.IsVacuous() {
			continue
		}
		name := cell{Text: verdict.Budget}
		if overview.Plan != nil && overview.Plan.FindMilestone(verdict.Budget) != nil {
			name.Note = overview.Plan.FindMilestone(verdict.Budget).Title
		}
		grid.Rows = append(grid.Rows, []cell{name, buildBudgetCell(verdict)})
	}
	if len(grid.Rows) == 0 {
		return nil
	}
	return []section{{ID: "milestones", Title: "Milestones", Tables: []table{grid}}}
}

func buildExemptionsSection(overview *result.Overview) section {
	view := section{ID: "exemptions", Title: "Exemptions"}
	if len(overview.Exemptions) == 0 {
		view.Paragraphs = []string{"No exemptions."}
	}
	lapseReasons := map[string]string{}
	for _, f := range overview.Evaluation.Findings {
		if f.Code == result.ExemptionExpired {
			lapseReasons[f.Path] = f.Message
		}
	}
	grid := table{Header: []cell{{Text: "task"}, {Text: "accepts"}, {Text: "state"}, {Text: "until"}, {Text: "by"}, {Text: "reason"}}}
	for _, exemption := range overview.Exemptions {
		state := cell{Text: render.FormatExemptionState(exemption).Text}
		if reason, isLapsed := lapseReasons[exemption.Path]; isLapsed {
			state = cell{Text: "lapsed", Note: reason, Class: string(economics.Over), Wraps: true}
		}
		grid.Rows = append(grid.Rows, []cell{
			{Text: exemption.Task, Note: exemption.ID}, {Text: exemption.Description, Wraps: true}, state,
			{Text: exemption.Until.Time().Format(time.DateOnly)}, {Text: exemption.Author, Wraps: true}, {Text: exemption.Reason, Wraps: true},
		})
	}
	grid.enableStacking()
	view.Tables = []table{grid}
	return view
}
