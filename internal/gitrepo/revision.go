package gitrepo

import (
	"bytes"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"majordomus/internal/finding"
)

// ReadHead returns the current branch and commit. branch is "" when HEAD is detached,
// except during a rebase or bisect of a branch. id is "" before the first commit.
func (r *Repo) ReadHead() (branch string, id ID, err error) { return r.readWorktreeHead(r.GitDir) }

func (r *Repo) readWorktreeHead(gitDir string) (string, ID, error) {
	target, id, err := r.refs.resolveRef(gitDir, "HEAD")
	if err == nil && target == "HEAD" {
		target, err = r.readInterruptedRef(gitDir)
	}
	if branch, ok := strings.CutPrefix(target, localRefPrefix); ok {
		return branch, id, err
	}
	return "", id, err
}

// readInterruptedRef returns the ref that a rebase or bisect in progress started from, or "".
func (r *Repo) readInterruptedRef(gitDir string) (string, error) {
	for _, stateDir := range []string{"rebase-merge", "rebase-apply"} {
		if ref, _, err := readFirstLine(filepath.Join(gitDir, stateDir, "head-name")); ref != "" || err != nil {
			return ref, err
		}
	}
	start, _, err := readFirstLine(filepath.Join(gitDir, "BISECT_START"))
	if start == "" || r.isID(start) {
		return "", err
	}
	return localRefPrefix + start, nil
}

// ResolveCommit returns the commit that rev refers to. It accepts any revision syntax that git does.
func (r *Repo) ResolveCommit(rev string) (ID, error) {
	const fix = "specify a branch, tag or commit"
	if rev == "" || rev[0] == '-' || finding.Sanitize(rev) != rev {
		return "", classifiedError{finding.Errorf("invalid revision %.80q", rev).WithFix(fix), ErrNotFound}
	}
	id := ID(strings.ToLower(rev))
	var err error
	if !r.isID(string(id)) {
		_, id, err = r.findRef(rev)
		if err != nil {
			return "", err
		}
	}
	// findRef is conclusive for the full name of a branch.
	if id == "" && (!isRefName(rev) || r.parseBranchRef(rev).Name == "") {
		output, err := r.runQuery("rev-parse", "--quiet", "--verify", rev)
		if err != nil {
			return "", finding.Errorf("cannot resolve %q: %w", rev, err).WithFix(fix)
		}
		id = ID(output)
	}
	if !r.isID(string(id)) {
		return "", classifiedError{r.describeUnknownRevision(rev), ErrNotFound}
	}

	// Peel annotated tags.
	for {
		obj, err := r.readObject(id, maxObjectBytes)
		switch {
		case err != nil:
			return "", r.describeReadError(err, id, plumbing.CommitObject, maxObjectBytes)
		case obj.objectType == plumbing.CommitObject:
			return id, nil
		case obj.objectType != plumbing.TagObject:
			return "", classifiedError{finding.Errorf("%q is a %s, not a commit", rev, obj.objectType).WithFix(fix), ErrNotFound}
		}
		line, _, _ := bytes.Cut(obj.data, []byte("\n"))
		id = ID(bytes.TrimPrefix(line, []byte("object ")))
	}
}

// findRef expands a short ref name in git's search order. It returns "" if no ref matches.
func (r *Repo) findRef(name string) (ref string, id ID, err error) {
	if name == "HEAD" {
		return r.refs.resolveRef(r.GitDir, name)
	}
	remoteRef := remoteRefPrefix + name
	for _, candidate := range []string{name, "refs/" + name, "refs/tags/" + name, localRefPrefix + name, remoteRef, remoteRef + "/HEAD"} {
		if isRefName(candidate) {
			if ref, id, err := r.refs.resolveRef(r.GitDir, candidate); id != "" || err != nil {
				return ref, id, err
			}
		}
	}
	return "", "", nil
}

func (r *Repo) describeUnknownRevision(rev string) *finding.Error {
	if rev == "HEAD" {
		return finding.Errorf("the current branch has no commit yet").WithFix("git commit")
	}
	message := finding.Errorf("unknown revision %q", rev)
	remote, branch := r.splitRemote(strings.TrimPrefix(rev, remoteRefPrefix))
	switch {
	case IsHex(rev) && len(rev) >= shortIDLength, !isRefName(localRefPrefix + branch):
		return message.WithFix(r.FormatFetchCommand(r.remotes[0]))
	case remote != "":
		return message.WithFix(r.FormatFetchCommand(remote, FormatRefspec(remote, branch)))
	}
	remote = r.remotes[0]
	branch = strings.TrimPrefix(rev, localRefPrefix)
	if _, id, _ := r.findRef(remoteRefPrefix + remote + "/" + branch); id != "" { // an error only changes the suggested fix
		return message.WithFix("use " + finding.FormatCommand(remote+"/"+branch))
	}
	ref := localRefPrefix + branch
	if strings.HasPrefix(branch, "refs/") {
		ref = branch
	}
	return message.WithFix(r.FormatFetchCommand(remote, ref+":"+ref))
}

// ResolveBranchName returns the name of the branch that rev refers to, without its
// remote. It returns "" for a commit ID, a tag, or a relative revision such as main~1.
func (r *Repo) ResolveBranchName(rev string) (name string, err error) {
	var ref string
	switch {
	case rev == "HEAD" || rev == "@":
		name, _, err = r.ReadHead()
		return name, err
	case strings.Contains(rev, "@{") && rev[0] != '-':
		ref, err = r.runQuery("rev-parse", "--quiet", "--verify", "--symbolic-full-name", rev)
	default:
		ref, _, err = r.findRef(rev)
	}
	return r.parseBranchRef(ref).Name, err
}
