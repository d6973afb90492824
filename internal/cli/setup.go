package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/demo"
	"majordomus/internal/doctor"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/internal/scaffold"
)

func newInitCommand(inv *invocation) *cobra.Command {
	var service, tool string
	var job *scaffold.Job
	cmd := &cobra.Command{
		Use: "init", Short: "Create an initial policy and a CI job", Args: cobra.NoArgs,
		Long: "Write a short policy that only warns, and with --ci the job that checks each change.\n" +
			"Existing files are not changed.\n\n" +
			"The job builds majordomus from your team's copy. Specify that with --tool, or later in\n" +
			"the CI variables MAJORDOMUS_REPOSITORY and MAJORDOMUS_REF.",
		PreRunE: func(cmd *cobra.Command, _ []string) (err error) {
			if !cmd.Flags().Changed("ci") {
				if tool != "" {
					return argumentErrorf("--tool requires --ci")
				}
				return nil
			}
			if job, err = scaffold.NewJob(service, tool); err != nil {
				return argumentError{err}
			}
			return nil
		},
		RunE: newPrintAction(inv, (*render.Printer).PrintInit, func(repo *app.Repo, _ []string) (result.Init, error) {
			if _, err := repo.Repository.LoadWorkTree(); err != nil {
				return result.Init{}, err
			}
			return scaffold.Init(repo.Repository.Root, job)
		}),
	}
	cmd.Flags().StringVar(&service, "ci", "", "also write the job for `SERVICE`: github or gitlab")
	cmd.Flags().StringVar(&tool, "tool", "", "your copy of majordomus on that service, as `OWNER/NAME@REF`")
	registerChoices(cmd, "ci", []string{scaffold.GitHub, scaffold.GitLab})
	return cmd
}

func newDoctorCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check that usage is recorded and evaluated in this repository", Args: cobra.NoArgs,
		Long: "Run each hook through git, and check the agents' log directories, the policy, the prices and\n" +
			"unrecorded usage. Each problem is reported with a fix. Nothing is committed or pushed.",
		RunE: inv.withRepo(func(repo *app.Repo, _ []string) error {
			evaluation, err := doctor.Diagnose(repo)
			if err != nil {
				return err
			}
			inv.setExitCode(evaluation)
			return printResult(inv, evaluation, (*render.Printer).PrintDoctor)
		}),
	}
}

func newDemoCommand(inv *invocation) *cobra.Command {
	var keep bool
	cmd := &cobra.Command{
		Use: "demo", Short: "Show a pass, a warning, its causes, a refusal and an exemption on a sample repository", Args: cobra.NoArgs,
		Long: "Build a sample repository in a temporary directory and run the real commands on it.\nNone of your files are read or changed.",
		RunE: func(*cobra.Command, []string) error {
			directory, err := os.MkdirTemp("", "majordomus-demo-")
			if err != nil {
				return finding.Errorf("cannot create a temporary directory: %w", err).WithFix("set TMPDIR to a writable directory")
			}
			var transcript result.Demo
			if keep {
				transcript.KeptDirectory = demo.GetCheckoutPath(directory)
			} else {
				defer os.RemoveAll(directory)
			}
			err = demo.Run(directory, inv.buildEnv().Getenv("PATH"), func(step demo.Step) int {
				var output strings.Builder
				exitCode := Run(Process{
					Args: step.Args, Environ: step.Environ, Dir: step.Dir, Stdout: &output, Stderr: &output,
					ForceColor: inv.format == textFormat && inv.useColor(inv.Stdout),
				})
				transcript.Steps = append(transcript.Steps, result.DemoStep{
					Heading: step.Heading, Command: step.String(), Output: output.String(), ExitCode: exitCode,
				})
				return exitCode
			})
			printErr := printResult(inv, transcript, (*render.Printer).PrintDemo) // also after an error, to show the steps that ran
			return cmp.Or(err, printErr)
		},
	}
	cmd.Flags().BoolVar(&keep, "keep", false, "keep the sample repository, to try other commands on")
	return cmd
}
