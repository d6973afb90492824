package gitrepo

import (
	"bytes"
	"fmt"
	"strings"
)

// ListAddedPaths returns the files under dirs that were added by a commit that is reachable from tips and
// not from excluded, even if they were deleted later. A path may repeat. Missing commits in excluded are ignored.
func (r *Repo) ListAddedPaths(tips, excluded []ID, dirs ...string) ([]string, error) {
	var revisions bytes.Buffer
	for _, id := range tips {
		fmt.Fprintln(&revisions, id)
	}
	for _, id := range excluded {
		fmt.Fprintln(&revisions, "^"+id)
	}
	commits, err := r.RunGit(&revisions, append([]string{"rev-list", "--ignore-missing", "--full-history", "--stdin", "--"}, dirs...)...)
	if err != nil || len(commits) == 0 {
		return nil, err
	}
	// -c includes the files that a merge adds to all of its parents.
	diffArgs := []string{"diff-tree", "--stdin", "-r", "-c", "--root", "--no-renames", "--diff-filter=A", "--name-only", "--no-commit-id", "-z", "--"}
	paths, err := r.RunGit(bytes.NewReader(commits), append(diffArgs, dirs...)...)
	return strings.FieldsFunc(string(paths), func(r rune) bool { return r == 0 }), err
}
