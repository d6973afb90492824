package load

import (
	"cmp"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/ledger"
	"majordomus/policy"
)

// packedIDPrefix marks the ID of a segment that is in a pack, and so has no blob of its own.
const packedIDPrefix = "pack "

// formatPackedID returns the ID of the segments in the pack that the blob id contains. It is a key of Repository.packBlobs.
func formatPackedID(name ledger.PackName, id gitrepo.ID) gitrepo.ID {
	return gitrepo.ID(packedIDPrefix+name.String()+" ") + id
}

func isPackedID(id gitrepo.ID) bool { return strings.HasPrefix(string(id), packedIDPrefix) }

// readSegmentVersion reads the segment called name from its blob, or from the pack that id refers to.
func (r *Repository) readSegmentVersion(name ledger.Name, id gitrepo.ID) ([]byte, error) {
	pack, isPacked := r.packBlobs.Load(id)
	if !isPacked {
		return r.ReadBlob(id, ledger.MaxSegmentBytes)
	}
	segment, found, err := pack.(*packFile).findSegment(name)
	if !found {
		return nil, cmp.Or(err, error(ledger.NewPackCorruption(pack.(*packFile).name, "it lacks a segment that it listed")))
	}
	return segment.Read()
}

// diffRevisions returns the changes at or below pathPrefix, after [Revision.resolvePacks].
func (r *Repository) diffRevisions(before, after *Revision, pathPrefix string) ([]gitrepo.Change, error) {
	changes, err := r.Diff(before.tree, after.tree, pathPrefix)
	if err != nil {
		return nil, err
	}
	return before.resolvePacks(changes)
}

// resolvePacks rewrites changes to r as if every segment were a file. It drops the changes that only move a segment into
// or out of a valid pack, and adds one, with a packed ID, for each segment that a pack adds or takes away.
func (r *Revision) resolvePacks(changes []gitrepo.Change) ([]gitrepo.Change, error) {
	if !slices.ContainsFunc(changes, func(change gitrepo.Change) bool { return strings.HasPrefix(change.Path, ledger.Dir+"/") }) {
		return changes, nil
	}
	before, err := r.listPacks()
	if err != nil {
		return nil, err
	}
	removed, added := r.repo.listChangedPacks(changes)
	if len(before)+len(removed)+len(added) == 0 {
		return changes, nil
	}
	after := before
	if len(removed)+len(added) > 0 {
		isRemoved := func(pack *packFile) bool {
			return slices.ContainsFunc(removed, func(other *packFile) bool { return other.name == pack.name })
		}
		after = append(slices.DeleteFunc(slices.Clone(before), isRemoved), added...)
	}
	gained, err := listPackChanges(added, before, r.hasSegmentFile)
	if err != nil {
		return nil, err
	}
	lost, err := listPackChanges(removed, after, func(name ledger.Name) (bool, error) { return r.hasIntactFileAfter(changes, name) })
	if err != nil {
		return nil, err
	}
	for i, change := range lost {
		lost[i] = gitrepo.Change{Path: change.Path, OldID: change.NewID}
	}
	changes, err = deleteMatching(changes, func(change gitrepo.Change) (isMoved bool, err error) {
		name, isSegment := ledger.ParseName(change.Path)
		if isSegment && change.NewID == "" {
			_, isMoved, err = findPacked(after, name, isVerified)
		} else if isSegment && change.OldID == "" {
			_, isMoved, err = findPacked(before, name, isVerified)
			if isMoved {
				_, isMoved, err = r.repo.readValidSegment(change.Path, change.NewID)
			}
		}
		return isMoved, err
	})
	changes = slices.Concat(changes, gained, lost)
	slices.SortStableFunc(changes, func(a, b gitrepo.Change) int { return strings.Compare(a.Path, b.Path) })
	return changes, err
}

// listChangedPacks returns the old and the new versions of the packs in changes.
func (r *Repository) listChangedPacks(changes []gitrepo.Change) (removed, added []*packFile) {
	for _, change := range changes {
		name, isPack := ledger.ParsePackName(change.Path)
		if !isPack || change.OldID == change.NewID {
			continue
		}
		if change.OldID != "" {
			removed = append(removed, r.getPackBlob(name, change.OldID))
		}
		if change.NewID != "" {
			added = append(added, r.getPackBlob(name, change.NewID))
		}
	}
	return removed, added
}

// listPackChanges returns an addition for each segment of the valid ones of packs that is neither in otherPacks nor a file.
func listPackChanges(packs, otherPacks []*packFile, hasFile func(ledger.Name) (bool, error)) (changes []gitrepo.Change, err error) {
	if _, err := verifyPacks(packs); err != nil {
		return nil, err
	}
	isListed := map[ledger.Name]bool{}
	for _, pack := range packs {
		if pack.verify() != nil {
			continue
		}
		segments, err := pack.List(ledger.Filter{})
		if err != nil {
			return nil, err
		}
		for _, segment := range segments {
			isPresent, err := hasFile(segment.Name)
			if !isPresent && err == nil {
				_, isPresent, err = findPacked(otherPacks, segment.Name, isVerified)
			}
			if err != nil {
				return nil, err
			} else if !isPresent && !isListed[segment.Name] {
				isListed[segment.Name] = true
				changes = append(changes, gitrepo.Change{Path: segment.Name.String(), NewID: formatPackedID(pack.name, pack.id)})
			}
		}
	}
	return changes, nil
}

// hasIntactFileAfter reports whether the segment is a valid file once changes, which are sorted by path, are applied to r.
func (r *Revision) hasIntactFileAfter(changes []gitrepo.Change, name ledger.Name) (bool, error) {
	i, isChanged := slices.BinarySearchFunc(changes, name.String(), func(c gitrepo.Change, path string) int { return strings.Compare(c.Path, path) })
	if !isChanged {
		return r.hasIntactFile(name)
	}
	_, isValid, err := r.repo.readValidSegment(changes[i].Path, changes[i].NewID)
	return isValid, err
}

// isVersionUpgrade reports whether change only sets the policy's version as `ledger compact` does.
func (r *Repository) isVersionUpgrade(change gitrepo.Change) (bool, error) {
	if change.Path != policy.Path || change.NewID == "" {
		return false, nil
	}
	var before []byte
	after, err := r.ReadBlob(change.NewID, maxFileBytes)
	if err == nil && change.OldID != "" {
		before, err = r.ReadBlob(change.OldID, maxFileBytes)
	}
	if err != nil {
		return false, finding.WithLocation(err, policy.Path, 0)
	}
	upgraded, err := policy.AllowPacks(before)
	return err == nil && isSameText(upgraded, after), nil
}

// PacksUndeclared is the finding code for a ledger with packs whose policy lets older programs ignore them.
const PacksUndeclared finding.Code = "packs_undeclared"

// CheckPacksDeclared returns a finding if the revision has a pack and its policy does not allow one.
func (r *Revision) CheckPacksDeclared() ([]finding.Finding, error) {
	packs, err := r.listPacks()
	if len(packs) == 0 {
		return nil, err
	}
	return r.checkPolicyVersion()
}

func (r *Revision) checkPolicyVersion() ([]finding.Finding, error) {
	data, err := r.readFile(policy.Path)
	if err != nil {
		return nil, err
	}
	if isAllowed, err := policy.IsAllowingPacks(data); isAllowed || err != nil {
		return nil, nil //nolint:nilerr // loading the policy reports the error
	}
	return []finding.Finding{{
		Level: finding.Fail, Code: PacksUndeclared, Subject: "ledger", Path: policy.Path,
		Message: "the ledger has packs and the policy's version is not 2, so an older majordomus would omit their usage without an error",
		Fix:     "write version: 2 in " + policy.Path,
	}}, nil
}

// checkPacksDeclared is [Revision.CheckPacksDeclared] for the result of the merge, if changes add a pack or edit the policy.
func (c *commitRange) checkPacksDeclared(changes []gitrepo.Change) ([]finding.Finding, error) {
	basePacks, err := c.base.listPacks()
	if err != nil {
		return nil, err
	}
	removed, added := c.repo.listChangedPacks(changes)
	editsPolicy := slices.ContainsFunc(changes, func(change gitrepo.Change) bool { return change.Path == policy.Path })
	if len(added) == 0 && (!editsPolicy || len(basePacks) <= len(removed)) {
		return nil, nil
	}
	// git merges the version like any line: the head's applies only if the change altered it.
	atHead, err := c.head.checkPolicyVersion()
	if err != nil || len(atHead) == 0 {
		return nil, err
	}
	atMergeBase, err := c.mergeBase.checkPolicyVersion()
	if err != nil || len(atMergeBase) == 0 {
		return atHead, err
	}
	return c.base.checkPolicyVersion()
}
