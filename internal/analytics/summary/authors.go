package summary

import "cmp"

// ListAuthors returns the set of the authors' digests. It is empty unless the query keeps [ByAuthor].
func (s *Summary) ListAuthors() map[string]bool {
	digests := map[string]bool{}
	index := ByAuthor.findIndex()
	for key := range s.groups {
		if digest := key.values[index]; digest != "" && digest != Unknown {
			digests[digest] = true
		}
	}
	return digests
}

// NameAuthors makes tables show an author by the address in emailsByDigest, if it has one, instead of the digest.
func (s *Summary) NameAuthors(emailsByDigest map[string]string) {
	index := ByAuthor.findIndex()
	for key, g := range s.groups {
		g.values[index] = cmp.Or(emailsByDigest[key.values[index]], key.values[index])
	}
}
