//go:build unix

package testscripts

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"majordomus/issues"
	"majordomus/ledger"
)

// createWorkClone returns a clone of a new simulation, on the branch "work" and with no usage.
func createWorkClone(t *testing.T) *worktree {
	c := newSimulation(t, 1).addClone("ann", false)
	c.createBranch(c.addBranch("work", ""), "HEAD")
	c.commitWork()
	return c
}

// expectRecovery asserts that one import produces a valid ledger with exactly the logged tokens, and leaves no temporary file
// in the work tree.
func expectRecovery(c *worktree) {
	c.logRandomRequest()
	c.runMajordomus("usage", "import", "--all")
	c.runMajordomus("ledger", "verify")
	var report struct {
		Total struct{ Tokens struct{ Total int64 } }
	}
	c.decodeOutput(&report, "report")
	if actual, expected := report.Total.Tokens.Total, c.sumAllTokens(); actual != expected {
		c.failWithTrace("the ledger has %d tokens, expected %d", actual, expected)
	}
	for path := range strings.FieldsSeq(c.runGit("ls-files", "--others")) {
		_, isSegment := ledger.ParseName(path)
		if !isSegment && !strings.HasSuffix(path, ".yaml") && filepath.Base(path) != ".gitattributes" {
			c.failWithTrace("unexpected untracked file %s", path)
		}
	}
}

func TestRecovery_AfterKill(t *testing.T) {
	t.Parallel()
	c := createWorkClone(t)
	random := rand.New(rand.NewPCG(1, 1))
	c.writeFile(issues.FormatIssuePath("I1"), "id: I1\ntitle: cart\nacceptance_criteria: [a]\nvalidation: [b]\n")
	commandLines := [][]string{
		{"usage", "import"}, {"finish", "work"}, {"plan", "start", "I1", "--resume"}, {"ledger", "restore"}, {"gate", "deploy"},
		{"plan", "new", "--title", "more"}, {"budget", "exempt", "work", "--limit", "max_tokens", "--to", "1M", "--reason", "x"},
	}
	// Time one import, so that the kills are spread over a whole run on a machine of any speed.
	c.logRandomRequest()
	start := time.Now()
	c.requireNoError(c.buildCommand("majordomus", "usage", "import").Run())
	runDuration := time.Since(start)
	for round := range 60 {
		for range 5 {
			c.logRandomRequest()
		}
		cmd := c.buildCommand("majordomus", commandLines[round%len(commandLines)]...)
		c.requireNoError(cmd.Start())
		time.Sleep(time.Duration(random.Float64() * 1.5 * float64(runDuration)))
		_ = cmd.Process.Kill() // the process may have exited already
		_ = cmd.Wait()

		c.runMajordomus("ledger", "verify")
		c.runMajordomus("budget", "exemptions")
		output, _ := c.tryMajordomus("plan", "validate")
		if strings.Contains(output, "FAIL  "+string(issues.Schema)) {
			c.failWithTrace("an issue file is partially written:\n%s", output)
		}
	}
	expectRecovery(c)
}

func TestRecovery_AfterConcurrentCommandsInTwoWorktrees(t *testing.T) {
	t.Parallel()
	c := createWorkClone(t)
	linked := c.addWorktree(filepath.Join(c.dir, "linked"), "other", "HEAD")
	for range 4 {
		var group sync.WaitGroup
		for _, args := range [][]string{{"usage", "import"}, {"brief"}, {"usage", "import"}, {"ledger", "restore"}} {
			for _, w := range []*worktree{c, linked} {
				w.logRandomRequest()
				cmd := w.buildCommand("majordomus", args...)
				group.Go(func() {
					output, err := cmd.CombinedOutput()
					if err != nil {
						t.Errorf("%v: %v\n%s", cmd.Args, err, output)
					}
				})
			}
		}
		group.Wait()
	}
	linked.runMajordomus("ledger", "verify")
	expectRecovery(c)
}

func TestRecovery_AfterFullDisk(t *testing.T) {
	t.Parallel()
	c := createWorkClone(t)
	failureCount := 0
	// A file size limit makes writes fail as a full disk does, and needs no mount.
	for _, maxBlocks := range []int{0, 1, 16, 32, 48, 64, 96, 128, 256} {
		for range 100 {
			c.logRandomRequest()
		}
		cmd := c.buildCommand("/bin/sh", "-c", fmt.Sprintf("trap '' XFSZ; ulimit -f %d; exec majordomus usage import", maxBlocks))
		output, err := cmd.CombinedOutput()
		if err != nil {
			failureCount++
			if cmd.ProcessState.ExitCode() != 12 || !strings.Contains(string(output), "cannot write") {
				t.Errorf("with a limit of %d blocks: %v\n%s", maxBlocks, err, output)
			}
		}
		c.runMajordomus("ledger", "verify")
	}
	if failureCount == 0 {
		t.Error("no write failed")
	}
	expectRecovery(c)
}

func TestRecovery_AfterStoreCorruption(t *testing.T) {
	t.Parallel()
	c := createWorkClone(t)
	random := rand.New(rand.NewPCG(2, 2))
	storePath := filepath.Join(c.root, ".git", "majordomus", "store.db")
	headerSize := 2 * os.Getpagesize() // bbolt's two meta pages
	for _, corrupt := range []func([]byte) []byte{
		func([]byte) []byte { return []byte("not a database") },
		func(data []byte) []byte { return data[:headerSize+100] },
		func(data []byte) []byte {
			for i := headerSize; i < len(data); i++ {
				data[i] = byte(random.Uint32())
			}
			return data
		},
	} {
		c.logRandomRequest()
		c.runMajordomus("usage", "import")
		c.logRandomRequest()
		c.runMajordomus("brief")
		data, err := os.ReadFile(storePath)
		c.requireNoError(err)
		c.requireNoError(os.WriteFile(storePath, corrupt(data), 0o666))
		output := c.runMajordomus("usage", "import")
		if !strings.Contains(output, "has been renamed to") {
			t.Errorf("the import did not report the corrupt store:\n%s", output)
		}
		expectRecovery(c)
	}
}
