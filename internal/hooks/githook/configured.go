package githook

import (
	"os"
	"path/filepath"
	"strings"

	"majordomus/internal/app"
)

// configuredHooks are the hooks that git 2.54 and later run for one event, from hook.NAME.event and hook.NAME.command.
type configuredHooks struct {
	// ownName is the name of the hook that calls majordomus, or "".
	ownName    string
	otherNames []string
}

func readConfiguredHooks(repo *app.Repo, event string) (hooks configuredHooks, err error) {
	// The command fails if the event has no hooks, and in a git that ignores configured hooks.
	output, _ := repo.Repository.RunGit(nil, "hook", "list", "-z", event)
	for name := range strings.SplitSeq(string(output), "\x00") {
		command, err := repo.Repository.ReadConfig("hook." + name + ".command")
		switch {
		case err != nil:
			return hooks, err
		case command == "": // The list also has the script in the hooks directory, and disabled hooks with a prefix.
		case hasHookCall(command, event):
			hooks.ownName = name
		default:
			hooks.otherNames = append(hooks.otherNames, name)
		}
	}
	return hooks, nil
}

// disabledVariable is "false" during a probe. A hook's name may contain "=", which --config-env allows and -c does not.
const disabledVariable = "MAJORDOMUS_PROBE_DISABLED"

// listIsolationOptions returns the options that stop git from running other tools' hooks, which may modify files.
func (h configuredHooks) listIsolationOptions() (options []string) {
	for _, name := range h.otherNames {
		options = append(options, "--config-env=hook."+name+".enabled="+disabledVariable)
	}
	if h.ownName != "" {
		options = append(options, "-c", "core.hooksPath="+os.DevNull)
	}
	return options
}

// readHooksPathOptions returns the git options that undo an empty core.hooksPath, with which Gemini CLI disables hooks in
// its environment. isEmptyInFile is true if a configuration file has the empty value too.
func readHooksPathOptions(repo *app.Repo) (options []string, isEmptyInFile bool, err error) {
	effective, err := repo.Repository.RunGit(nil, "config", "--default", "unset", "--get", "core.hooksPath")
	if err != nil || strings.TrimSpace(string(effective)) != "" {
		return nil, false, err
	}
	output, err := repo.Repository.RunGit(nil, "config", "-z", "--show-scope", "--get-all", "core.hooksPath")
	path := ""
	fields := strings.Split(string(output), "\x00")
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] != "command" {
			path = fields[i+1]
			isEmptyInFile = path == ""
		}
	}
	if path == "" {
		path = filepath.Join(repo.Repository.CommonDir, "hooks")
	}
	return []string{"-c", "core.hooksPath=" + path}, isEmptyInFile, err
}
