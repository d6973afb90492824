package app

import (
	"errors"
	"io"
	"io/fs"
	"os/exec"
	"slices"

	"majordomus/internal/evaluate"
	"majordomus/internal/ingest"
	"majordomus/internal/process"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
)

// GateOptions describes the action to evaluate.
type GateOptions struct {
	Task   string        // empty for the current task
	Action ledger.Action // the class, key, cost, tokens, bindings and counters
	// Schedule, AgentTier and Silent may raise the action's tier.
	Schedule, AgentTier string
	Silent              bool
	Command             []string // is fingerprinted and assessed for risk, but never stored
	DryRun              bool     // evaluates without recording
}

// GateAction decides whether an action may start, and records the decision in the same transaction.
// If the decision cannot be recorded, the action is refused.
func GateAction(repo *Repo, options GateOptions) (gated result.Gate, err error) {
	gated = result.Gate{Action: options.Action.Class, DryRun: options.DryRun}
	request := evaluate.ActionRequest{Action: options.Action, Risk: options.computeRisk(policy.Class{})}
	request.Action.Actor, err = repo.readActor()
	if err != nil {
		return gated, err
	}
	if len(options.Command) > 0 {
		request.Action.Command = policy.ComputeFingerprint(options.Command...)
	}
	mode := state.Write
	isRecording := false
	if options.DryRun {
		mode = state.Read
	}
	err = repo.withTransaction(transactionOptions{Mode: mode}, func(tx *Transaction) (err error) {
		if err := tx.Ingester.SyncUsage(); err != nil {
			return err
		}
		request.Task, err = tx.Workspace.ResolveTaskOrKey(options.Task)
		if err != nil {
			return err
		}
		inputs, change, err := tx.loadCommittedChange(request.Task)
		if err != nil {
			return err
		}
		gated.Task = request.Task.String()
		request.Risk = options.computeRisk(inputs.Policy.FindClass(options.Action.Class))
		if options.Action.Class == policy.FinishClass {
			taskRisk, err := evaluate.ComputeFinishRisk(inputs, change, request.Task)
			if err != nil {
				return err
			}
			request.Risk = request.Risk.Merge(taskRisk)
		}
		inputs.Findings = append(tx.Ingester.Summary.ListUnparsedFindings(), inputs.Findings...)
		gated.Evaluation, err = evaluate.Gate(inputs, change, request)
		if err != nil || options.DryRun || gated.DecisionEvent == nil {
			return err
		}
		isRecording = true
		flushed, err := tx.Flusher.FlushTask(request.Task)
		if err != nil {
			return err
		}
		written, err := flushEvent(tx, *gated.DecisionEvent)
		gated.WrittenPaths = slices.Concat(flushed.WrittenPaths, written)
		return err
	})
	if err != nil && !options.DryRun && (isRecording || !isStoreWritable(repo)) {
		gated.Evaluation = evaluate.Unrecorded(request, err)
		gated.WrittenPaths = nil
		err = nil
	}
	for i, f := range gated.Findings {
		if options.DryRun && f.Code == result.ActionPending && gated.DecisionEvent != nil {
			gated.Findings[i].Fix = "to submit the request, run this again without --dry-run"
		}
	}
	gated.TierReasons = request.Risk.Reasons
	return gated, err
}

func (o GateOptions) computeRisk(class policy.Class) policy.Risk {
	return policy.AssessActionRisk(class, o.Schedule, o.Silent, o.AgentTier, o.Command)
}

func isStoreWritable(repo *Repo) bool {
	return state.With(repo.Repository.StateDir, state.Write, repo.Env.Warn, func(*state.Store) error { return nil }) == nil
}

// flushEvent writes event as a segment of its own. If the write fails, it also removes the segment from the store,
// so that a refused action is not charged.
func flushEvent(tx *Transaction, event ledger.Event) (written []string, err error) {
	event = tx.Workspace.Origins.LabelEvent(event)
	files, err := ingest.EncodeEvents(event)
	if err != nil {
		return nil, err
	}
	flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Events: []ledger.Event{event}})
	if err != nil {
		tx.Store.Flushed.Remove(files...)
		return nil, errors.Join(err, tx.Store.Commit())
	}
	return flushed.WrittenPaths, nil
}

// RunGatedCommand runs the command of an allowed action and records its exit code.
// It holds no lock while the command runs, because the command may be slow or invoke majordomus.
func RunGatedCommand(repo *Repo, gated *result.Gate, command []string, stdout io.Writer) {
	action := *gated.DecisionEvent.Action
	action.Exit = runCommand(repo.Env, command, stdout)
	gated.ExitCode = new(action.Exit)
	kind := ledger.ExecutionCompleted
	if action.Exit != 0 {
		kind = ledger.ExecutionFailed
	}
	err := withReopenedTransaction(repo.Env, state.Write, func(tx *Transaction) error {
		event := ledger.NewEvent(kind, gated.DecisionEvent.GetTask(), tx.Now)
		event.Action = &action
		flushed, err := tx.Flusher.Flush(ingest.FlushOptions{Events: []ledger.Event{event}})
		gated.WrittenPaths = append(gated.WrittenPaths, flushed.WrittenPaths...)
		return err
	})
	if err != nil {
		repo.Env.Warn("the command ran and is charged, but its outcome was not recorded: " + err.Error())
	}
}

// runCommand runs command and returns its exit code, as a shell would. Its warnings never include command.
func runCommand(env Env, command []string, stdout io.Writer) int {
	const exitNotExecutable, exitNotFound = 126, 127
	cmd := env.newCommand(command[0], command[1:]...)
	cmd.Stdout = stdout
	group, err := process.Start(cmd)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		env.Warn("the command after -- was not found; check its spelling and the PATH")
		return exitNotFound
	} else if err != nil {
		env.Warn("the command after -- could not be started; check that it is executable")
		return exitNotExecutable
	}
	defer group.Close()
	<-group.Done
	return group.ExitCode
}
