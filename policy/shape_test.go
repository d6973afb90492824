package policy_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/policy"
	"majordomus/schemas"
)

func TestSchema_RejectsInvalidShapes(t *testing.T) {
	for text, isValid := range map[string]bool{
		readFixture(t, "policy.yaml"):                                  true,
		"other: {a: 1}\nprofiles: {default: a, theirs: 1}":             true,
		"rules: {id: a, class: b, after: c}":                           true,
		"prices: {m: [{input: 1, output: 2, from: 2027-01-01}]}":       true,
		"budgets: {profiles: {a: {max_token: 1}}}":                     false,
		"budgets: {profiles: {a: {max_tokens: 1}, b: {daily_usd: 1}}}": false,
		"budgets: {global: {daily_usd: [1]}}":                          false,
		"budgets: {ratios: [{profile: a, of: b}]}":                     false,
		"classes: {a: {limits: {max_tokens: 1}}}":                      false,
		"prices: {m: [{input: 1}, {inptu: 1}]}":                        false,
		"prices: {m: {input: {a: 1}}}":                                 false,
		"approvers: {lead: [[a]]}":                                     false,
		"- a":                                                          false,
	} {
		root, err := parse.YAML([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		expect(t, text, len(schemas.Check("policy", root)) == 0, isValid)
		_, err = policy.Parse([]byte(text))
		expect(t, text+" with Parse", err == nil, isValid)
	}
}

// schemaNode is the part of a schema that declares keys.
type schemaNode struct {
	Properties map[string]schemaNode `json:"properties"`
	Additional json.RawMessage       `json:"additionalProperties"`
	AnyOf      []schemaNode          `json:"anyOf"`
}

// visitClosedMappings calls visit for each mapping that allows no additional keys. In file,
// @ is the position of r. visit receives a file in which KEY is a key of the mapping.
func (r schemaNode) visitClosedMappings(file string, visit func(file string, keys []string)) {
	var additional schemaNode
	if string(r.Additional) == "false" {
		visit(strings.Replace(file, "@", "{KEY: 1}", 1), slices.Sorted(maps.Keys(r.Properties)))
	} else if json.Unmarshal(r.Additional, &additional) == nil {
		additional.visitClosedMappings(strings.Replace(file, "@", "{name: @}", 1), visit)
	}
	for key, checkProperty := range r.Properties {
		checkProperty.visitClosedMappings(strings.Replace(file, "@", "{"+key+": @}", 1), visit)
	}
	for _, shape := range r.AnyOf {
		shape.visitClosedMappings(file, visit)
	}
}

func TestSchema_HasSameKeysAsDecoder(t *testing.T) {
	text, _ := schemas.ReadSchema("policy")
	var root schemaNode
	expect(t, "error", json.Unmarshal(text, &root), nil)
	mappingCount := 0
	root.visitClosedMappings("@", func(file string, keys []string) {
		mappingCount++
		_, err := policy.Parse([]byte(strings.Replace(file, "KEY", "zzzzzzzzzzzz", 1)))
		listed := strings.NewReplacer("check its indentation, or write", "", "use ", "", " or ", " ", ",", "").Replace(finding.WithLocation(err, "", 0).Fix)
		expect(t, file, strings.Join(slices.Sorted(strings.FieldsSeq(listed)), " "), strings.Join(keys, " "))
	})
	expect(t, "blocks", mappingCount, 16)
}
