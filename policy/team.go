package policy

import (
	"path"
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/usage"
)

// NoTeam is the name under which reports show usage that belongs to no team.
const NoTeam = "none"

// Team is an entry of budgets.teams.
type Team struct {
	Name string
	// Members maps the [usage.HashAuthor] of each member's email address to that address.
	Members map[string]string
	// Limits are sorted by name.
	Limits []Limit

	// taskPatterns are in lower case.
	taskPatterns []string
}

// Teams lists teams in the order of the policy file.
type Teams []*Team

// Find returns the team of usage that the digest author recorded for taskNames: the first team with
// a pattern that matches one of taskNames, else the first that has author as a member, else nil.
func (teams Teams) Find(author string, taskNames ...string) *Team {
	for _, team := range teams {
		if slices.ContainsFunc(taskNames, team.hasTask) {
			return team
		}
	}
	for _, team := range teams {
		if team.Members[author] != "" {
			return team
		}
	}
	return nil
}

func (t *Team) hasTask(name string) bool {
	return name != "" && slices.ContainsFunc(t.taskPatterns, func(pattern string) bool { return matchesBranch(pattern, strings.ToLower(name)) })
}

// ListLimits returns the limits of every team.
func (teams Teams) ListLimits() (limits []Limit) {
	for _, team := range teams {
		limits = append(limits, team.Limits...)
	}
	return limits
}

func (p *Policy) declareTeam(n node) Shape {
	if strings.EqualFold(n.key, NoTeam) || !isValidBlockName(n.key) {
		n.failf("use letters, digits, _ and -, and not "+NoTeam, "invalid team name %.70q", n.key)
	}
	if slices.ContainsFunc(p.Teams, func(other *Team) bool { return strings.EqualFold(other.Name, n.key) }) {
		n.failDuplicate()
	}
	team := &Team{Name: n.key, Members: map[string]string{}}
	var emails []string
	return p.declareLimits(&team.Limits, windowLimits, teamBlock+"."+n.key+".", new(Mode),
		optional("members", scalarList(&emails, parseEmail).withDescription("The user.email of each member's git configuration.")),
		optional("tasks", scalarList(&team.taskPatterns, parseTaskGlob).withDescription("Tasks that belong to the team, whoever works on them.")),
	).then(func(node) {
		if len(emails)+len(team.taskPatterns) == 0 {
			n.failf("add members, tasks or both", "%s has no members and no tasks, so no usage belongs to it", n)
		}
		for _, email := range emails {
			team.Members[usage.HashAuthor(email)] = email
		}
		p.Teams = append(p.Teams, team)
	})
}

// parseEmail returns the address in lower case. It accepts git's "Name <address>".
func parseEmail(text string) (string, error) {
	address := text
	if name, rest, hasBracket := strings.Cut(text, "<"); hasBracket && !strings.Contains(name, "@") {
		address = strings.TrimSuffix(rest, ">")
	}
	user, host, _ := strings.Cut(address, "@")
	if user == "" || host == "" || strings.Contains(host, "@") || strings.ContainsAny(address, " \t,;<>*") || finding.Sanitize(address) != address {
		return "", finding.Errorf("invalid e-mail address %.60q", text).
			WithFix("write one person's git user.email, not a login or a pattern; a list goes between [ and ]")
	}
	return strings.ToLower(address), nil
}

func parseTaskGlob(pattern string) (string, error) {
	if _, err := path.Match(maskSlashes(pattern), ""); err != nil || strings.ContainsAny(pattern, "$,") || strings.HasPrefix(pattern, "^") {
		return "", finding.Errorf("invalid task pattern %.60q", pattern).
			WithFix("write one name or glob, such as 'PAY-*'; a list goes between [ and ]")
	}
	return strings.ToLower(pattern), nil
}
