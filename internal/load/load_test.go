package load

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"majordomus/ledger"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// initRepository opens a new repository, and returns it with a function that runs git in it.
func initRepository(t *testing.T) (*Repository, func(args ...string) string) {
	t.Helper()
	root := t.TempDir()
	environ := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	runGit := func(args ...string) string {
		t.Helper()
		cmd := exec.Command("git", append([]string{"-C", root, "-c", "user.name=dev", "-c", "user.email=dev@example.com"}, args...)...)
		cmd.Env = environ
		stdout, err := cmd.Output()
		requireNoError(t, err)
		return strings.TrimSpace(string(stdout))
	}
	runGit("init", "-q")
	repo, err := Open(root, environ)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, repo.Close()) })
	return repo, runGit
}

func TestLookUpBlobIDs_CachedIDIsInvalidatedByWrite(t *testing.T) {
	repo, _ := initRepository(t)
	work, err := repo.LoadWorkTree()
	requireNoError(t, err)
	file := filepath.Join(repo.Root, "a")
	data := []byte(strings.Repeat("a", minCacheableBytes))
	writeWithFixedMtime := func() {
		requireNoError(t, os.WriteFile(file, data, 0o666))
		requireNoError(t, os.Chtimes(file, time.Unix(1e9, 0), time.Unix(1e9, 0)))
	}
	writeWithFixedMtime()
	initialStat, ok := statFile(file)
	if !ok {
		t.Skip("this system has no ctime")
	}
	// lookUpAndSave reports whether the file's ID was cached.
	lookUpAndSave := func(stableBefore int) bool {
		index := work.lookUpBlobIDs([]string{"a"}, stableBefore)
		isCached := index.files[0].ID != ""
		if !isCached {
			index.computeID(0, data)
		}
		index.save()
		return isCached
	}

	oneHourLater := initialStat.CtimeSeconds + 3600
	if lookUpAndSave(initialStat.CtimeSeconds) || lookUpAndSave(oneHourLater) {
		t.Error("the ID of a file with an unstable ctime was cached")
	}
	if !lookUpAndSave(oneHourLater) {
		t.Error("the ID of a file with a stable ctime was not cached")
	}
	data[0] = 'b'
	for stat := initialStat; stat == initialStat; stat, _ = statFile(file) {
		writeWithFixedMtime()
	}
	if lookUpAndSave(oneHourLater) {
		t.Error("a write that kept the size and mtime did not invalidate the ID")
	}
}

func TestRevision_UnreadableDayIsAnError(t *testing.T) {
	repo, runGit := initRepository(t)
	data := []byte("content\n")
	day, _ := ledger.ParseDay("2026/03/02")
	name := ledger.Name{Day: day, Slug: "task", Digest: ledger.Digest(data)}
	file := filepath.Join(repo.Root, name.String())
	requireNoError(t, os.MkdirAll(filepath.Dir(file), 0o777))
	requireNoError(t, os.WriteFile(file, data, 0o666))
	runGit("add", ".")
	runGit("commit", "-qm", "Add a segment")
	treeID := runGit("rev-parse", "HEAD:"+path.Dir(name.String()))

	queries := map[string]func(*Revision) (bool, error){
		"HasSegment":       func(r *Revision) (bool, error) { return r.HasSegment(name) },
		"HasIntactSegment": func(r *Revision) (bool, error) { return r.HasIntactSegment(name) },
		"HasFile":          func(r *Revision) (bool, error) { return r.HasFile(name.String()) },
		"subtractFrom": func(r *Revision) (bool, error) {
			remaining, err := r.subtractFrom(ledger.Segments{{Name: name}}).List(ledger.Filter{})
			return err == nil && len(remaining) == 0, err
		},
	}
	for _, isReadable := range []bool{true, false} {
		if !isReadable {
			requireNoError(t, os.Remove(filepath.Join(repo.CommonDir, "objects", treeID[:2], treeID[2:])))
		}
		head, err := repo.LoadRevision("HEAD")
		requireNoError(t, err)
		for queryName, query := range queries {
			if found, err := query(head); found != isReadable || (err == nil) != isReadable {
				t.Errorf("%s = %t, %v when isReadable is %t", queryName, found, err, isReadable)
			}
		}
	}
}
