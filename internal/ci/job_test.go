package ci_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"unicode/utf8"

	"majordomus/internal/app"
	"majordomus/internal/ci"
)

func TestPublishComment_IsTruncatedToTheServiceLimit(t *testing.T) {
	const maxCharacters = 65_536
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var comment struct{ Body string }
		if json.NewDecoder(r.Body).Decode(&comment) == nil {
			bodies <- comment.Body
		}
		fmt.Fprint(w, "[]")
	}))
	defer server.Close()
	env := app.Env{Warn: func(message string) { t.Error(message) }, Environ: []string{
		"GITHUB_ACTIONS=true", "GITHUB_EVENT_NAME=pull_request", "GITHUB_REF=refs/pull/7/merge",
		"GITHUB_API_URL=" + server.URL, "GITHUB_REPOSITORY=acme/shop", "GITHUB_TOKEN=token",
	}}
	ci.PublishComment(env, "verdict\n"+strings.Repeat("- é\n", maxCharacters), true)
	if len(bodies) == 0 {
		t.Fatal("no comment was written")
	}
	actual := <-bodies
	if utf8.RuneCountInString(actual) > maxCharacters || !strings.Contains(actual, "verdict\n") || !strings.Contains(actual, "- é\n\nOutput truncated") {
		t.Errorf("the comment has %d bytes and ends in %q", len(actual), actual[max(len(actual)-80, 0):])
	}
}
