package agenthook

import (
	"cmp"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/usage/agents/agent"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/shell"
	"majordomus/ledger"
	"majordomus/policy"
)

// toolArguments are a tool call's arguments. The relevant ones are strings or lists of strings.
type toolArguments map[string]json.RawMessage

func (arguments toolArguments) getStrings(names ...string) (values []string) {
	for _, name := range names {
		var value string
		var list []string
		if err := json.Unmarshal(arguments[name], &value); err == nil && value != "" {
			values = append(values, value)
		} else if err := json.Unmarshal(arguments[name], &list); err == nil {
			values = append(values, list...)
		}
	}
	return values
}

func parseToolArguments(input agent.HookInput) (arguments toolArguments) {
	if err := json.Unmarshal(input.ToolInput, &arguments); err != nil {
		return toolArguments{"input": input.ToolInput}
	}
	return arguments
}

// getScript returns the shell command of a tool call, or "".
func (arguments toolArguments) getScript() string {
	command := arguments.getStrings("command", "cmd")
	if len(command) == 1 {
		return command[0]
	}
	return finding.FormatCommand(command...)
}

// parseToolEffects returns the statically visible effects of a tool call, and its working directory.
func parseToolEffects(input agent.HookInput) (effects shell.Effects, dir string) {
	arguments := parseToolArguments(input)
	dir = resolvePath(input.Dir, cmp.Or(arguments.getStrings("workdir", "working_directory", "dir_path", "directory")...))
	tool := strings.ToLower(input.Tool)
	toolNameHas := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(tool, word) })
	}
	switch {
	case toolNameHas("patch"):
		effects.Writes = shell.ListPatchWrites(strings.Join(arguments.getStrings("command", "cmd", "input", "patch"), "\n"))
	case toolNameHas("edit", "write", "replace", "create", "delete", "remove", "move", "rename"):
		for _, file := range arguments.getStrings("file_path", "filePath", "notebook_path", "absolute_path", "path", "source", "destination") {
			effects.Writes = append(effects.Writes, shell.Write{Path: filepath.ToSlash(file), IsRecursive: toolNameHas("delete", "move", "rename")})
		}
	default:
		effects = shell.ListEffects(arguments.getScript())
	}
	return effects, dir
}

// findForbiddenAction describes the action of a tool call that only a human may perform, or returns "".
func findForbiddenAction(repo *app.Repo, input agent.HookInput) string {
	effects, dir := parseToolEffects(input)
	for _, call := range effects.Calls {
		if action := findForbiddenCommand(call); action != "" {
			return action
		}
	}
	if len(effects.Writes) == 0 {
		return ""
	}
	protected := listProtectedPaths(repo)
	for _, write := range effects.Writes {
		target := filepath.FromSlash(write.Path)
		if rest, inHome := strings.CutPrefix(write.Path, "~/"); inHome {
			target = filepath.Join(repo.Env.Home().Dir, rest)
		}
		targets := []string{resolvePath(dir, target)}
		if index := strings.Index(write.Path, "/.ai/"); index >= 0 && strings.Contains(write.Path[:index], shell.Expansion) {
			targets = append(targets, filepath.Join(repo.Repository.Root, write.Path[index:]))
		}
		for _, target := range append(targets, gitrepo.ResolveSymlinks(targets[0])) {
			if i := slices.IndexFunc(protected, func(g protectedPath) bool { return affectsPath(target, write.IsRecursive, g.path) }); i >= 0 {
				return "change " + protected[i].name
			}
		}
	}
	return ""
}

// findForbiddenCommand is findForbiddenAction for the arguments of one majordomus invocation.
func findForbiddenCommand(arguments []string) string {
	var words []string
	for i := 0; i < len(arguments); i++ {
		switch word := arguments[i]; {
		case word == "--help" || word == "-h":
			return ""
		case slices.Contains([]string{"-C", "--directory", "--format", "--reason", "--key"}, word):
			i++
		case !strings.HasPrefix(word, "-"):
			words = append(words, word)
		}
	}
	if len(words) < 2 {
		return "" // Without an ID, approve only lists the pending requests.
	}
	command := words[0] + " " + words[1]
	switch {
	case command == "budget exempt" || command == "usage assign" || command == "hooks uninstall":
		return "run majordomus " + command
	case command == "usage import" && slices.ContainsFunc(arguments, func(word string) bool { return strings.HasPrefix(word, "--task") }):
		return "run majordomus usage import --task" // It could attribute the agent's usage to another task.
	case words[0] == "approve":
		return "run majordomus approve"
	}
	return ""
}

type protectedPath struct{ path, name string }

func listProtectedPaths(repo *app.Repo) []protectedPath {
	protected := []protectedPath{{gitrepo.ResolveSymlinks(repo.Repository.StateDir), "the local usage store"}}
	roots := []string{repo.Repository.Root}
	worktrees, _ := repo.Repository.ListWorktrees() // On an error, the current worktree is still protected.
	for _, worktree := range worktrees {
		roots = append(roots, worktree.Dir)
	}
	for _, root := range roots {
		for _, name := range []string{policy.Path, policy.ExemptionsDir, ledger.Dir} {
			protected = append(protected, protectedPath{filepath.Join(gitrepo.ResolveSymlinks(root), name), name})
		}
	}
	return protected
}

// affectsPath reports whether a write to target, which may be a glob, changes the protected
// file or directory. It ignores case, as many file systems do.
func affectsPath(target string, recursive bool, protected string) bool {
	split := func(p string) []string { return strings.Split(strings.ToLower(filepath.ToSlash(p)), "/") }
	patterns := split(target)
	names := split(protected)
	for i, name := range names {
		if i == len(patterns) {
			// target is an ancestor. Removing .ai or .ai/repo is forbidden, but removing an entire worktree is not.
			return recursive && slices.Contains(names[max(i-2, 0):i], ".ai")
		}
		hidden := strings.HasPrefix(name, ".") && !strings.HasPrefix(patterns[i], ".")
		if matches, _ := path.Match(patterns[i], name); patterns[i] != name && (!matches || hidden) {
			return false
		}
	}
	return true
}
