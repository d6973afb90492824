package result

import (
	"majordomus/economics"
	"majordomus/internal/analytics/summary"
	"majordomus/internal/finding"
	"majordomus/internal/tasks"
	"majordomus/issues"
)

// Overview contains the additional data for the HTML report.
type Overview struct {
	Tasks                  map[string]tasks.Info
	ByTask, ByDay, ByModel summary.Table
	// ByTeam has no rows if the policy has no teams.
	ByTeam summary.Table
	// Evaluation evaluates every task against its budgets, over the task's whole lifetime.
	// A task's Drivers is nil if it was not analysed.
	Evaluation Evaluation
	// TeamVerdicts evaluate the teams' limits at the end of the report's period.
	TeamVerdicts []economics.Verdict
	// Plan is nil if the repository has no plan.
	Plan         *issues.Plan
	PlanFailures []finding.Finding
	Exemptions   []ListedExemption
}
