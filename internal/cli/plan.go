package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"majordomus/internal/app"
	"majordomus/internal/planview"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/issues"
)

// addRevFlag adds --rev to cmd, and returns cmd.
func addRevFlag(cmd *cobra.Command, rev *string) *cobra.Command {
	cmd.Flags().StringVar(rev, "rev", "", "read the plan from the commit `REV` instead of the work tree")
	return cmd
}

// setPlanAction makes cmd read the plan, at --rev if it is given, and call action.
func (inv *invocation) setPlanAction(cmd *cobra.Command, action func(reader app.PlanReader, args []string) error) *cobra.Command {
	var rev string
	cmd.RunE = inv.withRepo(func(repo *app.Repo, args []string) error {
		reader, err := app.ReadPlan(repo, rev)
		if err != nil {
			return err
		}
		return action(reader, args)
	})
	return addRevFlag(cmd, &rev)
}

// setIssueAction adds filter flags to cmd, and makes it call action with the matching issues. If fixedStatuses is
// given, it replaces the --status flag.
func (inv *invocation) setIssueAction(
	cmd *cobra.Command, action func(*issues.Plan, []*issues.Issue) error, fixedStatuses ...issues.Status,
) *cobra.Command {
	knownStatuses := []string{"ready", "blocked", "active", "verify", "done", "cancelled"}
	var statuses []string
	filter := planview.Filter{Statuses: fixedStatuses}
	flags := cmd.Flags()
	flags.StringSliceVar(&filter.Milestones, "milestone", nil, "only the issues of the milestones with these `IDS`")
	flags.StringSliceVar(&filter.Profiles, "profile", nil, "only the issues with one of these `PROFILES`")
	_ = cmd.RegisterFlagCompletionFunc("milestone", inv.completeFromPlan(listMilestoneIDs))
	if len(fixedStatuses) == 0 {
		flags.StringSliceVar(&statuses, "status", nil, "only the issues with one of these `STATUSES`: "+strings.Join(knownStatuses, ", "))
		registerChoices(cmd, "status", knownStatuses)
	}
	cmd.Args = cobra.NoArgs
	cmd.PreRunE = func(*cobra.Command, []string) error {
		for _, status := range statuses {
			status = strings.TrimSpace(status)
			if !slices.Contains(knownStatuses, strings.ToLower(status)) {
				return argumentErrorf("unknown status %q; choose from %s", status, strings.Join(knownStatuses, ", "))
			}
			filter.Statuses = append(filter.Statuses, issues.Status(strings.ToUpper(status)))
		}
		return nil
	}
	return inv.setPlanAction(cmd, func(reader app.PlanReader, _ []string) error {
		selected, err := reader.FilterIssues(filter)
		if err != nil {
			return err
		}
		return action(reader.Plan, selected)
	})
}

func (inv *invocation) printIssueList(plan *issues.Plan, selected []*issues.Issue) error {
	return printResult(inv, planview.BuildList(plan, selected), (*render.Printer).PrintIssueList)
}

func newPlanListCommand(inv *invocation) *cobra.Command {
	return inv.setIssueAction(&cobra.Command{Use: "list", Short: "List the issues with their status and wave"}, inv.printIssueList)
}

func newPlanReadyCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{Use: "ready", Short: "List the issues that can be started now"}
	return inv.setIssueAction(cmd, inv.printIssueList, issues.StatusReady)
}

func newPlanBlockedCommand(inv *invocation) *cobra.Command {
	cmd := &cobra.Command{Use: "blocked", Short: "List the blocked issues and what blocks them"}
	return inv.setIssueAction(cmd, inv.printIssueList, issues.StatusBlocked)
}

func newPlanWavesCommand(inv *invocation) *cobra.Command {
	return inv.setIssueAction(&cobra.Command{
		Use: "waves", Short: "Group the issues that can run in parallel",
		Long: "Group the issues by wave: 0 with no dependencies, else the highest wave of its dependencies plus 1.",
	}, func(plan *issues.Plan, selected []*issues.Issue) error {
		return printResult(inv, planview.BuildWaves(plan, selected), (*render.Printer).PrintWaves)
	})
}

func newPlanGraphCommand(inv *invocation) *cobra.Command {
	return inv.setIssueAction(&cobra.Command{
		Use: "graph", Short: "Draw the dependencies, with the critical path marked",
		Long: "Draw the issues and their dependencies. The critical path has thick lines.\n" +
			"--format is mermaid (the default), dot, json, or markdown for a Mermaid code block.",
		Example:     "  majordomus plan graph --format dot | dot -Tsvg > plan.svg",
		Annotations: map[string]string{formatsAnnotation: "mermaid dot"},
	}, func(plan *issues.Plan, selected []*issues.Issue) error {
		return printResult(inv, planview.BuildGraph(plan, selected), func(p *render.Printer, _ result.Graph) {
			if inv.format == "dot" {
				p.PrintRaw(plan.RenderDOT(selected))
			} else {
				p.PrintCodeBlock("mermaid", plan.RenderMermaid(selected))
			}
		})
	})
}

func newPlanNextCommand(inv *invocation) *cobra.Command {
	return inv.setPlanAction(&cobra.Command{
		Use: "next", Short: "Show the next issue to work on", Args: cobra.NoArgs,
		Long: "Show the next issue to work on: a READY issue of the active milestone, else of any milestone,\nordered by wave, priority and id. It skips an issue that a branch or another worktree has started;\n" +
			"run git fetch first to include other people's branches.",
	}, func(reader app.PlanReader, _ []string) error {
		return printResult(inv, planview.BuildNext(reader.Plan, reader.FindNextIssue()), (*render.Printer).PrintNextIssue)
	})
}

func newPlanRoadmapCommand(inv *invocation) *cobra.Command {
	return inv.setPlanAction(&cobra.Command{
		Use: "roadmap", Short: "List the milestones in execution order", Args: cobra.NoArgs,
		Long: "List the milestones by rank, order and id, with the spend so far and a forecast\nfor the remaining issues.",
	}, func(reader app.PlanReader, _ []string) error {
		return printResult(inv, planview.BuildRoadmap(reader.Plan, reader.ComputeForecast()), (*render.Printer).PrintRoadmap)
	})
}

func newPlanStatusCommand(inv *invocation) *cobra.Command {
	return inv.setPlanAction(&cobra.Command{
		Use: "status", Short: "Show the plan's progress and cost", Args: cobra.NoArgs,
		Long: "Show the issue count for each status, the issues in progress and the next issue,\nwith the spend so far and a forecast for the remaining issues.",
	}, func(reader app.PlanReader, _ []string) error {
		return printResult(inv, planview.BuildStatus(reader.Plan, reader.FindNextIssue(), reader.ComputeForecast()), (*render.Printer).PrintPlanStatus)
	})
}

func newPlanShowCommand(inv *invocation) *cobra.Command {
	return inv.setPlanAction(&cobra.Command{
		Use: "show ID", Short: "Show an issue or a milestone in full",
		Long: "Show a record's requirements, its dependencies and dependents, its recorded and missing evidence,\n" +
			"its timeline, and its spend.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: inv.completeRecordID,
	}, func(reader app.PlanReader, args []string) error {
		if issue := reader.FindIssue(args[0]); issue != nil {
			return printResult(inv, reader.DescribeIssue(issue).IssueDetail, (*render.Printer).PrintIssue)
		}
		if milestone := reader.FindMilestone(args[0]); milestone != nil {
			return printResult(inv, planview.BuildMilestone(reader.Plan, milestone, reader.ComputeForecast()), (*render.Printer).PrintMilestone)
		}
		return reader.NewUnknownRecordError(args[0])
	})
}

func newPlanValidateCommand(inv *invocation) *cobra.Command {
	var rev string
	cmd := addRevFlag(&cobra.Command{
		Use: "validate", Short: "Report all errors and warnings in the plan", Args: cobra.NoArgs,
		Long: "Report every finding about the plan, each with its file, line and fix.\nIt exits with 10 if any finding is a failure.",
	}, &rev)
	return inv.setEvaluationAction(cmd, (*render.Printer).PrintPlanValidation, func(repo *app.Repo) (result.Evaluation, error) {
		return app.ValidatePlan(repo, rev)
	})
}
