package issues

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

// document is the text of a record being edited. The YAML parser reports where a value starts
// but not where it ends, so an edit is a guess: the propose methods return candidate texts in
// order of preference, and [document.applyEdit] accepts the first that parses as expected.
type document struct {
	text        string
	source      *yaml.Node // keeps aliases and merge keys, so its positions match text
	resolved    *yaml.Node // has aliases and merge keys expanded
	lineOffsets []int      // the byte offset of each line, followed by len(text)
}

func parseDocument(text string) (*document, error) {
	resolved, err := parseYAML([]byte(text))
	if err != nil {
		return nil, err
	}
	var source yaml.Node
	if err := yaml.Unmarshal([]byte(text), &source); err != nil || len(resolved.Content) == 0 || source.Content[0].Kind != yaml.MappingNode {
		return nil, &finding.Error{Line: 1, Message: "the file does not start with a record", Fix: "majordomus plan validate"}
	}
	lineOffsets := []int{0}
	for i, r := range text {
		if strings.ContainsRune("\n\r\u0085\u2028\u2029", r) && !strings.HasPrefix(text[i:], "\r\n") {
			lineOffsets = append(lineOffsets, i+utf8.RuneLen(r))
		}
	}
	return &document{text: text, source: source.Content[0], resolved: resolved, lineOffsets: append(lineOffsets, len(text))}, nil
}

// setScalar sets the top-level key to text, which must not need quotes.
func (d *document) setScalar(key, text string) error { return d.setValue(key, newScalar(text)) }

// setValue sets the top-level key to value, or removes the key if value is nil. It changes
// only the items of a list and the entries of a mapping that differ, so comments between them are kept.
func (d *document) setValue(key string, value *yaml.Node) error {
	_, resolved := parse.FindField(d.resolved, key)
	if resolved == nil && value == nil || resolved != nil && value != nil && isEquivalent(resolved, value) {
		return nil
	}
	_, oldValue := parse.FindField(d.source, key)
	switch {
	case value == nil:
		return d.removeKey(key)
	case oldValue == nil:
		return d.applyEdit(key, value, d.proposeNewKey(d.source, key, value))
	case oldValue.Kind != value.Kind || len(oldValue.Content) == 0:
		return d.applyEdit(key, value, d.proposeReplacement(d.source, oldValue, value))
	case value.Kind == yaml.SequenceNode:
		return d.setItems(key, value.Content)
	}
	return d.setEntries(key, value)
}

func (d *document) removeKey(key string) error {
	_, oldValue := parse.FindField(d.source, key)
	if oldValue == nil { // set by a merge key
		return d.applyEdit(key, nil, nil)
	}
	return d.applyEdit(key, nil, d.proposeRemoval(d.source, slices.Index(d.source.Content, oldValue)))
}

// setItems makes items, which must not be empty, the content of the non-empty list under the top-level key.
func (d *document) setItems(key string, items []*yaml.Node) error {
	for index := 0; ; {
		_, source := parse.FindField(d.source, key)
		_, resolved := parse.FindField(d.resolved, key)
		oldItems := slices.Clone(resolved.Content)
		isItem := func(node *yaml.Node) bool { return isEquivalent(node, items[index]) }
		var err error
		switch {
		case index == len(items) && index == len(oldItems):
			return nil
		case index == len(oldItems):
			err = d.appendItem(key, items[index])
		case index < len(items) && isItem(oldItems[index]):
			index++
		case index == len(items) || slices.ContainsFunc(oldItems[index:], isItem):
			err = d.applyEdit(key, newSequence(slices.Delete(oldItems, index, index+1)...), d.proposeRemoval(source, index))
		case slices.ContainsFunc(items[index:], func(node *yaml.Node) bool { return isEquivalent(node, oldItems[index]) }):
			err = d.applyEdit(key, newSequence(slices.Insert(oldItems, index, items[index])...), d.proposeInsertion(source, index, items[index]))
		default:
			oldItems[index] = items[index]
			err = d.applyEdit(key, newSequence(oldItems...), d.proposeReplacement(source, source.Content[index], items[index]))
		}
		if err != nil {
			return err
		}
	}
}

// setEntries makes mapping, which must not be empty, the value of the non-empty mapping under the top-level key.
func (d *document) setEntries(key string, mapping *yaml.Node) error {
	_, oldMapping := parse.FindField(d.resolved, key)
	for pair := range slices.Chunk(slices.Concat(mapping.Content, oldMapping.Content), 2) {
		name := pair[0].Value
		_, source := parse.FindField(d.source, key)
		_, resolved := parse.FindField(d.resolved, key)
		_, sourceValue := parse.FindField(source, name)
		_, value := parse.FindField(mapping, name)
		expected := replaceEntry(resolved, name, value)
		var candidates []string
		switch {
		case isEquivalent(expected, resolved):
			continue
		case sourceValue != nil && value != nil:
			candidates = d.proposeReplacement(source, sourceValue, value)
		case sourceValue != nil:
			candidates = d.proposeRemoval(source, slices.Index(source.Content, sourceValue))
		case value != nil:
			candidates = d.proposeNewKey(source, name, value)
		}
		if err := d.applyEdit(key, expected, candidates); err != nil {
			return err
		}
	}
	return nil
}

// replaceEntry returns a copy of mapping, which may be nil, with key set to value, or without key if value is nil.
func replaceEntry(mapping *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	replaced := newMapping()
	for pair := range slices.Chunk(cmp.Or(mapping, replaced).Content, 2) {
		if pair[0].Value != key {
			replaced.Content = append(replaced.Content, pair...)
		}
	}
	if value != nil {
		replaced.Content = append(replaced.Content, newScalar(key), value)
	}
	return replaced
}

// appendItem appends item to the list under the top-level key.
func (d *document) appendItem(key string, item *yaml.Node) error {
	list := newSequence(item)
	if _, oldList := parse.FindField(d.resolved, key); oldList != nil {
		if oldList.Kind != yaml.SequenceNode && oldList.Tag != "!!null" {
			return &finding.Error{Line: oldList.Line, Message: key + " is not a list", Fix: `begin each entry with "- "`}
		}
		list.Content = append(slices.Clone(oldList.Content), item)
	}
	if keyNode, oldList := parse.FindField(d.source, key); oldList != nil {
		return d.applyEdit(key, list, d.proposeAppend(keyNode, oldList, item))
	}
	return d.applyEdit(key, list, d.proposeNewKey(d.source, key, list))
}

// applyEdit replaces d with the first of candidates in which key has value, or is absent if value is nil, and all other keys are unchanged.
func (d *document) applyEdit(key string, value *yaml.Node, candidates []string) error {
	expected := replaceEntry(d.resolved, key, value)
	for _, candidate := range candidates {
		if edited, err := parseDocument(candidate); err == nil && isEquivalent(expected, edited.resolved) {
			*d = *edited
			return nil
		}
	}
	return &finding.Error{
		Line:    FindKeyLine(d.resolved, key),
		Message: key + " cannot be written without changing other parts of the file",
		Fix:     "write that key with no anchor, alias or tag, and end the file with a newline",
	}
}

// isEquivalent reports whether a and b contain the same data, ignoring style and key order.
func isEquivalent(a, b *yaml.Node) bool {
	if a.Kind != b.Kind || a.Value != b.Value || len(a.Content) != len(b.Content) || (a.Tag == "!!null") != (b.Tag == "!!null") {
		return false
	}
	if a.Kind != yaml.MappingNode {
		return slices.EqualFunc(a.Content, b.Content, isEquivalent)
	}
	for pair := range slices.Chunk(a.Content, 2) {
		if _, value := parse.FindField(b, pair[0].Value); value == nil || !isEquivalent(pair[1], value) {
			return false
		}
	}
	return true
}
