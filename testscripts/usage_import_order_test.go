package testscripts

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"majordomus/usage"
)

// TestImport_ResultIsIndependentOfOrder imports the same requests from a growing or truncated log, from shuffled subsets of
// that log and from telemetry. The imports run in random order, and some are repeated.
func TestImport_ResultIsIndependentOfOrder(t *testing.T) {
	const switchTime = "2027-03-01T23:30:30Z"
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 4))
			repo := newTestRepo(t, "2027-03-01T20:00:00Z")
			repo.createBranchAt("2027-03-01T21:00:00Z", "I0002-checkout")
			repo.createBranchAt(switchTime, "I0003-refunds")
			repo.now = "2027-03-02T09:00:00Z"

			var logLines, events []string
			expected := requestsByTask{}
			for i := range 12 {
				requestID := fmt.Sprint("r", i)
				timestamp := time.Date(2027, 3, 1, 22, 20*i+random.IntN(10), 0, 0, time.UTC).Format(time.RFC3339)
				tokens := usage.Tokens{Input: 1 + random.Int64N(3), Output: 10 + random.Int64N(3)}
				task := "I0002"
				if timestamp > switchTime {
					task = "I0003"
				}
				expected[task] = append(expected[task], tokens)
				partialTokens := usage.Tokens{Input: tokens.Input, Output: 1}
				logLines = append(logLines,
					formatTranscriptLine(repo.dir, "s", requestID, timestamp, partialTokens),
					formatTranscriptLine(repo.dir, "s", requestID, timestamp, tokens))
				events = append(events, string(formatTelemetryEvent("s", "", requestID, timestamp, tokens))+"\n")
			}

			var imports []func()
			addFileImport := func(lines []string) {
				path := filepath.Join(repo.home, fmt.Sprint("piece-", len(imports), ".jsonl"))
				repo.writeFile(path, strings.Join(lines, ""))
				imports = append(imports, func() { repo.importUsage(path) })
			}
			fullLog := strings.Join(logLines, "")
			for _, size := range []int{random.IntN(len(fullLog)), random.IntN(len(fullLog)), len(fullLog)} {
				imports = append(imports, func() {
					repo.writeFile(filepath.Join(repo.home, ".claude/projects/shop/s.jsonl"), fullLog[:size])
					repo.importUsage([][]string{nil, {"--all"}}[random.IntN(2)]...)
				})
			}
			for range 2 {
				random.Shuffle(len(logLines), func(i, j int) { logLines[i], logLines[j] = logLines[j], logLines[i] })
				addFileImport(logLines[:1+random.IntN(len(logLines))])
				addFileImport(events[random.IntN(len(events)):])
			}
			imports = append(imports, imports[random.IntN(len(imports))], imports[random.IntN(len(imports))])
			for _, i := range random.Perm(len(imports)) {
				imports[i]()
			}
			repo.expectRequests(expected)
		})
	}
}
