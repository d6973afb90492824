//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
)

// now is the clock of every command: the day after the generated year.
var now = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)

// build is a majordomus executable with its own copy of every input, so that two builds share no store, cache or work tree.
type build struct{ binDir, inputDirPrefix string }

// The prefixes have the same length because the generated logs contain the repository's path.
var (
	current  = build{binDir: "bin", inputDirPrefix: "seed-"}
	baseline = build{binDir: "baseline", inputDirPrefix: "base-"}
)

// listBuilds returns current, followed by baseline if -baseline is set.
func listBuilds() []build {
	if *baselinePath == "" {
		return []build{current}
	}
	return []build{current, baseline}
}

func (b build) getExecutable() string { return filepath.Join(*rootDir, b.binDir, "majordomus") }

// getPath returns the path of the build's input called name.
func (b build) getPath(name string) string {
	return filepath.Join(*rootDir, fmt.Sprint(b.inputDirPrefix, *seed), name)
}

// newCommand returns a majordomus command that runs in the repository called repoName.
func (b build) newCommand(repoName string, args ...string) command {
	dir := b.getPath(repoName)
	return command{build: b, dir: dir, home: dir + ".home", args: append([]string{b.getExecutable()}, args...)}
}

// newToolCommand returns a command of another program, which runs in dir with an empty HOME.
func newToolCommand(dir string, args ...string) command {
	return command{build: current, dir: dir, home: current.getPath("home"), args: args}
}

func newGitCommand(dir string, args ...string) command {
	return newToolCommand(dir, append([]string{"git"}, args...)...)
}

func runGit(dir string, args ...string) string {
	return string(newGitCommand(dir, args...).captureOutput())
}

// command describes a process to time.
type command struct {
	// build provides the majordomus on PATH.
	build     build
	dir, home string
	args, env []string
	stdin     string
	// setup runs before each run, and is not timed.
	setup func()
}

func (c command) withSetup(setup func()) command {
	c.setup = setup
	return c
}

// withoutCache deletes the clone's store and caches before each run.
func (c command) withoutCache() command {
	return c.withSetup(func() { removeAll(filepath.Join(c.dir, ".git", "majordomus")) })
}

func (c command) newProcess() *exec.Cmd {
	date := now.Format(time.RFC3339)
	cmd := exec.Command(c.args[0], c.args[1:]...)
	cmd.Dir = c.dir
	cmd.Env = append([]string{
		"PATH=" + filepath.Dir(c.build.getExecutable()) + ":" + os.Getenv("PATH"),
		"HOME=" + c.home, "TZ=UTC", "GIT_CONFIG_NOSYSTEM=1", "MAJORDOMUS_NOW=" + date,
		"GIT_AUTHOR_NAME=bench", "GIT_AUTHOR_EMAIL=bench@example.com", "GIT_AUTHOR_DATE=" + date,
		"GIT_COMMITTER_NAME=bench", "GIT_COMMITTER_EMAIL=bench@example.com", "GIT_COMMITTER_DATE=" + date,
	}, c.env...)
	if c.stdin != "" {
		cmd.Stdin = strings.NewReader(c.stdin)
	}
	return cmd
}

// run times one run, and panics if it fails. A nil stdout discards the output.
func (c command) run(stdout io.Writer) sample {
	if c.setup != nil {
		c.setup()
	}
	// Linux includes this process's peak RSS in the child's, so reset it first.
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	var stderr bytes.Buffer
	cmd := c.newProcess()
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	start := time.Now()
	err := cmd.Run()
	elapsed := time.Since(start)
	if err != nil {
		log.Panicf("%s in %s: %v\n%s", strings.Join(c.args, " "), c.dir, err, &stderr)
	}
	peakKiB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	return sample{milliseconds: elapsed.Seconds() * 1000, peakMiB: float64(peakKiB) / 1024}
}

// captureOutput runs the command once and returns its standard output.
func (c command) captureOutput() []byte {
	stdout := must(os.Create(current.getPath("output"))) // a file, because Backlog.md exits before a pipe is drained
	defer stdout.Close()
	c.run(stdout)
	return must(os.ReadFile(stdout.Name()))
}

func decodeOutput[T any](c command) (document T) {
	check(json.Unmarshal(c.captureOutput(), &document))
	return document
}
