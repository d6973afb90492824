package tasks

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Resolver resolves task names without reading the ledger or the whole plan, and caches the results.
type Resolver struct {
	Namer         *attribution.TaskResolver
	Bindings      []attribution.Binding
	IsLocalBranch func(name string) bool

	cache map[string]resolution
}

type resolution struct {
	task    usage.Task
	isKnown bool
}

// Lookup returns the task for name, and whether name matches an issue, a ticket, a started task or a local branch.
// An unknown name yields a key task.
func (r *Resolver) Lookup(name string) (task usage.Task, isKnown bool) {
	resolved, isCached := r.cache[name]
	if !isCached {
		if r.cache == nil {
			r.cache = map[string]resolution{}
		}
		resolved = r.resolveName(name)
		r.cache[name] = resolved
	}
	return resolved.task, resolved.isKnown
}

// IsKnown returns the second result of [Resolver.Lookup].
func (r *Resolver) IsKnown(name string) bool {
	_, isKnown := r.Lookup(name)
	return isKnown
}

func (r *Resolver) resolveName(name string) resolution {
	task, isMatch := matchIssueOrKey(r.Namer, name)
	if isMatch {
		return resolution{task, true}
	}
	for _, binding := range r.Bindings {
		if binding.Task.Name == name {
			return resolution{binding.Task, true}
		}
	}
	if branchTask := r.Namer.ResolveBranch(name); branchTask.Name != "" && r.IsLocalBranch(name) {
		return resolution{branchTask, true}
	}
	return resolution{task, false}
}

// Canonicalize returns the issue or key that a branch task's name matches now. It returns any other task unchanged.
func (r *Resolver) Canonicalize(task usage.Task) usage.Task {
	if task.Kind == usage.BranchTask {
		return cmp.Or(r.Namer.ResolveBranch(task.Name), task)
	}
	return task
}

func matchIssueOrKey(namer *attribution.TaskResolver, name string) (task usage.Task, isMatch bool) {
	task = namer.ResolveName(name)
	return task, task.Kind == usage.IssueTask || isTicket(namer, name) && !isLikelyTypo(namer, name)
}

// isTicket reports whether name is a ticket's name, or that of one of its branches.
func isTicket(namer *attribution.TaskResolver, name string) bool {
	return namer.ResolveBranch(name).Kind == usage.KeyTask || namer.Tickets.IsName(name)
}

// normalizeKey returns name in upper case if that makes it a ticket's key, and otherwise name.
// Only in a branch name is upper case needed to tell a key from other words.
func normalizeKey(namer *attribution.TaskResolver, name string) string {
	if key := strings.ToUpper(name); namer.Tickets.HasKeys && namer.Tickets.Find(key) == key && !isLikelyTypo(namer, key) {
		return key
	}
	return name
}

// isLikelyTypo reports whether name is a ticket only because it has the form of a key, and either
// its prefix is that of the plan's issues or it resembles one of budgets.ticket_prefixes.
func isLikelyTypo(namer *attribution.TaskResolver, name string) bool {
	declared := attribution.Tickets{Pattern: namer.Tickets.Pattern, Prefixes: namer.Tickets.Prefixes}
	prefix, _, isKey := strings.Cut(name, "-")
	if !isKey || namer.Tickets.Find(name) != name || declared.IsName(name) {
		return false
	}
	hasPrefix := func(id string) bool { return strings.HasPrefix(strings.ToUpper(id), prefix+"-") }
	return finding.FindClosest(prefix, declared.Prefixes) != "" || slices.ContainsFunc(namer.IssueIDs, hasPrefix)
}

// NameSources are the inputs of [ResolveName], in the order in which it consults them.
type NameSources struct {
	Namer  *attribution.TaskResolver
	Ledger ledger.Source
	// ListBranches returns the names of the local and remote branches.
	ListBranches func() ([]string, error)
	// LoadPlan returns nil if there is no plan.
	LoadPlan func() (*issues.Plan, error)
}

// ErrUnknown matches the error of [ResolveName] for a name that is no task.
var ErrUnknown = errors.New("unknown task")

// unknownError is an error for the user that is also [ErrUnknown].
type unknownError struct{ error }

func (e unknownError) Unwrap() []error { return []error{e.error, ErrUnknown} }

// ResolveName returns the task for a name that the user typed. An unknown name is an error, so that a typo is not
// reported as a task without cost. With allowNew, a repository without a plan, task_pattern or ticket_prefixes accepts any valid name as a new key.
func ResolveName(sources NameSources, name string, allowNew bool) (usage.Task, error) {
	if err := usage.ValidateTaskName(name); err != nil {
		return usage.Task{}, err
	}
	task, isMatch := matchIssueOrKey(sources.Namer, name)
	if isMatch {
		return task, nil
	}
	recorded, err := findRecordedTask(sources.Ledger, name)
	if err != nil || recorded.Name != "" {
		return recorded, err
	}
	branches, err := sources.ListBranches()
	if err != nil {
		return task, err
	}
	for _, branch := range branches {
		if branchTask := sources.Namer.ResolveBranch(branch); branchTask.Name != "" && (branch == name || branchTask == task) {
			return branchTask, nil
		}
	}
	if key := normalizeKey(sources.Namer, name); key != name {
		return sources.Namer.ResolveName(key), nil
	}
	tickets := sources.Namer.Tickets
	plan, err := sources.LoadPlan()
	switch {
	case err != nil:
		return task, err
	case plan != nil:
		return task, unknownError{plan.NewUnknownIssueError(name)}
	case allowNew && (tickets.Pattern != nil || len(tickets.Prefixes) > 0):
		return task, unknownError{finding.Errorf("unknown task %s: it does not match the policy's task_pattern or ticket_prefixes, is not a branch and has no ledger events", name).
			WithFix("check its spelling; majordomus report lists the tasks")}
	case allowNew:
		return task, nil
	}
	return task, unknownError{finding.Errorf("unknown task %s: it is not a branch and has no ledger events", name).
		WithFix("majordomus report lists the tasks; " + finding.FormatCommand("majordomus", "plan", "start", name) + " starts one")}
}

// findRecordedTask returns the task called name in source, or the zero Task.
func findRecordedTask(source ledger.Source, name string) (usage.Task, error) {
	records, err := ledger.ReadSource(source, ledger.NewTaskFilter(name))
	if err != nil {
		return usage.Task{}, err
	}
	for _, event := range records.Events {
		if event.Task == name {
			return event.GetTask(), nil
		}
	}
	for request := range records.Requests.All() {
		if request.Labels.Task.Name == name {
			return request.Labels.Task, nil
		}
	}
	return usage.Task{}, nil
}

// ResolveStartName returns the task that `plan start name` binds, and its issue.
// The issue is nil if plan is nil or name is a ticket. Otherwise name must be a readable issue.
func ResolveStartName(namer *attribution.TaskResolver, plan *issues.Plan, name string) (usage.Task, *issues.Issue, error) {
	if err := usage.ValidateTaskName(name); err != nil {
		return usage.Task{}, nil, err
	}
	task, isMatch := matchIssueOrKey(namer, normalizeKey(namer, name))
	if plan == nil {
		return task, nil, nil
	}
	if isMatch && task.Kind == usage.KeyTask {
		return task, nil, checkAmbiguousNumber(namer, name)
	}
	issue := plan.FindIssue(task.Name)
	switch {
	case issue == nil:
		return task, nil, plan.NewUnknownIssueError(name)
	case issue.ParseError != nil:
		return task, nil, issue.ParseError
	}
	return task, issue, nil
}

// checkAmbiguousNumber rejects a bare ticket number that is also the number of an issue, such as 2 for I0002.
func checkAmbiguousNumber(namer *attribution.TaskResolver, name string) error {
	for _, id := range slices.Sorted(slices.Values(namer.IssueIDs)) {
		if namer.Tickets.HasNumbers && name == strings.TrimLeft(id[len(strings.TrimRight(id, "0123456789")):], "0") {
			return finding.Errorf("%s may be the issue %s or the ticket #%[1]s", name, id).
				WithFix(finding.FormatCommand("majordomus", "plan", "start", id) + "\nfor the ticket: " + finding.FormatCommand("majordomus", "plan", "start", "#"+name))
		}
	}
	return nil
}
