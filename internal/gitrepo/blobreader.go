package gitrepo

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// openBlobs keeps the content of the blobs that readers from [Repo.OpenBlob] read last.
type openBlobs struct {
	lock sync.Mutex
	// recent is sorted newest first.
	recent []openBlob
}

type openBlob struct {
	id   ID
	read func() ([]byte, error)
}

// maxOpenBlobCount covers the packs of the ledger that one day's segments are usually in.
const maxOpenBlobCount = 4

func (r *Repo) readOpenBlob(id ID, maxBytes int64) ([]byte, error) {
	blobs := &r.openBlobs
	blob := openBlob{id, sync.OnceValues(func() ([]byte, error) { return r.ReadBlob(id, maxBytes) })}
	blobs.lock.Lock()
	if i := slices.IndexFunc(blobs.recent, func(other openBlob) bool { return other.id == id }); i >= 0 {
		blob = blobs.recent[i]
		blobs.recent = slices.Delete(blobs.recent, i, i+1)
	}
	blobs.recent = slices.Insert(blobs.recent[:min(len(blobs.recent), maxOpenBlobCount-1)], 0, blob)
	blobs.lock.Unlock()
	return blob.read()
}

// blobReader implements io.ReaderAt.
type blobReader struct {
	repo     *Repo
	id       ID
	maxBytes int64
}

// OpenBlob returns a reader of a blob of at most maxBytes. A read at offset 0 usually decompresses
// only what it returns. Any other read decompresses the whole blob, and caches it.
func (r *Repo) OpenBlob(id ID, maxBytes int64) io.ReaderAt {
	return &blobReader{repo: r, id: id, maxBytes: maxBytes}
}

func (b *blobReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if objects := b.repo.objects; offset == 0 && objects != nil {
		if prefix, ok := objects.readBlobPrefix(plumbing.NewHash(string(b.id)), int64(len(buffer)), b.maxBytes); ok {
			return bytes.NewReader(prefix).ReadAt(buffer, 0)
		}
	}
	data, err := b.repo.readOpenBlob(b.id, b.maxBytes)
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(data).ReadAt(buffer, offset)
}

// readBlobPrefix returns up to prefixBytes of a blob. ok is false for a delta and on any error, which reading the whole blob reports.
func (s *objectStore) readBlobPrefix(id plumbing.Hash, prefixBytes, maxBytes int64) (prefix []byte, ok bool) {
	readPrefix := func(objectType plumbing.ObjectType, size int64, stream io.Reader) {
		if objectType == plumbing.BlobObject && size >= 0 && size <= maxBytes {
			prefix = make([]byte, min(size, prefixBytes))
			_, err := io.ReadFull(stream, prefix)
			ok = err == nil
		}
	}
	if p, offset := s.findPacked(id); p != nil {
		reader := acquireEntryReader()
		defer entryReaderPool.Put(reader)
		// The decompressor would otherwise fill its 32 KiB window before it returns anything.
		const maxOverheadBytes = 512
		truncated := io.NewSectionReader(p.file, 0, offset+prefixBytes+prefixBytes/8+maxOverheadBytes)
		if header, err := reader.readHeader(truncated, offset); err == nil && reader.openData() == nil {
			readPrefix(header.Type, header.Length, reader.decompressor)
		}
		return prefix, ok
	}
	_ = s.visitLoose(id, func(objectType plumbing.ObjectType, size int64, stream io.Reader) error {
		readPrefix(objectType, size, stream)
		return nil
	})
	return prefix, ok
}
