package cli

import (
	"errors"
	"iter"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/otlpserver"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/usage"
	"majordomus/usage/agents/generic"
)

func newUsageImportCommand(inv *invocation) *cobra.Command {
	var options app.ImportOptions
	cmd := &cobra.Command{
		Use: "import [PATH...]", Short: "Record agents' usage in the ledger",
		Long: "Read agents' logs and write their usage to the ledger, in the work tree, for you to commit.\n" +
			"With no path it reads the agents' default log directories and records the current branch's tasks.\n" +
			"With paths (\"-\" is standard input) it records all their usage for this repository.",
		Annotations: map[string]string{eagerGCAnnotation: "yes"},
		Example:     "  majordomus usage import\n  majordomus usage import result.json --task I0002",
		RunE: inv.withRepo(func(repo *app.Repo, args []string) error {
			options.Paths = inv.resolvePaths(args)
			for i, directory := range options.ProjectDirs {
				// The logs can come from another operating system, whose absolute paths filepath does not recognise.
				if !strings.HasPrefix(directory, "/") && !strings.HasPrefix(directory, `\\`) && strings.Index(directory, ":") != 1 {
					options.ProjectDirs[i] = inv.resolvePath(directory)
				}
			}
			imported, err := app.ImportUsage(repo, options)
			if err != nil {
				return err
			}
			inv.printFindings(imported.Findings)
			return printResult(inv, imported, (*render.Printer).PrintImport)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.All, "all", false, "record every task of this repository")
	flags.StringVar(&options.Task, "task", "", "charge all usage in the paths to the task `ID`")
	flags.StringArrayVar(&options.ProjectDirs, "project-dir", nil, "treat `DIR` as this checkout (a moved directory, a container)")
	return cmd
}

func newUsageExportCommand(inv *invocation) *cobra.Command {
	var options app.ExportOptions
	var outputPath string
	cmd := &cobra.Command{
		Use: "export", Short: "Export usage as agent-neutral records",
		Long: "Write the branch's usage, recorded or not, one request per line. On import each request is counted\n" +
			"once, even with the agents' own logs. --format is jsonl (the default), csv or json (one array).",
		Example:     "  majordomus usage export -o spend.jsonl\n  majordomus usage export --all --format csv",
		Annotations: map[string]string{formatsAnnotation: "jsonl csv"}, Args: cobra.NoArgs,
		RunE: inv.withRepo(func(repo *app.Repo, _ []string) error {
			format := generic.Format(inv.format)
			switch {
			case inv.format == markdownFormat:
				return argumentErrorf("records cannot be exported as Markdown; choose from jsonl, csv, json")
			case inv.format == textFormat && strings.EqualFold(filepath.Ext(outputPath), ".csv"):
				format = generic.CSV
			case inv.format == textFormat:
				format = generic.JSONLines
			}
			exported, err := app.ExportUsage(repo, options, func(rows iter.Seq[usage.Request]) error {
				if outputPath == "" || outputPath == "-" {
					return wrapWriteError(generic.Write(inv.Stdout, format, rows))
				}
				if err := writeExportFile(inv.resolvePath(outputPath), format, rows); err != nil {
					return finding.Errorf("cannot write the records: %w", err).WithFix("set -o to a file in a writable directory")
				}
				return nil
			})
			if err != nil {
				return err
			}
			inv.printStderr(func(p *render.Printer) { p.PrintExport(exported, options.Task, options.All, outputPath) })
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Task, "task", "", "export the task `ID` instead of the current branch's")
	flags.BoolVar(&options.All, "all", false, "export every task")
	flags.StringVarP(&outputPath, "output", "o", "", "write to `FILE`, as CSV if it ends in .csv")
	cmd.MarkFlagsMutuallyExclusive("task", "all")
	return cmd
}

func newUsageAssignCommand(inv *invocation) *cobra.Command {
	var options app.AssignOptions
	var period periodFlags
	cmd := &cobra.Command{
		Use: "assign SESSION ID", Short: "Assign a session's requests to a task",
		Long: "Charge an agent's session to a task. SESSION is its id, or a unique prefix of the id.\n" +
			"Moving requests from another task writes an exemption, which requires approval like any other.\n" +
			"--since and --until select a part of the session.",
		Example: "  majordomus report --local --by session,task\n  majordomus usage assign 87b2d967 I0002\n  majordomus usage assign 87b2d967 I0003 --since 2h",
		Args:    cobra.ExactArgs(2),
		RunE: newPrintAction(inv, (*render.Printer).PrintAssign, func(repo *app.Repo, args []string) (_ result.Assign, err error) {
			options.Range.Since, options.Range.Until, _, err = period.parsePeriod(repo.Env)
			if err != nil {
				return result.Assign{}, err
			}
			options.Session, options.Task = args[0], args[1]
			options.KeyFile = inv.resolvePath(options.KeyFile)
			if options.Session == "" || options.Task == "" {
				return result.Assign{}, argumentErrorf("specify both a session and a task")
			}
			return app.AssignSession(repo, options)
		}),
	}
	period.registerRange(cmd)
	cmd.Flags().StringVar(&options.Reason, "reason", "", "the reason for moving requests from another task, as `TEXT` for reviewers")
	cmd.Flags().StringVar(&options.KeyFile, "key", "", "sign the exemption with the SSH key in `FILE`")
	return cmd
}

func newUsageReconcileCommand(inv *invocation) *cobra.Command {
	var options app.ReconcileOptions
	var period periodFlags
	cmd := &cobra.Command{
		Use: "reconcile FILE...", Short: "Compare the estimates with a provider's bill",
		Long: "Show billed and estimated cost for each day, and record the billed amounts. The files are the pages\n" +
			"of one bill: an Anthropic cost report or Console CSV, OpenAI costs, or a FOCUS CSV.",
		Example: "  majordomus usage reconcile cost-report.json\n  majordomus usage reconcile page-*.json --month 2027-01 --workspace shop",
		Args:    cobra.MinimumNArgs(1),
		RunE: newPrintAction(inv, (*render.Printer).PrintReconcile, func(repo *app.Repo, args []string) (_ result.Reconcile, err error) {
			if options.Period.From, options.Period.To, _, err = period.parsePeriod(repo.Env); err != nil {
				return result.Reconcile{}, err
			}
			options.Paths = inv.resolvePaths(args)
			return app.ReconcileBill(repo, options)
		}),
	}
	period.registerFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Filter.Workspace, "workspace", "", "include only charges of the workspace with this `NAME` or id")
	flags.StringVar(&options.Filter.Project, "project", "", "include only charges of the project with this `NAME` or id")
	flags.BoolVar(&options.DryRun, "dry-run", false, "compare without recording anything")
	cmd.MarkFlagsMutuallyExclusive("workspace", "project")
	return cmd
}

func newUsageServeCommand(inv *invocation) *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use: "serve", Short: "Receive agents' telemetry over OTLP/HTTP",
		Long: "Receive usage over OTLP/HTTP into the local store until interrupted, and print each agent's\n" +
			"exporter settings. \"majordomus usage import\" then records it. Prompts are never stored.",
		Example: "  majordomus usage serve\n  majordomus usage serve --listen 127.0.0.1:0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			if _, err := strconv.ParseUint(address, 10, 16); err == nil {
				address = ":" + address
			}
			if _, _, err := net.SplitHostPort(address); err != nil {
				return argumentErrorf("--listen %q is not HOST:PORT or a port", address)
			}
			if strings.HasPrefix(address, ":") {
				address = "127.0.0.1" + address // listening on all interfaces requires an explicit host
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
			if err != nil {
				return finding.Errorf("cannot %w", err).
					WithFix("choose another address, or any free port: majordomus usage serve --listen 127.0.0.1:0")
			}
			defer listener.Close()
			var printErr error
			served, err := app.Serve(ctx, inv.buildEnv(), listener, func() {
				endpoint := otlpserver.NewEndpoint(listener.Addr().(*net.TCPAddr))
				if !endpoint.Loopback {
					inv.printWarning("the receiver has no authentication, so anyone who can reach " + address + " can add usage")
				}
				printErr = printResult(inv, endpoint, func(p *render.Printer, e result.Endpoint) {
					p.PrintListening(e.URL, otlpserver.FormatAgentSettings(e.URL))
				})
			})
			if err != nil {
				return err
			}
			inv.printStderr(func(p *render.Printer) { p.PrintServe(served) })
			return printErr
		},
	}
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:4318", "listen on `ADDR`: HOST:PORT, or a loopback port; port 0 selects a free port")
	return cmd
}

func writeExportFile(path string, format generic.Format, rows iter.Seq[usage.Request]) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	err = generic.Write(file, format, rows)
	return errors.Join(err, file.Close())
}

func newLedgerLogCommand(inv *invocation) *cobra.Command {
	var options app.LogOptions
	var period periodFlags
	cmd := &cobra.Command{
		Use: "log [ID]", Short: "List the ledger's events, oldest first",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: inv.completeIssueID,
		RunE: newPrintAction(inv, (*render.Printer).PrintLedgerLog, func(repo *app.Repo, args []string) (log result.LedgerLog, err error) {
			if len(args) > 0 {
				options.Task = args[0]
			}
			if options.Since, options.Until, _, err = period.parsePeriod(repo.Env); err != nil {
				return log, err
			}
			log.Entries, err = app.ListLedgerEntries(repo, options)
			return log, err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Task, "task", "", "list only the task `ID`")
	flags.StringVar(&options.Rev, "rev", "", "read the commit `REV` instead of the work tree")
	period.registerFlags(cmd)
	return cmd
}

func newLedgerVerifyCommand(inv *invocation) *cobra.Command {
	var rev string
	var verification result.LedgerVerification
	cmd := &cobra.Command{Use: "verify", Short: "Check every segment, and search history for lost ones", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&rev, "rev", "", "verify the commit `REV` instead of the work tree")
	printText := func(p *render.Printer, _ result.Evaluation) { p.PrintLedgerVerification(verification) }
	return inv.setEvaluationAction(cmd, printText, func(repo *app.Repo) (_ result.Evaluation, err error) {
		verification, err = app.VerifyLedger(repo, rev)
		return verification.Evaluation, err
	})
}

func newLedgerRestoreCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "restore", Short: "Restore missing or corrupt segments", Args: cobra.NoArgs,
		RunE: newPrintAction(inv, (*render.Printer).PrintLedgerVerification, func(repo *app.Repo, _ []string) (result.LedgerVerification, error) {
			verification, err := app.RestoreLedger(repo)
			inv.setExitCode(verification.Evaluation)
			return verification, err
		}),
	}
}
