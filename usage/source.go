package usage

import (
	"path/filepath"
	"strings"
	"time"
)

// Source is the parser of one usage format.
type Source struct {
	// Name is the name of the agent or of the format.
	Name string
	// ListRoots returns the directories or files in which the agent stores its logs.
	// They need not exist, and one path element may be "*". It is nil for a format that is only imported by path.
	ListRoots func(Home) []string
	// IsLog reports whether the file at path, under one of the roots, is a log.
	IsLog func(path string) bool
	// ReadRetention returns how long the agent keeps its logs. Nil or 0 means indefinitely.
	ReadRetention func(Home) time.Duration
	// Matches reports whether a file imported by path has this format. head is its first 64 KiB, decompressed.
	Matches func(path string, head []byte) bool
	// IsHeuristic is true if Matches searches all of head for markers. Such a source
	// is tried after those that identify a file by its first object.
	IsHeuristic bool
	// IsPreferred is true if another source's Matches also accepts this format's files. Such a source is tried first.
	IsPreferred bool
	// Parse parses a log from its From position. It returns an error only to reject the
	// entire file, and reports an unparsable line as [Unread]. It is called concurrently.
	Parse func(Log) (ParseResult, error)
}

// Home is a user's home directory and environment.
type Home struct {
	Dir      string
	Getenv   func(name string) string
	ReadFile func(path string) ([]byte, error)
}

// GetPath returns the path in the environment variable, with a leading "~/" expanded, or "" if it is unset.
func (h Home) GetPath(variable string) string {
	path := h.Getenv(variable)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(h.Dir, rest)
	}
	return path
}

// ParseResult is the result of parsing a log.
type ParseResult struct {
	Records []Record
	Unread  []Unread
	// SessionTotals are the agent's own running totals, one for each session and model. They are
	// not requests: only their excess over the session's requests, in all of its logs, is recorded.
	SessionTotals []SessionTotal
	// Caveat explains why the records may be wrong and what to import instead. It is usually empty.
	Caveat string
	Next   Position
}

// SessionTotal is an agent's running total for one session and model.
type SessionTotal struct {
	Record
	// Ancestors are the sessions that this one was forked from. The total may include their usage.
	Ancestors []string
}

// Record is a parsed request with the context that attribution needs. The ledger stores
// only the Request. A task that the record declares is in Labels.Task.Name, with no kind.
type Record struct {
	Request
	// Dir is the agent's working directory, or empty if the format has none.
	Dir string `json:"Dir"`
	// DirDigest is the lower-case hex SHA-256 of the directory's path. It is set only if Dir is unknown.
	DirDigest string `json:"DirDigest"`
	// Branch is the branch that the agent logged.
	Branch string `json:"Branch"`
	// Replayed is true for a copy of another session's history. The original takes precedence.
	Replayed bool `json:"Replayed"`
	// MessageKey identifies the response in formats where a side chain can repeat it under a new Key, and is zero in others.
	MessageKey Key  `json:"Message"`
	SideChain  bool `json:"SideChain"`
	// Baseline is set on a [FormRunTotal] derived from a cumulative total. It is that total's value for
	// this model before the run, including a parent session's usage. A later [FormSessionTotal]
	// counts only its excess over this value plus Tokens.
	Baseline *Tokens `json:"Before"`
	// OtherKeys is set if the request's ID does not identify it alone.
	OtherKeys *OtherKeys `json:"-"`
	// TeamRow is set for a row of a team-wide export, which may belong to any repository.
	TeamRow *TeamRow `json:"-"`
	// HasLocalID is true if Key derives from an ID that another session's file may also use.
	HasLocalID bool `json:"-"`
}

// OtherKeys are the keys that a request has if its ID turns out to be unique, or reused.
type OtherKeys struct {
	// Shared is the key that the ID alone yields. A request that is already recorded under it keeps it.
	Shared Key
	// Distinct is the key to use once several requests are known to have Shared. It is zero if the record's Key is final.
	Distinct Key
}

// TeamRow is what a row of a team-wide export states about its origin, besides its task.
type TeamRow struct {
	// Repository is OWNER/NAME, or empty if the row names none.
	Repository string
}

// Unread is a part of a log that may contain usage and could not be parsed.
type Unread struct {
	Path string
	Line int
	// Reason never quotes the log, which contains prompts.
	Reason string
	Agent  string
	// The remaining fields are as in [Record], and come from the line or from
	// adjacent lines. Time defaults to the file's modification time.
	Time                            Instant
	Session, Dir, DirDigest, Branch string
}
