package issues

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// findLineOffset returns the byte offset of the 1-based line, or len(text) if there is no such line.
func (d *document) findLineOffset(line int) int {
	return d.lineOffsets[min(line, len(d.lineOffsets))-1]
}

func (d *document) findNodeOffset(node *yaml.Node) int {
	offset := d.findLineOffset(node.Line)
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.text[offset:])
		offset += size
	}
	return offset
}

// findLine returns the 1-based line of the byte at offset.
func (d *document) findLine(offset int) int {
	line, _ := slices.BinarySearch(d.lineOffsets, offset+1)
	return line
}

func (d *document) getLineText(line int) string {
	return d.text[d.findLineOffset(line):d.findLineOffset(line+1)]
}

// findItemOffset returns where the child of parent at index starts, with its key or its dash.
func (d *document) findItemOffset(parent *yaml.Node, index int) int {
	if parent.Kind == yaml.MappingNode {
		return d.findNodeOffset(parent.Content[index-1])
	}
	offset := d.findNodeOffset(parent.Content[index])
	for line := parent.Content[index].Line; line >= parent.Line && !isFlowStyle(parent); line-- {
		if text := strings.TrimLeft(d.getLineText(line), " "); strings.HasPrefix(text, "-") {
			return d.findLineOffset(line+1) - len(text)
		}
	}
	return offset
}

// findNodeEnd returns the offset after the source text of node: the first possible end at which the text parses as node.
func (d *document) findNodeEnd(node *yaml.Node) (end int, ok bool) {
	start := d.findNodeOffset(node)
	switch {
	case node.Kind == yaml.AliasNode:
		return start + len("*"+node.Value), true
	case node.Kind == yaml.ScalarNode && node.Style == 0 && strings.HasPrefix(d.text[start:], node.Value) && node.Anchor == "":
		return start + len(node.Value), true
	case node.Kind != yaml.ScalarNode && !isFlowStyle(node):
		return d.findNodeEnd(node.Content[len(node.Content)-1])
	}
	const maxAttemptCount = 5000 // each attempt parses the text so far
	attemptCount := 0
	for end = start + 1; end <= len(d.text) && attemptCount < maxAttemptCount; end++ {
		if !d.canEndAt(node, start, end) {
			continue
		}
		attemptCount++
		for _, newline := range []string{"\n", ""} { // the line break is part of a block scalar
			var parsed yaml.Node
			if yaml.Unmarshal([]byte("key: "+d.text[start:end]+newline), &parsed) == nil && isEquivalent(node, parsed.Content[0].Content[1]) {
				return end, true
			}
		}
	}
	return 0, false
}

// canEndAt reports whether node, which starts at start, may end at the offset end.
func (d *document) canEndAt(node *yaml.Node, start, end int) bool {
	last := d.text[end-1]
	switch rest := strings.TrimLeft(d.text[end:], " \t"); {
	case isFlowStyle(node):
		return last == ']' || last == '}'
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return last == '\'' || last == '"'
	case end-start < len(node.Value)/2:
		return false
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return end == len(d.text) || d.text[end] == '\r' || d.text[end] == '\n' && last != '\r'
	default:
		return rest == "" || strings.ContainsRune("\r\n#,]}", rune(rest[0]))
	}
}

// detectNewline returns the file's line ending.
func (d *document) detectNewline() string {
	switch first := strings.IndexAny(d.text, "\r\n"); {
	case first < 0 || d.text[first] == '\n':
		return "\n"
	case strings.HasPrefix(d.text[first:], "\r\n"):
		return "\r\n"
	}
	return "\r"
}
