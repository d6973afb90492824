package githook

import (
	"cmp"
	"io"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/policy"
)

// refUpdate is a branch that a push creates or moves.
type refUpdate struct {
	branch string // the name on the remote, which is the one that the merge check uses
	newID  string
	oldID  string // the zero ID for a new branch
}

func isZeroID(id string) bool { return strings.Trim(id, "0") == "" }

// readRefUpdates returns the pushed branches. It skips deletions, tags and notes, which add no commits to check.
func readRefUpdates(env app.Env) (updates []refUpdate, err error) {
	input := env.Stdin
	if ref := env.Getenv("PRE_COMMIT_REMOTE_BRANCH"); ref != "" {
		// The pre-commit framework consumes stdin, and passes its first line in environment variables.
		newID := cmp.Or(env.Getenv("PRE_COMMIT_TO_REF"), env.Getenv("PRE_COMMIT_LOCAL_BRANCH"))
		input = strings.NewReader(strings.Join([]string{newID, newID, ref, cmp.Or(env.Getenv("PRE_COMMIT_FROM_REF"), "0")}, " "))
	}
	data, err := io.ReadAll(input)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if len(fields) < 4 {
			return nil, finding.Errorf("invalid pre-push input line %.80q", line).WithFix("forward the hook's standard input unchanged")
		}
		fields = fields[len(fields)-3:] // The first field is the revision that the user typed, which may contain spaces.
		if branch, ok := strings.CutPrefix(fields[1], "refs/heads/"); ok && !isZeroID(fields[0]) {
			updates = append(updates, refUpdate{branch: branch, newID: fields[0], oldID: fields[2]})
		}
	}
	return updates, nil
}

func runPrePush(repo *app.Repo, args []string, report *Report) error {
	updates, err := readRefUpdates(repo.Env)
	if err != nil {
		return err
	}
	remote := repo.Env.Getenv("PRE_COMMIT_REMOTE_NAME")
	if len(args) > 0 {
		remote = args[0]
	}
	return checkPush(repo, remote, updates, report)
}

func checkPush(repo *app.Repo, remote string, updates []refUpdate, report *Report) error {
	for _, update := range updates {
		if err := checkRefUpdate(repo, remote, update, updates, report); err != nil {
			report.Errors = append(report.Errors, err)
		}
	}
	if report.IsBlocking() {
		return nil
	}
	return recordPush(repo, remote, updates)
}

// recordPush stores the names of the branches that the readers of the default branch will now see.
func recordPush(repo *app.Repo, remote string, updates []refUpdate) error {
	target, err := repo.Repository.FindDefaultBranch("")
	var branches []string
	for _, update := range updates {
		if update.branch != target.Name {
			branches = append(branches, update.branch)
		}
	}
	if err != nil || target.Remote != remote || len(branches) == 0 {
		return err
	}
	return app.RecordPush(repo, branches)
}

func checkRefUpdate(repo *app.Repo, remote string, update refUpdate, allUpdates []refUpdate, report *Report) error {
	head, err := repo.Repository.LoadRevision(update.newID)
	if err != nil {
		return err
	}
	target, base, err := repo.Repository.LoadTargetBranch(head)
	if err != nil {
		return err
	}
	rules := findPolicy(base, head)
	if rules != nil && rules.IsPaused() {
		return nil
	}
	if target.Name == "" {
		return finding.Errorf("%s was not checked: this clone has no default branch to compare it with", update.branch).WithFix("majordomus doctor")
	}
	baseID := findBaseCommit(repo, target, remote, update, allUpdates)
	if baseID == "" {
		return nil
	}
	// A branch with an unrelated history, such as gh-pages, is never merged.
	mergeBase, commits, err := repo.Repository.ListCommitRange(baseID, head.Commit)
	if err != nil || mergeBase == "" || len(commits) == 0 {
		return err
	}
	comparison := load.CompareOptions{Head: update.newID, Branch: update.branch, DefaultBranch: target.Name}
	if baseID != target.Tip {
		comparison.Base = string(baseID)
	}
	if rules != nil && update.branch != target.Name && !rules.IsIntegrationBranch(update.branch) {
		parent, commitCount, err := findIntegrationBranch(repo, rules, target, head.Commit, allUpdates)
		if err != nil || parent.Name != "" && commitCount == 0 {
			return err
		} else if parent.Name != "" && commitCount < len(commits) {
			comparison.Base = string(parent.Tip)
			comparison.BaseLabel = parent.String()
		}
	}
	evaluation, err := app.CheckChange(repo, app.CheckOptions{CompareOptions: comparison})
	if err != nil {
		return err
	}
	needsApproval := evaluation.Outcome == result.ApprovalRequired
	if needsApproval && update.branch != target.Name {
		// Allow the push, because an approver must fetch the branch. The merge check still requires the approval.
		for _, f := range evaluation.Findings {
			if f.Level == finding.Fail {
				f.Level = finding.Warn
				report.Findings = append(report.Findings, f)
			}
		}
	} else {
		report.addEvaluation(update.branch, evaluation)
	}
	_, checkedOutID, err := repo.Repository.ReadHead()
	if err != nil || checkedOutID != head.Commit || repo.Repository.Root == "" {
		return err
	}
	findings, err := app.DiagnosePush(repo, evaluation, needsApproval && update.branch == target.Name)
	report.Findings = append(report.Findings, findings...)
	return err
}

// findPolicy returns the applicable policy. It is nil for a missing or unreadable policy, which the check reports.
func findPolicy(base, head *load.Revision) *policy.Policy {
	rules, err := base.LoadPolicy()
	if rules == nil && err == nil {
		rules, _ = head.LoadPolicy()
	}
	return rules
}

// findIntegrationBranch returns the integration branch that lacks the fewest commits of head, and their count.
// It considers the branches of target's remote, as allUpdates leave them. nearest is zero if none is related to head.
func findIntegrationBranch(repo *app.Repo, rules *policy.Policy, target gitrepo.Branch, head gitrepo.ID, allUpdates []refUpdate) (nearest gitrepo.Branch, commitCount int, err error) {
	if !rules.HasIntegrationBranches() {
		return nearest, 0, nil
	}
	branches, err := repo.Repository.ListBranches()
	if err != nil {
		return nearest, 0, err
	}
	for _, branch := range branches {
		if branch.Remote != target.Remote || branch.Name == target.Name || !rules.IsIntegrationBranch(branch.Name) {
			continue
		}
		branch.Tip = cmp.Or(findPushedTip(repo, branch.Name, allUpdates), branch.Tip)
		mergeBase, commits, err := repo.Repository.ListCommitRange(branch.Tip, head)
		if err != nil {
			return nearest, 0, err
		}
		if mergeBase != "" && (nearest.Name == "" || len(commits) < commitCount) {
			nearest = branch
			commitCount = len(commits)
		}
	}
	return nearest, commitCount, nil
}

// findPushedTip returns the commit that updates move branch to, or "".
func findPushedTip(repo *app.Repo, branch string, updates []refUpdate) gitrepo.ID {
	for _, update := range updates {
		if update.branch == branch {
			id, _ := repo.Repository.ResolveCommit(update.newID) // the check of that update reports the error
			return id
		}
	}
	return ""
}

// findBaseCommit returns the commit to compare update with, or "" for the first push of the default branch.
func findBaseCommit(repo *app.Repo, target gitrepo.Branch, remote string, update refUpdate, allUpdates []refUpdate) gitrepo.ID {
	if update.branch != target.Name {
		// If the same push moves the default branch, its new tip is the base of the merge.
		return cmp.Or(findPushedTip(repo, target.Name, allUpdates), target.Tip)
	}
	// Ignore the old tip of any other remote: a mirror may be behind, and merged commits are not evaluated again.
	if !isZeroID(update.oldID) && (target.Remote == "" || target.Remote == remote) {
		id, err := repo.Repository.ResolveCommit(update.oldID)
		if err == nil {
			return id
		}
	}
	if target.Remote == "" {
		return ""
	}
	return target.Tip
}
