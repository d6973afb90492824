package parse_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// expectError checks that err is on line, contains cause and has a fix.
func expectError(t *testing.T, err error, line int, cause string) {
	t.Helper()
	problem, ok := errors.AsType[*finding.Error](err)
	if !ok || problem.Line != line || !strings.Contains(problem.Message, cause) || problem.Fix == "" {
		t.Errorf("actual %v, expected %q on line %d, with a fix", err, cause, line)
	}
}

func TestTime_AcceptsCommonFormats(t *testing.T) {
	for expected, inputs := range map[string][]string{
		"2027-01-31T00:00:00Z": {
			"2027-01-31", " 2027/01/31 ", "2027.1.31", "20270131", "31.01.2027", "31.1.27", "31/01/2027", "1/31/2027", "1/31/27",
			"31-01-2027", "31 Jan 2027", "31-Jan-27", "January 31, 2027", "Sunday, 31st January 2027", "Jan. 31, 2027",
			"2027-01-31 UTC", "1/31/2027 12:00 AM", "1801353600", "1801353600000", "1801353600000000000",
		},
		"2027-01-31T21:30:00Z": {
			"2027-01-31T21:30:00Z", "2027-01-31t21:30z", "2027-01-31 21:30", "2027-01-31 21:30:00 UTC", "2027-01-31 22:30:00+01",
			"2027-01-31T16:30:00-0500", "2027-02-01 03:00:00 +05:30", "2027-01-31 23:30 GMT+2", "2027-01-31 21:30:00 +0000 UTC",
			"1/31/2027 9:30 PM", "Jan 31, 2027 at 9:30:00\u202fp.m.", "Sun, 31 Jan 2027 21:30:00 GMT", "20270131T213000Z",
			"Sun Jan 31 22:30:00 2027 +0100", "Sun Jan 31 21:30:00 UTC 2027", "31.01.2027, 21:30",
		},
		"2027-01-31T00:00:00.25Z": {"2027-01-31 00:00:00.250", "2027-01-31T00:00:00,25Z", "1801353600.25", "1801353600250"},
		"2027-02-01T00:00:00Z":    {"01.02.2027"},
		"2027-09-09T00:00:00Z":    {"09/09/2027", "9 Sept 2027", "September 9th, 2027", "09-09-2027"},
	} {
		for _, text := range inputs {
			if actual, err := parse.Time(text); err != nil || actual.Format(time.RFC3339Nano) != expected {
				t.Errorf("Time(%q) = %v, %v; expected %s", text, actual, err, expected)
			}
		}
	}
}

func TestTime_RejectsAmbiguousAndInvalidText(t *testing.T) {
	for cause, inputs := range map[string][]string{
		"order of day and month": {"01/02/2027", "1/2/27 10:00", "01-02-2027"},
		"time zone abbreviation": {"2027-01-31 10:00 CST", "2027-01-31 10:00 Europe/Paris"},
		"invalid timestamp": {
			"", "soon", "2027", "2027-01", "2027-02-30", "13/13/2027", "2027-01-31 25:00", "2027-01-31 13:00 PM",
			"2027-01-31 10:00 +25:00", "1.80135E+09", "46418", "27-01-31", "Jan 2027", "10:00",
		},
	} {
		for _, text := range inputs {
			t.Run(text, func(t *testing.T) {
				_, err := parse.Time(text)
				expectError(t, err, 0, cause)
			})
		}
	}
}

func TestDuration_ParsesUnits(t *testing.T) {
	for text, expected := range map[string]time.Duration{"0": 0, "90m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "2 Weeks": 336 * time.Hour, "1.5d": 36 * time.Hour} {
		if actual, err := parse.Duration(text); err != nil || actual != expected {
			t.Errorf("Duration(%q) = %v, %v; expected %v", text, actual, err, expected)
		}
	}
	for _, text := range []string{"", "14", "-1h", "5ms", "1 month", "999999w", "1h!"} {
		_, err := parse.Duration(text)
		expectError(t, err, 0, "invalid duration")
	}
}

func FuzzTime(f *testing.F) {
	for _, seed := range []string{"2027-01-31 22:30:00+01", "Jan 31, 2027 9:30 PM", "31.1.27", "1801353600.25", "1h30m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if duration, _ := parse.Duration(text); duration < 0 {
			t.Errorf("Duration(%q) = %v", text, duration)
		}
		actual, err := parse.Time(text)
		if err != nil || actual.Year() < 0 || actual.Year() > 9999 {
			return
		}
		if reparsed, err := parse.Time(actual.Format("2006/01/02 15:04:05.999999999")); err != nil || !reparsed.Equal(actual) {
			t.Errorf("Time(%q) = %v, which is parsed again as %v, %v", text, actual, reparsed, err)
		}
	})
}

func FuzzDuration(f *testing.F) {
	f.Add("1h 30.5 mins")
	f.Fuzz(func(t *testing.T, text string) {
		if duration, err := parse.Duration(text); err == nil && duration < 0 {
			t.Errorf("%q is %v", text, duration)
		}
	})
}
