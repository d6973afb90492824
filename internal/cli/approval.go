package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// gateFlags contains the flags of gate that need parsing.
type gateFlags struct {
	cost, tokens  string
	binds, counts []string
}

func newGateCommand(inv *invocation) *cobra.Command {
	var options app.GateOptions
	var rawFlags gateFlags
	cmd := &cobra.Command{
		Use: "gate CLASS [flags] [-- COMMAND...]", Short: "Authorize a costly or irreversible action, and record the decision",
		Long: "Decide whether an action may start, by the policy's classes, rules and limits, and record the\n" +
			"decision. It exits with 0 if allowed, 10 if denied and 15 if approval is pending.\n\n" +
			"COMMAND runs only if allowed, and its exit code is returned. It writes to standard output and the\n" +
			"decision goes to standard error; with --json the two are swapped.",
		Example: "  majordomus gate eval.run --cost 12 -- ./run-evals.sh\n" +
			"  majordomus gate deploy.production --bind build=\"$(git rev-parse HEAD)\" --dry-run",
		ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if err := rawFlags.parseOptions(cmd, args, &options); err != nil {
				cause := finding.WithLocation(err, "", 0)
				return argumentErrorf("%s", strings.TrimSuffix(cause.Message+"; "+cause.Fix, "; "))
			}
			return nil
		},
		RunE: inv.withRepo(func(repo *app.Repo, _ []string) error {
			decision, err := app.GateAction(repo, options)
			if err != nil {
				return err
			}
			inv.setExitCode(decision.Evaluation)
			if len(options.Command) == 0 || options.DryRun {
				return printResult(inv, decision, (*render.Printer).PrintGate)
			}
			return inv.runGatedCommand(repo, decision, options.Command)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Task, "task", "", "charge the task `ID` (default: the current branch's)")
	flags.StringVar(&options.Action.Key, "id", "", "idempotency `KEY`: a repeated request with no command is not charged again")
	flags.StringVar(&rawFlags.cost, "cost", "0", "the cost of the action, in `USD`")
	flags.StringVar(&rawFlags.tokens, "tokens", "0", "check whether `N` more tokens fit in the budget")
	flags.StringArrayVar(&rawFlags.binds, "bind", nil, "bind `NAME=VALUE`; only a fingerprint is stored; may be repeated")
	flags.StringArrayVar(&rawFlags.counts, "count", nil, "add `NAME=NUMBER` to a rule's counter; may be repeated")
	flags.StringVar(&options.Schedule, "schedule", "", "the action's `SCHEDULE`; every_minute or every_hour raises its risk tier")
	flags.BoolVar(&options.Silent, "silent", false, "the action runs unobserved, which raises its risk tier")
	flags.StringVar(&options.AgentTier, "agent-tier", "", "the `KIND` of agent that runs the action; reasoning raises its risk tier")
	flags.BoolVar(&options.DryRun, "dry-run", false, "decide without recording or running anything")
	_ = cmd.RegisterFlagCompletionFunc("task", inv.completeIssueID)
	return cmd
}

// runGatedCommand runs command if decision allows it, and prints decision. Standard output belongs
// to the command, except with --json, where it belongs to the decision.
func (inv *invocation) runGatedCommand(repo *app.Repo, decision result.Gate, command []string) error {
	commandStdout := inv.Stderr
	if inv.format != jsonFormat {
		commandStdout = inv.Stdout
		inv.printStderr(func(p *render.Printer) { p.PrintGate(decision) })
	}
	if decision.Outcome.IsAllowed() {
		app.RunGatedCommand(repo, &decision, command, commandStdout)
		inv.exitCode = *decision.ExitCode
	}
	if inv.format != jsonFormat {
		return nil
	}
	return printResult(inv, decision, (*render.Printer).PrintGate)
}

// parseOptions fills options from the command line. Its errors never quote a bound value or an argument of the
// command, which may be secret.
func (f gateFlags) parseOptions(cmd *cobra.Command, args []string, options *app.GateOptions) (err error) {
	if dashIndex := cmd.ArgsLenAtDash(); dashIndex >= 0 {
		args, options.Command = args[:dashIndex], args[dashIndex:]
		if len(options.Command) == 0 || options.Command[0] == "" {
			return finding.Errorf("missing command after --")
		}
	}
	if len(args) != 1 {
		return finding.Errorf("gate takes one class, such as deploy.staging").WithFix("put a command after --")
	}
	action := &options.Action
	action.Class = args[0]
	if err := policy.CheckClass(action.Class); err != nil {
		return err
	}
	const maxKeyBytes = 200
	if len(action.Key) > maxKeyBytes || finding.Sanitize(action.Key) != action.Key {
		return finding.Errorf("--id must be at most %d bytes of printable text", maxKeyBytes)
	}
	if action.Cost, err = policy.Dollars.Parse(f.cost); err != nil {
		return wrapFlagError("--cost", err)
	}
	if action.Tokens, err = parse.Count(f.tokens); err != nil {
		return wrapFlagError("--tokens", err)
	}
	if action.Bindings, err = policy.ParseBindings(f.binds); err != nil {
		return err
	}
	if action.Counters, err = policy.ParseCounters(f.counts); err != nil {
		return err
	}
	schedules := []string{"every_minute", "every_hour", "hourly", "every_day", "every_week", "every_month", "every_year"}
	if err := rejectTypo("--schedule", options.Schedule, schedules...); err != nil {
		return err
	}
	return rejectTypo("--agent-tier", options.AgentTier, "reasoning")
}

func wrapFlagError(flag string, err error) error {
	wrapped := finding.WithLocation(err, "", 0)
	wrapped.Message = flag + ": " + wrapped.Message
	return wrapped
}

// rejectTypo accepts any value except a misspelling of one of knownValues, which would silently lower the action's tier.
func rejectTypo(flag, value string, knownValues ...string) error {
	normalized := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(value))
	if suggestion := finding.FindClosest(normalized, knownValues); suggestion != "" && suggestion != normalized {
		return finding.Errorf("%s is %.40q", flag, value).WithFix("did you mean " + suggestion + "?")
	}
	return nil
}

func newApproveCommand(inv *invocation) *cobra.Command {
	var options app.ApproveOptions
	var reject, revoke bool
	cmd := &cobra.Command{
		Use: "approve [ID]", Short: "Sign a pending exemption, or grant or reject an approval request",
		Long: "With no ID, list pending approvals. With an ID, show it, then sign the exemption or grant the request.\n" +
			"The signing key is --key, else git's user.signingkey, else an approver's key in ssh-agent.\n" +
			"If the policy lists no approvers, a grant needs no key.",
		Example: "  majordomus approve\n  majordomus approve 3f2a9c1b04de --key ~/.ssh/id_ed25519",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: inv.withRepo(func(repo *app.Repo, args []string) error {
			if len(args) == 0 {
				if reject || revoke {
					return argumentErrorf("specify an exemption or request ID; majordomus approve lists them")
				}
				pending, err := app.ListPendingApprovals(repo)
				if err != nil {
					return err
				}
				return printResult(inv, pending, (*render.Printer).PrintPendingApprovals)
			}
			options.ID = args[0]
			options.KeyFile = inv.resolvePath(options.KeyFile)
			options.Answer = ledger.ApprovalGranted
			if reject {
				options.Answer = ledger.ApprovalRejected
			} else if revoke {
				options.Answer = ledger.ApprovalRevoked
			}
			options.Show = func(proposal result.Proposal) { inv.printStderr(func(p *render.Printer) { p.PrintProposal(proposal) }) }
			approved, err := app.Approve(repo, options)
			if err != nil {
				return err
			}
			inv.setExitCode(approved.Evaluation)
			return printResult(inv, approved, (*render.Printer).PrintApprove)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&reject, "reject", false, "reject a request, or delete an exemption's file")
	flags.BoolVar(&revoke, "revoke", false, "revoke an unused grant, or delete an exemption's file")
	flags.StringVar(&options.KeyFile, "key", "", "sign with the SSH key in `FILE`; a .pub file selects a key in ssh-agent")
	flags.BoolVar(&options.Yes, "yes", false, "skip the confirmation prompt")
	cmd.MarkFlagsMutuallyExclusive("reject", "revoke")
	return cmd
}
