// Package agenthook handles the hook events of coding agents, and installs the hook in their settings.
//
// [Install] makes an agent call [HandleEvent] at each event of a session. An error here never blocks the agent.
package agenthook

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/evaluate"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/monitor"
	"majordomus/usage"
	"majordomus/usage/agents"
	"majordomus/usage/agents/agent"
)

// ListAgents returns the names of the agents that support hooks. Those whose hooks the user must first trust are last.
func ListAgents() []string {
	var names, needTrust []string
	for descriptor := range agents.All() {
		if descriptor.Hooks != nil && descriptor.Hooks.Trust != nil {
			needTrust = append(needTrust, descriptor.Name)
		} else if descriptor.Hooks != nil {
			names = append(names, descriptor.Name)
		}
	}
	return append(names, needTrust...)
}

func findHooks(agentName string) (*agent.Hooks, error) {
	if hooks := agents.Find(agentName).Hooks; hooks != nil {
		return hooks, nil
	}
	return nil, finding.Errorf("no hooks are available for agent %.40q", agentName).WithFix("choose from " + strings.Join(ListAgents(), ", "))
}

// DetectAgents returns the agents that support hooks and have a configuration directory in the repository at root, if any, or in home.
func DetectAgents(root string, home usage.Home) []string {
	return slices.DeleteFunc(ListAgents(), func(name string) bool {
		descriptor := agents.Find(name)
		paths := []string{filepath.Join(root, descriptor.Hooks.SettingsPath)}
		if root == "" {
			paths = nil
		}
		if home.Dir != "" && descriptor.Logs != nil {
			paths = append(paths, descriptor.Logs.ListRoots(home)...)
		}
		return !slices.ContainsFunc(paths, func(path string) bool {
			info, err := os.Stat(filepath.Dir(path))
			return err == nil && info.IsDir()
		})
	})
}

// getMarkerPath returns the file whose modification time is the agent's last call.
func getMarkerPath(stateDir, agentName string) string {
	return filepath.Join(stateDir, "agents", agentName+".called")
}

// ReadLastCallTime returns when the agent last called its hook in the clone whose state is in stateDir.
func ReadLastCallTime(stateDir, agentName string) (time.Time, bool) {
	info, err := os.Stat(getMarkerPath(stateDir, agentName))
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime().UTC(), true
}

// recordCall ignores errors, because the marker is only diagnostic.
func recordCall(stateDir, agentName string, now time.Time) {
	path := getMarkerPath(stateDir, agentName)
	if err := os.Chtimes(path, now, now); err != nil {
		_ = os.MkdirAll(filepath.Dir(path), 0o777)
		_ = os.WriteFile(path, nil, 0o666)
		_ = os.Chtimes(path, now, now)
	}
}

const (
	// exitBlock is the exit code that blocks the agent. An error must never cause it.
	exitBlock = 2
	// exitFailure is the exit code that makes the agent print standard error, without blocking it.
	exitFailure = 1
)

// HandleEvent reads one event from env.Stdin, writes the response and returns the exit code. The hook is that of
// agentName in the project's settings, or in the user's if isUserLevel is true. If evaluation fails, it writes
// the error to env.Stderr and lets the agent continue.
func HandleEvent(agentName string, isUserLevel bool, env app.Env) int {
	call := &hookCall{agentName: agentName, hookName: agentName}
	response, err := processInput(call, isUserLevel, env)
	if err != nil {
		fmt.Fprintln(env.Stderr, formatErrorNotice(err))
	}
	return call.writeResponse(env, response)
}

func processInput(call *hookCall, isUserLevel bool, env app.Env) (response agent.HookResponse, err error) {
	defer func() {
		panicValue := recover()
		if panicValue != nil {
			response = agent.HookResponse{}
			err = fmt.Errorf("internal error: %v", panicValue)
		}
	}()
	if err := call.readInput(env); err != nil {
		return response, err
	}
	event, isHandled := call.findEvent()
	if !isHandled || !shouldHandle(call, isUserLevel, env) {
		return response, nil
	}
	env.Dir = call.input.Dir
	env.Progress = nil
	// Agents hide a hook's standard error, so warnings and errors are also added to the response.
	var warnings string
	env.Warn = func(message string) {
		message = "majordomus: " + finding.Sanitize(message)
		fmt.Fprintln(env.Stderr, message)
		warnings = joinLines(warnings, message)
	}
	repo, err := openSessionRepo(env)
	if errors.Is(err, gitrepo.ErrNoRepository) {
		return response, nil // Outside a repository there is no policy to apply.
	}
	if err := call.saveUsage(env); err != nil { // The agent reports it only once, so it is saved after any other error too.
		env.Warn("the usage of this turn was not saved: " + err.Error())
	}
	if err != nil {
		if event.AcceptsContext { // There is no state in which to record that the user was told.
			response.UserMessage = formatErrorNotice(err)
		}
		return response, err
	}
	defer repo.Close()
	if now, err := env.Now(); err == nil {
		recordCall(repo.Repository.StateDir, call.agentName, now.Time())
	}
	response, err = dispatchEvent(repo, call, event)
	if err != nil && event.AcceptsContext {
		notice := formatErrorNotice(err)
		if isNew := app.MarkReported(repo, call.input.Session, notice); isNew || event.Phase == agent.SessionStart {
			warnings = joinLines(warnings, notice)
		}
	}
	response.UserMessage = joinLines(response.UserMessage, warnings)
	return response, err
}

func dispatchEvent(repo *app.Repo, call *hookCall, event agent.HookEvent) (agent.HookResponse, error) {
	hooks := call.hooks
	input := call.input
	options := monitor.SessionOptions{
		Agent: call.agentName, Session: input.Session, Subagent: input.Subagent, CanNotify: event.AcceptsContext && event.Phase != agent.SessionStart,
		ForceEvaluation: event.Phase == agent.SessionStart || event.Phase == agent.BeforePrompt,
		IsPrompt:        event.Phase == agent.BeforePrompt, IsCompacted: event.Phase == agent.SessionStart && string(input.StartSource) == `"compact"`,
	}
	if input.Transcript != "" && hooks.ListSessionLogs != nil {
		options.Logs = hooks.ListSessionLogs(resolvePath(input.Dir, input.Transcript), input.Session, os.DirFS)
	}
	switch {
	case event.Phase == agent.Idle:
		return handleIdle(repo, event, options)
	case event.Phase == agent.SessionStart && call.isBriefedByOwnHook(repo):
		return agent.HookResponse{}, nil
	case event.Phase == agent.SessionStart:
		return handleSessionStart(repo, hooks, event, options)
	}
	response, err := enforceLimits(repo, hooks, event, input, options)
	if err != nil {
		return response, err
	}
	return addGitHooks(repo.Env, hooks, event, input, response)
}

// openSessionRepo opens the repository that contains env.Dir or, for a submodule without a policy, its superproject.
func openSessionRepo(env app.Env) (*app.Repo, error) {
	repository, err := openSessionRepository(env.Dir, env.Environ)
	if err != nil {
		return nil, err
	}
	return &app.Repo{Repository: repository, Env: env}, nil
}

func openSessionRepository(dir string, environ []string) (*load.Repository, error) {
	repository, err := load.Open(dir, environ)
	if err != nil || repository.Root == "" || !ingest.IsSubmodule(repository.Root) || repository.HasPolicy() {
		return repository, err
	}
	_ = repository.Close() // It was only read.
	return openSessionRepository(filepath.Dir(repository.Root), environ)
}

// handleIdle saves the session's usage. If the agent was stopped and did not print the reason, it repeats the reason as a failure.
func handleIdle(repo *app.Repo, event agent.HookEvent, options monitor.SessionOptions) (agent.HookResponse, error) {
	wasStopped, err := app.SaveSession(repo, options)
	if err != nil || !wasStopped || event.ReportsStop == nil || !event.ReportsStop(repo.Env.Getenv) {
		return agent.HookResponse{}, err
	}
	options.ForceEvaluation = true
	status, err := app.CheckSession(repo, options)
	if err != nil || !evaluate.ShouldStop(status.Evaluation) {
		return agent.HookResponse{}, err
	}
	return agent.HookResponse{Failure: formatExitNotice(status.Evaluation)}, nil
}

func handleSessionStart(repo *app.Repo, hooks *agent.Hooks, event agent.HookEvent, options monitor.SessionOptions) (agent.HookResponse, error) {
	// The brief imports every agent's logs, so it must run first.
	brief, briefErr := app.BuildBrief(repo, "")
	status, watchErr := app.CheckSession(repo, options)
	if err := cmp.Or(briefErr, watchErr); err != nil || status.IsDisabled {
		return agent.HookResponse{}, err
	}
	return agent.NewContextResponse(event, formatStartNotice(brief, status, canEndTurn(hooks))), nil
}

// canEndTurn reports whether a hook can end the agent's turn, and not only deny a tool call.
func canEndTurn(hooks *agent.Hooks) bool {
	event := agent.HookEvent{Phase: agent.BeforeTool}
	return hooks.Deny(event, "", true) != hooks.Deny(event, "", false)
}

func enforceLimits(repo *app.Repo, hooks *agent.Hooks, event agent.HookEvent, input agent.HookInput, options monitor.SessionOptions) (agent.HookResponse, error) {
	if event.Phase == agent.BeforeTool || event.Phase == agent.AfterTool {
		options.IsWrapUp = func() bool { return isWrapUpCall(input) }
	}
	status, err := app.CheckSession(repo, options)
	if err != nil || status.IsDisabled {
		return agent.HookResponse{}, err
	}
	var notice string
	switch {
	case !evaluate.ShouldStop(status.Evaluation):
		notice = formatThresholdNotice(status.Notices, canEndTurn(hooks))
	case status.AllowsWrapUp:
		notice = formatStopNotice(status.Evaluation, true)
	default:
		canWrapUp := event.Phase == agent.BeforeTool && !canEndTurn(hooks) && !isWrapUpCall(input)
		return hooks.Deny(event, formatStopNotice(status.Evaluation, canWrapUp), true), nil
	}
	if event.Phase == agent.BeforeTool && status.IsEnforcing {
		if action := findForbiddenAction(repo, input); action != "" {
			return hooks.Deny(event, formatGuardNotice(action, notice), false), nil
		}
	}
	var response agent.HookResponse
	if notice != "" && event.AcceptsContext {
		response = agent.NewContextResponse(event, notice)
		if !status.IsUserNotified {
			response.UserMessage = notice
		}
	}
	response.UserMessage = joinLines(response.UserMessage, formatExpiryNotice(status.ExpiredCache))
	return response, nil
}

// resolvePath returns path resolved against dir.
func resolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
