package cli

import (
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/policy"
)

func newBudgetBacktestCommand(inv *invocation) *cobra.Command {
	var policyPath string
	cmd := &cobra.Command{
		Use: "backtest", Short: "Show which past tasks a policy would have warned about or refused", Args: cobra.NoArgs,
		Long: "Evaluate every task in the ledger and the agents' logs against a policy, as check would.\n" +
			"It does not modify the work tree, and exits with 0 regardless of the findings.",
		RunE: newPrintAction(inv, (*render.Printer).PrintBacktest, func(repo *app.Repo, _ []string) (result.Evaluation, error) {
			policyFile, err := inv.readPolicyFile(policyPath)
			if err != nil {
				return result.Evaluation{}, err
			}
			return app.BacktestPolicy(repo, policyFile)
		}),
	}
	cmd.Flags().StringVar(&policyPath, "policy", "", "evaluate the policy in `FILE` (default: the work tree's)")
	return cmd
}

func newBudgetSuggestCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "suggest", Short: "Suggest budgets from the usage of past tasks", Args: cobra.NoArgs,
		Long: "Show the median and 95th percentile of each profile's tasks, and limits to paste into the policy.\n" +
			"It reads the ledger and the agents' logs, so it works before any usage is recorded.",
		RunE: newPrintAction(inv, (*render.Printer).PrintSuggestion, func(repo *app.Repo, _ []string) (result.Suggestion, error) {
			return app.SuggestBudgets(repo)
		}),
	}
}

func newBudgetExemptionsCommand(inv *invocation) *cobra.Command {
	return &cobra.Command{
		Use: "exemptions", Short: "List all exemptions and their approval state", Args: cobra.NoArgs,
		RunE: newPrintAction(inv, (*render.Printer).PrintExemptions, func(repo *app.Repo, _ []string) (result.ExemptionList, error) {
			exemptions, err := app.ListExemptions(repo)
			return result.ExemptionList{Exemptions: exemptions}, err
		}),
	}
}

func newBudgetExemptCommand(inv *invocation) *cobra.Command {
	var options app.ExemptOptions
	var limitNames, limitValues []string
	var until string
	cmd := &cobra.Command{
		Use: "exempt ID --reason TEXT", Short: "Exempt one task from a refusal",
		Long: "Write an exemption: who accepted what for a task, why, and until when. With no --limit, --gap,\n" +
			"--model or --segment it covers everything that is currently refused, with a 25% margin.",
		Example: "  majordomus budget exempt I0002 --reason \"the migration touched every table\"\n" +
			"  majordomus budget exempt I0002 --limit max_cost_usd --to 40 --until 30d --reason \"agreed at planning\"",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeIssueID,
		RunE: newPrintAction(inv, (*render.Printer).PrintExempt, func(repo *app.Repo, args []string) (_ result.Exempt, err error) {
			if !strings.ContainsFunc(options.Reason, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }) || options.Reason == "TEXT" {
				return result.Exempt{}, argumentErrorf("--reason is empty or a placeholder; explain the exemption for its reviewers")
			}
			if options.Limits, err = parseRaises(limitNames, limitValues); err != nil {
				return result.Exempt{}, err
			}
			if options.Until, err = parseExpiry(repo.Env, until); err != nil {
				return result.Exempt{}, err
			}
			options.Task = args[0]
			options.KeyFile = inv.resolvePath(options.KeyFile)
			return app.CreateExemption(repo, options)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Reason, "reason", "", "the reason, as `TEXT` for reviewers")
	flags.StringArrayVar(&limitNames, "limit", nil, "raise the limit `NAME`; may be repeated")
	flags.StringArrayVar(&limitValues, "to", nil, "the new `VALUE` of each --limit")
	flags.StringArrayVar(&options.Gaps, "gap", nil, "accept the coverage `GAP` reported in a finding")
	flags.StringArrayVar(&options.Models, "model", nil, "accept `MODEL` without a price")
	flags.StringArrayVar(&options.Segments, "segment", nil, "accept the removal of the segment at `PATH`")
	flags.StringVar(&until, "until", "", "expiry: a `TIME`, a date (inclusive) or a duration (default 14d)")
	flags.StringVar(&options.KeyFile, "key", "", "sign it with the SSH key in `FILE`")
	_ = cmd.MarkFlagRequired("reason")
	return cmd
}

// parseRaises pairs each --limit in names with its --to in values.
func parseRaises(names, values []string) ([]policy.LimitIncrease, error) {
	if len(values) > 0 && len(values) != len(names) {
		return nil, argumentErrorf("pass one --to for each --limit")
	}
	var parsed []policy.LimitIncrease
	for i, name := range names {
		measure, isKnown := policy.FindMeasure(name)
		if !isKnown {
			knownNames := []string{"max_tokens", "max_fresh_tokens", "max_output_tokens", "max_cost_usd", "max_duration"}
			if suggestion := finding.FindClosest(name, knownNames); suggestion != "" {
				return nil, argumentErrorf("unknown limit %q; did you mean %s?", name, suggestion)
			}
			return nil, argumentErrorf("unknown limit %q; the finding's suggested fix names the limit to raise", name)
		}
		if slices.Contains(names[:i], name) {
			return nil, argumentErrorf("--limit %s is given twice", name)
		}
		raise := policy.LimitIncrease{Limit: name}
		if len(values) > 0 {
			var err error
			if raise.To, err = measure.Parse(values[i]); err != nil {
				return nil, argumentErrorf("--to: %w", err)
			}
			if raise.To.IsZero() {
				return nil, argumentErrorf("--to is zero, and an exemption can only raise a limit")
			}
		}
		parsed = append(parsed, raise)
	}
	return parsed, nil
}
