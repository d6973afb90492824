package ci

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/result"
	"majordomus/ledger"
)

const fetchTimeout = 10 * time.Minute

// runRemoteGit runs a git command that uses the network, with the checkout's own credentials.
func runRemoteGit(env app.Env, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = env.Dir
	cmd.Env = append(slices.Clip(env.Environ), "GIT_TERMINAL_PROMPT=0")
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %s (%w)", args[0], strings.TrimSpace(stderr.String()), err)
	}
	return string(stdout), nil
}

func fetchRefs(env app.Env, refspecs []string, flags ...string) error {
	_, err := runRemoteGit(env, slices.Concat([]string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules"}, flags, []string{"--", remoteName}, refspecs)...)
	return err
}

// queryDefaultBranch returns the name of the remote's default branch, or "" if it has none.
func queryDefaultBranch(env app.Env) (string, error) {
	output, err := runRemoteGit(env, "ls-remote", "--symref", remoteName, "HEAD")
	if match := regexp.MustCompile(`(?m)^ref: refs/heads/(\S+)\s+HEAD$`).FindStringSubmatch(output); match != nil {
		return match[1], nil
	}
	return "", err
}

// listFetchAttempts returns the flags of successive fetches, each of which adds more of the history to the clone.
func (j *job) listFetchAttempts(repo *app.Repo) (attempts [][]string, err error) {
	switch {
	case !repo.Repository.IsShallow():
		attempts = [][]string{nil}
	case len(cmp.Or(j.Head, j.BranchTip)) >= minFullIDLength:
		// --depth can also shorten the history, so start above the current depth.
		output, err := repo.Repository.RunGit(nil, "rev-list", "--count", "--all")
		if err != nil {
			return nil, finding.Errorf("cannot count the clone's commits: %w", err)
		}
		commitCount, err := strconv.Atoi(strings.TrimSpace(string(output)))
		if err != nil {
			return nil, err
		}
		for _, factor := range []int{1, 4, 16, 64} {
			attempts = append(attempts, []string{fmt.Sprint("--depth=", (commitCount+20)*factor)})
		}
		fallthrough
	default:
		attempts = append(attempts, []string{"--unshallow"})
	}
	isPartial, err := repo.Repository.ReadConfig("remote." + remoteName + ".promisor")
	if isPartial == "true" {
		for i := range attempts {
			attempts[i] = append(attempts[i], "--refetch", "--no-filter")
		}
	}
	return attempts, err
}

// fetchAndCheck fetches until the clone has the history that the check needs, and returns its result. If a
// fetch fails, it warns and evaluates what the clone has, so that the check reports anything that is missing.
func (j *job) fetchAndCheck(repo *app.Repo) (evaluation result.Evaluation, err error) {
	if j.Change == (Change{}) {
		return j.checkRepo(repo, j.options)
	}
	var fetchErr error
	if j.Service == "" && j.DefaultBranch == "" {
		j.DefaultBranch, fetchErr = queryDefaultBranch(j.env)
	}
	attempts, err := j.listFetchAttempts(repo)
	if err != nil {
		return evaluation, err
	}
	for _, flags := range attempts {
		if fetchErr == nil {
			fetchErr = fetchRefs(j.env, j.ListRefspecs(), flags...)
		}
		var needsHistory bool
		evaluation, needsHistory, err = j.reopenAndCheck()
		if fetchErr != nil {
			j.env.Warn("cannot fetch the history, so the checkout must keep its credentials or be complete: " + fetchErr.Error())
		}
		if fetchErr != nil || !needsHistory {
			break
		}
	}
	return evaluation, err
}

// reopenAndCheck evaluates the change in a newly opened repository, because an open one does not see fetched packs.
func (j *job) reopenAndCheck() (evaluation result.Evaluation, needsHistory bool, err error) {
	repo, err := app.Open(j.env)
	if err != nil {
		return evaluation, false, err
	}
	defer repo.Close()
	evaluation, err = j.checkRepo(repo, j.options)
	if !repo.Repository.IsShallow() {
		return evaluation, false, err
	}
	if err != nil {
		cause, ok := errors.AsType[*finding.Error](err)
		return evaluation, ok && strings.HasPrefix(cause.Fix, "git fetch"), err
	}
	needsHistory, err = isBaseTooShallow(repo, evaluation.Basis)
	return evaluation, needsHistory, err
}

// isBaseTooShallow reports whether the base's history starts after the first day for which the change adds
// segments. The check searches the base back to that day for usage that a revert removed.
func isBaseTooShallow(repo *app.Repo, basis result.Basis) (bool, error) {
	added, err := repo.Repository.RunGit(nil, "diff", "--name-only", "--no-renames", "--diff-filter=A", basis.Base+"..."+basis.Head, "--", ledger.Dir)
	if err != nil {
		return false, finding.Errorf("cannot list the change's segments: %w", err)
	}
	for path := range strings.Lines(string(added)) { // sorted, and so the oldest first
		if name, ok := ledger.ParseName(strings.TrimSpace(path)); ok {
			roots, err := repo.Repository.RunGit(nil, "rev-list", "--max-parents=0", "--since="+name.Day.String(), basis.Base)
			return len(roots) > 0, err
		}
	}
	return false, nil
}
