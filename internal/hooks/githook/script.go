package githook

import (
	"path"
	"slices"
	"strings"
)

const (
	// blockStart and blockEnd delimit the block, the lines that majordomus inserts into a hook script.
	blockStart = "# >>> majordomus: `majordomus hooks uninstall` takes these lines out"
	blockEnd   = "# <<< majordomus"
	// generatedHeader starts a script that Install created.
	generatedHeader = "#!/bin/sh\n# This file was made by `majordomus hooks install`.\n"

	innerVariable = "MAJORDOMUS_INNER"   // set while the rest of a hook script runs
	enabledKey    = "majordomus.hooks"   // git config: the clone uses the hooks of a shared directory
	programKey    = "majordomus.program" // git config: the executable's path if it is not on the PATH
)

// shellFunction runs majordomus, and fails only for a refusal or a pending approval.
const shellFunction = `majordomus_hook() (
	program=$(command -v majordomus || git config --path majordomus.program) || :
	if [ ! -x "$program" ]; then
		MISSING
		exit 0
	fi
	"$program" hook NAME "$@" || case $? in
	10 | 15) exit 1 ;;
	*) echo "majordomus: the NAME hook failed, and git continues without it" >&2 ;;
	esac
)
`

// In pre-commit and pre-push, the script firstLine re-executes itself to run the user's lines with the same $0 and stdin,
// so that no usage is recorded for a commit that they reject. A probe skips them, because they may be slow or modify files.
const (
	preCommitBody = `	[ -n "${MAJORDOMUS_PROBE-}" ] || MAJORDOMUS_INNER="$PWD:NAME" SELF "$@" || exit
	majordomus_hook "$@"
	exit
`
	prePushBody = `	majordomus_refs=$(cat; echo .)
	[ -n "${MAJORDOMUS_PROBE-}" ] || printf %s "${majordomus_refs%.}" | MAJORDOMUS_INNER="$PWD:NAME" SELF "$@" || exit
	printf %s "${majordomus_refs%.}" | majordomus_hook "$@"
	exit
`
	// In post-commit majordomus runs firstLine, so that the user's lines read the amended revert commit.
	postCommitBody = `	majordomus_hook "$@"
	[ -z "${MAJORDOMUS_PROBE-}" ] || exit 0
`
	// The third argument of post-checkout is 0 for a checkout of files, which does not move HEAD.
	postCheckoutBody = `	[ "${3-}" = 0 ] || majordomus_hook "$@" </dev/null
	[ -z "${MAJORDOMUS_PROBE-}" ] || exit 0
`
)

func (d hooksDir) formatBlock(hook string) string {
	condition := `[ "${MAJORDOMUS_INNER-}" != "$PWD:NAME" ]`
	if d.isShared {
		condition += ` && [ "$(git config --bool ` + enabledKey + `)" = true ]`
	}
	selfCommand := `"$0"`
	if d.isHusky {
		selfCommand = `sh -e "$0"`
	}
	missingCommand := `echo "majordomus: the executable is not on the PATH, so the NAME hook was skipped" >&2`
	switch hook {
	case PostCommit:
		missingCommand = ": # pre-commit has already reported this"
	case PostCheckout:
		missingCommand = ": # pre-commit reports this"
	}
	body := map[string]string{PreCommit: preCommitBody, PrePush: prePushBody, PostCommit: postCommitBody, PostCheckout: postCheckoutBody}[hook]
	template := blockStart + "\n" + shellFunction + "if " + condition + "; then\n" + body + "fi\n" + blockEnd + "\n"
	return strings.ReplaceAll(strings.NewReplacer("SELF", selfCommand, "MISSING", missingCommand).Replace(template), "NAME", hook)
}

// formatManagerCommand returns the one-line equivalent of shellFunction for a hook manager's configuration.
func formatManagerCommand(hook string) string {
	return "majordomus hook " + hook + ` || case $? in 10 | 15) exit 1 ;; *) echo "continuing without majordomus" >&2 ;; esac`
}

// insertBlock inserts block at the start of script, after any shebang line.
func insertBlock(script, block string) string {
	if !strings.HasPrefix(script, "#!") {
		return block + script
	}
	firstLine, rest, _ := strings.Cut(script, "\n")
	return firstLine + "\n" + block + rest
}

func removeBlock(script string) string {
	before, rest, hasStart := strings.Cut(script, blockStart)
	_, after, hasEnd := strings.Cut(rest, blockEnd)
	if !hasStart || !hasEnd {
		return script
	}
	return before + strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n")
}

// isShellScript reports whether script can contain the block. git runs a script without a shebang with sh.
func isShellScript(script string) bool {
	firstLine, _, hasNewline := strings.Cut(script, "\n")
	interpreter, hasShebang := strings.CutPrefix(firstLine, "#!")
	if !hasShebang {
		return !strings.Contains(script, "\x00")
	}
	return hasNewline && !strings.Contains(interpreter, "\r") && slices.ContainsFunc(strings.Fields(interpreter), func(word string) bool {
		return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, path.Base(word))
	})
}

// hasHookCall reports whether a non-comment line of text calls majordomus for hook.
func hasHookCall(text, hook string) bool {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") && strings.Contains(line, "majordomus hook "+hook) {
			return true
		}
	}
	return false
}
