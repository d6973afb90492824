package shell_test

import (
	"strings"
	"testing"

	"majordomus/internal/shell"
)

// Without the work limits, each of these scripts takes gigabytes or minutes.
func TestListEffects_WorkIsBounded(t *testing.T) {
	for _, rest := range []string{
		"a=xxxxxxxx;" + strings.Repeat("a=$a$a;", 60),
		strings.Repeat("if ", 1_000_000),
		strings.Repeat("(", 1_000_000),
		"echo $((" + strings.Repeat("!", 3_000_000) + "1))",
		strings.Repeat("a|", 40_000) + "a",
		strings.Repeat("cd a;", 60_000) + "rm x",
		strings.Repeat("sudo ", 200_000) + "rm x",
		"rm " + strings.Repeat("a/", 100_000),
	} {
		writes := shell.ListEffects("rm first\n" + rest).Writes
		if last := writes[len(writes)-1].Path; writes[0].Path != "first" || len(writes) > 2 || len(last) > 4096 {
			t.Errorf("%.20s: %d writes, the last path has %d bytes", rest, len(writes), len(last))
		}
	}
}

func TestListEffects_ContinuesAfterLongHereDocument(t *testing.T) {
	writes := shell.ListEffects("cat <<'EOF'\n" + strings.Repeat("f({a: (1)})\n", 60_000) + "EOF\nrm last").Writes
	if len(writes) != 1 {
		t.Errorf("actual %v, expected one write", writes)
	}
}

func FuzzListEffects(f *testing.F) {
	for _, seed := range []string{
		`a=x; cd $a && cp -t b c | xargs rm`, `find . -exec sh -c 'mv a b' \;`, "git -C a apply <<E\n--- a/b\nE", `for f in a; do sudo tee "$f"; done`,
		`go run ./majordomus gate x -- env -u A sed -i s/a/b/ c`, `python3 -c "open('a','w')"`, `eval "dd of=$(sort -o a)"`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		for _, write := range shell.ListEffects(command).Writes {
			if write.Path == "" {
				t.Errorf("%q has a write with an empty path", command)
			}
		}
	})
}
