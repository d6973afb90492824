package ledger

import (
	"bytes"
	"strings"
)

// VerifyPack checks data against name, every segment against its digest, and the header and listings against
// the segments, so that a reader by task and a reader by day find the same ones. The error is as for [Decode].
func VerifyPack(name PackName, data []byte) error {
	if computeRawDigest(data) != name.Digest {
		return NewPackCorruption(name, "its content does not match the digest in its name")
	}
	p, err := OpenPack(name, bytes.NewReader(data))
	if err != nil {
		return err
	}
	var expected packHeader
	var previous Name
	segmentCount := 0
	for i := range p.blocks {
		block := &p.blocks[i]
		entries, err := p.loadEntries(block)
		if err != nil {
			return err
		}
		var listing []byte
		for _, entry := range entries {
			content, err := p.readEntry(block, entry)
			if err != nil {
				return err
			} else if computeRawDigest(content) != entry.name.Digest || Digest(content) != entry.name.Digest {
				return p.newCorruption("the segment " + strings.TrimPrefix(entry.name.String(), Dir+"/") + " does not match the digest in its name")
			}
			listing = appendListingLine(listing, entry.name, len(content))
			expected.addTask(entry.name)
		}
		segmentCount += len(entries)
		if entries[0].name.Compare(previous) <= 0 || !bytes.HasPrefix(data[block.offset:], appendSkippableFrame(nil, listing)) {
			return p.newCorruption("a block's listing is invalid")
		} else if segmentCount > maxPackSegmentCount {
			return p.newCorruption("it exceeds the size limits of a pack")
		}
		previous = entries[len(entries)-1].name
		expected.addBlock(block.day, block.blockSizes)
	}
	if p.size != int64(len(data)) || string(expected.encodeText()) != p.header {
		return p.newCorruption("its header does not match its segments")
	}
	return nil
}
