package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/hooks"
	"majordomus/internal/hooks/agenthook"
	"majordomus/internal/hooks/githook"
	"majordomus/internal/render"
	"majordomus/usage"
)

func newHooksInstallCommand(inv *invocation) *cobra.Command {
	return inv.setHooksAction(&cobra.Command{
		Use: "install [NAME...]", Short: "Install the git and agent hooks",
		Long: "Install the hooks for git and for the agents in use here, or only the named ones.\n" +
			"Existing hooks and settings keep working.",
		Example: "  majordomus hooks install\n  majordomus hooks install git claude-code\n  majordomus hooks install --user",
	}, hooks.Install, hooks.InstallForUser, printInstalledHooks)
}

func newHooksUninstallCommand(inv *invocation) *cobra.Command {
	return inv.setHooksAction(&cobra.Command{
		Use: "uninstall [NAME...]", Short: "Remove the git and agent hooks",
		Long: "Remove majordomus from every hook, or from the named ones. The ledger is not changed.",
	}, hooks.Uninstall, hooks.UninstallForUser, printUninstalledHooks)
}

// setHooksAction makes cmd call apply, or applyForUser with --user, with the names from its arguments and --agent flags.
func (inv *invocation) setHooksAction(
	cmd *cobra.Command,
	apply func(*app.Repo, []string) (hooks.Result, error),
	applyForUser func(usage.Home, []string) (hooks.Result, error),
	layout func(*render.Printer, hooks.Result),
) *cobra.Command {
	var names []string
	var isUserLevel bool
	knownNames := hooks.ListNames()
	cmd.Long += "\nValid names: " + strings.Join(knownNames, ", ") + "."
	cmd.ValidArgs = knownNames
	cmd.Flags().StringSliceVar(&names, "agent", nil, "same as the `NAME` argument")
	cmd.Flags().BoolVar(&isUserLevel, "user", false, "edit the agents' user-level settings, which apply in every repository that has a policy")
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		names = append(names, args...)
		for i, name := range names {
			names[i] = strings.ToLower(name)
			if !slices.Contains(knownNames, names[i]) {
				return argumentErrorf("unknown hook target %q; choose from %s", name, strings.Join(knownNames, ", "))
			}
		}
		if isUserLevel && slices.Contains(names, hooks.Git) {
			return argumentErrorf("--user applies only to agents; install git's hooks in each clone")
		}
		return nil
	}
	printChanges := func(changes hooks.Result, err error) error {
		if err != nil {
			inv.printStderr(func(p *render.Printer) { printHookChanges(p, changes, "changed", "") })
			return err
		}
		return printResult(inv, changes, layout)
	}
	runInRepo := inv.withRepo(func(repo *app.Repo, _ []string) error { return printChanges(apply(repo, names)) })
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if isUserLevel {
			return printChanges(applyForUser(inv.buildEnv().Home(), names))
		}
		return runInRepo(cmd, args)
	}
	return cmd
}

func printInstalledHooks(p *render.Printer, changes hooks.Result) {
	printHookChanges(p, changes, "installed", "already installed")
	p.PrintFix("", "to verify that they run: majordomus doctor")
}

func printUninstalledHooks(p *render.Printer, changes hooks.Result) {
	printHookChanges(p, changes, "removed", "")
	if !slices.ContainsFunc(changes.Files, func(f hooks.File) bool { return f.Changed }) {
		p.Printf("no hook was installed")
	}
}

// printHookChanges prints a row for each file. If unchangedLabel is "", it omits the unchanged files.
func printHookChanges(p *render.Printer, changes hooks.Result, changedLabel, unchangedLabel string) {
	var table render.Table
	var sharedPaths []string
	for _, file := range changes.Files {
		state := render.Faint(unchangedLabel)
		if file.Changed {
			state = render.Success(changedLabel)
		}
		if state.Text != "" {
			table.AddRow(render.Strong(strings.TrimSpace(file.Name+" "+file.Hook)), state, render.Plain(file.Path))
		}
		if file.Changed && file.Shared && !slices.Contains(sharedPaths, file.Path) {
			sharedPaths = append(sharedPaths, file.Path)
		}
	}
	p.PrintTable(table)
	if len(changes.Findings)+len(sharedPaths) > 0 {
		p.EnsureBlankLine()
	}
	p.PrintFindings(changes.Findings)
	if len(sharedPaths) > 0 {
		p.Printf("to share this setup with the team, commit the change to %s", strings.Join(sharedPaths, ", "))
	}
}

func newHookCommand(inv *invocation) *cobra.Command {
	names := append(githook.ListNames(), agenthook.ListAgents()...)
	var isUserLevel bool
	cmd := &cobra.Command{
		Use: "hook NAME", Short: "Handle a git or agent hook", ValidArgs: names,
		Long: "Handle a hook. git and agents run this once \"majordomus hooks install\" has set them up.\n" +
			"NAME is one of " + strings.Join(names, ", ") + ".\n" +
			"A git hook exits with 10 or 15 for a refusal, and with 0 on any other error.",
		// Agents interpret exit code 2 as "block the tool call", so this command accepts any arguments.
		Args: cobra.ArbitraryArgs, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			switch name := getOptionalArg(args); {
			case slices.Contains(githook.ListNames(), name):
				inv.runGitHook(name, args[1:])
			case slices.Contains(agenthook.ListAgents(), name):
				inv.exitCode = agenthook.HandleEvent(name, isUserLevel, inv.buildEnv())
			default:
				return finding.Errorf("unknown hook %q", name).WithFix("choose from " + strings.Join(names, ", "))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&isUserLevel, "user", false, "the call is from an agent's user-level settings: do nothing in a repository without a policy")
	return cmd
}

// runGitHook runs the git hook name. Only a refusal or a pending approval stops git; an error or a panic does not.
func (inv *invocation) runGitHook(name string, args []string) {
	warnUnfinished := func() { inv.printWarning("the " + name + " hook did not complete, and git continues without it") }
	defer func() {
		if panicValue := recover(); panicValue != nil {
			inv.reportPanic(panicValue)
			warnUnfinished()
		}
	}()
	env := inv.buildEnv()
	if isTerminal(env.Stdin) {
		env.Stdin = strings.NewReader("")
	}
	report := githook.Run(name, args, env)
	inv.printStderr(func(p *render.Printer) {
		for _, evaluated := range report.Evaluations {
			p.EnsureBlankLine()
			if evaluated.Branch != "" {
				p.PrintLine(render.Faint("majordomus check of " + evaluated.Branch))
			}
			p.PrintEvaluation(evaluated.Evaluation)
			// A refusal takes precedence over a pending approval.
			if inv.exitCode != exitRefused {
				inv.setExitCode(evaluated.Evaluation)
			}
		}
		p.PrintFindings(report.Findings)
		for _, err := range report.Errors {
			p.PrintError(err)
		}
		switch {
		case !report.IsBlocking():
		case name == githook.PrePush && inv.exitCode == exitPending:
			p.Printf("the push is blocked until the approval is given; this hook cannot read reviews, so merge a reviewed pull request on GitHub or GitLab")
		default:
			subcommand := strings.TrimPrefix(name, "pre-")
			p.Printf("the %s is blocked; run the command that each failure prints, commit the result and try again", subcommand)
		}
	})
	if len(report.Errors) > 0 && !report.IsBlocking() {
		warnUnfinished()
	}
}
