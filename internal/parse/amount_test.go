package parse_test

import (
	"strings"
	"testing"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

func TestAmount_ParsesOrExplains(t *testing.T) {
	for text, expected := range map[string]string{
		"2000000": "2000000", "2_000_000": "2000000", "2,000,000": "2000000", "2 000 000": "2000000", "2M": "2000000", "2e6": "2000000",
		"1.5k": "1500", "0.10": "0.1", ".5": "0.5", "$25": "25", " 25 USD ": "25", "0E-6176": "0", "010": "10",
		"": "invalid amount", "1 5": "invalid amount", "0x10": "invalid amount", ".inf": "invalid amount", "1,5": "decimal point",
		"1,500k": "thousands or decimal separator", "€5": "US dollars", "-1": "negative", "(1)": "negative", "1e13": "too large", "1e999": "out of range",
		strings.Repeat("9", 100): "too large", strings.Repeat("1", 1<<20): "too long",
	} {
		amount, err := parse.Amount(text)
		if err == nil && amount.String() != expected || err != nil && (!strings.Contains(err.Error(), expected) || !strings.Contains(expected, " ") && expected != "negative") {
			t.Errorf("%.40q: actual %s, %v, expected %s", text, amount, err, expected)
		}
	}
}

func TestCount_RejectsFractionsAndMoney(t *testing.T) {
	for _, text := range []string{"1.5", "1.000", "$5", "5 usd", "-1"} {
		if count, err := parse.Count(text); err == nil {
			t.Errorf("%q was parsed as %d", text, count)
		}
	}
}

func FuzzAmount(f *testing.F) {
	for _, text := range []string{"$1,234.5", "2_000k", "(1.5e3 usd)", "1’000-"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := parse.SignedAmount(text)
		if err != nil {
			if finding.WithLocation(err, "", 0).Fix == "" {
				t.Fatalf("the error has no fix: %v", err)
			}
			return
		}
		if reparsed, err := parse.SignedAmount(amount.String()); err != nil || !reparsed.Equal(amount) {
			t.Fatalf("%q is %s, which is parsed again as %s, %v", text, amount, reparsed, err)
		}
	})
}
