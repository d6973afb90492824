package schemas

import (
	"strings"
	"testing"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
)

func formatErrors(problems []*finding.Error) string {
	var lines []string
	for _, problem := range problems {
		lines = append(lines, problem.Error()+" | "+problem.Fix)
	}
	return strings.Join(lines, "\n")
}

func TestCheck_ExplainsEachFailure(t *testing.T) {
	const head = "id: A\ntitle: t\n"
	for text, expected := range map[string]string{
		"id: 7\ntitle: 2024\ndepends_on:\nrisk: true\ncreated_at: 2027-01-01\nwhy: .inf\n": "",
		"title: t":                           `line 1: id is missing | add "id:" and its value`,
		"id: A\ntitle:":                      "line 2: title is empty | give it a value",
		"id: A\ntitle: ''":                   "line 2: title is empty | give it a value",
		"- a":                                `line 1: the file must be a mapping, not a list | write one "key: value" per line, with the same indentation`,
		head + "depends-on:":                 `line 3: unknown key "depends-on" | did you mean "depends_on"?`,
		head + "budget:\n  max_token: 3":     `line 4: unknown key "max_token" in budget | did you mean "max_tokens"?`,
		head + "evidence:\n- type: tset":     `line 4: evidence[1].type cannot be "tset" | did you mean "test"?`,
		head + "cancelled: maybe\nscope: ab": "line 3: cancelled must be true or false, not \"maybe\" | write true or false, without quotes\n" + `line 4: scope must be a list, not "ab" | write it as [a, b], or one item per line after "- "`,
	} {
		root, err := parse.YAML([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if actual := formatErrors(Check("issue", root)); actual != expected {
			t.Errorf("%q:\n  actual %s\nexpected %s", text, actual, expected)
		}
	}
}
