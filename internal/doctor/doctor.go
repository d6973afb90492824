// Package doctor detects setup problems that prevent usage from being recorded or evaluated. It does not modify the work tree.
package doctor

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/hooks/githook"
	"majordomus/internal/load"
	"majordomus/internal/result"
	"majordomus/ledger"
	"majordomus/policy"
)

// Finding codes for the executable and the repository.
const (
	CheckIncomplete finding.Code = "unexamined"        // an error ended a check
	OnPath          finding.Code = "on_path"           // hooks find this executable on the PATH
	OtherProgram    finding.Code = "other_program"     // hooks find a different executable on the PATH
	DefaultBranch   finding.Code = "default_branch"    // names the branch that changes are evaluated against
	NoDefaultBranch finding.Code = "no_default_branch" // the default branch is unknown or has no commit
	RecordsIgnored  finding.Code = "records_ignored"   // git ignores the ledger, the exemptions or the policy
	PolicyRead      finding.Code = "policy_read"       // names the policy that applies
	PolicyMissing   finding.Code = "policy_missing"    // the default branch has no policy
)

// checker collects the findings of the checks.
type checker struct {
	repo     *app.Repo
	workTree *load.Revision
	findings []finding.Finding
}

// Diagnose runs all checks, even after one fails. A passed check has an INFO finding; any other finding has a fix.
func Diagnose(repo *app.Repo) (result.Evaluation, error) {
	workTree, err := repo.Repository.LoadWorkTree()
	if err != nil {
		return result.Evaluation{}, err
	}
	c := &checker{repo: repo, workTree: workTree}
	c.addError(c.checkExecutable())
	c.addResult(githook.ProbeHooks(repo))
	c.addResult(githook.CheckRemote(repo))
	c.checkAgentHooks()
	c.addError(c.checkDefaultBranch())
	c.addError(c.checkIgnoreRules())
	c.checkLogDirs()
	findings, err := c.checkPolicyAndUsage()
	c.addResult(findings, err)
	if err == nil {
		c.addError(c.checkSessions())
	}
	return result.NewEvaluation(c.findings), nil
}

func (c *checker) addFinding(level finding.Level, code finding.Code, subject, message, fix string) {
	c.findings = append(c.findings, finding.Finding{Level: level, Code: code, Subject: subject, Message: message, Fix: fix})
}

func (c *checker) addResult(findings []finding.Finding, err error) {
	c.findings = append(c.findings, findings...)
	c.addError(err)
}

// addError adds a FAIL finding unless err is nil.
func (c *checker) addError(err error) {
	if err == nil {
		return
	}
	failure := finding.WithLocation(err, "", 0).ToFinding(finding.Fail, CheckIncomplete, "repository")
	if located, ok := errors.AsType[*finding.Error](err); ok && located.Path == policy.Path {
		failure = located.ToFinding(finding.Fail, load.PolicyUnreadable, "policy")
	}
	failure.Fix = cmp.Or(failure.Fix, "fix the error, then run: majordomus doctor")
	c.findings = append(c.findings, failure)
}

func (c *checker) checkExecutable() error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	foundPath := githook.FindOnPath(c.repo.Env)
	executableInfo, _ := os.Stat(executable)
	switch foundInfo, _ := os.Stat(foundPath); {
	case foundPath == "":
		c.addFinding(finding.Warn, githook.NotOnPath, "PATH", "majordomus is not on the PATH, where hooks look for it",
			"put "+filepath.Dir(executable)+" on the PATH")
	case !os.SameFile(executableInfo, foundInfo):
		c.addFinding(finding.Warn, OtherProgram, "PATH", "hooks run "+foundPath+", which is not this executable",
			"put "+filepath.Dir(executable)+" first on the PATH, or replace that file with "+executable)
	default:
		c.addFinding(finding.Info, OnPath, "PATH", "hooks find majordomus at "+foundPath, "")
	}
	return nil
}

func (c *checker) checkDefaultBranch() error {
	branch, _, err := c.repo.Repository.LoadTargetBranch(c.workTree)
	switch {
	case err != nil:
		return err
	case branch.Name == "":
		c.addFinding(finding.Fail, NoDefaultBranch, "repository", "this clone has no default branch, so no change can be checked",
			"git remote set-branches origin '*' && git fetch origin && git remote set-head origin --auto\n"+
				"or, with no remote: git config init.defaultBranch NAME")
	case branch.Tip == "":
		c.addFinding(finding.Warn, NoDefaultBranch, "repository", branch.Name+" has no commit yet, so no change can be checked", "git commit")
	default:
		c.addFinding(finding.Info, DefaultBranch, "repository", "changes are evaluated against "+branch.String(), "")
	}
	return nil
}

// checkIgnoreRules runs git check-ignore on a sample path of each kind of file that must be committed.
func (c *checker) checkIgnoreRules() error {
	now, err := c.repo.Env.Now()
	if err != nil {
		return err
	}
	for _, sample := range []struct{ description, path string }{
		{"the ledger", ledger.Name{Day: now.StartOfDay(), Slug: "task", Digest: ledger.Digest(nil)}.String()},
		{"exemptions", policy.ExemptionsDir + "/task.id.yaml"},
		{"the policy", policy.Path},
	} {
		// git exits with 1 for a path that no rule matches, so only missing output means that it failed.
		output, err := c.repo.Repository.RunGit(strings.NewReader(sample.path), "check-ignore", "--verbose", "--non-matching", "-z", "--stdin")
		fields := strings.Split(string(output), "\x00") // source file, line number, pattern, path
		if len(fields) < 3 {
			return err
		}
		line, _ := strconv.Atoi(fields[1])
		pattern := fields[2]
		isReported := slices.ContainsFunc(c.findings, func(f finding.Finding) bool { return f.Path == fields[0] && f.Line == line })
		if pattern != "" && !strings.HasPrefix(pattern, "!") && !isReported {
			c.findings = append(c.findings, finding.Finding{
				Level: finding.Fail, Code: RecordsIgnored, Subject: "repository", Path: fields[0], Line: line,
				Message: "the rule " + pattern + " excludes " + sample.description + " from git add, and so from the merge",
				Fix:     "end the repository's .gitignore with these three lines\n!/.ai/\n!/.ai/repo/\n!/.ai/repo/**",
			})
		}
	}
	return nil
}

// checkPolicyAndUsage is one check, because usage cannot be diagnosed without a readable policy.
func (c *checker) checkPolicyAndUsage() ([]finding.Finding, error) {
	now, err := c.repo.Env.Now()
	if err != nil {
		return nil, err
	}
	checkout, err := c.repo.Repository.LoadCheckout(c.workTree, now)
	if err != nil {
		return nil, err
	}
	usageFindings, err := app.DiagnoseUsage(c.repo)
	inputs := checkout.BaseInputs
	findings := slices.Concat(inputs.Findings, inputs.Policy.Findings)
	for i, f := range findings {
		findings[i].Fix = cmp.Or(f.Fix, "edit "+policy.Path)
		if f.Code == load.PolicyDiffers {
			findings[i].Level = finding.Warn
			findings[i].Fix = "merge the policy change, or update this branch from " + inputs.Namer.DefaultBranch
		}
	}
	return slices.Concat(findings, []finding.Finding{describePolicy(checkout)}, usageFindings), err
}

// describePolicy returns the finding that names the applicable policy.
func describePolicy(checkout *load.Checkout) finding.Finding {
	newFinding := func(level finding.Level, code finding.Code, path, message, fix string) finding.Finding {
		return finding.Finding{Level: level, Code: code, Subject: "policy", Path: path, Message: message, Fix: fix}
	}
	source := checkout.BaseInputs.Basis.PolicySource
	switch {
	case source == "":
		return newFinding(finding.Warn, PolicyMissing, "", "there is no policy, so no budget applies", "majordomus init")
	case checkout.BaseInputs.Policy.IsPaused():
		return newFinding(finding.Warn, result.BudgetsOff, policy.Path,
			"budgets.mode is off in "+source+", so the hooks do not record or evaluate usage", "set budgets.mode to warn or refuse")
	case source == checkout.Work.Name:
		return newFinding(finding.Warn, PolicyMissing, policy.Path,
			"the default branch has no policy yet, so each change is evaluated against its own policy",
			"commit the policy, and merge it into the default branch")
	}
	return newFinding(finding.Info, PolicyRead, "", "the policy from "+source+" applies, in mode "+string(checkout.BaseInputs.Policy.Mode), "")
}
