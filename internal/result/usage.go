package result

import (
	"slices"

	"majordomus/economics"
	"majordomus/economics/billing"
	"majordomus/internal/finding"
	"majordomus/ledger"
	"majordomus/usage"
)

// Import is the result of "usage import".
type Import struct {
	Recorded []TaskUsage `json:"recorded"`
	// PriceList names the price list of the estimates.
	PriceList string `json:"prices,omitempty"`
	// Carried is the orphaned usage that was added to this branch.
	Carried []TaskUsage `json:"carried"`
	// AmendedCount counts recorded requests to which another source added detail.
	AmendedCount int `json:"amended_requests"`
	// DuplicateCount counts requests that were already recorded or pending.
	DuplicateCount int `json:"known_requests"`
	// ForeignCount counts requests that belong to other repositories.
	ForeignCount int `json:"foreign_requests"`
	// PendingTasks lists the tasks whose usage remains in the clone's store.
	PendingTasks []string `json:"waiting"`
	// OrphanedTasks lists the tasks with orphaned usage that this branch may not carry.
	OrphanedTasks []string `json:"stranded"`
	// UnlocatedCount counts telemetry events that are not yet linked to this repository.
	UnlocatedCount int      `json:"unclaimed_telemetry"`
	WrittenPaths   []string `json:"written"`
	// RestoredCount counts the written segments that had been missing.
	RestoredCount int               `json:"restored_segments"`
	Findings      []finding.Finding `json:"findings"`

	// BranchSegments lists every unmerged segment that belongs on the current branch.
	BranchSegments []string `json:"-"`
	// RemovedSegments lists the orphaned segments that were deleted from the work tree.
	RemovedSegments []string `json:"-"`
	// OtherTasks lists the recorded tasks that do not belong to the current branch.
	OtherTasks []string `json:"-"`
	// NoLogDirectories is true if the default log directories were searched and none exists.
	NoLogDirectories bool `json:"-"`
	// ForeignDirectory is the working directory of the skipped requests in explicitly named logs.
	ForeignDirectory string `json:"-"`
}

// FormatOrphanedUsageFix explains how to record the usage of orphanedTasks, which have no active branch.
// pendingTasks lists every task with pending usage, since the suggested import records them all.
func FormatOrphanedUsageFix(orphanedTasks, pendingTasks []string) string {
	fix := "no active branch remains for the usage of " + finding.FormatList(orphanedTasks, 3) + "; to record it as a separate change: majordomus usage import --all"
	liveTasks := slices.DeleteFunc(slices.Clone(pendingTasks), func(task string) bool {
		return task == usage.Unattributed || slices.Contains(orphanedTasks, task)
	})
	if len(liveTasks) > 0 {
		fix += "\nfirst commit the usage of " + finding.FormatList(liveTasks, 3) + " on its own branch, or that import will include it"
	}
	return fix
}

// TaskUsage is the newly recorded usage of one task.
type TaskUsage struct {
	Task string `json:"task"`
	economics.Totals
}

// Assign is the result of "usage assign".
type Assign struct {
	Session string `json:"session"`
	TaskUsage
	// PreviousTasks lists the other tasks that some of the session was attributed to.
	PreviousTasks []string `json:"from"`
	Exempt
	WrittenPaths []string `json:"written"`
}

// Export is the result of "usage export". Another ledger can import it without counting a request twice.
type Export struct {
	RequestCount int               `json:"requests"`
	Tasks        []string          `json:"tasks"`
	Findings     []finding.Finding `json:"findings"`
}

// Reconcile is the result of "usage reconcile".
type Reconcile struct {
	billing.Reconciliation
	// RecordedDayCount counts the days whose billed amount was added to the ledger.
	RecordedDayCount int      `json:"recorded_days"`
	WrittenPaths     []string `json:"written"`
}

// Serve is the result of "usage serve".
type Serve struct {
	// RequestCount counts the requests that were stored.
	RequestCount int `json:"requests"`
	// ForeignCount counts the requests that belong to other repositories.
	ForeignCount int `json:"foreign_requests"`
	// UnparsedCount counts the events that could not be parsed.
	UnparsedCount int `json:"unread_events"`
}

// LedgerLog is the result of "ledger log".
type LedgerLog struct {
	Entries []LedgerEntry `json:"events"`
}

// LedgerEntry is one ledger event, with a usage batch replaced by its totals.
type LedgerEntry struct {
	ledger.Event
	// Batch is set for a usage event. Its JSON name shadows the event's rows.
	Batch *BatchSummary `json:"usage,omitempty"`
	Path  string        `json:"path"`
}

// BatchSummary totals the requests of one session and model.
type BatchSummary struct {
	Via     usage.AttributionMethod `json:"via,omitempty"`
	Agent   string                  `json:"agent,omitempty"`
	Session string                  `json:"session,omitempty"`
	Model   string                  `json:"model,omitempty"`
	economics.Totals
}

// LedgerVerification is the result of "ledger verify" and "ledger restore".
type LedgerVerification struct {
	Evaluation
	ValidSegmentCount int `json:"-"`
	// RestoredPaths lists the restored files, which have to be committed.
	RestoredPaths []string `json:"restored,omitempty"`
}

// Compaction is the result of "ledger compact".
type Compaction struct {
	// Before is the start of the first day that was not compacted.
	Before usage.Instant `json:"before"`
	// SegmentCount counts the files that packs replace, and UnmergedCount those that stay because the default branch lacks them.
	SegmentCount     int               `json:"segments"`
	UnmergedCount    int               `json:"unmerged_segments"`
	PackPaths        []string          `json:"packs"`
	IsPolicyUpgraded bool              `json:"policy_upgraded"`
	Findings         []finding.Finding `json:"findings"`
}

// Endpoint is the address of a receiver.
type Endpoint struct {
	URL      string `json:"url"`
	Loopback bool   `json:"loopback"`
}
