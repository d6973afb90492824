package parse_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

func TestYAML_RejectsInvalidInput(t *testing.T) {
	aliasBomb := "a0: &a0 [x, x]\n"
	for i := range 30 {
		aliasBomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	for text, expected := range map[string]string{
		"a: 1\nb: 2\na: 3":             `line 3: "a" is already set on line 1`,
		"a: 1\n---\nb: 2":              "line 2: a second YAML document",
		"a:\n\tb: 1":                   "not tabs",
		"a: 1\nb: c: d":                "line 2: invalid YAML",
		"a: \xe9\n":                    "UTF-8",
		"a: &a [*a]":                   "nests deeper",
		"```yaml\na: 1\n```":           "line 1: invalid YAML: the line is a Markdown code fence",
		"a:\u00a01\nb: 2":              "line 1: invalid YAML: the line has a no-break space",
		"<<: 1":                        "merges only a mapping",
		aliasBomb:                      "500,000 values",
		strings.Repeat("#", (4<<20)+1): "4 MiB",
	} {
		if _, err := parse.YAML([]byte(text)); err == nil || !strings.Contains(err.Error()+finding.WithLocation(err, "", 0).Fix, expected) {
			t.Errorf("%.40q: actual %#v, expected %s", text, err, expected)
		}
	}
}

func TestYAML_ExplicitKeyOverridesMergedKey(t *testing.T) {
	root, err := parse.YAML([]byte("\ufeff---\r\n<<: [{a: 1, b: 1}, {b: 2, c: 2}]\r\na: 3\r\n---\r\n"))
	var actual map[string]int
	if err != nil || root.Decode(&actual) != nil || fmt.Sprint(actual) != "map[a:3 b:1 c:2]" {
		t.Error(actual, err)
	}
}

func FuzzYAML(f *testing.F) {
	f.Add([]byte("a: &a {b: [1, 2]}\nc: {<<: *a, d: *a}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var check func(*yaml.Node)
		check = func(node *yaml.Node) {
			keys := map[string]bool{}
			for i, child := range node.Content {
				isKey := node.Kind == yaml.MappingNode && i%2 == 0
				if child.Kind == yaml.AliasNode || isKey && (keys[child.Value] || child.Tag == "!!merge") {
					t.Fatalf("%q keeps an alias, a merge key or a duplicate key", data)
				}
				keys[child.Value] = keys[child.Value] || isKey
				check(child)
			}
		}
		if root, err := parse.YAML(data); err == nil {
			check(root)
		} else if finding.WithLocation(err, "", 0).Fix == "" {
			t.Fatalf("the error has no fix: %v", err)
		}
	})
}

func TestYAML_LimitsExpandedText(t *testing.T) {
	text := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 100) + "]"
	if _, err := parse.YAML([]byte(text)); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Error(err)
	}
}
