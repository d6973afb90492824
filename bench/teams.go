//go:build linux

package main

import "strings"

// prepareTeamRows writes the inputs of [listTeamRows].
func prepareTeamRows() {
	smallRepo.generateRepo()
	const teams = "  tickets: [github, jira]\n  teams:\n" +
		"    platform: {members: [bench@example.com, developer0@example.com, developer1@example.com], calendar_month_usd: 100M}\n"
	writeFile(current.getPath("teams.yaml"), []byte(strings.Replace(benchPolicy, "budgets:\n", "budgets:\n"+teams, 1)))
}

// listTeamRows returns the rows for teams, milestone budgets, and reports over people and repositories.
func listTeamRows() []commandRow {
	withSecondRepo := commandRow{"`report --by repository` with a second, small repository", func(s liveSession) command {
		return s.newCommand("report", "--by", "repository", "--repo", ".", "--repo", s.build.getPath(smallRepo.name))
	}}
	return []commandRow{
		newRow("check --policy " + current.getPath("teams.yaml")).withLabel("`check` with a team's calendar month").withoutCache(),
		newRow("check --base budgeted --head budgeted-work").withLabel("`check` with a milestone's budget").withoutCache(),
		newRow("budget backtest --policy " + current.getPath("teams.yaml")).withLabel("`budget backtest` with a team"),
		newRow("report --by author"),
		newRow("report --by team,week"),
		withSecondRepo,
	}
}
