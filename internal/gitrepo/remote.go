package gitrepo

// FilterPushedBranches returns those of names that remote is known to have or have had: they have a remote-tracking ref,
// or an upstream of the same name, which outlives the ref. remote may be "".
func (r *Repo) FilterPushedBranches(remote string, names []string) (pushedNames []string, err error) {
	prefix := remoteRefPrefix + remote + "/"
	if !isRefName(prefix + "HEAD") {
		return nil, nil
	}
	const maxLookupCount = 16 // with more names, listing the remote's refs is faster
	var refs map[string]ID
	if len(names) > maxLookupCount {
		refs, err = r.refs.listRefs(prefix)
	}
	for _, name := range names {
		id := refs[prefix+name]
		if refs == nil && err == nil && isRefName(prefix+name) {
			_, id, err = r.refs.resolveRef(r.GitDir, prefix+name)
		}
		section := "branch." + name
		if id != "" || r.localConfig.getString(section+".remote") == remote && r.localConfig.getString(section+".merge") == localRefPrefix+name {
			pushedNames = append(pushedNames, name)
		}
	}
	return pushedNames, err
}

// ReadBoolConfig returns whether git treats the value of key as true, and whether key is set.
func (r *Repo) ReadBoolConfig(key string) (value, isSet bool, err error) {
	values, err := r.loadFullConfig()
	_, isSet = values[normalizeConfigKey(key)]
	return values.isTrue(key), isSet, err
}
