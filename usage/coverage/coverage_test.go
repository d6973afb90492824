package coverage_test

import (
	"slices"
	"testing"

	"majordomus/usage/coverage"
)

type periods = []coverage.Period

func TestCompare_FindsMissingAndExtraPeriods(t *testing.T) {
	asked := coverage.Period{From: 100, To: 200}
	for name, test := range map[string]struct{ read, missing, extra periods }{
		"exact":              {read: periods{asked}},
		"nothing read":       {missing: periods{asked}},
		"empty and reversed": {read: periods{{150, 150}, {200, 100}}, missing: periods{asked}},
		"pieces that meet":   {read: periods{{150, 200}, {100, 150}, {110, 120}}},
		"a hole":             {read: periods{{100, 120}, {130, 200}}, missing: periods{{120, 130}}},
		"shifted":            {read: periods{{110, 210}}, missing: periods{{100, 110}}, extra: periods{{200, 210}}},
		"wider":              {read: periods{{0, 300}}, extra: periods{{0, 100}, {200, 300}}},
		"beside":             {read: periods{{0, 50}, {250, 300}}, missing: periods{asked}, extra: periods{{0, 50}, {250, 300}}},
		"an inclusive end":   {read: periods{{100, 199}}},
		"two milliseconds":   {read: periods{{100, 198}}, missing: periods{{198, 200}}},
	} {
		if missing, extra := coverage.Compare(asked, test.read); !slices.Equal(missing, test.missing) || !slices.Equal(extra, test.extra) {
			t.Errorf("%s: missing %v and extra %v, expected %v and %v", name, missing, extra, test.missing, test.extra)
		}
	}
}

func TestParse_AcceptsDatesAndTimestamps(t *testing.T) {
	const january = "2027-01-01T00:00:00Z/2027-02-01T00:00:00Z"
	for _, text := range []string{january, "2027-01-01/2027-02-01", "2027/01/01/2027/02/01", "2027-01-01T02:00:00+02:00/2027-02-01"} {
		if actual, err := coverage.Parse(text); err != nil || actual.String() != january {
			t.Errorf("Parse(%q) = %v, %v", text, actual, err)
		}
	}
	for _, text := range []string{"", "2027-01-01", "2027-01-01/", "2027-01-01/2027-01-01", "2027-02-01/2027-01-01", "soon/later"} {
		if actual, err := coverage.Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v, expected an error", text, actual)
		}
	}
}
