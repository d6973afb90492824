package agenthook

import (
	"bytes"

	"majordomus/internal/finding"
)

// pluginSignature is in the first line of each plugin that [Install] wrote.
const pluginSignature = "This file was made by `majordomus hooks install`"

// readPlugin returns the plugin with LF line endings, or nil if there is none. A file that [Install] did not write is an error.
func (t target) readPlugin() ([]byte, error) {
	data, err := t.readFile()
	if len(data) > 0 && !bytes.Contains(data, []byte(pluginSignature)) {
		return nil, &finding.Error{Path: t.path, Message: "majordomus did not write this file, so it was not changed", Fix: "rename it"}
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), err
}

func (t target) installPlugin() (changed bool, err error) {
	installed, err := t.readPlugin()
	source := []byte(t.hooks.FormatPlugin(t.isUserLevel()))
	if err != nil || bytes.Equal(installed, source) {
		return false, err
	}
	err = t.writeFile(source)
	return err == nil, err
}

func (t target) uninstallPlugin() (changed bool, err error) {
	installed, err := t.readPlugin()
	if len(installed) == 0 {
		return false, err
	}
	if t.isLinked() {
		return false, &finding.Error{Path: t.path, Message: "the path has a symbolic link, so the plugin was not deleted", Fix: "delete it yourself"}
	}
	err = t.removeFile()
	return err == nil, err
}
