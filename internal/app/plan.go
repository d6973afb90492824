package app

import (
	"cmp"

	"majordomus/internal/analytics"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/load"
	"majordomus/internal/planview"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
	"majordomus/issues/beads"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// NoPlan reports that there is no plan to validate.
const NoPlan finding.Code = "no_plan"

// PlanReader queries the plan of a revision.
type PlanReader struct {
	// Plan is empty if the revision has none.
	*issues.Plan
	repo     *Repo
	revision *load.Revision
	hasPlan  bool
}

// loadPlan returns a revision's plan, or nil if it has none.
func loadPlan(revision *load.Revision) (*issues.Plan, error) {
	plan, err := revision.LoadPlan()
	if err != nil {
		return nil, err
	}
	return plan.LoadAll()
}

// newPlanReader loads the plan at rev ("" is the work tree). It reads no policy and takes no lock.
func newPlanReader(repo *Repo, rev string) (PlanReader, error) {
	revision, err := repo.LoadRevision(rev)
	if err != nil {
		return PlanReader{}, err
	}
	plan, err := loadPlan(revision)
	if err != nil {
		return PlanReader{}, err
	}
	now, err := repo.Env.Now()
	return PlanReader{Plan: cmp.Or(plan.AtTime(now.Time()), issues.NewPlan(nil)), repo: repo, revision: revision, hasPlan: plan != nil}, err
}

// ReadPlan returns the plan at rev ("" is the work tree), and warns if it is inconsistent.
func ReadPlan(repo *Repo, rev string) (PlanReader, error) {
	reader, err := newPlanReader(repo, rev)
	switch {
	case err != nil:
	case !reader.hasPlan && beads.HasWorkspace(reader.revision.Files):
		repo.Env.Warn(missingExportMessage + "; " + missingExportFix)
	case !reader.IsConsistent():
		repo.Env.Warn("the plan is invalid, so statuses and waves may be wrong; see majordomus plan validate")
	}
	return reader, err
}

const (
	missingExportMessage = "the beads workspace has no " + beads.Path + ", so its issues cannot be read"
	missingExportFix     = "run " + beads.ExportCommand + " and commit the file; bd config set export.auto true keeps it current"
)

// ValidatePlan returns every finding about the plan at rev ("" is the work tree).
func ValidatePlan(repo *Repo, rev string) (result.Evaluation, error) {
	plan, err := newPlanReader(repo, rev)
	switch {
	case err != nil:
		return result.Evaluation{}, err
	case !plan.hasPlan && beads.HasWorkspace(plan.revision.Files):
		return result.NewEvaluation([]finding.Finding{{
			Level: finding.Warn, Code: NoPlan, Subject: "plan", Message: missingExportMessage, Fix: missingExportFix,
		}}), nil
	case !plan.hasPlan:
		return result.NewEvaluation([]finding.Finding{{
			Level: finding.Info, Code: NoPlan, Subject: "plan",
			Message: "there is no plan to validate: no records in " + issues.IssuesDir + ", no Backlog.md and no beads",
			Fix:     "without a plan, each branch is a task; to create a plan: majordomus plan new --help",
		}}), nil
	}
	evaluation := result.NewEvaluation(plan.Validate())
	evaluation.Basis.PlanSize = result.PlanSize{Format: plan.Format(), IssueCount: len(plan.Issues()), MilestoneCount: len(plan.Milestones())}
	return evaluation, nil
}

// FilterIssues returns the issues that match filter.
func (r PlanReader) FilterIssues(filter planview.Filter) ([]*issues.Issue, error) {
	if len(filter.Profiles) > 0 {
		revisionPolicy, err := r.revision.LoadPolicy()
		if err != nil {
			r.repo.Env.Warn("issues with no profile are omitted, because the policy cannot be read: " + err.Error())
		} else {
			filter.DefaultProfile = cmp.Or(revisionPolicy, policy.Default()).DefaultProfile
		}
	}
	return filter.SelectIssues(r.Plan)
}

// ComputeForecast returns the plan's past and projected spend, from the revision's own ledger and prices.
// On an error it warns and returns nil.
func (r PlanReader) ComputeForecast() *result.Forecast {
	var forecast result.Forecast
	inputs, err := r.revision.LoadInputs(nil)
	if err == nil {
		forecast, err = analytics.ComputeForecast(inputs)
	}
	if err != nil {
		r.repo.Env.Warn("cannot compute the plan's spend: " + err.Error())
		return nil
	}
	return &forecast
}

// DescribeIssue returns the details of issue. If its spend cannot be evaluated, it warns and omits that.
func (r PlanReader) DescribeIssue(issue *issues.Issue) planview.IssueBuilder {
	builder := planview.NewIssueBuilder(r.Plan, issue)
	task := usage.Task{Name: issue.ID, Kind: usage.IssueTask}
	err := r.withTaskInputs(task, func(inputs evaluate.Inputs, change evaluate.Change) error {
		evaluation, err := evaluate.Brief(inputs, change, task)
		if err != nil {
			return err
		}
		segments, err := inputs.Ledger.List(ledger.NewTaskFilter(task.Name))
		if err != nil {
			return err
		}
		records, err := ledger.Read(segments, nil)
		if err == nil {
			builder.AddLedgerUsage(evaluation, records)
		}
		return err
	})
	if err != nil {
		r.repo.Env.Warn("the spend of " + issue.ID + " is unknown: " + err.Error())
	}
	return builder
}

// withTaskInputs calls fn with the inputs for evaluating task. Those of the work tree include pending usage.
func (r PlanReader) withTaskInputs(task usage.Task, fn func(evaluate.Inputs, evaluate.Change) error) error {
	if r.revision.Commit != "" {
		inputs, err := r.revision.LoadInputs(nil)
		if err != nil {
			return err
		}
		return fn(inputs, evaluate.Change{AddedSegments: inputs.Unmerged})
	}
	return r.repo.withTransaction(transactionOptions{Mode: state.Read, WorkTree: r.revision}, func(tx *Transaction) error {
		if err := tx.Ingester.SyncUsage(); err != nil {
			return err
		}
		inputs, change, err := tx.loadWorkTreeChange(task)
		if err != nil {
			return err
		}
		return fn(inputs, change)
	})
}
