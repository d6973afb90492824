package issues

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/pattern"

	"majordomus/internal/finding"
)

// normalizeScope converts a scope entry to a path relative to the repository root. The root itself is "".
func normalizeScope(entry string) string {
	cleaned := path.Clean("/" + strings.ReplaceAll(strings.TrimSpace(entry), `\`, "/"))
	return strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(cleaned, "/**"), "/*"), "/")
}

// IsInScope reports whether the issue may change filePath, which is relative to the repository root. It may change
// its own record and any file that a scope entry names, contains or matches as a glob. An empty scope allows all files.
func (i *Issue) IsInScope(filePath string) bool {
	return len(i.Scope) == 0 || filePath == i.Path || slices.ContainsFunc(i.Scope, func(entry string) bool {
		entry = normalizeScope(entry)
		return entry == "" || strings.HasPrefix(filePath+"/", entry+"/") || pattern.HasMeta(entry, 0) && matchesGlob(entry, filePath)
	})
}

// matchesGlob reports whether glob matches filePath or a parent directory. An invalid glob matches nothing.
func matchesGlob(glob, filePath string) bool {
	expression, err := pattern.Regexp(glob, pattern.Filenames)
	if err != nil {
		return false
	}
	matches, err := regexp.MatchString("^(?:"+expression+")(/|$)", filePath)
	return matches && err == nil
}

// scopeNode is a node in the trie of the scope paths of one wave.
type scopeNode struct {
	children     map[string]*scopeNode
	scopePath    string // set if a scope entry ends at this node
	issueIndexes []int  // the issues with an entry at or below this node
}

// insertPath adds issueIndex to each node from n down to scopePath, and returns the last node.
func (n *scopeNode) insertPath(scopePath string, issueIndex int) *scopeNode {
	for {
		if !endsWith(n.issueIndexes, issueIndex) {
			n.issueIndexes = append(n.issueIndexes, issueIndex)
		}
		if scopePath == "" {
			return n
		}
		name, rest, _ := strings.Cut(scopePath, "/")
		if n.children == nil {
			n.children = map[string]*scopeNode{}
		}
		if n.children[name] == nil {
			n.children[name] = &scopeNode{}
		}
		n = n.children[name]
		scopePath = rest
	}
}

// listScopesByWave returns, for each wave, the nodes for the scope entries of its READY and ACTIVE issues.
func (p *Plan) listScopesByWave() map[int][]*scopeNode {
	roots := map[int]*scopeNode{}
	scopes := map[int][]*scopeNode{}
	for index, issue := range p.issues.records {
		if status := p.issueStates[index].status; status != StatusReady && status != StatusActive {
			continue
		}
		wave := p.issues.depths[index]
		if roots[wave] == nil {
			roots[wave] = &scopeNode{}
		}
		for _, entry := range issue.Scope {
			scopePath := normalizeScope(entry)
			node := roots[wave].insertPath(scopePath, index)
			if node.scopePath == "" {
				node.scopePath = path.Clean(scopePath)
				scopes[wave] = append(scopes[wave], node)
			}
		}
	}
	return scopes
}

// validateScopes returns one finding per conflicting path. One per pair of issues would be quadratic in the size of a wave.
func (p *Plan) validateScopes() (findings []finding.Finding) {
	scopes := p.listScopesByWave()
	findingIndexByPath := map[string]int{}
	for _, wave := range slices.Sorted(maps.Keys(scopes)) {
		for _, node := range scopes[wave] {
			if len(node.issueIndexes) < 2 {
				continue
			}
			conflictingIssues := fmt.Sprintf("%s in wave %d", strings.Join(p.issues.listIDs(node.issueIndexes), ", "), wave)
			if index, ok := findingIndexByPath[node.scopePath]; ok {
				findings[index].Message += "; " + conflictingIssues
				continue
			}
			lastIssue := p.issues.records[slices.Max(node.issueIndexes)]
			conflict := lastIssue.newFinding(finding.Warn, ScopeConflict, lastIssue.Lines.Scope,
				node.scopePath+" is in the scope of issues that can run in parallel: "+conflictingIssues,
				"narrow the scopes, or make one issue depend on the other")
			conflict.Subject = node.scopePath
			findingIndexByPath[node.scopePath] = len(findings)
			findings = append(findings, conflict)
		}
	}
	return findings
}
