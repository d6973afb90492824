package evaluate

import (
	"fmt"
	"slices"
	"time"

	"majordomus/economics"
	"majordomus/internal/approval"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/coverage"
)

// The names by which an exemption accepts a gap that is not a period.
const (
	neverObservedGap = "never-observed"
	uncountedGap     = "uncounted"
	unreadGapPrefix  = "unread-"
	actionGapPrefix  = "action-"
)

// uncertainty is a reason why a value may be incomplete.
type uncertainty struct {
	code finding.Code
	// note is the short form for a verdict. fix is what to try before an exemption.
	note, message, fix string
	// violation has the Gap, Model or Segment that an exemption would have to accept.
	violation result.Violation
	// period is set for a gap in time.
	period coverage.Period
}

func (u uncertainty) isAcceptedBy(e *policy.Exemption, grace time.Duration) bool {
	if u.period.IsEmpty() {
		isSameModel := func(model string) bool { return usage.RedactModel(model) == usage.RedactModel(u.violation.Model) }
		return slices.Contains(e.Gaps, u.violation.Gap) || slices.ContainsFunc(e.Models, isSameModel) ||
			slices.Contains(e.Segments, u.violation.Segment)
	}
	var accepted []coverage.Period
	for _, gap := range e.Gaps {
		if period, err := coverage.Parse(gap); err == nil && !period.Intersect(u.period).IsEmpty() {
			accepted = append(accepted, period)
		}
	}
	return len(accepted) > 0 && len(findGaps(u.period, accepted, grace)) == 0
}

func reportUncertainty(e *Evaluator, task *TaskContext, u uncertainty, refuses bool) {
	violation := u.violation
	violation.Task = task.Task.String()
	violation.CausesRefusal = refuses
	e.output.Violations = append(e.output.Violations, violation)
	fix := formatExemptCommand(violation.Task, violation.BuildExemptFlags()...)
	if u.fix != "" {
		fix = u.fix + "\nor accept it: " + fix
	}
	e.output.addFindings(finding.Finding{
		Level: getLevel(refuses), Code: u.code, Subject: violation.Task, Message: u.message, Path: violation.Segment, Fix: fix,
	})
}

// reportUnlessExcused reports u, and returns true, if no exemption of task accepts it.
func reportUnlessExcused(e *Evaluator, task *TaskContext, u uncertainty, refuses bool) bool {
	if e.exemptions.excuseUncertainty(task, u) {
		return false
	}
	reportUncertainty(e, task, u, refuses)
	return true
}

// listValueUncertainties covers the requests that are missing from the value of v.
func listValueUncertainties(v economics.Verdict) (list []uncertainty) {
	for _, model := range v.UnpricedModels {
		list = append(list, uncertainty{
			code: result.Unpriced, note: model + " is unpriced", violation: result.Violation{Model: model},
			message: fmt.Sprintf("the model %s has no price for some requests, so their cost is unknown and excluded from the estimate", model),
			fix: fmt.Sprintf("add its rates or an alias under prices in %s, and merge that first as a separate change\nto see the known rates: %s",
				policy.Path, finding.FormatCommand("majordomus", "prices", model)),
		})
	}
	if v.UncountedCount > 0 {
		list = append(list, uncertainty{
			code: result.Uncounted, note: finding.FormatCount(v.UncountedCount, "request") + " with no token counts", violation: result.Violation{Gap: uncountedGap},
			message: "some requests have no token counts, so the total excludes them",
		})
	}
	return list
}

// listLedgerUncertainties covers the usage of u that exists but cannot be read.
func listLedgerUncertainties(u *tasks.Usage) (list []uncertainty) {
	for _, e := range ledger.ListOpenGaps(u.Events) {
		list = append(list, uncertainty{
			code: result.UnreadUsage, note: "part of a log could not be parsed", violation: result.Violation{Gap: unreadGapPrefix + e.Unread.ID},
			message: fmt.Sprintf("part of a log of %s from %s may contain usage but could not be parsed", e.Unread.Agent, formatTime(e.Time)),
			fix:     "upgrade majordomus, and import that log by its path",
		})
	}
	return append(list, listCorruptionUncertainties(u.Corruptions)...)
}

func listCorruptionUncertainties(corruptions []*ledger.Corruption) (list []uncertainty) {
	for _, c := range corruptions {
		list = append(list, uncertainty{
			code: result.SegmentCorrupt, note: "a segment is corrupt", violation: result.Violation{Segment: c.GetPath()},
			message: "the totals exclude a corrupt segment", fix: approval.RestoreCommand,
		})
	}
	return list
}

// checkIntegrity fails a change that adds a corrupt segment or removes a valid one,
// in warn mode too: recorded spend cannot be removed.
func checkIntegrity(e *Evaluator, change Change, added *tasks.Usage) {
	for _, c := range slices.Concat(change.CorruptPacks, added.Corruptions) {
		e.output.addFindings(DescribeCorruption(c))
	}
	for _, removed := range change.RemovedSegments {
		task, u := describeRemoval(removed)
		if !removed.Reverted {
			reportUnlessExcused(e, task, u, true)
		} else if !e.exemptions.excuseUncertainty(task, u) {
			e.output.addFindings(finding.Finding{
				Level: finding.Warn, Code: result.SegmentReverted, Subject: removed.Task.String(), Path: removed.Name.String(),
				Message: "the revert removes this segment; the next import restores it",
			})
		}
	}
}

// DescribeCorruption returns the failure for a corrupt segment or pack.
func DescribeCorruption(c *ledger.Corruption) finding.Finding {
	f := finding.Finding{
		Level: finding.Fail, Code: result.SegmentCorrupt, Subject: c.Name.Slug, Path: c.GetPath(), Line: c.Line,
		Message: c.Describe(), Fix: approval.RestoreCommand,
	}
	if c.Pack != "" {
		f.Subject = "ledger"
	}
	return f
}

func describeRemoval(removed RemovedSegment) (*TaskContext, uncertainty) {
	return &TaskContext{Task: removed.Task}, uncertainty{
		code: result.SegmentRemoved, violation: result.Violation{Segment: removed.Name.String()}, fix: approval.RestoreCommand,
		message: fmt.Sprintf("the change removes a segment of %s from the ledger", removed.Task),
	}
}
