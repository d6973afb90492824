//go:build unix

package process

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Group is a running command and the process group that it leads.
type Group struct {
	Done     chan struct{} // closed when the command has exited
	ExitCode int           // valid after Done: the exit code, or 128 plus the terminating signal

	pid      int
	terminal *os.File // nil without a controlling terminal
	// terminalState is nil until this process has been in the foreground.
	terminalState *term.State
	signals       chan os.Signal
}

// Start starts cmd, whose standard streams must be files. Until [Group.Close],
// signals are forwarded to the group and do not terminate this process.
func Start(cmd *exec.Cmd) (*Group, error) {
	g := &Group{Done: make(chan struct{}), signals: make(chan os.Signal, 8)}
	g.terminal, _ = os.OpenFile("/dev/tty", os.O_RDWR, 0)
	g.saveTerminal()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.getForegroundGroup() == syscall.Getpgrp() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: true, Ctty: int(g.terminal.Fd())}
	}
	for _, forwarded := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH} {
		if !signal.Ignored(forwarded) { // a signal ignored by nohup must stay ignored in the child
			signal.Notify(g.signals, forwarded)
		}
	}
	err := cmd.Start()
	// SIGTTOU would stop this process, now in the background, when it writes to or reclaims the terminal.
	signal.Ignore(unix.SIGTTOU)
	if err != nil {
		if cmd.SysProcAttr.Foreground {
			g.transferTerminal(g.getForegroundGroup(), syscall.Getpgrp())
		}
		g.Close()
		return nil, err
	}
	g.pid = cmd.Process.Pid
	go func() {
		for received := range g.signals {
			_ = unix.Kill(-g.pid, received.(syscall.Signal))
		}
	}()
	go g.waitForExit()
	return g, nil
}

// Close stops forwarding signals.
func (g *Group) Close() {
	signal.Stop(g.signals)
	close(g.signals)
	_ = g.terminal.Close()
}

func (g *Group) waitForExit() {
	defer close(g.Done)
	defer g.transferTerminal(g.pid, syscall.Getpgrp())
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(g.pid, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			g.ExitCode = 1
			return
		case status.Stopped():
			g.suspendJob(status.StopSignal())
		case status.Signaled():
			g.ExitCode = 128 + int(status.Signal())
			g.transferTerminal(g.pid, syscall.Getpgrp())
			g.restoreTerminal()
			return
		default:
			g.ExitCode = status.ExitStatus()
			return
		}
	}
}

// suspendJob stops this process's job after the command was stopped, so that the
// shell notices, and resumes the command when the shell resumes the job.
func (g *Group) suspendJob(stopSignal syscall.Signal) {
	if g.terminal == nil {
		return // the sender of stopSignal will send SIGCONT
	}
	ownGroup := syscall.Getpgrp()
	needsTerminal := stopSignal == unix.SIGTTIN || stopSignal == unix.SIGTTOU
	if !needsTerminal || g.getForegroundGroup() != ownGroup {
		g.transferTerminal(g.pid, ownGroup)
		continued := make(chan os.Signal, 1)
		signal.Notify(continued, unix.SIGCONT)
		defer signal.Stop(continued)
		// In an orphaned process group the kernel discards SIGTSTP, and the select times out.
		_ = unix.Kill(0, unix.SIGTSTP)
		select {
		case <-continued:
		case <-time.After(time.Second):
		}
	}
	g.saveTerminal()
	g.transferTerminal(ownGroup, g.pid)
	_ = unix.Kill(-g.pid, unix.SIGCONT)
}

// getForegroundGroup returns the foreground process group of the terminal, or -1.
func (g *Group) getForegroundGroup() int {
	if g.terminal == nil {
		return -1
	}
	group, err := unix.IoctlGetInt(int(g.terminal.Fd()), unix.TIOCGPGRP)
	if err != nil {
		return -1
	}
	return group
}

// transferTerminal makes toGroup the foreground process group if fromGroup currently is.
func (g *Group) transferTerminal(fromGroup, toGroup int) {
	if g.getForegroundGroup() == fromGroup {
		_ = unix.IoctlSetPointerInt(int(g.terminal.Fd()), unix.TIOCSPGRP, toGroup)
	}
}

func (g *Group) requestExit() {
	_ = unix.Kill(-g.pid, unix.SIGTERM)
	_ = unix.Kill(-g.pid, unix.SIGCONT)
}

func (g *Group) isAlive() bool { return unix.Kill(-g.pid, 0) == nil }

func (g *Group) killAll() { _ = unix.Kill(-g.pid, unix.SIGKILL) }
