package agenthook

import (
	"os"
	"time"
)

// IsInstalledBefore reports whether the agent's hooks are installed in scope, in a file that was last modified before timestamp.
func IsInstalledBefore(scope Scope, agentName string, timestamp time.Time) (bool, error) {
	isInstalled, err := IsInstalled(scope, agentName)
	if err != nil || !isInstalled {
		return false, err
	}
	file, err := findTarget(scope, agentName)
	if err != nil {
		return false, err
	}
	info, err := os.Stat(resolvePath(scope.Root, file.path))
	return err == nil && info.ModTime().Before(timestamp), err
}
