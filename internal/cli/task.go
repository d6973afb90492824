package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

func newBriefCommand(inv *invocation) *cobra.Command {
	var oneLine bool
	cmd := &cobra.Command{
		Use: "brief [ID]", Short: "Show a task's requirements and remaining budgets",
		Long: "Show a task's requirements, outstanding work and remaining budgets, including usage that is\n" +
			"not recorded yet. It never refuses. ID defaults to the current branch's task.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: inv.completeIssueID,
	}
	printLine := newPrintAction(inv, (*render.Printer).PrintBriefLine, withOptionalArg(app.BuildStatusLine))
	printBrief := newPrintAction(inv, (*render.Printer).PrintBrief, withOptionalArg(app.BuildBrief))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if oneLine {
			return printLine(cmd, args)
		}
		return printBrief(cmd, args)
	}
	cmd.Flags().BoolVar(&oneLine, "line", false, "print one line, for a status line")
	return cmd
}

func newFinishCommand(inv *invocation) *cobra.Command {
	var options app.FinishOptions
	var outcome string
	cmd := &cobra.Command{
		Use: "finish [ID]", Short: "Record a task's usage, evaluate it, and mark its issue as done",
		Long: "Record a task's pending usage and evaluate it as the merge check will. If it passes, its issue is\n" +
			"marked as done; if it is refused, the issue is unchanged. ID defaults to the current branch's task.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: inv.completeIssueID,
		PreRunE: func(*cobra.Command, []string) error {
			options.Outcome = ledger.Outcome(strings.ToLower(outcome))
			if !slices.Contains([]ledger.Outcome{ledger.Completed, ledger.Partial, ledger.Blocked, ledger.Failed}, options.Outcome) {
				return argumentErrorf("unknown outcome %q; choose from completed, partial, blocked, failed", outcome)
			}
			return nil
		},
		RunE: newPrintAction(inv, (*render.Printer).PrintFinish, func(repo *app.Repo, args []string) (result.Finish, error) {
			options.Task = getOptionalArg(args)
			finished, err := app.FinishTask(repo, options)
			inv.setExitCode(finished.Evaluation)
			return finished, err
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Check, "check", false, "evaluate without writing anything")
	flags.BoolVar(&options.Verify, "verify", false, "run the issue's validation commands first")
	flags.BoolVar(&options.Yes, "yes", false, "with --verify, run destructive commands without confirmation")
	flags.StringVar(&outcome, "outcome", string(ledger.Completed), "`OUTCOME` to record; partial, blocked and failed leave the issue open")
	return cmd
}

func newPlanDoneCommand(inv *invocation) *cobra.Command {
	cmd := newFinishCommand(inv)
	cmd.Use = "done [ID]"
	cmd.Short = "Alias for finish"
	return cmd
}

func newRunCommand(inv *invocation) *cobra.Command {
	var options app.RunOptions
	cmd := &cobra.Command{
		Use: "run [--task ID] [--max-cost USD] [--max-tokens N] -- AGENT...", Short: "Run an agent, and stop it at the limit",
		Long: "Run an agent, monitor its logs, and record its usage. If it exceeds a limit set by a flag, or a\n" +
			"policy limit in refuse mode, its process group is terminated and the exit code is 10. Otherwise the\n" +
			"exit code is the agent's. The agent keeps standard output, so the summary goes to standard error.",
		Example: "  majordomus run --max-cost 5 -- claude -p \"fix the failing test\"\n" +
			"  majordomus run --task I0002 -- codex exec \"work on I0002\"",
		DisableFlagsInUseLine: true,
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if len(args) == 0 {
			return argumentErrorf("specify the agent command after --")
		}
		options.Command = args
		options.Headless = !isTerminal(inv.Stdout)
		options.Limits, err = parseRunLimits(cmd)
		return err
	}
	cmd.RunE = inv.withRepo(func(repo *app.Repo, _ []string) error {
		run, err := app.RunAgent(repo, options)
		if err != nil {
			return err
		}
		inv.exitCode = run.ExitCode
		if run.Refused {
			inv.exitCode = exitRefused
		}
		if inv.format == jsonFormat {
			return wrapWriteError(render.WriteJSON(inv.Stderr, run))
		}
		inv.printStderr(func(p *render.Printer) { p.PrintRun(run) })
		return nil
	})
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.Task, "task", "", "charge the run to the task `ID` instead of the current branch's")
	flags.String("max-cost", "", "stop once this run has cost more than `USD`")
	flags.String("max-tokens", "", "stop once this run has used more than `N` tokens, cache reads included")
	_ = cmd.RegisterFlagCompletionFunc("task", inv.completeIssueID)
	return cmd
}

func parseRunLimits(cmd *cobra.Command) (limits []policy.Limit, err error) {
	for _, limit := range []policy.Limit{{Name: "max-tokens", Measure: policy.Tokens}, {Name: "max-cost", Measure: policy.Dollars}} {
		flag := cmd.Flag(limit.Name)
		if !flag.Changed {
			continue
		}
		limit.Name = "--" + limit.Name
		limit.Mode = policy.Refuse
		if limit.Max, err = limit.Measure.Parse(flag.Value.String()); err != nil {
			return nil, argumentErrorf("%s: %w", limit.Name, err)
		}
		if limit.Max.IsZero() {
			return nil, argumentErrorf("%s must be greater than zero; omit it for no limit", limit.Name)
		}
		limits = append(limits, limit)
	}
	return limits, nil
}
