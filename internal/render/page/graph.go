package page

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"majordomus/economics"
	"majordomus/internal/finding"
	"majordomus/internal/render"
	"majordomus/internal/result"
	"majordomus/issues"
)

// planView is the plan's section. Findings are its validation failures.
type planView struct {
	Findings []findingView
	Graphs   []graph
}

// graph draws issues in one column per wave, with an edge from each issue to its dependents.
type graph struct {
	Title, Note   string
	Open          bool
	Width, Height int
	Nodes         []node
	Edges         []edge
}

type node struct {
	X, Y, Height              int
	ID, Title, Status, Detail string
	Cost, Blockers            string
}

type edge struct {
	Path     string
	Critical bool
}

// The dimensions of a graph, in pixels. They must match the rules for .issue in page.css.
const (
	nodeWidth, minNodeHeight, lineHeight = 200, 72, 15
	columnPitch, rowGap                  = nodeWidth + 40, 12
)

// maxSingleGraphIssues is the size of the largest plan that is drawn as one graph. A larger plan has a graph per milestone.
const maxSingleGraphIssues = 40

// maxExpandedIssues is the size of the largest plan whose open milestones are all expanded. A larger plan expands only the active one.
const maxExpandedIssues = 200

// buildPlanView returns nil if there is no plan, or it is empty and valid.
func buildPlanView(overview *result.Overview) *planView {
	const maxShownFailures = 5
	if overview.Plan == nil || len(overview.Plan.Issues())+len(overview.PlanFailures) == 0 {
		return nil
	}
	view := &planView{Graphs: buildGraphs(overview)}
	for _, f := range overview.PlanFailures[:min(len(overview.PlanFailures), maxShownFailures)] {
		view.Findings = append(view.Findings, findingView{Level: string(f.Level), Message: f.Subject + ": " + f.Message, Fix: finding.FormatLocation(f.Path, f.Line)})
	}
	return view
}

func buildGraphs(overview *result.Overview) (graphs []graph) {
	plan := overview.Plan
	if len(plan.Issues()) == 0 {
		return nil
	}
	builder := graphBuilder{plan: plan, costs: map[string]economics.Totals{}, criticalEdges: map[[2]string]bool{}}
	for _, task := range overview.Evaluation.Tasks {
		builder.costs[task.ID] = task.Totals
	}
	for path := plan.FindCriticalPath(); len(path) > 1; path = path[1:] {
		builder.criticalEdges[[2]string{path[0], path[1]}] = true
	}
	if len(plan.Issues()) <= maxSingleGraphIssues {
		return []graph{builder.buildGraph("All issues", plan.Issues(), true)}
	}
	isSmall := len(plan.Issues()) <= maxExpandedIssues
	active := plan.FindActiveMilestone()
	for _, milestone := range plan.BuildRoadmap() {
		isOpen := milestone == active || isSmall && !plan.GetMilestoneStatus(milestone.ID).IsClosed()
		if members := plan.ListMilestoneIssues(milestone.ID); len(members) > 0 {
			graphs = append(graphs, builder.buildGraph(milestone.ID+" "+milestone.Title, members, isOpen))
		}
	}
	unassigned := slices.DeleteFunc(slices.Clone(plan.Issues()), func(i *issues.Issue) bool { return plan.FindIssueMilestone(i.ID) != nil })
	if len(unassigned) > 0 {
		graphs = append(graphs, builder.buildGraph("No milestone", unassigned, isSmall || graphs == nil))
	}
	return graphs
}

type graphBuilder struct {
	plan          *issues.Plan
	costs         map[string]economics.Totals
	criticalEdges map[[2]string]bool
}

func (b graphBuilder) buildGraph(title string, members []*issues.Issue, isOpen bool) graph {
	view := graph{Title: title, Open: isOpen}
	waves := map[int][]*issues.Issue{}
	doneCount := 0
	for _, issue := range members {
		wave := b.plan.GetWave(issue.ID)
		waves[wave] = append(waves[wave], issue)
		if b.plan.GetIssueStatus(issue.ID) == issues.StatusDone {
			doneCount++
		}
	}
	view.Note = render.FormatCount(doneCount) + " of " + finding.FormatCount(len(members), "issue") + " done"
	placed := map[string]node{}
	for column, wave := range slices.Sorted(maps.Keys(waves)) {
		// Place each issue near its first dependency, to reduce edge crossings.
		findDependencyY := func(issue *issues.Issue) int {
			if i := slices.IndexFunc(issue.DependsOn, func(id string) bool { return placed[id].ID != "" }); i >= 0 {
				return placed[issue.DependsOn[i]].Y
			}
			return view.Height
		}
		slices.SortStableFunc(waves[wave], func(x, y *issues.Issue) int { return cmp.Compare(findDependencyY(x), findDependencyY(y)) })
		y := 1
		for _, issue := range waves[wave] {
			current := b.buildNode(issue, 1+column*columnPitch, y)
			y += current.Height + rowGap
			for _, id := range issue.DependsOn {
				if from, found := placed[id]; found && from.X < current.X {
					view.Edges = append(view.Edges, edge{formatEdgePath(from, current), b.criticalEdges[[2]string{id, issue.ID}]})
				}
			}
			placed[issue.ID] = current
			view.Nodes = append(view.Nodes, current)
			view.Width = max(view.Width, current.X+nodeWidth+1)
			view.Height = max(view.Height, current.Y+current.Height+1)
		}
	}
	return view
}

func (b graphBuilder) buildNode(issue *issues.Issue, x, y int) node {
	view := node{
		X: x, Y: y, Height: minNodeHeight, ID: issue.ID, Title: issue.Title,
		Status: strings.ToLower(string(b.plan.GetIssueStatus(issue.ID))), Detail: issue.ID + " " + issue.Title,
	}
	if len(issue.DependsOn) > 0 {
		view.Detail += "; depends on " + strings.Join(issue.DependsOn, ", ")
	}
	if b.plan.GetIssueStatus(issue.ID) == issues.StatusBlocked {
		view.Blockers = "blocked by " + strings.Join(b.plan.ListBlockers(issue.ID), ", ")
		if issue.ParseError != nil {
			view.Blockers = "its file cannot be parsed"
		}
		view.Height += lineHeight * estimateLineCount(view.Blockers)
	}
	if totals := b.costs[issue.ID]; totals.RequestCount > 0 {
		view.Cost = render.FormatCost(totals)
		if totals.UnpricedCount == 0 {
			view.Cost += " est."
		}
	}
	return view
}

// estimateLineCount returns the number of lines that text takes in a node, for a font with wide characters.
func estimateLineCount(text string) int {
	const maxColumns = 22
	lineCount, column := 1, -1
	for word := range strings.FieldsSeq(text) {
		width := displaywidth.String(word)
		if column += 1 + width; column > maxColumns {
			lineCount += 1 + (width-1)/maxColumns
			column = 1 + (width-1)%maxColumns
		}
	}
	return lineCount
}

func formatEdgePath(from, to node) string {
	x1, y1 := from.X+nodeWidth, from.Y+minNodeHeight/2
	x2, y2 := to.X, to.Y+minNodeHeight/2
	const bend = 24
	return fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1+bend, y1, x2-bend, y2, x2, y2)
}
