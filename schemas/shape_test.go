package schemas

import (
	"encoding/json"
	"slices"
	"testing"

	"majordomus/internal/parse"
)

// A keyword such as pattern or minItems would distinguish two values that have the same shape.
func TestShape_CoversRecordSchemas(t *testing.T) {
	var checkRule func(path string, data json.RawMessage)
	checkRule = func(path string, data json.RawMessage) {
		var rule, properties map[string]json.RawMessage
		if err := json.Unmarshal(data, &rule); err != nil {
			t.Fatal(err)
		}
		for keyword, value := range rule {
			switch {
			case keyword == "items":
				checkRule(path+"/items", value)
			case keyword == "properties" && json.Unmarshal(value, &properties) == nil:
				for name, property := range properties {
					checkRule(path+"/"+name, property)
				}
			case keyword == "minLength" && string(value) == "1", keyword == "additionalProperties" && string(value) == "false":
			case !slices.Contains([]string{"$schema", "title", "description", "type", "required", "enum"}, keyword):
				t.Errorf("%s: appendShape does not cover %s: %s", path, keyword, value)
			}
		}
	}
	for _, name := range listRecordSchemaNames() {
		data, _ := ReadSchema(name)
		checkRule(name, data)
	}
}

func TestCheck_RejectsInvalidRecordAfterSimilarValidOne(t *testing.T) {
	for valid, invalid := range map[string]string{
		"{id: A, title: t}":                                          "{id: A, title: ''}",
		"{id: A, title: t, why: w}":                                  "{id: A, title: t, wyh: w}",
		"{id: A, title: t, cancelled: true}":                         "{id: A, title: t, cancelled: 'true'}",
		"{id: A, title: t, scope: [a, b]}":                           "{id: A, title: t, scope: [a, [b]]}",
		"{id: A, title: t, evidence: [{type: ci}, {type: ci}]}":      "{id: A, title: t, evidence: [{type: ci}, {type: cd}]}",
		"{id: A, title: t, budget: {max_tokens: 1}, profile: small}": "{id: A, title: t, budget: {max_tokens: 1, profile: small}}",
	} {
		for _, text := range []string{valid, invalid} {
			root, err := parse.YAML([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if actual := Check("issue", root); (len(actual) == 0) != (text == valid) {
				t.Errorf("%s: actual errors %q", text, formatErrors(actual))
			}
		}
	}
}
