package gitrepo

import (
	"bufio"
	"crypto"
	"crypto/sha1"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
	"github.com/go-git/go-git/v5/plumbing/hash"
)

// objectStore reads SHA-1 objects from object directories and their alternates. It replaces
// go-git's storage, which loads every pack index once per goroutine and misses some packs and alternates.
type objectStore struct {
	openOnce sync.Once
	dirs     []string
	packs    []*pack
}

const deltaBaseCacheBytes = 16 * cache.MiByte

var registerHashOnce sync.Once

func newObjectStore(dirs []string) *objectStore {
	// go-git's default SHA-1 detects collisions, at several times the cost. git already
	// did that when it stored the object. RegisterHash fails only for an unsupported algorithm.
	registerHashOnce.Do(func() { _ = hash.RegisterHash(crypto.SHA1, sha1.New) })
	return &objectStore{dirs: dirs}
}

// openPacks adds the alternates to s.dirs and opens every pack. It skips unreadable
// files, because Repo.readObject falls back to git for any object that is not found.
func (s *objectStore) openPacks() {
	deltaBases := cache.NewBufferLRU(deltaBaseCacheBytes)
	for i := 0; i < len(s.dirs); i++ {
		dir := s.dirs[i]
		alternates, _ := os.ReadFile(filepath.Join(dir, "info", "alternates"))
		for line := range strings.Lines(string(alternates)) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !slices.Contains(s.dirs, resolvePath(dir, line)) {
				s.dirs = append(s.dirs, resolvePath(dir, line))
			}
		}
		entries, _ := os.ReadDir(filepath.Join(dir, "pack"))
		for _, entry := range entries {
			if name, ok := strings.CutSuffix(entry.Name(), ".idx"); ok {
				if opened, err := openPack(filepath.Join(dir, "pack", name), len(s.packs), deltaBases); err == nil {
					s.packs = append(s.packs, opened)
				}
			}
		}
	}
	slices.SortFunc(s.packs, func(a, b *pack) int { return b.index.objectCount - a.index.objectCount })
}

func (s *objectStore) readObject(id plumbing.Hash, maxBytes int64) (obj object, err error) {
	if p, offset := s.findPacked(id); p != nil {
		return p.readObject(offset, maxBytes)
	}
	err = s.visitLoose(id, func(objectType plumbing.ObjectType, size int64, stream io.Reader) (err error) {
		if size > maxBytes {
			return ErrTooLarge
		}
		obj.objectType = objectType
		obj.data, err = readExactly(stream, size)
		return err
	})
	return obj, err
}

// findPacked returns the pack that has an object and its offset there, or nil.
func (s *objectStore) findPacked(id plumbing.Hash) (*pack, int64) {
	s.openOnce.Do(s.openPacks)
	for _, p := range s.packs {
		if offset, ok := p.index.findOffset(id); ok {
			return p, offset
		}
	}
	return nil, 0
}

// visitLoose calls visit with the header and the content of a loose object.
func (s *objectStore) visitLoose(id plumbing.Hash, visit func(plumbing.ObjectType, int64, io.Reader) error) error {
	name := id.String()
	for _, dir := range s.dirs {
		file, err := os.Open(filepath.Join(dir, name[:2], name[2:]))
		if err != nil {
			continue
		}
		defer file.Close()
		reader, err := objfile.NewReader(bufio.NewReader(file))
		if err != nil {
			return err
		}
		defer reader.Close()
		objectType, size, err := reader.Header()
		if err != nil {
			return err
		}
		return visit(objectType, size, reader)
	}
	return ErrNotFound
}

func (s *objectStore) close() (err error) {
	for _, p := range s.packs {
		unmapFile(p.indexData)
		err = errors.Join(err, p.file.Close())
	}
	s.packs = nil
	return err
}

// readExactly reads size bytes from a zlib stream and requires EOF after them, which verifies the checksum.
func readExactly(stream io.Reader, size int64) ([]byte, error) {
	if size < 0 || size > maxObjectBytes {
		return nil, errCorruptObject
	}
	// size is only a claim, so a large buffer is allocated after a part of it has been read.
	var data []byte
	for limit := int64(1 << 20); data == nil || int64(len(data)) < size; limit *= 16 {
		start := len(data)
		data = append(make([]byte, 0, min(size, limit)+1), data...)[:min(size, limit)]
		if _, err := io.ReadFull(stream, data[start:]); err != nil {
			return nil, err
		}
	}
	if n, err := stream.Read(data[size : size+1]); n != 0 || err != io.EOF {
		return nil, errCorruptObject
	}
	return data, nil
}
