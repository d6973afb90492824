package logscan_test

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"majordomus/usage"
)

// servedRequest is a captured request with the model API's own counts.
type servedRequest struct {
	Seq    int `json:"seq"`
	Tokens struct {
		Input    int64 `json:"input"`
		Tool     int64 `json:"tool_prompt"`
		Read     int64 `json:"cache_read"`
		Short    int64 `json:"cache_write_5m"`
		Long     int64 `json:"cache_write_1h"`
		Untiered int64 `json:"cache_write_untiered"`
		Output   int64 `json:"output"`
	} `json:"tokens"`
}

// capture lists the requests that are missing from each channel of an agent, by their seq in truth.json.
type capture struct {
	agent   string
	missing map[string][]int
	// unsplit agents do not record the lifetime of a cache write.
	unsplit bool
	// With only headless output, a fork's total counts the inherited requests
	// again, and the tool prompts of the streamed requests count as output.
	inherited, streamed []int
}

func TestConformance_CapturesEqualServedUsage(t *testing.T) {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	for _, test := range []capture{
		{agent: "claude-code"},
		{agent: "codex", missing: map[string][]int{"headless": {4, 5}}, inherited: []int{1, 2, 3, 6, 7, 8}},
		{agent: "gemini-cli", missing: map[string][]int{"home": {9}}, streamed: []int{6, 7}},
		{agent: "opencode", missing: map[string][]int{"home": {1}, "otlp": {7, 8, 9}, "headless": {1, 4, 5}}, unsplit: true},
	} {
		dir := filepath.Join(root, "agents", test.agent)
		channels := map[string][]usage.Record{
			"home":     requireRecords(t, scanHome(t, copyHome(t, filepath.Join(dir, "home")), nil)),
			"otlp":     requireRecords(t, scanPaths(t, filepath.Join(dir, "otlp"))),
			"headless": requireRecords(t, scanPaths(t, filepath.Join(dir, "headless"))),
		}
		for _, channelNames := range listPermutations("home", "otlp", "headless") {
			t.Run(test.agent+"/"+strings.Join(channelNames, "+"), func(t *testing.T) {
				var records []usage.Record
				for _, name := range channelNames {
					records = append(records, channels[name]...)
				}
				actual, _ := deduplicate(slices.Concat(records, records))
				if expected := test.computeExpected(t, dir, channelNames); actual != expected {
					t.Errorf("\n actual %+v\nwant %+v", actual, expected)
				}
			})
		}
	}
}

func (test capture) computeExpected(t *testing.T, dir string, channelNames []string) (sum usage.Tokens) {
	var truth struct{ Requests []servedRequest }
	data, err := os.ReadFile(filepath.Join(dir, "truth.json"))
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(data, &truth))
	for _, r := range truth.Requests {
		if !slices.ContainsFunc(channelNames, func(name string) bool { return !slices.Contains(test.missing[name], r.Seq) }) {
			continue
		}
		n := r.Tokens
		if test.unsplit {
			n.Short, n.Long = n.Short+n.Long, 0
		}
		isHeadlessOnly := slices.Equal(channelNames, []string{"headless"})
		if isHeadlessOnly && slices.Contains(test.streamed, r.Seq) {
			n.Tool, n.Output = 0, n.Output+n.Tool
		}
		tokens := usage.Tokens{Input: n.Input + n.Tool, CacheRead: n.Read, CacheWrite: n.Short + n.Untiered, CacheWrite1h: n.Long, Output: n.Output}
		sum = sum.Plus(tokens)
		if isHeadlessOnly && slices.Contains(test.inherited, r.Seq) {
			sum = sum.Plus(tokens)
		}
	}
	return sum
}

// listPermutations returns every permutation of every non-empty subset of names.
func listPermutations(names ...string) (all [][]string) {
	for i, name := range names {
		all = append(all, []string{name})
		for _, rest := range listPermutations(slices.Concat(names[:i], names[i+1:])...) {
			all = append(all, append([]string{name}, rest...))
		}
	}
	return all
}

// copyHome copies a captured home directory and decompresses its database.
func copyHome(t *testing.T, from string) string {
	home := t.TempDir()
	requireNoError(t, os.CopyFS(home, os.DirFS(from)))
	database := filepath.Join(home, opencodeDatabase)
	if compressed, err := os.Open(database + ".gz"); err == nil {
		defer compressed.Close()
		content, err := gzip.NewReader(compressed)
		requireNoError(t, err)
		data, err := io.ReadAll(content)
		requireNoError(t, err)
		writeFile(t, database, string(data))
	}
	return home
}
