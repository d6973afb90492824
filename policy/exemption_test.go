package policy_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"majordomus/policy"
)

// findSigner returns the approver who signed file, or "" if it is unsigned or invalid.
func findSigner(p *policy.Policy, file string) string {
	exemption, err := policy.ParseExemption("e.yaml", []byte(file))
	if err != nil {
		return ""
	}
	name, _ := p.FindSigner(exemption.GetSignedContent())
	return name
}

// The fixture was signed by ssh-keygen, and is never regenerated.
func TestExemption_Version1RoundTrips(t *testing.T) {
	file := readFixture(t, "exemption.yaml")
	exemption, err := policy.ParseExemption("e.yaml", []byte(file))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "limits", fmt.Sprint(exemption.Limits), "[{max_tokens 100000 240000} {global.daily_usd 200 250.5} {max_duration 5400 172800}]")
	expect(t, "sessions", fmt.Sprint(exemption.Sessions), "[{s1 I0003}]")
	expect(t, "until", exemption.ExpiresAt, exemption.GrantedAt.Add(policy.DefaultExemptionDuration))
	unsigned, _, _ := strings.Cut(file, "signature:")
	blockStyle := strings.NewReplacer(" {from:", "\n    from:", ", to:", "\n    to:", "}\n", "\n", "'", `"`)
	expect(t, "marshaled", string(exemption.Marshal()), blockStyle.Replace(unsigned))

	id := exemption.ComputeID()
	exemption.Reason += "."
	expect(t, "the ID depends on the content", exemption.ComputeID() != id, true)
}

func TestSignature_IgnoresLineEndingsAndBOM(t *testing.T) {
	p := mustParse(t, readFixture(t, "policy.yaml"))
	file := readFixture(t, "exemption.yaml")
	for _, saved := range []string{file, strings.ReplaceAll(file, "\n", "\r\n"), strings.ReplaceAll(file, "\n", "\r"), "\ufeff" + file, file + "\n\n", strings.TrimSpace(file)} {
		expect(t, "signer", findSigner(p, saved), "ana")
	}
	expect(t, "with no approvers", findSigner(policy.Default(), file), "")
}

func TestSignature_SurvivesFormatter(t *testing.T) {
	padded := strings.NewReplacer("{from", "{ from", "}\n", " }\n").Replace(readFixture(t, "exemption.yaml"))
	for file, expected := range map[string]bool{padded: true, strings.Replace(padded, "250.5", "350.5", 1): false, "# note\n" + padded: false} {
		exemption, err := policy.ParseExemption("e.yaml", []byte(file))
		expect(t, "error", err, nil)
		expect(t, file, policy.IsSignatureValid(exemption.FindSignedContent()), expected)
	}
}

func TestSignature_AnyEditInvalidatesIt(t *testing.T) {
	p := mustParse(t, readFixture(t, "policy.yaml"))
	file := readFixture(t, "exemption.yaml")
	for i := range strings.Index(file, "signature:") {
		expect(t, fmt.Sprint("without byte ", i), findSigner(p, file[:i]+file[i+1:]), "")
	}
	expect(t, "with a comment", findSigner(p, "# fine\n"+file), "")
	_, block, _ := strings.Cut(file, "signature:")
	for _, tail := range []string{"until: 2099-01-01\n", "---\ntask: other\n", "  AAAA\n", "# note\n", "signature:" + block} {
		if _, err := policy.ParseExemption("e.yaml", []byte(file+tail)); err == nil {
			t.Errorf("%q was accepted after the signature", tail)
		}
	}
}

func TestSignature_SigningAgainReplacesIt(t *testing.T) {
	file := readFixture(t, "exemption.yaml")
	exemption, _ := policy.ParseExemption("e.yaml", []byte(file))
	message, armored := exemption.GetSignedContent()
	for _, before := range []string{file, strings.ReplaceAll(file, "\n", "\r\n"), strings.TrimSpace(string(message))} {
		after, err := policy.SignExemption([]byte(before), func(requested []byte) (string, error) {
			expect(t, "message", string(requested), string(message))
			return armored, nil
		})
		expect(t, "error", err, nil)
		expect(t, "file", string(after), file)
	}
	_, err := policy.SignExemption([]byte("{task: a}"), func([]byte) (string, error) { return armored, nil })
	expectError(t, "braces", err, 0, "cannot be appended")
}

func TestParseExemption_RejectsInvalidFiles(t *testing.T) {
	const head = "version: 1\ntask: a\nby: b\nreason: c\ngranted: 2027-01-02\n"
	for _, test := range []struct {
		text   string
		line   int
		phrase string
	}{
		{"", 1, "has no version"},
		{"version: 2\nnew: key", 1, "upgrade"},
		{strings.Replace(head, "reason: c\n", "", 1), 1, "has no reason"},
		{head + "untli: 2027-02-01", 6, `did you mean "until"`},
		{head + "until: soon", 6, "invalid timestamp"},
		{head + "limits: {max_token: {from: 1, to: 2}}", 6, `did you mean "max_tokens"`},
		{head + "limits: {api.dayly_usd: {from: 1, to: 2}}", 6, `did you mean "api.daily_usd"`},
		{head + "limits: {max_tokens: {to: 2}}", 6, "has no from"},
		{head + "gaps: [yesterday/today]", 6, "gaps"},
		{head + `"signature": x`, 6, "signature"},
		{head + "signature: x", 6, "must end with"},
	} {
		_, err := policy.ParseExemption("e.yaml", []byte(test.text))
		expectError(t, test.text, err, test.line, test.phrase)
	}
}

func TestExemption_AnyTextRoundTrips(t *testing.T) {
	specialText := rapid.SampledFrom([]string{"null", "~", "<<", "007", "a\nsignature: |\n  b", "a\r\nb", "a: b # c", "a\x1b[2J", "2027-01-01"})
	checkProperty(t, func(r *rapid.T) {
		text := strings.TrimSpace(rapid.OneOf(specialText, rapid.String()).Draw(r, "text"))
		if text == "" {
			return
		}
		exemption := policy.Exemption{Task: "123", Author: text, Reason: text, GrantedAt: 1798884000001, ExpiresAt: 1798885000000, Sessions: []policy.SessionReassignment{{Session: "s" + text, To: "b"}}}
		decoded, err := policy.ParseExemption("e.yaml", exemption.Marshal())
		if err != nil || decoded.Reason != text || !bytes.Equal(decoded.Marshal(), exemption.Marshal()) {
			t.Fatalf("%q was decoded as %+v, %v", text, decoded, err)
		}
	})
}

func FuzzParseExemption(f *testing.F) {
	p := mustParse(f, readFixture(f, "policy.yaml"))
	file := readFixture(f, "exemption.yaml")
	original, _ := policy.ParseExemption("e.yaml", []byte(file))
	f.Add(file)
	f.Fuzz(func(t *testing.T, text string) {
		exemption, err := policy.ParseExemption("e.yaml", []byte(text))
		if err != nil {
			return
		}
		if _, signed := p.FindSigner(exemption.GetSignedContent()); signed && !bytes.Equal(exemption.Marshal(), original.Marshal()) {
			t.Fatalf("the signature is valid for other content:\n%s", exemption.Marshal())
		}
		if _, err := policy.ParseExemption("e.yaml", exemption.Marshal()); err != nil {
			t.Fatalf("cannot parse the marshaled exemption: %v", err)
		}
	})
}

func TestParseExemption_TaskMustMatchFileName(t *testing.T) {
	parseFile := func(file, task string) error {
		_, err := policy.ParseExemption(file, []byte("version: 1\ntask: "+task+"\nby: b\nreason: c\ngranted: 2027-01-02\n"))
		return err
	}
	for _, task := range []string{"I0002", "fix/Café", "v1.2", "con"} {
		file := policy.BuildExemptionPath(task, "3f2a9c1b04de")
		expect(t, task, parseFile(file, task), nil)
		expect(t, task, policy.IsExemptionCandidate(file, task), true)
	}
	for _, misspelling := range []string{"I0020", "i0002"} {
		expectError(t, misspelling, parseFile(policy.BuildExemptionPath("I0002", "3f2a9c1b04de"), misspelling), 2, "file name implies")
	}
	expect(t, "named by hand", parseFile("hotfix.yaml", "I0002"), nil)
}
