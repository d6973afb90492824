package agenthook

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/gitrepo"
	"majordomus/internal/hooks/githook"
	"majordomus/internal/render"
	"majordomus/internal/shell"
	"majordomus/usage/agents/agent"
)

// addGitHooks returns response after the work of git's hooks, if the agent disables them and response allows the tool call.
func addGitHooks(env app.Env, hooks *agent.Hooks, event agent.HookEvent, input agent.HookInput, response agent.HookResponse) (agent.HookResponse, error) {
	if !hooks.DisablesGitHooks || response.Decision != "" || response.Continue != nil || response.Output.Permission != "" || response.BlockingError != "" {
		return response, nil
	}
	denial, notice, err := substituteGitHooks(env, event, input)
	if denial != "" {
		return hooks.Deny(event, denial, false), nil
	}
	response.UserMessage = joinLines(response.UserMessage, notice)
	return response, err
}

// substituteGitHooks does the work of git's hooks around a tool call of an agent that disables them.
// It returns the reason to deny the call, or else a notice for the user. Either may be "".
func substituteGitHooks(env app.Env, event agent.HookEvent, input agent.HookInput) (denial, notice string, err error) {
	if event.Phase != agent.BeforeTool && event.Phase != agent.AfterTool || !strings.Contains(string(input.ToolInput), "git") {
		return "", "", nil
	}
	effects, startDir := parseToolEffects(input)
	commandsByDir := map[string][][]string{}
	for _, call := range effects.GitCalls {
		dir := startDir
		if rest, inHome := strings.CutPrefix(call.Dir, "~/"); inHome {
			dir = filepath.Join(env.Home().Dir, rest)
		} else if !strings.Contains(call.Dir, shell.Expansion) {
			dir = resolvePath(startDir, filepath.FromSlash(call.Dir))
		}
		commandsByDir[dir] = append(commandsByDir[dir], call.Arguments)
	}
	for _, dir := range slices.Sorted(maps.Keys(commandsByDir)) {
		env.Dir = dir
		report, err := runGitHooks(env, event, commandsByDir[dir])
		switch {
		case errors.Is(err, githook.ErrSplitRequired):
			return "majordomus: " + err.Error() + "; run them first, then run git push as a separate command.", "", nil
		case report.IsBlocking():
			return "majordomus: this command is refused, and no part of it has run.\n" + formatGitReport(report) + "\n" + humanOnlyNotice, "", nil
		case err != nil:
			return "", notice, err
		}
		notice = joinLines(notice, formatGitReport(report))
	}
	return "", notice, nil
}

func runGitHooks(env app.Env, event agent.HookEvent, commands [][]string) (githook.Report, error) {
	if !githook.NeedsHooks(commands) {
		return githook.Report{}, nil
	}
	repo, err := app.Open(env)
	if errors.Is(err, gitrepo.ErrNoRepository) || errors.Is(err, fs.ErrNotExist) {
		return githook.Report{}, nil // the script creates the repository, so it has no hooks
	} else if err != nil {
		return githook.Report{}, err
	}
	defer repo.Close()
	if event.Phase == agent.BeforeTool {
		return githook.RunBeforeCommands(repo, commands)
	}
	return githook.RunAfterCommands(repo, commands)
}

func formatGitReport(report githook.Report) string {
	var p render.Printer
	for _, evaluated := range report.Evaluations {
		p.PrintFindings(evaluated.Findings)
	}
	p.PrintFindings(report.Findings)
	for _, err := range report.Errors {
		p.PrintError(err)
	}
	return strings.TrimSpace(p.String())
}
