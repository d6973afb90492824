package githook

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/issues/plans"
	"majordomus/ledger"
)

// SegmentsKept means that a revert commit was amended to leave the ledger unchanged.
const SegmentsKept finding.Code = "segments_kept"

// runPreCommit evaluates before it stages usage, so that a refused commit leaves no new file.
func runPreCommit(repo *app.Repo, report *Report) error {
	// `pre-commit run` calls its hooks without a commit in progress.
	isManualRun := repo.Env.Getenv("PRE_COMMIT") != "" && repo.Env.Getenv("GIT_INDEX_FILE") == ""
	if isManualRun || isRebasingOrBisecting(repo) {
		return nil
	}
	return prepareCommit(repo, report, isEmptyCommitRejected)
}

// prepareCommit evaluates and stages for the next commit. isEmptyRejected is called if nothing is staged.
func prepareCommit(repo *app.Repo, report *Report, isEmptyRejected func() bool) error {
	index, err := repo.Repository.LoadIndex()
	if err != nil {
		return err
	}
	parents, err := loadParents(repo)
	if err != nil {
		return err
	}
	staged, err := repo.Repository.RunGit(nil, "diff", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", "--no-relative", "-z")
	if err != nil {
		return err
	}
	if len(staged) == 0 && len(parents) < 2 && isEmptyRejected() {
		if !pathExists(filepath.Join(repo.Repository.Root, ingest.IgnorePath)) {
			return nil
		}
		// `git add` skipped the ignored segments, and git has already decided that there is nothing to commit.
		defer repo.Env.Warn("the recorded usage is staged now; to commit it, run git commit again")
	}
	stagedPaths := strings.Split(string(staged), "\x00")
	issueIDs, evaluationErr := listCompletedIssues(index, parents, stagedPaths)
	if len(issueIDs) > 0 {
		var evaluation *result.Evaluation
		evaluation, evaluationErr = app.CheckStagedIssues(repo, index, issueIDs)
		if evaluation != nil {
			report.addEvaluation("", *evaluation)
		}
	}
	if report.IsBlocking() {
		return nil
	}
	report.Findings, err = app.StageUsage(repo, index, parents, stagedPaths)
	return cmp.Or(err, evaluationErr)
}

// isRebasingOrBisecting reports whether git is on an old commit. New usage does not belong
// there, and a missing segment may be part of a commit that is not applied yet.
func isRebasingOrBisecting(repo *app.Repo) bool {
	return slices.ContainsFunc([]string{"rebase-merge", "rebase-apply", "BISECT_LOG"}, func(name string) bool {
		return pathExists(filepath.Join(repo.Repository.GitDir, name))
	})
}

// loadParents returns the parents of the next commit: HEAD and the commits in MERGE_HEAD.
func loadParents(repo *app.Repo) (parents []*load.Revision, err error) {
	_, head, err := repo.Repository.ReadHead()
	if err != nil {
		return nil, err
	}
	mergeHeads, err := readOptionalFile(filepath.Join(repo.Repository.GitDir, "MERGE_HEAD"))
	if err != nil {
		return nil, err
	}
	for id := range strings.FieldsSeq(string(head) + " " + mergeHeads) {
		parent, err := repo.Repository.LoadRevision(id)
		if err != nil {
			return nil, err
		}
		parents = append(parents, parent)
	}
	return parents, nil
}

// listCompletedIssues returns the IDs of the issues that are done in index and in none of parents.
func listCompletedIssues(index *load.Revision, parents []*load.Revision, stagedPaths []string) (issueIDs []string, err error) {
	if len(parents) == 0 || !slices.ContainsFunc(stagedPaths, plans.MayBePlanFile) {
		return nil, nil
	}
	// A commit that adds the plan imports issues that were completed earlier.
	parentPlan, err := parents[0].LoadPlan()
	if err != nil || !parentPlan.Exists() {
		return nil, err
	}
	stagedPlan, err := index.LoadPlan()
	if err != nil {
		return nil, err
	}
	plan, err := stagedPlan.LoadAll()
	if err != nil || plan == nil {
		return nil, err
	}
	sortedPaths := slices.Sorted(slices.Values(stagedPaths))
	for _, issue := range plan.Issues() {
		if _, isStaged := slices.BinarySearch(sortedPaths, issue.Path); isStaged && app.IsMarkedDone(issue) {
			issueIDs = append(issueIDs, issue.ID)
		}
	}
	for _, parent := range parents {
		issueIDs, err = app.ListOpenIssues(parent, issueIDs)
		if err != nil {
			return nil, err
		}
	}
	return issueIDs, nil
}

// isEmptyCommitRejected reports whether the calling git process fails with "nothing to commit" if the index
// was unchanged before the hook. Only its command line shows that. If that is unknown, the result is false,
// because a segment that stays staged is less harmful than one that the commit omits.
func isEmptyCommitRejected() bool {
	const maxAncestors = 12 // Shells and hook managers run between git and this process.
	for pid, depth := os.Getppid(), 0; pid > 1 && depth < maxAncestors; depth++ {
		parentPID, args := readProcess(pid)
		if len(args) > 0 && filepath.Base(args[0]) == "git" {
			// git accepts any unambiguous prefix of an option's name.
			return slices.Contains(args, "commit") && !slices.ContainsFunc(args, func(arg string) bool {
				return strings.HasPrefix(arg, "--am") || strings.HasPrefix(arg, "--allow") || strings.HasPrefix(arg, "--fixup")
			})
		}
		pid = parentPID
	}
	return false
}

// readProcess returns the parent and the arguments of process pid, or zero values if they are unavailable.
func readProcess(pid int) (parentPID int, args []string) {
	id := strconv.Itoa(pid)
	var fields []string
	if runtime.GOOS == "linux" {
		status, statusErr := os.ReadFile("/proc/" + id + "/status")
		commandLine, commandLineErr := os.ReadFile("/proc/" + id + "/cmdline")
		if statusErr != nil || commandLineErr != nil {
			return 0, nil
		}
		_, parent, _ := strings.Cut(string(status), "\nPPid:")
		parent, _, _ = strings.Cut(parent, "\n")
		fields = strings.Fields(parent + " " + strings.ReplaceAll(string(commandLine), "\x00", " "))
	} else {
		output, _ := exec.Command("ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", id).Output()
		fields = strings.Fields(string(output))
	}
	if len(fields) == 0 {
		return 0, nil
	}
	parentPID, _ = strconv.Atoi(fields[0])
	return parentPID, fields[1:]
}

// runPostCommit amends a revert commit to restore the segments that it deleted. `git revert` runs no pre-commit hook.
func runPostCommit(repo *app.Repo, report *Report) error {
	// During a multi-commit revert git keeps the index in memory, so the last step restores the segments of all steps.
	steps, err := readOptionalFile(filepath.Join(repo.Repository.GitDir, "sequencer", "todo"))
	if err != nil || isRebasingOrBisecting(repo) || strings.Count(steps, "\n") > 1 {
		return err
	}
	head, err := repo.Repository.LoadRevision("HEAD")
	if err != nil {
		return err
	}
	lostSegments, _, err := head.ListLostSegments(func(commit *gitrepo.Commit) bool {
		return len(commit.Parents) == 1 && strings.Contains(commit.Message, "This reverts commit ")
	})
	if err != nil || len(lostSegments) == 0 {
		return err
	}
	paths, err := app.RestoreRevertedSegments(repo, lostSegments)
	if err != nil || len(paths) == 0 {
		return err
	}
	if err := amendCommit(repo, head, paths); err != nil {
		return finding.Errorf("cannot amend the revert to keep its segments: %w", err).WithFix("commit them manually; they are in " + ledger.Dir)
	}
	report.Findings = append(report.Findings, finding.Finding{
		Level: finding.Info, Code: SegmentsKept, Subject: "ledger",
		Message: "amended the revert to keep " + finding.FormatCount(len(paths), "segment") +
			", although git's summary may list deletions: a revert does not remove recorded usage",
	})
	return nil
}

// amendCommit adds paths to head, and the ledger's attributes file if head lacks it. It excludes other staged changes.
func amendCommit(repo *app.Repo, head *load.Revision, paths []string) error {
	paths, err := app.AppendAttributes(repo, head, paths)
	if err != nil {
		return err
	}
	if err := app.StagePaths(repo, paths); err != nil {
		return err
	}
	_, err = repo.Repository.RunGit(strings.NewReader(strings.Join(paths, "\x00")), "--literal-pathspecs", "-c", "core.hooksPath="+os.DevNull,
		"commit", "--quiet", "--amend", "--allow-empty", "--no-edit", "--cleanup=verbatim", "--only", "--pathspec-from-file=-", "--pathspec-file-nul")
	return err
}
