// Package page writes a report as one self-contained HTML page.
//
// The page is complete without JavaScript: the script only sorts, filters and
// collapses tables. html/template escapes users' text. The template uses only the
// view types of this package, so renaming a field elsewhere cannot break it.
package page

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	stylesheet string
	//go:embed page.js
	script string
)

type pageView struct {
	Repository, Scope                     string
	Cards                                 []card
	Findings                              []findingView
	Notes                                 []string
	Charts                                []chart
	SectionsBeforePlan, SectionsAfterPlan []section
	Plan                                  *planView
	PolicySource                          string
	Style                                 template.CSS
	Script                                template.JS
}

type findingView struct{ Level, Message, Fix string }

// card is a headline value. Class is a CSS class.
type card struct{ Label, Value, Note, Class string }

type section struct {
	ID, Title  string
	Paragraphs []string
	Tables     []table
}

// Write writes report, whose Overview must be set.
func Write(w io.Writer, report result.Report) error {
	parsed, err := template.New("page").Funcs(template.FuncMap{"sanitize": finding.Sanitize}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	overview := report.Overview
	verdicts := findWorstVerdicts(overview)
	view := pageView{
		Repository: report.Repository, Scope: render.FormatReportScope(report), PolicySource: report.Basis.PolicySource,
		Cards: buildCards(report, verdicts), Charts: buildCharts(report), Plan: buildPlanView(overview),
		Notes:             slices.Concat(render.FormatBills(report), render.ListEstimateNotes(report)),
		SectionsAfterPlan: []section{buildExemptionsSection(overview)},
		Style:             template.CSS(stylesheet), Script: template.JS(script),
	}
	for _, f := range report.Findings {
		view.Findings = append(view.Findings, findingView{Level: string(f.Level), Message: f.Message, Fix: f.Fix})
	}
	if failureCount := len(overview.PlanFailures); failureCount > 0 {
		view.Findings = append(view.Findings, findingView{
			Level: string(finding.Fail), Fix: "majordomus plan validate",
			Message: "the plan is invalid (" + finding.FormatCount(failureCount, "failure") + "), so its statuses and dependencies may be wrong",
		})
	}
	if len(report.Rows) > 0 {
		view.SectionsBeforePlan = buildUsageSections(report, verdicts)
	}
	return parsed.Execute(w, view)
}

func buildUsageSections(report result.Report, verdicts map[string]economics.Verdict) (sections []section) {
	overview := report.Overview
	buildSection := func(id, title string, source summary.Table) section {
		return section{ID: id, Title: title, Tables: []table{buildUsageTable(report, source)}}
	}
	isStandard := slices.ContainsFunc([]summary.Table{overview.ByTask, overview.ByTeam, overview.ByModel}, func(standard summary.Table) bool {
		return slices.Equal(report.By, standard.By)
	})
	if !isStandard {
		var keys []string
		for _, key := range report.By {
			keys = append(keys, string(key))
		}
		sections = append(sections, buildSection("asked", "By "+strings.Join(keys, " and "), report.Table))
	}
	if len(overview.ByTeam.Rows) > 0 {
		sections = append(sections, buildTeamsSection(report))
	}
	sections = append(sections, buildMilestoneSections(overview)...)
	sections = append(sections, buildTasksSection(report, verdicts), buildSection("models", "Models", overview.ByModel))
	if !slices.Equal(report.By, overview.ByDay.By) {
		sections = append(sections, buildSection("days", "Days", overview.ByDay))
	}
	return append(sections, buildOutcomesSection(*report.Outcomes, report.Summary.IsBounded()))
}

func buildCards(report result.Report, verdicts map[string]economics.Verdict) (cards []card) {
	if len(report.Rows) == 0 {
		return nil
	}
	dollars, _ := render.BuildColumns(report.Total)
	for _, column := range dollars {
		costCard := card{Label: column.Heading, Value: column.FormatCell(report.Total)}
		if amount, isPartial := strings.CutPrefix(costCard.Value, "at least "); isPartial {
			costCard.Value = amount
			costCard.Note = "lower bound: some usage has no price"
		}
		cards = append(cards, costCard)
	}
	for _, column := range render.BuildBillColumns(result.Report{Table: report.Overview.ByDay, Bills: report.Bills}) {
		cards = append(cards, card{Label: column.Heading, Value: column.FormatCell(report.Total), Note: "not attributed to tasks"})
	}
	if tokens := report.Total.Tokens; tokens != nil && tokens.Total > 0 {
		cards = append(cards, card{Label: "reported tokens", Value: formatCompact(float64(tokens.Total)),
			Note: render.FormatPercent(report.Total.CacheShare) + " from cache, " + finding.FormatCount(report.Total.RequestCount, "request")})
	}
	stateCounts := map[economics.State]int{}
	taskCount := 0
	for _, row := range report.Overview.ByTask.Rows {
		if verdict, found := verdicts[row.Key]; found {
			stateCounts[verdict.State]++
			taskCount++
		}
	}
	if taskCount == 0 {
		return cards
	}
	var notes []string
	for _, state := range []economics.State{economics.Exempt, economics.Unsure} {
		if stateCounts[state] > 0 {
			notes = append(notes, render.FormatCount(stateCounts[state])+" "+string(state))
		}
	}
	budgetCard := card{
		Label: "tasks over budget", Value: render.FormatCount(stateCounts[economics.Over]) + " of " + render.FormatCount(taskCount),
		Note: strings.Join(notes, ", "),
	}
	if report.Summary.IsBounded() {
		budgetCard.Label += ", lifetime"
	}
	if stateCounts[economics.Over] > 0 {
		budgetCard.Class = string(economics.Over)
	}
	return append(cards, budgetCard)
}

func buildOutcomesSection(all summary.Outcomes, isBounded bool) section {
	var tables []table
	for _, key := range render.ListOutcomeKeys() {
		costTable := table{Header: []cell{{Text: string(key)}, {Text: "cost per task"}, {Text: "tasks", IsNumeric: true}}}
		for _, costs := range render.SelectOutcomeCosts(all, key) {
			taskCount := len(costs.Observations)
			median := costs.Observations[taskCount/2].USD.InexactFloat64()
			costTable.Rows = append(costTable.Rows, []cell{
				{Text: costs.Key}, {Text: render.FormatOutcomeCosts(costs), Note: render.FormatCostClass(costs),
					SortKey: formatSortKey(median), Wraps: true},
				newNumericCell(render.FormatCount(taskCount)+" of "+render.FormatCount(costs.TaskCount), float64(taskCount)),
			})
		}
		tables = append(tables, costTable)
	}
	dollars, counts := render.BuildColumns(all.Total)
	columns := slices.Concat(dollars, counts)
	statusTable := table{Header: append([]cell{{Text: "outcome"}, {Text: "tasks", IsNumeric: true}}, buildHeaderCells(columns)...)}
	for _, ending := range all.ByStatus {
		cells := []cell{{Text: render.FormatFinalStatus(ending.Key)},
			newNumericCell(render.FormatCount(len(ending.Tasks)), float64(len(ending.Tasks)))}
		statusTable.Rows = append(statusTable.Rows, append(cells, buildValueCells(columns, ending.Row)...))
	}
	paragraphs := append([]string{render.FormatOutcomeCount(all) + "."}, render.FormatExcludedTasks(all)...)
	if isBounded {
		paragraphs = append(paragraphs, "Costs are over each task's lifetime, including usage outside this period.")
	}
	return section{ID: "outcomes", Title: "Outcomes", Paragraphs: paragraphs, Tables: append(tables, statusTable)}
}
