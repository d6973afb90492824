// Package testscripts contains the end-to-end tests, which run majordomus against real git repositories.
//
// Each *.txtar file is a script (see rogpeppe/go-internal/testscript) named command_behaviour. A script runs in an empty
// directory with its own HOME and a fixed clock. The variables commands and programs list what a script can call.
package testscripts

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"majordomus/internal/cli"
)

var update = flag.Bool("update", false, "rewrite the expected files of cmp commands")

// commands are the script commands in addition to testscript's built-in ones. Each function documents its arguments.
var commands = map[string]func(ts *testscript.TestScript, negated bool, args []string){
	// commands_test.go
	"init-repo":      cmdInitRepo,
	"git":            cmdGit,
	"commit":         cmdCommit,
	"resolve-commit": cmdResolveCommit,
	"write-file":     cmdWriteFile,
	"replace-text":   cmdReplaceText,
	"set-time":       cmdSetTime,
	"advance-time":   cmdAdvanceTime,
	"expect-exit":    cmdExpectExit,
	"run-suggested":  cmdRunSuggested,
	"json":           cmdJSON,

	// usage_commands_test.go
	"log-request":               cmdLogRequest,
	"create-branch":             cmdCreateBranch,
	"record-branch":             cmdRecordBranch,
	"create-merged-branch":      cmdCreateMergedBranch,
	"expect-ledger-count":       cmdExpectLedgerCount,
	"expect-committed-requests": cmdExpectCommittedRequests,

	// plan_commands_test.go
	"write-issue":             cmdWriteIssue,
	"write-issue-chain":       cmdWriteIssueChain,
	"copy-plan":               cmdCopyPlan,
	"convert-to-crlf":         cmdConvertToCRLF,
	"replace-text-keep-mtime": cmdReplaceTextKeepMtime,
	"corrupt-cache":           cmdCorruptCache,

	// approve_commands_test.go
	"generate-key":    cmdGenerateKey,
	"start-ssh-agent": cmdStartSSHAgent,

	// ci_commands_test.go
	"set-github-event": cmdSetGitHubEvent,
	"serve-github-api": cmdServeGitHubAPI,
	"serve-api-files":  cmdServeAPIFiles,
	"copy-action":      cmdCopyAction,
	"write-gitlab-job": cmdWriteGitLabJob,

	// report_commands_test.go
	"record-tasks": cmdRecordTasks,
	"probe-html":   cmdProbeHTML,
}

// programs are the executables on a script's PATH. Each is a copy of the test binary. See programs_test.go.
var programs = map[string]func(){
	"majordomus":          func() { os.Exit(cli.Main()) },
	"send-hook-event":     sendHookEvent,
	"edit-agent-settings": editAgentSettings,
	"fake-agent":          runFakeAgent,
	"run-concurrently":    runConcurrently,
	"run-in-terminal":     runInTerminal,
	"print-digest":        printDigest,
}

func TestMain(m *testing.M) { testscript.Main(m, programs) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: ".", Cmds: commands, Setup: setUpScript, Condition: evaluateCondition,
		UpdateScripts: *update, RequireUniqueNames: true,
	})
}

// evaluateCondition implements the script conditions. [conformance] is true if $DATA contains captures of real agents and
// plans. [reftable] is true if git supports that ref format, and [git-configured-hooks] if it supports hook.NAME.command.
func evaluateCondition(name string) (bool, error) {
	switch name {
	case "conformance":
		return os.Getenv("MAJORDOMUS_CONFORMANCE") != "", nil
	case "git-configured-hooks":
		help, _ := exec.Command("git", "hook", "-h").CombinedOutput()
		return bytes.Contains(help, []byte("git hook list")), nil
	case "reftable":
		help, _ := exec.Command("git", "init", "-h").CombinedOutput() // -h always exits with 129
		return bytes.Contains(help, []byte("ref-format")), nil
	}
	return false, fmt.Errorf("unknown condition %q", name)
}

const gitConfig = `[user]
	name = Test
	email = test@example.com
[init]
	defaultBranch = main
[advice]
	detachedHead = false
[gc]
	auto = 0
[maintenance]
	auto = false
`

func setUpScript(env *testscript.Env) error {
	home := filepath.Join(env.WorkDir, "home")
	env.Setenv("HOME", home)
	env.Setenv("USERPROFILE", home)
	env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	env.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(env.WorkDir))
	env.Setenv("DATA", os.Getenv("MAJORDOMUS_CONFORMANCE"))
	env.Setenv("GORACE", collectRaceReports(env.T().(testing.TB)))
	for _, name := range clockVariables {
		env.Setenv(name, "2027-03-01T09:00:00Z")
	}
	return writeFile(filepath.Join(home, ".gitconfig"), gitConfig)
}

// collectRaceReports returns a GORACE value for child processes, and fails t at cleanup if any of them reported a data race.
// Exit codes cannot be used for this: the race detector overrides only exit code 0, and git hooks ignore a crash.
// atexit_sleep_ms=0 removes the detector's default delay of one second per process. Without -race, GORACE has no effect.
func collectRaceReports(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		entries, err := os.ReadDir(dir)
		if err != nil {
			t.Errorf("list race reports: %v", err)
		}
		for _, entry := range entries {
			report, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				t.Errorf("read race report: %v", err)
			}
			t.Errorf("data race in a child process:\n%s", report)
		}
	})
	return `atexit_sleep_ms=0 log_path="` + filepath.Join(dir, "race") + `"`
}

// clockVariables set the current time of majordomus and of git.
var clockVariables = []string{"MAJORDOMUS_NOW", "GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"}

// buildEnviron returns an isolated environment for tests that are written in Go. now is in RFC 3339 format.
func buildEnviron(home, now string, extra ...string) []string {
	environ := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "USERPROFILE=" + home, "GIT_CONFIG_NOSYSTEM=1"}
	for _, name := range clockVariables {
		environ = append(environ, name+"="+now)
	}
	return append(environ, extra...)
}

// writeFile replaces the file at path, creating its parent directories.
func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o666)
}

// appendFile appends content to the file at path, creating the file and its parent directories.
func appendFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
