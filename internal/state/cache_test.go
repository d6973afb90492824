package state

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestCache_CorruptFileIsMiss(t *testing.T) {
	for name, corrupt := range map[string]func(path string, data []byte) error{
		"deleted":   func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"empty":     func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"truncated": func(path string, data []byte) error { return os.Truncate(path, int64(len(data)-1)) },
		"modified": func(path string, data []byte) error {
			return os.WriteFile(path, bytes.Replace(data, []byte("result"), []byte("RESULT"), 1), 0o666)
		},
	} {
		cache := NewCache(t.TempDir())
		cache.Put("plan", "key", []byte("result"))
		data, err := os.ReadFile(cache.getPath("plan"))
		assertNoError(t, err)
		assertNoError(t, corrupt(cache.getPath("plan"), data))
		if _, isHit := cache.Get("plan", "key"); isHit {
			t.Errorf("%s: expected a miss", name)
		}
		cache.Put("plan", "key", []byte("result"))
		if actual, isHit := cache.Get("plan", "key"); !isHit || string(actual) != "result" {
			t.Errorf("%s: Get after Put = %q, %v", name, actual, isHit)
		}
		if _, isHit := cache.Get("plan", "other key"); isHit {
			t.Errorf("%s: expected a miss for another key", name)
		}
	}
}

func TestReplace_ConcurrentWritesAreAtomic(t *testing.T) {
	const size = 1 << 16
	path := filepath.Join(t.TempDir(), "file")
	var group sync.WaitGroup
	for writer := range byte(8) {
		group.Go(func() {
			for range 20 {
				assertNoError(t, ReplaceFile(path, bytes.Repeat([]byte{writer}, size)))
				data, err := os.ReadFile(path)
				if err != nil || len(data) != size || bytes.Count(data, data[:1]) != size {
					t.Errorf("read %d bytes with error %v, expected %d identical bytes", len(data), err, size)
				}
			}
		})
	}
	group.Wait()
}
