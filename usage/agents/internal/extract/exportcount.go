package extract

import (
	"bytes"
	"strconv"
)

// Count is a token count in an export. Tools that convert JSON also write it as 10.0 or "10".
type Count int64

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (c *Count) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	digits := bytes.TrimSuffix(bytes.Trim(text, `"`), []byte(".0"))
	count, err := strconv.ParseInt(string(digits), 10, 64)
	*c = Count(count)
	return err
}
