package app

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"majordomus/internal/evaluate"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/internal/ingest"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/internal/state"
	"majordomus/issues"
	"majordomus/ledger"
	"majordomus/usage"
)

// SegmentsRepaired reports that the pre-commit hook undid staged edits to segments.
const SegmentsRepaired finding.Code = "segments_repaired"

// withHookTransaction is withTransaction for a git hook: it does not call fn if the policy disables the hooks.
func withHookTransaction(repo *Repo, options transactionOptions, fn func(*Transaction) error) error {
	return repo.withTransaction(options, func(tx *Transaction) error {
		if tx.Checkout.BaseInputs.Policy.IsPaused() {
			return nil
		}
		return fn(tx)
	})
}

// CheckStagedIssues evaluates the issues doneIDs, which index marks as done. It returns nil if there is nothing to evaluate.
func CheckStagedIssues(repo *Repo, index *load.Revision, doneIDs []string) (checked *result.Evaluation, err error) {
	err = withHookTransaction(repo, transactionOptions{Mode: state.Read, WorkTree: index}, func(tx *Transaction) error {
		ids, err := ListOpenIssues(tx.Checkout.Base, doneIDs)
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := tx.Ingester.SyncUsage(); err != nil {
			return err
		}
		var doneTasks []usage.Task
		for _, id := range ids {
			doneTasks = append(doneTasks, usage.Task{Name: id, Kind: usage.IssueTask})
		}
		inputs, err := tx.Workspace.LoadInputs(doneTasks...)
		if err != nil {
			return err
		}
		// With the branch's own task, the change includes its commits.
		_, change, err := tx.loadWorkTreeChange(tx.Bindings.GetCurrentTask())
		if err != nil {
			return err
		}
		// The import that follows restores the segments that the store has.
		isStored := ledger.CollectNames(ledger.NewSegments(tx.Store.Flushed.ListHeaders()))
		change.RemovedSegments = slices.DeleteFunc(change.RemovedSegments, func(removed evaluate.RemovedSegment) bool { return isStored[removed.Name] })
		evaluation, err := evaluate.CheckStamps(inputs, change, ids, tx.Bindings.ListCurrentBranchTasks())
		if err == nil {
			checked = &evaluation
		}
		return err
	})
	return checked, err
}

// IsMarkedDone reports whether issue is finished or has a done stamp, including an unsealed one that was typed by hand.
func IsMarkedDone(issue *issues.Issue) bool {
	stamp, _ := issue.GetStamp(issues.TransitionDone)
	return stamp != "" || issue.IsFinished()
}

// ListOpenIssues returns those of ids that are absent from revision, or readable and not marked done.
func ListOpenIssues(revision *load.Revision, ids []string) (openIDs []string, err error) {
	plan, err := revision.LoadPlan()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		issue, err := plan.FindIssue(id)
		if err != nil {
			return nil, err
		}
		if issue == nil || issue.ParseError == nil && !IsMarkedDone(issue) {
			openIDs = append(openIDs, id)
		}
	}
	return openIDs, nil
}

// StageUsage imports the current branch's usage, and stages its segments for the commit whose parents are given.
// stagedPaths are the files in which index differs from HEAD.
func StageUsage(repo *Repo, index *load.Revision, parents []*load.Revision, stagedPaths []string) (findings []finding.Finding, err error) {
	err = withHookTransaction(repo, transactionOptions{Mode: state.Write}, func(tx *Transaction) error {
		options := ImportOptions{index: index}
		if len(parents) == 1 {
			options.stagedPaths = stagedPaths
		}
		imported, err := importUsage(tx, options)
		if err != nil {
			return err
		}
		findings, err = listPreviousBranchFindings(tx)
		if err != nil {
			return err
		}
		findings = append(findings, tx.Ingester.Summary.ListUnparsedFindings()...)
		repairedPaths, err := repairSegments(tx, index, parents, stagedPaths)
		if err != nil {
			return err
		}
		if len(repairedPaths) > 0 {
			findings = append(findings, finding.Finding{
				Level: finding.Warn, Code: SegmentsRepaired, Subject: "ledger", Path: repairedPaths[0],
				Message: "undid the edits to " + finding.FormatCount(len(repairedPaths), "segment") + ", because recorded usage is immutable",
				Fix:     "exclude " + ledger.Dir + " from formatters and from search and replace",
			})
		}
		return stageSegments(tx, index, parents, imported.BranchSegments, append(repairedPaths, imported.RemovedSegments...))
	})
	return findings, err
}

// repairSegments restores each of stagedPaths that is an edited segment of a parent to the work tree, unless an
// exemption accepts its removal, and returns their paths.
func repairSegments(tx *Transaction, index *load.Revision, parents []*load.Revision, stagedPaths []string) (paths []string, err error) {
	var edited []load.LostSegment
	for _, path := range stagedPaths {
		name, isSegment := ledger.ParseName(path)
		if !isSegment {
			continue
		}
		if isPresent, err := index.HasSegment(name); err != nil {
			return nil, err
		} else if !isPresent {
			continue
		}
		for _, parent := range parents {
			file, isEdited, err := index.ReadEditedSegment(parent, name)
			if err != nil {
				return nil, err
			} else if isEdited {
				edited = append(edited, load.LostSegment{File: file})
				break
			}
		}
	}
	files, err := tx.Recovery.ListRestorable(edited)
	if err != nil {
		return nil, err
	}
	writer := fileutil.NewWriter(tx.Checkout.Root)
	for _, file := range files {
		if err := writer.WriteWithoutSync(file.Name.String(), file.Data); err != nil {
			return nil, err
		}
		paths = append(paths, file.Name.String())
	}
	return paths, nil
}

// RestoreRevertedSegments writes the segments of losses to the work tree, except bills and those whose removal
// an exemption accepts, and returns their paths.
func RestoreRevertedSegments(repo *Repo, losses []load.LostSegment) (paths []string, err error) {
	err = withHookTransaction(repo, transactionOptions{Mode: state.Write}, func(tx *Transaction) error {
		files, err := tx.Recovery.ListRestorable(losses)
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, ingest.IsBill)
		paths = nil
		for _, file := range files {
			paths = append(paths, file.Name.String())
		}
		_, err = tx.Flusher.WriteSegments(files)
		return err
	})
	return paths, err
}

// stageSegments adds branchPaths, the segments of the current branch, to the commit that is being made.
// It also stages changedPaths, which were repaired or deleted.
func stageSegments(tx *Transaction, index *load.Revision, parents []*load.Revision, branchPaths, changedPaths []string) error {
	repository := tx.Repo.Repository
	abandoned, err := listAbandonedSegments(tx, parents, branchPaths)
	if err != nil {
		return err
	}
	for _, path := range abandoned {
		if err := os.Remove(filepath.Join(repository.Root, path)); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	uncommitted := slices.Clone(branchPaths)
	if len(parents) > 0 {
		uncommitted, err = listMissingSegments(parents[0], branchPaths)
		if err != nil {
			return err
		}
	}
	if len(uncommitted) > 0 {
		tx.Store.Staged.Put(repository.GitDir, state.StagedSegments{Branch: tx.Checkout.Branch, Paths: uncommitted})
	} else {
		tx.Store.Staged.Delete(repository.GitDir)
	}

	paths, err := listMissingSegments(index, branchPaths)
	if err != nil {
		return err
	}
	if err := convertToLF(repository.Root, paths); err != nil {
		return err
	}
	if len(branchPaths) > 0 {
		paths, err = AppendAttributes(tx.Repo, index, paths)
		if err != nil {
			return err
		}
	}
	return StagePaths(tx.Repo, slices.Concat(paths, abandoned, changedPaths))
}

// convertToLF undoes git's conversion of line endings in the segments at paths, so that every branch commits the same blob.
func convertToLF(root string, paths []string) error {
	for _, path := range paths {
		data, err := os.ReadFile(filepath.Join(root, path))
		if converted := ledger.NormalizeLineEndings(data); len(converted) < len(data) {
			err = fileutil.NewWriter(root).WriteWithoutSync(path, converted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// AppendAttributes appends the path of the ledger's .gitattributes to paths if revision lacks it, and creates the file.
// Only a caller that stages it may do so, because an untracked copy blocks a merge or a rebase that brings it.
func AppendAttributes(repo *Repo, revision *load.Revision, paths []string) ([]string, error) {
	if isPresent, err := revision.HasFile(ledger.AttributesPath); isPresent || err != nil {
		return paths, err
	}
	_, err := os.Lstat(filepath.Join(repo.Repository.Root, ledger.AttributesPath))
	if os.IsNotExist(err) {
		err = fileutil.NewWriter(repo.Repository.Root).Write(ledger.AttributesPath, []byte(ledger.Attributes))
	}
	return append(paths, ledger.AttributesPath), err
}

// listAbandonedSegments returns the segments that were staged for an aborted commit on another branch.
// In this commit they would charge that branch's task to this change. The store keeps them for their own branch.
func listAbandonedSegments(tx *Transaction, parents []*load.Revision, branchPaths []string) (abandoned []string, err error) {
	staged, _ := tx.Store.Staged.Get(tx.Repo.Repository.GitDir)
	if staged.Branch == tx.Checkout.Branch || staged.Branch == "" {
		return nil, nil
	}
	branches, err := tx.Checkout.ListBranches()
	i := slices.IndexFunc(branches, func(branch gitrepo.Branch) bool { return branch.Remote == "" && branch.Name == staged.Branch })
	if i < 0 {
		return nil, err // the branch was renamed or deleted, so it is unknown whether it committed them
	}
	tip, err := tx.Checkout.LoadRevision(string(branches[i].Tip))
	if err != nil {
		return nil, err
	}
	for _, path := range staged.Paths {
		name, _ := ledger.ParseName(path)
		isCommitted, err := load.HasSegmentInAny(name, append([]*load.Revision{tip, tx.Checkout.Base}, parents...)...)
		if err != nil {
			return nil, err
		}
		if !isCommitted && !slices.Contains(branchPaths, path) {
			abandoned = append(abandoned, path)
		}
	}
	return abandoned, nil
}

// listMissingSegments returns the paths whose segment is absent from revision or corrupt.
func listMissingSegments(revision *load.Revision, paths []string) (missing []string, err error) {
	for _, path := range paths {
		name, _ := ledger.ParseName(path)
		isIntact, err := revision.HasIntactSegment(name)
		if err != nil {
			return nil, err
		}
		if !isIntact {
			missing = append(missing, path)
		}
	}
	return missing, nil
}

// StagePaths stages paths as they are on disk, even if .gitignore matches them.
//
// `git commit PATH` commits from a temporary index and then renames index.lock to the real index, so both are updated.
// Otherwise a new segment would appear as a staged deletion, and the next commit would remove it.
func StagePaths(repo *Repo, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	updateIndex := func(git *gitrepo.Repo) error {
		// A segment's name contains the digest of its bytes, so line endings must not be converted.
		_, err := git.RunGit(strings.NewReader(strings.Join(paths, "\x00")), "-c", "core.autocrlf=false", "update-index", "--add", "--remove", "-z", "--stdin")
		return err
	}
	if err := updateIndex(repo.Repository.Repo); err != nil || !strings.HasPrefix(filepath.Base(repo.Env.Getenv("GIT_INDEX_FILE")), "next-index-") {
		return err
	}
	lockPath := filepath.Join(repo.Repository.GitDir, "index.lock")
	_, err := os.Lstat(lockPath)
	if os.IsNotExist(err) {
		return nil
	} else if err != nil {
		return err
	}
	lockRepo, err := gitrepo.Open(repo.Repository.Root, append(slices.Clone(repo.Env.Environ), "GIT_INDEX_FILE="+lockPath))
	if err != nil {
		return err
	}
	defer lockRepo.Close()
	return updateIndex(lockRepo)
}
