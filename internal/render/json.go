package render

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
)

// WriteJSON writes document as indented JSON and a newline. The output is deterministic.
// A nil slice is written as [] and a nil map as {}.
func WriteJSON[T any](w io.Writer, document T) error {
	data, err := json.Marshal(document,
		jsontext.WithIndent("  "),
		json.Deterministic(true),
		// Paths and names from agents' logs can contain any bytes. Invalid ones become U+FFFD.
		jsontext.AllowInvalidUTF8(true),
		jsontext.EscapeForJS(true),
		// Keep the escape sequences that a MarshalJSON method has chosen.
		jsontext.PreserveRawStrings(true),
		// The ledger's types use omitempty for zero numbers and false, which v2 would write.
		jsonv1.OmitEmptyWithLegacySemantics(true),
	)
	if err != nil {
		return err
	}
	_, err = w.Write(append(data, '\n'))
	return err
}
