// Package attribution determines which task a request belongs to.
//
// A [TaskResolver] maps a branch name to a task. An [Attributor] finds the worktree in which
// a request was made, and the branch that its [ReflogEvent] history shows at that time.
package attribution

import (
	"strings"
	"sync/atomic"
	"unicode"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// TaskResolver resolves branch and task names. It is safe for concurrent use. Its fields must not change after the first call.
type TaskResolver struct {
	// DefaultBranch is the default branch.
	DefaultBranch string
	// IssueIDs are the IDs of the plan's issues.
	IssueIDs []string
	// NormalizeID maps all lower-case spellings of an issue ID to one. If it is nil, an ID has one spelling.
	NormalizeID func(id string) string
	// Tickets finds the key task of a branch that names no issue.
	Tickets Tickets

	index atomic.Value // issueIndex
}

type issueIndex struct {
	byLowerCase map[string]string
	maxLength   int
	normalizeID func(string) string
}

// maxPaddingLength is the number of leading zeros that a spelling may add to an ID.
const maxPaddingLength = 8

// getKey returns the key of id in byLowerCase.
func (x issueIndex) getKey(id string) string {
	if x.normalizeID == nil {
		return strings.ToLower(id)
	}
	return x.normalizeID(strings.ToLower(id))
}

// getIssueID returns the issue ID that name spells, or "".
func (x issueIndex) getIssueID(name string) string { return x.byLowerCase[x.getKey(name)] }

// ResolveBranch returns the task of branch: an issue, else a key, else the branch itself.
// The default branch and "" have no task.
func (n *TaskResolver) ResolveBranch(branch string) usage.Task {
	if branch == "" || branch == n.DefaultBranch {
		return usage.Task{}
	}
	if !strings.HasPrefix(branch, "revert-") {
		if id := n.getIssueIndex().findIssueID(branch); id != "" {
			return usage.Task{Name: id, Kind: usage.IssueTask}
		}
		if ticket := n.Tickets.Find(branch); ticket != "" {
			return usage.Task{Name: sanitizeName(ticket), Kind: usage.KeyTask}
		}
	}
	return usage.Task{Name: sanitizeName(branch), Kind: usage.BranchTask}
}

// sanitizeName converts a branch name to a task name. git and agents' logs allow names that [usage.ValidateTaskName] rejects.
func sanitizeName(name string) string {
	name = finding.Sanitize(name)
	if name[0] == '-' {
		name = "_" + name
	}
	return strings.ToValidUTF8(name[:min(len(name), usage.MaxNameBytes)], "")
}

// ResolveName returns the task that a user-supplied name refers to: the issue with that ID, ignoring
// case, else the issue or key that name contains, else a key equal to name.
func (n *TaskResolver) ResolveName(name string) usage.Task {
	if name == "" {
		return usage.Task{}
	}
	if id := n.getIssueIndex().getIssueID(name); id != "" {
		return usage.Task{Name: id, Kind: usage.IssueTask}
	}
	if task := n.ResolveBranch(name); task.Kind == usage.IssueTask || task.Kind == usage.KeyTask && !n.Tickets.Pattern.isName(name) {
		return task
	}
	return usage.Task{Name: name, Kind: usage.KeyTask}
}

func (n *TaskResolver) getIssueIndex() issueIndex {
	index, ok := n.index.Load().(issueIndex)
	if ok {
		return index
	}
	index.byLowerCase = make(map[string]string, len(n.IssueIDs))
	index.normalizeID = n.NormalizeID
	for _, id := range n.IssueIDs {
		lower := index.getKey(id)
		// If IDs differ only in case, use the smallest, so that the result is independent of their order.
		if other, exists := index.byLowerCase[lower]; !exists || id < other {
			index.byLowerCase[lower] = id
		}
		index.maxLength = max(index.maxLength, len(lower))
	}
	n.index.Store(index)
	return index
}

// findIssueID returns the longest, then leftmost, issue ID that occurs in name between word boundaries.
func (x issueIndex) findIssueID(name string) string {
	name = strings.ToLower(name)
	starts := []int{0}
	var ends []int
	for i, r := range name {
		if !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) {
			starts = append(starts, i+len(string(r)))
			ends = append(ends, i)
		}
	}
	ends = append(ends, len(name))

	var bestID string
	var bestLength int
	for i, start := range starts {
		for _, end := range ends[i:] {
			if end-start > x.maxLength+maxPaddingLength {
				break
			}
			if id := x.getIssueID(name[start:end]); id != "" && end-start > bestLength {
				bestID = id
				bestLength = end - start
			}
		}
	}
	return bestID
}
