package doctor

import (
	"fmt"
	"slices"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/hooks/agenthook"
)

// UnmonitoredSession means that a session spent without calling its agent's hook, so no limit could stop it.
const UnmonitoredSession finding.Code = "session_without_hook"

// checkSessions names the last week's sessions that called no hook, of each agent that supports hooks.
// It warns only if one of them spent after the agent's hooks were installed.
// If the agent has never called a hook, checkAgentHooks has the warning.
func (c *checker) checkSessions() error {
	sessions, err := app.ListUnmonitoredSessions(c.repo, 7*24*time.Hour)
	if err != nil {
		return err
	}
	for _, name := range agenthook.ListAgents() {
		own := slices.DeleteFunc(slices.Clone(sessions), func(session app.UnmonitoredSession) bool { return session.Agent != name })
		if len(own) == 0 {
			continue
		}
		var descriptions []string
		for _, session := range own {
			descriptions = append(descriptions, session.ID+" with "+session.Amount)
		}
		message := fmt.Sprintf("%s of %s spent without calling a hook in the last 7 days: %s",
			finding.FormatCount(len(own), "session"), name, finding.FormatList(descriptions, 3))
		_, wasCalled := agenthook.ReadLastCallTime(c.repo.Repository.StateDir, name)
		level := finding.Info
		if wasCalled && c.wasInstalledAt(name, own[0].LastRequest.Time()) {
			level = finding.Warn
		}
		c.addFinding(level, UnmonitoredSession, name, message,
			"their usage is counted, but no limit could stop them; start "+name+" in the root of a worktree that has its hooks")
	}
	return nil
}

// wasInstalledAt reports whether the agent's hooks are installed in a settings file that is older than timestamp.
func (c *checker) wasInstalledAt(agentName string, timestamp time.Time) bool {
	scopes := []agenthook.Scope{{Root: c.repo.Repository.Root}}
	if home := c.repo.Env.Home(); home.Dir != "" {
		scopes = append(scopes, agenthook.Scope{Home: home})
	}
	return slices.ContainsFunc(scopes, func(scope agenthook.Scope) bool {
		isInstalled, _ := agenthook.IsInstalledBefore(scope, agentName, timestamp) // checkAgentHooks reports the error
		return isInstalled
	})
}
