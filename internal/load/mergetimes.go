package load

import (
	"slices"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/internal/packed"
	"majordomus/internal/tasks"
	"majordomus/ledger"
	"majordomus/usage"
)

// ledgerCommit is a first-parent commit that adds segments for the tasks in Slugs.
type ledgerCommit struct {
	CommittedAt usage.Instant
	Slugs       []string
	// IsWholeBranch is set for a merge commit or a squash commit.
	IsWholeBranch bool
}

// ListMergeTimes returns the times at which each task's branches were merged into the revision.
//
// A merge commit or a squash commit is one merge. A rebased or fast-forwarded branch
// appears as consecutive commits, and its merge ends where a commit of another task
// follows. A shallow clone returns the merges in the history that it has.
func (r *Revision) ListMergeTimes() (tasks.MergeTimes, error) {
	commits, err := r.listLedgerCommits()
	mergeTimes := tasks.MergeTimes{}
	lastIndexes := map[string]int{}
	for i, commit := range commits {
		for _, slug := range commit.Slugs {
			last, ok := lastIndexes[slug]
			if ok && !commits[last].IsWholeBranch && (commit.IsWholeBranch || last < i-1) {
				mergeTimes[slug] = append(mergeTimes[slug], commits[last].CommittedAt)
			}
			if commit.IsWholeBranch {
				mergeTimes[slug] = append(mergeTimes[slug], commit.CommittedAt)
			}
			lastIndexes[slug] = i
		}
	}
	return mergeTimes, err
}

// ledgerHistory is the cached form of the commits up to Tip, newest first.
type ledgerHistory struct {
	Tip     gitrepo.ID
	Commits []ledgerCommit
}

// listLedgerCommits returns the oldest commit first. It reads only the commits since the cached tip.
func (r *Revision) listLedgerCommits() (commits []ledgerCommit, err error) {
	const cacheSlot = "ledger commits"
	var cached ledgerHistory
	if data, found := r.repo.cache.Get(cacheSlot, ""); found {
		cached, _ = packed.Decode[ledgerHistory](string(data))
	}
	hasCachedTip := false
	shouldInclude := func(commit *gitrepo.Commit) bool {
		hasCachedTip = commit.ID == cached.Tip
		return !hasCachedTip
	}
	isComplete, err := r.visitLedgerChanges(shouldInclude, func(commit *gitrepo.Commit, changes []gitrepo.Change) error {
		current := describeLedgerCommit(commit, changes)
		// Of consecutive commits of one branch, only the newest can end a merge.
		last := len(commits) - 1
		isSameBranch := last >= 0 && !current.IsWholeBranch && !commits[last].IsWholeBranch && slices.Equal(current.Slugs, commits[last].Slugs)
		if len(current.Slugs) > 0 && !isSameBranch {
			commits = append(commits, current)
		}
		return nil
	})
	if hasCachedTip {
		commits = append(commits, cached.Commits...)
	}
	if err == nil && isComplete && cached.Tip != r.Commit {
		r.repo.cache.Put(cacheSlot, "", packed.Encode(ledgerHistory{r.Commit, commits}))
	}
	slices.Reverse(commits)
	return commits, err
}

func describeLedgerCommit(commit *gitrepo.Commit, changes []gitrepo.Change) ledgerCommit {
	var slugs []string
	unattributedSlug := ledger.Slug("")
	for _, change := range changes {
		if name, ok := ledger.ParseName(change.Path); ok && change.NewID != "" && name.Slug != unattributedSlug {
			slugs = append(slugs, name.Slug)
		}
	}
	slices.Sort(slugs)
	return ledgerCommit{usage.NewInstant(commit.CommitTime), slices.Clone(slices.Compact(slugs)), commit.IsMerge() || isSquashCommit(commit)}
}

// isSquashCommit reports whether git or a hosting service created commit from a branch.
func isSquashCommit(commit *gitrepo.Commit) bool {
	return isHostedCommit(commit) || strings.Contains(commit.Message, "Squashed commit of the following")
}
