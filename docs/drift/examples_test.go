package drift

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"go.yaml.in/yaml/v3"

	"majordomus/economics/prices"
	"majordomus/internal/parse"
	"majordomus/issues"
	"majordomus/policy"
	"majordomus/schemas"
	"majordomus/schemas/schematest"
)

func TestExamples_AreValid(t *testing.T) {
	countByKind := map[string]int{}
	for _, p := range loadPages(t) {
		for _, b := range p.blocks {
			var kind string
			var err error
			switch b.language {
			case "yaml":
				kind, err = validateYAML([]byte(b.joinLines()))
			case "json":
				kind, err = validateJSON([]byte(b.joinLines()))
			}
			countByKind[kind]++
			if err != nil {
				t.Errorf("%s:%d: invalid %s example: %v", p.path, b.fenceLine, kind, err)
			}
		}
	}
	for _, kind := range []string{"policy", "issue", "exemption", "ledger", "usage"} {
		if countByKind[kind] == 0 {
			t.Errorf("the documentation has no %s example", kind)
		}
	}
}

// validateYAML infers the kind of an example from its keys, and validates it with that kind's parser.
func validateYAML(data []byte) (kind string, err error) {
	tree, err := parse.YAML(data)
	if err != nil {
		return "YAML", err
	}
	hasKey := func(name string) bool {
		key, _ := parse.FindField(tree, name)
		return key != nil
	}
	switch {
	case hasKey("jobs"), hasKey("repos"):
		return "another tool's file", nil
	case hasKey("granted"):
		_, err := policy.ParseExemption("example.yaml", data)
		return "exemption", err
	case hasKey("id"):
		_, id := parse.FindField(tree, "id")
		for _, finding := range issues.ParseIssue(issues.FormatIssuePath(id.Value), data).Findings {
			err = errors.Join(err, errors.New(finding.Message))
		}
		return "issue", err
	}
	return "policy", validatePolicy(data, tree)
}

func validatePolicy(data []byte, tree *yaml.Node) error {
	p, err := policy.Parse(data)
	if err != nil {
		return err
	}
	if len(p.Findings) > 0 {
		return errors.New(p.Findings[0].Message)
	}
	// policy.Parse ignores unknown top-level sections, which may belong to other tools. In an example they are mistakes.
	var schema struct{ Properties map[string]json.RawMessage }
	text, _ := schemas.ReadSchema("policy")
	if err := json.Unmarshal(text, &schema); err != nil {
		return err
	}
	for i := 0; i < len(tree.Content); i += 2 {
		if section := tree.Content[i].Value; schema.Properties[section] == nil {
			return fmt.Errorf("unknown policy section %s", section)
		}
	}
	_, err = prices.New(p.Prices)
	return err
}

// validateJSON infers the schema of an example from its keys, and validates the example against it.
func validateJSON(data []byte) (kind string, err error) {
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(data, &keys); err != nil {
		return "JSON", err
	}
	for _, marker := range []struct{ key, schema string }{{"event", "ledger"}, {"model", "usage"}, {"result", "result"}, {"rows", "report"}} {
		if keys[marker.key] != nil {
			return marker.schema, schematest.CheckJSON(marker.schema, data)
		}
	}
	return "another tool's file", nil
}
