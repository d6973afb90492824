package render

import (
	"strings"
	"testing"
)

func TestWriteJSON_KeepsTheDocumentedEncoding(t *testing.T) {
	type optionalFields struct {
		Count   int  `json:"count,omitempty"`
		Enabled bool `json:"enabled,omitempty"`
	}
	testCases := map[string]struct {
		document any
		expected string
	}{
		"nil slice":          {[]string(nil), `[]`},
		"nil map":            {map[string]int(nil), `{}`},
		"sorted keys":        {map[string]int{"c": 3, "a": 1, "b": 2}, "{\n  \"a\": 1,\n  \"b\": 2,\n  \"c\": 3\n}"},
		"omitted zero":       {optionalFields{}, `{}`},
		"unescaped HTML":     {"<a> & b", `"<a> & b"`},
		"control characters": {"\x1b[31m\u2028", `"\u001b[31m\u2028"`},
		"invalid UTF-8":      {"a\xffb", "\"a\ufffdb\""},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var actual strings.Builder
			if err := WriteJSON(&actual, testCase.document); err != nil {
				t.Fatal(err)
			}
			if actual.String() != testCase.expected+"\n" {
				t.Errorf("expected %q and a newline, actual %q", testCase.expected, actual.String())
			}
		})
	}
}
