package attribution_test

import (
	"regexp"
	"strings"
	"testing"

	"majordomus/usage/attribution"
)

func TestTickets_FindsTheTicketOfEachTracker(t *testing.T) {
	tickets := attribution.Tickets{HasKeys: true, HasNumbers: true, Prefixes: []string{"ENG", "ES", "MY_APP"}}
	for expected, branches := range map[string]string{
		"77": `77 77-x 77_login 77-2fa feat/77-x ann/fix/77 77/cart hotfix/77-x issue-77-x issues/77 Issue77 ISSUE-77 GH-77 fix/#77
			claude/issue-77-20270105-1200 fix-issue-77 copilot/fix-77 fix-77-login 77-utf-8 77-UTF-8 77-go-1.27 12-issue-77`,
		"404":      "404-cart fix-404",
		"2027":     "2027-cart",
		"PAY-42":   "PAY-42 feat/PAY-42-x feat_PAY-42_x PAY-42-2 77-PAY-42 SHA-256-for-PAY-42 PAY-42-and-OPS-1 worktree-PAY-42",
		"ENG-42":   "ann/eng-42-title Eng-42 OPS-1-eng-42 release-notes-eng-42",
		"ES-6":     "ES-6-x",
		"MY_APP-3": "feat/my_app-3-x",
		"": `cart v2 patch-1 pay-42-x reeng-42 ENG-42x ENG-042 A-1 utf-8 UTF-8 feat/SHA-256 sha-256 ISO-8859-1 fix/CVE-2027-1234 GPT-5
			SHOP-2.1 eng-1.2 NOTES-2027-01-08 007-spec 2027-01-08-hotfix ann/2027-01-08 2027/12/25-x 2027-q1-plan 20270108-hotfix 1.2.3 1.x
			hotfix/1.2.3 15-0-stable 18-stable 3d-viewer 64-bit-build 77-404-page sprint/12 phase/2-setup pr/77 node/22
			fix-404-page fix-2-typos fix-2027-01-08 quick-fix-2 copilot/fix-12345678-ab12-4c3d release/77 release/2027.1 release/ENG-42
			dependabot/npm_and_yarn/eng-42 dependabot/docker/77-slim renovate/22-x gh-readonly-queue/main/pr-77-abc 七-77`,
	} {
		for branch := range strings.FieldsSeq(branches) {
			if actual := tickets.Find(branch); actual != expected {
				t.Errorf("%s: actual %q, expected %q", branch, actual, expected)
			}
		}
		if actual := tickets.IsName(expected); actual != (expected != "") {
			t.Errorf("IsName(%q) = %v", expected, actual)
		}
	}
}

func TestTickets_AppliesOnlyEnabledRules(t *testing.T) {
	isDevelop := func(branch string) bool { return strings.HasPrefix(branch, "develop/") }
	for _, test := range []struct {
		tickets          attribution.Tickets
		branch, expected string
	}{
		{attribution.Tickets{}, "77-ENG-42", ""},
		{attribution.Tickets{HasNumbers: true}, "77-ENG-42", "77"},
		{attribution.Tickets{HasKeys: true}, "77-x", ""},
		{attribution.Tickets{Prefixes: []string{"ENG"}}, "OPS-1", ""},
		{attribution.Tickets{HasNumbers: true, IsIntegrationBranch: isDevelop}, "develop/77", ""},
	} {
		if actual := test.tickets.Find(test.branch); actual != test.expected {
			t.Errorf("%s with %+v: actual %q, expected %q", test.branch, test.tickets, actual, test.expected)
		}
	}
}

func TestTicketPattern_NamesTheTaskByItsIDGroup(t *testing.T) {
	for _, test := range []struct{ pattern, branch, expected string }{
		{`bug(?P<id>\d+)`, "fix/bug77-PAY-1", "77"},
		{`bug\d+`, "fix/bug77", "BUG77"},
		{`bug(?P<id>\d+)|case(?P<id>\d+)`, "case5", "5"},
		{`bug(?P<id>\d+)|t\d+`, "t5", "T5"},
		{`^(?P<id>[a-z]+-\d+-\d+)/`, "ab-1-2/cart", "AB-1-2"},
		{`(?i)bug(?P<id>\d+)`, "BUG77", "77"},
	} {
		namer := attribution.TaskResolver{Tickets: attribution.Tickets{HasKeys: true, Pattern: attribution.NewTicketPattern(regexp.MustCompile(test.pattern))}}
		// Commands print the task's name and take it back as an argument.
		for _, actual := range []string{namer.ResolveBranch(test.branch).Name, namer.ResolveName(test.branch).Name, namer.ResolveName(test.expected).Name} {
			if actual != test.expected || !namer.Tickets.IsName(actual) {
				t.Errorf("%s in %s: actual %q, expected the ticket name %q", test.pattern, test.branch, actual, test.expected)
			}
		}
	}
}
