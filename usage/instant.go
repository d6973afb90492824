package usage

import "time"

// Instant is a time in milliseconds since the Unix epoch.
type Instant int64

// DayLength is the length of a UTC day in milliseconds.
const DayLength Instant = 24 * 60 * 60 * 1000

// NewInstant returns t truncated to a millisecond.
func NewInstant(t time.Time) Instant { return Instant(t.UnixMilli()) }

// Time returns i in UTC.
func (i Instant) Time() time.Time { return time.UnixMilli(int64(i)).UTC() }

// Add returns i+d.
func (i Instant) Add(d time.Duration) Instant { return i + Instant(d.Milliseconds()) }

// StartOfDay returns the start of i's UTC day.
func (i Instant) StartOfDay() Instant { return i - i%DayLength }

// IsPlausible reports whether i is between the years 2000 and 2200. Any other value indicates a wrong unit or an unset clock.
func (i Instant) IsPlausible() bool { return i >= 946_684_800_000 && i < 7_258_118_400_000 }

// String returns i in RFC 3339.
func (i Instant) String() string { return i.Time().Format(time.RFC3339Nano) }

// MarshalText encodes i in RFC 3339.
func (i Instant) MarshalText() ([]byte, error) { return i.Time().MarshalText() }

// UnmarshalText decodes RFC 3339.
func (i *Instant) UnmarshalText(text []byte) error {
	var t time.Time
	err := t.UnmarshalText(text)
	*i = NewInstant(t)
	return err
}

// JSONSchemaAlias makes an Instant a date-time in generated schemas.
func (Instant) JSONSchemaAlias() any { return time.Time{} }
