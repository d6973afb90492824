package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"github.com/goccy/go-json"
	"go.etcd.io/bbolt"

	"majordomus/internal/finding"
	"majordomus/internal/logscan"
	"majordomus/ledger"
	"majordomus/usage"
)

// Table is a bucket whose values are stored as JSON.
type Table[T any] struct{ bucket }

// Get returns the value of key, and whether it exists.
func (t Table[T]) Get(key string) (value T, found bool) {
	data, found := t.get(key)
	if !found {
		return value, false
	}
	return t.decode(bucketEntry{key, data}), true
}

// List returns the entries whose keys start with prefix.
func (t Table[T]) List(prefix string) map[string]T {
	values := map[string]T{}
	for _, entry := range t.scan(prefix, func(string) bool { return true }) {
		values[entry.key] = t.decode(entry)
	}
	if t.tx.err != nil {
		clear(values)
	}
	return values
}

// ListKeys returns the sorted keys, without decoding the values.
func (t Table[T]) ListKeys() (keys []string) {
	t.scan("", func(key string) bool {
		keys = append(keys, key)
		return false
	})
	return keys
}

// Put sets the value of key.
func (t Table[T]) Put(key string, value T) {
	data, err := json.Marshal(value)
	t.tx.err = cmp.Or(t.tx.err, err)
	t.put(key, data)
}

func (t Table[T]) decode(entry bucketEntry) T {
	var value, zero T
	if err := json.Unmarshal(entry.data, &value); err != nil {
		t.failDecoding(entry.key, err)
		return zero
	}
	return value
}

// ListingBucket is a bucket of the listings of log directories, which are stored as bytes.
type ListingBucket struct{ bucket }

// List returns every listing.
func (b ListingBucket) List() logscan.Listings {
	entries := b.scan("", func(string) bool { return true })
	listings := make(logscan.Listings, len(entries))
	for _, entry := range entries {
		listings[entry.key] = string(entry.data)
	}
	return listings
}

// Apply stores updates, and deletes the listings that are empty there.
func (b ListingBucket) Apply(updates logscan.Listings) {
	for _, key := range slices.Sorted(maps.Keys(updates)) {
		if updates[key] == "" {
			b.Delete(key)
		} else {
			b.put(key, []byte(updates[key]))
		}
	}
}

// SegmentBucket is a bucket of segments. It implements [ledger.Source].
type SegmentBucket struct{ bucket }

// formatSegmentKey includes the task in the key, so that segments can be selected by task without decoding them.
func formatSegmentKey(file ledger.File) string {
	return file.Name.String() + "\x00" + string(file.Task.Kind) + "\x00" + file.Task.Name
}

func parseSegmentKey(key string) (ledger.File, bool) {
	path, task, _ := strings.Cut(key, "\x00")
	kind, taskName, _ := strings.Cut(task, "\x00")
	name, ok := ledger.ParseName(path)
	return ledger.File{Name: name, Task: usage.Task{Name: taskName, Kind: usage.TaskKind(kind)}}, ok
}

// ListHeaders returns the name and task of every segment, without its data.
func (b SegmentBucket) ListHeaders() (headers []ledger.File) {
	b.ListFiles(func(header ledger.File) bool {
		headers = append(headers, header)
		return false
	})
	return headers
}

// ListFiles returns the segments for which match returns true. The argument of match has no data.
func (b SegmentBucket) ListFiles(match func(ledger.File) bool) (files []ledger.File) {
	entries := b.scan("", func(key string) bool {
		header, ok := parseSegmentKey(key)
		return !ok || match(header) // the checksum tells whether an invalid key is corrupt
	})
	for _, entry := range entries {
		file, ok := parseSegmentKey(entry.key)
		if !ok {
			b.failDecoding(entry.key, errors.New("the key is not a segment path"))
			return nil
		}
		file.Data = bytes.Clone(entry.data)
		files = append(files, file)
	}
	return slices.Clip(files)
}

// List implements [ledger.Source].
func (b SegmentBucket) List(filter ledger.Filter) ([]ledger.Segment, error) {
	files := b.ListFiles(func(header ledger.File) bool { return filter.Match(header.Name) })
	return ledger.NewSegments(files), b.tx.err
}

// Put adds files.
func (b SegmentBucket) Put(files ...ledger.File) {
	for _, file := range files {
		b.put(formatSegmentKey(file), file.Data)
	}
}

// Remove deletes files.
func (b SegmentBucket) Remove(files ...ledger.File) {
	for _, file := range files {
		b.Delete(formatSegmentKey(file))
	}
}

// bucket is a bbolt bucket that stores a checksum with each value, because bbolt has none.
type bucket struct {
	tx   *transaction
	name string
}

// bucketEntry is an entry with a valid checksum. data is valid only until the next write.
type bucketEntry struct {
	key  string
	data []byte
}

var errChecksum = errors.New("a value does not match its checksum")

// get returns the data of key, and whether it exists. The data is valid only until the next write.
func (b bucket) get(key string) (data []byte, found bool) {
	b.tx.runRecovering(func() error {
		if b.tx.snapshot != nil {
			data, found = b.tx.snapshot[b.name][key]
			return nil
		}
		var value []byte
		if boltBucket := b.tx.bolt.Bucket([]byte(b.name)); boltBucket != nil {
			value = boltBucket.Get([]byte(key))
		}
		if data, found = verifyChecksum([]byte(key), value); value != nil && !found {
			return errChecksum
		}
		return nil
	})
	return data, found
}

// scan returns the entries under prefix whose keys match, in key order.
func (b bucket) scan(prefix string, matches func(key string) bool) (entries []bucketEntry) {
	b.tx.runRecovering(func() error {
		if b.tx.snapshot != nil {
			entries = b.tx.snapshot.scan(b.name, prefix, matches)
			return nil
		}
		boltBucket := b.tx.bolt.Bucket([]byte(b.name))
		if boltBucket == nil {
			return nil
		}
		cursor := boltBucket.Cursor()
		for key, value := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, value = cursor.Next() {
			keyText := string(key)
			if !matches(keyText) {
				continue
			}
			data, isValid := verifyChecksum(key, value)
			if !isValid {
				return errChecksum
			}
			entries = append(entries, bucketEntry{keyText, data})
		}
		return nil
	})
	return entries
}

// failDecoding fails the transaction without quarantining the store: the checksum is valid, so the entry is as it was written.
func (b bucket) failDecoding(key string, err error) {
	if b.tx.err == nil {
		b.tx.err = finding.Errorf("cannot decode entry %q of bucket %q in this clone's store: %w", key, b.name, err).
			WithFix("upgrade majordomus; another version wrote the entry, and the store is unchanged")
	}
}

func (b bucket) put(key string, data []byte) {
	if b.tx.snapshot != nil {
		b.tx.snapshot.put(b.name, key, data)
		return
	}
	b.update(func(boltBucket *bbolt.Bucket) error {
		return boltBucket.Put([]byte(key), appendChecksum([]byte(key), data))
	})
}

// Delete removes key if it exists.
func (b bucket) Delete(key string) {
	if b.tx.snapshot != nil {
		delete(b.tx.snapshot[b.name], key)
		return
	}
	b.update(func(boltBucket *bbolt.Bucket) error { return boltBucket.Delete([]byte(key)) })
}

func (b bucket) update(fn func(*bbolt.Bucket) error) {
	b.tx.guardWrite(func() error {
		boltBucket, err := b.tx.bolt.CreateBucketIfNotExists([]byte(b.name))
		if err != nil {
			return err
		}
		boltBucket.FillPercent = 0.9 // Large writes are sorted, and the default would leave their pages half empty.
		b.tx.isDirty = true
		return fn(boltBucket)
	})
}

// appendChecksum returns data followed by the big-endian CRC-32 of key and data.
func appendChecksum(key, data []byte) []byte {
	return slices.Concat(data, binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, data)))
}

// verifyChecksum is the inverse of appendChecksum.
func verifyChecksum(key, value []byte) (data []byte, isValid bool) {
	if len(value) < crc32.Size {
		return nil, false
	}
	data = value[:len(value)-crc32.Size]
	return data, binary.BigEndian.Uint32(value[len(data):]) == crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, data)
}
