package issues

import (
	"slices"
	"time"
)

// Status is the lifecycle state of an issue or a milestone. It is derived, never stored.
type Status string

// READY applies only to issues, PLANNED and SUPERSEDED only to milestones.
const (
	StatusReady      Status = "READY"
	StatusBlocked    Status = "BLOCKED"
	StatusActive     Status = "ACTIVE"
	StatusVerify     Status = "VERIFY"
	StatusDone       Status = "DONE"
	StatusCancelled  Status = "CANCELLED"
	StatusPlanned    Status = "PLANNED"
	StatusSuperseded Status = "SUPERSEDED"
)

// IsClosed reports whether no work remains.
func (s Status) IsClosed() bool {
	return s == StatusDone || s == StatusCancelled || s == StatusSuperseded
}

func (s Status) isStarted() bool { return s == StatusActive || s == StatusVerify || s == StatusDone }

// IsStarted reports whether the issue's own record shows that work on it has begun or is done. i may be nil.
func (i *Issue) IsStarted() bool { return i != nil && i.computeBaseStatus().isStarted() }

// computeBaseStatus returns the status of i from its own record, ignoring dependencies.
func (i *Issue) computeBaseStatus() Status {
	isCompleted := i.hasValidStamp(TransitionDone)
	switch {
	case i.IsBroken:
		return StatusBlocked
	case i.Cancelled:
		return StatusCancelled
	case i.ExternalStatus != "":
		return i.ExternalStatus
	case isCompleted && len(i.ListMissingEvidence()) == 0:
		return StatusDone
	case isCompleted || i.hasValidStamp(TransitionVerify):
		return StatusVerify
	case i.hasValidStamp(TransitionStart):
		return StatusActive
	}
	return StatusReady
}

func (p *Plan) deriveIssueStatuses() {
	for index, issue := range p.issues.records {
		state := &p.issueStates[index]
		state.baseStatus = issue.computeBaseStatus()
		state.status = state.baseStatus
	}
	for index, issue := range p.issues.records {
		state := &p.issueStates[index]
		if state.status != StatusReady && state.status != StatusBlocked {
			continue
		}
		state.blockers = p.listOpenDependencies(index)
		if issue.ExternalStatus == StatusBlocked {
			state.blockers = append(state.blockers, "status:"+issue.ExternalStatusName)
		}
		if issue.isDeferredAt(p.now) {
			state.blockers = append(state.blockers, "deferred:"+issue.DeferredUntil)
		}
		if len(state.blockers) > 0 {
			state.status = StatusBlocked
		}
	}
}

func (i *Issue) isDeferredAt(now time.Time) bool {
	if i.DeferredUntil == "" {
		return false
	}
	until, err := time.Parse(time.RFC3339, i.DeferredUntil)
	return err != nil || until.After(now)
}

// listOpenDependencies returns the IDs of the dependencies that block the issue at index.
// In Backlog.md an unknown dependency blocks.
func (p *Plan) listOpenDependencies(index int) (ids []string) {
	if p.format == Beads {
		return slices.Clone(p.issues.records[index].ExternalBlockers)
	}
	for _, dependency := range p.issues.dependencies[index] {
		if p.issueStates[dependency].status != StatusDone {
			ids = append(ids, p.issues.records[dependency].ID)
		}
	}
	if p.format == Backlog {
		for _, id := range p.issues.records[index].DependsOn {
			if _, ok := p.issues.resolveReference(id); !ok {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// computeBaseStatus returns the status of m from its own record and its issues, ignoring dependencies.
func (m *Milestone) computeBaseStatus(issueStatuses []Status) Status {
	hasEvidence := len(m.ListMissingEvidence()) == 0
	hasOpenIssue := slices.ContainsFunc(issueStatuses, func(status Status) bool { return !status.IsClosed() })
	isAllDone := !hasOpenIssue && slices.Contains(issueStatuses, StatusDone)
	switch {
	case m.Cancelled:
		return StatusCancelled
	case m.SupersededBy != "":
		return StatusSuperseded
	case hasEvidence && (isAllDone || len(issueStatuses) == 0 && len(m.EvidenceRequired) > 0):
		return StatusDone
	case isAllDone:
		return StatusVerify
	case slices.ContainsFunc(issueStatuses, Status.isStarted):
		return StatusActive
	case len(issueStatuses) > 0 && !slices.Contains(issueStatuses, StatusReady):
		return StatusBlocked
	}
	return StatusPlanned
}

// deriveMilestoneStatuses also blocks the open issues of each milestone that has an unfinished dependency.
func (p *Plan) deriveMilestoneStatuses() {
	for index, milestone := range p.milestones.records {
		state := &p.milestoneStates[index]
		var issueStatuses []Status
		for _, issueIndex := range state.issueIndexes {
			issueStatuses = append(issueStatuses, p.issueStates[issueIndex].status)
		}
		state.baseStatus = milestone.computeBaseStatus(issueStatuses)
		state.status = state.baseStatus
	}
	for _, index := range p.milestones.topologicalOrder {
		state := &p.milestoneStates[index]
		for _, dependency := range p.milestones.dependencies[index] {
			if p.milestoneStates[dependency].status != StatusDone {
				state.blockers = append(state.blockers, p.milestones.records[dependency].ID)
			}
		}
		if len(state.blockers) == 0 {
			continue
		}
		if state.status != StatusCancelled && state.status != StatusSuperseded {
			state.status = StatusBlocked
		}
		for _, issueIndex := range state.issueIndexes {
			if issue := &p.issueStates[issueIndex]; !issue.status.IsClosed() {
				issue.status = StatusBlocked
				issue.blockers = append(p.listOpenDependencies(issueIndex), "milestone:"+p.milestones.records[index].ID)
			}
		}
	}
}
