package logscan_test

import (
	"path/filepath"
	"reflect"
	"testing"

	"github.com/goccy/go-json"
	"github.com/shopspring/decimal"

	"majordomus/internal/logscan"
	"majordomus/usage"
	"majordomus/usage/attribution"
	"majordomus/usage/coverage"
)

// store.db contains these types as JSON. A field whose JSON name changes reads back as zero.
func TestStoredJSON_Types(t *testing.T) {
	record := usage.Record{
		Key: usage.Key{1}, WebSearches: 2, Time: 3, Tokens: usage.Tokens{Input: 4},
		Labels: &usage.Labels{
			Task: usage.Task{Name: "I1", Kind: usage.IssueTask}, Via: usage.ViaReflog, Agent: "a", Session: "s", Thread: "t", Model: "m",
			Tier: "flex", Speed: "fast", Region: "us", Billing: usage.Metered, Form: usage.FormEcho,
			Estimated: true, LowerBound: true, Uncounted: true, Merged: true,
		},
		Cost: &usage.SourceCost{AgentEstimate: decimal.NewNullDecimal(decimal.New(5, 0))},
		Dir:  "/d", DirDigest: "ab", Branch: "b", Replayed: true, MessageKey: usage.Key{2}, SideChain: true, Baseline: &usage.Tokens{Output: 6},
	}
	for _, test := range []struct {
		value    any
		expected string
	}{
		{&record, `{"Key":"AQAAAAAAAAAAAAAA","WebSearches":2,"Time":"1970-01-01T00:00:00.003Z",` +
			`"Tokens":{"input":4,"cache_read":0,"cache_write":0,"cache_write_1h":0,"output":0},` +
			`"Labels":{"Task":{"Name":"I1","Kind":"issue"},"Via":"reflog","Agent":"a","Session":"s","Thread":"t","Model":"m",` +
			`"Tier":"flex","Speed":"fast","Region":"us","Billing":"metered","Form":"echo",` +
			`"Guessed":true,"LowerBound":true,"Uncounted":true,"Landed":true},"Quoted":{"Agent":"5","Billed":null},` +
			`"Dir":"/d","DirDigest":"ab","Branch":"b","Replayed":true,"Message":"AgAAAAAAAAAAAAAA","SideChain":true,` +
			`"Before":{"input":0,"cache_read":0,"cache_write":0,"cache_write_1h":0,"output":6}}`},
		{
			&logscan.Cursor{Size: 1, Modified: 2, Position: usage.Position{Offset: 3, Line: 4, State: []byte("{}")}, Digest: "d"},
			`{"size":1,"modified":2,"position":{"offset":3,"line":4,"state":"e30="},"digest":"d"}`,
		},
		{
			&attribution.ReflogEvent{Time: 1000, Kind: attribution.Rename, Branch: "b", Uncertain: true, OldBranch: "a", Created: 2000},
			`{"at":"1970-01-01T00:00:01Z","kind":"rename","branch":"b","unsure":true,"old":"a","created":"1970-01-01T00:00:02Z"}`,
		},
		{&coverage.Period{From: 1000, To: 2000}, `{"from":"1970-01-01T00:00:01Z","to":"1970-01-01T00:00:02Z"}`},
	} {
		actual, err := json.Marshal(test.value)
		requireNoError(t, err)
		if string(actual) != test.expected {
			t.Errorf("%T:\n  actual %s\nexpected %s", test.value, actual, test.expected)
		}
		decoded := reflect.New(reflect.TypeOf(test.value).Elem()).Interface()
		requireNoError(t, json.Unmarshal([]byte(test.expected), decoded))
		if !reflect.DeepEqual(decoded, test.value) {
			t.Errorf("decoded %+v, expected %+v", decoded, test.value)
		}
	}
}

// Each parser's state is stored in its log's cursor.
func TestStoredJSON_ParserState(t *testing.T) {
	home, insertMessage := newOpencodeHome(t, "delete")
	insertMessage("main", opencodeEpoch, 1)
	writeFile(t, filepath.Join(home, claudeLog), formatClaudeLine("a", 1)+
		`{"type":"attachment","attachment":{"type":"model_call","source":"compact","sent":{"model":"haiku"}}}`+"\n")
	writeFile(t, filepath.Join(home, codexLog), formatCodexStart(0, "t", "")+formatCodexRecord("a", 1))
	writeFile(t, filepath.Join(home, geminiLog), geminiStart+formatGeminiLine("a", 1))
	cursors := logscan.Cursors{}
	scanHome(t, home, cursors)

	const tokens = `{"input":10,"cache_read":0,"cache_write":0,"cache_write_1h":0,"output":1}`
	for path, expected := range map[string]string{
		claudeLog: `{"models":{"compact":"haiku"},"session":"s1","dir":"/work/shop","branch":"I1-x"}`,
		codexLog: `{"ID":"t","Session":"t","Dir":"/work/shop","Branch":"I1-x","Model":"gpt","Tier":"","Headless":false,` +
			`"Seen":"2027-01-02T10:00:05Z","Copying":false,"OwnFrom":0,"Owner":0,` +
			`"Total":{"input":0,"cache_read":0,"cache_write":0,"cache_write_1h":0,"output":0},"Recorded":` + tokens +
			`,"Spent":true,"Turn":{"Replies":0,"Counted":true,"Recorded":true}}`,
		geminiLog: `{"Session":"s1","Digest":"abc","Start":"2027-01-02T10:00:00Z","Seen":"2027-01-02T10:00:05Z",` +
			`"Reply":{"ID":"a","Model":"flash","Time":"2027-01-02T10:00:05Z","Tokens":` + tokens + `},"Accounted":true}`,
		opencodeDatabase: `{"Since":"2027-01-02T14:25:40Z","Older":0}`,
	} {
		if actual := string(cursors[filepath.Join(home, path)].Position.State); actual != expected {
			t.Errorf("%s:\n  actual %s\nexpected %s", path, actual, expected)
		}
	}
}
