package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/hooks/agenthook"
	"majordomus/internal/hooks/githook"
	"majordomus/internal/logscan"
	"majordomus/usage/agents"
	"majordomus/usage/agents/claude"
)

// Finding codes for agents' logs.
const (
	LogsFound      finding.Code = "logs_found"      // names a log directory that is scanned
	NoLogs         finding.Code = "no_logs"         // no log directory exists, so no usage is collected
	ShortRetention finding.Code = "short_retention" // an agent deletes its logs within days
)

// checkAgentHooks relies on the marker file of each agent's last hook call, because starting an agent costs money.
func (c *checker) checkAgentHooks() {
	detectedAgents := agenthook.DetectAgents(c.repo.Repository.Root, c.repo.Env.Home())
	for _, name := range agenthook.ListAgents() {
		isInstalled, err := c.isHookInstalled(name)
		lastCallTime, wasCalled := agenthook.ReadLastCallTime(c.repo.Repository.StateDir, name)
		hooks := agents.Find(name).Hooks
		if !isInstalled && err == nil && wasCalled && hooks.Adapter != nil { // The agent also calls Claude Code's hook.
			isInstalled, _ = c.isHookInstalled(claude.Agent) // Claude Code's own finding has the error.
		}
		switch {
		case err != nil:
			c.findings = append(c.findings, finding.WithLocation(err, "", 0).ToFinding(finding.Fail, githook.HookNotCalled, name))
		case isInstalled && wasCalled:
			c.addFinding(finding.Info, githook.HookCalled, name, name+" last called majordomus at "+lastCallTime.Format(time.RFC3339), "")
		case isInstalled:
			fix := "start a new agent session here, then run: majordomus doctor"
			if hooks.Trust != nil {
				fix = hooks.Trust.DoctorFix + fix
			}
			c.addFinding(finding.Warn, githook.HookUntested, name, name+" has hooks installed, but has not called majordomus in this clone yet", fix)
		case slices.Contains(detectedAgents, name):
			consequence := "budgets are not enforced while it runs"
			if hooks.Adapter != nil && hooks.Adapter.FormatUsage != nil {
				consequence = "its usage is not recorded"
			}
			c.addFinding(finding.Warn, githook.HookMissing, name, name+" has no majordomus hooks here, so "+consequence, "majordomus hooks install "+name)
		}
	}
}

// isHookInstalled reports whether the project's or the user's settings of the agent call the hook.
func (c *checker) isHookInstalled(agentName string) (bool, error) {
	isInstalled, err := agenthook.IsInstalled(agenthook.Scope{Root: c.repo.Repository.Root}, agentName)
	if home := c.repo.Env.Home(); !isInstalled && err == nil && home.Dir != "" {
		return agenthook.IsInstalled(agenthook.Scope{Home: home}, agentName)
	}
	return isInstalled, err
}

func (c *checker) checkLogDirs() {
	const day = 24 * time.Hour
	const minRetention = 14 * day // The logs of a task must outlast a two-week absence.
	logDirs := logscan.ListLogDirs(c.repo.Env.Home())
	for _, logDir := range logDirs {
		message := fmt.Sprintf("%s has %s in %s", logDir.Source, finding.FormatCount(logDir.LogCount, "log"), logDir.Dir)
		retention := finding.FormatCount(int(logDir.Retention/day), "day")
		if logDir.Retention > 0 {
			message += ", retained for " + retention
		}
		c.addFinding(finding.Info, LogsFound, logDir.Source, message, "")
		if logDir.Retention > 0 && logDir.Retention < minRetention {
			c.addFinding(finding.Warn, ShortRetention, logDir.Source,
				logDir.Source+" deletes its logs after "+retention+", so usage that is not imported by then is lost",
				"set "+agents.Find(logDir.Source).RetentionSetting+" or more in its settings.json")
		}
	}
	if len(logDirs) == 0 {
		c.addFinding(finding.Warn, NoLogs, "usage", "no agent log directory was found, so no usage is collected on this machine",
			"set "+formatHomeVariables()+" to the agent's value, or pass the logs: majordomus usage import PATH")
	}
}

// formatHomeVariables returns the environment variables that relocate agents' logs, as "A, B or C".
func formatHomeVariables() string {
	var names []string
	for _, descriptor := range agents.ListWithLogs() {
		if descriptor.HomeVariable != "" {
			names = append(names, descriptor.HomeVariable)
		}
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
