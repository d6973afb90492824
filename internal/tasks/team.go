package tasks

import (
	"slices"

	"majordomus/economics"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// FindTeam returns the team of a cell that otherTasks claim too, or nil.
func FindTeam(teams policy.Teams, cell economics.Cell, otherTasks []usage.Task) *policy.Team {
	names := []string{cell.Labels.Task.Name}
	for _, task := range otherTasks {
		names = append(names, task.Name)
	}
	return teams.Find(cell.Labels.Author, names...)
}

// TeamSet groups usage by team. Every request and event is in exactly one group.
type TeamSet struct {
	// Corruptions may contain any team's usage.
	Corruptions []*ledger.Corruption

	teams  policy.Teams
	byTeam map[*policy.Team]*Usage
	// lastLabels are those of the last cell with one task, which belongs to lastUsage. Adjacent cells usually share their labels.
	lastLabels *usage.Labels
	lastUsage  *Usage
}

// NewTeamSet returns an empty TeamSet.
func NewTeamSet(teams policy.Teams) *TeamSet {
	return &TeamSet{teams: teams, byTeam: map[*policy.Team]*Usage{}}
}

// Get returns the usage of team, which may be empty. nil is the usage that belongs to no team.
func (s *TeamSet) Get(team *policy.Team) *Usage {
	if s.byTeam[team] == nil {
		s.byTeam[team] = &Usage{}
	}
	return s.byTeam[team]
}

// AddCell adds a cell that otherTasks claim too.
func (s *TeamSet) AddCell(cell economics.Cell, otherTasks []usage.Task) {
	if cell.Labels != s.lastLabels || len(otherTasks) > 0 {
		s.lastUsage = s.Get(FindTeam(s.teams, cell, otherTasks))
	}
	s.lastLabels = cell.Labels
	if len(otherTasks) > 0 {
		s.lastLabels = nil
	}
	s.lastUsage.Cells = append(s.lastUsage.Cells, cell)
}

// AddUsage adds the cells, events and corruptions of u.
func (s *TeamSet) AddUsage(u *Usage) {
	for _, cell := range u.Cells {
		s.AddCell(cell, nil)
	}
	for _, event := range u.Events {
		own := s.Get(s.teams.Find(event.Author, event.Task))
		own.Events = append(own.Events, event)
	}
	s.Corruptions = append(s.Corruptions, u.Corruptions...)
}

// AddRecords adds the requests, events and corruptions of records.
func (s *TeamSet) AddRecords(records *ledger.RecordSet) {
	for r := range records.Requests.All() {
		s.AddCell(economics.Cell{Request: r}, records.Requests.ListOtherTasks(r))
	}
	s.AddUsage(&Usage{Events: records.Events, Corruptions: records.Corruptions})
}

// SortByTime sorts the cells of each team.
func (s *TeamSet) SortByTime() {
	for _, u := range s.byTeam {
		u.SortByTime()
	}
}

// SliceByTime applies [Usage.SliceByTime] to each team.
func (s *TeamSet) SliceByTime(from, to usage.Instant) *TeamSet {
	sliced := NewTeamSet(s.teams)
	for team, u := range s.byTeam {
		sliced.byTeam[team] = u.SliceByTime(from, to)
	}
	return sliced
}

// ListSpendTimes returns the sorted, distinct times of the requests and commitments of team. An event of
// kind usage stands for a task's second claim on a request, and counts too.
func (s *TeamSet) ListSpendTimes(team *policy.Team) []usage.Instant {
	timestamps := s.Get(team).BuildHistory(nil).ListTimestamps()
	for _, claim := range s.Get(team).ListEvents(ledger.KindUsage) {
		timestamps = append(timestamps, claim.Time)
	}
	slices.Sort(timestamps)
	return slices.Compact(timestamps)
}
