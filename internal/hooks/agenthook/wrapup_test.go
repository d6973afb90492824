package agenthook

import "testing"

func TestIsWrapUpScript_AllowsOnlyCommittingAndTheBrief(t *testing.T) {
	for script, expected := range map[string]bool{
		"git add -A && git commit -m 'Add the cart'":            true,
		"git commit -m \"$(cat <<'EOF'\nAdd the cart\nEOF\n)\"": true,
		"cd shop; git --no-pager -C . diff 2>&1 | head -20":     true,
		"/usr/local/bin/majordomus brief --json 2>/dev/null":    true,
		"bash -lc 'git status'":                                 true,
		"":                                                      false,
		"cat README.md":                                         false,
		"git commit -m x && git push":                           false,
		"git commit -m \"$(make)\"":                             false,
		"echo code > main.go && git add main.go":                false,
		"git -c alias.commit=push commit":                       false,
		"GIT_EDITOR=make git commit":                            false,
		"while true; do git status; done":                       false,
		"bash -lc 'git status; make'":                           false,
		"majordomus finish":                                     false,
		"git status; if":                                        false,
	} {
		if actual := isWrapUpScript(script); actual != expected {
			t.Errorf("isWrapUpScript(%q) = %v, expected %v", script, actual, expected)
		}
	}
}
