package load

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync"
	"syscall"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
)

// Revision is the repository's files in a commit, in the index, on disk, or after a simulated merge.
type Revision struct {
	// Name identifies the revision in messages, for example "main at 3f2a9c1".
	Name string
	// Commit is "" unless the revision is a commit.
	Commit gitrepo.ID
	Files  fs.FS

	repo *Repository
	// tree is nil unless the revision is a commit or the index.
	tree *gitrepo.Tree
	// sparseIndex has the files that a sparse checkout omits. It is nil for any other revision.
	sparseIndex *gitrepo.Tree
	// stableBefore is the result of getStableTimeLimit from before the work tree was first read.
	stableBefore int
	// segmentFilesByDay caches the results of listSegmentFiles.
	segmentFilesByDay sync.Map

	monthsOnce sync.Once
	months     []monthDir
	monthsErr  error

	packsOnce sync.Once
	packs     []*packFile
	packsErr  error

	planOnce sync.Once
	plan     *Plan
	planErr  error
}

// readFile returns nil if the file does not exist, and a non-nil slice if it is empty.
func (r *Revision) readFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(r.Files, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, finding.WithLocation(err, name, 0)
	case data == nil:
		return []byte{}, nil
	}
	return data, nil
}

// readDir returns no entries if dir does not exist.
func (r *Revision) readDir(dir string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.Files, dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, finding.WithLocation(err, dir, 0)
	}
	return entries, nil
}

// HasFile reports whether the revision has an entry of any type at name.
func (r *Revision) HasFile(name string) (bool, error) {
	entries, err := r.readDir(path.Dir(name))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == path.Base(name) }), err
}

// listFirstParents returns the commit and its first-parent ancestors, newest first, for as long as
// shouldInclude returns true. If a shallow clone's history ends first, isComplete is false, and
// the boundary commit is omitted because its changes are unknown.
func (r *Revision) listFirstParents(shouldInclude func(*gitrepo.Commit) bool) (commits []*gitrepo.Commit, isComplete bool, err error) {
	for id := r.Commit; id != ""; {
		commit, err := r.repo.ReadCommit(id)
		if errors.Is(err, gitrepo.ErrNotFound) && r.repo.IsShallow() && len(commits) > 0 {
			return commits[:len(commits)-1], false, nil
		}
		if err != nil || !shouldInclude(commit) {
			return commits, err == nil, err
		}
		commits = append(commits, commit)
		id = commit.FirstParent()
	}
	return commits, true, nil
}

// isSameText compares two results of readFile, ignoring the difference between CRLF and LF.
func isSameText(a, b []byte) bool {
	normalize := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }
	return (a == nil) == (b == nil) && bytes.Equal(normalize(a), normalize(b))
}
