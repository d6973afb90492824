package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/load"
)

// completeIssueID completes a command's first argument with the ids of the issues.
func (inv *invocation) completeIssueID(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return inv.completeFromPlan((*load.Plan).ListIssueIDs)(cmd, args, prefix)
}

// completeRecordID completes a command's first argument with the ids of the issues and milestones.
func (inv *invocation) completeRecordID(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return inv.completeFromPlan((*load.Plan).ListIssueIDs, listMilestoneIDs)(cmd, args, prefix)
}

func listMilestoneIDs(plan *load.Plan) (ids []string, err error) {
	loaded, err := plan.LoadAll()
	if loaded != nil {
		for _, milestone := range loaded.Milestones() {
			ids = append(ids, milestone.ID)
		}
	}
	return ids, err
}

// completeFromPlan returns a completion function that offers the values that sources find in the plan. Shell
// completion cannot report errors, so they are ignored.
func (inv *invocation) completeFromPlan(sources ...func(*load.Plan) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (candidates []string, _ cobra.ShellCompDirective) {
		if err := inv.applyGlobalFlags(&cobra.Command{Annotations: cmd.Annotations}, nil); err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		_ = inv.withRepo(func(repo *app.Repo, _ []string) error {
			rev, _ := cmd.Flags().GetString("rev")
			revision, err := repo.LoadRevision(rev)
			if err != nil {
				return err
			}
			plan, err := revision.LoadPlan()
			if err != nil {
				return err
			}
			for _, source := range sources {
				found, _ := source(plan)
				candidates = append(candidates, found...)
			}
			return nil
		})(cmd, nil)
		candidates = slices.DeleteFunc(candidates, func(candidate string) bool {
			return !strings.HasPrefix(strings.ToLower(candidate), strings.ToLower(prefix)) || finding.Sanitize(candidate) != candidate
		})
		slices.Sort(candidates)
		return slices.Compact(candidates), cobra.ShellCompDirectiveNoFileComp
	}
}

// registerChoices makes the shell complete flag with choices.
func registerChoices(cmd *cobra.Command, flag string, choices []string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}
