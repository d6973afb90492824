package summary

import (
	"fmt"
	"time"

	"majordomus/usage"
)

const (
	monthLayout = "2006-01"
	weekFormat  = "%04d-W%02d"
)

// formatWeek returns the ISO 8601 week of date, which begins on a Monday, as in 2027-W05.
func formatWeek(date time.Time) string {
	year, week := date.ISOWeek()
	return fmt.Sprintf(weekFormat, year, week)
}

// ParsePeriod returns the start and end in zone of the day, week or month that a row's key names.
// Both are zero for any other key.
func ParsePeriod(key string, zone *time.Location) (from, to usage.Instant) {
	if day, err := time.Parse(time.DateOnly, key); err == nil {
		return usage.FindStartOfDate(day, zone), usage.FindStartOfDate(day.AddDate(0, 0, 1), zone)
	}
	if month, err := time.Parse(monthLayout, key); err == nil {
		return usage.FindStartOfDate(month, zone), usage.FindStartOfDate(month.AddDate(0, 1, 0), zone)
	}
	var year, week int
	if _, err := fmt.Sscanf(key, weekFormat, &year, &week); err == nil {
		// 4 January is always in the first week.
		inWeek := time.Date(year, time.January, 4+7*(week-1), 0, 0, 0, 0, time.UTC)
		monday := inWeek.AddDate(0, 0, -(int(inWeek.Weekday())+6)%7)
		return usage.FindStartOfDate(monday, zone), usage.FindStartOfDate(monday.AddDate(0, 0, 7), zone)
	}
	return 0, 0
}
