// Package hosting reads reviews and writes comments through the REST APIs of GitHub and GitLab.
//
// [NewGitHub] and [NewGitLab] return an [API]. Both use the client in client.go, which pages, retries, times out
// and sends the token only to the API's own host.
package hosting

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// API is one repository on a hosting service. A merge request is a pull request, and a note is a comment.
type API interface {
	GetPullRequest(ctx context.Context, number int) (PullRequest, error)
	// ListPullRequests returns the pull requests that contain or merged commit.
	ListPullRequests(ctx context.Context, commit string) ([]PullRequest, error)
	// ListApprovals returns the approvals that were neither dismissed nor followed by a request for changes.
	ListApprovals(ctx context.Context, number int) ([]Approval, error)
	CanWrite(ctx context.Context, user User) (bool, error)
	// FindBlobID returns the git object id of the file at path in commit, or "" if there is none.
	FindBlobID(ctx context.Context, commit, path string) (string, error)

	// findComment returns the first comment by the token's owner that starts with marker, or the zero value.
	findComment(ctx context.Context, number int, marker string) (comment, error)
	// saveComment creates the comment if its ID is zero, and otherwise replaces its body.
	saveComment(ctx context.Context, number int, c comment) error
}

// User is an account.
type User struct {
	ID    int64
	Login string
	IsBot bool
}

// PullRequest is a request to merge Branch.
type PullRequest struct {
	Number int
	Author User
	Branch string
	IsOpen bool
}

// Approval is an approving review.
type Approval struct {
	Reviewer User
	// Commit is the head that was reviewed, or "" if the service does not report it.
	Commit string
}

type comment struct {
	ID   int64  `json:"id,omitempty"`
	Body string `json:"body"`
}

// commentMarker identifies the comment that [UpdateComment] maintains.
const commentMarker = "<!-- majordomus -->\n"

// UpdateComment sets the text of the token's comment on a pull request. It creates the comment only if shouldCreate is true.
func UpdateComment(ctx context.Context, api API, number int, markdown string, shouldCreate bool) (err error) {
	body := commentMarker + markdown
	// The client does not repeat a POST after a server error, because the comment may have been created. This loop looks first.
	for range maxAttempts {
		var existing comment
		existing, err = api.findComment(ctx, number, strings.TrimSpace(commentMarker))
		if err != nil || existing.Body == body || existing.ID == 0 && !shouldCreate {
			return err
		}
		err = api.saveComment(ctx, number, comment{ID: existing.ID, Body: body})
		if statusErr, ok := errors.AsType[*statusError](err); !ok || existing.ID != 0 || statusErr.code < 500 {
			return err
		}
	}
	return err
}

// ignoreStatus returns nil if err is a response with one of codes.
func ignoreStatus(err error, codes ...int) error {
	if statusErr, ok := errors.AsType[*statusError](err); ok && slices.Contains(codes, statusErr.code) {
		return nil
	}
	return err
}
