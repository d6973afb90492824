package gitrepo_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"majordomus/internal/gitrepo"
)

// newTopicRepo creates a repository with a main branch and a diverged topic branch, which is checked out.
func newTopicRepo(t *testing.T, options ...string) sandbox {
	t.Helper()
	s := newRepo(t, options...)
	var long strings.Builder
	for i := range 300 {
		fmt.Fprintf(&long, "line %d of a file that packs as deltas\n", i*i)
	}
	for _, name := range []string{"a.b", "a-b", "gone", "plan/é ü.yaml", "plan/deep/er"} {
		s.writeFile(name, name)
	}
	s.writeFile("empty", "")
	s.commitFile("a/long", long.String())
	s.commitFile("a/long", "first\n"+long.String())
	s.runCommands("tag -am one v1", "branch topic")
	s.commitFile("a/long", "main\n"+long.String())
	s.runCommands("switch -q topic", "rm -q gone")
	s.commitFile("gone/dir", "was a file")
	s.commitFile("a/long", "first\n"+long.String()+"topic\n")
	return s
}

func setUpWithCommands(commands ...string) func(*testing.T) sandbox {
	return func(t *testing.T) sandbox {
		s := newTopicRepo(t)
		s.runCommands(commands...)
		return s
	}
}

func setUpClone(options ...string) func(*testing.T) sandbox {
	return func(t *testing.T) sandbox {
		s := newTopicRepo(t).cloneRepo("Mon dépôt", options...)
		_, _ = s.tryGit("", "branch", "main", "origin/main") // a bare clone has it already
		return s
	}
}

func TestRepo_MatchesGitInEveryLayout(t *testing.T) {
	type layout struct {
		setUp func(*testing.T) sandbox
		// runsGit is set for layouts that cannot be read without starting git.
		runsGit bool
	}
	for name, tc := range map[string]layout{
		"loose":              {setUp: setUpWithCommands()},
		"packed":             {setUp: setUpWithCommands("gc -q --aggressive")},
		"ref deltas":         {setUp: setUpWithCommands("-c repack.useDeltaBaseOffset=false repack -qadf")},
		"old pack index":     {setUp: setUpWithCommands("-c pack.indexVersion=1 repack -qad"), runsGit: true},
		"maintained":         {setUp: setUpWithCommands("maintenance run --task=loose-objects", "prune-packed", "multi-pack-index write", "commit-graph write --reachable", "pack-refs --all")},
		"sparse":             {setUp: setUpWithCommands("sparse-checkout set --sparse-index plan")},
		"split index":        {setUp: setUpWithCommands("update-index --split-index")},
		"negative refspec":   {setUp: setUpWithCommands("config remote.origin.fetch ^refs/heads/wip")},
		"spaces and accents": {setUp: setUpClone()},
		"bare":               {setUp: setUpClone("--bare")},
		"shallow":            {setUp: setUpClone("--depth=3", "--no-single-branch")},
		"subdirectory":       {setUp: func(t *testing.T) sandbox { return newTopicRepo(t).inDir("plan/deep") }},
		"sha256":             {setUp: func(t *testing.T) sandbox { return newTopicRepo(t, "--object-format=sha256") }, runsGit: true},
		"reftable":           {setUp: func(t *testing.T) sandbox { return newTopicRepo(t, "--ref-format=reftable") }, runsGit: true},
		"linked": {setUp: func(t *testing.T) sandbox {
			return setUpWithCommands("switch -q main", "worktree add -q ../linked topic")(t).inDir("../linked")
		}},
		"linked to bare": {setUp: func(t *testing.T) sandbox {
			s := setUpClone("--bare")(t)
			s.runCommands("worktree add -q ../linked topic")
			return s.inDir("../linked")
		}},
		"shared": {setUp: func(t *testing.T) sandbox {
			s := setUpWithCommands("repack -qd", "clone -q --shared . ../borrower")(t).inDir("../borrower")
			s.runCommands("branch main origin/main")
			return s
		}},
		"submodule": {setUp: func(t *testing.T) sandbox {
			s := setUpWithCommands("init -q ../outer", "-C ../outer submodule add -q ../shop inner")(t).inDir("../outer/inner")
			s.runCommands("branch main origin/main")
			return s
		}},
		"GIT_DIR": {setUp: func(t *testing.T) sandbox {
			s := newTopicRepo(t)
			assertEqual(t, "move", os.Rename(filepath.Join(s.dir, ".git"), filepath.Join(s.home, "apart")), nil)
			return s.withEnv("GIT_DIR=../apart")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := tc.setUp(t)
			trace := filepath.Join(s.home, "trace")
			repo := s.withEnv(append(s.extraEnv, "GIT_TRACE="+trace)...).openRepo()
			assertDirs(s, repo)
			assertHistory(s, repo)
			must(repo.FindDefaultBranch(""))
			for _, worktree := range must(repo.ListWorktrees()) {
				must(readHistory(repo, worktree, 0))
			}
			if traceOutput, _ := os.ReadFile(trace); len(traceOutput) > 0 != tc.runsGit {
				t.Errorf("runsGit is %v, but the processes were:\n%s", tc.runsGit, traceOutput)
			}
			if repo.Root != "" {
				assertEqual(t, "staged", must(must(repo.ReadIndexTree()).FindID(".")), s.resolveID("HEAD^{tree}"))
			}
		})
	}
}

func assertDirs(s sandbox, repo *gitrepo.Repo) {
	root, _ := s.tryGit("", "rev-parse", "--show-toplevel")
	assertEqual(s.t, "root", filepath.ToSlash(repo.Root), root)
	assertEqual(s.t, "git directories", filepath.ToSlash(repo.GitDir+"\n"+repo.CommonDir), s.runGit("rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir"))
	assertEqual(s.t, "shallow", fmt.Sprint(repo.IsShallow()), s.runGit("rev-parse", "--is-shallow-repository"))
}

func assertHistory(s sandbox, repo *gitrepo.Repo) {
	t := s.t
	branch, head, err := repo.ReadHead()
	assertEqual(t, "head", []any{branch, head, err}, []any{"topic", s.resolveID("HEAD"), nil})
	base := must(repo.ResolveCommit("main"))
	assertEqual(t, "main and v1", fmt.Sprint(base, "\n", must(repo.ResolveCommit("v1"))), s.runGit("rev-parse", "main", "v1^{commit}"))

	mergeBase, commits, err := repo.ListCommitRange(base, head)
	assertEqual(t, "merge base", []any{string(mergeBase), err}, []any{s.runGit("merge-base", "main", "topic"), nil})
	var log strings.Builder
	for _, c := range commits {
		fmt.Fprintf(&log, "%s %s %s %s %s %d %s\n", c.ID, c.Tree, c.Parents, c.AuthorEmail, c.CommitterEmail, c.CommitTime.Unix(), c.Message)
	}
	assertEqual(t, "log", log.String(), s.runGit("log", "--format=%H %T [%P] %ae %ce %ct %B", "main..topic")+"\n")

	tree := must(repo.ReadTree(head))
	var diff, expectedFiles []string
	for _, change := range must(repo.Diff(must(repo.ReadTree(base)), tree, "")) {
		diff = append(diff, change.Path)
	}
	assertEqual(t, "diff", strings.Join(diff, "\n"), s.runGit("diff", "--name-only", "--no-renames", "main", "topic"))
	for entry := range strings.SplitSeq(strings.TrimSuffix(s.runGit("ls-tree", "-rz", "--full-tree", "topic"), "\x00"), "\x00") {
		metadata, name, _ := strings.Cut(entry, "\t")
		expectedFiles = append(expectedFiles, name)
		assertEqual(t, name, string(must(tree.FindID(name))), strings.Fields(metadata)[2])
	}
	assertEqual(t, "fstest", fstest.TestFS(tree, expectedFiles...), nil)
	for _, rev := range []string{"topic", "main", "v1"} {
		assertEqual(t, "content at "+rev, string(must(fs.ReadFile(must(repo.ReadTree(must(repo.ResolveCommit(rev)))), "a/long"))), s.runGit("show", rev+":a/long")+"\n")
	}
}

func TestRepo_MissingHistorySuggestsWorkingFetch(t *testing.T) {
	t.Parallel()
	origin := setUpWithCommands("config uploadpack.allowFilter true", "config uploadpack.allowAnySHA1InWant true")(t)
	main := origin.resolveID("main")
	topic := origin.resolveID("topic")
	between := func(repo *gitrepo.Repo) error {
		_, _, err := repo.ListCommitRange(main, topic)
		return err
	}
	read := func(repo *gitrepo.Repo) error {
		_, err := must(repo.ReadTree(main)).ReadFile("a/long")
		return err
	}
	resolve := func(rev string) func(*gitrepo.Repo) error {
		return func(repo *gitrepo.Repo) error {
			_, err := repo.ResolveCommit(rev)
			return err
		}
	}
	for i, tc := range []struct {
		clone string
		query func(*gitrepo.Repo) error
	}{
		{"--depth=1 --no-single-branch", between},
		{"--depth=1", between},
		{"--depth=1", resolve("origin/main")},
		{"--depth=1", resolve("HEAD~2")},
		{"--single-branch", resolve("main")},
		{"--single-branch", resolve(string(main))},
		{"--filter=blob:none", read},
		{"--filter=tree:0", read},
	} {
		s := origin.cloneRepo(fmt.Sprint("clone", i), strings.Fields(tc.clone)...)
		s.runSuggestedFetch(tc.query(s.openRepo()))
		assertEqual(t, fmt.Sprint("after the fetch in clone ", i, tc.clone), tc.query(s.openRepo()), nil)
	}
}

func TestIndexTree_UsesTemporaryIndexInHook(t *testing.T) {
	t.Parallel()
	s := setUpWithCommands("switch -q main", "worktree add -q ../linked topic")(t).inDir("../linked")
	gitDir := s.runGit("rev-parse", "--absolute-git-dir")
	hook := s.withEnv("GIT_DIR="+gitDir, "GIT_INDEX_FILE="+filepath.Join(gitDir, "next-index.lock"))
	s.writeFile("new", "text")
	hook.runCommands("read-tree HEAD", "add new")

	repo := hook.inDir("plan").openRepo()
	assertEqual(t, "root", repo.Root, s.dir)
	assertEqual(t, "fstest", fstest.TestFS(must(repo.ReadIndexTree()), "new", "a/long"), nil)
	assertEqual(t, "in the usual index", must(must(s.openRepo().ReadIndexTree()).FindID("new")), "")
}

func TestOpen_OutsideRepositorySuggestsFix(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.writeFile("moved/.git", "gitdir: ../nowhere\n")
	for fix, s := range map[string]sandbox{"git init": s, "git worktree repair": s.inDir("moved"), "unset GIT_DIR": s.withEnv("GIT_DIR=nowhere")} {
		_, err := gitrepo.Open(s.dir, s.buildEnviron())
		if !strings.Contains(getFix(err), fix) {
			t.Errorf("%v: the fix is %q, expected %q", err, getFix(err), fix)
		}
		assertEqual(t, "errors.Is(err, ErrNoRepository) with the fix "+fix, errors.Is(err, gitrepo.ErrNoRepository), fix == "git init")
	}
}
