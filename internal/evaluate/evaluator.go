package evaluate

import (
	"cmp"
	"fmt"
	"slices"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/policy"
	"majordomus/usage"
)

// Evaluator is the state of one pass over some inputs. Its steps return no errors:
// the first one is kept, and [Evaluator.Finalize] returns it.
type Evaluator struct {
	Inputs Inputs
	Reader *Reader

	output     *output
	exemptions *exemptionSet
	// source supplies the usage of shared limits. It is Reader, except in a backtest.
	source usageSource
	// milestones is keyed by lower-case ID.
	milestones map[string]*milestoneBudget
}

// NewEvaluator starts a pass over inputs.
func NewEvaluator(inputs Inputs) *Evaluator {
	e := &Evaluator{Inputs: inputs, output: &output{}, milestones: map[string]*milestoneBudget{}}
	e.output.Basis = inputs.Basis
	e.output.Findings = slices.Concat(inputs.Findings, inputs.Policy.Findings)
	e.exemptions = &exemptionSet{inputs: &e.Inputs, output: e.output, byTask: map[string][]activeExemption{}, used: map[*policy.Exemption]bool{}}
	e.Reader = &Reader{inputs: &e.Inputs, output: e.output, exemptions: e.exemptions}
	e.source = e.Reader
	return e
}

// Finalize returns the result of the pass, and its first error.
func (e *Evaluator) Finalize() (result.Evaluation, error) {
	slices.SortFunc(e.output.Exemptions, func(a, b result.Exemption) int {
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.ID, b.ID))
	})
	e.output.Finalize()
	return e.output.Evaluation, e.output.err
}

// RecordError keeps err if it is the pass's first error.
func (e *Evaluator) RecordError(err error) { e.output.recordError(err) }

// Err returns the pass's first error.
func (e *Evaluator) Err() error { return e.output.err }

// LoadPlan returns all of plan, or nil if there is none.
func (e *Evaluator) LoadPlan(plan Plan) *issues.Plan {
	loaded, err := plan.LoadAll()
	e.RecordError(err)
	return loaded.AtTime(e.Inputs.Now.Time())
}

// LoadIssue returns an issue of plan, or nil.
func (e *Evaluator) LoadIssue(plan Plan, id string) *issues.Issue {
	issue, err := plan.FindIssue(id)
	e.RecordError(err)
	return issue
}

// ReportIfBudgetsOff adds a finding and returns true if the policy turns budgets off.
func (e *Evaluator) ReportIfBudgetsOff() bool {
	if e.Inputs.Policy.IsPaused() {
		e.output.addInfo(result.BudgetsOff, "policy", "budgets.mode is off")
	}
	return e.Inputs.Policy.IsPaused()
}

// runEvaluation evaluates steps. If the result is a refusal and a pending exemption or grant
// was skipped, a second pass finds out whether approving those would lift it.
func runEvaluation(inputs Inputs, steps func(*Evaluator)) (result.Evaluation, error) {
	strict := NewEvaluator(inputs)
	steps(strict)
	strict.addDrivers()
	evaluation, err := strict.Finalize()
	if err != nil || evaluation.Outcome != result.Refuse || !strict.exemptions.skippedPending {
		return evaluation, err
	}
	optimistic := NewEvaluator(inputs)
	optimistic.exemptions.assumeApproved = true
	steps(optimistic)
	if ifApproved, err := optimistic.Finalize(); err != nil || ifApproved.Outcome == result.Refuse {
		return evaluation, err
	}
	for i, f := range evaluation.Findings {
		if result.IsRefusal(f) {
			evaluation.Findings[i].Fix = ""
		}
	}
	evaluation.AddFindings(optimistic.output.pendingApprovals...)
	evaluation.Outcome = result.ApprovalRequired
	return evaluation, nil
}

// output accumulates the result of a pass.
type output struct {
	result.Evaluation
	err error
	// taskContexts has the context of each element of Tasks.
	taskContexts []*TaskContext
	// pendingApprovals has a failure for each unapproved exemption or grant that was used.
	pendingApprovals []finding.Finding
}

func (o *output) recordError(err error) { o.err = cmp.Or(o.err, err) }

func (o *output) addFindings(findings ...finding.Finding) {
	o.Findings = append(o.Findings, findings...)
}

func (o *output) addInfo(code finding.Code, subject, format string, args ...any) {
	o.addFindings(finding.Finding{Level: finding.Info, Code: code, Subject: subject, Message: fmt.Sprintf(format, args...)})
}

// addPendingApproval reports that the result depends on something that the merge will wait for.
func (o *output) addPendingApproval(warning finding.Finding) {
	o.addFindings(warning)
	o.pendingApprovals = append(o.pendingApprovals, withLevel(warning, finding.Fail))
}

func (o *output) isRefused() bool { return slices.ContainsFunc(o.Findings, result.IsRefusal) }

func withLevel(f finding.Finding, level finding.Level) finding.Finding {
	f.Level = level
	return f
}

func getLevel(refuses bool) finding.Level {
	if refuses {
		return finding.Fail
	}
	return finding.Warn
}

func formatTime(timestamp usage.Instant) string {
	return timestamp.Time().Format("2006-01-02 15:04 UTC")
}
