// Package schematest validates the program's JSON output in tests.
package schematest

import (
	"bytes"
	"encoding/json"
	"fmt"

	"majordomus/schemas"
)

// CheckJSON validates document against the schema called name.
func CheckJSON(name string, document []byte) error {
	schema, err := schemas.Compile(name)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	if len(bytes.TrimSpace(document[decoder.InputOffset():])) > 0 {
		return fmt.Errorf("text follows the JSON document at byte %d", decoder.InputOffset())
	}
	return schema.Validate(value)
}
