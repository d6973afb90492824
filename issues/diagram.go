package issues

import (
	"fmt"
	"strings"
	"unicode"

	"majordomus/internal/finding"
)

const maxLabelRunes = 60

// diagramNode is an issue in a diagram. Nodes are named by index, so an ID appears only in an escaped label.
type diagramNode struct {
	id, title  string
	status     Status
	isCritical bool
}

// diagramEdge points from a dependency to its dependent.
type diagramEdge struct {
	from, to   int
	isCritical bool
}

func (p *Plan) buildDiagram(issues []*Issue) (nodes []diagramNode, edges []diagramEdge) {
	criticalStep := map[string]int{} // 1-based position on the critical path
	for i, id := range p.FindCriticalPath() {
		criticalStep[id] = i + 1
	}
	indexByID := map[string]int{}
	for i, issue := range issues {
		title := []rune(finding.Sanitize(issue.Title))
		if len(title) > maxLabelRunes {
			title = append(title[:maxLabelRunes-1], '…')
		}
		indexByID[issue.ID] = i
		nodes = append(nodes, diagramNode{finding.Sanitize(issue.ID), string(title), p.GetIssueStatus(issue.ID), criticalStep[issue.ID] > 0})
	}
	for to, issue := range issues {
		for _, id := range p.issues.listIDs(findByID(p.issues, issue.ID, p.issues.dependencies)) {
			if from, ok := indexByID[id]; ok {
				edges = append(edges, diagramEdge{from, to, criticalStep[id] > 0 && criticalStep[id]+1 == criticalStep[issue.ID]})
			}
		}
	}
	return nodes, edges
}

func getFillColor(status Status) string {
	switch status {
	case StatusReady:
		return "#dbeafe"
	case StatusActive, StatusVerify:
		return "#fef3c7"
	case StatusDone:
		return "#dcfce7"
	case StatusBlocked:
		return "#fee2e2"
	}
	return "#e5e7eb"
}

// RenderMermaid renders issues, a subset of [Plan.Issues], as a flowchart with the critical path in thick lines.
func (p *Plan) RenderMermaid(issues []*Issue) string {
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	arrowByCritical := map[bool]string{false: "-->", true: "==>"}
	nodes, edges := p.buildDiagram(issues)
	for i, node := range nodes {
		fmt.Fprintf(&out, "  n%d[\"%s<br/>%s<br/>%s\"]:::%s\n", i, escapeMermaid(node.id), escapeMermaid(node.title), node.status, node.status)
		if node.isCritical {
			fmt.Fprintf(&out, "  class n%d critical\n", i)
		}
	}
	for _, edge := range edges {
		fmt.Fprintf(&out, "  n%d %s n%d\n", edge.from, arrowByCritical[edge.isCritical], edge.to)
	}
	for _, status := range []Status{StatusReady, StatusBlocked, StatusActive, StatusVerify, StatusDone, StatusCancelled} {
		fmt.Fprintf(&out, "  classDef %s fill:%s,color:#111827\n", status, getFillColor(status))
	}
	return out.String() + "  classDef critical stroke-width:3px\n"
}

// escapeMermaid replaces every character that is special in Mermaid, Markdown or HTML with an entity.
func escapeMermaid(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -.,/'?", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}

// RenderDOT is [Plan.RenderMermaid] for Graphviz.
func (p *Plan) RenderDOT(issues []*Issue) string {
	var out strings.Builder
	out.WriteString("digraph plan {\n  rankdir=LR;\n  node [shape=box, style=filled];\n")
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace
	widthByCritical := map[bool]int{false: 1, true: 3}
	nodes, edges := p.buildDiagram(issues)
	for i, node := range nodes {
		fmt.Fprintf(&out, "  n%d [label=\"%s\\n%s\\n%s\", fillcolor=%q, penwidth=%d];\n",
			i, escape(node.id), escape(node.title), node.status, getFillColor(node.status), widthByCritical[node.isCritical])
	}
	for _, edge := range edges {
		fmt.Fprintf(&out, "  n%d -> n%d [penwidth=%d];\n", edge.from, edge.to, widthByCritical[edge.isCritical])
	}
	return out.String() + "}\n"
}
