// Package demo builds a sample repository and runs the real commands on it.
package demo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/issues"
	"majordomus/policy"
)

const samplePolicy = `budgets:
  profiles:
    implementation: {max_fresh_tokens: 400k, max_cost_usd: 2}
    routine: {max_fresh_tokens: 200k, max_cost_usd: 1, mode: refuse}
`

const issueTemplate = "id: %s\ntitle: %s\nprofile: %s\nacceptance_criteria: [the tests pass]\nvalidation: [go test ./...]\n"

// requestTemplate is one line of a Claude Code transcript.
const requestTemplate = `{"type":"assistant","cwd":%q,"sessionId":%q,"timestamp":%q,"requestId":"req_%d","message":{"id":"msg_%[4]d",` +
	`"model":"claude-sonnet-4-5","stop_reason":"end_turn","usage":{"input_tokens":%d,"cache_read_input_tokens":%d,` +
	`"cache_creation_input_tokens":%d,"output_tokens":%d}}}` + "\n"

// Step is a majordomus command that the demo displays and runs.
type Step struct {
	Heading       string // set on the first step of each section
	Dir           string
	Args, Environ []string
}

func (s Step) String() string {
	return finding.FormatCommand(append([]string{"majordomus"}, s.Args...)...)
}

// GetCheckoutPath returns the path of the sample repository in the demo directory dir.
func GetCheckoutPath(dir string) string { return filepath.Join(dir, "shop") }

// Run builds the demo in the empty directory dir, and calls runStep for each command. git must be on searchPath.
func Run(dir, searchPath string, runStep func(Step) (exitCode int)) error {
	dir, err := filepath.EvalSymlinks(dir)
	r := &runner{runStep: runStep, dir: dir, searchPath: searchPath, now: time.Now().Add(-4 * time.Hour).Truncate(time.Minute), err: err}
	r.writeFile("shop/"+policy.Path, samplePolicy)
	r.writeFile("shop/"+issues.FormatIssuePath("I0001"), fmt.Sprintf(issueTemplate, "I0001", "search", "implementation"))
	r.writeFile("shop/"+issues.FormatIssuePath("I0002"), fmt.Sprintf(issueTemplate, "I0002", "checkout", "implementation"))
	r.writeFile("shop/"+issues.FormatIssuePath("I0003"), fmt.Sprintf(issueTemplate, "I0003", "rename the orders table", "routine"))
	r.runGit("init", "-q")
	r.runGit("symbolic-ref", "HEAD", "refs/heads/main")
	r.commitAll("Add the policy and the plan")

	r.heading = "A pass. An agent works on the branch I0001-search; its usage is recorded, committed and evaluated."
	r.simulateWork("I0001", "search", 14, 0)
	r.runCommand(0, "check")
	r.mergeBranch("I0001-search")

	r.heading = "A warning. I0002 exceeds its cost budget, and the policy's default mode only warns."
	r.simulateWork("I0002", "checkout", 35, 3)
	r.runCommand(0, "check")

	r.heading = "An explanation. The agent's prompt cache expired in each of three breaks, and was written again."
	r.runCommand(0, "explain")
	r.mergeBranch("I0002-checkout")

	r.heading = "A refusal. I0003 is routine work, and that profile's mode is refuse: exit code 10."
	r.simulateWork("I0003", "rename", 24, 0)
	r.runCommand(10, "check")

	r.heading = "An exemption. A lead accepts the cost on main, and every later result lists the exemption."
	r.runGit("checkout", "-q", "main")
	r.runCommand(0, "budget", "exempt", "I0003", "--reason", "the rename touched 40 queries")
	r.commitAll("Exempt I0003")
	r.runGit("checkout", "-q", "I0003-rename")
	r.runCommand(0, "check")
	r.mergeBranch("I0003-rename")

	r.heading = "A report of the spend by task."
	r.runCommand(0, "report")
	return r.err
}

// runner runs commands with a home directory inside dir, so that none of the
// user's files are read. Once err is set, its methods have no external effect.
type runner struct {
	runStep         func(Step) (exitCode int)
	dir, searchPath string
	heading         string // for the next Step
	now             time.Time
	transcript      strings.Builder
	requestCount    int
	err             error
}

// prepareEnvironment advances the clock by one minute and returns the environment for the next command.
func (r *runner) prepareEnvironment() []string {
	r.now = r.now.Add(time.Minute)
	now := r.now.UTC().Format(time.RFC3339)
	home := filepath.Join(r.dir, "home")
	return []string{
		"PATH=" + r.searchPath, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"), "HOME=" + home, "USERPROFILE=" + home, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=demo", "GIT_AUTHOR_EMAIL=demo@example.com", "GIT_COMMITTER_NAME=demo", "GIT_COMMITTER_EMAIL=demo@example.com",
		"GIT_AUTHOR_DATE=" + now, "GIT_COMMITTER_DATE=" + now, "MAJORDOMUS_NOW=" + now,
	}
}

func (r *runner) writeFile(name, content string) {
	if r.err == nil {
		r.err = fileutil.NewWriter(r.dir).WriteWithoutSync(name, []byte(content))
	}
}

func (r *runner) runGit(args ...string) {
	if r.err != nil {
		return
	}
	cmd := exec.Command("git", args...)
	cmd.Dir = GetCheckoutPath(r.dir)
	cmd.Env = r.prepareEnvironment()
	if output, err := cmd.CombinedOutput(); err != nil {
		r.err = finding.Errorf("git %s failed: %w %s", args[0], err, output).WithFix("check that git is installed and on the PATH")
	}
}

func (r *runner) commitAll(message string) {
	r.runGit("add", "-A")
	r.runGit("commit", "-q", "-m", message)
}

func (r *runner) mergeBranch(branch string) {
	r.runGit("checkout", "-q", "main")
	r.runGit("merge", "-q", "--no-edit", branch)
}

func (r *runner) runCommand(expectedExitCode int, args ...string) {
	if r.err != nil {
		return
	}
	step := Step{Heading: r.heading, Dir: GetCheckoutPath(r.dir), Args: args, Environ: r.prepareEnvironment()}
	exitCode := r.runStep(step)
	if exitCode != expectedExitCode {
		r.err = fmt.Errorf("%s exited with code %d, expected %d", step, exitCode, expectedExitCode)
	}
	r.heading = ""
}

// simulateWork creates a branch for issueID, logs a session of requestCount requests with breakCount breaks, imports it and commits.
func (r *runner) simulateWork(issueID, topic string, requestCount, breakCount int) {
	r.runGit("checkout", "-q", "-b", issueID+"-"+topic)
	requestsPerPart := requestCount/(breakCount+1) + 1
	contextTokens := 20_000
	for i := range requestCount {
		r.requestCount++
		r.now = r.now.Add(20 * time.Second)
		n := r.requestCount
		cachedTokens := contextTokens
		contextTokens += 1500 + n*613%1000 // varied but reproducible token counts
		if i%requestsPerPart == 0 {
			r.now = r.now.Add(15 * time.Minute)
			cachedTokens = 0
		}
		fmt.Fprintf(&r.transcript, requestTemplate, GetCheckoutPath(r.dir), topic, r.now.UTC().Format(time.RFC3339), n,
			40+n*37%90, cachedTokens, contextTokens-cachedTokens, 1500+n*271%1400)
	}
	r.writeFile("home/.claude/projects/shop/session.jsonl", r.transcript.String())
	r.writeFile("shop/"+topic+".go", "package shop\n")
	r.runCommand(0, "usage", "import")
	r.commitAll("Work on " + issueID)
}
