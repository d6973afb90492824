package app

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/monitor"
	"majordomus/internal/process"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/policy"
	"majordomus/usage"
)

// RunOptions configures RunAgent.
type RunOptions struct {
	Task     string         // empty for the current task
	Limits   []policy.Limit // apply to this run only, in addition to the policy's
	Command  []string
	Headless bool // stdout is not a terminal, so it can be captured
}

// RunAgent runs an agent unless its budget is exhausted, terminates it when a limit refuses, and records its usage.
func RunAgent(repo *Repo, options RunOptions) (result.Run, error) {
	pollEnv := repo.Env
	pollEnv.Progress = nil // the agent owns the terminal
	run := &monitor.RunMonitor{
		Home: repo.Env.Home(), Warn: repo.Env.Warn, Limits: options.Limits,
		WithTransaction: func(mode state.Mode, fn func(*ingest.Workspace) error) error {
			return withReopenedTransaction(pollEnv, mode, func(tx *Transaction) error { return fn(tx.Workspace) })
		},
	}
	err := repo.withReadTransaction(func(tx *Transaction) (err error) {
		if options.Task != "" {
			run.Task, err = tx.Workspace.ResolveTaskOrKey(options.Task)
		}
		if err != nil {
			return err
		}
		return run.Start(tx.Workspace)
	})
	if err != nil || run.Result.Refused {
		return run.Result, err
	}
	cmd := buildAgentCommand(repo, options.Command, run.Task)
	if options.Headless {
		run.Output, err = monitor.NewOutputCapture(repo.Env.Stdout)
		if err != nil {
			return run.Result, err
		}
		defer run.Output.Close()
		cmd.Stdout = run.Output.Writer
	}
	agent, err := process.Start(cmd)
	if err != nil {
		return run.Result, finding.Errorf("cannot run %s: %w", options.Command[0], cmp.Or(errors.Unwrap(err), err)).
			WithFix("pass the agent's command line after --")
	}
	defer agent.Close()
	err = run.Wait(agent)
	return run.Result, err
}

func buildAgentCommand(repo *Repo, command []string, task usage.Task) *exec.Cmd {
	program := command[0]
	if filepath.Base(program) != program && !filepath.IsAbs(program) {
		program = filepath.Join(repo.Env.Dir, program)
	}
	cmd := repo.Env.newCommand(program, command[1:]...)
	workingDir, err := os.Getwd()
	if err != nil || workingDir != repo.Env.Dir {
		cmd.Env = append(cmd.Env, "PWD="+repo.Env.Dir)
	}
	if task.Name != "" {
		const attributesVariable = "OTEL_RESOURCE_ATTRIBUTES"
		escaped := strings.NewReplacer("%", "%25", ",", "%2C", "=", "%3D", " ", "%20").Replace(task.Name)
		cmd.Env = append(cmd.Env, monitor.TaskVariable+"="+task.Name, attributesVariable+"="+strings.TrimPrefix(repo.Env.Getenv(attributesVariable)+",majordomus.task="+escaped, ","))
	}
	return cmd
}
