package gitrepo

import (
	"cmp"
	"slices"
	"strings"
)

// Branch is a local branch, or a remote-tracking branch if Remote is set.
type Branch struct {
	Name, Remote string
	Tip          ID
}

// String returns "main" or "origin/main".
func (b Branch) String() string {
	if b.Remote == "" {
		return b.Name
	}
	return b.Remote + "/" + b.Name
}

// ListBranches returns the local branches, then the remote-tracking branches, sorted by remote and name.
func (r *Repo) ListBranches() ([]Branch, error) {
	var branches []Branch
	for _, prefix := range []string{localRefPrefix, remoteRefPrefix} {
		refs, err := r.refs.listRefs(prefix)
		if err != nil {
			return nil, err
		}
		for ref, id := range refs {
			if branch := r.parseBranchRef(ref); branch.Name != "" {
				branch.Tip = id
				branches = append(branches, branch)
			}
		}
	}
	slices.SortFunc(branches, func(a, b Branch) int {
		return cmp.Or(cmp.Compare(a.Remote, b.Remote), cmp.Compare(a.Name, b.Name))
	})
	return branches, nil
}

// FindDefaultBranch returns the branch that changes are merged into, preferring its
// remote-tracking branch. It tries hint if no remote has a HEAD. Tip is "" before
// the first commit, and Name is "" if the branch cannot be determined.
func (r *Repo) FindDefaultBranch(hint string) (Branch, error) {
	for _, remote := range r.remotes {
		ref, id, err := r.refs.resolveRef(r.GitDir, remoteRefPrefix+remote+"/HEAD")
		if err != nil {
			return Branch{}, err
		}
		if name := r.parseBranchRef(ref).Name; id != "" && name != "" {
			return r.findFirstBranch(name)
		}
	}
	if branch, err := r.findFirstBranch(hint); branch.Name != "" || err != nil {
		return branch, err
	}
	initialBranch, err := r.readInitialBranch()
	if err != nil {
		return Branch{}, err
	}
	if branch, err := r.findFirstBranch(initialBranch, "main", "master", "trunk"); branch.Name != "" || err != nil {
		return branch, err
	}

	current, _, err := r.ReadHead()
	if err != nil {
		return Branch{}, err
	}
	branches, err := r.ListBranches()
	if err != nil || slices.ContainsFunc(branches, func(b Branch) bool { return b.Name != current }) {
		return Branch{}, err
	}
	// The only branch is the default, except in a single-branch clone. There it may
	// be a topic branch, and a check of a branch against itself always passes.
	refspec := r.localConfig.getString("remote." + r.remotes[0] + ".fetch")
	if refspec != "" && (r.IsShallow() || !strings.Contains(refspec, "*")) {
		return Branch{}, nil
	}
	branch, err := r.findFirstBranch(current)
	return cmp.Or(branch, Branch{Name: current}), err
}

// findFirstBranch returns the first of names that exists. For each name it tries the
// configured upstream, origin, the local branch, and then the other remotes.
func (r *Repo) findFirstBranch(names ...string) (Branch, error) {
	for _, name := range names {
		if !isRefName(localRefPrefix + name) {
			continue
		}
		upstreamRemote := r.localConfig.getString("branch." + name + ".remote")
		upstreamName := strings.TrimPrefix(r.localConfig.getString("branch."+name+".merge"), localRefPrefix)
		candidates := []string{remoteRefPrefix + upstreamRemote + "/" + upstreamName, remoteRefPrefix + "origin/" + name, localRefPrefix + name}
		for _, remote := range r.remotes {
			candidates = append(candidates, remoteRefPrefix+remote+"/"+name)
		}
		for _, ref := range candidates {
			if !isRefName(ref) {
				continue
			}
			if _, id, err := r.refs.resolveRef(r.GitDir, ref); id != "" || err != nil {
				return Branch{Name: name, Remote: r.parseBranchRef(ref).Remote, Tip: id}, err
			}
		}
	}
	return Branch{}, nil
}

// parseBranchRef returns the zero Branch if ref is not a branch. It does not set Tip.
func (r *Repo) parseBranchRef(ref string) Branch {
	if name, ok := strings.CutPrefix(ref, localRefPrefix); ok {
		return Branch{Name: name}
	}
	shortRef, isRemote := strings.CutPrefix(ref, remoteRefPrefix)
	remote, name := r.splitRemote(shortRef)
	if remote == "" {
		remote, name, _ = strings.Cut(shortRef, "/")
	}
	if !isRemote || name == "" || name == "HEAD" {
		return Branch{}
	}
	return Branch{Name: name, Remote: remote}
}

// splitRemote splits off the longest configured remote that prefixes shortRef. Remote names may contain slashes.
func (r *Repo) splitRemote(shortRef string) (remote, name string) {
	name = shortRef
	for _, candidate := range r.remotes {
		if rest, ok := strings.CutPrefix(shortRef, candidate+"/"); ok && len(candidate) > len(remote) {
			remote = candidate
			name = rest
		}
	}
	return remote, name
}
