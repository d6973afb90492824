// Package gitrepo reads a git repository: revisions as file systems, commit
// history, and worktree reflogs.
//
// Start with [Open]. In the default layout it reads objects and refs directly from
// their files, without starting a process. It runs git for everything else: SHA-256
// objects, reftable, the index, and uncommon revision syntax. It never fetches, and
// it ignores replace refs and grafts.
package gitrepo

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"majordomus/internal/finding"
)

// Repo is an open repository. Every method is safe for concurrent use.
type Repo struct {
	// Root is the top-level directory of the work tree, or "" in a bare repository.
	// GitDir is this worktree's git directory, and CommonDir is the one that all
	// worktrees share. Symbolic links are resolved in all three.
	Root, GitDir, CommonDir string

	environ []string
	// localConfig is the repository's configuration, without the global and system files.
	localConfig config
	// loadFullConfig runs `git config --list` on its first call.
	loadFullConfig func() (config, error)
	// remotes is never empty. The first element is the remote to fetch from.
	remotes  []string
	idLength int
	refs     refStore
	// objects is nil in a SHA-256 repository, where catFile reads every object.
	objects   *objectStore
	catFile   *catFileProcess
	openBlobs openBlobs
}

// Open finds the repository that contains dir. environ has the format of os.Environ,
// and relative paths in it are resolved against dir.
func Open(dir string, environ []string) (*Repo, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	dir = ResolveSymlinks(dir)
	r := &Repo{environ: slices.Clone(environ), idLength: sha1Length}
	r.loadFullConfig = sync.OnceValues(r.runConfigList)
	r.catFile = &catFileProcess{repo: r}
	for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"} {
		if path := r.getenv(name); path != "" {
			r.setenv(name, resolvePath(dir, path))
		}
	}
	if err := r.locateDirs(dir); err != nil {
		return nil, err
	}

	r.remotes = r.localConfig.listRemotes()
	r.refs = fileRefStore{r}
	if format := r.localConfig.getString("extensions.refstorage"); format != "" && format != "files" {
		r.refs = commandRefStore{r}
	}
	if r.localConfig.getString("extensions.objectformat") == "sha256" {
		r.idLength = sha256Length
		return r, nil
	}
	objectDir := cmp.Or(r.getenv("GIT_OBJECT_DIRECTORY"), filepath.Join(r.CommonDir, "objects"))
	alternates := filepath.SplitList(r.getenv("GIT_ALTERNATE_OBJECT_DIRECTORIES"))
	r.objects = newObjectStore(slices.Insert(alternates, 0, objectDir))
	return r, nil
}

// Close releases the repository's files and processes. No other call may be in progress.
func (r *Repo) Close() error {
	r.catFile.stop()
	if r.objects == nil {
		return nil
	}
	return r.objects.close()
}

// IsShallow reports whether the repository is a shallow clone.
func (r *Repo) IsShallow() bool { return probeFirstLine(r.CommonDir, "shallow") != "" }

// locateDirs sets Root, GitDir and CommonDir. It also loads localConfig, which can override Root.
func (r *Repo) locateDirs(dir string) error {
	root, gitDir, err := discoverRepository(dir, filepath.SplitList(r.getenv("GIT_CEILING_DIRECTORIES")))
	if envGitDir := r.getenv("GIT_DIR"); envGitDir != "" {
		target, ok := resolveGitDir(envGitDir)
		if !ok {
			return finding.Errorf("GIT_DIR is %s, which is not a git repository", envGitDir).WithFix("unset GIT_DIR")
		}
		// With GIT_DIR set, git uses dir as the root. That is wrong after a hook has
		// changed to a subdirectory, so keep the discovered root if it matches.
		if target != gitDir {
			root = dir
			gitDir = target
		}
	} else if err != nil {
		return err
	}
	r.Root = root
	r.GitDir = gitDir
	r.CommonDir = cmp.Or(r.getenv("GIT_COMMON_DIR"), findCommonDir(gitDir))
	r.localConfig, err = r.loadLocalConfig()
	if err != nil {
		return err
	}

	if envWorkTree := r.getenv("GIT_WORK_TREE"); envWorkTree != "" {
		r.Root = envWorkTree
	} else if r.GitDir == r.CommonDir {
		r.Root = r.findMainWorktreeDir(root)
	}
	if r.Root != "" && (r.Root != root || r.getenv("GIT_DIR") != "") {
		r.setenv("GIT_DIR", r.GitDir)
		r.setenv("GIT_WORK_TREE", r.Root)
	}
	return nil
}

// findMainWorktreeDir returns defaultDir unless core.bare or core.worktree overrides it.
func (r *Repo) findMainWorktreeDir(defaultDir string) string {
	if r.localConfig.isTrue("core.bare") {
		return ""
	}
	if path := r.localConfig.getString("core.worktree"); path != "" {
		return resolvePath(r.CommonDir, path)
	}
	return defaultDir
}

// discoverRepository searches dir and its parents, as git does. root is "" if the work tree is unknown.
func discoverRepository(dir string, ceilingDirs []string) (root, gitDir string, err error) {
	for root = dir; ; root = filepath.Dir(root) {
		dotGit := filepath.Join(root, ".git")
		if gitDir, ok := resolveGitDir(dotGit); ok {
			return root, gitDir, nil
		}
		if info, err := os.Stat(dotGit); err == nil && !info.IsDir() {
			return "", "", finding.WithLocation(errors.New("does not point to a git repository"), dotGit, 0).
				WithFix("in the main worktree, run " + finding.FormatCommand("git", "worktree", "repair", root))
		}
		if isGitDir(root) {
			return findWorktreeDir(root), root, nil
		}
		parent := filepath.Dir(root)
		if parent == root || slices.ContainsFunc(ceilingDirs, func(ceiling string) bool { return ResolveSymlinks(ceiling) == parent }) {
			message := finding.Errorf("%s is not in a git repository", dir).WithFix("change to a repository, or run git init")
			return "", "", classifiedError{message, ErrNoRepository}
		}
	}
}

// resolveGitDir returns path if it is a git directory, or the target of the "gitdir:" file at path.
func resolveGitDir(path string) (string, bool) {
	if target, ok := strings.CutPrefix(probeFirstLine(path), "gitdir: "); ok {
		path = resolvePath(filepath.Dir(path), target)
	}
	if !isGitDir(path) {
		return "", false
	}
	return ResolveSymlinks(path), true
}

func isGitDir(dir string) bool {
	hasEntry := func(parent, name string) bool {
		_, err := os.Lstat(filepath.Join(parent, name))
		return err == nil
	}
	return hasEntry(dir, "HEAD") && hasEntry(findCommonDir(dir), "objects") && hasEntry(findCommonDir(dir), "refs")
}

func findCommonDir(gitDir string) string {
	if path := probeFirstLine(gitDir, "commondir"); path != "" {
		return resolvePath(gitDir, path)
	}
	return gitDir
}

// findWorktreeDir returns the work tree that gitDir belongs to, or "".
func findWorktreeDir(gitDir string) string {
	if dotGit := probeFirstLine(gitDir, "gitdir"); dotGit != "" {
		return ResolveSymlinks(filepath.Dir(resolvePath(gitDir, dotGit)))
	}
	if filepath.Base(gitDir) == ".git" {
		return filepath.Dir(gitDir)
	}
	return ""
}

// resolvePath makes path absolute relative to dir, and resolves symbolic links.
func resolvePath(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return ResolveSymlinks(path)
}

// ResolveSymlinks resolves symbolic links in the longest prefix of path that exists.
func ResolveSymlinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(ResolveSymlinks(parent), filepath.Base(path))
	}
	return path
}

// readFirstLine returns the first line of the file at path. exists is false if there is no
// such file, which includes a directory at path and a file in place of a parent directory.
func readFirstLine(path string) (line string, exists bool, err error) {
	content, err := os.ReadFile(path)
	switch {
	case err == nil:
		line, _, _ = strings.Cut(string(content), "\n")
		return strings.TrimSuffix(line, "\r"), true, nil
	case errors.Is(err, fs.ErrNotExist):
		return "", false, nil
	}
	// The error codes of the other two cases differ between operating systems.
	if info, statErr := os.Stat(path); statErr == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission) {
		return "", false, err
	}
	return "", false, nil
}

// probeFirstLine returns "" for an unreadable file. It is for detecting the repository
// layout, where git also treats such a file as absent.
func probeFirstLine(pathElements ...string) string {
	line, _, _ := readFirstLine(filepath.Join(pathElements...))
	return line
}
