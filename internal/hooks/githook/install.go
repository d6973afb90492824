package githook

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"majordomus/internal/app"
	"majordomus/internal/fileutil"
	"majordomus/internal/finding"
)

// Edit is the result of installing or uninstalling Hook in the file at Path.
type Edit struct {
	Hook, Path string
	Changed    bool
	Tracked    bool // Path is in the work tree, so the change can be committed
}

// Install makes git call the hooks, and keeps existing hooks working. It is idempotent.
func Install(repo *app.Repo) (edits []Edit, findings []finding.Finding, err error) {
	dir, err := findHooksDir(repo)
	if err == nil {
		err = dir.validatePath()
	}
	if err == nil {
		err = os.MkdirAll(dir.path, 0o777)
	}
	configChanged := false
	if err == nil && dir.isShared {
		configChanged, _, err = dir.setEnabled(true)
	}
	if err == nil && FindOnPath(repo.Env) == "" {
		findings, err = saveProgramPath(repo)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, hook := range ListNames() {
		path, changed, err := dir.installHook(hook)
		if err != nil {
			return edits, findings, err
		}
		edits = append(edits, Edit{Hook: hook, Path: path, Changed: changed || configChanged, Tracked: dir.isTracked(path)})
		if script, err := readOptionalFile(path); err != nil {
			return edits, findings, err
		} else if !strings.Contains(script, lefthookSignature) {
			continue
		}
		path, changed, err = addToLefthook(repo.Repository.Root, hook)
		if err != nil {
			findings = append(findings, finding.WithLocation(err, "", 0).ToFinding(finding.Warn, HookFragile, hook))
		} else {
			edits = append(edits, Edit{Hook: hook, Path: path, Changed: changed, Tracked: true})
		}
	}
	return edits, findings, nil
}

// saveProgramPath stores the path of this executable in programKey, and returns a warning that it is not on the PATH.
func saveProgramPath(repo *app.Repo) ([]finding.Finding, error) {
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}
	savedPath, err := repo.Repository.ReadConfig(programKey)
	if err == nil && savedPath != executable {
		_, err = repo.Repository.RunGit(nil, "config", "--local", programKey, executable)
	}
	return []finding.Finding{{
		Level: finding.Warn, Code: NotOnPath, Subject: "PATH", Fix: "put " + filepath.Dir(executable) + " on the PATH",
		Message: "majordomus is not on the PATH: git's hooks will call " + executable + ", and agents' hooks will not find it",
	}}, err
}

// installHook returns the path of the file that calls majordomus for hook.
func (d hooksDir) installHook(hook string) (path string, changed bool, err error) {
	configured, err := readConfiguredHooks(d.repo, hook)
	if err != nil {
		return "", false, err
	}
	if configured.ownName != "" {
		if !d.isShared { // Other clones may need the block in a shared directory.
			changed, err = d.uninstallHook(hook)
		}
		return "hook." + configured.ownName + ".command", changed, err
	}
	path, script, err := d.readScript(hook)
	isInPreCommit := false
	if strings.HasSuffix(path, ".legacy") && err == nil {
		isInPreCommit, err = isInPreCommitConfig(d.repo.Repository.Root, hook)
	}
	if err != nil {
		return path, false, err
	}
	if isInPreCommit {
		changed, err = d.uninstallHook(hook)
		return filepath.Join(d.repo.Repository.Root, preCommitConfig), changed, err
	}
	userScript := removeBlock(script)
	if strings.Contains(userScript, blockStart) || strings.Contains(userScript, blockEnd) {
		return path, false, finding.WithLocation(finding.Errorf("the majordomus block in this file is truncated or duplicated").
			WithFix("delete it, from \"# >>> majordomus\" to \""+blockEnd+"\", and install again"), path, 0)
	}
	info, err := os.Lstat(path)
	hasBlock := userScript != script
	isRunnable := d.isHusky || isExecutable(path)
	switch {
	case os.IsNotExist(err):
		userScript = generatedHeader
	case err != nil:
		return path, false, err
	case isRunnable && !hasBlock && hasHookCall(script, hook) && !strings.Contains(script, lefthookSignature):
		return path, false, nil
	case hasBlock && info.Mode().IsRegular(): // Update the block in place.
	case !isRunnable || !info.Mode().IsRegular() || !isShellScript(script):
		if err := d.backUpHook(path, hook); err != nil {
			return path, false, err
		}
		userScript = d.formatWrapper(hook)
	}
	newScript := insertBlock(userScript, d.formatBlock(hook))
	if newScript == script && isRunnable {
		return path, false, nil
	}
	if err := replaceFile(path, newScript); err != nil || d.isHusky || isExecutable(path) {
		return path, true, err
	}
	return path, true, os.Chmod(path, 0o755)
}

// Uninstall restores the hooks to their state before [Install].
func Uninstall(repo *app.Repo) (edits []Edit, findings []finding.Finding, err error) {
	dir, err := findHooksDir(repo)
	if err != nil {
		return nil, nil, err
	}
	configChanged, isInUse, err := dir.setEnabled(false)
	if err != nil {
		return nil, nil, err
	}
	// Ignore the error: git fails if programKey is unset, and a stale value is harmless.
	_, _ = repo.Repository.RunGit(nil, "config", "--local", "--unset-all", programKey)
	// core.hooksPath may have been set after the installation.
	defaultDir := hooksDir{repo: repo, path: filepath.Join(repo.Repository.CommonDir, "hooks")}
	resolvedDefaultPath, _ := filepath.EvalSymlinks(defaultDir.path)
	for _, hook := range ListNames() {
		edit := Edit{Hook: hook, Changed: configChanged, Tracked: dir.isTracked(dir.path)}
		if !isInUse {
			edit.Changed, err = dir.uninstallHook(hook)
			if err != nil {
				return edits, nil, err
			}
		}
		var script string
		edit.Path, script, err = dir.readScript(hook)
		if err != nil {
			return edits, nil, err
		}
		edits = append(edits, edit)
		if resolvedDefaultPath != dir.path {
			inactiveEdits, err := defaultDir.uninstallInactiveHook(hook)
			if err != nil {
				return edits, nil, err
			}
			edits = append(edits, inactiveEdits...)
		}
		path, changed, err := removeFromLefthook(repo.Repository.Root, hook)
		if err != nil {
			return edits, nil, err
		}
		if changed {
			edits = append(edits, Edit{Hook: hook, Path: path, Changed: true, Tracked: true})
		}
		remaining, err := dir.listRemainingCalls(script, hook)
		if err != nil {
			return edits, nil, err
		}
		findings = append(findings, remaining...)
	}
	return edits, findings, nil
}

// uninstallInactiveHook removes hook from a directory that git no longer uses, and returns an edit only if it was there.
func (d hooksDir) uninstallInactiveHook(hook string) ([]Edit, error) {
	if changed, err := d.uninstallHook(hook); !changed || err != nil {
		return nil, err
	}
	path, _, err := d.readScript(hook)
	return []Edit{{Hook: hook, Path: path, Changed: true}}, err
}

// listRemainingCalls warns if script, git's configuration or a hook manager still calls majordomus for hook.
func (d hooksDir) listRemainingCalls(script, hook string) ([]finding.Finding, error) {
	configured, err := readConfiguredHooks(d.repo, hook)
	if err != nil {
		return nil, err
	}
	if hasCall, err := d.hasManualCall(script, hook); err != nil || !hasCall && configured.ownName == "" {
		return nil, err
	}
	return []finding.Finding{{
		Level: finding.Warn, Code: HookRemaining, Subject: hook, Fix: "remove majordomus from that hook, or from its hook manager's configuration",
		Message: hook + " still calls majordomus, in lines that majordomus did not install",
	}}, nil
}

// uninstallHook also edits the backups that pre-commit (.legacy) and lefthook (.old) make, because they may restore them.
func (d hooksDir) uninstallHook(hook string) (changed bool, err error) {
	for _, suffix := range []string{"", ".legacy", ".old"} {
		path := filepath.Join(d.path, hook+suffix)
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		script, err := readOptionalFile(path)
		if err != nil {
			return changed, err
		}
		switch userScript := removeBlock(script); userScript {
		case script:
			continue
		case generatedHeader:
			err = os.Remove(path)
		case d.formatWrapper(hook):
			err = d.restoreHook(path, hook)
		default:
			err = replaceFile(path, userScript)
		}
		if err != nil {
			return true, err
		}
		changed = true
	}
	return changed, nil
}

// replaceFile writes atomically, because a shell may be reading the old file.
func replaceFile(path, text string) error {
	return fileutil.NewWriter(filepath.Dir(path)).Write(filepath.Base(path), []byte(text))
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && (runtime.GOOS == "windows" || info.Mode()&0o111 != 0)
}
