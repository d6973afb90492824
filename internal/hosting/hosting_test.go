package hosting

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const token = "secret-token"

// mockServer records its requests, and passes each to a handler with the number of earlier ones.
type mockServer struct {
	*httptest.Server
	mu       sync.Mutex
	requests []string
	// delays are those that the client would have slept before its retries.
	delays []time.Duration
}

type mockHandler func(w http.ResponseWriter, r *http.Request, index int)

func startServer(t *testing.T, handle mockHandler) *mockServer {
	s := &mockServer{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		index := len(s.requests)
		s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
		s.mu.Unlock()
		handle(w, r, index)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *mockServer) listRequests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// connectClient returns the API that newAPI creates for s, and its client, which records its delays instead of sleeping.
func (s *mockServer) connectClient(t *testing.T, newAPI func(apiURL, repository, token string) (API, error)) (API, *client) {
	api, err := newAPI(s.URL, "acme/shop", token)
	if err != nil {
		t.Fatal(err)
	}
	var c *client
	switch api := api.(type) {
	case gitHub:
		c = api.client
	case gitLab:
		c = api.client
	}
	computeDelay := c.http.Backoff
	c.http.Backoff = func(minDelay, maxDelay time.Duration, attempt int, response *http.Response) time.Duration {
		s.delays = append(s.delays, computeDelay(minDelay, maxDelay, attempt, response))
		return 0
	}
	return api, c
}

func expectEqual(t *testing.T, subject string, actual, expected any) {
	t.Helper()
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("%s: actual %v, expected %v", subject, actual, expected)
	}
}

func expectError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), token) {
		t.Errorf("actual error %v, expected %q without the token", err, expected)
	}
}

func TestClient_RetriesByStatusAndRateLimit(t *testing.T) {
	inAnHour := strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10)
	for name, test := range map[string]struct {
		status, failureCount int
		header               map[string]string
		expectedDelays       string
		expectedError        string
	}{
		"Retry-After":       {429, 1, map[string]string{"Retry-After": "7"}, "[7s]", ""},
		"secondary limit":   {403, 1, map[string]string{"Retry-After": "60"}, "[1m0s]", ""},
		"no delay given":    {429, 2, nil, "[250ms 500ms]", ""},
		"reset has passed":  {403, 1, map[string]string{"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": "1"}, "[250ms]", ""},
		"reset in an hour":  {403, 1, map[string]string{"X-Ratelimit-Remaining": "0", "X-Ratelimit-Reset": inAnHour}, "[]", "status 403"},
		"long Retry-After":  {429, 1, map[string]string{"Retry-After": "61"}, "[]", "status 429"},
		"always limited":    {429, 99, nil, "[250ms 500ms 1s]", "status 429"},
		"forbidden":         {403, 1, map[string]string{"X-Ratelimit-Remaining": "12"}, "[]", "status 403"},
		"transient failure": {502, 1, nil, "[250ms]", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := startServer(t, func(w http.ResponseWriter, _ *http.Request, index int) {
				if index < test.failureCount {
					for name, value := range test.header {
						w.Header().Set(name, value)
					}
					w.WriteHeader(test.status)
				}
				fmt.Fprint(w, `{"number":7}`)
			})
			api, _ := server.connectClient(t, NewGitHub)
			pull, err := api.GetPullRequest(t.Context(), 7)
			expectEqual(t, "delays", server.delays, test.expectedDelays)
			if test.expectedError != "" {
				expectError(t, err, test.expectedError)
			} else if err != nil || pull.Number != 7 {
				t.Errorf("actual %+v, %v, expected pull request 7", pull, err)
			}
		})
	}
}

func TestClient_SendsTokenOnlyToItsOrigin(t *testing.T) {
	for name, newAPI := range map[string]func(string, string, string) (API, error){"GitHub": NewGitHub, "GitLab": NewGitLab} {
		t.Run(name, func(t *testing.T) {
			other := startServer(t, func(w http.ResponseWriter, _ *http.Request, _ int) { fmt.Fprint(w, "[]") })
			server := startServer(t, func(w http.ResponseWriter, r *http.Request, _ int) {
				switch path := r.URL.Path; {
				case !strings.Contains(r.Header.Get("Authorization")+r.Header.Get("Private-Token"), token):
					w.WriteHeader(http.StatusUnauthorized)
				case strings.HasSuffix(path, "/1"):
					http.Redirect(w, r, "/renamed", http.StatusMovedPermanently)
				case strings.HasSuffix(path, "/2"):
					http.Redirect(w, r, other.URL, http.StatusFound)
				case strings.HasSuffix(path, "/3"):
					http.Redirect(w, r, r.URL.RequestURI(), http.StatusFound)
				case r.URL.Query().Get("page") == "1":
					w.Header().Set("Link", "<"+other.URL+`/next>; rel="next"`)
					fmt.Fprint(w, "[{}]")
				case r.URL.Query().Get("page") == "2":
					fmt.Fprint(w, "[{}]")
				default:
					fmt.Fprint(w, "{}")
				}
			})
			api, _ := server.connectClient(t, newAPI)
			_, err := api.GetPullRequest(t.Context(), 1)
			expectEqual(t, "error of a redirect within the origin", err, nil)
			_, err = api.GetPullRequest(t.Context(), 2)
			expectError(t, err, "status 302")
			_, err = api.GetPullRequest(t.Context(), 3)
			expectError(t, err, "status 302")
			pulls, err := api.ListPullRequests(t.Context(), "abc")
			expectEqual(t, "pull requests and error", []any{len(pulls), err}, []any{2, nil})
			expectEqual(t, "requests to the other origin", other.listRequests(), "[]")
		})
	}
}

func TestClient_DoesNotRetryAfterTimeout(t *testing.T) {
	server := startServer(t, func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() })
	api, c := server.connectClient(t, NewGitHub)
	expectEqual(t, "timeout", c.http.HTTPClient.Timeout, attemptTimeout)
	c.http.HTTPClient.Timeout = 10 * time.Millisecond
	_, err := api.GetPullRequest(t.Context(), 1)
	if netErr, ok := errors.AsType[net.Error](err); !ok || !netErr.Timeout() || len(server.delays) > 0 {
		t.Errorf("actual %v after %d retries, expected a timeout and no retry", err, len(server.delays))
	}
}

func TestUpdateComment_IsNotRepeatedAfterServerError(t *testing.T) {
	server := startServer(t, func(w http.ResponseWriter, r *http.Request, index int) {
		switch {
		case r.Method == http.MethodPost: // The comment is created nevertheless.
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/user":
			fmt.Fprint(w, `{"login":"me"}`)
		case index == 0:
			fmt.Fprint(w, "[]")
		default:
			fmt.Fprintf(w, `[{"id":1,"body":%q,"user":{"login":"me"}}]`, commentMarker+"text")
		}
	})
	api, _ := server.connectClient(t, NewGitHub)
	expectEqual(t, "error", UpdateComment(t.Context(), api, 7, "text", true), nil)
	posts := slices.DeleteFunc(server.listRequests(), func(request string) bool { return strings.HasPrefix(request, "GET") })
	expectEqual(t, "writes", posts, "[POST /repos/acme/shop/issues/7/comments]")
}

func TestGitLab_UpdatesOwnNoteOnLaterPage(t *testing.T) {
	bodies := make(chan string, 1)
	server := startServer(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		switch {
		case r.Method == http.MethodPut:
			var note comment
			expectEqual(t, "decoding error", json.NewDecoder(r.Body).Decode(&note), nil)
			bodies <- note.Body
		case r.URL.Path == "/user":
			fmt.Fprint(w, `{"id":5}`)
		case r.URL.Query().Get("page") == "1": // A page is short if the token may not see some notes.
			w.Header().Set("X-Next-Page", "2")
			fmt.Fprintf(w, `[{"id":1,"body":%q,"author":{"id":6}}]`, commentMarker)
		default:
			fmt.Fprintf(w, `[{"id":2,"body":%q,"author":{"id":5}}]`, commentMarker)
		}
	})
	api, _ := server.connectClient(t, NewGitLab)
	if err := UpdateComment(t.Context(), api, 7, "text\n/merge", false); err != nil {
		t.Fatal(err)
	}
	const notes = "/projects/acme%2Fshop/merge_requests/7/notes"
	expected := []string{"GET " + notes + "?per_page=100&page=1", "GET " + notes + "?per_page=100&page=2", "GET /user", "PUT " + notes + "/2"}
	if actual := server.listRequests(); !slices.Equal(actual, expected) {
		t.Fatalf("actual requests %q, expected %q", actual, expected)
	}
	expectEqual(t, "body", <-bodies, commentMarker+"text\n\\/merge")
}

func TestGitLab_ListsPagesUntilTheLast(t *testing.T) {
	for name, test := range map[string]struct {
		// itemCounts has the length of each page. The last one is repeated.
		itemCounts    []int
		hasNextPage   func(page int) bool
		expectedCount int
		expectedError string
	}{
		"without headers":   {[]int{pageSize, 3}, func(int) bool { return false }, pageSize + 3, ""},
		"empty middle page": {[]int{1, 0, 2}, func(page int) bool { return page < 3 }, 3, ""},
		"endless":           {[]int{1}, func(int) bool { return true }, 0, "more than 100 pages"},
	} {
		t.Run(name, func(t *testing.T) {
			server := startServer(t, func(w http.ResponseWriter, _ *http.Request, index int) {
				if test.hasNextPage(index + 1) {
					w.Header().Set("X-Next-Page", strconv.Itoa(index+2))
				}
				fmt.Fprint(w, "["+strings.TrimSuffix(strings.Repeat("{},", test.itemCounts[min(index, len(test.itemCounts)-1)]), ",")+"]")
			})
			api, _ := server.connectClient(t, NewGitLab)
			pulls, err := api.ListPullRequests(t.Context(), "abc")
			expectEqual(t, "count", len(pulls), test.expectedCount)
			if test.expectedError != "" || err != nil {
				expectError(t, err, cmp.Or(test.expectedError, "no error"))
			}
		})
	}
}

func TestGitLab_ReportsErrorResponses(t *testing.T) {
	for _, test := range []struct {
		status         int
		body, expected string
	}{
		{401, `{"message":"401 Unauthorized"}`, "status 401: 401 Unauthorized"},
		{403, `{"error":"insufficient_scope","error_description":"needs api"}`, "status 403: insufficient_scope needs api"},
		{400, `{"message":{"note":["is too long"]}}`, `status 400: {"note":["is too long"]}`},
		{503, "<html>", "status 503"},
		{200, "<html>", "invalid response"},
	} {
		server := startServer(t, func(w http.ResponseWriter, _ *http.Request, _ int) {
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		})
		api, _ := server.connectClient(t, NewGitLab)
		canWrite, err := api.CanWrite(t.Context(), User{ID: 5})
		expectEqual(t, "access", canWrite, false)
		expectError(t, err, test.expected)
	}
}
