package gitrepo

import (
	"bytes"
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/internal/finding"
)

// Change is a file that differs between two trees. OldID is "" for an added file and
// NewID is "" for a deleted file. They are equal if only the mode changed.
type Change struct {
	Path         string
	OldID, NewID ID
}

// maxTreeDepth is git's own limit on directory nesting.
const maxTreeDepth = 4096

// Diff returns the changed files at or below pathPrefix, sorted by path. Symbolic links
// and submodules count as files, and a rename is a deletion and an addition.
func (r *Repo) Diff(from, to *Tree, pathPrefix string) ([]Change, error) {
	before, err := from.findEntry(pathPrefix)
	if err != nil {
		return nil, err
	}
	after, err := to.findEntry(pathPrefix)
	if err != nil {
		return nil, err
	}
	changes, err := r.appendChanges(nil, path.Clean(pathPrefix), before, after, 0)
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, err
}

// appendChanges appends the differences between two entries at entryPath. A zero Entry is an absent one.
func (r *Repo) appendChanges(changes []Change, entryPath string, before, after Entry, depth int) ([]Change, error) {
	if before.ID == after.ID && before.Mode == after.Mode {
		return changes, nil
	}
	if depth > maxTreeDepth {
		return nil, finding.Errorf("directory nesting exceeds the limit of %d levels", maxTreeDepth)
	}
	oldFile, oldTree := before.splitID()
	newFile, newTree := after.splitID()
	if oldFile != "" || newFile != "" {
		changes = append(changes, Change{entryPath, oldFile, newFile})
	}
	oldEntries, newEntries, err := r.readDifferingEntries(oldTree, newTree)
	// Both lists are sorted by name, so one pass pairs up the entries.
	for err == nil && len(oldEntries)+len(newEntries) > 0 {
		var oldEntry, newEntry Entry
		if len(newEntries) == 0 || len(oldEntries) > 0 && oldEntries[0].Name <= newEntries[0].Name {
			oldEntry = oldEntries[0]
			oldEntries = oldEntries[1:]
		}
		if len(newEntries) > 0 && (oldEntry.Name == "" || oldEntry.Name == newEntries[0].Name) {
			newEntry = newEntries[0]
			newEntries = newEntries[1:]
		}
		if oldEntry != newEntry {
			changes, err = r.appendChanges(changes, path.Join(entryPath, cmp.Or(oldEntry.Name, newEntry.Name)), oldEntry, newEntry, depth+1)
		}
	}
	return changes, err
}

// readDifferingEntries returns the sorted entries of two trees, without those that both start or end with.
// A commit changes few entries of a large directory, and skipping one is much cheaper than parsing it.
func (r *Repo) readDifferingEntries(oldTree, newTree ID) (oldEntries, newEntries []Entry, err error) {
	oldData, err := r.readTreeData(oldTree)
	if err != nil {
		return nil, nil, err
	}
	newData, err := r.readTreeData(newTree)
	if err != nil {
		return nil, nil, err
	}
	oldData, newData = trimCommonEntries(oldData, newData, r.idLength/2)
	oldEntries, err = parseTree(oldTree, oldData)
	if err != nil {
		return nil, nil, err
	}
	newEntries, err = parseTree(newTree, newData)
	return oldEntries, newEntries, err
}

// trimCommonEntries returns two trees' data without their common leading and trailing entries.
func trimCommonEntries(a, b []byte, idBytes int) ([]byte, []byte) {
	getEntryLength := func(data []byte) int { return min(bytes.IndexByte(data, 0)+1+idBytes, len(data)) }
	for len(a) > 0 {
		length := getEntryLength(a)
		if !bytes.HasPrefix(b, a[:length]) {
			break
		}
		a = a[length:]
		b = b[length:]
	}
	aRest := a
	bRest := b
	for !bytes.Equal(aRest, bRest) {
		if len(aRest) > len(bRest) {
			aRest = aRest[getEntryLength(aRest):]
		} else {
			bRest = bRest[getEntryLength(bRest):]
		}
	}
	return a[:len(a)-len(aRest)], b[:len(b)-len(bRest)]
}

// splitID returns e.ID as treeID for a directory, and as fileID otherwise.
func (e Entry) splitID() (fileID, treeID ID) {
	if e.Mode.IsDir() {
		return "", e.ID
	}
	return e.ID, ""
}

// MergeFile runs git's three-way text merge. An empty ID is an absent file, and merged
// is nil if the result is a deletion. If isClean is false, merged has conflict markers,
// unless the file is binary or one side deleted it.
func (r *Repo) MergeFile(base, ours, theirs ID) (merged []byte, isClean bool, err error) {
	switch {
	case ours == theirs || base == theirs:
		merged, err = r.readOptionalBlob(ours)
		return merged, err == nil, err
	case base == ours:
		return r.MergeFile(base, theirs, ours)
	case ours == "" || theirs == "":
		merged, err = r.readOptionalBlob(cmp.Or(ours, theirs))
		return merged, false, err
	}

	tempDir, err := os.MkdirTemp("", "majordomus-merge-")
	if err != nil {
		return nil, false, err
	}
	defer os.RemoveAll(tempDir)
	args := []string{"merge-file", "--stdout", "-L", "ours", "-L", "base", "-L", "theirs"}
	for _, id := range []ID{ours, base, theirs} {
		data, err := r.readOptionalBlob(id)
		if err != nil {
			return nil, false, err
		}
		tempFile := filepath.Join(tempDir, "version-"+string(id))
		if err := os.WriteFile(tempFile, data, 0o600); err != nil {
			return nil, false, err
		}
		args = append(args, tempFile)
	}
	merged, err = r.RunGit(nil, args...)
	// The exit code is the conflict count, up to 127, or 255 for binary files.
	if code := getExitCode(err); code > 0 && code < 128 || code == 255 {
		return merged, false, nil
	}
	return merged, err == nil, err
}

func (r *Repo) readOptionalBlob(id ID) ([]byte, error) {
	if id == "" {
		return nil, nil
	}
	return r.ReadBlob(id, maxObjectBytes)
}
