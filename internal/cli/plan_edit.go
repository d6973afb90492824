package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/load"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/issues"
)

func newPlanStartCommand(inv *invocation) *cobra.Command {
	var resume bool
	cmd := &cobra.Command{
		Use: "start ID", Short: "Start a task, and charge this branch's usage to it",
		Long: "Mark a READY issue as started, and charge this branch's usage to it until it is finished.\n" +
			"Without a plan, any name is accepted, even on the default branch.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeIssueID,
		RunE: newPrintAction(inv, (*render.Printer).PrintStart, func(repo *app.Repo, args []string) (result.Start, error) {
			return app.StartTask(repo, args[0], resume)
		}),
	}
	cmd.Flags().BoolVar(&resume, "resume", false, "resume a started issue, and charge this branch's unrecorded usage to it")
	return cmd
}

func newPlanVerifyCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "verify ID", Short: "Mark an issue as implemented, with evidence pending",
		Long: "Mark an ACTIVE issue as verified, which sets its status to VERIFY. It runs no command:\n" +
			"\"finish --verify\" runs the issue's validation, and \"plan evidence --run\" one command.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeIssueID,
		RunE: newPrintAction(inv, (*render.Printer).PrintPlanEdit, withOptionalArg(app.VerifyIssue)),
	}
}

func newPlanCancelCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "cancel ID", Short: "Cancel an issue or a milestone",
		Long: "Mark an issue or a milestone as cancelled. The task's usage stays in the ledger,\n" +
			"and the branch that \"plan start\" bound to it is unbound.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeRecordID,
		RunE: newPrintAction(inv, (*render.Printer).PrintPlanEdit, withOptionalArg(app.CancelTask)),
	}
}

func newPlanReopenCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "reopen ID", Short: "Reopen a finished or cancelled issue, or a cancelled milestone",
		Long: "Remove the marks of completion, verification and cancellation from a record. Its usage and\n" +
			"evidence stay. If that would make the plan invalid, it changes nothing and exits with 10.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeRecordID,
		RunE: inv.newPlanEditAction(withOptionalArg(app.ReopenRecord)),
	}
}

func newPlanEvidenceCommand(inv *invocation) *cobra.Command {
	var evidence issues.Evidence
	var commandToRun string
	cmd := &cobra.Command{
		Use: "evidence ID", Short: "Record the evidence that an issue or a milestone requires",
		Long: "Add an evidence entry to a record, with the time and the commit. The entry needs something\n" +
			"verifiable: a command to run now, a command that was already run, an artifact or a URL.\n" +
			"A failed run is recorded, does not satisfy the requirement, and exits with 10.",
		Example: "  majordomus plan evidence I0002 --covers tests --type test --run 'go test ./...'\n" +
			"  majordomus plan evidence I0002 --covers design --type artifact --artifact docs/cart.md",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeRecordID,
		PreRunE: func(*cobra.Command, []string) error {
			if evidence.Command != "" && strings.TrimSpace(evidence.Result) == "" {
				return argumentErrorf("--command requires --result; to run the command now, use --run")
			}
			evidence.Command = cmp.Or(commandToRun, evidence.Command)
			defaultType := "artifact"
			if evidence.Command != "" {
				defaultType = "test"
			}
			evidence.Type = strings.ToLower(cmp.Or(evidence.Type, defaultType))
			return nil
		},
		RunE: newPrintAction(inv, (*render.Printer).PrintPlanEdit, func(repo *app.Repo, args []string) (result.PlanEdit, error) {
			edited, err := app.AddEvidence(repo, args[0], evidence, commandToRun != "")
			if err == nil && !edited.Evidence.CoversToken {
				inv.exitCode = exitRefused
			}
			return edited, err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&evidence.Covers, "covers", "", "the `TOKEN` of evidence_required that it covers (default: the only one)")
	flags.StringVar(&evidence.Type, "type", "", "its `KIND`: "+strings.Join(issues.ListEvidenceTypes(), ", ")+
		" (default: test for a command, else artifact)")
	flags.StringVar(&commandToRun, "run", "", "run `COMMAND` at the repository root, and record its exit code")
	flags.StringVar(&evidence.Command, "command", "", "a `COMMAND` that was already run; requires --result")
	flags.StringVar(&evidence.Result, "result", "", "the result, as `TEXT`")
	flags.StringVar(&evidence.Artifact, "artifact", "", "the `PATH` of a file with the evidence")
	flags.StringVar(&evidence.URL, "url", "", "the `URL` of a page with the evidence")
	flags.StringVar(&evidence.Commit, "commit", "", "the `COMMIT` that the evidence applies to (default: HEAD)")
	cmd.MarkFlagsOneRequired("run", "command", "artifact", "url")
	for _, flag := range []string{"command", "result", "commit"} {
		cmd.MarkFlagsMutuallyExclusive("run", flag)
	}
	registerChoices(cmd, "type", issues.ListEvidenceTypes())
	_ = cmd.RegisterFlagCompletionFunc("covers", func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return inv.completeFromPlan(func(plan *load.Plan) ([]string, error) {
			issue, err := plan.FindIssue(getOptionalArg(args))
			return cmp.Or(issue, &issues.Issue{}).EvidenceRequired, err
		})(cmd, args, prefix)
	})
	return cmd
}
