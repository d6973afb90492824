package gitrepo

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"

	"majordomus/internal/finding"
)

// RunGit runs git in the work tree's root with network access disabled, and returns its
// stdout even on failure. The error contains git's stderr and wraps an *exec.ExitError.
func (r *Repo) RunGit(stdin io.Reader, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := r.newCommand(args...)
	cmd.Stdin = stdin
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return stdout, newGitError(args, stderr.String(), err)
	}
	return stdout, nil
}

func newGitError(args []string, stderr string, err error) error {
	if errors.Is(err, exec.ErrNotFound) {
		return classifiedError{finding.Errorf("git is not on the PATH").WithFix("install git"), exec.ErrNotFound}
	}
	failure := finding.Errorf("git %s: %s (%w)", finding.FormatCommand(args...), finding.Sanitize(strings.TrimSpace(stderr)), err)
	for _, symptom := range []string{"corrupt", "inflate:", "bad object", "bad tree object", "unable to read tree", "unable to unpack", "object file"} {
		if strings.Contains(stderr, symptom) {
			return failure.WithFix("git fsck")
		}
	}
	return failure.WithFix("fix the error that git reports, and run the command again")
}

// runQuery returns git's single line of output. It returns "" for exit code 1, which means "no match" under --quiet.
func (r *Repo) runQuery(args ...string) (string, error) {
	stdout, err := r.RunGit(nil, args...)
	if getExitCode(err) == 1 {
		return "", nil
	}
	return strings.TrimRight(string(stdout), "\r\n"), err
}

func getExitCode(err error) int {
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitErr.ExitCode()
	}
	return 0
}

func (r *Repo) newCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir = cmp.Or(r.Root, r.GitDir)
	cmd.Env = append(slices.Clip(r.environ),
		"GIT_NO_REPLACE_OBJECTS=1",
		"GIT_GRAFT_FILE="+filepath.Join(r.CommonDir, "info", "no-grafts"),
		"GIT_NO_LAZY_FETCH=1",
		"GIT_ALLOW_PROTOCOL=none", // for git versions without GIT_NO_LAZY_FETCH
		"GIT_OPTIONAL_LOCKS=0",
	)
	return cmd
}

func (r *Repo) getenv(name string) string {
	for _, variable := range slices.Backward(r.environ) {
		if key, value, _ := strings.Cut(variable, "="); key == name {
			return value
		}
	}
	return ""
}

func (r *Repo) setenv(name, value string) { r.environ = append(r.environ, name+"="+value) }

// catFileProcess reads objects through one `git cat-file --batch` process, started on first use.
type catFileProcess struct {
	repo *Repo

	mu     sync.Mutex
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	reader *bufio.Reader
	stderr bytes.Buffer
}

func (p *catFileProcess) readObject(id ID, maxBytes int64) (object, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return object{}, newGitError([]string{"cat-file"}, "", err)
		}
	}
	obj, err := p.requestObject(id, maxBytes)
	if err == nil || errors.Is(err, ErrNotFound) {
		return obj, err
	}
	p.stop()
	switch {
	case errors.Is(err, ErrTooLarge):
		return object{}, err
	case p.repo.findPromisorRemote() != "" && strings.Contains(p.stderr.String(), string(id)):
		// Some git versions exit when lazy fetching is disabled and the object is missing.
		return object{}, ErrNotFound
	}
	// git exits in the middle of a response if it cannot decompress the object.
	gitErr := newGitError([]string{"cat-file", "--batch"}, p.stderr.String(), err)
	return object{}, finding.Errorf("cannot read object %s: %w", id.Short(), gitErr).WithFix(p.repo.formatRepairCommand())
}

func (p *catFileProcess) requestObject(id ID, maxBytes int64) (object, error) {
	if _, err := fmt.Fprintln(p.stdin, id); err != nil {
		return object{}, err
	}
	header, err := p.reader.ReadString('\n')
	if err != nil {
		return object{}, err
	}
	if strings.HasSuffix(header, " missing\n") {
		return object{}, ErrNotFound
	}
	var typeName string
	var size int64
	if _, err := fmt.Sscan(header, &id, &typeName, &size); err != nil {
		return object{}, err
	}
	if size > maxBytes {
		return object{}, ErrTooLarge
	}
	objectType, err := plumbing.ParseObjectType(typeName)
	if err != nil {
		return object{}, err
	}
	data := make([]byte, size+1) // includes the trailing line feed
	_, err = io.ReadFull(p.reader, data)
	return object{objectType, data[:size]}, err
}

func (p *catFileProcess) start() (err error) {
	cmd := p.repo.newCommand("cat-file", "--batch")
	p.stderr.Reset()
	cmd.Stderr = &p.stderr
	p.stdin, err = cmd.StdinPipe()
	if err != nil {
		return err
	}
	p.stdout, err = cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); errors.Is(err, fs.ErrNotExist) {
		return errors.New("cannot start git: " + err.Error()) // not wrapped: callers take fs.ErrNotExist for a missing file
	} else if err != nil {
		return err
	}
	p.cmd = cmd
	p.reader = bufio.NewReaderSize(p.stdout, 64<<10)
	return nil
}

// stop closes both pipes, which terminates git even in the middle of a response. No request may be concurrent.
func (p *catFileProcess) stop() {
	if p.cmd != nil {
		p.stdin.Close()
		p.stdout.Close()
		_ = p.cmd.Wait() // requestObject has already reported any failure
		p.cmd = nil
	}
}
