package gitrepo

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"

	"majordomus/internal/finding"
)

// ID is an object ID in lower-case hex. "" means no object.
type ID string

// Short returns the abbreviation used in messages.
func (id ID) Short() string { return string(id[:min(len(id), shortIDLength)]) }

// Lengths of an ID, in hex digits.
const (
	shortIDLength = 7
	sha1Length    = 40
	sha256Length  = 64
)

// IsHex reports whether text consists of one or more lower-case hex digits.
func IsHex(text string) bool { return text != "" && strings.Trim(text, "0123456789abcdef") == "" }

func (r *Repo) isID(text string) bool { return len(text) == r.idLength && IsHex(text) }

// maxObjectBytes limits commits, tags, trees, delta bases, and blobs read without an explicit limit.
const maxObjectBytes = 256 << 20

type object struct {
	objectType plumbing.ObjectType
	data       []byte
}

// ReadBlob returns the content of a blob. It rejects one larger than maxBytes before decompressing it.
func (r *Repo) ReadBlob(id ID, maxBytes int64) ([]byte, error) {
	return r.readTypedObject(id, plumbing.BlobObject, maxBytes)
}

func (r *Repo) readTypedObject(id ID, expectedType plumbing.ObjectType, maxBytes int64) ([]byte, error) {
	obj, err := r.readObject(id, maxBytes)
	if err != nil {
		return nil, r.describeReadError(err, id, expectedType, maxBytes)
	}
	if obj.objectType != expectedType {
		return nil, finding.Errorf("%s is a %s, not a %s", id.Short(), obj.objectType, expectedType)
	}
	return obj.data, nil
}

// readObject falls back to git when a direct read fails. git also finds packs written
// after the directory was listed, older index formats, and valid copies of corrupt objects.
func (r *Repo) readObject(id ID, maxBytes int64) (object, error) {
	if !r.isID(string(id)) {
		return object{}, finding.Errorf("invalid object id %.70q", id)
	}
	if r.objects != nil {
		obj, err := r.objects.readObject(plumbing.NewHash(string(id)), maxBytes)
		if err == nil || errors.Is(err, ErrTooLarge) {
			return obj, err
		}
	}
	return r.catFile.readObject(id, maxBytes)
}

// Commit is a commit as stored. At the boundary of a shallow clone, Parents lists
// commits that cannot be read. Times are in UTC.
type Commit struct {
	ID, Tree                             ID
	Parents                              []ID
	AuthorTime, CommitTime               time.Time
	AuthorEmail, CommitterEmail, Message string
}

// FirstParent returns the first parent, or "" for a root commit.
func (c *Commit) FirstParent() ID {
	if len(c.Parents) == 0 {
		return ""
	}
	return c.Parents[0]
}

// IsMerge reports whether the commit has more than one parent.
func (c *Commit) IsMerge() bool { return len(c.Parents) > 1 }

// ReadCommit returns the commit with the given ID.
func (r *Repo) ReadCommit(id ID) (*Commit, error) {
	data, err := r.readTypedObject(id, plumbing.CommitObject, maxObjectBytes)
	if err != nil {
		return nil, err
	}
	return parseCommit(id, string(data))
}

// parseCommit replaces go-git's decoder, which is slower and supports one hash length per build.
func parseCommit(id ID, text string) (*Commit, error) {
	headers, message, _ := strings.Cut(text, "\n\n")
	commit := &Commit{ID: id, Message: message}
	hasSignature := false
	for line := range strings.SplitSeq(headers, "\n") {
		name, value, _ := strings.Cut(line, " ")
		switch {
		case name == "tree" && commit.Tree == "":
			commit.Tree = ID(value)
		case name == "parent" && !hasSignature: // git ignores parent lines after the author
			commit.Parents = append(commit.Parents, ID(value))
		case name == "author":
			commit.AuthorEmail, commit.AuthorTime = parseSignature(value)
			hasSignature = true
		case name == "committer":
			commit.CommitterEmail, commit.CommitTime = parseSignature(value)
			hasSignature = true
		}
	}
	if len(commit.Tree) != len(id) {
		return nil, newCorruptObjectError(plumbing.CommitObject, id)
	}
	return commit, nil
}

// parseSignature parses "Name <email> seconds zone". As in git, an invalid timestamp is the Unix epoch.
func parseSignature(text string) (email string, timestamp time.Time) {
	_, rest, _ := strings.Cut(text, "<")
	email, _, _ = strings.Cut(rest, ">")
	digits, _, _ := strings.Cut(strings.TrimSpace(rest[strings.LastIndexByte(rest, '>')+1:]), " ")
	seconds, _ := strconv.ParseInt(digits, 10, 64)
	return email, time.Unix(seconds, 0).UTC()
}
