package cli

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"majordomus/internal/analytics/summary"
	"majordomus/internal/app"
	"majordomus/internal/parse"
	"majordomus/usage"
)

// periodFlags contains the flags that select a time range, and the time zone in which they are parsed.
type periodFlags struct {
	since, until, month, zone string
	defaultZone               *time.Location
}

// registerRange registers the flags other than --month.
func (f *periodFlags) registerRange(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "start at `TIME`: a date, a timestamp, or a duration before now such as 7d")
	flags.StringVar(&f.until, "until", "", "end at `TIME`: a timestamp, or a date (inclusive)")
	flags.StringVar(&f.zone, "zone", "", "the time `ZONE` for day boundaries: Europe/Prague, -08:00 or local (default UTC)")
}

func (f *periodFlags) registerFlags(cmd *cobra.Command) {
	f.registerRange(cmd)
	cmd.Flags().StringVar(&f.month, "month", "", "only the month `YYYY-MM`")
	cmd.MarkFlagsMutuallyExclusive("month", "since")
	cmd.MarkFlagsMutuallyExclusive("month", "until")
}

// parsePeriod returns the half-open range [since, until). A zero bound means unbounded.
func (f *periodFlags) parsePeriod(env app.Env) (since, until usage.Instant, zone *time.Location, err error) {
	if zone, err = f.parseZone(); err != nil {
		return 0, 0, nil, err
	}
	now, err := env.Now()
	if err != nil {
		return 0, 0, nil, err
	}
	if f.month != "" {
		month, ok := parseMonth(f.month)
		if !ok {
			return 0, 0, nil, argumentErrorf("--month: invalid month %.40q; write it as 2027-01", f.month)
		}
		since, until = summary.ParsePeriod(month, zone)
		return since, until, zone, nil
	}
	if since, _, err = parseTimeRange(f.since, now, zone); err != nil {
		return 0, 0, nil, argumentErrorf("--since: %w", err)
	}
	if _, until, err = parseTimeRange(f.until, now, zone); err != nil {
		return 0, 0, nil, argumentErrorf("--until: %w", err)
	}
	if f.until != "" && !until.IsPlausible() && until < now {
		return 0, 0, nil, argumentErrorf("--until %s is before any usage", f.until)
	}
	if until != 0 && until <= since {
		return 0, 0, nil, argumentErrorf("--until %s is not after --since %s", f.until, f.since)
	}
	return since, until, zone, nil
}

// parseZone returns the zone that --zone names, or else f.defaultZone, or else UTC.
func (f *periodFlags) parseZone() (*time.Location, error) {
	switch {
	case f.zone == "":
		return cmp.Or(f.defaultZone, time.UTC), nil
	case strings.EqualFold(f.zone, "local"):
		return time.Local, nil
	}
	zone, err := parse.Zone(f.zone)
	if err != nil {
		return nil, argumentErrorf("--zone: invalid time zone %.40q; write a name such as Europe/Prague, an offset such as -08:00, or local", f.zone)
	}
	return zone, nil
}

// parseMonth returns the month that text names, as YYYY-MM.
func parseMonth(text string) (string, bool) {
	for _, layout := range []string{"2006-1", "2006/1", "Jan 2006", "January 2006"} {
		if month, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			return month.Format("2006-01"), true
		}
	}
	return "", false
}

// parseTimeRange returns the start and the end of the month, day or instant that text names. They are
// equal for an instant, and zero for "". A time with no offset is interpreted in zone.
func parseTimeRange(text string, now usage.Instant, zone *time.Location) (from, to usage.Instant, err error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return 0, 0, nil
	}
	localNow := now.Time().In(zone)
	if key, ok := parseDayOrMonth(text, localNow); ok {
		from, to = summary.ParsePeriod(key, zone)
		return from, to, nil
	}
	t, err := parse.Time(text)
	if err != nil {
		duration, durationErr := parse.Duration(strings.TrimSuffix(text, " ago"))
		if durationErr != nil {
			return 0, 0, err
		}
		t = localNow.Add(-duration)
	} else if _, err := parse.Time(text + " +01:00"); err == nil { // an offset can be appended only if text has none
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
	}
	return usage.NewInstant(t), usage.NewInstant(t), nil
}

// parseDayOrMonth returns the day or month that text names, as YYYY-MM-DD or YYYY-MM.
func parseDayOrMonth(text string, now time.Time) (key string, ok bool) {
	if daysAgo, found := map[string]int{"today": 0, "yesterday": 1}[strings.ToLower(text)]; found {
		return time.Date(now.Year(), now.Month(), now.Day()-daysAgo, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), true
	}
	if day, err := parse.Time(text + " 00:00"); err == nil {
		return day.Format(time.DateOnly), true
	}
	return parseMonth(text)
}

// parseExpiry parses an exemption's --until. A date includes its whole day. It returns zero for "".
func parseExpiry(env app.Env, text string) (usage.Instant, error) {
	if text == "" {
		return 0, nil
	}
	if duration, err := parse.Duration(text); err == nil {
		now, err := env.Now()
		return now.Add(duration), err
	}
	expiry, err := parse.Time(text)
	if err != nil {
		return 0, argumentErrorf("--until: %w", err)
	}
	if !strings.Contains(text, ":") && expiry.Equal(expiry.Truncate(24*time.Hour)) {
		expiry = expiry.Add(24*time.Hour - time.Second)
	}
	return usage.NewInstant(expiry), nil
}
