package agenthook

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/usage"
	"majordomus/usage/agents/agent"
)

// Scope selects the settings of one repository, or those of the user if Root is empty.
type Scope struct {
	Root string
	Home usage.Home
}

// target is the file that makes one agent call its hook in one scope.
type target struct {
	Scope
	agentName string
	hooks     *agent.Hooks
	// path is relative to Root, or absolute for the user's settings.
	path string
}

func findTarget(scope Scope, agentName string) (target, error) {
	hooks, err := findHooks(agentName)
	if err != nil {
		return target{}, err
	}
	found := target{Scope: scope, agentName: agentName, hooks: hooks, path: hooks.SettingsPath}
	if !found.isUserLevel() {
		return found, nil
	}
	if scope.Home.Dir == "" {
		return found, finding.Errorf("cannot find the user settings of %s without a home directory", agentName).WithFix("set HOME")
	}
	path := filepath.Join(scope.Home.Dir, hooks.SettingsPath)
	if hooks.GetUserSettingsPath != nil {
		path = hooks.GetUserSettingsPath(scope.Home)
	}
	found.path, err = filepath.Abs(path)
	return found, err
}

func (t target) isUserLevel() bool { return t.Root == "" }

// readFile returns nil if the file does not exist.
func (t target) readFile() ([]byte, error) {
	data, err := fileutil.ReadFile(filepath.Join(t.Root, t.path), maxSettingsBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, finding.WithLocation(err, t.path, 0)
	}
	return data, nil
}

// writeFile replaces the file, or the target of a symbolic link, with which teams share one file between agents or checkouts.
// A repository's link must not lead outside the repository.
func (t target) writeFile(data []byte) error {
	realPath := gitrepo.ResolveSymlinks(filepath.Join(t.Root, t.path))
	if t.isUserLevel() {
		if err := os.MkdirAll(filepath.Dir(realPath), 0o700); err != nil {
			return finding.WithLocation(err, t.path, 0)
		}
		return fileutil.NewWriter(filepath.Dir(realPath)).Write(filepath.Base(realPath), data)
	}
	relativePath, err := filepath.Rel(gitrepo.ResolveSymlinks(t.Root), realPath)
	if err != nil || !filepath.IsLocal(relativePath) {
		return &finding.Error{
			Path: t.path, Message: "the file is a symbolic link to a path outside the repository, so it was not changed",
			Fix: "replace the link with a regular file",
		}
	}
	return fileutil.NewWriter(t.Root).Write(filepath.ToSlash(relativePath), data)
}

// isLinked reports whether the file, or in a repository one of its directories, is a symbolic link.
func (t target) isLinked() bool {
	if t.isUserLevel() {
		info, err := os.Lstat(t.path)
		return err == nil && info.Mode()&fs.ModeSymlink != 0
	}
	return gitrepo.ResolveSymlinks(filepath.Join(t.Root, t.path)) != filepath.Join(gitrepo.ResolveSymlinks(t.Root), t.path)
}

// removeFile deletes the file, and in a repository the directories that this leaves empty.
func (t target) removeFile() error {
	if err := os.Remove(filepath.Join(t.Root, t.path)); err != nil {
		return finding.WithLocation(err, t.path, 0)
	}
	for dir := filepath.Dir(t.path); !t.isUserLevel() && dir != "."; dir = filepath.Dir(dir) {
		_ = os.Remove(filepath.Join(t.Root, dir)) // Fails unless the directory is empty.
	}
	return nil
}

// formatArguments returns the arguments of `majordomus hook` for the file's commands.
func (t target) formatArguments() string {
	if t.isUserLevel() {
		return t.agentName + " --user"
	}
	return t.agentName
}
