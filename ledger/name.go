package ledger

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"majordomus/usage"
)

// Dir is the ledger's directory in a repository.
const Dir = ".ai/repo/ledger"

// Attributes is the .gitattributes of Dir. It disables line-ending conversion,
// so that standard tools compute the same digests, and collapses segments in a review.
const Attributes = "*.jsonl -text linguist-generated\n"

// AttributesPath is the path of the file that contains [Attributes].
const AttributesPath = Dir + "/.gitattributes"

const (
	extension    = ".jsonl"
	dayLayout    = "2006/01/02"
	digestLength = 16
	slugLength   = 40
)

// Name is a segment's path: Dir/YYYY/MM/DD/<slug>.<digest>.jsonl.
type Name struct {
	Day    usage.Instant
	Slug   string
	Digest string
}

// String returns the path from the repository's root.
func (n Name) String() string {
	return FormatDayDir(n.Day) + "/" + n.Slug + "." + n.Digest + extension
}

// FormatDayDir returns the path of a day's directory from the repository's root.
func FormatDayDir(day usage.Instant) string { return Dir + "/" + day.Time().Format(dayLayout) }

// ParseName parses a path relative to the repository's root.
func ParseName(path string) (Name, bool) {
	rest, inside := strings.CutPrefix(path, Dir+"/")
	if !inside || len(rest) <= len(dayLayout) || rest[len(dayLayout)] != '/' {
		return Name{}, false
	}
	day, ok := ParseDay(rest[:len(dayLayout)])
	if !ok {
		return Name{}, false
	}
	return ParseFileName(day, rest[len(dayLayout)+1:])
}

// ParseDay parses a day's directory, "YYYY/MM/DD".
func ParseDay(directory string) (usage.Instant, bool) {
	day, err := time.Parse(dayLayout, directory)
	return usage.NewInstant(day), err == nil && usage.NewInstant(day).IsPlausible()
}

// ParseFileName parses the name of a file in the directory of day.
func ParseFileName(day usage.Instant, file string) (Name, bool) {
	stem, hasExtension := strings.CutSuffix(file, extension)
	slug, digest, _ := strings.Cut(stem, ".")
	ok := hasExtension && slug != "" && !strings.ContainsFunc(slug, isSlugSeparator) && isDigest(digest)
	return Name{Day: day, Slug: slug, Digest: digest}, ok
}

// IsSegmentPath reports whether the file at path must be a segment. Other files in
// Dir, such as its .gitattributes, are ignored.
func IsSegmentPath(path string) bool {
	return strings.HasPrefix(path, Dir+"/") && strings.HasSuffix(path, extension)
}

// Slug returns a task's name as part of a file name that is valid on every system.
// Two tasks may have the same slug; each event has the full name.
func Slug(task string) string {
	words := strings.FieldsFunc(strings.ToLower(task), func(r rune) bool { return r == '-' || isSlugSeparator(r) })
	slug := strings.Join(words, "-")
	slug = strings.TrimSuffix(slug[:min(len(slug), slugLength)], "-")
	isDevice := len(slug) == 4 && slug[3] >= '0' && slug[3] <= '9' && (slug[:3] == "com" || slug[:3] == "lpt")
	if isDevice || slices.Contains([]string{"", "con", "prn", "aux", "nul"}, slug) {
		slug += "_" // Windows reserves these names for devices, with any extension
	}
	return slug
}

func isSlugSeparator(r rune) bool {
	return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_'
}

// NormalizeLineEndings undoes a checkout's conversion of a segment to CRLF. The encoder never writes a carriage return.
func NormalizeLineEndings(data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

// Digest returns the first 16 hex digits of the SHA-256 of a segment's bytes, with LF line endings.
func Digest(data []byte) string { return computeRawDigest(NormalizeLineEndings(data)) }
