package issues_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"majordomus/issues"
)

func newFieldEdit(fields issues.Issue, keys ...string) func([]byte) ([]byte, error) {
	return func(data []byte) ([]byte, error) { return issues.SetFields(data, fields, keys, getFixedTime()) }
}

func TestSetFields_ReplacesTextInItsStyle(t *testing.T) {
	assertEdits(t, newFieldEdit(issues.Issue{Title: "it's new"}, "title"), map[string]string{
		"title: é  # kept\nid: A\n":                      "title: it's new  # kept\nid: A\n",
		"title: 'a #b' # kept\nid: A\n":                  "title: 'it''s new' # kept\nid: A\n",
		"title: \"a\\\"\n  b\"\nid: A\n":                 "title: \"it's new\"\nid: A\n",
		"title: one\n  two # kept\nid: A\n":              "title: it's new # kept\nid: A\n",
		"title: | # kept\n  a\n  # text\n\n# c\nid: A\n": "title: it's new # kept\n\n# c\nid: A\n",
		"id: A\ntitle: >-\n  a\n  b\n":                   "id: A\ntitle: it's new\n",
		"id: &x A\ntitle: *x\n":                          "id: &x A\ntitle: it's new\n",
		"{title: old, id: A}\n":                          "{title: \"it's new\", id: A}\n",
		"title: \"it's new\"\nupdated_at: 2020\n":        "title: \"it's new\"\nupdated_at: 2020\n",
	})
}

func TestSetFields_ChangesOnlyDifferingItems(t *testing.T) {
	assertEdits(t, newFieldEdit(issues.Issue{Scope: []string{"a", "b"}}, "scope"), map[string]string{
		"id: A\n": "id: A\nscope:\n  - a\n  - b\n",
		"scope: # s\n# about b\n- b # two\nid: A\n":  "scope: # s\n- a\n# about b\n- b # two\nid: A\n",
		"scope:\n    - 'a' # one\n# c\nid: A\n":      "scope:\n    - 'a' # one\n    - b\n# c\nid: A\n",
		"scope:\n  - a\n  - x # old\n  - b\n  - y\n": "scope:\n  - a\n  # old\n  - b\n",
		"scope:\n  - x # one\n  - cargo test ui::\n": "scope:\n  - a # one\n  - b\n",
		"scope: [x, a, y, b, z] # c\n":               "scope: [a, b] # c\n",
		"scope: [\n  a, # one\n  x,\n  b,\n]\n":      "scope: [\n  a, # one\n  b,\n]\n",
		"scope: [b]\n":                               "scope: [\"a\", b]\n",
		"scope: [] # c\n":                            "scope: [\"a\", \"b\"] # c\n",
	})
}

func TestSetFields_RemovesKeysAndKeepsComments(t *testing.T) {
	assertEdits(t, newFieldEdit(issues.Issue{}, "scope", "why"), map[string]string{
		"id: A\nscope: [a]\nwhy: |\n  # text\n":                       "id: A\n",
		"why:\nscope: # s\n  # c\n  - 'a #b' # d\n  - e # f\nid: A\n": "# s\n# c\n# d\n# f\nid: A\n",
		"{why: w, id: A, scope: [a]}\n":                               "{id: A}\n",
	})
}

func TestSetFields_KeepsOtherLimits(t *testing.T) {
	assertEdits(t, newFieldEdit(issues.Issue{Budget: issues.Budget{MaxCostUSD: "7.50"}}, "budget.max_cost_usd", "budget.max_tokens"), map[string]string{
		"id: A\n": "id: A\nbudget:\n  max_cost_usd: 7.50\n",
		"budget: {max_cost_usd: 5, max_tokens: 1M} # c\n":                  "budget: {max_cost_usd: 7.50} # c\n",
		"budget:\n   max_tokens: 1\n   max_duration: 2h # c\n# d\nid: A\n": "budget:\n   max_duration: 2h # c\n   max_cost_usd: 7.50\n# d\nid: A\n",
	})
	assertEdits(t, newFieldEdit(issues.Issue{}, "budget.max_tokens"), map[string]string{"id: A\nbudget:\n  max_tokens: 1\n": "id: A\n"})
}

func TestSetFields_SetsAnyListAndKeepsEveryComment(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		listGenerator := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "é b", "x: #y", "- [z], ", "two\nlines", "1", "true"}), 0, 4)
		oldItems, expected := listGenerator.Draw(t, "old"), listGenerator.Draw(t, "new")
		layout := rapid.SampledFrom([][3]string{
			{"scope: # c\n", "# c\n- %q # c\n", ""}, {"scope:\n", "  -\n    %q\n", ""}, {"scope: [ # c\n", "  %q, # c\n", "]\n"}, {"scope: [", "%q, ", "] # c\n"},
		}).Draw(t, "layout")
		text := "id: A\n" + layout[0]
		for _, item := range oldItems {
			text += fmt.Sprintf(layout[1], item)
		}
		text += layout[2] + rapid.SampledFrom([]string{"", "# c\ntitle: t\n"}).Draw(t, "suffix")
		edited, err := newFieldEdit(issues.Issue{Scope: expected}, "scope")([]byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if actual := issues.ParseIssue("A.yaml", edited).Issues[0].Scope; !slices.Equal(actual, expected) || strings.Count(string(edited), "# c") != strings.Count(text, "# c") {
			t.Fatalf("%q became %q", text, edited)
		}
	})
}

func TestReopenIssue_KeepsOnlyTheStart(t *testing.T) {
	const before = "id: A\nstarted_at: 2026-01-01\ncompleted_at: 2026-01-02\ncompleted_event: x\ncancelled: true\n" +
		"unsealed_stamps:\n  - started_at 2026-01-01\n  - completed_at 2026-01-02\n"
	assertEdits(t, func(data []byte) ([]byte, error) {
		return issues.ReopenIssue(data, issues.ParseIssue("A.yaml", data).Issues[0], getFixedTime())
	}, map[string]string{before: "id: A\nstarted_at: 2026-01-01\nunsealed_stamps:\n  - started_at 2026-01-01\n"})
}

func FuzzSetFields(f *testing.F) {
	f.Add([]byte("id: A\ntitle: | # c\n  t\nwhy: 'w'\nscope:\n- a\n-\n- b: c\nbudget: {max_tokens: 1}\n"))
	f.Add([]byte("{id: &a A, title: *a, why: , scope: [x, b], budget: ~}"))
	edit := newFieldEdit(issues.Issue{Title: "new", Scope: []string{"b", "a"}, Budget: issues.Budget{MaxCostUSD: "1"}},
		"title", "why", "scope", "budget.max_cost_usd", "budget.max_tokens")
	f.Fuzz(func(t *testing.T, data []byte) {
		edited, err := edit(data)
		if err != nil {
			return
		}
		if again, err := edit(edited); err != nil || !slices.Equal(again, edited) {
			t.Fatalf("%q became %q and then %q: %v", data, edited, again, err)
		}
	})
}
