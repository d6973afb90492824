package gitrepo

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Identity is what all clones of a repository have in common.
type Identity struct {
	// Path is the repository's path on its host, such as acme/shop, or else its absolute
	// path on this machine. It has forward slashes, and no ".git" at the end.
	Path     string
	IsHosted bool
}

// GetIdentity returns the identity of the first remote, which is origin if that exists.
// A repository without a remote is identified by its own directory.
func (r *Repo) GetIdentity() Identity {
	if urls := r.ListRemoteURLs(); len(urls) > 0 {
		return parseRemoteURL(urls[0], cmp.Or(r.Root, r.CommonDir))
	}
	return newLocalIdentity(r.CommonDir)
}

// parseRemoteURL omits the scheme, the credentials and the host, which differ between clones. A relative path is resolved against dir.
func parseRemoteURL(url, dir string) Identity {
	var hostedPath string
	scheme, rest, hasScheme := strings.Cut(url, "://")
	host, scpPath, hasColon := strings.Cut(url, ":")
	switch {
	case hasScheme && scheme == "file":
		return newLocalIdentity(ResolveSymlinks(rest))
	case hasScheme:
		rest = rest[strings.LastIndexByte(rest, '@')+1:] // a password may contain a slash
		_, hostedPath, _ = strings.Cut(rest, "/")
		hostedPath, _, _ = strings.Cut(hostedPath, "?")
	case hasColon && !strings.Contains(host, "/") && !filepath.IsAbs(url):
		hostedPath = scpPath
	default:
		return newLocalIdentity(ResolveSymlinks(resolvePath(dir, url)))
	}
	segments := strings.FieldsFunc(hostedPath, func(r rune) bool { return r == '/' })
	// Azure Repos and Bitbucket Server add a segment to the path for one protocol only.
	segments = slices.DeleteFunc(segments, func(segment string) bool { return segment == "_git" || segment == ".git" })
	if len(segments) > 2 && (segments[0] == "v3" || segments[0] == "scm") {
		segments = segments[1:]
	}
	return Identity{Path: strings.TrimSuffix(strings.Join(segments, "/"), ".git"), IsHosted: true}
}

func newLocalIdentity(dir string) Identity {
	return Identity{Path: strings.TrimSuffix(strings.TrimSuffix(filepath.ToSlash(filepath.Clean(dir)), ".git"), "/")}
}

// IsSame reports whether other identifies the same repository. Hosting services ignore letter case.
func (i Identity) IsSame(other Identity) bool {
	return i == other || i.IsHosted && other.IsHosted && i.Path != "" && strings.EqualFold(i.Path, other.Path)
}

// FormatName returns a hosted repository's path. For any other it returns the
// shortest end of its path that no different repository among others has.
func (i Identity) FormatName(others ...Identity) string {
	if i.IsHosted {
		return cmp.Or(i.Path, "repository")
	}
	segments := strings.Split(i.Path, "/")
	for first := len(segments) - 1; first > 0; first-- {
		name := strings.Join(segments[first:], "/")
		if !slices.ContainsFunc(others, func(other Identity) bool { return !i.IsSame(other) && strings.HasSuffix("/"+other.Path, "/"+name) }) {
			return name
		}
	}
	return cmp.Or(i.Path, "repository")
}
