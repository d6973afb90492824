package testscripts

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"majordomus/internal/load"
	"majordomus/ledger"
)

// log-request [input=N] [output=N] [cache_read=N] [cache_write=N] [model=M] [session=S] [subagent=ID] [branch=B]
// appends one request, made now in the current directory, to a Claude Code transcript, and sets $TRANSCRIPT to its path. It
// advances the clock by one minute before and after. The default model, claude-sonnet-4-5, costs $3 per million input
// tokens (up to 200,000 per request) and $15 per million output tokens.
func cmdLogRequest(ts *testscript.TestScript, _ bool, args []string) {
	advanceTime(ts, time.Minute)
	fields := map[string]string{"time": ts.Getenv("MAJORDOMUS_NOW")}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		fields[name] = value
	}
	requestCount, _ := strconv.Atoi(ts.Getenv("REQUESTS")) // unset before the first request
	ts.Setenv("REQUESTS", strconv.Itoa(requestCount+1))
	path, err := logRequest(ts.Getenv("HOME"), ts.MkAbs("."), requestCount, fields)
	ts.Check(err)
	ts.Setenv("TRANSCRIPT", path)
	advanceTime(ts, time.Minute)
}

// logRequest appends a request made in dir to a Claude Code transcript under home, and returns the transcript's path.
// Values in overrides are not validated, so that a test can log an invalid count.
func logRequest(home, dir string, requestID int, overrides map[string]string) (string, error) {
	fields := map[string]string{
		"time": "", "input": "0", "output": "0", "cache_read": "0", "model": "claude-sonnet-4-5", "session": "session-1", "branch": "",
		"cache_write": "0", "subagent": "",
	}
	fieldCount := len(fields)
	maps.Copy(fields, overrides)
	if len(fields) > fieldCount {
		return "", fmt.Errorf("unknown field in %v", overrides)
	}
	var sideChain string
	if id := fields["subagent"]; id != "" {
		sideChain = fmt.Sprintf(`,"isSidechain":true,"agentId":%q`, id)
	}
	line := fmt.Sprintf(`{"type":"assistant","cwd":%q,"sessionId":%q,"gitBranch":%q,"timestamp":%q,"requestId":"req_%d",`+
		`"message":{"id":"msg_%[5]d","model":%q,"role":"assistant","content":[{"type":"text","text":"a private reply"}],`+
		`"stop_reason":"end_turn",`+
		`"usage":{"input_tokens":%s,"cache_read_input_tokens":%s,"cache_creation_input_tokens":%s,"output_tokens":%s}}%s}`+"\n",
		dir, fields["session"], fields["branch"], fields["time"], requestID,
		fields["model"], fields["input"], fields["cache_read"], fields["cache_write"], fields["output"], sideChain)
	project := regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(dir, "-")
	path := filepath.Join(home, ".claude", "projects", project, fields["session"]+".jsonl")
	return path, appendFile(path, line)
}

// create-branch BRANCH FIELD=VALUE... creates BRANCH, logs one request on it (see log-request), commits a file and switches
// back to main. The usage is not imported.
func cmdCreateBranch(ts *testscript.TestScript, _ bool, args []string) {
	startBranch(ts, args[0], args[1:])
	commitAll(ts, "Work")
	runGit(ts, "switch", "-q", "main")
}

// record-branch BRANCH FIELD=VALUE... is like create-branch, but imports the usage and stays on BRANCH.
func cmdRecordBranch(ts *testscript.TestScript, _ bool, args []string) {
	startBranch(ts, args[0], args[1:])
	ts.Check(ts.Exec("majordomus", "usage", "import"))
	commitAll(ts, "Work")
}

// create-merged-branch BRANCH FIELD=VALUE... is like record-branch, but also merges BRANCH and deletes it.
func cmdCreateMergedBranch(ts *testscript.TestScript, _ bool, args []string) {
	branch := args[0]
	cmdRecordBranch(ts, false, args)
	runGit(ts, "switch", "-q", "main")
	runGit(ts, "merge", "-q", "--no-ff", "--no-edit", branch)
	runGit(ts, "branch", "-q", "-d", branch)
}

func startBranch(ts *testscript.TestScript, branch string, requestFields []string) {
	runGit(ts, "switch", "-q", "-c", branch)
	cmdLogRequest(ts, false, append([]string{"session=" + ts.Getenv("REQUESTS") + "-work"}, requestFields...))
	writeLines(ts, "work"+ts.Getenv("REQUESTS")+".txt", branch)
}

// expect-ledger-count N TEXT asserts that TEXT occurs N times in the work tree's segments, and sets $SEGMENT to the last
// segment that contains it.
func cmdExpectLedgerCount(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(".ai/repo/ledger/*/*/*/*.jsonl"))
	ts.Check(err)
	totalCount := 0
	for _, path := range paths {
		count := strings.Count(ts.ReadFile(path), args[1])
		if count > 0 {
			totalCount += count
			ts.Setenv("SEGMENT", path)
		}
	}
	if strconv.Itoa(totalCount) != args[0] {
		ts.Fatalf("the ledger contains %q %d times, expected %s", args[1], totalCount, args[0])
	}
}

// expect-committed-requests TASK N asserts that the work tree is clean and that the ledger at HEAD has N requests of TASK.
func cmdExpectCommittedRequests(ts *testscript.TestScript, negated bool, args []string) {
	ts.Check(ts.Exec("git", "status", "--porcelain"))
	if status := ts.ReadFile("stdout"); status != "" {
		ts.Fatalf("the work tree is not clean:\n%s", status)
	}
	repo, err := load.Open(ts.MkAbs("."), buildEnviron(ts.Getenv("HOME"), ts.Getenv("MAJORDOMUS_NOW")))
	ts.Check(err)
	defer repo.Close()
	head, err := repo.LoadRevision("HEAD")
	ts.Check(err)
	segments, err := head.List(ledger.Filter{})
	ts.Check(err)
	records, err := ledger.Read(segments, nil)
	ts.Check(err)
	requestCount := 0
	for request := range records.Requests.All() {
		if request.Labels.Task.String() == args[0] {
			requestCount++
		}
	}
	if (strconv.Itoa(requestCount) == args[1]) == negated {
		ts.Fatalf("HEAD has %d requests of %s", requestCount, args[0])
	}
}
