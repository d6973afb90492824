package drift

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"

	"majordomus/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"majordomus":   func() { os.Exit(cli.Main()) },
		"claude":       runFakeAgent,
		"generate-key": generateKey,
	})
}

// generateKey implements "generate-key FILE", which writes a fixed SSH private key to FILE and prints its public key.
func generateKey() {
	privateKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, err := ssh.MarshalPrivateKey(privateKey, "")
	if err != nil {
		log.Fatal(err)
	}
	publicKey, err := ssh.NewPublicKey(privateKey.Public())
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], pem.EncodeToMemory(block), 0o600); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", ssh.MarshalAuthorizedKey(publicKey))
}

// runFakeAgent imitates Claude Code. It edits a file, and logs 100 requests that cost $6.30 in total.
func runFakeAgent() {
	now, err := time.Parse(time.RFC3339, os.Getenv("MAJORDOMUS_NOW"))
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.Getwd()
	if err != nil {
		log.Fatal(err)
	}
	session := now.Format("0102-1504")
	var transcript strings.Builder
	for i := range 100 {
		fmt.Fprintf(&transcript, `{"type":"assistant","cwd":%q,"sessionId":%q,"timestamp":%q,"requestId":"req_%[2]s_%[4]d",`+
			`"message":{"id":"msg_%[2]s_%[4]d","model":"claude-sonnet-4-5","stop_reason":"end_turn","usage":{"input_tokens":100,`+
			`"cache_read_input_tokens":74000,"cache_creation_input_tokens":4400,"output_tokens":1600}}}`+"\n",
			dir, session, now.Add(time.Duration(i)*time.Second).Format(time.RFC3339), i)
	}
	logDir := filepath.Join(os.Getenv("HOME"), ".claude", "projects", "shop")
	if err := os.MkdirAll(logDir, 0o777); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(logDir, session+".jsonl"), []byte(transcript.String()), 0o666); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile("shop.txt", []byte(session), 0o666); err != nil {
		log.Fatal(err)
	}
}

// sandbox is a clone named shop of a repository with one commit. It has its own
// HOME and clock, and inherits only PATH from the environment.
type sandbox struct {
	t             *testing.T
	dir, testdata string
	now           time.Time
}

func newSandbox(t *testing.T) *sandbox {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("the documented commands need a POSIX shell")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, "shop"), 0o777)
	}
	if err != nil {
		t.Fatal(err)
	}
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	s := &sandbox{t: t, dir: dir, testdata: testdata, now: time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)}
	s.mustRunScript(`mkdir -p ~/.claude/projects
		git config --global user.name dev
		git config --global user.email dev@example.com
		git config --global init.defaultBranch main
		git config --global push.default current
		git config --global maintenance.auto false
		git init -q --bare ../shop.git
		git init -q
		printf 'test:\n\t@true\n' > Makefile
		git add -A
		git commit -qm Begin
		git remote add origin ../shop.git
		git push -qu origin main
		git remote set-head origin main`)
	return s
}

// runScript advances the clock by five minutes, runs script with sh, and returns its combined output.
func (s *sandbox) runScript(script string) (string, error) {
	s.now = s.now.Add(5 * time.Minute)
	now := s.now.Format(time.RFC3339)
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = filepath.Join(s.dir, "shop")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(s.dir, "home"), "TMPDIR=" + s.dir, "GIT_CONFIG_NOSYSTEM=1",
		"TESTDATA=" + s.testdata,
		"MAJORDOMUS_NOW=" + now, "GIT_AUTHOR_DATE=" + now, "GIT_COMMITTER_DATE=" + now,
	}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// mustRunScript is like runScript, but fails the test if script fails.
func (s *sandbox) mustRunScript(script string) string {
	s.t.Helper()
	output, err := s.runScript(script)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}
