package attribution

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Tickets finds the ticket that a branch is named after. The zero value finds none.
//
// A branch that is wrongly taken for a ticket shares its budget with unrelated work, while a
// missed ticket still has the branch's own budget. The built-in rules therefore reject what is doubtful.
type Tickets struct {
	// Pattern takes precedence over the built-in rules. It may be nil.
	Pattern *TicketPattern
	// Prefixes are the upper-case project keys that match in any letter case.
	Prefixes []string
	// HasKeys enables upper-case keys such as ENG-42, and HasNumbers issue numbers such as 77.
	HasKeys, HasNumbers bool
	// IsIntegrationBranch reports whether the built-in rules must skip branch. It may be nil.
	IsIntegrationBranch func(branch string) bool
}

// Find returns the name of the ticket of branch, in upper case, or "".
func (t Tickets) Find(branch string) string {
	if name := t.Pattern.findTicket(branch); name != "" {
		return strings.ToUpper(name)
	}
	if !t.HasKeys && !t.HasNumbers && len(t.Prefixes) == 0 || !strings.ContainsAny(branch, digits) {
		return ""
	}
	words := splitWords(branch)
	if isAutomated(words) || t.IsIntegrationBranch != nil && t.IsIntegrationBranch(branch) {
		return ""
	}
	for _, rule := range []struct {
		isEnabled bool
		findAt    func(words branchWords, index int) string
	}{{true, t.findListedKey}, {t.HasKeys, findKey}, {t.HasNumbers, findLabelledNumber}, {t.HasNumbers, findLeadingNumber}} {
		for index := 0; rule.isEnabled && index < len(words); index++ {
			if name := rule.findAt(words, index); name != "" {
				return name
			}
		}
	}
	return ""
}

// IsName reports whether name is spelled exactly as [Tickets.Find] could return it.
func (t Tickets) IsName(name string) bool {
	return name != "" && (t.Find(name) == name || t.Pattern.isName(name))
}

// TicketPattern is a regular expression that matches a ticket in a branch name.
type TicketPattern struct {
	expression *regexp.Regexp
	// getNameExpression returns an expression that matches a whole ticket name, in any letter case.
	getNameExpression func() (*regexp.Regexp, error)
}

// nameGroup is the group of a [TicketPattern] that contains the ticket's name.
const nameGroup = "id"

// NewTicketPattern returns the pattern whose ticket name is the group called id, or else the whole match.
func NewTicketPattern(expression *regexp.Regexp) *TicketPattern {
	return &TicketPattern{expression, sync.OnceValues(func() (*regexp.Regexp, error) {
		tree, err := syntax.Parse(expression.String(), syntax.Perl)
		if err != nil {
			return nil, err
		}
		return regexp.Compile(`(?i)^(?:` + strings.Join(append(listNameGroups(tree), expression.String()), ")$|^(?:") + `)$`)
	})}
}

func listNameGroups(tree *syntax.Regexp) (expressions []string) {
	if tree.Op == syntax.OpCapture && tree.Name == nameGroup {
		return []string{tree.Sub[0].String()}
	}
	for _, child := range tree.Sub {
		expressions = append(expressions, listNameGroups(child)...)
	}
	return expressions
}

func (p *TicketPattern) findTicket(branch string) string {
	if p == nil {
		return ""
	}
	match := p.expression.FindStringSubmatch(branch)
	if match == nil {
		return ""
	}
	for i, group := range p.expression.SubexpNames() {
		if group == nameGroup && match[i] != "" {
			return match[i]
		}
	}
	return match[0]
}

// isName reports whether name is the upper-case form of an id group, or of a match that has none.
func (p *TicketPattern) isName(name string) bool {
	if p == nil || name != strings.ToUpper(name) {
		return false
	}
	expression, err := p.getNameExpression()
	if err != nil || !expression.MatchString(name) {
		return false
	}
	// A whole match is not a name if its id group is only a part of it.
	match := p.expression.FindString(name)
	return match != name || p.findTicket(name) == name
}

// branchWord is a run of letters and digits in a branch name.
type branchWord struct {
	text string
	// separator is the text between the previous word and this one, and before is all text before this word.
	separator, before string
}

type branchWords []branchWord

func splitWords(branch string) (words branchWords) {
	isSeparator := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }
	end := 0
	for text := range strings.FieldsFuncSeq(branch, isSeparator) {
		start := end + strings.Index(branch[end:], text)
		words = append(words, branchWord{text: text, separator: branch[end:start], before: branch[:start]})
		end = start + len(text)
	}
	return words
}

// getWord returns the word at index, which is empty if there is none.
func (w branchWords) getWord(index int) branchWord {
	if index < 0 || index >= len(w) {
		return branchWord{}
	}
	return w[index]
}

// isIn reports whether the word is in list, which has lower-case words with a space around each.
func (w branchWord) isIn(list string) bool {
	return w.text != "" && strings.Contains(list, " "+strings.ToLower(w.text)+" ")
}

func (w branchWord) startsSegment() bool { return w.before == "" || strings.HasSuffix(w.before, "/") }

const (
	digits = "0123456789"
	// maxNumberLength excludes a compact date, such as 20270108.
	maxNumberLength = 7
	maxKeyLength    = 10

	botNames = " dependabot renovate depfu snyk greenkeeper mergify "
	// numberedTerms are followed by a number that is a version, a standard or a counter.
	numberedTerms = " aes alpha android angular ansi arm attempt base beta build centos covid cp crc cuda cve cwe day debian django " +
		"dotnet draft ecma es fedora fips gcc ghsa gpt http ie iec ieee ios ipv iso iteration java jdk jep jsr llvm lts macos " +
		"maint maintenance md milestone mr node oauth part patch pep phase php pkcs pr pull python rails rc react release releases " +
		"retry rev rfc rhel round rsa ruby sha soc sprint ssl stable stage step support take tls tmp try ubuntu ucs utc utf " +
		"v ver version versions vue wcag week win wip x86 q1 q2 q3 q4 v1 v2 v3 fix hotfix issue gh "
	// ticketDirectories are the numberedTerms that may precede a slash and an issue number.
	ticketDirectories = " fix hotfix issue gh wip draft build ios android "
	// numberSuffixes follow a number that is not a ticket.
	numberSuffixes = " bit factor stable lts "
	yearSuffixes   = " q1 q2 q3 q4 h1 h2 jan feb mar apr may jun jul aug sep oct nov dec january february march april june july " +
		"august september october november december "
	httpStatuses = " 301 302 304 400 401 403 404 405 409 413 422 429 500 502 503 504 "
)

// isAutomated reports whether a branch is a dependency update, a release or a merge queue's, whose numbers are versions.
func isAutomated(words branchWords) bool {
	first := words.getWord(0)
	return first.isIn(botNames) || first.isIn(" release releases ") && words.getWord(1).separator == "/" ||
		strings.HasPrefix(words[len(words)-1].before, "gh-readonly-queue/")
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, digits) == "" }

func isTicketNumber(text string) bool {
	return isNumber(text) && text[0] != '0' && len(text) <= maxNumberLength
}

// startsVersion reports whether the word at index is followed by a dot and a number or an x, as in 1.2 and 1.x.
func (w branchWords) startsVersion(index int) bool {
	next := w.getWord(index + 1)
	return next.separator == "." && (next.text == "x" || strings.IndexAny(next.text, digits) == 0)
}

// startsDate reports whether the word at index is a year that a month or a quarter follows.
func (w branchWords) startsDate(index int) bool {
	year := w[index].text
	next := w.getWord(index + 1)
	return len(year) == 4 && strings.HasPrefix(year, "20") && (len(next.text) == 2 && isNumber(next.text) || next.isIn(yearSuffixes))
}

// findListedKey returns the ticket whose number is the word at index, if one of t.Prefixes precedes it.
func (t Tickets) findListedKey(words branchWords, index int) string {
	number := words[index]
	if number.separator != "-" || !isTicketNumber(number.text) || words.startsVersion(index) {
		return ""
	}
	key := strings.TrimSuffix(number.before, "-")
	// A prefix may have several words, as MY_APP does. The longest one wins.
	for _, first := range words[:index] {
		if prefix := strings.ToUpper(key[len(first.before):]); slices.Contains(t.Prefixes, prefix) {
			return prefix + "-" + number.text
		}
	}
	return ""
}

// findKey returns the ticket whose upper-case project key is the word at index.
func findKey(words branchWords, index int) string {
	key := words[index]
	number := words.getWord(index + 1)
	isKey := len(key.text) >= 2 && len(key.text) <= maxKeyLength && key.text[0] >= 'A' && strings.Trim(key.text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"+digits) == ""
	if !isKey || number.separator != "-" || !isTicketNumber(number.text) || key.isIn(numberedTerms) || words.startsVersion(index+1) || words.startsDate(index+1) {
		return ""
	}
	return key.text + "-" + number.text
}

// findLabelledNumber returns the number at index in issue-77, issue77, gh-77, #77 or fix-77.
func findLabelledNumber(words branchWords, index int) string {
	word := words[index]
	label := words.getWord(index - 1)
	next := words.getWord(index + 1)
	number, hasJoinedLabel := strings.CutPrefix(strings.ToLower(word.text), "issue")
	if !isTicketNumber(number) || words.startsVersion(index) || words.startsDate(index) {
		return ""
	}
	// With more words, fix-2-typos counts something and fix-404-page names a status.
	isDescription := next.text != "" && (len(number) == 1 || word.isIn(httpStatuses) || isNumber(next.text) || next.isIn(numberSuffixes))
	if hasJoinedLabel || strings.HasSuffix(word.separator, "#") || label.isIn(" issue gh ") || label.isIn(" fix ") && label.startsSegment() && word.separator == "-" && !isDescription {
		return number
	}
	return ""
}

// findLeadingNumber returns the word at index if it is a number that begins the name or follows a slash, and no other number is next to it.
func findLeadingNumber(words branchWords, index int) string {
	word := words[index]
	previous := words.getWord(index - 1)
	next := words.getWord(index + 1)
	switch {
	case !word.startsSegment() || !isTicketNumber(word.text) || words.startsVersion(index) || words.startsDate(index):
	case isNumber(previous.text) || previous.isIn(numberedTerms) && !previous.isIn(ticketDirectories):
	case isNumber(next.text) || next.isIn(numberSuffixes):
	default:
		return word.text
	}
	return ""
}
