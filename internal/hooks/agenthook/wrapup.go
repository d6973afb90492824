package agenthook

import (
	"path"
	"slices"
	"strings"

	"majordomus/usage/agents/agent"

	"majordomus/internal/shell"
)

// isWrapUpCall reports whether a tool call only commits existing work or prints the brief. An agent over its limit may still do that.
func isWrapUpCall(input agent.HookInput) bool {
	return isWrapUpScript(parseToolArguments(input).getScript())
}

func isWrapUpScript(script string) bool {
	commands, isPlain := shell.ListCommands(script)
	// The helpers are for commit messages and for shortening output.
	commands = slices.DeleteFunc(commands, func(words []string) bool {
		return slices.Contains([]string{"cd", "cat", "echo", "printf", "head", "tail", "true"}, words[0])
	})
	return isPlain && len(commands) > 0 && !slices.ContainsFunc(commands, func(words []string) bool { return !isWrapUpCommand(words) })
}

func isWrapUpCommand(words []string) bool {
	program := strings.TrimSuffix(path.Base(words[0]), ".exe")
	arguments := words[1:]
	for len(arguments) > 1 && (arguments[0] == "-C" || arguments[0] == "--no-pager") {
		if arguments[0] == "-C" {
			arguments = arguments[1:]
		}
		arguments = arguments[1:]
	}
	switch {
	case len(arguments) == 0:
		return false
	case program == "git":
		return slices.Contains([]string{"add", "commit", "status", "diff", "log"}, arguments[0])
	case program == "sh" || program == "bash" || program == "zsh":
		return len(arguments) == 2 && slices.Contains([]string{"-c", "-lc"}, arguments[0]) && isWrapUpScript(arguments[1])
	}
	return program == "majordomus" && arguments[0] == "brief"
}
