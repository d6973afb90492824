package policy

import (
	"cmp"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// FinishClass is the action class of finishing a task.
const FinishClass = "task.finish"

const maxClassBytes = 128

// Autonomy determines whether an action may run without approval.
type Autonomy string

// The autonomy levels.
const (
	Autonomous Autonomy = "autonomous"
	// Supervised actions are allowed, and listed for review.
	Supervised Autonomy = "supervised"
	// Manual actions need approval.
	Manual Autonomy = "manual"
)

var autonomiesByStrictness = []Autonomy{Manual, Supervised, Autonomous}

// Class is the policy for a class of actions.
type Class struct {
	// Pattern is the key under classes, or empty if no entry matches.
	Pattern  string
	Autonomy Autonomy
	Tier     Tier
	// Limits are sorted by name. All classes that Pattern matches share each window.
	Limits []Limit
	// MaxPending and RequestsPerHour limit approval requests. Zero means no limit.
	MaxPending, RequestsPerHour int
	Line                        int
}

// FindClass returns the highest-priority entry that matches the class called name.
// [FinishClass] is autonomous unless a pattern with a literal segment matches it.
func (p *Policy) FindClass(name string) Class {
	for _, class := range p.classes {
		if MatchesClass(class.Pattern, name) && (name != FinishClass || countLiteralSegments(class.Pattern) > 0) {
			return class
		}
	}
	if name == FinishClass {
		return Class{Autonomy: Autonomous, Tier: Normal}
	}
	return Class{Autonomy: p.defaultAutonomy, Tier: Normal}
}

// ListClassLimits returns the limits of every class.
func (p *Policy) ListClassLimits() []Limit {
	var limits []Limit
	for _, class := range p.classes {
		limits = append(limits, class.Limits...)
	}
	return limits
}

// compareClassPriority orders by more literal segments, then fewer wildcards, then stricter autonomy, then pattern.
func compareClassPriority(a, b Class) int {
	return cmp.Or(
		cmp.Compare(countLiteralSegments(b.Pattern), countLiteralSegments(a.Pattern)),
		cmp.Compare(strings.Count(a.Pattern, "*"), strings.Count(b.Pattern, "*")),
		cmp.Compare(slices.Index(autonomiesByStrictness, a.Autonomy), slices.Index(autonomiesByStrictness, b.Autonomy)),
		cmp.Compare(a.Pattern, b.Pattern),
	)
}

func countLiteralSegments(pattern string) int {
	return strings.Count(pattern, ".") + 1 - strings.Count(pattern, "*")
}

// MatchesClass reports whether the dotted pattern matches class. A * matches one
// segment, except that a trailing .* matches one or more.
func MatchesClass(pattern, class string) bool {
	patternSegments := strings.Split(pattern, ".")
	classSegments := strings.Split(class, ".")
	if len(classSegments) > len(patternSegments) && strings.HasSuffix(pattern, ".*") {
		classSegments = classSegments[:len(patternSegments)]
	}
	return slices.EqualFunc(patternSegments, classSegments, func(expected, actual string) bool { return expected == "*" || expected == actual })
}

// CheckClass rejects an invalid class name. Names must be lower case, so that
// Deploy.prod cannot bypass the policy for deploy.prod.
func CheckClass(class string) error {
	if strings.Contains(class, "*") || !isValidClassPattern(class) {
		return finding.Errorf("invalid action class %.60q", class).
			WithFix("write up to 128 of a-z, 0-9, _ and - in parts joined by dots, such as deploy.staging")
	}
	return nil
}

func isValidClassPattern(pattern string) bool {
	for segment := range strings.SplitSeq(pattern, ".") {
		if segment != "*" && (!hasOnlyNameCharacters(segment) || segment[0] == '-') {
			return false
		}
	}
	return len(pattern) <= maxClassBytes
}

func parseClassPattern(text string) (string, error) {
	pattern := strings.ToLower(text)
	if !isValidClassPattern(pattern) {
		return "", finding.Errorf("invalid class pattern %.60q", pattern).
			WithFix("write parts joined by dots, each a * or a word of a-z, 0-9, _ and -, such as deploy.*")
	}
	return pattern, nil
}

func parseRequestLimit(text string) (int, error) {
	count, err := parse.Count(text)
	if err == nil && (count < 1 || count > 1_000_000) {
		return 0, finding.Errorf("%.40q is not between 1 and 1,000,000", text).WithFix("write 1 or more, or remove the key for no limit")
	}
	return int(count), err
}
