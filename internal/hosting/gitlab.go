package hosting

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

type gitLab struct {
	*client
	// projectPath is /projects/ID.
	projectPath string
}

// NewGitLab returns the API of project, which is its id or its path.
func NewGitLab(apiURL, project, token string) (API, error) {
	c, err := newClient(apiURL, http.Header{"Private-Token": {token}})
	return gitLab{c, "/projects/" + url.PathEscape(project)}, err
}

type gitLabUser struct {
	ID       int64
	Username string
	// Bot is only in the response of /users/ID.
	Bot bool
}

func (u gitLabUser) convertToUser() User {
	hasBotName := regexp.MustCompile(`^((project|group)_\d+_bot|service_account_)`).MatchString(u.Username)
	return User{ID: u.ID, Login: u.Username, IsBot: u.Bot || hasBotName}
}

type gitLabMergeRequest struct {
	IID          int
	State        string
	Author       gitLabUser
	SourceBranch string `json:"source_branch"`
}

func (m gitLabMergeRequest) convertToPullRequest() PullRequest {
	return PullRequest{Number: m.IID, Author: m.Author.convertToUser(), Branch: m.SourceBranch, IsOpen: m.State == "opened"}
}

type gitLabNote struct {
	comment
	Author    gitLabUser
	System    bool
	CreatedAt time.Time `json:"created_at"`
}

// gitLabVersion is the head of a merge request after one push.
type gitLabVersion struct {
	Head      string    `json:"head_commit_sha"`
	CreatedAt time.Time `json:"created_at"`
}

func (g gitLab) formatRequestPath(number int) string {
	return fmt.Sprintf("%s/merge_requests/%d", g.projectPath, number)
}

func (g gitLab) GetPullRequest(ctx context.Context, number int) (PullRequest, error) {
	var request gitLabMergeRequest
	err := g.getJSON(ctx, g.formatRequestPath(number), &request)
	return request.convertToPullRequest(), err
}

func (g gitLab) ListPullRequests(ctx context.Context, commit string) (pulls []PullRequest, err error) {
	listed, err := listAll[gitLabMergeRequest](ctx, g.client, g.projectPath+"/repository/commits/"+commit+"/merge_requests")
	for _, request := range listed {
		pulls = append(pulls, request.convertToPullRequest())
	}
	return pulls, err
}

// ListApprovals derives each reviewed commit from the time of the approval, because GitLab
// reports no commit, and by default keeps an approval after a push.
func (g gitLab) ListApprovals(ctx context.Context, number int) (approvals []Approval, err error) {
	var state struct {
		ApprovedBy []struct {
			User       gitLabUser
			ApprovedAt time.Time `json:"approved_at"`
		} `json:"approved_by"`
	}
	if err := g.getJSON(ctx, g.formatRequestPath(number)+"/approvals", &state); err != nil || len(state.ApprovedBy) == 0 {
		return nil, err
	}
	versions, err := listAll[gitLabVersion](ctx, g.client, g.formatRequestPath(number)+"/versions")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(versions, func(a, b gitLabVersion) int { return b.CreatedAt.Compare(a.CreatedAt) })
	for _, approved := range state.ApprovedBy {
		if approved.ApprovedAt.IsZero() {
			if approved.ApprovedAt, err = g.findApprovalTime(ctx, number, approved.User); err != nil {
				return nil, err
			}
		}
		if err := ignoreStatus(g.getJSON(ctx, fmt.Sprintf("/users/%d", approved.User.ID), &approved.User), http.StatusNotFound); err != nil {
			return nil, err
		}
		approval := Approval{Reviewer: approved.User.convertToUser()}
		if i := slices.IndexFunc(versions, func(v gitLabVersion) bool { return !v.CreatedAt.After(approved.ApprovedAt) }); i >= 0 {
			approval.Commit = versions[i].Head
		}
		approvals = append(approvals, approval)
	}
	return approvals, nil
}

// findApprovalTime returns the time of user's latest approval from the system notes, for servers that do not report approved_at.
func (g gitLab) findApprovalTime(ctx context.Context, number int, user gitLabUser) (latest time.Time, err error) {
	notes, err := listAll[gitLabNote](ctx, g.client, g.formatRequestPath(number)+"/notes")
	for _, note := range notes {
		if note.System && note.Author.ID == user.ID && note.Body == "approved this merge request" && note.CreatedAt.After(latest) {
			latest = note.CreatedAt
		}
	}
	return latest, err
}

func (g gitLab) CanWrite(ctx context.Context, user User) (bool, error) {
	const developerLevel = 30
	var member struct {
		AccessLevel int `json:"access_level"`
	}
	err := g.getJSON(ctx, fmt.Sprintf("%s/members/all/%d", g.projectPath, user.ID), &member)
	return member.AccessLevel >= developerLevel, ignoreStatus(err, http.StatusNotFound)
}

func (g gitLab) FindBlobID(ctx context.Context, commit, path string) (string, error) {
	var file struct {
		BlobID string `json:"blob_id"`
	}
	err := g.getJSON(ctx, g.projectPath+"/repository/files/"+url.PathEscape(path)+"?ref="+commit, &file)
	return file.BlobID, ignoreStatus(err, http.StatusNotFound)
}

func (g gitLab) findComment(ctx context.Context, number int, marker string) (comment, error) {
	notes, err := listAll[gitLabNote](ctx, g.client, g.formatRequestPath(number)+"/notes")
	notes = slices.DeleteFunc(notes, func(n gitLabNote) bool { return n.System || !strings.HasPrefix(n.Body, marker) })
	if len(notes) == 0 {
		return comment{}, err
	}
	var owner gitLabUser
	if err := g.getJSON(ctx, "/user", &owner); err != nil {
		return comment{}, err
	}
	for _, note := range notes {
		if note.Author.ID == owner.ID {
			return note.comment, nil
		}
	}
	return comment{}, nil
}

func (g gitLab) saveComment(ctx context.Context, number int, c comment) error {
	// GitLab runs a line that starts with "/" as a quick action.
	body := strings.ReplaceAll(c.Body, "\n/", "\n\\/")
	if c.ID == 0 {
		return g.writeComment(ctx, http.MethodPost, g.formatRequestPath(number)+"/notes", body)
	}
	return g.writeComment(ctx, http.MethodPut, fmt.Sprintf("%s/notes/%d", g.formatRequestPath(number), c.ID), body)
}
