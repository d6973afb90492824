package evaluate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/result"
	"majordomus/internal/tasks"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// TaskContext is a task under evaluation.
type TaskContext struct {
	Task usage.Task
	// Label is the name in the result. Earlier periods of a branch are NAME~1, NAME~2
	// and so on, latest first; git does not allow such a branch name.
	Label string
	// Lifetime is all of the task's usage, and Counted the part that its limits apply to.
	Lifetime, Counted *tasks.Usage
	// Enforced is false if the task can only cause warnings.
	Enforced bool
	// Branch is where the work is done, if the task belongs to the evaluated branch.
	Branch string
	// Base and Head are the versions of the task's issue that exist and can be parsed.
	Base, Head  *issues.Issue
	LastSpentAt usage.Instant
	// otherUses is the part of a branch's Lifetime that is not Counted.
	otherUses *tasks.Usage
	// formerNames are the branches that a ticket's usage was recorded under.
	formerNames []string
}

// NewTask returns the context of task, and reports problems with its issue.
func (e *Evaluator) NewTask(task usage.Task, lifetime *tasks.Usage, enforced bool) *TaskContext {
	t := &TaskContext{Task: task, Label: task.Name, Lifetime: lifetime, Counted: lifetime, Enforced: enforced}
	switch task.Kind {
	case usage.BranchTask:
		t.Counted, t.otherUses = lifetime.SelectUses(task.Name, listUses(e, task.Name, lifetime))
		t.Branch = task.Name
	case usage.KeyTask:
		t.formerNames = e.exemptions.formerNames[task.Name]
	case usage.IssueTask:
		base := e.LoadIssue(e.Inputs.Base, task.Name)
		head := e.LoadIssue(e.Inputs.Head, task.Name)
		if newest := cmp.Or(head, base); newest != nil && newest.ParseError != nil {
			e.output.addFindings(newest.ParseError.ToFinding(getLevel(enforced), issues.Schema, task.Name))
		}
		t.Base = DropUnreadable(base)
		t.Head = DropUnreadable(head)
		checkProfileSpelling(e, t.Issue())
		// Backlog.md gives a new task the id of an archived one. The base's date applies, so a change cannot move it.
		if issue := cmp.Or(t.Base, t.Head); issue != nil && issue.Format != issues.Native {
			if createdAt, err := parse.Time(issue.CreatedAt); err == nil {
				t.Counted = lifetime.WithoutNamesake(usage.NewInstant(createdAt))
			}
		}
	}
	t.LastSpentAt = t.Counted.FindLastSpend()
	return t
}

func listUses(e *Evaluator, branch string, lifetime *tasks.Usage) (ids []string) {
	isComplete := false
	if e.Inputs.ListUses != nil {
		var err error
		ids, isComplete, err = e.Inputs.ListUses(branch)
		e.RecordError(err)
	}
	if isComplete {
		return ids
	}
	return slices.Concat(ids, lifetime.Unmerged().WithoutCarried().ListUses(branch))
}

// isCoveredBy reports whether exemption is for this use of the task's name.
func (t *TaskContext) isCoveredBy(exemption *policy.Exemption) bool {
	return exemption.Use == "" || t.Task.Kind != usage.BranchTask || t.Counted == nil || slices.Contains(t.Counted.ListUses(t.Task.Name), exemption.Use)
}

// loadTask reads the usage of one enforced task, which may be the zero Task.
func loadTask(e *Evaluator, task usage.Task, branch string) *TaskContext {
	lifetime := &tasks.Usage{}
	if task.Name != "" {
		lifetime = e.Reader.readTasks(task.Name).Get(task.Name)
	}
	t := e.NewTask(task, lifetime, true)
	t.Branch = cmp.Or(t.Branch, branch)
	return t
}

// DropUnreadable returns issue, or nil if its file could not be parsed.
func DropUnreadable(issue *issues.Issue) *issues.Issue {
	if issue == nil || issue.ParseError != nil {
		return nil
	}
	return issue
}

func checkProfileSpelling(e *Evaluator, issue *issues.Issue) {
	if issue == nil {
		return
	}
	if likely := e.Inputs.Policy.SuggestProfile(issue.Profile); likely != "" {
		e.output.addFindings(finding.Finding{
			Level: finding.Warn, Code: result.ProfileMisspelled, Subject: issue.ID, Path: issue.Path,
			Message: fmt.Sprintf("the profile %q has no budget, so the default profile's budget applies; did you mean %q?", issue.Profile, likely),
			Fix:     "correct the spelling, or add the profile to budgets.profiles",
		})
	}
}

// Issue returns the newest version of the task's issue, or nil.
func (t *TaskContext) Issue() *issues.Issue { return cmp.Or(t.Head, t.Base) }

// GetProfile returns the profile that issue has under p, in lower case.
func GetProfile(p *policy.Policy, issue *issues.Issue) string {
	return strings.ToLower(cmp.Or(issue.Profile, p.DefaultProfile))
}

// ListProfiles returns every profile whose limits apply to the task, its own first.
// A change can add a profile, which tightens the limits, but cannot remove one.
func (t *TaskContext) ListProfiles(p *policy.Policy) (names []string) {
	for _, issue := range []*issues.Issue{t.Base, t.Head} {
		if issue != nil {
			names = append(names, cmp.Or(issue.Profile, p.DefaultProfile))
		}
	}
	if t.Base != nil {
		return names
	}
	if t.Task.Kind == usage.KeyTask {
		return []string{t.findTicketProfile(p)}
	}
	for _, e := range t.Counted.ListEvents(ledger.TaskStarted) {
		if t.Task.Kind == usage.IssueTask {
			names = append(names, cmp.Or(e.Start.Profile, p.DefaultProfile))
		} else {
			names = append(names, p.ResolveBranchProfile(e.Start.Branch))
		}
	}
	switch {
	case t.Task.Kind == usage.IssueTask:
		return append(names, p.DefaultProfile)
	case t.Branch != "" || len(names) == 0:
		return append(names, p.ResolveBranchProfile(cmp.Or(t.Branch, t.Task.Name)))
	}
	return names
}

// findTicketProfile returns the profile with the highest limits among those of the ticket's branches,
// so that one budget does not shrink because a later branch matches a cheaper pattern.
func (t *TaskContext) findTicketProfile(p *policy.Policy) string {
	var profiles []string
	for _, e := range t.Counted.Events {
		if e.Kind == ledger.TaskStarted {
			profiles = append(profiles, p.ResolveBranchProfile(e.Start.Branch))
		} else if e.Kind == ledger.KindObserved && e.Observed.Branch != "" {
			profiles = append(profiles, p.ResolveBranchProfile(e.Observed.Branch))
		}
	}
	for _, branch := range t.formerNames {
		profiles = append(profiles, p.ResolveBranchProfile(branch))
	}
	// Older usage does not say which branch it was on.
	if len(profiles) == 0 && t.Branch == "" || slices.ContainsFunc(t.Counted.Cells, func(c economics.Cell) bool { return c.Labels.Merged && c.Labels.Author == "" }) {
		profiles = append(profiles, p.ResolveBranchProfile(t.Task.Name))
	}
	if t.Branch != "" {
		profiles = append(profiles, p.ResolveBranchProfile(t.Branch))
	}
	getMax := func(profile string, measure policy.Measure) decimal.Decimal {
		limits, _ := p.ResolveProfileLimits(profile)
		if i := slices.IndexFunc(limits, func(l policy.Limit) bool { return l.Measure == measure && l.Mode != policy.Off }); i >= 0 {
			return limits[i].Max
		}
		return decimal.New(math.MaxInt64, 0)
	}
	return slices.MaxFunc(profiles, func(a, b string) (order int) {
		for _, measure := range []policy.Measure{policy.Dollars, policy.Tokens, policy.FreshTokens, policy.OutputTokens, policy.Duration} {
			order = cmp.Or(order, getMax(a, measure).Cmp(getMax(b, measure)))
		}
		return order
	})
}

// listBudgets returns the task's own budgets, unparsed.
func (t *TaskContext) listBudgets() (budgets []map[string]string) {
	for _, issue := range []*issues.Issue{t.Base, t.Head} {
		if issue != nil {
			budgets = append(budgets, issue.Budget.ToMap())
		}
	}
	if t.Base == nil {
		for _, e := range t.Counted.ListEvents(ledger.TaskStarted) {
			budgets = append(budgets, e.Start.Budget)
		}
	}
	return budgets
}

// taskLimit is a limit of a task's profile or of its own budget.
type taskLimit struct {
	limit   policy.Limit
	scope   economics.Scope
	profile string
}

// listLimits returns the task's strictest limit of each name. If that one only
// warns, the strictest one that refuses is included too.
func (t *TaskContext) listLimits(p *policy.Policy) ([]taskLimit, error) {
	var all []taskLimit
	mode := policy.Off
	for _, profile := range t.ListProfiles(p) {
		limits, source := p.ResolveProfileLimits(profile)
		for _, limit := range limits {
			all = append(all, taskLimit{limit, economics.ProfileScope, source})
		}
		if profileMode := p.ResolveProfileMode(profile); mode != policy.Refuse && profileMode != policy.Off {
			mode = profileMode
		}
	}
	for _, budget := range t.listBudgets() {
		limits, err := policy.ParseTaskLimits(budget, mode)
		if err != nil {
			return nil, finding.Errorf("cannot read the budget of %s: %w", t.Task, err)
		}
		for _, limit := range limits {
			all = append(all, taskLimit{limit, economics.TaskScope, ""})
		}
	}
	var strictest []taskLimit
	for i, l := range all {
		isRedundant := slices.ContainsFunc(strictest, l.isImpliedBy) ||
			slices.ContainsFunc(all[i+1:], func(later taskLimit) bool { return l.isImpliedBy(later) && !later.isImpliedBy(l) })
		if !isRedundant && l.limit.Mode != policy.Off {
			strictest = append(strictest, l)
		}
	}
	order := []policy.Measure{policy.Tokens, policy.FreshTokens, policy.OutputTokens, policy.Dollars, policy.Duration}
	slices.SortStableFunc(strictest, func(a, b taskLimit) int {
		return cmp.Compare(slices.Index(order, a.limit.Measure), slices.Index(order, b.limit.Measure))
	})
	return strictest, nil
}

// isImpliedBy reports whether any usage that exceeds l also exceeds other, in the same or a stricter mode.
func (l taskLimit) isImpliedBy(other taskLimit) bool {
	a, b := l.limit, other.limit
	return a.Name == b.Name && b.Max.LessThanOrEqual(a.Max) &&
		(b.Billing == nil || a.Billing != nil && *a.Billing == *b.Billing) &&
		(b.Mode == policy.Refuse || b.Mode == a.Mode)
}

// addTask lists t in the result. A non-nil risk gives it a tier.
func addTask(e *Evaluator, t *TaskContext, risk *policy.Risk) {
	task := result.Task{
		ID: t.Label, Kind: t.Task.Kind, Profile: t.ListProfiles(e.Inputs.Policy)[0], Enforced: t.Enforced,
		Totals: t.Counted.BuildHistory(e.Inputs.Prices).SumSpend().ToTotals(), LastSpentAt: t.LastSpentAt,
		Carried: !t.Enforced && t.Counted.IsOnlyCarried(),
	}
	if t.Task.Kind == usage.BranchTask {
		task.Uses = t.Counted.ListUses(t.Task.Name)
	}
	if issue := t.Issue(); issue != nil {
		task.Title = issue.Title
	}
	if risk != nil {
		task.Tier = risk.Tier
		task.TierReasons = risk.Reasons
		reportRisk(e, task.ID, *risk)
	}
	e.output.Tasks = append(e.output.Tasks, task)
	e.output.taskContexts = append(e.output.taskContexts, t)
}

// computeRisk returns the highest tier of the task's validation commands and of files.
func (t *TaskContext) computeRisk(files []policy.FileChange) policy.Risk {
	risk := policy.AssessChangeRisk(files)
	if issue := t.Issue(); issue != nil {
		for _, command := range issue.Validation {
			risk = risk.Merge(policy.AssessCommandRisk(command))
		}
	}
	return risk
}

// reportRisk adds a finding for a risky or higher tier, which is a warning from risk.alert_at up.
func reportRisk(e *Evaluator, subject string, risk policy.Risk) {
	alertAt := e.Inputs.Policy.AlertTier
	isAlert := alertAt != "" && risk.Tier.IsAtLeast(alertAt)
	if !isAlert && !risk.Tier.IsAtLeast(policy.Risky) {
		return
	}
	f := finding.Finding{Level: finding.Info, Code: result.RiskTier, Subject: subject, Message: fmt.Sprintf("tier %s", risk.Tier)}
	if len(risk.Reasons) > 0 {
		f.Message += ": " + strings.Join(risk.Reasons, "; ")
	}
	if risk.Tier.IsAtLeast(policy.Risky) {
		f.Message += "; a gate or human review is recommended"
	}
	if isAlert {
		f.Level = finding.Warn
	}
	e.output.addFindings(f)
}
