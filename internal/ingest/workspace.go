// Package ingest moves usage from agents' logs and telemetry into the ledger.
//
// An [Ingester] attributes each request immediately, while git's reflog still has the evidence, and stores it as pending.
// A [Flusher] turns pending usage into immutable segments and writes them to the work tree. [Recovery] finds segments
// that git history has lost. They share one store transaction, so a crash neither loses nor duplicates usage.
package ingest

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"time"

	"majordomus/internal/evaluate"
	"majordomus/internal/load"
	"majordomus/internal/logscan"
	"majordomus/internal/state"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// stateRetention is how long a removed worktree, a finished binding or unclaimed telemetry is kept.
// Agents rarely keep their logs longer.
const stateRetention = 90 * 24 * time.Hour

// Options configure a [Workspace].
type Options struct {
	Home usage.Home
	// Billing is this machine's billing mode, which overrides the policy's. It may be nil.
	Billing *usage.Billing
	// ProjectDirs are directories that count as aliases of this checkout.
	ProjectDirs []string
	Progress    logscan.ProgressFunc
	// Email replaces git's user.email. It may be empty.
	Email string
}

// Workspace is a checkout with an open store: the state that the [Ingester], the [Flusher] and [Recovery] share.
type Workspace struct {
	Checkout *load.Checkout
	Store    *state.Store
	Now      usage.Instant
	Bindings *tasks.Bindings
	Resolver *tasks.Resolver
	Origins  *Origins

	options    Options
	attributor *attribution.Attributor
	worktree   *attribution.Worktree
	// observed lists the sources that were read in this transaction.
	observed []ledger.Observed
	// cachedRecords is the content of the pending segments in cachedNames, which were encoded last.
	cachedRecords *ledger.RecordSet
	cachedNames   map[ledger.Name]bool
	// stashes contains the untracked files of each stash entry. It is nil until they are needed.
	stashes *[]*load.Revision
}

// NewWorkspace sets up attribution from the current worktrees and bindings.
func NewWorkspace(checkout *load.Checkout, store *state.Store, options Options) (*Workspace, error) {
	worktrees, currentIndex, err := listWorktrees(checkout, options.ProjectDirs)
	if err != nil {
		return nil, err
	}
	committed, err := ledger.ReadSource(checkout.GetCommittedSegments(), ledger.Filter{})
	if err != nil {
		return nil, err
	}
	origins := &Origins{checkout: checkout, store: store, email: options.Email, uses: map[string][]state.BranchUse{}}
	checkout.BaseInputs.ListUses = origins.listLocalUses
	checkout.BaseInputs.GetAuthor = origins.GetAuthor
	findBindingEnd := func(binding attribution.Binding, finish *ledger.Event) usage.Instant {
		isStart := func(event ledger.Event) bool { return event.Time == binding.From }
		return origins.findBindingEnd(binding, finish, slices.ContainsFunc(committed.ListEvents(binding.Task.Name, ledger.TaskStarted), isStart))
	}
	namer := checkout.BaseInputs.Namer
	isSharedBranch := func(branch string) bool {
		return branch == namer.DefaultBranch || checkout.BaseInputs.Policy.IsIntegrationBranch(branch)
	}
	isLocalBranch := func(name string) bool {
		if name == checkout.Branch || strings.Contains(name, "@{") { // git would parse the latter as a reflog selector
			return name == checkout.Branch
		}
		resolved, err := checkout.ResolveBranchName("refs/heads/" + name)
		store.Fail(err)
		return resolved == name
	}
	attributor := &attribution.Attributor{
		DefaultBranch: namer.DefaultBranch, IssueIDs: namer.IssueIDs, NormalizeID: namer.NormalizeID, Tickets: namer.Tickets,
		Worktrees: worktrees, Bindings: tasks.BuildBindings(listLifecycleEvents(committed, store), isSharedBranch, findBindingEnd),
		Grace: checkout.BaseInputs.Policy.GracePeriod, ProbeDir: probeDirectory, ResolveSymlinks: resolveSymlinks,
		ReadEditTimes: func(worktree *attribution.Worktree, move attribution.ReflogEvent) []usage.Instant {
			editTimes, err := loadEditTimes(checkout.Repository, worktree, move)
			if worktree.GetRealDir() == checkout.Root { // another worktree may be corrupt, and a command there retries
				store.Fail(err)
			}
			return editTimes
		},
	}
	worktree := &worktrees[currentIndex]
	return &Workspace{
		Checkout: checkout, Store: store, Now: checkout.BaseInputs.Now, options: options, attributor: attributor, worktree: worktree,
		Origins:  origins,
		Bindings: &tasks.Bindings{Attributor: attributor, Worktree: worktree, IsSharedBranch: isSharedBranch},
		Resolver: &tasks.Resolver{Namer: &attributor.TaskResolver, Bindings: attributor.Bindings, IsLocalBranch: isLocalBranch},
	}, nil
}

// listLifecycleEvents returns this clone's start and finish events, and those that the branch's commits bring from other clones.
func listLifecycleEvents(committed *ledger.RecordSet, store *state.Store) (events []ledger.Event) {
	stored := store.LifecycleEvents.List("")
	for _, task := range slices.Sorted(maps.Keys(stored)) {
		events = append(events, stored[task]...)
	}
	for _, event := range committed.Events {
		isCopy := func(other ledger.Event) bool { return other.Kind == event.Kind && other.Time == event.Time }
		if tasks.IsLifecycleEvent(event) && !event.Carried && !slices.ContainsFunc(stored[event.Task], isCopy) {
			events = append(events, event)
		}
	}
	return events
}

// ListStoreSources returns what the store adds to the ledger, including pending usage.
// observedTasks count as observed for the sources that were read in this transaction.
func (w *Workspace) ListStoreSources(observedTasks ...usage.Task) (ledger.Union, error) {
	events := listGaps(w.Store)
	for _, task := range observedTasks {
		events = append(events, w.listObservations(task)...)
	}
	files, err := EncodeEvents(events...)
	return ledger.Union{w.Store.Flushed, w.Store.Reverted, w.Store.Pending, ledger.NewSegments(files)}, err
}

// LoadInputs returns the inputs of an evaluation of the work tree, with the sources of [Workspace.ListStoreSources].
func (w *Workspace) LoadInputs(observedTasks ...usage.Task) (evaluate.Inputs, error) {
	sources, err := w.ListStoreSources(observedTasks...)
	return w.Checkout.BuildInputs(append(sources, w.Checkout.Work)...), err
}

// EncodeEvents returns the segments that contain events and no usage.
func EncodeEvents(events ...ledger.Event) ([]ledger.File, error) {
	return ledger.Encode(slices.Values([]*usage.Request{}), events)
}

// getRecorded returns every flushed segment, whether it is in git, the work tree or the store.
func (w *Workspace) getRecorded() ledger.Source {
	return w.Checkout.BuildInputs(w.Store.Flushed, w.Store.Reverted, w.Checkout.Work).Ledger
}

func (w *Workspace) getPendingAndRecorded() ledger.Source {
	return ledger.Union{w.Store.Pending, w.getRecorded()}
}

// findWorktree returns the worktree that contains dir or, if dir is empty, whose path has the SHA-256 digest. It may return nil.
func (w *Workspace) findWorktree(dir, digest string) *attribution.Worktree {
	if dir != "" {
		worktree, _ := w.attributor.FindWorktree(dir)
		return worktree
	}
	for i, worktree := range w.attributor.Worktrees {
		if sum := sha256.Sum256([]byte(worktree.Dir)); hex.EncodeToString(sum[:]) == digest {
			return &w.attributor.Worktrees[i]
		}
	}
	return nil
}

// resolveBilling returns the billing mode of labels, else that of this machine, else the policy's for the agent.
func (w *Workspace) resolveBilling(labels *usage.Labels) usage.Billing {
	switch {
	case labels.Billing != usage.UnknownBilling:
		return labels.Billing
	case w.options.Billing != nil:
		return *w.options.Billing
	}
	return w.Checkout.BaseInputs.Policy.Billing[strings.ToLower(labels.Agent)]
}

// ListPendingTasks returns the sorted names of the tasks that have pending usage.
func (w *Workspace) ListPendingTasks() (names []string) {
	for _, header := range w.Store.Pending.ListHeaders() {
		names = append(names, w.Resolver.Canonicalize(header.Task).String())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FindIngestedKeys returns the keys of the ingested requests before cutoff, on the days for which files have such a record.
// A forked session or a rewritten log repeats those requests.
func (w *Workspace) FindIngestedKeys(files []logscan.File, cutoff usage.Instant) (map[usage.Key]bool, error) {
	days := map[usage.Instant]bool{}
	for _, file := range files {
		for _, record := range file.Records {
			if record.Time < cutoff {
				days[record.Time.StartOfDay()] = true
			}
		}
	}
	if len(days) == 0 {
		return nil, nil
	}
	records, err := ledger.ReadSource(FilterDays(w.getPendingAndRecorded(), days), ledger.Filter{To: cutoff})
	if err != nil {
		return nil, err
	}
	keys := map[usage.Key]bool{}
	for request := range records.Requests.Where(func(request *usage.Request) bool { return request.Time < cutoff }) {
		keys[request.Key] = true
	}
	return keys, nil
}

// FilterDays returns the segments of source that are dated one of days.
func FilterDays(source ledger.Source, days map[usage.Instant]bool) ledger.Source {
	return ledger.FilteredSource{Source: source, Adjust: func(segment *ledger.Segment) bool { return days[segment.Name.Day] }}
}

// rewritePending calls edit with the requests of the pending segments that match selects, and stores the result.
func (w *Workspace) rewritePending(match func(ledger.File) bool, edit func(*usage.Set)) error {
	before := w.Store.Pending.ListFiles(match)
	records, err := w.decodePending(before)
	if err != nil {
		return err
	}
	edit(&records.Requests)
	w.Origins.labelRequests(&records.Requests)
	after, err := ledger.Encode(iterateClaims(&records.Requests), nil)
	if err != nil {
		return err
	}
	w.Store.Pending.Remove(subtractFiles(before, after)...)
	w.Store.Pending.Put(subtractFiles(after, before)...)
	w.cachedNames = collectNames(after)
	w.cachedRecords = records
	return nil
}

// decodePending returns the records of pending files, which the caller may modify.
func (w *Workspace) decodePending(files []ledger.File) (*ledger.RecordSet, error) {
	cached := w.cachedRecords
	w.cachedRecords = nil
	if cached != nil && maps.Equal(w.cachedNames, collectNames(files)) {
		return cached, nil
	}
	return decodeFiles(files)
}

func decodeFiles(files []ledger.File) (*ledger.RecordSet, error) {
	return ledger.ReadUnsettled(ledger.NewSegments(files), nil)
}

func collectNames(files []ledger.File) map[ledger.Name]bool {
	return ledger.CollectNames(ledger.NewSegments(files))
}

func subtractFiles(files, excluded []ledger.File) []ledger.File {
	excludedNames := collectNames(excluded)
	return slices.DeleteFunc(slices.Clone(files), func(file ledger.File) bool { return excludedNames[file.Name] })
}

// ResolveTask returns the task for name. For "" it returns the current task, which may be zero. An unknown name is an error.
func (w *Workspace) ResolveTask(name string) (usage.Task, error) { return w.resolveTask(name, false) }

// ResolveTaskOrKey is like [Workspace.ResolveTask], but in a repository without a plan an unknown name is a new key.
func (w *Workspace) ResolveTaskOrKey(name string) (usage.Task, error) {
	return w.resolveTask(name, true)
}

func (w *Workspace) resolveTask(name string, allowNew bool) (usage.Task, error) {
	switch name {
	case "":
		return w.Bindings.GetCurrentTask(), nil
	case usage.Unattributed:
		return usage.Task{}, nil
	}
	if task, isKnown := w.Resolver.Lookup(name); isKnown {
		return task, nil
	}
	inputs, err := w.LoadInputs()
	if err != nil {
		return usage.Task{}, err
	}
	return tasks.ResolveName(NewNameSources(w.Checkout.Repository, inputs), name, allowNew)
}

// NewNameSources returns the sources for [tasks.ResolveName]: the ledger and plan of inputs, and the branches of repository.
func NewNameSources(repository *load.Repository, inputs evaluate.Inputs) tasks.NameSources {
	return tasks.NameSources{
		Namer: inputs.Namer, Ledger: inputs.Ledger, LoadPlan: inputs.Head.LoadAll,
		ListBranches: func() (names []string, err error) {
			branches, err := repository.ListBranches()
			for _, branch := range branches {
				names = append(names, branch.Name)
			}
			return names, err
		},
	}
}
