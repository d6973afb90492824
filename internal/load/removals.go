package load

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"majordomus/internal/gitrepo"
	"majordomus/ledger"
	"majordomus/usage"
)

// readValidSegment decodes a blob as the segment at path. isValid is false if it is misnamed, too large or corrupt.
func (r *Repository) readValidSegment(path string, id gitrepo.ID) (file ledger.File, isValid bool, err error) {
	name, ok := ledger.ParseName(path)
	if !ok || id == "" {
		return file, false, nil
	}
	data, err := r.readSegmentVersion(name, id)
	if errors.Is(err, gitrepo.ErrTooLarge) {
		return file, false, nil
	} else if err != nil {
		return file, false, err
	}
	return decodeValidSegment(name, data)
}

func decodeValidSegment(name ledger.Name, data []byte) (file ledger.File, isValid bool, err error) {
	content, err := ledger.Decode(name, data)
	if _, isCorrupt := errors.AsType[*ledger.Corruption](err); isCorrupt {
		return file, false, nil
	}
	file = ledger.File{Name: name, Data: ledger.NormalizeLineEndings(data)}
	if len(content.Requests) > 0 {
		file.Task = content.Requests[0].Labels.Task
	} else if len(content.Events) > 0 {
		file.Task = content.Events[0].GetTask()
	}
	return file, err == nil, err
}

// readReplacedSegment is like readValidSegment, but isValid is also false if the revision still has those bytes.
func (r *Revision) readReplacedSegment(path string, id gitrepo.ID) (file ledger.File, isValid bool, err error) {
	name, _ := ledger.ParseName(path)
	currentID, err := r.tree.FindID(path)
	isKept := currentID == id
	switch {
	case isKept || err != nil:
	case currentID == "":
		isKept, err = r.IsInValidPack(name)
	case isPackedID(id):
		isKept, err = r.hasIntactFile(name)
	}
	if isKept || err != nil {
		return file, false, err
	}
	return r.repo.readValidSegment(path, id)
}

// ReadValidSegment returns a segment of the commit, and whether it exists and is valid.
func (r *Revision) ReadValidSegment(name ledger.Name) (ledger.File, bool, error) {
	id, err := r.tree.FindID(name.String())
	if err != nil {
		return ledger.File{}, false, err
	} else if id != "" {
		return r.repo.readValidSegment(name.String(), id)
	}
	segment, found, err := r.findPackedSegment(name, isIntact)
	if !found {
		return ledger.File{}, false, err
	}
	data, err := segment.Read()
	if err != nil {
		return ledger.File{}, false, err
	}
	return decodeValidSegment(name, data)
}

// ReadEditedSegment returns the valid segment of parent, and whether it exists and the revision has other bytes in its place.
func (r *Revision) ReadEditedSegment(parent *Revision, name ledger.Name) (ledger.File, bool, error) {
	id, err := parent.tree.FindID(name.String())
	if err != nil {
		return ledger.File{}, false, err
	}
	return r.readReplacedSegment(name.String(), id)
}

// LostSegment is a valid segment that an ancestor of a revision had and the revision does not.
type LostSegment struct {
	ledger.File
	// RemovedBy is the commit that deleted or corrupted it.
	RemovedBy gitrepo.ID
}

// ListLostSegments walks the first parents while shouldInclude returns true, and returns the segments that those
// commits deleted or corrupted, sorted by path. isComplete is false if a shallow clone's history ended first.
func (r *Revision) ListLostSegments(shouldInclude func(*gitrepo.Commit) bool) (losses []LostSegment, isComplete bool, err error) {
	lossesByPath := map[string]LostSegment{}
	isComplete, err = r.visitLedgerChanges(shouldInclude, func(commit *gitrepo.Commit, changes []gitrepo.Change) error {
		for _, change := range changes {
			if change.OldID == "" || lossesByPath[change.Path].RemovedBy != "" || !ledger.IsSegmentPath(change.Path) {
				continue
			}
			file, isLost, err := r.readReplacedSegment(change.Path, change.OldID)
			if err != nil {
				return err
			} else if isLost {
				lossesByPath[change.Path] = LostSegment{file, commit.ID}
			}
		}
		return nil
	})
	comparePaths := func(a, b LostSegment) int { return strings.Compare(a.Name.String(), b.Name.String()) }
	return slices.SortedFunc(maps.Values(lossesByPath), comparePaths), isComplete, err
}

// newRemovalChecker returns a function that reports whether a segment was in the revision's history and
// was removed. A segment is committed after its day starts, so the search stops at older commits.
func (r *Revision) newRemovalChecker() func(ledger.Name) (bool, error) {
	removed := map[ledger.Name]bool{}
	var searchedFrom usage.Instant
	return func(name ledger.Name) (bool, error) {
		if searchedFrom == 0 || name.Day < searchedFrom {
			losses, _, err := r.ListLostSegments(func(commit *gitrepo.Commit) bool { return usage.NewInstant(commit.CommitTime) >= name.Day })
			if err != nil {
				return false, err
			}
			for _, loss := range losses {
				removed[loss.Name] = true
			}
			searchedFrom = name.Day
		}
		return removed[name], nil
	}
}
