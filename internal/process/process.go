// Package process runs a command so that it can be terminated together with its
// descendants. As under a shell, it controls the terminal and receives our signals.
package process

import "time"

// Terminate asks all processes in g to terminate, kills those that remain after
// gracePeriod, waits for the command to exit, and restores the terminal.
func (g *Group) Terminate(gracePeriod time.Duration) {
	const pollInterval = 20 * time.Millisecond
	g.requestExit()
	for deadline := time.Now().Add(gracePeriod); g.isAlive() && time.Now().Before(deadline); {
		time.Sleep(pollInterval)
	}
	g.killAll()
	<-g.Done
	g.restoreTerminal()
}
