package app

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"majordomus/internal/approval"
	"majordomus/internal/evaluate"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/ledger"
	"majordomus/policy"
)

// NotAnApprover reports a signing key that belongs to no approver in the base's policy.
const NotAnApprover finding.Code = "not_an_approver"

// ApproveOptions selects an exemption or an approval request, and the answer to it.
type ApproveOptions struct {
	ID      string      // may be a unique prefix
	Answer  ledger.Kind // a grant, a rejection or a revocation
	KeyFile string
	Yes     bool                  // skips the confirmation prompt
	Show    func(result.Proposal) // displays what will be approved, before any key is used
}

// approvalItems contains the exemptions and requests that can be answered in this checkout.
type approvalItems struct {
	policy     *policy.Policy
	exemptions []evaluate.Exemption
	requests   []result.ApprovalRequest
}

func listApprovalItems(tx *Transaction) (approvalItems, error) {
	inputs, err := tx.Workspace.LoadInputs()
	if err != nil {
		return approvalItems{}, err
	}
	exemptions, err := inputs.Exemptions("")
	if err != nil {
		return approvalItems{}, err
	}
	requests, err := evaluate.ListApprovalRequests(inputs)
	return approvalItems{policy: inputs.Policy, exemptions: exemptions, requests: requests}, err
}

// ListPendingApprovals lists the unapproved exemptions, the unanswered requests, and the grants that lack an approver's signature.
func ListPendingApprovals(repo *Repo) (result.PendingApprovals, error) {
	return runTransaction(repo, state.Read, func(tx *Transaction) (pending result.PendingApprovals, err error) {
		items, err := listApprovalItems(tx)
		if err != nil {
			return pending, err
		}
		pending.HasApprovers = items.policy.HasSigners()
		for _, exemption := range items.exemptions {
			summary := evaluate.DescribeExemption(items.policy, exemption)
			if !summary.Approved {
				pending.Exemptions = append(pending.Exemptions, summary)
			}
		}
		for _, request := range items.requests {
			if request.State == result.RequestPending || request.HasUnsignedGrant && pending.HasApprovers {
				pending.Requests = append(pending.Requests, request)
			}
		}
		pending.Findings, err = buildExemptionMergeFindings(tx, pending.Exemptions)
		return pending, err
	})
}

// approveCommand is one run of Approve.
type approveCommand struct {
	repo    *Repo
	options ApproveOptions
	policy  *policy.Policy
	result  result.Approve
}

// Approve signs or removes an exemption, or answers a request. It does not hold the clone's lock while it prompts or signs.
func Approve(repo *Repo, options ApproveOptions) (result.Approve, error) {
	items, err := runTransaction(repo, state.Read, listApprovalItems)
	if err != nil {
		return result.Approve{}, err
	}
	const minPrefixLength = 4
	isMatch := func(id string) bool {
		return id == options.ID || len(options.ID) >= minPrefixLength && strings.HasPrefix(id, strings.ToLower(options.ID))
	}
	exemptions := slices.DeleteFunc(items.exemptions, func(e evaluate.Exemption) bool { return !isMatch(e.ID) && e.Path != options.ID })
	requests := slices.DeleteFunc(items.requests, func(r result.ApprovalRequest) bool { return !isMatch(r.Event.Action.Request) })

	c := approveCommand{repo: repo, options: options, policy: items.policy, result: result.Approve{Evaluation: result.NewEvaluation(nil)}}
	switch matchCount := len(exemptions) + len(requests); {
	case matchCount == 0:
		err = finding.Errorf("no exemption or recent approval request has the id %.70q", options.ID).
			WithFix("check out the branch that contains it, and list pending approvals: majordomus approve")
	case matchCount > 1:
		err = finding.Errorf("%d exemptions or approval requests match the id prefix %.70q", matchCount, options.ID).
			WithFix("pass the full id, or the exemption's path relative to the repository root")
	case len(requests) == 1:
		err = c.answerRequest(requests[0])
	default:
		err = c.answerExemption(exemptions[0])
	}
	if keyErr, ok := errors.AsType[notApproverError](err); ok {
		c.result.Evaluation = result.NewEvaluation([]finding.Finding{keyErr.cause.ToFinding(finding.Fail, NotAnApprover, c.result.ID)})
		return c.result, nil
	}
	return c.result, err
}

// confirmProposal displays proposal and, in an interactive session, prompts for confirmation.
func (c *approveCommand) confirmProposal(proposal result.Proposal) error {
	c.options.Show(proposal)
	if c.options.Yes || c.repo.Env.Confirm == nil || c.repo.Env.Confirm("Approve it?") {
		return nil
	}
	return StateError{finding.Errorf("nothing was approved").WithFix("to reject it: " + finding.FormatCommand("majordomus", "approve", c.options.ID, "--reject"))}
}

func (c *approveCommand) answerExemption(exemption evaluate.Exemption) error {
	c.result.ID = exemption.ID
	c.result.Subject = "exemption for " + exemption.Task
	if c.options.Answer != ledger.ApprovalGranted {
		c.result.Answer = strings.TrimPrefix(string(c.options.Answer), "approval.")
		c.result.WrittenPaths = []string{exemption.Path}
		return removeExemption(c.repo, exemption.Path)
	}
	summary := evaluate.DescribeExemption(c.policy, exemption)
	c.result.Exemptions = []result.Exemption{summary}
	c.result.Signer = summary.Signer
	if exemption.Merged || summary.Signed {
		return nil
	}
	if c.options.KeyFile == "" && !c.policy.HasSigners() && !c.policy.IsReviewed {
		return StateError{finding.Errorf("the base's policy lists no approvers with a key, so a signature cannot approve exemption %s", exemption.ID).
			WithFix(approval.BuildPendingExemptionFinding(c.policy, exemption.Exemption).Fix)}
	}
	content, _ := exemption.GetSignedContent()
	if err := c.confirmProposal(result.Proposal{Path: exemption.Path, Text: string(content)}); err != nil {
		return err
	}
	signer, _, err := findApproverKey(c.repo, c.policy, c.options.KeyFile)
	if signer == nil {
		return err
	}
	data, err := policy.SignExemption(content, signer.Sign)
	if err != nil {
		return finding.WithLocation(err, exemption.Path, 0)
	}
	signed, err := policy.ParseExemption(exemption.Path, data)
	if err != nil {
		return err
	}
	summary = evaluate.DescribeExemption(c.policy, evaluate.Exemption{Exemption: signed})
	c.result.Exemptions[0] = summary
	c.result.Answer = "signed"
	c.result.Signer = summary.Signer
	c.result.WrittenPaths = []string{exemption.Path}
	if !summary.Approved {
		c.result.AddFindings(approval.BuildPendingExemptionFinding(c.policy, signed))
	}
	return c.repo.withWriteTransaction(func(tx *Transaction) error { return replaceExemption(tx, exemption.Path, content, data) })
}

// replaceExemption writes data to path, unless the file's content no longer equals the confirmed content.
func replaceExemption(tx *Transaction, path string, confirmed, data []byte) error {
	onDisk, err := fs.ReadFile(tx.Checkout.Work.Files, path)
	if err != nil {
		return err
	}
	exemption, err := policy.ParseExemption(path, onDisk)
	if err != nil {
		return err
	}
	content, _ := exemption.GetSignedContent()
	if !bytes.Equal(content, confirmed) {
		return StateError{&finding.Error{Path: path, Message: "the file changed after it was shown, so it was not signed", Fix: "approve it again"}}
	}
	return fileutil.NewWriter(tx.Repo.Repository.Root).Write(path, data)
}

func removeExemption(repo *Repo, path string) error {
	root, err := os.OpenRoot(repo.Repository.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	err = root.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &finding.Error{Path: path, Message: "this exemption exists on the base but not on this branch", Fix: "revoke it on a branch that is up to date with the base"}
	}
	return err
}

func (c *approveCommand) answerRequest(request result.ApprovalRequest) error {
	c.result.ID = request.ID
	c.result.Subject = request.Class + " for " + request.Task
	isGrant := c.options.Answer == ledger.ApprovalGranted
	isSignable := request.HasUnsignedGrant && (c.policy.HasSigners() || c.options.KeyFile != "")
	switch {
	case isGrant && !isSignable && request.State == result.RequestGranted, !isGrant && request.State == result.RequestRejected:
		return nil
	case request.State == result.RequestUsed && (!isGrant || !isSignable):
		return StateError{finding.Errorf("request %s was granted, and its action has already started", request.ID).WithFix("list pending approvals: majordomus approve")}
	}
	// Evaluate the limits before prompting for a key, and again in the transaction that records the answer.
	err := c.repo.withReadTransaction(func(tx *Transaction) error { return c.evaluateRequest(tx, request) })
	if err != nil || !c.result.Outcome.IsAllowed() {
		return err
	}
	if isGrant {
		if err := c.confirmProposal(result.Proposal{Request: &request}); err != nil {
			return err
		}
	}
	answer, approver, err := c.buildAnswer(request)
	if err != nil {
		return err
	}
	return c.repo.withWriteTransaction(func(tx *Transaction) (err error) {
		if err := c.evaluateRequest(tx, request); err != nil || !c.result.Outcome.IsAllowed() {
			return err
		}
		c.result.Signer = approver
		c.result.Answer = strings.TrimPrefix(string(c.options.Answer), "approval.")
		if isGrant && approver == "" && !c.policy.IsReviewed {
			c.result.AddFindings(approval.BuildPendingGrantFinding(c.policy, answer))
		}
		c.result.WrittenPaths, err = recordAnswer(tx, request, answer)
		return err
	})
}

// buildAnswer returns the event to record and the approver who signed it.
// A rejection or revocation needs no authorization, so it is signed only if KeyFile is set.
func (c *approveCommand) buildAnswer(request result.ApprovalRequest) (answer ledger.Event, approver string, err error) {
	actor, err := c.repo.readActor()
	if err != nil {
		return answer, "", err
	}
	now, err := c.repo.Env.Now()
	answer = request.BuildAnswer(c.options.Answer, actor, now)
	if err != nil || c.options.Answer != ledger.ApprovalGranted && c.options.KeyFile == "" {
		return answer, "", err
	}
	signer, approver, err := findApproverKey(c.repo, c.policy, c.options.KeyFile)
	if signer != nil {
		err = answer.Sign(signer.Sign)
	}
	return answer, approver, err
}

// evaluateRequest returns an error if request has changed since it was listed.
// For a grant, it also evaluates the limits into c.result.
func (c *approveCommand) evaluateRequest(tx *Transaction, request result.ApprovalRequest) error {
	if err := tx.Ingester.SyncUsage(); err != nil {
		return err
	}
	inputs, change, err := tx.loadCommittedChange(request.Event.GetTask())
	if err != nil {
		return err
	}
	requests, err := evaluate.ListApprovalRequests(inputs)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(requests, func(current result.ApprovalRequest) bool {
		return current.ID == request.ID && current.State == request.State && current.AnswerCount == request.AnswerCount
	}) {
		return StateError{finding.Errorf("request %s was granted, rejected or used in the meantime", request.ID).WithFix("list pending approvals: majordomus approve")}
	}
	if c.options.Answer != ledger.ApprovalGranted || request.State == result.RequestUsed {
		return nil
	}
	c.result.Evaluation, err = evaluate.Grant(inputs, change, request.Event)
	if err != nil || !c.result.Outcome.IsAllowed() {
		return err
	}
	return checkGrantable(request)
}

// checkGrantable returns an error if a grant of request would be charged but could never be used.
func checkGrantable(request result.ApprovalRequest) error {
	fix := "run its gate command again, and approve the new request"
	if request.HasUnsignedGrant {
		fix = "revoke its unsigned grant: " + finding.FormatCommand("majordomus", "approve", request.ID, "--revoke")
	}
	switch {
	case request.State == result.RequestSuperseded:
		return StateError{finding.Errorf("request %s is superseded: %s has had a later action, or the rules have changed", request.ID, request.Task).WithFix(fix)}
	case request.State == result.RequestExpired && request.AnswerCount == 0:
		return StateError{finding.Errorf("request %s has expired", request.ID).WithFix(fix)}
	}
	return nil
}

// recordAnswer records answer on the branch of request. If that is another branch or worktree, answer stays in the
// store until that branch flushes it, because an untracked copy here would block the merge.
func recordAnswer(tx *Transaction, request result.ApprovalRequest, answer ledger.Event) ([]string, error) {
	records, err := evaluate.ReadRecords(tx.Checkout.BuildInputs(tx.Checkout.Work), ledger.Filter{From: request.Time, To: request.Time})
	if err != nil {
		return nil, err
	}
	if records.HasEvent(request.Event) || answer.Task == "" || tx.Bindings.ListCurrentBranchTasks()[answer.Task] {
		return flushEvent(tx, answer)
	}
	files, err := ingest.EncodeEvents(answer)
	tx.Store.Flushed.Put(files...)
	return nil, err
}
