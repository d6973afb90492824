package app

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// reportSource is the usage of one repository that a report reads.
type reportSource struct {
	repo   *Repo
	name   string
	inputs evaluate.Inputs
	// descriptions say where the usage was read from.
	descriptions []string
	// tx is nil unless the agents' logs were read.
	tx            *Transaction
	isLedgerEmpty bool
}

// OpenAll opens the repository that contains each of dirs. The caller must close the results, even if there is an error.
func OpenAll(env Env, dirs []string) (repos []*Repo, err error) {
	// These variables would make every directory stand for the same repository.
	env.Environ = slices.DeleteFunc(slices.Clone(env.Environ), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE"}, name)
	})
	for _, dir := range dirs {
		// A mistyped subdirectory must not stand for the repository around it.
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return repos, finding.Errorf("--repo: %s is not a directory", dir).WithFix("give the path of a checkout or a bare repository")
		}
		env.Dir = dir
		repo, err := Open(env)
		if err != nil {
			return repos, err
		}
		repos = append(repos, repo)
	}
	return repos, nil
}

// locateError names repo in err, if it is one of several.
func locateError(err error, repo *Repo, repoCount int) error {
	if err == nil || repoCount == 1 {
		return err
	}
	dir := cmp.Or(repo.Repository.Root, repo.Repository.CommonDir)
	located := finding.WithLocation(err, "", 0)
	if !filepath.IsAbs(located.Path) {
		located.Path = filepath.Join(dir, located.Path)
	}
	return located
}

// LoadPolicyZone returns budgets.zone of the policies that a report of rev uses, or UTC if they differ.
func LoadPolicyZone(repos []*Repo, rev string) (zone *time.Location, err error) {
	for _, repo := range repos {
		p, err := loadReportPolicy(repo, rev)
		if err != nil {
			return nil, locateError(err, repo, len(repos))
		}
		if zone != nil && zone.String() != p.Zone.String() {
			return time.UTC, nil
		}
		zone = p.Zone
	}
	return zone, nil
}

func loadReportPolicy(repo *Repo, rev string) (*policy.Policy, error) {
	if rev == "" && repo.Repository.Root != "" {
		snapshot, err := repo.Repository.LoadPolicySnapshot()
		return snapshot.Policy, err
	}
	inputs, err := repo.LoadInputs(rev)
	return inputs.Policy, err
}

// withReportSources calls fn with loaded and the sources of the remaining repos, which are valid until it returns.
func withReportSources(repos []*Repo, options ReportOptions, loaded []reportSource, fn func([]reportSource) error) error {
	if len(loaded) == len(repos) {
		return fn(loaded)
	}
	repo := repos[len(loaded)]
	source, branches, err := loadReportSource(repo, options)
	if err != nil {
		return locateError(err, repo, len(repos))
	}
	hasWorkTree := repo.Repository.Root != ""
	readsLogs := options.Local || len(options.ProjectDirs) > 0 || source.isLedgerEmpty && options.Rev == "" && hasWorkTree
	// A bare repository has no logs, which is an error only if it is the only one.
	if !readsLogs || !hasWorkTree && len(repos) > 1 {
		return withReportSources(repos, options, append(loaded, source), fn)
	}
	if source.isLedgerEmpty {
		source.descriptions = nil
	}
	source.descriptions = append(source.descriptions, "agents' logs")
	mode := state.Read
	if len(options.ProjectDirs) > 0 {
		mode = state.DryRun // a wrong --project-dir must not affect the next import
	}
	return repo.withTransaction(transactionOptions{Mode: mode, ProjectDirs: options.ProjectDirs}, func(tx *Transaction) error {
		inputs, err := syncReportInputs(tx)
		if err != nil {
			return locateError(err, repo, len(repos))
		}
		source.inputs = addSources(inputs, branches)
		source.tx = tx
		return withReportSources(repos, options, append(loaded, source), fn)
	})
}

// loadReportSource returns the recorded usage of repo, and the part of it that options.AllBranches adds.
func loadReportSource(repo *Repo, options ReportOptions) (source reportSource, branches ledger.Union, err error) {
	inputs, err := repo.LoadInputs(options.Rev)
	if err != nil {
		return source, nil, err
	}
	revision, err := repo.LoadRevision(options.Rev)
	if err != nil {
		return source, nil, err
	}
	source = reportSource{repo: repo, descriptions: []string{"the ledger"}}
	if revision.Commit != "" {
		source.descriptions[0] += " of " + revision.Name
	}
	if options.AllBranches {
		branches, err = listBranchLedgers(repo, options.Rev)
		if err != nil {
			return source, nil, err
		}
		source.descriptions = append(source.descriptions, "every branch")
	}
	source.inputs = addSources(inputs, branches)
	source.isLedgerEmpty, err = ledger.IsEmpty(source.inputs.Ledger)
	return source, branches, err
}

// mergeClones returns one named source for each repository. The first of its clones supplies the policy and the plan.
func mergeClones(sources []reportSource) (merged []reportSource) {
	var identities []gitrepo.Identity
	for _, source := range sources {
		identity := source.repo.Repository.GetIdentity()
		index := slices.IndexFunc(identities, identity.IsSame)
		if index < 0 {
			identities = append(identities, identity)
			merged = append(merged, source)
			continue
		}
		first := &merged[index]
		first.inputs = addSources(first.inputs, ledger.Union{source.inputs.Ledger})
		first.tx = cmp.Or(first.tx, source.tx)
		first.isLedgerEmpty = first.isLedgerEmpty && source.isLedgerEmpty
		for _, description := range source.descriptions {
			first.descriptions = appendUnique(first.descriptions, description)
		}
	}
	for i, identity := range identities {
		merged[i].name = identity.FormatName(identities...)
	}
	return merged
}

// syncReportInputs is like loadSyncedInputs, but releases the lock and marks the issues that have pending usage as observed.
func syncReportInputs(tx *Transaction) (evaluate.Inputs, error) {
	if err := tx.syncAndUnlock(); err != nil {
		return evaluate.Inputs{}, err
	}
	var observed []usage.Task
	for _, name := range tx.Workspace.ListPendingTasks() {
		if task := tx.Checkout.BaseInputs.Namer.ResolveName(name); task.Kind == usage.IssueTask {
			observed = append(observed, task)
		}
	}
	return tx.Workspace.LoadInputs(observed...)
}

// listBranchLedgers returns the segments that local and remote branches add to the ledger of rev.
func listBranchLedgers(repo *Repo, rev string) (ledger.Union, error) {
	base, err := repo.loadBase(rev)
	if err != nil {
		return nil, err
	}
	branches, err := repo.Repository.ListBranches()
	if err != nil {
		return nil, err
	}
	return repo.Repository.ListUnmergedSegments(base, branches)
}

// addSources returns inputs with more added as unmerged segments.
func addSources(inputs evaluate.Inputs, more ledger.Union) evaluate.Inputs {
	if len(more) > 0 {
		inputs.Ledger = ledger.Union{inputs.Ledger, more}
		inputs.Unmerged = ledger.Union{inputs.Unmerged, more}
	}
	return inputs
}
