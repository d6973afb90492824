package policy_test

import (
	"testing"

	"majordomus/policy"
)

func TestTickets_KeysEnableTheirRules(t *testing.T) {
	for _, test := range []struct{ keys, branch, expected string }{
		{"tickets: GitHub", "77-x", "77"},
		{"tickets: [gitlab]", "77-ENG-42", "77"},
		{"tickets: [jira]", "77-ENG-42", "ENG-42"},
		{"tickets: []", "77-ENG-42", ""},
		{"tickets: [linear], ticket_prefixes: [eng-]", "ann/eng-42-x", "ENG-42"},
		{"tickets: [github], integration_branches: ['train/*']", "train/77", ""},
	} {
		p, err := policy.Parse([]byte("budgets: {" + test.keys + "}"))
		expect(t, "error", err, nil)
		expect(t, test.keys, p.Tickets.Find(test.branch), test.expected)
	}
}

func TestTickets_RejectsInvalidValues(t *testing.T) {
	for keys, expected := range map[string]string{
		"tickets: true":               "invalid value",
		"tickets: [linear]":           "lower case",
		"ticket_prefixes: [ENG-42]":   "invalid ticket prefix",
		"ticket_prefixes: 'ENG, OPS'": "invalid ticket prefix",
		"ticket_prefixes: ['-']":      "invalid ticket prefix",
	} {
		_, err := policy.Parse([]byte("budgets: {" + keys + "}"))
		expectError(t, keys, err, 1, expected)
	}
}
