package finding

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"mvdan.cc/sh/v3/syntax"
)

// FormatCommand joins words into a line that is safe to paste into a shell.
func FormatCommand(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		// Quote fails only on a NUL byte, which Sanitize has replaced.
		quoted[i], _ = syntax.Quote(Sanitize(word), syntax.LangBash)
	}
	return strings.Join(quoted, " ")
}

// Sanitize makes untrusted text safe for one line of a terminal or log. Line breaks and tabs
// become spaces; other control characters, bidirectional overrides and invalid bytes become U+FFFD.
func Sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\r' || r == '\t' || r == '\u2028' || r == '\u2029':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// FindClosest returns the first candidate with the smallest edit distance from word,
// or "" if none is close enough for word to be a misspelling of it.
func FindClosest(word string, candidates []string) (closest string) {
	word = strings.ToLower(word)
	maxDistance := min(max(len(word)/3, 1), 3)
	if len(word) >= 4 {
		maxDistance = max(maxDistance, 2) // a transposition is two edits
	}
	for _, candidate := range candidates {
		if max(len(candidate)-len(word), len(word)-len(candidate)) > maxDistance {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance <= maxDistance {
			closest = candidate
			maxDistance = distance - 1
		}
	}
	return closest
}

// FormatThousands inserts thousands separators into a decimal number.
func FormatThousands(number string) string {
	end := strings.IndexByte(number+".", '.')
	for i := end - 3; i > 0 && number[i-1] != '-'; i -= 3 {
		number = number[:i] + "," + number[i:]
	}
	return number
}

// FormatCount returns "1 request" or "1,200 requests".
func FormatCount(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return FormatThousands(strconv.Itoa(count)) + " " + noun
}

// FormatList joins the first maxShown names, and appends the count of the rest.
func FormatList(names []string, maxShown int) string {
	if len(names) > maxShown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxShown], ", "), len(names)-maxShown)
	}
	return strings.Join(names, ", ")
}
