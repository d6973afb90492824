package gitrepo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"sort"

	"github.com/edsrzf/mmap-go"
	"github.com/go-git/go-git/v5/plumbing"
)

// packIndex searches a memory-mapped version 2 .idx file, so a lookup reads only a few pages.
type packIndex struct {
	objectCount                           int
	fanout, hashes, offsets, largeOffsets []byte
}

const (
	indexHeader = "\xfftOc\x00\x00\x00\x02"
	fanoutBytes = 256 * 4
	hashBytes   = sha1Length / 2
)

var errIndexFormat = errors.New("not a version 2 pack index")

func parsePackIndex(data []byte) (packIndex, error) {
	body, ok := bytes.CutPrefix(data, []byte(indexHeader))
	if !ok || len(body) < fanoutBytes {
		return packIndex{}, errIndexFormat
	}
	// The fanout table is followed by three tables with one row per object: hashes, CRC-32s and 32-bit offsets.
	tables := body[fanoutBytes:]
	count := uint64(binary.BigEndian.Uint32(body[fanoutBytes-4:]))
	if uint64(len(tables)) < count*(hashBytes+4+4) {
		return packIndex{}, errIndexFormat
	}
	return packIndex{
		objectCount: int(count), fanout: body[:fanoutBytes], hashes: tables[:count*hashBytes],
		offsets: tables[count*(hashBytes+4):], largeOffsets: tables[count*(hashBytes+4+4):],
	}, nil
}

// findOffset returns the offset of an object in the pack file.
func (x packIndex) findOffset(id plumbing.Hash) (offset int64, ok bool) {
	firstRow, endRow := x.narrowRows(id)
	i, ok := sort.Find(endRow-firstRow, func(i int) int { return x.compareRow(id, firstRow+i) })
	if !ok {
		return 0, false
	}
	const largeOffsetFlag = 1 << 31
	value := binary.BigEndian.Uint32(x.offsets[(firstRow+i)*4:])
	if value < largeOffsetFlag {
		return int64(value), true
	}
	if position := int64(value-largeOffsetFlag) * 8; position+8 <= int64(len(x.largeOffsets)) {
		return int64(binary.BigEndian.Uint64(x.largeOffsets[position:])), true
	}
	return 0, false
}

func (x packIndex) compareRow(id plumbing.Hash, row int) int {
	return bytes.Compare(id[:], x.hashes[row*hashBytes:][:hashBytes])
}

// narrowRows returns the range of rows that may have id. Hashes are uniform, so its value predicts its row
// to within a few pages. A binary search of all the rows with its first byte would fault in several more.
func (x packIndex) narrowRows(id plumbing.Hash) (firstRow, endRow int) {
	const radius = 256
	if id[0] > 0 {
		firstRow = x.countHashesUpTo(id[0] - 1)
	}
	endRow = max(x.countHashesUpTo(id[0]), firstRow)
	predictedRow := firstRow + int(uint64(endRow-firstRow)*uint64(binary.BigEndian.Uint32(id[1:]))>>32)
	if row := predictedRow - radius; row > firstRow && x.compareRow(id, row) >= 0 {
		firstRow = row
	}
	if row := predictedRow + radius; row < endRow && x.compareRow(id, row) < 0 {
		endRow = row
	}
	return firstRow, endRow
}

// countHashesUpTo returns the number of hashes whose first byte is at most firstByte.
func (x packIndex) countHashesUpTo(firstByte byte) int {
	return int(min(binary.BigEndian.Uint32(x.fanout[int(firstByte)*4:]), uint32(x.objectCount)))
}

// mapFile memory-maps a file that git replaces but never modifies. It returns nil for an empty file.
func mapFile(path string) (mmap.MMap, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() == 0 {
		return nil, err
	}
	return mmap.Map(file, mmap.RDONLY, 0)
}

func unmapFile(data mmap.MMap) {
	if data != nil {
		_ = data.Unmap() // fails only if data is not mapped
	}
}
