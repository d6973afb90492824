package gitrepo

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTrimCommonEntries_KeepsEveryDifferingEntry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	id := ID(strings.Repeat("0", sha1Length))
	// Names end alike and IDs contain NUL bytes, so common bytes often do not start at an entry.
	generateTree := func() (data []byte) {
		for _, name := range []string{"a", "aa", "ba", "c", "ca"} {
			if random.IntN(4) > 0 {
				data = append(fmt.Appendf(data, "100644 %s\x00", name), bytes.Repeat([]byte{byte(random.IntN(8) / 7)}, sha1Length/2)...)
			}
		}
		return data
	}
	subtract := func(a, b []byte) []Entry {
		entries, err := parseTree(id, a)
		others, otherErr := parseTree(id, b)
		if err != nil || otherErr != nil {
			t.Fatalf("parse %q and %q: %v, %v", a, b, err, otherErr)
		}
		return slices.DeleteFunc(entries, func(entry Entry) bool { return slices.Contains(others, entry) })
	}
	for range 2000 {
		a := generateTree()
		b := generateTree()
		trimmedA, trimmedB := trimCommonEntries(a, b, sha1Length/2)
		if !slices.Equal(subtract(trimmedA, trimmedB), subtract(a, b)) || !slices.Equal(subtract(trimmedB, trimmedA), subtract(b, a)) {
			t.Fatalf("%q and %q are trimmed to %q and %q", a, b, trimmedA, trimmedB)
		}
	}
}
