package githook

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
)

const (
	preCommitConfig   = ".pre-commit-config.yaml"
	lefthookSignature = "call_lefthook"  // occurs in each script that lefthook generates
	lefthookMarker    = " # majordomus " // with the hook's name, ends each line that addToLefthook inserts
)

// preCommitEntry is a hook in the pre-commit framework's configuration.
type preCommitEntry struct{ ID, Entry string }

// isMajordomusHook reports whether e is the entry for hook in .pre-commit-hooks.yaml, or a local equivalent.
func (e preCommitEntry) isMajordomusHook(hook string) bool {
	return e.ID == "majordomus-"+hook || hasHookCall(e.Entry, hook)
}

func readPreCommitEntries(root string) (entries []preCommitEntry, err error) {
	var config struct {
		Repos []struct{ Hooks []preCommitEntry }
	}
	text, err := readOptionalFile(filepath.Join(root, preCommitConfig))
	_ = yaml.Unmarshal([]byte(text), &config) // The framework reports an invalid file.
	for _, repo := range config.Repos {
		entries = append(entries, repo.Hooks...)
	}
	return entries, err
}

func isInPreCommitConfig(root, hook string) (bool, error) {
	entries, err := readPreCommitEntries(root)
	return slices.ContainsFunc(entries, func(entry preCommitEntry) bool { return entry.isMajordomusHook(hook) }), err
}

// listLefthookConfigs returns the paths of lefthook's configuration files, the shared ones before the local ones.
func listLefthookConfigs(root string) (paths []string) {
	for _, stem := range []string{"lefthook", ".lefthook", ".config/lefthook", "lefthook-local", ".lefthook-local", ".config/lefthook-local"} {
		for _, extension := range []string{".yml", ".yaml", ".toml", ".json", ".jsonc"} {
			if path := filepath.Join(root, stem+extension); pathExists(path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// findLefthookConfig returns the configuration file that calls majordomus for hook. path is "" if there is none.
func findLefthookConfig(root, hook string) (path, text string, err error) {
	for _, path := range listLefthookConfigs(root) {
		if text, err := readOptionalFile(path); err != nil || hasHookCall(text, hook) {
			return path, text, err
		}
	}
	return "", "", nil
}

// lefthookSection is the configuration of one hook in lefthook.
type lefthookSection struct {
	Commands, Scripts map[string]lefthookJob
	Jobs              []lefthookJob
}

type lefthookJob struct{ Name, Run, Script string }

func parseLefthookSection(text, hook string) (section lefthookSection, err error) {
	var config map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return section, err
	}
	err = new(config[hook]).Decode(&section)
	return section, err
}

// addToLefthook adds a command for hook to lefthook's configuration, because lefthook regenerates
// its scripts whenever the configuration changes. It only inserts lines.
func addToLefthook(root, hook string) (path string, changed bool, err error) {
	if path, _, err := findLefthookConfig(root, hook); path != "" {
		return path, false, err
	}
	errUnsupported := finding.Errorf("lefthook will overwrite the %s hook, and majordomus cannot edit its configuration in this format", hook).
		WithFix("give its " + hook + " hook a command with use_stdin set to true, which runs: " + formatManagerCommand(hook))
	paths := listLefthookConfigs(root)
	if len(paths) == 0 {
		return "", false, errUnsupported
	}
	path = paths[0]
	text, err := readOptionalFile(path)
	if err != nil {
		return path, false, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
		return path, false, errUnsupported
	}
	parentKey, section := findBlockMapping(document.Content[0], hook)
	if parentKey == nil {
		return path, false, errUnsupported
	}
	indentStep := strings.Repeat(" ", max(section.Content[0].Column-parentKey.Column, 1))
	indent := strings.Repeat(" ", section.Content[0].Column-1)
	var newLines []string
	if commandsKey, commands := findBlockMapping(section, "commands"); commandsKey != nil {
		parentKey = commandsKey
		indent = strings.Repeat(" ", commands.Content[0].Column-1)
	} else {
		newLines = []string{indent + "commands:"}
		indent += indentStep
	}
	// lefthook skips a command that has no files, so the "files" option always lists one.
	command := ": {files}; " + formatManagerCommand(hook)
	relativePath, _ := filepath.Rel(root, path)
	newLines = append(newLines, indent+"majordomus:",
		indent+indentStep+"files: echo "+filepath.ToSlash(relativePath), indent+indentStep+"run: '"+command+"'")
	if hook == PrePush {
		newLines = append(newLines, indent+indentStep+"use_stdin: true")
	}
	lines := slices.Collect(strings.Lines(text))
	keyLine := lines[parentKey.Line-1]
	lineSuffix := lefthookMarker + hook + keyLine[len(strings.TrimRight(keyLine, "\r\n")):] // Keep the file's line ending.
	text = strings.Join(slices.Insert(lines, parentKey.Line, strings.Join(newLines, lineSuffix)+lineSuffix), "")
	if edited, err := parseLefthookSection(text, hook); err != nil || edited.Commands["majordomus"].Run != command {
		return path, false, errUnsupported
	}
	if err := replaceFile(path, text); err != nil {
		return path, false, errUnsupported
	}
	return path, true, nil
}

// findBlockMapping returns the entry name of mapping if its value is a block-style mapping.
func findBlockMapping(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if len(pair) == 2 && pair[0].Value == name && pair[1].Kind == yaml.MappingNode && pair[1].Style&yaml.FlowStyle == 0 {
			return pair[0], pair[1]
		}
	}
	return nil, nil
}

func removeFromLefthook(root, hook string) (path string, changed bool, err error) {
	path, text, err := findLefthookConfig(root, hook)
	marker := lefthookMarker + hook
	if !strings.Contains(text, marker) {
		return path, false, err
	}
	section, _ := parseLefthookSection(text, hook)
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool {
		line = strings.TrimSpace(line)
		// Keep the inserted "commands:" key if the user has added commands under it.
		return strings.HasSuffix(line, marker) && (len(section.Commands) <= 1 || !strings.HasPrefix(line, "commands:"))
	})
	return path, true, replaceFile(path, strings.ReplaceAll(strings.Join(lines, ""), marker, ""))
}

// buildSkipVariables returns the environment variables that make hook managers skip all commands except majordomus.
func buildSkipVariables(root, hook string) ([]string, error) {
	entries, err := readPreCommitEntries(root)
	if err != nil {
		return nil, err
	}
	var entryIDs, jobNames []string
	for _, entry := range entries {
		if !entry.isMajordomusHook(hook) {
			entryIDs = append(entryIDs, entry.ID)
		}
	}
	skipJob := func(name string, job lefthookJob) {
		if !hasHookCall(job.Run, hook) {
			jobNames = append(jobNames, name)
		}
	}
	for _, path := range listLefthookConfigs(root) {
		text, err := readOptionalFile(path)
		if err != nil {
			return nil, err
		}
		section, _ := parseLefthookSection(text, hook)
		for _, jobsByName := range []map[string]lefthookJob{section.Commands, section.Scripts} {
			for name, job := range jobsByName {
				skipJob(name, job)
			}
		}
		for _, job := range section.Jobs {
			skipJob(cmp.Or(job.Name, job.Run, job.Script), job)
		}
	}
	return []string{"SKIP=" + strings.Join(entryIDs, ","), "LEFTHOOK_EXCLUDE=" + strings.Join(jobNames, ",")}, nil
}
