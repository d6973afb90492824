package ledger

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/klauspost/compress/zstd"

	"majordomus/usage"
)

// Limits of a pack. docs/ledger.md specifies the format.
const (
	// MaxPackBytes is the maximum size of a pack's file.
	MaxPackBytes = 64 << 20
	// MaxPackedSegmentBytes is the size of the largest segment that a pack can contain.
	MaxPackedSegmentBytes = maxBlockBytes

	maxHeaderBytes      = 16 << 20
	maxListingBytes     = 1 << 20
	maxBlockBytes       = 16 << 20
	maxPackContentBytes = 128 << 20
	maxPackSegmentCount = 200_000
	maxBlockCount       = 4096

	// targetBlockBytes bounds what is decompressed to read one segment.
	targetBlockBytes = 256 << 10
	// targetPackBytes leaves room for one more block and the header. GitHub warns about files over 50 MiB.
	targetPackBytes = 24 << 20
)

const (
	packSignature = "majordomus-pack "
	packVersion   = "1"
	// A skippable frame of zstd has a magic number and a length, each of 4 bytes.
	skippableMagic       = 0x184D2A50
	skippableHeaderBytes = 8
)

// PackFile is a pack in memory.
type PackFile struct {
	Name PackName
	Data []byte
}

// PackEncoder writes segments as packs, one for each month unless a month exceeds a pack's limits.
type PackEncoder struct {
	compressor *zstd.Encoder
	write      func(PackFile) error

	// day, listing and content are those of the open block.
	day              usage.Instant
	listing, content []byte
	// header, body and the counts are those of the open pack.
	header                     packHeader
	body                       []byte
	contentBytes, segmentCount int
}

// NewPackEncoder returns an encoder that calls write for each complete pack.
func NewPackEncoder(write func(PackFile) error) (*PackEncoder, error) {
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(targetBlockBytes))
	return &PackEncoder{compressor: compressor, write: write}, err
}

// Add appends a segment of at most [MaxPackedSegmentBytes]. Segments must be added in order of name.
func (e *PackEncoder) Add(name Name, data []byte) error {
	if name.Day != e.day || len(e.content)+len(data) > targetBlockBytes || len(e.listing) > maxListingBytes/2 {
		e.flushBlock()
	}
	isFull := len(e.body) > targetPackBytes || e.contentBytes+len(data) > maxPackContentBytes || e.segmentCount == maxPackSegmentCount
	if isFull || getMonth(name.Day) != getMonth(e.day) {
		if err := e.Flush(); err != nil {
			return err
		}
	}
	e.day = name.Day
	e.listing = appendListingLine(e.listing, name, len(data))
	e.content = append(e.content, data...)
	e.header.addTask(name)
	e.contentBytes += len(data)
	e.segmentCount++
	return nil
}

func (e *PackEncoder) flushBlock() {
	if len(e.listing) == 0 {
		return
	}
	e.body = appendSkippableFrame(e.body, e.listing)
	frameOffset := len(e.body)
	e.body = e.compressor.EncodeAll(e.content, e.body)
	e.header.addBlock(e.day, blockSizes{listingBytes: len(e.listing), frameBytes: len(e.body) - frameOffset, contentBytes: len(e.content)})
	e.listing = e.listing[:0]
	e.content = e.content[:0]
}

// Flush completes the open pack, if there is one.
func (e *PackEncoder) Flush() error {
	e.flushBlock()
	if e.segmentCount == 0 {
		return nil
	}
	data := append(appendSkippableFrame(nil, e.header.encodeText()), e.body...)
	name := PackName{Month: getMonth(e.day), Digest: computeRawDigest(data)}
	*e = PackEncoder{compressor: e.compressor, write: e.write}
	return e.write(PackFile{Name: name, Data: data})
}

func appendSkippableFrame(data, payload []byte) []byte {
	data = binary.LittleEndian.AppendUint32(data, skippableMagic)
	data = binary.LittleEndian.AppendUint32(data, uint32(len(payload)))
	return append(data, payload...)
}

func appendListingLine(listing []byte, name Name, size int) []byte {
	return fmt.Appendf(listing, "%s.%s%s %d\n", name.Slug, name.Digest, extension, size)
}

// blockSizes has the sizes of a block's listing, of its zstd frame, and of that frame's content.
type blockSizes struct{ listingBytes, frameBytes, contentBytes int }

// packHeader builds the header of a pack.
type packHeader struct {
	blockLines []byte
	daysBySlug map[string][]int
}

func (h *packHeader) addBlock(day usage.Instant, sizes blockSizes) {
	h.blockLines = fmt.Appendf(h.blockLines, "%d %d %d %d\n", day.Time().Day(), sizes.listingBytes, sizes.frameBytes, sizes.contentBytes)
}

func (h *packHeader) addTask(name Name) {
	if h.daysBySlug == nil {
		h.daysBySlug = map[string][]int{}
	}
	if days, day := h.daysBySlug[name.Slug], name.Day.Time().Day(); !slices.Contains(days, day) {
		h.daysBySlug[name.Slug] = append(days, day)
	}
}

func (h *packHeader) encodeText() []byte {
	data := fmt.Appendf(nil, "%s%s\n%s\n", packSignature, packVersion, h.blockLines)
	for _, slug := range slices.Sorted(maps.Keys(h.daysBySlug)) {
		data = append(data, slug...)
		for _, day := range h.daysBySlug[slug] {
			data = fmt.Appendf(data, " %d", day)
		}
		data = append(data, '\n')
	}
	return data
}
