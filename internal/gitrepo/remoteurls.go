package gitrepo

// ListRemoteURLs returns the URL of each configured remote.
func (r *Repo) ListRemoteURLs() (urls []string) {
	for _, remote := range r.remotes {
		if url := r.localConfig.getString("remote." + remote + ".url"); url != "" {
			urls = append(urls, url)
		}
	}
	return urls
}
