package page

import (
	"time"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

func buildTasksSection(report result.Report, verdicts map[string]economics.Verdict) section {
	overview := report.Overview
	rows := overview.ByTask.Rows
	grid := buildUsageTable(report, overview.ByTask)
	dollars, _ := render.BuildColumns(overview.ByTask.Total)
	view := section{ID: "tasks", Title: "Tasks", Paragraphs: []string{
		"Each task shows its most constraining budget, as majordomus check --all evaluates it, and its drivers, as majordomus explain finds them. " +
			"Both are over the task's lifetime.",
	}}
	lifetimeSuffix := ""
	if report.Summary.IsBounded() {
		lifetimeSuffix = ", lifetime"
		for i := range dollars {
			grid.Header[1+i].Text += ", in this period"
		}
	}
	for i, row := range rows {
		grid.Rows[i][0] = cell{Text: row.Key, Note: overview.Tasks[row.Key].Title}
	}
	hasPendingExemption := map[string]bool{}
	for _, exemption := range overview.Exemptions {
		hasPendingExemption[exemption.Task] = hasPendingExemption[exemption.Task] || !exemption.Approved && !exemption.Expired
	}
	index := 1 + len(dollars)
	grid.insertColumn(index, "profile", func(i int) cell {
		task := overview.Tasks[rows[i].Key]
		return cell{Text: task.Profile, Note: task.Milestone}
	})
	driversByTask := map[string][]drivers.Driver{}
	for _, task := range overview.Evaluation.Tasks {
		driversByTask[task.ID] = task.Drivers
	}
	grid.insertColumn(index, "drivers"+lifetimeSuffix, func(i int) cell { return buildDriversCell(driversByTask[rows[i].Key]) })
	grid.insertColumn(index, "budget"+lifetimeSuffix, func(i int) cell {
		task := rows[i].Key
		verdict, found := verdicts[task]
		if !found {
			return cell{Note: "no limit", SortKey: "-1", Wraps: true}
		}
		var notes []string
		if verdict.Task != task {
			notes = append(notes, "in an earlier use of the branch")
		}
		if hasPendingExemption[task] {
			notes = append(notes, "an exemption is pending")
		}
		return buildBudgetCell(verdict, notes...)
	})
	grid.enableStacking()
	view.Tables = []table{grid}
	return view
}

// buildDriversCell lists found, which is nil for a task that was not analysed.
func buildDriversCell(found []drivers.Driver) cell {
	if found == nil {
		return cell{Note: "run majordomus explain", SortKey: "-1", Wraps: true}
	} else if len(found) == 0 {
		return cell{Note: "none", SortKey: "0", Wraps: true}
	}
	weight, _ := found[0].GetWeight()
	view := cell{SortKey: formatSortKey(weight.InexactFloat64()), Wraps: true}
	for _, driver := range found {
		view.Items = append(view.Items, cell{Text: render.FormatDriverCost(driver.Cost) + " " + formatDriverName(driver.Code)})
	}
	view.Items[0].Note = found[0].Fix
	return view
}

func formatDriverName(code drivers.Code) string {
	switch code {
	case drivers.CacheRebuild:
		return "cache rebuilds"
	case drivers.LargeContext:
		return "large contexts"
	case drivers.Subagents:
		return "sub-agents"
	}
	return "choice of model"
}

// buildTeamsSection shows the usage of each team, and its limits at the end of the report's period.
func buildTeamsSection(report result.Report) section {
	overview := report.Overview
	grid := buildUsageTable(report, overview.ByTeam)
	view := section{ID: "teams", Title: "Teams"}
	if len(overview.TeamVerdicts) > 0 {
		day := overview.TeamVerdicts[0].At.Time().In(report.Summary.Zone).Format(time.DateOnly)
		view.Paragraphs = []string{"A limit counts all of the team's usage in its own window, up to " + day + "."}
		dollars, _ := render.BuildColumns(overview.ByTeam.Total)
		grid.insertColumn(1+len(dollars), "limits", func(i int) cell {
			limits := cell{Wraps: true}
			for _, verdict := range overview.TeamVerdicts {
				if verdict.Budget == overview.ByTeam.Rows[i].Key {
					limits.Items = append(limits.Items, buildBudgetCell(verdict))
				}
			}
			return limits
		})
	}
	grid.enableStacking()
	view.Tables = []table{grid}
	return view
}
