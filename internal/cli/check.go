package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/ci"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
)

func newCheckCommand(inv *invocation) *cobra.Command {
	var printsRefspecs bool
	cmd := &cobra.Command{
		Use: "check", Short: "Evaluate a change against its base, using only git history", Args: cobra.NoArgs,
		Long: "Evaluate a change: its tasks' budgets, the plan as it would be after the merge, and the ledger.\n" +
			"It reads two commits, ignores the work tree, and uses the base's policy.\n\n" +
			"In a CI job it needs no flags. Additional formats: sarif, junit, gitlab.",
	}
	evaluate := inv.addCheckFlags(cmd, func(repo *app.Repo, options app.CheckOptions) (result.Evaluation, error) {
		evaluation, err := ci.CheckChange(repo, options)
		if err == nil && inv.format == textFormat && options.Head == "" && !options.All && !ci.IsRunning(repo.Env) {
			inv.warnIfNoCommittedUsage(evaluation.Tasks)
		}
		return evaluation, err
	})
	runCheck := inv.setEvaluationAction(cmd, (*render.Printer).PrintEvaluation, evaluate).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if printsRefspecs {
			return inv.printRefspecs()
		}
		return runCheck(cmd, args)
	}
	cmd.Flags().BoolVar(&printsRefspecs, "refspecs", false, "only print the refspecs that this CI job must fetch from origin")
	return cmd
}

func (inv *invocation) printRefspecs() error {
	change, err := ci.DetectChange(inv.buildEnv())
	if err != nil {
		return err
	}
	return printResult(inv, change.ListRefspecs(), (*render.Printer).PrintLines)
}

func newCICommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use: "ci", Short: "In a CI job: fetch, read the reviews, check, and update the comment", Args: cobra.NoArgs,
		Long: "Fetch the history that check needs, and evaluate the change as check does. An approving review approves the\n" +
			"change's exemptions. Then update the comment on the pull request.\n\n" +
			"It reads GITHUB_API_URL, GITHUB_REPOSITORY and GITHUB_TOKEN, or CI_API_V4_URL and MAJORDOMUS_GITLAB_TOKEN.\n" +
			"Additional formats: sarif, junit, gitlab.",
	}
	p := &publisher{invocation: inv, printText: (*render.Printer).PrintEvaluation, isCIJob: true}
	return p.setAction(cmd, inv.addCheckFlags(cmd, ci.RunJob))
}

// addCheckFlags adds the flags that select a change to cmd, and returns a function that passes their values to check.
func (inv *invocation) addCheckFlags(
	cmd *cobra.Command,
	check func(*app.Repo, app.CheckOptions) (result.Evaluation, error),
) func(*app.Repo) (result.Evaluation, error) {
	var options app.CheckOptions
	var policyPath string
	flags := cmd.Flags()
	flags.StringVar(&options.Base, "base", "", "the `REV` that the change merges into (default: from CI, else the default branch)")
	flags.StringVar(&options.Head, "head", "", "the change's head `REV` (default: from CI, else HEAD)")
	flags.StringVar(&options.Branch, "branch", "", "the `NAME` of the change's branch, if it cannot be derived from the head")
	flags.StringVar(&options.Task, "task", "", "evaluate the task `ID` as the change's own task")
	flags.StringVar(&policyPath, "policy", "", "use the policy in `FILE` instead of the base's")
	flags.BoolVar(&options.All, "all", false, "evaluate every task in the ledger")
	return func(repo *app.Repo) (_ result.Evaluation, err error) {
		if options.Policy, err = inv.readPolicyFile(policyPath); err != nil {
			return result.Evaluation{}, err
		}
		return check(repo, options)
	}
}

func (inv *invocation) warnIfNoCommittedUsage(tasks []result.Task) {
	if i := slices.IndexFunc(tasks, func(task result.Task) bool { return task.Enforced && task.RequestCount == 0 }); i >= 0 {
		inv.printWarning("check reads only commits, and they contain no usage of " + tasks[i].ID +
			"; for uncommitted usage: majordomus brief")
	}
}

// cannotEvaluate is the code under which an error appears in a list of findings.
const cannotEvaluate finding.Code = "cannot_judge"

func listEvaluationFormats() []string {
	return []string{textFormat, jsonFormat, markdownFormat, sarifFormat, junitFormat, gitlabFormat}
}

// setEvaluationAction makes cmd call evaluate, print the evaluation (through printText for the text format) and set the
// exit code. It adds the formats sarif, junit and gitlab and the flag --write. On GitHub Actions, cmd also
// writes annotations and a step summary.
func (inv *invocation) setEvaluationAction(
	cmd *cobra.Command,
	printText func(*render.Printer, result.Evaluation),
	evaluate func(repo *app.Repo) (result.Evaluation, error),
) *cobra.Command {
	p := &publisher{invocation: inv, printText: printText}
	return p.setAction(cmd, evaluate)
}

func (p *publisher) setAction(cmd *cobra.Command, evaluate func(repo *app.Repo) (result.Evaluation, error)) *cobra.Command {
	cmd.Annotations = map[string]string{formatsAnnotation: sarifFormat + " " + junitFormat + " " + gitlabFormat}
	var writeFlags []string
	cmd.Flags().StringArrayVar(&writeFlags, "write", nil,
		"also write the result to a file, as `FORMAT=FILE`; formats: "+strings.Join(listEvaluationFormats(), ", "))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := p.configureOutputs(writeFlags); err != nil {
			return err
		}
		var evaluation result.Evaluation
		err := p.withRepo(func(repo *app.Repo, _ []string) (err error) {
			evaluation, err = evaluate(repo)
			return err
		})(cmd, args)
		if err != nil {
			p.publishError(err)
			return err
		}
		return p.publishEvaluation(evaluation)
	}
	return cmd
}

// publisher writes one evaluation to all of its destinations.
type publisher struct {
	*invocation
	printText func(*render.Printer, result.Evaluation)
	files     []outputFile
	// isCIJob adds two destinations: the pull request's comment and the step's output.
	isCIJob bool
	// annotationLog is nil except on GitHub Actions.
	annotationLog *ci.RunnerLog
}

// configureOutputs parses the --write flags. On GitHub Actions it also guards the streams.
func (p *publisher) configureOutputs(writeFlags []string) error {
	if ci.IsGitHubActions(p.buildEnv()) {
		stdout := ci.RunnerLog{Stream: p.Stdout, Syntax: ci.JSON}
		stderr := ci.RunnerLog{Stream: p.Stderr, Syntax: ci.Text}
		p.annotationLog = &stderr // standard output must remain a single document
		switch p.format {
		case textFormat:
			stdout.Syntax = ci.Text
			p.annotationLog = &stdout
		case markdownFormat:
			stdout.Syntax = ci.Text
		case junitFormat:
			stdout.Syntax = ci.XML
		}
		p.Stdout = stdout
		p.Stderr = stderr
	}
	for _, value := range writeFlags {
		format, path, _ := strings.Cut(value, "=")
		if !slices.Contains(listEvaluationFormats(), format) || path == "" {
			return argumentErrorf("--write takes FORMAT=FILE, with one of %s, not %q", strings.Join(listEvaluationFormats(), ", "), value)
		}
		p.files = append(p.files, outputFile{format, p.resolvePath(path)})
	}
	return nil
}

func (p *publisher) publishEvaluation(evaluation result.Evaluation) error {
	p.setExitCode(evaluation)
	if p.annotationLog != nil || p.isCIJob {
		summary := render.Printer{Markdown: true}
		summary.PrintComment(evaluation)
		p.publishToGitHub(evaluation.Findings, summary.String())
		hasUsage := slices.ContainsFunc(evaluation.Tasks, func(task result.Task) bool { return task.RequestCount > 0 })
		p.publishJobResult(string(evaluation.Outcome), summary.String(), evaluation.Outcome != result.Pass || hasUsage)
	}
	document, err := p.encodeEvaluation(evaluation, p.format, p.useColor(p.Stdout))
	if err != nil {
		return err
	}
	if err := p.writeStdout(document); err != nil {
		return err
	}
	for _, file := range p.files {
		document, err := p.encodeEvaluation(evaluation, file.format, false)
		if err != nil {
			return err
		}
		if err := file.write(document); err != nil {
			return err
		}
	}
	return nil
}

// publishError writes err to every destination, so that no earlier passing result remains there.
func (p *publisher) publishError(err error) {
	f := finding.WithLocation(err, "", 0).ToFinding(finding.Fail, cannotEvaluate, "change")
	summary := render.Printer{Markdown: true}
	summary.PrintErrorComment(f)
	p.publishToGitHub([]finding.Finding{f}, summary.String())
	p.publishJobResult("error", summary.String(), true)
	for _, file := range p.files {
		document := []byte(summary.String())
		if file.format != markdownFormat {
			document, _ = p.encodeEvaluation(result.NewEvaluation([]finding.Finding{f}), file.format, false)
		}
		if err := file.write(document); err != nil {
			p.printWarning(err.Error())
		}
	}
}

func (p *publisher) publishJobResult(outcome, markdown string, shouldCreateComment bool) {
	if !p.isCIJob {
		return
	}
	env := p.buildEnv()
	ci.PublishComment(env, markdown, shouldCreateComment)
	if path := env.Getenv("GITHUB_OUTPUT"); path != "" {
		if err := ci.AppendStepResult(path, outcome); err != nil {
			p.printWarning("cannot write the step's output: " + err.Error())
		}
	}
}

func (p *publisher) publishToGitHub(findings []finding.Finding, summary string) {
	if p.annotationLog == nil {
		return
	}
	p.annotationLog.Annotate(findings)
	if path := p.buildEnv().Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		if err := ci.AppendStepSummary(path, summary); err != nil {
			p.printWarning("cannot write the step summary: " + err.Error())
		}
	}
}

func (p *publisher) encodeEvaluation(evaluation result.Evaluation, format string, color bool) (_ []byte, err error) {
	var out bytes.Buffer
	printer := &render.Printer{Color: color, Markdown: format == markdownFormat}
	switch format {
	case textFormat:
		p.printText(printer, evaluation)
	case markdownFormat:
		printer.PrintComment(evaluation)
	case jsonFormat:
		err = render.WriteJSON(&out, evaluation)
	case sarifFormat:
		err = render.WriteSARIF(&out, evaluation.Findings, getVersion())
	case junitFormat:
		err = render.WriteJUnit(&out, evaluation)
	case gitlabFormat:
		err = render.WriteCodeQuality(&out, evaluation.Findings)
	}
	return append(out.Bytes(), printer.String()...), err
}

// outputFile is the value of one --write flag.
type outputFile struct{ format, path string }

// write refuses a symbolic link to a regular or missing file, because the change under evaluation controls the link's target.
func (f outputFile) write(document []byte) error {
	if _, err := os.Readlink(f.path); err == nil {
		if info, err := os.Stat(f.path); err != nil || info.Mode().IsRegular() {
			return finding.Errorf("%s is a symbolic link, so the result was not written to it", f.path).
				WithFix("remove it, or pass another file to --write")
		}
	}
	err := os.MkdirAll(filepath.Dir(f.path), 0o777)
	if err == nil {
		err = os.WriteFile(f.path, document, 0o666)
	}
	if err != nil {
		return finding.Errorf("cannot write the result: %w", err).WithFix("pass another file to --write")
	}
	return nil
}
