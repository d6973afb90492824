package load

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"majordomus/internal/packed"
	"majordomus/internal/parallel"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/usage"
)

// unmergedFiles is the ledger.VersionedSource of the work tree's segments that the base lacks. The others are read
// from the base, so that a command does not list or stat the files of past days.
type unmergedFiles struct {
	work, base *Revision

	lock sync.Mutex
	// mergedDays maps a day to the key under which its directory was found to have only segments of the base.
	// It is nil until it is read from the cache.
	mergedDays map[usage.Instant]string
	// segmentsByDay memoizes listLoose.
	segmentsByDay map[usage.Instant][]ledger.Segment
}

// mergedDay is the cached form of an entry of mergedDays.
type mergedDay struct {
	Day usage.Instant
	Key string
}

// List implements ledger.Source.
func (u *unmergedFiles) List(filter ledger.Filter) ([]ledger.Segment, error) {
	loose, err := u.listLoose(filter)
	if err != nil {
		return nil, err
	}
	packs, err := u.listPacks()
	if err != nil {
		return nil, err
	}
	inPacks, err := listPackedSegments(packs, filter)
	if err != nil {
		return nil, err
	}
	return ledger.Combine(append([][]ledger.Segment{loose}, inPacks...)...), nil
}

// ListDayVersions implements ledger.VersionedSource.
func (u *unmergedFiles) ListDayVersions() (ledger.DayVersions, error) {
	loose, err := u.listLoose(ledger.Filter{})
	if err != nil {
		return nil, err
	}
	fileVersions := make([]string, len(loose))
	_ = parallel.For(len(loose), func(i int) error {
		fileVersions[i] = u.work.getFileVersion(loose[i].Name.String())
		return nil
	})
	versions := ledger.DayVersions{}
	for i, segment := range loose {
		versions.Add(segment.Name.Day, fileVersions[i])
	}
	packs, err := u.listPacks()
	if err != nil {
		return nil, err
	}
	return versions, addPackVersions(versions, packs)
}

func (u *unmergedFiles) listPacks() ([]*packFile, error) {
	packs, err := u.work.listPacks()
	if len(packs) == 0 {
		return nil, err
	}
	merged, err := u.base.listPacks()
	return slices.DeleteFunc(slices.Clone(packs), func(pack *packFile) bool {
		_, isMerged := slices.BinarySearchFunc(merged, pack, comparePacks)
		return isMerged
	}), err
}

func (u *unmergedFiles) listLoose(filter ledger.Filter) (segments []ledger.Segment, err error) {
	days, err := u.work.ListDayDirs(filter)
	if err != nil {
		return nil, err
	}
	u.lock.Lock()
	defer u.lock.Unlock()
	if err := u.loadDays(days); err != nil {
		return nil, err
	}
	for _, day := range days {
		matching, _ := ledger.Segments(u.segmentsByDay[day]).List(filter)
		segments = append(segments, matching...)
	}
	return segments, nil
}

// loadDays adds days to u.segmentsByDay.
func (u *unmergedFiles) loadDays(days []usage.Instant) error {
	// Listing fewer directories again costs less than writing the cache.
	const cacheSlot, minCacheableDayCount = "merged days", 4
	cache := state.NewCache(state.GetDir(u.work.repo.GitDir))
	if u.mergedDays == nil {
		u.mergedDays = map[usage.Instant]string{}
		u.segmentsByDay = map[usage.Instant][]ledger.Segment{}
		if data, found := cache.Get(cacheSlot, u.work.repo.Root); found {
			entries, _ := packed.Decode[[]mergedDay](string(data))
			for _, entry := range entries {
				u.mergedDays[entry.Day] = entry.Key
			}
		}
	}
	days = slices.DeleteFunc(slices.Clone(days), func(day usage.Instant) bool {
		_, isLoaded := u.segmentsByDay[day]
		return isLoaded
	})
	keys := make([]string, len(days))
	lists := make([][]ledger.Segment, len(days))
	err := parallel.For(len(days), func(i int) (err error) {
		keys[i], err = u.buildKey(days[i])
		if err != nil || keys[i] != "" && keys[i] == u.mergedDays[days[i]] {
			return err
		}
		lists[i], err = u.listDay(days[i])
		return err
	})
	if err != nil {
		return err
	}
	addedCount := 0
	for i, day := range days {
		u.segmentsByDay[day] = lists[i]
		if len(lists[i]) == 0 && keys[i] != "" && keys[i] != u.mergedDays[day] {
			u.mergedDays[day] = keys[i]
			addedCount++
		}
	}
	if addedCount >= minCacheableDayCount {
		var entries []mergedDay
		for _, day := range slices.Sorted(maps.Keys(u.mergedDays)) {
			entries = append(entries, mergedDay{day, u.mergedDays[day]})
		}
		cache.Put(cacheSlot, u.work.repo.Root, packed.Encode(entries))
	}
	return nil
}

// buildKey returns a value that changes whenever the names of a day's segments do, in the work tree or the base, or "".
func (u *unmergedFiles) buildKey(day usage.Instant) (string, error) {
	dir := ledger.FormatDayDir(day)
	stat := u.work.statStableFile(dir, u.work.stableBefore)
	if stat == (fileStat{}) || u.work.sparseIndex != nil {
		return "", nil
	}
	dirID, err := u.base.tree.FindID(dir)
	if err != nil {
		return "", err
	}
	packsID, err := u.base.tree.FindID(ledger.PacksDir)
	return fmt.Sprint(stat.Inode, stat.CtimeSeconds, stat.CtimeNanos, " ", dirID, " ", packsID), err
}

func (u *unmergedFiles) listDay(day usage.Instant) (segments []ledger.Segment, err error) {
	files, err := u.work.listSegmentFiles(day)
	for _, file := range files {
		if isMerged, err := u.base.HasSegment(file.name); err != nil {
			return nil, err
		} else if !isMerged {
			segments = append(segments, u.work.newSegment(file))
		}
	}
	return segments, err
}
