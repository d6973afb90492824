//go:build unix

package signing_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/signing"
	"majordomus/policy"
)

// testHome is a temporary home directory. Commands run in it with a clean environment.
type testHome struct {
	t           *testing.T
	dir, socket string
}

func newTestHome(t *testing.T) *testHome {
	for _, program := range []string{"ssh-keygen", "ssh-agent", "ssh-add"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip(program, "is not installed")
		}
	}
	return &testHome{t: t, dir: t.TempDir()}
}

func (h *testHome) getenv(name string) string {
	return map[string]string{"HOME": h.dir, "SSH_AUTH_SOCK": h.socket}[name]
}

func (h *testHome) buildCommand(name string, arguments ...string) *exec.Cmd {
	command := exec.Command(name, arguments...)
	command.Dir = h.dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "SSH_AUTH_SOCK=" + h.socket}
	return command
}

func (h *testHome) requireNoError(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *testHome) runShell(script string) string {
	h.t.Helper()
	output, err := h.buildCommand("sh", "-ec", script).CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (h *testHome) startAgent() {
	dir, err := os.MkdirTemp("", "agent") // socket paths have a length limit
	h.requireNoError(err)
	h.socket = filepath.Join(dir, "s")
	agent := h.buildCommand("ssh-agent", "-D", "-s", "-a", h.socket)
	output, err := agent.StdoutPipe()
	h.requireNoError(err)
	h.requireNoError(agent.Start())
	h.t.Cleanup(func() {
		_ = agent.Process.Kill()
		_ = agent.Wait()
		os.RemoveAll(dir)
	})
	_, err = bufio.NewReader(output).ReadString('\n') // printed once it listens
	h.requireNoError(err)
}

// assertVerifies signs an exemption and assertVerifies it with both package policy and ssh-keygen.
func (h *testHome) assertVerifies(signer signing.Signer, err error) {
	h.t.Helper()
	h.requireNoError(err)
	unsigned := policy.Exemption{Task: "I1", Author: "ana", Reason: "größer", GrantedAt: 1798884000000, ExpiresAt: 1798885000000}
	file, err := policy.SignExemption(unsigned.Marshal(), signer.Sign)
	h.requireNoError(err)
	file = []byte(strings.ReplaceAll(string(file), "\n", "\r\n"))
	p, err := policy.Parse([]byte("approvers: {ana: " + h.runShell("cat key.pub") + "}"))
	h.requireNoError(err)
	e, err := policy.ParseExemption("e.yaml", file)
	h.requireNoError(err)
	if name, ok := p.FindSigner(e.GetSignedContent()); !ok || name != "ana" {
		h.t.Errorf("the signer is %q", name)
	}
	h.requireNoError(os.WriteFile(filepath.Join(h.dir, "e.yaml"), file, 0o600))
	h.runShell(`echo "ana ` + signer.PublicKey() + `" > signers
		tr -d '\r' < e.yaml | sed '1,/^signature:/d; s/^ *//' > sig
		tr -d '\r' < e.yaml | sed '/^signature:/,$d' | ssh-keygen -Y verify -n majordomus -f signers -I ana -s sig`)
}

func stubPassphrase(text string) func() ([]byte, error) {
	return func() ([]byte, error) { return []byte(text), nil }
}

func TestOpen_LoadsKeysFromFilesAndAgent(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa -b 2048"} {
		t.Run(kind, func(t *testing.T) {
			h := newTestHome(t)
			h.runShell("ssh-keygen -q -C ana -N '' -f key -t " + kind)
			h.assertVerifies(signing.Open("~/key", "ignored", h.getenv, nil))
			h.assertVerifies(signing.Open("", "~/key.pub", h.getenv, nil))

			h.runShell("cp key locked; ssh-keygen -q -p -a 1 -P '' -N secret -f locked")
			h.assertVerifies(signing.Open("~/locked", "", h.getenv, stubPassphrase("secret")))

			h.startAgent()
			h.runShell("ssh-add key; rm key")
			h.assertVerifies(signing.Open("~/key.pub", "", h.getenv, nil))
			h.assertVerifies(signing.Open("~/locked", "", h.getenv, nil))
			h.assertVerifies(signing.Open("", "key::"+h.runShell("cat key.pub"), h.getenv, nil))
		})
	}
}

func TestOpen_RejectsUnusableKeys(t *testing.T) {
	h := newTestHome(t)
	h.runShell("ssh-keygen -q -a 1 -C ana -N secret -f key -t ed25519; cp key.pub lone.pub; echo text > notes")
	h.startAgent()
	for _, test := range []struct {
		keyFile, gitKey string
		askPassphrase   func() ([]byte, error)
		expected        string
	}{
		{"~/absent", "", nil, "no such key file"},
		{"", "3AA5C34371567BD2", nil, "is not an SSH key"},
		{"~/notes", "", nil, "cannot parse the file as an SSH key"},
		{"~/key", "", nil, "no terminal"},
		{"~/key", "", stubPassphrase("wrong"), "incorrect passphrase"},
		{"~/lone.pub", "", nil, "not loaded in ssh-agent"},
		{h.runShell("cat key"), "", nil, "neither"},
	} {
		if _, err := signing.Open(test.keyFile, test.gitKey, h.getenv, test.askPassphrase); err == nil || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("actual %v, expected %q", err, test.expected)
		}
	}
	if _, err := signing.Open("", "", h.getenv, nil); !errors.Is(err, signing.ErrNoKey) {
		t.Errorf("with no key: actual %v", err)
	}
}

func TestSignature_GitNamespaceIsRejected(t *testing.T) {
	h := newTestHome(t)
	h.runShell("ssh-keygen -q -C ana -N '' -f key -t ed25519")
	p, err := policy.Parse([]byte("approvers: {ana: [" + h.runShell("cat key.pub") + "]}"))
	h.requireNoError(err)
	for namespace, expected := range map[string]bool{"majordomus": true, "git": false} {
		if _, ok := p.FindSigner([]byte("grant\n"), h.runShell("echo grant | ssh-keygen -q -Y sign -f key -n "+namespace)); ok != expected {
			t.Errorf("in namespace %s: actual %v", namespace, ok)
		}
	}
}
