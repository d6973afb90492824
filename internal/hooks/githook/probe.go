package githook

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"majordomus/internal/app"
	"majordomus/internal/finding"
)

// Finding codes for the installation of hooks.
const (
	HookCalled    finding.Code = "hook_called"     // the hook called majordomus
	HookMissing   finding.Code = "hook_missing"    // the hook is not installed
	HookNotCalled finding.Code = "hook_not_called" // the hook is installed, but the probe did not reach majordomus
	HookUntested  finding.Code = "hook_untried"    // the hook is installed, but cannot be probed
	HookFragile   finding.Code = "hook_fragile"    // a hook manager will overwrite the hook
	HookRemaining finding.Code = "hook_left"       // a manually added call remains after uninstalling
	NotOnPath     finding.Code = "not_on_path"     // majordomus is not on the PATH
	NoRemote      finding.Code = "no_remote"       // the clone has no remote, so pre-push never runs
)

// probeVariable is the path of a response file. If it is set, a hook only writes that file.
const probeVariable = "MAJORDOMUS_PROBE"

// writeProbeResponse writes the name of hook to path, followed for pre-push by the first pushed branch.
func writeProbeResponse(path, hook string, env app.Env) error {
	response := hook
	if hook == PrePush {
		updates, _ := readRefUpdates(env) // probeHook reports a response without a branch.
		if len(updates) > 0 {
			response += " " + updates[0].branch
		}
	}
	return os.WriteFile(path, []byte(response), 0o600)
}

// FindOnPath returns the path of the majordomus executable on env's PATH, or "".
func FindOnPath(env app.Env) string {
	name := "majordomus"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	for _, dir := range filepath.SplitList(env.Getenv("PATH")) {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && isExecutable(path) {
			return path
		}
	}
	return ""
}

// CheckRemote returns a [NoRemote] finding if repo has no remote.
func CheckRemote(repo *app.Repo) ([]finding.Finding, error) {
	remotes, err := repo.Repository.RunGit(nil, "remote")
	if err != nil || len(remotes) > 0 {
		return nil, err
	}
	return []finding.Finding{{
		Level: finding.Info, Code: NoRemote, Subject: "repository", Message: "this clone has no remote, and the hooks run the check only on a push",
		Fix: "before a local merge, run on the branch: majordomus finish && majordomus check",
	}}, nil
}

// ProbeHooks makes git run each installed hook, and reports whether it called majordomus. It neither commits nor pushes.
func ProbeHooks(repo *app.Repo) (findings []finding.Finding, err error) {
	dir, err := findHooksDir(repo)
	if err != nil {
		return nil, err
	}
	if err := dir.validatePath(); err != nil {
		return []finding.Finding{finding.WithLocation(err, "", 0).ToFinding(finding.Fail, HookNotCalled, "git")}, nil
	}
	enabledValue, err := repo.Repository.ReadConfig(enabledKey)
	if err != nil {
		return nil, err
	}
	tempDir, err := os.MkdirTemp("", "majordomus-probe")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(tempDir)
	var missingHooks []string
	for _, hook := range ListNames() {
		_, script, err := dir.readScript(hook)
		if err != nil {
			return nil, err
		}
		isDisabled := dir.isShared && enabledValue == "" && !hasHookCall(removeBlock(script), hook)
		hasCall, err := dir.hasManualCall(script, hook)
		if err != nil {
			return nil, err
		}
		configured, err := readConfiguredHooks(repo, hook)
		if err != nil {
			return nil, err
		}
		if configured.ownName != "" || !isDisabled && (hasCall || strings.Contains(script, blockStart)) {
			findings = append(findings, dir.probeHook(hook, filepath.Join(tempDir, hook), configured))
		} else {
			missingHooks = append(missingHooks, hook) // A probe would run only the user's script.
		}
	}
	if len(missingHooks) > 0 {
		level := finding.Warn
		if slices.Equal(missingHooks, []string{PostCheckout}) {
			level = finding.Info // The other hooks save the worktrees' history too, only later.
		}
		findings = slices.Insert(findings, 0, finding.Finding{
			Level: level, Code: HookMissing, Subject: "git", Fix: "majordomus hooks install git",
			Message: "git is not set up to call majordomus at " + strings.Join(missingHooks, ", "),
		})
	}
	return findings, nil
}

func (d hooksDir) probeHook(hook, responsePath string, configured configuredHooks) finding.Finding {
	newFinding := func(level finding.Level, code finding.Code, message, fix string) finding.Finding {
		return finding.Finding{Level: level, Code: code, Subject: hook, Message: message, Fix: fix}
	}
	args := []string{"hook", "run", hook}
	if hook == PostCheckout {
		args = append(args, "--", "HEAD", "HEAD", "1") // The pre-commit framework requires git's three arguments.
	}
	if hook == PrePush {
		if _, head, err := d.repo.Repository.ReadHead(); err == nil && head == "" {
			return newFinding(finding.Info, HookUntested, "pre-push cannot be tested before the first commit", "commit, then run majordomus doctor")
		}
		args = []string{"push", "--dry-run", "--force", "--no-follow-tags", "--no-signed", "--recurse-submodules=no", ".", "HEAD:refs/heads/majordomus-probe"}
	}
	output, runErr := d.runProbeCommand(hook, responsePath, slices.Concat(d.gitOptions, configured.listIsolationOptions(), args))
	response, readErr := readOptionalFile(responsePath)
	switch err := cmp.Or(runErr, readErr); {
	case err != nil:
		return finding.WithLocation(err, "", 0).ToFinding(finding.Warn, HookUntested, hook)
	case response == PrePush:
		return newFinding(finding.Fail, HookNotCalled, "git calls pre-push, but majordomus does not receive the pushed refs",
			"forward the hook's standard input to it; in lefthook, set use_stdin: true")
	case response != "":
		return newFinding(finding.Info, HookCalled, "git calls "+hook, "")
	case strings.Contains(output, "'hook' is not a git command"):
		return newFinding(finding.Info, HookUntested, hook+" is installed, but this git version is too old to test it", "upgrade git to 2.36 or later")
	}
	failure := newFinding(finding.Fail, HookNotCalled, "git did not call majordomus at "+hook, "majordomus hooks install git")
	if firstLine, _, _ := strings.Cut(strings.TrimSpace(output), "\n"); firstLine != "" && !strings.HasPrefix(firstLine, "To ") {
		failure.Message += ": " + firstLine
	}
	switch {
	case d.repo.Env.Getenv("HUSKY") == "0":
		failure.Fix = "unset HUSKY"
	case d.repo.Env.Getenv("LEFTHOOK") == "0":
		failure.Fix = "unset LEFTHOOK"
	case strings.Contains(output, "not on the PATH"):
		failure.Fix = "put majordomus on the PATH, or run: " + failure.Fix
	case d.isHusky && !pathExists(filepath.Join(d.path, "_", hook)):
		failure.Fix = "generate husky's scripts in this worktree: npx husky"
	}
	return failure
}

// runProbeCommand runs git with args and with probeVariable set to responsePath, and returns its stdout and stderr.
func (d hooksDir) runProbeCommand(hook, responsePath string, args []string) (string, error) {
	skipVariables, err := buildSkipVariables(d.repo.Repository.Root, hook)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = d.repo.Repository.Root
	cmd.WaitDelay = time.Second
	cmd.Env = slices.Concat(d.repo.Env.Environ, skipVariables,
		[]string{probeVariable + "=" + responsePath, disabledVariable + "=false", "GIT_ALLOW_PROTOCOL=file", "LC_ALL=C"})
	output, _ := cmd.CombinedOutput() // The response file, not the exit code, shows whether the hook ran.
	return string(output), nil
}
