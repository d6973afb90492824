package gitrepo

import (
	"errors"
	"slices"

	"majordomus/internal/finding"
)

// ListCommitRange returns the merge base of base and head, and the commits of base..head, newest
// first but never a parent before its child. mergeBase is the newest if there are several,
// and "" if there is none. If base is "", it returns the whole history of head.
//
// Commit dates only order the search, so clock skew affects its speed but not its result.
func (r *Repo) ListCommitRange(base, head ID) (mergeBase ID, commits []*Commit, err error) {
	if head == "" {
		return "", nil, nil
	}
	graph := commitGraph{repo: r, commits: map[ID]*Commit{}}
	tips := []ID{head}
	if base != "" {
		tips = append(tips, base)
	}
	for _, tip := range tips {
		graph.commits[tip], err = r.ReadCommit(tip)
		if err != nil {
			return "", nil, err
		}
	}

	inRange, isComplete, err := graph.findRange(tips[1:], head)
	switch {
	case err != nil:
		return "", nil, err
	case !isComplete:
		return "", nil, classifiedError{r.describeMissingHistory(base, head), ErrNotFound}
	case len(inRange) == 0:
		return head, nil, nil
	}
	mergeBase, err = graph.findMergeBase(inRange)
	return mergeBase, sortTopologically(inRange, head), err
}

func (r *Repo) describeMissingHistory(base, head ID) *finding.Error {
	commitRange := head.Short()
	if base != "" {
		commitRange = base.Short() + ".." + commitRange
	}
	if r.IsShallow() {
		return finding.Errorf("this shallow clone lacks part of the history of %s", commitRange).WithFix(r.FormatFetchCommand(r.remotes[0]))
	}
	return finding.Errorf("part of the history of %s is missing or corrupt", commitRange).WithFix(r.formatRepairCommand())
}

// commitGraph caches the commits that one query has read. A commit that the clone does not have is nil.
type commitGraph struct {
	repo    *Repo
	commits map[ID]*Commit
}

func (g commitGraph) readCommit(id ID) (*Commit, error) {
	if commit, ok := g.commits[id]; ok {
		return commit, nil
	}
	commit, err := g.repo.ReadCommit(id)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	g.commits[id] = commit
	return commit, nil
}

// findRange returns the commits reachable from head but not from bases. isComplete is
// false if the clone has too little history to determine them.
func (g commitGraph) findRange(bases []ID, head ID) (inRange map[ID]*Commit, isComplete bool, err error) {
	nodes, err := g.markAncestors([]ID{head}, bases)
	if err != nil {
		return nil, false, err
	}
	inRange = map[ID]*Commit{}
	for id, node := range nodes {
		if node.flags == fromSource && node.commit != nil {
			inRange[id] = node.commit
		}
	}

	// With clock skew, bases may reach some of these through commits with older dates. Any such
	// commit is a root of the range or a descendant of one, so a walk down to each root finds it.
	roots := slices.DeleteFunc(sortTopologically(inRange, head), func(commit *Commit) bool {
		return slices.ContainsFunc(commit.Parents, func(parent ID) bool { return inRange[parent] != nil })
	})
	var shallowCommits []*Commit
	for _, root := range roots {
		nodes, err := g.markAncestors(bases, []ID{root.ID})
		if err != nil {
			return nil, false, err
		}
		for id, node := range nodes {
			if node.flags&fromSource != 0 {
				delete(inRange, id)
			}
			if node.flags == fromSource && node.commit != nil && g.hasMissingParent(node.commit) {
				shallowCommits = append(shallowCommits, node.commit)
			}
		}
	}

	for _, commit := range inRange {
		// The missing ancestors of a newer base commit could include this commit.
		isNewer := func(shallow *Commit) bool { return shallow.CommitTime.After(commit.CommitTime) }
		if g.hasMissingParent(commit) || slices.ContainsFunc(shallowCommits, isNewer) {
			return nil, false, nil
		}
	}
	return inRange, true, nil
}

func (g commitGraph) hasMissingParent(commit *Commit) bool {
	return slices.ContainsFunc(commit.Parents, func(id ID) bool {
		parent, wasRead := g.commits[id]
		return wasRead && parent == nil
	})
}

// findMergeBase considers the parents of the range that are outside it, and returns
// the newest that is not an ancestor of another.
func (g commitGraph) findMergeBase(inRange map[ID]*Commit) (ID, error) {
	var candidates []ID
	for _, commit := range inRange {
		for _, parent := range commit.Parents {
			if inRange[parent] == nil {
				candidates = append(candidates, parent)
			}
		}
	}
	slices.Sort(candidates)
	candidates = slices.Compact(candidates)
	slices.SortStableFunc(candidates, func(a, b ID) int { return g.commits[b].CommitTime.Compare(g.commits[a].CommitTime) })
	for i, candidate := range candidates {
		nodes, err := g.markAncestors(candidates[i+1:], []ID{candidate})
		if err != nil {
			return "", err
		}
		if nodes[candidate].flags&fromSource == 0 {
			return candidate, nil
		}
	}
	return "", nil
}

// sortTopologically orders the commits reachable from head: children before parents, and otherwise newest first.
func sortTopologically(commits map[ID]*Commit, head ID) []*Commit {
	childCounts := map[ID]int{}
	for _, commit := range commits {
		for _, parent := range commit.Parents {
			childCounts[parent]++
		}
	}
	var sorted []*Commit
	var ready commitQueue
	ready.push(commits[head])
	for len(ready) > 0 {
		commit := ready.pop()
		sorted = append(sorted, commit)
		for _, parent := range commit.Parents {
			childCounts[parent]--
			if childCounts[parent] == 0 {
				ready.push(commits[parent])
			}
		}
	}
	return sorted
}

// Flags that record which of the two sets of tips can reach a commit.
const (
	fromSource = 1 << iota
	fromBoundary
)

type walkNode struct {
	// commit is nil if the clone does not have it.
	commit     *Commit
	flags      int
	isExpanded bool
}

// markAncestors propagates fromSource from sources and fromBoundary from boundaries to their
// ancestors, newest first. It stops when every path from sources has ended or reached fromBoundary.
func (g commitGraph) markAncestors(sources, boundaries []ID) (map[ID]*walkNode, error) {
	walk := ancestorWalk{graph: g, nodes: map[ID]*walkNode{}}
	err := errors.Join(walk.addFlags(sources, fromSource), walk.addFlags(boundaries, fromBoundary))
	for err == nil && walk.pendingCount > 0 && len(walk.queue) > 0 {
		node := walk.nodes[walk.queue.pop().ID]
		node.isExpanded = true
		if node.flags == fromSource {
			walk.pendingCount--
		}
		err = walk.addFlags(node.commit.Parents, node.flags)
	}
	return walk.nodes, err
}

type ancestorWalk struct {
	graph commitGraph
	nodes map[ID]*walkNode
	queue commitQueue
	// pendingCount is the number of unexpanded nodes whose only flag is fromSource.
	pendingCount int
}

// addFlags sets flags on ids and on those of their ancestors that were already visited.
func (w *ancestorWalk) addFlags(ids []ID, flags int) error {
	for stack := slices.Clone(ids); len(stack) > 0; {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		node := w.nodes[id]
		if node == nil {
			commit, err := w.graph.readCommit(id)
			if err != nil {
				return err
			}
			node = &walkNode{commit: commit}
			w.nodes[id] = node
			w.queue.push(commit)
		}
		oldFlags := node.flags
		node.flags |= flags
		switch {
		case node.flags == oldFlags:
		case node.isExpanded:
			stack = append(stack, node.commit.Parents...)
		case node.flags == fromSource:
			w.pendingCount++
		case oldFlags == fromSource:
			w.pendingCount--
		}
	}
	return nil
}

// commitQueue is a priority queue sorted by commit date. pop returns the newest
// commit, and among equal dates the one pushed first.
type commitQueue []*Commit

// push ignores a nil commit.
func (q *commitQueue) push(commit *Commit) {
	if commit != nil {
		index, _ := slices.BinarySearchFunc(*q, commit, func(a, b *Commit) int { return a.CommitTime.Compare(b.CommitTime) })
		*q = slices.Insert(*q, index, commit)
	}
}

func (q *commitQueue) pop() *Commit {
	commit := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return commit
}
