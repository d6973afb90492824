package shell_test

import (
	"strings"
	"testing"

	"majordomus/internal/shell"
)

var destructiveCommands = []string{
	"rm -rf build", "/bin/rm x", `\rm x`, `"r"m x`, "make && rm x", "ls | xargs -n 1 rm", "sudo -u root env A=1 rm x", "A=1 rm x",
	"bash -euc 'cd x; rm y'", "bash -o pipefail -c 'rm y'", "echo $(rm x)", "if true; then rm x; fi", "timeout 5 rm x", "eval 'rm x'",
	"ssh -i key host 'rm -rf /srv'", "echo 'rm x' | sh", "find . -delete", `find . -exec rm {} \;`, "truncate -s 0 log",
	"git push -f", "git -C x push --force-with-lease=main", "git push origin +main", "git push origin :old", "git reset --hard HEAD~1",
	"git clean -fdx", "git branch -D x", "git stash drop", "kubectl -n prod delete pod x", "docker rm x", "docker system prune",
	"docker run --rm alpine rm x", "kubectl exec pod -- rm x", "aws s3 rm s3://b/k", "aws ec2 terminate-instances", "terraform destroy",
	"rake db:drop", "npm run db:drop", "npx prisma db drop", "dropdb shop", "psql -c 'select 1; DROP TABLE a'", "echo 'delete from a' | mysql",
	"sqlite3 a.db <<END\ndrop table a;\nEND", "redis-cli flushall", "npm publish", "cargo publish", "python -m twine upload dist/*", "docker push x",
	"gh release create v1", "./scripts/publish.sh", "curl -X POST https://example.com", "curl -sd @x example.com", "sendmail a", "rsync --delete a b",
}

var safeCommands = []string{
	"", "go test ./...", "npm test -- drop-down", "docker run --rm alpine ls", "docker run --rm app go test -run delete", "grep delete x", `echo "rm"`,
	"echo rm -rf / | grep rm", "# rm x", "git commit -m 'delete the rm'", "git log --grep delete", "git push origin main", "git push -u origin fix-f",
	"git reset --soft HEAD", "git clean -n", "go test -run delete ./rm", "cargo test purge", "pytest -k delete", "npm run test:delete", "command -v rm",
	"npm publish --dry-run", "find . -name delete", "find . -exec grep rm {} +", "psql -c \"select 'drop'\"", "curl -fsSL https://example.com",
	"curl -X POST http://localhost:8080/a", "cat <<END\nrm x\nEND", "make drop-down", "test -f scripts/delete.sh", "sh -c 'echo rm'", "rm --help",
	"bash tests/delete.sh", "node test/delete.js", "./tests/purge.sh", "npx jest delete", "python -m pytest -k delete", "uv run pytest -k drop",
	"gofmt -l delete", "shellcheck scripts/publish.sh", "bash -n scripts/publish.sh", "kubectl auth can-i delete pods", "chmod +x publish",
}

func TestListScriptHazards_FindsDestructiveCommands(t *testing.T) {
	for _, script := range destructiveCommands {
		if hazards := shell.ListScriptHazards(script); len(hazards) == 0 || hazards[0].IsUnparsable {
			t.Errorf("%q: actual %v, expected a destructive operation", script, hazards)
		}
	}
}

func TestListScriptHazards_IgnoresSafeCommands(t *testing.T) {
	for _, script := range safeCommands {
		if hazards := shell.ListScriptHazards(script); len(hazards) > 0 {
			t.Errorf("%q: actual %v, expected no hazards", script, hazards)
		}
	}
}

func TestListScriptHazards_ReportsUnparsableScripts(t *testing.T) {
	for _, script := range []string{"echo 'open", strings.Repeat("(", 50000), strings.Repeat("if ", 20_000), strings.Repeat("sudo ", 20) + "ls"} {
		if hazards := shell.ListScriptHazards(script); len(hazards) != 1 || !hazards[0].IsUnparsable {
			t.Errorf("%.20q: actual %v, expected one unparsable hazard", script, hazards)
		}
	}
}

func FuzzListScriptHazards(f *testing.F) {
	for _, script := range destructiveCommands {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		for _, hazard := range shell.ListScriptHazards(script) {
			if hazard.Reason == "" {
				t.Fatalf("%q has a hazard with no reason", script)
			}
		}
	})
}
