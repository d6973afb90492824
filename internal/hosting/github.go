package hosting

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type gitHub struct {
	*client
	// repositoryPath is /repos/OWNER/NAME.
	repositoryPath string
}

// NewGitHub returns the API of repository, which is OWNER/NAME, on github.com or GitHub Enterprise.
func NewGitHub(apiURL, repository, token string) (API, error) {
	c, err := newClient(apiURL, http.Header{"Authorization": {"Bearer " + token}, "Accept": {"application/vnd.github+json"}})
	return gitHub{c, "/repos/" + repository}, err
}

type gitHubUser struct {
	ID          int64
	Login, Type string
}

func (u gitHubUser) convertToUser() User {
	return User{ID: u.ID, Login: u.Login, IsBot: u.Type == "Bot" || strings.HasSuffix(u.Login, "[bot]")}
}

type gitHubPullRequest struct {
	Number int
	State  string
	User   gitHubUser
	Head   struct{ Ref string }
}

func (p gitHubPullRequest) convertToPullRequest() PullRequest {
	return PullRequest{Number: p.Number, Author: p.User.convertToUser(), Branch: p.Head.Ref, IsOpen: p.State == "open"}
}

func (g gitHub) GetPullRequest(ctx context.Context, number int) (PullRequest, error) {
	var pull gitHubPullRequest
	err := g.getJSON(ctx, fmt.Sprintf("%s/pulls/%d", g.repositoryPath, number), &pull)
	return pull.convertToPullRequest(), err
}

func (g gitHub) ListPullRequests(ctx context.Context, commit string) (pulls []PullRequest, err error) {
	listed, err := listAll[gitHubPullRequest](ctx, g.client, g.repositoryPath+"/commits/"+commit+"/pulls")
	for _, pull := range listed {
		pulls = append(pulls, pull.convertToPullRequest())
	}
	return pulls, err
}

func (g gitHub) ListApprovals(ctx context.Context, number int) (approvals []Approval, err error) {
	type review struct {
		User     gitHubUser
		State    string
		CommitID string `json:"commit_id"`
		// Gitea keeps the state of a dismissed review, and calls a request for changes REQUEST_CHANGES.
		Dismissed bool
	}
	reviews, err := listAll[review](ctx, g.client, fmt.Sprintf("%s/pulls/%d/reviews", g.repositoryPath, number))
	for _, r := range reviews { // oldest first
		if r.User.Login == "" || !slices.Contains([]string{"APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED"}, r.State) {
			continue
		}
		approvals = slices.DeleteFunc(approvals, func(a Approval) bool { return strings.EqualFold(a.Reviewer.Login, r.User.Login) })
		if r.State == "APPROVED" && !r.Dismissed {
			approvals = append(approvals, Approval{Reviewer: r.User.convertToUser(), Commit: r.CommitID})
		}
	}
	return approvals, err
}

func (g gitHub) CanWrite(ctx context.Context, user User) (bool, error) {
	var access struct{ Permission string }
	err := g.getJSON(ctx, g.repositoryPath+"/collaborators/"+url.PathEscape(user.Login)+"/permission", &access)
	return slices.Contains([]string{"write", "maintain", "admin", "owner"}, access.Permission), ignoreStatus(err, http.StatusNotFound)
}

func (g gitHub) FindBlobID(ctx context.Context, commit, path string) (string, error) {
	var file struct{ SHA string }
	err := g.getJSON(ctx, g.repositoryPath+"/contents/"+(&url.URL{Path: path}).EscapedPath()+"?ref="+commit, &file)
	return file.SHA, ignoreStatus(err, http.StatusNotFound)
}

func (g gitHub) findComment(ctx context.Context, number int, marker string) (comment, error) {
	type authoredComment struct {
		comment
		User gitHubUser
	}
	comments, err := listAll[authoredComment](ctx, g.client, fmt.Sprintf("%s/issues/%d/comments", g.repositoryPath, number))
	comments = slices.DeleteFunc(comments, func(c authoredComment) bool { return !strings.HasPrefix(c.Body, marker) })
	if len(comments) == 0 {
		return comment{}, err
	}
	// Anyone can post the marker. The token of a job or an app has no user, and comments as a bot.
	var owner gitHubUser
	if err := ignoreStatus(g.getJSON(ctx, "/user", &owner), http.StatusForbidden, http.StatusNotFound); err != nil {
		return comment{}, err
	}
	for _, c := range comments {
		if owner.Login == "" && c.User.convertToUser().IsBot || owner.Login != "" && c.User.Login == owner.Login {
			return c.comment, nil
		}
	}
	return comment{}, nil
}

func (g gitHub) saveComment(ctx context.Context, number int, c comment) error {
	if c.ID == 0 {
		return g.writeComment(ctx, http.MethodPost, fmt.Sprintf("%s/issues/%d/comments", g.repositoryPath, number), c.Body)
	}
	return g.writeComment(ctx, http.MethodPatch, fmt.Sprintf("%s/issues/comments/%d", g.repositoryPath, c.ID), c.Body)
}
