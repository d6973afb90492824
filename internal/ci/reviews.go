package ci

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/hosting"
	"majordomus/internal/result"
)

// Findings about the reviews of a pending exemption.
const (
	// ReviewIgnored reports an approving review that does not approve the exemption.
	ReviewIgnored finding.Code = "review_ignored"
	// ReviewUnavailable reports that the reviews could not be read.
	ReviewUnavailable finding.Code = "review_unavailable"
)

// reviewState is the result of reading the reviews of one exemption.
type reviewState struct {
	// reviewer is the login of the person who approved it, or "".
	reviewer string
	// pull is the first pull request that was read, if any.
	pull hosting.PullRequest
	// ignored describes the approvals that do not count.
	ignored []string
	// err is the first error. It does not invalidate another reviewer's approval.
	err error
}

// reviewReader finds the review that approves an exemption.
type reviewReader struct {
	*job
	repo       *app.Repo
	evaluation result.Evaluation
	api        hosting.API
	apiErr     error
	// approvals caches the approvals of each pull request.
	approvals map[int][]hosting.Approval
}

func newReviewReader(j *job, repo *app.Repo, evaluation result.Evaluation) *reviewReader {
	r := &reviewReader{job: j, repo: repo, evaluation: evaluation, approvals: map[int][]hosting.Approval{}}
	r.api, r.apiErr = openAPI(j.env, j.Service)
	return r
}

// readState reads the reviews of the pull request that adds the exemption at path.
func (r *reviewReader) readState(ctx context.Context, path string) (state reviewState) {
	if r.apiErr != nil {
		return reviewState{err: r.apiErr}
	}
	if r.PullNumber != 0 {
		pull, err := r.api.GetPullRequest(ctx, r.PullNumber)
		state.err = err
		if err == nil {
			r.readPullRequest(ctx, pull, path, &state)
		}
		if state.reviewer != "" || !r.IsMergeQueue {
			return state
		}
	}
	pulls, err := r.findPullRequests(ctx, path)
	state.err = cmp.Or(state.err, err)
	for _, pull := range pulls {
		if state.reviewer == "" && pull.Number != r.PullNumber {
			r.readPullRequest(ctx, pull, path, &state)
		}
	}
	return state
}

// findPullRequests returns the pull requests of the commit that last changed path, for an event that names none or a queue of several.
func (r *reviewReader) findPullRequests(ctx context.Context, path string) ([]hosting.PullRequest, error) {
	basis := r.evaluation.Basis
	output, err := r.repo.Repository.RunGit(nil, "--literal-pathspecs", "rev-list", "-1", "--first-parent", "--format=%s", basis.Base+".."+basis.Head, "--", path)
	commit, subject, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(string(output)), "commit "), "\n")
	if err != nil || commit == "" {
		return nil, err
	}
	pulls, err := r.api.ListPullRequests(ctx, commit)
	if r.Branch != "" && !r.isDefaultBranchPush() {
		// A pull request that is stacked on the branch also contains the commit, but its reviewers do not see the file.
		return slices.DeleteFunc(pulls, func(p hosting.PullRequest) bool { return p.Branch != r.Branch }), err
	}
	// GitHub associates a queue's commit with its pull request only after the merge, but names it in the subject.
	number := cmp.Or(parseNumber(`^Merge pull request #(\d+) `, subject), parseNumber(`\(#(\d+)\)$`, subject))
	if len(pulls) > 0 || !r.IsMergeQueue || number == 0 {
		return pulls, err
	}
	pull, err := r.api.GetPullRequest(ctx, number)
	if err != nil {
		return nil, err
	}
	return []hosting.PullRequest{pull}, nil
}

// readPullRequest updates state from the approvals of pull.
func (r *reviewReader) readPullRequest(ctx context.Context, pull hosting.PullRequest, path string, state *reviewState) {
	state.pull = cmp.Or(state.pull, pull)
	approvals, isCached := r.approvals[pull.Number]
	if !isCached {
		var err error
		if approvals, err = r.api.ListApprovals(ctx, pull.Number); err != nil {
			state.err = cmp.Or(state.err, err)
			return
		}
		r.approvals[pull.Number] = approvals
	}
	for _, approval := range approvals {
		objection, err := r.findObjection(ctx, pull, approval, path)
		switch {
		case err != nil:
			state.err = cmp.Or(state.err, err)
		case objection != "":
			state.ignored = append(state.ignored, "the approval by "+approval.Reviewer.Login+" does not count: "+objection)
		default:
			state.reviewer = approval.Reviewer.Login
			return
		}
	}
}

// findObjection returns why approval does not approve the exemption at path, or "" if it does.
func (r *reviewReader) findObjection(ctx context.Context, pull hosting.PullRequest, approval hosting.Approval, path string) (string, error) {
	p := r.evaluation.Policy
	isReviewer := func(login string) bool { return strings.EqualFold(login, approval.Reviewer.Login) }
	switch {
	case isReviewer(pull.Author.Login):
		return "it is the author's own", nil
	case approval.Reviewer.IsBot:
		return "it is a bot's", nil
	case len(p.Approvers) > 0 && !slices.ContainsFunc(p.ListLogins(r.Service), isReviewer):
		return fmt.Sprintf("no approver in the base's policy has that %s login", r.Service), nil
	case !gitrepo.IsHex(approval.Commit):
		return "the API does not report which commit was reviewed", nil
	}
	if canWrite, err := r.api.CanWrite(ctx, approval.Reviewer); !canWrite {
		return "the reviewer has no write access", err
	}
	headBlob, err := r.findLocalBlobID(r.evaluation.Basis.Head, path)
	if err != nil {
		return "", err
	}
	if reviewedBlob, err := r.findReviewedBlobID(ctx, approval.Commit, path); reviewedBlob != headBlob {
		return "the reviewed commit " + gitrepo.ID(approval.Commit).Short() + " does not have this version of the exemption", err
	}
	return "", nil
}

// findReviewedBlobID is findLocalBlobID for a commit that a forced push or a squash may have removed from every branch.
func (r *reviewReader) findReviewedBlobID(ctx context.Context, commit, path string) (string, error) {
	if id, err := r.findLocalBlobID(commit, path); err == nil {
		return id, nil
	}
	var flags []string
	if r.repo.Repository.IsShallow() {
		flags = []string{"--depth=1"}
	}
	if err := fetchRefs(r.env, []string{commit}, flags...); err != nil {
		return r.api.FindBlobID(ctx, commit, path)
	}
	return r.findLocalBlobID(commit, path)
}

// findLocalBlobID returns the object id of the file at path in commit, or "" if there is none.
func (r *reviewReader) findLocalBlobID(commit, path string) (string, error) {
	output, err := r.repo.Repository.RunGit(nil, "--literal-pathspecs", "ls-tree", commit, "--", path)
	if fields := strings.Fields(string(output)); len(fields) > 2 { // mode, type, id and path
		return fields[2], err
	}
	return "", err
}

// explainPending adds to evaluation why each exemption is still pending, and who has to approve it. states is keyed by path.
func (r *reviewReader) explainPending(evaluation *result.Evaluation, states map[string]reviewState) {
	terms := getServiceTerms(r.Service)
	var added []finding.Finding
	for i, f := range evaluation.Findings {
		if f.Code != result.ExemptionPending {
			continue
		}
		state := states[f.Path]
		for _, message := range state.ignored {
			added = append(added, finding.Finding{Level: finding.Info, Code: ReviewIgnored, Subject: f.Subject, Path: f.Path, Message: message})
		}
		if state.err != nil {
			fix := terms.tokenFix
			if r.apiErr == nil { // a request failed, which may be transient
				fix = "run the job again\nif the error persists, " + fix
			}
			added = append(added, finding.Finding{
				Level: finding.Warn, Code: ReviewUnavailable, Subject: f.Subject, Path: f.Path,
				Message: "cannot read the reviews: " + state.err.Error(), Fix: fix,
			})
		}
		pull := cmp.Or(state.pull, hosting.PullRequest{Number: r.PullNumber})
		if fix := r.formatReviewFix(pull, terms); fix != "" {
			evaluation.Findings[i].Fix = fix
		}
	}
	evaluation.AddFindings(added...)
}

// formatReviewFix returns "" if no review of pull can approve an exemption.
func (r *reviewReader) formatReviewFix(pull hosting.PullRequest, terms serviceTerms) string {
	p := r.evaluation.Policy
	reviewers := "anyone with write access except " + cmp.Or(pull.Author.Login, "the author")
	if len(p.Approvers) > 0 {
		logins := slices.DeleteFunc(p.ListLogins(r.Service), func(login string) bool { return strings.EqualFold(login, pull.Author.Login) })
		reviewers = strings.Join(logins, " or ")
	}
	if pull.Number == 0 || reviewers == "" || r.isDefaultBranchPush() {
		return ""
	}
	return fmt.Sprintf("to accept it, "+terms.requestFormat+" needs an approving review by %s; %s", pull.Number, reviewers, terms.rerunStep)
}
