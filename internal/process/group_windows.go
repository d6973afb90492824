package process

import (
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/windows"
)

// Group is a running command and the job object that contains its descendants.
type Group struct {
	Done     chan struct{} // closed when the command has exited
	ExitCode int           // valid after Done: the exit code

	job     windows.Handle
	signals chan os.Signal
}

// Start starts cmd, whose standard streams must be files. The console delivers
// Ctrl-C to it directly. Until [Group.Close], Ctrl-C does not terminate this process.
func Start(cmd *exec.Cmd) (*Group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &Group{Done: make(chan struct{}), job: job, signals: make(chan os.Signal, 1)}
	signal.Notify(g.signals, os.Interrupt)
	if err := cmd.Start(); err != nil {
		g.Close()
		return nil, err
	}
	if err := g.assignToJob(cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		g.Close()
		return nil, err
	}
	go func() {
		defer close(g.Done)
		_ = cmd.Wait()
		g.ExitCode = cmd.ProcessState.ExitCode()
	}()
	return g, nil
}

func (g *Group) assignToJob(pid int) error {
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(handle)
	return windows.AssignProcessToJobObject(g.job, handle)
}

// Close restores the default handling of Ctrl-C.
func (g *Group) Close() {
	signal.Stop(g.signals)
	_ = windows.CloseHandle(g.job)
}

// requestExit kills the job, because Windows cannot ask a process that shares our console to exit.
func (g *Group) requestExit() { g.killAll() }

// restoreTerminal does nothing: Windows shells set the console mode before each prompt.
func (g *Group) restoreTerminal() {}

// ListWorkingDirs returns nothing, because Windows has no interface for the working directory of another process.
func ListWorkingDirs() (descendantDirs, otherDirs []string) { return nil, nil }

func (g *Group) isAlive() bool {
	select {
	case <-g.Done:
		return false
	default:
		return true
	}
}

func (g *Group) killAll() { _ = windows.TerminateJobObject(g.job, 1) }
