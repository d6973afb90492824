package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"majordomus/internal/app"
	"majordomus/internal/load"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/issues"
)

// recordKeyAnnotation is the annotation of a flag that names the record key that it sets.
const recordKeyAnnotation = "record-key"

// addFieldFlags adds the flags that set the fields of a record, and stores their values in issue.
func (inv *invocation) addFieldFlags(cmd *cobra.Command, issue *issues.Issue) {
	flags := cmd.Flags()
	flags.SortFlags = false
	setKey := func(name, key string) { _ = flags.SetAnnotation(name, recordKeyAnnotation, []string{key}) } // the flag exists
	addList := func(target *[]string, name, key, usage string) {
		flags.StringArrayVar(target, name, nil, usage)
		setKey(name, key)
	}
	addText := func(target *string, name, key, usage string) {
		flags.StringVar(target, name, "", usage)
		setKey(name, key)
	}
	addText(&issue.Title, "title", "title", "the `TITLE`, instead of the argument")
	addList(&issue.AcceptanceCriteria, "acceptance", "acceptance_criteria", "an acceptance criterion, as `TEXT`")
	addList(&issue.Validation, "validation", "validation", "a `COMMAND` that validates the work")
	addList(&issue.EvidenceRequired, "evidence", "evidence_required", "a `TOKEN` of the evidence that it requires")
	flags.StringSliceVar(&issue.DependsOn, "depends-on", nil, "the `IDS` that must be done first")
	setKey("depends-on", "depends_on")
	addList(&issue.Scope, "scope", "scope", "a `PATH` that it may change")
	addList(&issue.NonScope, "non-scope", "non_scope", "what is out of scope, as `TEXT`")
	addText(&issue.Milestone, "milestone", "milestone", "its milestone's `ID`")
	addText(&issue.Objective, "objective", "objective", "its objective, as `TEXT`")
	addText(&issue.Why, "why", "why", "its rationale, as `TEXT`")
	addText(&issue.Priority, "priority", "priority", "its `PRIORITY`; p0, p1 and p2 come first")
	addText(&issue.Profile, "profile", "profile", "the `PROFILE` whose budget applies")
	addText(&issue.Budget.MaxCostUSD, "max-cost", "budget.max_cost_usd", "its own cost limit, in `USD`")
	addText(&issue.Budget.MaxTokens, "max-tokens", "budget.max_tokens", "its own limit of `N` tokens")
	_ = cmd.RegisterFlagCompletionFunc("milestone", inv.completeFromPlan(listMilestoneIDs))
	_ = cmd.RegisterFlagCompletionFunc("depends-on", inv.completeFromPlan((*load.Plan).ListIssueIDs))
}

// normalizeFields takes the title of issue from titleArgs if it has one, and removes blank list items.
func normalizeFields(issue *issues.Issue, titleArgs []string) error {
	if issue.Title != "" && len(titleArgs) > 0 {
		return argumentErrorf("pass exactly one title, quoted if it contains spaces")
	}
	issue.Title = strings.TrimSpace(cmp.Or(issue.Title, getOptionalArg(titleArgs)))
	for i, id := range issue.DependsOn {
		issue.DependsOn[i] = strings.TrimSpace(id)
	}
	for _, list := range []*[]string{&issue.AcceptanceCriteria, &issue.Validation, &issue.EvidenceRequired, &issue.DependsOn, &issue.Scope, &issue.NonScope} {
		if *list = slices.DeleteFunc(*list, func(item string) bool { return strings.TrimSpace(item) == "" }); len(*list) == 0 {
			*list = nil
		}
	}
	return nil
}

func newPlanNewCommand(inv *invocation) *cobra.Command {
	var issue issues.Issue
	var kind string
	cmd := &cobra.Command{
		Use: "new TITLE", Short: "Add an issue or a milestone with an unused id",
		Long: "Write a new record, and create the plan if there is none. Its id is not used in any worktree, in the\n" +
			"history of a local or remote branch, or in the ledger. An issue joins the active milestone by default,\n" +
			"and is valid once it has an acceptance criterion and a validation command. List flags may be repeated.",
		Example: "  majordomus plan new 'Pay for a cart' --acceptance 'a cart can be paid for' \\\n" +
			"      --validation 'go test ./...' --evidence tests --scope cart --max-cost 5\n" +
			"  majordomus plan new 'First release' --kind milestone --id v1 --max-cost 200",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		PreRunE: func(_ *cobra.Command, args []string) error {
			kind = strings.ToLower(kind)
			err := normalizeFields(&issue, args)
			switch {
			case err != nil:
				return err
			case issue.Title == "":
				return argumentErrorf("pass exactly one title, quoted if it contains spaces")
			case kind != "issue" && kind != "milestone":
				return argumentErrorf("unknown kind %q; choose from issue, milestone", kind)
			case kind == "milestone" && issue.Milestone+issue.Profile != "":
				return argumentErrorf("only an issue can have a milestone or a profile")
			}
			return nil
		},
		RunE: inv.newPlanEditAction(func(repo *app.Repo, _ []string) (result.PlanEdit, error) {
			if kind == "milestone" {
				return app.CreateMilestone(repo, issue)
			}
			return app.CreateIssue(repo, issue)
		}),
	}
	inv.addFieldFlags(cmd, &issue)
	cmd.Flags().StringVar(&issue.ID, "id", "", "its `ID` (default: the next available one)")
	cmd.Flags().StringVar(&kind, "kind", "issue", "`KIND` of record: issue or milestone")
	return cmd
}

func newPlanEditCommand(inv *invocation) *cobra.Command {
	var fields issues.Issue
	var keys []string
	cmd := &cobra.Command{
		Use: "edit ID [TITLE]", Short: "Change the fields of an issue or a milestone",
		Long: "Set the fields that the flags name, and keep the rest of the file. A list flag replaces the whole list,\n" +
			"so repeat it for each item. An empty value removes the field. The id and the kind cannot change.\n" +
			"If the edit would make the plan invalid, it changes nothing and exits with 10.",
		Example: "  majordomus plan edit I0002 --max-cost 8 --depends-on I0001,I0003\n" +
			"  majordomus plan edit I0002 --scope cart --scope docs/cart.md --profile ''",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: inv.completeRecordID,
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				keys = append(keys, "title")
			}
			cmd.Flags().Visit(func(flag *pflag.Flag) { keys = append(keys, flag.Annotations[recordKeyAnnotation]...) })
			if len(keys) == 0 {
				return argumentErrorf("pass at least one field to change, such as --title or --max-cost")
			}
			return normalizeFields(&fields, args[1:])
		},
		RunE: inv.newPlanEditAction(func(repo *app.Repo, args []string) (result.PlanEdit, error) {
			return app.EditRecord(repo, args[0], fields, keys)
		}),
	}
	inv.addFieldFlags(cmd, &fields)
	return cmd
}

// newPlanEditAction returns a RunE function that prints the result of edit, and sets the exit code if it is refused.
func (inv *invocation) newPlanEditAction(edit func(*app.Repo, []string) (result.PlanEdit, error)) func(*cobra.Command, []string) error {
	return newPrintAction(inv, (*render.Printer).PrintPlanEdit, func(repo *app.Repo, args []string) (result.PlanEdit, error) {
		edited, err := edit(repo, args)
		if edited.IsRefused {
			inv.exitCode = exitRefused
		}
		return edited, err
	})
}
