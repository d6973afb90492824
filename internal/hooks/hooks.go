// Package hooks installs and uninstalls the hooks of git and of agents, by name. Its sub-packages implement the hooks.
package hooks

import (
	"cmp"
	"path/filepath"
	"slices"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/hooks/agenthook"
	"majordomus/internal/hooks/githook"
	"majordomus/usage"
	"majordomus/usage/agents"
)

// Git is the name of git's hooks.
const Git = "git"

// NeedsTrust means that an agent ignores its hooks until the user trusts them.
const NeedsTrust finding.Code = "hook_needs_trust"

// ListNames returns the names that [Install] accepts.
func ListNames() []string { return append([]string{Git}, agenthook.ListAgents()...) }

// Result is the result of installing or uninstalling hooks.
type Result struct {
	Files    []File            `json:"files"`
	Findings []finding.Finding `json:"findings"`
}

// File is a file that calls a hook, or did before it was uninstalled.
type File struct {
	// Name is "git" or an agent's name. Hook is the name of a git hook.
	Name string `json:"name"`
	Hook string `json:"hook,omitempty"`
	// Path is relative to the repository root if it is under it, and otherwise absolute.
	Path    string `json:"path"`
	Changed bool   `json:"changed"`
	// Shared is true if the file is in the work tree, so that a commit shares it with the team.
	Shared bool `json:"shared"`
}

// Install installs the hooks in names or, if names is empty, those of git and of the
// detected agents. With an error, it also returns the changes that it made.
func Install(repo *app.Repo, names []string) (Result, error) {
	if len(names) == 0 {
		names = append([]string{Git}, agenthook.DetectAgents(repo.Repository.Root, repo.Env.Home())...)
	}
	result, err := editHooks(repo, names, githook.Install, agenthook.Install)
	result.addTrustNotices()
	if err != nil || !slices.Contains(names, Git) {
		return result, err
	}
	findings, err := githook.CheckRemote(repo)
	result.Findings = append(result.Findings, findings...)
	return result, err
}

// InstallForUser installs the hooks of the agents in names or, if names is empty, of the detected agents, in the user's settings.
func InstallForUser(home usage.Home, names []string) (result Result, err error) {
	if len(names) == 0 {
		names = agenthook.DetectAgents("", home)
	}
	if len(names) == 0 {
		return result, finding.Errorf("the home directory has no directory of an agent that supports hooks").
			WithFix("name the agent: majordomus hooks install --user " + agenthook.ListAgents()[0])
	}
	err = result.editAgents(agenthook.Scope{Home: home}, names, agenthook.Install)
	result.addTrustNotices()
	return result, err
}

// UninstallForUser removes the hooks of the agents in names or, if names is empty, of all agents, from the user's settings.
func UninstallForUser(home usage.Home, names []string) (result Result, err error) {
	if len(names) == 0 {
		names = agenthook.ListAgents()
	}
	err = result.editAgents(agenthook.Scope{Home: home}, names, agenthook.Uninstall)
	return result, err
}

func (r *Result) addTrustNotices() {
	for _, file := range r.Files {
		if hooks := agents.Find(file.Name).Hooks; file.Changed && hooks != nil && hooks.Trust != nil {
			r.Findings = append(r.Findings, finding.Finding{
				Level: finding.Info, Code: NeedsTrust, Subject: file.Name, Message: hooks.Trust.Message, Fix: hooks.Trust.Fix,
			})
		}
	}
}

// Uninstall removes the hooks in names or, if names is empty, all hooks.
func Uninstall(repo *app.Repo, names []string) (Result, error) {
	if len(names) == 0 {
		names = ListNames()
	}
	return editHooks(repo, names, githook.Uninstall, agenthook.Uninstall)
}

type (
	gitEditor   func(*app.Repo) ([]githook.Edit, []finding.Finding, error)
	agentEditor func(scope agenthook.Scope, name string) (path string, changed bool, err error)
)

// editHooks continues after a file that cannot be edited, and returns the first error.
func editHooks(repo *app.Repo, names []string, editGit gitEditor, editAgent agentEditor) (result Result, firstErr error) {
	if _, err := repo.Repository.LoadWorkTree(); err != nil {
		return result, err
	}
	if slices.Contains(names, Git) {
		var edits []githook.Edit
		edits, result.Findings, firstErr = editGit(repo)
		for _, edit := range edits {
			path := edit.Path
			if relative, err := filepath.Rel(repo.Repository.Root, path); err == nil && filepath.IsLocal(relative) {
				path = relative
			}
			result.Files = append(result.Files, File{Git, edit.Hook, filepath.ToSlash(path), edit.Changed, edit.Tracked})
		}
	}
	err := result.editAgents(agenthook.Scope{Root: repo.Repository.Root}, names, editAgent)
	return result, cmp.Or(firstErr, err)
}

func (r *Result) editAgents(scope agenthook.Scope, names []string, editAgent agentEditor) (firstErr error) {
	for _, name := range agenthook.ListAgents() {
		if !slices.Contains(names, name) {
			continue
		}
		path, changed, err := editAgent(scope, name)
		firstErr = cmp.Or(firstErr, err)
		if err == nil {
			r.Files = append(r.Files, File{Name: name, Path: path, Changed: changed, Shared: scope.Root != ""})
		}
	}
	return firstErr
}
