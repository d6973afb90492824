package testscripts

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/usage"
)

// capture describes the recorded output of a real agent for a scenario on two branches.
type capture struct {
	agent string
	// switchTime is a time of day between the last request on the first branch and the first request on the second.
	switchTime string
	// telemetryOnlySeq is the sequence number in truth.json of a request that is missing from the log files, or 0.
	telemetryOnlySeq int
	// omitsCacheTTL is true if the agent does not record the TTL of a cache write.
	omitsCacheTTL bool
}

var (
	claudeCapture   = capture{agent: "claude-code", switchTime: "17:02:39"}
	codexCapture    = capture{agent: "codex", switchTime: "17:12:07"}
	geminiCapture   = capture{agent: "gemini-cli", switchTime: "17:03:23", telemetryOnlySeq: 9}
	opencodeCapture = capture{agent: "opencode", switchTime: "17:04:08", telemetryOnlySeq: 1, omitsCacheTTL: true}
)

const (
	// projectDirFlag names the directory in which the captures were recorded.
	projectDirFlag = "--project-dir=/home/dev/shop"
	// dayAfterCapture is later than every captured request.
	dayAfterCapture = "2027-01-03T09:00:00Z"
)

// getPath returns the path of name in the capture. It skips the test if the conformance data is not available.
func (c capture) getPath(t *testing.T, name string) string {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	return filepath.Join(root, "agents", c.agent, name)
}

func (c capture) listFiles(t *testing.T, dir string) []string {
	paths, err := filepath.Glob(c.getPath(t, dir+"/*"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no files in %s: %v", c.agent, dir, err)
	}
	return paths
}

func (c capture) decodeFile(t *testing.T, name string, document any) {
	data, err := os.ReadFile(c.getPath(t, name))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, document); err != nil {
		t.Fatalf("decode %s: %v", name, err)
	}
}

// loadExpected returns the requests as the model API counted them, except the one numbered excludedSeq (0 excludes none).
func (c capture) loadExpected(t *testing.T, excludedSeq int) requestsByTask {
	var truth struct {
		Requests []struct {
			Seq    int
			Task   string
			Tokens map[string]int64
		}
	}
	c.decodeFile(t, "truth.json", &truth)
	expected := requestsByTask{}
	for _, request := range truth.Requests {
		counts := request.Tokens
		if counts == nil || request.Seq == excludedSeq {
			continue
		}
		tokens := usage.Tokens{
			Input: counts["input"] + counts["tool_prompt"], CacheRead: counts["cache_read"], Output: counts["output"],
			CacheWrite: counts["cache_write_5m"] + counts["cache_write_untiered"], CacheWrite1h: counts["cache_write_1h"],
		}
		if c.omitsCacheTTL {
			tokens.CacheWrite += tokens.CacheWrite1h
			tokens.CacheWrite1h = 0
		}
		expected[request.Task] = append(expected[request.Task], tokens)
	}
	return expected
}

// createRepo returns a repository whose reflog contains the capture's branch switch.
func (c capture) createRepo(t *testing.T) *testRepo {
	repo := newTestRepo(t, "2027-01-02T16:00:00Z")
	repo.createBranchAt("2027-01-02T16:30:00Z", "I0002-checkout")
	repo.createBranchAt("2027-01-02T"+c.switchTime+"Z", "I0003-refunds")
	repo.now = dayAfterCapture
	return repo
}

func forEachCapture(t *testing.T, test func(*testing.T, capture)) {
	for _, c := range []capture{claudeCapture, codexCapture, geminiCapture, opencodeCapture} {
		t.Run(c.agent, func(t *testing.T) {
			c.getPath(t, "") // skip before any setup
			t.Parallel()
			test(t, c)
		})
	}
}

// decompressIfPresent writes the content of path+".gz" to path, if that file exists.
func decompressIfPresent(path string) error {
	compressed, err := os.ReadFile(path + ".gz")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(reader)
	if err != nil {
		return err
	}
	return writeFile(path, string(data))
}

func TestImportCapture_AttributesRequestsToTasks(t *testing.T) {
	forEachCapture(t, func(t *testing.T, c capture) {
		repo := c.createRepo(t)
		repo.importUsage(c.getPath(t, "home"), projectDirFlag)
		repo.expectRequests(c.loadExpected(t, c.telemetryOnlySeq))
		firstLedger := repo.dumpLedger()
		repo.importUsage(c.getPath(t, "home"), projectDirFlag)
		if repo.dumpLedger() != firstLedger {
			t.Error("a second import changed the ledger")
		}

		repo.importUsage(c.getPath(t, "headless"), projectDirFlag)
		repo.importUsage(c.getPath(t, "otlp"))
		repo.expectRequests(c.loadExpected(t, 0))
		for _, privateText := range []string{"/home/dev", "shop", "Build checkout", "Go on", "@", c.getPath(t, "")} {
			if strings.Contains(repo.dumpLedger(), privateText) {
				t.Errorf("the ledger contains %q", privateText)
			}
		}
	})
}

func TestImportCapture_LogsReplaceEarlierHeadlessTotals(t *testing.T) {
	for _, c := range []capture{claudeCapture, codexCapture} {
		repo := c.createRepo(t)
		repo.importUsage(c.getPath(t, "headless"), projectDirFlag)
		repo.importUsage(c.getPath(t, "home"), projectDirFlag)
		repo.expectRequests(c.loadExpected(t, 0))
	}
}

func TestImportCapture_HomeDirectoryAfterTelemetry(t *testing.T) {
	forEachCapture(t, func(t *testing.T, c capture) {
		repo := c.createRepo(t)
		repo.requireNoError(os.CopyFS(repo.home, os.DirFS(c.getPath(t, "home"))))
		repo.requireNoError(decompressIfPresent(filepath.Join(repo.home, ".local/share/opencode/opencode.db")))
		repo.importUsage("--all")
		if len(repo.exportRequests()) > 0 {
			t.Fatal("requests from another directory were imported")
		}

		server := startUsageServer(repo)
		for _, path := range c.listFiles(t, "otlp") {
			body, err := os.ReadFile(path)
			repo.requireNoError(err)
			server.postExport(filepath.Base(path), body)
		}
		server.stop(os.Interrupt)
		repo.importUsage("--all", projectDirFlag)
		repo.expectRequests(c.loadExpected(t, 0))
	})
}

func TestImportCapture_ExportRoundTripCountsOnce(t *testing.T) {
	forEachCapture(t, func(t *testing.T, c capture) {
		source := c.createRepo(t)
		source.importUsage(c.getPath(t, "home"), c.getPath(t, "headless"), c.getPath(t, "otlp"), projectDirFlag)
		exportPath := filepath.Join(t.TempDir(), "spend.csv")
		source.runCommand("majordomus", "usage", "export", "--all", "-o", exportPath)

		destination := c.createRepo(t)
		destination.importUsage(exportPath)
		destination.expectRequests(c.loadExpected(t, 0))
		destination.importUsage(c.getPath(t, "home"), c.getPath(t, "otlp"), projectDirFlag)
		destination.expectRequests(c.loadExpected(t, 0))
	})
}

func TestImportCapture_TaskFlagAttributesAllRequests(t *testing.T) {
	forEachCapture(t, func(t *testing.T, c capture) {
		repo := newTestRepo(t, dayAfterCapture)
		repo.importUsage(c.getPath(t, "home"), "--task", "I0003")
		captured := c.loadExpected(t, c.telemetryOnlySeq)
		repo.expectRequests(requestsByTask{"I0003": slices.Concat(captured["I0002"], captured["I0003"])})
	})
}

func TestImportCapture_EstimateMatchesClaudeCode(t *testing.T) {
	home := claudeCapture.getPath(t, "home")
	repo := newTestRepo(t, dayAfterCapture)
	var imported struct {
		Recorded []struct {
			USD decimal.Decimal `json:"estimated_usd"`
		}
	}
	// This repository's reflog starts after the capture, so attribution uses the branch in the agent's log.
	repo.decodeOutput(&imported, "usage", "import", home, projectDirFlag)
	for task, expected := range map[string]int64{"I0002": 190_790, "I0003": 199_867} {
		if actual := repo.getConsumedTokens(task); actual != expected {
			t.Errorf("%s has %d tokens, expected %d", task, actual, expected)
		}
	}
	// The cost in 4-compact.json is cumulative: it includes every earlier run of its session.
	var expected decimal.Decimal
	for _, name := range []string{"4-compact.json", "5-retry-subdir.json"} {
		var result struct {
			USD decimal.Decimal `json:"total_cost_usd"`
		}
		claudeCapture.decodeFile(t, "headless/"+name, &result)
		expected = expected.Add(result.USD)
	}
	actual := imported.Recorded[0].USD.Add(imported.Recorded[1].USD)
	if actual.Sub(expected).Abs().GreaterThan(decimal.New(1, -6)) {
		t.Errorf("the estimate is $%s, expected Claude Code's own $%s", actual, expected)
	}
}

func TestImportCapture_HeadlessFilesImportedSeparatelyCountOnce(t *testing.T) {
	for c, expected := range map[capture]int64{claudeCapture: 390_657, geminiCapture: 260_823} {
		paths := c.listFiles(t, "headless")
		repo := newTestRepo(t, dayAfterCapture)
		for _, path := range slices.Concat(paths, paths) {
			repo.importUsage(path, "--task", "I0002")
		}
		headlessOnly := repo.getConsumedTokens("I0002")
		repo.importUsage(c.getPath(t, "home"), "--task", "I0002")
		withLogs := repo.getConsumedTokens("I0002")
		if headlessOnly != expected || withLogs != expected {
			t.Errorf("%s: %d tokens from headless output and %d with the logs, expected %d", c.agent, headlessOnly, withLogs, expected)
		}
	}
}
