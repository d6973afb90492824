package gitrepo_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
)

// startTime is the initial time of a sandbox's clock, in Unix seconds.
const startTime = 1_700_000_000

// sandbox runs git in a temporary directory, with its own HOME and clock.
type sandbox struct {
	t         *testing.T
	home, dir string
	now       *int64
	extraEnv  []string
}

func newSandbox(t *testing.T) sandbox {
	t.Helper()
	home := must(filepath.EvalSymlinks(t.TempDir()))
	return sandbox{t: t, home: home, dir: home, now: new(int64(startTime))}
}

// newRepo creates an empty repository. It skips the test if git does not support options.
func newRepo(t *testing.T, options ...string) sandbox {
	t.Helper()
	s := newSandbox(t)
	if out, err := s.tryGit("", append([]string{"init", "-q", "-b", "main", "--template=", "shop"}, options...)...); err != nil {
		if len(options) > 0 {
			t.Skipf("this git cannot init %v", options)
		}
		t.Fatal(out, err)
	}
	return s.inDir("shop")
}

func (s sandbox) inDir(dir string) sandbox {
	s.dir = filepath.Join(s.dir, dir)
	return s
}

func (s sandbox) withEnv(variables ...string) sandbox {
	s.extraEnv = variables
	return s
}

func (s sandbox) buildEnviron() []string {
	date := fmt.Sprintf("%d +0200", *s.now)
	return append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.home, "GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(s.home),
		"GIT_AUTHOR_NAME=dev", "GIT_AUTHOR_EMAIL=dev@example.com", "GIT_AUTHOR_DATE=" + date,
		"GIT_COMMITTER_NAME=lead", "GIT_COMMITTER_EMAIL=lead@example.com", "GIT_COMMITTER_DATE=" + date,
	}, s.extraEnv...)
}

// tryGit advances the clock by ten seconds and runs git.
func (s sandbox) tryGit(stdin string, args ...string) (string, error) {
	*s.now += 10
	var stderr strings.Builder
	cmd := exec.Command("git", append([]string{"-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.dir, s.buildEnviron(), strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %v: %w: %s", args, err, &stderr)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

func (s sandbox) runGitWithStdin(stdin string, args ...string) string {
	s.t.Helper()
	out, err := s.tryGit(stdin, args...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

func (s sandbox) runGit(args ...string) string {
	s.t.Helper()
	return s.runGitWithStdin("", args...)
}

// runCommands runs each command with git. Arguments must not contain spaces.
func (s sandbox) runCommands(commands ...string) {
	s.t.Helper()
	for _, command := range commands {
		s.runGit(strings.Fields(command)...)
	}
}

func (s sandbox) resolveID(rev string) gitrepo.ID {
	s.t.Helper()
	return gitrepo.ID(s.runGit("rev-parse", "--verify", rev))
}

func (s sandbox) writeFile(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
		s.t.Fatal(err)
	}
}

func (s sandbox) commitFile(name, content string) {
	s.t.Helper()
	s.writeFile(name, content)
	s.runGit("add", "-A")
	s.runGit("commit", "-qm", "Write "+name)
}

func (s sandbox) cloneRepo(name string, options ...string) sandbox {
	s.t.Helper()
	s.runGit(append([]string{"clone", "-q", "--template=", "file://" + filepath.ToSlash(s.dir), "../" + name}, options...)...)
	return s.inDir("../" + name)
}

func (s sandbox) openRepo() *gitrepo.Repo {
	s.t.Helper()
	repo, err := gitrepo.Open(s.dir, s.buildEnviron())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { assertEqual(s.t, "Close", repo.Close(), nil) })
	return repo
}

// runSuggestedFetch runs the `git fetch` command in the fix of err.
func (s sandbox) runSuggestedFetch(err error) {
	s.t.Helper()
	fix := getFix(err)
	if !strings.HasPrefix(fix, "git fetch ") {
		s.t.Fatalf("%v: the fix is %q, expected a git fetch", err, fix)
	}
	s.runCommands(strings.ReplaceAll(strings.TrimPrefix(fix, "git "), "'", ""))
}

func getFix(err error) string {
	if findingErr, ok := errors.AsType[*finding.Error](err); ok {
		return findingErr.Fix
	}
	return ""
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func assertEqual[T any](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\n  actual %v\nexpected %v", description, actual, expected)
	}
}
