package load

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"majordomus/internal/gitrepo"
	"majordomus/internal/state"
)

// fileStat changes with every write to a file, even one that restores its size and mtime. The zero value means unknown.
type fileStat struct{ Size, Inode, CtimeSeconds, CtimeNanos int }

// getStableTimeLimit returns the Unix time before which a ctime is stable. A file changed more
// recently could change again without a new ctime, on a file system with coarse timestamps.
func getStableTimeLimit() int {
	const maxTimestampGranularity = 2 * time.Second
	return int(time.Now().Add(-maxTimestampGranularity).Unix())
}

// statStableFile returns the zero fileStat unless the ctime of the work tree's file is before stableBefore.
func (r *Revision) statStableFile(path string, stableBefore int) fileStat {
	if r.tree != nil {
		return fileStat{}
	}
	if stat, ok := statFile(r.repo.Root + "/" + path); ok && stat.CtimeSeconds < stableBefore {
		return stat
	}
	return fileStat{}
}

// getFileVersion returns a string that changes whenever the work tree's file does, or "" if its stat is not stable.
func (r *Revision) getFileVersion(path string) string {
	if stat := r.statStableFile(path, r.stableBefore); stat != (fileStat{}) {
		return fmt.Sprintf("%s %d %d %d %d", path, stat.Size, stat.Inode, stat.CtimeSeconds, stat.CtimeNanos)
	}
	return ""
}

// indexedFile records the blob ID that a file had while it had a given stat, like an entry in git's index.
type indexedFile struct {
	Path string
	Stat fileStat
	// ID is "" if the file has to be read.
	ID gitrepo.ID
}

// blobIDIndex has the blob IDs of some files of a revision.
type blobIDIndex struct {
	files []indexedFile
	// cache is per worktree, so git deletes it with the worktree.
	cache cachedList[indexedFile]
	// hashedBytes counts the bytes that a later command need not read if the index is saved.
	hashedBytes atomic.Int64
}

// lookUpBlobIDs finds the blob IDs of the sorted paths without reading the files: in the tree for a commit,
// and by stat in the cache for the work tree.
func (r *Revision) lookUpBlobIDs(paths []string, stableBefore int) *blobIDIndex {
	index := &blobIDIndex{
		files: make([]indexedFile, len(paths)),
		cache: cachedList[indexedFile]{state.NewCache(state.GetDir(r.repo.GitDir)), "plan files", r.repo.Root},
	}
	for i, path := range paths {
		index.files[i].Path = path
		if r.tree != nil {
			index.files[i].ID, _ = r.tree.FindID(path) // without an ID the file is read, which reports the error
		}
	}
	if _, isOnDisk := r.Files.(diskFS); isOnDisk {
		index.statFiles(r.repo.Root, stableBefore)
	}
	return index
}

// statFiles sets the stat of each file that is stable, and its ID if the cache has that stat.
func (x *blobIDIndex) statFiles(root string, stableBefore int) {
	for remaining := x.files; len(remaining) > 0; {
		dir, _ := path.Split(remaining[0].Path)
		var names []string
		for i := 0; i < len(remaining) && strings.HasPrefix(remaining[i].Path, dir); i++ {
			names = append(names, remaining[i].Path[len(dir):])
		}
		visitFileStats(root+"/"+dir, names, func(i int, stat fileStat) {
			if stat.CtimeSeconds < stableBefore {
				remaining[i].Stat = stat
			}
		})
		remaining = remaining[len(names):]
	}
	for _, cached := range x.cache.read() {
		i, ok := slices.BinarySearchFunc(x.files, cached.Path, func(file indexedFile, path string) int { return strings.Compare(file.Path, path) })
		if ok && cached.Stat != (fileStat{}) && cached.Stat == x.files[i].Stat {
			x.files[i].ID = cached.ID
		}
	}
}

// computeID sets the blob ID of files[i] from its content. Calls for different files may be concurrent.
func (x *blobIDIndex) computeID(i int, data []byte) {
	file := &x.files[i]
	if file.ID == "" || file.Stat != (fileStat{}) {
		hash := sha1.New()
		fmt.Fprintf(hash, "blob %d\x00", len(data))
		hash.Write(data)
		file.ID = gitrepo.ID(hex.EncodeToString(hash.Sum(nil)))
	}
	if file.Stat != (fileStat{}) {
		x.hashedBytes.Add(int64(len(data)))
	}
}

// save writes the index to the cache if enough was hashed to justify the write.
func (x *blobIDIndex) save() {
	if x.hashedBytes.Load() >= minCacheableBytes {
		x.cache.write(x.files)
	}
}
