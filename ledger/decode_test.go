package ledger_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/finding"
	"majordomus/ledger"
)

const validLine = `{"v":1,"event":"usage","time":"2027-01-02T10:00:00Z","task":"I12","task_kind":"issue",` +
	`"usage":{"model":"m","columns":["ms","input"],"keys":["AAAAAAAAAAAAAAAA"],"rows":[[0,3]]}}` + "\n"

func buildFile(text string) ledger.File {
	return ledger.File{Name: ledger.Name{Day: day, Slug: "i12", Digest: ledger.Digest([]byte(text))}, Data: []byte(text)}
}

// decodeEdited decodes a valid line and an edited one, under a digest that matches.
func decodeEdited(t *testing.T, edit [2]string) (ledger.Content, error) {
	t.Helper()
	if !strings.Contains(validLine, edit[0]) {
		t.Fatalf("no %q to edit", edit[0])
	}
	file := buildFile(validLine + strings.Replace(validLine, edit[0], edit[1], 1))
	return ledger.Decode(file.Name, file.Data)
}

func TestDecode_CorruptLineIsReported(t *testing.T) {
	for _, edit := range [][2]string{
		{validLine, "\n"}, {validLine, "null"}, {validLine, "<<<<<<< secret"}, {"}}", "}"}, {"}}", "}}{}"}, {"}}", "}}\x00secret"},
		{`"v":1,`, ""}, {`"event":"usage",`, ""}, {`"event":"usage"`, `"event":"bill"`},
		{"01-02T", "01-03T"}, {"I12", "secret"}, {"I12", "-I12"}, {"I12", `I12\u001b`}, {`"task_kind":"issue",`, ""},
		{"[0,3]", "[0,-3]"}, {"[0,3]", "[0,3.5]"}, {"[0,3]", `[0,"3"]`}, {"[0,3]", "[0,1000000000001]"},
		{"[0,3]", "[0,18446744073709551619]"}, {"[0,3]", "[0,-18446744073709551613]"},
		{"[0,3]", "[0]"}, {"[0,3]", "[0,3],[0,3]"}, {"[0,3]", "[-1,3]"}, {"[0,3]", "[50400000,3]"},
		{`"ms"`, `"input"`}, {"AAAAAAAAAAAAAAAA", "secret"},
		{"]]", `]],"agent_usd":[]`}, {"]]", `]],"agent_usd":["-1"]`}, {"]]", `]],"billed_usd":["1e999999999"]`},
		{`"event":"usage"`, `"event":"task.started","signature":"s","start":{}`},
	} {
		content, err := decodeEdited(t, edit)
		if corruption, ok := errors.AsType[*ledger.Corruption](err); !ok || corruption.Line != 2 || content.Requests != nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: actual %v and %d requests", edit, err, len(content.Requests))
		}
	}
}

func TestDecode_NewerFormatRequiresUpgrade(t *testing.T) {
	for _, edit := range [][2]string{
		{`"v":1`, `"v":2`}, {validLine, `{"v":2,"time":5,"usage":[]}`}, {validLine, `{"v":2,"event":{"kind":7}}`}, {`"event":"usage"`, `"event":"refund"`},
		{`"input"`, `"audio"`}, {`"issue"`, `"epic"`}, {`"model"`, `"billing"`}, {`"model"`, `"form"`},
	} {
		_, err := decodeEdited(t, edit)
		if isNewer, ok := errors.AsType[*finding.Error](err); !ok || isNewer.Line != 2 || isNewer.Fix != "upgrade majordomus" {
			t.Errorf("%q: actual %v", edit, err)
		}
	}
}

func TestDecode_IgnoresUnknownFieldsAndColumnOrder(t *testing.T) {
	for _, edit := range [][2]string{
		{`"v":1`, `"note":{"a":[1]},"v":1`}, {`"model"`, `"note":"x","model"`}, {"\n", ""},
		{`"ms","input"],"keys":["AAAAAAAAAAAAAAAA"],"rows":[[0,3]`, `"input","ms"],"keys":["AAAAAAAAAAAAAAAA"],"rows":[[3,0]`},
	} {
		content, err := decodeEdited(t, edit)
		if err != nil || len(content.Requests) != 2 || !slices.Equal(formatRequests(iterateRequests(content.Requests[:1])), formatRequests(iterateRequests(content.Requests[1:]))) {
			t.Errorf("%q: actual %v, %v", edit, content, err)
		}
	}
}

func TestRead_ListsCorruptionsAndRejectsNewerFormat(t *testing.T) {
	changed := buildFile(strings.Replace(validLine, "AAAA", "BBBB", 1))
	changed.Data = []byte(strings.ReplaceAll(string(changed.Data), "\n", " \n"))
	records, err := ledger.Read(ledger.NewSegments([]ledger.File{changed, buildFile(validLine)}), nil)
	if err != nil || len(records.Corruptions) != 1 || records.Corruptions[0].Name != changed.Name || len(formatRequests(records.Requests.All())) != 1 {
		t.Errorf("actual %+v, %v", records.Corruptions, err)
	}
	if _, err := ledger.Read(ledger.NewSegments([]ledger.File{buildFile(validLine), buildFile(`{"v":2}`)}), nil); err == nil {
		t.Error("a newer format was ignored")
	}
}

// Any segment that decodes can be encoded and decoded again.
func FuzzDecode(f *testing.F) {
	f.Add(validLine)
	f.Add(strings.Replace(validLine, "]]", `]],"agent_usd":["0.5"],"billed_usd":[""]`, 1))
	for _, event := range buildAllEvents() {
		f.Add(string(mustEncode(f, nil, event)[0].Data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file := buildFile(text)
		if content, err := ledger.Decode(file.Name, file.Data); err == nil {
			mustRead(t, ledger.NewSegments(mustEncode(t, content.Requests, content.Events...)))
		}
	})
}
