package issues

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
)

// Plan contains all records and the state derived from them. It does not modify
// the records, and is safe for concurrent use.
//
// A method that takes an id matches it exactly, or else case-insensitively if
// that is unambiguous. For an unknown id it returns the zero value.
type Plan struct {
	format          Format
	issues          *graph[*Issue]
	milestones      *graph[*Milestone]
	issueStates     []issueState     // parallel to issues.records
	milestoneStates []milestoneState // parallel to milestones.records
	parseFindings   []finding.Finding
	now             time.Time // zero unless set by [Plan.AtTime]
}

type issueState struct {
	status     Status
	baseStatus Status // ignores blockers
	blockers   []string
	milestone  *Milestone
}

type milestoneState struct {
	status       Status
	baseStatus   Status // ignores blockers
	blockers     []string
	issueIndexes []int
}

// NewPlan combines files, in any order, into a plan. Apart from sorting the IDs,
// it takes time linear in the number of records and dependencies.
func NewPlan(files []*File) *Plan {
	p := &Plan{format: Native}
	issues := make([]*Issue, 0, len(files))
	var milestones []*Milestone
	for _, file := range files {
		issues = append(issues, file.Issues...)
		milestones = append(milestones, file.Milestones...)
		p.parseFindings = append(p.parseFindings, file.Findings...)
	}
	if len(issues) > 0 {
		p.format = cmp.Or(issues[0].Format, Native)
	} else if len(milestones) > 0 {
		p.format = cmp.Or(milestones[0].Format, Native)
	}
	p.issues = newGraph(p.format, issues)
	p.milestones = newGraph(p.format, milestones)
	p.deriveStates()
	return p
}

// AtTime returns the plan with the deferrals that have ended by now released. Those of [NewPlan] are all pending. p may be nil.
func (p *Plan) AtTime(now time.Time) *Plan {
	hasEnded := func(issue *Issue) bool { return issue.isDeferredAt(p.now) && !issue.isDeferredAt(now) }
	if p == nil || p.format != Beads || !slices.ContainsFunc(p.issues.records, hasEnded) {
		return p
	}
	later := *p
	later.now = now
	later.deriveStates()
	return &later
}

func (p *Plan) deriveStates() {
	p.issueStates = make([]issueState, len(p.issues.records))
	p.milestoneStates = make([]milestoneState, len(p.milestones.records))
	p.assignMilestones()
	p.deriveIssueStatuses()
	p.deriveMilestoneStatuses()
}

// assignMilestones links issues and milestones. Backlog.md may refer to a milestone by title.
func (p *Plan) assignMilestones() {
	indexByTitle := map[string]int{}
	if p.format == Backlog {
		for index, milestone := range p.milestones.records {
			indexByTitle[strings.ToLower(milestone.Title)] = index
		}
	}
	for issueIndex, issue := range p.issues.records {
		index, ok := p.milestones.resolveReference(issue.Milestone)
		if !ok {
			index, ok = indexByTitle[strings.ToLower(issue.Milestone)]
		}
		if ok && issue.Milestone != "" {
			p.issueStates[issueIndex].milestone = p.milestones.records[index]
			p.milestoneStates[index].issueIndexes = append(p.milestoneStates[index].issueIndexes, issueIndex)
		}
	}
}

// Format returns the format of the plan's files.
func (p *Plan) Format() Format { return p.format }

// Issues returns the issues, sorted by ID.
func (p *Plan) Issues() []*Issue { return slices.Clone(p.issues.records) }

// FindIssue returns the issue id, or nil.
func (p *Plan) FindIssue(id string) *Issue { return findByID(p.issues, id, p.issues.records) }

// GetIssueStatus returns the status of the issue id.
func (p *Plan) GetIssueStatus(id string) Status { return findByID(p.issues, id, p.issueStates).status }

// GetWave returns the length of the longest dependency chain below the issue id, ignoring edges inside cycles.
func (p *Plan) GetWave(id string) int { return findByID(p.issues, id, p.issues.depths) }

// ListBlockers returns the blockers of the issue id: issue IDs, followed by "milestone:ID"
// if its milestone is blocked, or "status:NAME" if its Backlog.md or beads status blocks it. beads adds
// "parent:ID", "type:NAME", "ephemeral", "pinned" and "deferred:TIME".
func (p *Plan) ListBlockers(id string) []string {
	return slices.Clone(findByID(p.issues, id, p.issueStates).blockers)
}

// ListDependents returns the sorted IDs of the issues that depend on the issue id.
func (p *Plan) ListDependents(id string) []string { return p.issues.listDependentIDs(id) }

// FindIssueMilestone returns the milestone of the issue id, or nil.
func (p *Plan) FindIssueMilestone(id string) *Milestone {
	return findByID(p.issues, id, p.issueStates).milestone
}

// Milestones returns the milestones, sorted by ID.
func (p *Plan) Milestones() []*Milestone { return slices.Clone(p.milestones.records) }

// FindMilestone returns the milestone id, or nil.
func (p *Plan) FindMilestone(id string) *Milestone {
	return findByID(p.milestones, id, p.milestones.records)
}

// GetMilestoneStatus returns the status of the milestone id.
func (p *Plan) GetMilestoneStatus(id string) Status {
	return findByID(p.milestones, id, p.milestoneStates).status
}

// GetRank is [Plan.GetWave] for a milestone.
func (p *Plan) GetRank(id string) int { return findByID(p.milestones, id, p.milestones.depths) }

// ListMilestoneBlockers returns the IDs of the dependencies of the milestone id that are not DONE. It is never nil.
func (p *Plan) ListMilestoneBlockers(id string) []string {
	return append([]string{}, findByID(p.milestones, id, p.milestoneStates).blockers...)
}

// ListMilestoneDependents is [Plan.ListDependents] for a milestone.
func (p *Plan) ListMilestoneDependents(id string) []string { return p.milestones.listDependentIDs(id) }

// ListMilestoneIssues returns the issues of the milestone id, sorted by ID.
func (p *Plan) ListMilestoneIssues(id string) (issues []*Issue) {
	for _, index := range findByID(p.milestones, id, p.milestoneStates).issueIndexes {
		issues = append(issues, p.issues.records[index])
	}
	return issues
}

// NewUnknownIssueError returns the error for an unknown issue id.
func (p *Plan) NewUnknownIssueError(id string) *finding.Error {
	if milestone := p.FindMilestone(id); milestone != nil {
		return finding.Errorf("%s is a milestone, but this command requires an issue", milestone.ID).
			WithFix(finding.FormatCommand("majordomus", "plan", "list", "--milestone", milestone.ID))
	}
	return finding.Errorf("the plan has no issue %q", id).WithFix(p.issues.newSuggester().suggestFix(id, "", "majordomus plan list"))
}

// NewUnknownMilestoneError returns the error for an unknown milestone id.
func (p *Plan) NewUnknownMilestoneError(id string) *finding.Error {
	return finding.Errorf("the plan has no milestone %q", id).WithFix(p.milestones.newSuggester().suggestFix(id, "", "majordomus plan roadmap"))
}

// NewUnknownRecordError returns the error for an id that matches neither an issue nor a milestone.
func (p *Plan) NewUnknownRecordError(id string) *finding.Error {
	milestoneFix := p.milestones.newSuggester().suggestFix(id, "", "majordomus plan list")
	return finding.Errorf("the plan has no issue or milestone %q", id).WithFix(p.issues.newSuggester().suggestFix(id, "", milestoneFix))
}

// BuildRoadmap returns the milestones sorted by rank, order and ID.
func (p *Plan) BuildRoadmap() []*Milestone {
	return slices.SortedStableFunc(slices.Values(p.milestones.records), func(a, b *Milestone) int {
		return cmp.Or(p.GetRank(a.ID)-p.GetRank(b.ID), cmp.Compare(a.Order, b.Order))
	})
}

// FindActiveMilestone returns the roadmap's first ACTIVE milestone, or else its first open one, or else nil.
func (p *Plan) FindActiveMilestone() (firstOpen *Milestone) {
	for _, milestone := range p.BuildRoadmap() {
		switch status := p.GetMilestoneStatus(milestone.ID); {
		case status == StatusActive:
			return milestone
		case firstOpen == nil && !status.IsClosed():
			firstOpen = milestone
		}
	}
	return firstOpen
}

// ListNextIssues returns the READY issues in the recommended order: those of the active
// milestone first, and then by wave, priority and ID.
func (p *Plan) ListNextIssues() []*Issue {
	active := p.FindActiveMilestone()
	rankMilestone := func(issue *Issue) int {
		if active == nil || p.FindIssueMilestone(issue.ID) == active {
			return 0
		}
		return 1
	}
	ready := slices.DeleteFunc(p.Issues(), func(issue *Issue) bool { return p.GetIssueStatus(issue.ID) != StatusReady })
	slices.SortStableFunc(ready, func(a, b *Issue) int {
		return cmp.Or(rankMilestone(a)-rankMilestone(b), p.GetWave(a.ID)-p.GetWave(b.ID), a.rankPriority()-b.rankPriority())
	})
	return ready
}

// rankPriority returns 0 for the highest priority. An unknown priority ranks last.
func (i *Issue) rankPriority() int {
	priorities := []string{"p0", "p1", "p2"}
	switch i.Format {
	case Backlog:
		priorities = []string{"high", "medium", "low"}
	case Beads:
		priorities = append(priorities, "p3", "p4")
	}
	if rank := slices.Index(priorities, strings.ToLower(i.Priority)); rank >= 0 {
		return rank
	}
	return len(priorities)
}

// FindCriticalPath returns the IDs of the longest chain of open issues, dependencies first. Lower IDs win ties.
func (p *Plan) FindCriticalPath() []string {
	if len(p.issueStates) == 0 {
		return nil
	}
	lengths := make([]int, len(p.issueStates)) // of the longest chain that ends at each issue
	previous := make([]int, len(p.issueStates))
	for _, index := range p.issues.topologicalOrder {
		if p.issueStates[index].status.IsClosed() {
			continue
		}
		lengths[index] = 1
		for _, dependency := range p.issues.dependencies[index] {
			isBetter := cmp.Or(lengths[dependency]+1-lengths[index], previous[index]-dependency) > 0
			if isBetter && !p.issues.isSameComponent(index, dependency) {
				lengths[index] = lengths[dependency] + 1
				previous[index] = dependency
			}
		}
	}
	path := make([]string, slices.Max(lengths))
	index := slices.Index(lengths, len(path))
	for i := range slices.Backward(path) {
		path[i] = p.issues.records[index].ID
		index = previous[index]
	}
	return path
}
