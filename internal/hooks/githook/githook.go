// Package githook installs, runs and tests majordomus's git hooks.
//
// pre-commit records usage and evaluates newly completed issues, pre-push checks the pushed
// branches, post-commit restores the ledger segments that a revert deleted, and post-checkout
// saves each worktree's branch switches.
package githook

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"majordomus/internal/app"
	"majordomus/internal/finding"
	"majordomus/internal/result"
)

// The names of the supported git hooks.
const (
	PreCommit    = "pre-commit"
	PostCommit   = "post-commit"
	PrePush      = "pre-push"
	PostCheckout = "post-checkout"
)

// ListNames returns the names of the supported git hooks.
func ListNames() []string { return []string{PreCommit, PostCommit, PrePush, PostCheckout} }

// Report is the output of a hook. Only Evaluations can block git; Findings and Errors never do.
type Report struct {
	Evaluations []BranchEvaluation
	Findings    []finding.Finding
	Errors      []error
}

// BranchEvaluation is an evaluation whose outcome is not [result.Pass].
type BranchEvaluation struct {
	Branch string // the pushed branch, or "" for a commit
	result.Evaluation
}

// addEvaluation adds evaluation unless it passed. It keeps INFO findings only if evaluation blocks git.
func (r *Report) addEvaluation(branch string, evaluation result.Evaluation) {
	if evaluation.Outcome.IsAllowed() {
		evaluation.Findings = slices.DeleteFunc(evaluation.Findings, func(f finding.Finding) bool { return f.Level == finding.Info })
	}
	if evaluation.Outcome != result.Pass {
		r.Evaluations = append(r.Evaluations, BranchEvaluation{branch, evaluation})
	}
}

// IsBlocking reports whether git must abort the commit or the push.
func (r *Report) IsBlocking() bool {
	return slices.ContainsFunc(r.Evaluations, func(e BranchEvaluation) bool { return !e.Outcome.IsAllowed() })
}

// Run runs hook with the args and env.Stdin that git passed to it.
func Run(hook string, args []string, env app.Env) (report Report) {
	if err := dispatchHook(hook, args, env, &report); err != nil {
		report.Errors = append(report.Errors, err)
	}
	return report
}

func dispatchHook(hook string, args []string, env app.Env, report *Report) error {
	if responsePath := env.Getenv(probeVariable); responsePath != "" {
		return writeProbeResponse(responsePath, hook, env)
	}
	if strings.HasSuffix(env.Getenv(innerVariable), ":"+hook) {
		return nil // The caller is a hook manager, and the installed block calls majordomus again after it.
	}
	repo, err := app.Open(env)
	if err != nil {
		return err
	}
	defer repo.Close()
	switch hook {
	case PreCommit:
		return runPreCommit(repo, report)
	case PostCommit:
		return runPostCommit(repo, report)
	case PostCheckout:
		return app.RecordCheckout(repo)
	default:
		return runPrePush(repo, args, report)
	}
}

func pathExists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readOptionalFile returns the content of the file at path, or "" if there is none. Any other failure is an error.
func readOptionalFile(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return string(data), nil
	}
	return "", finding.Errorf("cannot read a file: %w", err).WithFix("make it readable, and run the command again")
}
