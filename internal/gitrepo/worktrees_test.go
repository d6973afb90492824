package gitrepo_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"majordomus/internal/gitrepo"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Each step is "COMMAND = TASK": a git command, and the task that a request made just after it
// is attributed to once all steps have run. "-" means no task. A command prefixed with "!" may fail.
var reflogScenarios = map[string][]string{
	"checkout and switch":         {"checkout -qb one = one", "switch -qc two = two", "checkout -q - = one", "switch -q main = -", "checkout -q topic = topic"},
	"detached":                    {"checkout -q v1 = -", "switch -qc one = one", "checkout -q --detach = -", "checkout -q main~1 = -", "switch -q topic = topic", "switch -q --detach topic = -"},
	"detached at a name":          {"switch -q main = -", "switch -q --detach topic = -", "commit -q --allow-empty -m x = -", "switch -q topic = topic"},
	"renamed while on it":         {"switch -qc draft = final", "branch -m hasBetterBase = final", "branch -m final = final", "switch -q main = -"},
	"renamed from another branch": {"switch -qc draft = a/final", "switch -q topic = topic", "branch -m draft a/final = topic", "switch -qc draft = draft"},
	"name used before":            {"switch -qc fix = fix", "switch -q topic = topic", "branch -D fix = topic", "switch -qc fix = other", "branch -m other = other"},
	"copied":                      {"switch -qc one = two", "branch -m two = two", "branch -c three = two", "switch -q three = three"},
	"deleted":                     {"switch -qc one = one", "switch -q topic = topic", "branch -D one = topic"},
	"rebased":                     {"rebase -q main = topic", "reset -q --hard HEAD~1 = topic", "switch -q main = -"},
	"rebased by patches":          {"rebase -q --apply main = topic", "switch -q main = -"},
	"rebased from another branch": {"switch -qc one main = one", "rebase -q main topic = topic"},
	"rebase in progress":          {"! rebase -q --exec false main = topic"},
	"rebase aborted":              {"! rebase -q --exec false main = topic", "rebase --abort = topic", "switch -q main = -"},
	"pulled with rebase":          {"pull -q --rebase . main = topic", "switch -qc one = one"},
	"bisect in progress":          {"bisect start topic v1~1 = topic", "bisect good = topic"},
	"files checked out":           {"checkout -q main -- a = topic", "stash -q = topic", "merge -q --no-edit main = topic"},
}

func TestWorktreeHistory_GivesBranchAtEachTimestamp(t *testing.T) {
	for _, options := range [][]string{nil, {"--ref-format=reftable"}} {
		for name, steps := range reflogScenarios {
			t.Run(fmt.Sprint(name, options), func(t *testing.T) {
				t.Parallel()
				runScenario(newTopicRepo(t, options...), steps)
			})
		}
	}
}

func runScenario(s sandbox, steps []string) {
	var (
		timestamps  []usage.Instant
		incremental []attribution.ReflogEvent
		since       usage.Instant
	)
	repo := s.openRepo()
	for _, step := range steps {
		command, _, _ := strings.Cut(step, " = ")
		if _, err := s.tryGit("", strings.Fields(strings.TrimPrefix(command, "!"))...); err != nil && command[0] != '!' {
			s.t.Fatal(err)
		}
		incremental = attribution.MergeReflogEvents(incremental, must(readHistory(repo, must(repo.ListWorktrees())[0], since)))
		since = usage.Instant(*s.now*1000 + 500)
		timestamps = append(timestamps, since+5000)
	}
	worktree := must(repo.ListWorktrees())[0]
	for method, moves := range map[string][]attribution.ReflogEvent{"read at the end": must(readHistory(repo, worktree, 0)), "read at each step": incremental} {
		for i, step := range steps {
			_, expected, _ := strings.Cut(step, " = ")
			assertEqual(s.t, fmt.Sprintf("%s, after %s in %v", method, step, moves), getTaskAt(worktree, moves, timestamps[i]), strings.TrimPrefix(expected, "-"))
		}
	}
}

func getTaskAt(worktree gitrepo.Worktree, moves []attribution.ReflogEvent, at usage.Instant) string {
	a := attribution.Attributor{DefaultBranch: "main", Worktrees: []attribution.Worktree{{Dir: worktree.Dir, Branch: worktree.Branch, Reflog: moves}}}
	task := a.Attribute(&usage.Record{Time: at, Labels: &usage.Labels{}, Dir: worktree.Dir}, &a.Worktrees[0], attribution.Session{}).Task
	return task.Name
}

func TestWorktreeHistory_IsPerWorktree(t *testing.T) {
	for _, options := range [][]string{nil, {"--ref-format=reftable"}} {
		t.Run(fmt.Sprint(options), func(t *testing.T) {
			t.Parallel()
			s := newTopicRepo(t, options...)
			s.runCommands("worktree add -qb one ../linked", "worktree add -q --detach ../removed")
			early := usage.Instant(*s.now*1000 + 5000)
			s.runCommands("-C ../linked switch -qc two")
			assertEqual(t, "remove", os.RemoveAll(s.inDir("../removed").dir), nil)

			repo := s.inDir("../linked").openRepo()
			var actual []string
			for _, worktree := range must(repo.ListWorktrees()) {
				actual = append(actual, worktree.Dir, worktree.Branch, getTaskAt(worktree, must(readHistory(repo, worktree, 0)), early))
			}
			assertEqual(t, "worktrees", actual, []string{s.dir, "topic", "topic", s.inDir("../linked").dir, "two", "one", s.inDir("../removed").dir, "", ""})
		})
	}
}

func TestWorktreeHistory_ReadsLongReflogFullyOrSinceTimestamp(t *testing.T) {
	t.Parallel()
	const entryCount = 1000
	s := newTopicRepo(t)
	id := s.resolveID("HEAD")
	var log strings.Builder
	for i := range entryCount {
		fmt.Fprintf(&log, "%s %[1]s dev <dev@example.com> %d -0700\tcheckout: moving from b%d to b%d\n", id, startTime+i, i, i+1)
	}
	s.writeFile(".git/logs/HEAD", log.String())
	repo := s.openRepo()
	worktree := gitrepo.Worktree{Dir: s.dir, GitDir: s.inDir(".git").dir, Branch: fmt.Sprint("b", entryCount)}
	all := must(readHistory(repo, worktree, 0))
	assertEqual(t, "moves", len(all), entryCount+1)
	for i, m := range all {
		assertEqual(t, "branch", m.Branch, fmt.Sprint("b", i))
	}
	assertEqual(t, "recent moves", must(readHistory(repo, worktree, (startTime+entryCount-3)*1000))[1:], all[entryCount-2:])
}

func TestWorktreeHistory_MarksAmbiguousEntriesUncertain(t *testing.T) {
	t.Parallel()
	origin := newTopicRepo(t)
	for name, tc := range map[string]struct {
		commands []string
		expected []string
	}{
		"rebased":                     {[]string{"rebase -q origin/main"}, []string{"topic"}},
		"rebased-from-another-branch": {[]string{"branch other topic~1", "rebase -q origin/main other"}, []string{"other?", "other"}},
		"expired":                     {[]string{"switch -qc one", "switch -qc two", "switch -qc three", "reflog delete HEAD@{1}"}, []string{"topic", "one?", "three"}},
	} {
		s := origin.cloneRepo(name)
		s.runCommands(tc.commands...)
		repo := s.openRepo()
		var actual []string
		for _, m := range must(readHistory(repo, must(repo.ListWorktrees())[0], 0)) {
			actual = append(actual, m.Branch+map[bool]string{true: "?"}[m.Uncertain])
		}
		assertEqual(t, name, actual, tc.expected)
	}
}

// readHistory returns the events of worktree and the renames at or after since.
func readHistory(repo *gitrepo.Repo, worktree gitrepo.Worktree, since usage.Instant) ([]attribution.ReflogEvent, error) {
	return repo.ReadWorktreeHistory(worktree, since, must(repo.ListRenames(since)))
}
