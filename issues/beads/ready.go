package beads

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"majordomus/issues"
)

// node is a record with its position in the hierarchy of parent-child edges.
type node struct {
	exportRecord
	issue    *issues.Issue
	parent   *node
	children []*node
	// openChildIDs lists the children that can block.
	openChildIDs []string
	// blocksChildren is true once the node is known to be blocked from outside its own subtree.
	blocksChildren bool
}

// canBlock reports whether the record can block others, and be blocked.
func (n *node) canBlock() bool {
	return !n.issue.Cancelled && !n.issue.IsFinished() && !strings.EqualFold(n.Status, "pinned")
}

// setBlockers sets the blockers and the deferral of each node's issue, by the rules of `bd ready`.
// all also has the broken issues, which block because their status is unknown.
func setBlockers(nodes []*node, all []*issues.Issue) {
	byID := make(map[string]*node, len(all))
	for _, issue := range all {
		if issue.IsBroken {
			byID[issue.ID] = &node{issue: issue}
		}
	}
	for _, n := range slices.Backward(nodes) { // the first record wins for a duplicate ID
		byID[n.ID] = n
	}
	for _, n := range nodes {
		for _, edge := range n.Edges {
			if parent := byID[edge.TargetID]; parent != nil && edge.Type == "parent-child" {
				parent.addChild(n)
			}
		}
	}
	var blocked []*node
	for _, n := range nodes {
		n.issue.ExternalBlockers = n.listDirectBlockers(byID)
		// An epic that waits only for its own descendants does not block them.
		n.blocksChildren = slices.ContainsFunc(n.issue.ExternalBlockers, func(id string) bool { return !byID[id].hasAncestor(n) })
		if n.blocksChildren {
			blocked = append(blocked, n)
		}
	}
	blockDescendants(blocked)
	for _, n := range nodes {
		n.issue.ExternalBlockers = append(n.issue.ExternalBlockers, n.listExclusions()...)
		n.applyDeferral()
	}
}

func (n *node) addChild(child *node) {
	child.parent = n
	n.children = append(n.children, child)
	if child.canBlock() {
		n.openChildIDs = append(n.openChildIDs, child.ID)
	}
}

func (n *node) hasAncestor(ancestor *node) bool {
	const maxDepth = 16 // parent-child edges may form a cycle
	for depth := 0; n != nil && depth < maxDepth; depth++ {
		if n.parent == ancestor {
			return true
		}
		n = n.parent
	}
	return false
}

// listDirectBlockers returns the IDs of the records that n waits for through its own edges.
func (n *node) listDirectBlockers(byID map[string]*node) (ids []string) {
	// Many records may wait for the children of one, so the list is limited.
	const maxChildCount = 20
	if !n.canBlock() {
		return nil
	}
	for _, id := range n.issue.DependsOn {
		if target := byID[id]; target != nil && target.canBlock() {
			ids = append(ids, id)
		}
	}
	for _, edge := range n.Edges {
		if target := byID[edge.TargetID]; target != nil && edge.Type == "waits-for" && !edge.isSatisfiedByOneChild(target) {
			ids = append(ids, target.openChildIDs[:min(len(target.openChildIDs), maxChildCount)]...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// isSatisfiedByOneChild reports whether e has the gate "any-children", and a child of target is closed.
func (e edge) isSatisfiedByOneChild(target *node) bool {
	return bytes.Contains(e.Metadata, []byte("any-children")) &&
		slices.ContainsFunc(target.children, func(child *node) bool { return child.issue.IsFinished() })
}

// blockDescendants blocks the open descendants of the nodes in queue.
func blockDescendants(queue []*node) {
	for ; len(queue) > 0; queue = queue[1:] {
		for _, child := range queue[0].children {
			if !child.canBlock() {
				continue
			}
			if !child.blocksChildren {
				child.blocksChildren = true
				queue = append(queue, child)
			}
			child.issue.ExternalBlockers = append(child.issue.ExternalBlockers, "parent:"+queue[0].ID)
		}
	}
}

// listExclusions returns the reasons why `bd ready` omits n although nothing blocks it. Children do not inherit them.
func (n *node) listExclusions() (reasons []string) {
	if slices.Contains([]string{"gate", "molecule", "merge-request", "message", "agent", "role", "rig"}, n.IssueType) {
		reasons = append(reasons, "type:"+n.IssueType)
	}
	if n.IsEphemeral {
		reasons = append(reasons, "ephemeral")
	}
	if n.IsPinned {
		reasons = append(reasons, "pinned")
	}
	return reasons
}

// applyDeferral defers n and its direct children, until n.DeferUntil or, if it has none, while its status is "deferred".
func (n *node) applyDeferral() {
	if !n.DeferUntil.IsZero() {
		until := n.DeferUntil.UTC().Format(time.RFC3339)
		for _, deferred := range append([]*node{n}, n.children...) {
			deferred.issue.DeferredUntil = max(deferred.issue.DeferredUntil, until)
		}
	} else if strings.EqualFold(n.Status, "deferred") {
		for _, child := range n.children {
			if reason := "parent:" + n.ID; !slices.Contains(child.issue.ExternalBlockers, reason) {
				child.issue.ExternalBlockers = append(child.issue.ExternalBlockers, reason)
			}
		}
	}
}
