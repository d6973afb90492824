package state

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// Cache stores results that can be recomputed. It needs no lock.
// A file that is missing, corrupt or written by another build of the program is a cache miss.
type Cache struct{ dir string }

// NewCache returns the cache of the clone whose state directory is dir.
func NewCache(dir string) Cache { return Cache{filepath.Join(dir, "cache")} }

// getBuildID distinguishes this executable from every other build, released or not. It returns "" on failure.
var getBuildID = sync.OnceValue(func() string {
	executable, err := os.Executable()
	if err != nil {
		return ""
	}
	return GetFileVersion(executable)
})

// Get returns the data in slot if it was stored under key, which identifies the inputs of the result.
// A slot contains one result, so the cache does not grow with history.
func (c Cache) Get(slot, key string) ([]byte, bool) {
	value, err := os.ReadFile(c.getPath(slot))
	if err != nil || getBuildID() == "" {
		return nil, false
	}
	data, isValid := verifyChecksum(nil, value)
	data, hasSameKey := bytes.CutPrefix(data, buildCacheHeader(key))
	return data, isValid && hasSameKey
}

// Put replaces the content of slot. It ignores write errors, which only cause a later miss.
func (c Cache) Put(slot, key string, data []byte) {
	_ = ReplaceFile(c.getPath(slot), appendChecksum(nil, append(buildCacheHeader(key), data...)))
}

func (c Cache) getPath(slot string) string { return filepath.Join(c.dir, HashFileName(slot)) }

func buildCacheHeader(key string) []byte { return []byte(HashFileName(getBuildID() + "\x00" + key)) }

// HashFileName returns a portable file name for an arbitrary key.
func HashFileName(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:12])
}

// GetFileVersion returns a string that changes when the file at path does, or "" if stat fails.
func GetFileVersion(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(" ", info.Size(), info.ModTime().UnixNano())
}

// ReplaceFile writes a state file atomically: concurrent readers and writers see either the old content or the new.
func ReplaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), DirMode); err != nil {
		return err
	}
	tempPath := path + "." + rand.Text() + ".tmp"
	err := os.WriteFile(tempPath, data, FileMode)
	if err == nil {
		err = os.Rename(tempPath, path)
	}
	if err != nil {
		_ = os.Remove(tempPath)
	}
	return err
}
