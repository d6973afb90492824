// Package issues models the plan: issue and milestone records, their dependency
// graph, and the statuses and findings derived from both.
//
// Package plans locates a repository's plan and parses each file into a [File].
// [NewPlan] combines the files into a [Plan]. [AddStamp], [SetFields] and the
// functions beside them edit the bytes of a record.
package issues

import (
	"cmp"
	"maps"

	"majordomus/internal/finding"
)

// Format identifies the tool whose files store the plan.
type Format string

// The supported formats. Only Native is writable.
const (
	Native  Format = "native"
	Backlog Format = "backlog.md"
	Beads   Format = "beads"
)

// File is the result of parsing one plan file. It is cached, so it must not
// depend on other files and must have only exported fields.
type File struct {
	Issues     []*Issue
	Milestones []*Milestone
	Findings   []finding.Finding
}

// Record contains the fields common to issues and milestones. Dates are unparsed text.
type Record struct {
	ID                 string     `yaml:"id" jsonschema:"required,minLength=1"`
	Title              string     `yaml:"title" jsonschema:"required,minLength=1"`
	Slug               string     `yaml:"slug,omitempty"`
	Priority           string     `yaml:"priority,omitempty"`
	CurrentState       string     `yaml:"current_state,omitempty"`
	DesiredState       string     `yaml:"desired_state,omitempty"`
	Scope              []string   `yaml:"scope,omitempty"`
	NonScope           []string   `yaml:"non_scope,omitempty"`
	DependsOn          []string   `yaml:"depends_on,omitempty"`
	AcceptanceCriteria []string   `yaml:"acceptance_criteria,omitempty"`
	Validation         []string   `yaml:"validation,omitempty"`
	EvidenceRequired   []string   `yaml:"evidence_required,omitempty"`
	Evidence           []Evidence `yaml:"evidence,omitempty"`
	Cancelled          bool       `yaml:"cancelled,omitempty"`
	SupersededBy       string     `yaml:"superseded_by,omitempty"`
	CreatedAt          string     `yaml:"created_at,omitempty"`
	UpdatedAt          string     `yaml:"updated_at,omitempty"`

	Format Format `yaml:"-"`
	// Path is relative to the repository root.
	Path  string `yaml:"-"`
	Lines Lines  `yaml:"-"`
	// ParseError is the error if the record, or its budget or profile, could
	// not be parsed. An empty field then means unknown, not absent.
	ParseError *finding.Error `yaml:"-"`
	// IsBroken is true if parsing failed and only the ID is known.
	IsBroken bool `yaml:"-"`
	// DeclaredID is the value of the id key if it differs from the file name.
	DeclaredID string `yaml:"-"`
}

// Lines contains the line numbers of the keys that plan-wide findings refer to, or 0 for an absent key.
type Lines struct {
	ID, Milestone, Scope, EvidenceRequired int
	// DependsOn is either empty or parallel to Record.DependsOn.
	DependsOn []int
}

// Issue specifies one unit of work.
type Issue struct {
	Record     `yaml:",inline"`
	Milestone  string   `yaml:"milestone,omitempty"`
	Profile    string   `yaml:"profile,omitempty"`
	Objective  string   `yaml:"objective,omitempty"`
	Why        string   `yaml:"why,omitempty"`
	Risk       string   `yaml:"risk,omitempty"`
	Owner      string   `yaml:"owner,omitempty"`
	Completion string   `yaml:"completion,omitempty"`
	Serves     []string `yaml:"serves,omitempty"`
	// ParallelSafe defaults to true when nil.
	ParallelSafe *bool  `yaml:"parallel_safe,omitempty"`
	Budget       Budget `yaml:"budget,omitempty"`

	// Unverified stamps and seals. See [Issue.GetStamp].
	StartedAt      string   `yaml:"started_at,omitempty"`
	StartedEvent   string   `yaml:"started_event,omitempty"`
	VerifiedAt     string   `yaml:"verified_at,omitempty"`
	VerifiedEvent  string   `yaml:"verified_event,omitempty"`
	CompletedAt    string   `yaml:"completed_at,omitempty"`
	CompletedEvent string   `yaml:"completed_event,omitempty"`
	UnsealedStamps []string `yaml:"unsealed_stamps,omitempty"`

	// ExternalStatus is the status stored by Backlog.md or beads. It is empty if work
	// has not started, in which case the dependencies determine the status.
	ExternalStatus Status `yaml:"-"`
	// ExternalStatusName is the status as that tool spells it.
	ExternalStatusName string `yaml:"-"`
	// ExternalBlockers are the blockers of a beads issue. They replace those that DependsOn implies.
	ExternalBlockers []string `yaml:"-"`
	// DeferredUntil is the time in RFC 3339 format before which a beads issue is not ready, or "".
	DeferredUntil string `yaml:"-"`
}

// Budget contains the limits of an issue or a milestone as unparsed text. An empty field is unset.
type Budget struct {
	MaxTokens       string `yaml:"max_tokens,omitempty"`
	MaxFreshTokens  string `yaml:"max_fresh_tokens,omitempty"`
	MaxOutputTokens string `yaml:"max_output_tokens,omitempty"`
	MaxCostUSD      string `yaml:"max_cost_usd,omitempty"`
	MaxDuration     string `yaml:"max_duration,omitempty"`
}

// ToMap returns the limits that are set, by name.
func (b Budget) ToMap() map[string]string {
	limits := map[string]string{
		"max_tokens": b.MaxTokens, "max_fresh_tokens": b.MaxFreshTokens, "max_output_tokens": b.MaxOutputTokens,
		"max_cost_usd": b.MaxCostUSD, "max_duration": b.MaxDuration,
	}
	maps.DeleteFunc(limits, func(_, value string) bool { return value == "" })
	return limits
}

// Evidence is the proof for one token of Record.EvidenceRequired.
type Evidence struct {
	Covers     string `yaml:"covers,omitempty" json:"covers,omitempty"`
	Type       string `yaml:"type,omitempty" json:"type,omitempty" jsonschema:"enum=test,enum=build,enum=ci,enum=artifact,enum=manual"`
	Command    string `yaml:"command,omitempty" json:"command,omitempty"`
	Result     string `yaml:"result,omitempty" json:"result,omitempty"`
	Artifact   string `yaml:"artifact,omitempty" json:"artifact,omitempty"`
	URL        string `yaml:"url,omitempty" json:"url,omitempty"`
	Commit     string `yaml:"commit,omitempty" json:"commit,omitempty"`
	RecordedAt string `yaml:"recorded_at,omitempty" json:"recorded_at,omitempty"`
}

// Milestone groups the issues that deliver one outcome.
type Milestone struct {
	Record  `yaml:",inline"`
	Problem string   `yaml:"problem,omitempty"`
	Outcome string   `yaml:"outcome,omitempty"`
	Version string   `yaml:"version,omitempty"`
	Order   int      `yaml:"order,omitempty"`
	Risks   []string `yaml:"risks,omitempty"`
	Claims  []string `yaml:"claims,omitempty"`
	// Budget limits the sum of the milestone's issues.
	Budget Budget `yaml:"budget,omitempty"`
}

// planRecord is implemented by *Issue and *Milestone.
type planRecord interface {
	record() *Record
	// ignoresDependencies reports whether the record is closed in Backlog.md or beads. Those tools
	// do not maintain its dependencies, so they may be stale.
	ignoresDependencies() bool
}

func (r *Record) record() *Record { return r }

func (m *Milestone) ignoresDependencies() bool { return false }

func (i *Issue) ignoresDependencies() bool {
	return i.Format != Native && (i.ExternalStatus == StatusDone || i.Cancelled)
}

// newFinding returns a finding about r at line, or at the id key if line is 0.
func (r *Record) newFinding(level finding.Level, code finding.Code, line int, message, fix string) finding.Finding {
	return finding.Finding{Level: level, Code: code, Subject: r.ID, Message: message, Path: r.Path, Line: cmp.Or(line, r.Lines.ID), Fix: fix}
}

// findDependencyLine returns the line of r.DependsOn[index], or 0 if it is unknown.
func (r *Record) findDependencyLine(index int) int {
	if index < 0 || index >= len(r.Lines.DependsOn) {
		return 0
	}
	return r.Lines.DependsOn[index]
}

// Project is the content of the optional project.yaml.
type Project struct {
	SchemaVersion string `yaml:"schema_version"`
	Name          string `yaml:"name"`
	Repository    string `yaml:"repository"`
	DefaultBranch string `yaml:"default_branch"`
}
