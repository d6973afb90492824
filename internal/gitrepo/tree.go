package gitrepo

import (
	"bytes"
	"encoding/hex"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"majordomus/internal/finding"
)

// Tree is the files of one revision, as an fs.FS. It does not follow symbolic links.
// A missing object is an error of its own, never fs.ErrNotExist.
type Tree struct {
	repo *Repo
	root ID
	// entryLoaders maps a tree ID to a memoized func() ([]Entry, error).
	entryLoaders sync.Map
	// searchedTrees maps a tree ID to the text that HasName read.
	searchedTrees sync.Map
}

// Entry is one entry of a tree object. The Mode of a submodule is fs.ModeIrregular.
type Entry struct {
	Name string
	ID   ID
	Mode fs.FileMode
}

const dirMode = fs.ModeDir | 0o755

// ReadTree returns the files of a commit, or an empty tree if commitID is "".
func (r *Repo) ReadTree(commitID ID) (*Tree, error) {
	if commitID == "" {
		return &Tree{repo: r}, nil
	}
	commit, err := r.ReadCommit(commitID)
	if err != nil {
		return nil, err
	}
	return &Tree{repo: r, root: commit.Tree}, nil
}

// ReadIndexTree returns the files in the index. Inside a git hook, that may be a temporary index.
func (r *Repo) ReadIndexTree() (*Tree, error) {
	stdout, err := r.RunGit(nil, "write-tree", "--missing-ok")
	if err != nil {
		return nil, finding.Errorf("cannot read the staged files: %w", err).WithFix("git status")
	}
	return &Tree{repo: r, root: ID(strings.TrimSpace(string(stdout)))}, nil
}

// ReadTreeEntries returns the entries of a tree object, sorted by name, or nil if treeID is "".
func (r *Repo) ReadTreeEntries(treeID ID) ([]Entry, error) {
	data, err := r.readTreeData(treeID)
	if err != nil {
		return nil, err
	}
	return parseTree(treeID, data)
}

func (r *Repo) readTreeData(treeID ID) ([]byte, error) {
	if treeID == "" {
		return nil, nil
	}
	return r.readTypedObject(treeID, plumbing.TreeObject, maxObjectBytes)
}

// ListEntries returns the entries of dir, sorted by name, or nil if dir is not a directory.
// The caller must not modify the slice.
func (t *Tree) ListEntries(dir string) ([]Entry, error) {
	entry, err := t.findEntry(dir)
	if err != nil || !entry.Mode.IsDir() {
		return nil, err
	}
	return t.loadEntries(entry.ID)
}

// ReadEntries is like [Tree.ListEntries], but does not keep the entries in memory.
func (t *Tree) ReadEntries(dir string) ([]Entry, error) {
	entry, err := t.findEntry(dir)
	if err != nil || !entry.Mode.IsDir() {
		return nil, err
	}
	return t.repo.ReadTreeEntries(entry.ID)
}

// HasName reports whether match is true for the name of an entry of dir. It is several times faster than ListEntries.
func (t *Tree) HasName(dir string, match func(name string) bool) (bool, error) {
	entry, err := t.findEntry(dir)
	if err != nil || !entry.Mode.IsDir() {
		return false, err
	}
	cached, isCached := t.searchedTrees.Load(entry.ID)
	if !isCached {
		data, err := t.repo.readTreeData(entry.ID)
		if err != nil {
			return false, err
		}
		cached = unsafe.String(unsafe.SliceData(data), len(data))
		t.searchedTrees.Store(entry.ID, cached)
	}
	for text := cached.(string); text != ""; {
		_, name, rest, ok := cutTreeEntry(text, len(entry.ID)/2)
		if !ok {
			return false, newCorruptObjectError(plumbing.TreeObject, entry.ID)
		} else if match(name) {
			return true, nil
		}
		text = rest[len(entry.ID)/2:]
	}
	return false, nil
}

// FindID returns the object ID of the file or directory at path, or "" if it does not exist.
func (t *Tree) FindID(path string) (ID, error) {
	entry, err := t.findEntry(path)
	return entry.ID, err
}

// findEntry returns the zero Entry if path does not exist. The path of the root is "" or ".".
func (t *Tree) findEntry(path string) (Entry, error) {
	entry := Entry{Name: ".", ID: t.root, Mode: dirMode}
	if path == "" || path == "." {
		return entry, nil
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(path, "/"), "/") {
		if !entry.Mode.IsDir() {
			return Entry{}, nil
		}
		entries, err := t.loadEntries(entry.ID)
		index, ok := slices.BinarySearchFunc(entries, Entry{Name: name}, compareEntryNames)
		if err != nil || !ok {
			return Entry{}, err
		}
		entry = entries[index]
	}
	return entry, nil
}

func (t *Tree) loadEntries(id ID) ([]Entry, error) {
	loader, ok := t.entryLoaders.Load(id)
	if !ok {
		loader, _ = t.entryLoaders.LoadOrStore(id, sync.OnceValues(func() ([]Entry, error) { return t.repo.ReadTreeEntries(id) }))
	}
	return loader.(func() ([]Entry, error))()
}

func compareEntryNames(a, b Entry) int { return strings.Compare(a.Name, b.Name) }

// cutTreeEntry splits the first entry of a tree object's text. rest starts with the entry's ID.
func cutTreeEntry(text string, idBytes int) (octalMode, name, rest string, ok bool) {
	octalMode, rest, _ = strings.Cut(text, " ")
	name, rest, _ = strings.Cut(rest, "\x00")
	return octalMode, name, rest, len(rest) >= idBytes
}

// parseTree replaces go-git's decoder, which is slower and supports one hash length per build.
// It rejects names that git would not check out: duplicates, and names that escape the directory.
func parseTree(id ID, data []byte) ([]Entry, error) {
	if len(data) == 0 {
		return nil, nil
	}
	idBytes := len(id) / 2
	maxEntryCount := len(data) / (idBytes + len("40000 a\x00"))
	entries := make([]Entry, 0, maxEntryCount*2/3)
	// To avoid allocating per entry, each Name is a substring of text and each ID a substring of hexIDs.
	var hexIDs strings.Builder
	hexIDs.Grow(cap(entries) * len(id))
	var hexBuffer [sha256Length]byte
	for text := string(data); text != ""; {
		octalMode, name, rest, ok := cutTreeEntry(text, idBytes)
		mode, err := strconv.ParseUint(octalMode, 8, 32)
		if err != nil || !ok || name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
			return nil, newCorruptObjectError(plumbing.TreeObject, id)
		}
		hexIDs.Write(hex.AppendEncode(hexBuffer[:0], data[len(data)-len(rest):][:idBytes]))
		entries = append(entries, Entry{name, ID(hexIDs.String()[hexIDs.Len()-len(id):]), convertFileMode(filemode.FileMode(mode))})
		text = rest[idBytes:]
	}
	slices.SortFunc(entries, compareEntryNames) // git sorts a directory as if its name ended in a slash
	for i := 1; i < len(entries); i++ {
		if entries[i].Name == entries[i-1].Name {
			return nil, newCorruptObjectError(plumbing.TreeObject, id)
		}
	}
	return entries, nil
}

func convertFileMode(mode filemode.FileMode) fs.FileMode {
	const typeMask = 0o170000
	switch mode & typeMask {
	case filemode.Dir:
		return dirMode
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Regular & typeMask:
		if mode&0o100 != 0 {
			return 0o755
		}
		return 0o644
	}
	return fs.ModeIrregular
}

// Open implements fs.FS.
func (t *Tree) Open(name string) (fs.File, error) {
	info, err := t.statEntry("open", name)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		entries, err := t.ReadDir(name)
		return &treeDir{info, entries}, err
	}
	data, err := t.ReadFile(name)
	return treeFile{info, bytes.NewReader(data)}, err
}

// ReadFile implements fs.ReadFileFS. It reads regular files only.
func (t *Tree) ReadFile(name string) ([]byte, error) {
	info, err := t.statEntry("read", name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, info.newTypeError("file", name)
	}
	data, err := t.repo.ReadBlob(info.entry.ID, maxObjectBytes)
	if err != nil {
		return nil, finding.WithLocation(err, name, 0)
	}
	return data, nil
}

// ReadDir implements fs.ReadDirFS.
func (t *Tree) ReadDir(name string) ([]fs.DirEntry, error) {
	info, err := t.statEntry("readdir", name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, info.newTypeError("directory", name)
	}
	entries, err := t.loadEntries(info.entry.ID)
	dirEntries := make([]fs.DirEntry, len(entries))
	for i, entry := range entries {
		dirEntries[i] = entryInfo{t.repo, entry}
	}
	return dirEntries, err
}

// Stat implements fs.StatFS. Calling Size on the result reads the blob.
func (t *Tree) Stat(name string) (fs.FileInfo, error) { return t.statEntry("stat", name) }

func (t *Tree) statEntry(operation, name string) (entryInfo, error) {
	if !fs.ValidPath(name) {
		return entryInfo{}, &fs.PathError{Op: operation, Path: name, Err: fs.ErrInvalid}
	}
	entry, err := t.findEntry(name)
	if err == nil && entry.Name == "" {
		err = &fs.PathError{Op: operation, Path: name, Err: fs.ErrNotExist}
	}
	return entryInfo{t.repo, entry}, err
}

// entryInfo implements fs.FileInfo and fs.DirEntry, and the Stat and Close methods of fs.File.
type entryInfo struct {
	repo  *Repo
	entry Entry
}

func (i entryInfo) Name() string               { return i.entry.Name }
func (i entryInfo) Mode() fs.FileMode          { return i.entry.Mode }
func (i entryInfo) Type() fs.FileMode          { return i.entry.Mode.Type() }
func (i entryInfo) IsDir() bool                { return i.entry.Mode.IsDir() }
func (i entryInfo) ModTime() time.Time         { return time.Time{} }
func (i entryInfo) Sys() any                   { return nil }
func (i entryInfo) Info() (fs.FileInfo, error) { return i, nil }
func (i entryInfo) Stat() (fs.FileInfo, error) { return i, nil }
func (i entryInfo) Close() error               { return nil }

// Size returns 0 for an unreadable blob. Reading the file reports the error.
func (i entryInfo) Size() int64 {
	if !i.entry.Mode.IsRegular() {
		return 0
	}
	data, _ := i.repo.ReadBlob(i.entry.ID, maxObjectBytes)
	return int64(len(data))
}

func (i entryInfo) newTypeError(expected, path string) error {
	actual := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symbolic link", fs.ModeIrregular: "submodule"}[i.Type()]
	return &finding.Error{Path: path, Message: "is a " + actual + ", not a " + expected, Fix: "commit a " + expected + " instead"}
}

type treeFile struct {
	entryInfo
	io.Reader
}

type treeDir struct {
	entryInfo
	remaining []fs.DirEntry
}

func (d *treeDir) Read([]byte) (int, error) { return 0, d.newTypeError("file", d.Name()) }

func (d *treeDir) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.remaining) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.remaining) {
		count = len(d.remaining)
	}
	entries := d.remaining[:count:count]
	d.remaining = d.remaining[count:]
	return entries, nil
}
