package cli

import (
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/schemas"
)

func newPricesCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "prices [MODEL]", Short: "Show a model's rates and their source",
		Long: "Show every rate of MODEL, or the current standard rate of each model. The policy's prices override\n" +
			"the built-in list. A model that is in neither is unpriced, and the exit code is 12.",
		Example: "  majordomus prices\n  majordomus prices claude-sonnet-4-5",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			prices, err := app.ExplainPrices(inv.buildEnv(), getOptionalArg(args))
			if err != nil {
				return err
			}
			return printResult(inv, prices, (*render.Printer).PrintPrices)
		},
	}
}

func newSchemaCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "schema [NAME]", Short: "Print the JSON Schema of a file or a result, or list them",
		Args: cobra.MaximumNArgs(1), ValidArgs: schemas.ListNames(),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return printResult(inv, schemas.ListNames(), (*render.Printer).PrintLines)
			}
			text, found := schemas.ReadSchema(strings.ToLower(args[0]))
			if !found {
				return argumentErrorf("unknown schema %q; choose from %s", args[0], strings.Join(schemas.ListNames(), ", "))
			}
			return inv.writeStdout(text)
		},
	}
}

func newVersionCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return printResult(inv, result.Version{Version: getVersion(), LedgerFormat: ledger.Version}, (*render.Printer).PrintVersion)
		},
	}
}

// release is the version of a release build. The linker sets it.
var release string

func getVersion() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
