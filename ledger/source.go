package ledger

import (
	"errors"
	"slices"
	"strings"

	"majordomus/usage"
)

// Segment is a handle to a segment that has not been read yet.
type Segment struct {
	Name Name
	// Read may be called from any goroutine.
	Read func() ([]byte, error)
	// Merged is true if the base has the segment.
	Merged bool
}

// Decode reads and decodes the segment. See [Decode] for the errors.
func (s Segment) Decode() (Content, error) {
	var content Content
	data, err := s.Read()
	if err == nil {
		content, err = Decode(s.Name, data)
	}
	if corruption, isCorrupt := errors.AsType[*Corruption](err); isCorrupt {
		corruption.Merged = s.Merged
	}
	if s.Merged {
		for _, r := range content.Requests {
			r.Labels.Merged = true
		}
		for i := range content.Events {
			content.Events[i].Merged = true
		}
	}
	return content, err
}

// IsIntact reports whether the segment's bytes match the digest in its name.
func (s Segment) IsIntact() (bool, error) {
	data, err := s.Read()
	return err == nil && Digest(data) == s.Name.Digest, IgnoreCorruption(err)
}

func compareSegments(a, b Segment) int { return a.Name.Compare(b.Name) }

// Source lists the segments of a commit, a work tree or a clone's store.
type Source interface {
	// List returns the segments whose names match the filter, without reading them.
	List(Filter) ([]Segment, error)
}

// Filter selects segments by name. The zero Filter selects all.
type Filter struct {
	// Slugs is sorted, or nil for every task.
	Slugs []string
	// MatchSubstring also selects a slug that contains one of Slugs.
	MatchSubstring bool
	// MatchTruncated extends MatchSubstring to every slug that may have lost the end of its task's name.
	MatchTruncated bool
	// From and To are timestamps in the first and last day. A zero To is unbounded.
	From, To usage.Instant
}

// NewTaskFilter selects the segments that may belong to the named tasks.
func NewTaskFilter(tasks ...string) Filter {
	slugs := make([]string, len(tasks))
	for i, task := range tasks {
		slugs[i] = Slug(task)
	}
	slices.Sort(slugs)
	return Filter{Slugs: slices.Compact(slugs)}
}

// Overlaps reports whether f selects any day from first to last.
func (f Filter) Overlaps(first, last usage.Instant) bool {
	return last >= f.From.StartOfDay() && (f.To == 0 || first <= f.To)
}

// Match reports whether f selects the segment called name.
func (f Filter) Match(name Name) bool {
	return f.Overlaps(name.Day, name.Day) && (f.Slugs == nil || name.Slug == "" || f.MatchSlug(name.Slug))
}

// MatchSlug reports whether f.Slugs selects slug.
func (f Filter) MatchSlug(slug string) bool {
	_, found := slices.BinarySearch(f.Slugs, slug)
	isTruncated := f.MatchTruncated && len(slug) >= slugLength-1 // a dash at the end is removed
	return found || f.MatchSubstring && (isTruncated || slices.ContainsFunc(f.Slugs, func(part string) bool { return strings.Contains(slug, part) }))
}

// Segments is an in-memory Source.
type Segments []Segment

// List implements Source.
func (s Segments) List(filter Filter) ([]Segment, error) {
	var matching []Segment
	for _, segment := range s {
		if filter.Match(segment.Name) {
			matching = append(matching, segment)
		}
	}
	return matching, nil
}

// Union combines sources. Of two segments with the same name, the first source's is read.
type Union []Source

// List implements Source. The segments are sorted by name.
func (u Union) List(filter Filter) ([]Segment, error) {
	lists := make([][]Segment, len(u))
	for i, source := range u {
		var err error
		lists[i], err = source.List(filter)
		if err != nil {
			return nil, err
		}
	}
	return Combine(lists...), nil
}

// Combine returns each segment of lists once, sorted by name. Of two with the same name, the first is read.
func Combine(lists ...[]Segment) []Segment {
	all := slices.Concat(lists...)
	if !slices.IsSortedFunc(all, compareSegments) {
		slices.SortStableFunc(all, compareSegments)
	}
	unique := all[:0]
	for _, segment := range all {
		if last := len(unique) - 1; last >= 0 && unique[last].Name == segment.Name {
			unique[last].Merged = unique[last].Merged || segment.Merged
		} else {
			unique = append(unique, segment)
		}
	}
	return unique
}

// FilteredSource passes each segment of Source through Adjust, which may modify
// it, or return false to omit it.
type FilteredSource struct {
	Source Source
	Adjust func(*Segment) bool
}

// List implements Source.
func (s FilteredSource) List(filter Filter) ([]Segment, error) {
	segments, err := s.Source.List(filter)
	kept := segments[:0]
	for _, segment := range segments {
		if s.Adjust(&segment) {
			kept = append(kept, segment)
		}
	}
	return kept, err
}

// MergedSource is a Source whose segments have Merged set.
type MergedSource struct{ Source Source }

// List implements Source.
func (s MergedSource) List(filter Filter) ([]Segment, error) {
	segments, err := s.Source.List(filter)
	for i := range segments {
		segments[i].Merged = true
	}
	return segments, err
}

// CollectNames returns the set of the segments' names.
func CollectNames(segments []Segment) map[Name]bool {
	names := make(map[Name]bool, len(segments))
	for _, segment := range segments {
		names[segment.Name] = true
	}
	return names
}
