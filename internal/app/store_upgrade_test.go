package app_test

import (
	"compress/gzip"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/app"
	"majordomus/internal/state"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The home directory has no logs, so the usage can only come from the fixture. See generate.sh beside it.
func TestImportUsage_FlushesPendingUsageOfVersion1Store(t *testing.T) {
	env := app.Env{
		Dir: t.TempDir(), Warn: func(message string) { t.Error(message) },
		Environ: []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "MAJORDOMUS_NOW=2027-03-02T09:00:00Z"},
	}
	// Reverted segments are restored only on a branch that shares history with the default branch.
	for _, arguments := range []string{"init -q -b main", "-c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m Begin"} {
		git := exec.Command("git", strings.Fields(arguments)...)
		git.Dir = env.Dir
		git.Env = env.Environ
		requireNoError(t, git.Run())
	}
	fixture, err := os.Open("../state/testdata/store-v1.db.gz")
	requireNoError(t, err)
	defer fixture.Close()
	reader, err := gzip.NewReader(fixture)
	requireNoError(t, err)
	data, err := io.ReadAll(reader)
	requireNoError(t, err)
	requireNoError(t, state.ReplaceFile(state.GetStorePath(state.GetDir(filepath.Join(env.Dir, ".git"))), data))

	repo, err := app.Open(env)
	requireNoError(t, err)
	defer repo.Close()
	_, err = app.ImportUsage(repo, app.ImportOptions{Task: "later", All: true})
	requireNoError(t, err)

	entries, err := app.ListLedgerEntries(repo, app.LogOptions{})
	requireNoError(t, err)
	actual := map[string]int{}
	for _, entry := range entries {
		if entry.Batch != nil {
			actual[entry.Task+"/"+entry.Batch.Session] += entry.Batch.RequestCount
		}
	}
	expected := map[string]int{
		"refunds/refunds": 2, "refunds/unread": 1, "later/open": 1, // pending
		"later/unclaimed": 1,                                                           // telemetry
		"draft/cart":      1, "cart/cart": 1, "cart/assigned": 1, "SHOP-2/assigned": 1, // flushed
		"merged/merged": 1, // reverted
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("request counts by task and session = %v, expected %v", actual, expected)
	}
}
