package issues

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
)

// Codes of findings that make a plan invalid.
const (
	Schema                     finding.Code = "schema"
	DuplicateID                finding.Code = "duplicate_id"
	SelfDependency             finding.Code = "self_dependency"
	UnknownDependency          finding.Code = "unknown_dependency"
	Cycle                      finding.Code = "cycle"
	NoMilestone                finding.Code = "no_milestone"
	UnknownMilestone           finding.Code = "unknown_milestone"
	NoAcceptance               finding.Code = "no_acceptance"
	NoValidation               finding.Code = "no_validation"
	StampWithoutEvent          finding.Code = "stamp_without_event"
	PrematureExecution         finding.Code = "premature_execution"
	MilestoneSelfDependency    finding.Code = "milestone_self_dependency"
	MilestoneUnknownDependency finding.Code = "milestone_unknown_dependency"
	MilestoneCycle             finding.Code = "milestone_cycle"
	MilestonePremature         finding.Code = "milestone_premature"
)

// Codes of warnings.
const (
	DuplicateDependency          finding.Code = "duplicate_dependency"
	CancelledDependency          finding.Code = "cancelled_dependency"
	NoEvidenceRequired           finding.Code = "no_evidence_required"
	EvidenceMissing              finding.Code = "evidence_missing"
	MilestoneDuplicateDependency finding.Code = "milestone_duplicate_dependency"
	MilestoneEvidenceMissing     finding.Code = "milestone_evidence_missing"
	EmptyMilestone               finding.Code = "empty_milestone"
	MisnamedRecord               finding.Code = "record_misnamed"
	ScopeConflict                finding.Code = "scope_conflict"
)

// Validate returns all findings about the plan, sorted. The code, subject and message of
// a FAIL contain no line number or suggestion, so they are comparable between revisions.
func (p *Plan) Validate() []finding.Finding {
	return finding.Sort(slices.Concat(
		p.parseFindings,
		p.validateUniqueIDs(),
		p.issues.validateEdges("an issue", SelfDependency, UnknownDependency, DuplicateDependency),
		p.issues.validateCycles(Cycle),
		p.milestones.validateEdges("a milestone", MilestoneSelfDependency, MilestoneUnknownDependency, MilestoneDuplicateDependency),
		p.milestones.validateCycles(MilestoneCycle),
		p.validateMilestoneReferences(),
		p.validateScopes(),
		p.validateMilestones(),
		p.validateExecutionOrder(),
	))
}

// IsConsistent reports whether statuses and waves are reliable: every record parsed without errors and
// the dependencies are well defined. It is much cheaper than [Plan.Validate], which lists the causes.
func (p *Plan) IsConsistent() bool {
	isParseError := func(f finding.Finding) bool { return f.Level == finding.Fail && f.Code == Schema }
	return !slices.ContainsFunc(p.parseFindings, isParseError) && p.issues.isConsistent() && p.milestones.isConsistent()
}

// validateFields returns the findings about a native issue that do not depend on other records.
func (i *Issue) validateFields(root *yaml.Node) (findings []finding.Finding) {
	addFinding := func(level finding.Level, code finding.Code, key, message, fix string) {
		findings = append(findings, i.newFinding(level, code, FindKeyLine(root, key), i.ID+" "+message, fix))
	}
	for _, transition := range ListTransitions() {
		if stamp, isValid := i.GetStamp(transition); stamp != "" && !isValid {
			stampKey, sealKey := transition.getKeys()
			message := fmt.Sprintf("has %s %s with no matching %s seal, so the timestamp is ignored", stampKey, stamp, sealKey)
			addFinding(finding.Fail, StampWithoutEvent, stampKey, message, "remove the timestamp, then run "+transition.formatCommand(i.ID))
		}
	}
	if i.Cancelled {
		return findings
	}
	if len(i.AcceptanceCriteria) == 0 {
		addFinding(finding.Fail, NoAcceptance, "acceptance_criteria",
			"has no acceptance criteria", "list the conditions for completion under acceptance_criteria")
	}
	if len(i.Validation) == 0 {
		addFinding(finding.Fail, NoValidation, "validation", "has no validation command", "add a command that checks the work under validation")
	}
	if len(i.EvidenceRequired) == 0 {
		addFinding(finding.Warn, NoEvidenceRequired, "evidence_required",
			"requires no evidence, so it can be finished without any", "list a token such as tests under evidence_required")
	}
	if missing := i.ListMissingEvidence(); len(missing) > 0 && i.hasValidStamp(TransitionDone) {
		addFinding(finding.Warn, EvidenceMissing, "evidence_required",
			"is marked as done without evidence for "+strings.Join(missing, ", "), i.FormatEvidenceCommand(missing[0]))
	}
	return findings
}

func (p *Plan) validateUniqueIDs() (findings []finding.Finding) {
	var records []*Record
	for _, issue := range slices.Concat(p.issues.records, p.issues.duplicates) {
		records = append(records, &issue.Record)
	}
	for _, milestone := range slices.Concat(p.milestones.records, p.milestones.duplicates) {
		records = append(records, &milestone.Record)
	}
	firstByID := make(map[string]*Record, len(records))
	for _, record := range slices.Backward(records) {
		firstByID[p.format.NormalizeID(record.ID)] = record
	}
	for _, record := range records {
		for _, id := range []string{record.ID, record.DeclaredID} {
			if id == "" {
				continue
			}
			if first := firstByID[p.format.NormalizeID(id)]; first != nil && first != record {
				message := fmt.Sprintf("the id %s is used twice, in %s and %s", id, first.Path, record.Path)
				if first.Path == record.Path {
					message = fmt.Sprintf("the id %s is used twice in %s", id, record.Path)
				}
				fix := "give one of them another id; the other is at " + finding.FormatLocation(first.Path, first.Lines.ID)
				findings = append(findings, record.newFinding(finding.Fail, DuplicateID, 0, message, fix))
			}
		}
	}
	return findings
}

// validateMilestoneReferences reports issues that belong to no milestone. In Backlog.md a milestone is
// a free-form label that may be archived, so an unknown one is only a warning, and only on open issues.
func (p *Plan) validateMilestoneReferences() (findings []finding.Finding) {
	suggester := p.milestones.newSuggester()
	hasMilestones := len(p.milestones.records) > 0
	for index, issue := range p.issues.records {
		addFinding := func(level finding.Level, code finding.Code, message, fix string) {
			findings = append(findings, issue.newFinding(level, code, issue.Lines.Milestone, issue.ID+" "+message, fix))
		}
		addUnknownMilestone := func(level finding.Level) {
			addFinding(level, UnknownMilestone, "refers to the milestone "+issue.Milestone+", which is not in the plan",
				suggester.suggestFix(issue.Milestone, "", "correct the name, or add the milestone"))
		}
		switch state := p.issueStates[index]; {
		case state.milestone != nil || issue.IsBroken:
		case p.format == Native && issue.Milestone != "":
			addUnknownMilestone(finding.Fail)
		case p.format == Native && hasMilestones:
			addFinding(finding.Fail, NoMilestone, "belongs to no milestone", `add "milestone:" with an id from majordomus plan roadmap`)
		case issue.Milestone != "" && hasMilestones && !state.status.IsClosed():
			addUnknownMilestone(finding.Warn)
		}
	}
	return findings
}

// validateExecutionOrder reports native issues that started before their dependencies finished,
// or that can never start. Other formats store their own statuses and have their own rules.
func (p *Plan) validateExecutionOrder() (findings []finding.Finding) {
	for index, issue := range p.issues.records {
		if p.format != Native || issue.Cancelled {
			continue
		}
		isStarted := p.issueStates[index].baseStatus.isStarted()
		for i, id := range issue.DependsOn {
			dependency, ok := p.issues.resolveReference(id)
			if !ok || dependency == index || p.issues.records[dependency].IsBroken {
				continue
			}
			if p.issueStates[dependency].status == StatusCancelled {
				findings = append(findings, issue.newFinding(finding.Warn, CancelledDependency, issue.findDependencyLine(i),
					fmt.Sprintf("%s depends on %s, which is cancelled and blocks it permanently", issue.ID, id),
					"remove the dependency, or name the issue that replaces it"))
			}
			if isStarted && p.issueStates[dependency].status != StatusDone {
				findings = append(findings, issue.newFinding(finding.Fail, PrematureExecution, issue.findDependencyLine(i),
					fmt.Sprintf("%s was started although its dependency %s is not done", issue.ID, id),
					"finish "+id+" first, or remove the dependency"))
			}
		}
		if blockers := p.ListMilestoneBlockers(issue.Milestone); isStarted && p.issueStates[index].milestone != nil && len(blockers) > 0 {
			findings = append(findings, issue.newFinding(finding.Fail, PrematureExecution, issue.Lines.Milestone,
				fmt.Sprintf("%s was started although its milestone %s is blocked", issue.ID, issue.Milestone),
				"finish the milestone "+blockers[0]+" first, or move the issue to another milestone"))
		}
	}
	return findings
}

func (p *Plan) validateMilestones() (findings []finding.Finding) {
	for index, milestone := range p.milestones.records {
		addFinding := func(level finding.Level, code finding.Code, line int, message, fix string) {
			findings = append(findings, milestone.newFinding(level, code, line, milestone.ID+" "+message, fix))
		}
		state := p.milestoneStates[index]
		if len(state.blockers) > 0 && state.baseStatus.isStarted() {
			addFinding(finding.Fail, MilestonePremature, milestone.findDependencyLine(0),
				"was started although a milestone that it depends on is not done",
				"finish "+strings.Join(state.blockers, ", ")+" first, or remove the dependency")
		}
		if state.baseStatus == StatusVerify {
			missing := milestone.ListMissingEvidence()
			addFinding(finding.Warn, MilestoneEvidenceMissing, milestone.Lines.EvidenceRequired,
				"has every issue done, but no evidence for "+strings.Join(missing, ", "), milestone.FormatEvidenceCommand(missing[0]))
		}
		if len(state.issueIndexes) == 0 && len(state.blockers) == 0 && !state.baseStatus.IsClosed() && !milestone.IsBroken {
			addFinding(finding.Warn, EmptyMilestone, 0, "has no issues", "assign an issue to this milestone, or cancel it")
		}
	}
	return findings
}

// FindingKey identifies a finding of [Plan.Validate] across revisions, independently of line numbers.
type FindingKey struct {
	code             finding.Code
	subject, message string
}

// NewFindingKey returns the identity of f. A scope conflict is identified by its path alone, whichever issues it involves.
func NewFindingKey(f finding.Finding) FindingKey {
	if f.Code == ScopeConflict {
		f.Message = ""
	}
	return FindingKey{f.Code, f.Subject, f.Message}
}

// CollectFindingKeys returns the set of the identities of findings.
func CollectFindingKeys(findings []finding.Finding) map[FindingKey]bool {
	identities := make(map[FindingKey]bool, len(findings))
	for _, f := range findings {
		identities[NewFindingKey(f)] = true
	}
	return identities
}
