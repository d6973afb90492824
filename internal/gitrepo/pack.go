package gitrepo

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/edsrzf/mmap-go"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/klauspost/compress/zlib"
)

// pack reads one pack file. It is safe for concurrent use.
type pack struct {
	index     packIndex
	indexData mmap.MMap
	file      *os.File
	// deltaBases is shared by all packs. A key is cacheKeyPrefix plus the object's
	// offset, and a value is the object's data followed by one byte for its type.
	deltaBases     cache.Buffer
	cacheKeyPrefix int64
}

// maxDeltaDepth is the longest delta chain that git writes.
const maxDeltaDepth = 4095

func openPack(basePath string, packNumber int, deltaBases cache.Buffer) (*pack, error) {
	indexData, err := mapFile(basePath + ".idx")
	if err != nil {
		return nil, err
	}
	p := &pack{indexData: indexData, deltaBases: deltaBases, cacheKeyPrefix: int64(packNumber) << 44}
	p.index, err = parsePackIndex(indexData)
	if err == nil {
		p.file, err = os.Open(basePath + ".pack")
	}
	if err != nil {
		unmapFile(indexData)
		return nil, err
	}
	return p, nil
}

// readObject returns the object at offset. The caller owns its data.
func (p *pack) readObject(offset, maxBytes int64) (object, error) {
	reader := acquireEntryReader()
	defer entryReaderPool.Put(reader)
	reader.deltaBytes = 0
	reader.baseOffsets = reader.baseOffsets[:0]
	return p.resolveEntry(reader, offset, maxBytes, 0)
}

// resolveEntry decodes the entry at offset. depth is 0 for the requested object, and greater for its delta bases.
func (p *pack) resolveEntry(reader *entryReader, offset, maxBytes int64, depth int) (obj object, err error) {
	cacheKey := p.cacheKeyPrefix | offset
	if cached, ok := p.deltaBases.Get(cacheKey); ok {
		obj = object{plumbing.ObjectType(cached[len(cached)-1]), cached[:len(cached)-1]}
		if int64(len(obj.data)) > maxBytes {
			return object{}, ErrTooLarge
		}
		if depth == 0 {
			obj.data = slices.Clone(obj.data)
		}
		return obj, nil
	}

	header, err := reader.readHeader(p.file, offset)
	switch {
	case err != nil:
		return obj, err
	case header.Type.IsDelta():
		obj, err = p.applyDelta(reader, header, maxBytes, depth)
	case header.Length > maxBytes:
		return obj, ErrTooLarge
	default:
		obj.objectType = header.Type
		obj.data, err = reader.readData(header.Length)
	}
	if err == nil && depth > 0 {
		p.deltaBases.Put(cacheKey, append(obj.data, byte(obj.objectType)))
	}
	return obj, err
}

// applyDelta reads the delta at the position of reader and applies it to its base.
func (p *pack) applyDelta(reader *entryReader, header *packfile.ObjectHeader, maxBytes int64, depth int) (object, error) {
	if header.Length > maxObjectBytes-reader.deltaBytes {
		return object{}, errCorruptObject
	}
	reader.deltaBytes += header.Length
	delta, err := reader.readData(header.Length)
	if err != nil {
		return object{}, err
	}
	// A delta starts with two varints: the base size and the result size.
	_, varintLength := binary.Uvarint(delta)
	resultSize, resultVarintLength := binary.Uvarint(delta[max(varintLength, 0):])
	if varintLength <= 0 || resultVarintLength <= 0 {
		return object{}, errCorruptObject
	}
	if resultSize > uint64(max(maxBytes, 0)) {
		return object{}, ErrTooLarge
	}
	baseOffset := header.OffsetReference
	hasBase := baseOffset < header.Offset
	if header.Type == plumbing.REFDeltaObject {
		baseOffset, hasBase = p.index.findOffset(header.Reference)
		hasBase = hasBase && !slices.Contains(reader.baseOffsets, baseOffset)
		reader.baseOffsets = append(reader.baseOffsets, baseOffset)
	}
	if !hasBase || depth > maxDeltaDepth {
		return object{}, errCorruptObject
	}
	base, err := p.resolveEntry(reader, baseOffset, maxObjectBytes, depth+1)
	if errors.Is(err, ErrTooLarge) {
		return object{}, errCorruptObject // only the base is too large, so let the caller fall back to git
	} else if err != nil {
		return object{}, err
	}
	data, err := packfile.PatchDelta(base.data, delta)
	return object{base.objectType, data}, err
}

// entryReader decodes pack entries. It uses go-git's scanner for the headers only,
// because the scanner checksums and hashes its input one byte at a time.
type entryReader struct {
	buffer       *bufio.Reader
	scanner      *packfile.Scanner
	decompressor io.ReadCloser
	// deltaBytes is the size of the current object's deltas, which are all in memory until its base is read.
	deltaBytes int64
	// baseOffsets are the bases that those deltas name by hash. Only such deltas can form a cycle.
	baseOffsets []int64
}

var entryReaderPool sync.Pool

func acquireEntryReader() *entryReader {
	if reader, ok := entryReaderPool.Get().(*entryReader); ok {
		return reader
	}
	return &entryReader{buffer: bufio.NewReader(nil), scanner: packfile.NewScanner(nil)}
}

// maxEntryHeaderBytes covers a varint size and the hash of a delta base.
const maxEntryHeaderBytes = 10 + hashBytes

// readHeader reads the entry header at offset and positions the reader at the entry's data.
func (r *entryReader) readHeader(file io.ReaderAt, offset int64) (*packfile.ObjectHeader, error) {
	r.buffer.Reset(io.NewSectionReader(file, offset, math.MaxInt64))
	headerBytes, _ := r.buffer.Peek(maxEntryHeaderBytes) // the scanner reports a truncated header
	r.scanner.Reset(io.NewSectionReader(fileSlice{headerBytes, offset}, 0, math.MaxInt64))
	header, err := r.scanner.SeekObjectHeader(offset)
	if err != nil {
		return nil, err
	}
	dataOffset, err := r.scanner.SeekFromStart(offset)
	if err != nil {
		return nil, err
	}
	_, err = r.buffer.Discard(int(dataOffset - offset))
	return header, err
}

func (r *entryReader) readData(size int64) ([]byte, error) {
	if err := r.openData(); err != nil {
		return nil, err
	}
	return readExactly(r.decompressor, size)
}

// openData makes r.decompressor read the entry's data.
func (r *entryReader) openData() (err error) {
	if resetter, ok := r.decompressor.(zlib.Resetter); ok {
		err = resetter.Reset(r.buffer, nil)
	} else {
		r.decompressor, err = zlib.NewReader(r.buffer)
	}
	if err != nil {
		r.decompressor = nil
	}
	return err
}

// fileSlice is an io.ReaderAt for the bytes of a file that start at offset.
type fileSlice struct {
	data   []byte
	offset int64
}

func (s fileSlice) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset != s.offset {
		return 0, io.EOF
	}
	return copy(buffer, s.data), io.EOF
}
