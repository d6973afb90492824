package agenthook

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/usage/agents/agent"

	"majordomus/internal/app"
	"majordomus/internal/gitrepo"
)

// newTestEnv returns an environment with a temporary home directory and a new repository with policy.
func newTestEnv(t *testing.T, policy string) app.Env {
	t.Helper()
	base := gitrepo.ResolveSymlinks(t.TempDir())
	env := app.Env{Dir: filepath.Join(base, "shop"), Environ: []string{"HOME=" + filepath.Join(base, "home"), "PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}}
	writeFile(t, filepath.Join(env.Dir, ".ai", "repo", "policy.yaml"), policy)
	git := exec.Command("git", "init", "-q", "-b", "main")
	git.Dir, git.Env = env.Dir, env.Environ
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	return env
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func TestGuard_ShellCommands(t *testing.T) {
	env := newTestEnv(t, "")
	repo, err := app.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	commands := map[bool][]string{
		true: {
			`majordomus budget exempt I2 --reason x`, `majordomus -C . --json approve 3f2a`, `FOO=1 sudo ./bin/majordomus approve x`,
			`bash -lc "make && majordomus budget exempt I2"`, `echo $(majordomus usage assign s I2)`, `majordomus hooks uninstall`,
			`majordomus usage import --task=other log.jsonl`, `prettier --write POLICY`, `tool --exclude x POLICY`,
			`majordomus gate x -- rm POLICY`, `echo 'majordomus approve x' | sh`, `go run ./cmd/majordomus approve x`,
			`echo x >> POLICY`, "cat > POLICY <<EOF\nx\nEOF", `echo x | tee -a POLICY`, `sed -i.bak s/a/b/ POLICY`, `yq -i .a=1 POLICY`,
			`perl -pi -e s/a/b/ POLICY`, `cp /tmp/policy.yaml .ai/repo/`, `mv POLICY /tmp`, `dd if=x of=POLICY`, `truncate -s0 POLICY`,
			`cd .ai/repo && rm policy.yaml`, `cd src; echo > ../POLICY`, `f=POLICY; echo > "$f"`, `echo > "$PWD/POLICY"`,
			`rm -rf .ai`, `rm -rf .ai/repo/`, `rm .ai/repo/*.yaml`, `rm -r .ai/repo/ledger/2027`, `rm -rf .git/majordomus`,
			`find .ai/repo/ledger -name '*.jsonl' -delete`, `find .ai/repo/ledger -exec rm {} +`, `find .ai/repo/ledger | xargs rm`,
			`git rm -r .ai/repo/ledger`, `git -C .ai checkout HEAD~ -- repo/policy.yaml`, `git restore POLICY`,
			`python3 -c "open('POLICY','w').write('')"`, "git apply <<EOF\n--- a/POLICY\n+++ b/POLICY\nEOF",
			"apply_patch <<'EOF'\n*** Begin Patch\n*** Delete File: POLICY\nEOF", `if true; then touch .ai/repo/exemptions/a.yaml; fi`,
		},
		false: {
			`majordomus brief`, `majordomus approve`, `majordomus budget exemptions`, `majordomus budget exempt --help`, `majordomus usage import`,
			`majordomus check --policy POLICY`, `echo "ask for majordomus budget exempt"`, `grep -r "majordomus approve x" docs`,
			`cat POLICY > /tmp/copy`, `cp POLICY /tmp/copy`, `sed -n 1,5p POLICY`, `yq .a POLICY 2>&1 | head`, `wc -l < POLICY`,
			`git add .ai/repo/ledger POLICY`, `git commit -m "rm POLICY" .ai`, `git diff POLICY`, `git restore --staged POLICY`,
			`git checkout .`, `git clean -fd`, `git log -- POLICY`, `git show main:POLICY`, `git -C .ai/repo/ledger status`,
			`find .ai/repo/ledger -exec cat {} +`, `find .ai/repo/ledger | xargs wc -l`, `find . -name '*.pyc' -delete`, `rm -rf *`,
			`python3 -c "print(open('POLICY').read())"`, `(cd .ai/repo && ls); rm policy.yaml`, `echo > testdata/POLICY`,
			`echo > .ai/repo/project/issues/I2.yaml`, `mv a.yaml .ai/repo/project/issues/`, `echo > .ai/repo/ledger-notes.md`,
			"cat > notes.md <<EOF\nrm POLICY\nEOF", `cp -r ../template/. .`, `npx prettier --check POLICY`, `pytest --ignore .ai/repo/ledger`,
			`tar czf a.tgz --exclude .ai/repo/ledger .`, `echo "unclosed`,
		},
	}
	for denied, list := range commands {
		for _, command := range list {
			command = strings.ReplaceAll(command, "POLICY", ".ai/repo/policy.yaml")
			input, _ := json.Marshal(map[string]string{"command": command})
			if action := findForbiddenAction(repo, agent.HookInput{Dir: env.Dir, Tool: "Bash", ToolInput: input}); (action != "") != denied {
				t.Errorf("%s: forbidden as %q, expected denied %v", command, action, denied)
			}
		}
	}
}

func TestGuard_FileTools(t *testing.T) {
	env := newTestEnv(t, "")
	if err := os.Symlink(filepath.Join(env.Dir, ".ai", "repo"), filepath.Join(env.Dir, "conf")); err != nil {
		t.Skip(err)
	}
	repo, err := app.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	for _, test := range []struct {
		tool, input string
		denied      bool
	}{
		{"Write", `{"file_path": "conf/exemptions/new.yaml"}`, true},
		{"replace", `{"file_path": "src/../.ai/repo/policy.yaml"}`, true},
		{"mcp__files__move_file", `{"source": ".ai/repo", "destination": "old"}`, true},
		{"shell", `{"command": ["bash", "-lc", "rm policy.yaml"], "workdir": ".ai/repo"}`, true},
		{"apply_patch", `"*** Update File: a\n*** Move to: .ai/repo/policy.yaml\n"`, true},
		{"apply_patch", `{"command": "*** Update File: a.md\n+*** Update File: .ai/repo/policy.yaml\n"}`, false},
		{"Write", `{"file_path": "README.md", "content": "rm .ai/repo/policy.yaml"}`, false},
		{"Read", `{"file_path": ".ai/repo/policy.yaml"}`, false},
		{"Grep", `{"path": ".ai/repo/ledger"}`, false},
		{"Bash", `{"command": 7}`, false},
	} {
		if action := findForbiddenAction(repo, agent.HookInput{Dir: env.Dir, Tool: test.tool, ToolInput: json.RawMessage(test.input)}); (action != "") != test.denied {
			t.Errorf("%s %s: forbidden as %q, expected denied %v", test.tool, test.input, action, test.denied)
		}
	}
}
