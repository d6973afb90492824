package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"majordomus/schemas"
)

func TestGenerate_MatchesCommittedSchemas(t *testing.T) {
	var names []string
	for _, definition := range definitions {
		names = append(names, definition.name)
		expected, err := definition.generate()
		if err != nil {
			t.Fatal(err)
		}
		if actual, _ := schemas.ReadSchema(definition.name); !bytes.Equal(actual, expected) {
			t.Errorf("the %s schema is stale: run go generate ./schemas", definition.name)
		}
		if _, err := jsonschema.CompileString(definition.name, string(expected)); err != nil {
			t.Error(err)
		}
	}
	slices.Sort(names)
	if !slices.Equal(names, schemas.ListNames()) {
		t.Errorf("the defined schemas are %v, but the embedded ones are %v", names, schemas.ListNames())
	}
}

type rate struct {
	Input string `yaml:"input" json:"input"`
}

type rates []rate

func (rates) JSONSchemaAnyOf() []any { return []any{rate{}, []rate{}} }

func TestGenerate_AppliesFormatToUnions(t *testing.T) {
	type prices struct {
		Models map[string]rates `yaml:"models" json:"models"`
	}
	for _, test := range []struct {
		format  format
		rates   any
		isValid bool
	}{
		{yamlFormat, map[string]any{"input": 3}, true},
		{yamlFormat, []any{map[string]any{"input": nil}}, true},
		{yamlFormat, nil, true},
		{yamlFormat, "3", false},
		{yamlFormat, []any{map[string]any{"output": 3}}, false},
		{jsonFormat, map[string]any{"input": "3"}, true},
		{jsonFormat, map[string]any{"input": 3}, false},
		{jsonFormat, map[string]any{}, false},
	} {
		text, err := definition{"prices", test.format, prices{}}.generate()
		if err != nil || strings.Contains(string(text), "$id") {
			t.Fatal(err, string(text))
		}
		err = jsonschema.MustCompileString("prices", string(text)).Validate(map[string]any{"models": map[string]any{"m": test.rates}})
		if (err == nil) != test.isValid {
			t.Errorf("%s %v: %v", test.format, test.rates, err)
		}
	}
}
