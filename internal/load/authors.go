package load

import (
	"errors"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/usage"
)

// FindAuthorEmails moves each digest in unresolved that is the [usage.HashAuthor] of an address in the history to
// emailsByDigest. It reads the commits of HEAD and of every branch, breadth first, until unresolved is empty.
func (r *Repository) FindAuthorEmails(unresolved map[string]bool, emailsByDigest map[string]string) error {
	if len(unresolved) == 0 {
		return nil
	}
	isHashed := map[string]bool{}
	addEmail := func(email string) {
		if isHashed[email] {
			return
		}
		isHashed[email] = true
		if digest := usage.HashAuthor(email); unresolved[digest] {
			delete(unresolved, digest)
			emailsByDigest[digest] = strings.ToLower(strings.TrimSpace(email))
		}
	}
	configuredEmail, configErr := r.ReadConfig("user.email") // the clone's own usage may precede its first commit
	addEmail(configuredEmail)
	_, headID, headErr := r.ReadHead()
	branches, err := r.ListBranches()
	if err := errors.Join(configErr, headErr, err); err != nil {
		return err
	}
	queue := []gitrepo.ID{headID}
	for _, branch := range branches {
		queue = append(queue, branch.Tip)
	}
	isVisited := map[gitrepo.ID]bool{"": true}
	for ; len(queue) > 0 && len(unresolved) > 0; queue = queue[1:] {
		if isVisited[queue[0]] {
			continue
		}
		isVisited[queue[0]] = true
		commit, err := r.ReadCommit(queue[0])
		if errors.Is(err, gitrepo.ErrNotFound) && r.IsShallow() {
			continue
		} else if err != nil {
			return err
		}
		addEmail(commit.AuthorEmail)
		addEmail(commit.CommitterEmail)
		// A squash merge names the authors of the original commits only in trailers.
		for line := range strings.Lines(commit.Message) {
			if trailer, rest, hasAddress := strings.Cut(line, "<"); hasAddress && strings.Contains(strings.ToLower(trailer), "-by:") {
				email, _, _ := strings.Cut(rest, ">")
				addEmail(email)
			}
		}
		queue = append(queue, commit.Parents...)
	}
	return nil
}
