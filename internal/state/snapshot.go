package state

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// snapshot is a copy of the store in memory: the values, without checksums, by bucket name and key.
// Using it needs neither the lock nor disk space.
type snapshot map[string]map[string][]byte

// Detach commits, copies the store to memory and releases the lock. Later changes are not saved.
// A command calls it before slow work that only reads.
func (s *Store) Detach() error {
	if s.Commit() != nil || s.tx.snapshot != nil {
		return s.Err()
	}
	s.tx.runRecovering(func() error { return s.tx.copyToSnapshot() })
	if s.Err() == nil {
		s.tx.close()
		s.tx.unlock()
	}
	return s.Err()
}

// GetUnsavedReason returns why the transaction uses a snapshot and saves nothing, or nil if it has the lock.
func (s *Store) GetUnsavedReason() error { return s.tx.unsavedReason }

func (tx *transaction) copyToSnapshot() error {
	copied := snapshot{}
	err := tx.bolt.ForEach(func(name []byte, boltBucket *bbolt.Bucket) error {
		values := map[string][]byte{}
		copied[string(name)] = values
		return boltBucket.ForEach(func(key, value []byte) error {
			data, isValid := verifyChecksum(key, value)
			if !isValid {
				return errChecksum
			}
			values[string(key)] = bytes.Clone(data)
			return nil
		})
	})
	tx.snapshot = copied
	tx.isDryRun = true
	return err
}

// loadSnapshot returns a transaction on a snapshot of the store in dir. It does not take the lock.
func loadSnapshot(dir string, warn func(string)) *transaction {
	path := GetStorePath(dir)
	tx := &transaction{snapshot: snapshot{}, isDryRun: true}
	if info, err := os.Stat(path); err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && info.Size() == 0 {
		return tx
	}
	tx.runRecovering(func() error {
		defer tx.close()
		err := tx.openReadOnly(path)
		if errors.Is(err, bolterrors.ErrTimeout) { // a writer has the file open
			path, err = copyToTempFile(path)
			if err != nil {
				return err
			}
			defer os.Remove(path)
			defer tx.close() // Windows cannot remove an open file
			err = tx.openReadOnly(path)
		}
		if err != nil {
			return err
		}
		return tx.copyToSnapshot()
	})
	if tx.err != nil {
		warn("the local store cannot be read, so only the agents' logs and the ledger are counted: " + tx.err.Error())
		return &transaction{snapshot: snapshot{}, isDryRun: true}
	}
	return tx
}

func (tx *transaction) openReadOnly(path string) (err error) {
	tx.db, err = bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, NoStatistics: true, Timeout: 1})
	if err != nil {
		return err
	}
	tx.bolt, err = tx.db.Begin(false)
	return err
}

// copyToTempFile copies the store at path while a writer has it open. bbolt does not overwrite
// the pages of the last commit, so the copy is consistent unless the writer commits twice during the read.
func copyToTempFile(path string) (tempPath string, err error) {
	const maxAttempts = 5
	var data []byte
	for range maxAttempts {
		version := GetFileVersion(path)
		data, err = os.ReadFile(path)
		if err != nil {
			return "", err
		} else if version == GetFileVersion(path) {
			break
		}
	}
	file, err := os.CreateTemp("", "majordomus-*")
	if err != nil {
		return "", err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// scan is [bucket.scan] for the bucket called name.
func (s snapshot) scan(name, prefix string, matches func(key string) bool) (entries []bucketEntry) {
	for key, data := range s[name] {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, bucketEntry{key, data})
		}
	}
	slices.SortFunc(entries, func(a, b bucketEntry) int { return strings.Compare(a.key, b.key) })
	return slices.DeleteFunc(entries, func(entry bucketEntry) bool { return !matches(entry.key) })
}

func (s snapshot) put(name, key string, data []byte) {
	if s[name] == nil {
		s[name] = map[string][]byte{}
	}
	s[name][key] = data
}
