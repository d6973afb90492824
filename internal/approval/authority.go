// Package approval decides actions from the policy's rules and the recorded
// requests, grants and starts, and determines whether a grant or an exemption is
// approved. Package evaluate combines these decisions with the limits.
package approval

import (
	"fmt"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// Authority is the approval state of an exemption or a grant.
type Authority struct {
	// Signer is the approver who signed it, if any.
	Signer string
	// Reviewer is the login of the person whose review approved it, if any.
	Reviewer string
	// IsSignatureInvalid is true if it has a signature that does not match its content.
	IsSignatureInvalid bool
	// Approved is true if check will accept it.
	Approved bool
}

// GetAuthority returns the approval state of message. It is approved if the base has
// it, if the policy relies on code review, or if an approver signed it.
func GetAuthority(p *policy.Policy, merged bool, message []byte, signature string) Authority {
	if signature != "" {
		if signer, ok := p.FindSigner(message, signature); ok {
			return Authority{Signer: signer, Approved: true}
		}
	}
	return Authority{Approved: merged || p.IsReviewed, IsSignatureInvalid: signature != "" && !policy.IsSignatureValid(message, signature)}
}

// GetExemptionAuthority returns the approval state of e. reviewer is the login of the person whose review approved it, or "".
func GetExemptionAuthority(p *policy.Policy, e *policy.Exemption, merged bool, reviewer string) Authority {
	message, signature := e.FindSignedContent()
	authority := GetAuthority(p, merged, message, signature)
	if !authority.Approved && reviewer != "" {
		authority.Reviewer = reviewer
		authority.Approved = true
	}
	return authority
}

// IsGrantApproved reports whether check will accept grant.
func IsGrantApproved(p *policy.Policy, grant ledger.Event) bool {
	return GetAuthority(p, grant.Merged, grant.Signed, grant.Signature).Approved
}

// BuildPendingGrantFinding warns that grant is not approved, and says how to approve it.
func BuildPendingGrantFinding(p *policy.Policy, grant ledger.Event) finding.Finding {
	id := result.FormatRequestID(grant.Action.Request)
	return finding.Finding{
		Level: finding.Warn, Code: result.GrantPending, Subject: grant.GetTask().String(), Fix: formatApprovalFix(p, id),
		Message: fmt.Sprintf("the grant of %s (request %s) is not signed by an approver, which blocks the merge", grant.Action.Class, id),
	}
}

// BuildPendingExemptionFinding warns that e is not approved, and says how to approve it.
func BuildPendingExemptionFinding(p *policy.Policy, e *policy.Exemption) finding.Finding {
	f := finding.Finding{
		Level: finding.Warn, Code: result.ExemptionPending, Subject: e.Task, Path: e.Path, Fix: formatExemptionFix(p, e.ID),
		Message: fmt.Sprintf("exemption %s is not approved yet, which blocks the merge", e.ID),
	}
	if GetExemptionAuthority(p, e, false, "").IsSignatureInvalid {
		f.Message = fmt.Sprintf("exemption %s has an invalid signature, which blocks the merge: the file changed after it was signed", e.ID)
	}
	return f
}

func formatExemptionFix(p *policy.Policy, id string) string {
	const review = "push it, and have the pull request approved; majordomus ci reads the review"
	switch {
	case len(p.Approvers) == 0:
		return review + "\nor merge it first as a separate change"
	case len(p.ListLogins(policy.GitHub))+len(p.ListLogins(policy.GitLab)) == 0:
		return formatApprovalFix(p, id)
	case p.HasSigners():
		return review + "\nor have an approver sign it: " + finding.FormatCommand("majordomus", "approve", id)
	}
	return review
}

func formatApprovalFix(p *policy.Policy, id string) string {
	command := finding.FormatCommand("majordomus", "approve", id)
	const review = `or set "approvals: reviewed" in the base's policy, if review or CODEOWNERS protects that directory`
	if names := p.ListSigners(); len(names) > 0 {
		return fmt.Sprintf("have an approver (%s) sign it: %s\nonce signed, it can also be merged first as a separate change\n%s",
			strings.Join(names, ", "), command, review)
	}
	return fmt.Sprintf("merge it first as a separate change\nor list approvers in the base's policy, and have one sign it: %s\n%s", command, review)
}
