package agenthook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/analytics/drivers"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/monitor"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/policy"
)

const humanOnlyNotice = "Only a person may grant an exemption, approve, or edit the policy, the exemptions or the ledger."

// formatStartNotice formats brief for the session that status describes.
func formatStartNotice(brief result.Evaluation, status monitor.SessionStatus, canEndTurn bool) string {
	brief = restrictToSession(brief, status.Evaluation)
	hasRefusingLimit := slices.ContainsFunc(status.Evaluation.Verdicts, func(v economics.Verdict) bool { return v.Limit.Mode == policy.Refuse })
	activity := "records this session's usage"
	if hasRefusingLimit {
		activity = "enforces this repository's budgets"
	}
	var p render.Printer
	p.Printf("majordomus %s. Task summary (run `majordomus brief` to print it again):", activity)
	p.EnsureBlankLine()
	p.PrintBrief(brief)
	p.EnsureBlankLine()
	isStopped := evaluate.ShouldStop(status.Evaluation)
	if isStopped {
		p.Printf("Prompts and tool calls are refused until the user resolves the problem above.")
	} else if hasRefusingLimit {
		p.Printf("%s if you exceed a limit in refuse mode; ask the user before then if you need more.", describeConsequence(canEndTurn))
	}
	if status.IsEnforcing {
		p.Printf(humanOnlyNotice)
	}
	if len(brief.Tasks) > 0 && !isStopped && canFinish(brief.Tasks[0]) {
		p.Printf("When the work is done, run `majordomus finish`.")
	}
	return strings.TrimSpace(p.String())
}

// restrictToSession replaces the limits of brief that are not per task by those of session, and removes what it says of other sessions.
func restrictToSession(brief, session result.Evaluation) result.Evaluation {
	for _, v := range brief.Verdicts {
		if v.Scope != economics.SessionScope || slices.ContainsFunc(session.Verdicts, func(own economics.Verdict) bool { return own.Spender == v.Spender }) {
			continue
		}
		brief.Findings = slices.DeleteFunc(brief.Findings, func(f finding.Finding) bool { return strings.HasPrefix(f.Message, v.Spender+" ") })
		brief.Violations = slices.DeleteFunc(brief.Violations, func(violation result.Violation) bool {
			return violation.Raise != nil && violation.Raise.Limit == v.Limit.Name
		})
	}
	brief.Verdicts = slices.DeleteFunc(brief.Verdicts, func(v economics.Verdict) bool { return !v.Scope.IsPerTask() })
	for _, v := range session.Verdicts {
		if !v.Scope.IsPerTask() {
			brief.Verdicts = append(brief.Verdicts, v)
		}
	}
	for _, f := range session.Findings {
		if f.Level == finding.Fail && !slices.ContainsFunc(brief.Findings, func(other finding.Finding) bool { return other.Message == f.Message }) {
			brief.Findings = append(brief.Findings, f)
		}
	}
	for i, f := range brief.Findings {
		if strings.HasPrefix(f.Fix, "majordomus budget exempt") {
			brief.Findings[i].Fix = "for the user: " + f.Fix
		}
	}
	return brief
}

// canFinish reports whether the state of task's issue, if it has one, lets `finish` succeed.
func canFinish(task result.Task) bool {
	return task.Contract == nil || !task.Contract.Status.IsClosed() && len(task.Contract.BlockedBy) == 0
}

func describeConsequence(canEndTurn bool) string {
	if canEndTurn {
		return "You will be stopped"
	}
	return "Your tool calls will be denied"
}

// formatThresholdNotice describes the verdicts that have newly reached a threshold. It returns "" if there are none.
func formatThresholdNotice(verdicts []economics.Verdict, canEndTurn bool) string {
	if len(verdicts) == 0 {
		return ""
	}
	var p render.Printer
	advice := "Finish the most important work first, and tell the user if the rest will exceed the budget."
	for _, v := range verdicts {
		measure := v.Limit.Measure
		used := fmt.Sprintf("%s of %s (%s)", result.FormatConsumed(v), measure.Format(v.Max), v.Limit.Name)
		switch {
		case v.State == economics.Over:
			p.Printf("majordomus: %s is over budget: it has used %s.", formatSpender(v), used)
			advice = "This is a warning. Finish the current work, and tell the user."
		case v.IsAssumedOver():
			p.Printf("majordomus: %s may be over budget: it has used %s.", formatSpender(v), used)
			advice = "This is a warning. Finish the current work, and tell the user."
		case !monitor.IsNearLimit(v):
			p.Printf("majordomus: %s has used at least %s; %s.", formatSpender(v), used, v.Note)
		default:
			p.Printf("majordomus: %s has reached 80%% of a budget: it has used %s, and has %s left.", formatSpender(v), used, measure.Format(v.Remaining()))
		}
	}
	if slices.ContainsFunc(verdicts, func(v economics.Verdict) bool { return v.Limit.Mode == policy.Refuse && monitor.IsNearLimit(v) }) {
		advice += " " + describeConsequence(canEndTurn) + " if you exceed the limit, so commit your work before then."
	}
	return p.String() + advice
}

// formatSpender names whose usage v counts. The agent is inside the period of a shared limit, so it is "this" one.
func formatSpender(v economics.Verdict) string {
	if v.IsShared && v.Period != "" {
		return "this " + v.Period
	}
	return cmp.Or(v.Spender, v.Task)
}

// formatStopNotice includes the fixes, because the user reads it as well as the agent.
func formatStopNotice(evaluation result.Evaluation, canWrapUp bool) string {
	instruction := "Stop now, and ask the user how to continue. "
	if canWrapUp {
		instruction = "You may only commit what you have (git status, diff, log, add and commit) and run majordomus brief. " +
			"Then stop, and ask the user how to continue. "
	}
	return formatFailures(evaluation, instruction+humanOnlyNotice, "For the user, in a separate terminal:")
}

// formatExitNotice tells the user of a headless agent why it has exited.
func formatExitNotice(evaluation result.Evaluation) string {
	return formatFailures(evaluation, "The agent was stopped before it finished.", "To continue:")
}

// formatFailures returns the failures of evaluation, then text, and then their fixes under fixHeading.
func formatFailures(evaluation result.Evaluation, text, fixHeading string) string {
	var reasons, fixes render.Printer
	for _, f := range evaluation.Findings {
		if f.Level == finding.Fail {
			reasons.Printf("majordomus: %s.", f.Message)
			for line := range strings.Lines(f.Fix) {
				fixes.Printf("  %s", strings.TrimSpace(line))
			}
		}
	}
	reasons.PrintTopDrivers(evaluation, false)
	notice := reasons.String() + text
	if fixes.String() != "" {
		notice += "\n" + fixHeading + "\n" + fixes.String()
	}
	return strings.TrimSpace(notice)
}

// formatExpiryNotice tells the user what their prompt will cost because of expired. It returns "" if that is nil.
func formatExpiryNotice(expired *drivers.ExpiredCache) string {
	if expired == nil {
		return ""
	}
	idleTime := policy.Duration.Format(decimal.NewFromFloat(expired.IdleTime.Round(time.Minute).Seconds()))
	notice := fmt.Sprintf("majordomus: the prompt cache has expired after %s idle, so this prompt will rebuild it by writing %s tokens again",
		idleTime, policy.Tokens.Format(decimal.NewFromInt(expired.TokenCount)))
	if _, isPriced := expired.Cost.GetWeight(); isPriced {
		notice += ", for about " + render.FormatDriverCost(expired.Cost)
	}
	return notice + ". Compact before a break, or start a new session after it."
}

func formatGuardNotice(action, thresholdNotice string) string {
	return strings.TrimSpace("majordomus: an agent may not " + finding.Sanitize(action) + ". " + humanOnlyNotice +
		" Ask the user if that is needed. You may read those files, and stage and commit them with git.\n" + thresholdNotice)
}
