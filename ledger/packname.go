package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"majordomus/usage"
)

const (
	// PacksDir is the directory of a repository's packs.
	PacksDir = Dir + "/packs"
	// PackAttributes is the content of the file at PackAttributesPath. It disables every conversion of a pack.
	PackAttributes = "*.pack binary linguist-generated\n"
	// PackAttributesPath is separate from [AttributesPath], whose content must stay the same on every branch.
	PackAttributesPath = PacksDir + "/.gitattributes"

	packExtension = ".pack"
	monthLayout   = "2006-01"
)

// PackName is a pack's path: PacksDir/YYYY-MM.<digest>.pack.
type PackName struct {
	// Month is the start of the month's first day.
	Month  usage.Instant
	Digest string
}

// String returns the path from the repository's root.
func (n PackName) String() string {
	return PacksDir + "/" + n.Month.Time().Format(monthLayout) + "." + n.Digest + packExtension
}

// ParsePackName parses a path relative to the repository's root.
func ParsePackName(path string) (PackName, bool) {
	monthText, digest, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(path, PacksDir+"/"), packExtension), ".")
	month, err := time.Parse(monthLayout, monthText)
	name := PackName{Month: usage.NewInstant(month), Digest: digest}
	return name, err == nil && name.Month.IsPlausible() && isDigest(digest) && name.String() == path
}

// IsPackPath reports whether the file at path must be a pack.
func IsPackPath(path string) bool {
	return strings.HasPrefix(path, Dir+"/") && strings.HasSuffix(path, packExtension)
}

// GetLastDay returns the start of the month's last day.
func (n PackName) GetLastDay() usage.Instant {
	return usage.NewInstant(n.Month.Time().AddDate(0, 1, -1))
}

func getMonth(day usage.Instant) usage.Instant {
	return day - usage.Instant(day.Time().Day()-1)*usage.DayLength
}

func computeRawDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:digestLength/2])
}

func isDigest(text string) bool {
	for _, c := range []byte(text) {
		if (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	return len(text) == digestLength
}
