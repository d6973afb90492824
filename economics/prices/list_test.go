package prices_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shopspring/decimal"

	"majordomus/economics/prices"
	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/usage"
)

const unpriced = "unpriced"

func parseList(section string) (*prices.List, error) {
	root, err := parse.YAML([]byte(section))
	if err != nil {
		return nil, err
	}
	var overrides prices.Overrides
	if err := overrides.UnmarshalYAML(root); err != nil {
		return nil, err
	}
	return prices.New(overrides)
}

// priceCase is a request and its expected cost. tokens defaults to 100,000 input tokens.
type priceCase struct {
	model, expected string
	tokens          usage.Tokens
	service         prices.Service
	at              string
	searchCount     uint32
	// isAssumed selects AssumeRate instead of FindRate.
	isAssumed bool
}

func assertCosts(t *testing.T, section string, cases ...priceCase) {
	t.Helper()
	list, err := parseList(section)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range cases {
		at, err := parse.Time(cmp.Or(test.at, "2027-01-02"))
		if err != nil {
			t.Fatal(err)
		}
		r := &usage.Request{
			Time: usage.NewInstant(at), Tokens: cmp.Or(test.tokens, usage.Tokens{Input: 100_000}), WebSearches: test.searchCount,
			Labels: &usage.Labels{Model: test.model, Tier: test.service.Tier, Speed: test.service.Speed, Region: test.service.Region},
		}
		actual := unpriced
		rate := list.FindRate(r)
		if test.isAssumed {
			rate = list.AssumeRate(r)
		}
		if rate != nil && rate.IsAssumed == test.isAssumed {
			actual = rate.ComputeCost(r.Tokens, int64(r.WebSearches)).String()
		}
		if actual != test.expected {
			t.Errorf("%+v: actual %s", test, actual)
		}
	}
}

func TestRate_PricesEachTokenKind(t *testing.T) {
	assertCosts(t, "",
		priceCase{model: "claude-opus-4-6", tokens: usage.Tokens{CacheWrite1h: 344_139}, expected: "3.44139"},
		priceCase{model: "claude-opus-4-6", tokens: usage.Tokens{CacheWrite: 344_139}, expected: "2.15086875"},
		priceCase{model: "claude-opus-4-6", tokens: usage.Tokens{CacheRead: 1_000_000, Output: 1000}, searchCount: 3, expected: "0.555"},
		priceCase{model: "claude-sonnet-5-6", tokens: usage.Tokens{CacheRead: 1_000_000}, expected: "0.1"},
		priceCase{model: "gpt-5.4", tokens: usage.Tokens{CacheWrite1h: 1}, expected: unpriced},
	)
}

func TestRate_LongPromptRateAppliesToWholeRequest(t *testing.T) {
	assertCosts(t, "",
		priceCase{model: "gpt-5.4", tokens: usage.Tokens{Input: 270_540, CacheRead: 7936, Output: 1000}, expected: "1.379168"},
		priceCase{model: "gpt-5.4", tokens: usage.Tokens{Input: 272_000, Output: 1000}, expected: "0.695"},
		priceCase{model: "gpt-5.4", tokens: usage.Tokens{Input: 272_001}, expected: "1.360005"},
		priceCase{model: "claude-sonnet-4-5", tokens: usage.Tokens{Input: 1, CacheWrite: 100_000, CacheWrite1h: 100_000}, expected: "1.950006"},
	)
}

func TestRate_UnlistedServiceIsUnpriced(t *testing.T) {
	assertCosts(t, "",
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "priority"}, expected: "0.5"},
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "priority"}, tokens: usage.Tokens{Input: 300_000}, expected: unpriced},
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "batch"}, expected: "0.125"},
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "Default"}, expected: "0.25"},
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "auto", Speed: "normal", Region: "global"}, expected: "0.25"},
		priceCase{model: "gpt-5.4", service: prices.Service{Tier: "scale"}, expected: unpriced},
		priceCase{model: "claude-opus-4-6", service: prices.Service{Speed: "turbo"}, expected: unpriced},
		priceCase{model: "claude-opus-4-6", service: prices.Service{Region: "eu"}, expected: unpriced},
		priceCase{model: "claude-opus-4-6", service: prices.Service{Speed: "standard", Region: "not_available"}, expected: "0.5"},
	)
}

func TestRate_AppliesKnownServiceMultipliers(t *testing.T) {
	assertCosts(t, "",
		priceCase{model: "claude-opus-4-6", service: prices.Service{Speed: "fast"}, expected: "3"},
		priceCase{model: "claude-opus-4-8", service: prices.Service{Speed: "fast"}, searchCount: 1, expected: "1.01"},
		priceCase{model: "claude-opus-4-8", service: prices.Service{Speed: "fast", Region: "us"}, expected: "1.1"},
		priceCase{model: "claude-opus-5-6", service: prices.Service{Speed: "fast"}, expected: unpriced},
		priceCase{model: "claude-opus-5-6", service: prices.Service{Region: "us"}, searchCount: 2, expected: "0.46"},
		priceCase{model: "eu.anthropic.claude-sonnet-5-6", searchCount: 1, expected: "0.23"},
		priceCase{model: "gpt-5.2", service: prices.Service{Tier: "priority"}, at: "2026-08-08", expected: "0.35"},
		priceCase{model: "o3", service: prices.Service{Tier: "priority"}, at: "2025-06-09", expected: unpriced},
	)
}

func TestAssumeRate_UsesHighestRateOfReferences(t *testing.T) {
	for _, test := range []priceCase{
		{model: "gpt-6.3-astra", expected: "1"},
		{model: "gpt-6.3-astra", tokens: usage.Tokens{Input: 300_000}, expected: "6"},
		{model: "gpt-6.3-astra", service: prices.Service{Tier: "priority"}, expected: "2"},
		{model: "gpt-6.3-luna", expected: "0.02"},
		{model: "claude-opus-99", expected: "0.4"},
		{model: "claude-sonnet-6", tokens: usage.Tokens{CacheWrite1h: 100_000}, expected: "0.4"},
		{model: "us.anthropic.claude-opus-6-v1:0", expected: "0.44"},
		{model: "claude-sonnet-4-5-20990101", expected: "0.3"},
		{model: "claude-newfamily-7", expected: "0.4"},
		{model: "codex-auto-review", expected: "1"},
		{model: "reseller/gpt-5.4", expected: "0.25"},
		{model: "claude-opus-5-6", service: prices.Service{Speed: "fast"}, searchCount: 1, expected: "2.41"},
		{model: "gpt-5.4", service: prices.Service{Tier: "scale"}, expected: "0.625"},
		{model: "gpt-5.4", service: prices.Service{Tier: "priority"}, tokens: usage.Tokens{Input: 300_000}, expected: "3.75"},
		{model: "gpt-5.4", tokens: usage.Tokens{CacheWrite1h: 100_000}, expected: "0.5"},
		{model: "house-model-2", expected: unpriced},
		{model: "gpt-oss:20b", expected: unpriced},
		{model: "reseller/", expected: unpriced},
		{model: "", expected: unpriced},
	} {
		test.isAssumed = true
		assertCosts(t, "", test)
	}
	assertCosts(t, "gpt-6.3-astra: {input: 30, output: 90, from: 2027-01-02}",
		priceCase{model: "gpt-6.4-astra", isAssumed: true, expected: "3"},
		priceCase{model: "gpt-6.3-astra", at: "2027-01-01", isAssumed: true, expected: "1"},
	)
}

func TestRate_MatchesRedactedAndFullResourceNames(t *testing.T) {
	const full, redacted = "arn:aws:bedrock:eu-west-1:123:application-inference-profile/a", "arn:aws:bedrock:eu-west-1::application-inference-profile/a"
	for _, key := range []string{full, redacted} {
		assertCosts(t, `"`+key+`": {alias: claude-opus-4-6}`, priceCase{model: full, expected: "0.5"}, priceCase{model: redacted, expected: "0.5"})
	}
}

func TestRate_ResolvesModelNames(t *testing.T) {
	for model, expected := range map[string]string{
		"claude-sonnet-4-5-20250929":                       "0.3",
		"Claude-Sonnet-4.5":                                "0.3",
		"anthropic/claude-sonnet-4-5[1m]":                  "0.3",
		"claude-sonnet-4-5@20250929":                       "0.3",
		"global.anthropic.claude-sonnet-4-5-20250929-v1:0": "0.3",
		"us.anthropic.claude-sonnet-4-5-20250929-v1:0":     "0.33",
		"us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0": unpriced,
		"arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0": "0.33",
		"arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc":                              unpriced,
		"claude-sonnet-4-50": unpriced, "claude-sonnet-4-5-turbo": unpriced, "claude-sonnet-4-5-20990101": unpriced,
		"gpt-5.4-ultra": unpriced, "o3x": unpriced, "reseller/gpt-5.4": unpriced, "": unpriced, "zzz": unpriced, "!": unpriced,
	} {
		assertCosts(t, "", priceCase{model: model, expected: expected})
	}
}

func TestRate_UsesPriceAtRequestTime(t *testing.T) {
	assertCosts(t, "",
		priceCase{model: "o3", at: "2025-06-09T23:59:59.999Z", expected: "1"},
		priceCase{model: "o3", at: "2025-06-10", expected: "0.2"},
		priceCase{model: "deepseek-chat", at: "2027-01-02T16:29:00Z", expected: "0.027"},
		priceCase{model: "deepseek-chat", at: "2027-01-02T16:30:00Z", expected: "0.0135"},
	)
}

func TestRate_OverridesTakePrecedence(t *testing.T) {
	assertCosts(t, `
mine:
  - {input: 20, output: 1, from: 2027-01-02}
  - {input: $10, output: 1, aliases: [Ours]}
  - {input: 60, output: 1, speed: fast}
late: {input: 10, output: 1, from: 2027-01-02}
free: {input: 0, output: 0}
gpt-5.4: {input: 1, output: 1, from: 2027-01-01}
claude-sonnet-4-5: {input: 1, output: 1}
o3: {alias: mine}
"arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc": {alias: claude-opus-4-6}`,
		priceCase{model: "mine", expected: "2"},
		priceCase{model: "ours", at: "2027-01-01", expected: "1"},
		priceCase{model: "mine", service: prices.Service{Speed: "fast"}, expected: "6"},
		priceCase{model: "mine", tokens: usage.Tokens{CacheRead: 1}, expected: unpriced},
		priceCase{model: "mine", searchCount: 1, expected: unpriced},
		priceCase{model: "late", at: "2027-01-01", expected: unpriced},
		priceCase{model: "free", expected: "0"},
		priceCase{model: "gpt-5.4", tokens: usage.Tokens{Input: 1_000_000}, expected: "1"},
		priceCase{model: "gpt-5.4", at: "2026-12-31", expected: "0.25"},
		priceCase{model: "claude-sonnet-4-5-20250929", expected: "0.1"},
		priceCase{model: "o3", expected: "2"},
		priceCase{model: "arn:aws:bedrock:eu-west-1:1:application-inference-profile/abc", expected: "0.5"},
	)
}

func TestOverrides_RejectsInvalidEntries(t *testing.T) {
	const rate = "{input: 1, output: 1}"
	for section, expected := range map[string]string{
		"a: " + rate + "\nA: " + rate:            `line 2: duplicate model "A"`,
		"a: {alias: b}\nb: {alias: a}":           "form a cycle",
		"a: {alias: gpt-5.44}":                   "write gpt-5.4",
		"a:\n  input: 1\n  outptu: 1":            `line 3: the price of a: unknown price key "outptu" | write output`,
		"a: {input: 1}":                          "requires input and output",
		"a: {input: -1, output: 1}":              "negative",
		"a: 3":                                   "no rates",
		"a: [" + rate + ", " + rate + "]":        "the same requests",
		"a: {input: 1, output: 1, above: 9}":     "up to 9 tokens",
		"a: {input: 1, output: 1, alias: o3}":    "both an alias and rates",
		"a: {input: 1, output: 1, from: 1/2/27}": "1/2/27",
	} {
		if _, err := parseList(section); err == nil || !strings.Contains(err.Error()+" | "+finding.WithLocation(err, "", 0).Fix, expected) {
			t.Errorf("%q: actual %#v, expected %s", section, err, expected)
		}
	}
}

func TestExplain_FindsEveryBuiltInModel(t *testing.T) {
	list, _ := parseList("")
	for _, model := range list.ListModels() {
		if explanation, ok := list.ExplainModel(model, 1_798_891_200_000); !ok || explanation.Model != model {
			t.Errorf("%s: %+v", model, explanation)
		}
	}
	if len(list.ListModels()) < 100 {
		t.Error(list.ListModels())
	}
}

func TestConformance_MatchesClaudeCodeEstimate(t *testing.T) {
	root := os.Getenv("MAJORDOMUS_CONFORMANCE")
	if root == "" {
		t.Skip("MAJORDOMUS_CONFORMANCE is not set")
	}
	var fixture struct {
		Requests []struct {
			Time   usage.Instant
			Model  string
			Status int
			Tokens map[string]int64
		}
	}
	data, err := os.ReadFile(filepath.Join(root, "agents", "claude-code", "truth.json"))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &fixture); err != nil {
		t.Fatal(err)
	}
	list, _ := parseList("")
	var total decimal.Decimal
	for _, served := range fixture.Requests {
		if n := served.Tokens; served.Status == 200 {
			tokens := usage.Tokens{Input: n["input"], CacheRead: n["cache_read"], CacheWrite: n["cache_write_5m"], CacheWrite1h: n["cache_write_1h"], Output: n["output"]}
			total = total.Add(list.FindRate(&usage.Request{Time: served.Time, Tokens: tokens, Labels: &usage.Labels{Model: served.Model}}).ComputeCost(tokens, 0))
		}
	}
	if total.String() != "0.541289335" {
		t.Error(total)
	}
}

func TestSeller_ReturnsBillingProvider(t *testing.T) {
	list, err := prices.New(prices.Overrides{"deployment": {Alias: "gpt-5.5"}})
	if err != nil {
		t.Fatal(err)
	}
	for model, expected := range map[string]string{
		"claude-sonnet-4-5-20250929": "anthropic", "claude-sonnet-5-6": "anthropic", "gpt-99": "openai", "deployment": "openai",
		"us.anthropic.claude-sonnet-4-5-20250929-v1:0": "aws", "claude-sonnet-4-5@20250929": "google", "house-model": "", "": "",
	} {
		if actual := list.FindSeller(model); actual != expected {
			t.Errorf("%q is sold by %q, expected %q", model, actual, expected)
		}
	}
}

func TestFingerprint_CoversEveryOverrideField(t *testing.T) {
	sectionByFingerprint := map[string]string{}
	for _, section := range []string{
		"", "a: {alias: o3}", "a: {alias: gpt-5.4}", "b: {alias: o3}",
		"a: {input: 1, output: 1}", "a: {input: 1, output: 2}", "a: {input: 1, output: 1, cache_read: 0}",
		"a: {input: 1, output: 1, aliases: [b]}", "a: {input: 1, output: 1, from: 2027-01-01}",
		"a: {input: 1, output: 1, tier: x}", "a: {input: 1, output: 1, speed: x}", "a: {input: 1, output: 1, region: x}",
		"a: [{input: 1, output: 1}, {input: 2, output: 2, above: 5}]", "a: [{input: 1, output: 1}, {input: 2, output: 2, above: 6}]",
	} {
		list, err := parseList(section)
		if err != nil {
			t.Fatal(err)
		}
		if other, exists := sectionByFingerprint[list.Fingerprint()]; exists {
			t.Errorf("%q and %q have the same fingerprint", section, other)
		}
		sectionByFingerprint[list.Fingerprint()] = section
		if reformatted, _ := parseList("# comment\n" + section); reformatted.Fingerprint() != list.Fingerprint() {
			t.Errorf("the fingerprint of %q depends on line numbers", section)
		}
	}
}
