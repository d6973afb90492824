package schemas

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// Check validates a tree from [parse.YAML] against the schema called name: issue, milestone or project. It returns all
// errors in file order, each with a line and no path. It is safe for concurrent use.
func Check(name string, root *yaml.Node) []*finding.Error {
	schema, err := Compile(name)
	if err != nil {
		return []*finding.Error{finding.WithLocation(err, "", 0)}
	}
	shape := string(appendShape(appendText(make([]byte, 0, 512), name), schema, root))
	if _, isValid := validShapes.Load(shape); isValid {
		return nil
	}
	err = schema.Validate(convertToJSON(root))
	if err == nil {
		validShapes.Store(shape, true)
		return nil
	}
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return []*finding.Error{finding.WithLocation(err, "", root.Line)}
	}
	var problems []*finding.Error
	for _, leaf := range listRootCauses(failure) {
		rule, keyword := findRule(schema, leaf.KeywordLocation)
		problems = append(problems, findLocation(root, leaf.InstanceLocation).explainFailure(rule, keyword, leaf.Message)...)
	}
	slices.SortFunc(problems, func(a, b *finding.Error) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(problems, func(a, b *finding.Error) bool { return a.Line == b.Line && a.Message == b.Message && a.Fix == b.Fix })
}

// convertToJSON returns node as a JSON value. Dates and non-JSON numbers (1_000, 0x10) become strings.
func convertToJSON(node *yaml.Node) any {
	switch {
	case node.Kind == yaml.MappingNode:
		fields := make(map[string]any, len(node.Content)/2)
		for i := 0; i < len(node.Content); i += 2 {
			fields[node.Content[i].Value] = convertToJSON(node.Content[i+1])
		}
		return fields
	case node.Kind == yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = convertToJSON(item)
		}
		return items
	case node.Tag == "!!null":
		return nil
	case node.Tag == "!!bool":
		if boolean, err := strconv.ParseBool(node.Value); err == nil {
			return boolean
		}
	case node.Tag == "!!int" || node.Tag == "!!float":
		if integer, err := strconv.ParseInt(node.Value, 10, 64); err == nil {
			return integer
		}
		var number float64
		if json.Unmarshal([]byte(node.Value), &number) == nil {
			return number
		}
	}
	return node.Value
}

// listRootCauses returns the leaves of failure.
func listRootCauses(failure *jsonschema.ValidationError) (leaves []*jsonschema.ValidationError) {
	if len(failure.Causes) == 0 {
		return []*jsonschema.ValidationError{failure}
	}
	for _, cause := range failure.Causes {
		leaves = append(leaves, listRootCauses(cause)...)
	}
	return leaves
}

// findRule returns the subschema and the keyword at pointer. The keyword is empty if
// pointer passes through a keyword that the schemas of plan records do not use.
func findRule(rule *jsonschema.Schema, pointer string) (*jsonschema.Schema, string) {
	path := strings.Split(pointer, "/")[1:]
	switch {
	case rule == nil || len(path) == 0:
	case len(path) == 1:
		return rule, path[0]
	case path[0] == "properties":
		return findRule(rule.Properties[path[1]], strings.TrimPrefix(pointer, "/properties/"+path[1]))
	case path[0] == "items":
		return findRule(getItemRule(rule), strings.TrimPrefix(pointer, "/items"))
	}
	return nil, ""
}

func findLocation(root *yaml.Node, pointer string) location {
	current := location{node: root, line: root.Line}
	for _, segment := range strings.Split(pointer, "/")[1:] {
		if key, value := parse.FindField(current.node, segment); key != nil {
			current = location{node: value, line: key.Line, name: strings.TrimPrefix(current.name+"."+segment, ".")}
		} else if i, err := strconv.Atoi(segment); err == nil && i >= 0 && i < len(current.node.Content) {
			item := current.node.Content[i]
			current = location{node: item, line: item.Line, name: current.name + "[" + strconv.Itoa(i+1) + "]"}
		}
	}
	return current
}

// location is a value in a file, with its dotted name for messages.
// List indexes start at 1, and the root's name is empty.
type location struct {
	node *yaml.Node
	line int
	name string
}

// explainFailure converts the failure of keyword into errors for users who do not read schemas.
func (l location) explainFailure(rule *jsonschema.Schema, keyword, validatorMessage string) []*finding.Error {
	name := finding.Sanitize(cmp.Or(l.name, "the file"))
	newErrors := func(message, fix string) []*finding.Error {
		return []*finding.Error{{Line: l.line, Message: message, Fix: fix}}
	}
	switch {
	case keyword == "additionalProperties":
		return l.explainUnknownKeys(rule)
	case keyword == "required":
		return l.explainMissingKeys(rule)
	case l.node.Tag == "!!null" || keyword == "minLength" && l.node.Value == "":
		return newErrors(name+" is empty", "give it a value")
	case keyword == "type":
		expected, fix := describeExpectedType(rule.Types, l.node)
		return newErrors(fmt.Sprintf("%s must be %s, not %s", name, expected, describeValue(l.node)), fix)
	case keyword == "enum":
		var choices []string
		for _, choice := range rule.Enum {
			if choice != nil {
				choices = append(choices, fmt.Sprint(choice))
			}
		}
		return newErrors(fmt.Sprintf("%s cannot be %s", name, describeValue(l.node)), suggestChoice(l.node.Value, choices))
	}
	return newErrors(name+": "+finding.Sanitize(validatorMessage), "correct the value")
}

func (l location) explainUnknownKeys(rule *jsonschema.Schema) (problems []*finding.Error) {
	knownKeys := slices.Sorted(maps.Keys(rule.Properties))
	for i := 0; i < len(l.node.Content); i += 2 {
		if key := l.node.Content[i]; rule.Properties[key.Value] == nil {
			message := fmt.Sprintf("unknown key %.60q%s", key.Value, l.formatSuffix())
			problems = append(problems, &finding.Error{Line: key.Line, Message: message, Fix: suggestChoice(key.Value, knownKeys)})
		}
	}
	return problems
}

func (l location) explainMissingKeys(rule *jsonschema.Schema) (problems []*finding.Error) {
	for _, name := range rule.Required {
		if key, _ := parse.FindField(l.node, name); key == nil {
			fix := fmt.Sprintf("add %q and its value", name+":")
			problems = append(problems, &finding.Error{Line: l.line, Message: name + " is missing" + l.formatSuffix(), Fix: fix})
		}
	}
	return problems
}

func (l location) formatSuffix() string {
	if l.name == "" {
		return ""
	}
	return " in " + finding.Sanitize(l.name)
}

func suggestChoice(word string, choices []string) string {
	if closest := finding.FindClosest(word, choices); closest != "" {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "use one of: " + strings.Join(choices, ", ")
}

func describeExpectedType(types []string, actual *yaml.Node) (expected, fix string) {
	switch {
	case slices.Contains(types, "string") && actual.Kind != yaml.ScalarNode:
		return "text", `write one value, quoted if it contains ": " or starts with [ or {`
	case slices.Contains(types, "string"):
		return "text", "put the value in quotes"
	case slices.Contains(types, "array"):
		return "a list", `write it as [a, b], or one item per line after "- "`
	case slices.Contains(types, "object"):
		return "a mapping", `write one "key: value" per line, with the same indentation`
	case slices.Contains(types, "integer"):
		return "an integer", "write digits only, without quotes"
	case slices.Contains(types, "number"):
		return "a number", "write a number, without quotes"
	}
	return "true or false", "write true or false, without quotes"
}

func describeValue(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%.40q", node.Value)
}
