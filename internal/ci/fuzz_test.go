package ci_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"majordomus/internal/app"
	"majordomus/internal/ci"
	"majordomus/internal/gitrepo"
)

// A pull request's author controls parts of the event, whose values become arguments of git.
func FuzzGitHubEvent(f *testing.F) {
	id := strings.Repeat("a1", 20)
	f.Add("pull_request", `{"pull_request":{"number":7,"base":{"ref":"main","sha":"`+id+`"},"head":{"ref":"--upload-pack=x","sha":"`+id+`"}}}`)
	f.Add("pull_request", `{"pull_request":{"base":{"ref":"-b"},"head":{"sha":"--all"}}}`)
	f.Add("merge_group", `{"merge_group":{"base_ref":"refs/heads/main","head_ref":"q/pr-99999999999999999999-a","base_sha":"`+id+`","head_sha":"`+id+`"}}`)
	f.Add("push", `{"ref":"refs/heads/main","before":"`+strings.Repeat("0", 40)+`","after":"`+id+`","repository":{"default_branch":"main"}}`)
	f.Add("schedule", "null")
	path := filepath.Join(f.TempDir(), "event.json")
	f.Fuzz(func(t *testing.T, eventName, event string) {
		if err := os.WriteFile(path, []byte(event), 0o666); err != nil {
			t.Fatal(err)
		}
		change, err := ci.DetectChange(app.Env{Environ: []string{"GITHUB_ACTIONS=true", "GITHUB_EVENT_NAME=" + eventName, "GITHUB_EVENT_PATH=" + path}})
		if err != nil {
			return
		}
		for _, id := range []gitrepo.ID{change.Base, change.Head, change.BranchTip} {
			if id != "" && !gitrepo.IsHex(string(id)) {
				t.Errorf("%+v has the invalid commit id %q", change, id)
			}
		}
		if change.Head == "" && change.UnnamedEvent == "" {
			t.Errorf("%+v has no head, and does not say so", change)
		}
		for _, refspec := range change.ListRefspecs() {
			if !gitrepo.IsHex(refspec) && !strings.HasPrefix(refspec, "+refs/heads/") {
				t.Errorf("the refspec %q is neither a commit id nor a branch", refspec)
			}
		}
	})
}
