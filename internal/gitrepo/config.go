package gitrepo

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/gcfg"

	"majordomus/internal/finding"
)

// ReadConfig returns the value of key as `git config --get` does, or "" if it is not set.
// The first call runs git, which evaluates every configuration file and conditional include.
func (r *Repo) ReadConfig(key string) (string, error) {
	values, err := r.loadFullConfig()
	return values.getString(key), err
}

// config maps each normalized key to its last value.
type config map[string]string

// implicitTrue is stored for a key without a value, which git treats as true.
const implicitTrue = "\x00"

func (c config) getString(key string) string {
	return strings.TrimPrefix(c[normalizeConfigKey(key)], implicitTrue)
}

func (c config) isTrue(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1", implicitTrue}, strings.ToLower(c[normalizeConfigKey(key)]))
}

// normalizeConfigKey lower-cases the section and name of key, but not its subsection.
func normalizeConfigKey(key string) string {
	firstDot := strings.IndexByte(key, '.')
	if firstDot < 0 {
		return key
	}
	lastDot := strings.LastIndexByte(key, '.')
	return strings.ToLower(key[:firstDot]) + key[firstDot:lastDot] + strings.ToLower(key[lastDot:])
}

// parseFiles adds the values from those paths that exist. isComplete is false if git must
// be run instead: a file is unreadable, includes another, or has syntax that gcfg rejects.
func (c config) parseFiles(paths ...string) (isComplete bool) {
	isComplete = true
	addValue := func(section, subsection, name, value string, isImplicit bool) error {
		if strings.HasPrefix(strings.ToLower(section), "include") {
			isComplete = false
		}
		if subsection != "" {
			section += "." + subsection
		}
		if isImplicit {
			value = implicitTrue
		}
		if name != "" {
			c[normalizeConfigKey(section+"."+name)] = value
		}
		return nil
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err == nil {
			err = gcfg.ReadWithCallback(bytes.NewReader(content), addValue)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			isComplete = false
		}
	}
	return isComplete
}

// listRemotes returns the names of the remotes, with origin first.
func (c config) listRemotes() []string {
	var names []string
	for key := range c {
		if name, ok := strings.CutPrefix(key, "remote."); ok && strings.HasSuffix(name, ".url") && name != "origin.url" {
			names = append(names, strings.TrimSuffix(name, ".url"))
		}
	}
	slices.Sort(names)
	// CI systems create refs for origin without configuring the remote.
	if len(names) == 0 || c.getString("remote.origin.url") != "" {
		names = slices.Insert(names, 0, "origin")
	}
	return names
}

func (r *Repo) loadLocalConfig() (config, error) {
	values := config{}
	isComplete := values.parseFiles(filepath.Join(r.CommonDir, "config"))
	// With this extension, git moves the main worktree's core.bare and core.worktree to config.worktree.
	if values.isTrue("extensions.worktreeConfig") {
		isComplete = values.parseFiles(filepath.Join(r.CommonDir, "config.worktree")) && isComplete
	}
	return r.completeConfig(values, isComplete)
}

// completeConfig returns parsed if isComplete, and otherwise git's full configuration.
// If git is not installed, as in some CI containers, it returns parsed in both cases.
func (r *Repo) completeConfig(parsed config, isComplete bool) (config, error) {
	if isComplete {
		return parsed, nil
	}
	full, err := r.loadFullConfig()
	if errors.Is(err, exec.ErrNotFound) || err == nil && len(full) == 0 {
		return parsed, nil
	}
	return full, err
}

// readInitialBranch returns init.defaultBranch. It runs git only if parsing the files is not enough.
func (r *Repo) readInitialBranch() (string, error) {
	const key = "init.defaultBranch"
	var paths []string
	if r.getenv("GIT_CONFIG_NOSYSTEM") == "" {
		paths = append(paths, cmp.Or(r.getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	if global := r.getenv("GIT_CONFIG_GLOBAL"); global != "" {
		paths = append(paths, global)
	} else if home := cmp.Or(r.getenv("HOME"), r.getenv("USERPROFILE")); home != "" {
		xdgHome := cmp.Or(r.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
		paths = append(paths, filepath.Join(xdgHome, "git", "config"), filepath.Join(home, ".gitconfig"))
	}
	values := config{}
	isComplete := values.parseFiles(paths...)
	values[normalizeConfigKey(key)] = cmp.Or(r.localConfig.getString(key), values.getString(key))
	hasOverrides := r.getenv("GIT_CONFIG_COUNT") != "" || r.getenv("GIT_CONFIG_PARAMETERS") != ""
	values, err := r.completeConfig(values, isComplete && !hasOverrides)
	return values.getString(key), err
}

func (r *Repo) runConfigList() (config, error) {
	stdout, err := r.RunGit(nil, "config", "--list", "-z")
	if getExitCode(err) != 0 {
		return nil, finding.Errorf("cannot read the git configuration: %w", err).WithFix("correct it until git config --list succeeds")
	}
	values := config{}
	for entry := range strings.SplitSeq(string(stdout), "\x00") {
		if key, value, ok := strings.Cut(entry, "\n"); ok {
			values[key] = value
		} else if key != "" {
			values[key] = implicitTrue
		}
	}
	return values, err
}
