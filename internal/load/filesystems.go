package load

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/ledger"
)

// diskFS is the work tree at a root directory. Like a commit's tree, its ReadFile accepts
// only regular files, so a file cannot be a link to a device or to a path outside the
// repository. os.Root is not used because it triples the cost of reading a small file.
type diskFS string

// maxFileBytes is the size of the largest file that this program writes.
const maxFileBytes = ledger.MaxSegmentBytes

func (d diskFS) Open(name string) (fs.File, error) { return os.DirFS(string(d)).Open(name) }

func (d diskFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return fs.ReadDir(os.DirFS(string(d)), name)
}

func (d diskFS) ReadFile(name string) ([]byte, error) {
	fullPath := filepath.Join(string(d), filepath.FromSlash(name))
	info, err := os.Lstat(fullPath)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return nil, fs.ErrNotExist
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, finding.Errorf("not a regular file").WithFix("replace it with a regular file; symbolic links are not followed")
	case info.Size() > maxFileBytes:
		return nil, fileutil.NewTooLargeError(maxFileBytes)
	}
	// Without O_NONBLOCK, os.OpenFile makes four more system calls to set that flag and clear it again.
	file, err := os.OpenFile(fullPath, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = content.ReadFrom(file)
	return content.Bytes(), err
}

// overlayFS is the union of two file systems. Files in upper take precedence.
type overlayFS struct {
	upper, lower fs.FS
	// deleted contains the paths in lower to hide.
	deleted map[string]bool
}

func (o overlayFS) Open(name string) (fs.File, error) {
	file, err := o.upper.Open(name)
	if errors.Is(err, fs.ErrNotExist) && !o.deleted[name] {
		return o.lower.Open(name)
	}
	return file, err
}

func (o overlayFS) ReadFile(name string) ([]byte, error) {
	data, err := fs.ReadFile(o.upper, name)
	if errors.Is(err, fs.ErrNotExist) && !o.deleted[name] {
		return fs.ReadFile(o.lower, name)
	}
	return data, err
}

func (o overlayFS) ReadDir(name string) ([]fs.DirEntry, error) {
	upper, upperErr := fs.ReadDir(o.upper, name)
	lower, lowerErr := fs.ReadDir(o.lower, name)
	switch {
	case upperErr != nil && !errors.Is(upperErr, fs.ErrNotExist):
		return nil, upperErr
	case lowerErr != nil && (upperErr != nil || !errors.Is(lowerErr, fs.ErrNotExist)):
		return nil, lowerErr
	}
	entries := slices.DeleteFunc(slices.Concat(upper, lower), func(e fs.DirEntry) bool { return o.deleted[path.Join(name, e.Name())] })
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return slices.CompactFunc(entries, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }), nil
}
