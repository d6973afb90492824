package ledger

import (
	"maps"
	"slices"
	"strconv"

	"majordomus/usage"
)

// DayVersions maps each day that may have segments to a value that changes whenever the names, bytes or
// Merged fields of those segments do. The value is "" if only reading them can tell.
type DayVersions map[usage.Instant]string

// Add includes the version of one more part of day.
func (v DayVersions) Add(day usage.Instant, version string) {
	previous, found := v[day]
	if version == "" || found && previous == "" {
		v[day] = ""
	} else {
		v[day] = previous + version + "\n"
	}
}

// ListDays returns the days in order.
func (v DayVersions) ListDays() []usage.Instant { return slices.Sorted(maps.Keys(v)) }

// VersionedSource is a Source that can describe its days without listing their segments. It is safe for concurrent use.
type VersionedSource interface {
	Source
	// ListDayVersions returns a map that the caller must not modify.
	ListDayVersions() (DayVersions, error)
}

// Days reads a source one day at a time, from any goroutine.
type Days struct {
	Versions DayVersions
	parts    []dayPart
}

// dayPart is one of the sources that a union combines. If it is not versioned, it is listed once, into segmentsByDay.
type dayPart struct {
	versioned     VersionedSource
	segmentsByDay map[usage.Instant][]Segment
	isMerged      bool
}

// OpenDays returns the days of source.
func OpenDays(source Source) (*Days, error) {
	days := &Days{Versions: DayVersions{}}
	return days, days.addSource(source, false)
}

func (d *Days) addSource(source Source, isMerged bool) error {
	switch source := source.(type) {
	case Union:
		for _, part := range source {
			if err := d.addSource(part, isMerged); err != nil {
				return err
			}
		}
		return nil
	case MergedSource:
		return d.addSource(source.Source, true)
	case VersionedSource:
		versions, err := source.ListDayVersions()
		for day, version := range versions {
			d.Versions.Add(day, strconv.FormatBool(isMerged))
			d.Versions.Add(day, version)
		}
		d.parts = append(d.parts, dayPart{versioned: source, isMerged: isMerged})
		return err
	}
	segments, err := source.List(Filter{})
	segmentsByDay := map[usage.Instant][]Segment{}
	for _, segment := range segments {
		segmentsByDay[segment.Name.Day] = append(segmentsByDay[segment.Name.Day], segment)
		d.Versions.Add(segment.Name.Day, "")
	}
	d.parts = append(d.parts, dayPart{segmentsByDay: segmentsByDay, isMerged: isMerged})
	return err
}

// List returns the segments of day, as [Union.List] would.
func (d *Days) List(day usage.Instant) ([]Segment, error) {
	sources := make(Union, len(d.parts))
	for i, part := range d.parts {
		sources[i] = Segments(part.segmentsByDay[day])
		if part.versioned != nil {
			sources[i] = part.versioned
		}
		if part.isMerged {
			sources[i] = MergedSource{sources[i]}
		}
	}
	return sources.List(Filter{From: day, To: day})
}

// VisitDays calls visit with the segments of each day of source, in order.
func VisitDays(source Source, visit func([]Segment) error) error {
	days, err := OpenDays(source)
	if err != nil {
		return err
	}
	for _, day := range days.Versions.ListDays() {
		segments, err := days.List(day)
		if err == nil {
			err = visit(segments)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// IsEmpty reports whether source has no segment.
func IsEmpty(source Source) (bool, error) {
	days, err := OpenDays(source)
	if err != nil {
		return false, err
	}
	for _, day := range days.Versions.ListDays() {
		if segments, err := days.List(day); len(segments) > 0 || err != nil {
			return false, err
		}
	}
	return true, nil
}
