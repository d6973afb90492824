// Package cli is the command line. Each command parses its flags, calls package app,
// and prints the result with package render. root.go lists every command.
package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

// Process is the input and output of one run of the program.
type Process struct {
	Args, Environ []string
	// Dir is the working directory. If it is empty, the operating system's is used.
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ForceColor enables colour although the streams are not terminals, because the caller forwards them to one.
	ForceColor bool
}

// Main runs the program with this process's arguments and streams, and returns its exit code.
func Main() int {
	return Run(Process{Args: os.Args[1:], Environ: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
}

// Run runs one command, and returns its exit code.
func Run(process Process) (exitCode int) {
	inv := &invocation{Process: process}
	defer func() {
		if panicValue := recover(); panicValue != nil {
			exitCode = inv.reportPanic(panicValue)
		}
	}()
	root := inv.newRootCommand()
	root.SetArgs(append([]string{}, process.Args...)) // cobra reads os.Args if given nil
	return inv.handleError(root.ExecuteC())
}

// NewCommandTree returns the root command, for generating manual pages and completions. Use [Run] to run a command.
func NewCommandTree() *cobra.Command {
	root := (&invocation{}).newRootCommand()
	root.InitDefaultCompletionCmd()
	return root
}

// Help lists the commands in the order of newRootCommand. cobra has only a global setting
// for that, and assigning it in Run would be a data race between concurrent runs.
func init() { cobra.EnableCommandSorting = false }

func (inv *invocation) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "majordomus",
		Short: "Check a repository's plan and its AI agents' spending before a merge",
		Long: "majordomus checks a repository's plan and its AI agents' spending before a merge.\n\n" +
			"Start with \"majordomus report\", which shows what each branch has cost,\nor with \"majordomus demo\".",
		Version: getVersion(), SilenceErrors: true, SilenceUsage: true, PersistentPreRunE: inv.applyGlobalFlags,
	}
	root.SetIn(inv.Stdin)
	root.SetOut(inv.Stdout)
	root.SetErr(inv.Stderr)
	root.SetVersionTemplate("majordomus {{.Version}}\n")
	printUsage := root.UsageFunc()
	root.SetUsageFunc(func(cmd *cobra.Command) error {
		// pflag prints "[=true|false]" after a flag whose value has the method IsBoolFlag, which the wrapper hides.
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() == "bool" {
				flag.Value = struct{ pflag.Value }{flag.Value}
			}
		})
		return printUsage(cmd)
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&inv.directoryFlag, "directory", "C", "", "run as if started in `DIR`")
	flags.StringVar(&inv.format, "format", "", "output `FORMAT`: text, json, markdown, or a command-specific format")
	flags.BoolVar(&inv.jsonFlag, "json", false, "short for --format json")

	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	addGroup("Common commands:",
		newReportCommand(inv), newExplainCommand(inv), newBriefCommand(inv), newFinishCommand(inv), newCheckCommand(inv), newCICommand(inv))
	addGroup("Setup:",
		newDemoCommand(inv),
		newInitCommand(inv),
		newParentCommand("hooks", "Install or remove the git and agent hooks", newHooksInstallCommand(inv), newHooksUninstallCommand(inv)),
		newDoctorCommand(inv),
	)
	addGroup("Plan, usage and budgets:",
		newParentCommand("plan", "Validate, inspect and update the plan",
			newPlanBlockedCommand(inv), newPlanCancelCommand(inv), newPlanDoneCommand(inv), newPlanEditCommand(inv), newPlanEvidenceCommand(inv),
			newPlanGraphCommand(inv), newPlanListCommand(inv), newPlanNewCommand(inv), newPlanNextCommand(inv),
			newPlanReadyCommand(inv), newPlanReopenCommand(inv), newPlanRoadmapCommand(inv), newPlanShowCommand(inv), newPlanStartCommand(inv),
			newPlanStatusCommand(inv), newPlanValidateCommand(inv), newPlanVerifyCommand(inv), newPlanWavesCommand(inv)),
		newParentCommand("usage", "Record agents' usage, and reconcile it with a bill",
			newUsageAssignCommand(inv), newUsageExportCommand(inv), newUsageImportCommand(inv),
			newUsageReconcileCommand(inv), newUsageServeCommand(inv)),
		newParentCommand("budget", "Manage exemptions, and suggest or backtest budgets",
			newBudgetBacktestCommand(inv), newBudgetExemptCommand(inv), newBudgetExemptionsCommand(inv), newBudgetSuggestCommand(inv)),
		newParentCommand("ledger", "Verify, list, restore and compact the usage ledger",
			newLedgerCompactCommand(inv), newLedgerLogCommand(inv), newLedgerRestoreCommand(inv), newLedgerVerifyCommand(inv)),
		newPricesCommand(inv),
	)
	addGroup("Agents and actions:", newRunCommand(inv), newHookCommand(inv), newGateCommand(inv), newApproveCommand(inv))
	const referenceGroupID = "Reference:"
	addGroup(referenceGroupID, newSchemaCommand(inv), newVersionCommand(inv))
	root.SetHelpCommandGroupID(referenceGroupID)
	root.SetCompletionCommandGroupID(referenceGroupID)
	replaceArgumentErrors(root)
	return root
}

// newParentCommand returns a command that only contains subcommands.
func newParentCommand(name, short string, subcommands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short}
	parent.AddCommand(subcommands...)
	// Without RunE, cobra answers an unknown subcommand with the help text and exit code 0.
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var names []string
		for _, subcommand := range subcommands {
			names = append(names, subcommand.Name())
		}
		if suggestion := finding.FindClosest(args[0], names); suggestion != "" {
			return argumentErrorf("%s has no command %q; did you mean %s?", name, args[0], suggestion)
		}
		return argumentErrorf("%s has no command %q", name, args[0])
	}
	return parent
}

// The exit codes. Users' scripts depend on them.
const (
	exitInvalidArguments = 2
	exitRefused          = 10
	exitCannotEvaluate   = 12
	exitInternalError    = 13
	exitPending          = 15
)

// argumentError reports an invalid command line.
type argumentError struct{ error }

func argumentErrorf(format string, args ...any) error {
	return argumentError{fmt.Errorf(format, args...)}
}

// setExitCode sets the exit code for the outcome of evaluation.
func (inv *invocation) setExitCode(evaluation result.Evaluation) {
	isWrongState := slices.ContainsFunc(evaluation.Findings, func(f finding.Finding) bool { return f.Code == app.WrongState })
	switch {
	case evaluation.Outcome == result.ApprovalRequired || isWrongState:
		inv.exitCode = exitPending
	case evaluation.Outcome == result.Refuse:
		inv.exitCode = exitRefused
	}
}

// handleError prints err unless it is nil, and returns the program's exit code.
func (inv *invocation) handleError(cmd *cobra.Command, err error) int {
	if err == nil {
		return inv.exitCode
	}
	_, isArgumentError := errors.AsType[argumentError](err)
	_, isStateError := errors.AsType[app.StateError](err)
	_, isFindingError := errors.AsType[*finding.Error](err)
	_, isPathError := errors.AsType[*fs.PathError](err)
	exitCode := exitInternalError
	switch {
	case isArgumentError || !inv.isParsed:
		message := strings.Join(strings.Fields(err.Error()), " ")
		err = &finding.Error{Message: message, Fix: cmd.CommandPath() + " --help"}
		exitCode = exitInvalidArguments
	case isStateError:
		exitCode = exitPending
	case isFindingError || isPathError:
		exitCode = exitCannotEvaluate
	}
	inv.printStderr(func(p *render.Printer) { p.PrintError(err) })
	return exitCode
}

func (inv *invocation) reportPanic(panicValue any) int {
	fmt.Fprintf(inv.Stderr, "majordomus: internal error; please report it with the following output\n%s\n%s",
		finding.Sanitize(fmt.Sprint(panicValue)), debug.Stack())
	return exitInternalError
}
