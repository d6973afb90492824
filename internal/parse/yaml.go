package parse

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
)

// Limits on one YAML file. Nodes and text are counted with aliases expanded.
const (
	MaxYAMLBytes     = 4 << 20
	maxYAMLDepth     = 64
	maxYAMLNodes     = 500_000
	maxYAMLTextBytes = 16 << 20
)

// YAML parses a single-document file and returns its root, which is an empty mapping for an empty
// file. The tree has no aliases, merge keys or duplicate keys. Errors have a line and no path.
func YAML(data []byte) (*yaml.Node, error) {
	if len(data) > MaxYAMLBytes {
		return nil, finding.Errorf("the file is larger than 4 MiB").WithFix("move the long text to another file")
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: 1}, nil
		case errors.Is(err, io.EOF):
			return expandAliases(root, 0, &expandedSize{})
		case err != nil:
			return nil, newSyntaxError(err, data)
		case document.Content[0].Kind == yaml.ScalarNode && document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, newLineError(document.Line, "a second YAML document begins here", "remove the --- line")
		default:
			root = document.Content[0]
		}
	}
}

// expandedSize is the size of a tree with its aliases expanded.
type expandedSize struct{ nodeCount, byteCount int }

// expandAliases replaces the aliases and merge keys in node, and adds its size to total.
func expandAliases(node *yaml.Node, depth int, total *expandedSize) (*yaml.Node, error) {
	total.nodeCount++
	total.byteCount += len(node.Value)
	switch {
	case depth > maxYAMLDepth:
		return nil, newLineError(node.Line, "the file nests deeper than 64 levels", "flatten it, and do not use an alias inside its own anchor")
	case total.nodeCount > maxYAMLNodes || total.byteCount > maxYAMLTextBytes:
		return nil, newLineError(node.Line, "the file expands to more than 500,000 values or 16 MiB", "shorten it, or use fewer aliases")
	}
	if node.Kind == yaml.AliasNode {
		return expandAliases(node.Alias, depth+1, total)
	}
	for i, child := range node.Content {
		expanded, err := expandAliases(child, depth+1, total)
		if err != nil {
			return nil, err
		}
		node.Content[i] = expanded
	}
	if node.Kind == yaml.MappingNode {
		return node, resolveKeys(node)
	}
	return node, nil
}

// resolveKeys applies the merge keys of mapping and rejects duplicate keys.
func resolveKeys(mapping *yaml.Node) error {
	lineByKey := make(map[string]int, len(mapping.Content)/2)
	var mergeSources []*yaml.Node
	content := mapping.Content[:0]
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		firstLine, isDuplicate := lineByKey[key.Value]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			mergeSources = append(mergeSources, value.Content...)
		case key.Tag == "!!merge":
			mergeSources = append(mergeSources, value)
		case isDuplicate:
			return newLineError(key.Line, strconv.Quote(key.Value)+" is already set on line "+strconv.Itoa(firstLine), "remove one of them")
		default:
			lineByKey[key.Value] = key.Line
			content = append(content, key, value)
		}
	}
	for _, source := range mergeSources {
		if source.Kind != yaml.MappingNode {
			return newLineError(source.Line, "<< merges only a mapping", "point the alias at a mapping")
		}
		for i := 0; i < len(source.Content); i += 2 {
			if key := source.Content[i]; lineByKey[key.Value] == 0 {
				lineByKey[key.Value] = key.Line
				content = append(content, key, source.Content[i+1])
			}
		}
	}
	mapping.Content = content
	return nil
}

var (
	yamlLinePattern = compileLazily(`^yaml: (?:line (\d+): )?`)
	yamlFixes       = []struct{ phrase, fix string }{
		{"mapping values are not allowed", `quote the value if it contains ": ", or indent the line like the adjacent lines`},
		{"tab character", "indent with spaces, not tabs"},
		{"cannot start any token", "indent with spaces, not tabs, and put a value that begins with @, ` or % in quotes"},
		{"end of stream", "close the quote"},
		{"escape", `use single quotes, or write \\ for a backslash`},
		{"anchor", "put a value that begins with * or & in quotes"},
		{"expected alphabetic or numeric", "put a value that begins with * or & in quotes"},
		{"expected ','", "close the bracket, or put the value in quotes"},
		{"expected ':'", `write "key: value", with a space after the colon; remove any conflict markers`},
		{"max depth", "nest it at most 64 levels deep"},
		{"UTF-8", "save the file as UTF-8"},
		{"control characters", "save the file as UTF-8 text"},
	}
)

func newSyntaxError(err error, data []byte) error {
	problem := newLineError(1, err.Error(), "check the indentation and quotes on this line and the ones below it")
	if match := yamlLinePattern().FindStringSubmatch(problem.Message); match != nil {
		line, _ := strconv.Atoi(match[1]) // the parser omits the line number of the first line
		problem.Line = max(line, 1)
		problem.Message = problem.Message[len(match[0]):]
	}
	for _, known := range yamlFixes {
		if strings.Contains(problem.Message, known.phrase) {
			problem.Fix = known.fix
			break
		}
	}
	if strings.Contains(problem.Message, "UTF-8") || strings.Contains(problem.Message, "control characters") {
		problem.Line = 0 // the parser does not report the line of these errors
	}
	problem = cmp.Or(findPasteError(data, problem.Line), problem)
	problem.Message = "invalid YAML: " + problem.Message
	return problem
}

// findPasteError looks at errorLine and the line before it for artifacts of text copied
// from a web page, which the parser does not identify. It returns nil if there are none.
func findPasteError(data []byte, errorLine int) *finding.Error {
	line := 0
	for text := range bytes.Lines(data) {
		line++
		text = bytes.TrimLeft(text, " \ufeff")
		switch {
		case line < errorLine-1 || line > errorLine:
		case bytes.HasPrefix(text, []byte("```")):
			return newLineError(line, "the line is a Markdown code fence", "remove the ``` lines")
		case bytes.HasPrefix(text, []byte("\u00a0")) || bytes.Contains(text, []byte(":\u00a0")):
			return newLineError(line, "the line has a no-break space", "replace it with a regular space")
		}
	}
	return nil
}

// FindField returns the key and value nodes of the entry called name in mapping, or nil for both.
func FindField(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil, nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i], mapping.Content[i+1]
		}
	}
	return nil, nil
}

// curlyQuotes are the characters that word processors and chat applications substitute for ' and ".
const curlyQuotes = "“”„‘’‚«»"

// TrimCurlyQuotes removes the curly quotes around a single word. YAML treats them as ordinary
// characters, so a quoted name or pattern would match nothing. Text with spaces is unchanged.
func TrimCurlyQuotes(text string) string {
	opening, start := utf8.DecodeRuneInString(text)
	closing, size := utf8.DecodeLastRuneInString(text[start:])
	word := text[start : len(text)-size]
	if word == "" || !strings.ContainsRune(curlyQuotes, opening) || !strings.ContainsRune(curlyQuotes, closing) ||
		strings.ContainsAny(word, curlyQuotes) || strings.ContainsFunc(word, unicode.IsSpace) {
		return text
	}
	return word
}

// TrimCurlyQuotesInTree applies [TrimCurlyQuotes] to each plain (unquoted) scalar in a tree from [YAML].
func TrimCurlyQuotesInTree(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode && node.Style == 0 {
		node.Value = TrimCurlyQuotes(node.Value)
	}
	isKeyChanged := false
	for i, child := range node.Content {
		original := child.Value
		if err := TrimCurlyQuotesInTree(child); err != nil {
			return err
		}
		isKeyChanged = isKeyChanged || node.Kind == yaml.MappingNode && i%2 == 0 && child.Value != original
	}
	if isKeyChanged {
		return resolveKeys(node)
	}
	return nil
}

// SuggestYAMLName returns name with the extension .yaml, if it ends in a near miss: .yml,
// upper case, or a .txt that an editor appended. Otherwise it returns "".
func SuggestYAMLName(name string) string {
	stem := name
	if strings.EqualFold(path.Ext(stem), ".txt") {
		stem = stem[:len(stem)-len(".txt")]
	}
	ext := path.Ext(stem)
	if !strings.EqualFold(ext, ".yaml") && !strings.EqualFold(ext, ".yml") || path.Ext(name) == ".yaml" {
		return ""
	}
	return strings.TrimSuffix(stem, ext) + ".yaml"
}
