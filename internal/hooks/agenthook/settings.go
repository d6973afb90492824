package agenthook

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"majordomus/internal/finding"
	"majordomus/internal/gitrepo"
	"majordomus/usage/agents/agent"
)

const (
	maxSettingsBytes = 1 << 20
	// maxBrackets limits the nesting depth, which hujson does not.
	maxBrackets = 20_000
)

// Install adds the hook to the agent's settings file in scope, and preserves the rest of the file. path is relative to scope.Root.
func Install(scope Scope, agentName string) (path string, changed bool, err error) {
	return editTarget(scope, agentName, target.installPlugin, (*settingsFile).addHooks)
}

// Uninstall reverts [Install]. It also deletes the file if that leaves it empty and it is not committed.
func Uninstall(scope Scope, agentName string) (path string, changed bool, err error) {
	return editTarget(scope, agentName, target.uninstallPlugin, (*settingsFile).removeHooks)
}

func editTarget(scope Scope, agentName string, editPlugin func(target) (bool, error), edit func(*settingsFile)) (path string, changed bool, err error) {
	file, err := findTarget(scope, agentName)
	if err != nil {
		return "", false, err
	}
	if file.hooks.FormatPlugin != nil {
		changed, err = editPlugin(file)
	} else {
		changed, err = file.editSettings(edit)
	}
	return file.path, changed, err
}

// IsInstalled reports whether the agent's settings in scope call the hook at every required event.
func IsInstalled(scope Scope, agentName string) (bool, error) {
	file, err := findTarget(scope, agentName)
	if err != nil {
		return false, err
	}
	if file.hooks.FormatPlugin != nil {
		plugin, err := file.readPlugin()
		return len(plugin) > 0, err
	}
	settings, err := file.readSettings()
	return err == nil && len(settings.listMissingEvents()) == 0, err
}

// settingsFile is an agent's settings file, including its comments and whitespace.
type settingsFile struct {
	jsonStyle
	target
	tree          hujson.Value
	byteOrderMark []byte
}

func (t target) readSettings() (*settingsFile, error) {
	data, err := t.readFile()
	if err != nil {
		return nil, err
	}
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	settings := &settingsFile{jsonStyle: detectStyle(text), target: t, byteOrderMark: data[:len(data)-len(text)]}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}\n")
	}
	newError := func(line int, message string) error {
		return &finding.Error{
			Path: t.path, Line: line, Message: message + ", so the file was not changed", Fix: "fix the file, then run the command again",
		}
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, newError(0, "the file has more than 20,000 arrays and objects")
	}
	settings.tree, err = hujson.Parse(text)
	if err != nil {
		var line int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line)
		_, reason, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
		return nil, newError(line, "invalid JSON ("+reason+")")
	}
	pointers := []string{"", "/hooks"}
	for _, event := range t.hooks.Events {
		pointers = append(pointers, "/hooks/"+event.Name)
	}
	for _, pointer := range pointers {
		expected := hujson.Kind('{')
		if strings.HasPrefix(pointer, "/hooks/") {
			expected = '['
		}
		if value := settings.tree.Find(pointer); value != nil && value.Value.Kind() != expected {
			line := 1 + bytes.Count(text[:value.StartOffset], []byte("\n"))
			return nil, newError(line, fmt.Sprintf("the value of %s must start with %c", t.agentName, expected))
		}
	}
	return settings, nil
}

func (s *settingsFile) addHooks() {
	for _, event := range s.listMissingEvents() {
		if s.hooks.Adapter != nil && s.tree.Find("/version") == nil {
			s.appendValue(&s.tree, 1, "version", "1")
		}
		if s.tree.Find("/hooks") == nil {
			s.appendValue(&s.tree, 1, "hooks", "{}")
		}
		if s.tree.Find("/hooks/"+event) == nil {
			s.appendValue(s.tree.Find("/hooks"), 2, event, "[]")
		}
		s.appendValue(s.tree.Find("/hooks/"+event), 3, "", s.formatEntry(event))
	}
}

// formatEntry returns the JSON to append to the list of the event called eventName.
func (s *settingsFile) formatEntry(eventName string) string {
	if s.hooks.Adapter == nil {
		return fmt.Sprintf(`{"hooks": [{"type": "command", "command": %q, "timeout": %d}]}`, s.formatCommand(eventName), s.hooks.Timeout)
	}
	powerShellCommand := "if (Get-Command majordomus -ErrorAction SilentlyContinue) { majordomus hook " + s.formatArguments() + " }; exit 0"
	return fmt.Sprintf(s.hooks.Adapter.EntryFormat, s.formatCommand(eventName), powerShellCommand, s.hooks.Timeout)
}

// formatCommand returns the shell command for the event called eventName. Where the exit code can
// block the agent, the command always exits 0, so that a missing program or a crash does not.
func (s *settingsFile) formatCommand(eventName string) string {
	const isInstalled = "command -v majordomus >/dev/null 2>&1"
	command := "majordomus hook " + s.formatArguments()
	if slices.ContainsFunc(s.hooks.Events, func(event agent.HookEvent) bool { return event.Name == eventName && event.ReportsStop != nil }) {
		return isInstalled + " || exit 0; " + command
	}
	return isInstalled + " && " + command + " || true"
}

// removeHooks removes this program's hooks, and each enclosing group, event and "hooks" object that this leaves empty.
func (s *settingsFile) removeHooks() {
	prune := func(parent *hujson.Value, shouldRemove func(*hujson.Value) bool) (isEmptied bool) {
		return removeChildren(parent, shouldRemove) && len(listChildren(parent)) == 0
	}
	pruneGroup := func(group *hujson.Value) bool { return s.isOwnHook(group) || prune(group.Find("/hooks"), s.isOwnHook) }
	events := s.tree.Find("/hooks")
	isEmptied := prune(events, func(groups *hujson.Value) bool { return prune(groups, pruneGroup) })
	if isEmptied {
		removeChildren(&s.tree, func(value *hujson.Value) bool { return value.Value == events.Value })
	}
}

// isOwnHook reports whether hook calls this program's hook command, by any path.
func (s *settingsFile) isOwnHook(hook *hujson.Value) bool {
	command := cmp.Or(hook.Find("/command"), hook.Find("/bash"), hook.Find("/powershell"))
	if command == nil {
		return false
	}
	literal, _ := command.Value.(hujson.Literal)
	program, _, found := strings.Cut(literal.String(), " hook "+s.agentName)
	return found && strings.HasSuffix(strings.TrimSuffix(strings.TrimRight(program, `"'`), ".exe"), "majordomus")
}

// listMissingEvents returns the required events at which the hook is not called.
func (s *settingsFile) listMissingEvents() (names []string) {
	for _, event := range s.hooks.Events {
		isCalled := slices.ContainsFunc(listChildren(s.tree.Find("/hooks/"+event.Name)), func(group *hujson.Value) bool {
			return s.hooks.Adapter != nil && s.isOwnHook(group) || slices.ContainsFunc(listChildren(group.Find("/hooks")), s.isOwnHook)
		})
		if !isCalled && !event.Optional {
			names = append(names, event.Name)
		}
	}
	return names
}

func (t target) editSettings(edit func(*settingsFile)) (changed bool, err error) {
	settings, err := t.readSettings()
	if err != nil {
		return false, err
	}
	before := settings.tree.Pack()
	edit(settings)
	after := settings.tree.Pack()
	if bytes.Equal(before, after) {
		return false, nil
	}
	compact := strings.Join(strings.Fields(string(after)), "")
	isEmpty := compact == "{}" || t.hooks.Adapter != nil && compact == `{"version":1}`
	if compact == "{}" {
		after = []byte("{}\n")
	} else if isEmpty { // These agents reject settings without "hooks".
		after = []byte(`{"version": 1, "hooks": {}}` + "\n")
	}
	if isEmpty && !t.isLinked() && (t.isUserLevel() || !isCommitted(t.Root, t.path)) {
		err = t.removeFile()
	} else {
		err = t.writeFile(slices.Concat(settings.byteOrderMark, after))
	}
	return err == nil, err
}

func isCommitted(root, path string) bool {
	repo, err := gitrepo.Open(root, nil)
	if err != nil {
		return false
	}
	defer repo.Close()
	_, head, _ := repo.ReadHead()
	tree, err := repo.ReadTree(head)
	if err != nil {
		return false
	}
	id, _ := tree.FindID(path)
	return id != ""
}
