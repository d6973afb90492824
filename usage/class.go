package usage

import "github.com/shopspring/decimal"

// Class is the provenance of a value. Values of different classes are displayed
// separately and never added: adding them is a compile error.
type Class interface {
	Reported | Estimated | Assumed | Billed | Committed
	Name() ClassName
}

// ClassName is the name of a class in command output.
type ClassName string

type (
	// Reported is the class of tokens that the provider counted.
	Reported struct{}
	// Estimated is the class of dollars computed from a price list, and of approximated tokens.
	Estimated struct{}
	// Assumed is the class of dollars computed from the rates of similar models, for requests with no listed rate.
	Assumed struct{}
	// Billed is the class of dollars from a bill or a gateway.
	Billed struct{}
	// Committed is the class of dollars declared when an action was authorised.
	Committed struct{}
)

// Name returns "reported".
func (Reported) Name() ClassName { return "reported" }

// Name returns "estimated".
func (Estimated) Name() ClassName { return "estimated" }

// Name returns "assumed".
func (Assumed) Name() ClassName { return "assumed" }

// Name returns "billed".
func (Billed) Name() ClassName { return "billed" }

// Name returns "committed".
func (Committed) Name() ClassName { return "committed" }

// Dollars is an exact amount of one class. The zero value means no data, which differs from $0.
type Dollars[C Class] struct {
	amount decimal.Decimal
	known  bool
}

// NewDollars returns amount with class C.
func NewDollars[C Class](amount decimal.Decimal) Dollars[C] { return Dollars[C]{amount, true} }

// Plus adds an amount of the same class.
func (d Dollars[C]) Plus(other Dollars[C]) Dollars[C] {
	return Dollars[C]{d.amount.Add(other.amount), d.known || other.known}
}

// Amount returns the amount, and false if there is no data.
func (d Dollars[C]) Amount() (decimal.Decimal, bool) { return d.amount, d.known }

// MarshalJSON encodes d as null, or as a string with at most six decimal places.
func (d Dollars[C]) MarshalJSON() ([]byte, error) {
	if !d.known {
		return []byte("null"), nil
	}
	return []byte(`"` + d.amount.Round(6).String() + `"`), nil
}

// UnmarshalJSON decodes the result of [Dollars.MarshalJSON].
func (d *Dollars[C]) UnmarshalJSON(data []byte) error {
	var decoded decimal.NullDecimal
	err := decoded.UnmarshalJSON(data)
	*d = Dollars[C]{decoded.Decimal, decoded.Valid}
	return err
}

// TokenTotal is the token total of one class and the number of requests in it.
type TokenTotal[C Class] struct {
	Tokens       Tokens
	RequestCount int
}
