package app

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/load"
	"majordomus/internal/parallel"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
	"majordomus/usage"
)

const (
	// defaultCompactionAge is how old a day must be for `ledger compact` to pack it.
	defaultCompactionAge = 7 * usage.DayLength
	// placeholderAge is how long a compacted day keeps a placeholder file. If a directory disappears, git may take it
	// for renamed, and report a conflict for each segment that an open branch adds to that day.
	placeholderAge  = 90 * usage.DayLength
	placeholderName = ".gitkeep"
	// minCompactableCount is the number of files from which `doctor` recommends compaction.
	minCompactableCount = 3000
)

// LedgerUncompacted reports that the ledger has enough old segments to slow git down.
const LedgerUncompacted finding.Code = "ledger_uncompacted"

// CompactLedger replaces the work tree's merged segments of the days that precede the day of before by packs, and stages
// the result. A zero before means a week ago. Every file is written before one is deleted, so an interrupted run loses nothing.
func CompactLedger(repo *Repo, before usage.Instant) (compaction result.Compaction, err error) {
	err = repo.withWriteTransaction(func(tx *Transaction) error {
		if before == 0 {
			before = tx.Now - defaultCompactionAge
		}
		c := &compactor{tx: tx, writer: fileutil.NewWriter(tx.Checkout.Root)}
		c.result.Before = before.StartOfDay()
		err := c.compactLedger()
		compaction = c.result
		return err
	})
	return compaction, err
}

// compactor is the state of one run of CompactLedger.
type compactor struct {
	tx     *Transaction
	writer *fileutil.Writer
	result result.Compaction
	// packed lists the files that a valid pack now contains, sorted by name.
	packed []ledger.Name
	// changedPaths lists the files to stage.
	changedPaths []string
}

func (c *compactor) compactLedger() error {
	checkout := c.tx.Checkout
	files, err := checkout.Work.ListLoose(ledger.Filter{To: c.result.Before - 1})
	if err != nil {
		return err
	}
	encoder, err := ledger.NewPackEncoder(c.writePack)
	if err != nil {
		return err
	}
	const chunkLength = 256
	for chunk := range slices.Chunk(files, chunkLength) {
		if err := c.packSegments(encoder, chunk); err != nil {
			return err
		}
	}
	if err := encoder.Flush(); err != nil || len(c.packed) == 0 {
		return err
	}
	if err := c.declarePacks(); err != nil {
		return err
	}
	if err := c.deleteFiles(); err != nil {
		return err
	}
	c.result.SegmentCount = len(c.packed)
	// Removing entries from the end of git's index moves no others.
	slices.Reverse(c.changedPaths)
	return StagePaths(c.tx.Repo, c.changedPaths)
}

// compactionInput is what is known about one loose segment.
type compactionInput struct {
	data               []byte
	isMerged, isPacked bool
	corruption         *ledger.Corruption
}

func (c *compactor) readInput(segment ledger.Segment) (input compactionInput, err error) {
	input.isMerged, err = c.tx.Checkout.Base.HasSegment(segment.Name)
	if !input.isMerged {
		return input, err
	}
	input.isPacked, err = c.tx.Checkout.Work.IsInValidPack(segment.Name)
	if input.isPacked || err != nil {
		return input, err
	}
	data, err := segment.Read()
	if err == nil {
		input.data = ledger.NormalizeLineEndings(data)
		_, err = ledger.Decode(segment.Name, input.data)
	}
	input.corruption, _ = errors.AsType[*ledger.Corruption](err)
	return input, ledger.IgnoreCorruption(err)
}

func (c *compactor) packSegments(encoder *ledger.PackEncoder, segments []ledger.Segment) error {
	inputs := make([]compactionInput, len(segments))
	err := parallel.For(len(segments), func(i int) (err error) {
		inputs[i], err = c.readInput(segments[i])
		return err
	})
	for i := 0; i < len(inputs) && err == nil; i++ {
		switch input := inputs[i]; {
		case !input.isMerged:
			c.result.UnmergedCount++
		case input.corruption != nil:
			c.result.Findings = append(c.result.Findings, finding.Finding{
				Level: finding.Warn, Code: result.SegmentCorrupt, Subject: input.corruption.Name.Slug, Path: input.corruption.GetPath(),
				Line: input.corruption.Line, Message: "skipped a " + input.corruption.Describe(), Fix: "majordomus ledger restore",
			})
		case input.isPacked:
			c.packed = append(c.packed, segments[i].Name)
		case len(input.data) <= ledger.MaxPackedSegmentBytes:
			c.packed = append(c.packed, segments[i].Name)
			err = encoder.Add(segments[i].Name, input.data)
		}
	}
	return err
}

func (c *compactor) writePack(pack ledger.PackFile) error {
	if err := ledger.VerifyPack(pack.Name, pack.Data); err != nil {
		return fmt.Errorf("verify the new pack: %w", err)
	}
	if err := c.declarePacks(); err != nil {
		return err
	}
	c.result.PackPaths = append(c.result.PackPaths, pack.Name.String())
	return c.writer.Write(pack.Name.String(), pack.Data)
}

// declarePacks sets the policy's version and creates the packs' attributes file, unless that is done.
func (c *compactor) declarePacks() error {
	files := c.tx.Checkout.Work.Files
	text, err := fs.ReadFile(files, policy.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return finding.WithLocation(err, policy.Path, 0)
	}
	upgraded, err := policy.AllowPacks(text)
	if err != nil {
		return finding.WithLocation(err, policy.Path, 0)
	}
	if !bytes.Equal(upgraded, text) {
		c.result.IsPolicyUpgraded = true
		c.changedPaths = append(c.changedPaths, policy.Path)
		if err := c.writer.Write(policy.Path, upgraded); err != nil {
			return err
		}
	}
	if _, err := fs.Stat(files, ledger.PackAttributesPath); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.writer.Write(ledger.PackAttributesPath, []byte(ledger.PackAttributes))
}

// deleteFiles deletes the packed segments, and leaves a placeholder in the directories of recent days only.
func (c *compactor) deleteFiles() error {
	// The directory may have the packs of an interrupted run, which are not staged yet.
	entries, err := os.ReadDir(filepath.Join(c.tx.Checkout.Root, ledger.PacksDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if file := ledger.PacksDir + "/" + entry.Name(); ledger.IsPackPath(file) || file == ledger.PackAttributesPath {
			c.changedPaths = append(c.changedPaths, file)
		}
	}
	oldestKeptDay := (c.tx.Now - placeholderAge).StartOfDay()
	for i, name := range c.packed {
		if isFirstOfDay := i == 0 || c.packed[i-1].Day != name.Day; isFirstOfDay && name.Day >= oldestKeptDay {
			c.changedPaths = append(c.changedPaths, formatPlaceholderPath(name.Day))
			if err := c.writer.WriteWithoutSync(formatPlaceholderPath(name.Day), nil); err != nil {
				return err
			}
		}
		if err := c.deleteFile(name.String()); err != nil {
			return err
		}
	}
	oldDays, err := c.tx.Checkout.Work.ListDayDirs(ledger.Filter{To: oldestKeptDay - 1})
	for _, day := range oldDays {
		if err := c.deleteFile(formatPlaceholderPath(day)); err != nil {
			return err
		}
		// This fails for the first directory that is not empty.
		for dir := ledger.FormatDayDir(day); os.Remove(filepath.Join(c.tx.Checkout.Root, dir)) == nil; {
			dir = path.Dir(dir)
		}
	}
	return err
}

func (c *compactor) deleteFile(file string) error {
	c.changedPaths = append(c.changedPaths, file)
	if err := os.Remove(filepath.Join(c.tx.Checkout.Root, file)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func formatPlaceholderPath(day usage.Instant) string {
	return ledger.FormatDayDir(day) + "/" + placeholderName
}

// listCompactionFindings recommends `ledger compact` if base has many segments that it would pack.
func listCompactionFindings(base *load.Revision, now usage.Instant) ([]finding.Finding, error) {
	files, err := base.ListLoose(ledger.Filter{To: (now - defaultCompactionAge).StartOfDay() - 1})
	if len(files) < minCompactableCount {
		return nil, err
	}
	return []finding.Finding{{
		Level: finding.Warn, Code: LedgerUncompacted, Subject: "ledger", Fix: "on a new branch: majordomus ledger compact",
		Message: "the ledger has " + finding.FormatCount(len(files), "file") + " that are over a week old, which slow down git status and checkouts",
	}}, err
}
