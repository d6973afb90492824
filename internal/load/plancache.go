package load

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"majordomus/internal/gitrepo"
	"majordomus/internal/packed"
	"majordomus/internal/parallel"
	"majordomus/internal/state"
	"majordomus/issues"
)

// planFileKey identifies one version of a plan file. A file on disk has the blob ID that git would give it.
type planFileKey struct {
	Path string
	ID   gitrepo.ID
}

type planCacheEntry struct {
	Key  planFileKey
	File *issues.File
}

const (
	// The clone has one plan cache, because its commits and worktrees share most plan files.
	planCacheSlot = "plan"
	// minCacheableBytes is the input size that takes as long to parse as the cache takes to write.
	minCacheableBytes = 48 << 10
	// cacheShardCount is the number of parts of a cachedList, which are read and decoded in parallel.
	cacheShardCount = 4
)

// parseFilesWithCache returns the plan's files, parsing only those that are not in the cache.
func (p *Plan) parseFilesWithCache() ([]*issues.File, error) {
	paths := p.layout.Paths
	cache := cachedList[planCacheEntry]{p.revision.repo.cache, planCacheSlot, string(p.layout.Format) + p.layout.CacheKey}
	var oldEntries []planCacheEntry
	var decoding sync.WaitGroup
	decoding.Go(func() { oldEntries = cache.read() })
	blobIDs := p.revision.lookUpBlobIDs(paths, getStableTimeLimit())
	decoding.Wait()
	cachedFiles := make(map[planFileKey]*issues.File, len(oldEntries))
	for _, entry := range oldEntries {
		cachedFiles[entry.Key] = entry.File
	}

	files := make([]*issues.File, len(paths))
	getKey := func(i int) planFileKey { return planFileKey{paths[i], blobIDs.files[i].ID} }
	var parsedBytes atomic.Int64
	err := parallel.For(len(paths), func(i int) error {
		files[i] = cachedFiles[getKey(i)]
		if files[i] != nil {
			return nil
		}
		data, err := p.revision.readFile(paths[i])
		blobIDs.computeID(i, data)
		files[i] = cachedFiles[getKey(i)]
		if files[i] == nil && err == nil {
			files[i] = p.layout.ParseFile(paths[i], data)
			parsedBytes.Add(int64(len(data)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	blobIDs.save()
	if parsedBytes.Load() < minCacheableBytes {
		return files, nil
	}

	entries := make([]planCacheEntry, len(files))
	for i, file := range files {
		entries[i] = planCacheEntry{getKey(i), file}
		delete(cachedFiles, getKey(i))
	}
	// Keep the newest other versions too, so that a base and its branches do not evict each other.
	others := slices.DeleteFunc(oldEntries, func(entry planCacheEntry) bool { return cachedFiles[entry.Key] == nil })
	cache.write(append(entries, others[:min(len(others), len(paths)/4+2)]...))
	return files, nil
}

// cachedList stores a list in a cache, as one slot per shard. The shards may come from
// different writers, so each element must be valid independently of the others.
type cachedList[T any] struct {
	cache     state.Cache
	slot, key string
}

// read omits the elements of any shard that is missing or invalid.
func (c cachedList[T]) read() []T {
	shards := make([][]T, cacheShardCount)
	_ = parallel.For(cacheShardCount, func(i int) error {
		if data, ok := c.cache.Get(c.slot+strconv.Itoa(i), c.key); ok {
			// Nothing else references data, and copying several megabytes is measurably slower.
			shards[i], _ = packed.Decode[[]T](unsafe.String(unsafe.SliceData(data), len(data)))
		}
		return nil
	})
	return slices.Concat(shards...)
}

func (c cachedList[T]) write(list []T) {
	_ = parallel.For(cacheShardCount, func(i int) error {
		shard := list[len(list)*i/cacheShardCount : len(list)*(i+1)/cacheShardCount]
		c.cache.Put(c.slot+strconv.Itoa(i), c.key, packed.Encode(shard))
		return nil
	})
}
