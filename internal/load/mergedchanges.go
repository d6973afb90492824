package load

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
	"majordomus/internal/packed"
	"majordomus/internal/parallel"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// MergedChange is a change that the first-parent history of a revision shows.
type MergedChange struct {
	// Commit is the change's last commit.
	Commit gitrepo.ID
	// HasUsage is true if the change added a request that is not carried.
	HasUsage bool
}

// commitUsage is what a first-parent commit adds. It is cached.
type commitUsage struct {
	ID gitrepo.ID
	// Slugs name the tasks of its segments that are not carried.
	Slugs    []string
	HasUsage bool
	// IsCounted is true if it changes code, in a repository that had a policy or a ledger by then.
	IsCounted bool
}

// MergedChangeOptions selects the commits for [Revision.ListMergedChanges].
type MergedChangeOptions struct {
	// Range restricts the committer dates.
	Range usage.Range
	// MaxCommitCount limits the search to the newest commits in Range. Zero is unlimited.
	MaxCommitCount int
	// Grace is the longest time between two commits of one change, if one of them has no segment.
	Grace time.Duration
}

// ListMergedChanges returns the changes to code that were merged into the revision, newest first. A merge or squash commit
// is one change, and so are one author's consecutive commits for a task. If options.MaxCommitCount
// or a shallow clone cuts the history short, truncatedAt is the date of the oldest commit that was read.
func (r *Revision) ListMergedChanges(options MergedChangeOptions) (changes []MergedChange, truncatedAt usage.Instant, err error) {
	var commits []*gitrepo.Commit
	isTruncated := false
	_, isComplete, err := r.listFirstParents(func(commit *gitrepo.Commit) bool {
		committedAt := usage.NewInstant(commit.CommitTime)
		if options.Range.Contains(committedAt) {
			isTruncated = len(commits) == options.MaxCommitCount && len(commits) > 0
			commits = append(commits, commit)
		}
		return committedAt >= options.Range.Since && !isTruncated
	})
	if err != nil || len(commits) == 0 {
		return nil, 0, err
	}
	if isTruncated || !isComplete {
		truncatedAt = usage.NewInstant(commits[max(len(commits)-2, 0)].CommitTime)
		commits = commits[:len(commits)-1]
	}
	usages, err := r.loadCommitUsages(commits)
	if err != nil {
		return nil, 0, err
	}
	var group commitUsage
	for i, commit := range commits {
		group.ID = cmp.Or(group.ID, commit.ID)
		group.Slugs = append(group.Slugs, usages[i].Slugs...)
		group.HasUsage = group.HasUsage || usages[i].HasUsage
		group.IsCounted = group.IsCounted || usages[i].IsCounted
		if i+1 < len(commits) && isSameChange(commit, commits[i+1], group.Slugs, usages[i+1].Slugs, options.Grace) {
			continue
		}
		if group.IsCounted {
			changes = append(changes, MergedChange{Commit: group.ID, HasUsage: group.HasUsage})
		}
		group = commitUsage{}
	}
	return changes, truncatedAt, nil
}

// isSameChange reports whether parent belongs to the change of commit. slugs and parentSlugs name their tasks.
func isSameChange(commit, parent *gitrepo.Commit, slugs, parentSlugs []string, grace time.Duration) bool {
	hasSameTask := slices.ContainsFunc(parentSlugs, func(slug string) bool { return slices.Contains(slugs, slug) })
	switch {
	case commit.IsMerge(), parent.IsMerge(), len(slugs) > 0 && len(parentSlugs) > 0 && !hasSameTask:
		return false
	case isSquashCommit(commit) || isSquashCommit(parent): // a hosting service also commits a rebase, all at once
		return isHostedCommit(commit) && isHostedCommit(parent) && commit.CommitTime.Equal(parent.CommitTime) && commit.AuthorEmail == parent.AuthorEmail
	}
	return hasSameTask || commit.AuthorEmail == parent.AuthorEmail && commit.CommitTime.Sub(parent.CommitTime) <= grace
}

// loadCommitUsages returns one element for each of commits. It reads only those that the cache lacks.
func (r *Revision) loadCommitUsages(commits []*gitrepo.Commit) ([]commitUsage, error) {
	const cacheSlot, maxCachedCount = "commit usage", 20_000
	var cached []commitUsage
	if data, found := r.repo.cache.Get(cacheSlot, ""); found {
		cached, _ = packed.Decode[[]commitUsage](string(data))
	}
	usagesByID := make(map[gitrepo.ID]commitUsage, len(cached))
	for _, cachedUsage := range cached {
		usagesByID[cachedUsage.ID] = cachedUsage
	}
	missing := slices.DeleteFunc(slices.Clone(commits), func(commit *gitrepo.Commit) bool { return usagesByID[commit.ID].ID != "" })
	plan, err := r.LoadPlan()
	if err != nil {
		return nil, err
	}
	added := make([]commitUsage, len(missing))
	err = parallel.For(len(missing), func(i int) (err error) {
		added[i], err = r.repo.readCommitUsage(missing[i], plan)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, addedUsage := range added {
		usagesByID[addedUsage.ID] = addedUsage
	}
	if len(added) > 0 {
		r.repo.cache.Put(cacheSlot, "", packed.Encode(append(added, cached[:min(len(cached), maxCachedCount)]...)))
	}
	usages := make([]commitUsage, len(commits))
	for i, commit := range commits {
		usages[i] = usagesByID[commit.ID]
	}
	return usages, nil
}

func (r *Repository) readCommitUsage(commit *gitrepo.Commit, plan *Plan) (commitUsage, error) {
	found := commitUsage{ID: commit.ID}
	if len(commit.Parents) == 0 {
		return found, nil
	}
	changes, err := r.diffWithFirstParent(commit)
	if err != nil {
		return found, err
	}
	for _, segment := range r.listAddedSegments(changes) {
		data, err := segment.Read()
		if err != nil && !errors.Is(err, gitrepo.ErrTooLarge) {
			return found, err
		}
		if !bytes.Contains(data, []byte(`"carried":true`)) {
			found.Slugs = append(found.Slugs, segment.Name.Slug)
			found.HasUsage = found.HasUsage || bytes.Contains(data, []byte(`"event":"`+ledger.KindUsage+`"`))
		}
	}
	if !slices.ContainsFunc(changes, func(change gitrepo.Change) bool { return !evaluate.IsTrackingFile(plan, change.Path) }) {
		return found, nil
	}
	parent, err := r.loadCommit("", commit.FirstParent())
	if err != nil {
		return found, err
	}
	hasPolicy, policyErr := parent.HasFile(policy.Path)
	hasLedger, ledgerErr := parent.HasFile(ledger.Dir)
	found.IsCounted = hasPolicy || hasLedger || len(found.Slugs) > 0
	return found, cmp.Or(policyErr, ledgerErr)
}
