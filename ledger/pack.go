package ledger

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"majordomus/internal/finding"
	"majordomus/internal/weakcache"
	"majordomus/usage"
)

// Pack reads the segments of a pack. It keeps only the header in memory, and is safe for concurrent use.
type Pack struct {
	Name PackName
	file io.ReaderAt
	// header is the header's text, and taskLines its index by task.
	header, taskLines string
	// blocks is sorted by day.
	blocks []packBlock
	// size is the file's size according to the header.
	size int64
}

// packBlock is a run of one day's segments that is compressed as one frame.
type packBlock struct {
	day    usage.Instant
	offset int64
	blockSizes
	entries weakcache.Value[[]packEntry]
	content weakcache.Value[[]byte]
}

// packEntry is the position of a segment in its block's content.
type packEntry struct {
	name       Name
	start, end int
}

// OpenPack reads a pack's header, with reads at offset 0 only. The error is a [*Corruption] if the header is invalid.
func OpenPack(name PackName, file io.ReaderAt) (*Pack, error) {
	p := &Pack{Name: name, file: file}
	prefix, err := p.readRange(0, skippableHeaderBytes)
	if err != nil {
		return nil, err
	}
	headerBytes := binary.LittleEndian.Uint32(prefix[4:])
	if binary.LittleEndian.Uint32(prefix) != skippableMagic || headerBytes > maxHeaderBytes {
		return nil, p.newCorruption("it has no header")
	}
	p.size = skippableHeaderBytes + int64(headerBytes)
	prefix, err = p.readRange(0, int(p.size))
	if err != nil {
		return nil, err
	}
	p.header = string(prefix[skippableHeaderBytes:p.size])
	return p, p.parseHeader()
}

func (p *Pack) parseHeader() error {
	firstLine, rest, _ := strings.Cut(p.header, "\n")
	version, hasSignature := strings.CutPrefix(firstLine, packSignature)
	if _, err := strconv.ParseUint(version, 10, 16); hasSignature && err == nil && version != packVersion {
		return finding.WithLocation(newUpgradeError("pack format", version), p.Name.String(), 0)
	}
	blockLines, _, hasTasks := strings.Cut(rest, "\n\n")
	blockCount := strings.Count(blockLines, "\n") + 1
	if firstLine != packSignature+packVersion || !hasTasks || blockCount > maxBlockCount {
		return p.newCorruption("its header is invalid")
	}
	p.taskLines = rest[len(blockLines)+2:]
	p.blocks = make([]packBlock, blockCount)
	lastDay := p.Name.GetLastDay()
	previousDay := p.Name.Month
	contentBytes := 0
	for i, line := range strings.Split(blockLines, "\n") {
		block := &p.blocks[i]
		var dayNumber int
		isValid := parseIntegers(line, &dayNumber, &block.listingBytes, &block.frameBytes, &block.contentBytes)
		block.day = p.getDay(dayNumber)
		block.offset = p.size
		p.size += int64(skippableHeaderBytes + block.listingBytes + block.frameBytes)
		contentBytes += block.contentBytes
		if !isValid || block.day < previousDay || block.day > lastDay {
			return p.newCorruption("its header is invalid")
		}
		if block.listingBytes > maxListingBytes || block.contentBytes > maxBlockBytes || contentBytes > maxPackContentBytes || p.size > MaxPackBytes {
			return p.newCorruption("it exceeds the size limits of a pack")
		}
		previousDay = block.day
	}
	return nil
}

// parseIntegers reports whether text is exactly one number below 2³⁰ for each of values, separated by spaces.
func parseIntegers(text string, values ...*int) bool {
	for _, value := range values {
		var field string
		field, text, _ = strings.Cut(text, " ")
		number, err := strconv.ParseUint(field, 10, 30)
		if err != nil {
			return false
		}
		*value = int(number)
	}
	return text == ""
}

func (p *Pack) getDay(dayNumber int) usage.Instant {
	return p.Name.Month + usage.Instant(dayNumber-1)*usage.DayLength
}

func (p *Pack) newCorruption(reason string) *Corruption { return NewPackCorruption(p.Name, reason) }

// NewPackCorruption returns the corruption of a whole pack.
func NewPackCorruption(name PackName, reason string) *Corruption {
	return &Corruption{Name: Name{Day: name.Month, Digest: name.Digest}, Pack: name.String(), Reason: reason}
}

func (p *Pack) readRange(offset int64, size int) ([]byte, error) {
	data := make([]byte, size)
	count, err := p.file.ReadAt(data, offset)
	switch {
	case count == size:
		return data, nil
	case errors.Is(err, io.EOF):
		return nil, p.newCorruption("it is truncated")
	}
	return nil, err
}

// ListDays returns the days that have segments, in order.
func (p *Pack) ListDays() (days []usage.Instant) {
	for i := range p.blocks {
		days = append(days, p.blocks[i].day)
	}
	return slices.Compact(days)
}

// ListSlugs returns the slug of each task in the pack.
func (p *Pack) ListSlugs() (slugs []string) {
	for line := range strings.Lines(p.taskLines) {
		slug, _, _ := strings.Cut(line, " ")
		slugs = append(slugs, slug)
	}
	return slugs
}

// findTaskDays returns the days on which the tasks of filter have segments.
func (p *Pack) findTaskDays(filter Filter) map[usage.Instant]bool {
	var lines []string
	if filter.MatchSubstring {
		lines = strings.Split(p.taskLines, "\n")
	}
	for _, slug := range filter.Slugs {
		// The lines are sorted, and a space sorts before every character of a slug.
		offset := sort.Search(len(p.taskLines), func(offset int) bool { return p.getTaskLine(offset) > slug })
		lines = append(lines, p.getTaskLine(offset))
	}
	days := map[usage.Instant]bool{}
	for _, line := range lines {
		if slug, dayNumbers, _ := strings.Cut(line, " "); slug != "" && filter.MatchSlug(slug) {
			for field := range strings.FieldsSeq(dayNumbers) {
				dayNumber, _ := strconv.Atoi(field) // Verify rejects an invalid line
				days[p.getDay(dayNumber)] = true
			}
		}
	}
	return days
}

// getTaskLine returns the line of the index by task that contains offset.
func (p *Pack) getTaskLine(offset int) string {
	line, _, _ := strings.Cut(p.taskLines[strings.LastIndexByte(p.taskLines[:offset], '\n')+1:], "\n")
	return line
}

// List implements Source. The segments are sorted by name. A block whose listing is invalid is a segment from [NewUnreadableSegment].
func (p *Pack) List(filter Filter) (segments []Segment, err error) {
	var taskDays map[usage.Instant]bool
	if filter.Slugs != nil {
		taskDays = p.findTaskDays(filter)
	}
	for i := range p.blocks {
		block := &p.blocks[i]
		if !filter.Overlaps(block.day, block.day) || taskDays != nil && !taskDays[block.day] {
			continue
		}
		entries, err := p.loadEntries(block)
		if corruption, isCorrupt := errors.AsType[*Corruption](err); isCorrupt {
			segments = append(segments, NewUnreadableSegment(*corruption, block.day))
		} else if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if filter.Match(entry.name) {
				segments = append(segments, p.newSegment(block, entry))
			}
		}
	}
	return segments, nil
}

// NewUnreadableSegment stands for the segments of day that a corrupt pack may contain. Its slug is empty, because
// they may belong to any task, and reading it returns corruption.
func NewUnreadableSegment(corruption Corruption, day usage.Instant) Segment {
	corruption.Name.Day = day
	return Segment{Name: corruption.Name, Read: func() ([]byte, error) { return nil, new(corruption) }}
}

// Find returns the segment called name, if the pack lists it. It does not read the segment.
func (p *Pack) Find(name Name) (segment Segment, found bool, err error) {
	for i := range p.blocks {
		block := &p.blocks[i]
		if block.day != name.Day {
			continue
		}
		entries, err := p.loadEntries(block)
		if err != nil {
			return Segment{}, false, IgnoreCorruption(err)
		}
		if j, found := slices.BinarySearchFunc(entries, name, func(e packEntry, name Name) int { return e.name.Compare(name) }); found {
			return p.newSegment(block, entries[j]), true, nil
		}
	}
	return Segment{}, false, nil
}

func (p *Pack) newSegment(block *packBlock, entry packEntry) Segment {
	return Segment{Name: entry.name, Read: func() ([]byte, error) {
		data, err := p.readEntry(block, entry)
		if corruption, isCorrupt := errors.AsType[*Corruption](err); isCorrupt {
			corruption.Name = entry.name
		}
		return data, err
	}}
}

func (p *Pack) readEntry(block *packBlock, entry packEntry) ([]byte, error) {
	content, err := block.content.Get(func() ([]byte, error) { return p.decompressBlock(block) })
	if err != nil {
		return nil, err
	}
	return content[entry.start:entry.end:entry.end], nil
}

func (p *Pack) loadEntries(block *packBlock) ([]packEntry, error) {
	return block.entries.Get(func() ([]packEntry, error) {
		frame, err := p.readRange(block.offset, skippableHeaderBytes+block.listingBytes)
		if err != nil {
			return nil, err
		}
		listing := string(frame[skippableHeaderBytes:])
		entries := make([]packEntry, 0, len(listing)/40)
		var previous packEntry
		for line := range strings.Lines(listing) {
			fileName, sizeText, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			name, isValid := ParseFileName(block.day, fileName)
			var size int
			if !isValid || !parseIntegers(sizeText, &size) || name.Compare(previous.name) <= 0 || size > block.contentBytes {
				return nil, p.newCorruption("a block's listing is invalid")
			}
			previous = packEntry{name: name, start: previous.end, end: previous.end + size}
			entries = append(entries, previous)
		}
		if previous.end != block.contentBytes || len(entries) == 0 {
			return nil, p.newCorruption("a block's listing does not match its size")
		}
		return entries, nil
	})
}

// getDecompressor returns a decoder that never writes past the capacity of its destination.
var getDecompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(maxBlockBytes), zstd.WithDecoderConcurrency(0))
})

func (p *Pack) decompressBlock(block *packBlock) ([]byte, error) {
	frame, err := p.readRange(block.offset+skippableHeaderBytes+int64(block.listingBytes), block.frameBytes)
	if err != nil {
		return nil, err
	}
	decompressor, err := getDecompressor()
	if err != nil {
		return nil, err
	}
	content, err := decompressor.DecodeAll(frame, make([]byte, 0, block.contentBytes))
	if err != nil || len(content) != block.contentBytes {
		return nil, p.newCorruption("a block cannot be decompressed")
	}
	return content, nil
}
