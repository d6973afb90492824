package load

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/parallel"
	"majordomus/internal/weakcache"
	"majordomus/ledger"
	"majordomus/usage"
)

const maxMonthLength = 31 * usage.DayLength

// List implements ledger.Source. The segments are sorted by name.
func (r *Revision) List(filter ledger.Filter) ([]ledger.Segment, error) {
	loose, err := r.ListLoose(filter)
	if err != nil {
		return nil, err
	}
	packs, err := r.listPacks()
	if len(packs) == 0 {
		return loose, err
	}
	inPacks, err := listPackedSegments(packs, filter)
	return ledger.Combine(append([][]ledger.Segment{loose}, inPacks...)...), err
}

// ListLoose returns the segments that are files, sorted by name. It reads only the directories of the days that filter covers.
func (r *Revision) ListLoose(filter ledger.Filter) ([]ledger.Segment, error) {
	days, err := r.ListDayDirs(filter)
	if err != nil {
		return nil, err
	}
	segmentsByDay := make([][]ledger.Segment, len(days))
	err = parallel.For(len(days), func(i int) error {
		if mayMatch, err := r.mayHaveTasks(days[i], filter); !mayMatch {
			return err
		}
		files, err := r.listSegmentFiles(days[i])
		for _, file := range files {
			if filter.Match(file.name) {
				segmentsByDay[i] = append(segmentsByDay[i], r.newSegment(file))
			}
		}
		return err
	})
	return slices.Concat(segmentsByDay...), err
}

// mayHaveTasks returns false if the names in a commit's directory for day show that filter matches none of its files.
func (r *Revision) mayHaveTasks(day usage.Instant, filter ledger.Filter) (bool, error) {
	if r.tree == nil || filter.Slugs == nil {
		return true, nil
	}
	previousSlug := ""
	return r.tree.HasName(ledger.FormatDayDir(day), func(name string) bool {
		slug, _, _ := strings.Cut(name, ".")
		isNew := slug != previousSlug
		previousSlug = slug
		return isNew && filter.MatchSlug(slug)
	})
}

// ListDayDirs returns the days that filter covers and that have a directory.
func (r *Revision) ListDayDirs(filter ledger.Filter) (days []usage.Instant, err error) {
	months, err := r.listMonthDirs()
	for _, month := range months {
		if !filter.Overlaps(month.start, month.start+maxMonthLength-1) {
			continue
		}
		monthDays, err := month.listDays()
		if err != nil {
			return nil, err
		}
		for _, day := range monthDays {
			if filter.Overlaps(day, day) {
				days = append(days, day)
			}
		}
	}
	return days, err
}

// monthDir is a month's directory in the ledger.
type monthDir struct {
	start usage.Instant
	// listDays is memoized.
	listDays func() ([]usage.Instant, error)
}

func (r *Revision) listMonthDirs() ([]monthDir, error) {
	r.monthsOnce.Do(func() { r.months, r.monthsErr = r.readMonthDirs() })
	return r.months, r.monthsErr
}

func (r *Revision) readMonthDirs() (months []monthDir, err error) {
	years, err := r.readDir(ledger.Dir)
	for _, year := range years {
		if !year.IsDir() {
			continue
		}
		starts, err := r.parseDayDirs(year.Name(), "/01")
		if err != nil {
			return nil, err
		}
		for _, start := range starts {
			dir := path.Dir(strings.TrimPrefix(ledger.FormatDayDir(start), ledger.Dir+"/"))
			months = append(months, monthDir{start, sync.OnceValues(func() ([]usage.Instant, error) { return r.parseDayDirs(dir, "") })})
		}
	}
	return months, err
}

// parseDayDirs returns the days that the subdirectories of dir name, once suffix is appended. dir is relative to the ledger.
func (r *Revision) parseDayDirs(dir, suffix string) (days []usage.Instant, err error) {
	entries, err := r.readDir(ledger.Dir + "/" + dir)
	for _, entry := range entries {
		if day, ok := ledger.ParseDay(dir + "/" + entry.Name() + suffix); ok && entry.IsDir() {
			days = append(days, day)
		}
	}
	return days, err
}

// segmentFile is a segment's directory entry. id is "" for a file on disk.
type segmentFile struct {
	name ledger.Name
	id   gitrepo.ID
}

// listSegmentFiles returns the segments of a day, sorted by name. It memoizes the result, because one
// evaluation lists a day several times. Segments written after the first call are also in the clone's store.
func (r *Revision) listSegmentFiles(day usage.Instant) ([]segmentFile, error) {
	cached, found := r.segmentFilesByDay.Load(day)
	if !found {
		cached, _ = r.segmentFilesByDay.LoadOrStore(day, &weakcache.Value[[]segmentFile]{})
	}
	return cached.(*weakcache.Value[[]segmentFile]).Get(func() ([]segmentFile, error) { return r.readSegmentFiles(day) })
}

func (r *Revision) readSegmentFiles(day usage.Instant) (files []segmentFile, err error) {
	addFile := func(fileName string, id gitrepo.ID, isDir bool) {
		if name, ok := ledger.ParseFileName(day, fileName); ok && !isDir {
			files = append(files, segmentFile{name, id})
		}
	}
	dir := ledger.FormatDayDir(day)
	if r.tree != nil {
		var entries []gitrepo.Entry
		entries, err = r.tree.ReadEntries(dir)
		for _, entry := range entries {
			addFile(entry.Name, entry.ID, entry.Mode.IsDir())
		}
	} else {
		var entries []fs.DirEntry
		entries, err = r.readDir(dir)
		for _, entry := range entries {
			addFile(entry.Name(), "", entry.IsDir())
		}
	}
	if err != nil {
		return nil, finding.WithLocation(err, dir, 0)
	}
	slices.SortFunc(files, func(a, b segmentFile) int { return a.name.Compare(b.name) })
	return files, nil
}

func (r *Revision) newSegment(file segmentFile) ledger.Segment {
	if file.id != "" {
		return r.repo.newBlobSegment(file.name, file.id)
	}
	name := file.name
	return ledger.Segment{Name: name, Read: func() ([]byte, error) { return r.readFile(name.String()) }}
}

func (r *Repository) newBlobSegment(name ledger.Name, id gitrepo.ID) ledger.Segment {
	return ledger.Segment{Name: name, Read: func() ([]byte, error) {
		data, err := r.readSegmentVersion(name, id)
		if err != nil {
			return nil, finding.WithLocation(err, name.String(), 0)
		}
		return data, nil
	}}
}

// listAddedSegments returns the segments that changes add or modify.
func (r *Repository) listAddedSegments(changes []gitrepo.Change) (segments ledger.Segments) {
	for _, change := range changes {
		if name, ok := ledger.ParseName(change.Path); ok && change.NewID != "" {
			segments = append(segments, r.newBlobSegment(name, change.NewID))
		}
	}
	return segments
}

// ListUnmergedSegments returns the segments that are in any of branches but not in base.
func (r *Repository) ListUnmergedSegments(base *Revision, branches []gitrepo.Branch) (sources ledger.Union, err error) {
	seenTips := map[gitrepo.ID]bool{base.Commit: true}
	for _, branch := range branches {
		if seenTips[branch.Tip] {
			continue
		}
		seenTips[branch.Tip] = true
		tip, err := r.loadCommit("", branch.Tip)
		if err != nil {
			return nil, err
		}
		changes, err := r.diffRevisions(base, tip, ledger.Dir)
		if err != nil {
			return nil, err
		}
		sources = append(sources, r.listAddedSegments(changes))
	}
	return sources, nil
}

// HasSegment reports whether the revision has the segment as a file or in a pack. It does not read the segment.
func (r *Revision) HasSegment(name ledger.Name) (bool, error) {
	if found, err := r.hasSegmentFile(name); found || err != nil {
		return found, err
	}
	return r.hasPackedSegment(name, isListed)
}

func (r *Revision) hasSegmentFile(name ledger.Name) (bool, error) {
	files, err := r.listSegmentFiles(name.Day)
	_, found := slices.BinarySearchFunc(files, name, func(file segmentFile, name ledger.Name) int { return file.name.Compare(name) })
	return found, err
}

// HasIntactSegment reports whether the copy of the segment that the revision would read matches the digest in name.
func (r *Revision) HasIntactSegment(name ledger.Name) (bool, error) {
	if isIntact, err := r.hasIntactFile(name); isIntact || err != nil {
		return isIntact, err
	}
	isPacked, err := r.hasPackedSegment(name, isIntact)
	if !isPacked {
		return false, err
	}
	hasCorruptFile, err := r.hasSegmentFile(name)
	return !hasCorruptFile, err
}

func (r *Revision) hasIntactFile(name ledger.Name) (bool, error) {
	data, err := fs.ReadFile(r.Files, name.String())
	// On disk, a *finding.Error means a link or an oversized file. That is a corrupt segment, not a failed read.
	_, isInvalidFile := errors.AsType[*finding.Error](err)
	if errors.Is(err, fs.ErrNotExist) || isInvalidFile && r.tree == nil {
		return false, nil
	}
	return err == nil && ledger.Digest(data) == name.Digest, err
}

// sourceFunc adapts a function to ledger.Source.
type sourceFunc func(ledger.Filter) ([]ledger.Segment, error)

func (f sourceFunc) List(filter ledger.Filter) ([]ledger.Segment, error) { return f(filter) }

// subtractFrom returns the segments of source that the revision does not have.
func (r *Revision) subtractFrom(source ledger.Source) ledger.Source {
	return sourceFunc(func(filter ledger.Filter) ([]ledger.Segment, error) {
		segments, err := source.List(filter)
		if err != nil {
			return nil, err
		}
		return r.RemoveKnownSegments(segments)
	})
}

// RemoveKnownSegments deletes the segments that the revision has from segments, in place.
func (r *Revision) RemoveKnownSegments(segments []ledger.Segment) ([]ledger.Segment, error) {
	return deleteMatching(segments, func(segment ledger.Segment) (bool, error) { return r.HasSegment(segment.Name) })
}

// deleteMatching is [slices.DeleteFunc] for a predicate that can fail. It returns the first error.
func deleteMatching[T any](items []T, match func(T) (bool, error)) (remaining []T, err error) {
	remaining = slices.DeleteFunc(items, func(item T) (isMatch bool) {
		if err == nil {
			isMatch, err = match(item)
		}
		return isMatch
	})
	return remaining, err
}

// SegmentMisnamed is the finding code for a ledger file that is ignored because its name is invalid.
const SegmentMisnamed finding.Code = "segment_misnamed"

// FindMisnamedSegments returns a finding for each ledger file that has the extension of a segment or a pack but an invalid name.
func (r *Revision) FindMisnamedSegments() (findings []finding.Finding, err error) {
	if entries, err := r.readDir(ledger.Dir); len(entries) == 0 {
		return nil, err
	}
	err = fs.WalkDir(r.Files, ledger.Dir, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			findings = append(findings, checkSegmentName(file)...)
		}
		return err
	})
	return findings, err
}

func checkSegmentName(file string) []finding.Finding {
	_, isSegment := ledger.ParseName(file)
	if _, isPack := ledger.ParsePackName(file); isSegment || isPack || !ledger.IsSegmentPath(file) && !ledger.IsPackPath(file) {
		return nil
	}
	return []finding.Finding{{
		Level: finding.Fail, Code: SegmentMisnamed, Subject: strings.TrimPrefix(file, ledger.Dir+"/"), Path: file,
		Message: "the file name is not valid for a segment or a pack, so its content would be ignored",
		Fix:     "move it out of the ledger; if it contains usage, record that with majordomus usage import FILE",
	}}
}
