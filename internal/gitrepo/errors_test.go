package gitrepo_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"majordomus/internal/gitrepo"
)

func TestConfig_FailureIsNotAnUnsetKey(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	s.writeFile("../.gitconfig", "[user\n")
	repo := s.openRepo()
	if value, err := repo.ReadConfig("user.name"); err == nil {
		t.Errorf("ReadConfig = %q, expected an error", value)
	}
	if branch, err := repo.FindDefaultBranch(""); err == nil {
		t.Errorf("default branch = %v, expected an error", branch)
	}

	s.writeFile("../.gitconfig", "")
	s.writeFile(".git/config", "[core\n")
	if _, err := gitrepo.Open(s.dir, s.buildEnviron()); err == nil {
		t.Error("Open accepted an invalid .git/config")
	}
}

func TestConfig_IncludeDoesNotRequireGit(t *testing.T) {
	s := newTopicRepo(t)
	s.runCommands("config include.path missing", "config --global include.path missing")
	t.Setenv("PATH", t.TempDir())
	assertEqual(t, "default branch", must(s.openRepo().FindDefaultBranch("")).Name, "main")
}

func TestRefs_InvalidRefIsNotAnAbsentRef(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	s.writeFile(".git/refs/heads/invalid", "not an ID\n")
	repo := s.openRepo()
	if name, err := repo.ResolveBranchName("invalid"); err == nil {
		t.Errorf("ResolveBranchName = %q, expected an error", name)
	}
	for rev, isNotFound := range map[string]bool{"invalid": false, "absent": true, "refs/heads/absent": true, "topic/absent": true} {
		_, err := repo.ResolveCommit(rev)
		assertEqual(t, "failure and ErrNotFound for "+rev, []bool{err != nil, errors.Is(err, gitrepo.ErrNotFound)}, []bool{true, isNotFound})
	}
}

func TestRefs_UnreadableRefIsNotAnAbsentRef(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	path := filepath.Join(s.dir, ".git/refs/heads/main")
	assertEqual(t, "chmod", os.Chmod(path, 0), nil)
	if _, err := os.ReadFile(path); err == nil {
		t.Skip("this user can read a file without read permission")
	}
	if branches, err := s.openRepo().ListBranches(); err == nil {
		t.Errorf("branches = %v, expected an error", branches)
	}
}
