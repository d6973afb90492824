package policy_test

import (
	"testing"
	"time"

	"majordomus/policy"
	"majordomus/usage"
)

func TestTeams_TasksTakePrecedenceOverMembers(t *testing.T) {
	p, err := policy.Parse([]byte(`budgets:
  teams:
    search: {members: ['Bob <Bob@Example.com>', ann@example.com]}
    payments: {members: [ann@example.com, cy@example.com], tasks: ['PAY-*', 'billing/*']}
    docs: {tasks: ['*-docs']}
`))
	expect(t, "error", err, nil)
	for _, test := range []struct {
		email    string
		tasks    []string
		expected string
	}{
		{"bob@example.com", []string{"cart"}, "search"},
		{"ann@example.com", []string{""}, "search"},
		{"cy@example.com", nil, "payments"},
		{"bob@example.com", []string{"pay-12"}, "payments"},
		{"", []string{"billing/eu/vat"}, "payments"},
		{"bob@example.com", []string{"api-docs", "PAY-1"}, "payments"},
		{"dee@example.com", []string{"REPAY-1"}, policy.NoTeam},
		{"", []string{"cart"}, policy.NoTeam},
	} {
		actual := policy.NoTeam
		if team := p.Teams.Find(usage.HashAuthor(test.email), test.tasks...); team != nil {
			actual = team.Name
		}
		expect(t, test.email, actual, test.expected)
	}
}

func TestTeams_RejectsInvalidEntries(t *testing.T) {
	for text, expected := range map[string]string{
		"teams: {a: {daily_usd: 5}}":                            "no members and no tasks",
		"teams: {a: {members: ann}}":                            "invalid e-mail address",
		"teams: {a: {members: 'a@example.com, b@example.com'}}": "invalid e-mail address",
		"teams: {a: {members: '*@example.com'}}":                "invalid e-mail address",
		"teams: {a: {tasks: '^PAY-.*$'}}":                       "invalid task pattern",
		"teams: {a: {tasks: x, max_cost_usd: 5}}":               "unknown key",
		"teams: {a.b: {tasks: x}}":                              "invalid team name",
		"teams: {none: {tasks: x}}":                             "invalid team name",
		"teams: {a: {tasks: x}, A: {tasks: y}}":                 "set twice",
		"zone: Europe/Brno":                                     "invalid time zone",
		"zone: Local":                                           "invalid time zone",
	} {
		_, err := policy.Parse([]byte("budgets:\n  " + text))
		expectError(t, text, err, 2, expected)
	}
}

func TestCalendarMonth_BeginsInThePolicyZone(t *testing.T) {
	p, err := policy.Parse([]byte(`classes: {deploy: {limits: {calendar_month_actions: 1}}}
budgets:
  global: {calendar_month_usd: 1}
  scopes: {api: {calendar_month_tokens: 1}}
  teams: {a: {tasks: x, calendar_month_usd: 1}}
  zone: Europe/Prague
`))
	expect(t, "error", err, nil)
	limits := append(p.ListBlockLimits(), p.ListClassLimits()...)
	expect(t, "limit count", len(limits), 4)
	for end, expected := range map[string]string{
		"2027-03-31T21:59:59Z": "2027-02-28T23:00:00Z",
		"2027-03-31T22:00:00Z": "2027-03-31T22:00:00Z",
		"2026-12-31T23:30:00Z": "2026-12-31T23:00:00Z",
	} {
		endTime, err := time.Parse(time.RFC3339, end)
		expect(t, "error", err, nil)
		for _, limit := range limits {
			expect(t, limit.Name+" at "+end, (limit.FindWindowStart(usage.NewInstant(endTime)) + 1).Time().Format(time.RFC3339), expected)
		}
	}
}
