// Package load reads the inputs of an evaluation (policy, plan, exemptions and
// ledger) from commits or from the work tree.
//
// [Repository.LoadComparison] loads the inputs of a check, and [Repository.LoadCheckout] those
// of commands that run in a work tree. Both read lazily, so their cost depends on
// the query and not on the size of the repository.
package load

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/state"
	"majordomus/issues/plans"
)

// Repository is an open git repository and its clone's cache.
type Repository struct {
	*gitrepo.Repo
	// StateDir is the directory of the clone's local state.
	StateDir string
	cache    state.Cache
	// packBlobs maps a result of formatPackedID to its *packFile, and packsByDir the ID of a directory of packs to its []*packFile.
	packBlobs, packsByDir sync.Map
}

// Open finds the repository that contains dir.
func Open(dir string, environ []string) (*Repository, error) {
	repo, err := gitrepo.Open(dir, environ)
	if err != nil {
		return nil, err
	}
	stateDir := state.GetDir(repo.CommonDir)
	return &Repository{Repo: repo, StateDir: stateDir, cache: state.NewCache(stateDir)}, nil
}

// LoadRevision returns the revision that rev refers to. It accepts any revision syntax that git does.
func (r *Repository) LoadRevision(rev string) (*Revision, error) {
	id, err := r.ResolveCommit(rev)
	if err != nil {
		return nil, err
	}
	return r.loadCommit(rev, id)
}

// loadCommit returns the files of a commit, or an empty revision if id is "". Messages
// call it "name at ID", or just the short ID if name is "" or is itself the ID.
func (r *Repository) loadCommit(name string, id gitrepo.ID) (*Revision, error) {
	tree, err := r.ReadTree(id)
	if err != nil {
		return nil, err
	}
	if name == "" || strings.HasPrefix(name, id.Short()) {
		name = id.Short()
	} else {
		name += " at " + id.Short()
	}
	return &Revision{Name: name, Commit: id, Files: tree, repo: r, tree: tree}, nil
}

// LoadTargetBranch returns the default branch and its tip. The branch has no name if it
// cannot be determined, and the revision is empty if the branch has no commit.
//
// project.yaml may name the default branch. It is read from git's default branch
// if there is one, and only otherwise from head, so that a change cannot make itself its own base.
func (r *Repository) LoadTargetBranch(head *Revision) (gitrepo.Branch, *Revision, error) {
	branch, tip, err := r.loadDefaultBranch("")
	if err != nil {
		return branch, nil, err
	}
	if branch.Tip != "" {
		head = tip
	}
	hint, err := plans.ReadDefaultBranch(head.Files)
	if hint != "" && hint != branch.Name {
		return r.loadDefaultBranch(hint)
	}
	return branch, tip, err
}

func (r *Repository) loadDefaultBranch(hint string) (gitrepo.Branch, *Revision, error) {
	branch, err := r.FindDefaultBranch(hint)
	if err != nil {
		return branch, nil, err
	}
	tip, err := r.loadCommit(branch.String(), branch.Tip)
	return branch, tip, err
}

// LoadWorkTree returns the files on disk. In a sparse checkout, the omitted files come from the index.
func (r *Repository) LoadWorkTree() (*Revision, error) {
	if r.Root == "" {
		return nil, finding.Errorf("this repository is bare, and the command needs a work tree").
			WithFix("run it in a checkout; only check and commands with --rev work in a bare repository")
	}
	work := &Revision{Name: "the work tree", Files: diskFS(r.Root), repo: r, stableBefore: getStableTimeLimit()}
	// Check for the patterns file first, because reading the configuration starts a process.
	if _, err := os.Stat(filepath.Join(r.GitDir, "info", "sparse-checkout")); errors.Is(err, fs.ErrNotExist) {
		return work, nil
	}
	if isSparse, err := r.ReadConfig("core.sparseCheckout"); isSparse != "true" {
		return work, err
	}
	staged, err := r.ReadIndexTree()
	work.Files = overlayFS{upper: work.Files, lower: staged}
	work.sparseIndex = staged
	return work, err
}

// LoadIndex returns the staged files.
func (r *Repository) LoadIndex() (*Revision, error) {
	tree, err := r.ReadIndexTree()
	return &Revision{Name: "the index", Files: tree, repo: r, tree: tree}, err
}

// diffWithFirstParent returns the changes that commit makes.
func (r *Repository) diffWithFirstParent(commit *gitrepo.Commit) ([]gitrepo.Change, error) {
	before, err := r.loadCommit("", commit.FirstParent())
	if err != nil {
		return nil, err
	}
	after, err := r.loadCommit("", commit.ID)
	if err != nil {
		return nil, err
	}
	return r.diffRevisions(before, after, "")
}
