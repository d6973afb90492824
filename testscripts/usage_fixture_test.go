package testscripts

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"majordomus/ledger"
	"majordomus/usage"
)

// requestsByTask maps a task name to the token counts of each of its requests.
type requestsByTask map[string][]usage.Tokens

// sortRequests sorts each task's requests in place, so that two values can be compared.
func (r requestsByTask) sortRequests() {
	for _, requests := range r {
		slices.SortFunc(requests, func(a, b usage.Tokens) int {
			return slices.Compare([]int64{a.Input, a.CacheRead, a.Output}, []int64{b.Input, b.CacheRead, b.Output})
		})
	}
}

// testRepo is a repository with the issues I0002 and I0003 and its own HOME, for usage tests that a script cannot express.
type testRepo struct {
	t         *testing.T
	dir, home string
	// now is the clock of git and majordomus, in RFC 3339 format.
	now         string
	raceOptions string
}

func newTestRepo(t *testing.T, now string) *testRepo {
	root, err := filepath.EvalSymlinks(t.TempDir())
	repo := &testRepo{t: t, dir: filepath.Join(root, "shop"), home: filepath.Join(root, "home"), now: now, raceOptions: collectRaceReports(t)}
	repo.requireNoError(err)
	repo.writeFile(filepath.Join(repo.home, ".gitconfig"), gitConfig)
	repo.writeFile(filepath.Join(repo.dir, ".ai/repo/policy.yaml"), "budgets: {profiles: {implementation: {max_tokens: 1M}}}\n")
	for _, id := range []string{"I0002", "I0003"} {
		issue := "id: " + id + "\ntitle: work\nacceptance_criteria: [it works]\nvalidation: [make]\n"
		repo.writeFile(filepath.Join(repo.dir, ".ai/repo/project/issues", id+".yaml"), issue)
	}
	repo.runCommand("git", "init", "-q")
	repo.runCommand("git", "add", "-A")
	repo.runCommand("git", "commit", "-qm", "Begin")
	return repo
}

func (r *testRepo) requireNoError(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *testRepo) writeFile(path, content string) { r.requireNoError(writeFile(path, content)) }

func (r *testRepo) buildCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = r.dir
	cmd.Env = buildEnviron(r.home, r.now, "GORACE="+r.raceOptions)
	return cmd
}

// runCommand returns the standard output of program, and fails the test on a non-zero exit code.
func (r *testRepo) runCommand(program string, args ...string) []byte {
	r.t.Helper()
	var stderr bytes.Buffer
	cmd := r.buildCommand(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, stdout, &stderr)
	}
	return stdout
}

// decodeOutput runs majordomus with args and --json, and decodes its standard output into document.
func (r *testRepo) decodeOutput(document any, args ...string) {
	r.t.Helper()
	r.requireNoError(json.Unmarshal(r.runCommand("majordomus", append(args, "--json")...), document))
}

// createBranchAt sets the clock to now and switches to a new branch.
func (r *testRepo) createBranchAt(now, branch string) {
	r.now = now
	r.runCommand("git", "switch", "-qc", branch)
}

func (r *testRepo) importUsage(args ...string) {
	r.t.Helper()
	r.runCommand("majordomus", append([]string{"usage", "import"}, args...)...)
}

// exportRequests returns all recorded and pending requests, sorted.
func (r *testRepo) exportRequests() requestsByTask {
	var rows []struct {
		Task string `json:"task"`
		usage.Tokens
	}
	r.decodeOutput(&rows, "usage", "export", "--all")
	requests := requestsByTask{}
	for _, row := range rows {
		requests[row.Task] = append(requests[row.Task], row.Tokens)
	}
	requests.sortRequests()
	return requests
}

// getConsumedTokens returns the token count that brief compares with the max_tokens limit of task.
func (r *testRepo) getConsumedTokens(task string) int64 {
	var brief struct {
		Verdicts []struct {
			Consumed int64 `json:"consumed,string"`
		} `json:"verdicts"`
	}
	r.decodeOutput(&brief, "brief", task)
	return brief.Verdicts[0].Consumed
}

// expectRequests asserts that usage export, report and brief all agree with expected.
func (r *testRepo) expectRequests(expected requestsByTask) {
	r.t.Helper()
	expected.sortRequests()
	if actual := r.exportRequests(); !reflect.DeepEqual(actual, expected) {
		r.t.Fatalf("exported requests differ\n  actual %v\nexpected %v", actual, expected)
	}
	var report struct {
		Rows []struct {
			Key    string
			Tokens usage.Tokens
		}
	}
	r.decodeOutput(&report, "report", "--local", "--by", "task")
	if len(report.Rows) != len(expected) {
		r.t.Fatalf("report has the rows %v, expected %d rows", report.Rows, len(expected))
	}
	for _, row := range report.Rows {
		var total usage.Tokens
		for _, tokens := range expected[row.Key] {
			total = total.Plus(tokens)
		}
		consumed := r.getConsumedTokens(row.Key)
		if row.Tokens != total || consumed != total.Total() {
			r.t.Fatalf("%s has %v in report and %d tokens in brief, expected %v", row.Key, row.Tokens, consumed, total)
		}
	}
}

// dumpLedger returns the paths and contents of all files in the work tree's ledger, concatenated.
func (r *testRepo) dumpLedger() string {
	var dump strings.Builder
	files := os.DirFS(filepath.Join(r.dir, ledger.Dir))
	r.requireNoError(fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		dump.WriteString(path + "\n" + string(data))
		return err
	}))
	return dump.String()
}
