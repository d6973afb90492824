package packed_test

import (
	"flag"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"majordomus/internal/packed"
	"majordomus/issues"
)

// The plan cache stores issues.File, so this fails for a new field that cannot be encoded.
func TestDecode_RoundTripsPlanFileAndRejectsTruncation(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		expected := rapid.Make[issues.File]().Draw(t, "file")
		data := string(packed.Encode(expected))
		if actual, ok := packed.Decode[issues.File](data); !ok || !reflect.DeepEqual(actual, expected) {
			t.Fatalf("Decode = %+v, %v", actual, ok)
		}
		length := rapid.IntRange(0, len(data)-1).Draw(t, "length")
		if _, ok := packed.Decode[issues.File](data[:length]); ok {
			t.Fatalf("Decode accepted %d of %d bytes", length, len(data))
		}
	})
}

func TestDecode_RejectsLengthBeyondInput(t *testing.T) {
	if _, ok := packed.Decode[[]string]("\xff\xff\xff\xff\xff\xff\xff\xff\x7f"); ok {
		t.Error("Decode accepted a slice that is longer than its input")
	}
}

func FuzzDecode(f *testing.F) {
	type record struct {
		Names  []string
		Count  *int
		IsDone bool
	}
	f.Add(string(packed.Encode(record{[]string{"a", ""}, new(-3), true})))
	f.Fuzz(func(t *testing.T, data string) {
		expected, ok := packed.Decode[record](data)
		if actual, _ := packed.Decode[record](string(packed.Encode(expected))); ok && !reflect.DeepEqual(actual, expected) {
			t.Errorf("round trip = %+v, expected %+v", actual, expected)
		}
	})
}
