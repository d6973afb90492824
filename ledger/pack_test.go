package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"majordomus/internal/finding"
	"majordomus/usage"
)

var packMonth = usage.NewInstant(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))

// newPackInput returns a file of any content under a valid name, on a day counted from packMonth.
func newPackInput(dayIndex int, slug, content string) File {
	return File{Name: Name{Day: packMonth + usage.Instant(dayIndex)*usage.DayLength, Slug: slug, Digest: Digest([]byte(content))}, Data: []byte(content)}
}

func encodePacks(t testing.TB, files ...File) (packs []PackFile) {
	t.Helper()
	encoder, err := NewPackEncoder(func(pack PackFile) error {
		packs = append(packs, pack)
		return nil
	})
	for i := 0; i < len(files) && err == nil; i++ {
		err = encoder.Add(files[i].Name, files[i].Data)
	}
	if err := errors.Join(err, encoder.Flush()); err != nil {
		t.Fatal(err)
	}
	return packs
}

func encodeSmallPack(t testing.TB) PackFile {
	return encodePacks(t, newPackInput(1, "cart", "one\n"), newPackInput(1, "pay", "two\n"), newPackInput(4, "cart", "three\n"))[0]
}

func renamePack(data []byte) PackName {
	return PackName{Month: packMonth, Digest: computeRawDigest(data)}
}

func TestPack_ListsWhatFilterMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var files []File
	for i := range 3000 {
		padding := strings.Repeat("x", random.IntN(20_000))
		files = append(files, newPackInput(random.IntN(45), fmt.Sprint("task-", random.IntN(40)), fmt.Sprintln(i, padding)))
	}
	slices.SortFunc(files, func(a, b File) int { return a.Name.Compare(b.Name) })
	var packs Union
	for _, file := range encodePacks(t, files...) {
		pack, err := OpenPack(file.Name, bytes.NewReader(file.Data))
		if err := errors.Join(err, VerifyPack(file.Name, file.Data)); err != nil {
			t.Fatal(err)
		}
		packs = append(packs, pack)
	}
	if len(packs) != 2 {
		t.Fatalf("%d packs for two months", len(packs))
	}
	manyTasks := NewTaskFilter(strings.Fields("task-1 task-2 task-3 task-4 task-5 task-6 task-7 task-8 task-9 absent")...)
	for _, filter := range []Filter{
		{}, NewTaskFilter("task-1"), NewTaskFilter("absent"), manyTasks, {Slugs: []string{"k-3"}, MatchSubstring: true},
		{From: packMonth + 29*usage.DayLength, To: packMonth + 32*usage.DayLength},
	} {
		expected := slices.DeleteFunc(slices.Clone(files), func(file File) bool { return !filter.Match(file.Name) })
		actual, err := packs.List(filter)
		if err != nil || !slices.EqualFunc(actual, expected, func(segment Segment, file File) bool {
			data, err := segment.Read()
			return err == nil && segment.Name == file.Name && bytes.Equal(data, file.Data)
		}) {
			t.Errorf("filter %+v: %d segments and error %v, expected the bytes of %d", filter, len(actual), err, len(expected))
		}
	}
}

func TestPackEncoder_SplitsMonthAtLimit(t *testing.T) {
	var files []File
	for day := range maxPackContentBytes/maxBlockBytes + 1 {
		files = append(files, File{Name: Name{Day: packMonth + usage.Instant(day)*usage.DayLength, Slug: "a", Digest: Digest(nil)}})
	}
	content := make([]byte, maxBlockBytes)
	for i := range files {
		files[i].Data = content
	}
	packs := encodePacks(t, files...)
	for _, pack := range packs {
		if _, err := OpenPack(pack.Name, bytes.NewReader(pack.Data)); err != nil || len(packs) != 2 {
			t.Errorf("%d packs and error %v, expected 2 within the limits", len(packs), err)
		}
	}
}

// Each edit keeps the file's length, and the pack is renamed to match its new content.
func TestVerifyPack_RejectsForgery(t *testing.T) {
	original := encodeSmallPack(t)
	replace := func(oldText, newText string) []byte {
		if !bytes.Contains(original.Data, []byte(oldText)) {
			t.Fatalf("the pack lacks %q", oldText)
		}
		return bytes.Replace(original.Data, []byte(oldText), []byte(newText), 1)
	}
	for name, data := range map[string][]byte{
		"index hides a day":     replace("cart 2 5\n", "cart 2 2\n"),
		"index renames a task":  replace("\npay 2\n", "\npax 2\n"),
		"listing alters digest": replace(Digest([]byte("two\n")), Digest([]byte("six\n"))),
		"listing is unsorted":   replace("pay.", "bay."),
		"content is altered":    replace("three", "thre3"),
		"day is out of order":   replace("\n5 ", "\n1 "),
		"day is out of range":   replace("\n2 ", "\n0 "),
		"truncated":             original.Data[:len(original.Data)-1],
		"trailing bytes":        append(slices.Clone(original.Data), 0),
		"empty":                 nil,
	} {
		if corruption, ok := errors.AsType[*Corruption](VerifyPack(renamePack(data), data)); !ok || corruption.Pack == "" {
			t.Errorf("%s: the pack is accepted", name)
		}
	}
	newer := replace("pack 1\n", "pack 2\n")
	if _, ok := errors.AsType[*finding.Error](VerifyPack(renamePack(newer), newer)); !ok {
		t.Error("a newer format does not ask for an upgrade")
	}
}

func TestPack_ReadsInBoundedMemory(t *testing.T) {
	const maxAllocatedBytes = 40 << 20
	encoder, err := NewPackEncoder(nil)
	if err != nil {
		t.Fatal(err)
	}
	// 2 GiB of zeros in 256 frames, for a block that claims 4 bytes.
	frame := bytes.Repeat(encoder.compressor.EncodeAll(make([]byte, 8<<20), nil), 256)
	listing := appendListingLine(nil, newPackInput(0, "a", "one\n").Name, 4)
	for name, blockLines := range map[string]string{
		"content exceeds its claim": fmt.Sprintf("1 %d %d 4\n", len(listing), len(frame)),
		"block claims 1 GB":         fmt.Sprintf("1 %d %d 1000000000\n", len(listing), len(frame)),
		"listing claims 1 GB":       "1 1000000000 1 4\n",
		"blocks claim 16 GB":        strings.Repeat("1 1 1 16000000\n", 1000),
		"too many blocks":           strings.Repeat("1 1 1 1\n", 500_000),
	} {
		data := slices.Concat(appendSkippableFrame(nil, []byte("majordomus-pack 1\n"+blockLines+"\na 1\n")), appendSkippableFrame(nil, listing), frame)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := VerifyPack(renamePack(data), data)
		runtime.ReadMemStats(&after)
		if _, isCorrupt := errors.AsType[*Corruption](err); !isCorrupt || after.TotalAlloc-before.TotalAlloc > maxAllocatedBytes {
			t.Errorf("%s: error %v after allocating %d bytes", name, err, after.TotalAlloc-before.TotalAlloc)
		}
	}
}

// FuzzPack checks that no input panics, and that a verified pack lists the same intact segments by task as by day.
func FuzzPack(f *testing.F) {
	f.Add(encodeSmallPack(f).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		pack, err := OpenPack(renamePack(data), bytes.NewReader(data))
		if err != nil {
			return
		}
		isValid := VerifyPack(pack.Name, data) == nil
		byDay, dayErr := pack.List(Filter{})
		byTask, taskErr := pack.List(Filter{Slugs: slices.Sorted(slices.Values(pack.ListSlugs()))})
		if err := errors.Join(dayErr, taskErr); err != nil || isValid && len(byDay) != len(byTask) {
			t.Fatalf("%d segments by day, %d by task, error %v", len(byDay), len(byTask), err)
		}
		for _, segment := range byDay {
			if isIntact, err := segment.IsIntact(); err != nil || isValid && !isIntact {
				t.Fatalf("%s: intact %t, error %v", segment.Name, isIntact, err)
			}
		}
	})
}

func TestParsePackName_AcceptsOnlyCanonicalPaths(t *testing.T) {
	for path, expected := range map[string]bool{
		PacksDir + "/2027-01.0123456789abcdef.pack":     true,
		PacksDir + "/2027-13.0123456789abcdef.pack":     false,
		PacksDir + "/1999-01.0123456789abcdef.pack":     false,
		PacksDir + "/2027-01.0123456789ABCDEF.pack":     false,
		PacksDir + "/2027-01.0123456789abcdef":          false,
		PacksDir + "/old/2027-01.0123456789abcdef.pack": false,
		"2027-01.0123456789abcdef.pack":                 false,
	} {
		if _, actual := ParsePackName(path); actual != expected {
			t.Errorf("%s: actual %t, expected %t", path, actual, expected)
		}
	}
}
