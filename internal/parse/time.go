package parse

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
)

// The notations of a date such as 01/02/2027.
const (
	dayFirst   notation = 'd'
	monthFirst notation = 'm'
)

const maxTimeBytes = 100

var (
	unixTimePattern   = compileLazily(`^(\d{10}|\d{13}|\d{16}|\d{19})(\.\d{1,9})?$`)
	serialDatePattern = compileLazily(`^[3-7]\d{4}([.,]\d{1,20})?$`)
	weekdayPattern    = compileLazily(`^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*[.,]* `)
	// The groups are the date, the time of day, AM or PM, a year before the zone, the zone,
	// and a year after it. git and date(1) print the year after the time of day.
	timestampPattern = compileLazily(`^(.+?)(?:(?:T|_|,? |,? AT )(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{6}) ?([AP]\.?M\.?)?( \d{4})?` +
		` ?((?:UTC|GMT)[-+]\d\d?(?::?\d\d)?|[-+]\d\d:?\d\d)?)? ?(?:Z|UTC|GMT)?( \d{4})?$`)
	hourOffsetPattern    = compileLazily(`(:\d\d(?:\.\d+)? ?[-+]\d\d)$`)
	offsetPattern        = compileLazily(`([-+])(\d\d?):?(\d\d)?`)
	zoneNamePattern      = compileLazily(`:\d\d.* ([A-Z]{2,4}T|[A-Z]+/[A-Z_]+)\b`)
	yearLastPattern      = compileLazily(`^(\d\d?)(?:[/.] ?(\d\d?)[/.] ?(\d{4}|\d\d)|-(\d\d?)-(\d{4}))\b`)
	dateSeparatorPattern = compileLazily(`(\d)(?:ST|ND|RD|TH)\b|(SEP)T\b|[-/., ]+`)
)

// Time parses a date or a timestamp: ISO 8601 and its variants,
// 2027/01/31, 31.01.2027, 31 Jan 2027, January 31, 2027 9:30 PM, or Unix time.
// The default zone is UTC. An ambiguous date such as 01/02/2027 is an error.
func Time(text string) (time.Time, error) {
	return parseTime(text, func() notation { return unknownNotation })
}

// parseTime calls inferOrder only if the order of day and month in text is ambiguous.
func parseTime(text string, inferOrder func() notation) (time.Time, error) {
	if parsed, err := time.Parse(time.RFC3339, text); err == nil {
		return parsed.UTC(), nil
	}
	if len(text) > maxTimeBytes {
		return time.Time{}, newInvalidTimeError(text)
	}
	normalized := weekdayPattern().ReplaceAllString(strings.Join(strings.Fields(strings.ToUpper(text)), " "), "")
	if parts := unixTimePattern().FindStringSubmatch(normalized); parts != nil {
		seconds := decimal.RequireFromString(normalized).Shift(int32(10 - len(parts[1])))
		return time.Unix(seconds.IntPart(), seconds.Sub(seconds.Floor()).Shift(9).IntPart()).UTC(), nil
	}
	if zone := zoneNamePattern().FindStringSubmatch(normalized); zone != nil && zone[1] != "GMT" {
		return time.Time{}, finding.Errorf("the time zone abbreviation in %.40q is ambiguous", text).
			WithFix("write the offset, as in 2027-01-31 09:30 -05:00")
	}
	parts := timestampPattern().FindStringSubmatch(hourOffsetPattern().ReplaceAllString(normalized, "$1:00"))
	if parts == nil {
		return time.Time{}, newInvalidTimeError(text)
	}
	layouts := []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2 Jan 06"}
	date := parts[1] + parts[4] + parts[6]
	if numbers := yearLastPattern().FindStringSubmatch(date); numbers != nil {
		order := findDateOrder(date)
		if order == unknownNotation && strings.TrimLeft(numbers[1], "0") == strings.TrimLeft(numbers[2]+numbers[4], "0") {
			order = dayFirst
		} else if order == unknownNotation {
			order = inferOrder()
		}
		switch order {
		case dayFirst:
			layouts = []string{"2 1 2006", "2 1 06"}
		case monthFirst:
			layouts = []string{"1 2 2006", "1 2 06"}
		default:
			return time.Time{}, finding.Errorf("the order of day and month in %.40q is ambiguous", text).WithFix("write the year first, as in 2027-01-31")
		}
	}
	day, isDay := parseWithLayouts(strings.Join(strings.Fields(dateSeparatorPattern().ReplaceAllString(date, "$1$2 ")), " "), layouts...)
	clockText := cmp.Or(parts[2], "0:00") + strings.ReplaceAll(parts[3], ".", "")
	clock, isClock := parseWithLayouts(clockText, "15:04", "15:04:05", "150405", "3:04PM", "3:04:05PM")
	offset, isOffset := parseZoneOffset(parts[5])
	if !isDay || !isClock || !isOffset {
		return time.Time{}, newInvalidTimeError(text)
	}
	return day.Add(clock.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)) - offset), nil
}

func newInvalidTimeError(text string) error {
	return finding.Errorf("invalid timestamp %.40q", text).WithFix("write it as 2027-01-31 or 2027-01-31T09:30:00Z")
}

func parseWithLayouts(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, true
		}
	}
	return time.Time{}, false
}

func parseZoneOffset(zone string) (time.Duration, bool) {
	parts := offsetPattern().FindStringSubmatch(zone)
	if parts == nil {
		return 0, true
	}
	offset, err := time.ParseDuration(parts[1] + parts[2] + "h" + cmp.Or(parts[3], "0") + "m")
	return offset, err == nil && offset.Abs() <= 14*time.Hour && parts[3] < "60"
}

// findDateOrder returns the order of day and month, if text is an unambiguous date with the year last.
func findDateOrder(text string) notation {
	numbers := yearLastPattern().FindStringSubmatch(text)
	if numbers == nil {
		return unknownNotation
	}
	first, _ := strconv.Atoi(numbers[1])
	second, _ := strconv.Atoi(numbers[2] + numbers[4])
	switch {
	case second > 12:
		return monthFirst
	case first > 12, text[len(numbers[1])] == '.': // by convention, a date with periods has the day first
		return dayFirst
	}
	return unknownNotation
}

// parseSerialDate parses a spreadsheet date that lost its format: the number of days since 30 December 1899.
func parseSerialDate(text string) (time.Time, bool) {
	if !serialDatePattern().MatchString(text) {
		return time.Time{}, false
	}
	const unixEpochDay = 25569
	days := decimal.RequireFromString(strings.Replace(text, ",", ".", 1)).Sub(decimal.NewFromInt(unixEpochDay))
	return time.Unix(days.Mul(decimal.NewFromInt(24*60*60)).Round(0).IntPart(), 0).UTC(), true
}

var durationPattern = compileLazily(`^(\d{1,6}(?:\.\d{1,6})?) ?([a-z]+) ?`)

// Duration parses a duration such as 90m, 1h30m, 14d, 2 weeks or 0.
func Duration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	const maxDuration = 100 * 365 * day
	units := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "d": day, "day": day, "w": 7 * day, "week": 7 * day,
	}
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	total := 0.0
	for part := durationPattern().FindStringSubmatch(rest); part != nil; part = durationPattern().FindStringSubmatch(rest) {
		unit := part[2]
		if len(unit) > 2 {
			unit = strings.TrimSuffix(unit, "s")
		}
		count, err := strconv.ParseFloat(part[1], 64)
		total += count * float64(units[unit])
		if err != nil || units[unit] == 0 || total > float64(maxDuration) {
			break
		}
		rest = rest[len(part[0]):]
		if rest == "" {
			return time.Duration(total), nil
		}
	}
	return 0, finding.Errorf("invalid duration %.40q", text).WithFix("write it as 90m, 24h or 14d, up to 100 years")
}
