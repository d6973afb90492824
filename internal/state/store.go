// Package state manages the clone's local state, under <common git dir>/majordomus.
//
// The [Store] contains every event until the default branch has it, and the cursors that let an import resume.
// Opening it takes a lock that all worktrees share, so a decision and its record are atomic.
// The [Cache] contains only results that can be recomputed.
package state

import (
	"cmp"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/logscan"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
	"majordomus/usage/coverage"
)

// Store is one transaction on store.db, with a field for each bucket. It is not safe for concurrent use.
//
// Bucket methods return no errors. After the first error, reads are empty and writes do nothing,
// and [Store.Err], [Store.Commit] and [With] return that error.
//
// Renaming a bucket, or changing the JSON of its values incompatibly, requires an entry in migrations.
type Store struct {
	// Pending contains usage that is ingested but not flushed. Its segments are replaced as they grow.
	Pending SegmentBucket
	// Flushed contains the immutable segments that were written to a work tree and are not on the default branch yet.
	Flushed SegmentBucket
	// Reverted contains the segments that were removed from the default branch.
	Reverted SegmentBucket
	// SegmentBranches maps the path of a flushed segment to the branch that it was written on.
	SegmentBranches Table[string]
	// SegmentStates maps the path of a flushed segment to what decides whether it is orphaned.
	SegmentStates Table[SegmentState]
	// PushedBranches maps a branch name to when the default branch's remote was known to have it.
	PushedBranches Table[usage.Instant]
	// BaseCommits contains the tips of the default branch that recovery last examined.
	BaseCommits Table[gitrepo.ID]
	// Staged maps a worktree's git directory to the segments that its pre-commit hook last staged.
	Staged Table[StagedSegments]
	// LifecycleEvents maps a task name to this clone's start and finish events, which are still needed after a merge.
	LifecycleEvents Table[[]ledger.Event]
	// BranchUses maps a branch name to its uses in this clone, oldest first.
	BranchUses Table[[]BranchUse]
	// FinishMerges maps a finish event to the time at which the default branch merged it.
	FinishMerges Table[usage.Instant]
	// Renames is the set of branch renames that were applied to pending usage.
	Renames Table[bool]
	// Provisional maps a session ID to the periods whose requests may still follow to another branch.
	Provisional Table[[]ProvisionalPeriod]
	// Switches is empty, unless an earlier release wrote sessions that have no entry in Provisional yet.
	Switches Table[[2]int64]
	// Cursors maps the absolute path of a log to its read position.
	Cursors Table[logscan.Cursor]
	// Listings saves a scan from reading the log directories and the cursors that have not changed.
	Listings ListingBucket
	// Gaps maps the path of a log to its unread events that are not flushed yet.
	Gaps Table[[]ledger.Event]
	// ObservedPeriods contains the period that this clone has read from the agents' log directories without interruption.
	ObservedPeriods Table[coverage.Period]
	// Uptimes contains the periods in which a telemetry receiver listened, by start time.
	Uptimes Table[coverage.Period]
	// Sessions maps a session or thread ID to its state.
	Sessions Table[Session]
	// Replies maps a session ID to its packed reply IDs and request keys.
	Replies Table[[]byte]
	// Totals maps a session ID to the running totals that were ingested from it.
	Totals Table[[]usage.Record]
	// CoveredTotals maps a session ID to the totals that are withheld because its requests account for them.
	CoveredTotals Table[[]usage.Request]
	// UnclaimedTelemetry contains records that nothing links to this repository yet, by session ID and request key.
	// They may belong to another repository, so they are not part of the ledger.
	UnclaimedTelemetry Table[*usage.Record]
	// ForeignTelemetry contains the records of sessions that were seen in other directories, with the same keys.
	// Such a directory may later be declared an alias of this checkout.
	ForeignTelemetry Table[*usage.Record]
	// UnmatchedRows contains the rows of gateways' exports that nothing ties to this repository yet. They are not part of the ledger.
	UnmatchedRows SegmentBucket
	// ReusedKeys is the set of keys whose ID a gateway gave to several requests.
	ReusedKeys Table[bool]

	metadata Table[int]
	tx       *transaction
}

// BranchUse is one use of a branch's name.
type BranchUse struct {
	// IDs has the use's own id, then those adopted from other clones' commits. New rows get the last.
	IDs []string `json:"ids"`
	// From is when the use began, and CreatedAt when git created the branch. Either is zero if unknown.
	From      usage.Instant `json:"from,omitzero"`
	CreatedAt usage.Instant `json:"created,omitzero"`
	// IsMerged is true once the default branch has the use's code.
	IsMerged bool `json:"merged,omitempty"`
	// CheckedBase is the default branch's tip that was last searched, and HasMergedSegments what was found there.
	CheckedBase       gitrepo.ID `json:"checked,omitempty"`
	HasMergedSegments bool       `json:"merged_segments,omitempty"`
}

func newStore(tx *transaction) *Store {
	return &Store{
		Pending:            SegmentBucket{bucket{tx, "pending"}},
		Flushed:            SegmentBucket{bucket{tx, "sealed"}},
		Reverted:           SegmentBucket{bucket{tx, "reverted"}},
		SegmentBranches:    Table[string]{bucket{tx, "homes"}},
		SegmentStates:      Table[SegmentState]{bucket{tx, "segment states"}},
		PushedBranches:     Table[usage.Instant]{bucket{tx, "pushed"}},
		BaseCommits:        Table[gitrepo.ID]{bucket{tx, "base"}},
		Staged:             Table[StagedSegments]{bucket{tx, "staged"}},
		LifecycleEvents:    Table[[]ledger.Event]{bucket{tx, "marks"}},
		BranchUses:         Table[[]BranchUse]{bucket{tx, "uses"}},
		FinishMerges:       Table[usage.Instant]{bucket{tx, "finish merges"}},
		Renames:            Table[bool]{bucket{tx, "renames"}},
		Provisional:        Table[[]ProvisionalPeriod]{bucket{tx, "provisional"}},
		Switches:           Table[[2]int64]{bucket{tx, "switches"}},
		Cursors:            Table[logscan.Cursor]{bucket{tx, "cursors"}},
		Listings:           ListingBucket{bucket{tx, "listings"}},
		Gaps:               Table[[]ledger.Event]{bucket{tx, "unread"}},
		ObservedPeriods:    Table[coverage.Period]{bucket{tx, "watched"}},
		Uptimes:            Table[coverage.Period]{bucket{tx, "uptimes"}},
		Sessions:           Table[Session]{bucket{tx, "sessions"}},
		Replies:            Table[[]byte]{bucket{tx, "replies"}},
		Totals:             Table[[]usage.Record]{bucket{tx, "totals"}},
		CoveredTotals:      Table[[]usage.Request]{bucket{tx, "covered"}},
		UnclaimedTelemetry: Table[*usage.Record]{bucket{tx, "telemetry"}},
		ForeignTelemetry:   Table[*usage.Record]{bucket{tx, "foreign telemetry"}},
		UnmatchedRows:      SegmentBucket{bucket{tx, "unmatched rows"}},
		ReusedKeys:         Table[bool]{bucket{tx, "reused keys"}},
		metadata:           Table[int]{bucket{tx, "metadata"}},
		tx:                 tx,
	}
}

// Session is the state of an agent's session between imports.
type Session struct {
	// Dir is the worktree of the latest request.
	Dir          string        `json:"dir,omitempty"`
	FirstRequest usage.Instant `json:"first,omitzero"`
	LastRequest  usage.Instant `json:"last,omitzero"`
	// IsForeign is set if the session was seen only in other repositories.
	IsForeign bool `json:"foreign,omitempty"`
	// Visits are the checkouts in which the session made requests.
	Visits []attribution.Visit `json:"visits,omitempty"`
	// MayHaveLeadIn and CheckedSwitch are written by earlier releases, in place of [Store.Provisional].
	MayHaveLeadIn bool          `json:"open,omitempty"`
	CheckedSwitch usage.Instant `json:"tried,omitzero"`
	// AssignedTask receives the requests in AssignedRange that have no task, or a task in PreviousTasks.
	AssignedTask  usage.Task  `json:"assigned,omitzero"`
	PreviousTasks []string    `json:"taken_from,omitempty"`
	AssignedRange usage.Range `json:"assigned_range,omitzero"`
}

// ProvisionalPeriod is a period of a session's requests that are attributed to Task until their work follows to another branch.
type ProvisionalPeriod struct {
	attribution.Visit
	Task string `json:"task,omitempty"`
}

// SegmentState describes a flushed segment.
type SegmentState struct {
	// TaskUse is the use of its branch task's name, and BranchUse that of the branch that it was written on.
	TaskUse   string `json:"task_use,omitempty"`
	BranchUse string `json:"branch_use,omitempty"`
	// CopyPaths are the segments that were last written in its place, and EarlierCopyPaths equivalent ones with other names.
	CopyPaths        []string   `json:"copies,omitempty"`
	EarlierCopyPaths [][]string `json:"earlier_copies,omitempty"`
}

// StagedSegments lists the segments that the pre-commit hook staged on Branch.
// git does not tell a hook that a commit was aborted, so the next run detects that from this value.
type StagedSegments struct {
	Branch string   `json:"branch"`
	Paths  []string `json:"paths"`
}

// migrations lists the format upgrades: migrations[i] converts version i+1 to version i+2.
var migrations []func(*Store) error

// versionKey is the metadata key of the format version. The key and its encoding must be the same in every version.
const versionKey = "version"

func getFormatVersion() int { return len(migrations) + 1 }

// migrate upgrades the store to the current format, within the transaction. A store without a version has version 1.
func (s *Store) migrate() error {
	version, _ := s.metadata.Get(versionKey)
	if version > getFormatVersion() {
		return finding.Errorf("this clone's store has format version %d, but this majordomus supports versions up to %d",
			version, getFormatVersion()).WithFix("upgrade majordomus")
	}
	for _, migration := range migrations[max(version, 1)-1:] {
		if err := migration(s); err != nil {
			return err
		}
	}
	return s.Err()
}

// Commit writes the changes so far to disk and keeps the lock. It does nothing in [DryRun] mode.
func (s *Store) Commit() error {
	if s.tx.isDirty && !s.tx.isDryRun {
		if version, _ := s.metadata.Get(versionKey); version != getFormatVersion() {
			s.metadata.Put(versionKey, getFormatVersion())
		}
		s.tx.commit()
	}
	return s.Err()
}

// Fail makes err the error of the transaction, unless it has one. It is for callbacks that cannot return an error.
func (s *Store) Fail(err error) { s.tx.err = cmp.Or(s.tx.err, err) }

// Err returns the first error of the transaction, or nil.
func (s *Store) Err() error { return s.tx.err }
