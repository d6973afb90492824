// Package evaluate decides whether work may continue or be merged, given what it cost.
//
// [Check], [Finish], [Brief], [CheckSessions] and [Gate] are functions of their
// [Inputs]: they read no clock and change no state. All of them evaluate limits
// through the table in scopes.go. An error means that there is no result.
package evaluate

import (
	"majordomus/economics/index"
	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Inputs is everything that an evaluation depends on. The ledger and the plans
// are read lazily.
type Inputs struct {
	Basis  result.Basis
	Policy *policy.Policy
	Prices *prices.List
	// ProposedPrices are the head's prices if the change edits only the policy, and otherwise nil.
	ProposedPrices *prices.List
	Namer          *attribution.TaskResolver
	// Base is the base's plan, and Head the plan with the change applied.
	Base, Head Plan
	// Ledger is the base's ledger plus Unmerged, the segments that the base lacks.
	Ledger, Unmerged ledger.Source
	// Exemptions returns the exemptions of task, or all of them for "".
	Exemptions func(task string) ([]Exemption, error)
	// Reviewers maps the path of an exemption to the login of the person whose review approved it.
	Reviewers map[string]string
	// ListUses returns ids of the evaluated uses of branch. Unless isComplete is true, the
	// ids of the unmerged rows are evaluated too. It may be nil.
	ListUses func(branch string) (ids []string, isComplete bool, err error)
	// GetAuthor returns the author digest of the clone. It is nil in a check.
	GetAuthor func() string
	// Cache stores the per-day index. It may be nil, and never changes a result.
	Cache index.Cache
	// Findings were produced while loading, and are copied to the result.
	Findings []finding.Finding
	// Now is zero in a check, which uses the change's own timestamps.
	Now usage.Instant
}

// Plan is the plan of one revision. Its methods return nil if there is no such record.
type Plan interface {
	FindIssue(id string) (*issues.Issue, error)
	// FindMilestone and ListMilestoneIssueIDs ignore letter case, and know only a native plan's milestones.
	FindMilestone(id string) (*issues.Milestone, error)
	ListMilestoneIssueIDs(id string) ([]string, error)
	LoadAll() (*issues.Plan, error)
	// IsPlanFile reports whether path can be part of the plan, or of one in a standard location.
	IsPlanFile(path string) bool
}

// Exemption is an exemption, and whether the base has it.
type Exemption struct {
	*policy.Exemption
	Merged bool
}

// Change is what merging a branch would add to its base.
type Change struct {
	// Branch is empty if the head is detached.
	Branch string
	// FromFork is true for a fork's branch, whose name cannot be trusted.
	FromFork bool
	// Commits omits those that do not show when work was done: merges, commits by
	// GitHub or GitLab, and those that only edit tracking files.
	Commits []Commit
	Files   []policy.FileChange
	// AddedSegments has the segments that the base lacks.
	AddedSegments ledger.Source
	// RemovedSegments lists the valid segments that the change deletes or corrupts.
	RemovedSegments []RemovedSegment
	// CorruptPacks describes the invalid packs that the change adds.
	CorruptPacks []*ledger.Corruption
	// Exemptions are those that the change adds or edits.
	Exemptions []*policy.Exemption
	// MergedInto names the base if it already has every commit of the head.
	MergedInto string
	// IsRevert is true if every commit exactly reverts a merged one.
	IsRevert bool
	// IsBackport is true if the default branch has already merged every commit's code and segments.
	IsBackport bool
	// AddedBy maps the digest of a segment to the commit of the change that added it.
	AddedBy map[string]Commit
	// BaseTime is the committer date of the base.
	BaseTime usage.Instant
	// WasMerged reports whether the base once had a segment that it now lacks.
	WasMerged func(ledger.Name) (bool, error)
}

// Commit is the part of a commit that coverage depends on.
type Commit struct {
	Authored, Committed usage.Instant
	// Author is the digest of the author's email address.
	Author string
	// Agent is the coding agent that is the commit's author or co-author, if any.
	Agent string
}

// RemovedSegment is a segment that a change removes.
type RemovedSegment struct {
	ledger.File
	// Reverted is true if an exact revert of a merged commit removed it.
	Reverted bool
}

// Session identifies an agent's session.
type Session struct {
	ID string
	// StartedAt is not later than the session's first request.
	StartedAt usage.Instant
}
