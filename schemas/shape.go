package schemas

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"go.yaml.in/yaml/v3"
)

// validShapes has a key for each schema name and shape that has passed validation.
// The records of a plan share a few shapes, and validating one costs a third of parsing it.
var validShapes sync.Map

// appendShape appends all that the validation of node against rule depends on: its keys, its types, and its
// values other than non-empty free text. That suffices for the keywords that TestShape_CoversRecordSchemas lists.
func appendShape(shape []byte, rule *jsonschema.Schema, node *yaml.Node) []byte {
	if rule == nil { // an unknown key, or a collection in place of a scalar
		rule = &jsonschema.Schema{}
	}
	shape = append(shape, byte(node.Kind))
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i].Value
			shape = appendShape(appendText(append(shape, ':'), key), rule.Properties[key], node.Content[i+1])
		}
	case yaml.SequenceNode:
		var previous []byte
		for _, item := range node.Content {
			start := len(shape)
			shape = appendShape(shape, getItemRule(rule), item)
			if bytes.Equal(shape[start:], previous) {
				shape = shape[:start]
			} else {
				previous = shape[start:]
			}
		}
	default:
		if isText := node.Tag == "!!str" || node.Tag == "!!timestamp"; !isText || node.Value == "" || rule.Enum != nil {
			shape = appendText(appendText(append(shape, '='), node.Tag), node.Value)
		}
	}
	return append(shape, '.')
}

func appendText(shape []byte, text string) []byte {
	return append(binary.AppendUvarint(shape, uint64(len(text))), text...)
}
