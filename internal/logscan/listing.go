package logscan

import (
	"encoding/binary"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Listings maps a source's name and a directory to the encoded names in that directory and the stamps of its
// parsed logs. With them, an unchanged log costs a scan one stat call, and no directory read or cursor lookup.
// That call cannot be omitted: a session of any other project may continue in this repository.
// Losing a listing, or having an old one, only makes a scan slower.
type Listings map[string]string

// Apply stores updates in l, and deletes the listings that are empty there.
func (l Listings) Apply(updates Listings) {
	for key, encoded := range updates {
		if encoded == "" {
			delete(l, key)
		} else {
			l[key] = encoded
		}
	}
}

const (
	// timestampResolution is that of the coarsest file system. Within it, a second change may leave the change time equal.
	timestampResolution = 2 * time.Second
	// maxListingAge bounds the delay on a file system that does not update a directory's change time.
	maxListingAge = 24 * time.Hour
	// minStaleEntries is the number of entries in outdated listings from which saving them costs less than scanning without them.
	minStaleEntries = 200
)

// listing is the content of a directory.
type listing struct {
	// changeTime is that of the directory, and readTime is when it was read. Both are 0 if the names may be outdated.
	changeTime, readTime int64
	// entries are sorted by name.
	entries []listingEntry
}

type listingEntry struct {
	name string
	kind entryKind
	// stamp is zero unless the entry is a log that was parsed.
	stamp Stamp
}

type entryKind byte

const (
	kindFile entryKind = iota
	kindDir
	kindLink
)

// hasCurrentNames reports whether l has the names that a directory with changeTime has at now.
func (l listing) hasCurrentNames(changeTime int64, now time.Time) bool {
	return l.changeTime != 0 && l.changeTime == changeTime && now.Sub(time.Unix(0, l.readTime)).Abs() < maxListingAge
}

// readListing reads dir, whose change time was read before, and takes the stamps from previous.
// After an error it returns the entries that were read.
func readListing(dir string, changeTime int64, now time.Time, previous listing) (current listing, hasRemovals bool, err error) {
	dirEntries, err := os.ReadDir(dir)
	if err == nil && changeTime != 0 && now.Sub(time.Unix(0, changeTime)) > timestampResolution {
		current = listing{changeTime: changeTime, readTime: now.UnixNano()}
	}
	current.entries = make([]listingEntry, len(dirEntries))
	keptCount := 0
	for i, dirEntry := range dirEntries {
		entry := listingEntry{name: dirEntry.Name()}
		if dirEntry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
			entry.kind = kindLink
		} else if dirEntry.IsDir() {
			entry.kind = kindDir
		}
		if index, found := slices.BinarySearchFunc(previous.entries, entry.name, compareName); found {
			entry.stamp = previous.entries[index].stamp
			keptCount++
		}
		current.entries[i] = entry
	}
	return current, keptCount < len(previous.entries), err
}

func compareName(entry listingEntry, name string) int { return strings.Compare(entry.name, name) }

// An encoded listing is changeTime and readTime, and then for each entry its kind, its stamp's
// size and time, its name and a NUL byte. A kind is 1 byte, and a number is 8 little-endian bytes.
const (
	numberBytes        = 8
	listingHeaderBytes = 2 * numberBytes
	entryHeaderBytes   = 1 + 2*numberBytes
)

func (l listing) encodeListing() string {
	data := appendNumberPair(nil, l.changeTime, l.readTime)
	for _, entry := range l.entries {
		data = appendNumberPair(append(data, byte(entry.kind)), entry.stamp.Size, entry.stamp.Modified)
		data = append(append(data, entry.name...), 0)
	}
	return string(data)
}

// decodeListing returns the zero listing if encoded is empty or truncated. It appends the entries to buffer.
func decodeListing(encoded string, buffer []listingEntry) listing {
	if len(encoded) < listingHeaderBytes {
		return listing{}
	}
	decoded := listing{entries: buffer}
	decoded.changeTime, decoded.readTime = decodeNumberPair(encoded)
	for rest := encoded[listingHeaderBytes:]; rest != ""; {
		name, next, found := strings.Cut(rest[min(entryHeaderBytes, len(rest)):], "\x00")
		if !found {
			return listing{}
		}
		entry := listingEntry{name: name, kind: entryKind(rest[0])}
		entry.stamp.Size, entry.stamp.Modified = decodeNumberPair(rest[1:])
		decoded.entries = append(decoded.entries, entry)
		rest = next
	}
	return decoded
}

func appendNumberPair(data []byte, first, second int64) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(data, uint64(first)), uint64(second))
}

func decodeNumberPair(encoded string) (first, second int64) {
	data := []byte(encoded[:2*numberBytes])
	return int64(binary.LittleEndian.Uint64(data)), int64(binary.LittleEndian.Uint64(data[numberBytes:]))
}

// buildUpdatedListings returns the listings that differ from w.listings, after w.logs have been parsed, and whether a
// file or directory is gone. It returns none if too few differ, so that most scans of an unchanged home write nothing.
func (w *walker) buildUpdatedListings() (updates Listings, hasRemovals bool) {
	updates = Listings{}
	staleCount := 0
	for _, dir := range w.staleDirs {
		for i, log := range dir.changedLogs {
			if log != nil && log.err == nil {
				dir.entries[i].stamp = log.stamp
			}
		}
		if encoded := dir.encodeListing(); encoded != w.listings[dir.listingKey] {
			updates[dir.listingKey] = encoded
			staleCount += 1 + len(dir.entries)
			hasRemovals = hasRemovals || dir.hasRemovals
		}
	}
	if len(w.usedListingKeys) < len(w.listings) {
		slices.Sort(w.usedListingKeys)
		for key := range w.listings {
			if _, isUsed := slices.BinarySearch(w.usedListingKeys, key); !isUsed {
				updates[key] = ""
			}
		}
		return updates, true
	}
	if staleCount < minStaleEntries {
		return nil, false
	}
	return updates, hasRemovals
}
