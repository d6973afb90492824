package gitrepo_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/gitrepo"
)

// importRandomHistory imports a random history with criss-cross merges and several roots, and
// returns the commit IDs and the ancestors of each, including itself.
func importRandomHistory(s sandbox, date func(i int) int) ([]gitrepo.ID, map[gitrepo.ID]map[gitrepo.ID]bool) {
	const commitCount = 45
	random := rand.New(rand.NewPCG(1, 2))
	var stream strings.Builder
	for i := range commitCount {
		fmt.Fprintf(&stream, "commit refs/heads/c%02d\nmark :%d\ncommitter dev <dev@example.com> %d +0000\ndata 2\n%02d\n", i, i+1, startTime+date(i), i)
		for n, distance := range random.Perm(min(i, 6))[:min(i, []int{0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3}[random.IntN(12)])] {
			fmt.Fprintf(&stream, "%s :%d\n", []string{"from", "merge"}[min(n, 1)], i-distance)
		}
	}
	s.runGitWithStdin(stream.String(), "fast-import", "--quiet")
	var ids []gitrepo.ID
	ancestors := map[gitrepo.ID]map[gitrepo.ID]bool{}
	for line := range strings.Lines(s.runGit("for-each-ref", "--format=%(objectname) %(parent)")) {
		fields := strings.Fields(line)
		id := gitrepo.ID(fields[0])
		ids = append(ids, id)
		ancestors[id] = map[gitrepo.ID]bool{id: true}
		for _, parent := range fields[1:] {
			maps.Copy(ancestors[id], ancestors[gitrepo.ID(parent)])
		}
	}
	return ids, ancestors
}

// The expected result is computed from reachability, because git's own walk relies on commit dates.
func TestCommitRange_IsExactUnderClockSkew(t *testing.T) {
	for name, date := range map[string]func(int) int{
		"in order": func(i int) int { return i }, "equal": func(int) int { return 0 },
		"backwards": func(i int) int { return -i }, "skewed": func(i int) int { return i * 7919 % 31 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newRepo(t)
			ids, ancestors := importRandomHistory(s, date)
			s.runCommands("repack -qad")
			repo := s.openRepo()
			for _, base := range append(ids, "") {
				for _, head := range ids {
					assertCommitRange(t, repo, ancestors, base, head)
				}
			}
		})
	}
}

func assertCommitRange(t *testing.T, repo *gitrepo.Repo, ancestors map[gitrepo.ID]map[gitrepo.ID]bool, base, head gitrepo.ID) {
	mergeBase, commits, err := repo.ListCommitRange(base, head)
	if err != nil {
		t.Fatal(err)
	}
	var added, common, actual []gitrepo.ID
	for id := range ancestors[head] {
		if ancestors[base][id] {
			common = append(common, id)
		} else {
			added = append(added, id)
		}
	}
	for _, c := range commits {
		if slices.ContainsFunc(actual, func(earlier gitrepo.ID) bool { return ancestors[c.ID][earlier] }) {
			t.Fatalf("%s..%s has a parent before its child", base, head)
		}
		actual = append(actual, c.ID)
	}
	slices.Sort(actual)
	slices.Sort(added)
	hasBetterBase := slices.ContainsFunc(common, func(id gitrepo.ID) bool { return id != mergeBase && (mergeBase == "" || ancestors[id][mergeBase]) })
	if !slices.Equal(actual, added) || hasBetterBase || mergeBase != "" && !slices.Contains(common, mergeBase) {
		t.Fatalf("%s..%s = %v from %q, expected %v from the best of %v", base, head, actual, mergeBase, added, common)
	}
}

func TestCommitRange_ShallowCloneIsExactOrFails(t *testing.T) {
	t.Parallel()
	s := newRepo(t)
	ids, ancestors := importRandomHistory(s, func(i int) int { return i })
	s.runCommands("init -q --bare ../shallow", "-C ../shallow fetch -q --depth=4 ../shop c44:c44 c43:c43 c33:c33 c25:c25")
	repo := s.inDir("../shallow").openRepo()
	var successCount, failureCount int
	for _, base := range ids[15:] {
		for _, head := range ids[15:] {
			_, _, err := repo.ListCommitRange(base, head)
			if err == nil {
				assertCommitRange(t, repo, ancestors, base, head)
				successCount++
				continue
			}
			failureCount++
			if !errors.Is(err, gitrepo.ErrNotFound) || !strings.HasPrefix(getFix(err), "git fetch --unshallow origin") {
				t.Fatalf("%v: the fix is %q", err, getFix(err))
			}
		}
	}
	if successCount == 0 || failureCount == 0 {
		t.Errorf("%d queries succeeded and %d failed, expected some of each", successCount, failureCount)
	}
}

func TestBlob_DoesNotLoadWholePackIndex(t *testing.T) {
	const objectCount = 20_000
	s := newRepo(t)
	var stream strings.Builder
	for i := range objectCount {
		fmt.Fprintf(&stream, "blob\ndata 6\n%06d\n", i)
	}
	s.runGitWithStdin(stream.String(), "-c", "pack.compression=0", "fast-import", "--quiet")
	id := gitrepo.ID(s.runGitWithStdin("012345", "hash-object", "--stdin"))

	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	assertEqual(t, "blob", string(must(s.openRepo().ReadBlob(id, 6))), "012345")
	runtime.ReadMemStats(&end)
	if used := end.TotalAlloc - start.TotalAlloc; used > objectCount*20 {
		t.Errorf("allocated %d bytes, more than the hashes in the pack index", used)
	}
}
