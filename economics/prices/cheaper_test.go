package prices_test

import (
	"testing"

	"majordomus/economics/prices"
)

func TestFindCheaperModel_ChoosesTierBelowInSameGeneration(t *testing.T) {
	list, err := prices.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	for model, expected := range map[string]string{
		"claude-opus-4-5-20251101": "claude-sonnet-4-5",
		"claude-opus-4-8":          "claude-sonnet-4-6",
		"claude-fable-5":           "claude-opus-5",
		"gpt-5.2-pro":              "gpt-5.2",
		"o3-pro":                   "o3",
		"claude-sonnet-4-5":        "",
		"gpt-5":                    "",
		"":                         "",
	} {
		if actual := list.FindCheaperModel(model).Name; actual != expected {
			t.Errorf("%q: expected %q, actual %q", model, expected, actual)
		}
	}
}
