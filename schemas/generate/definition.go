package main

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/invopop/jsonschema"
	"github.com/shopspring/decimal"

	"majordomus/policy"
)

// format is the struct tag that contains the keys of a type.
type format string

const (
	// yamlFormat is for user-written files. A key is required only if it is tagged
	// jsonschema:"required", any other may be null, and a string may look like a number or a boolean.
	yamlFormat format = "yaml"
	// jsonFormat is for generated documents. A key is required unless it is tagged omitempty.
	jsonFormat format = "json"
)

// definition is the source of one schema. value is a [policy.Shape], or a value of the type to reflect.
type definition struct {
	name   string
	format format
	value  any
}

// union is a type with several representations. Its method returns a value of each, the usual one first.
type union interface{ JSONSchemaAnyOf() []any }

// generate returns the content of the schema file.
func (d definition) generate() ([]byte, error) {
	shape, ok := d.value.(policy.Shape)
	if !ok {
		shape = policy.Shape{GoValue: d.value}
	}
	schema := d.convertShape(shape)
	schema.Version = jsonschema.Version
	schema.Title = "majordomus " + d.name
	if d.format == yamlFormat {
		widenTypes(schema, false)
	}
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func (d definition) convertShape(shape policy.Shape) *jsonschema.Schema {
	schema := &jsonschema.Schema{}
	switch {
	case shape.GoValue != nil:
		schema = d.reflectValue(shape.GoValue)
	case shape.AnyOf != nil:
		for _, alternative := range shape.AnyOf {
			schema.AnyOf = append(schema.AnyOf, d.convertShape(alternative))
		}
	case shape.NewItem != nil:
		schema = &jsonschema.Schema{Type: "array", Items: d.convertShape(shape.NewItem())}
	case shape.NewValue != nil:
		schema = &jsonschema.Schema{Type: "object", AdditionalProperties: d.convertShape(shape.NewValue())}
	case shape.Fields != nil:
		schema = &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
		if !shape.IsOpen {
			schema.AdditionalProperties = jsonschema.FalseSchema
		}
		for _, field := range shape.Fields {
			schema.Properties.Set(field.Key, d.convertShape(field.Shape))
			if field.IsRequired {
				schema.Required = append(schema.Required, field.Key)
			}
		}
	default:
		schema.Type = "string"
	}
	schema.Description = shape.Description
	return schema
}

func (d definition) reflectValue(value any) *jsonschema.Schema {
	reflector := &jsonschema.Reflector{
		Anonymous:                  true,
		DoNotReference:             true,
		FieldNameTag:               string(d.format),
		RequiredFromJSONSchemaTags: d.format == yamlFormat,
	}
	reflector.Mapper = func(t reflect.Type) *jsonschema.Schema {
		if t == reflect.TypeFor[decimal.Decimal]() {
			return &jsonschema.Schema{Type: "string", Pattern: `^-?[0-9]+(\.[0-9]+)?$`}
		}
		representations, ok := reflect.TypeAssert[union](reflect.New(t))
		if !ok {
			return nil
		}
		schema := &jsonschema.Schema{}
		for _, alternative := range representations.JSONSchemaAnyOf() {
			schema.AnyOf = append(schema.AnyOf, d.reflectValue(alternative))
		}
		return schema
	}
	schema := reflector.Reflect(value)
	schema.Version = ""
	return schema
}

// widenTypes makes schema accept the types that YAML infers for unquoted and empty values.
func widenTypes(schema *jsonschema.Schema, isOptional bool) {
	if schema == nil {
		return
	}
	for property := schema.Properties.Oldest(); property != nil; property = property.Next() {
		widenTypes(property.Value, !slices.Contains(schema.Required, property.Key))
	}
	for _, shape := range slices.Concat(schema.AnyOf, schema.OneOf) {
		widenTypes(shape, isOptional && len(schema.OneOf) == 0)
	}
	widenTypes(schema.Items, false)
	widenTypes(schema.AdditionalProperties, true)

	types := []string{schema.Type}
	if schema.Type == "string" && schema.Enum == nil && schema.Pattern == "" {
		types = append(types, "number", "boolean")
	}
	if isOptional {
		types = append(types, "null")
		if schema.Enum != nil {
			schema.Enum = append(schema.Enum, nil)
		}
	}
	if schema.Type != "" && len(types) > 1 {
		if schema.Extras == nil {
			schema.Extras = map[string]any{}
		}
		schema.Type = ""
		schema.Extras["type"] = types
	}
}
