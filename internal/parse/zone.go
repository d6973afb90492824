package parse

import (
	"strings"
	"time"
	_ "time/tzdata" // a policy's zone must also load on a machine that has no zone database

	"majordomus/internal/finding"
)

// Zone parses the name of a time zone, such as Europe/Prague, or an offset, such as -08:00 or UTC+1.
// It rejects "Local", which differs between machines.
func Zone(name string) (*time.Location, error) {
	offset := strings.TrimPrefix(strings.TrimPrefix(strings.ToUpper(name), "UTC"), "GMT")
	switch {
	case offset == "" || offset == "Z":
		return time.UTC, nil
	case offset[0] == '+' || offset[0] == '-':
		if noon, err := Time("2027-01-01 12:00 UTC" + offset); err == nil {
			seconds := int(time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC).Sub(noon).Seconds())
			return time.FixedZone(noon.In(time.FixedZone("", seconds)).Format("UTC-07:00"), seconds), nil
		}
	case offset != "LOCAL" && offset != "LOCALTIME":
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, finding.Errorf("invalid time zone %.40q", name).WithFix("write a name such as Europe/Prague, or an offset such as -08:00")
}
