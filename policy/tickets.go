package policy

import (
	"regexp"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/usage/attribution"
)

// declareTrackers declares budgets.tickets. It must be decoded after budgets.ticket_prefixes.
func (p *Policy) declareTrackers() Shape {
	var trackers []string
	return scalarList(&trackers, newEnumParser("github", "gitlab", "jira", "linear")).then(func(n node) {
		p.Tickets.HasNumbers = slices.Contains(trackers, "github") || slices.Contains(trackers, "gitlab")
		p.Tickets.HasKeys = slices.Contains(trackers, "jira")
		if slices.Contains(trackers, "linear") && len(p.Tickets.Prefixes) == 0 {
			n.failf("list your teams' keys in budgets.ticket_prefixes, such as [ENG]",
				"Linear's branch names are in lower case, so its tickets cannot be told from other words")
		}
	})
}

// parseTicketPrefix returns a project key in upper case. It accepts a dash at the end.
func parseTicketPrefix(text string) (string, error) {
	prefix := strings.ToUpper(strings.TrimSuffix(text, "-"))
	if !hasOnlyNameCharacters(strings.ToLower(prefix)) || strings.ContainsAny(prefix, ".-") || prefix[0] < 'A' || prefix[0] > 'Z' {
		return "", finding.Errorf("invalid ticket prefix %.40q", text).WithFix("write the ENG of ENG-42; a list goes between [ and ]")
	}
	return prefix, nil
}

func parseTaskPattern(text string) (*attribution.TicketPattern, error) {
	expression, err := regexp.Compile(text)
	switch {
	case err != nil:
		return nil, finding.Errorf("%.160s", finding.Sanitize(err.Error())).
			WithFix("write an RE2 expression in single quotes, such as '(?i)PROJ-[0-9]+'")
	case expression.MatchString(""):
		return nil, finding.Errorf("%.60q matches the empty string, and therefore every branch", text).WithFix("use + instead of *")
	}
	return attribution.NewTicketPattern(expression), nil
}
