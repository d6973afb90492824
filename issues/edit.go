package issues

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
	textunicode "golang.org/x/text/encoding/unicode"

	"majordomus/internal/parse"
)

// AddStamp returns data, the file of the issue id, with the stamp and seal of transition set,
// and updated_at too if the record has that key. Call [Plan.CheckTransition] first.
//
// Like every edit, it preserves all other bytes and fails rather than change the
// value of another key. Errors have no path.
func AddStamp(data []byte, id string, transition Transition, now time.Time) ([]byte, error) {
	stamp := now.UTC().Format(time.RFC3339)
	stampKey, sealKey := transition.getKeys()
	return editFile(data, func(doc *document) error {
		if err := doc.setScalar(stampKey, stamp); err != nil {
			return err
		}
		if err := doc.setScalar(sealKey, transition.computeSeal(id, stamp)); err != nil {
			return err
		}
		return doc.setUpdateTime(now)
	})
}

// setUpdateTime sets updated_at if the record has that key.
func (d *document) setUpdateTime(now time.Time) error {
	if FindKeyLine(d.resolved, "updated_at") == 0 {
		return nil
	}
	return d.setScalar("updated_at", now.UTC().Format(time.RFC3339))
}

// SetFields returns data, the file of an issue or milestone, with each of keys set to its value in record, or
// removed if that is zero. A key may be nested, as in "budget.max_tokens". If a value changes, so does updated_at.
func SetFields[R Issue | Milestone](data []byte, record R, keys []string, now time.Time) ([]byte, error) {
	values := buildNode(reflect.ValueOf(record))
	return editFile(data, func(doc *document) error {
		original := doc.text
		for _, keyPath := range keys {
			key, nestedKey, isNested := strings.Cut(keyPath, ".")
			_, value := parse.FindField(values, key)
			if isNested {
				_, nestedValue := parse.FindField(value, nestedKey)
				_, value = parse.FindField(doc.resolved, key)
				if value != nil && value.Kind != yaml.MappingNode {
					value = nil
				}
				value = replaceEntry(value, nestedKey, nestedValue)
			}
			if value != nil && value.Kind != yaml.ScalarNode && len(value.Content) == 0 {
				value = nil
			}
			if err := doc.setValue(key, value); err != nil {
				return err
			}
		}
		if doc.text == original {
			return nil
		}
		return doc.setUpdateTime(now)
	})
}

// ReopenIssue returns data, the file of issue, without the marks of cancellation, verification and completion.
func ReopenIssue(data []byte, issue *Issue, now time.Time) ([]byte, error) {
	keys := []string{"cancelled", "superseded_by", "verified_at", "verified_event", "completed_at", "completed_event", "unsealed_stamps"}
	unsealedStamps := slices.DeleteFunc(slices.Clone(issue.UnsealedStamps), func(entry string) bool {
		return strings.HasPrefix(entry, "verified_at ") || strings.HasPrefix(entry, "completed_at ")
	})
	return SetFields(data, Issue{UnsealedStamps: unsealedStamps}, keys, now)
}

// ReopenMilestone returns data, the file of a milestone, neither cancelled nor superseded.
func ReopenMilestone(data []byte, now time.Time) ([]byte, error) {
	return SetFields(data, Milestone{}, []string{"cancelled", "superseded_by"}, now)
}

// MarkCancelled returns data, the file of an issue or milestone, with cancelled set to true.
func MarkCancelled(data []byte) ([]byte, error) {
	return editFile(data, func(doc *document) error { return doc.setScalar("cancelled", "true") })
}

// AddEvidence returns data, the file of an issue or milestone, with evidence appended. It fails if [Record.CheckEvidence] does.
func AddEvidence(data []byte, evidence Evidence) ([]byte, error) {
	return editFile(data, func(doc *document) error {
		root, err := parseYAML(data) // a second tree, because normalizeLists modifies it
		if err != nil {
			return err
		}
		normalizeLists(root)
		var record Record
		_ = root.Decode(&record) // type mismatches are reported by validation
		if err := record.CheckEvidence(evidence); err != nil {
			return err
		}
		return doc.appendItem("evidence", buildNode(reflect.ValueOf(evidence)))
	})
}

// editFile decodes data, applies edit, and returns the result in the original text encoding.
func editFile(data []byte, edit func(*document) error) ([]byte, error) {
	if _, err := parseYAML(data); err != nil { // also rejects invalid bytes, which decoding would replace
		return nil, err
	}
	text, err := parse.DecodeText(data)
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(string(text))
	if err != nil {
		return nil, err
	}
	if err := edit(doc); err != nil {
		return nil, err
	}
	edited := []byte(doc.text)
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return textunicode.UTF8BOM.NewEncoder().Bytes(edited)
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().Bytes(edited)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return textunicode.UTF16(textunicode.BigEndian, textunicode.UseBOM).NewEncoder().Bytes(edited)
	}
	return edited, nil
}

// MarshalRecord returns the file content for a new issue or milestone, omitting zero fields.
func MarshalRecord[R Issue | Milestone](record R) []byte {
	keyOrder := []string{"id", "milestone", "title", "priority", "profile", "problem", "outcome", "objective", "why",
		"scope", "non_scope", "depends_on", "acceptance_criteria", "validation", "evidence_required", "budget"}
	slices.Reverse(keyOrder) // sort by descending index, so that unlisted keys (-1) come last
	pairs := slices.SortedStableFunc(slices.Chunk(buildNode(reflect.ValueOf(record)).Content, 2), func(a, b []*yaml.Node) int {
		return slices.Index(keyOrder, b[0].Value) - slices.Index(keyOrder, a[0].Value)
	})
	return []byte(formatYAML(newMapping(slices.Concat(pairs...)...)) + "\n")
}

// buildNode converts a record or one of its fields to YAML, omitting zero fields.
// [yaml.Node.Encode] is unsuitable because it writes multi-line strings and quotes dates.
func buildNode(value reflect.Value) *yaml.Node {
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Struct:
		node := newMapping()
		for field, fieldValue := range value.Fields() {
			switch key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
			case key == "-" || fieldValue.IsZero():
			case key == "": // inline
				node.Content = append(node.Content, buildNode(fieldValue).Content...)
			case strings.HasSuffix(key, "_at") && isTimestamp(fieldValue.String()), strings.HasPrefix(key, "max_") && isJSONNumber(fieldValue.String()):
				node.Content = append(node.Content, newScalar(key), newScalar(fieldValue.String()))
			default:
				node.Content = append(node.Content, newScalar(key), buildNode(fieldValue))
			}
		}
		return node
	case reflect.Slice:
		node := newSequence()
		for _, item := range value.Seq2() {
			node.Content = append(node.Content, buildNode(item))
		}
		return node
	case reflect.Int:
		return newScalar(strconv.FormatInt(value.Int(), 10))
	case reflect.Bool:
		return newScalar(strconv.FormatBool(value.Bool()))
	}
	text := strings.ToValidUTF8(value.String(), "\uFFFD")
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" || parse.TrimCurlyQuotes(text) != text || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func isTimestamp(text string) bool {
	_, err := parse.Time(text)
	return err == nil && text == strings.TrimSpace(text)
}

// newScalar returns a plain scalar. text must not need quotes.
func newScalar(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func newSequence(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

func newMapping(pairs ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

// formatYAML encodes node without a trailing newline.
func formatYAML(node *yaml.Node) string {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(node) // encoding valid UTF-8 to memory cannot fail
	_ = encoder.Close()
	return strings.TrimSuffix(out.String(), "\n")
}
