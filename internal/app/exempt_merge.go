package app

import (
	"slices"
	"strings"

	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/policy"
)

// MergeExemption lists the commands that merge an exemption into the base as a separate change.
const MergeExemption finding.Code = "land_exemption"

// buildExemptionMergeFindings explains how to merge the unapproved exemptions into the base ahead of the work.
// It returns nothing if the policy lists approvers, who can sign them instead.
func buildExemptionMergeFindings(tx *Transaction, exemptions []result.Exemption) ([]finding.Finding, error) {
	pending := slices.DeleteFunc(slices.Clone(exemptions), func(e result.Exemption) bool { return e.Approved })
	branch := tx.Checkout.Branch
	if len(pending) == 0 || len(tx.Checkout.BaseInputs.Policy.Approvers) > 0 || branch == "" {
		return nil, nil
	}
	var paths []string
	areAllCommitted := true
	for _, exemption := range pending {
		isCommitted, err := tx.Checkout.Head.HasFile(exemption.Path)
		if err != nil {
			return nil, err
		}
		areAllCommitted = areAllCommitted && isCommitted
		paths = append(paths, ":/"+exemption.Path)
	}
	base, _, err := tx.Repo.Repository.LoadTargetBranch(tx.Checkout.Work)
	if err != nil || base.Tip == "" {
		return nil, err
	}

	formatGit := func(args ...string) string { return finding.FormatCommand(append([]string{"git"}, args...)...) }
	files := finding.FormatCommand(paths...)
	commit := formatGit("commit", "-m", "Exempt "+pending[0].Task) + " -- " + files
	// A terminated agent leaves uncommitted edits, which would make git switch fail.
	status, err := tx.Repo.Repository.RunGit(nil, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no", "--ignore-submodules", "--", ":/", ":(top,exclude)"+policy.ExemptionsDir)
	if err != nil {
		return nil, err
	}
	// The steps are joined with &&, so that no later step runs on the wrong branch if a switch fails.
	formatMergeChain := func(switchCommand string, pushCommands ...string) string {
		steps := append([]string{switchCommand, formatGit("checkout", branch, "--") + " " + files, commit}, pushCommands...)
		steps = append(steps, formatGit("switch", branch))
		if len(status) > 0 {
			steps = slices.Concat([]string{formatGit("stash")}, steps, []string{formatGit("stash", "pop", "--index")})
		}
		return strings.Join(steps, " && ")
	}
	var steps []string
	if !areAllCommitted {
		steps = append(steps, formatGit("add")+" "+files+" && "+commit)
	}
	detach := formatGit("switch", "--detach", base.String())
	switch {
	case base.Remote == "" && branch == base.Name:
	case base.Remote == "":
		steps = append(steps, formatMergeChain(formatGit("switch", base.Name)))
	case branch == base.Name:
		steps = append(steps, formatMergeChain(detach, formatGit("push", base.Remote, "HEAD:"+base.Name)), formatGit("merge", "--no-edit", base.String())+" && "+formatGit("push", base.Remote, branch))
	default:
		exemptionBranch := "exemption/" + pending[0].ID
		steps = append(steps, formatMergeChain(detach, formatGit("push", base.Remote, "HEAD:refs/heads/"+exemptionBranch)),
			"then merge "+exemptionBranch+" like any other change, or, if changes are not reviewed:", formatGit("push", base.Remote, base.Remote+"/"+exemptionBranch+":"+base.Name))
	}
	return []finding.Finding{{
		Level: finding.Info, Code: MergeExemption, Subject: pending[0].Task, Fix: strings.Join(steps, "\n"),
		Message: "skip this if the pull request will be reviewed; otherwise merge the exemption into " + base.String() + " as a separate change",
	}}, nil
}
