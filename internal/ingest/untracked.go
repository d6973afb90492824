package ingest

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/internal/fileutil"
	"majordomus/internal/load"
	"majordomus/ledger"
)

// This file keeps segments that are not committed yet from obstructing git.

const (
	// IgnorePath lists the segments that git ignores until the pre-commit hook stages them, and itself.
	IgnorePath   = ledger.Dir + "/.gitignore"
	ignoreHeader = "# majordomus: the pre-commit hook stages these segments\n/.gitignore\n"
)

// hasEventPrefix reports whether file has an event whose kind starts with prefix. Inside a JSON string the quotes would be escaped.
func hasEventPrefix(file ledger.File, prefix string) bool {
	return bytes.Contains(file.Data, []byte(`"event":"`+prefix))
}

// IsBill reports whether file records a provider's bill, which only the user may stage or restore.
func IsBill(file ledger.File) bool {
	return file.Task.Name == "" && hasEventPrefix(file, string(ledger.KindBill))
}

// listObstructing returns those of files, which a flush in mode has just written or kept, that could make a git command fail.
// An untracked file blocks `git worktree remove`. Every clone restores a reverted segment, so a pull may bring that file.
func (w *Workspace) listObstructing(files []ledger.File, writtenPaths []string, mode CarryMode) []ledger.File {
	isCommitExpected := mode == CarryInCommit || mode != CarryNothing && !w.Bindings.IsSharedBranch(w.Checkout.Branch)
	if isCommitExpected {
		return nil
	}
	isReverted := collectNames(w.Store.Reverted.ListHeaders())
	isRemovable := mode == CarryNothing && w.Checkout.GitDir != w.Checkout.CommonDir
	return slices.DeleteFunc(slices.Clone(files), func(file ledger.File) bool {
		return !isReverted[file.Name] && (!isRemovable || !slices.Contains(writtenPaths, file.Name.String()))
	})
}

// ignoreSegments makes git ignore files. It does nothing without the pre-commit hook, and for bills and approvals, which the user commits.
func (w *Workspace) ignoreSegments(files []ledger.File) error {
	if len(files) == 0 {
		return nil
	}
	if isInstalled, err := IsPreCommitInstalled(w.Checkout.Repository); err != nil || !isInstalled {
		return err
	}
	return w.editIgnoredPaths(func(paths []string) []string {
		for _, file := range files {
			if !slices.Contains(paths, file.Name.String()) && !IsBill(file) && !hasEventPrefix(file, "approval.") {
				paths = append(paths, file.Name.String())
			}
		}
		return paths
	})
}

// unignoreSegments undoes ignoreSegments for paths, and for the segments that HEAD has by now.
func (w *Workspace) unignoreSegments(paths []string) error {
	return w.editIgnoredPaths(func(ignored []string) []string {
		return slices.DeleteFunc(ignored, func(path string) bool {
			name, _ := ledger.ParseName(path)
			isCommitted, err := w.Checkout.Head.HasSegment(name)
			w.Store.Fail(err)
			return isCommitted || slices.Contains(paths, path)
		})
	})
}

// editIgnoredPaths rewrites the file at IgnorePath, unless it is the user's own.
func (w *Workspace) editIgnoredPaths(edit func(paths []string) []string) error {
	absolutePath := filepath.Join(w.Checkout.Root, IgnorePath)
	data, err := fs.ReadFile(w.Checkout.Work.Files, IgnorePath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	exists := err == nil
	patterns, isGenerated := strings.CutPrefix(string(data), ignoreHeader)
	if exists && !isGenerated {
		return nil
	}
	var paths []string
	for pattern := range strings.FieldsSeq(patterns) {
		paths = append(paths, ledger.Dir+pattern)
	}
	var lines []string
	for _, path := range edit(paths) {
		lines = append(lines, strings.TrimPrefix(path, ledger.Dir)+"\n")
	}
	content := ignoreHeader + strings.Join(lines, "")
	switch {
	case content == ignoreHeader && exists:
		return os.Remove(absolutePath)
	case content == ignoreHeader, content == string(data):
		return nil
	}
	return fileutil.NewWriter(w.Checkout.Root).WriteWithoutSync(IgnorePath, []byte(content))
}

// IsPreCommitInstalled reports whether the user's commits in repository call majordomus, directly or through a hook manager.
func IsPreCommitInstalled(repository *load.Repository) (bool, error) {
	// The empty value is how an agent disables hooks for its own commands.
	output, err := repository.RunGit(nil, "config", "--path", "--default=", "--get", "core.hooksPath")
	if err != nil {
		return false, err
	}
	dir := strings.TrimRight(string(output), "\r\n")
	switch {
	case dir == "":
		dir = filepath.Join(repository.CommonDir, "hooks")
	case !filepath.IsAbs(dir):
		dir = filepath.Join(repository.Root, dir)
	}
	readScript := func(elements ...string) string {
		data, _ := os.ReadFile(filepath.Join(elements...)) // git does not run an unreadable hook either
		return string(data)
	}
	scripts := readScript(dir, "pre-commit")
	switch {
	case scripts == "":
		return false, nil
	case strings.Contains(scripts, "pre-commit.com"):
		scripts += readScript(dir, "pre-commit.legacy") + readScript(repository.Root, ".pre-commit-config.yaml")
	case strings.Contains(scripts, "lefthook"):
		scripts += readScript(repository.Root, "lefthook.yml")
	case filepath.Base(dir) == "_": // husky
		scripts += readScript(dir, "..", "pre-commit")
	}
	if strings.Contains(scripts, "majordomus.hooks") { // a directory that clones share
		isEnabled, _, err := repository.ReadBoolConfig("majordomus.hooks")
		return isEnabled, err
	}
	return strings.Contains(scripts, "majordomus"), nil
}

// removeSegments deletes segments from the work tree, and returns their paths.
func (w *Workspace) removeSegments(names []ledger.Name) (paths []string, err error) {
	for _, name := range names {
		if err := os.Remove(filepath.Join(w.Checkout.Root, name.String())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return paths, err
		}
		paths = append(paths, name.String())
	}
	return paths, nil
}

// renameStashed returns an equivalent of file with another name if the work tree lacks it and a stash has
// it as an untracked file, because `git stash pop` fails if such a file exists. Otherwise it returns file.
func (w *Workspace) renameStashed(file ledger.File) (ledger.File, error) {
	for {
		if isStashed, err := w.isStashedOnly(file.Name); !isStashed || err != nil {
			return file, err
		}
		file = repeatLastLine(file)
	}
}

// repeatLastLine returns a segment with the same records as file, and another name.
func repeatLastLine(file ledger.File) ledger.File {
	lastLine := file.Data[bytes.LastIndexByte(file.Data[:len(file.Data)-1], '\n')+1:]
	file.Data = slices.Concat(file.Data, lastLine)
	file.Name.Digest = ledger.Digest(file.Data)
	return file
}

// isStashedOnly reports whether a stash has the segment as an untracked file, and neither HEAD nor the work tree has it.
func (w *Workspace) isStashedOnly(name ledger.Name) (bool, error) {
	if isPresent, err := load.HasSegmentInAny(name, w.Checkout.Work, w.Checkout.Head); isPresent || err != nil {
		return false, err
	}
	if w.stashes == nil {
		stashes, err := w.Checkout.ListStashedUntracked()
		if err != nil {
			return false, err
		}
		w.stashes = &stashes
	}
	return load.HasSegmentInAny(name, *w.stashes...)
}
