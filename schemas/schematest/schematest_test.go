package schematest

import "testing"

func TestCheckJSON_AcceptsOnlyValidDocuments(t *testing.T) {
	for document, isValid := range map[string]bool{`{"id": "A", "title": "t"}`: true, `{"id": "A"}`: false, `{`: false, `{"id": "A", "title": "t"}}`: false} {
		if err := CheckJSON("issue", []byte(document)); (err == nil) != isValid {
			t.Errorf("%s: %v", document, err)
		}
	}
	if CheckJSON("absent", []byte("{}")) == nil {
		t.Error("expected an error for an unknown schema")
	}
}
