package backlog

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// criterionPattern matches a line such as "- [x] #2 A cart can be paid for".
var criterionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*[-*+] \[[ xX]\] +(?:#\d+ +)?(.*\S)`)
})

// parseBody returns the description and the acceptance criteria in the Markdown that follows the front matter.
func parseBody(body string) (description string, criteria []string) {
	lines := strings.Split(strings.ReplaceAll(body, "\r\n", "\n"), "\n")
	for _, line := range findSection(lines, "AC", "Acceptance Criteria") {
		if match := criterionPattern().FindStringSubmatch(line); match != nil {
			criteria = append(criteria, match[1])
		}
	}
	return strings.TrimSpace(strings.Join(findSection(lines, "SECTION:DESCRIPTION", "Description"), "\n")), criteria
}

// findSection returns the lines between the comments that Backlog.md names after marker. Older tasks
// have none, so it otherwise returns the lines from the heading title to the next heading of that level.
func findSection(lines []string, marker, title string) []string {
	findLine := func(text string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.EqualFold(strings.TrimSpace(line), text) })
	}
	if begin, end := findLine("<!-- "+marker+":BEGIN -->"), findLine("<!-- "+marker+":END -->"); 0 <= begin && begin < end {
		return lines[begin+1 : end]
	}
	heading := max(findLine("## "+title), findLine("## "+title+" (Optional)"))
	if heading < 0 {
		return nil
	}
	section := lines[heading+1:]
	if end := slices.IndexFunc(section, func(line string) bool { return strings.HasPrefix(line, "## ") }); end >= 0 {
		return section[:end]
	}
	return section
}
