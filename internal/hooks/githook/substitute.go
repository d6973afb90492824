package githook

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/ingest"
	"majordomus/internal/result"
	"majordomus/internal/shell"
	"majordomus/ledger"
)

// This file does the hooks' work for an agent that runs git with hooks disabled. The agent's own hook
// is called before and after a whole shell script, whose git commands are given as a subcommand and its arguments.

// ErrSplitRequired is the result of [RunBeforeCommands] for a script that pushes a commit which cannot be checked in advance.
var ErrSplitRequired = errors.New("the push cannot be checked before the git commands that precede it have run")

// scriptPlan is what the hooks have to do for the git commands of one script.
type scriptPlan struct {
	// stagesFirst is set if a commit will include what is staged now. Otherwise a commit sets amendsAfter.
	stagesFirst, amendsAfter bool
	reverts                  bool
	pushes                   []plannedPush
	needsSplit               bool
}

type plannedPush struct {
	operands      []string
	includesAll   bool
	followsCommit bool
}

// NeedsHooks reports whether any of commands would run a hook.
func NeedsHooks(commands [][]string) bool {
	plan := planScript(commands)
	return plan.stagesFirst || plan.amendsAfter || plan.reverts || len(plan.pushes) > 0
}

func planScript(commands [][]string) (plan scriptPlan) {
	keepsIndex := strings.Fields("add rm mv status diff log show branch rev-parse config fetch remote tag ls-files push")
	isIndexKept := true
	hasSwitched := false
	for _, command := range commands {
		if len(command) == 0 {
			continue
		}
		switch name := command[0]; name {
		case "commit":
			flags, operands := splitArguments(command[1:], "mFCct", "--message --file --author --date --trailer --cleanup --fixup --squash --template --reuse-message --reedit-message")
			if hasAny(flags, "-n --no-verify --dry-run") {
				continue
			}
			includesIndex := isIndexKept && (len(operands) == 0 && !hasAny(flags, "-o --only") || hasAny(flags, "-i --include"))
			plan.stagesFirst = plan.stagesFirst || includesIndex
			plan.amendsAfter = plan.amendsAfter || !includesIndex
		case "push":
			flags, operands := splitArguments(command[1:], "o", "--push-option --receive-pack --exec --repo")
			if hasAny(flags, "-n --no-verify --dry-run -d --delete") || hasAny(flags, "--tags") && len(operands) < 2 {
				continue
			}
			plan.pushes = append(plan.pushes, plannedPush{operands, hasAny(flags, "--all --branches --mirror"), plan.stagesFirst})
			plan.needsSplit = plan.needsSplit || plan.amendsAfter || plan.reverts || hasSwitched
		default:
			plan.reverts = plan.reverts || name == "revert"
			hasSwitched = hasSwitched || name == "switch" || name == "checkout" && !slices.Contains(command, "--")
			isIndexKept = isIndexKept && slices.Contains(keepsIndex, name)
		}
	}
	return plan
}

// splitArguments returns the flags, without their values, and the operands. valueLetters and
// the space-separated valueNames are the short and long options that take a value.
func splitArguments(arguments []string, valueLetters, valueNames string) (flags, operands []string) {
	for i := 0; i < len(arguments); i++ {
		switch word := arguments[i]; {
		case word == "--":
			return flags, append(operands, arguments[i+1:]...)
		case strings.HasPrefix(word, "--"):
			name, _, hasValue := strings.Cut(word, "=")
			flags = append(flags, name)
			if !hasValue && hasAny([]string{name}, valueNames) {
				i++
			}
		case strings.HasPrefix(word, "-"):
			letters := word[1:]
			if end := strings.IndexAny(letters, valueLetters+"S"); end >= 0 { // the value of -S is optional
				if end == len(letters)-1 && letters[end] != 'S' {
					i++
				}
				letters = letters[:end+1]
			}
			for _, letter := range letters {
				flags = append(flags, "-"+string(letter))
			}
		default:
			operands = append(operands, word)
		}
	}
	return flags, operands
}

// hasAny reports whether flags contains one of the space-separated names.
func hasAny(flags []string, names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return slices.Contains(flags, name) })
}

// RunBeforeCommands does the work of pre-commit and pre-push for commands, if the hooks are installed.
func RunBeforeCommands(repo *app.Repo, commands [][]string) (report Report, err error) {
	plan := planScript(commands)
	if isInstalled, err := ingest.IsPreCommitInstalled(repo.Repository); err != nil || !isInstalled || isRebasingOrBisecting(repo) {
		return report, err
	} else if plan.needsSplit {
		return report, ErrSplitRequired
	}
	// A refused push denies the whole script, so it is checked before anything is staged.
	for _, push := range plan.pushes {
		if err := checkPlannedPush(repo, push, &report); err != nil || report.IsBlocking() {
			return report, err
		}
	}
	if plan.stagesFirst {
		err = prepareCommit(repo, &report, func() bool { return false })
	}
	return report, err
}

func checkPlannedPush(repo *app.Repo, push plannedPush, report *Report) error {
	currentBranch, _, err := repo.Repository.ReadHead()
	if err != nil {
		return err
	}
	remote, updates, err := listPlannedUpdates(repo, push, currentBranch)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(updates, func(u refUpdate) bool { return u.branch == currentBranch }); i >= 0 && push.followsCommit {
		evaluation, err := app.CheckWorkTree(repo)
		if err != nil {
			return err
		} else if evaluation != nil {
			if evaluation.Outcome != result.ApprovalRequired { // an approver must be able to fetch the branch
				report.addEvaluation(currentBranch, *evaluation)
			}
			updates = slices.Delete(updates, i, i+1)
		}
	}
	return checkPush(repo, remote, updates, report)
}

// listPlannedUpdates returns the remote and the branches of push. Without a refspec, that is currentBranch.
func listPlannedUpdates(repo *app.Repo, push plannedPush, currentBranch string) (remote string, updates []refUpdate, err error) {
	remote = "origin"
	refspecs := []string{"HEAD"}
	if len(push.operands) > 0 {
		remote = push.operands[0]
	}
	if len(push.operands) > 1 {
		refspecs = push.operands[1:]
	}
	branches, err := repo.Repository.ListBranches()
	if err != nil {
		return "", nil, err
	}
	localBranches := map[string]bool{}
	for _, branch := range branches {
		if branch.Remote == "" {
			localBranches[branch.Name] = true
			if push.includesAll && branch.Name != currentBranch {
				refspecs = append(refspecs, branch.Name)
			}
		}
	}
	for _, refspec := range refspecs {
		source, destination, hasDestination := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
		source = strings.TrimPrefix(source, "refs/heads/")
		// A name that is known only at run time, such as $(git branch --show-current), is taken for the current branch.
		if source == "HEAD" || source == "@" || strings.Contains(source, shell.Expansion) {
			source = currentBranch
		}
		destination = strings.TrimPrefix(destination, "refs/heads/")
		if !hasDestination || strings.Contains(destination, shell.Expansion) {
			destination = source
		}
		if localBranches[source] && !strings.HasPrefix(destination, "refs/") {
			updates = append(updates, refUpdate{branch: destination, newID: "refs/heads/" + source})
		}
	}
	return remote, updates, nil
}

// RunAfterCommands does the work of post-commit for commands, and amends a commit that could not get its usage beforehand.
func RunAfterCommands(repo *app.Repo, commands [][]string) (report Report, err error) {
	plan := planScript(commands)
	if !plan.amendsAfter && !plan.reverts || isRebasingOrBisecting(repo) {
		return report, nil
	}
	if isInstalled, err := ingest.IsPreCommitInstalled(repo.Repository); err != nil || !isInstalled {
		return report, err
	}
	if isNew, err := isHeadNewAndUnpushed(repo); err != nil || !isNew {
		return report, err
	}
	if plan.reverts {
		err = runPostCommit(repo, &report)
	}
	if err == nil && plan.amendsAfter {
		err = amendWithUsage(repo, &report)
	}
	return report, err
}

// isHeadNewAndUnpushed reports whether HEAD was last moved by a recent commit or revert that no remote has.
func isHeadNewAndUnpushed(repo *app.Repo) (bool, error) {
	const maxScriptDuration = 10 * time.Minute
	_, id, err := repo.Repository.ReadHead()
	if err != nil || id == "" {
		return false, err
	}
	commit, err := repo.Repository.ReadCommit(id)
	now, clockErr := repo.Env.Now()
	if err := cmp.Or(err, clockErr); err != nil || now.Time().Sub(commit.CommitTime) > maxScriptDuration {
		return false, err
	}
	action, err := repo.Repository.RunGit(nil, "log", "--walk-reflogs", "--no-show-signature", "-1", "--format=%gs", "HEAD", "--")
	if err != nil || !strings.HasPrefix(string(action), "commit") && !strings.HasPrefix(string(action), "revert") {
		return false, err
	}
	unpushed, err := repo.Repository.RunGit(nil, "rev-list", "-1", "HEAD", "--not", "--remotes", "--")
	return len(unpushed) > 0, err
}

func amendWithUsage(repo *app.Repo, report *Report) error {
	index, err := repo.Repository.LoadIndex()
	if err != nil {
		return err
	}
	parents, err := loadParents(repo)
	if err != nil || len(parents) != 1 {
		return err
	}
	findings, err := app.StageUsage(repo, index, parents, nil)
	report.Findings = append(report.Findings, findings...)
	if err != nil {
		return err
	}
	added, err := repo.Repository.RunGit(nil, "diff", "--cached", "--name-only", "--no-renames", "--no-relative", "--diff-filter=A", "--", ledger.Dir)
	if err != nil || len(added) == 0 {
		return err
	}
	return amendCommit(repo, parents[0], strings.Fields(string(added)))
}
