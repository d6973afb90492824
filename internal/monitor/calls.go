package monitor

import "path/filepath"

// HasCalledHook reports whether the session with id has called an agent hook in the clone whose state is in stateDir.
func HasCalledHook(stateDir, id string) bool {
	shared := sharedState{dir: filepath.Join(stateDir, "agents")}
	return shared.hasSession(id)
}
