package gitrepo_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"majordomus/internal/gitrepo"
)

func TestTree_ListsButDoesNotFollowLinksAndSubmodules(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	link := s.runGitWithStdin("a", "hash-object", "-w", "--stdin")
	module := s.resolveID("main")
	same := s.resolveID("HEAD:a.b")
	s.runCommands("update-index --add --cacheinfo 120000,"+link+",link", "update-index --add --cacheinfo 160000,"+string(module)+",module", "update-index --chmod=+x a.b")
	repo := s.openRepo()
	head := must(repo.ReadTree(s.resolveID("HEAD")))
	staged := must(repo.ReadIndexTree())

	assertEqual(t, "diff", must(repo.Diff(head, staged, ".")), []gitrepo.Change{
		{Path: "a.b", OldID: same, NewID: same}, {Path: "link", NewID: gitrepo.ID(link)}, {Path: "module", NewID: module},
	})
	assertEqual(t, "diff under a directory", must(repo.Diff(head, must(repo.ReadTree("")), "a/")), []gitrepo.Change{{Path: "a/long", OldID: s.resolveID("HEAD:a/long")}})
	for name, expected := range map[string]string{"link": "is a symbolic link", "module": "is a submodule", "a": "is a directory", "link/long": "does not exist", "../x": "invalid"} {
		if _, err := staged.ReadFile(name); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("ReadFile(%q) = %v, expected %q", name, err, expected)
		}
	}
}

func TestTree_MissingOrCorruptObjectIsNotErrNotExist(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	getObjectPath := func(rev string) string {
		id := string(s.resolveID(rev))
		return filepath.Join(".git/objects", id[:2], id[2:])
	}
	missingPath := getObjectPath("HEAD:plan")
	corruptPath := getObjectPath("HEAD:a/long")
	content := must(os.ReadFile(filepath.Join(s.dir, corruptPath)))
	assertEqual(t, "remove", errors.Join(os.Remove(filepath.Join(s.dir, missingPath)), os.Remove(filepath.Join(s.dir, corruptPath))), nil)
	s.writeFile(corruptPath, string(content[:len(content)/2]))

	tree := must(s.openRepo().ReadTree(s.resolveID("HEAD")))
	for _, name := range []string{"plan/deep/er", "a/long"} {
		if _, err := tree.ReadFile(name); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("ReadFile(%q) = %v", name, err)
		}
	}
}

func TestBlob_RejectsSizeAboveLimit(t *testing.T) {
	t.Parallel()
	for _, s := range []sandbox{newTopicRepo(t), setUpWithCommands("gc -q")(t), newTopicRepo(t, "--object-format=sha256")} {
		repo := s.openRepo()
		for _, rev := range []string{"main", "topic", "v1"} {
			id := s.resolveID(rev + ":a/long")
			size := int64(len(s.runGit("show", string(id))) + 1)
			_, err := repo.ReadBlob(id, size-1)
			assertEqual(t, "ErrTooLarge", errors.Is(err, gitrepo.ErrTooLarge), true)
			assertEqual(t, "at the limit", int64(len(must(repo.ReadBlob(id, size)))), size)
		}
	}
}

func TestResolve_FindsObjectsPackedAfterOpen(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	repo := s.openRepo()
	must(repo.ResolveCommit("main"))
	s.runCommands("gc -q")
	assertEqual(t, "topic", must(repo.ResolveCommit("topic")), s.resolveID("topic"))
}

func TestMergeFile_MatchesThreeWayMerge(t *testing.T) {
	t.Parallel()
	s := newRepo(t)
	repo := s.openRepo()
	writeBlob := func(text string) gitrepo.ID {
		if text == "" {
			return ""
		}
		return gitrepo.ID(s.runGitWithStdin(text, "hash-object", "-w", "--stdin"))
	}
	for _, tc := range []struct {
		base, ours, theirs, merged string
		clean                      bool
	}{
		{"a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n", true},
		{"a\n", "a\n", "", "", true},
		{"a\n", "", "b\n", "b\n", false},
		{"", "a\n", "b\n", "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n", false},
		{"\x00a", "\x00b", "\x00c", "", false},
	} {
		merged, clean, err := repo.MergeFile(writeBlob(tc.base), writeBlob(tc.ours), writeBlob(tc.theirs))
		assertEqual(t, tc.ours+" with "+tc.theirs, []any{string(merged), clean, err}, []any{tc.merged, tc.clean, nil})
	}
}

func TestTree_ConcurrentReadersOwnTheirData(t *testing.T) {
	t.Parallel()
	s := setUpWithCommands("gc -q --aggressive")(t)
	repo := s.openRepo()
	var group sync.WaitGroup
	for _, rev := range []string{"main", "topic", "topic~1", "v1", "v1~1"} {
		tree := must(repo.ReadTree(must(repo.ResolveCommit(rev))))
		expected := s.runGit("show", rev+":a/long") + "\n"
		assertEqual(t, "entries", must(tree.ListEntries("a")), []gitrepo.Entry{{Name: "long", ID: s.resolveID(rev + ":a/long"), Mode: 0o644}})
		for range 20 {
			group.Go(func() {
				data := must(tree.ReadFile("a/long"))
				assertEqual(t, rev, string(data) == expected, true)
				clear(data)
			})
		}
	}
	group.Wait()
}
