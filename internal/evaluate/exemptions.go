package evaluate

import (
	"fmt"
	"slices"
	"strings"

	"majordomus/economics"
	"majordomus/internal/approval"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// activeExemption is an exemption that applies in this pass.
type activeExemption struct {
	*policy.Exemption
	authority approval.Authority
}

func newActiveExemption(p *policy.Policy, e Exemption, reviewers map[string]string) activeExemption {
	return activeExemption{e.Exemption, approval.GetExemptionAuthority(p, e.Exemption, e.Merged, reviewers[e.Path])}
}

// exemptionSet looks up exemptions, and reports those that the result depends on.
type exemptionSet struct {
	inputs *Inputs
	output *output
	// assumeApproved applies the exemptions and grants that are still pending.
	assumeApproved bool
	// skippedPending is true once a pending exemption or grant was not applied.
	skippedPending bool

	byTask map[string][]activeExemption
	used   map[*policy.Exemption]bool
	// formerNames has, for each ticket, the branches that its usage was recorded under before they named a ticket.
	formerNames map[string][]string
}

// addFormerName makes the exemptions that were written for branch apply to ticket.
func (s *exemptionSet) addFormerName(ticket, branch string) {
	if ticket == branch || slices.Contains(s.formerNames[ticket], branch) {
		return
	}
	if s.formerNames == nil {
		s.formerNames = map[string][]string{}
	}
	s.formerNames[ticket] = append(s.formerNames[ticket], branch)
	delete(s.byTask, ticket)
}

// acceptsApproval reports whether an exemption or a grant applies in this pass. If the policy
// lists no approvers, a pending one applies to local work, and only the merge waits.
func (s *exemptionSet) acceptsApproval(approved bool) bool {
	isLocal := s.inputs.Now != 0
	accepted := approved || s.assumeApproved || isLocal && len(s.inputs.Policy.Approvers) == 0
	s.skippedPending = s.skippedPending || !accepted
	return accepted
}

// listForTask returns the exemptions that apply to task, approved ones first.
func (s *exemptionSet) listForTask(task string) []activeExemption {
	active, found := s.byTask[task]
	if found {
		return active
	}
	var all []Exemption
	for _, name := range append([]string{task}, s.formerNames[task]...) {
		exemptions, err := s.inputs.Exemptions(name)
		s.output.recordError(err)
		all = append(all, exemptions...)
	}
	for _, exemption := range all {
		if e := newActiveExemption(s.inputs.Policy, exemption, s.inputs.Reviewers); e.authority.Approved {
			active = slices.Insert(active, 0, e)
		} else if s.acceptsApproval(false) {
			active = append(active, e)
		}
	}
	s.byTask[task] = active
	return active
}

// listFor is like list, without the exemptions for another use of a branch's name.
func (s *exemptionSet) listFor(task *TaskContext) []activeExemption {
	return slices.DeleteFunc(slices.Clone(s.listForTask(task.Task.String())), func(e activeExemption) bool { return !task.isCoveredBy(e.Exemption) })
}

// checkTerm reports whether task's last spend is within e's term, and adds a finding if not.
func (s *exemptionSet) checkTerm(task *TaskContext, e activeExemption) bool {
	if task.LastSpentAt > e.ExpiresAt {
		s.reportExpired(e, "usage continued after its expiry at "+formatTime(e.ExpiresAt))
	}
	return task.LastSpentAt <= e.ExpiresAt
}

func (s *exemptionSet) reportExpired(e activeExemption, reason string) {
	s.output.addFindings(finding.Finding{
		Level: finding.Info, Code: result.ExemptionExpired, Subject: e.Task, Path: e.Path,
		Message: fmt.Sprintf("exemption %s no longer applies: %s", e.ID, reason),
	})
}

// markUsed names e in the result.
func (s *exemptionSet) markUsed(e activeExemption) {
	if s.used[e.Exemption] {
		return
	}
	s.used[e.Exemption] = true
	description := e.describe()
	s.output.Exemptions = append(s.output.Exemptions, description)
	s.output.addFindings(finding.Finding{Level: finding.Warn, Code: result.Exempted, Subject: e.Task, Path: e.Path, Message: description.String()})
	if !e.authority.Approved {
		s.output.addPendingApproval(approval.BuildPendingExemptionFinding(s.inputs.Policy, e.Exemption))
	}
}

// raiseLimit raises the maximum of v as far as an exemption of task allows. One of
// peers, the verdicts evaluated with v, must have at least the maximum that it was written for.
func (s *exemptionSet) raiseLimit(task *TaskContext, v *economics.Verdict, peers []economics.Verdict) {
	var best activeExemption
	for _, e := range s.listFor(task) {
		for _, raise := range e.Limits {
			if raise.Limit != v.Limit.Name || raise.To.LessThanOrEqual(v.Max) {
				continue
			}
			isLowered := !slices.ContainsFunc(peers, func(peer economics.Verdict) bool {
				// A ratio's maximum is rounded in the exemption file.
				return peer.Limit.Name == raise.Limit && peer.Limit.Max.RoundUp(6).GreaterThanOrEqual(raise.From)
			})
			if isLowered {
				s.reportExpired(e, fmt.Sprintf("it raised %s from %s, and that limit has since been lowered", raise.Limit, v.Limit.Measure.Format(raise.From)))
			} else if s.checkTerm(task, e) {
				best = e
				v.Max = raise.To
			}
		}
	}
	if best.Exemption == nil {
		return
	}
	s.markUsed(best)
	v.AddNote(fmt.Sprintf("exemption %s raises the limit from %s", best.ID, v.Limit.Measure.Format(v.Limit.Max)))
	if !v.Remaining().IsNegative() {
		v.State = economics.Exempt
	}
}

// excuseUncertainty uses an exemption of task that accepts u, and reports whether there is one.
func (s *exemptionSet) excuseUncertainty(task *TaskContext, u uncertainty) bool {
	for _, e := range s.listFor(task) {
		if u.isAcceptedBy(e.Exemption, s.inputs.Policy.GracePeriod) && s.checkTerm(task, e) {
			s.markUsed(e)
			return true
		}
	}
	return false
}

// reportAdded names every exemption that change adds, used or not. If the policy lists
// approvers, an unapproved one fails the change, because merging would approve it.
func (s *exemptionSet) reportAdded(change Change) {
	p := s.inputs.Policy
	knownTasks := append([]string{s.inputs.Namer.ResolveBranch(change.Branch).Name}, s.inputs.Namer.IssueIDs...)
	for _, added := range change.Exemptions {
		e := newActiveExemption(p, Exemption{Exemption: added}, s.inputs.Reviewers)
		s.output.AddedExemptions = append(s.output.AddedExemptions, e.describe())
		if hasApprovers := len(p.Approvers) > 0; !e.authority.Approved && (hasApprovers || s.output.isRefused()) {
			s.output.addFindings(withLevel(approval.BuildPendingExemptionFinding(p, added), getLevel(hasApprovers)))
		}
		likely := finding.FindClosest(e.Task, knownTasks)
		if likely != "" && !slices.Contains(knownTasks, e.Task) && e.Path != policy.BuildExemptionPath(e.Task, e.ID) {
			s.output.addFindings(finding.Finding{
				Level: finding.Warn, Code: result.ExemptionMisspelled, Subject: e.Task, Path: e.Path,
				Message: fmt.Sprintf("exemption %s is for %q, which is neither an issue nor this branch; did you mean %q?", e.ID, e.Task, likely),
				Fix:     "correct its task field, or recreate it with majordomus budget exempt",
			})
		}
		if !s.used[added] {
			s.output.addFindings(finding.Finding{
				Level: finding.Warn, Code: result.ExemptionAdded, Subject: e.Task, Path: e.Path, Message: "the change adds " + e.describe().String(),
			})
		}
	}
}

// DescribeExemption returns the output form of e under the base's policy p.
func DescribeExemption(p *policy.Policy, e Exemption) result.Exemption {
	return newActiveExemption(p, e, nil).describe()
}

func (e activeExemption) describe() result.Exemption {
	description := result.Exemption{
		ID: e.ID, Task: e.Task, Limits: map[string]string{}, Gaps: e.Gaps, Models: e.Models, Segments: e.Segments,
		Sessions: map[string]string{}, Author: e.Author, Reason: e.Reason, Until: e.ExpiresAt,
		Signed: e.authority.Signer != "", Signer: e.authority.Signer, Approved: e.authority.Approved, Path: e.Path,
		ApprovedBy: e.authority.Reviewer, IsSignatureInvalid: e.authority.IsSignatureInvalid,
	}
	var accepts []string
	for _, raise := range e.Limits {
		measure, _ := policy.FindMeasure(raise.Limit)
		description.Limits[raise.Limit] = raise.To.String()
		accepts = append(accepts, raise.Limit+" up to "+measure.Format(raise.To))
	}
	for _, gap := range e.Gaps {
		accepts = append(accepts, "the gap "+gap)
	}
	for _, model := range e.Models {
		accepts = append(accepts, model+" unpriced")
	}
	if len(e.Segments) > 0 {
		accepts = append(accepts, "the removal of "+finding.FormatCount(len(e.Segments), "segment"))
	}
	for _, move := range e.Sessions {
		description.Sessions[move.Session] = move.To
		accepts = append(accepts, strings.TrimSpace("session "+move.Session+" "+e.SessionRange.String())+" reassigned to "+move.To)
	}
	description.Description = strings.Join(accepts, ", ")
	return description
}
