package gitrepo

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"majordomus/internal/finding"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

const (
	localRefPrefix  = "refs/heads/"
	remoteRefPrefix = "refs/remotes/"
)

// refStore reads refs without caching them. name is either HEAD, meaning the HEAD of the
// worktree that owns gitDir, or a valid name under refs/.
type refStore interface {
	// resolveRef follows symbolic refs, and returns the final ref and its value, or "" if it does not exist.
	resolveRef(gitDir, name string) (target string, id ID, err error)
	// listRefs returns the non-symbolic refs under prefix.
	listRefs(prefix string) (map[string]ID, error)
	// walkReflog calls visit for each reflog entry, newest first, until visit returns false.
	walkReflog(gitDir, name string, visit func(reflogEntry) bool) error
	// listRenames returns the branch renames that the reflogs record at or after since.
	listRenames(since usage.Instant) ([]attribution.ReflogEvent, error)
}

// isRefName reports whether name is a valid ref under refs/, and therefore safe to use as a path.
func isRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && plumbing.ReferenceName(name).Validate() == nil
}

// fileRefStore reads git's default ref storage: loose ref files and packed-refs.
type fileRefStore struct{ repo *Repo }

func (s fileRefStore) getRefDir(gitDir, name string) string {
	if name == "HEAD" {
		return gitDir
	}
	return s.repo.CommonDir
}

func (s fileRefStore) resolveRef(gitDir, name string) (string, ID, error) {
	const maxSymbolicRefDepth = 5
	for range maxSymbolicRefDepth {
		path := filepath.Join(s.getRefDir(gitDir, name), name)
		value, isLoose, err := readFirstLine(path)
		if err != nil {
			return "", "", err
		}
		if !isLoose {
			packedRefs, err := s.readPackedRefs(name, 1)
			return name, packedRefs[name], err
		}
		value = strings.TrimSpace(value)
		if s.repo.isID(value) {
			return name, ID(value), nil
		}
		target, isSymbolic := strings.CutPrefix(value, "ref:")
		name = strings.TrimSpace(target)
		if !isSymbolic || !strings.HasPrefix(name, "refs/") || !filepath.IsLocal(name) {
			return "", "", &finding.Error{Path: path, Message: "is not a valid ref", Fix: "git fsck"}
		}
	}
	return "", "", finding.Errorf("%s is part of a symbolic ref cycle", name).WithFix("git fsck")
}

func (s fileRefStore) listRefs(prefix string) (map[string]ID, error) {
	// Read the loose refs first, because git packs a ref before it deletes the loose file.
	looseRefs := map[string]ID{}
	err := fs.WalkDir(os.DirFS(s.repo.CommonDir), strings.TrimSuffix(prefix, "/"), func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil || entry.IsDir() || strings.HasSuffix(name, ".lock") {
			return err
		}
		value, _, err := readFirstLine(filepath.Join(s.repo.CommonDir, name))
		if s.repo.isID(value) {
			looseRefs[name] = ID(value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	refs, err := s.readPackedRefs(prefix, math.MaxInt)
	maps.Copy(refs, looseRefs)
	return refs, err
}

// readPackedRefs returns the first maxCount packed refs that start with prefix. The map is never nil.
func (s fileRefStore) readPackedRefs(prefix string, maxCount int) (map[string]ID, error) {
	data, err := mapFile(filepath.Join(s.repo.CommonDir, "packed-refs"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	defer unmapFile(data)
	return searchPackedRefs(data, prefix, maxCount), err
}

// searchPackedRefs finds the refs for readPackedRefs in data, by binary search.
func searchPackedRefs(data []byte, prefix string, maxCount int) map[string]ID {
	if header, _, _ := bytes.Cut(data, []byte("\n")); !bytes.Contains(header, []byte(" sorted")) {
		lines := bytes.Split(data, []byte("\n"))
		slices.SortFunc(lines, func(a, b []byte) int {
			nameA, _, _ := parseNextPackedRef(a)
			nameB, _, _ := parseNextPackedRef(b)
			return strings.Compare(nameA, nameB)
		})
		data = bytes.Join(lines, []byte("\n"))
	}
	seekLineStart := func(offset int) []byte { return data[bytes.LastIndexByte(data[:offset], '\n')+1:] }
	firstOffset := sort.Search(len(data), func(offset int) bool {
		name, _, _ := parseNextPackedRef(seekLineStart(offset))
		return name == "" || name >= prefix
	})
	refs := map[string]ID{}
	name, id, rest := parseNextPackedRef(seekLineStart(firstOffset))
	for name != "" && strings.HasPrefix(name, prefix) && len(refs) < maxCount {
		refs[name] = id
		name, id, rest = parseNextPackedRef(rest)
	}
	return refs
}

// parseNextPackedRef parses the first "id name" line in data. It skips the header and the "^id" line after a tag.
func parseNextPackedRef(data []byte) (name string, id ID, rest []byte) {
	for len(data) > 0 {
		var line []byte
		line, data, _ = bytes.Cut(data, []byte("\n"))
		if id, name, ok := bytes.Cut(line, []byte(" ")); ok && line[0] != '#' {
			return string(name), ID(id), data
		}
	}
	return "", "", nil
}
