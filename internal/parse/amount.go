package parse

import (
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
)

const (
	// maxAmount is the maximum in any unit. It is small enough that a sum of many counts fits in 64 bits.
	maxAmount      = 1_000_000_000_000
	maxExponent    = 100
	maxAmountBytes = 128
)

var (
	// A space or a comma is valid only between groups of three digits, so "1 5" and "1,5" are not 15.
	amountPattern = compileLazily(`^\+?(?:us\$|usd|\$)? *` +
		`((?:\d+(?:_\d+)*|[1-9]\d{0,2}(?:[, '’]\d{3})+)(?:\.\d*)?|\.\d+)` +
		`(e[-+]?\d{1,4})? *([kmb]?) *(?:us\$|usd|\$)?$`)
	ambiguousPointPattern = compileLazily(`^[1-9]\d{0,2}\.\d{3}$`)
	ambiguousCommaPattern = compileLazily(`^\D*\d{1,3},\d{3} *[kmb]`)
	negativePattern       = compileLazily(`(?i)^((?:us\$|usd|\$)? *)(?:[-−] *(.+)|\((.+)\)|(.+)-)$`)
)

// Amount parses a non-negative number without rounding: 2000000, 2_000_000,
// 2,000,000, 2M, 500k, 0.10, $25 or 25 USD. The decimal separator is a point.
func Amount(text string) (decimal.Decimal, error) {
	amount, err := SignedAmount(text)
	if amount.IsNegative() {
		return decimal.Zero, newNegativeError(text)
	}
	return amount, err
}

// SignedAmount is [Amount] that also accepts a negative number: -1.50, -$1.50, $-1.50, 1.50- or (1.50).
func SignedAmount(text string) (decimal.Decimal, error) { return parseSignedAmount(text, text) }

func newNegativeError(text string) error {
	return finding.Errorf("%.40q is negative", text).WithFix("write zero or more")
}

// parseSignedAmount parses number. Its errors quote original, which is the text before normalization.
func parseSignedAmount(number, original string) (decimal.Decimal, error) {
	number = strings.Join(strings.Fields(strings.ToLower(number)), " ")
	if len(number) > maxAmountBytes {
		return decimal.Zero, finding.Errorf("%.40q is too long for an amount", original).WithFix("write a number such as 25, 0.10, 500k or 2M")
	}
	negativeParts := negativePattern().FindStringSubmatch(number)
	if negativeParts != nil {
		number = strings.Join(negativeParts[1:], "")
	}
	parts := amountPattern().FindStringSubmatch(number)
	switch {
	case parts == nil && strings.ContainsAny(number, "€£¥₹"):
		return decimal.Zero, finding.Errorf("%.40q is not in US dollars", original).WithFix("convert it to US dollars")
	case parts == nil && findDecimalSeparator(number) == ',':
		return decimal.Zero, finding.Errorf("%.40q is not written with a decimal point", original).
			WithFix("write decimals with a point and thousands with a comma, as in 1,234.5")
	case parts == nil:
		return decimal.Zero, finding.Errorf("invalid amount %.40q", original).WithFix("write a number such as 25, 0.10, 500k or 2M")
	case parts[3] != "" && ambiguousCommaPattern().MatchString(number):
		return decimal.Zero, finding.Errorf("the comma in %.40q could be a thousands or decimal separator", original).WithFix("write it as 1500k or 1.5M")
	}
	digits := strings.Join(strings.FieldsFunc(parts[1], func(r rune) bool { return strings.ContainsRune("_, '’", r) }), "")
	amount, err := decimal.NewFromString(digits + parts[2])
	switch {
	case err == nil && amount.IsZero(): // some exports write zero as 0E-6176
		return decimal.Zero, nil
	case amount.Exponent() < -maxExponent || amount.Exponent() > maxExponent:
		return decimal.Zero, finding.Errorf("the exponent of %.40q is out of range", original).WithFix("write the number without an exponent")
	case parts[3] != "":
		amount = amount.Shift(3 * int32(1+strings.Index("kmb", parts[3])))
	}
	if err != nil || amount.GreaterThan(decimal.NewFromInt(maxAmount)) {
		return decimal.Zero, finding.Errorf("%.40q is too large", original).WithFix("write at most 1,000,000,000,000")
	}
	if negativeParts != nil {
		amount = amount.Neg()
	}
	return amount, nil
}

// Count parses an [Amount] that must be an integer, such as a token count.
func Count(text string) (int64, error) {
	if strings.Contains(text, ".") && ambiguousPointPattern().MatchString(strings.TrimSpace(text)) {
		return 0, finding.Errorf("the point in %q could be a thousands or decimal separator", text).WithFix("write the count without a point")
	}
	return parseCount(text, text)
}

func parseCount(number, original string) (int64, error) {
	if count, err := strconv.ParseInt(number, 10, 64); err == nil && count >= 0 && count <= maxAmount {
		return count, nil // fast path for nearly every cell of a large export
	}
	amount, err := parseSignedAmount(number, original)
	switch {
	case err != nil:
		return 0, err
	case amount.IsNegative():
		return 0, newNegativeError(original)
	case strings.ContainsAny(number, "$uU"):
		return 0, finding.Errorf("%.40q is a dollar amount, expected a count", original).WithFix("write a count such as 500k or 2M")
	case !amount.IsInteger():
		return 0, finding.Errorf("%.40q is not an integer", original).WithFix("write a count such as 1500 or 2M")
	}
	return amount.IntPart(), nil
}
