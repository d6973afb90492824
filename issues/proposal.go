package issues

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// proposeNewKey proposes adding key to the non-empty mapping: after its last entry, or else before it.
func (d *document) proposeNewKey(mapping *yaml.Node, key string, value *yaml.Node) []string {
	lastKey := mapping.Content[len(mapping.Content)-2]
	if isFlowStyle(mapping) {
		offset := d.findNodeOffset(lastKey)
		return []string{d.text[:offset] + formatFlow(newScalar(key)) + ": " + formatFlow(value) + ", " + d.text[offset:]}
	}
	nextLine := lastKey.Line + 1
	if mapping == d.source {
		nextLine = len(d.lineOffsets)
	}
	entry := newMapping(newScalar(key), value)
	return []string{d.insertLines(nextLine, lastKey.Column-1, entry), d.insertLines(lastKey.Line, lastKey.Column-1, entry)}
}

// proposeReplacement proposes replacing oldValue, a child of parent, with newValue. It keeps the quotes.
func (d *document) proposeReplacement(parent, oldValue, newValue *yaml.Node) []string {
	start := d.findNodeOffset(oldValue)
	end, ok := d.findNodeEnd(oldValue)
	if !ok {
		return nil
	}
	newText := formatFlow(newValue)
	if !isFlowStyle(parent) && newValue.Kind == yaml.ScalarNode {
		styled := *newValue
		if styled.Value != "true" {
			styled.Style = cmp.Or(styled.Style, oldValue.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle))
		}
		newText = formatYAML(&styled)
	}
	if start == end {
		newText = " " + newText
	}
	if comments := d.listComments(oldValue, start, end); len(comments) > 0 && !isFlowStyle(parent) {
		newText += " " + strings.Join(comments, " ")
	}
	return []string{d.text[:start] + newText + d.text[end:]}
}

// proposeInsertion proposes inserting item before the item of list at index.
func (d *document) proposeInsertion(list *yaml.Node, index int, item *yaml.Node) []string {
	offset := d.findItemOffset(list, index)
	if isFlowStyle(list) {
		return []string{d.text[:offset] + formatFlow(item) + ", " + d.text[offset:]}
	}
	line := d.findLine(offset)
	indent := offset - d.findLineOffset(line)
	// The comments above an item belong to it.
	for line > 1 && strings.HasPrefix(strings.TrimSpace(d.getLineText(line-1)), "#") {
		line--
	}
	return []string{d.insertLines(line, indent, newSequence(item))}
}

// proposeRemoval proposes removing the child of parent at index: an item of a list, or a value
// of a mapping with its key. It keeps the comments inside and after the child.
func (d *document) proposeRemoval(parent *yaml.Node, index int) []string {
	start := d.findItemOffset(parent, index)
	end, ok := d.findNodeEnd(parent.Content[index])
	if !ok {
		return nil
	}
	const blanks, whitespace = " \t", " \t\r\n"
	before, after := d.text[:start], d.text[end:]
	if isFlowStyle(parent) {
		rest, hasComma := strings.CutPrefix(strings.TrimLeft(after, whitespace), ",")
		if hasComma {
			return []string{joinAroundRemoval(before, rest), before + strings.TrimLeft(rest, blanks)}
		}
		return []string{strings.TrimSuffix(strings.TrimRight(before, whitespace), ",") + after, before + after}
	}
	indent := before[d.findLineOffset(d.findLine(start)):]
	for _, comment := range d.listComments(parent.Content[index], start, end) {
		before += comment + d.detectNewline() + indent
	}
	// A block scalar before the last line needs its line break.
	return []string{joinAroundRemoval(before, after), before + after}
}

// joinAroundRemoval joins the texts before and after a removed one, without the line if nothing else is on it.
func joinAroundRemoval(before, after string) string {
	after = strings.TrimLeft(after, " \t")
	previousLines := strings.TrimRight(before, " \t")
	switch {
	case previousLines != "" && !strings.HasSuffix(previousLines, "\n") && !strings.HasSuffix(previousLines, "\r"):
	case after == "":
		return strings.TrimSuffix(strings.TrimSuffix(previousLines, "\n"), "\r")
	case after[0] == '\r' || after[0] == '\n':
		return previousLines + strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n")
	}
	return before + after
}

// listComments returns the comments in text[start:end], which contains node. A "#" begins one unless it is inside a scalar.
func (d *document) listComments(node *yaml.Node, start, end int) (comments []string) {
	appendComments := func(text string) {
		for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
			if _, comment, ok := strings.Cut(line, "#"); ok {
				comments = append(comments, "#"+comment)
			}
		}
	}
	for stack := []*yaml.Node{node}; len(stack) > 0; stack = slices.Concat(stack[0].Content, stack[1:]) {
		if scalar := stack[0]; scalar.Kind == yaml.ScalarNode {
			appendComments(d.text[start:min(max(start, d.findNodeOffset(scalar)), end)])
			scalarEnd, _ := d.findNodeEnd(scalar)
			start = min(max(start, scalarEnd), end)
			if scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
				appendComments(scalar.LineComment)
			}
		}
	}
	appendComments(d.text[start:end])
	return comments
}

// proposeAppend proposes appending item to list, the value of key.
func (d *document) proposeAppend(key, list, item *yaml.Node) (candidates []string) {
	singleton := newSequence(item)
	start := d.findNodeOffset(list)
	endLine, end := len(d.lineOffsets), len(d.text)
	if next := slices.Index(d.source.Content, key) + 2; next < len(d.source.Content) {
		endLine, end = d.source.Content[next].Line, d.findNodeOffset(d.source.Content[next])
	}
	if !isFlowStyle(d.source) && len(list.Content) == 0 && list.Line == key.Line { // replace "[]" or "null" with a block list
		text := d.insertLines(key.Line+1, key.Column+1, singleton)
		candidates = append(candidates, strings.TrimRight(text[:start], " \t")+strings.TrimPrefix(text[start:], cmp.Or(list.Value, "[]")))
	}
	switch {
	case list.Kind != yaml.SequenceNode:
		return append(candidates, d.proposeReplacement(d.source, list, singleton)...)
	case isFlowStyle(list):
		return append(candidates, d.proposeFlowAppend(start, end, formatFlow(item))...)
	}
	line := endLine
	for line-1 > list.Line && !hasContent(d.getLineText(line-1)) {
		line--
	}
	indent := strings.IndexByte(d.text[d.findLineOffset(list.Line):], '-')
	if len(list.Content) > 0 && list.Line == key.Line { // an anchor precedes the first item
		indent = list.Content[0].Column - 3
	}
	return []string{d.insertLines(line, max(indent, 0), singleton), d.insertLines(endLine, max(indent, 0), singleton)}
}

// proposeFlowAppend proposes item before each of the last four "]" in text[start:end], since some may be in a comment.
func (d *document) proposeFlowAppend(start, end int, item string) (candidates []string) {
	for range 4 {
		bracket := strings.LastIndexByte(d.text[start:max(start, end)], ']')
		if bracket < 0 {
			break
		}
		end = start + bracket
		for _, offset := range []int{len(strings.TrimRight(d.text[:end], " \t\r\n")), end} {
			candidates = append(candidates, d.text[:offset]+", "+item+d.text[offset:], d.text[:offset]+item+d.text[offset:])
		}
	}
	return candidates
}

// insertLines returns the text with node inserted before line, or at the end if line is past it. It keeps the file's line ending.
func (d *document) insertLines(line, indent int, node *yaml.Node) string {
	newline := d.detectNewline()
	padding := strings.Repeat(" ", indent)
	block := padding + strings.ReplaceAll(formatYAML(node), "\n", newline+padding)
	offset := d.findLineOffset(line)
	if offset == len(d.text) && !strings.HasSuffix(d.text, "\n") && !strings.HasSuffix(d.text, "\r") {
		return d.text + newline + block
	}
	return d.text[:offset] + block + newline + d.text[offset:]
}

func isFlowStyle(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// formatFlow encodes node in flow style with quoted strings, so that the result is also valid JSON.
func formatFlow(node *yaml.Node) string { return formatYAML(quoteStrings(node)) }

func quoteStrings(node *yaml.Node) *yaml.Node {
	quoted := &yaml.Node{Kind: node.Kind, Value: node.Value, Style: yaml.FlowStyle}
	if node.Kind == yaml.ScalarNode && (node.Tag == "!!str" || node.Value != "true" && !isJSONNumber(node.Value)) {
		quoted.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoted.Content = append(quoted.Content, quoteStrings(child))
	}
	return quoted
}

func isJSONNumber(text string) bool {
	value := jsontext.Value(text)
	return value.Kind() == '0' && value.IsValid() && text == strings.TrimSpace(text)
}

// hasContent reports whether line is not blank, a comment or a document marker.
func hasContent(line string) bool {
	line = strings.TrimSpace(line)
	return line != "" && line[0] != '#' && line != "..." && line != "---"
}
