package usage_test

import (
	"testing"

	"majordomus/usage"
)

func TestRedactModel_RemovesAccountsAndDirectories(t *testing.T) {
	for model, expected := range map[string]string{
		"bedrock/arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.a-v1:0": "bedrock/arn:aws:bedrock:us-east-1::inference-profile/us.a-v1:0",
		"projects/secret/locations/us/publishers/anthropic/models/a":                 "projects/-/locations/us/publishers/anthropic/models/a",
		"accounts/acme/models/a":      "accounts/-/models/a",
		"accounts/fireworks/models/a": "accounts/fireworks/models/a",
		"/home/ann/a.gguf":            "a.gguf",
		"openai/gpt-5":                "openai/gpt-5",
	} {
		if actual := usage.RedactModel(model); actual != expected || usage.RedactModel(actual) != expected {
			t.Errorf("RedactModel(%q) = %q, expected %q, also when applied twice", model, actual, expected)
		}
	}
}
