package testscripts

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/usage"
)

// fileTotals are the token counts that a correct parser gets from a capture's files. CacheWrite includes every TTL.
type fileTotals struct {
	Input      int64 `json:"input"`
	CacheRead  int64 `json:"cache_read"`
	CacheWrite int64 `json:"cache_write"`
	Output     int64 `json:"output"`
}

// fileTruth is the part of truth.json that describes a capture with log files only.
type fileTruth struct {
	InFiles struct {
		ByTask map[string]fileTotals `json:"by_task"`
	} `json:"in_files"`
	Checkouts []struct{ Time, To string }
}

// forEachFileCapture calls test with a repository whose reflog has the capture's checkouts.
func forEachFileCapture(t *testing.T, test func(repo *testRepo, homeDir string, expected map[string]fileTotals)) {
	for _, agentName := range []string{"copilot-cli", "pi", "qwen-code", "cline-cli", "kilo-cli"} {
		t.Run(agentName, func(t *testing.T) {
			c := capture{agent: agentName}
			var truth fileTruth
			c.decodeFile(t, "truth.json", &truth)
			t.Parallel()
			repo := newTestRepo(t, "2027-01-08T09:00:00Z")
			for _, checkout := range truth.Checkouts {
				repo.createBranchAt(checkout.Time, checkout.To)
			}
			repo.now = "2027-01-09T09:00:00Z"
			test(repo, c.getPath(t, "home"), truth.InFiles.ByTask)
		})
	}
}

// expectFileTotals imports twice with args, and asserts the totals by task and that the second import changes nothing.
func (r *testRepo) expectFileTotals(expected map[string]fileTotals, args ...string) {
	r.t.Helper()
	r.importUsage(args...)
	firstLedger := r.dumpLedger()
	r.importUsage(args...)
	if r.dumpLedger() != firstLedger {
		r.t.Error("a second import changed the ledger")
	}
	for _, unexpectedText := range []string{"/home/dev", "shop", "Build checkout", "@", `"unread"`} {
		if strings.Contains(firstLedger, unexpectedText) {
			r.t.Errorf("the ledger contains %q", unexpectedText)
		}
	}
	var report struct {
		Rows []struct {
			Key    string
			Tokens usage.Tokens
		}
	}
	r.decodeOutput(&report, "report", "--local", "--by", "task")
	actual := map[string]fileTotals{}
	for _, row := range report.Rows {
		actual[row.Key] = fileTotals{row.Tokens.Input, row.Tokens.CacheRead, row.Tokens.CacheWrite + row.Tokens.CacheWrite1h, row.Tokens.Output}
	}
	if !maps.Equal(actual, expected) {
		r.t.Errorf("totals differ\n  actual %v\nexpected %v", actual, expected)
	}
}

func TestImportFileCapture_ByPath(t *testing.T) {
	forEachFileCapture(t, func(repo *testRepo, homeDir string, expected map[string]fileTotals) {
		repo.expectFileTotals(expected, homeDir, projectDirFlag)
	})
}

func TestImportFileCapture_FromHomeDirectory(t *testing.T) {
	forEachFileCapture(t, func(repo *testRepo, homeDir string, expected map[string]fileTotals) {
		repo.requireNoError(os.CopyFS(repo.home, os.DirFS(homeDir)))
		repo.requireNoError(filepath.WalkDir(repo.home, func(path string, _ fs.DirEntry, err error) error {
			if database, isCompressed := strings.CutSuffix(path, ".gz"); isCompressed {
				return decompressIfPresent(database)
			}
			return err
		}))
		repo.expectFileTotals(expected, "--all", projectDirFlag)
		repo.expectFileTotals(expected, homeDir, projectDirFlag)
	})
}
