package testscripts

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"majordomus/internal/cli"
)

// clone is one developer's repository and home directory.
type clone struct {
	*simulation
	name, home string
	// hasHooks is false for a developer who runs "usage import" by hand.
	hasHooks bool
	// localBranches maps the name of each local branch to the use that it belongs to.
	localBranches map[string]*modelBranch
}

// worktree is a working directory of a clone.
type worktree struct {
	*clone
	modelCheckout
	root string
}

// newWorktree returns the main worktree of a new clone. It creates only the home directory.
func (s *simulation) newWorktree(name string) *worktree {
	root := filepath.Join(s.dir, name)
	c := &clone{simulation: s, name: name, home: root + ".home", localBranches: map[string]*modelBranch{}}
	s.requireNoError(writeFile(filepath.Join(c.home, ".gitconfig"), gitConfig+"[user]\n\temail = "+name+"@example.com\n"))
	return &worktree{clone: c, root: root}
}

// addWorktree creates a linked worktree at root, from startPoint. It is detached if branchName is empty.
func (w *worktree) addWorktree(root, branchName, startPoint string) *worktree {
	if branchName == "" {
		w.runGit("worktree", "add", "-q", "--detach", root, startPoint)
	} else {
		w.runGit("worktree", "add", "-q", "--no-track", "-b", branchName, root, startPoint)
	}
	return &worktree{clone: w.clone, root: root}
}

// removeWorktree removes linked. Without hooks, a command has to see the worktree first.
func (w *worktree) removeWorktree(linked *worktree) {
	if !w.hasHooks {
		linked.runMajordomus("report", "--local")
	}
	w.runGit("worktree", "remove", linked.root)
}

func (w *worktree) appendTrace(text string) {
	w.trace = append(w.trace, fmt.Sprintf("  %s %s$ %s", w.now.Format("01-02T15:04"), strings.TrimPrefix(w.root, w.dir), text))
}

// beginCommand advances the clock by one minute, adds args to the trace, and returns the command's environment.
func (w *worktree) beginCommand(args []string) []string {
	w.now = w.now.Add(time.Minute)
	w.appendTrace(strings.Join(args, " "))
	return buildEnviron(w.home, w.now.Format(time.RFC3339), "GORACE="+w.raceOptions)
}

func (w *worktree) buildCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = w.root
	cmd.Env = w.beginCommand(cmd.Args)
	return cmd
}

func (w *worktree) runGit(args ...string) string {
	output, err := w.buildCommand("git", args...).CombinedOutput()
	if err != nil {
		w.failWithTrace("%v\n%s", err, output)
	}
	return strings.TrimSpace(string(output))
}

// tryMajordomus runs majordomus in the test process, and returns its combined output and exit code.
func (w *worktree) tryMajordomus(args ...string) (string, int) {
	var output strings.Builder
	exitCode := cli.Run(cli.Process{Args: args, Environ: w.beginCommand(args), Dir: w.root, Stdout: &output, Stderr: &output})
	return output.String(), exitCode
}

// runMajordomus is like tryMajordomus, but fails the test on a non-zero exit code.
func (w *worktree) runMajordomus(args ...string) string {
	output, exitCode := w.tryMajordomus(args...)
	if exitCode != 0 {
		w.failWithTrace("exit code %d\n%s", exitCode, output)
	}
	return output
}

// decodeOutput runs majordomus with args and --json, and decodes its standard output into document.
func (w *worktree) decodeOutput(document any, args ...string) {
	output, err := w.buildCommand("majordomus", append(args, "--json")...).Output()
	w.requireNoError(err)
	w.requireNoError(json.Unmarshal(output, document))
}

// writeFile writes the file name in the worktree, with the simulated time as its modification time.
func (w *worktree) writeFile(name, content string) {
	path := filepath.Join(w.root, name)
	w.requireNoError(writeFile(path, content))
	w.requireNoError(os.Chtimes(path, w.now, w.now))
}

// writeSourceFile writes a new, uncommitted source file.
func (w *worktree) writeSourceFile() {
	name := w.generateName("file")
	w.writeFile(name+".go", "package "+name+"\n")
	w.draftTimes = append(w.draftTimes, w.now)
	w.appendTrace("(write " + name + ".go)")
}

func (w *worktree) commitAll(flags ...string) {
	w.runGit("add", "-A")
	w.runGit(append([]string{"commit", "-q", "--allow-empty", "-m", w.generateName("Change ")}, flags...)...)
}

// commitSourceFile commits a new source file, with an agent as co-author if the clone has usage on the current branch.
func (w *worktree) commitSourceFile(flags ...string) {
	w.writeSourceFile()
	if w.sumTokens(func(r *modelRequest) bool { return r.clone == w.clone && r.branch == w.branch }) > 0 {
		flags = append(flags, "-m", "Co-Authored-By: Claude <noreply@anthropic.com>")
	}
	w.commitAll(flags...)
	w.recordCommit()
}

// commitWork commits a new source file together with the clone's usage on the current branch.
func (w *worktree) commitWork(flags ...string) {
	if !w.hasHooks {
		w.runMajordomus("usage", "import")
	}
	w.commitSourceFile(flags...)
	for _, request := range w.requests {
		if request.clone == w.clone && request.branch == w.branch {
			request.isCommitted = true
		}
	}
}

// addRequest advances the clock by up to 90 minutes and adds a request to the running session, or to a new one.
func (w *worktree) addRequest() *modelRequest {
	w.now = w.now.Add(time.Duration(1+w.random.IntN(90)) * time.Minute)
	// Commands run at whole minutes, so no request is exactly at the end of a grace period.
	requestTime := w.now.Add(30 * time.Second)
	if w.session == nil {
		w.session = &modelSession{id: w.generateName("session"), firstTime: requestTime}
	}
	w.session.lastTime = requestTime
	request := &modelRequest{time: requestTime, tokens: 1 + w.random.Int64N(400), clone: w.clone, session: w.session}
	w.requests = append(w.requests, request)
	w.recordRequest(request)
	return request
}

// logRandomRequest adds a request to the model and to the session's transcript, and returns the transcript's path.
func (w *worktree) logRandomRequest() string {
	request := w.addRequest()
	w.appendTrace(fmt.Sprintf("(%s uses %d tokens)", request.session.id, request.tokens))
	fields := map[string]string{"input": fmt.Sprint(request.tokens), "session": request.session.id, "time": request.time.Format(time.RFC3339)}
	path, err := logRequest(w.home, w.root, len(w.requests), fields)
	w.requireNoError(err)
	return path
}

// logSubagentRequest adds a request that the sub-agent agentID of the running session makes in the worktree linked.
func (w *worktree) logSubagentRequest(transcriptPath, agentID string, linked *worktree) {
	request := w.addRequest()
	linked.appendTrace(fmt.Sprintf("(a sub-agent of %s uses %d tokens)", request.session.id, request.tokens))
	line := fmt.Sprintf(`{"type":"assistant","isSidechain":true,"agentId":%q,"cwd":%q,"sessionId":%q,"timestamp":%q,"requestId":"req_%d",`+
		`"message":{"id":"msg_%[5]d","model":"claude-sonnet-4-5","role":"assistant","stop_reason":"end_turn",`+
		`"usage":{"input_tokens":%d,"output_tokens":0}}}`+"\n",
		agentID, linked.root, request.session.id, request.time.Format(time.RFC3339), len(w.requests), request.tokens)
	w.requireNoError(appendFile(filepath.Join(strings.TrimSuffix(transcriptPath, ".jsonl"), "subagents", "agent-"+agentID+".jsonl"), line))
}
