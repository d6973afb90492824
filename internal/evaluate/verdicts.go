package evaluate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// addVerdicts applies task's exemptions and the uncertainties to verdicts, and adds them to the result.
func addVerdicts(e *Evaluator, task *TaskContext, verdicts []economics.Verdict, uncertainties []uncertainty) {
	for _, v := range verdicts {
		v.Task = task.Label
		if !task.Enforced {
			v.Limit.Mode = policy.Warn
		}
		if v.State == economics.Over || v.IsAssumedOver() {
			e.exemptions.raiseLimit(task, &v, verdicts)
		}
		if v.State == economics.Over {
			reportOver(e, task, v)
		}
		unsureMode := cmp.Or(e.Inputs.Policy.UnsureMode, v.Limit.Mode)
		if !task.Enforced || unsureMode == policy.Off || v.Limit.Mode == policy.Warn && v.IsShared {
			unsureMode = policy.Warn
		}
		for _, u := range slices.Concat(uncertainties, listValueUncertainties(v), checkAssumedRates(e, task, &v)) {
			mode := unsureMode
			if e.Inputs.ProposedPrices != nil && e.Inputs.ProposedPrices.HasOverride(u.violation.Model) {
				mode = policy.Warn
			}
			applyUncertainty(e, task, &v, u, mode)
		}
		e.output.Verdicts = append(e.output.Verdicts, v)
	}
}

// applyUncertainty makes v unsure, unless an exemption accepts u. A verdict that is
// over stays over, because the true value can only be higher.
func applyUncertainty(e *Evaluator, task *TaskContext, v *economics.Verdict, u uncertainty, mode policy.Mode) {
	if e.exemptions.excuseUncertainty(task, u) {
		if v.State == economics.Within {
			v.State = economics.Exempt
		}
		v.AddNote(u.note + ", accepted by an exemption")
		return
	}
	if v.State != economics.Over {
		v.State = economics.Unsure
		v.Limit.Mode = mode
	}
	v.AddNote(u.note)
	reportUncertainty(e, task, u, mode == policy.Refuse)
}

func reportOver(e *Evaluator, task *TaskContext, v economics.Verdict) {
	measure := v.Limit.Measure
	refuses := v.Limit.Mode == policy.Refuse
	raise := &policy.LimitIncrease{Limit: v.Limit.Name, From: v.Limit.Max, To: AddHeadroom(v.Needed())}
	e.output.Violations = append(e.output.Violations, result.Violation{Task: task.Task.String(), CausesRefusal: refuses, Raise: raise})

	message := fmt.Sprintf("%s used %s", cmp.Or(v.Spender, task.Task.String()), result.FormatConsumed(v))
	if !v.Requested.IsZero() {
		message += " and requests " + measure.Format(v.Requested)
	}
	if zone := v.Limit.MonthZone; zone != nil {
		message += fmt.Sprintf(" in %s (%s)", v.At.Time().In(zone).Format("January 2006"), zone)
	} else if v.Limit.HasWindow() {
		message += fmt.Sprintf(" in the %s window ending at %s", v.FormatWindow(), formatTime(v.At))
	}
	owner := "the limit"
	switch v.Scope {
	case economics.ProfileScope:
		owner = "the " + v.Budget + " budget"
	case economics.TaskScope:
		owner = "its own budget"
	default:
	}
	message += fmt.Sprintf("; %s %s is %s", owner, v.Limit.Name, measure.Format(v.Limit.Max))
	if !v.Max.Equal(v.Limit.Max) {
		message += ", raised to " + measure.Format(v.Max)
	}
	if v.IsShared && task.Enforced && !refuses && !v.Limit.HasOwnMode && e.Inputs.Policy.Mode == policy.Refuse {
		message += "; it refuses a merge only if its own block has mode: refuse"
	}
	f := finding.Finding{
		Level: getLevel(refuses), Code: result.OverBudget, Subject: task.Task.String(), Message: message,
		Fix: formatExemptCommand(task.Task.String(), "--limit", raise.Limit, "--to", measure.FormatExact(raise.To)),
	}
	if issue := task.Issue(); issue != nil && v.Scope == economics.TaskScope {
		f.Path = issue.Path
		f.Line = issue.Lines.ID
	} else if v.Scope == economics.MilestoneScope {
		milestone := e.loadMilestoneBudget(strings.ToLower(v.Budget)).record
		f.Path = milestone.Path
		f.Line = milestone.Lines.ID
	} else if v.Limit.Line != 0 {
		f.Path = policy.Path
		f.Line = v.Limit.Line
	}
	e.output.addFindings(f)
}

// AddHeadroom returns amount plus 25%, rounded up to two significant digits.
func AddHeadroom(amount decimal.Decimal) decimal.Decimal {
	raised := amount.Mul(decimal.New(125, -2))
	decimalPlaces := 2 - int32(raised.NumDigits()) - raised.Exponent()
	return raised.RoundUp(min(decimalPlaces, 6))
}

func formatExemptCommand(task string, flags ...string) string {
	return finding.FormatCommand(append([]string{"majordomus", "budget", "exempt", task}, flags...)...) + ` --reason "…"`
}
