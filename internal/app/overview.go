package app

import (
	"slices"
	"strings"

	"majordomus/internal/analytics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
)

// buildOverview returns the sections of the HTML report. sums is the combination of parts, one for each of
// sources, and must have the keys day, model and team. evaluations come from evaluateAllTasks.
// A plan and a team's limits are shown only for one repository.
func buildOverview(sources []reportSource, evaluations []taskEvaluation, parts []summary.Part, sums *summary.Summary, infos map[string]tasks.Info) (overview *result.Overview, err error) {
	overview = &result.Overview{
		Tasks: infos, ByTask: sums.BuildTable(infos, summary.ByTask), ByDay: sums.BuildTable(infos, summary.ByDay), ByModel: sums.BuildTable(infos, summary.ByModel),
	}
	if len(sums.Teams) > 0 {
		overview.ByTeam = sums.BuildTable(infos, summary.ByTeam)
	}
	for i, source := range sources {
		qualifyTask := func(name string) string { return sums.Qualify(source.name, summary.ByTask, name) }
		if err := addBudgets(overview, source, evaluations[i], parts[i].Summary, qualifyTask); err != nil {
			return nil, locateError(err, source.repo, len(sources))
		}
	}
	if len(sources) > 1 {
		return overview, nil
	}
	inputs := sources[0].inputs
	if len(sums.Teams) > 0 {
		end := inputs.Now
		if sums.Until != 0 {
			end = min(end, sums.Until-1)
		}
		overview.TeamVerdicts, err = evaluate.CheckTeamsAt(inputs, end)
		if err != nil {
			return nil, err
		}
	}
	overview.Plan, err = inputs.Head.LoadAll()
	if overview.Plan != nil {
		overview.PlanFailures = slices.DeleteFunc(overview.Plan.Validate(), func(f finding.Finding) bool { return f.Level != finding.Fail })
	}
	return overview, err
}

// addBudgets adds the exemptions and the evaluated tasks of source, whose summary is sums, under the names that qualifyTask gives them.
func addBudgets(overview *result.Overview, source reportSource, evaluation taskEvaluation, sums *summary.Summary, qualifyTask func(name string) string) error {
	exemptions, err := source.inputs.Exemptions("")
	if err != nil {
		return err
	}
	for _, exemption := range exemptions {
		if sums.Task == nil || sums.Task.String() == exemption.Task {
			listed := describeListedExemption(source.inputs, exemption)
			listed.Task = qualifyTask(listed.Task)
			overview.Exemptions = append(overview.Exemptions, listed)
		}
	}
	var namesByCost []string
	for _, row := range sums.BuildTable(nil, summary.ByTask).Rows {
		namesByCost = append(namesByCost, row.Key)
	}
	err = analytics.AddDrivers(evaluation.inputs, evaluation.Tasks, namesByCost, evaluation.getMergeTimes)
	// An earlier use of a branch name has a suffix.
	qualifyLabel := func(label string) string {
		name, _, _ := strings.Cut(label, "~")
		return qualifyTask(name) + label[len(name):]
	}
	for _, task := range evaluation.Tasks {
		task.ID = qualifyLabel(task.ID)
		overview.Evaluation.Tasks = append(overview.Evaluation.Tasks, task)
	}
	for _, verdict := range evaluation.Verdicts {
		verdict.Task = qualifyLabel(verdict.Task)
		overview.Evaluation.Verdicts = append(overview.Evaluation.Verdicts, verdict)
	}
	overview.Evaluation.Findings = append(overview.Evaluation.Findings, evaluation.Findings...)
	return err
}

// taskEvaluation is the evaluation of every task of one repository, and what it was made from.
type taskEvaluation struct {
	result.Evaluation
	inputs        evaluate.Inputs
	getMergeTimes func() (tasks.MergeTimes, error)
}

// evaluateAllTasks evaluates every task of each of sources as "check --all" does. Calling it before
// the ledgers are summed frees its cells before the sums take their memory.
func evaluateAllTasks(sources []reportSource) (evaluations []taskEvaluation, err error) {
	for _, source := range sources {
		e := taskEvaluation{inputs: source.inputs, getMergeTimes: newMergeTimesLoader(source.repo, source.inputs.Basis.Base)}
		e.inputs.Now = 0 // A check has no clock, and applies no pending exemption.
		// With an empty change, only the tasks are evaluated.
		options := evaluate.CheckOptions{All: true, MergeTimes: e.getMergeTimes}
		e.Evaluation, err = evaluate.Check(e.inputs, evaluate.Change{AddedSegments: ledger.Segments{}}, options)
		if err != nil {
			return nil, locateError(err, source.repo, len(sources))
		}
		evaluations = append(evaluations, e)
	}
	return evaluations, nil
}
