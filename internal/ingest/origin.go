package ingest

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"time"

	"majordomus/internal/load"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
	"majordomus/usage/attribution"
)

// Origins determines the [usage.Origin] of what this clone records. Errors go to the store, whose commit returns them.
type Origins struct {
	checkout *load.Checkout
	store    *state.Store
	// email replaces git's user.email, as GIT_COMMITTER_EMAIL does. It may be empty.
	email string
	uses  map[string][]state.BranchUse
}

// GetAuthor returns the digest of this clone's email address, or "" if it has none.
func (o *Origins) GetAuthor() string {
	if o.email != "" {
		return usage.HashAuthor(o.email)
	}
	email, err := o.checkout.ReadConfig("user.email")
	o.store.Fail(err)
	return usage.HashAuthor(email)
}

// GetCurrentUse returns the latest use of branch. A row whose Use is not among its IDs belongs to a use that has ended.
func (o *Origins) GetCurrentUse(branch string) state.BranchUse {
	uses := o.listUses(branch)
	return uses[len(uses)-1]
}

// listUses returns the uses of branch, oldest first, after bringing them up to date once in the transaction.
func (o *Origins) listUses(branch string) []state.BranchUse {
	if uses, found := o.uses[branch]; found {
		return uses
	}
	uses, _ := o.store.BranchUses.Get(branch)
	stored := fmt.Sprint(uses)
	createdAt, err := o.checkout.ReadCreationTime(branch)
	o.store.Fail(err)
	if len(uses) == 0 || createdAt > uses[len(uses)-1].CreatedAt {
		uses = append(uses, state.BranchUse{IDs: []string{o.computeUseID(branch, createdAt)}, From: createdAt, CreatedAt: createdAt})
	}
	if branch == o.checkout.Branch {
		uses = o.adoptUses(branch, uses)
	}
	uses = o.endIfMerged(branch, uses)
	for len(uses) > 2 && uses[1].From.Add(stateRetention) < o.checkout.BaseInputs.Now {
		uses = uses[1:]
	}
	if fmt.Sprint(uses) != stored {
		o.store.BranchUses.Put(branch, uses)
	}
	o.uses[branch] = uses
	return uses
}

// computeUseID is deterministic, so that a clone that loses its store continues the same use.
func (o *Origins) computeUseID(branch string, from usage.Instant, previous ...string) string {
	key := usage.NewKey(append([]string{"use", branch, from.String(), o.GetAuthor()}, previous...)...)
	return hex.EncodeToString(key[:6])
}

// adoptUses adds the ids in the branch's unmerged commits to the current use, unless their use has been merged.
func (o *Origins) adoptUses(branch string, uses []state.BranchUse) []state.BranchUse {
	segments, err := o.checkout.GetCommittedSegments().List(ledger.NewTaskFilter(branch))
	o.store.Fail(err)
	current := uses[len(uses)-1]
	earlier := uses[:len(uses)-1]
	for _, segment := range segments {
		ids, err := load.ListSegmentUses(segment, branch)
		o.store.Fail(err)
		for _, id := range ids {
			i := slices.IndexFunc(earlier, func(use state.BranchUse) bool { return slices.Contains(use.IDs, id) })
			switch {
			case slices.Contains(current.IDs, id), i >= 0 && earlier[i].IsMerged:
				continue
			case i >= 0: // the branch was deleted locally and checked out again
				current.IDs = slices.Concat(current.IDs, earlier[i].IDs)
				current.From = earlier[i].From
				earlier = slices.Delete(earlier, i, i+1)
			default:
				current.IDs = append(current.IDs, id)
				if len(earlier) == 0 {
					current.From = 0
				}
			}
			current.CheckedBase = ""
		}
	}
	return append(earlier, current)
}

// endIfMerged starts a new use if the default branch has merged the current one's segments together with code.
func (o *Origins) endIfMerged(branch string, uses []state.BranchUse) []state.BranchUse {
	base := o.checkout.Base
	current := &uses[len(uses)-1]
	if current.CheckedBase == base.Commit || base == o.checkout.Head && o.checkout.BaseInputs.Namer.DefaultBranch == "" {
		return uses
	}
	current.CheckedBase = base.Commit
	filter := ledger.NewTaskFilter(branch)
	filter.From = current.From
	segments, err := base.List(filter)
	o.store.Fail(err)
	for _, segment := range slices.Backward(segments) {
		ids, err := load.ListSegmentUses(segment, branch)
		o.store.Fail(err)
		if !slices.ContainsFunc(ids, func(id string) bool { return slices.Contains(current.IDs, id) }) {
			continue
		}
		current.HasMergedSegments = true
		merge, err := base.FindMerge(segment.Name)
		o.store.Fail(err)
		if len(merge.CodePaths) > 0 {
			current.IsMerged = true
			// A fast-forward has no time of its own, and what was committed in its second precedes it.
			from := usage.NewInstant(merge.CommitTime).Add(time.Second)
			next := state.BranchUse{IDs: []string{o.computeUseID(branch, from, current.IDs...)}, From: from, CreatedAt: current.CreatedAt}
			return o.endIfMerged(branch, append(uses, next))
		}
	}
	return uses
}

// findUse returns the id of the use of branch that a request belongs to, given the id that it has, if any.
func (o *Origins) findUse(branch string, labels *usage.Labels, timestamp usage.Instant) string {
	uses := o.listUses(branch)
	i := slices.IndexFunc(uses, func(use state.BranchUse) bool { return slices.Contains(use.IDs, labels.Use) })
	switch {
	case i >= 0 && (!uses[i].IsMerged || i+1 == len(uses) || timestamp < uses[i+1].From):
		return labels.Use
	case labels.Via == usage.ViaReflog && timestamp < uses[0].From:
		return o.computeUseID(branch, 0, uses[0].IDs[0]) // a deleted branch of the same name
	}
	// Only git knows which branch had the name at the time. Other usage goes to the present one.
	i = len(uses) - 1
	for (labels.Via == usage.ViaReflog || labels.Via == usage.ViaClient) && i > 0 && timestamp < uses[i].From {
		i--
	}
	return uses[i].IDs[len(uses[i].IDs)-1]
}

// labelRequests sets the origin of every request, and reports whether any changed.
func (o *Origins) labelRequests(requests *usage.Set) (isChanged bool) {
	var original, updated *usage.Labels
	var author string
	for request := range requests.All() {
		labels := request.Labels
		if labels != original {
			author = cmp.Or(labels.Author, o.GetAuthor())
		}
		origin := usage.Origin{Author: author}
		if labels.Task.Kind == usage.BranchTask {
			origin.Use = o.findUse(labels.Task.Name, labels, request.Time)
		}
		if labels != original || origin != updated.Origin {
			original = labels
			updated = new(*labels)
			updated.Origin = origin
		}
		isChanged = isChanged || origin != labels.Origin
		request.Labels = updated
	}
	return isChanged
}

// LabelEvent returns event with its origin. Bills, signed events and those that have an origin are unchanged.
func (o *Origins) LabelEvent(event ledger.Event) ledger.Event {
	if event.Task == "" && event.Action == nil || event.Signed != nil || event.Origin != (usage.Origin{}) {
		return event
	}
	event.Author = o.GetAuthor()
	if event.TaskKind == usage.BranchTask {
		event.Use = o.findUse(event.Task, &usage.Labels{}, event.Time)
	}
	return event
}

// listLocalUses implements [evaluate.Inputs.ListUses]. Only for a branch that exists here is the list complete.
func (o *Origins) listLocalUses(branch string) (ids []string, isComplete bool, err error) {
	use := o.GetCurrentUse(branch)
	return use.IDs, branch == o.checkout.Branch || use.CreatedAt != 0, o.store.Err()
}

// findBindingEnd returns when binding ends, given the finish that follows it, if any. It
// returns zero while the binding is open, and math.MaxInt64 while its finish is unmerged.
func (o *Origins) findBindingEnd(binding attribution.Binding, finish *ledger.Event, isCommitted bool) usage.Instant {
	var end usage.Instant
	if finish != nil {
		end = o.findFinishMerge(*finish)
		if end != math.MaxInt64 {
			return end
		}
	}
	// A later branch of the same name is not bound, unless it has the commit with the start.
	createdAt, err := o.checkout.ReadCreationTime(binding.Branch)
	o.store.Fail(err)
	if createdAt > binding.From && !isCommitted {
		return createdAt
	}
	return end
}

func (o *Origins) findFinishMerge(finish ledger.Event) usage.Instant {
	key := finish.Task + " " + finish.Time.String()
	if mergedAt, found := o.store.FinishMerges.Get(key); found {
		return mergedAt
	}
	filter := ledger.NewTaskFilter(finish.Task)
	filter.From = finish.Time
	filter.To = finish.Time
	segments, err := o.checkout.Base.List(filter)
	o.store.Fail(err)
	for _, segment := range segments {
		records, err := ledger.ReadUnsettled([]ledger.Segment{segment}, nil)
		o.store.Fail(err)
		isFinish := func(event ledger.Event) bool { return event.Time == finish.Time && !event.Carried }
		if slices.ContainsFunc(records.ListEvents(finish.Task, ledger.TaskFinished), isFinish) {
			merge, err := o.checkout.Base.FindMerge(segment.Name)
			if err != nil {
				o.store.Fail(err)
				break
			}
			mergedAt := max(finish.Time, usage.NewInstant(merge.CommitTime))
			o.store.FinishMerges.Put(key, mergedAt)
			return mergedAt
		}
	}
	return math.MaxInt64
}
