package usage

import "cmp"

// UnnamedThread is the [Labels.Thread] of a sub-agent whose log has no ID. Several sub-agents of a session may share it.
const UnnamedThread = "subagent"

// MergeThreads returns the thread of a request whose copies have the threads first and second. An ID takes precedence over [UnnamedThread].
func MergeThreads(first, second string) string {
	if first == UnnamedThread {
		return cmp.Or(second, first)
	}
	return cmp.Or(first, second)
}
