package gitrepo

import (
	"strings"

	"majordomus/usage"
)

// ReadCreationTime returns when the local branch was created, or last recreated by `git switch -C`.
// It returns zero if there is no such branch, or if its reflog no longer has that entry.
func (r *Repo) ReadCreationTime(branch string) (createdAt usage.Instant, err error) {
	err = r.refs.walkReflog(r.GitDir, localRefPrefix+branch, func(entry reflogEntry) bool {
		for _, prefix := range []string{"branch: Created from ", "branch: Reset to ", "Branch: copied "} {
			if strings.HasPrefix(entry.message, prefix) {
				createdAt = entry.timestamp
			}
		}
		return createdAt == 0
	})
	return createdAt, err
}
