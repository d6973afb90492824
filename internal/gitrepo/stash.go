package gitrepo

// ListStashes returns the commits of the stash entries, newest first.
func (r *Repo) ListStashes() (ids []ID, err error) {
	err = r.refs.walkReflog(r.GitDir, "refs/stash", func(entry reflogEntry) bool {
		ids = append(ids, entry.newID)
		return true
	})
	return ids, err
}
