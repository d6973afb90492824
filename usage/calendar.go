package usage

import "time"

// FindStartOfDate returns the first instant in zone of the year, month and day of date, even if daylight saving time skips midnight.
func FindStartOfDate(date time.Time, zone *time.Location) Instant {
	start := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if start.Day() != date.Day() {
		_, start = start.ZoneBounds()
	}
	return NewInstant(start)
}

// StartOfMonth returns the first instant of the calendar month in zone that contains i.
func (i Instant) StartOfMonth(zone *time.Location) Instant {
	local := i.Time().In(zone)
	return FindStartOfDate(time.Date(local.Year(), local.Month(), 1, 0, 0, 0, 0, time.UTC), zone)
}
