package cli

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/app"
	"majordomus/internal/render"
	"majordomus/internal/render/page"
	"majordomus/internal/result"
)

func newReportCommand(inv *invocation) *cobra.Command {
	var options app.ReportOptions
	var keyNames, repoDirs []string
	var period periodFlags
	var maxRows int
	cmd := &cobra.Command{
		Use: "report", Short: "Show spend by task, team, model, day or other keys",
		// A shell expands --repo ~/src/* to one value and further arguments.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(repoDirs) > 0 {
				return nil
			}
			return cobra.NoArgs(cmd, args)
		},
		Long: "Show spend, grouped by task by default. If there is no ledger yet, it reads the agents' logs.\n" +
			"It never modifies the work tree. Additional formats: csv, focus (FOCUS 1.0 CSV) and html.",
		Example: "  majordomus report\n  majordomus report --by milestone,model --month 2027-01\n" +
			"  majordomus report --by team,repository --repo ~/src/*\n  majordomus report --outcomes\n  majordomus report --format html > report.html",
		Annotations: map[string]string{formatsAnnotation: csvFormat + " " + focusFormat + " " + htmlFormat},
	}
	cmd.RunE = inv.withRepos(&repoDirs, func(repos []*app.Repo) (err error) {
		if options.By, err = summary.ParseKeys(keyNames); err != nil {
			return argumentErrorf("--by: %w", err)
		}
		if len(options.By) == 0 || maxRows < 0 {
			return argumentErrorf("--by requires a key, and --top must not be negative")
		}
		if period.defaultZone, err = app.LoadPolicyZone(repos, options.Rev); err != nil {
			return err
		}
		if options.Since, options.Until, options.Zone, err = period.parsePeriod(repos[0].Env); err != nil {
			return err
		}
		if inv.format == focusFormat {
			if cmd.Flags().Changed("by") {
				return argumentErrorf("--by conflicts with --format focus, which groups rows by day, task, agent and model")
			}
			options.By = render.ListFocusKeys()
			options.Partition = true
		}
		if inv.format != textFormat && !cmd.Flags().Changed("top") {
			maxRows = 0
		}
		if inv.format == textFormat || inv.format == markdownFormat {
			// A single row after --top is printed itself instead of a sum, so it also needs a title.
			options.TitleCount = maxRows + 1
			if maxRows == 0 {
				options.TitleCount = math.MaxInt
			}
		}
		if inv.format == htmlFormat && isTerminal(inv.Stdout) {
			return argumentErrorf("HTML is not written to a terminal; redirect it to a file: majordomus report --format html > report.html")
		}
		options.ProjectDirs = inv.resolvePaths(options.ProjectDirs)
		options.Overview = inv.format == htmlFormat
		report, err := app.BuildReport(repos, options)
		if err != nil {
			return err
		}
		return inv.printReport(report, options.Outcomes, maxRows)
	})
	flags := cmd.Flags()
	flags.StringSliceVar(&keyNames, "by", []string{"task"}, "group by `KEY[,KEY]`: "+strings.Join(summary.ListKeys(), ", "))
	period.registerFlags(cmd)
	flags.Lookup("zone").Usage = strings.Replace(flags.Lookup("zone").Usage, "default UTC", "default budgets.zone, else UTC", 1)
	flags.StringVar(&options.Task, "task", "", "only the task `ID`")
	flags.StringVar(&options.Rev, "rev", "", "read the ledger from the commit `REV` instead of the work tree")
	flags.StringArrayVar(&repoDirs, "repo", nil, "add up the checkouts or bare repositories `DIR`... instead of this one")
	flags.BoolVar(&options.Local, "local", false, "include usage that is not recorded yet (the default with no ledger)")
	flags.BoolVar(&options.AllBranches, "all-branches", false, "include usage recorded on unmerged branches")
	flags.StringArrayVar(&options.ProjectDirs, "project-dir", nil,
		"treat `DIR` as this checkout (a moved directory, a container); implies --local")
	flags.BoolVar(&options.Outcomes, "outcomes", false, "show the cost of each accepted outcome, and the spend on other tasks")
	flags.IntVar(&maxRows, "top", 20, "in text, show `N` rows and sum the others; 0 shows all")
	cmd.MarkFlagsMutuallyExclusive("rev", "local")
	cmd.MarkFlagsMutuallyExclusive("rev", "project-dir")
	cmd.MarkFlagsMutuallyExclusive("repo", "project-dir")
	registerChoices(cmd, "by", summary.ListKeys())
	return cmd
}

// withRepos is like withRepo for the repositories in *dirs and the command's arguments, or for the current one if there are none.
func (inv *invocation) withRepos(dirs *[]string, action func([]*app.Repo) error) cobraAction {
	return func(cmd *cobra.Command, args []string) error {
		if len(*dirs) == 0 {
			return inv.withRepo(func(repo *app.Repo, _ []string) error { return action([]*app.Repo{repo}) })(cmd, args)
		}
		if slices.Contains(*dirs, "") {
			return argumentErrorf("--repo requires a directory")
		}
		repos, err := app.OpenAll(inv.buildEnv(), inv.resolvePaths(slices.Concat(*dirs, args)))
		for _, repo := range repos {
			defer repo.Close()
		}
		if err != nil {
			return err
		}
		return action(repos)
	}
}

func (inv *invocation) printReport(report result.Report, showsOutcomes bool, maxRows int) error {
	switch {
	case inv.format == csvFormat && showsOutcomes:
		inv.printFindings(report.Findings)
		return wrapWriteError(render.WriteOutcomesCSV(inv.Stdout, *report.Outcomes))
	case inv.format == csvFormat:
		inv.printFindings(report.Findings)
		return wrapWriteError(render.WriteReportCSV(inv.Stdout, report))
	case inv.format == focusFormat:
		inv.printFindings(render.BuildFocusFindings(report))
		return wrapWriteError(render.WriteFocusCSV(inv.Stdout, report))
	case inv.format == htmlFormat:
		var html bytes.Buffer // so that an error leaves no partial output
		if err := page.Write(&html, report); err != nil {
			return err
		}
		return inv.writeStdout(html.Bytes())
	case showsOutcomes:
		return printResult(inv, report, (*render.Printer).PrintOutcomes)
	}
	return printResult(inv, report, func(p *render.Printer, r result.Report) { p.PrintReport(r, maxRows) })
}
