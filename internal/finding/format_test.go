package finding_test

import (
	"testing"

	"majordomus/internal/finding"
)

func TestFormatFunctions_ReturnExpectedText(t *testing.T) {
	keys := []string{"max_tokens", "mode"}
	for _, test := range []struct{ actual, expected string }{
		{finding.FormatCommand("a", "b c", "$(d)", "e\nf"), `a 'b c' '$(d)' 'e f'`},
		{finding.Sanitize("a\x1b[2J\u202e\xff\tb"), "a\ufffd[2J\ufffd\ufffd b"},
		{finding.FindClosest("Max_Token", keys), "max_tokens"},
		{finding.FindClosest("mdoe", keys), "mode"},
		{finding.FindClosest("title", keys), ""},
		{finding.FormatThousands("-123456.7891"), "-123,456.7891"},
		{finding.FormatCount(1200, "request"), "1,200 requests"},
		{finding.WithLocation(finding.WithLocation(finding.Errorf("bad"), "", 3), "a.yaml", 9).Error(), "a.yaml:3: bad"},
	} {
		if test.actual != test.expected {
			t.Errorf("actual %q, expected %q", test.actual, test.expected)
		}
	}
}
