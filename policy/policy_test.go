package policy_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"majordomus/internal/finding"
	"majordomus/policy"
	"majordomus/usage"
	"majordomus/usage/agents"
)

func mustParse(t testing.TB, text string) *policy.Policy {
	t.Helper()
	p, err := policy.Parse([]byte(text), agents.ListNamesWithLogs()...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func readFixture(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func expect[T comparable](t testing.TB, label string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: actual %v, expected %v", label, actual, expected)
	}
}

// expectError checks the line of err, and that its message or fix contains phrase.
func expectError(t *testing.T, input string, err error, line int, phrase string) {
	t.Helper()
	problem, ok := errors.AsType[*finding.Error](err)
	if !ok || problem.Line != line || problem.Fix == "" || !strings.Contains(problem.Message+" | "+problem.Fix, phrase) {
		t.Errorf("%q: actual %#v, expected %q on line %d", input, err, phrase, line)
	}
}

// formatLimits appends "!" to a mode that the limit's block sets.
func formatLimits(limits []policy.Limit) string {
	var words []string
	for _, limit := range limits {
		word := fmt.Sprintf("%s=%s/%s", limit.Name, limit.Max, limit.Mode)
		if limit.HasOwnMode {
			word += "!"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestParse_DecodesEverySection(t *testing.T) {
	p := mustParse(t, readFixture(t, "policy.yaml"))
	routine, _ := p.ResolveProfileLimits("routine")
	expect(t, "routine", formatLimits(routine), "max_fresh_tokens=500000/refuse! max_cost_usd=2/refuse! max_duration=5400/refuse!")
	expect(t, "line", routine[0].Line, 8)
	expect(t, "change", formatLimits(p.ChangeLimits), "change.max_cost_usd=100/warn")
	expect(t, "session", formatLimits(p.SessionLimits), "session.max_cost_usd=40/warn")
	expect(t, "team", formatLimits(p.GlobalLimits), "api.daily_usd=50/warn global.daily_usd=200/warn global.monthly_usd=3000/warn")
	expect(t, "scope's billing", *p.GlobalLimits[0].Billing, usage.Metered)
	expect(t, "global's billing", p.GlobalLimits[1].Billing, nil)
	expect(t, "month", p.GlobalLimits[2].Window, 720*time.Hour)
	expect(t, "ratio", fmt.Sprint(p.Ratios), "[{coordination implementation 0.5 5 warn false 15}]")
	expect(t, "key", p.Tickets.Find("fix/proj-12-x"), "PROJ-12")
	expect(t, "branch", p.ResolveBranchProfile("docs/api/auth"), "routine")
	expect(t, "other branch", p.ResolveBranchProfile("my-docs/x"), "implementation")
	expect(t, "integration", p.IsIntegrationBranch("develop") && p.IsIntegrationBranch("release/1.2") && !p.IsIntegrationBranch("developer"), true)
	expect(t, "grace", p.GracePeriod, 2*time.Hour)
	expect(t, "unsure", p.UnsureMode, policy.Warn)
	expect(t, "billing", p.Billing["claude-code"], usage.Subscription)
	expect(t, "approvers", len(p.Approvers["ana"].Keys), 1)
	expect(t, "reviewed", p.IsReviewed, true)
	expect(t, "alert", p.AlertTier, policy.Destructive)
	llm := p.FindClass("llm.eval")
	deploy := p.FindClass("deploy.prod")
	expect(t, "class", formatLimits(llm.Limits), "daily_usd=20/warn per_action_usd=2/warn")
	expect(t, "per action", llm.Limits[1].IsPerAction && !llm.Limits[0].IsPerAction, true)
	expect(t, "request limits", [2]int{deploy.MaxPending, deploy.RequestsPerHour}, [2]int{2, 6})
	expect(t, "counter window", p.FindMaxCounterWindow(), 24*time.Hour)
	expect(t, "findings", len(p.Findings), 0)
}

func TestParse_AcceptsValidFiles(t *testing.T) {
	for text, expected := range map[string]policy.Mode{
		"":                       policy.Warn,
		"# nothing\n":            policy.Warn,
		"budgets:\nrules:\n":     policy.Warn,
		"budgets: {mode: off}":   policy.Off,
		"budgets: {mode: false}": policy.Off,
		"\ufeffversion: '1'\r\nbudgets:\r\n  mode: REFUSE\r\n":                      policy.Refuse,
		"budgets:\n  profiles:\n    implementation:\n  global:\n  scopes: {api: }":  policy.Warn,
		"profiles: {default: a, checkpoint_interval_default: 15m}":                  policy.Warn,
		"session: {briefing: true}\nroles: []\nprojects: 1\nbuilding: 2\ndisk: big": policy.Warn,
		"llm: {max_tokens: 4096}\nbenchmark: {budget: {doctor_ms: 3}}":              policy.Warn,
		"x: &small {max_tokens: 1M}\nbudgets: {profiles: {default: *small}}":        policy.Warn,
		"x: &small {max_cost_usd: 1}\nbudgets: {profiles: {default: {<<: *small}}}": policy.Warn,
		"budgets: {integration_branches: develop}":                                  policy.Warn,
	} {
		if p, err := policy.Parse([]byte(text)); err != nil || p.Mode != expected {
			t.Errorf("%q: actual %v, %v; expected mode %s", text, p, err, expected)
		}
	}
}

func TestParse_RejectsInvalidFiles(t *testing.T) {
	const profile = "budgets:\n  profiles:\n    implementation:\n      "
	for _, test := range []struct {
		text   string
		line   int
		phrase string
	}{
		{"budget: {}", 1, `did you mean "budgets"`},
		{"Budgets: {}", 1, `did you mean "budgets"`},
		{"a: 1\nbudgtes: {}", 2, `did you mean "budgets"`},
		{"rule: []", 1, `did you mean "rules"`},
		{"class: {}", 1, `did you mean "classes"`},
		{"pricing: {}", 1, `did you mean "prices"`},
		{"budgets:\nmode: refuse", 2, "indent it under budgets"},
		{"budgets:\nglobal: {daily_usd: 1}", 2, "indent it under budgets"},
		{"budgets:\nsession: {max_tokens: 1}", 2, "has no effect"},
		{"max_tokens: 5", 1, "has no effect"},
		{"routine:\n  max_cost_usd: 5", 2, "has no effect"},
		{"profiles:\n  implementation: {max_tokens: 5}", 2, "budgets.profiles"},
		{"profiles:\n  implementation: {max_token: 5}", 2, "budgets.profiles"},
		{"profiles: {dfeault: a}", 1, `did you mean "default"`},
		{"budgets:\n  max_tokens: 5", 2, "unknown key"},
		{"budgets:\n  profiles:\n    routine:\n    max_tokens: 5", 4, "is not under a profile"},
		{"budgets:\n  profiles:\n    implmentation: {max_tokens: 5}", 3, "misspelt"},
		{"budgets: {profiles: {a: {}, A: {}}}", 1, "twice"},
		{profile + "max_token: 5", 4, `did you mean "max_tokens"`},
		{profile + "daily_usd: 5", 4, "unknown key"},
		{profile + "max_tokens:", 4, "has no value"},
		{profile + "max_tokens: ''", 4, "has no value"},
		{profile + "max_tokens: -1", 4, "negative"},
		{profile + "max_tokens: $5", 4, "dollar amount"},
		{profile + "max_tokens: [1]", 4, "single value"},
		{profile + "max_tokens:5", 3, "space after each colon"},
		{profile + "max_cost_usd: 0.0000001", 4, "six decimal places"},
		{profile + "max_duration: 90", 4, "invalid duration"},
		{profile + "{max_cost_usd: 1,500}", 4, "comma ends the value"},
		{"version: 3\nbudget: 1", 1, "upgrade"},
		{"budgets: {mode: true}", 1, "warn, refuse or off"},
		{"budgets: {mode: }", 1, "has no value"},
		{"budgets: {task_pattern: '('}", 1, "RE2"},
		{"budgets: {task_pattern: '[0-9]*'}", 1, "every branch"},
		{"budgets: {scopes: {global: {daily_usd: 1}}}", 1, "invalid scope name"},
		{"budgets: {global: {billing: free}}", 1, "billing mode"},
		{"budgets: {ratios: [{profile: a, of: b}]}", 1, "has no at_most"},
		{"budgets: {branches: [{match: '[', profile: a}]}", 1, "branch pattern"},
		{"approvers: {ana: hunter2}", 1, "SSH public key"},
		{"approvers: {ana: }", 1, "has no key"},
		{"approvals: none", 1, "independent or reviewed"},
		{"classes: {deploy*: {}}", 1, "class pattern"},
		{"classes: {a: {daily_usd: 1}}", 1, "unknown key"},
		{"classes: {a: {limits: {max_pending: 0}}}", 1, "between 1 and"},
		{"rules: [{id: a, class: b}]", 1, "has no conditions"},
		{"rules: [{id: a, class: b, counter: n}]", 1, "has no limit"},
		{"rules:\n- {id: a, class: b, after: c}\n- {id: a, class: b, after: c}", 3, "already has the id"},
		{"risk: {alert_at: high}", 1, "destructive"},
		{"prices:\n  my-model: {inptu: 3, output: 15}", 2, "input"},
		{"- a", 1, "not a mapping"},
		{"classes: {a: {}, A: {}}", 1, "twice"},
		{"rules: [{id: a, class: b, window: 1h}]", 1, "has no counter"},
		{"budgets: {}\n# caf\xe9\n", 0, "UTF-8"},
	} {
		_, err := policy.Parse([]byte(test.text))
		expectError(t, test.text, err, test.line, test.phrase)
	}
}

func TestProfileLimits_InheritFromDefault(t *testing.T) {
	const both = "implementation: {max_tokens: 1}, routine: {max_tokens: 2, mode: refuse}"
	for _, test := range []struct {
		profiles, requested, expected string
		findingCount                  int
	}{
		{both, "", "implementation warn max_tokens=1/warn", 0},
		{both, "research", "implementation warn max_tokens=1/warn", 0},
		{both, "Routine", "routine refuse max_tokens=2/refuse!", 0},
		{both + ", spike: {}", "spike", "spike warn ", 0},
		{both + ", strict: {mode: refuse}", "strict", "implementation refuse max_tokens=1/refuse!", 0},
		{"default: {max_tokens: 3, mode: refuse}", "implementation", "default refuse max_tokens=3/refuse!", 0},
		{"default: {max_tokens: 3}, " + both, "", "default warn max_tokens=3/warn", 0},
		{"routine: {max_tokens: 2}", "", "implementation warn ", 1},
		{"routine: {max_tokens: 2}, implementation: {}", "", "implementation warn ", 0},
	} {
		p := mustParse(t, "budgets: {profiles: {"+test.profiles+"}}")
		limits, from := p.ResolveProfileLimits(test.requested)
		expect(t, test.profiles+" for "+test.requested, fmt.Sprint(from, " ", p.ResolveProfileMode(test.requested), " ", formatLimits(limits)), test.expected)
		expect(t, test.profiles+" finding count", len(p.Findings), test.findingCount)
	}
	_, from := mustParse(t, "profiles: {default: routine}\nbudgets: {profiles: {"+both+"}}").ResolveProfileLimits("research")
	expect(t, "named default", from, "routine")
}

func TestParse_IgnoresSectionsOfOtherTools(t *testing.T) {
	data := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if data == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	text, err := os.ReadFile(filepath.Join(data, "plans", "prismatic", policy.Path))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "findings", len(mustParse(t, string(text)).Findings), 0)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(readFixture(f, "policy.yaml")))
	f.Add([]byte("budgets: {profiles: {default: {max_tokens: 1}}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := policy.Parse(data)
		if problem, ok := errors.AsType[*finding.Error](err); err != nil && (!ok || problem.Fix == "") {
			t.Fatalf("the error has no fix: %v", err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	text := readFixture(b, "policy.yaml")
	for b.Loop() {
		mustParse(b, text)
	}
}

func TestParse_TrimsCurlyQuotes(t *testing.T) {
	p := mustParse(t, "budgets:\n  task_pattern: ‘PROJ-[0-9]+’\n  profiles:\n    „routine“: {max_tokens: “5k”}\n"+
		"  branches:\n    - {match: “docs/*”, profile: “routine”}\n")
	limits, _ := p.ResolveProfileLimits(p.ResolveBranchProfile("docs/a"))
	expect(t, "limits", len(limits), 1)
	expect(t, "key", p.Tickets.Find("a/PROJ-12"), "PROJ-12")

	exemption := policy.Exemption{Task: "a", Author: "“b”", Reason: "“as agreed”", GrantedAt: 1798884000001, ExpiresAt: 1798885000000}
	decoded, err := policy.ParseExemption("e.yaml", exemption.Marshal())
	if err != nil || decoded.Author != exemption.Author || decoded.Reason != exemption.Reason {
		t.Errorf("was decoded as %+v, %v", decoded, err)
	}
}

func TestParse_RejectsMistakesThatDisableLimits(t *testing.T) {
	for text, phrase := range map[string]string{
		"\npolicy:\n  budgets:\n    mode: refuse":           "is under policy",
		"budgets:\n  integration_branches: develop,release": "invalid branch pattern",
		"billing:\n  claude-cod: metered":                   `did you mean "claude-code"`,
		"billing:\n  Gemini: metered":                       `did you mean "gemini-cli"`,
		"budgets: {}\n“budgets”: {}":                        "already set",
	} {
		_, err := policy.Parse([]byte(text), agents.ListNamesWithLogs()...)
		expectError(t, text, err, 2, phrase)
	}
	p := mustParse(t, "context:\n  budgets: {lines: 300}\nbilling: {cody: metered, codex: metered, coder: local}\nbudgets:\n  profiles: {implementation: {}, routine: {}}")
	expect(t, "misspelling", p.SuggestProfile("routnie"), "routine")
	expect(t, "an entry", p.SuggestProfile("Routine"), "")
	expect(t, "another profile", p.SuggestProfile("research"), "")
}

func TestPaused_RequiresEveryModeOff(t *testing.T) {
	for text, expected := range map[string]bool{
		"": false,
		"budgets: {mode: off, global: {daily_usd: 1}, profiles: {a: {mode: off}}}":    true,
		"budgets: {mode: off, global: {daily_usd: 1, mode: warn}}":                    false,
		"budgets: {mode: off, profiles: {a: {mode: refuse}}}":                         false,
		"budgets: {mode: off, ratios: [{profile: a, of: b, at_most: 1, mode: warn}]}": false,
		"budgets: {mode: off}\nclasses: {a: {limits: {daily_usd: 1, mode: refuse}}}":  false,
	} {
		expect(t, text, mustParse(t, text).IsPaused(), expected)
	}
}
