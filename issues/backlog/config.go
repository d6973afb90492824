package backlog

import (
	"bytes"
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"majordomus/internal/finding"
	"majordomus/internal/parse"
	"majordomus/issues"
)

// RootConfigPath is the configuration file that takes precedence over one in the plan directory.
const RootConfigPath = "backlog.config.yml"

// Config contains the settings that affect where tasks are and how they are parsed.
type Config struct {
	Statuses      []string // in workflow order; the last means done
	DefaultStatus string
	TaskPrefix    string
	// Directory is the plan directory relative to the repository root, or "" if it is not set or is outside the repository.
	Directory string
}

// ParseConfig parses a configuration file. If a setting of [Config] is invalid YAML, it returns Backlog.md's defaults and a finding.
func ParseConfig(filePath string, data []byte) (config Config, findings []finding.Finding) {
	var root *yaml.Node
	data, err := parse.DecodeText(data)
	if err == nil {
		root, err = parse.YAML(selectSettings(data))
	}
	if err != nil {
		findings = append(findings, finding.WithLocation(err, filePath, 1).ToFinding(finding.Fail, issues.Schema, "config"))
	}
	config = Config{Statuses: listStrings(root, "statuses"), DefaultStatus: getString(root, "default_status"), TaskPrefix: cmp.Or(getString(root, "task_prefix"), "task")}
	if len(config.Statuses) == 0 {
		config.Statuses = []string{"To Do", "In Progress", "Done"}
	}
	directory := cmp.Or(getString(root, "backlog_directory"), getString(root, "backlogDirectory"))
	if directory = path.Clean(strings.ReplaceAll(directory, `\`, "/")); directory != "." && fs.ValidPath(directory) {
		config.Directory = directory
	}
	return config, findings
}

// selectSettings blanks the lines of the keys that [Config] does not use. Backlog.md writes values such as
// project_name without escaping them, and reads each key separately, so the whole file may be invalid YAML.
func selectSettings(data []byte) (selected []byte) {
	usedKeys := []string{"statuses", "default_status", "task_prefix", "backlog_directory", "backlogDirectory"}
	isUsed := true
	for line := range bytes.Lines(data) {
		if key, _, ok := bytes.Cut(line, []byte(":")); ok && unicode.IsLetter(rune(line[0])) {
			isUsed = slices.Contains(usedKeys, string(bytes.TrimSpace(key)))
		}
		if !isUsed {
			line = []byte("\n")
		}
		selected = append(selected, line...)
	}
	return selected
}

// expandTaskID returns id in upper case, with c.TaskPrefix prepended if it is only a number.
func (c Config) expandTaskID(id string) string {
	id = strings.TrimSpace(id)
	if strings.Trim(id, "0123456789.") == "" {
		id = c.TaskPrefix + "-" + id
	}
	return strings.ToUpper(id)
}

// convertStatus converts a Backlog.md status name. It returns "" (not started) for c.DefaultStatus and earlier statuses.
func (c Config) convertStatus(name string) issues.Status {
	normalize := func(name string) string { return strings.ToLower(strings.Join(strings.Fields(name), "")) }
	findIndex := func(name string) int {
		return slices.IndexFunc(c.Statuses, func(status string) bool { return normalize(status) == normalize(name) })
	}
	name = normalize(name)
	switch index := findIndex(name); {
	case index == len(c.Statuses)-1:
		return issues.StatusDone
	case name == "blocked" || name == "onhold":
		return issues.StatusBlocked
	case name == "" || name == "todo" || name == "ready" || index >= 0 && index <= max(findIndex(c.DefaultStatus), 0):
		return ""
	}
	return issues.StatusActive
}
