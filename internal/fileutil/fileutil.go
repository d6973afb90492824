// Package fileutil provides size-limited reads, and atomic writes inside a work tree.
package fileutil

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"majordomus/internal/finding"
)

// ReadFile is [os.ReadFile] for a file of at most maxBytes, which must be a multiple of 1 MiB.
func ReadFile(path string, maxBytes int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if int64(len(data)) > maxBytes {
		return nil, NewTooLargeError(maxBytes)
	}
	return data, err
}

// NewTooLargeError returns the error for a file that exceeds maxBytes.
func NewTooLargeError(maxBytes int64) error {
	return finding.Errorf("the file is larger than %d MiB", maxBytes>>20).WithFix("check that the path is correct")
}

// Writer writes files under a root directory. A branch may contain symbolic links to any path, so
// Writer follows none. os.Root is not enough: it follows links that stay in the root, such as into .git.
type Writer struct {
	root string
	// verifiedDirs contains the paths known to be directories and not links.
	verifiedDirs map[string]bool
}

// NewWriter returns a Writer for the work tree at root.
func NewWriter(root string) *Writer {
	return &Writer{root: root, verifiedDirs: map[string]bool{".": true}}
}

// Write atomically writes data to the slash-separated path name, and keeps the
// permissions of an existing file. It calls fsync before the rename.
func (w *Writer) Write(name string, data []byte) error { return w.replaceFile(name, data, true) }

// WriteWithoutSync is [Writer.Write] without fsync, for data that is stored elsewhere and is rewritten if found truncated.
func (w *Writer) WriteWithoutSync(name string, data []byte) error {
	return w.replaceFile(name, data, false)
}

func (w *Writer) replaceFile(name string, data []byte, shouldSync bool) error {
	if !filepath.IsLocal(name) {
		return finding.Errorf("%q is outside the repository", name)
	}
	if err := w.createDirs(path.Dir(name)); err != nil {
		return err
	}
	target := filepath.Join(w.root, name)
	mode := fs.FileMode(0o666)
	existing, err := os.Lstat(target)
	isReplacing := err == nil && existing.Mode().IsRegular()
	if isReplacing {
		mode = existing.Mode().Perm()
	}
	// All writes under one top-level directory use the same temporary file, so the next
	// write removes one left by a crash. Callers hold the clone's lock.
	topDir, _, _ := strings.Cut(path.Dir(name), "/")
	tempFile := filepath.Join(w.root, topDir, ".majordomus.tmp")
	err = createFile(tempFile, data, mode, shouldSync)
	if errors.Is(err, fs.ErrExist) {
		_ = os.Remove(tempFile) // if this fails, so does createFile
		err = createFile(tempFile, data, mode, shouldSync)
	}
	if err == nil && isReplacing {
		_ = os.Chmod(tempFile, mode) // reverses the umask; fails on file systems without modes
	}
	if err == nil {
		err = os.Rename(tempFile, target)
	}
	if err != nil {
		_ = os.Remove(tempFile)
		return newWriteError(name, err)
	}
	return nil
}

func createFile(name string, data []byte, mode fs.FileMode, shouldSync bool) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && shouldSync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// createDirs creates dir and its parents. It fails if one of them is a link or a file.
func (w *Writer) createDirs(dir string) error {
	if w.verifiedDirs[dir] {
		return nil
	}
	if err := w.createDirs(path.Dir(dir)); err != nil {
		return err
	}
	fullPath := filepath.Join(w.root, dir)
	if err := os.Mkdir(fullPath, 0o777); err != nil {
		info, statErr := os.Lstat(fullPath)
		if statErr != nil {
			return newWriteError(dir, err)
		}
		if !info.IsDir() {
			message := finding.Errorf("expected a directory but found a symbolic link or a file, so nothing was written")
			return finding.WithLocation(message, dir, 0).WithFix("replace it with a directory")
		}
	}
	w.verifiedDirs[dir] = true
	return nil
}

func newWriteError(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	const fix = "free disk space or fix the permissions, then run the command again"
	return &finding.Error{Path: name, Message: "cannot write: " + err.Error(), Fix: fix}
}
