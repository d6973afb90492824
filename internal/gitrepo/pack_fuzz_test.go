package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	packHeader = "PACK\x00\x00\x00\x02\x00\x00\x00\x01"
	// fuzzMaxBytes is the limit with which the fuzz targets read an object.
	fuzzMaxBytes = 64 << 10
)

// formatPackEntry returns an entry whose header claims size, followed by reference and the compressed data.
func formatPackEntry(objectType plumbing.ObjectType, size uint64, reference, data []byte) []byte {
	entry := bytes.NewBuffer(binary.AppendUvarint([]byte{0x80 | byte(objectType)<<4 | byte(size&0xf)}, size>>4))
	entry.Write(reference)
	writer, _ := zlib.NewWriterLevel(entry, zlib.BestSpeed) // The level is valid, and a bytes.Buffer does not fail.
	_, _ = writer.Write(data)
	_ = writer.Close()
	return entry.Bytes()
}

// readPackEntry reads the object at offset in a pack of entries, whose index maps the zero hash to the first entry.
// It also returns the number of bytes that were allocated.
func readPackEntry(t *testing.T, dir string, entries []byte, offset int) (obj object, allocatedBytes uint64, err error) {
	index := indexHeader + strings.Repeat("\x00\x00\x00\x01", 256) + strings.Repeat("\x00", hashBytes+4) + "\x00\x00\x00\x0c" + strings.Repeat("\x00", 2*hashBytes)
	basePath := filepath.Join(dir, "pack")
	for extension, data := range map[string][]byte{".idx": []byte(index), ".pack": append([]byte(packHeader), entries...)} {
		if err := os.WriteFile(basePath+extension, data, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	p, err := openPack(basePath, 0, cache.NewBufferLRU(deltaBaseCacheBytes))
	if err != nil {
		t.Fatal(err)
	}
	defer (&objectStore{packs: []*pack{p}}).close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	obj, err = p.readObject(int64(len(packHeader)+offset), fuzzMaxBytes)
	runtime.ReadMemStats(&after)
	if err == nil && len(obj.data) > fuzzMaxBytes {
		t.Errorf("actual %d bytes, expected at most %d", len(obj.data), fuzzMaxBytes)
	}
	return obj, after.TotalAlloc - before.TotalAlloc, err
}

// expectBoundedMemory fails if allocatedBytes exceeds a constant plus what inputBytes can inflate to.
func expectBoundedMemory(t *testing.T, allocatedBytes uint64, inputBytes int) {
	const maxInflation, maxGrowth = 1032, 16
	if limit := uint64(4<<20 + inputBytes*maxInflation*maxGrowth); allocatedBytes > limit {
		t.Errorf("allocated %d bytes for %d bytes of input, expected at most %d", allocatedBytes, inputBytes, limit)
	}
}

func FuzzPackEntry(f *testing.F) {
	selfDelta := append([]byte{1, 1}, make([]byte, 1<<20)...)
	f.Add(formatPackEntry(plumbing.BlobObject, 5, nil, []byte("hello")), uint8(0))
	f.Add(formatPackEntry(plumbing.BlobObject, 1<<62, nil, []byte("hello")), uint8(0))
	f.Add(formatPackEntry(plumbing.OFSDeltaObject, maxObjectBytes, []byte{0}, []byte("hello")), uint8(0))
	f.Add(formatPackEntry(plumbing.REFDeltaObject, uint64(len(selfDelta)), make([]byte, hashBytes), selfDelta), uint8(0))
	claimsLargeBase := formatPackEntry(plumbing.BlobObject, maxObjectBytes, nil, []byte("hello"))
	f.Add(slices.Concat(claimsLargeBase, formatPackEntry(plumbing.REFDeltaObject, 4, make([]byte, hashBytes), []byte{5, 1, 1, 'a'})), uint8(len(claimsLargeBase)))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, entries []byte, offset uint8) {
		_, allocatedBytes, _ := readPackEntry(t, dir, entries, int(offset))
		expectBoundedMemory(t, allocatedBytes, len(entries))
	})
}

// The fuzzer cannot produce valid zlib streams, so this target compresses its arguments.
func FuzzDelta(f *testing.F) {
	base := []byte("the quick brown fox jumps over the lazy dog")
	copyBase := bytes.Repeat([]byte{0x90, byte(len(base))}, 2000)
	f.Add(base, packfile.DiffDelta(base, []byte("the quick brown fox jumps over the lazy cat")))
	f.Add(base, binary.AppendUvarint([]byte{byte(len(base))}, 1<<40))
	f.Add(base, slices.Concat(binary.AppendUvarint([]byte{byte(len(base))}, uint64(2000*len(base))), copyBase))
	f.Add(base, slices.Concat([]byte{byte(len(base))}, bytes.Repeat([]byte{0xff}, 9), []byte{0x7f}, copyBase))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, base, delta []byte) {
		baseEntry := formatPackEntry(plumbing.BlobObject, uint64(len(base)), nil, base)
		entries := slices.Concat(baseEntry, formatPackEntry(plumbing.REFDeltaObject, uint64(len(delta)), make([]byte, hashBytes), delta))
		obj, allocatedBytes, err := readPackEntry(t, dir, entries, len(baseEntry))
		expectBoundedMemory(t, allocatedBytes, len(entries))
		if err == nil {
			_, varintLength := binary.Uvarint(delta)
			if expected, _ := binary.Uvarint(delta[varintLength:]); uint64(len(obj.data)) != expected || obj.objectType != plumbing.BlobObject {
				t.Errorf("actual %s of %d bytes, expected a blob of %d", obj.objectType, len(obj.data), expected)
			}
		}
		if len(base) == 0 || len(delta) == 0 || len(delta) > fuzzMaxBytes {
			return
		}
		valid := packfile.DiffDelta(base, delta) // delta is also an arbitrary target
		entries = slices.Concat(baseEntry, formatPackEntry(plumbing.REFDeltaObject, uint64(len(valid)), make([]byte, hashBytes), valid))
		if obj, _, err := readPackEntry(t, dir, entries, len(baseEntry)); err != nil || !bytes.Equal(obj.data, delta) {
			t.Errorf("actual %q, %v, expected %q", obj.data, err, delta)
		}
	})
}
