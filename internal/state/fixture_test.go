package state

import (
	"compress/gzip"
	"io"
	"os"
	"testing"
	"time"

	"github.com/goccy/go-json"
	"go.etcd.io/bbolt"

	"majordomus/ledger"
	"majordomus/usage"
)

// withFixture calls fn with a copy of the version 1 store that testdata/generate.sh describes.
func withFixture(t *testing.T, fn func(*Store)) {
	t.Helper()
	file, err := os.Open("testdata/store-v1.db.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader, err := gzip.NewReader(file)
	assertNoError(t, err)
	data, err := io.ReadAll(reader)
	assertNoError(t, err)
	dir := t.TempDir()
	assertNoError(t, os.WriteFile(GetStorePath(dir), data, 0o666))
	assertNoError(t, With(dir, DryRun, func(warning string) { t.Fatal(warning) }, func(store *Store) error {
		fn(store)
		return nil
	}))
}

func listEntries(b bucket) []bucketEntry {
	return b.scan("", func(string) bool { return true })
}

// assertRoundTrip checks that every stored value encodes to the same JSON after decoding, so no field was renamed or dropped.
func assertRoundTrip[T any](t *testing.T, table Table[T]) string {
	t.Helper()
	for _, entry := range listEntries(table.bucket) {
		value, _ := table.Get(entry.key)
		encoded, err := json.Marshal(value)
		assertNoError(t, err)
		var actual, expected any
		assertNoError(t, json.Unmarshal(encoded, &actual))
		assertNoError(t, json.Unmarshal(entry.data, &expected))
		assertEqual(t, table.name+"/"+entry.key, actual, expected)
	}
	return table.name
}

func TestFixture_EveryValueRoundTrips(t *testing.T) {
	withFixture(t, func(store *Store) {
		checked := map[string]bool{}
		for _, name := range []string{
			assertRoundTrip(t, store.SegmentBranches), assertRoundTrip(t, store.BaseCommits), assertRoundTrip(t, store.Staged),
			assertRoundTrip(t, store.LifecycleEvents), assertRoundTrip(t, store.Renames), assertRoundTrip(t, store.Switches),
			assertRoundTrip(t, store.Cursors), assertRoundTrip(t, store.Gaps), assertRoundTrip(t, store.ObservedPeriods),
			assertRoundTrip(t, store.Uptimes), assertRoundTrip(t, store.Sessions), assertRoundTrip(t, store.Replies),
			assertRoundTrip(t, store.Totals), assertRoundTrip(t, store.CoveredTotals),
			assertRoundTrip(t, store.UnclaimedTelemetry), assertRoundTrip(t, store.ForeignTelemetry),
			store.Pending.name, store.Flushed.name, store.Reverted.name,
		} {
			checked[name] = true
		}
		stored := map[string]bool{}
		assertNoError(t, store.tx.bolt.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			stored[string(name)] = len(listEntries(bucket{store.tx, string(name)})) > 0
			return nil
		}))
		assertEqual(t, "checked buckets", checked, stored)
	})
}

func TestFixture_SegmentsKeepTheirUsage(t *testing.T) {
	withFixture(t, func(store *Store) {
		for segments, expected := range map[SegmentBucket]map[string]int64{
			store.Pending:  {"refunds": 30_501, "": 60},
			store.Flushed:  {"cart": 2040, "draft": 2000, "SHOP-2": 40},
			store.Reverted: {"merged": 100},
		} {
			inputTokens := map[string]int64{}
			for _, file := range segments.ListFiles(func(ledger.File) bool { return true }) {
				content, err := ledger.Decode(file.Name, file.Data)
				assertNoError(t, err)
				for _, request := range content.Requests {
					inputTokens[file.Task.Name] += request.Tokens.Input
				}
			}
			assertEqual(t, segments.name, inputTokens, expected)
		}
	})
}

// A round trip cannot detect two fields whose tags are swapped, so this test compares decoded fields.
func TestFixture_FieldsHaveExactValues(t *testing.T) {
	getTime := func(minute int) usage.Instant {
		return usage.NewInstant(time.Date(2027, 3, 1, 9, minute, 0, 0, time.UTC))
	}
	const dir = "/tmp/store-fixture/shop"
	withFixture(t, func(store *Store) {
		sessions := store.Sessions.List("")
		for id, expected := range map[string]Session{
			"foreign": {IsForeign: true},
			"refunds": {Dir: dir, FirstRequest: getTime(24), LastRequest: getTime(25), CheckedSwitch: getTime(28)},
			"open":    {Dir: dir, FirstRequest: getTime(29), LastRequest: getTime(29), CheckedSwitch: getTime(28), MayHaveLeadIn: true},
			"assigned": {
				Dir: dir, FirstRequest: getTime(18), LastRequest: getTime(18), CheckedSwitch: getTime(11),
				AssignedTask: usage.Task{Name: "SHOP-2", Kind: usage.KeyTask}, PreviousTasks: []string{"cart"},
			},
		} {
			assertEqual(t, "session "+id, sessions[id], expected)
		}

		record, _ := store.UnclaimedTelemetry.Get("unclaimed\x00T4sM_P76xjxhqqtQ")
		assertEqual(t, "telemetry time", record.Time, getTime(30))
		assertEqual(t, "telemetry tokens", record.Tokens, usage.Tokens{Input: 800, CacheRead: 4, CacheWrite: 3, Output: 5})
		assertEqual(t, "telemetry cost", record.Cost.AgentEstimate.Decimal.String(), "0.125")
		assertEqual(t, "telemetry labels", *record.Labels, usage.Labels{
			Task: usage.Task{Name: "later"}, Agent: "claude-code", Session: "unclaimed", Model: "claude-sonnet-4-5", Speed: "fast",
		})

		covered, _ := store.CoveredTotals.Get("cart")
		assertEqual(t, "covered labels", *covered[0].Labels, usage.Labels{
			Task: usage.Task{Name: "SHOP-1", Kind: usage.KeyTask}, Via: usage.ViaStarted, Form: usage.FormRunTotal,
			Agent: "claude-code", Session: "cart", Model: "claude-sonnet-4-5",
		})

		cursor, _ := store.Cursors.Get("/tmp/store-fixture/home/.claude/projects/-tmp-store-fixture-shop/refunds.jsonl")
		assertEqual(t, "cursor", cursor.Position, usage.Position{Offset: 516, Line: 2, State: []byte(`{"session":"refunds","dir":"` + dir + `"}`)})
	})
}
