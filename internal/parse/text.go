// Package parse parses user-written input: text, amounts, times, YAML and CSV tables.
// All other packages use it for such input, so that they accept the same notations.
//
// Its errors are *finding.Error. It rejects ambiguous values.
package parse

import (
	"io"
	"regexp"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"majordomus/internal/finding"
)

// NewTextReader decodes r to UTF-8 according to its byte order mark. Without one, the bytes are unchanged.
func NewTextReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// DecodeText is [NewTextReader] for a file in memory.
func DecodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// compileLazily defers compiling pattern until its first use, to keep startup fast.
func compileLazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func newLineError(line int, message, fix string) *finding.Error {
	return &finding.Error{Line: line, Message: message, Fix: fix}
}
