package testscripts

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v3"
)

// set-github-event NAME PAYLOAD sets the environment of a GitHub Actions step, with an empty step summary. Variables in
// PAYLOAD are expanded.
func cmdSetGitHubEvent(ts *testscript.TestScript, _ bool, args []string) {
	eventPath := ts.Getenv("WORK") + "/event.json"
	summaryPath := ts.Getenv("WORK") + "/summary.md"
	ts.Check(writeFile(eventPath, os.Expand(args[1], ts.Getenv)))
	ts.Check(writeFile(summaryPath, ""))
	ts.Setenv("GITHUB_ACTIONS", "true")
	ts.Setenv("GITHUB_EVENT_NAME", args[0])
	ts.Setenv("GITHUB_EVENT_PATH", eventPath)
	ts.Setenv("GITHUB_STEP_SUMMARY", summaryPath)
}

// copy-action DIR copies the GitHub Action's scripts to DIR/action.
func cmdCopyAction(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(filepath.Join(ts.MkAbs(args[0]), "action"), os.DirFS("../action")))
}

// write-gitlab-job PIPELINE FILE writes the majordomus job of the GitLab configuration PIPELINE to FILE as a shell script.
// As on GitLab, variables that are already set override the job's.
func cmdWriteGitLabJob(ts *testscript.TestScript, _ bool, args []string) {
	var pipeline struct {
		Majordomus struct {
			Variables map[string]string
			Script    []string
		}
	}
	ts.Check(yaml.Unmarshal([]byte(ts.ReadFile(args[0])), &pipeline))
	lines := []string{"set -eo pipefail"}
	for name, value := range pipeline.Majordomus.Variables {
		lines = append(lines, fmt.Sprintf(`export %s="${%[1]s:-%s}"`, name, value))
	}
	writeLines(ts, args[1], append(lines, pipeline.Majordomus.Script...)...)
}

// serve-github-api N serves GitHub's comments API for pull request 7 of team/shop on a loopback port. The pull request starts
// with N comments in which a user imitates the action's marker. Only the token "writer" has write access. Each write appends
// "METHOD ID" to $WORK/writes and saves the comment's body in $WORK/comment.md.
func cmdServeGitHubAPI(ts *testscript.TestScript, _ bool, args []string) {
	api := &fakeGitHubAPI{
		writeLogPath:    filepath.Join(ts.Getenv("WORK"), "writes"),
		lastCommentPath: filepath.Join(ts.Getenv("WORK"), "comment.md"),
	}
	commentCount, err := strconv.Atoi(args[0])
	ts.Check(err)
	for range commentCount {
		api.addComment("User").Body = "<!-- majordomus -->\npassed"
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /repos/team/shop/issues/7/comments", api.listComments)
	mux.HandleFunc("POST /repos/team/shop/issues/7/comments", api.saveComment)
	mux.HandleFunc("PATCH /repos/team/shop/issues/comments/{id}", api.saveComment)
	server := httptest.NewServer(mux)
	ts.Defer(server.Close)
	ts.Check(writeFile(api.writeLogPath, ""))
	ts.Setenv("GITHUB_API_URL", server.URL)
	ts.Setenv("GITHUB_REPOSITORY", "team/shop")
}

// maxCommentLength is GitHub's limit on a comment's body, in characters.
const maxCommentLength = 65536

type comment struct {
	ID   int    `json:"id"`
	Body string `json:"body"`
	User struct {
		Login string `json:"login"`
		Type  string `json:"type"`
	} `json:"user"`
}

type fakeGitHubAPI struct {
	writeLogPath, lastCommentPath string

	mutex    sync.Mutex
	comments []comment
}

func (api *fakeGitHubAPI) addComment(userType string) *comment {
	added := comment{ID: len(api.comments) + 1}
	added.User.Login = strings.ToLower(userType)
	added.User.Type = userType
	api.comments = append(api.comments, added)
	return &api.comments[added.ID-1]
}

func (api *fakeGitHubAPI) listComments(w http.ResponseWriter, r *http.Request) {
	api.mutex.Lock()
	defer api.mutex.Unlock()
	pageSize, _ := strconv.Atoi(r.FormValue("per_page"))
	page, _ := strconv.Atoi(r.FormValue("page"))
	start := min((page-1)*pageSize, len(api.comments))
	end := min(page*pageSize, len(api.comments))
	_ = json.NewEncoder(w).Encode(append([]comment{}, api.comments[start:end]...)) // an empty page is [], not null
}

// saveComment updates the comment with the id in the path, or creates one if the path has no id.
func (api *fakeGitHubAPI) saveComment(w http.ResponseWriter, r *http.Request) {
	api.mutex.Lock()
	defer api.mutex.Unlock()
	if r.Header.Get("Authorization") != "Bearer writer" {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	var received comment
	err := json.NewDecoder(r.Body).Decode(&received)
	if err != nil || utf8.RuneCountInString(received.Body) > maxCommentLength {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	id, _ := strconv.Atoi(r.PathValue("id"))
	if id == 0 {
		id = api.addComment("Bot").ID
	}
	api.comments[id-1].Body = received.Body
	logErr := appendFile(api.writeLogPath, fmt.Sprintf("%s %d\n", r.Method, id))
	saveErr := writeFile(api.lastCommentPath, received.Body)
	if err := errors.Join(logErr, saveErr); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
