package cli

import (
	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/render"
)

func newExplainCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "explain [TASK]", Short: "Show why a task cost what it did",
		Long: "Show a task's cost by token kind, session and model, and what drove it: cache rebuilds, large\n" +
			"contexts, sub-agents or the model. It includes usage that is not recorded yet. TASK defaults to the\n" +
			"current branch's task.",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: inv.completeIssueID,
		RunE: newPrintAction(inv, (*render.Printer).PrintExplanation, withOptionalArg(app.ExplainTask)),
	}
}
