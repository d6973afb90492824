// Package app implements the commands: one exported function each, which returns a value for package render.
//
// Start with [Open]. A command that needs the clone's store runs in a [Transaction]; [BuildBrief] is a short example.
// Each file is named after its command, and files with that prefix contain its parts: exempt.go, exempt_merge.go.
package app

import (
	"cmp"
	"strings"

	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
)

// Repo is a repository that is open for one command.
type Repo struct {
	Repository *load.Repository
	Env        Env

	hasSyncedWorktrees bool
}

// Open opens the repository that contains env.Dir.
func Open(env Env) (*Repo, error) {
	repo, err := load.Open(env.Dir, env.Environ)
	if err != nil {
		return nil, err
	}
	return &Repo{Repository: repo, Env: env}, nil
}

// Close releases the repository. It first saves the worktrees' state, because removing a worktree deletes its branch history.
func (repo *Repo) Close() {
	if !repo.hasSyncedWorktrees && repo.Repository.Root != "" {
		_ = ingest.SaveWorktrees(repo.Repository)
	}
	_ = repo.Repository.Close()
}

// LoadRevision returns the commit rev. If rev is empty, it returns the work tree, or HEAD in a bare repository.
func (repo *Repo) LoadRevision(rev string) (*load.Revision, error) {
	if rev == "" && repo.Repository.Root != "" {
		return repo.Repository.LoadWorkTree()
	}
	return repo.Repository.LoadRevision(cmp.Or(rev, "HEAD"))
}

// readActor returns the name of the user who runs the command, never an email address.
func (repo *Repo) readActor() (string, error) {
	configuredName, err := repo.Repository.ReadConfig("user.name")
	name := cmp.Or(repo.Env.Getenv("GIT_AUTHOR_NAME"), configuredName, repo.Env.Getenv("USER"), repo.Env.Getenv("USERNAME"))
	name, _, _ = strings.Cut(name, "@")
	return cmp.Or(strings.TrimSpace(finding.Sanitize(name)), "unknown"), err
}

// LoadInputs returns the inputs of the commit rev or, if rev is empty, of the work tree and its base. It does not read the store.
func (repo *Repo) LoadInputs(rev string) (evaluate.Inputs, error) {
	now, err := repo.Env.Now()
	if err != nil {
		return evaluate.Inputs{}, err
	}
	revision, err := repo.LoadRevision(rev)
	if err != nil {
		return evaluate.Inputs{}, err
	}
	if revision.Commit != "" {
		inputs, err := revision.LoadInputs(nil)
		inputs.Now = now
		return inputs, err
	}
	checkout, err := repo.Repository.LoadCheckout(revision, now)
	if err != nil {
		return evaluate.Inputs{}, err
	}
	return checkout.BuildInputs(revision), nil
}

// loadBase returns the commit rev or, if rev is empty, the tip of the target branch.
func (repo *Repo) loadBase(rev string) (*load.Revision, error) {
	revision, err := repo.LoadRevision(rev)
	if err == nil && revision.Commit == "" {
		_, revision, err = repo.Repository.LoadTargetBranch(revision)
	}
	return revision, err
}
