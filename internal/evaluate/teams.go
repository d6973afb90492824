package evaluate

import (
	"slices"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/tasks"
	"majordomus/policy"
	"majordomus/usage"
)

// evaluateTeams evaluates the limits of the teams that the work belongs to.
func evaluateTeams(e *Evaluator, input scopeInput) ([]economics.Verdict, []uncertainty) {
	if len(input.timestamps) == 0 || len(ListEnabled(e.Inputs.Policy.Teams.ListLimits())) == 0 {
		return nil, nil
	}
	return evaluateTeamWindows(e, input, listTeamTimestamps(e, input))
}

// CheckTeamsAt evaluates the limits of every team, over the windows that end at end.
func CheckTeamsAt(inputs Inputs, end usage.Instant) ([]economics.Verdict, error) {
	e := NewEvaluator(inputs)
	timestampsByTeam := map[*policy.Team][]usage.Instant{}
	for _, team := range inputs.Policy.Teams {
		timestampsByTeam[team] = []usage.Instant{end}
	}
	task := &TaskContext{Enforced: true}
	verdicts, uncertainties := evaluateTeamWindows(e, scopeInput{task: task}, timestampsByTeam)
	addVerdicts(e, task, verdicts, uncertainties)
	return e.output.Verdicts, e.Err()
}

func evaluateTeamWindows(e *Evaluator, input scopeInput, timestampsByTeam map[*policy.Team][]usage.Instant) (verdicts []economics.Verdict, _ []uncertainty) {
	teams := e.Inputs.Policy.Teams
	var from, to usage.Instant
	for team, timestamps := range timestampsByTeam {
		if limits := ListEnabled(team.Limits); len(limits) > 0 {
			if start := findEarliestStart(limits, timestamps[0]); to == 0 || start < from {
				from = start
			}
			to = max(to, timestamps[len(timestamps)-1])
		}
	}
	if to == 0 {
		return nil, nil
	}
	if input.task.Task.Name == "" {
		input.task.LastSpentAt = to // unattributed usage has no task context to take it from
	}
	window := e.source.readTeams(from, to)
	for _, team := range teams {
		timestamps := timestampsByTeam[team]
		history := window.Get(team).BuildHistory(e.Inputs.Prices)
		for _, v := range evaluateLimits(history, listSharedLimits(team.Limits, input.isLive), team.Name, timestamps, input.increment) {
			if count := countWithoutAuthor(window.Get(nil), v); count > 0 && len(team.Members) > 0 {
				v.AddNote(finding.FormatCount(count, "request") + " with no recorded author excluded")
			}
			verdicts = append(verdicts, v)
		}
	}
	return verdicts, listCorruptionUncertainties(window.Corruptions)
}

// listTeamTimestamps returns the sorted ends of the windows to evaluate, for each team that the work belongs to.
func listTeamTimestamps(e *Evaluator, input scopeInput) map[*policy.Team][]usage.Instant {
	teams := e.Inputs.Policy.Teams
	timestampsByTeam := map[*policy.Team][]usage.Instant{}
	if input.spent != nil {
		spent := tasks.NewTeamSet(teams)
		spent.AddUsage(input.spent)
		for _, team := range teams {
			timestamps := spent.ListSpendTimes(team)
			switch {
			case len(timestamps) == 0:
			case input.isCurrent:
				timestampsByTeam[team] = input.timestamps
			case input.isHourly:
				timestampsByTeam[team] = thinToHourly(timestamps)
			default:
				timestampsByTeam[team] = timestamps
			}
		}
	}
	if input.isCurrent {
		author := input.author
		if author == "" && e.Inputs.GetAuthor != nil {
			author = e.Inputs.GetAuthor()
		}
		if team := teams.Find(author, input.task.Task.Name); team != nil {
			timestampsByTeam[team] = input.timestamps
		}
	}
	return timestampsByTeam
}

// countWithoutAuthor counts the requests of u in the window of v that were recorded without an author.
func countWithoutAuthor(u *tasks.Usage, v economics.Verdict) int {
	start := v.Limit.FindWindowStart(v.At)
	return tasks.CountRequests(slices.DeleteFunc(slices.Clone(u.Cells), func(c economics.Cell) bool {
		return c.Labels.Author != "" || c.Time <= start || c.Time > v.At
	}))
}
