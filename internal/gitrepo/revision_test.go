package gitrepo_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolve_MatchesGit(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t).cloneRepo("clone")
	s.runCommands("branch main origin/main", "branch v1 main", "branch é/ü+1 main", "branch a@b main", "branch config main", "tag -am nested v2 refs/tags/v1", "fetch -q", "pack-refs --all")
	s.commitFile("more", "a loose ref overrides its packed copy")
	repo := s.openRepo()
	head := string(s.resolveID("HEAD"))
	for rev, branch := range map[string]string{
		"HEAD": "topic", "@": "topic", "topic": "topic", "heads/v1": "v1", "refs/heads/main": "main", "origin/main": "main",
		"origin": "topic", "origin/HEAD": "topic", "HEAD@{u}": "topic", "é/ü+1": "é/ü+1", "a@b": "a@b", "config": "config",
		"v1": "", "v2": "", "main~1": "", "HEAD^": "", "HEAD@{1}": "", "FETCH_HEAD": "", head: "", head[:9]: "", strings.ToUpper(head): "",
	} {
		id, err := repo.ResolveCommit(rev)
		assertEqual(t, rev, []any{id, err, must(repo.ResolveBranchName(rev))}, []any{s.resolveID(rev + "^{commit}"), nil, branch})
	}

	var names []string
	for _, branch := range must(repo.ListBranches()) {
		names = append(names, branch.String())
	}
	assertEqual(t, "branches", strings.Join(names, " "), "a@b config main topic v1 é/ü+1 origin/main origin/topic")
}

func TestResolve_RejectsNonCommitsAndOptions(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	repo := s.openRepo()
	written := filepath.Join(s.home, "written")
	for _, rev := range []string{
		"", "--all", "-h", "--output=" + written, "--output=" + written + "@{1}", "main\ntopic", "main..topic", "^main", "nowhere",
		"HEAD:a", "HEAD:a.b", "main@{u}", "../HEAD", "refs/../HEAD", "origin/--upload-pack=x", "refs/heads/-x", strings.Repeat("0", 40),
	} {
		id, err := repo.ResolveCommit(rev)
		branch, _ := repo.ResolveBranchName(rev)
		if fix := getFix(err); fix == "" || strings.Contains(fix, " -") || branch != "" {
			t.Errorf("Resolve(%q) = %q, %v with the fix %q, on branch %q", rev, id, err, fix, branch)
		}
	}
	if _, err := os.Stat(written); err == nil {
		t.Error("git parsed a revision as an option")
	}
}

func TestDefaultBranch_FollowsPrecedence(t *testing.T) {
	t.Parallel()
	assertDefaultBranch := func(description string, s sandbox, hint, expected string) {
		t.Helper()
		branch := must(s.openRepo().FindDefaultBranch(hint))
		assertEqual(t, description, branch.String(), expected)
		if branch.Tip != "" {
			assertEqual(t, description, branch.Tip, s.resolveID(expected))
		}
	}
	assertDefaultBranch("before the first commit", newRepo(t), "", "main")
	s := newTopicRepo(t)
	assertDefaultBranch("conventional name", s, "", "main")
	assertDefaultBranch("hinted", s, "topic", "topic")
	assertDefaultBranch("invalid hint", s, "--all", "main")
	assertDefaultBranch("shallow clone of a tag", s.cloneRepo("ci", "--depth=1", "--branch=v1"), "", "")
	s.runCommands("branch -m main stable")
	assertDefaultBranch("undetermined", s, "", "")
	s.runCommands("config --global init.defaultBranch stable")
	assertDefaultBranch("configured", s, "", "stable")
	s.runCommands("config --global --unset init.defaultBranch", "switch -q stable")
	assertDefaultBranch("single-branch clone of a topic", s.cloneRepo("alone", "--single-branch", "--branch=topic"), "", "")

	clone := s.cloneRepo("clone")
	clone.commitFile("unpushed", "is not the base")
	assertDefaultBranch("remote HEAD", clone, "topic", "origin/stable")
	clone.runCommands("remote add up/stream ../shop", "fetch -q up/stream", "branch -u up/stream/stable")
	assertDefaultBranch("a fork's upstream", clone, "", "up/stream/stable")
}

func TestReadConfig_FollowsIncludes(t *testing.T) {
	t.Parallel()
	s := newRepo(t)
	s.writeFile("../included", "[core]\n\thooksPath = \"my hooks\"\n")
	s.runCommands("config include.path ../../included")
	assertEqual(t, "core.hooksPath", must(s.openRepo().ReadConfig("core.hooksPath")), "my hooks")
}

func TestPackedRefs_MayBeUnsorted(t *testing.T) {
	t.Parallel()
	s := newTopicRepo(t)
	s.writeFile(".git/packed-refs", s.runGit("for-each-ref", "--sort=-refname", "--format=%(objectname) %(refname)-packed")+"\n")
	repo := s.openRepo()
	for _, name := range []string{"main", "topic"} {
		assertEqual(t, name, must(repo.ResolveBranchName(name+"-packed")), name+"-packed")
	}
}
