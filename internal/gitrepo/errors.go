package gitrepo

import (
	"cmp"
	"errors"

	"github.com/go-git/go-git/v5/plumbing"

	"majordomus/internal/finding"
)

var (
	// ErrNoRepository is wrapped by the error of [Open] for a directory outside any repository.
	ErrNoRepository = errors.New("not in a git repository")
	// ErrTooLarge is wrapped by the error for an object that exceeds its size limit.
	ErrTooLarge = errors.New("object too large")
	// ErrNotFound is wrapped by the error for a revision, object or commit range that the clone does not have.
	ErrNotFound = errors.New("object not found")

	errCorruptObject = errors.New("corrupt object")
)

// classifiedError is a *finding.Error that also matches a sentinel error in errors.Is.
type classifiedError struct {
	message  *finding.Error
	sentinel error
}

func (e classifiedError) Error() string   { return e.message.Error() }
func (e classifiedError) Unwrap() []error { return []error{e.message, e.sentinel} }

func newCorruptObjectError(objectType plumbing.ObjectType, id ID) error {
	return finding.Errorf("%s %s is corrupt", objectType, id.Short()).WithFix("git fsck")
}

// describeReadError adds a message and a fix to ErrTooLarge and ErrNotFound. It returns other errors unchanged.
func (r *Repo) describeReadError(err error, id ID, objectType plumbing.ObjectType, maxBytes int64) error {
	var message *finding.Error
	promisor := r.findPromisorRemote()
	switch {
	case errors.Is(err, ErrTooLarge):
		message = finding.Errorf("%s %s is larger than the limit of %d bytes", objectType, id.Short(), maxBytes).
			WithFix("remove it from the commit, or move it out of the plan and .ai/repo")
	case !errors.Is(err, ErrNotFound):
		return err
	case objectType == plumbing.CommitObject:
		message = finding.Errorf("commit %s is not in this clone", id.Short()).WithFix(r.FormatFetchCommand(r.remotes[0], string(id)))
	case promisor != "":
		// Refetching all branches avoids one more fetch for each other missing object.
		message = finding.Errorf("%s %s is not in this partial clone", objectType, id.Short()).
			WithFix(finding.FormatCommand("git", "fetch", "--refetch", "--no-filter", promisor, FormatRefspec(promisor, "*"), string(id)))
	default:
		message = finding.Errorf("%s %s is missing or corrupt", objectType, id.Short()).WithFix(r.formatRepairCommand())
	}
	return classifiedError{message, err}
}

// findPromisorRemote returns the remote that has the objects omitted from a partial clone, or "".
func (r *Repo) findPromisorRemote() string {
	name := r.localConfig.getString("extensions.partialClone")
	for _, remote := range r.remotes {
		if r.localConfig.isTrue("remote." + remote + ".promisor") {
			name = cmp.Or(name, remote)
		}
	}
	return name
}

// FormatFetchCommand returns the command that fetches refspecs from remote with their full history.
func (r *Repo) FormatFetchCommand(remote string, refspecs ...string) string {
	args := []string{"git", "fetch"}
	if r.IsShallow() {
		args = append(args, "--unshallow")
	}
	return finding.FormatCommand(append(append(args, remote), refspecs...)...)
}

// FormatRefspec returns the refspec that fetches branch into its remote-tracking ref.
func FormatRefspec(remote, branch string) string {
	return "+" + localRefPrefix + branch + ":" + remoteRefPrefix + remote + "/" + branch
}

// formatRepairCommand returns the fix for a missing or corrupt object.
func (r *Repo) formatRepairCommand() string {
	return "git fsck, then " + finding.FormatCommand("git", "fetch", "--refetch", r.remotes[0])
}
