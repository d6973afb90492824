package issues

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"majordomus/internal/finding"
)

// graph is the dependency graph of the issues or of the milestones. A node is an index into
// records. No algorithm here is recursive, because a chain may be as long as the plan.
type graph[R planRecord] struct {
	format     Format
	records    []R // sorted by ID
	duplicates []R // records whose ID is already in records

	indexByID         map[string]int // keyed by normalized ID
	getIndexByLowerID func() map[string]int

	dependencies     [][]int // without duplicates or unknown IDs
	dependents       [][]int // the reverse edges
	topologicalOrder []int   // dependencies first, except within a cycle
	components       []int   // the strongly connected component of each node, numbered from 1
	depths           []int
}

func newGraph[R planRecord](format Format, records []R) *graph[R] {
	slices.SortFunc(records, func(left, right R) int {
		a, b := left.record(), right.record()
		if a.ID != b.ID {
			return strings.Compare(a.ID, b.ID)
		}
		return cmp.Or(strings.Compare(a.Path, b.Path), a.Lines.ID-b.Lines.ID)
	})
	g := &graph[R]{format: format, records: make([]R, 0, len(records)), indexByID: make(map[string]int, len(records))}
	for _, record := range records {
		id := format.NormalizeID(record.record().ID)
		if _, exists := g.indexByID[id]; exists {
			g.duplicates = append(g.duplicates, record)
			continue
		}
		g.indexByID[id] = len(g.records)
		g.records = append(g.records, record)
	}
	g.getIndexByLowerID = sync.OnceValue(g.buildIndexByLowerID)
	g.buildEdges()
	g.findComponents()
	if g.removeStaleCycleEdges() {
		g.findComponents()
	}
	g.depths = make([]int, len(g.records))
	for _, node := range g.topologicalOrder {
		for _, dependency := range g.dependencies[node] {
			if !g.isSameComponent(node, dependency) {
				g.depths[node] = max(g.depths[node], g.depths[dependency]+1)
			}
		}
	}
	return g
}

// buildIndexByLowerID maps lower-case IDs to nodes, or to -1 if several IDs differ only in case.
func (g *graph[R]) buildIndexByLowerID() map[string]int {
	indexes := make(map[string]int, len(g.records))
	for index, record := range g.records {
		lowerID := strings.ToLower(record.record().ID)
		if _, exists := indexes[lowerID]; exists {
			index = -1
		}
		indexes[lowerID] = index
	}
	return indexes
}

// resolveReference returns the node for an id that appears in a record.
func (g *graph[R]) resolveReference(id string) (int, bool) {
	node, ok := g.indexByID[g.format.NormalizeID(id)]
	return node, ok
}

// findByID returns the element of values, which is parallel to g.records, for an id given
// by the user. It falls back to a case-insensitive match, and then to the zero value.
func findByID[R planRecord, T any](g *graph[R], id string, values []T) (zero T) {
	if node, ok := g.resolveReference(id); ok {
		return values[node]
	}
	if node, ok := g.getIndexByLowerID()[strings.ToLower(id)]; ok && node >= 0 {
		return values[node]
	}
	return zero
}

func (g *graph[R]) listIDs(nodes []int) []string {
	ids := make([]string, len(nodes))
	for i, node := range nodes {
		ids[i] = g.records[node].record().ID
	}
	return ids
}

func (g *graph[R]) listDependentIDs(id string) []string {
	return g.listIDs(findByID(g, id, g.dependents))
}

func (g *graph[R]) isSameComponent(a, b int) bool { return g.components[a] == g.components[b] }

func (g *graph[R]) newSuggester() *idSuggester {
	suggester := &idSuggester{}
	for _, record := range g.records {
		if id := record.record().ID; len(id) <= maxIDBytes {
			suggester.ids = append(suggester.ids, id)
		}
	}
	return suggester
}

func (g *graph[R]) buildEdges() {
	g.dependencies = make([][]int, len(g.records))
	g.dependents = make([][]int, len(g.records))
	for node, record := range g.records {
		for _, id := range record.record().DependsOn {
			if dependency, ok := g.resolveReference(id); ok && !endsWith(g.dependents[dependency], node) {
				g.dependencies[node] = append(g.dependencies[node], dependency)
				g.dependents[dependency] = append(g.dependents[dependency], node)
			}
		}
	}
}

// removeStaleCycleEdges removes the edges that lead from a record with stale dependencies into
// a cycle, and reports whether there were any. Its other edges are kept for display.
func (g *graph[R]) removeStaleCycleEdges() (isChanged bool) {
	isStale := func(node, dependency int) bool {
		return g.isSameComponent(node, dependency) && g.records[node].ignoresDependencies()
	}
	for node := range g.records {
		count := len(g.dependencies[node])
		g.dependencies[node] = slices.DeleteFunc(g.dependencies[node], func(dependency int) bool { return isStale(node, dependency) })
		g.dependents[node] = slices.DeleteFunc(g.dependents[node], func(dependent int) bool { return isStale(dependent, node) })
		isChanged = isChanged || len(g.dependencies[node]) < count
	}
	return isChanged
}

func endsWith(nodes []int, node int) bool { return len(nodes) > 0 && nodes[len(nodes)-1] == node }

// findComponents sets components and topologicalOrder with Kosaraju's algorithm: in reverse postorder
// of dependents, a search along dependencies from an unassigned node reaches exactly its component.
func (g *graph[R]) findComponents() {
	g.components = make([]int, len(g.records))
	g.topologicalOrder = make([]int, 0, len(g.records))
	for _, root := range slices.Backward(listPostorder(g.dependents)) {
		if g.components[root] != 0 {
			continue
		}
		g.components[root] = root + 1
		g.topologicalOrder = append(g.topologicalOrder, root) // its tail is the search queue
		for next := len(g.topologicalOrder) - 1; next < len(g.topologicalOrder); next++ {
			for _, dependency := range g.dependencies[g.topologicalOrder[next]] {
				if g.components[dependency] == 0 {
					g.components[dependency] = root + 1
					g.topologicalOrder = append(g.topologicalOrder, dependency)
				}
			}
		}
	}
}

// listPostorder returns the nodes in the order in which a depth-first search of edges finishes them.
func listPostorder(edges [][]int) []int {
	postorder := make([]int, 0, len(edges))
	isVisited := make([]bool, len(edges))
	nextEdge := make([]int, len(edges))
	var stack []int
	visit := func(node int) {
		if !isVisited[node] {
			isVisited[node] = true
			stack = append(stack, node)
		}
	}
	for root := range edges {
		visit(root)
		for len(stack) > 0 {
			if node := stack[len(stack)-1]; nextEdge[node] < len(edges[node]) {
				visit(edges[node][nextEdge[node]])
				nextEdge[node]++
			} else {
				postorder = append(postorder, node)
				stack = stack[:len(stack)-1]
			}
		}
	}
	return postorder
}

// findShortestCycle returns a path from start back to start, whose component must have several nodes.
func (g *graph[R]) findShortestCycle(start int) []int {
	parents := map[int]int{start: start}
	for queue := []int{start}; ; queue = queue[1:] {
		node := queue[0]
		if node != start && slices.Contains(g.dependencies[node], start) {
			path := []int{start}
			for ; node != start; node = parents[node] {
				path = append(path, node)
			}
			slices.Reverse(path[1:])
			return append(path, start)
		}
		for _, dependency := range g.dependencies[node] {
			if _, isVisited := parents[dependency]; !isVisited && g.isSameComponent(dependency, start) {
				parents[dependency] = node
				queue = append(queue, dependency)
			}
		}
	}
}

// isConsistent reports whether IDs are unique and dependencies are acyclic. An unknown
// dependency is inconsistent only in the Native format; other tools define its meaning.
func (g *graph[R]) isConsistent() bool {
	for node, record := range g.records {
		if record.ignoresDependencies() {
			continue
		}
		for _, id := range record.record().DependsOn {
			if dependency, ok := g.resolveReference(id); ok && g.isSameComponent(node, dependency) || !ok && g.format == Native {
				return false
			}
		}
	}
	return len(g.duplicates) == 0
}

// validateEdges reports invalid dependencies. recordKind is "an issue" or "a milestone".
func (g *graph[R]) validateEdges(recordKind string, selfCode, unknownCode, duplicateCode finding.Code) (findings []finding.Finding) {
	suggester := g.newSuggester()
	lastDependent := slices.Repeat([]int{-1}, len(g.records))
	for node := range g.records {
		if g.records[node].ignoresDependencies() {
			continue
		}
		record := g.records[node].record()
		for i, id := range record.DependsOn {
			addFinding := func(level finding.Level, code finding.Code, message, fix string) {
				findings = append(findings, record.newFinding(level, code, record.findDependencyLine(i), record.ID+" depends on "+message, fix))
			}
			switch dependency, ok := g.resolveReference(id); {
			case !ok && g.format == Beads:
				addFinding(finding.Warn, unknownCode, id+", which is not in the export and is not counted as a blocker", "compare with bd ready")
			case !ok:
				fix := suggester.suggestFix(id, record.ID, "correct the id, or remove the dependency")
				addFinding(finding.Fail, unknownCode, fmt.Sprintf("%s, which is not %s in the plan", id, recordKind), fix)
			case dependency == node:
				addFinding(finding.Fail, selfCode, "itself", "remove the dependency")
			case lastDependent[dependency] == node:
				addFinding(finding.Warn, duplicateCode, id+" more than once", "keep one of the entries")
			default:
				lastDependent[dependency] = node
			}
		}
	}
	return findings
}

// validateCycles reports one cycle for each component with several nodes: the shortest through its first node.
func (g *graph[R]) validateCycles(code finding.Code) (findings []finding.Finding) {
	const maxShown = 50
	sizes := make([]int, len(g.records)+1)
	for _, component := range g.components {
		sizes[component]++
	}
	for node, component := range g.components {
		if sizes[component] < 2 {
			continue
		}
		ids := g.listIDs(g.findShortestCycle(node))
		otherCount := sizes[component] - (len(ids) - 1)
		sizes[component] = 0 // report each component once
		if len(ids) > maxShown+3 {
			ids = slices.Concat(ids[:maxShown], []string{fmt.Sprintf("(%d more)", len(ids)-maxShown-2)}, ids[len(ids)-2:])
		}
		message := "dependencies form a cycle: " + strings.Join(ids, " -> ")
		if otherCount > 0 {
			message += "; other cycles connect it to " + finding.FormatCount(otherCount, "more record")
		}
		record := g.records[node].record()
		edge := slices.IndexFunc(record.DependsOn, func(id string) bool { return g.format.NormalizeID(id) == g.format.NormalizeID(ids[1]) })
		line := record.findDependencyLine(edge)
		findings = append(findings, record.newFinding(finding.Fail, code, line, message, "remove one of these dependencies"))
	}
	return findings
}
