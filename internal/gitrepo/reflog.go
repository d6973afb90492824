package gitrepo

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"majordomus/usage"
	"majordomus/usage/attribution"
)

type reflogEntry struct {
	timestamp usage.Instant
	newID     ID
	message   string
}

// parseReflogLine parses "oldID newID Name <email> seconds zone\tmessage".
func parseReflogLine(line string) (reflogEntry, bool) {
	header, message, _ := strings.Cut(strings.TrimSuffix(line, "\r"), "\t")
	_, header, _ = strings.Cut(header, " ")
	newID, signature, _ := strings.Cut(header, " ")
	_, timestamp := parseSignature(signature)
	return reflogEntry{usage.NewInstant(timestamp), ID(newID), message}, timestamp.Unix() > 0
}

// walkReflog reads the file backward in blocks, so its cost is proportional to the entries visited.
func (s fileRefStore) walkReflog(gitDir, name string, visit func(reflogEntry) bool) error {
	const blockBytes = 16 << 10
	file, err := os.Open(filepath.Join(s.getRefDir(gitDir, name), "logs", name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}

	var partialLine []byte // the end of a line that starts before the last block read
	for end := info.Size(); end > 0; {
		start := max(end-int64(blockBytes+len(partialLine)), 0)
		block := make([]byte, end-start, int(end-start)+len(partialLine))
		if _, err := file.ReadAt(block, start); err != nil {
			return err
		}
		block = append(block, partialLine...)
		end = start
		if start > 0 {
			partialLine, block, _ = bytes.Cut(block, []byte("\n"))
		}
		for text := string(block); text != ""; {
			newline := strings.LastIndexByte(text, '\n')
			if entry, ok := parseReflogLine(text[newline+1:]); ok && !visit(entry) {
				return nil
			}
			text = text[:max(newline, 0)]
		}
	}
	return nil
}

func parseRename(entry reflogEntry) (attribution.ReflogEvent, bool) {
	names, ok := strings.CutPrefix(entry.message, "Branch: renamed "+localRefPrefix)
	if !ok {
		return attribution.ReflogEvent{}, false
	}
	oldName, newName, ok := strings.Cut(strings.Clone(names), " to "+localRefPrefix)
	return attribution.ReflogEvent{Time: entry.timestamp, Kind: attribution.Rename, Branch: newName, OldBranch: oldName}, ok && oldName != newName
}

// renameCollector collects the renames in one branch's reflog, which git preserves across renames.
type renameCollector struct {
	since   usage.Instant
	renames []attribution.ReflogEvent
	// hasReachedCopy is set at a `git branch --copy` entry. Older entries belong to the source branch.
	hasReachedCopy bool
}

// visitEntry takes entries newest first, and reports whether it needs older ones.
func (c *renameCollector) visitEntry(entry reflogEntry) bool {
	if c.hasReachedCopy {
		return false
	}
	if rename, ok := parseRename(entry); ok && entry.timestamp >= c.since {
		c.renames = append(c.renames, rename)
	}
	c.hasReachedCopy = strings.HasPrefix(entry.message, "Branch: copied ")
	if c.hasReachedCopy || strings.HasPrefix(entry.message, "branch: Created from ") {
		for i := range c.renames {
			c.renames[i].Created = entry.timestamp
		}
	}
	return entry.timestamp >= c.since || len(c.renames) > 0
}

// listRenames opens only modified reflogs in modified directories, because renaming a branch moves its reflog file.
func (s fileRefStore) listRenames(since usage.Instant) ([]attribution.ReflogEvent, error) {
	const maxMtimeGranularityMillis = 2000
	mayBeModified := func(entry fs.DirEntry) bool {
		info, err := entry.Info()
		return err != nil || usage.NewInstant(info.ModTime())+maxMtimeGranularityMillis >= since
	}
	var renames []attribution.ReflogEvent
	modifiedDirs := map[string]bool{}
	err := fs.WalkDir(os.DirFS(filepath.Join(s.repo.CommonDir, "logs")), "refs/heads", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
		case entry.IsDir():
			modifiedDirs[name+"/"] = mayBeModified(entry)
		case modifiedDirs[strings.TrimSuffix(name, entry.Name())] && mayBeModified(entry):
			collector := renameCollector{since: since}
			err = s.walkReflog("", name, collector.visitEntry)
			renames = append(renames, collector.renames...)
		}
		return err
	})
	return renames, err
}
