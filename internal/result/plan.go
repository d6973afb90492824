package result

import (
	"slices"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/issues"
	"majordomus/usage"
)

// IssueRow is an issue in a list.
type IssueRow struct {
	ID        string        `json:"id"`
	Title     string        `json:"title"`
	Milestone string        `json:"milestone"`
	Status    issues.Status `json:"status"`
	Wave      int           `json:"wave"`
	// Profile is empty for an issue that uses the policy's default profile.
	Profile   string   `json:"profile"`
	Priority  string   `json:"priority"`
	BlockedBy []string `json:"blocked_by"`
}

// IssueList is a selection of a plan's issues.
type IssueList struct {
	Issues []IssueRow `json:"issues"`
	// Skipped is set only by "plan next".
	Skipped []SkippedIssue `json:"started_elsewhere,omitempty"`
	// PlanCounts counts the issues of the whole plan.
	PlanCounts StatusCounts `json:"-"`
}

// SkippedIssue is a READY issue that is not recommended, because another branch or worktree has started it.
type SkippedIssue struct {
	ID       string `json:"id"`
	Location string `json:"location"`
}

// StatusCounts is the number of issues with each status.
type StatusCounts struct {
	TotalCount     int `json:"total"`
	DoneCount      int `json:"done"`
	VerifyCount    int `json:"verify"`
	ActiveCount    int `json:"active"`
	ReadyCount     int `json:"ready"`
	BlockedCount   int `json:"blocked"`
	CancelledCount int `json:"cancelled"`
}

// CountOpen returns the number of issues that are neither done nor cancelled.
func (c StatusCounts) CountOpen() int { return c.TotalCount - c.DoneCount - c.CancelledCount }

// MilestoneRow is a milestone in the roadmap.
type MilestoneRow struct {
	ID     string        `json:"id"`
	Title  string        `json:"title"`
	Status issues.Status `json:"status"`
	Rank   int           `json:"rank"`
	// BlockedBy lists the milestone's dependencies that are not DONE.
	BlockedBy []string     `json:"waiting_for"`
	Counts    StatusCounts `json:"counts"`
	// Budget contains the limits on the sum of its issues, as written in its record.
	Budget map[string]string `json:"budget,omitempty"`
}

// Roadmap is the result of "plan roadmap": the milestones in execution order.
type Roadmap struct {
	Milestones []MilestoneRow `json:"milestones"`
	// ActiveMilestone is empty if no milestone has open work.
	ActiveMilestone string `json:"active_milestone"`
	// Counts counts the issues of the whole plan.
	Counts StatusCounts `json:"counts"`
	// Forecast is nil if the usage is unknown.
	Forecast *Forecast `json:"forecast"`
}

// PlanStatus is the result of "plan status".
type PlanStatus struct {
	Roadmap
	// InProgress lists the ACTIVE and VERIFY issues.
	InProgress []IssueRow `json:"in_progress"`
	// Next is nil if every READY issue is started elsewhere.
	Next         *IssueRow `json:"next"`
	CriticalPath []string  `json:"critical_path"`
	// FailureCount and WarningCount count the plan's validation findings.
	FailureCount int `json:"failures"`
	WarningCount int `json:"warnings"`
}

// Wave is a set of issues that do not depend on each other.
type Wave struct {
	Index  int        `json:"wave"`
	Issues []IssueRow `json:"issues"`
}

// Waves is the result of "plan waves": issues grouped by their depth in the dependency graph.
type Waves struct {
	Waves []Wave `json:"waves"`
	// CriticalPath is the longest chain of open issues in the whole plan.
	CriticalPath []string     `json:"critical_path"`
	PlanCounts   StatusCounts `json:"-"`
}

// Edge points from a dependency to its dependent.
type Edge struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Graph is the result of "plan graph".
type Graph struct {
	Issues       []IssueRow `json:"issues"`
	Edges        []Edge     `json:"edges"`
	CriticalPath []string   `json:"critical_path"`
}

// RecordLink is a dependency or a dependent of a record. Status is empty if the plan does not contain ID.
type RecordLink struct {
	ID     string        `json:"id"`
	Title  string        `json:"title"`
	Status issues.Status `json:"status"`
}

// RecordDetail contains the fields that issues and milestones have in common.
type RecordDetail struct {
	// Kind is "issue" or "milestone".
	Kind   string        `json:"kind"`
	Format issues.Format `json:"format"`
	Path   string        `json:"path"`

	Slug               string   `json:"slug,omitempty"`
	CurrentState       string   `json:"current_state,omitempty"`
	DesiredState       string   `json:"desired_state,omitempty"`
	SupersededBy       string   `json:"superseded_by,omitempty"`
	Scope              []string `json:"scope"`
	NonScope           []string `json:"non_scope"`
	AcceptanceCriteria []string `json:"acceptance_criteria"`
	Validation         []string `json:"validation"`

	DependsOn  []RecordLink `json:"depends_on"`
	Dependents []RecordLink `json:"dependents"`

	EvidenceRequired []string   `json:"evidence_required"`
	Evidence         []Evidence `json:"evidence"`
	MissingEvidence  []string   `json:"missing_evidence"`

	Timeline []TimelineEntry   `json:"timeline"`
	Findings []finding.Finding `json:"findings"`
	// NextCommand is the command that advances the record, if any.
	NextCommand string `json:"next,omitempty"`
}

// TimelineEntry is one event in a record's history.
type TimelineEntry struct {
	// Time is the record's own text, which may be a date only or not a valid time.
	Time   string `json:"at"`
	Event  string `json:"event"`
	Detail string `json:"detail,omitempty"`
}

// IssueDetail is the result of "plan show" for an issue.
type IssueDetail struct {
	IssueRow
	RecordDetail
	// SourceStatus is the status name in a plan that has another tool's format.
	SourceStatus string   `json:"own_status,omitempty"`
	Objective    string   `json:"objective,omitempty"`
	Why          string   `json:"why,omitempty"`
	Risk         string   `json:"risk,omitempty"`
	Owner        string   `json:"owner,omitempty"`
	Completion   string   `json:"completion,omitempty"`
	Serves       []string `json:"serves"`
	ParallelSafe bool     `json:"parallel_safe"`
	// Budget contains the issue's own limits, as written in its record.
	Budget map[string]string `json:"budget"`
	// Spend evaluates the issue against its limits. It is nil if the evaluation failed.
	Spend *Evaluation `json:"spend"`
}

// MilestoneDetail is the result of "plan show" for a milestone.
type MilestoneDetail struct {
	MilestoneRow
	RecordDetail
	Priority string     `json:"priority,omitempty"`
	Problem  string     `json:"problem,omitempty"`
	Outcome  string     `json:"outcome,omitempty"`
	Version  string     `json:"version,omitempty"`
	Risks    []string   `json:"risks"`
	Claims   []string   `json:"claims"`
	Issues   []IssueRow `json:"issues"`
	// Spend is nil if the usage is unknown.
	Spend *GroupForecast `json:"spend"`
}

// Forecast is a plan's usage so far and the estimated cost of its remaining issues.
type Forecast struct {
	Plan GroupForecast `json:"plan"`
	// Milestones is in roadmap order.
	Milestones []GroupForecast `json:"milestones"`
}

// FindMilestone returns the forecast for the milestone id, or nil.
func (f Forecast) FindMilestone(id string) *GroupForecast {
	i := slices.IndexFunc(f.Milestones, func(g GroupForecast) bool { return g.Milestone == id })
	if i < 0 {
		return nil
	}
	return &f.Milestones[i]
}

// GroupForecast is the forecast for a milestone or for the whole plan.
type GroupForecast struct {
	Milestone string `json:"milestone,omitempty"`
	// Spent includes cancelled issues.
	Spent economics.Totals `json:"so_far"`
	// SubscriptionUSD is the part of the estimate in Spent that is not billed per token.
	SubscriptionUSD usage.Dollars[usage.Estimated] `json:"subscription_usd" jsonschema:"oneof_type=string;null"`
	// UnrecordedCount counts finished issues that have no usage, so that Spent omits their cost.
	UnrecordedCount int `json:"unrecorded_issues"`
	RemainingCount  int `json:"remaining_issues"`
	// Range is nil if no remaining issue can be forecast.
	Range *CostRange `json:"forecast" jsonschema:"nullable"`
	// UndersampledProfiles lists the profiles whose remaining issues are excluded from Range.
	UndersampledProfiles []string `json:"too_little_history"`
	// BudgetOutlook is empty unless the milestone's cost limit is exceeded or at risk.
	BudgetOutlook BudgetOutlook `json:"budget_outlook,omitempty" jsonschema:"enum=over,enum=at_risk"`
}

// BudgetOutlook compares a milestone's cost with its max_cost_usd.
type BudgetOutlook string

const (
	// BudgetExceeded means that the estimated or the billed cost so far is over the limit.
	BudgetExceeded BudgetOutlook = "over"
	// BudgetAtRisk means that the estimate is over the limit with the assumed dollars and the top of the forecast.
	BudgetAtRisk BudgetOutlook = "at_risk"
)

// CostRange is the estimated cost of the remaining issues, in addition to their usage so far.
type CostRange struct {
	Low        usage.Dollars[usage.Estimated] `json:"low_usd" jsonschema:"type=string"`
	High       usage.Dollars[usage.Estimated] `json:"high_usd" jsonschema:"type=string"`
	IssueCount int                            `json:"issues"`
	// SampleSize is the number of finished issues that the range was computed from.
	SampleSize int `json:"from_finished_issues"`
}
