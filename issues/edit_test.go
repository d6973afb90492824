package issues_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"majordomus/issues"
)

// listEncoders returns functions that encode a text as different editors encode it.
func listEncoders() map[string]func(string) string {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	return map[string]func(string) string{
		"plain":            func(text string) string { return text },
		"CRLF":             crlf,
		"BOM":              func(text string) string { return "\ufeff" + text },
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"UTF-16": func(text string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		},
	}
}

func assertEdits(t *testing.T, edit func([]byte) ([]byte, error), cases map[string]string) {
	t.Helper()
	for before, after := range cases {
		for name, encode := range listEncoders() {
			actual, err := edit([]byte(encode(before)))
			assertEqual(t, name+": "+before, err, nil)
			assertEqual(t, name+": "+before, string(actual), encode(after))
		}
	}
}

func TestStamp_PreservesOtherBytes(t *testing.T) {
	const (
		stamp   = "2026-10-22T18:29:29Z"
		seal    = "sha256:01099aee49d06b2877cf1a6102f91ae3a6e881260352a70f500601824d7e33b4"
		stamps  = "started_at: " + stamp + "\nstarted_event: " + seal + "\n"
		comment = "# né ici\nid:   I0301  # ours\n\ntitle: 'é'\n# end\n"
	)
	stampTime, _ := time.Parse(time.RFC3339, stamp)
	assertEdits(t, func(data []byte) ([]byte, error) {
		return issues.AddStamp(data, "I0301", issues.TransitionStart, stampTime.In(time.FixedZone("", 3600)))
	}, map[string]string{
		comment: comment + stamps,
		"updated_at: '2020-01-01' # kept\nid: I0301\n": "updated_at: '" + stamp + "' # kept\nid: I0301\n" + stamps,
		"started_at:\nstarted_event: ~\nid: I0301\n":   stamps + "id: I0301\n",
		"---\nid: I0301\n...\n":                        "---\n" + stamps + "id: I0301\n...\n",
		"#\n{title: é, id: I0301}\n":                   "#\n" + `{title: é, "started_at": "` + stamp + `", "started_event": "` + seal + `", id: I0301}` + "\n",
	})
}

func TestCancel_SetsKeyOrFails(t *testing.T) {
	assertEdits(t, issues.MarkCancelled, map[string]string{
		"id: A\ncancelled: false # no\n": "id: A\ncancelled: true # no\n",
		"  id: A\n  title: t\n":          "  id: A\n  title: t\n  cancelled: true\n",
	})
	actual, _ := issues.MarkCancelled([]byte("id: A\nwhy: |\n  text"))
	assertEqual(t, "block scalar without a final newline", string(actual), "id: A\ncancelled: true\nwhy: |\n  text")
	for _, text := range []string{"", "- a", "id: [", "cancelled: &a false\nparallel_safe: *a\n"} {
		if actual, err := issues.MarkCancelled([]byte(text)); err == nil {
			t.Errorf("%q became %q", text, actual)
		}
	}
}

func addEvidence(data []byte) ([]byte, error) {
	return issues.AddEvidence(data, issues.Evidence{Covers: "tests", Type: "test", Command: "a: b"})
}

func TestAddEvidence_AppendsInExistingStyle(t *testing.T) {
	const (
		header          = "evidence_required: [tests]\n"
		unindentedEntry = "- covers: tests\n  type: test\n  command: 'a: b'\n"
		entry           = "  - covers: tests\n    type: test\n    command: 'a: b'\n"
		flowEntry       = `{"covers": "tests", "type": "test", "command": "a: b"}`
	)
	assertEdits(t, addEvidence, map[string]string{
		header:                                  header + "evidence:\n" + entry,
		header + "evidence: [] # none\nid: A\n": header + "evidence: # none\n" + entry + "id: A\n",
		header + "evidence:\n":                  header + "evidence:\n" + entry,
		header + "evidence:\n- url: x\n\n# about the id\nid: A\n": header + "evidence:\n- url: x\n" + unindentedEntry + "\n# about the id\nid: A\n",
		header + "evidence: [{url: x}] # [a]\n":                   header + "evidence: [{url: x}, " + flowEntry + "] # [a]\n",
	})
	_, err := addEvidence([]byte("evidence_required: [test]\n"))
	assertEqual(t, "a token that is not required", err != nil, true)
}

func TestNewRecord_IssueRoundTrips(t *testing.T) {
	for _, text := range []string{"null", "007", "a: b # c", "two\nlines", "<<", "- a", "\x1b[2J", " padded "} {
		original := issues.Issue{ID: "A", Title: text, Validation: []string{text}, Budget: issues.Budget{MaxCostUSD: "0.10"}}
		parsed := issues.ParseIssue("A.yaml", issues.MarshalRecord(original)).Issues[0]
		assertEqual(t, text, strings.Join(append(parsed.Validation, parsed.Title, parsed.Budget.MaxCostUSD), "|"), text+"|"+text+"|0.10")
	}
}

func FuzzEdit(f *testing.F) {
	f.Add([]byte("id: A\ntitle: t # c\nupdated_at: '1'\n" + requiredKeys + evidenceYAML))
	f.Add([]byte("{id: A, title: &t t, why: *t, evidence_required: [tests], evidence: []}"))
	f.Add([]byte("id: A\r\ntitle: |\r\n  t\r\nevidence_required: [tests]\r\nevidence:\r\n- url: x"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseUneditedFields := func(data []byte) issues.Issue {
			i := *issues.ParseIssue("A.yaml", data).Issues[0]
			i.StartedAt, i.StartedEvent, i.UpdatedAt = "", "", ""
			i.Cancelled = false
			i.Evidence = nil
			i.Lines = issues.Lines{}
			i.ParseError = nil
			return i
		}
		addStamp := func(data []byte) ([]byte, error) {
			return issues.AddStamp(data, "A", issues.TransitionStart, getFixedTime())
		}
		for _, edit := range []func([]byte) ([]byte, error){addStamp, issues.MarkCancelled, addEvidence} {
			if edited, err := edit(data); err == nil && !reflect.DeepEqual(parseUneditedFields(data), parseUneditedFields(edited)) {
				t.Fatalf("%q became %q", data, edited)
			}
		}
	})
}

func TestNewRecord_MilestoneRoundTrips(t *testing.T) {
	original := issues.Milestone{ID: "v2", Title: "“Two”", Order: 2}
	file := issues.ParseMilestone(issues.FormatMilestonePath("v2"), issues.MarshalRecord(original))
	if parsed := file.Milestones[0]; len(file.Findings) > 0 || parsed.Order != original.Order || parsed.Title != original.Title {
		t.Errorf("actual %+v, %+v", parsed, file.Findings)
	}
}
