package usage_test

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"majordomus/usage"
)

type zeroReader struct{}

func (zeroReader) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func scanMarkedLines(t *testing.T, parts ...io.Reader) (numbers, lengths []int, end usage.Position) {
	t.Helper()
	filter := func(text []byte) bool { return bytes.Contains(text, []byte("usage")) }
	end, err := usage.Log{Content: io.MultiReader(parts...)}.ScanLines(filter, func(line usage.Line) {
		numbers = append(numbers, line.Number)
		lengths = append(lengths, len(line.Text))
	})
	if err != nil {
		t.Fatal(err)
	}
	return numbers, lengths, end
}

func TestScanLines_SkipsOversizedLineInBoundedMemory(t *testing.T) {
	const size = 516 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	numbers, _, end := scanMarkedLines(t, io.LimitReader(zeroReader{}, size), strings.NewReader("\nusage\n"))
	runtime.ReadMemStats(&after)
	if !slices.Equal(numbers, []int{2}) || end.Offset != size+7 {
		t.Errorf("visited %v and stopped at %+v", numbers, end)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > usage.MaxLineBytes*5/4 {
		t.Errorf("allocated %d MiB", allocated>>20)
	}
}

func TestScanLines_FindsMarkerAcrossChunks(t *testing.T) {
	for offset := int64(256<<10 - 6); offset < 256<<10+2; offset++ {
		if _, lengths, _ := scanMarkedLines(t, io.LimitReader(zeroReader{}, offset), strings.NewReader("usage\n")); !slices.Equal(lengths, []int{int(offset) + 6}) {
			t.Errorf("a marker at %d gave lines of %v bytes", offset, lengths)
		}
	}
	if _, lengths, _ := scanMarkedLines(t, io.LimitReader(zeroReader{}, usage.MaxLineBytes), strings.NewReader("usage\n")); !slices.Equal(lengths, []int{0}) {
		t.Errorf("a line past the limit gave lines of %v bytes, expected one with no text", lengths)
	}
}
