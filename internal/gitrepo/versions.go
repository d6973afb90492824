package gitrepo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A version is a string that changes whenever its subject does. It is "" if the files cannot show that, as with reftable.

// GetRenamesVersion returns the version of the result of [Repo.ListRenames].
// git moves the reflog of a renamed branch through a temporary file in logs/refs.
func (r *Repo) GetRenamesVersion() string {
	const maxMtimeGranularity = 2 * time.Second
	info, err := os.Stat(filepath.Join(r.CommonDir, "logs", "refs"))
	if _, isFileStore := r.refs.(fileRefStore); err != nil || !isFileStore || time.Since(info.ModTime()).Abs() < maxMtimeGranularity {
		return ""
	}
	return fmt.Sprint(info.ModTime().UnixNano())
}

// GetReflogVersion returns the version of the HEAD reflog in gitDir.
func (r *Repo) GetReflogVersion(gitDir string) string {
	info, err := os.Stat(filepath.Join(gitDir, "logs", "HEAD"))
	if _, isFileStore := r.refs.(fileRefStore); err != nil || !isFileStore {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

// GetWorktreesVersion returns the version of the paths and histories of all worktrees. It opens none of their files.
func (r *Repo) GetWorktreesVersion() string {
	gitDirs, err := r.listLinkedGitDirs()
	versions := []string{r.GetRenamesVersion(), r.GetReflogVersion(r.CommonDir), r.CommonDir}
	if err != nil || versions[0] == "" || versions[1] == "" {
		return ""
	}
	for _, gitDir := range gitDirs {
		version := r.GetReflogVersion(gitDir)
		info, err := os.Stat(filepath.Join(gitDir, "gitdir")) // `git worktree move` rewrites it
		if err != nil || version == "" {
			return ""
		}
		versions = append(versions, fmt.Sprint(gitDir, version, info.ModTime().UnixNano()))
	}
	return strings.Join(versions, "\n")
}
