package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// node is a value in a YAML file, with its location. Decoding continues after an
// error and only the first error is reported, so decoding code needs no error checks.
type node struct {
	key string
	// path is the dotted path from the root of the file.
	path string
	line int
	// value is nil if the file does not have the key.
	value, parent *yaml.Node
	// firstError is shared by all nodes of the file.
	firstError *error
}

func (n node) isPresent() bool { return n.value != nil }

func (n node) isEmpty() bool { return n.value == nil || n.value.Tag == "!!null" }

func (n node) String() string {
	if n.path == "" {
		return "the file"
	}
	return fmt.Sprintf("%.120s", finding.Sanitize(n.path))
}

// fail records err at the node's line, unless err is nil or the file already has an error.
func (n node) fail(err error) {
	if err != nil && *n.firstError == nil {
		*n.firstError = finding.WithLocation(err, "", n.line)
	}
}

func (n node) failf(fix, format string, args ...any) {
	n.fail(finding.Errorf(format, args...).WithFix(fix))
}

// failDuplicate reports a key that differs from an earlier key only in letter case.
func (n node) failDuplicate() {
	n.failf("remove one of them", "%s is set twice, in different letter case", n)
}

func (n node) newChild(key string, line int, value *yaml.Node) node {
	path := strings.TrimPrefix(n.path+"."+key, ".")
	return node{key: key, path: path, line: line, value: value, parent: n.value, firstError: n.firstError}
}

// getChild returns the value of key in a mapping. The result may be absent.
func (n node) getChild(key string) node {
	if keyNode, value := parse.FindField(n.value, key); keyNode != nil {
		return n.newChild(key, keyNode.Line, value)
	}
	return n.newChild(key, n.line, nil)
}

func (n node) requireKey(key string) {
	if !n.getChild(key).isPresent() {
		n.failf("add "+key, "%s has no %s", n, key)
	}
}

// listChildren returns the values of a mapping, in file order.
func (n node) listChildren() []node {
	if n.isEmpty() {
		return nil
	}
	if n.value.Kind != yaml.MappingNode {
		n.failf(`write "key: value" lines, with a space after each colon`, "%s is not a mapping", n)
		return nil
	}
	children := make([]node, 0, len(n.value.Content)/2)
	for pair := range slices.Chunk(n.value.Content, 2) {
		children = append(children, n.newChild(pair[0].Value, pair[0].Line, pair[1]))
	}
	return children
}

func rejectUnknownKeys(mapping node, knownKeys []string) {
	for _, child := range mapping.listChildren() {
		if !slices.Contains(knownKeys, child.key) {
			child.fail(newUnknownKeyError(child.key, mapping.String(), knownKeys))
		}
	}
}

func newUnknownKeyError(key, mappingName string, knownKeys []string) error {
	err := finding.Errorf("unknown key %.60q in %s", key, mappingName)
	suggestion := finding.FindClosest(key, knownKeys)
	switch {
	case suggestion != "":
		err.Message += fmt.Sprintf("; did you mean %q?", suggestion)
		return err.WithFix("write " + suggestion)
	case key != "" && strings.Trim(key, "0123456789.") == "":
		return err.WithFix("between braces a comma ends the value: write 1500 or 1_500, and decimals with a point")
	case strings.Contains(key, ":"):
		return err.WithFix("put a space after the colon")
	}
	return err.WithFix("check its indentation, or write " + formatAlternatives(knownKeys))
}

// formatAlternatives returns "a, b or c".
func formatAlternatives[T ~string](words []T) string {
	text := string(words[len(words)-1])
	separator := " or "
	for _, word := range slices.Backward(words[:len(words)-1]) {
		text = string(word) + separator + text
		separator = ", "
	}
	return text
}
