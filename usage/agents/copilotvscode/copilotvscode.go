// Package copilotvscode supports GitHub Copilot in VS Code: its chat files and telemetry.
package copilotvscode

import (
	"cmp"
	"net/url"
	"path"
	"path/filepath"
	"strings"

	"github.com/goccy/go-json"
	"github.com/tailscale/hujson"

	"majordomus/internal/parse"
	"majordomus/usage"
	"majordomus/usage/agents/agent"
	"majordomus/usage/agents/copilotcli"
	"majordomus/usage/agents/internal/extract"
)

const agentName = "copilot-vscode"

// Descriptor describes Copilot in VS Code. Its commit signature is that of all Copilot products, so the table lists it separately.
var Descriptor = agent.Descriptor{
	Name:        agentName,
	DisplayName: "Copilot in VS Code",
	Logs:        &usage.Source{Name: agentName, ListRoots: listLogDirs, IsLog: isLog, Matches: isChat, IsPreferred: true, Parse: parseChat},
	Telemetry:   &agent.Telemetry{IsSender: isTelemetrySender, UsesSpans: true, Matches: isChatSpan, Parse: parseSpan},
}

// listLogDirs returns the locations on every operating system, because a home directory may have been copied from another.
func listLogDirs(home usage.Home) []string {
	dataDirs := []string{filepath.Join(home.Dir, ".vscode-server", "data"), filepath.Join(home.Dir, ".vscode-server-insiders", "data")}
	for _, configDir := range []string{
		cmp.Or(home.Getenv("XDG_CONFIG_HOME"), filepath.Join(home.Dir, ".config")),
		filepath.Join(home.Dir, "Library", "Application Support"),
		cmp.Or(home.Getenv("APPDATA"), filepath.Join(home.Dir, "AppData", "Roaming")),
	} {
		dataDirs = append(dataDirs, filepath.Join(configDir, "Code"), filepath.Join(configDir, "Code - Insiders"))
	}
	for i, dir := range dataDirs {
		dataDirs[i] = filepath.Join(dir, "User", "workspaceStorage", "*", "chatSessions")
	}
	return dataDirs
}

func isLog(path string) bool { return filepath.Ext(path) == ".jsonl" || filepath.Ext(path) == ".json" }

func isChat(_ string, head []byte) bool {
	fields := extract.ParseFirstObject(head)
	return fields.Has("kind", "v") && extract.ContainsAny(head, `"requests"`, `"creationDate"`) || isSnapshot(fields)
}

// isSnapshot reports whether fields start a chat that is one JSON document, as older versions and Export Chat write it.
func isSnapshot(fields extract.Fields) bool {
	return fields.Has("responderUsername") || fields.Has("requests", "sessionId") || fields.Has("requests", "initialLocation")
}

// findWorkDir returns the directory of the workspace that contains the chat, or "" if it has none.
// For a multi-root workspace, that is its first directory.
func findWorkDir(log usage.Log) (string, error) {
	var workspace struct {
		DirURI  string `json:"folder"`
		FileURI string `json:"workspace"`
	}
	err := extract.DecodeAuxiliaryFile(log, filepath.Join(filepath.Dir(log.Path), "..", "workspace.json"), &workspace)
	if err != nil || workspace.FileURI == "" {
		return convertURIToPath(workspace.DirURI), err
	}
	workspaceFile := convertURIToPath(workspace.FileURI)
	dir := readFirstRoot(log, workspaceFile)
	if path.IsAbs(dir) || strings.Contains(dir, ":") {
		return dir, nil
	}
	return path.Join(path.Dir(workspaceFile), dir), nil
}

// readFirstRoot returns the first directory in a .code-workspace file. It returns "" if
// the file is unavailable, which is normal for a remote or deleted workspace.
func readFirstRoot(log usage.Log, workspaceFile string) string {
	var workspace struct {
		Roots []struct {
			Path string `json:"path"`
		} `json:"folders"`
	}
	text, err := log.ReadFile(workspaceFile)
	if err == nil {
		text, err = parse.DecodeText(text)
	}
	if err == nil {
		text, err = hujson.Standardize(text)
	}
	if err != nil || json.Unmarshal(text, &workspace) != nil || len(workspace.Roots) == 0 {
		return ""
	}
	return workspace.Roots[0].Path
}

// convertURIToPath returns the path of a file: or vscode-remote: URI. url.Parse rejects the latter's escaped authority.
func convertURIToPath(uri string) string {
	scheme, rest, _ := strings.Cut(uri, "://")
	host, escapedPath, hasPath := strings.Cut(rest, "/")
	dir, err := url.PathUnescape(escapedPath)
	switch {
	case err != nil || !hasPath:
		return ""
	case len(dir) >= 2 && dir[1] == ':': // A Windows drive.
		return dir
	case scheme == "file" && host != "":
		return "//" + host + "/" + dir
	}
	return "/" + dir
}

func isTelemetrySender(name string) bool { return name == "copilot-chat" }

func isChatSpan(event *agent.Event) bool { return event.Sender == agentName && event.IsModelCall() }

// parseSpan uses the ID of the chat file as the session, so that the spans replace that file's turns.
func parseSpan(event *agent.Event) (usage.Request, usage.Labels) {
	request, labels := event.ParseModelCall(agentName)
	request.Cost = copilotcli.ParseSpanCharge(event)
	labels.Session = cmp.Or(event.GetString("copilot_chat.parent_chat_session_id", "copilot_chat.chat_session_id"), labels.Session)
	if event.GetString("copilot_chat.parent_chat_session_id") != "" {
		labels.Thread = event.GetString("copilot_chat.chat_session_id")
	}
	return request, labels
}
