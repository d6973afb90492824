package evaluate

import (
	"cmp"
	"fmt"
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

// ActionRequest asks for an action. The evaluation sets its sequence, fingerprint and tier.
type ActionRequest struct {
	Task   usage.Task
	Action ledger.Action
	Risk   policy.Risk
}

func (r ActionRequest) buildStart(e *Evaluator, actions approval.Log) ledger.Event {
	return actions.BuildStart(e.Inputs.Policy, r.Task, r.Action, r.Risk.Tier, e.Inputs.Now)
}

// Gate decides whether an action may start now. The result's Record must be stored before it starts.
func Gate(inputs Inputs, change Change, request ActionRequest) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) {
		t := loadActingTask(e, request.Task, change)
		reportRisk(e, request.Action.Class, request.Risk)
		for _, removed := range change.RemovedSegments {
			if !removed.Reverted && !e.exemptions.excuseUncertainty(describeRemoval(removed)) {
				addDecision(e, request.buildStart(e, nil), denyForHistory(approval.HistoryMissing))
				return
			}
		}
		decideAction(e, t, request, func(increment economics.Increment) {
			evaluateBudgets(e, change, request.Action.Class, scopeInput{task: t, increment: increment})
		})
	})
}

// Grant evaluates the limits for a request that is about to be granted, which is when it
// is charged. A refusal does not answer the request, so the result has no Record.
func Grant(inputs Inputs, change Change, request ledger.Event) (result.Evaluation, error) {
	return runEvaluation(inputs, func(e *Evaluator) {
		t := loadActingTask(e, request.GetTask(), change)
		class := inputs.Policy.FindClass(request.Action.Class)
		actions, corruptions := e.Reader.readActions([]string{request.Task}, []policy.Class{class}, []usage.Instant{inputs.Now})
		decision := checkHistory(e, t, append(corruptions, t.Lifetime.Corruptions...))
		if decision.Outcome == "" {
			evaluateClassNow(e, t, class, actions, getIncrement(request))
			evaluateBudgets(e, change, request.Action.Class, scopeInput{task: t, increment: getIncrement(request), author: request.Author})
			decision = findBudgetDenial(e)
		}
		if decision.Outcome == policy.Deny {
			request.Action = new(*request.Action)
			addDecision(e, request, decision)
			e.output.DecisionEvent = nil
		}
	})
}

// Unrecorded returns the result for an action whose decision could not be stored. It is a
// refusal, because the action would not be charged to any task.
func Unrecorded(request ActionRequest, cause error) result.Evaluation {
	located := finding.WithLocation(cause, "", 0)
	evaluation := result.NewEvaluation([]finding.Finding{{
		Level: finding.Fail, Code: result.ActionDenied, Subject: request.Action.Class, Path: located.Path, Fix: located.Fix,
		Message: fmt.Sprintf("%s: the decision cannot be recorded: %s (%s, %s)",
			request.Action.Class, located.Message, approval.HistoryRule, approval.NotRecorded),
	}})
	evaluation.Decision = result.Decision{Rule: approval.HistoryRule, Reason: approval.NotRecorded, Tier: request.Risk.Tier}
	return evaluation
}

// ComputeFinishRisk returns the risk of the action that finishes task.
func ComputeFinishRisk(inputs Inputs, change Change, task usage.Task) (policy.Risk, error) {
	e := NewEvaluator(inputs)
	risk := e.NewTask(task, &tasks.Usage{}, true).computeRisk(change.Files)
	return risk, e.Err()
}

// ListApprovalRequests returns the recent and the unmerged approval requests, oldest first.
func ListApprovalRequests(inputs Inputs) ([]result.ApprovalRequest, error) {
	r := NewEvaluator(inputs).Reader
	// A request can be granted on its last day, and the grant is valid for as long again.
	recent := r.List(inputs.Ledger, ledger.Filter{From: inputs.Now.Add(-2 * approval.RequestTTL)})
	records := r.readRows(r.mapNames, recent, r.List(inputs.Unmerged, ledger.Filter{}))
	return approval.NewLog(records.Events).ListRequests(inputs.Policy, inputs.Now), r.output.err
}

// loadActingTask loads a task that is about to spend. Every corrupt segment of the change
// counts as the task's, because it may contain any task's actions.
func loadActingTask(e *Evaluator, task usage.Task, change Change) *TaskContext {
	t := loadTask(e, task, change.Branch)
	t.LastSpentAt = e.Inputs.Now
	t.Lifetime.Corruptions = slices.Concat(t.Lifetime.Corruptions, e.Reader.readAdded(change.AddedSegments).Corruptions)
	return t
}

// isGated reports whether the policy has a class or a rule for request.
func isGated(e *Evaluator, request ActionRequest) bool {
	p := e.Inputs.Policy
	return p.FindClass(request.Action.Class).Pattern != "" || len(p.ListRules(approval.ToAction(request.buildStart(e, nil)))) > 0
}

// decideAction checks, in this order, the history, the rules, the limits, the number of
// pending requests and the approval. evaluateBudgets adds the limits outside the class.
func decideAction(e *Evaluator, t *TaskContext, request ActionRequest, evaluateBudgets func(economics.Increment)) {
	p := e.Inputs.Policy
	class := p.FindClass(request.Action.Class)
	actions, corruptions := e.Reader.readActions([]string{request.Task.Name}, []policy.Class{class}, []usage.Instant{e.Inputs.Now})
	start := request.buildStart(e, actions)
	if denial := checkHistory(e, t, append(corruptions, t.Lifetime.Corruptions...)); denial.Outcome != "" {
		addDecision(e, start, denial)
		return
	}
	if original := actions.FindOriginal(start); original != nil {
		t.Enforced = false // the earlier decision still applies, so limits can only warn
		paid := economics.Increment{Action: true, Paid: true}
		evaluateClassNow(e, t, class, actions, paid)
		evaluateBudgets(paid)
		e.output.addInfo(result.ActionRepeated, start.Action.Class, "%s was already allowed with this id at %s, and is not charged again",
			start.Action.Class, formatTime(original.Time))
		addDecision(e, start, policy.Decision{Outcome: policy.Allow, Rule: policy.AllRules, Reason: policy.AllRulesSatisfied})
		e.output.DecisionEvent = nil
		return
	}
	decision, grant := actions.Decide(p, start, e.exemptions.acceptsApproval)
	markGrantUsed(e, grant)
	evaluateClassNow(e, t, class, actions, getIncrement(start))
	evaluateBudgets(getIncrement(start))
	if decision.Outcome != policy.Deny {
		decision = cmp.Or(findBudgetDenial(e), decision)
	}
	isPending := false
	if decision.Outcome == policy.ApprovalRequired {
		var denial policy.Decision
		isPending, denial = actions.CheckIntake(p, start)
		decision = cmp.Or(denial, decision)
	}
	addDecision(e, start, decision)
	if decision.Outcome == policy.Allow && class.Autonomy == policy.Supervised {
		e.output.addInfo(result.ActionSupervised, t.Task.String(), "%s is supervised, so the check will list it for review", start.Action.Class)
	}
	if isPending {
		e.output.DecisionEvent = nil
	}
}

func denyForHistory(reason policy.Reason) policy.Decision {
	return policy.Decision{Outcome: policy.Deny, Rule: approval.HistoryRule, Reason: reason}
}

// checkHistory reports the first of corruptions that no exemption of t accepts, and returns a denial for it.
func checkHistory(e *Evaluator, t *TaskContext, corruptions []*ledger.Corruption) policy.Decision {
	for i, u := range listCorruptionUncertainties(corruptions) {
		u.message = "corrupt segment: " + corruptions[i].Reason
		if !reportUnlessExcused(e, t, u, t.Enforced) {
			continue
		}
		if corruptions[i].Line != 0 {
			return denyForHistory(approval.HistoryMalformed)
		}
		return denyForHistory(approval.HistoryCorrupt)
	}
	return policy.Decision{}
}

func getIncrement(event ledger.Event) economics.Increment {
	return economics.Increment{Action: true, Key: event.Action.Request, Cost: event.Action.Cost, Tokens: event.Action.Tokens}
}

func evaluateClassNow(e *Evaluator, t *TaskContext, class policy.Class, actions approval.Log, increment economics.Increment) {
	evaluateScopes(e, perAction, scopeInput{task: t, class: class, actions: actions, increment: increment, timestamps: []usage.Instant{e.Inputs.Now}})
}

// evaluateBudgets evaluates the limits outside an action's class. A finish that declares
// no cost leaves them to the merge.
func evaluateBudgets(e *Evaluator, change Change, class string, input scopeInput) {
	if class != policy.FinishClass || !input.increment.Cost.IsZero() || input.increment.Tokens > 0 {
		evaluateLive(e, change.AddedSegments, input)
	}
}

// findBudgetDenial returns the denial that the result's verdicts and findings imply, if any.
func findBudgetDenial(e *Evaluator) policy.Decision {
	for _, cause := range []struct {
		state  economics.State
		reason policy.Reason
	}{{economics.Over, approval.BudgetExceeded}, {economics.Unsure, approval.BudgetUnsure}} {
		for _, v := range e.output.Verdicts {
			if v.State == cause.state && v.Limit.Mode == policy.Refuse {
				return policy.Decision{Outcome: policy.Deny, Rule: v.Limit.Name, Reason: cause.reason}
			}
		}
	}
	// A refusal may have no limit, for example if the issue with the budget cannot be parsed.
	if i := slices.IndexFunc(e.output.Findings, result.IsRefusal); i >= 0 {
		return policy.Decision{Outcome: policy.Deny, Rule: string(e.output.Findings[i].Code), Reason: approval.BudgetUnsure}
	}
	return policy.Decision{}
}

// addDecision puts decision into the result, with the event that records it.
func addDecision(e *Evaluator, event ledger.Event, decision policy.Decision) {
	event.Action.Rule = decision.Rule
	event.Action.Reason = string(decision.Reason)
	e.output.Decision = result.Decision{Rule: decision.Rule, Reason: decision.Reason, Tier: policy.Tier(event.Action.Tier)}
	e.output.DecisionEvent = &event
	if decision.Outcome == policy.Allow {
		return
	}
	f := approval.Explain(e.Inputs.Policy, event, decision)
	f.Code = result.ActionDenied
	event.Kind = ledger.ActionDenied
	if decision.Outcome == policy.ApprovalRequired {
		f.Code = result.ActionPending
		event.Kind = ledger.ApprovalRequested
		e.output.RequestID = result.FormatRequestID(event.Action.Request)
	}
	e.output.addFindings(f)
}

// markGrantUsed reports that the result depends on grant, if it is pending. grant may be nil.
func markGrantUsed(e *Evaluator, grant *ledger.Event) {
	if grant != nil && !approval.IsGrantApproved(e.Inputs.Policy, *grant) {
		e.output.addPendingApproval(approval.BuildPendingGrantFinding(e.Inputs.Policy, *grant))
	}
}
