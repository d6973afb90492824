package ledger_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"majordomus/ledger"
	"majordomus/usage"
)

func TestSlug(t *testing.T) {
	for task, expected := range map[string]string{
		"I12": "i12", "feature/Cart v2.1": "feature-cart-v2-1", "../x": "x", "": "_", "修正": "_",
		"CON": "con_", "nul.": "nul_", "com1": "com1_", "LPT9": "lpt9_", "com10": "com10", "console": "console",
		strings.Repeat("a", 39) + "/b": strings.Repeat("a", 39),
	} {
		if actual := ledger.Slug(task); actual != expected {
			t.Errorf("Slug(%q) = %q, expected %q", task, actual, expected)
		}
	}
}

func TestSlug_IsPortableAndParses(t *testing.T) {
	portable := regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]{0,39}$`)
	rapid.Check(t, func(t *rapid.T) {
		name := ledger.Name{Day: day, Slug: ledger.Slug(rapid.String().Draw(t, "task")), Digest: ledger.Digest(nil)}
		if parsed, ok := ledger.ParseName(name.String()); !ok || parsed != name || !portable.MatchString(name.Slug) {
			t.Fatalf("%s parses as %v, %v", name, parsed, ok)
		}
	})
}

func TestParseName_RejectsNonCanonicalPaths(t *testing.T) {
	const path = ledger.Dir + "/2027/01/02/i12.0123456789abcdef.jsonl"
	for old, edited := range map[string]string{"01/02": "1/2", "/02": "/32", "2027": "1027", "i12": "I12", "i12.": "", "abc": "ABC", "def": "de", "02/": "02/x/"} {
		path := strings.Replace(path, old, edited, 1)
		if _, ok := ledger.ParseName(path); ok || !ledger.IsSegmentPath(path) {
			t.Errorf("%s is parsed as a segment, or ignored", path)
		}
	}
}

func TestUnion_FiltersByNameAndDeduplicates(t *testing.T) {
	segment := func(days usage.Instant, slug string, merged bool) ledger.Segment {
		return ledger.Segment{Name: ledger.Name{Day: day + days*usage.DayLength, Slug: slug}, Merged: merged}
	}
	union := ledger.Union{
		ledger.Segments{segment(1, "i12", false), segment(2, "i12", false), segment(0, "other", false)},
		ledger.Segments{segment(1, "i12", true), segment(0, "i12", false), segment(-1, "i12", false)},
	}
	filter := ledger.NewTaskFilter("I12")
	filter.From, filter.To = day+5000, day+usage.DayLength
	actual, err := union.List(filter)
	same := func(a, b ledger.Segment) bool { return a.Name == b.Name && a.Merged == b.Merged }
	if err != nil || !slices.EqualFunc(actual, []ledger.Segment{segment(0, "i12", false), segment(1, "i12", true)}, same) {
		t.Errorf("actual %v, %v", actual, err)
	}
	if actual, _ := union.List(ledger.NewTaskFilter()); len(actual) != 0 {
		t.Errorf("an empty task filter selected %v", actual)
	}
}
