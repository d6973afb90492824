package extract

import (
	"strings"

	"majordomus/usage"
)

// RedactResponseID returns the ledger's form of a response ID: id, or its digest if it may be an e-mail address, a path or text.
func RedactResponseID(id string) string {
	isUnsafe := func(r rune) bool { return r <= ' ' || r > '~' || r == '@' || r == '/' || r == '\\' }
	if len(id) > usage.MaxNameBytes || strings.ContainsFunc(id, isUnsafe) {
		return usage.NewKey("response", id).String()
	}
	return strings.Clone(id)
}
