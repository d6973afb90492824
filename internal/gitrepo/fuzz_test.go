package gitrepo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

const sampleID = "0123456789012345678901234567890123456789"

// Reading backward in blocks must return the same entries as reading forward by line.
func FuzzReflog(f *testing.F) {
	f.Add(sampleID+" "+sampleID+" A <a@example.com> 1798884000 +0100\tBranch: renamed refs/heads/a to refs/heads/b\n", uint8(200))
	dir := f.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "logs"), 0o777); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string, repeatCount uint8) {
		text = strings.Repeat(text, int(repeatCount))
		var expected, actual []reflogEntry
		for line := range strings.SplitSeq(text, "\n") {
			if entry, ok := parseReflogLine(line); ok {
				expected = append(expected, entry)
				new(renameCollector).visitEntry(entry)
			}
		}
		if err := os.WriteFile(filepath.Join(dir, "logs", "HEAD"), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		err := fileRefStore{}.walkReflog(dir, "HEAD", func(entry reflogEntry) bool {
			actual = append(actual, entry)
			return true
		})
		slices.Reverse(actual)
		if err != nil || !slices.Equal(actual, expected) {
			t.Errorf("%d entries, expected %d: %v", len(actual), len(expected), err)
		}
	})
}

func FuzzObjects(f *testing.F) {
	f.Add("tree " + sampleID + "\nparent " + sampleID + "\nauthor A <a@example.com> 1 +0000\n\nmessage")
	f.Add("100644 a\x00" + sampleID[:20] + "40000 b\x00" + sampleID[:20])
	f.Fuzz(func(t *testing.T, text string) {
		if commit, err := parseCommit(sampleID, text); err == nil && commit.Tree == "" {
			t.Error("parseCommit accepted a commit without a tree")
		}
		entries, _ := parseTree(sampleID, []byte(text))
		for _, entry := range entries {
			if entry.Name == ".." || strings.Contains(entry.Name, "/") || !IsHex(string(entry.ID)) {
				t.Errorf("parseTree returned the invalid entry %+v", entry)
			}
		}
	})
}

func FuzzPackIndex(f *testing.F) {
	f.Add([]byte(indexHeader+strings.Repeat("\x00\x00\x00\x01", 256)+sampleID), sampleID[:20])
	f.Fuzz(func(_ *testing.T, file []byte, name string) {
		var id plumbing.Hash
		copy(id[:], name)
		if index, err := parsePackIndex(file); err == nil {
			index.findOffset(id)
		}
	})
}

func FuzzPackedRefs(f *testing.F) {
	f.Add("# pack-refs with: sorted \n"+sampleID+" refs/heads/a\n^"+sampleID+"\n"+sampleID+" refs/tags/b\n", "refs/heads/")
	f.Fuzz(func(t *testing.T, file, prefix string) {
		for name := range searchPackedRefs([]byte(file), prefix, 100) {
			if !strings.HasPrefix(name, prefix) {
				t.Errorf("%q does not start with %q", name, prefix)
			}
		}
	})
}
