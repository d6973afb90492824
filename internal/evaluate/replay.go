package evaluate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"majordomus/economics"
	"majordomus/internal/approval"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// replayActions evaluates the actions and grants in added again, under the base's policy.
// Rules apply to every change; limits can refuse only if enforced is true.
func replayActions(e *Evaluator, added *tasks.Usage, enforced bool) {
	p := e.Inputs.Policy
	charged := approval.Log(added.Events).Filter(func(event ledger.Event) bool {
		return event.Kind == ledger.ExecutionStarted || event.Kind == ledger.ApprovalGranted
	})
	if len(charged) == 0 {
		return
	}
	var names []string
	classes := map[string]policy.Class{}
	for _, event := range charged {
		class := p.FindClass(event.Action.Class)
		names = append(names, event.Task)
		classes[class.Pattern] = class
	}
	slices.Sort(names)
	names = slices.Compact(names)
	actions, corruptions := e.Reader.readActions(names, slices.Collect(maps.Values(classes)), listActionTimestamps(charged))
	replayStarts(e, charged.FilterKind(ledger.ExecutionStarted), actions, corruptions, enforced)
	actionsByRequest := actions.GroupBy(approval.GetRequest)
	for _, grant := range charged.FilterKind(ledger.ApprovalGranted) {
		// Merging an unsigned grant would approve it, bypassing the approvers.
		if p.HasSigners() && !actionsByRequest[grant.Action.Request].IsResolved(p, grant) {
			e.output.addFindings(withLevel(approval.BuildPendingGrantFinding(p, grant), finding.Fail))
		}
	}
	chargedByPattern := charged.GroupBy(func(event ledger.Event) string { return p.FindClass(event.Action.Class).Pattern })
	for _, pattern := range slices.Sorted(maps.Keys(classes)) {
		chargedByTask := chargedByPattern[pattern].GroupBy(approval.GetTaskName)
		for _, name := range slices.Sorted(maps.Keys(chargedByTask)) {
			own := chargedByTask[name]
			timestamps := listActionTimestamps(own)
			costliest := slices.MaxFunc(own, func(a, b ledger.Event) int { return a.Action.Cost.Cmp(b.Action.Cost) })
			evaluateScopes(e, perAction, scopeInput{
				task:  &TaskContext{Task: own[0].GetTask(), Label: name, Enforced: enforced, LastSpentAt: timestamps[len(timestamps)-1]},
				class: classes[pattern], actions: actions, timestamps: timestamps, uncertainties: listCorruptionUncertainties(corruptions),
				perActionIncrement: economics.Increment{Action: true, Cost: costliest.Action.Cost},
			})
		}
	}
}

func listActionTimestamps(actions approval.Log) []usage.Instant {
	return economics.History{Commitments: economics.ListCommitments(actions)}.ListTimestamps()
}

// isApprovedByMerge reports whether a grant is approved by merging a change that only records it, as it is without approvers.
func isApprovedByMerge(p *policy.Policy, enforced bool) bool { return !enforced && !p.HasSigners() }

func replayStarts(e *Evaluator, starts, actions approval.Log, corruptions []*ledger.Corruption, enforced bool) {
	p := e.Inputs.Policy
	accept := func(approved bool) bool {
		return isApprovedByMerge(p, enforced) || e.exemptions.acceptsApproval(approved)
	}
	for i, replayed := range actions.Replay(p, starts, accept) {
		reportStart(e, starts[i], replayed, corruptions, enforced)
	}
}

func reportStart(e *Evaluator, start ledger.Event, replayed approval.Replayed, corruptions []*ledger.Corruption, enforced bool) {
	p := e.Inputs.Policy
	action := start.Action
	id := result.FormatRequestID(action.Request)
	task := &TaskContext{Task: start.GetTask(), Enforced: enforced, LastSpentAt: start.Time}
	if p.FindClass(action.Class).Autonomy == policy.Supervised {
		e.output.addInfo(result.ActionSupervised, task.Task.String(), "%s ran at %s, for %s, and is listed for review (action %s)",
			action.Class, formatTime(start.Time), policy.Dollars.Format(action.Cost), id)
	}
	if !approval.NeedsHistory(p, start) {
		return
	}
	checkHistory(e, task, corruptions)
	if grant := replayed.Grant; !isApprovedByMerge(p, enforced) {
		markGrantUsed(e, grant)
	} else if grant != nil && !approval.IsGrantApproved(p, *grant) {
		e.output.addFindings(finding.Finding{
			Level: finding.Warn, Code: result.GrantAdded, Subject: task.Task.String(),
			Message: fmt.Sprintf("the change adds an unsigned grant of %s (request %s, by %s); merging the change approves it", action.Class, id, grant.Action.Actor),
		})
	}
	if replayed.Decision.Outcome != policy.Allow {
		reportUnlessExcused(e, task, uncertainty{
			code: result.ActionDenied, violation: result.Violation{Gap: actionGapPrefix + id},
			message: "an action at " + formatTime(start.Time) + " violates the base's policy: " + approval.Explain(p, start, replayed.Decision).Message,
		}, true)
	}
}

// checkFinishAllowed requires an allowed finish action for t, if the policy gates finishing.
func checkFinishAllowed(e *Evaluator, t *TaskContext, risk policy.Risk) {
	p := e.Inputs.Policy
	request := ActionRequest{Task: t.Task, Action: ledger.Action{Class: policy.FinishClass}, Risk: risk}
	if !isGated(e, request) {
		return
	}
	action := approval.ToAction(request.buildStart(e, nil))
	wasAllowed := slices.ContainsFunc(t.Lifetime.Unmerged().ListEvents(ledger.ExecutionStarted), func(start ledger.Event) bool {
		// The work may have become riskier since, so that more rules apply.
		return start.Action.Class == policy.FinishClass && len(p.ListRules(approval.ToAction(start))) >= len(p.ListRules(action))
	})
	if decision := p.Decide(action, p.NewHistory(), policy.ApprovalNone); !wasAllowed && decision.Outcome != policy.Allow {
		e.output.addFindings(finding.Finding{
			Level: getLevel(t.Enforced), Code: result.ActionPending, Subject: t.Task.Name,
			Message: "finishing this task requires a gate decision under " + cmp.Or(decision.Rule, policy.FinishClass) + ", but no such action was allowed",
			Fix:     finding.FormatCommand("majordomus", "gate", policy.FinishClass, "--task", t.Task.Name),
		})
	}
}
