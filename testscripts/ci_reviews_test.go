package testscripts

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// serve-api-files serves both hosting APIs from $WORK/api on a loopback port. GET /PATH returns PATH.json, or PATH.N.json
// for page N, with variables expanded. An empty file gives status 500. Any other method appends to $WORK/writes.
func cmdServeAPIFiles(ts *testscript.TestScript, _ bool, _ []string) {
	work := ts.Getenv("WORK")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			_ = appendFile(filepath.Join(work, "writes"), fmt.Sprintln(r.Method, r.URL.Path)) // the script asserts the content
			return
		}
		path := filepath.Join(work, "api", r.URL.Path)
		if r.FormValue("page") == "2" {
			path += ".2"
		} else if _, err := os.Stat(path + ".2.json"); err == nil {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?page=2>; rel="next"`, r.Host, r.URL.Path))
		}
		data, err := os.ReadFile(path + ".json")
		switch {
		case err != nil:
			w.WriteHeader(http.StatusNotFound)
		case strings.TrimSpace(string(data)) == "":
			w.WriteHeader(http.StatusInternalServerError)
		default:
			fmt.Fprint(w, os.Expand(string(data), ts.Getenv))
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("GITHUB_API_URL", server.URL)
	ts.Setenv("CI_API_V4_URL", server.URL)
}
