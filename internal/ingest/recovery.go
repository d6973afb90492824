package ingest

import (
	"errors"
	"slices"

	"majordomus/internal/evaluate"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

// Keys of [state.Store.BaseCommits].
const (
	revertScanKey = "tip"    // the last commit that was searched for reverts
	prunedAtKey   = "landed" // the last commit whose segments were pruned from the store
)

// Recovery finds the segments that the default branch has lost, and prunes those that it has from the store.
type Recovery struct{ workspace *Workspace }

// NewRecovery returns a Recovery for workspace.
func NewRecovery(workspace *Workspace) *Recovery { return &Recovery{workspace} }

// RecoverReverted stores the segments that the default branch has lost since the last import, so the next flush restores them.
func (r *Recovery) RecoverReverted() error {
	const maxCommits = 1000 // bounds the first import of a clone; `ledger restore` searches the whole history
	store := r.workspace.Store
	base := r.workspace.Checkout.Base
	previousTip, _ := store.BaseCommits.Get(revertScanKey)
	if previousTip == base.Commit {
		return nil
	}
	store.BaseCommits.Put(revertScanKey, base.Commit)
	commitCount := 0
	losses, _, err := base.ListLostSegments(func(commit *gitrepo.Commit) bool {
		commitCount++
		return commit.ID != previousTip && commitCount <= maxCommits
	})
	if err != nil {
		return err
	}
	files, err := r.ListRestorable(losses)
	store.Reverted.Put(files...)
	return err
}

// ListRestorable returns the segments of losses, except those whose removal an exemption accepts.
func (r *Recovery) ListRestorable(losses []load.LostSegment) (files []ledger.File, err error) {
	for _, loss := range losses {
		exemptions, err := r.workspace.Checkout.BaseInputs.Exemptions(loss.Task.String())
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(exemptions, func(e evaluate.Exemption) bool { return slices.Contains(e.Segments, loss.Name.String()) }) {
			files = append(files, loss.File)
		}
	}
	return files, nil
}

// Discard deletes the segments whose removal exemption accepts from the store, so that no import restores them.
func (r *Recovery) Discard(exemption *policy.Exemption) {
	for _, header := range r.listStoredHeaders() {
		if slices.Contains(exemption.Segments, header.Name.String()) {
			r.removeSegment(header)
		}
	}
}

// pruneMerged deletes the segments that the default branch contains from the store, after it has recovered those that it lost.
func (r *Recovery) pruneMerged() error {
	if err := r.recoverRewrittenBase(); err != nil {
		return err
	}
	checkout := r.workspace.Checkout
	if checkout.Base == checkout.Head && checkout.BaseInputs.Namer.DefaultBranch == "" {
		return nil // without a default branch, no segment is known to be merged
	}
	for _, header := range r.listStoredHeaders() {
		isMerged, err := checkout.Base.HasSegment(header.Name) // it lists each day only once
		if isMerged && err == nil {
			isMerged, err = checkout.Base.HasIntactSegment(header.Name)
		}
		if err != nil {
			return err
		} else if isMerged {
			r.removeSegment(header)
		}
	}
	return nil
}

func (r *Recovery) listStoredHeaders() []ledger.File {
	return append(r.workspace.Store.Flushed.ListHeaders(), r.workspace.Store.Reverted.ListHeaders()...)
}

func (r *Recovery) removeSegment(header ledger.File) {
	r.workspace.Store.Flushed.Remove(header)
	r.workspace.Store.Reverted.Remove(header)
	r.workspace.Store.SegmentBranches.Delete(header.Name.String())
	r.workspace.Store.SegmentStates.Delete(header.Name.String())
}

// recoverRewrittenBase undoes pruneMerged for the segments that the default branch has lost through a reset or a rewrite.
func (r *Recovery) recoverRewrittenBase() error {
	store := r.workspace.Store
	base := r.workspace.Checkout.Base
	previousTip, _ := store.BaseCommits.Get(prunedAtKey)
	if previousTip == base.Commit || base.Commit == "" {
		return nil
	}
	store.BaseCommits.Put(prunedAtKey, base.Commit)
	dropped, err := r.openDroppedTip(previousTip)
	if dropped == nil {
		return err
	}
	losses, err := ListMissingSegments(dropped, func(name ledger.Name) bool {
		isPresent, err := base.HasSegment(name)
		store.Fail(err)
		return isPresent
	})
	if err != nil {
		return err
	}
	files, err := r.ListRestorable(losses)
	for _, file := range files {
		store.Flushed.Put(file)
		if file.Task.Kind == usage.BranchTask {
			RecordPush(store, file.Task.Name, r.workspace.Now)
		}
		store.SegmentBranches.Put(file.Name.String(), r.workspace.Checkout.BaseInputs.Namer.DefaultBranch)
	}
	return err
}

// ListMissingSegments returns the valid segments of the commit revision for which isPresent returns false.
func ListMissingSegments(revision *load.Revision, isPresent func(ledger.Name) bool) (losses []load.LostSegment, err error) {
	err = ledger.VisitDays(revision, func(segments []ledger.Segment) error {
		for _, segment := range segments {
			if isPresent(segment.Name) {
				continue
			}
			file, isValid, err := revision.ReadValidSegment(segment.Name)
			if err != nil {
				return err
			} else if isValid {
				losses = append(losses, load.LostSegment{File: file})
			}
		}
		return nil
	})
	return losses, err
}

// openDroppedTip opens a former tip of the default branch. It returns nil if tip is still in its history, or git has pruned it.
func (r *Recovery) openDroppedTip(tip gitrepo.ID) (*load.Revision, error) {
	if tip == "" {
		return nil, nil
	}
	checkout := r.workspace.Checkout
	// If the history is unreadable, tip is treated as dropped, which only costs a comparison.
	if _, droppedCommits, err := checkout.ListCommitRange(checkout.Base.Commit, tip); err == nil && len(droppedCommits) == 0 {
		return nil, nil
	}
	revision, err := checkout.LoadRevision(string(tip))
	if errors.Is(err, gitrepo.ErrNotFound) {
		return nil, nil
	}
	return revision, err
}
