package policy

import (
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// Measure is the quantity that a limit applies to.
type Measure string

// The measures.
const (
	// Tokens counts every kind of token.
	Tokens Measure = "tokens"
	// FreshTokens counts all tokens except cache reads.
	FreshTokens  Measure = "fresh_tokens"
	OutputTokens Measure = "output_tokens"
	Dollars      Measure = "usd"
	// Duration counts seconds.
	Duration Measure = "duration"
	Actions  Measure = "actions"
)

// decimalPlaces is the precision of money and counters.
const decimalPlaces = 6

// Parse parses a user-written amount, such as 2M, $0.10 or 1h30m.
func (m Measure) Parse(text string) (decimal.Decimal, error) {
	switch m {
	case Dollars:
		amount, err := parse.Amount(text)
		if err == nil && !amount.Equal(amount.Truncate(decimalPlaces)) {
			return decimal.Zero, finding.Errorf("%.40q has more than six decimal places", text).WithFix("round it to six places")
		}
		return amount, err
	case Duration:
		duration, err := parse.Duration(text)
		return decimal.New(duration.Round(time.Millisecond).Milliseconds(), -3), err
	}
	count, err := parse.Count(text)
	return decimal.NewFromInt(count), err
}

// Format formats amount for display, such as 190,790, $0.23 or 1h30m. Dollars
// are rounded to cents, unless the amount is less than one cent.
func (m Measure) Format(amount decimal.Decimal) string {
	switch {
	case amount.IsNegative():
		return "-" + m.Format(amount.Neg())
	case m == Duration:
		return formatSeconds(amount)
	case m != Dollars:
		return finding.FormatThousands(amount.String())
	case amount.IsPositive() && amount.LessThan(decimal.New(1, -2)):
		return "$" + m.FormatExact(amount)
	}
	return "$" + finding.FormatThousands(amount.StringFixed(2))
}

// FormatExact formats amount so that [Measure.Parse] returns it unchanged. An amount
// with more precision than a limit can have is rounded up.
func (m Measure) FormatExact(amount decimal.Decimal) string {
	switch m {
	case Dollars:
		return amount.RoundCeil(decimalPlaces).String()
	case Duration:
		return formatSeconds(amount)
	}
	return amount.Ceil().String()
}

func formatSeconds(seconds decimal.Decimal) string {
	var text strings.Builder
	rest := seconds.RoundCeil(3)
	for _, unit := range []struct {
		name    string
		seconds int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}} {
		count, remainder := rest.QuoRem(decimal.NewFromInt(unit.seconds), 0)
		if !count.IsZero() {
			text.WriteString(count.String() + unit.name)
		}
		rest = remainder
	}
	if !rest.IsZero() || text.Len() == 0 {
		text.WriteString(rest.String() + "s")
	}
	return text.String()
}
