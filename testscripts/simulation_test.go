package testscripts

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"majordomus/policy"
)

var (
	simulationCount = flag.Int("simulations", 3, "number of seeds to simulate")
	stepCount       = flag.Int("steps", 40, "number of random moves in each simulation")
)

// TestSimulation runs random moves with real git in three clones, two of which have the git hooks. It asserts that
//   - no git command fails or has a conflict;
//   - check reports the model's value for each task, never passes one cleanly over its budget, and refuses none within it;
//   - once each clone has merged a last change, main has every request exactly once, under the model's task.
//
// A failure prints the seed and the moves. The flag -artifacts keeps the repositories.
func TestSimulation(t *testing.T) {
	for seed := range *simulationCount {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			sim := newSimulation(t, uint64(seed))
			sim.worktrees = []*worktree{sim.addClone("ann", true), sim.addClone("bob", true), sim.addClone("cy", false)}
			for range *stepCount {
				pickRandom(sim.random, sim.worktrees).runRandomMove()
			}
			sim.mergeLastChanges()
			sim.verifyRequests()
			sim.verifyTotals()
			sim.verifyUses()
			sim.verifyOverrunsReported()
		})
	}
}

// simulation is an origin repository, its clones, and a model of their expected usage.
type simulation struct {
	model
	t           *testing.T
	seed        uint64
	random      *rand.Rand
	dir         string
	now         time.Time
	raceOptions string
	// nameCount makes the names of files, branches and sessions unique.
	nameCount int
	// origin is the hosting service: it runs check and merges.
	origin *worktree
	// worktrees has the main worktree of each clone.
	worktrees []*worktree
	// trace lists the moves and their commands so far, and is printed on failure.
	trace []string

	// lastMerged is the branch whose merge is the tip of main, or nil.
	lastMerged *modelBranch
	// hasRevert is true once main has reverted a merge.
	hasRevert bool
	// reportedOverruns has each verdict that was over its budget in a check.
	reportedOverruns map[checkVerdict]bool
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	dir, err := filepath.EvalSymlinks(t.ArtifactDir())
	s := &simulation{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), dir: dir, raceOptions: collectRaceReports(t),
		now:     time.Date(2027, time.March, 1, 20, 0, 0, 0, time.UTC),
		tickets: map[string]*modelTask{}, reportedOverruns: map[checkVerdict]bool{},
	}
	s.requireNoError(err)
	s.origin = s.newWorktree("origin")
	s.origin.writeFile(policy.Path,
		fmt.Sprintf("budgets: {mode: refuse, task_pattern: 'T-[0-9]+', profiles: {implementation: {max_tokens: %d}}}\n", simulatedMaxTokens))
	s.origin.runGit("init", "-q")
	s.origin.commitAll()
	return s
}

// addClone clones the origin for a developer who has Claude Code, and returns the main worktree.
func (s *simulation) addClone(name string, hasHooks bool) *worktree {
	w := s.newWorktree(name)
	w.hasHooks = hasHooks
	s.requireNoError(os.MkdirAll(filepath.Join(w.home, ".claude", "projects"), 0o777))
	s.origin.runGit("clone", "-q", ".", w.root)
	if hasHooks {
		w.runMajordomus("hooks", "install", "git")
	}
	return w
}

func pickRandom[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

// isOneIn returns true with a probability of 1/count.
func (s *simulation) isOneIn(count int) bool { return s.random.IntN(count) == 0 }

// pauseRandomly advances the clock beyond the grace period in half of the calls.
func (s *simulation) pauseRandomly() {
	if s.isOneIn(2) {
		s.now = s.now.Add(3 * simulatedGrace)
	}
}

func (s *simulation) generateName(prefix string) string {
	s.nameCount++
	return fmt.Sprint(prefix, s.nameCount)
}

// failWithTrace ends the test, printing the trace and the seed before the message.
func (s *simulation) failWithTrace(format string, args ...any) {
	s.t.Helper()
	s.t.Fatalf("\n%s\nseed %d: %s", strings.Join(s.trace, "\n"), s.seed, fmt.Sprintf(format, args...))
}

func (s *simulation) requireNoError(err error) {
	s.t.Helper()
	if err != nil {
		s.failWithTrace("%v", err)
	}
}

// mergeBranch merges branch into main with a merge commit, a squash or a rebase, and deletes it on the origin.
func (s *simulation) mergeBranch(branch *modelBranch) {
	switch s.random.IntN(3) {
	case 0:
		s.origin.runGit("merge", "-q", "--no-ff", "--no-edit", branch.name)
	case 1:
		s.origin.runGit("merge", "-q", "--squash", branch.name)
		s.origin.commitAll()
	case 2:
		s.origin.runGit("rebase", "-q", "main", branch.name)
		s.origin.runGit("switch", "-q", "main")
		s.origin.runGit("merge", "-q", "--ff-only", branch.name)
	}
	s.origin.runGit("branch", "-q", "-D", branch.name)
	branch.isClosed, branch.wasMerged = true, true
	s.setMerged(branch, true)
	s.lastMerged = branch
}

// exemptTask merges an exemption that raises the limit of task above its usage, if that exceeds the limit.
func (s *simulation) exemptTask(task *modelTask) {
	spentTokens := s.sumSpentTokens(task)
	if spentTokens <= task.maxTokens {
		return
	}
	task.maxTokens = spentTokens + 300
	s.origin.runMajordomus("budget", "exempt", task.name,
		"--limit", "max_tokens", "--to", fmt.Sprint(task.maxTokens), "--until", "999d", "--reason", "agreed")
	s.origin.commitAll()
	s.lastMerged = nil
}

// revertLastMerge reverts the tip of main, including its segments. check must allow that, whatever the reverted task cost.
func (s *simulation) revertLastMerge() {
	s.origin.runGit("switch", "-q", "-C", "revert-it")
	s.origin.runGit("revert", "--no-edit", "-m", "1", "HEAD")
	s.origin.runMajordomus("check")
	s.origin.runGit("switch", "-q", "main")
	s.origin.runGit("merge", "-q", "--ff-only", "revert-it")
	s.setMerged(s.lastMerged, false)
	s.hasRevert = true
	s.lastMerged = nil
}

// mergeLastChanges makes all unmerged usage orphaned, by deleting the branches or by leaving them idle for 15 days. Each clone
// then merges one change.
func (s *simulation) mergeLastChanges() {
	s.trace = append(s.trace, "all: stop working on the open branches")
	for _, w := range s.worktrees {
		w.switchToMain()
	}
	if s.isOneIn(2) {
		s.now = s.now.AddDate(0, 0, 15)
	} else {
		s.deleteAllBranches()
		s.now = s.now.Add(2 * simulatedGrace)
	}
	for _, w := range s.worktrees {
		w.mergeLastChange()
	}
}

func (s *simulation) deleteAllBranches() {
	for _, branch := range s.findOpenBranches(func(b *modelBranch) bool { return b.isPushed }) {
		s.origin.runGit("branch", "-q", "-D", branch.name)
	}
	for _, w := range s.worktrees {
		for _, name := range slices.Sorted(maps.Keys(w.localBranches)) {
			w.deleteLocalBranch(name)
		}
	}
}

// checkResult is the output of "check --json".
type checkResult struct {
	Result   string
	Verdicts []checkVerdict
	Findings []struct{ Level, Code, Subject string }
	output   string
}

// getRefusedTokens returns the value for which the check refuses task, or 0 if it does not.
func (c checkResult) getRefusedTokens(task *modelTask) int64 {
	for _, verdict := range c.Verdicts {
		if verdict.Task == task.name && slices.Contains(c.Findings, struct{ Level, Code, Subject string }{"FAIL", "over_budget", task.name}) {
			return verdict.Consumed
		}
	}
	return 0
}

type checkVerdict struct {
	Task, State string
	Consumed    int64 `json:",string"`
}

// withoutUse returns v under its task's name. An earlier use of a name is shown as NAME~N.
func (v checkVerdict) withoutUse() checkVerdict {
	v.Task, _, _ = strings.Cut(v.Task, "~")
	return v
}

// runCheck runs check on the origin, for the pull request of branch.
func (s *simulation) runCheck(branch *modelBranch) checkResult {
	base := "main"
	if branch.isStacked() {
		base = branch.parent.name
	}
	output, exitCode := s.origin.tryMajordomus("check", "--base", base, "--head", branch.name, "--json")
	check := checkResult{output: output}
	if err := json.Unmarshal([]byte(output), &check); err != nil || (exitCode == 0) != (check.Result == "pass" || check.Result == "warn") {
		s.failWithTrace("check exited with %d and printed\n%s", exitCode, output)
	}
	return check
}

// verifyCheck asserts that check agrees with the model on the pull request of branch, and reports whether it may merge.
func (s *simulation) verifyCheck(branch *modelBranch) bool {
	check := s.runCheck(branch)
	task := branch.task
	minTokens, maxTokens := s.sumVisibleTokens(branch), s.sumSpentTokens(task)
	hasExpectedValue := slices.ContainsFunc(check.Verdicts, func(verdict checkVerdict) bool {
		return verdict.Task == task.name && minTokens <= verdict.Consumed && verdict.Consumed <= maxTokens
	})
	if !hasExpectedValue && minTokens > 0 {
		s.failWithTrace("expected %d to %d tokens for %s, but check reports\n%s", minTokens, maxTokens, task.name, check.output)
	}
	hasOverrun := false
	for _, verdict := range check.Verdicts {
		verdict = verdict.withoutUse()
		if !slices.ContainsFunc(s.branches, func(b *modelBranch) bool {
			return b.task.name == verdict.Task && verdict.Consumed <= s.sumSpentTokens(b.task)
		}) {
			s.failWithTrace("no task named %s used %d tokens, but check reports\n%s", verdict.Task, verdict.Consumed, check.output)
		}
		if verdict.State == "over" {
			hasOverrun = true
			s.reportedOverruns[verdict] = true
		}
	}
	isAllowed := check.Result != "refuse"
	switch {
	case isAllowed && minTokens > task.maxTokens:
		s.failWithTrace("%s used at least %d of %d tokens, but check reports\n%s", task.name, minTokens, task.maxTokens, check.output)
	case check.Result == "pass" && hasOverrun:
		s.failWithTrace("check passes cleanly with a task over its budget:\n%s", check.output)
	case !isAllowed && (!branch.mayRefuse(check.getRefusedTokens) || !branch.mayRefuse(s.sumSpentTokens)):
		s.failWithTrace("%s used at most %d of %d tokens, but check reports\n%s", task.name, maxTokens, task.maxTokens, check.output)
	}
	return isAllowed
}

// verifyRequests asserts that the ledger on main is valid, and has each request once, with the expected task.
func (s *simulation) verifyRequests() {
	s.origin.runMajordomus("ledger", "verify")
	var rows []struct {
		Time  time.Time
		Task  string
		Input int64
	}
	s.origin.decodeOutput(&rows, "usage", "export", "--all")
	formatRequest := func(requestTime time.Time, tokens int64, taskName string) string {
		return fmt.Sprintf("%s, %d tokens, task %q", requestTime.UTC().Format("01-02T15:04"), tokens, taskName)
	}
	surplusCounts := map[string]int{}
	for _, row := range rows {
		surplusCounts[formatRequest(row.Time, row.Input, row.Task)]++
	}
	for _, request := range s.requests {
		if branch := request.branch; branch != nil && s.isNamePublic(branch.name) {
			// Whether a clone knows that the name is public depends on when it fetched, so both results are valid.
			request.keepsPublicName = surplusCounts[formatRequest(request.time, request.tokens, branch.name)] > 0
			// Without hooks, a branch that is pushed and deleted between two imports leaves no sign of the push.
			request.isPushUnseen = !request.keepsPublicName && !request.clone.hasHooks && !branch.wasMerged && !branch.task.isTicket
		}
		surplusCounts[formatRequest(request.time, request.tokens, request.getFinalTaskName())]--
	}
	var differences []string
	for _, request := range slices.Sorted(maps.Keys(surplusCounts)) {
		if count := surplusCounts[request]; count != 0 {
			differences = append(differences, fmt.Sprintf("%+d %s", count, request))
		}
	}
	if len(differences) > 0 {
		s.failWithTrace("main has unexpected (+) or missing (-) requests:\n%s", strings.Join(differences, "\n"))
	}
}

// verifyTotals asserts that report has the model's value for each task and for the total.
func (s *simulation) verifyTotals() {
	type reportRow struct {
		Key    string
		Tokens struct{ Total int64 }
	}
	var report struct {
		Rows  []reportRow
		Total reportRow
	}
	s.origin.decodeOutput(&report, "report", "--rev", "main", "--by", "task")
	if actual, expected := report.Total.Tokens.Total, s.sumAllTokens(); actual != expected {
		s.failWithTrace("main has %d tokens, expected %d", actual, expected)
	}
	actualTokens := map[string]int64{}
	for _, row := range report.Rows {
		actualTokens[row.Key] += row.Tokens.Total
	}
	for _, branch := range s.branches {
		name := branch.task.name
		expected := s.sumTokens(func(r *modelRequest) bool { return r.getFinalTaskName() == name })
		if actualTokens[name] != expected {
			s.failWithTrace("main has %d tokens for %s, expected %d", actualTokens[name], name, expected)
		}
	}
}

// verifyUses asserts that main has the model's value for each use of a branch name.
func (s *simulation) verifyUses() {
	output, _ := s.origin.tryMajordomus("check", "--all", "--json") // it refuses the carried overruns
	var check checkResult
	s.requireNoError(json.Unmarshal([]byte(output), &check))
	for _, branch := range s.branches {
		task := branch.task
		tokens := s.sumFinalTokens(task)
		if tokens > 0 && !slices.ContainsFunc(check.Verdicts, func(v checkVerdict) bool { return v.withoutUse().Task == task.name && v.Consumed == tokens }) {
			s.failWithTrace("expected a use of %s with %d tokens, but check --all reports %v", task.name, tokens, check.Verdicts)
		}
	}
}

// verifyOverrunsReported asserts that some check has reported the final value of each task whose usage on main exceeds its limit.
func (s *simulation) verifyOverrunsReported() {
	for _, branch := range s.branches {
		task := branch.task
		if tokens := s.sumFinalTokens(task); tokens > task.maxTokens && !s.reportedOverruns[checkVerdict{task.name, "over", tokens}] {
			s.failWithTrace("%s has %d of %d tokens on main, but checks reported only %v", task.name, tokens, task.maxTokens, s.reportedOverruns)
		}
	}
}
