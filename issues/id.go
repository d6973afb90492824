package issues

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"majordomus/internal/finding"
)

// Locations of a native plan, relative to the repository root, and the extension of its record files.
const (
	ProjectPath   = ".ai/repo/project/project.yaml"
	IssuesDir     = ".ai/repo/project/issues"
	MilestonesDir = ".ai/repo/project/milestones"
	Extension     = ".yaml"
)

const maxIDBytes = 100

// FormatIssuePath returns the path of a native issue. id must have passed [CheckID].
func FormatIssuePath(id string) string { return IssuesDir + "/" + id + Extension }

// FormatMilestonePath is [FormatIssuePath] for a milestone.
func FormatMilestonePath(id string) string { return MilestonesDir + "/" + id + Extension }

// ParseID returns the ID of the native record stored at filePath.
func ParseID(filePath string) string { return strings.TrimSuffix(path.Base(filePath), Extension) }

// CheckID returns an error unless id is a portable file name that cannot be mistaken for a flag.
func CheckID(id string) error {
	isSymbol := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	var reason string
	switch {
	case id == "":
		reason = "it is empty"
	case len(id) > maxIDBytes:
		reason = fmt.Sprintf("it is longer than %d bytes", maxIDBytes)
	case strings.ContainsFunc(id, func(r rune) bool { return isSymbol(r) && !strings.ContainsRune("-_.", r) }):
		reason = `it may contain only letters, digits, "-", "_" and "."`
	case strings.TrimFunc(id, isSymbol) != id || strings.Contains(id, ".."):
		reason = `it must start and end with a letter or digit, and must not contain ".."`
	case regexp.MustCompile(`(?i)^(con|prn|aux|nul|com\d|lpt\d)(\.|$)`).MatchString(id):
		reason = "it is a reserved device name on Windows"
	default:
		return nil
	}
	return finding.Errorf("invalid id %.60q: %s", id, reason).WithFix("choose an id such as I0042 or fix-login")
}

// GenerateNextID increments the highest ID with the most common prefix in existingIDs,
// ignoring case. It returns I0001 if no ID ends in a number.
func GenerateNextID(existingIDs []string) string {
	type series struct {
		prefix              string
		idCount, digitCount int
		maxNumber           int64
	}
	byPrefix := map[string]*series{}
	isUsed := make(map[string]bool, len(existingIDs))
	for _, id := range existingIDs {
		isUsed[strings.ToLower(id)] = true
		prefix := strings.TrimRight(id, "0123456789")
		number, err := strconv.ParseInt(id[len(prefix):], 10, 56)
		if err != nil {
			continue
		}
		current := cmp.Or(byPrefix[strings.ToLower(prefix)], &series{prefix: prefix})
		byPrefix[strings.ToLower(prefix)] = current
		current.idCount++
		current.prefix = min(current.prefix, prefix)
		if number >= current.maxNumber {
			current.maxNumber = number
			current.digitCount = len(id) - len(prefix)
		}
	}
	best := &series{prefix: "I", digitCount: 4}
	for _, candidate := range byPrefix {
		isBetter := cmp.Or(candidate.idCount-best.idCount, cmp.Compare(best.prefix, candidate.prefix)) > 0
		if isBetter && CheckID(candidate.prefix+strconv.FormatInt(candidate.maxNumber+1, 10)) == nil {
			best = candidate
		}
	}
	for number := best.maxNumber + 1; ; number++ {
		if id := fmt.Sprintf("%s%0*d", best.prefix, best.digitCount, number); !isUsed[strings.ToLower(id)] {
			return id
		}
	}
}

// NormalizeID returns the canonical form of id. Backlog.md treats task-007 and TASK-7 as the same task.
func (f Format) NormalizeID(id string) string {
	if f != Backlog {
		return id
	}
	id = strings.ToLower(id)
	numberStart := strings.LastIndexByte(id, '-') + 1
	numbers := strings.Split(id[numberStart:], ".")
	for i, number := range numbers {
		numbers[i] = cmp.Or(strings.TrimLeft(number, "0"), "0")
	}
	return id[:numberStart] + strings.Join(numbers, ".")
}

// idSuggester proposes corrections for misspelled IDs. Each suggestion scans all
// IDs, so it stops suggesting after 500,000 comparisons.
type idSuggester struct {
	ids             []string
	comparisonCount int
}

// suggestFix returns a fix that names the ID nearest to unknownID other than excludedID, or else defaultFix.
func (s *idSuggester) suggestFix(unknownID, excludedID, defaultFix string) string {
	if s.comparisonCount >= 500_000 {
		return defaultFix
	}
	s.comparisonCount += len(s.ids)
	candidates := slices.DeleteFunc(slices.Clone(s.ids), func(id string) bool { return id == excludedID })
	return suggestNearest(unknownID, candidates, defaultFix)
}

func suggestNearest(word string, candidates []string, defaultFix string) string {
	if nearest := finding.FindClosest(word, candidates); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return defaultFix
}
