package agenthook

import (
	"bytes"
	"os"
	"path/filepath"

	"majordomus/internal/app"
	"majordomus/internal/monitor"
	"majordomus/policy"
)

// hasUserHook may return a false positive, because it does not parse the user's settings.
func hasUserHook(agentName string, env app.Env) bool {
	settings, err := findTarget(Scope{Home: env.Home()}, agentName)
	if err != nil {
		return false
	}
	data, _ := settings.readFile()
	return bytes.Contains(data, []byte("majordomus"))
}

// shouldHandle returns false for the user's hook in a repository without a policy.
// If an agent calls both the user's and the project's hook, it returns true only for the first.
func shouldHandle(call *hookCall, isUserLevel bool, env app.Env) bool {
	if !isUserLevel && !hasUserHook(call.hookName, env) {
		return true
	}
	dir := call.input.Dir
	repository, err := openSessionRepository(dir, env.Environ)
	if err != nil {
		return !isUserLevel || hasPolicyFile(dir) // HandleEvent reports the error.
	}
	defer repository.Close()
	if isUserLevel && !repository.HasPolicy() {
		return false
	}
	return monitor.ClaimEvent(repository.StateDir, call.payload, isUserLevel)
}

// hasPolicyFile reports whether dir or one of its ancestors has a policy on disk.
func hasPolicyFile(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, policy.Path))
	return err == nil || dir != filepath.Dir(dir) && hasPolicyFile(filepath.Dir(dir))
}
